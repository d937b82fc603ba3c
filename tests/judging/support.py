"""Rubrics, cases and judges for the tests of the judge engine."""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

import judgekit as jk
from tests.judges import labelled_set, replies
from tests.provider import Response, prompt_of, serve

MODEL = "openai/mock-2026-01-01"
# For a drafter's schema, since a tiny model neither ends a string nor chooses with any sense.
SHORT_DRAFT = {"explanation": {"minLength": 9, "maxLength": 40}, "score": {"enum": ["add"]}}


def rubric_of(*levels, mode="pointwise"):
    criterion = {"definition": "The reply is right."}
    if mode != "pairwise":
        criterion["levels"] = {level: f"It is {level}." for level in levels or ("fail", "pass")}
    return jk.Rubric(mode=mode, criteria={"quality": criterion})


RUBRIC, PAIRS = rubric_of(), rubric_of(mode="pairwise")
CASE = jk.Case(id="one", output="The ferry leaves at nine.")


def numbered(amount):
    return [jk.Case(id=f"c{number}", output=f"Reply {number}.") for number in range(amount)]


def number_in(body):
    """Which of the numbered cases a request is about."""
    return int(re.search(r"Reply (\d+)\.", prompt_of(body))[1])


def shown(body, tag):
    return re.search(f"<{tag}>\n(.*)\n</{tag}>", prompt_of(body), re.DOTALL)[1]


def said(score, **fields):
    return json.dumps({**fields, "score": score})


def choice(content, finish_reason="stop", **message):
    """An OpenAI-style response."""
    first = {"message": {"content": content, **message}, "finish_reason": finish_reason}
    return Response({"choices": [first]})


def judge_at(server, model=MODEL, **settings):
    return jk.Judge.create(model, **{"base_url": server.url, "temperature": None, **settings})


def judged(reply, case=CASE, rubric=RUBRIC, **settings):
    """The verdict on one case, and the server that gave the reply."""
    with serve(reply) as server:
        [verdict] = judge_at(server, **settings).run(rubric, [case]).verdicts
    return verdict, server


def draft_by(drafter):
    """What it drafts for a judge that is always wrong, which a second tuning must repeat."""
    golden = labelled_set(replies(0, 10))
    with serve("pass") as server:
        results = [
            jk.tune(golden, judge_at(server), drafter=drafter, max_calls=calls).to_dict()
            for calls in (None, 0)
        ]
    first, again = (each["criteria"]["quality"]["draft"]["text"] for each in results)
    assert first == again
    assert first in prompt_of(server.requests[10])
    return first


def scores(run):
    return [verdict.score for verdict in run.verdicts]


def write_judge(path, **settings):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    lines = (f"{key} = {json.dumps(value)}\n" for key, value in settings.items())
    Path(path).write_text("".join(lines), encoding="utf-8")
    return Path(path)


@contextmanager
def command(*arguments):
    """judgekit in a process of its own."""
    # A shell starts background jobs with interrupts ignored, and their children inherit that.
    start = (
        "import runpy, signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
        "runpy.run_module('judgekit', run_name='__main__')"
    )
    line = [sys.executable, "-c", start, *map(str, arguments)]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as child:
        try:
            yield child
        finally:
            child.kill()


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)


def absent(reason):
    """Skip a test whose tool is missing, except in CI."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def download(model, files):
    """A model's folder, at the commit that holds its files. A mirror's `main` can name another."""
    from huggingface_hub import hf_hub_download, snapshot_download

    commit = Path(hf_hub_download(model, "config.json")).parent.name
    return snapshot_download(model, revision=commit, allow_patterns=files, ignore_patterns=["*/*"])
