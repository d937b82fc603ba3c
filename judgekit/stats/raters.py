"""Agreement among any number of raters who need not all have labelled the same cases."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from judgekit.stats.agreement import draw_tables
from judgekit.stats.intervals import DRAWS, Estimate, from_draws

PATTERNS_AT_ONCE = 500  # bounds the memory when many raters give many distinct patterns


def krippendorff_alpha(ratings: ArrayLike, levels: int) -> Estimate | None:
    """Krippendorff's alpha for a table of cases by raters, with -1 for a missing rating.

    None unless two cases have two ratings each, and those ratings use more than one level.
    """
    table = np.asarray(ratings, dtype=np.intp)
    if not table.size:
        return None
    votes = np.stack([(table == level).sum(axis=1) for level in range(levels)], axis=1)
    votes = votes[votes.sum(axis=1) >= 2]
    if len(votes) < 2 or np.count_nonzero(votes.sum(axis=0)) < 2:
        return None

    # Cases with the same votes are interchangeable, so the work is per pattern and not per case.
    patterns, repeats = np.unique(votes, axis=0, return_counts=True)
    pairs = _coincidences(patterns)
    total = int(votes.sum())
    value = _alpha(np.tensordot(repeats, pairs, axes=1), total)

    # As for kappa: one imagined case spread over all the cells, and random weights for the rest.
    imagined = draw_tables(np.full((levels, levels), 1 / levels**2))
    drawn = imagined + imagined.swapaxes(1, 2)
    random = np.random.default_rng([0, 1])
    for start in range(0, len(patterns), PATTERNS_AT_ONCE):
        some = slice(start, start + PATTERNS_AT_ONCE)
        weights = random.standard_gamma(repeats[some], (DRAWS, len(repeats[some])))
        drawn += np.tensordot(weights, pairs[some], axes=1)
    return from_draws(float(value), _alpha(drawn, total))


def _coincidences(votes: NDArray[np.intp]) -> NDArray[np.float64]:
    """For each case, how often two of its raters gave each pair of levels; a rating weighs 1."""
    pairs = votes[:, :, None] * (votes[:, None, :] - np.eye(votes.shape[1]))
    return np.asarray(pairs / (votes.sum(axis=1) - 1)[:, None, None])


def _alpha(pairs: NDArray[np.float64], ratings: int) -> NDArray[np.float64]:
    used = pairs.sum(axis=-1)
    cost = 1 - np.eye(pairs.shape[-1])
    observed = np.sum(pairs * cost, axis=(-2, -1))
    by_chance = np.sum(used[..., :, None] * used[..., None, :] * cost, axis=(-2, -1))
    return np.asarray(1 - (1 - 1 / ratings) * used.sum(axis=-1) * observed / by_chance)
