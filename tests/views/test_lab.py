"""`judgekit label` and `judgekit lab`. Every other browser test runs inside the latter."""

import json

import pytest
from playwright.sync_api import expect

from tests.browser import jupyterlab
from tests.support import PASS_FAIL, make_set, read_lines

CASES = [{"id": "q1", "output": "Reply 1"}, {"id": "q2", "output": "Reply 2"}]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("label", "golden/missing", "--rater", "first"), "not a golden set"),
        (("label", "golden/replies", "--rater", "a/b"), "cannot be a rater's name"),
        (("label", "golden/replies", "--rater", "first"), "still says TODO"),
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
