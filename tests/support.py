"""Builders that many tests share."""

import json
from pathlib import Path
from typing import NamedTuple

import judgekit as jk

PROJECT = Path(__file__).resolve().parents[1]

PASS_FAIL = """
[criteria.quality]
definition = "The reply is right."
pass = "pass"
[criteria.quality.levels]
fail = "It is wrong."
pass = "It is right."
"""
PAIRWISE = 'mode = "pairwise"\n[criteria.quality]\ndefinition = "Which reply is right?"\n'


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def write_lines(path, rows):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def make_set(cases, labels=None, *, rubric=PASS_FAIL, path="golden/replies"):
    """Write a set. `labels` maps each rater to a level of `quality` per case, or None."""
    folder = Path(path)
    write_lines(folder / "cases.jsonl", cases)
    header = 'format = 1\nowner = "team"\nversion = 1\nreviewed = 2026-12-01\n'
    (folder / "golden.toml").write_text(header + rubric, encoding="utf-8")
    for rater, levels in (labels or {}).items():
        rows = [
            {"case": case["id"], "criterion": "quality", "level": level}
            for case, level in zip(cases, levels, strict=True)
            if level is not None
        ]
        write_lines(folder / "labels" / f"{rater}.jsonl", rows)
    return jk.GoldenSet.open(folder)
