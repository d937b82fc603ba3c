"""The commands that open JupyterLab. Every other browser test runs inside `judgekit lab`."""

import json

import pytest
from playwright.sync_api import expect

import judgekit as jk
from tests.browser import jupyterlab, wait_until
from tests.support import PASS_FAIL, make_set, read_lines

CASES = [{"id": "q1", "output": "Reply 1"}, {"id": "q2", "output": "Reply 2"}]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("label", "golden/missing", "--rater", "first"), "not a golden set"),
        (("label", "golden/replies", "--rater", "a/b"), "cannot be a rater's name"),
        (("label", "golden/replies", "--rater", "first"), "still says TODO"),
        (("settle", "golden/missing"), "not a golden set"),
        (("explore", "golden/replies", "missing"), "missing"),
        (("lab",), "judgekit init"),
    ],
)
def test_bad_input_is_refused_before_jupyterlab_starts(cli, arguments, message):
    make_set(CASES, rubric=PASS_FAIL.replace("It is wrong.", "TODO"))
    outcome = cli(*arguments)
    assert outcome.code == 2
    assert message in outcome.err


@pytest.mark.slow
def test_label_shows_the_first_case_after_one_key_whatever_kernel_is_registered(browser, workspace):
    golden = make_set(CASES, path="golden/it's #1 100% é")
    foreign = workspace / ".jupyter/kernels/python3/kernel.json"
    foreign.parent.mkdir(parents=True)
    foreign.write_text(json.dumps({"argv": ["no-such-python"], "display_name": "Another"}))

    with jupyterlab(browser, workspace, "label", golden.path, "--rater", "first") as lab:
        notebook = lab.visit(lab.printed_url)
        notebook.start(lambda: notebook.press("Shift+Enter"))
        expect(notebook.widget).to_be_focused()
        expect(notebook.button("Skip")).to_be_in_viewport(ratio=1)
        notebook.press("2")
        notebook.shows("Reply 2")
    assert [line["level"] for line in read_lines(golden.labels_file("first"))] == ["pass"]


@pytest.mark.slow
def test_settle_records_who_decided(browser, workspace):
    golden = make_set(CASES, {"first": ["pass", "pass"], "second": ["pass", "fail"]})
    with jupyterlab(browser, workspace, "settle", golden.path, "--by", "first") as lab:
        notebook = lab.visit(lab.printed_url)
        notebook.start(lambda: notebook.press("Shift+Enter"))
        notebook.type("1It is off by one.\n")
        wait_until(lambda: golden.consensus()["quality"]["q2"].decision, "the decision")
    [line] = read_lines(golden.path / "settled.jsonl")
    assert (line["case"], line["level"], line["by"]) == ("q2", "fail", "first")


@pytest.mark.slow
def test_explore_opens_the_stored_verdicts(browser, workspace):
    golden = make_set(CASES, {"first": ["pass", "fail"]})
    judge = jk.new_judge(golden.path, "lenient")
    lenient = jk.Judge.from_function(lambda *_: "pass", name=judge.name)
    jk.certify(golden, lenient).save()
    with jupyterlab(browser, workspace, "explore", golden.path, "lenient") as lab:
        notebook = lab.visit(lab.printed_url)
        notebook.start(lambda: notebook.press("Shift+Enter"))
        expect(notebook.text()).to_have_text("Reply 2")
