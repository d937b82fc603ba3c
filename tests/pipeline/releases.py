"""Releases with a known truth, and the public steps that a team takes on them.

An output's text says what people make of it (good or bad) and what the judge does (passed or
failed). The judge cannot read one that is garbled, and passes any other.
"""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd

import judgekit as jk
from tests.support import make_set, write_lines

SET = "golden/replies"
RULE = """
def judge(case, _):
    return "Hmm." if "garbled" in case.output else "fail" if "failed" in case.output else "pass"
"""


def release(name, good, passed=None):
    """Every release answers the same inputs. By default the judge is right about each."""
    return [
        {
            "id": f"q{n}",
            "input": f"Question {n}?",
            "output": f"{name} {n} is {'good' if ok else 'bad'}, {'passed' if said else 'failed'}",
            "tags": ["odd" if n % 2 else "even"],
        }
        for n, (ok, said) in enumerate(zip(good, good if passed is None else passed, strict=True))
    ]


def outputs(name, good, bad=0):
    return release(name, [True] * good + [False] * bad)


def noisy(random, name, size, rate, misses=0.05, fails=0.02):
    good = random.random(size) < rate
    return release(name, good, random.random(size) < np.where(good, 1 - fails, misses))


def styled(seed, size=300):
    """People pass 75% of the old release and 65% of the new, whose style the judge likes.

    It passes 70% of the new release's bad outputs and 10% of the old one's, and so prefers it.
    """
    random = np.random.default_rng(seed)
    shared, own = random.random(size), random.random((2, size))
    good = np.where(random.random((2, size)) < 0.7, shared, own) < [[0.75], [0.65]]
    passed = random.random((2, size)) < np.where(good, [[0.92], [0.98]], [[0.1], [0.7]])
    return release("Plain", good[0], passed[0]), release("Showy", good[1], passed[1])


def cases(rows):
    return [jk.Case(**row) for row in rows]


def write(old, new):
    return write_lines("old.jsonl", old), write_lines("new.jsonl", new)


def label(golden, skip=(), is_good=lambda case: " good" in case.output):
    """Two raters label every case rightly."""
    rows = [
        {"case": c.id, "criterion": "quality", "level": "pass" if is_good(c) else "fail"}
        for c in golden.reload().cases
        if c.id not in skip
    ]
    for rater in ("ana", "ben"):
        write_lines(golden.path / "labels" / f"{rater}.jsonl", rows)


def new_set(rows=(), **options):
    """A set with those cases labelled, and the judge `rule` in it."""
    for folder in ("golden", "reports"):
        shutil.rmtree(folder, ignore_errors=True)
    golden = make_set([row | {"id": f"c{row['id']}"} for row in rows], **options)
    label(golden)
    (golden.path / "judges").mkdir()
    (golden.path / "judges/rule.py").write_text(RULE)
    (golden.path / "judges/rule.toml").write_text('format = 1\nmodel = "python/rule.py:judge"')
    return golden, jk.Judge.open("rule", within=golden.path)


def drawn_and_certified(rows, size=100, seed=0, **options):
    golden, judge = new_set()
    jk.draw(pd.DataFrame(rows), SET, size=size, seed=seed, **options)
    label(golden)
    jk.certify(golden, judge, progress=False)
    return golden, judge


def forget_runs():
    shutil.rmtree("reports", ignore_errors=True)


def figures(result):
    return result.to_dict()["criteria"]["quality"]


def files_in(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
