"""The labeller and the settler in a real JupyterLab."""

import os

import pytest
from playwright.sync_api import expect

from judgekit.golden.sides import is_swapped
from tests.browser import wait_until
from tests.support import PAIRWISE, PASS_FAIL, make_set, read_lines
from tests.views.crowded import crowded_set

pytestmark = pytest.mark.slow

CASES = [{"id": f"q{n}", "output": f"Reply {n}"} for n in range(1, 8)]


def labeller(lab, golden, rater="first", before=""):
    return lab.run(f"{before}jk.label({str(golden.path)!r}, rater={rater!r})")


def lines(golden, rater="first"):
    return [(line["case"], line["level"]) for line in read_lines(golden.labels_file(rater))]


def notes(golden):
    return {case: label.note for (case, _), label in golden.labels("first").items() if label.note}


def test_by_keyboard_from_first_case_to_end_screen(lab):
    golden = make_set(CASES[:3], rubric=PASS_FAIL + PASS_FAIL.replace("quality", "tone"))
    notebook = labeller(lab, golden)
    notebook.press("2", "1", "s", "ArrowDown", "2", "1")
    notebook.shows("You skipped 1 case")
    notebook.press("r", "ArrowLeft", "1", "ArrowRight", "2", "2")
    notebook.shows("3 cases labelled")
    notebook.shows("Have a second person label")
    assert {key: label.level for key, label in golden.labels("first").items()} == {
        ("q1", "quality"): "fail",
        ("q1", "tone"): "fail",
        ("q2", "quality"): "pass",
        ("q2", "tone"): "pass",
        ("q3", "quality"): "fail",
        ("q3", "tone"): "pass",
    }


def test_by_mouse_with_a_note_before_the_choice_and_one_after(lab):
    golden = make_set(CASES)
    notebook = labeller(lab, golden)
    note = notebook.widget.get_by_role("textbox", name="Note")
    note.fill("Before.")
    notebook.click("fail It is wrong.")
    notebook.shows("Reply 2")
    expect(note).to_have_value("")
    notebook.click("pass It is right.")
    notebook.shows("Reply 3")
    notebook.click("Back")
    notebook.shows("Reply 2")
    expect(notebook.button("pass It is right.")).to_have_attribute("aria-pressed", "true")
    # Nothing follows this note: no key, no click, and the field keeps the focus.
    note.fill("After.")
    wait_until(lambda: notes(golden) == {"q1": "Before.", "q2": "After."}, "the notes")
    assert dict(lines(golden)) == {"q1": "fail", "q2": "pass"}


def test_keys_typed_ahead_all_count_and_a_held_key_counts_once(lab):
    golden = make_set(CASES)
    notebook = labeller(lab, golden)
    # In one go, so that every key is pressed before the kernel has answered the first.
    notebook.widget.evaluate(
        """(panel, keys) => keys.forEach((key) =>
            panel.dispatchEvent(new KeyboardEvent("keydown", {key, bubbles: true})))""",
        [*"221nsee 1", "Enter", "2"],
    )
    notebook.shows("Reply 5")
    for _ in range(4):
        notebook.page.keyboard.down("1")
    notebook.page.keyboard.up("1")
    notebook.press("s")
    notebook.shows("Reply 7")
    # The key of a French keyboard that has 2 in its upper half.
    notebook.widget.dispatch_event("keydown", {"key": "é", "code": "Digit2"})
    notebook.shows("You skipped 1 case")
    assert [level for _, level in lines(golden)] == ["pass", "pass", "fail", "pass", "fail", "pass"]
    assert notes(golden) == {"q4": "see 1"}


def test_a_double_click_labels_one_case(lab):
    golden = make_set(CASES)
    notebook = labeller(lab, golden)
    for case, (seconds_apart, count) in enumerate([(0.06, 1), (0.45, 2)]):
        click_again = notebook.click("pass It is right.")
        notebook.shows(f"Reply {2 * case + 2}")
        click_again(seconds_apart, count)
        notebook.press("s")
        notebook.shows(f"Reply {2 * case + 3}")
    assert lines(golden) == [("q1", "pass"), ("q3", "pass")]


def test_keys_never_reach_the_notebook_and_a_note_labels_nothing(lab):
    golden = make_set([case | {"output_b": "Other"} for case in CASES], rubric=PAIRWISE)
    notebook = labeller(lab, golden)
    notebook.press("2", "b", "d", "d", "m", "n")
    expect(notebook.widget.get_by_role("textbox", name="Note")).to_be_focused()
    notebook.type("b2")
    notebook.press("Escape", "s")
    notebook.shows("Case 4 of 7")
    assert lines(golden) == [("q1", "tie"), ("q2", "a" if is_swapped("first", "q2") else "b")]
    expect(notebook.page.locator(".jp-Cell")).to_have_count(1)
    expect(notebook.page.locator(".jp-CodeCell")).to_have_count(1)

    notebook.press("Escape", "b")
    expect(notebook.page.locator(".jp-Cell")).to_have_count(2)


def test_labelling_resumes_after_a_dead_kernel_a_rerun_and_a_reload(lab, workspace):
    golden, pid_file = make_set(CASES), workspace / "kernel.pid"
    before = f"import os; open({str(pid_file)!r}, 'w').write(str(os.getpid()))\n"
    notebook = labeller(lab, golden, before=before)
    page, note = notebook.page, notebook.widget.get_by_role("textbox", name="Note")
    notebook.press("2", "1", "2")
    notebook.shows("Reply 4")
    os.kill(int(pid_file.read_text()), 9)
    page.locator(".jp-Dialog").get_by_role("button").click()
    notebook.widget.focus()
    notebook.type("1nTyped with no kernel.\n")
    expect(notebook.alert).to_contain_text("run the cell again")
    assert lines(golden) == [("q1", "pass"), ("q2", "fail"), ("q3", "pass")]

    for _ in range(4):
        notebook.widget.evaluate("panel => panel.classList.add('old')")
        notebook.start(lambda: notebook.press("Shift+Enter"), ".jk-panel:not(.old) .jk-header")
        expect(notebook.widget).to_be_focused()
        expect(notebook.widget).to_be_in_viewport(ratio=0.99)
    expect(note).to_have_value("Typed with no kernel.")
    notebook.press("1")
    notebook.shows("Reply 5")
    assert notes(golden) == {"q4": "Typed with no kernel."}

    with page.expect_response(
        lambda response: response.request.method == "PUT" and "/contents/" in response.url
    ):
        notebook.press("Escape", "Control+s")
    lab.api("DELETE", f"sessions/{lab.api('GET', 'sessions').json()[0]['id']}")
    page.reload()
    expect(page.locator(".jp-OutputArea-output")).to_contain_text("Run this cell")


def test_a_failed_save_shows_and_loses_neither_place_nor_note(lab):
    golden = make_set(CASES)
    notebook = labeller(lab, golden)
    in_the_way = golden.path / "labels"
    in_the_way.touch()
    notebook.type("nKeep me\n")
    expect(notebook.alert).to_contain_text("Not saved")
    expect(notebook.text()).to_have_text("Reply 1")

    in_the_way.unlink()
    notebook.press("1")
    notebook.shows("Reply 2")
    expect(notebook.alert).to_be_empty()
    assert (lines(golden), notes(golden)) == ([("q1", "fail")], {"q1": "Keep me"})


def test_nothing_hidden_reaches_the_browser(lab):
    hidden = dict.fromkeys(("tags", "failure", "generator", "group", "gold"), "HIDDEN")
    cases = [hidden | {"id": f"HIDDEN{n}", "output": f"Reply {n}"} for n in range(4)]
    golden = make_set(cases)
    golden.add_label("HIDDEN0", "quality", "fail", rater="HIDDEN", note="HIDDEN")
    golden.decide("HIDDEN0", "quality", "pass", reason="HIDDEN")
    golden.diagnose("HIDDEN0", "quality", "judge_wrong", note="HIDDEN")
    notebook = labeller(lab, golden)
    notebook.press("1")
    notebook.shows("Reply 1")
    received = "".join(notebook.frames)
    assert "Reply 0" in received and "Reply 1" in received
    for secret in ("HIDDEN", "Reply 3", "pass_level", '"swapped"'):
        assert secret not in received


def test_any_text_shows_exactly_as_it_is(lab):
    markup, dollars = 'while i<n: emit("<td>") &amp; stop', "Tea is $4 on plan_b and cake is $9"
    case = {"id": "q1", "input": "שלום, עולם", "output": f"{markup}\n\t  {dollars}"}
    notebook = labeller(lab, make_set([case | {"context": "A long line.\n" * 500}]))
    assert notebook.text().inner_text() == case["output"]
    expect(notebook.widget.locator("td, mjx-container")).to_have_count(0)
    expect(notebook.text("input")).to_have_css("direction", "rtl")
    expect(notebook.button("Skip")).to_be_in_viewport(ratio=1)
    notebook.press("PageDown")
    wait_until(lambda: notebook.text("context").evaluate("text => text.scrollTop"), "scrolling")


def decisions(golden):
    made = (standing.decision for standing in golden.consensus()["quality"].values())
    return [(decision.level, decision.reason) for decision in made if decision]


def test_the_settler_saves_what_was_meant_however_it_is_typed(lab):
    pairs = [{"id": f"q{n}", "output": f"Reply {n}", "output_b": "Other"} for n in range(1, 11)]
    golden = make_set(pairs, {"first": ["a"] * 10, "second": ["b"] * 10}, rubric=PAIRWISE)
    note = "<b>Tea</b> is $4 on plan_b and cake is $9"
    golden.add_label("q1", "quality", "b", rater="second", note=note)
    slow = "import time; w.on_msg(lambda *_: time.sleep(0.5))"
    notebook = lab.run(f"w = jk.settle({str(golden.path)!r})\n{slow}\nw")
    notebook.shows("quality is unclear")
    notebook.shows(note)

    notebook.press("a", "Enter")
    expect(notebook.alert).to_contain_text("Give a reason")
    notebook.type("This one answers it\n")
    notebook.shows("Reply 2")
    notebook.click("b B is better.")
    notebook.click("Settle as b")
    expect(notebook.alert).to_contain_text("Give a reason")
    notebook.type("so it seems\n")
    notebook.shows("Reply 3")
    # The kernel takes half a second over each request, so most of this is typed ahead.
    notebook.type("1one\n2two\n3three\n")
    notebook.type("12Neither helps\n13 facts\n12nd line\nabThe other\nabecause\n")
    notebook.shows("10 disagreements settled")
    assert decisions(golden) == [
        ("a", "This one answers it"),
        ("b", "so it seems"),
        ("a", "one"),
        ("tie", "two"),
        ("b", "three"),
        ("tie", "Neither helps"),
        ("a", "3 facts"),
        ("a", "2nd line"),
        ("b", "The other"),
        ("a", "because"),
    ]


def test_five_wordy_criteria_and_four_raters_fit_a_laptop(lab):
    golden = crowded_set()
    notebook = labeller(lab, golden, "fifth")

    def height():
        return notebook.text().bounding_box()["height"]

    notebook.press("1", "2")
    expect(notebook.widget.locator(".jk-tabs .jk-badge")).to_have_count(2)
    usual = height()
    assert usual > 200
    expect(notebook.widget).to_be_in_viewport(ratio=0.99)
    notebook.press("f")
    wait_until(lambda: height() > usual + 100, "the enlarged texts")

    notebook = lab.run(f"jk.settle({str(golden.path)!r})")
    notebook.page.locator(".jp-Cell").evaluate("cell => (cell.style.paddingTop = '900px')")
    notebook.page.locator(".jp-Cell").evaluate("cell => cell.scrollIntoView()")
    expect(notebook.widget).not_to_be_in_viewport()
    notebook.press("1")
    for part in (notebook.text(), notebook.button("Settle as")):
        expect(part).to_be_in_viewport(ratio=0.99)
    assert height() > 140
