import json

import pytest

import judgekit as jk
from judgekit.golden.labels import is_swapped
from tests.support import PAIRWISE, PASS_FAIL, make_set, write_lines

CASES = [{"id": f"q{n}", "output": f"Reply {n}"} for n in range(1, 5)]
FIRST, SECOND = ["pass", "pass", "fail", "fail"], ["pass", "fail", "pass", "fail"]


@pytest.fixture
def golden():
    return make_set(CASES, {"first": FIRST, "second": SECOND})


def settled(golden):
    return [standing.level for standing in golden.consensus()["quality"].values()]


@pytest.mark.parametrize("edits", [{"level": "pass", "reason": " "}, {"reason": "It is right."}])
def test_a_decision_needs_a_level_and_a_reason(golden, act, edits):
    assert act(jk.settle(golden), "save", edits=edits, fails=True)["case"] == "q2"
    assert settled(golden) == ["pass", None, None, "fail"]


def test_settling_resumes_and_earlier_decisions_can_be_revised(golden, act):
    golden.decide("q3", "quality", "pass", reason="At first sight.")
    widget = jk.settle(golden.path)
    assert widget.screen()["case"] == "q2"
    assert act(widget, "step", by=-1)["form"] == {"level": "pass", "reason": "At first sight."}
    assert act(widget, "save", edits={"level": "fail"})["case"] == "q2"
    assert settled(golden) == ["pass", None, "fail", "fail"]
    assert repr(widget) == "<Settler: 1 of 2 disagreements in replies are settled>"


def test_majority_vote_is_offered_for_three_raters_and_leaves_the_rest_open(golden, act):
    assert jk.settle(golden).screen()["majorities"] == 0
    golden.add_label("q2", "quality", "fail", rater="third")
    widget = jk.settle(golden)
    assert widget.screen()["majorities"] == 1
    screen = act(widget, "majority", offered=1)
    assert (screen["case"], screen["left"], screen["majorities"]) == ("q3", 1, 0)
    act(widget, "majority", offered=1)
    assert settled(golden) == ["pass", "fail", None, "fail"]


def test_a_half_typed_decision_outlives_its_kernel_and_counts_for_nothing(golden, act):
    draft = {"level": "fail", "reason": "It is off by"}
    act(jk.settle(golden, by="first"), "step", by=0, edits=draft)
    assert jk.settle(golden, by="first").answer({})["screen"]["form"] == draft
    assert jk.settle(golden, by="second").answer({})["screen"]["form"]["reason"] == ""
    assert settled(golden) == ["pass", None, None, "fail"]


def test_a_decision_made_after_a_verdict_is_not_shown(golden, act):
    golden.decide("q2", "quality", "pass", reason="The judge says pass.", after_verdict=True)
    screen = act(jk.settle(golden), "step", by=-1)
    assert (screen["total"], "The judge says" in json.dumps(screen)) == (1, False)


def test_a_pair_says_which_rater_saw_it_turned_round():
    ids = (f"p{n}" for n in range(99))
    case = next(id_ for id_ in ids if is_swapped("first", id_) > is_swapped("second", id_))
    pair = {"id": case, "output": "One", "output_b": "Two"}
    golden = make_set([pair], {"first": ["a"], "second": ["b"]}, rubric=PAIRWISE)
    assert [vote["swapped"] for vote in jk.settle(golden).screen()["votes"]] == [True, False]


DECISION = {"level": "fail", "reason": "It is off by one."}


def test_a_decision_never_overrules_raters_who_have_come_to_agree(golden, act):
    widget = jk.settle(golden)
    golden.add_label("q2", "quality", "pass", rater="second")
    screen = act(widget, "save", edits=DECISION, fails=True)
    assert (screen["case"], screen["total"]) == ("q3", 1)
    assert screen["form"] == {"level": "", "reason": ""}
    assert settled(golden) == ["pass", "pass", None, "fail"]


@pytest.mark.parametrize(
    "change",
    [
        lambda golden: golden.add_label("q2", "quality", "pass", rater="third"),
        lambda golden: golden.add_label("q2", "quality", "pass", rater="first", note="See p. 2."),
        lambda golden: golden.decide("q2", "quality", "pass", reason="Settled in another tab."),
        lambda golden: write_lines(
            golden.path / "cases.jsonl", [c | {"input": "Why?"} for c in CASES]
        ),
    ],
)
def test_a_decision_on_what_was_not_shown_is_refused_and_its_reason_kept(golden, act, change):
    widget = jk.settle(golden)
    change(golden)
    screen = act(widget, "save", edits=DECISION, fails=True)
    assert (screen["case"], screen["form"]["reason"]) == ("q2", DECISION["reason"])
    assert "fail" not in (screen["form"]["level"], settled(golden.reload())[1])
    act(widget, "save", edits={"level": "fail"})
    assert settled(golden)[1] == "fail"


def test_a_change_to_another_case_refuses_nothing_and_joins_the_queue(golden, act):
    widget = jk.settle(golden)
    golden.add_label("q1", "quality", "fail", rater="second")
    assert act(widget, "save", edits=DECISION)["left"] == 2
    assert settled(golden) == [None, "fail", None, "fail"]


def test_the_majority_settles_no_more_than_was_offered(golden, act):
    golden.add_label("q2", "quality", "fail", rater="third")
    widget = jk.settle(golden)
    golden.add_label("q3", "quality", "fail", rater="third")
    assert act(widget, "majority", offered=1, fails=True)["majorities"] == 2
    assert settled(golden) == ["pass", None, None, "fail"]


def test_stale_labels_are_announced_and_come_back_once_they_are_kept():
    golden = make_set(CASES)
    for rater, level in (("first", "pass"), ("second", "fail")):
        golden.add_label("q1", "quality", level, rater=rater)
    golden = make_set(CASES, rubric=PASS_FAIL.replace("is right.", "is right!"))
    settler, labeller = jk.settle(golden), jk.label(golden, rater="first")
    assert "2 labels stale" in settler.screen()["stale"]
    assert labeller.screen()["left"] == 4

    golden.keep_labels()
    screen = settler.answer({})["screen"]
    assert (screen["stale"], screen["case"]) == (None, "q1")
    assert labeller.answer({})["screen"]["left"] == 3
