import shutil
from pathlib import Path

import pytest
from matplotlib.figure import Figure

import judgekit as jk
from judgekit.certificates.checks import StoredCheck
from tests.judges import (
    as_cases,
    edit_json,
    honest,
    judged_output,
    labelled_set,
    replies,
    scripted,
    truth,
    wrong_on,
)
from tests.support import write_lines

SET = "golden/replies"


def label(sample, mismatches):
    """The judge is right by `truth`, so each label that departs from it is a mismatch."""
    for place, case in enumerate(sample.cases):
        level = "fail" if place < mismatches else truth(case.output)
        sample.add_label(case.id, "quality", level, rater="first")


def week(certified, number, mismatches):
    outputs = as_cases(replies(60, 0, prefix=f"w{number}-"))
    check = jk.spot_check(certified.golden, certified.judge, outputs)
    label(check.sample, mismatches)
    return check.reveal()


def test_draw_label_and_only_then_reveal(certified, cli):
    unready = cli("spot-check", SET, "chat")
    assert (unready.code, "`judgekit gate`" in unready.err) == (2, True)
    write_lines("new.jsonl", replies(80, 0, prefix="n") + replies(40, 0))
    cli("gate", SET, "chat", "--cases", "new.jsonl", "--min-pass-rate", "0.9")
    assert cli("spot-check", SET, "chat", "--size", 9).code == 2
    drawn = cli("spot-check", SET, "chat", "--json")
    assert (drawn.code, drawn.json["remaining"], "criteria" in drawn.json) == (0, 20, False)
    sample = jk.GoldenSet.open(drawn.json["sample"])
    assert all(case.output.startswith("Reply n") for case in sample.cases)
    with pytest.raises(jk.InputError):
        jk.spot_check(certified.golden, certified.judge).reveal()

    label(sample, 2)
    outcome = cli("spot-check", SET, "chat", "--json")
    assert (outcome.code, outcome.json["criteria"]["quality"]["lenient"]) == (0, 2)
    label(sample, 0)
    assert cli("spot-check", SET, "chat", "--json").json == outcome.json, "the outcome is fixed"

    second = cli("spot-check", SET, "chat", "--again", "--size", 10, "--json").json
    other = jk.GoldenSet.open(second["sample"])
    assert not {case.output for case in other.cases} & {case.output for case in sample.cases}
    label(other, 3)
    outcome = cli("spot-check", SET, "chat", "--json")
    assert (outcome.code, len(outcome.json["alarms"])) == (1, 1)


@pytest.mark.slow
def test_many_mismatches_that_raise_no_alarm_ask_for_a_second_sample():
    golden = labelled_set(cases := replies(40, 40))
    judge = wrong_on(cases, {f"c{n}" for n in range(40, 47)})
    jk.certify(golden, judge)
    check = jk.spot_check(golden, judge, as_cases(replies(30, 0, prefix="n")), size=10)
    label(check.sample, 3)
    revealed = check.reveal()
    assert (revealed.exit_code, bool(revealed.alarms.raised)) == (1, False)
    assert "again=True" in str(revealed)
    assert check.sample.cases[0].output in str(revealed)


@pytest.mark.slow
def test_ordinary_weeks_suspend_nothing(certified):
    for number, mismatches in enumerate([0, 1, 0, 0, 1, 0]):
        assert week(certified, number, mismatches).exit_code == 0
    assert jk.check_certificate(certified.golden, certified.judge).valid


@pytest.mark.slow
def test_slow_drift_suspends_and_only_fresh_evidence_clears_it(certified):
    golden, judge = certified.golden, certified.judge
    for weeks in range(1, 9):
        revealed = week(certified, weeks, 5)  # 25%, under the warning for one sample
        if revealed.alarms.raised:
            break
        jk.certify(golden, judge)  # from the cache, which must not reset the evidence
    assert revealed.exit_code == 1
    assert revealed.alarms.frame()[["disagreement", "leniency"]].max().max() >= 1
    week(certified, 99, 0)
    with pytest.raises(jk.CertificateError) as refusal:
        jk.gate(golden, judge, as_cases(replies(5, 0, prefix="n")), min_pass_rate=0.5)
    assert refusal.value.reason.code == "suspended"

    certified.server.requests.clear()
    with pytest.warns(jk.JudgekitWarning):
        result = jk.certify(golden, judge, probes=False)["quality"]
    cases = 60 + 20 * (weeks + 1)
    assert (result.agreement.n, len(certified.server.requests)) == (cases, cases)
    assert (result.agreement.confusion[0][1], golden.settings.version) == (5 * weeks, 2)
    assert "suspended" not in jk.check_certificate(golden, judge).codes()


def test_verdicts_of_an_edited_judge_are_refused(certified):
    outputs = as_cases(replies(30, 0, prefix="n"))
    with pytest.raises(jk.CertificateError) as refusal:
        jk.spot_check(certified.golden, certified.judge.edited(guidance="More."), outputs)
    assert (refusal.value.reason.code, certified.server.requests) == (
        "verdicts_of_another_judge",
        [],
    )


def draw(certified, prefix="n", judge=None, **options):
    outputs = as_cases(replies(20, 0, prefix=prefix))
    return jk.spot_check(certified.golden, judge or certified.judge, outputs, **options)


def garble(server, cases):
    unreadable = {row["output"] for row in replies(cases, 0, prefix="n")}
    server.reply = lambda body: "Hmm." if judged_output(body) in unreadable else honest(body)


@pytest.mark.parametrize("unreadable", [20, 17])
@pytest.mark.parametrize("source", ["cases", "gate"])
def test_unreadable_replies_are_no_all_clear_and_leave_the_week_open(
    certified, cli, unreadable, source
):
    garble(certified.server, unreadable)
    cases = ("--cases", write_lines("new.jsonl", replies(20, 0, prefix="n")))
    if source == "gate":
        cli("gate", SET, "chat", *cases, "--min-pass-rate", "0.9")
    outcome = cli("spot-check", SET, "chat", *(cases if source == "cases" else ()))
    assert outcome.code == 3
    assert f"{unreadable} of 20" in outcome.err
    certified.server.reply = honest
    assert cli("spot-check", SET, "chat", *cases, "--json").json["remaining"] == 20


@pytest.mark.slow
@pytest.mark.parametrize(("mismatches", "code"), [(0, 0), (2, 0), (3, 3), (6, 1)])
def test_a_few_unreadable_replies_are_held_against_the_judge(mismatches, code):
    golden = labelled_set(cases := replies(40, 40))
    unsure = {row["output"]: "Hmm." for row in replies(3, 0, prefix="n")}
    judge = scripted(unsure | {case["output"]: "pass" for case in cases[40:42]})
    jk.certify(golden, judge)
    check = jk.spot_check(golden, judge, as_cases(replies(20, 0, prefix="n")))
    for place, case in enumerate(c for c in check.sample.cases if c.output not in unsure):
        level = "fail" if place < mismatches else "pass"
        check.sample.add_label(case.id, "quality", level, rater="first")
    revealed = check.reveal()
    found = revealed.to_dict()["criteria"]["quality"]
    assert (revealed.exit_code, found["checked"], found["unscored"]) == (code, 17, 3)


def test_a_stored_check_without_verdicts_counts_for_nothing(certified):
    check = draw(certified)
    edit_json(check.sample.path / "drawn.json", verdicts={"quality": {}})
    revealed = type(check)(certified.golden, "chat", StoredCheck(check.sample.path)).reveal()
    assert (revealed.exit_code, revealed.alarms.frame().empty) == (3, True)
    assert draw(certified, "m").remaining == 20


@pytest.mark.filterwarnings("ignore::judgekit.JudgekitWarning")
def test_another_model_version_is_refused(certified):
    certified.server.model = "mock-2026-09-09"
    with pytest.raises(jk.CertificateError, match="mock-2026-09-09"):
        draw(certified)
    assert len(certified.server.requests) == 1
    run = certified.judge.run(certified.golden.rubric, as_cases(replies(20, 0, prefix="n")))
    with pytest.raises(jk.CertificateError, match="mock-2026-09-09"):
        jk.spot_check(certified.golden, certified.judge, run)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::judgekit.JudgekitWarning")
@pytest.mark.parametrize("change", ["prompt", "model version"])
def test_a_check_of_an_earlier_judge_is_not_this_weeks(certified, change):
    old, judge = draw(certified), certified.judge
    if change == "prompt":
        path = judge.path
        path.write_text(path.read_text() + 'guidance = "More."')
        judge = jk.Judge.open(path)
    else:
        certified.server.model = "mock-2026-09-09"
    jk.certify(certified.golden, judge, cache=False, probes=False)
    new = draw(certified, "m", judge)
    assert new.sample.path != old.sample.path
    assert draw(certified, "m", judge).sample.path == new.sample.path


def test_outputs_that_the_gate_fails_unjudged_are_not_drawn(certified):
    rows = replies(20, 0, prefix="n") + replies(40, 0, prefix="x", error="Timeout")
    rows += [row | {"output": "\u200b" * n} for n, row in enumerate(replies(40, 0, prefix="e"))]
    jk.gate(certified.golden, certified.judge, as_cases(rows), min_pass_rate=0.5)
    sample = jk.spot_check(certified.golden, certified.judge).sample
    assert all(case.output.startswith("Reply n") for case in sample.cases)


def test_copies_are_drawn_once(certified):
    copies = [jk.Case(id=n, output=f"Copy {n % 12} is good.") for n in range(120)]
    check = jk.spot_check(certified.golden, certified.judge, copies, size=12)
    assert len({case.output for case in check.sample.cases}) == 12


def test_checks_from_two_clones_share_no_file_and_both_count(certified):
    clone = jk.GoldenSet.open(shutil.copytree(SET, "clone/replies"))
    outputs = as_cases(replies(200, 0, prefix="n"))
    ours, theirs = (jk.spot_check(g, certified.judge, outputs) for g in (certified.golden, clone))
    label(ours.sample, 1)
    label(theirs.sample, 0)
    shutil.copytree(theirs.sample.path, Path(SET, "spot-checks/chat", theirs.sample.name))
    for _ in range(2):
        revealed = jk.spot_check(certified.golden, certified.judge).reveal()
    assert sorted(revealed.alarms.frame()["mismatches"]) == [0, 1]


def test_raters_who_differ_are_asked_to_settle(certified):
    check = draw(certified)
    label(check.sample, 0)
    case = check.sample.cases[0].id
    check.sample.add_label(case, "quality", "fail", rater="second")
    assert (check.remaining, "jk.settle(" in str(check), "jk.label(" in str(check)) == (
        1,
        True,
        False,
    )
    check.sample.decide(case, "quality", "fail", reason="It is wrong.")
    assert [row[0] for row in check.reveal().mismatches] == [case]


@pytest.mark.slow
def test_labels_changed_after_the_reveal_alter_nothing(certified):
    check = draw(certified)
    label(check.sample, 12)
    before = str(check.reveal())
    label(check.sample, 0)
    after = draw(certified).reveal()
    assert (len(after.mismatches), str(after)) == (12, before)
    with pytest.warns(jk.JudgekitWarning):
        jk.certify(certified.golden, certified.judge, probes=False)
    levels = [
        certified.golden.reload().consensus()["quality"][c.id].level for c in check.sample.cases
    ]
    assert levels.count("fail") == 12


def outputs_file(name, good=60, bad=0):
    return write_lines(f"{name}.jsonl", replies(good, bad, prefix=name))


def check_of(certified, file, **options):
    return jk.spot_check(certified.golden, certified.judge, file, **options)


def test_another_file_gets_its_own_sample_and_the_first_keeps_its_labels(certified):
    wrong = check_of(certified, outputs_file("old"))
    wrong.sample.add_label(wrong.sample.cases[0].id, "quality", "pass", rater="first")
    right = check_of(certified, outputs_file("new"))
    assert all(case.output.startswith("Reply new") for case in right.sample.cases)
    label(right.sample, 7)
    assert (right.source, len(right.reveal().mismatches)) == ("new.jsonl", 7)
    assert "new.jsonl" in str(right.reveal())
    assert check_of(certified, "old.jsonl").remaining == 19


def test_a_file_that_is_written_anew_is_checked_anew_and_one_that_grew_is_not(certified):
    first = check_of(certified, outputs_file("log"))
    assert check_of(certified, outputs_file("log", 90)).sample.path == first.sample.path
    write_lines("log.jsonl", replies(60, 0, prefix="other"))
    assert check_of(certified, "log.jsonl").sample.path != first.sample.path


def test_hard_cases_can_be_neither_skipped_deleted_nor_dodged_by_drawing_anew(certified):
    check = check_of(certified, outputs_file("new"))
    for case in check.sample.cases[1:]:
        check.sample.add_label(case.id, "quality", "pass", rater="first")
    cases = check.sample.path / "cases.jsonl"
    cases.write_text(cases.read_text().partition("\n")[2])
    for options in ({}, {"again": True}, {"size": 10}, {"seed": 5}):
        found = check_of(certified, "new.jsonl", **options)
        assert (found.sample.path, found.remaining) == (check.sample.path, 1)
    with pytest.raises(jk.InputError):
        found.reveal()
    with pytest.raises(jk.InputError):
        assert not found.mismatches
    assert "I read it." not in str(found) + found._repr_html_()


def test_a_size_can_be_corrected_before_the_first_label(certified):
    check_of(certified, outputs_file("new"), size=10)
    assert [len(check_of(certified, "new.jsonl", size=n).sample.cases) for n in (30, None)] == [
        30
    ] * 2


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::judgekit.JudgekitWarning")
def test_running_it_again_gives_the_same_answer_also_after_a_recalibration(certified):
    label((first := check_of(certified, outputs_file("new"))).sample, 1)
    first.reveal()
    label((second := check_of(certified, "new.jsonl", again=True)).sample, 12)
    before = second.reveal()
    assert [getattr(block, "tone", None) for block in before.blocks()][:2] == [None, "bad"]
    assert str(check_of(certified, "new.jsonl", again=True).reveal()) == str(before)

    jk.certify(certified.golden, certified.judge, probes=False)
    after = check_of(certified, "new.jsonl", again=True).reveal()
    assert (after.result, after.alarms.raised) == (before.result, [])
    ax = jk.plot_drift(after.alarms, ax=Figure().subplots())
    dots = [y for line in ax.lines if line.get_marker() == "o" for y in line.get_ydata()]
    assert dots == pytest.approx([1 / 20, 12 / 20])


def long_outputs(name, good, bad):
    """Unlike the labelled ones, so that the gate waits for a spot check."""
    rows = replies(good, bad, prefix=name)
    return write_lines(f"{name}.jsonl", [x | {"output": x["output"] + " on" * 300} for x in rows])


def is_covered(certified, file):
    result = jk.gate(certified.golden, certified.judge, file, min_pass_rate=0.3)
    return not result.criteria["quality"].untested


def test_a_check_vouches_for_its_outputs_only_if_the_judge_met_the_bars_on_them(certified):
    lenient = check_of(certified, long_outputs("a", 60, 0))
    label(lenient.sample, 2)  # Few mismatches, but it let every failure through.
    assert lenient.reveal().exit_code == 0
    label((second := check_of(certified, "a.jsonl", again=True, size=10)).sample, 0)
    second.reveal()
    label((sound := check_of(certified, long_outputs("b", 30, 30))).sample, 0)
    assert not is_covered(certified, "a.jsonl")
    sound.reveal()
    assert is_covered(certified, "b.jsonl")


def test_a_models_labels_vouch_for_no_outputs(certified):
    check = check_of(certified, long_outputs("new", 60, 0))
    for case in check.sample.cases:
        check.sample.add_label(case.id, "quality", "pass", rater="model", source="model")
    check.reveal()
    assert not is_covered(certified, "new.jsonl")
