import numpy as np
import pytest

from judgekit.stats.drift import MismatchCounts, watch
from tests.stats.simulation import report

KNOWN = 10**9
CERTIFIED = MismatchCounts(1000, 100, 50)


def alarm_rate(labels, size, weeks, *, before=0.1, after=0.1, lenient=0.5, criteria=1, runs=2000):
    """`before` and `after` are mismatch rates; half the baseline's mismatches are lenient."""
    random = np.random.default_rng(0)

    def tallies(checked, rate, share, count):
        mismatches = random.binomial(checked, rate, count)
        both = zip(mismatches, random.binomial(mismatches, share), strict=True)
        return [MismatchCounts(checked, *counts) for counts in both]

    drifts = [
        watch(baseline, tallies(size, after, lenient, weeks), criteria=criteria)
        for baseline in tallies(labels, before, 0.5, runs * criteria)
    ]
    alarms = np.reshape([drift.alarm_at is not None for drift in drifts], (runs, criteria))
    what = f"{labels} labels, {weeks} samples of {size}, mismatches {before} to {after}"
    return report(f"{what}, {lenient} lenient, {criteria} criteria", alarms.any(axis=1).mean())


@pytest.mark.slow
@pytest.mark.parametrize("rate", [0.1, 0.2])
@pytest.mark.parametrize("size", [20, 10])
@pytest.mark.parametrize("labels", [KNOWN, 100, 50])
def test_false_suspensions_in_a_quarter(labels, size, rate):
    assert alarm_rate(labels, size, 13, before=rate, after=rate) < 0.1


@pytest.mark.slow
def test_criteria_share_the_false_alarms():
    assert alarm_rate(KNOWN, 20, 13, criteria=4, runs=1000) < 0.1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("labels", "size", "in_a_month", "in_a_quarter"),
    [
        (KNOWN, 20, 0.8, 0.99),
        (100, 20, 0.5, 0.8),
        (50, 20, 0.3, 0.55),
        (KNOWN, 10, 0.5, 0.95),
        (100, 10, 0.3, 0.75),
        (50, 10, 0.2, 0.5),
    ],
)
def test_a_fall_to_75_percent_is_caught(labels, size, in_a_month, in_a_quarter):
    assert alarm_rate(labels, size, 4, after=0.25, runs=1000) >= in_a_month
    assert alarm_rate(labels, size, 13, after=0.25, runs=1000) >= in_a_quarter


@pytest.mark.slow
def test_leniency_is_caught_while_agreement_holds():
    assert alarm_rate(KNOWN, 20, 13, lenient=1, runs=1000) >= 0.5


@pytest.mark.parametrize(
    ("lenient", "cause"), [(0, "agreement"), (4, "agreement"), (9, "leniency")]
)
def test_the_first_crossing_is_the_alarm_and_it_stays(lenient, cause):
    drift = watch(
        CERTIFIED,
        [
            MismatchCounts(20, 2, 1),
            MismatchCounts(20, 9, lenient),
            *[MismatchCounts(20, 0, 0)] * 10,
        ],
    )
    assert (drift.alarm_at, drift.cause) == (1, cause)
    assert drift.disagreement[0] < 1 <= drift.disagreement[1]
    assert drift.disagreement[-1] < 1


def test_good_weeks_do_not_hide_a_later_fall():
    assert (
        watch(CERTIFIED, [MismatchCounts(20, 1, 0)] * 30 + [MismatchCounts(20, 9, 4)]).alarm_at
        == 30
    )


def test_later_samples_do_not_rewrite_earlier_evidence():
    samples = [MismatchCounts(20, 4, 3), MismatchCounts(10, 1, 0), MismatchCounts(20, 6, 6)]
    assert watch(CERTIFIED, samples).leniency[:2] == watch(CERTIFIED, samples[:2]).leniency


def test_a_judge_that_improves_gives_no_evidence():
    assert watch(CERTIFIED, [MismatchCounts(20, 0, 0)] * 13) == ([0] * 13, [0] * 13, None, None)


def test_a_flawless_calibration_survives_a_mismatch():
    assert watch(MismatchCounts(100, 0, 0), [MismatchCounts(20, 2, 2)]).alarm_at is None
