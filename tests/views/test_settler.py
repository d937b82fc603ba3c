import json

import pytest
from playwright.sync_api import expect

import judgekit as jk
from judgekit.golden.sides import is_swapped
from tests.support import PAIRWISE, make_set, read_lines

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
    assert not (golden.path / "settled.jsonl").exists()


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
    screen = act(widget, "majority")
    assert (screen["case"], screen["left"], screen["majorities"]) == ("q3", 1, 0)
    assert settled(golden) == ["pass", "fail", None, "fail"]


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


@pytest.mark.slow
def test_settling_in_jupyterlab(lab, golden):
    note = "<b>Tea</b> is $4 on plan_b and cake is $9"
    golden.add_label("q2", "quality", "fail", rater="second", note=note)
    labels = {rater: golden.labels_file(rater).read_bytes() for rater in golden.raters()}
    notebook = lab.run(f"jk.settle({str(golden.path)!r}, by='first')")
    notebook.shows("quality is unclear")
    notebook.shows(note)
    unsettled = notebook.widget.locator(".jk-agreement td").last
    expect(unsettled).to_have_text("2")

    notebook.press("1", "Enter")
    expect(notebook.alert).to_contain_text("Give a reason")
    notebook.type("1Step 2 is missing.\n")
    notebook.shows("Reply 3")
    expect(unsettled).to_have_text("1")
    notebook.click("pass It is right.")
    notebook.type("It holds.")
    notebook.click("Settle")
    notebook.shows("2 disagreements settled")

    decisions = read_lines(golden.path / "settled.jsonl")
    assert [(d["case"], d["level"], d["reason"], d["by"]) for d in decisions] == [
        ("q2", "fail", "Step 2 is missing.", "first"),
        ("q3", "pass", "It holds.", "first"),
    ]
    assert labels == {rater: golden.labels_file(rater).read_bytes() for rater in golden.raters()}
