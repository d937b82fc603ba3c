"""A figure with its interval, what grouped cases are worth, and which slices stand out.

Nothing here imports scikit-learn or scipy.stats, each of which takes a second to load.
"""

import math
from collections.abc import Collection, Hashable, Mapping, Sequence
from statistics import NormalDist
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats: TypeAlias = NDArray[np.float64]
Ranks: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
# A name for each case, which is equal for cases that are not independent.
Groups: TypeAlias = Collection[Hashable] | None

ALPHA = 0.05  # how often an interval may miss the truth, or a test raise a false alarm
DRAWS = 4000
MOST_LABELS = 10_000  # nobody labels more than this to settle one bar
# Groups count as copies until the data show otherwise. This is the weight of that presumption,
# in squared misses; it keeps a set with no or few misses from passing as independent.
PRESUMED_ALIKE = 0.5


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


def alpha_for(looks: int) -> float:
    """How often an interval may miss the truth, at this look at the same labels.

    Dividing by the looks would do for the best of several. But one who tries until it is lucky
    has had each earlier look's chance as well, so the second look already pays for ten.
    """
    return ALPHA / max(looks, 10) if looks > 1 else ALPHA


def draws_for(alpha: float) -> int:
    """A wider interval needs more simulated values to find its ends."""
    return DRAWS if alpha >= ALPHA / 5 else 4 * DRAWS


def from_draws(value: float, *draws: Floats, alpha: float = ALPHA) -> Estimate:
    """An interval that holds the middle of each set of simulated values that are defined."""
    defined = (each[np.isfinite(each)] for each in draws)
    ends = [np.quantile(each, [alpha / 2, 1 - alpha / 2]) for each in defined if len(each)]
    return around(value, np.min(ends), np.max(ends))


def share_of(share: float, cases: float, alpha: float = ALPHA) -> Estimate:
    """Wilson's interval around a share of some cases. It stays sound near 0 and 1."""
    pull = NormalDist().inv_cdf(1 - alpha / 2) ** 2 / cases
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


def effective_cases(values: Floats, groups: Groups) -> float:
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


def group_codes(groups: Groups, cases: int) -> Ranks:
    """Number the groups from 0, in order of appearance. Without groups, each case is its own."""
    if groups is None:
        return np.arange(cases)
    if len(groups) != cases:
        raise ValueError(f"Got {len(groups)} group names for {cases} cases.")
    codes: dict[Hashable, int] = {}
    return np.array([codes.setdefault(name, len(codes)) for name in groups], dtype=np.intp)


def linked(*keys: Sequence[Hashable]) -> Ranks:
    """Number the groups that chains of shared keys make. Each argument has one key per case.

    The key None joins nothing.
    """
    from scipy.sparse import coo_matrix, csgraph

    cases = len(keys[0])
    # Each case is linked to the first one that has its key.
    first: dict[Hashable, int] = {}
    ends = [
        case if key is None else first.setdefault((column, key), case)
        for column, values in enumerate(keys)
        for case, key in enumerate(values)
    ]
    starts = np.tile(np.arange(cases), len(keys))
    links = coo_matrix((np.ones(len(ends)), (starts, ends)), shape=(cases, cases))
    return np.asarray(csgraph.connected_components(links, directed=False)[1], dtype=np.intp)


def effective_size(weights: Floats | Ranks) -> float:
    """How many cases of equal weight would tell as much (Kish)."""
    return float(weights.sum() ** 2 / (weights**2).sum()) if weights.any() else 0


def design_effect(values: Floats, codes: Ranks) -> float:
    """How many of these cases are worth one independent case, for estimating their mean.

    It lies between 1 (the groups do not matter) and the typical group's size (they are copies).
    """
    count = effective_size(np.bincount(codes))
    size = len(codes) / count
    if size == 1 or count == 1:
        return size
    residuals = values - values.mean()
    between = np.sum(np.bincount(codes, residuals) ** 2) * count / (count - 1)
    effect = (between + PRESUMED_ALIKE * size) / (np.sum(residuals**2) + PRESUMED_ALIKE)
    # Few groups measure that effect badly, so widen as a t interval would (Korn and Graubard).
    effect *= (t_critical(0.95, count - 1) / NormalDist().inv_cdf(0.975)) ** 2
    # Rounding drops the last bits, which depend on the order of the cases.
    return round(float(np.clip(effect, 1, size)), 8)


def holm(p_values: Mapping[str, float]) -> set[str]:
    """The tests that stay significant when all of them share one 5% chance of a false alarm."""
    significant: set[str] = set()
    for name in sorted(p_values, key=p_values.__getitem__):
        if p_values[name] * (len(p_values) - len(significant)) > ALPHA:
            break
        significant.add(name)
    return significant


def t_critical(confidence: float, freedom: float) -> float:
    """How many standard errors a two-sided interval reaches to each side."""
    from scipy.special import stdtrit

    return float(stdtrit(max(round(freedom), 1), (1 + confidence) / 2))


def fisher_higher(hits: int, count: int, other_hits: int, other_count: int) -> float:
    """The chance that the first side gets this many of all the hits or more, if rates are equal."""
    from scipy.special import gammaln, softmax

    all_hits = hits + other_hits
    got = np.arange(max(all_hits - other_count, 0), min(count, all_hits) + 1)
    cells = np.array([got, count - got, all_hits - got, other_count - all_hits + got])
    return float(softmax(-gammaln(cells + 1).sum(axis=0))[got >= hits].sum())


class SliceRate(NamedTuple):
    """`stands_out`: the rate is higher than in the other rows, by more than chance."""

    count: int  # type: ignore[assignment]  # hides tuple.count, which nobody needs here
    hits: int
    rate: Estimate
    stands_out: bool


def slice_rates(
    hits: ArrayLike,
    slices: Mapping[str, Sequence[int]],
    *,
    groups: Groups = None,
    weights: Floats | None = None,
) -> dict[str, SliceRate]:
    """The rate of hits in each slice, which is a list of row indexes. Empty slices are left out.

    A rate with `weights` has an interval that is no narrower than without them.
    """
    values = np.asarray(hits, dtype=bool).astype(float)
    if not (len(values) and slices):
        return {}
    codes = group_codes(groups, len(values))
    all_hits, overall_effect = int(values.sum()), design_effect(values, codes)

    def effect_among(rows: Ranks) -> float:
        if groups is None:
            return 1
        return design_effect(values[rows], np.unique(codes[rows], return_inverse=True)[1])

    rates, p_values = {}, {}
    for name, indexes in slices.items():
        rows = np.unique(np.asarray(indexes, dtype=np.intp))
        if not len(rows):
            continue
        count, found, effect = len(rows), int(values[rows].sum()), effect_among(rows)
        rate = share_of(found / count, count / effect)
        if weights is not None:
            own = weights[rows]
            value, low, high = share_of(np.average(values[rows], weights=own), effective_size(own))
            rate = Estimate(value, min(low, rate.low), max(high, rate.high))
        rates[name] = SliceRate(count, found, rate, False)
        if others := len(values) - count:
            # A small slice leaves nearly the whole set, which saves a pass over it for each one.
            other_effect = overall_effect
            if count > len(values) / 10:
                other_effect = effect_among(np.delete(np.arange(len(values)), rows))
            p_values[name] = fisher_higher(
                *_discounted(found, count, effect),
                *_discounted(all_hits - found, others, other_effect),
            )
    standing_out = holm(p_values)
    return {name: rate._replace(stands_out=name in standing_out) for name, rate in rates.items()}


def _discounted(hits: int, count: int, effect: float) -> tuple[int, int]:
    """The same rate in as many whole cases as these are worth."""
    cases = max(round(count / effect), 1)
    return round(hits / count * cases), cases
