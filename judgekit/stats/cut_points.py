"""Where to cut a score into levels: for the best kappa, with few failures let through."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from judgekit.stats.agreement import kappa_of_each
from judgekit.stats.intervals import effective_size

Floats = NDArray[np.float64]
Ranks = NDArray[np.intp]
Mask = NDArray[np.bool_]

FOLDS = 10
MAX_PLACES = 200
DECIMALS = 4
# The kappa that a cut gives up for each point of failures let through beyond its aim. A price,
# not a ban: a judge with few levels may have no cut under the aim but one that fails everything.
PRICE_OF_LENIENCE = 2


@dataclass(frozen=True)
class Goal:
    """What a fit is for. `line` is the lowest rank that passes, or 0 without a pass line."""

    levels: int
    line: int = 0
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
    chosen = np.empty(goal.levels - 1, dtype=np.intp)
    for line in range(1, goal.levels):
        sides = np.column_stack([below[:, :line].sum(axis=1), below[:, line:].sum(axis=1)])
        chosen[line - 1] = (_kappas(sides, every[:, None]) - price * (line == goal.line)).argmax()
    # The pass line keeps its place, and the other cuts make way for it.
    fixed = max(goal.line - 1, 0)
    chosen[fixed:] = np.maximum.accumulate(chosen[fixed:])
    chosen[fixed::-1] = np.minimum.accumulate(chosen[fixed::-1])
    for line in [*range(1, goal.levels)] * 2:
        if not (goal.by_decision and line == goal.line):
            tries = np.tile(chosen, (len(places), 1))
            tries[:, line - 1] = every
            merit = _kappas(below, tries) - price * (line == goal.line)
            chosen = tries[np.where((np.diff(tries) >= 0).all(axis=1), merit, -np.inf).argmax()]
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
