"""What a release's workspace holds and what its interface offers, through public names alone."""

import inspect
import json
import runpy
import shutil
import sys
import tempfile
import warnings
from contextlib import chdir, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from unittest.mock import patch

import time_machine
import typer.main

import judgekit as jk
from judgekit.cli import app

HERE = Path(__file__).resolve().parent
# Three days after each was written, and in the same week.
WORKSPACES = {
    "workspace": datetime(2026, 12, 10, 12, tzinfo=UTC),
    "workspace-2": datetime(2026, 12, 24, 12, tzinfo=UTC),
}
# The model behind these judges is gone, so only the cache can answer for them.
CACHED = ("chat", "embedded", "tuned", "embedded-tuned", "cascade", "anthropic", "ollama")
SHEETS = {
    "workspace": {"curated": "sheet", "pairs": "pairs-sheet"},
    "workspace-2": {"drawn": "sheet"},
}


@contextmanager
def released(name, folder):
    """Work in a copy, on a fixed day, with no connection."""
    with (
        chdir(shutil.copytree(HERE / name, Path(folder, name))),
        time_machine.travel(WORKSPACES[name], tick=False),
        patch("socket.socket.connect", side_effect=AssertionError("the cache was missed")),
        patch.dict("os.environ", HF_HUB_OFFLINE="1"),
        patch.object(sys, "path", list(sys.path)),
        warnings.catch_warnings(action="ignore", category=jk.JudgekitWarning),
    ):
        try:
            yield
        finally:
            sys.modules.pop("delivery_times", None)


def open_both(name):
    """The set and the judge of a name such as `curated/chat`."""
    set_name, judge_name = name.split("/")
    golden = jk.GoldenSet.open(f"golden/{set_name}")
    if judge_name == "in-memory":
        function = runpy.run_path("golden/functions/judges/plain.py")["judge"]
        return golden, jk.Judge.from_function(function, name="in-memory")
    return golden, jk.Judge.open(judge_name, within=golden.path)


def certified():
    files = sorted(Path("golden").glob("*/certificates/*.json"))
    return [f"{file.parts[1]}/{file.stem}" for file in files]


def sets():
    """Cases, labels, decisions and the hold-out, of the sets and of their spot checks."""
    for file in sorted(Path("golden").rglob("golden.toml")):
        golden, name = jk.GoldenSet.open(file.parent), file.parent.as_posix()
        yield f"{name}/cases", " ".join(f"{case.id}:{case.digest}" for case in golden.cases)
        yield f"{name}/held_out", [case.id for case in golden.cases if golden.is_held_out(case)]
        yield f"{name}/wordings", [each.digest for each in golden.rubric.criteria.values()]
        for rater in golden.raters():
            yield f"{name}/labels/{rater}", _levels(golden.labels(rater))
        for criterion, cases in golden.consensus().items():
            settled = (f"{case}:{each.level}:{each.source}" for case, each in cases.items())
            yield f"{name}/consensus/{criterion}", " ".join(sorted(settled))
        causes = golden.diagnoses().items()
        yield f"{name}/diagnoses", [f"{case}:{each.cause}" for (case, _), each in causes]


def sheets():
    """Every row of the pairs' sheet says "a", so its labels tell which side was shown first."""
    for name, sheet in SHEETS[Path.cwd().name].items():
        jk.read_sheet(jk.GoldenSet.open(f"golden/{name}"), f"inputs/{sheet}.xlsx")
        yield name, _levels(jk.GoldenSet.open(f"golden/{name}").labels("cy"))


def verdicts():
    for file in sorted(Path().glob("**/*.run.json")):
        saved = file.as_posix().replace(".run.json", ".jsonl")
        yield saved, _scores(jk.Run.load(saved))
    for name in certified():
        golden, judge = open_both(name)
        if judge.name in CACHED:
            run = judge.run(golden.rubric, golden.cases, max_calls=0, progress=False)
            yield name, _scores(run)
            yield f"{name}/fingerprints", sorted({each.fingerprint for each in run.verdicts})


def certificates():
    for name in certified():
        golden, judge = open_both(name)
        stored = jk.Certificate.find(golden, judge.name)
        yield f"{name}/date", str(stored.date)
        yield f"{name}/grades", [each.grade for each in stored.criteria.values()]
    for folder in sorted(Path("golden").iterdir()):
        history = jk.history(jk.GoldenSet.open(folder))
        tried = {(row["judge"], round(row["kappa"], 4)) for row in history.to_dict("records")}
        yield f"{folder.name}/history", sorted(f"{judge}:{kappa}" for judge, kappa in tried)


def figures():
    """Of each judge calibrated again. Intervals are left out, as their method may improve."""
    for name in certified():
        golden, judge = open_both(name)
        # Calibrating a suspended judge changes the set, and the template's has no one answer.
        if judge.name not in ("drifting", "template"):
            calibration = jk.certify(golden, judge, probes=False, progress=False)
            [found] = calibration.to_dict()["criteria"].values()
            kappa = found["kappa"] and round(found["kappa"], 6)
            yield name, {"kappa": kappa, "confusion": found["confusion"]}


def interface():
    """Each public name, each function's parameters, and each command's flags."""
    for name in jk.__all__:
        yield name
        if inspect.isfunction(function := getattr(jk, name)):
            for place, each in enumerate(inspect.signature(function).parameters.values()):
                if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
                    yield f"{name}({each.name}=)"
                if each.kind in (each.POSITIONAL_OR_KEYWORD, each.POSITIONAL_ONLY):
                    yield f"{name}({each.name} at {place})"
    yield from _flags("judgekit", typer.main.get_command(app))


def _flags(name, command):
    yield name
    for each in command.params:
        if each.param_type_name == "option":
            yield from (f"{name} {flag}" for flag in (*each.opts, *each.secondary_opts))
    for word, inner in getattr(command, "commands", {}).items():
        yield from _flags(f"{name} {word}", inner)


def _levels(labels):
    found = sorted(labels.items())
    return " ".join(f"{case}:{x.level}:{x.source}:{x.note or ''}" for (case, _), x in found)


def _scores(run):
    return " ".join(f"{verdict.case}:{verdict.score}" for verdict in run.verdicts)


AREAS = (sets, sheets, verdicts, certificates, figures)


def record():
    (HERE / "recorded/interface.txt").write_text("\n".join([*interface(), ""]))
    for name in WORKSPACES:
        found = {}
        for area in AREAS:
            with tempfile.TemporaryDirectory() as folder, released(name, folder):
                found[area.__name__] = dict(area())
        (HERE / f"recorded/{name}.json").write_text(json.dumps(found, indent=1) + "\n")


if __name__ == "__main__":
    record()
