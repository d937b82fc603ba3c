"""The labeller's logic, driven by the requests that its front end sends."""

import json

import pytest

import judgekit as jk
from judgekit.golden.labels import is_swapped
from judgekit.views.widgets.panel import criterion_part
from tests.support import PAIRWISE, PASS_FAIL, make_set, read_lines, write_lines
from tests.views.pages import pane, texts_of

TWO_CRITERIA = PASS_FAIL + PASS_FAIL.replace("quality", "tone").replace("is right.", "is kind.")


def cases(amount):
    return [{"id": f"q{n}", "output": f"Reply {n}"} for n in range(1, amount + 1)]


def shown(screen, field="output"):
    return pane(screen, field).get_text()


def saved(golden, rater="first"):
    return {key: (label.level, label.note) for key, label in golden.labels(rater).items()}


def test_a_case_stays_until_every_criterion_is_answered(act):
    widget = jk.label(make_set(cases(2), rubric=TWO_CRITERIA), rater="first")
    screen = act(widget, "choose", criterion="tone", level="pass")
    assert (shown(screen), screen["active"]) == ("Reply 1", 0)
    assert shown(act(widget, "choose", criterion="quality", level="fail")) == "Reply 2"
    assert repr(widget) == "<Labeller: first has labelled 1 of 2 in replies>"


def test_revising_walks_through_the_criteria_and_writes_only_changes(act):
    golden = make_set(cases(2), rubric=TWO_CRITERIA)
    for name in ("quality", "tone"):
        golden.add_label("q1", name, "pass", rater="first")
    widget = jk.label(golden, rater="first")
    act(widget, "step", by=-1)
    screen = act(widget, "choose", criterion="quality", level="fail")
    assert (shown(screen), screen["active"]) == ("Reply 1", 1)
    assert shown(act(widget, "choose", criterion="tone", level="pass")) == "Reply 2"
    levels = [line["level"] for line in read_lines(golden.labels_file("first"))]
    assert levels == ["pass", "pass", "fail"]


def test_a_choice_aimed_at_a_case_that_has_gone_is_dropped():
    golden = make_set(cases(2))
    widget = jk.label(golden, rater="first")
    choice = {"criterion": "quality", "level": "pass"}
    request = {"action": "choose", "arguments": choice, "place": widget.place}
    widget.answer(request)
    widget.answer(request)
    assert list(saved(golden)) == [("q1", "quality")]


def test_exactly_the_stale_labels_are_queued_again(act):
    golden = make_set(cases(4), rubric=TWO_CRITERIA)
    for case in golden.cases:
        for name in ("quality", "tone"):
            golden.add_label(case.id, name, "pass", rater="first")
    write_lines(
        golden.path / "cases.jsonl", [*cases(2), {"id": "q3", "output": "New"}, cases(4)[3]]
    )
    screen = jk.label(golden, rater="first").screen()
    assert (shown(screen), screen["left"]) == ("New", 1)

    settings = golden.path / "golden.toml"
    settings.write_text(settings.read_text().replace("is kind", "is calm"))
    widget = jk.label(golden, rater="first")
    screen = widget.screen()
    assert [(c["chosen"], c["stale"]) for c in screen["criteria"]] == [
        ("pass", False),
        (None, True),
    ]
    assert (screen["left"], screen["active"]) == (4, 1)
    assert shown(act(widget, "choose", criterion="tone", level="fail")) == "Reply 2"


def reword(golden, old="The reply is right.", new="The reply is true."):
    settings = golden.path / "golden.toml"
    settings.write_text(settings.read_text().replace(old, new))


def test_a_choice_on_a_rewritten_case_is_refused_and_the_new_text_shown(act):
    golden = make_set(cases(1))
    widget = jk.label(golden, rater="first")
    write_lines(golden.path / "cases.jsonl", [{"id": "q1", "output": "Rewritten"}])
    golden.reload()
    screen = act(widget, "choose", criterion="quality", level="pass", fails=True)
    assert (shown(screen), golden.raters()) == ("Rewritten", [])
    act(widget, "choose", criterion="quality", level="fail")
    assert saved(golden) == {("q1", "quality"): ("fail", None)}


def test_a_rewording_stops_the_count_and_keeps_the_notes(act):
    golden = make_set(cases(2))
    widget = jk.label(golden, rater="first")
    act(widget, "choose", criterion="quality", level="pass", edits={"note": "Close call."})
    reword(golden)
    screen = act(widget, "choose", criterion="quality", level="pass", fails=True)
    assert (screen["criteria"][0]["definition"], screen["left"]) == ("The reply is true.", 2)
    assert act(widget, "step", by=-1)["form"] == {"note": "Close call."}
    act(widget, "choose", criterion="quality", level="fail")
    assert saved(golden.reload()) == {("q1", "quality"): ("fail", "Close call.")}


def test_the_note_of_a_stale_label_can_be_taken_back(act):
    golden = make_set(cases(1))
    golden.add_label("q1", "quality", "pass", rater="first", note="Close call.")
    reword(golden)
    widget = jk.label(golden, rater="first")
    act(widget, "choose", criterion="quality", level="fail", edits={"note": ""})
    assert saved(golden) == {("q1", "quality"): ("fail", None)}


def test_a_key_sent_before_the_new_wording_arrived_is_refused_too():
    golden = make_set(cases(1))
    widget = jk.label(golden, rater="first")
    seen = {key: widget.answer({})["screen"][key] for key in ("place", "basis")}
    reword(golden)
    widget.answer({})
    choice = {"action": "choose", "arguments": {"criterion": "quality", "level": "pass"}}
    assert widget.answer(choice | seen)["problem"] == widget.changed
    assert golden.raters() == []


@pytest.mark.parametrize("broken", ['"TODO"', '"unclosed'])
def test_nothing_is_saved_while_the_rubric_is_half_edited(act, broken):
    golden = make_set(cases(1))
    widget = jk.label(golden, rater="first")
    reword(golden, '"It is wrong."', broken)
    for _ in range(2):
        screen = act(widget, "choose", criterion="quality", level="pass", fails=True)
        assert "golden.toml" in screen["problem"]
    reword(golden, broken, '"It is wrong."')
    assert act(widget, "choose", criterion="quality", level="pass")["left"] == 0


def test_changes_to_other_cases_refuse_nothing_and_keep_the_place(act):
    golden = make_set(cases(3))
    widget = jk.label(golden, rater="first")
    act(widget, "skip")
    write_lines(golden.path / "cases.jsonl", cases(4)[1:])
    screen = act(widget, "choose", criterion="quality", level="pass")
    assert (shown(screen), screen["total"]) == ("Reply 3", 3)
    assert list(saved(golden)) == [("q2", "quality")]


def test_a_note_keeps_a_correction_from_another_tab(act):
    golden = make_set(cases(2), {"first": ["pass", None]})
    one, other = (jk.label(golden, rater="first") for _ in range(2))
    for widget in (one, other):
        act(widget, "step", by=-1)
    act(other, "choose", criterion="quality", level="fail")
    act(one, "skip", edits={"note": "Close call."})
    assert saved(golden) == {("q1", "quality"): ("fail", "Close call.")}


def test_a_request_that_is_sent_again_acts_once():
    widget = jk.label(make_set(cases(3)), rater="first")
    replies = [widget.answer({"id": 1, "action": "skip"}) for _ in range(2)]
    assert [(shown(r["screen"]), r["problem"]) for r in replies] == [("Reply 2", None)] * 2


def test_a_save_reads_no_file_even_while_another_rater_works(act, monkeypatch):
    golden = make_set(cases(4))
    widget = jk.label(golden, rater="first")
    golden.add_label("q4", "quality", "fail", rater="second")
    act(widget, "choose", criterion="quality", level="pass")
    monkeypatch.setattr("pathlib.Path.read_bytes", lambda path: pytest.fail(f"read {path}"))
    for case in golden.cases[1:3]:
        golden.add_label(case.id, "quality", "fail", rater="second")
        screen = act(widget, "choose", criterion="quality", level="pass")
    assert shown(screen) == "Reply 4"


def test_pairs_are_turned_for_each_rater_and_mapped_back(act):
    pairs = [{"id": f"p{n}", "output": "good", "output_b": "bad"} for n in range(12)]
    golden = make_set(pairs, rubric=PAIRWISE)
    widget, sides = jk.label(golden, rater="first"), []
    for _ in pairs:
        sides.append("a" if shown(widget.screen()) == "good" else "b")
        act(widget, "choose", criterion="quality", level=sides[-1])
        assert act(widget, "step", by=-1)["criteria"][0]["chosen"] == sides[-1]
        act(widget, "skip")
    assert set(sides) == {"a", "b"}
    assert sides == ["b" if is_swapped("first", pair["id"]) else "a" for pair in pairs]
    assert {level for level, _ in saved(golden).values()} == {"a"}


def test_a_note_on_a_skipped_case_waits_on_disk_for_its_label(act):
    golden = make_set(cases(2))
    act(jk.label(golden, rater="first"), "skip", edits={"note": "Ask billing."})
    assert golden.raters() == []

    widget = jk.label(golden, rater="first")
    assert widget.screen()["form"] == {"note": "Ask billing."}
    act(widget, "choose", criterion="quality", level="fail")
    assert saved(golden) == {("q1", "quality"): ("fail", "Ask billing.")}
    assert [path.name for path in (golden.path / "labels").iterdir()] == ["first.jsonl"]


def test_a_note_that_arrives_after_the_case_has_gone_reaches_all_its_labels(act):
    golden = make_set(cases(2), rubric=TWO_CRITERIA)
    widget = jk.label(golden, rater="first")
    place = widget.place
    for name in ("quality", "tone"):
        act(widget, "choose", criterion=name, level="pass")
    reply = widget.answer({"edits": [{"place": place, "field": "note", "value": "Close call."}]})
    assert saved(golden) == {("q1", name): ("pass", "Close call.") for name in ("quality", "tone")}
    assert reply["screen"]["form"] == {"note": ""}


def test_a_half_written_line_costs_only_that_label(act):
    golden = make_set(cases(3), {"first": ["pass", None, None]})
    with golden.labels_file("first").open("a") as log:
        log.write('{"case": "q2", "crit')
    with pytest.warns(jk.JudgekitWarning, match="half-written"):
        widget = jk.label(golden, rater="first")
    act(widget, "choose", criterion="quality", level="fail")
    assert [line["case"] for line in read_lines(golden.labels_file("first"))] == ["q1", "q2"]


def test_limit_and_criteria_narrow_the_work(act):
    golden = make_set(cases(5), rubric=TWO_CRITERIA)
    widget = jk.label(golden.path, rater="first", criteria="tone", limit=1)
    screen = act(widget, "choose", criterion="tone", level="pass")
    assert (screen["total"], screen["left"], "texts" in screen) == (1, 0, False)


def test_opening_the_labeller_writes_nothing_and_keeps_no_text_in_widget_state(workspace):
    golden = make_set(cases(1))
    before = set(workspace.rglob("*"))
    assert "Reply 1" not in json.dumps(jk.label(golden, rater="first").get_state())
    assert set(workspace.rglob("*")) == before


@pytest.mark.parametrize(
    ("amount", "rubric", "options", "message"),
    [
        (1, PASS_FAIL, {"rater": "../first"}, "../first"),
        (1, PASS_FAIL, {"criteria": "qualty"}, "'qualty'.*'quality'"),
        (1, PASS_FAIL, {"limit": 0}, "nothing to label"),
        (1, PASS_FAIL.replace("It is wrong.", "TODO"), {}, "quality.*TODO"),
        (0, PASS_FAIL, {}, "replies.*import_cases"),
    ],
)
def test_what_cannot_be_labelled_is_refused(amount, rubric, options, message):
    with pytest.raises(jk.InputError, match=message):
        jk.label(make_set(cases(amount), rubric=rubric), **{"rater": "first"} | options)


@pytest.mark.parametrize(
    ("levels", "keys"),
    [("bad ok good", "123"), ("0 1 2", "012"), ("3 2 1", "321"), ("-1 0 1", "201")],
)
def test_a_level_named_by_a_digit_has_that_key(levels, keys):
    criterion = jk.Criterion(name="c", definition="d", levels=dict.fromkeys(levels.split(), "m"))
    assert [level["keys"] for level in criterion_part(criterion)["levels"]] == [[k] for k in keys]


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("Try:\n```py\nx = 1\n```\nDone.", ["```py\nx = 1\n```"]),
        ("def f():\n    return 1", ["def f():\n    return 1"]),
        ('{"total": 3}', ['{"total": 3}']),
        ("Steps:\n  - Open it.\n  - Close it.", []),
    ],
)
def test_code_is_told_from_prose_and_no_character_is_lost(text, code):
    screen = jk.label(make_set([{"id": "q", "output": text}]), rater="first").screen()
    assert (texts_of(pane(screen), "code"), shown(screen)) == (code, text)


def test_no_screen_depends_on_what_other_raters_did(act):
    def screens(golden):
        widget = jk.label(golden, rater="first")
        return [widget.screen(), *(act(widget, "step", by=by) for by in (-2, 1, 1))]

    golden = make_set(cases(2), {"first": ["pass", "pass"]})
    alone = screens(golden)
    golden.add_label("q1", "quality", "fail", rater="second", note="It is off by one.")
    golden.add_label("q2", "quality", "fail", rater="second")
    golden.decide("q2", "quality", "fail", reason="It is off by two.")
    assert screens(golden) == alone


def test_only_the_criteria_that_were_asked_for_can_be_labelled(act):
    golden = make_set(cases(1), rubric=TWO_CRITERIA)
    act(
        jk.label(golden, rater="first", criteria="tone"),
        "choose",
        criterion="quality",
        level="pass",
    )
    assert golden.raters() == []


def test_a_spot_check_that_was_revealed_is_read_only(act):
    golden = make_set(cases(30), {"first": ["pass", "fail"] * 15})
    judge = jk.Judge.from_function(lambda *_: "pass", name="lenient")
    jk.certify(golden, judge)
    outputs = [jk.Case(id=f"n{n}", output=f"New {n}") for n in range(10)]
    check = jk.spot_check(golden, judge, outputs, size=10)
    sample = check.sample
    labeller, settler = jk.label(sample, rater="first"), jk.settle(sample)
    for _ in sample.cases:
        act(labeller, "choose", criterion="quality", level="pass")
    sample.add_label(sample.cases[0].id, "quality", "fail", rater="second")
    settler.answer({})
    act(settler, "save", edits={"level": "pass", "reason": "It holds."})

    check.reveal()
    for widget in (labeller, settler):
        assert act(widget, "step", by=-1)["revealed"]
    act(labeller, "choose", criterion="quality", level="fail", edits={"note": "Oh."}, fails=True)
    assert not any(label.note for label in sample.labels("first").values())
    act(settler, "save", edits={"level": "fail"}, fails=True)
    assert {each.level for each in sample.consensus()["quality"].values()} == {"pass"}


def test_a_mistyped_name_is_not_silently_a_second_rater():
    golden = make_set([{"id": "a", "output": "x"}], {"Tester": ["pass"]})
    with pytest.warns(jk.JudgekitWarning, match="Tester"):
        jk.label(golden, rater="testre")
