"""Weighing signals by logistic regression, and choosing which of them to weigh at all."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from judgekit.stats.agreement import influence, kappa
from judgekit.stats.cut_points import Floats, Goal, Mask, Ranks, choose_cuts, folds_of
from judgekit.stats.intervals import design_effect, effective_size

AS_IT_IS, CUTS, CODE, WITH_CODE = "as_it_is", "cuts", "code", "with_code"
JURY, JURY_WITH_CODE = "jury", "jury_with_code"
# How often useless signals may be let in, and the standard errors by which new cuts must win.
FALSE_ALARMS, CLEAR_GAIN = 0.03, 1.8
# What the judge's own signal must add to twice the log-likelihood (Akaike's rule).
_PRICE_OF_OWN = 2
# What one useless signal adds no more often than FALSE_ALARMS.
_PRICE_OF_ONE = NormalDist().inv_cdf(1 - FALSE_ALARMS / 2) ** 2


class Weighing(NamedTuple):
    """A case's points are the sum of weight * (signal - typical), and `cuts` make them a level."""

    weights: dict[str, float]
    typical: dict[str, float]
    cuts: list[float]


@dataclass(frozen=True)
class Sample:
    """Labelled cases. A signal is NaN where it is missing, and `clusters` numbers the clusters."""

    signals: Mapping[str, Floats]
    human: Ranks
    weights: Floats
    clusters: Ranks

    def among(self, kept: Mask) -> "Sample":
        signals = {name: values[kept] for name, values in self.signals.items()}
        clusters = np.unique(self.clusters[kept], return_inverse=True)[1]
        return Sample(signals, self.human[kept], self.weights[kept], clusters)

    def points(self, weighing: Weighing) -> Floats:
        terms = (w * (self.signals[s] - weighing.typical[s]) for s, w in weighing.weights.items())
        return sum(terms, np.zeros(len(self.human)))

    def ranks(self, weighing: Weighing) -> Ranks:
        """Each case's level, or -1 where a signal is missing."""
        points = self.points(weighing)
        return np.where(np.isnan(points), -1, np.searchsorted(weighing.cuts, points, side="right"))


@dataclass(frozen=True)
class Offer:
    """The signals by their part. `level` is the judge's verdict, and `own` the best that it gives.

    `code` holds each free signal's direction, which is 1 where more is better and else -1.
    """

    level: str
    own: str
    code: Mapping[str, int]
    jury: Sequence[str] = ()

    def candidates(self) -> dict[str, list[str]]:
        """Each candidate's signals, from the simplest."""
        code, jury = list(self.code), list(self.jury)
        found = {
            CUTS: [self.own],
            CODE: code,
            WITH_CODE: code and [self.own, *code],
            JURY: jury and [self.own, *jury],
            JURY_WITH_CODE: jury and code and [self.own, *jury, *code],
        }
        return {name: signals for name, signals in found.items() if signals}


class Choice(NamedTuple):
    """Every candidate as fitted on some cases, and the name of the one that they speak for."""

    name: str
    candidates: dict[str, Weighing]

    @property
    def weighing(self) -> Weighing:
        return self.candidates[self.name]


def choose(sample: Sample, offer: Offer, goal: Goal) -> Choice:
    """Fit each candidate, and take a richer one only where it wins by more than noise."""
    from scipy.special import chdtri

    as_it_is, sample = _as_it_is(offer, goal), _usable(sample, offer)
    both = _in_both_orders(sample) if goal.is_pair else sample
    candidates, merits = {AS_IT_IS: as_it_is}, {}
    if len(np.unique(goal.graded(both.human))) < 2:
        return Choice(AS_IT_IS, candidates | dict.fromkeys(offer.candidates(), as_it_is))
    size = effective_size(sample.weights)
    for name, signals in offer.candidates().items():
        varied = [signal for signal in signals if np.ptp(both.signals[signal]) > 0]
        used = [s for s in varied if s not in offer.code or _trend(both, s) * offer.code[s] > 0]
        candidates[name], misfit, errors = _fit(both, used, size, goal)
        if name == CUTS:
            # A cluster whose cases err together tells less than its size suggests.
            size_in_clusters = size / design_effect(errors[: len(sample.human)], sample.clusters)
        extra = sum(signal != offer.own for signal in varied)
        price = _PRICE_OF_OWN * (offer.own in signals) + (extra and chdtri(extra, FALSE_ALARMS))
        if name == CUTS or set(used) - {offer.own}:
            merits[name] = -2 * size_in_clusters * misfit - price
    # A judge whose answer says nothing of the label is not worth cutting anew.
    bonus = _PRICE_OF_ONE - _PRICE_OF_OWN
    merits[AS_IT_IS] = bonus - 2 * size_in_clusters * _fit(both, [], size, goal)[1]
    best = max(merits, key=merits.__getitem__)
    # New signals have shown their worth above, whereas moved cuts always fit a little better.
    lead = CLEAR_GAIN if best == CUTS else 0
    wins = is_better(sample, sample.ranks(as_it_is), sample.ranks(candidates[best]), goal, lead)
    return Choice(best if wins else AS_IT_IS, candidates)


def choose_in_folds(sample: Sample, offer: Offer, goal: Goal) -> Iterator[tuple[Mask, Choice]]:
    """For each fold of whole clusters, its cases and the choice that was made without them."""
    return ((held, choose(sample.among(~held), offer, goal)) for held in folds_of(sample.clusters))


def could_gain(sample: Sample, offer: Offer, goal: Goal) -> bool:
    """A quick look at whether `choose` would change anything, by least squares on all the cases."""
    sample = _usable(sample, offer)
    both = _in_both_orders(sample) if goal.is_pair else sample
    if len(np.unique(graded := goal.graded(both.human))) < 2:
        return False
    code = [name for name, sign in offer.code.items() if _trend(both, name) * sign > 0]
    old, roots = sample.ranks(_as_it_is(offer, goal)), np.sqrt(both.weights)
    misfit = float(np.cov(graded, aweights=both.weights, ddof=0))
    for added, names in ((1, [offer.own]), (len(offer.code), [offer.own, *code])):
        columns = np.column_stack([both.signals[name] for name in names])
        columns = columns - np.average(columns, axis=0, weights=both.weights)
        points = columns @ np.linalg.lstsq(columns * roots[:, None], graded * roots, rcond=None)[0]
        cuts = choose_cuts(points, both.human, both.weights, goal)
        new = np.searchsorted(cuts, points[: len(old)], side="right")
        before, misfit = misfit, float(np.cov(graded - points, aweights=both.weights, ddof=0))
        explained = effective_size(sample.weights) * (before - misfit)
        is_signal = explained > (_PRICE_OF_ONE + _PRICE_OF_OWN * (added - 1)) * misfit + 1e-9
        if is_signal and is_better(sample, old, new, goal, CLEAR_GAIN):
            return True
    return False


def is_better(sample: Sample, old: Ranks, new: Ranks, goal: Goal, lead: float = 0) -> bool:
    """Whether kappa rises by `lead` standard errors, or a bar that was missed is now met."""
    (before, old_pulls), (after, new_pulls) = (
        kappa_and_pulls(sample, each, goal) for each in (old, new)
    )
    pulls, shares = new_pulls - old_pulls, sample.weights / sample.weights.sum()
    by_cluster = np.bincount(sample.clusters, shares * (pulls - shares @ pulls))
    if after - before > lead * np.sqrt(by_cluster @ by_cluster) + 1e-9:
        return True
    failures = sample.weights * (sample.human < goal.line)
    was, now = (failures @ (each >= goal.line) / (failures.sum() or 1) for each in (old, new))
    if now > goal.max_false_pass:
        return False
    if after >= goal.min_kappa:
        return bool(before < goal.min_kappa or was > goal.max_false_pass)
    # It will miss the bars either way, so only clear lenience is worth a new judge.
    return bool(after > before and was - CLEAR_GAIN * goal.margin(failures) > goal.max_false_pass)


def kappa_and_pulls(sample: Sample, ranks: Ranks, goal: Goal) -> tuple[float, Floats]:
    """Kappa, and each case's pull on it. A case without a level counts as a miss."""
    human, judge = goal.graded(sample.human), np.where(ranks < 0, goal.levels, goal.graded(ranks))
    table = np.zeros((goal.levels + 1,) * 2)
    np.add.at(table, (human, judge), sample.weights)
    if (value := kappa(table)) is None:
        return 0, np.zeros(len(human))
    by_chance = table.sum(axis=0) @ table.sum(axis=1) / table.sum() ** 2
    return value, influence(table)[human, judge] / (1 - by_chance)


def _as_it_is(offer: Offer, goal: Goal) -> Weighing:
    """The weighing that gives the judge's own level."""
    middle = (goal.levels - 1) / 2 if goal.is_pair else 0
    steps = [rank - 0.5 - middle for rank in range(1, goal.levels)]
    return Weighing({offer.level: 1}, {offer.level: 0}, steps)


def _usable(sample: Sample, offer: Offer) -> Sample:
    """The cases that have every signal, and a weight."""
    needed = [sample.signals[name] for name in (offer.own, *offer.code, *offer.jury)]
    return sample.among(~np.isnan(needed).any(axis=0) & (sample.weights > 0))


def _fit(
    sample: Sample, names: Sequence[str], size: float, goal: Goal
) -> tuple[Weighing, float, Floats]:
    """The weighing, its mean log loss, and each case's error.

    Ordered levels share one set of weights: each case is asked once per line whether it is above.
    """
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import StandardScaler

    graded, shares = goal.graded(sample.human), sample.weights / sample.weights.sum()
    lines = np.unique(graded)[1:]
    # The column of zeros lets a candidate be fitted that has no signal left.
    signals = np.column_stack([*(sample.signals[name] for name in names), np.zeros(len(graded))])
    scaler = StandardScaler().fit(signals, sample_weight=shares)
    # Large marks leave each line's own intercept all but free of the penalty on weights.
    marks = np.repeat(10 * np.eye(len(lines)), len(graded), axis=0)
    rows = np.hstack([np.tile(scaler.transform(signals), (len(lines), 1)), marks])
    above, weights = (graded >= lines[:, None]).ravel(), np.tile(shares, len(lines)) / len(lines)
    model = LogisticRegression(solver="newton-cholesky", fit_intercept=False)
    chances = model.fit(rows, above, sample_weight=weights * size).predict_proba(rows)[:, 1]
    misfit = -weights @ np.log(np.maximum(np.where(above, chances, 1 - chances), 1e-12))
    slopes = model.coef_[0][: signals.shape[1]] / scaler.scale_
    weighing = Weighing(
        dict(zip(names, map(_readable, slopes), strict=False)),
        dict(zip(names, map(_readable, scaler.mean_ * (not goal.is_pair)), strict=False)),
        [],
    )
    cuts = choose_cuts(sample.points(weighing), sample.human, sample.weights, goal)
    errors = (above - chances).reshape(len(lines), -1).sum(axis=0)
    return weighing._replace(cuts=cuts), float(misfit), errors


def _trend(sample: Sample, signal: str) -> float:
    """Positive if the signal rises with the label. One that runs the wrong way is an accident."""
    covariances = np.cov(sample.signals[signal], sample.human, aweights=sample.weights, ddof=0)
    return float(covariances[0, 1])


def _in_both_orders(sample: Sample) -> Sample:
    """Each pair also swapped, so that the fit can favour neither side."""
    return replace(
        sample,
        signals={name: np.concatenate([each, -each]) for name, each in sample.signals.items()},
        human=np.concatenate([sample.human, 2 - sample.human]),
        weights=np.tile(sample.weights, 2),
        clusters=np.tile(sample.clusters, 2),
    )


def _readable(number: float) -> float:
    return float(f"{number:.4g}") + 0
