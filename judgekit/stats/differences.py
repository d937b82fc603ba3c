"""The difference that people would find between two releases' pass rates.

A judge can err differently on each release, so each is corrected by its own labels. The variance
is summed by group, and so answers to the same input are compared in pairs.
"""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from judgekit.stats.intervals import (
    Estimate,
    around,
    design_effect,
    effective_groups,
    group_codes,
    round_up,
    t_critical,
)
from judgekit.stats.strata import Array, Strata


class Release(NamedTuple):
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
    already, or if labelling every output would not do.
    """

    corrected: Estimate
    labels_only: Estimate
    more_labels: int | None


class _Mean(NamedTuple):
    """A mean, and how far each group pulls it. The squares of the pulls sum to its variance."""

    value: float
    pulls: Array


class _Parts(NamedTuple):
    """What one release adds to the difference."""

    labels: _Mean
    unweighted: _Mean  # as if the labels had been drawn with equal chances
    correction: _Mean  # the judge's rate on all the outputs, minus that on the labelled ones
    imagined: float  # the variance from misses that the sample happened to lack
    imagined_unweighted: float
    between_strata: float
    groups: float


def corrected_difference(first: Release, second: Release) -> RateDifference | None:
    """None unless each release has labels in two groups or more, and in each of its strata.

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
    labels, unweighted, correction = (
        _Mean(after.value - before.value, after.pulls - before.pulls)
        for before, after in zip(old[:3], new[:3], strict=True)
    )
    groups = min(old.groups, new.groups)
    critical = t_critical(0.95, groups - 1)

    def variance(pulls: Array, added: float) -> float:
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
    alone = variance(unweighted.pulls, old.imagined_unweighted + new.imagined_unweighted)
    corrected = estimate(labels.value + weight * correction.value, with_judge)
    more = None
    if corrected.low <= 0 <= corrected.high:
        labelled = int(np.size(first.labelled) + np.size(second.labelled))
        wanted = (corrected.value / critical) ** 2
        more = _labels_for(wanted, with_judge, alone * labelled / len(codes), labelled, len(codes))
    return RateDifference(corrected, estimate(labels.value, alone), more)


def _group_names(release: Release, side: int) -> Sequence[Hashable]:
    if release.groups is None:
        return [(side, place) for place in range(np.size(release.passed))]
    return release.groups


def _parts(release: Release, codes: NDArray[np.intp], count: int) -> _Parts | None:
    passed, good = np.asarray(release.passed, dtype=float), np.asarray(release.good, dtype=float)
    rows = np.asarray(release.labelled, dtype=np.intp)
    strata = release.strata or Strata(np.zeros(len(rows), dtype=np.intp), np.array([len(passed)]))
    labels_in = np.bincount(strata.codes, minlength=len(strata.sizes))
    if len(set(codes[rows])) < 2 or np.any((strata.sizes > 0) & (labels_in == 0)):
        return None

    def by_group(values: Array) -> Array:
        return np.asarray(np.bincount(codes[rows], values, count), dtype=float)

    def one_miss(weights: Array) -> float:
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
        effective_groups(codes[rows]),
    )


def _labels_for(wanted: float, now: float, lowest: float, labels: int, outputs: int) -> int | None:
    """The further labels for a wanted variance. It is `lowest` when every output has a label."""
    if wanted <= lowest or labels >= outputs:
        return None
    left = min((wanted - lowest) / (now - lowest), 1) if now > lowest else 1
    needed = outputs / (1 + left * (outputs / labels - 1))
    return min(round_up(needed - labels), outputs - labels)
