"""An outside judge's new scores count only on the scale of those that were imported."""

from pathlib import Path

import pytest

import judgekit as jk
from judgekit.judging.outside import Score
from tests.judging.support import RUBRIC, numbered, scores, write_judge


def as_scores(values):
    return [Score(case=f"c{n}", metric="quality", value=value) for n, value in enumerate(values)]


@pytest.mark.parametrize(
    ("imported", "cut", "new", "levels"),
    [
        ([0, 1], 0.5, [1, 5], [None, None]),
        ([0.1, 0.95], 0.5, [10, 95], [None, None]),
        ([1, 5], 3, [4, 10], [None, None]),
        ([0.1, 0.95], 0.5, [0, 0.97], ["fail", "pass"]),
        ([3, 4], 4, [1, 5], ["fail", "pass"]),
    ],
)
def test_another_scale_is_unscored_and_a_new_extreme_is_not(imported, cut, new, levels):
    path = write_judge("set/judges/tool.toml", model="outside/m", prompt="Right?", cuts=[cut])
    Path("set/imported").mkdir()
    lines = (score.model_dump_json() + "\n" for score in as_scores(imported))
    Path("set/imported/tool.jsonl").write_text("".join(lines))
    run = jk.Judge.open(path).with_scores(as_scores(new)).run(RUBRIC, numbered(2))
    assert scores(run) == levels
    assert all(each.score or each.cause == "unknown level" for each in run.verdicts)
