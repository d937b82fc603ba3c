import inspect
import json

import pytest
from playwright.sync_api import expect

import judgekit as jk
from tests.support import PAIRWISE, PASS_FAIL, make_set, read_lines, write_lines
from tests.views.pages import pane, texts_of

# The judge answers with the last word of the output.
CASES = [
    {"id": "agreed", "output": "Fine, so pass"},
    {"id": "lenient", "output": "🙂🙂 Tea is $4 on <b>plan_b</b> or $9, so pass", "tags": ["tea"]},
    {"id": "invented", "output": "Nothing to quote, so pass"},
    {"id": "harsh", "output": "Fine, but fail", "tags": ["tea"]},
    {"id": "unscored", "output": "Fine, so perhaps"},
]
LABELS = {"first": ["pass", "fail", "fail", "pass", "pass"]}


def last_word(case, criterion):
    quote = "Fine" if "Fine" in case.output else "TEA is $4"
    return {"explanation": "<i>Plain</i> enough.", "quote": quote, "score": case.output.split()[-1]}


def calibrated(golden, function=last_word, **settings):
    judge = jk.Judge.from_function(function, **settings)
    return jk.calibrate(golden, judge.run(golden.rubric, golden.cases))


def listed(screen):
    return [entry["id"] for entry in screen["page"]]


def marked(screen, field):
    return texts_of(pane(screen["case"], field), "mark")


@pytest.fixture
def golden():
    return make_set(CASES, LABELS)


@pytest.mark.parametrize(
    ("changes", "ids"),
    [
        ({}, ["lenient", "invented", "harsh"]),
        ({"where": {"direction": "unscored"}}, ["unscored"]),
        ({"where": {"direction": "harsh"}}, ["harsh"]),
        ({"where": {"direction": "agrees"}}, ["agreed"]),
        ({"where": {"human": "fail", "judge": "pass"}}, ["lenient", "invented"]),
        ({"where": {"human": "pass", "judge": ""}}, ["unscored"]),
        ({"tag": "tea"}, ["lenient", "harsh"]),
        ({"where": {"bad_quote": True}}, ["invented"]),
        ({"tag": "tea", "where": {"bad_quote": True}}, []),
    ],
)
def test_filters(golden, act, changes, ids):
    assert listed(act(jk.explore(calibrated(golden)), "list", **changes)) == ids


def test_held_out_cases_are_counted_and_never_shown(act):
    cases = [{"id": f"q{n}.", "output": "so pass"} for n in range(40)]
    golden = make_set(cases, {"first": ["fail"] * 40}, rubric="holdout = 0.5\n" + PASS_FAIL)
    open_ids = [case.id for case in golden.cases if not golden.is_held_out(case)]
    widget = jk.explore(calibrated(golden))
    screens = [act(widget, "open", position=position) for position in range(40)]
    assert list(dict.fromkeys(id_ for screen in screens for id_ in listed(screen))) == open_ids
    assert max(len(screen["page"]) for screen in screens) < len(open_ids) < 40
    assert screens[0]["heldOut"] == 40 - len(open_ids)
    assert screens[0]["confusion"]["data"] == [[0, len(open_ids)], [0, 0]]


def test_claims_show_with_their_support_marked_in_the_context():
    golden = make_set([{"id": "q", "context": "It ships today.", "output": "Yes"}], {"a": ["pass"]})
    claims = [{"claim": "Ships", "support": "ships today"}, {"claim": "Free", "support": None}]
    calibration = calibrated(
        golden, lambda case, criterion: {"claims": claims, "score": "fail"}, evidence="claims"
    )
    screen = jk.explore(calibration).screen()
    assert marked(screen, "context") == ["ships today"]
    assert [claim["found"] for claim in screen["case"]["answers"][0]["claims"]] == [True, False]


def test_a_pair_shows_the_answer_in_both_orders():
    pair = {"id": "p", "output": "One", "output_b": "Two"}
    golden = make_set([pair], {"first": ["b"]}, rubric=PAIRWISE)
    calibration = calibrated(golden, lambda case, criterion: {"quote": case.output, "score": "a"})
    screen = jk.explore(calibration).screen()
    assert [answer["level"] for answer in screen["case"]["answers"]] == ["a", "b"]
    assert (marked(screen, "output"), marked(screen, "output_b")) == (["One"], ["Two"])


def test_a_corrected_label_stays_marked_and_can_be_found_again(golden, act):
    widget = jk.explore(calibrated(golden))
    assert act(widget, "save", edits={"cause": "label_wrong", "level": "pass"})["total"] == 3
    for each in (widget, jk.explore(calibrated(golden))):
        for wanted in ({"corrected": True}, {"cause": "label_wrong"}):
            screen = act(each, "list", where=wanted)
            assert (listed(screen), screen["case"]["afterVerdict"]) == (["lenient"], True)


def test_causes_are_counted_as_in_the_report_whatever_their_letter_case(golden, act):
    widget = jk.explore(calibration := calibrated(golden))
    for position, typed in enumerate(["Wrong price", " wrong  PRICE", "tone"]):
        act(widget, "open", position=position)
        screen = act(widget, "save", edits={"cause": "judge_wrong", "failure": typed})
    assert screen["causes"][0]["count"] == 3
    assert screen["causes"][0]["mistakes"] == [("Wrong price", 2), ("tone", 1)]
    section = jk.CalibrationReport(calibration).disagreements()._repr_html_()
    assert "Wrong price (2), tone (1)" in section
    screen = act(widget, "list", where={"cause": "judge_wrong", "mistake": "Wrong price"})
    assert listed(json.loads(json.dumps(screen))) == ["lenient", "invented"]


def test_it_never_opens_on_an_empty_list(act):
    rubric = PASS_FAIL + PASS_FAIL[PASS_FAIL.index("[criteria") :].replace("quality", "tone")
    golden = make_set(CASES[:1], rubric=rubric)
    golden.add_label("agreed", "quality", "pass", rater="first")
    golden.add_label("agreed", "tone", "fail", rater="first")
    widget = jk.explore(calibrated(golden))
    for screen, name in (
        (widget.screen(), "tone"),
        (act(widget, "switch", criterion="quality"), "quality"),
    ):
        assert (screen["criterion"]["name"], listed(screen)) == (name, ["agreed"])


def label_of(golden, case="lenient"):
    return golden.consensus()["quality"][case].level


def test_disagreements_are_those_of_the_report(golden):
    calibration = calibrated(golden)
    screen = jk.explore(calibration).screen()
    assert listed(screen) == list(calibration.cases(disagreements=True).case)
    assert screen["lists"][0]["count"] == 3


@pytest.mark.parametrize("level", ["", "fail"])
def test_a_wrong_label_needs_a_new_level(golden, act, level):
    edits = {"cause": "label_wrong", "level": level}
    screen = act(jk.explore(calibrated(golden)), "save", edits=edits, fails=True)
    assert (screen["case"]["recorded"], golden.diagnoses()) == (None, {})


@pytest.mark.parametrize("calibrates_again", [False, True])
def test_another_cause_takes_a_correction_back(golden, act, calibrates_again):
    widget = jk.explore(calibrated(golden))
    act(widget, "save", edits={"cause": "label_wrong", "level": "pass"})
    act(widget, "save", edits={"note": "A note alone can still be added."})
    assert label_of(golden) == "pass"
    if calibrates_again:
        widget = jk.explore(calibrated(golden))
        act(widget, "list", where={"corrected": True})
    screen = act(widget, "save", edits={"cause": "judge_wrong"})
    assert (label_of(golden), screen["case"]["label"]) == ("fail", "fail")
    assert not screen["case"]["afterVerdict"]


def test_taking_back_a_correction_restores_the_decision_where_raters_differ(golden, act):
    golden.add_label("lenient", "quality", "pass", rater="second")
    golden.decide("lenient", "quality", "fail", reason="The price is wrong.")
    act(jk.explore(calibrated(golden)), "save", edits={"cause": "label_wrong", "level": "pass"})
    widget = jk.explore(calibrated(golden))
    act(widget, "list", where={"corrected": True})
    act(widget, "save", edits={"cause": "judge_wrong"})
    assert label_of(golden) == "fail"


def test_another_judges_cause_is_neither_ticked_nor_counted_nor_undone(golden, act):
    one, other = (jk.explore(calibrated(golden, name=name)) for name in ("one", "other"))
    act(one, "save", edits={"cause": "label_wrong", "level": "pass"})
    screen = other.answer({})["screen"]
    assert not any(cause["count"] for cause in screen["causes"])
    assert (screen["page"][0]["diagnosed"], screen["form"]["cause"]) == (False, "")
    act(other, "save", edits={"cause": "criterion_unclear"})
    assert label_of(golden) == "pass"


def test_a_correction_of_a_label_that_has_changed_is_refused(golden, act):
    widget = jk.explore(calibrated(golden))
    golden.add_label("lenient", "quality", "fail", rater="second")
    screen = act(widget, "save", edits={"cause": "label_wrong", "level": "pass"}, fails=True)
    assert (len(screen["case"]["votes"]), label_of(golden)) == (2, "fail")


def test_nothing_is_recorded_on_a_case_that_was_edited_after_its_verdict(golden, act):
    widget = jk.explore(calibrated(golden))
    write_lines(golden.path / "cases.jsonl", [case | {"input": "Why?"} for case in CASES])
    for _ in range(2):
        screen = act(widget, "save", edits={"cause": "judge_wrong"}, fails=True)
    assert screen["case"]["outdated"]
    assert golden.diagnoses() == golden.reload().diagnoses() == {}


def test_the_screen_can_be_sent_and_the_text_form_is_short(golden):
    widget = jk.explore(calibrated(golden))
    assert json.loads(json.dumps(widget.screen()))["judge"] == "last_word"
    assert repr(widget) == "<Explorer: last_word on replies>"


@pytest.mark.slow
def test_exploring_in_jupyterlab(lab, golden):
    source = inspect.getsource(last_word) + inspect.getsource(calibrated)
    notebook = lab.run(f"{source}jk.explore(calibrated(jk.GoldenSet.open({str(golden.path)!r})))")
    causes = notebook.widget.locator(".jk-causes li")
    notebook.click("Label fail, judge pass: 2 cases")
    notebook.shows("1 of 2")
    expect(notebook.text()).to_have_text(CASES[1]["output"])
    expect(notebook.text().locator("mark")).to_have_text("Tea is $4")
    notebook.shows("<i>Plain</i> enough.")

    notebook.type("jwrong price\n")
    expect(causes.nth(1)).to_have_text("wrong price 1")
    notebook.press("ArrowDown")
    notebook.shows("this quote is not in the text")
    notebook.type("l2It holds.\n")
    notebook.shows("changed after seeing the verdict")
    expect(causes.nth(2)).to_have_text("The label is wrong 1")

    notebook.click("Judge too harsh")
    notebook.shows("1 of 1")
    notebook.widget.locator(".jk-criterion").get_by_text("The criterion is unclear").click()
    notebook.click("Record")
    expect(causes.nth(3)).to_have_text("The criterion is unclear 1")
    notebook.click("wrong price 1")
    expect(notebook.text()).to_have_text(CASES[1]["output"])
    notebook.click("Disagreements")
    notebook.widget.get_by_label("Tag").select_option("tea")
    notebook.shows("1 of 2")

    diagnoses = read_lines(golden.path / "diagnoses.jsonl")
    assert [(d["case"], d["cause"], d.get("failure")) for d in diagnoses] == [
        ("lenient", "judge_wrong", "wrong price"),
        ("invented", "label_wrong", None),
        ("harsh", "criterion_unclear", None),
    ]
    (decision,) = read_lines(golden.path / "settled.jsonl")
    assert (decision["case"], decision["level"]) == ("invented", "pass")
    assert (decision["reason"], decision["after_verdict"]) == ("It holds.", True)


def test_two_judges_keep_their_own_causes_for_one_case(golden, act):
    one, other = (jk.explore(calibrated(golden, name=name)) for name in ("one", "other"))
    act(one, "save", edits={"cause": "judge_wrong"})
    act(other, "save", edits={"cause": "criterion_unclear"})
    causes = [widget.answer({})["screen"]["form"]["cause"] for widget in (one, other)]
    assert causes == ["judge_wrong", "criterion_unclear"]
