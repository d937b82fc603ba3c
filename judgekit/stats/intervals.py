"""A figure with its interval, and the intervals for shares and for paired differences."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from judgekit.stats.groups import Groups, design_effect, group_codes
from judgekit.stats.significance import t_critical

DRAWS = 4000
MOST_LABELS = 10_000  # nobody labels more than this to settle one bar


class Estimate(NamedTuple):
    """A figure, and the interval that the truth is likely to lie in."""

    value: float
    low: float
    high: float

    def clip(self, lowest: float, highest: float) -> "Estimate":
        """The estimate kept between `lowest` and `highest`, as a share is between 0 and 1."""
        return Estimate(*(float(min(max(number, lowest), highest)) for number in self))


def around(value: float, low: float, high: float) -> Estimate:
    """An estimate in plain floats, its interval stretched if need be to hold the value."""
    return Estimate(float(value), float(min(low, value)), float(max(high, value)))


def from_draws(value: float, *draws: NDArray[np.float64]) -> Estimate:
    """An interval that holds the middle 95% of each set of simulated values that are defined."""
    defined = (each[np.isfinite(each)] for each in draws)
    ends = [np.quantile(each, [0.025, 0.975]) for each in defined if len(each)]
    return around(value, np.min(ends), np.max(ends))


def share_of(share: float, cases: float) -> Estimate:
    """Wilson's interval around a share of some cases. It stays sound near 0 and 1."""
    pull = NormalDist().inv_cdf(0.975) ** 2 / cases
    centre = (share + pull / 2) / (1 + pull)
    reach = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return around(share, centre - reach, centre + reach).clip(0, 1)


def wilson(successes: float, total: float) -> Estimate | None:
    """The share of successes among independent cases."""
    return share_of(successes / total, total) if total > 0 else None


def proportion(hits: ArrayLike, *, groups: Groups = None) -> Estimate | None:
    """The share of true values. Grouped cases count for what they are worth as independent ones."""
    values = np.asarray(hits, dtype=bool).astype(float)
    if not len(values):
        return None
    return share_of(values.mean(), effective_cases(values, groups))


def mean_shift(
    differences: ArrayLike, *, groups: Groups = None, confidence: float = 0.95
) -> Estimate | None:
    """The mean of paired differences in levels. None with fewer than two cases or groups.

    The interval adds one imagined step up and one down (Bonett and Price), so that it keeps a
    width when nothing moved, and a handful of moves in one direction is not yet a finding.
    """
    values = np.asarray(differences, dtype=float)
    if len(values) < 2 or (cases := effective_cases(values, groups)) <= 1:
        return None
    moves = np.abs(values[values != 0])
    step = max(moves.min(), 1) if len(moves) else 1
    padded = cases + 2
    centre = values.mean() * cases / padded
    variance = (np.mean(values**2) * cases + 2 * step**2) / padded - centre**2
    reach = t_critical(confidence, cases - 1) * math.sqrt(variance / padded)
    return around(values.mean(), centre - reach, centre + reach)


def effective_cases(values: NDArray[np.float64], groups: Groups) -> float:
    """How many independent cases would tell as much about the mean as these do."""
    if groups is None:
        return len(values)
    return len(values) / design_effect(values, group_codes(groups, len(values)))


def labels_to_decide(estimate: Estimate | None, bar: float, n: int) -> int | None:
    """Roughly how many cases beyond these `n` would move the interval clear of the bar.

    None if it is clear already, or if the value is too near the bar for any practical number.
    """
    if estimate is None or n <= 0 or not estimate.low < bar < estimate.high:
        return None
    gap = abs(estimate.value - bar)
    reach = (
        estimate.value - estimate.low if bar < estimate.value else estimate.high - estimate.value
    )
    # An interval narrows with the square root of the cases.
    if n * reach**2 > (n + MOST_LABELS) * gap**2:
        return None
    return round_up(n * (reach / gap) ** 2 - n)


def round_up(labels: float) -> int:
    """A number of labels, no more exact than an estimate can be."""
    unit = 10 if labels < 200 else 50 if labels < 1000 else 500
    return unit * max(math.ceil(round(labels / unit, 6)), 1)
