"""Green is a claim: its whole interval must hold, with every output that should be there."""

import json
import re
import shlex
from itertools import cycle
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest

import judgekit as jk
from tests.judges import edit
from tests.pipeline.releases import (
    SET,
    cases,
    drawn_and_certified,
    figures,
    forget_runs,
    label,
    new_set,
    outputs,
    release,
)
from tests.support import write_lines


def gate(cli, rows, threshold, *options):
    write_lines("new.jsonl", rows)
    return cli("gate", SET, "rule", "--cases", "new.jsonl", "--min-pass-rate", threshold, *options)


def answer(subject, rows, threshold, **options):
    result = jk.gate(*subject, cases(rows), min_pass_rate=threshold, **options)
    return result.status, result.reason and result.reason.code


def changed(rows, amount, **fields):
    return [row | fields for row in rows[:amount]] + rows[amount:]


@pytest.mark.parametrize(("threshold", "code"), [("0.7", 0), ("80%", 3), ("quality=0.9", 1)])
def test_the_whole_interval_decides(sound, cli, threshold, code):
    outcome = gate(cli, outputs("New", 320, 80), threshold, "--json")
    found = outcome.json["criteria"]["quality"]
    assert (outcome.code, found["pass_rate"], found["estimator"]) == (code, 0.8, "rogan_gladen")
    assert found["pass_rate_ci"] == pytest.approx(
        binomtest(320, 400).proportion_ci(method="wilson")
    )
    ends = [*found["pass_rate_ci"], *found["corrected_pass_rate_ci"]]
    assert found["estimate_ci"] == pytest.approx([min(ends), max(ends)], abs=0.002)
    assert {tag: each["n"] for tag, each in found["by_tag"].items()} == {"even": 200, "odd": 200}


@pytest.mark.parametrize("threshold", ["0", "90", "nan", "high", "qualty=0.9"])
def test_a_threshold_that_can_fail_is_required(sound, cli, threshold):
    assert gate(cli, outputs("New", 5), threshold).code == 2
    assert cli("gate", SET, "rule", "--cases", "new.jsonl").code == 2


@pytest.mark.slow
def test_a_lenient_judges_own_rate_is_not_enough(cli):
    """It passes a sixth of the failures, so outputs that are 67% good get 72% from it."""
    jk.certify(*new_set(release("Labelled", [1] * 120 + [0] * 120, [1] * 140 + [0] * 100)))
    rows = release("New", [1] * 2010 + [0] * 990, [1] * 2175 + [0] * 825)
    codes = [gate(cli, rows, 0.7, *how).code for how in ((), ["--raw"], ["--corrected"])]
    assert codes == [3, 0, 3]
    assert gate(cli, rows, 0.7, "--raw", "--corrected").code == 2


@pytest.mark.slow
def test_a_correction_never_counts_for_outputs_that_nobody_labelled():
    subject = new_set(release("Labelled", [1] * 200 + [0] * 100, [0] * 24 + [1] * 176 + [0] * 100))
    jk.certify(*subject)
    rows = outputs("New", 1400, 600)
    assert answer(subject, rows, 0.73)[0] == "undecided"
    assert answer(subject, rows, 0.73, corrected=True)[0] == "green"
    assert answer(subject, rows, 0.73, corrected=False)[0] == "red"


@pytest.mark.slow
def test_on_the_outputs_that_were_drawn_from_people_decide():
    rows = release("New", [1] * 400 + [0] * 200, [0] * 40 + [1] * 360 + [0] * 200)
    subject = drawn_and_certified(rows, size=400)
    found = figures(jk.gate(*subject, cases(rows), min_pass_rate=0.6))
    assert (found["status"], found["basis"], found["pass_rate"]) == ("green", "people", 0.6)
    assert found["estimate"] == pytest.approx(2 / 3, abs=0.02)


def test_a_few_outputs_are_never_green_and_the_advised_number_is(sound):
    result = jk.gate(*sound, cases(outputs("New", 3)), min_pass_rate=0.95)
    assert (result.exit_code, result.reason.code) == (3, "few_outputs")
    assert answer(sound, outputs("New", result.reason.facts["needed"]), 0.95) == ("green", None)


@pytest.mark.slow
def test_more_outputs_alone_are_advised_only_where_they_would_decide():
    sound = new_set(release("Labelled", [1] * 120 + [0] * 120, [1] * 126 + [0] * 114))
    jk.certify(*sound)
    near, far = (
        jk.gate(*sound, cases(outputs("New", good, 20 - good)), min_pass_rate=0.625).reason.facts
        for good in (13, 16)
    )
    assert (near["labelled"], far["labelled"]) == (True, False)
    for facts, rate, status in ((near, 0.65, "undecided"), (far, 0.8, "green")):
        good = round(rate * facts["needed"])
        assert answer(sound, outputs("More", good, facts["needed"] - good), 0.625)[0] == status
        forget_runs()


def test_copies_are_named_where_they_make_the_interval_wide(sound):
    rows = [row | {"id": f"{row['id']}-{n}"} for row in outputs("New", 5) for n in range(40)]
    reason = jk.gate(*sound, cases(rows), min_pass_rate=0.8).reason
    assert (reason.code, reason.facts["distinct"]) == ("few_outputs", 5)


@pytest.mark.slow
@pytest.mark.parametrize("corrected", [None, True, False])
def test_a_lucky_handful_is_green_only_where_it_would_be_rare(sound, corrected):
    for size in (1, 2, 3, 5, 8):
        forget_runs()
        result = jk.gate(
            *sound, cases(outputs("New", size)), min_pass_rate=0.5, corrected=corrected
        )
        assert result.criteria["quality"].estimate.low ** size <= 0.06


def test_no_number_of_outputs_shows_perfection(sound):
    assert answer(sound, outputs("New", 200), 1) == ("undecided", "perfect_threshold")
    assert answer(sound, outputs("New", 190, 10), 1) == ("red", None)


@pytest.mark.slow
def test_a_sample_says_so_and_carries_its_noise(sound):
    rows = cases(outputs("New", 950, 50))
    small = jk.gate(*sound, rows, min_pass_rate=0.88, sample=10)
    assert (small.status, small.reason.code) == ("undecided", "small_sample")
    assert (small.sampled_from, small.reason.facts["sample"]) == (1000, 10)
    assert (
        "sample of 10"
        in jk.GateReport(sound[0], "reports/replies/rule/gate-sample").summary().markup
    )
    again = jk.gate(*sound, rows, min_pass_rate=0.88, sample=10)
    other = jk.gate(*sound, cases(outputs("Next", 950, 50)), min_pass_rate=0.88, sample=10)
    chosen = [each.criteria["quality"].passed.keys() for each in (small, again, other)]
    assert chosen[0] == chosen[1] != chosen[2]


@pytest.mark.parametrize("blank", [{"output": " "}, {"output": "", "error": "Timed out."}])
def test_empty_and_crashed_outputs_do_not_pass(sound, blank):
    result = jk.gate(*sound, cases(changed(outputs("New", 200), 120, **blank)), min_pass_rate=0.7)
    found = figures(result)
    assert (result.status, found["n"], found["empty"], found["pass_rate"]) == ("red", 200, 120, 0.4)
    assert found["corrected_pass_rate"] == pytest.approx(0.4)
    assert answer(sound, changed(outputs("All", 200), 200, **blank), 0.1) == ("red", None)


@pytest.mark.parametrize(
    "row", [{"output": "\u200b"}, {"output": "Try later.", "error": "Timeout"}]
)
@pytest.mark.parametrize("amount", [90, 100])
def test_a_stand_in_for_an_output_does_not_pass(sound, row, amount):
    given = cases(changed(changed(outputs("New", 100), 100, error="False"), amount, **row))
    for source in (given, sound[1].run(sound[0].rubric, given).save("v.jsonl")):
        result = jk.gate(*sound, source, min_pass_rate=0.5)
        assert (result.status, figures(result)["empty"]) == ("red", amount)


@pytest.mark.slow
@pytest.mark.parametrize("fields", [{"error": "Timeout"}, {"output": ""}])
def test_nor_does_one_that_people_passed_in_a_draw(fields):
    """Three quarters of the outputs read well, but only 45% are good and have a reply."""
    rows = release("New", [n % 4 for n in range(400)])
    rows = [row | fields if n % 5 < 2 else row for n, row in enumerate(rows)]
    golden, judge = new_set()
    jk.draw(write_lines("new.jsonl", rows), SET, size=150)
    label(golden, is_good=lambda case: " bad" not in case.output)
    jk.certify(golden, judge)
    gates = [jk.gate(golden, judge, "new.jsonl", min_pass_rate=x) for x in (0.2, 0.47, 0.65)]
    assert [each.status for each in gates] == ["green", "undecided", "red"]
    assert figures(gates[0])["estimate"] == pytest.approx(0.45, abs=0.07)


def test_a_conversation_that_ends_on_a_question_has_no_reply_to_pass():
    def chats(rows, *after):
        said = (zip(cycle(["user", "assistant"]), [r["input"], r["output"], *after]) for r in rows)
        messages = ([{"role": role, "content": text} for role, text in each] for each in said)
        return [jk.Case.from_messages(each, id=f"q{n}") for n, each in enumerate(messages)]

    labelled = chats(outputs("Labelled", 40, 20), "Thanks.")
    subject = new_set([case.model_dump(exclude_none=True) for case in labelled])
    jk.certify(*subject)
    died = chats(outputs("New", 100), "Can you refund my order?")
    result = jk.gate(*subject, died, min_pass_rate=0.7)
    assert (result.status, figures(result)["empty"]) == ("red", 100)
    for closing in (), ("Thank you.",):
        ended = chats(outputs("New", 100), *closing)
        assert jk.gate(*subject, ended, min_pass_rate=0.7).status == "green"


def test_empty_outputs_without_inputs_are_not_copies_of_one_failure(sound):
    rows = changed(outputs("New", 100), 90, output="", input=None)
    assert answer(sound, rows, 0.9) == ("red", None)


def test_a_criterion_may_allow_empty_outputs_and_never_crashed_ones(sound):
    golden, judge = sound
    with pytest.raises(AssertionError):
        jk.assert_passes(golden, judge, "quality", "", input="Why?")
    edit(golden.path / "golden.toml", 'pass = "pass"', 'pass = "pass"\nallow_empty = true')
    golden.reload()
    assert jk.assert_passes(golden, judge, "quality", "", input="Why?").score == "pass"
    rows = changed(changed(outputs("New", 100), 30, output=""), 10, error="Timed out.")
    assert figures(jk.gate(golden, judge, cases(rows), min_pass_rate=0.5))["pass_rate"] == 0.9


def test_unscored_outputs_make_neither_green_nor_red(sound):
    rows = [row | {"output": f"{row['output']} garbled"} for row in outputs("New", 100)]
    rows += outputs("New", 300)[100:]
    assert answer(sound, rows, 0.8) == ("undecided", "unscored_outputs")
    assert answer(sound, rows, 0.5) == ("green", None)


def test_losing_the_bad_outputs_turns_no_gate_green(sound):
    assert answer(sound, outputs("Old", 440, 160), 0.85)[0] == "red"
    for name in ("New", "New", "Next"):
        assert answer(sound, outputs(name, 440, 11), 0.85) == ("undecided", "missing_outputs")
    sampled = jk.gate(*sound, cases(outputs("Next", 440, 11)), min_pass_rate=0.85, sample=300)
    assert (sampled.reason.code, sampled.reason.facts["outputs"]) == ("missing_outputs", 149)
    assert answer(sound, outputs("Next", 440, 11), 0.85, allow_missing=True) == ("green", None)
    assert answer(sound, outputs("Later", 440, 11), 0.85) == ("green", None)


def test_a_run_on_other_inputs_in_between_hides_no_missing_ones(sound):
    answer(sound, outputs("Old", 180, 120), 0.85)
    answer(sound, [row | {"input": f"Smoke {row['id']}"} for row in outputs("Smoke", 10)], 0.85)
    for _ in range(2):
        assert answer(sound, outputs("New", 180), 0.85) == ("undecided", "missing_outputs")


@pytest.mark.slow
def test_without_an_earlier_run_the_sets_draw_shows_that_the_bad_outputs_were_lost():
    subject = drawn_and_certified(outputs("Old", 210, 90))
    for name in ("New", "Next"):
        assert answer(subject, outputs(name, 210), 0.8) == ("undecided", "missing_outputs")
    assert answer(subject, outputs("Whole", 300), 0.8) == ("green", None)


@pytest.mark.slow
def test_a_release_that_fell_short_of_the_draw_is_no_better_than_one_on_other_inputs():
    subject = drawn_and_certified(outputs("Drawn", 210, 90))
    old = [
        r | {"id": f"o{n}", "input": f"Other {n}"} for n, r in enumerate(outputs("Old", 210, 90))
    ]
    found = figures(jk.rate(*subject, cases(outputs("New", 210)), against=cases(old)))
    assert (found["missing"], found["finding"]) == (90, "unclear")


def test_rewording_the_inputs_hides_no_missing_ones(sound):
    def reworded(name, good, bad=0):
        return [row | {"input": f"Please: {row['input']}"} for row in outputs(name, good, bad)]

    answer(sound, outputs("Old", 140, 60), 0.8)
    for name in ("New", "New", "Next"):
        result = jk.gate(*sound, cases(reworded(name, 140)), min_pass_rate=0.8)
        assert (result.reason.code, figures(result)["missing"]) == ("missing_outputs", 60)
        assert figures(result)["finding"] == "unclear"
    assert answer(sound, reworded("Whole", 200), 0.8) == ("green", None)


def test_a_first_gate_knows_the_inputs_that_rate_has_seen(sound):
    jk.rate(*sound, cases(outputs("Old", 140, 60)))
    assert answer(sound, outputs("New", 140), 0.8) == ("undecided", "missing_outputs")


@pytest.mark.parametrize("output", ["{}", "...", "🙂" * 25, "1234567890 1234567890"])
def test_outputs_without_a_letter_are_unlike_labelled_prose(sound, output):
    rows = changed(outputs("New", 200), 120, output=output)
    assert answer(sound, rows, 0.7) == ("undecided", "unlike_outputs")


def test_other_inputs_are_not_missing_ones(sound):
    answer(sound, release("Monday", [n % 10 for n in range(300)]), 0.8)
    rows = [row | {"input": f"Another {row['input']}"} for row in outputs("Tuesday", 200)]
    assert answer(sound, rows, 0.8) == ("green", None)


def test_outputs_without_a_field_that_the_judge_was_calibrated_with(sound):
    rows = outputs("New", 200)
    bare = [{"id": row["id"], "question": row["input"], "output": row["output"]} for row in rows]
    for given_as in (cases(bare), sound[1].run(sound[0].rubric, cases(bare))):
        with pytest.raises(jk.InputError, match='"input": "COLUMN"'):
            jk.gate(*sound, given_as, min_pass_rate=0.8)
    assert answer(sound, bare[:100] + rows[100:], 0.8) == ("undecided", "unlike_outputs")


@pytest.mark.parametrize(
    ("filler", "respect"),
    [(" Мы рады помочь вам всегда и везде, обращайтесь", "script"), (" and so on" * 100, "length")],
)
@pytest.mark.slow
def test_outputs_unlike_the_labelled_ones_wait_for_a_spot_check(sound, cli, filler, respect):
    golden, judge = sound
    rows = [row | {"output": row["output"] + filler} for row in outputs("New", 200)]
    found = gate(cli, rows, 0.8, "--json").json
    assert (found["status"], found["reason"]["facts"]["respect"]) == ("undecided", respect)
    with pytest.raises(jk.CertificateError):
        jk.assert_passes(golden, judge, "quality", rows[0]["output"], input="Why?")

    spot_check = shlex.split(re.search("`judgekit (.+?)`", found["next_step"])[1])
    label(jk.GoldenSet.open(cli(*spot_check, "--json").json["sample"]))
    assert cli(*spot_check).code == 0
    assert gate(cli, rows, 0.8).code == 0


def test_a_failed_spot_check_covers_nothing(sound):
    good = [n % 2 for n in range(200)]
    rows = [r | {"output": r["output"] + " on" * 300} for r in release("New", good, [1] * 200)]
    check = jk.spot_check(*sound, cases(rows), seed=0)
    label(check.sample)
    check.reveal()
    try:
        result = jk.gate(*sound, cases(rows), min_pass_rate=0.8)
    except jk.CertificateError:  # One such check may suspend the certificate.
        return
    assert (result.status, result.reason.facts["checked"]) == ("undecided", True)


def test_a_stray_output_does_not_stop_an_ordinary_release(sound):
    assert answer(sound, changed(outputs("New", 300), 2, output="Да " * 900), 0.9)[0] == "green"


@pytest.mark.slow
def test_doubt_about_the_judges_errors_is_settled_by_the_advised_labels(sound, cli):
    rows = outputs("New", 1200, 800)
    found = gate(cli, rows, 0.572, "--json").json
    assert found["reason"]["code"] == "unlabelled_outputs"
    assert found["reason"]["facts"]["draw"]["size"] <= len(rows)
    draw, calibrate = map(shlex.split, re.findall("`judgekit (.+?)`", found["next_step"]))
    assert (draw[-2:], cli(*draw).code) == (["--by", "rule"], 0)
    assert gate(cli, rows, 0.572, "--json").json["reason"]["code"] == "unfinished_labels"
    label(sound[0])
    cli(*calibrate, "--no-report")
    assert gate(cli, rows, 0.572).code == 0


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.integers(0, 40), min_size=4, max_size=4).filter(any), st.floats(0.05, 1))
@pytest.mark.slow
def test_every_answer_is_earned_or_comes_with_a_step_within_reach(sound, counts, threshold):
    good, bad, empty, garbled = counts
    rows = outputs("New", empty + garbled + good, bad)
    rows = changed(changed(rows, empty + garbled, output="This is garbled."), empty, output="")
    forget_runs()
    result = jk.gate(*sound, cases(rows), min_pass_rate=threshold)
    assert result.status != "green" or good / len(rows) > threshold
    assert result.status != "red" or (good + garbled) / len(rows) < threshold
    assert (result.status == "undecided") == bool(result.reason and result.reason.remedy)
    assert not result.reason or result.reason.facts.get("draw", {}).get("size", 0) <= len(rows)


def test_the_step_is_the_same_in_every_format(sound, cli):
    files = ("--junit", "j.xml", "--markdown", "m.md")
    rows = changed(outputs("New", 8), 8, tags=["<b>|@all [x](y)"])
    step = gate(cli, rows, 0.9, "--json").json["next_step"]
    shown = gate(cli, rows, 0.9, *files)
    suite, markdown = ElementTree.parse("j.xml").find("testsuite"), Path("m.md").read_text()
    assert (shown.code, suite.get("tests"), suite.get("errors")) == (3, "1", "1")
    assert all(
        step in each for each in (shown.out, suite.find(".//error").get("message"), markdown)
    )
    assert "| \\<b\\>\\|@\u200ball \\[x\\](y) |" in markdown
    assert gate(cli, outputs("Bad", 1, 20), 0.9, *files).code == 1
    assert ElementTree.parse("j.xml").find("testsuite").get("failures") == "1"


@pytest.mark.parametrize(
    ("good", "threshold", "shown"), [(224, 0.9, "89.6%"), (249, 1, "99.6%"), (226, 0.903, "90.4%")]
)
def test_the_rate_is_shown_on_its_own_side_of_the_threshold(sound, good, threshold, shown):
    rows = cases(outputs("New", good, 250 - good))
    assert f"{shown} (" in str(jk.gate(*sound, rows, min_pass_rate=threshold, corrected=False))


@pytest.mark.parametrize("call", ["gate", "rate"])
def test_a_misspelt_keyword_is_refused_beside_verdicts(sound, call):
    run = sound[1].run(sound[0].rubric, cases(outputs("New", 50)))
    threshold = {"min_pass_rate": 0.5} if call == "gate" else {}
    with pytest.raises(jk.InputError, match="corected"):
        getattr(jk, call)(*sound, run, corected=True, **threshold)


def test_a_saved_run_is_gated_as_its_outputs_are(sound, cli):
    direct = gate(cli, outputs("New", 90, 10), 0.7, "--json").json["criteria"]
    cli("run", SET, "rule", "--cases", "new.jsonl", "--out", "v.jsonl")
    command = ("gate", SET, "rule", "--verdicts", "v.jsonl", "--min-pass-rate", "0.7", "--json")
    assert cli(*command).json["criteria"] == direct
    assert cli(*command, "--dry-run").json["calls"] == 0


def test_assert_passes(sound):
    def judged(output):
        return jk.assert_passes(SET, "rule", "quality", output, input="Why?")

    assert judged("This one is good.").score == "pass"
    with pytest.raises(AssertionError, match="quality is fail"):
        judged("This one failed.")
    with pytest.raises(AssertionError, match="unscored"):
        judged("This one is garbled.")
    Path(SET, "certificates/rule.json").unlink()
    with pytest.raises(jk.CertificateError):
        judged("This one is good.")


@pytest.mark.slow
def test_skipped_labels_widen_the_correction_until_it_holds_the_truth():
    """The judge misses half of the failures, and the rater skips those."""
    rows = release("New", [1] * 700 + [0] * 300, [1] * 850 + [0] * 150)
    golden, judge = new_set()
    jk.draw(write_lines("all.jsonl", rows), SET, size=100)
    label(golden, skip=[case.id for case in golden.reload().cases if "bad, passed" in case.output])
    jk.certify(golden, judge)
    rate = jk.pass_rate(golden, judge.run(golden.rubric, cases(rows)), "quality")
    assert rate.corrected.low < 0.7 < rate.corrected.high


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_the_story_of_a_dashboard_at_94_percent(seed):
    """The judge fails only curt replies. People also fail polite ones that solve nothing."""
    rows = release("Reply", [1] * 272 + [0] * 128, [1] * 376 + [0] * 24)
    golden, judge = drawn_and_certified(rows, seed=seed)
    with pytest.raises(jk.CertificateError):
        jk.gate(golden, judge, cases(rows), min_pass_rate=0.9)
    rate = jk.pass_rate(golden, judge.run(golden.rubric, cases(rows)), "quality")
    assert (rate.raw.value, rate.estimator) == (0.94, "ppi++")
    assert rate.corrected.low < 272 / 400 < rate.corrected.high < 0.85
    others = judge.run(golden.rubric, cases(outputs("Other", 50)))
    assert jk.pass_rate(golden, others, "quality").corrected is None


def test_pass_rate_needs_a_calibration_that_still_holds(sound):
    golden, judge = sound
    run = judge.run(golden.rubric, cases(outputs("New", 45, 5)))
    rate = jk.pass_rate(golden, run, "quality")
    assert rate.likely.low == min(rate.raw.low, rate.corrected.low)
    certificate = golden.path / "certificates/rule.json"
    certificate.write_text(json.dumps(json.loads(certificate.read_text()) | {"date": "2020-01-01"}))
    with pytest.raises(jk.CertificateError):
        jk.pass_rate(golden, run, "quality")
