"""Sets and judges with known behaviour. An output that says `good` deserves a pass."""

import json
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import time_machine

import judgekit as jk
from tests.provider import prompt_of
from tests.support import PASS_FAIL, make_set, read_lines, write_lines

LETTERS = {"P": "pass", "F": "fail", "?": "Hard to say.", "-": None}


def replies(good, bad, *, prefix="c", **fields):
    words = ["good"] * good + ["bad"] * bad
    return [
        {"id": f"{prefix}{i}", "output": f"Reply {prefix}{i} is {word}.", **fields}
        for i, word in enumerate(words)
    ]


def truth(output):
    return "pass" if " is good" in output else "fail"


def labelled_set(cases, *, extra="", rubric=PASS_FAIL, raters=("first", "second"), **options):
    """Every rater labels every case rightly. `extra` goes at the top of golden.toml."""
    levels = [truth(case["output"]) for case in cases]
    return make_set(cases, dict.fromkeys(raters, levels), rubric=extra + "\n" + rubric, **options)


def add_cases(golden, rows, raters=("first", "second")):
    """Add cases, which each rater labels rightly."""
    write_lines(golden.path / "cases.jsonl", read_lines(golden.path / "cases.jsonl") + rows)
    golden.reload()
    for row in rows:
        for rater in raters:
            golden.add_label(row["id"], "quality", truth(row["output"]), rater=rater)


def delete_cases(golden, ids):
    """Delete cases by hand, with their labels."""
    for path in (golden.path / "cases.jsonl", *golden.path.glob("labels/*.jsonl")):
        write_lines(path, [x for x in read_lines(path) if x.get("id", x.get("case")) not in ids])
    golden.reload()


def scripted(scores, name="scripted", **settings):
    """A judge that looks each output up in `scores`, and is right about the rest."""
    return jk.Judge.from_function(
        lambda case, _: scores.get(case.output, truth(case.output)), name=name, **settings
    )


def wrong_on(cases, ids, name="scripted", **settings):
    flipped = {"pass": "fail", "fail": "pass"}
    scores = {c["output"]: flipped[truth(c["output"])] for c in cases if c["id"] in ids}
    return scripted(scores, name, **settings)


def calibrated(golden, judge, **options):
    return jk.calibrate(golden, judge.run(golden.rubric, golden.cases), **options)


def from_letters(human, judge):
    """A calibration from two strings such as PPFF, with ? for an unreadable reply."""
    shutil.rmtree("golden", ignore_errors=True)  # An earlier example's tries would count.
    cases = [{"id": f"c{i}", "output": f"Reply {i}"} for i in range(len(human))]
    golden = make_set(cases, {"first": [LETTERS[letter] for letter in human]})
    scores = {case["output"]: LETTERS[letter] for case, letter in zip(cases, judge, strict=True)}
    return calibrated(golden, scripted(scores))


def judged_output(body):
    return prompt_of(body).rpartition("<output>\n")[2].rpartition("\n</output>")[0]


def honest(body):
    output = judged_output(body)
    return json.dumps({"explanation": "I read it.", "quote": output[:9], "score": truth(output)})


def write_judge(golden, server, name="chat", model="openai/mock-2026-01-01", extra=""):
    path = golden.path / "judges" / f"{name}.toml"
    path.parent.mkdir(exist_ok=True)
    path.write_text(f'format = 1\nmodel = "{model}"\nbase_url = "{server.url}"\n{extra}\n')
    return jk.Judge.open(path)


def edit(path, old, new):
    text = Path(path).read_text(encoding="utf-8")
    assert old in text
    Path(path).write_text(text.replace(old, new, 1), encoding="utf-8")


def edit_json(path, **changes):
    Path(path).write_text(json.dumps(json.loads(Path(path).read_text()) | changes))


def as_cases(rows):
    return [jk.Case(**row) for row in rows]


def codes(result):
    """Why a criterion's result is not graded `gate`."""
    return [reason.code for reason in result.grade.reasons]


def days_later(days):
    return time_machine.travel(datetime.now(UTC) + timedelta(days, seconds=1))
