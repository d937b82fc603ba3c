"""The pass rate that people would give, from a judge's verdicts and some labels; and its change.

Each estimator fits one way of choosing the labelled cases. A table counts those cases by people's
fail and pass (rows) and by the judge's (columns). `others` are the judge's fails and passes on the
outputs without a label. Counts need not be whole: divide them by their design effect.
"""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from judgekit.stats.intervals import (
    DRAWS,
    Estimate,
    Floats,
    Mask,
    Ranks,
    around,
    design_effect,
    effective_size,
    from_draws,
    group_codes,
    round_up,
    share_of,
    t_critical,
)
from judgekit.stats.strata import Strata, WeightedTable, share

_IF_BAD = share([[0, 1], [0, 0]], among=[[1, 1], [0, 0]])
_IF_GOOD = share([[0, 0], [0, 1]], among=[[0, 0], [1, 1]])


def prediction_powered(labelled: ArrayLike, others: ArrayLike) -> Estimate | None:
    """For labels drawn at random from the outputs being measured (PPI++). None without labels."""
    table, rest = np.asarray(labelled, dtype=float), np.asarray(others, dtype=float)
    labels, unlabelled = table.sum(), rest.sum()
    if not labels:
        return None
    human_rate, judge_rate = table[1].sum() / labels, table[:, 1].sum() / labels
    if not unlabelled or not (table.sum(axis=0) + rest).all():
        return share_of(human_rate, labels)

    # The judge gets the weight that minimises the variance: none, if it tells us nothing.
    overall = (table[:, 1].sum() + rest[1]) / (labels + unlabelled)
    judge_variance = overall * (1 - overall)
    covariance = table[1, 1] / labels - human_rate * judge_rate
    weight = np.clip(covariance / (judge_variance * (1 + labels / unlabelled)), 0, 1)
    value = np.clip(human_rate + weight * (rest[1] / unlabelled - judge_rate), 0, 1)

    # Half a case in each cell stands for the errors that a small sample happened to miss.
    shares = (table + 0.5) / (labels + 2)
    passed, judged = np.indices((2, 2), dtype=np.float64)
    variance = _variance(passed - weight * judged, shares) / labels
    variance += weight**2 * judge_variance / unlabelled
    return share_of(value, _variance(passed, shares) / variance)


def stratified(tables: ArrayLike, sizes: ArrayLike, effect: float = 1) -> Estimate | None:
    """For labels drawn within strata of the outputs being measured. None if one has no label."""
    labels = np.asarray(tables).sum(axis=2)
    if not labels.any() or np.any(~labels.any(axis=1) & (np.asarray(sizes) > 0)):
        return None
    return WeightedTable(labels, sizes).estimate(share([0, 1]), effect)


def rogan_gladen(labelled: ArrayLike, others: ArrayLike) -> Estimate | None:
    """For other outputs than the labelled ones, assuming that the error rates carry over.

    None unless the labels show that the judge passes good cases more often than bad ones.
    """
    counts = np.array([others, *np.asarray(labelled)], dtype=float)
    if not counts.any(axis=1).all():
        return None
    random = np.random.default_rng(0)
    return _undo_errors(
        counts[:, 1] / counts.sum(axis=1), np.array([_draw_rate(c, random) for c in counts])
    )


def weighted_rogan_gladen(
    labelled: WeightedTable, others: ArrayLike, effect: float = 1
) -> Estimate | None:
    """`rogan_gladen` with error rates that are weighted, and so are uncertain together."""
    rest = np.asarray(others, dtype=float)
    if not (rest.any() and labelled.total.any(axis=1).all()):
        return None
    raw = _draw_rate(rest, np.random.default_rng(1))
    seen = np.array([rest[1] / rest.sum(), _IF_BAD(labelled.total), _IF_GOOD(labelled.total)])
    draws = (np.array([raw, _IF_BAD(each), _IF_GOOD(each)]) for each in labelled.draws(effect))
    return _undo_errors(seen, *draws)


def continuity_corrected(rate: Estimate, outputs: float) -> Estimate:
    """The interval, widened to what so few outputs allow. Wilson's is too narrow on a handful."""
    half_a_case = 0.5 / outputs
    low = share_of(max(rate.value - half_a_case, 0), outputs).low
    high = share_of(min(rate.value + half_a_case, 1), outputs).high
    return Estimate(rate.value, min(rate.low, low), max(rate.high, high))


def product(first: Estimate, second: Estimate) -> Estimate:
    """A share of a share, where the two were measured independently."""
    value = first.value * second.value
    down = math.hypot(value - first.low * second.value, value - first.value * second.low)
    up = math.hypot(first.high * second.value - value, first.high * (second.high - second.value))
    return Estimate(value, value - down, value + up).clip(0, 1)


def _undo_errors(seen: Floats, *draws: Floats) -> Estimate | None:
    """Each argument holds the judge's pass rate overall, on bad outputs and on good ones."""

    def corrected(rates: Floats) -> Floats:
        raw, if_bad, if_good = rates
        return np.asarray((raw - if_bad) / np.maximum(if_good - if_bad, 1e-9))

    if any(np.quantile(if_good - if_bad, 0.025) <= 0 for _, if_bad, if_good in draws):
        return None
    value = float(corrected(seen))
    # A value beyond 0 or 1 takes its interval back with it; clipping alone could leave no width.
    overshoot = value - min(max(value, 0), 1)
    shifted = (corrected(each) - overshoot for each in draws)
    return from_draws(value - overshoot, *shifted).clip(0, 1)


def _draw_rate(counts: Floats, random: np.random.Generator) -> Floats:
    """Pass rates that could have given these fails and passes (Jeffreys' prior)."""
    fails, passes = counts
    return random.beta(passes + 0.5, fails + 0.5, DRAWS)


def _variance(values: Floats, shares: Floats) -> float:
    return float(np.sum(shares * (values - np.sum(shares * values)) ** 2))


# The change between two releases. Variances are summed by group, so that answers to the same input
# are compared in pairs.


def rate_change(
    passed: Mask,
    is_new: Mask,
    clusters: Ranks,
    confidence: float = 0.95,
) -> Estimate:
    """The new release's pass rate minus the old one's. Each array covers the outputs of both.

    Each release gets one imagined miss, which keeps a handful of moves from being a finding.
    """
    codes = np.unique(clusters, return_inverse=True)[1]
    pulls, change, imagined, fewest = np.zeros(codes.max() + 1), 0.0, 0.0, math.inf
    for sign, rows in ((-1, ~is_new), (1, is_new)):
        rate, outputs = passed[rows].mean(), rows.sum()
        change += sign * rate
        pulls += sign * np.bincount(codes[rows], passed[rows] - rate, len(pulls)) / outputs
        count = effective_size(np.bincount(codes[rows]))
        imagined, fewest = imagined + count**-2, min(fewest, count)
    variance = pulls @ pulls * fewest / max(fewest - 1, 1) + imagined
    reach = t_critical(confidence, fewest - 1) * math.sqrt(variance)
    return Estimate(change, change - reach, change + reach).clip(-1, 1)


class ReleaseSample(NamedTuple):
    """One release's outputs, and labels for a random sample of them.

    `passed` is the judge's decision on every output. `labelled` gives the places of the outputs
    with a label, and `good` whether people passed each of those. Outputs that share a name in
    `groups`, within a release or across the two, belong together. `strata` is for the labelled
    outputs, if they were drawn within strata.
    """

    passed: ArrayLike
    labelled: ArrayLike
    good: ArrayLike
    groups: Sequence[Hashable] | None = None
    strata: Strata | None = None


class RateDifference(NamedTuple):
    """The second release's rate minus the first's.

    `labels_only` is what as many random labels would show without the judge. `more_labels`, over
    both releases, would move the interval off zero. It is None if the interval is off zero
    already, or if labelling every output would not do. There are `labels` so far.
    """

    corrected: Estimate
    labels_only: Estimate
    more_labels: int | None
    labels: int


class _Mean(NamedTuple):
    """A mean, and how far each group pulls it. The squares of the pulls sum to its variance."""

    value: float
    pulls: Floats

    def minus(self, other: "_Mean") -> "_Mean":
        return _Mean(self.value - other.value, self.pulls - other.pulls)


class _Parts(NamedTuple):
    """What one release adds to the difference."""

    labels: _Mean
    unweighted: _Mean  # as if the labels had been drawn with equal chances
    correction: _Mean  # the judge's rate on all the outputs, minus that on the labelled ones
    imagined: float  # the variance from misses that the sample happened to lack
    imagined_unweighted: float
    between_strata: float
    groups: float


def corrected_difference(first: ReleaseSample, second: ReleaseSample) -> RateDifference | None:
    """None unless each release has labels in two groups or more, and in each of its strata.

    A judge can err differently on each release, so each is corrected by its own labels.
    Random labels are joined with the judge's verdicts (PPI++). Stratified ones are weighted.
    """
    names = [_group_names(release, side) for side, release in enumerate((first, second))]
    codes = group_codes([*names[0], *names[1]], sum(map(len, names)))
    count = codes.max(initial=0) + 1
    old, new = (
        _parts(first, codes[: len(names[0])], count),
        _parts(second, codes[len(names[0]) :], count),
    )
    if old is None or new is None:
        return None
    labels, correction = new.labels.minus(old.labels), new.correction.minus(old.correction)
    groups = min(old.groups, new.groups)
    critical = t_critical(0.95, groups - 1)

    def variance(pulls: Floats, added: float) -> float:
        return float(pulls @ pulls) * groups / (groups - 1) + added

    def estimate(value: float, variance: float) -> Estimate:
        value, reach = min(max(value, -1), 1), critical * math.sqrt(variance)
        return around(value, value - reach, value + reach).clip(-1, 1)

    # The judge gets the weight that minimises the variance: none, if it tells us nothing.
    spread = correction.pulls @ correction.pulls
    best = float(-labels.pulls @ correction.pulls / spread) if spread > 1e-15 else 0
    weight = min(max(best, 0), 1)
    added = old.imagined + new.imagined + old.between_strata + new.between_strata
    with_judge = variance(labels.pulls + weight * correction.pulls, added)
    added = old.imagined_unweighted + new.imagined_unweighted
    alone = variance(new.unweighted.minus(old.unweighted).pulls, added)
    corrected = estimate(labels.value + weight * correction.value, with_judge)
    more, labelled = None, int(np.size(first.labelled) + np.size(second.labelled))
    if corrected.low <= 0 <= corrected.high:
        wanted = (corrected.value / critical) ** 2
        more = _labels_for(wanted, with_judge, alone * labelled / len(codes), labelled, len(codes))
    return RateDifference(corrected, estimate(labels.value, alone), more, labelled)


def _group_names(release: ReleaseSample, side: int) -> Sequence[Hashable]:
    if release.groups is None:
        return [(side, place) for place in range(np.size(release.passed))]
    return release.groups


def _parts(release: ReleaseSample, codes: Ranks, count: int) -> _Parts | None:
    passed, good = np.asarray(release.passed, dtype=float), np.asarray(release.good, dtype=float)
    rows = np.asarray(release.labelled, dtype=np.intp)
    strata = release.strata or Strata(np.zeros(len(rows), dtype=np.intp), np.array([len(passed)]))
    labels_in = np.bincount(strata.codes, minlength=len(strata.sizes))
    if len(set(codes[rows])) < 2 or np.any((strata.sizes > 0) & (labels_in == 0)):
        return None

    def by_group(values: Floats) -> Floats:
        return np.asarray(np.bincount(codes[rows], values, count), dtype=float)

    def one_miss(weights: Floats) -> float:
        """The variance from one imagined miss, in a group of the usual weight."""
        sums = by_group(weights)
        return float(sums @ sums / sums.sum()) ** 2

    weights = strata.weights / strata.sizes.sum()
    rate = float(weights @ good)
    of_stratum = np.bincount(strata.codes, good)[strata.codes] / labels_in[strata.codes]
    correction, between = _Mean(0, np.zeros(count)), 0.0
    if np.count_nonzero(labels_in) == 1:
        overall, sampled = passed.mean(), passed[rows].mean()
        pulls = np.bincount(codes, passed - overall, count) / len(passed)
        correction = _Mean(overall - sampled, pulls - by_group(weights * (passed[rows] - sampled)))
    else:
        # Other outputs of this release would fall into the strata in other shares.
        effect = design_effect(passed, np.unique(codes, return_inverse=True)[1])
        between = float(weights @ (of_stratum - rate) ** 2) * effect / len(passed)
    return _Parts(
        _Mean(rate, by_group(weights * (good - of_stratum))),
        _Mean(rate, by_group(np.sqrt(weights / len(rows)) * (good - rate))),
        correction,
        sum(one_miss(weights * (strata.codes == code)) for code in np.flatnonzero(labels_in)),
        one_miss(np.full(len(rows), 1 / len(rows))),
        between,
        effective_size(np.bincount(codes[rows])),
    )


def _labels_for(wanted: float, now: float, lowest: float, labels: int, outputs: int) -> int | None:
    """The further labels for a wanted variance. It is `lowest` when every output has a label."""
    if wanted <= lowest or labels >= outputs:
        return None
    left = min((wanted - lowest) / (now - lowest), 1) if now > lowest else 1
    needed = outputs / (1 + left * (outputs / labels - 1))
    return min(round_up(needed - labels), outputs - labels)
