"""Every screen gives the gate's own answer, and the step that it names works."""

import re
import shlex
import subprocess
import sys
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
    wrong_on,
)
from tests.support import PAIRWISE, make_set, write_lines

SET = Path("golden/replies")
RULES = "def judge(case, criterion):\n    return {!r} if ' is good' in case.output else {!r}\n"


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


@pytest.mark.slow
@pytest.mark.parametrize("way", SPOILS)
def test_no_screen_says_yes_while_the_gate_refuses(certified, cli, way):
    def stored():
        return jk.Calibration.load(certified.golden.reload(), "reports/replies/chat")

    def answers():
        compared = cli("compare", SET, "chat", "chat", "--json").json["criteria"]["quality"]
        return {
            "Yes." in str(stored()),
            "Yes." in jk.CalibrationReport(stored()).summary()._repr_html_(),
            stored().to_dict()["may_gate"],
            compared["judges"][0]["may_gate"],
            cli("gate", SET, "chat", "--check").code == 0,
        }

    assert cli("calibrate", SET, "chat", "--no-report", "--json").json["may_gate"]
    SPOILS[way](certified)
    assert answers() == {False}
    [step] = named_commands(cli("gate", SET, "chat", "--check").out)
    assert (step[0], cli(*step, "--no-report").code) == ("calibrate", 0)
    assert answers() == {True}


def test_a_saved_calibration_notices_an_edit_to_a_judge_from_outside_the_set(certified):
    path = certified.judge.path.rename("chat.toml")
    folder = jk.certify(certified.golden, jk.Judge.open(path)).save()
    assert jk.Calibration.load(certified.golden, folder).outlook == "yes"
    edit(path, "ture = 0", "ture = 1")
    loaded = jk.Calibration.load(certified.golden, folder)
    assert (loaded.outlook, loaded.validity.codes()) == ("no", ["judge_changed"])


@pytest.mark.slow
def test_checking_a_certificate_needs_no_pandas_and_writes_nothing(certified):
    def files():
        return {path: path.stat().st_mtime_ns for path in Path().rglob("*")}

    before = files()
    command = [sys.executable, "-X", "importtime", "-m", "judgekit", "gate", SET, "chat", "--check"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert (" pandas" in done.stderr, files()) == (False, before)


@pytest.mark.parametrize(
    ("raters", "cases", "valid"),
    [("abc", 60, False), ("abc", 1, False), ("a", 6, False), ("a", 5, True)],
)
@pytest.mark.slow
def test_new_raters_who_contradict_the_labels_stop_the_gate(certified, raters, cases, valid):
    new_raters(certified.golden, raters, cases)
    validity = jk.check_certificate(certified.golden, certified.judge)
    assert validity.codes() == ([] if valid else ["contested"])
    for case in certified.golden.cases[:cases] if cases < 60 else ():
        certified.golden.decide(case.id, "quality", truth(case.output), reason="It stands.")
    assert jk.certify(certified.golden, certified.judge).may_gate() == (cases < 60)


def test_a_pairwise_judge_is_sent_to_regress(cli):
    cases = [{"id": i, "output": f"{i} is good", "output_b": f"{i} is bad"} for i in range(30)]
    cases += [{"id": -i, "output": f"{i} is off", "output_b": f"{i} is good"} for i in range(1, 31)]
    sides = "a" * 30 + "b" * 30
    function_judge(make_set(cases, {"x": sides, "y": sides}, rubric=PAIRWISE), "a", "b")
    [step] = named_commands(cli("calibrate", SET, "rules", "--no-report").out)
    old, new = write_lines("old.jsonl", replies(0, 20)), write_lines("new.jsonl", replies(20, 0))
    assert cli(*step, SET, "rules", old, new).code == 0


@pytest.mark.slow
def test_model_labels_are_replaced_or_accepted(cli):
    golden = make_set(replies(40, 20))
    function_judge(golden)

    def label(raters, source):
        for rater in raters:
            for case in golden.cases:
                golden.add_label(case.id, "quality", truth(case.output), rater=rater, source=source)

    label("ab", "model")
    [people] = named_commands(cli("calibrate", SET, "rules", "--no-report").out)
    gate = ("--cases", write_lines("new.jsonl", replies(60, 0, prefix="n")), "--min-pass-rate", 0.9)
    assert (people, cli("gate", SET, "rules", "--allow-model-labels", *gate).code) == (
        ["label", str(SET)],
        0,
    )
    label("cd", "human")
    [step] = named_commands(cli("calibrate", SET, "rules", "--no-report").out)
    assert (step, cli(*step, SET, "rules", *gate).code) == (["gate"], 0)


def outside_judge(golden, said=truth):
    Path("prompt.txt").write_text("Is it right?")
    table = pd.DataFrame({"id": c.id, "quality": said(c.output)} for c in golden.cases)
    declared = {"judge": "theirs", "judge_prompt": "prompt.txt", "judge_model": "m"}
    jk.import_cases(table, golden.path, scores={"quality": "quality"}, **declared)


def test_an_outside_judge_earns_nothing_from_a_sample_and_gates_on_its_verdicts(cli):
    outside_judge(labelled_set(replies(40, 20)))
    sampled = cli("calibrate", SET, "theirs", "--no-report", "--sample", 55, "--json").json
    assert (sampled["certificate"], sampled["may_gate"]) == (None, False)
    assert sampled["criteria"]["quality"]["n"] == 55
    [step] = named_commands(cli("calibrate", SET, "theirs", "--no-report").out)
    write_lines("new.jsonl", replies(60, 0, prefix="n", quality="pass"))
    step = ["new.jsonl" if word == "FILE" else word for word in step]
    assert cli(*step, SET, "theirs", "--min-pass-rate", 0.9).code == 0


def test_figures_alone_are_no_yes():
    golden = labelled_set(replies(40, 20))
    calibration = calibrated(golden, scripted({}))
    assert calibration.outlook == "not_yet"
    jk.certify(golden, scripted({}))
    assert calibration.outlook == "yes"


def test_compare_writes_no_certificate():
    golden = labelled_set(cases := replies(40, 20))
    comparison = jk.compare(golden, [scripted({}), wrong_on(cases, {"c0"}, "b", prompt="b")])
    assert not any(each.may_gate for each in comparison.criteria["quality"])
    assert not (golden.path / "certificates").exists()


def test_an_unsaved_edit_leaves_the_saved_judges_certificate(certified):
    golden, before = certified.golden, certified.certificate.read_bytes()
    with pytest.warns(jk.JudgekitWarning, match="unsaved edit"):
        calibration = jk.certify(golden, certified.judge.edited(guidance="Be kind."), probes=False)
    assert (certified.certificate.read_bytes(), calibration.certificate_file) == (before, None)
    assert calibration.outlook == "no"
    assert "name of its own" in str(calibration)
    named = certified.judge.edited(guidance="Be kind.", name="kind")
    assert jk.certify(golden, named, probes=False).certificate_file.stem == "kind"


def test_calibrating_replaces_a_certificate_with_a_merge_conflict(certified):
    text = certified.certificate.read_text()
    certified.certificate.write_text(f"<<<<<<< HEAD\n{text}=======\n{text}>>>>>>> theirs\n")
    assert jk.certify(certified.golden, certified.judge).outlook == "yes"
