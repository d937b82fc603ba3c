"""The commands that open JupyterLab. Every other browser test runs inside `judgekit lab`."""

import json

import nbformat
import pytest
from playwright.sync_api import expect

import judgekit as jk
from tests.browser import jupyterlab
from tests.support import PASS_FAIL, make_set, read_lines

CASES = [{"id": "q1", "output": "Reply 1"}, {"id": "q2", "output": "Reply 2"}]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("label", "golden/missing", "--rater", "first"), "missing"),
        (("label", "golden/replies", "--rater", "a/b"), "a/b"),
        (("label", "golden/replies", "--rater", "first"), "TODO"),
        (("settle", "golden/missing"), "missing"),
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
def test_label_shows_the_first_case_unasked_whatever_kernel_is_registered(browser, workspace):
    golden = make_set(CASES, path="golden/it's #1 100% é")
    foreign = workspace / ".jupyter/kernels/python3/kernel.json"
    foreign.parent.mkdir(parents=True)
    foreign.write_text(json.dumps({"argv": ["no-such-python"], "display_name": "Another"}))

    with jupyterlab(browser, workspace, "label", golden.path, "--rater", "first") as lab:
        notebook = lab.visit(lab.printed_url)
        notebook.start(lambda: None)
        expect(notebook.widget).to_be_focused()
        expect(notebook.button("Skip")).to_be_in_viewport(ratio=1)
        notebook.press("2")
        notebook.shows("Reply 2")
    assert [line["level"] for line in read_lines(golden.labels_file("first"))] == ["pass"]


@pytest.fixture
def opened(cli, monkeypatch):
    """Run a command, and return the widget that its notebook's cell ends in."""
    notebooks = []
    monkeypatch.setattr("judgekit.views.lab.open_notebook", lambda path, _: notebooks.append(path))

    def opened(*arguments):
        assert cli(*arguments).code == 0
        setup, last_line = nbformat.read(notebooks[-1], 4).cells[0].source.rsplit("\n", 1)
        exec(setup, names := {})
        return eval(last_line, names)

    return opened


def test_settle_records_who_decided(opened, act):
    golden = make_set(CASES, {"first": ["pass", "pass"], "second": ["pass", "fail"]})
    widget = opened("settle", golden.path, "--by", "first")
    act(widget, "save", edits={"level": "fail", "reason": "It is off by one."})
    decision = golden.consensus()["quality"]["q2"].decision
    assert (decision.level, decision.by) == ("fail", "first")


def test_explore_opens_the_stored_verdicts(opened):
    golden = make_set(CASES, {"first": ["pass", "fail"]})
    judge = jk.new_judge(golden.path, "lenient")
    lenient = jk.Judge.from_function(lambda *_: "pass", name=judge.name)
    jk.certify(golden, lenient).save()
    assert opened("explore", golden.path, "lenient").screen()["case"]["id"] == "q2"
