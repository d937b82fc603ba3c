"""Renewing an expired or suspended certificate takes fresh evidence."""

import shutil
from datetime import date, timedelta

import pytest

import judgekit as jk
from tests.judges import (
    add_cases,
    as_cases,
    calibrated,
    codes,
    days_later,
    edit_json,
    labelled_set,
    replies,
    scripted,
    truth,
    wrong_on,
)

pytestmark = pytest.mark.filterwarnings("ignore:The certificate (was suspended|has expired)")


def suspend(golden, judge, checked, level_of=lambda output: "fail"):
    check = jk.spot_check(golden, judge, as_cases(checked), size=len(checked))
    for case in check.sample.cases:
        check.sample.add_label(case.id, "quality", level_of(case.output), rater="first")
    assert check.reveal().alarms.raised


@pytest.fixture(params=["aged", "backdated", "suspended"])
def calls_due(request, certified):
    """Spoils the certificate, and gives the number of cases that its renewal must ask about."""
    if request.param == "backdated":
        edit_json(certified.certificate, date=str(date.today() - timedelta(100)))
    if request.param == "suspended":
        suspend(certified.golden, certified.judge, replies(20, 0, prefix="n"))
    certified.server.requests.clear()
    with days_later(100 * (request.param == "aged")):
        yield 80 if request.param == "suspended" else 60


def test_a_renewal_asks_afresh_as_planned_and_goes_on_after_a_cap(cli, certified, calls_due):
    def calibrate(*options):
        arguments = "golden/replies", "chat", "--no-report", "--no-probes", "--json"
        return cli("calibrate", *arguments, *options)

    def files():
        return {f: f.read_bytes() for f in certified.golden.path.rglob("*") if f.is_file()}

    before = files()
    assert calibrate("--dry-run").json["calls"] == calls_due
    assert (files(), certified.server.requests) == (before, [])
    assert calibrate("--max-calls", 45).code == 3
    assert calibrate("--dry-run").json["calls"] == calls_due - 45
    assert calibrate("--max-calls", 45).json["criteria"]["quality"]["n"] == calls_due
    assert len(certified.server.requests) == calls_due
    golden = certified.golden.reload()
    assert golden.settings.version == (2 if calls_due == 80 else 1)
    assert jk.check_certificate(golden, certified.judge).codes() == ["low_grade"]
    assert calibrate("--dry-run").json["calls"] == 0


@pytest.mark.parametrize("when", ["certified before", "made after", "renamed"])
@pytest.mark.slow
def test_a_suspension_follows_the_fingerprint(certified, when):
    golden, judge = certified.golden, certified.judge
    copy = jk.Judge.open(shutil.copy(judge.path, judge.path.with_stem("copy")))
    if when == "certified before":
        jk.certify(golden, copy)
    suspend(golden, judge, replies(40, 0, prefix="w"))
    if when == "renamed":
        certified.certificate.rename(certified.certificate.with_stem("copy"))
        edit_json(certified.certificate.with_stem("copy"), judge="copy")
    assert "suspended" in jk.check_certificate(golden, copy).codes()
    assert calibrated(golden, copy).outlook == "no"

    certified.server.requests.clear()
    result = jk.certify(golden, copy)["quality"]
    assert (len(certified.server.requests), result.agreement.n) == (100, 100)
    assert jk.check_certificate(golden, copy).codes() == ["low_grade"]
    assert not jk.check_certificate(golden, judge).valid


def suspended_by(checked, wrong):
    golden, judge = labelled_set(replies(200, 100)), wrong_on(checked, {f"n{i}" for i in wrong})
    jk.certify(golden, judge)
    suspend(golden, judge, checked, truth)
    return golden, judge


@pytest.mark.parametrize(("good", "lenient", "share"), [(6, False, 0.3), (15, True, 1)])
@pytest.mark.slow
def test_older_cases_do_not_outvote_the_check_that_a_judge_failed(good, lenient, share):
    golden, judge = suspended_by(replies(good, 20 - good, prefix="n"), range(good, 20))
    found = jk.certify(golden, judge)["quality"]
    assert found.agreement.false_pass.value < 0.2
    assert codes(found) == ["worse_lately"]
    facts = found.grade.reasons[0].facts
    assert (facts["lenient"], facts["share"].value) == (lenient, pytest.approx(share))


@pytest.mark.slow
def test_a_mended_judge_is_cleared():
    golden, _ = suspended_by(replies(6, 14, prefix="n"), range(6, 20))
    assert jk.certify(golden, scripted({})).outlook == "yes"


@pytest.mark.slow
def test_later_labels_clear_a_judge_whose_check_was_bad_luck():
    golden, judge = suspended_by(replies(15, 5, prefix="n"), range(15, 20))
    jk.certify(golden, judge)
    add_cases(golden, replies(30, 20, prefix="t"), ["first"])
    assert jk.certify(golden, judge).outlook == "yes"
