"""The labeller and the settler in a real JupyterLab."""

import os

import pytest
from playwright.sync_api import expect

from judgekit.golden.labels import is_swapped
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


def slowly(lab, call):
    """A widget whose kernel answers nothing while the file `hold` exists."""
    hold = lab.folder / "hold"
    code = (
        f"import os, time\nwidget = {call}\nanswer = widget.answer\n"
        "def held(request):\n"
        f"    while os.path.exists({str(hold)!r}): time.sleep(0.05)\n"
        "    return answer(request)\n"
        "widget.answer = held\nwidget"
    )
    return lab.run(code), hold


def test_a_note_stays_on_one_case_however_slow_the_kernel_is(lab):
    golden = make_set(CASES)
    notebook, hold = slowly(lab, f"jk.label({str(golden.path)!r}, rater='first')")
    for case, start in (
        (1, lambda: notebook.press("n")),
        (2, notebook.widget.get_by_role("textbox").click),
    ):
        hold.touch()
        notebook.press("2")
        start()
        notebook.type("Begun, ")
        expect(notebook.alert).not_to_be_empty()
        hold.unlink()
        expect(notebook.alert).to_be_empty()
        expect(notebook.text()).to_have_text(f"Reply {case}")
        notebook.type("and 1 more.\n")
        notebook.shows(f"Reply {case + 1}")
    whole = dict.fromkeys(("q1", "q2"), "Begun, and 1 more.")
    wait_until(lambda: notes(golden) == whole, "the notes")
    assert set(lines(golden)) == {("q1", "pass"), ("q2", "pass")}


def test_selected_words_are_found_in_a_long_context(lab):
    filler = "Nothing of note is on this line, at 145 Locate Street.\n" * 300
    context = f"{filler}The Refund\nof $45 (net) left on Monday. 退款已于周一发出。\n{filler}"
    output = "refund of $45 (net)|Monday saw a refund|已于周一|cat|14"
    notebook = labeller(
        lab, make_set([{"id": "q", "context": context, "output": output}, CASES[0]])
    )

    def found(words):
        notebook.text().evaluate(
            """(box, words) => {
                const start = box.textContent.lastIndexOf(words), node = box.firstChild;
                getSelection().setBaseAndExtent(node, start, node, start + words.length);
            }""",
            words,
        )

    def shown():
        return notebook.text("context").evaluate(
            """(box) => [...CSS.highlights.get("jk-found") ?? []].filter((range) => {
                const [inner, outer] = [range, box].map((each) => each.getBoundingClientRect());
                return inner.top >= outer.top && inner.bottom <= outer.bottom;
            }).map(String)"""
        )

    for words, expected in [
        ("refund of $45 (net)", ["Refund\nof $45 (net)"]),
        ("cat", []),
        ("Monday saw a refund", ["Refund", "Monday"]),
        ("14", []),
        ("已于周一", ["已于周一"]),
    ]:
        found(words)
        wait_until(lambda expected=expected: shown() == expected, words)
        notebook.shows("1 of" if expected else "Not found")
    notebook.press("2")
    notebook.shows("Reply 1")
    expect(notebook.widget.locator(".jk-found")).to_be_empty()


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


def test_nothing_typed_in_a_reason_changes_the_level(lab):
    reasons = ["2nd-person voice", "3€ fee", "2FA", "bshorter", "1", "bThe other"]
    pairs = [{"id": f"q{n}", "output": f"Reply {n}", "output_b": "Other"} for n in range(1, 11)]
    golden = make_set(pairs, {"first": ["a"] * 10, "second": ["b"] * 10}, rubric=PAIRWISE)
    note = "<b>Tea</b> is $4 on plan_b and cake is $9"
    golden.add_label("q1", "quality", "b", rater="second", note=note)
    notebook, hold = slowly(lab, f"jk.settle({str(golden.path)!r})")
    notebook.shows("quality is unclear")
    notebook.shows(note)

    notebook.press("a", "Enter")
    expect(notebook.alert).to_contain_text("Give a reason")
    notebook.type("This one answers it\n")
    for number, reason in enumerate(reasons, 2):
        notebook.shows(f"Reply {number}")
        notebook.type(f"a{reason}\n")
    notebook.shows("Reply 8")
    notebook.type("aIt is")
    notebook.press("Escape", "b")
    notebook.shows("Settle as b")
    notebook.type(" shorter\n")
    notebook.shows("Reply 9")

    hold.touch()
    notebook.type("aHeld up\ntBegun, ")
    expect(notebook.alert).not_to_be_empty()
    notebook.type("and ended\n")
    hold.unlink()
    notebook.shows("10 disagreements settled")
    assert decisions(golden) == [
        *(("a", reason) for reason in ["This one answers it", *reasons]),
        ("b", "It is shorter"),
        ("a", "Held up"),
        ("tie", "Begun, and ended"),
    ]

    notebook.press("ArrowLeft")
    notebook.type("bOn second thoughts\n")
    wait_until(lambda: decisions(golden)[-1] == ("b", "On second thoughts"), "the revision")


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
    assert height() > 100
    for note in notebook.widget.locator(".jk-said").all():
        expect(note).to_be_in_viewport(ratio=0.99)

    notebook.press("Escape")
    click_again = notebook.click("by majority vote")
    click_again(0.1, 2)
    notebook.shows("6 settled")
    expect(notebook.alert).to_be_empty()
