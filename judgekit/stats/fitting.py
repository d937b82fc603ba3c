"""Fitting a judge to labels: where to cut its score into levels, and what to weigh it with.

A cut is for the best kappa, with few failures let through. Weights come from logistic regression.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from judgekit.stats.agreement import influence, kappa, kappa_of_each
from judgekit.stats.intervals import Floats, Mask, Ranks, design_effect, effective_size

FOLDS = 10
MAX_PLACES = 200
DECIMALS = 4
# The kappa that a cut gives up for each point of failures let through beyond its aim. A price,
# not a ban: a judge with few levels may have no cut under the aim but one that fails everything.
PRICE_OF_LENIENCE = 2

AS_IT_IS, CUTS, CODE, WITH_CODE = "as_it_is", "cuts", "code", "with_code"
JURY, JURY_WITH_CODE = "jury", "jury_with_code"
# How often useless signals may be let in, and the standard errors by which new cuts must win.
FALSE_ALARMS, CLEAR_GAIN = 0.03, 1.8
# What the judge's own signal must add to twice the log-likelihood (Akaike's rule).
_PRICE_OF_OWN = 2
# What one useless signal adds no more often than FALSE_ALARMS.
_PRICE_OF_ONE = NormalDist().inv_cdf(1 - FALSE_ALARMS / 2) ** 2


@dataclass(frozen=True)
class Goal:
    """What a fit is for. `line` is the lowest rank that passes, or 0 without a pass line."""

    levels: int
    line: int = 0
    # Whether kappa is that of pass against fail.
    by_decision: bool = False
    max_false_pass: float = 1
    min_kappa: float = 0.6
    is_pair: bool = False

    def graded(self, ranks: Ranks) -> Ranks:
        """The ranks as the bars see them."""
        return (ranks >= self.line).astype(np.intp) if self.by_decision else ranks

    def margin(self, failures: Floats) -> float:
        """The standard error of a share let through at the limit, given the failures' weights."""
        variance = self.max_false_pass * (1 - self.max_false_pass)
        return float(np.sqrt(variance / max(effective_size(failures), 1)))


# Cutting one score into levels.


def best_cuts(
    scores: ArrayLike, human: ArrayLike, weights: ArrayLike, clusters: ArrayLike, goal: Goal
) -> tuple[list[float], Ranks] | None:
    """A judge's own best cuts, and each case's level under cuts that did not see its cluster.

    Only the order of the scores matters, and higher is better. A score at a cut gets the better
    level. There are none without two clusters and two human levels.
    """
    human, weights = np.asarray(human, dtype=np.intp), np.asarray(weights, dtype=float)
    clusters = np.unique(clusters, return_inverse=True)[1]
    if not clusters.any() or len(np.unique(human)) < 2:
        return None
    seen, position, ties = np.unique(
        np.asarray(scores, dtype=float), return_inverse=True, return_counts=True
    )
    middles = ties.cumsum() - ties / 2
    order, unseen = middles[position], np.empty(len(human), dtype=np.intp)
    for held in folds_of(clusters):
        cuts = choose_cuts(order[~held], human[~held], weights[~held], goal)
        unseen[held] = np.searchsorted(cuts, order[held], side="right")
    between = np.concatenate([seen[:1], (seen[1:] + seen[:-1]) / 2, seen[-1:] + 1])
    chosen = np.searchsorted(middles, choose_cuts(order, human, weights, goal))
    return list(between[chosen].tolist()), unseen


def folds_of(clusters: Ranks) -> Iterator[Mask]:
    """Deal whole clusters, which are numbered from 0, into folds. Each marks its cases."""
    folds = (np.random.default_rng(0).permutation(clusters.max() + 1) % FOLDS)[clusters]
    return (folds == fold for fold in np.unique(folds))


def choose_cuts(scores: Floats, human: Ranks, weights: Floats, goal: Goal) -> list[float]:
    """One cut fewer than the levels, none below the one before. Pairs come in both orders."""
    places = _places(np.abs(scores) if goal.is_pair else scores)
    if goal.is_pair:
        places = np.maximum(places, 10**-DECIMALS)
        places = np.concatenate([-places[::-1], places])
    below = _blurred_counts_below(places, scores, human, weights, goal.levels)
    every = np.arange(len(places))
    if goal.is_pair:
        mirrored = np.column_stack([every[::-1], every])[len(places) // 2 :]
        return list(places[mirrored[_kappas(below, mirrored).argmax()]].tolist())

    price = _price_of_lenience(places, scores, human, weights, goal)

    def merits(counts: Floats, tries: Ranks, line: int) -> Floats:
        kappas = _kappas(counts, tries)
        return kappas - price if line == goal.line else kappas

    # First each cut on its own, and then twice more each among the others.
    chosen = np.empty(goal.levels - 1, dtype=np.intp)
    for line in range(1, goal.levels):
        sides = np.column_stack([below[:, :line].sum(axis=1), below[:, line:].sum(axis=1)])
        chosen[line - 1] = merits(sides, every[:, None], line).argmax()
    # The pass line keeps its place, and the other cuts make way for it.
    fixed = max(goal.line - 1, 0)
    chosen[fixed:] = np.maximum.accumulate(chosen[fixed:])
    chosen[fixed::-1] = np.minimum.accumulate(chosen[fixed::-1])
    for line in [*range(1, goal.levels)] * 2:
        if not (goal.by_decision and line == goal.line):
            tries = np.tile(chosen, (len(places), 1))
            tries[:, line - 1] = every
            in_order = (np.diff(tries) >= 0).all(axis=1)
            chosen = tries[np.where(in_order, merits(below, tries, line), -np.inf).argmax()]
    return list(places[chosen].tolist())


def _places(scores: Floats) -> Floats:
    """Midway between neighbouring scores, and beyond both ends."""
    seen = np.unique(scores.round(DECIMALS - 1))
    between = (seen[1:] + seen[:-1]) / 2
    if len(between) > MAX_PLACES:
        between = between[np.linspace(0, len(between) - 1, MAX_PLACES).astype(int)]
    return np.concatenate([[seen[0] - 1], between, [seen[-1] + 1]]).round(DECIMALS)


def _blurred_counts_below(
    places: Floats, scores: Floats, human: Ranks, weights: Floats, levels: int
) -> Floats:
    """By place and human level, the weight below that place. A last row holds it all.

    Each score is blurred a little, or the cut would chase the one or two cases next to it.
    """
    by_level = np.eye(levels)[human] * weights[:, None]
    means = scores @ by_level / np.maximum(by_level.sum(axis=0), 1e-12)
    spread = np.sqrt(np.average((scores - means[human]) ** 2, weights=weights))
    is_stepped = len(places) <= 2 * levels + 2
    width = max(0 if is_stepped else spread * effective_size(weights) ** -0.2, 1e-9)
    rows = [(1 + np.tanh((place - scores) / width)) / 2 @ by_level for place in places]
    return np.array([*rows, by_level.sum(axis=0)])


def _kappas(below: Floats, tries: Ranks) -> Floats:
    """The kappa of each row of cuts, given as positions among the places."""
    edges = below[np.column_stack([tries, np.full(len(tries), -1)])]
    return np.nan_to_num(kappa_of_each(np.diff(edges, axis=1, prepend=0)))


def _price_of_lenience(
    places: Floats, scores: Floats, human: Ranks, weights: Floats, goal: Goal
) -> Floats:
    """The aim lies under the limit, as new failures will get through more often than these."""
    failed = human < goal.line
    if not failed.any():
        return np.zeros(len(places))
    aim = max(goal.max_false_pass - goal.margin(weights[failed]), goal.max_false_pass / 2)
    through = np.average(scores[failed] >= places[:, None], axis=1, weights=weights[failed])
    return np.asarray(PRICE_OF_LENIENCE * np.maximum(through - aim, 0))


# Weighing several signals into one score.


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
    as_it_is, sample = _as_it_is(offer, goal), _usable(sample, offer)
    both = _in_both_orders(sample) if goal.is_pair else sample
    candidates = dict.fromkeys([AS_IT_IS, *offer.candidates()], as_it_is)
    if len(np.unique(goal.graded(both.human))) < 2:
        return Choice(AS_IT_IS, candidates)
    size, merits = effective_size(sample.weights), {}
    for name, signals in offer.candidates().items():
        varied = [signal for signal in signals if np.ptp(both.signals[signal]) > 0]
        used = [s for s in varied if s not in offer.code or _trend(both, s) * offer.code[s] > 0]
        candidates[name], misfit, errors = _fit(both, used, size, goal)
        if name == CUTS:  # It comes first.
            # A cluster whose cases err together tells less than its size suggests.
            worth = size / design_effect(errors[: len(sample.human)], sample.clusters)
        if name == CUTS or set(used) - {offer.own}:
            price = _price(others=len(set(varied) - {offer.own}), with_own=offer.own in signals)
            merits[name] = -2 * worth * misfit - price
    # A judge whose answer says nothing of the label is not worth cutting anew.
    merits[AS_IT_IS] = _PRICE_OF_ONE - _PRICE_OF_OWN - 2 * worth * _fit(both, [], size, goal)[1]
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
    # Each step must explain more than its added signals would by chance, and then win clearly.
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


def _price(*, others: int, with_own: bool) -> float:
    """What the judge's own signal and some others must add to twice the log-likelihood."""
    from scipy.special import chdtri

    return (_PRICE_OF_OWN if with_own else 0) + (chdtri(others, FALSE_ALARMS) if others else 0.0)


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
        weights={name: _readable(slopes[place]) for place, name in enumerate(names)},
        # A pair's signals are one side's lead, and no lead must mean a tie.
        typical={
            name: 0.0 if goal.is_pair else _readable(scaler.mean_[place])
            for place, name in enumerate(names)
        },
        cuts=[],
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
    """With four digits for the judge's file, and never -0."""
    return float(f"{number:.4g}") + 0
