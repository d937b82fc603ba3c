"""Every screen gives the gate's own answer, and the step that it names works."""

import html
import re
import shlex
from datetime import date, timedelta
from pathlib import Path

import pandas as pd
import pytest

import judgekit as jk
from tests.judges import (
    calibrated,
    edit,
    edit_json,
    labelled_set,
    replies,
    scripted,
    truth,
    write_judge,
    wrong_on,
)
from tests.provider import serve
from tests.release.asking import open_both, released_workspace
from tests.support import PAIRWISE, make_set, write_lines

SET = Path("golden/replies")
RULES = "def judge(case, criterion):\n    return {!r} if ' is good' in case.output else {!r}\n"


@pytest.fixture(autouse=True)
def first_screen_only(monkeypatch):
    """The report's first screen as its notebook makes it, without the cost of a kernel."""

    def render(self, golden, folder, title):
        report = jk.CalibrationReport(jk.Calibration.load(jk.GoldenSet.open(golden.path), folder))
        (folder / "report.html").write_text(report.summary()._repr_html_(), encoding="utf-8")
        return folder / "report.html"

    monkeypatch.setattr(jk.Template, "render", render)


def first_screen(judge="chat"):
    return html.unescape(Path(f"reports/replies/{judge}/report.html").read_text(encoding="utf-8"))


def function_judge(golden, good="pass", bad="fail"):
    (golden.path / "judges").mkdir()
    (golden.path / "judges/rules.py").write_text(RULES.format(good, bad))
    (golden.path / "judges/rules.toml").write_text('model = "python/rules.py:judge"')


def named_commands(output):
    step = output.rpartition("Next: ")[2].partition("\n")[0]
    return [shlex.split(command) for command in re.findall(r"`judgekit ([^`]+)`", step)]


def new_raters(golden, raters, cases):
    for rater in raters:
        for case in golden.cases[:cases]:
            level = "fail" if truth(case.output) == "pass" else "pass"
            golden.add_label(case.id, "quality", level, rater=rater)


def expire(certified):
    edit_json(certified.certificate, date=str(date.today() - timedelta(100)))


SPOILS = {
    "corrected": lambda c: c.golden.decide("c0", "quality", "fail", reason="", after_verdict=True),
    "judge edited": lambda c: edit(c.judge.path, "ture = 0", "ture = 1"),
    "expired": expire,
    "limit raised": lambda c: (
        expire(c),
        edit(SET / "golden.toml", "[criteria", "bars.max_age_days = 365\n[criteria"),
    ),
    "deleted": lambda c: c.certificate.unlink(),
}


@pytest.mark.parametrize("way", SPOILS)
def test_no_screen_says_yes_while_the_gate_refuses(certified, cli, way):
    def answers():
        reported = cli("report", SET, "chat")
        compared = cli("compare", SET, "chat", "chat", "--json").json["criteria"]["quality"]
        return {
            "Yes." in reported.out,
            "It may gate" in reported.out,
            "Yes." in first_screen(),
            "It may gate" in first_screen(),
            cli("report", SET, "chat", "--json").json["may_gate"],
            jk.Calibration.load(certified.golden, "reports/replies/chat").answer[1] == "good",
            compared["judges"][0]["may_gate"],
            cli("gate", SET, "chat", "--check").code == 0,
        }

    cli("calibrate", SET, "chat")
    assert answers() == {True}
    SPOILS[way](certified)
    assert answers() == {False}
    [step] = named_commands(cli("report", SET, "chat").out)
    assert (step[0], cli(*step).code) == ("calibrate", 0)
    assert answers() == {True}


def test_a_report_notices_an_edit_to_a_judge_from_outside_the_set(certified, cli):
    path = certified.judge.path.rename("chat.toml")
    cli("calibrate", SET, path)
    assert "Yes." in first_screen()
    edit(path, "ture = 0", "ture = 1")
    cli("report", SET, path)
    assert "temperature has changed" in first_screen()


@pytest.mark.parametrize(
    ("raters", "cases", "valid"),
    [("abc", 60, False), ("abc", 1, False), ("a", 6, False), ("a", 5, True)],
)
def test_new_raters_who_contradict_the_labels_stop_the_gate(certified, raters, cases, valid):
    new_raters(certified.golden, raters, cases)
    validity = jk.check_certificate(certified.golden, certified.judge)
    assert (validity.valid, "jk.settle" in str(validity)) == (valid, not valid)
    for case in certified.golden.cases[:cases] if cases < 60 else ():
        certified.golden.decide(case.id, "quality", truth(case.output), reason="It stands.")
    assert jk.certify(certified.golden, certified.judge).answer[1] == (
        "good" if cases < 60 else "bad"
    )


def test_a_pairwise_judge_is_sent_to_regress(cli):
    cases = [{"id": i, "output": f"{i} is good", "output_b": f"{i} is bad"} for i in range(30)]
    cases += [{"id": -i, "output": f"{i} is off", "output_b": f"{i} is good"} for i in range(1, 31)]
    sides = "a" * 30 + "b" * 30
    function_judge(make_set(cases, {"x": sides, "y": sides}, rubric=PAIRWISE), "a", "b")
    [step] = named_commands(cli("calibrate", SET, "rules").out)
    old, new = write_lines("old.jsonl", replies(0, 20)), write_lines("new.jsonl", replies(20, 0))
    assert cli(*step, SET, "rules", old, new).code == 0


def test_model_labels_are_replaced_or_accepted(cli):
    golden = make_set(replies(40, 20))
    function_judge(golden)

    def label(raters, source):
        for rater in raters:
            for case in golden.cases:
                golden.add_label(case.id, "quality", truth(case.output), rater=rater, source=source)

    label("ab", "model")
    people, accept = named_commands(cli("calibrate", SET, "rules").out)
    gate = ("--cases", write_lines("new.jsonl", replies(9, 0, prefix="n")), "--min-pass-rate", 0.9)
    assert (people, cli(*accept, SET, "rules", *gate).code) == (["label", str(SET)], 0)
    label("cd", "human")
    [step] = named_commands(cli("calibrate", SET, "rules").out)
    assert (step, cli(*step, SET, "rules", *gate).code) == (["gate"], 0)


def outside_judge(golden, said=truth):
    Path("prompt.txt").write_text("Is it right?")
    table = pd.DataFrame({"id": c.id, "quality": said(c.output)} for c in golden.cases)
    declared = {"judge": "theirs", "judge_prompt": "prompt.txt", "judge_model": "m"}
    jk.import_cases(table, golden.path, scores={"quality": "quality"}, **declared)


def test_an_outside_judge_earns_nothing_from_a_sample_and_gates_on_its_verdicts(cli):
    outside_judge(labelled_set(replies(40, 20)))
    sampled = cli("calibrate", SET, "theirs", "--sample", 55, "--json").json
    assert (sampled["certificate"], sampled["may_gate"]) == (None, False)
    assert sampled["criteria"]["quality"]["n"] == 55
    assert "only a sample" in first_screen("theirs/sample")
    [step] = named_commands(cli("calibrate", SET, "theirs").out)
    write_lines("new.jsonl", replies(9, 0, prefix="n", quality="pass"))
    step = ["new.jsonl" if word == "FILE" else word for word in step]
    assert cli(*step, SET, "theirs", "--min-pass-rate", 0.9).code == 0


@pytest.mark.parametrize("judge", ["chat", "rules", "theirs"])
def test_tune_is_named_for_every_kind_of_judge_and_takes_it(cli, judge):
    golden = labelled_set(replies(40, 20))
    function_judge(golden, bad="pass")
    outside_judge(golden, lambda _: "pass")
    with serve('{"quote": "Reply", "score": "pass"}') as server:
        write_judge(golden, server)
        step = ["tune", str(SET), judge]
        assert step in named_commands(cli("calibrate", SET, judge).out)
        assert cli(*step).code == 0


def test_figures_alone_are_no_yes():
    golden = labelled_set(replies(40, 20))
    calibration = calibrated(golden, scripted({}))
    assert calibration.answer[0].startswith("Not yet")
    jk.certify(golden, scripted({}))
    assert calibration.answer[0].startswith("Yes")


def test_compare_writes_no_history_and_no_certificate():
    golden = labelled_set(cases := replies(40, 20))
    comparison = jk.compare(golden, [scripted({}), wrong_on(cases, {"c0"}, "b", prompt="b")])
    assert jk.history(golden).empty
    assert not (golden.path / "certificates").exists()
    assert "may not gate yet" in str(comparison)
    assert "Next: Run `jk.certify`" in str(comparison)


def test_an_unsaved_edit_leaves_the_saved_judges_certificate(certified):
    golden, before = certified.golden, certified.certificate.read_bytes()
    with pytest.warns(jk.JudgekitWarning, match="unsaved edit"):
        calibration = jk.certify(golden, certified.judge.edited(guidance="Be kind."))
    assert (certified.certificate.read_bytes(), calibration.certificate_file) == (before, None)
    assert calibration.answer[0].startswith("No.")
    assert "name of its own" in str(calibration)
    named = certified.judge.edited(guidance="Be kind.", name="kind")
    assert jk.certify(golden, named).answer[0].startswith("Yes")


def test_calibrating_replaces_a_certificate_with_a_merge_conflict(certified):
    text = certified.certificate.read_text()
    certified.certificate.write_text(f"<<<<<<< HEAD\n{text}=======\n{text}>>>>>>> theirs\n")
    assert jk.certify(certified.golden, certified.judge).answer[0].startswith("Yes")


def test_a_released_fingerprint_verifies_and_warns_until_it_covers_the_helpers(tmp_path):
    with released_workspace(tmp_path):
        golden, judge = open_both("functions/helped")
        validity = jk.check_certificate(golden, judge)
        assert (validity.valid, "helper code" in str(validity)) == (True, True)
        assert jk.certify(golden, judge).answer[0].startswith("Yes")
        assert "helper code" not in str(jk.check_certificate(golden, judge))
