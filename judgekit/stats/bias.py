"""Does something that should not matter move the judge?"""

import math
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from judgekit.stats.intervals import (
    Estimate,
    Floats,
    Groups,
    Ranks,
    around,
    group_codes,
    mean_shift,
    t_critical,
)

BiasFinding = Literal["found", "none", "unknown"]


def finding(effect: Estimate | None, margin: float) -> BiasFinding:
    """`none` takes an interval within the margin: too few cases is not an all-clear."""
    if effect is None:
        return "unknown"
    if effect.low > 0 or effect.high < 0:
        return "found"
    return "none" if -margin <= effect.low and effect.high <= margin else "unknown"


def slot_preference(first_slot_flips: int, second_slot_flips: int, pairs: int) -> Estimate | None:
    """The share of pairs that the first slot won in both orders, minus the second slot's."""
    steady = pairs - first_slot_flips - second_slot_flips
    shift = mean_shift(np.repeat([1, -1, 0], [first_slot_flips, second_slot_flips, steady]))
    return shift and shift.clip(-1, 1)


def association(
    judge: ArrayLike, human: ArrayLike, feature: ArrayLike, *, groups: Groups = None
) -> Estimate | None:
    """Levels that the judge adds per unit of the feature, among cases that people rate alike.

    None where the feature does not vary within human levels, or does so in one group only.
    Cases whose feature is not finite, such as the log of no words, are left out.
    """
    x = np.asarray(feature, dtype=float)
    known = np.isfinite(x)
    strata = np.unique(np.asarray(human)[known], return_inverse=True)[1]
    freedom = len(strata) - len(np.unique(strata)) - 1
    if freedom < 1:
        return None
    return _regress(
        _centred(np.asarray(judge, dtype=float)[known], strata),
        _centred(x[known], strata),
        group_codes(groups, len(x))[known],
        freedom,
    )


def _centred(values: Floats, strata: Ranks) -> Floats:
    means = np.bincount(strata, values) / np.bincount(strata)
    centred = values - means[strata]
    # What rounding leaves of a constant must not pass for variation.
    return np.where(np.abs(centred) > 1e-9 * np.abs(values), centred, 0)


def _regress(y: Floats, x: Floats, codes: Ranks, freedom: int) -> Estimate | None:
    """Least squares through the origin, with the variance from leaving out a group at a time."""
    spread = np.bincount(codes, x**2)
    total = spread.sum()
    if total <= spread.max() * (1 + 1e-9):
        return None
    value, leverage = np.sum(x * y) / total, spread / total
    pulls = np.bincount(codes, x * (y - value * x)) / (1 - leverage)
    observed = np.sum(pulls**2) * (len(x) - 1) / freedom
    # A judge that never missed here may still miss: add half a miss for each case of one group.
    imagined = np.sum(leverage * spread) / 2
    # When a few groups hold most of the feature's spread, only those few count as evidence.
    critical = t_critical(0.95, min(1 / np.sum(leverage**2), freedom))
    reach = critical * math.sqrt(observed + imagined) / total
    return around(value, value - reach, value + reach)
