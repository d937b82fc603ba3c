"""The grade of a table whose counts are given, and the one step that it advises."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score

import judgekit as jk
from judgekit.advice import in_terminal
from judgekit.golden.settings import Bars
from judgekit.measuring.grading import grade
from judgekit.reasons import Reason, blind_spot, raters_miss_bar, worth_tuning


def frame(caught, missed, failed_good, passed_good, unlabelled=0):
    """The unlabelled rows have the same mix of verdicts."""
    human = np.repeat(["fail", "fail", "pass", "pass"], [caught, missed, failed_good, passed_good])
    judge = np.repeat(["fail", "pass", "fail", "pass"], [caught, missed, failed_good, passed_good])
    others = judge[np.linspace(0, len(judge) - 1, unlabelled).astype(int)]
    return pd.DataFrame({"human": [*human, *[None] * unlabelled], "judge": [*judge, *others]})


def agree(*counts, **options):
    return jk.agree(frame(*counts), human="human", judge="judge", **options)


def codes(result):
    return [reason.code for reason in result.reasons]


@pytest.mark.parametrize(
    ("counts", "name", "outlook", "reasons", "remedy"),
    [
        ((29, 1, 1, 69), "gate", "yes", [], None),
        ((15, 15, 1, 69), "trends", "no", ["weak_kappa", "lets_failures_through"], "weak_kappa"),
        ((15, 15, 35, 35), "unusable", "no", None, "weak_kappa"),
        # Kappa is 0.63, and could be under 0.5.
        ((41, 9, 9, 41, 900), "trends", "not_yet", ["unsure_kappa"], "label_more"),
        # It misses the bar on failures by one case.
        ((23, 7, 1, 69, 900), "trends", "not_yet", ["lets_failures_through"], "label_more"),
        ((15, 0, 0, 15), "trends", "not_yet", ["few_cases"], "add_cases"),
        ((2, 0, 2, 96, 900), "trends", "not_yet", None, "rare_failures"),
        ((0, 0, 0, 100, 900), "unusable", "not_yet", None, "rare_failures"),
        ((2, 0, 30, 68, 900), "unusable", "no", None, "weak_kappa"),
    ],
)
def test_not_yet_differs_from_no(counts, name, outlook, reasons, remedy):
    found = agree(*counts).grade
    assert (found.name, found.outlook) == (name, outlook)
    assert (found.remedy and found.remedy.code) == remedy
    assert reasons in (None, codes(found))


def test_the_interval_of_failures_let_through_holds_for_a_curated_table():
    # Two of ten is at the bar, and could be 51%.
    assert codes(agree(8, 2, 0, 90).grade) == ["unsure_false_pass"]


@pytest.mark.parametrize("seed", range(12))
def test_there_is_one_number_and_never_more_labels_than_outputs(seed):
    random = np.random.default_rng(seed)
    counts = random.multinomial(random.integers(20, 120), [0.3, 0.06, 0.08, 0.56])
    unlabelled = random.choice([0, 7, 30, 1000])
    with in_terminal():
        result = agree(*counts, unlabelled)
        numbers = re.findall(r"\d[\d,]*", result.grade.next_step)
    assert len(numbers) == (result.grade.outlook == "not_yet")
    assert all(int(number) <= (unlabelled or counts.sum()) for number in numbers)


def test_the_labels_asked_for_are_enough_if_the_judge_stays_as_it_is():
    counts = np.array([21, 4, 4, 21])
    more = agree(*counts, 2000).grade.remedy.facts["cases"]
    assert more <= 150
    assert agree(*counts * (1 + more // 50)).grade.name == "gate"


def test_the_best_of_ten_needs_more_room_than_one_judge():
    table = frame(43, 7, 7, 43)
    names = [f"judge {n}" for n in range(10)]
    ten = jk.agree(table.assign(**dict.fromkeys(names, table.judge)), human="human", judge=names)
    assert agree(43, 7, 7, 43).grade.name == "gate"
    assert {each.grade.remedy.code for each in ten.judges.values()} == {"add_cases"}
    assert ten.judges[names[0]].grade.reasons[0].facts["looks"] == 10
    assert len(ten.table) == 1000


def test_a_lucky_edit_does_not_clear_the_bar_on_failures():
    found = agree(49, 11, 0, 140).agreement
    assert grade(found, Bars()).name == "gate"
    assert codes(grade(found, Bars(), looks=4)) == ["narrow_margin"]


def test_tune_is_advised_only_where_it_can_help_and_the_criterion_comes_first():
    found, unclear = agree(15, 15, 1, 69).agreement, raters_miss_bar(kappa=0.3, bar=0.6)
    assert grade(found, Bars()).remedy.code == "weak_kappa"
    assert grade(found, Bars(), instead=worth_tuning).remedy.code == "worth_tuning"
    assert grade(found, Bars(), instead=worth_tuning, reasons=[unclear]).remedy == unclear


def test_a_reason_is_worded_the_same_after_it_was_stored():
    for reason in [
        *agree(15, 15, 35, 35).grade.reasons,
        blind_spot(failure="x", missed=2, cases=3),
    ]:
        stored = Reason(**json.loads(json.dumps(reason.to_dict())))
        assert (stored.problem, stored.remedy) == (reason.problem, reason.remedy)
    assert "from_the_future" in Reason("from_the_future").problem


def test_only_a_certificate_says_that_a_judge_may_gate():
    result = agree(29, 1, 1, 69)
    assert (result.grade.name, "may gate" in str(result)) == ("gate", False)


@pytest.mark.parametrize(("view", "name"), [("levels", "unusable"), ("pass", "gate")])
def test_the_bars_go_by_the_chosen_view(view, name):
    """This judge knows pass from fail on a scale of four, and seldom hits the exact level."""
    human = np.tile([1, 2, 3, 4], 25)
    judge = np.array([3, 3, 2, 2, *np.tile([2, 1, 4, 3], 18), *np.tile([1, 2, 3, 4], 6)])
    table = pd.DataFrame({"human": human, "judge": judge})
    found = jk.agree(table, human="human", judge="judge", pass_level="3", grade_on=view).to_dict()
    assert found["grade"] == name
    assert found["kappa"] == pytest.approx(cohen_kappa_score(human, judge))
    assert found["pass_kappa"] == pytest.approx(cohen_kappa_score(human >= 3, judge >= 3))


def test_labels_on_one_verdict_alone_blame_no_judge():
    """People checked only what a sound judge flagged, and there its kappa is 0."""
    human = ["fail"] * 57 + ["pass"] * 3 + [None] * 940
    table = pd.DataFrame({"human": human, "judge": ["fail"] * 200 + ["pass"] * 800})
    found = jk.agree(table, human="human", judge="judge").grade
    assert (found.outlook, found.remedy) == (
        "not_yet",
        Reason("empty_strata", {"names": ["passed"]}),
    )


def test_a_difference_adds_no_second_number_of_labels():
    old, new = frame(12, 2, 2, 9, 475), frame(9, 2, 2, 12, 475)
    table = pd.concat([old.assign(release="old"), new.assign(release="new")])
    result = jk.agree(table, human="human", judge="judge", between="release")
    assert result.difference.more_labels and result.grade.remedy.code == "label_more"
    assert len(re.findall(r"\d more", str(result))) == 1
