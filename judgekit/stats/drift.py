"""Evidence, gathered over weekly spot checks, that a judge is no longer the one certified."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import Literal, NamedTuple

import numpy as np

from judgekit.stats.intervals import Floats

# The chance that one stretch of weeks crosses the line by luck. A quarter holds many stretches:
# simulation sets these so that both alarms together suspend under 10% of sound judges in it.
DISAGREEMENT_RISK = 0.0025
LENIENCY_RISK = 0.001


class MismatchCounts(NamedTuple):
    """`lenient` counts the mismatches in which the judge gave the higher level."""

    checked: float
    mismatches: float
    lenient: float


class Drift(NamedTuple):
    """The evidence after each sample, where 1.0 is the alarm line.

    `alarm_at` is the index of the first sample to reach the line. Later ones do not clear it.
    """

    disagreement: list[float]
    leniency: list[float]
    alarm_at: int | None
    cause: Literal["agreement", "leniency"] | None


def watch(
    baseline: MismatchCounts, samples: Sequence[MismatchCounts], *, criteria: int = 1
) -> Drift:
    """Weigh the samples, oldest first, against the counts of the calibration.

    `criteria` is the number watched at once, which share the allowance for false alarms.
    """
    checked, mismatches, lenient = np.array([baseline, *samples], dtype=float).T
    watched = max(criteria, 1)
    disagreement = (_evidence(mismatches, checked) / _line(DISAGREEMENT_RISK / watched)).tolist()
    leniency = (_evidence(lenient, checked) / _line(LENIENCY_RISK / watched)).tolist()
    for week, (apart, softer) in enumerate(zip(disagreement, leniency, strict=True)):
        if max(apart, softer) >= 1:
            return Drift(
                disagreement, leniency, week, "leniency" if softer > apart else "agreement"
            )
    return Drift(disagreement, leniency, None, None)


def _line(risk: float) -> float:
    return NormalDist().inv_cdf(risk) ** 2 / 2


def _evidence(errors: Floats, checked: Floats) -> Floats:
    """After each week, the log likelihood ratio for the likeliest moment that errors rose.

    Like a CUSUM it looks for the worst recent stretch. Unlike one, it compares that stretch with
    the counts before it and not with a fixed rate, so a thin baseline is weak evidence.
    """
    # Half an error in the baseline: a clean calibration does not prove that the judge never errs.
    errors, checked = errors.cumsum() + 0.5, checked.cumsum() + 1
    # Rows are the week we stand in, columns the last week before the rise.
    all_errors, all_checked = errors[1:, None], checked[1:, None]
    new_errors = np.maximum(all_errors - errors, 0)
    new_checked = np.maximum(all_checked - checked, 0)
    apart = _likelihood(errors, checked) + _likelihood(new_errors, new_checked)
    ratio = apart - _likelihood(all_errors, all_checked)
    rose = new_errors * checked > errors * new_checked
    return np.asarray(np.max(ratio, axis=1, where=rose, initial=0))


def _likelihood(errors: Floats, checked: Floats) -> Floats:
    """The log likelihood of the counts at their own rate."""
    rate = np.clip(errors / np.maximum(checked, 1), 1e-15, 1 - 1e-15)
    return np.asarray(errors * np.log(rate) + (checked - errors) * np.log1p(-rate))
