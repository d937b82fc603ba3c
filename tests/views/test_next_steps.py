"""What the last screens tell people to do."""

import pytest

import judgekit as jk
from tests.support import PASS_FAIL, make_set

CASES = [{"id": f"q{n}", "output": f"Reply {n}"} for n in range(30)]
ALL, NONE = ["pass"] * 30, [None] * 30
CALIBRATE = 'jk.certify(golden, jk.Judge.open("its name", within=golden.path))'


def steps(widget):
    return widget.answer({"action": "step", "arguments": {"by": 99}})["screen"]["steps"]


def calls(widget):
    return [code for _, code in steps(widget)]


@pytest.mark.parametrize(
    ("second", "expected"),
    [
        (NONE, ['jk.label(golden, rater="their name", limit=20)']),
        (ALL[:20] + NONE[20:], []),
        (["fail", *ALL[1:]], ["jk.settle(golden)"]),
    ],
)
def test_only_what_is_left_to_do_is_listed(second, expected):
    golden = make_set(CASES, {"first": ALL, "second": second})
    for widget in (jk.label(golden, rater="first"), jk.settle(golden)):
        assert calls(widget) == [*expected, CALIBRATE]


def test_a_set_that_needs_one_rater_asks_for_no_second():
    golden = make_set(CASES, {"first": ALL}, rubric=PASS_FAIL + "[bars]\nmin_raters = 1\n")
    assert calls(jk.label(golden, rater="first")) == [CALIBRATE]


def test_a_case_that_the_first_rater_skipped_is_made_up_for():
    golden = make_set(CASES, {"first": [None, *ALL[1:]], "second": ALL[:20] + NONE[20:]})
    advice, code = steps(jk.label(golden, rater="second", limit=20))[0]
    assert "only 19 cases" in advice
    assert code == 'jk.label(golden, rater="second", limit=21)'


def test_the_settler_says_when_labels_are_stale():
    golden = make_set(CASES)
    for rater, level in (("first", "pass"), ("second", "fail")):
        golden.add_label("q1", "quality", level, rater=rater)
    make_set(CASES, rubric=PASS_FAIL.replace("is right.", "is true."))
    advice, code = steps(jk.settle(golden))[0]
    assert "2 labels stale" in advice
    assert code == 'jk.label(golden, rater="first")'


def test_a_spot_check_is_labelled_then_settled_then_revealed_and_then_closed(act):
    golden = make_set(CASES, {"first": ["pass", "fail"] * 15})
    judge = jk.Judge.from_function(lambda *_: "pass", name="lenient")
    jk.certify(golden, judge)
    outputs = [jk.Case(id=f"n{n}", output=f"New {n}") for n in range(10)]
    check = jk.spot_check(golden, judge, outputs, size=10)
    sample, labeller = check.sample, jk.label(check.sample, rater="first")
    assert calls(labeller)[0].startswith("jk.label('golden/replies/spot-checks/")

    for case in sample.cases:
        sample.add_label(case.id, "quality", "pass", rater="first")
    sample.add_label(sample.cases[0].id, "quality", "fail", rater="second")
    settle, reveal = calls(labeller)
    settler = eval(settle)
    screen = act(settler, "save", edits={"level": "pass", "reason": "It holds."})
    assert [code for _, code in screen["steps"]] == [reveal] == ["check.reveal()"]

    check.reveal()
    assert calls(labeller) == [None]
    for widget in (labeller, settler):
        assert act(widget, "step", by=-1)["revealed"]
    act(labeller, "choose", criterion="quality", level="fail", edits={"note": "Oh."}, fails=True)
    assert not any(label.note for label in sample.labels("first").values())
    act(settler, "save", edits={"level": "fail"}, fails=True)
    assert {each.level for each in sample.consensus()["quality"].values()} == {"pass"}
