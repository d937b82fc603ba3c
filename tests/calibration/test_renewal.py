"""Renewing a certificate asks afresh, as its dry run says, and goes on where a cap stopped it."""

from datetime import UTC, date, datetime, timedelta

import pytest
import time_machine

import judgekit as jk
from tests.judges import as_cases, edit_json, replies


@pytest.fixture(params=["aged", "backdated", "suspended"])
def calls_due(request, certified):
    """Spoils the certificate, and gives the number of cases that its renewal must ask about."""
    golden, days = certified.golden, 100 * (request.param == "aged")
    if request.param == "backdated":
        edit_json(certified.certificate, date=str(date.today() - timedelta(100)))
    if request.param == "suspended":
        check = jk.spot_check(golden, certified.judge, as_cases(replies(20, 0, prefix="n")))
        for case in check.sample.cases:
            check.sample.add_label(case.id, "quality", "fail", rater="first")
        assert check.reveal().alarms.raised
    certified.server.requests.clear()
    with time_machine.travel(datetime.now(UTC) + timedelta(days, seconds=1)):
        yield 80 if request.param == "suspended" else 60


def calibrate(cli, *options):
    return cli("calibrate", "golden/replies", "chat", "--no-report", "--json", *options)


def test_a_renewal_under_a_cap_ends_and_pays_for_each_case_once(cli, certified, calls_due):
    assert calibrate(cli, "--max-calls", 45).code == 3
    assert calibrate(cli, "--dry-run").json["calls"] == calls_due - 45
    assert calibrate(cli, "--max-calls", 45).json["criteria"]["quality"]["n"] == calls_due
    assert len(certified.server.requests) == calls_due
    golden = certified.golden.reload()
    assert golden.settings.version == (2 if calls_due == 80 else 1)
    causes = jk.check_certificate(golden, certified.judge).causes()
    assert not {"expired", "suspended"} & set(causes)
    assert calibrate(cli, "--dry-run").json["calls"] == 0


def test_a_dry_run_plans_the_renewal_and_changes_nothing(cli, certified, calls_due):
    def files():
        return {f: f.read_bytes() for f in certified.golden.path.rglob("*") if f.is_file()}

    before = files()
    planned = calibrate(cli, "--dry-run", "--probes").json["calls"]
    assert (files(), certified.server.requests) == (before, [])
    calibrate(cli, "--probes")
    assert planned == len(certified.server.requests) > calls_due
