"""Cut a judge's probability into levels, and choose where to cut."""

from collections.abc import Collection, Hashable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from judgekit.stats.agreement import kappa_of_each

FOLDS = 5
CANDIDATES = np.arange(1, 10_000) / 10_000  # every threshold with four decimal places


def cut(probabilities: ArrayLike, thresholds: ArrayLike) -> NDArray[np.intp]:
    """Each probability's rank: the number of thresholds that it reaches."""
    values = np.asarray(probabilities, dtype=float)
    if np.isnan(values).any():
        raise ValueError("A missing probability has no level.")
    return np.asarray(np.searchsorted(np.sort(thresholds), values, side="right"))


def fit_thresholds(
    probabilities: ArrayLike, human: ArrayLike, levels: int, weights: ArrayLike = 1
) -> list[float]:
    """The thresholds with the highest plain kappa; even steps if people used under two levels."""
    ranks = np.asarray(human, dtype=np.intp)
    weights = np.broadcast_to(weights, ranks.shape)
    if len(np.unique(ranks[weights > 0])) < 2:
        return [round(step / levels, 4) for step in range(1, levels)]
    counts = np.zeros((len(CANDIDATES) + 1, levels))
    np.add.at(counts, (cut(probabilities, CANDIDATES), ranks), weights)
    # below[c, level]: cases of that human level under candidate c. The last row holds them all.
    below = counts.cumsum(axis=0)

    # Kappa is a ratio, but "beat this kappa" is a sum over cases, which can be maximised exactly.
    # Raising the kappa to beat until nothing does ends at the best one (Dinkelbach's method).
    best = _cuts_to_beat(0, below)
    while True:
        reached = _kappa_at(best, below)
        rival = _cuts_to_beat(reached, below)
        if _kappa_at(rival, below) <= reached:
            return [float(CANDIDATES[index]) for index in _centred_in_gaps(best, below)]
        best = rival


def out_of_fold(
    probabilities: ArrayLike,
    human: ArrayLike,
    levels: int,
    *,
    groups: Collection[Hashable],
    weights: ArrayLike = 1,
) -> NDArray[np.intp]:
    """Each case's level under thresholds that were fitted without its group."""
    names = sorted(set(groups), key=lambda name: (str(name), isinstance(name, str)))
    if len(names) < 2:
        raise ValueError("Checking thresholds on unseen cases takes at least 2 groups.")
    dealt = np.random.default_rng(0).permutation(len(names)) % FOLDS
    fold_of_group = dict(zip(names, dealt, strict=True))
    fold_of_case = np.array([fold_of_group[name] for name in groups])

    values, ranks = np.asarray(probabilities, dtype=float), np.asarray(human, dtype=np.intp)
    weights = np.broadcast_to(weights, ranks.shape)
    verdicts = np.empty(len(values), dtype=np.intp)
    for fold in np.unique(dealt):
        held = fold_of_case == fold
        fitted = fit_thresholds(values[~held], ranks[~held], levels, weights[~held])
        verdicts[held] = cut(values[held], fitted)
    return verdicts


def _cuts_to_beat(target: float, below: NDArray[np.float64]) -> list[int]:
    """The ascending candidates that maximise agreement - (1 - target) · chance agreement."""
    shares = below[-1] / below[-1].sum()
    gain = below[:-1] - (1 - target) * np.outer(below[:-1].sum(axis=1), shares)
    # totals[i][c]: the most that cuts 0 to i can gain, when cut i is at candidate c.
    totals = []
    earlier = np.zeros(len(gain))
    for level in range(len(shares) - 1):
        totals.append(earlier + gain[:, level] - gain[:, level + 1])
        earlier = np.concatenate([[-np.inf], np.maximum.accumulate(totals[-1])[:-1]])
    cuts = [len(gain)]
    for total in reversed(totals):
        cuts.insert(0, int(total[: cuts[0]].argmax()))
    return cuts[:-1]


def _kappa_at(cuts: list[int], below: NDArray[np.float64]) -> float:
    return float(kappa_of_each(np.diff(below[[*cuts, -1]], axis=0, prepend=0).T))


def _centred_in_gaps(cuts: list[int], below: NDArray[np.float64]) -> list[int]:
    """Spread the cuts over the empty stretches they lie in, so that none hugs a labelled case."""
    cases_below = below[:-1].sum(axis=1)
    centred = []
    for cases, sharing in zip(*np.unique(cases_below[cuts], return_counts=True), strict=True):
        gap = np.flatnonzero(cases_below == cases)
        centred += [int(gap[len(gap) * (place + 1) // (sharing + 1)]) for place in range(sharing)]
    return centred
