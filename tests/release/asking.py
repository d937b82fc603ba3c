"""Putting questions to a copy of the released workspace, through the public interface alone."""

import io
import json
import math
import runpy
import shutil
import sys
import warnings
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from datetime import UTC, datetime
from pathlib import Path
from unittest.mock import patch

import time_machine

import judgekit as jk

HERE = Path(__file__).resolve().parent
WORKSPACE = HERE / "workspace"
# Three days after the workspace was written, and in the same week.
TODAY = datetime(2026, 12, 10, 12, tzinfo=UTC)

# These keys must stay, but they hold sentences, paths or timings, which are free to change.
WORDED = {
    *("warnings", "problems", "reasons", "next_step", "notes", "note", "changes", "error"),
    *("message", "advice", "sentence", "change", "baseline", "usage", "alarms", "findings"),
    *("test", "reason", "kappa_undefined", "seconds"),
    *("path", "report", "certificate", "sample", "sheet", "workspace", "prompts"),
}
PRESENT = "(present)"


@contextmanager
def released_workspace(folder):
    """Work in a copy, on a fixed day. Only the cache can answer: no connection can be made."""
    copy = shutil.copytree(WORKSPACE, folder / "workspace")
    with (
        chdir(copy),
        time_machine.travel(TODAY, tick=False),
        patch("socket.socket.connect", side_effect=AssertionError("the cache was missed")),
        patch.dict("os.environ", HF_HUB_OFFLINE="1"),
        patch.object(sys, "path", list(sys.path)),
        warnings.catch_warnings(action="ignore", category=jk.JudgekitWarning),
    ):
        try:
            yield copy
        finally:
            sys.modules.pop("delivery_times", None)


def ask(questions, folder):
    """The answers to an area's questions, each under a path such as `check/curated/chat/valid`."""
    with released_workspace(folder):
        return {path: leaf for name, answer in questions() for path, leaf in flatten(name, answer)}


def flatten(path, value):
    if isinstance(value, dict) and value:
        for key, inner in value.items():
            if key in WORDED:
                yield f"{path}/{key}", PRESENT
            else:
                yield from flatten(f"{path}/{key}", inner)
    elif isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        yield from flatten(path, dict(enumerate(value)))
    elif isinstance(value, list | tuple):
        yield path, [dict(flatten(path, item))[path] for item in value]
    elif isinstance(value, float):
        yield path, None if math.isnan(value) else round(value, 6)
    elif isinstance(value, dict) or (isinstance(value, str) and str(Path.cwd()) in value):
        yield path, PRESENT
    else:
        yield path, json.loads(json.dumps(value, default=str))


def run_command(*arguments):
    """Run `python -m judgekit` in this process. Returns the exit code and the output."""
    out, code = io.TextIOWrapper(io.BytesIO(), encoding="utf-8"), 0
    with (
        patch.object(sys, "argv", ["judgekit", *arguments]),
        redirect_stdout(out),
        redirect_stderr(io.StringIO()),
    ):
        try:
            runpy.run_module("judgekit", run_name="__main__")
        except SystemExit as stop:
            code = stop.code or 0
    out.seek(0)
    return code, out.read()


def command(line):
    """What a command prints with --json, and its exit code."""
    code, out = run_command(*line.split(), "--json")
    return {"exit": code, **json.loads(out)}


def open_set(name):
    return jk.GoldenSet.open(f"golden/{name}")


def open_both(name):
    """The set and the judge of a name such as `curated/chat`."""
    set_name, judge_name = name.split("/")
    golden = open_set(set_name)
    if judge_name == "in-memory":
        return golden, function_judge()
    return golden, jk.Judge.open(judge_name, within=golden.path)


def function_judge():
    function = runpy.run_path("golden/functions/judges/plain.py")["judge"]
    return jk.Judge.from_function(function, name="in-memory")
