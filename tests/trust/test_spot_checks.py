import pytest

import judgekit as jk
from tests.support import write_lines
from tests.trust.support import as_cases, replies, truth

SET = "golden/replies"


def label(sample, mismatches):
    """The judge is right by `truth`, so each label that departs from it is a mismatch."""
    for place, case in enumerate(sample.cases):
        level = "fail" if place < mismatches else truth(case.output)
        sample.add_label(case.id, "quality", level, rater="first")


def week(certified, number, mismatches):
    outputs = as_cases(replies(60, 0, prefix=f"w{number}-"))
    check = jk.spot_check(certified.golden, certified.judge, outputs, again=True)
    label(check.sample, mismatches)
    return check.reveal()


def test_the_labeller_ends_a_spot_check_with_its_own_next_step(certified):
    check = jk.spot_check(certified.golden, certified.judge, as_cases(replies(30, 0, prefix="n")))
    label(check.sample, 0)
    ends = [jk.label(each, rater="first").screen() for each in (check.sample, certified.golden)]
    assert [end["isSpotCheck"] for end in ends] == [True, False]


def test_draw_label_and_only_then_reveal(certified, cli):
    assert "gate` first" in cli("spot-check", SET, "chat").err
    write_lines("new.jsonl", replies(80, 0, prefix="n") + replies(40, 0))
    cli("gate", SET, "chat", "--cases", "new.jsonl", "--min-pass-rate", "0.9")
    assert cli("spot-check", SET, "chat", "--size", 9).code == 2
    drawn = cli("spot-check", SET, "chat", "--json")
    assert (drawn.code, drawn.json["remaining"], len(drawn.json)) == (0, 20, 2)
    sample = jk.GoldenSet.open(drawn.json["sample"])
    assert all(case.output.startswith("Reply n") for case in sample.cases)
    with pytest.raises(jk.InputError, match="hidden"):
        jk.spot_check(certified.golden, certified.judge).reveal()

    label(sample, 2)
    outcome = cli("spot-check", SET, "chat", "--json")
    assert (outcome.code, outcome.json["criteria"]["quality"]["lenient"]) == (0, 2)
    label(sample, 0)
    assert "2 of 20 verdicts differ" in cli("spot-check", SET, "chat").out, "the outcome is fixed"

    second = cli("spot-check", SET, "chat", "--again", "--size", 10, "--json").json
    other = jk.GoldenSet.open(second["sample"])
    assert not {case.output for case in other.cases} & {case.output for case in sample.cases}
    label(other, 3)
    outcome = cli("spot-check", SET, "chat")
    assert (outcome.code, "second sample" in outcome.out) == (1, True)


def test_ordinary_weeks_suspend_nothing(certified):
    for number, mismatches in enumerate([0, 1, 0, 0, 1, 0]):
        assert week(certified, number, mismatches).exit_code == 0
    assert jk.check_certificate(certified.golden, certified.judge).valid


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
    with pytest.raises(jk.CertificateError, match="suspended by the spot check"):
        jk.gate(golden, judge, as_cases(replies(5, 0, prefix="n")), min_pass_rate=0.5)

    certified.server.requests.clear()
    with pytest.warns(jk.JudgekitWarning, match="joined the set"):
        result = jk.certify(golden, judge)["quality"]
    cases = 60 + 20 * (weeks + 1)
    assert (result.agreement.n, len(certified.server.requests)) == (cases, cases)
    assert (result.agreement.confusion[0][1], golden.settings.version) == (5 * weeks, 2)
    assert "suspended" not in " ".join(jk.check_certificate(golden, judge).problems)


def test_verdicts_of_an_edited_judge_are_refused(certified):
    outputs = as_cases(replies(30, 0, prefix="n"))
    with pytest.raises(jk.CertificateError, match="not from the certified judge"):
        jk.spot_check(certified.golden, certified.judge.edited(guidance="More."), outputs)
