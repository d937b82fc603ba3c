"""A judge that knows pass from fail on a scale of four, and seldom hits the exact level."""

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

import judgekit as jk
from judgekit.measuring.judged_cases import kappa_gain
from tests.judges import calibrated, scripted
from tests.support import make_set

RUBRIC = """
[criteria.quality]
definition = "The reply is right."
pass = "3"
[criteria.quality.levels]
1 = "Wrong."
2 = "Mostly wrong."
3 = "Mostly right."
4 = "Right."
"""
HUMAN = np.tile([1, 2, 3, 4], 25)
JUDGE = np.array([3, 3, 2, 2, *np.tile([2, 1, 4, 3], 18), *np.tile([1, 2, 3, 4], 6)])
PASS_KAPPA = cohen_kappa_score(HUMAN >= 3, JUDGE >= 3)


def results(bars, *judges):
    cases = [{"id": f"c{i}", "output": f"Reply {i}"} for i in range(len(HUMAN))]
    labels = dict.fromkeys(("first", "second"), HUMAN.astype(str).tolist())
    golden = make_set(cases, labels, rubric=f"[bars]\n{bars}\n{RUBRIC}")
    scores = ({f"Reply {i}": str(level) for i, level in enumerate(each)} for each in judges)
    return [calibrated(golden, scripted(each), record=False)["quality"] for each in scores]


@pytest.mark.parametrize(("bars", "grade"), [("", "unusable"), ('grade_on = "pass"', "gate")])
def test_the_bars_go_by_the_chosen_view_and_both_are_shown(bars, grade):
    [result] = results(bars, JUDGE)
    found = result.to_dict()
    assert found["grade"] == grade
    assert found["kappa"] == pytest.approx(cohen_kappa_score(HUMAN, JUDGE))
    assert (found["pass_kappa"], found["pass_agreement"]) == pytest.approx((PASS_KAPPA, 0.96))
    assert {"Kappa", "Pass or fail: kappa"} <= {row[0] for row in result.figures().rows}
    assert "useless on exact levels" in " ".join(found["warnings"])
    assert ("grade_on" in result.grade.next_step) == (grade == "unusable")


def test_exact_levels_do_not_make_up_for_a_poor_decision():
    [result] = results('grade_on = "pass"', np.where(np.arange(100) < 72, [1, 3, 2, 4] * 25, HUMAN))
    assert result.agreement.kappa.value > 0.5
    assert result.grade.name == "unusable"


def test_the_gain_goes_by_the_view():
    before, after = (each.counted for each in results("", JUDGE, HUMAN))
    assert kappa_gain(before, after, "pass").value == pytest.approx(1 - PASS_KAPPA)
    assert kappa_gain(before, after).value == pytest.approx(1 - cohen_kappa_score(HUMAN, JUDGE))


def test_a_new_set_grades_the_decision():
    jk.new_set("golden/new")
    assert jk.GoldenSet.open("golden/new").bars.grade_on == "pass"
