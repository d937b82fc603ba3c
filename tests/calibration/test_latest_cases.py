"""A large set of older cases cannot outvote the spot check that suspended a judge."""

import pytest

import judgekit as jk
from tests.judges import as_cases, labelled_set, replies, scripted, truth, wrong_on
from tests.support import write_lines

pytestmark = pytest.mark.filterwarnings("ignore:The certificate was suspended")


def suspended_by(checked, wrong):
    golden = labelled_set(replies(200, 100))
    judge = wrong_on(checked, wrong)
    jk.certify(golden, judge)
    check = jk.spot_check(golden, judge, as_cases(checked))
    for case in check.sample.cases:
        check.sample.add_label(case.id, "quality", truth(case.output), rater="first")
    assert check.reveal().alarms.raised
    return golden, judge


@pytest.mark.parametrize(
    ("good", "wrong", "problem"),
    [
        (6, range(6, 20), "agrees with only 30% (15% to 52%) of the labels"),
        (15, range(15, 20), "lets 100% (57% to 100%) of the failures through"),
    ],
)
def test_calibrating_again_does_not_clear_a_judge_that_still_fails_today(good, wrong, problem):
    golden, judge = suspended_by(replies(good, 20 - good, prefix="n"), {f"n{i}" for i in wrong})
    found = jk.certify(golden, judge)["quality"]
    assert found.agreement.false_pass.value < 0.2
    [reason] = found.grade.reasons
    assert problem in reason.problem
    assert not jk.check_certificate(golden.reload(), judge).valid


def test_a_mended_judge_is_cleared():
    golden, _ = suspended_by(replies(6, 14, prefix="n"), {f"n{i}" for i in range(6, 20)})
    jk.certify(golden, scripted({}))
    assert jk.check_certificate(golden.reload(), scripted({})).valid


def test_later_labels_clear_a_judge_whose_check_was_bad_luck():
    golden, judge = suspended_by(replies(15, 5, prefix="n"), {f"n{i}" for i in range(15, 20)})
    jk.certify(golden, judge)
    write_lines("today.jsonl", replies(30, 20, prefix="t"))
    golden = jk.import_cases("today.jsonl", golden.path).golden
    for case in golden.cases[-50:]:
        golden.add_label(case.id, "quality", truth(case.output), rater="first")
    jk.certify(golden, judge)
    assert jk.check_certificate(golden, judge).valid
