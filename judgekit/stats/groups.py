"""Numbering groups of cases, and measuring how much less they tell than independent cases."""

from collections.abc import Collection, Hashable, Sequence
from statistics import NormalDist
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from judgekit.stats.significance import t_critical

Groups: TypeAlias = Collection[Hashable] | None

# Groups count as copies until the data show otherwise. This is the weight of that presumption,
# in squared misses; it keeps a set with no or few misses from passing as independent.
PRESUMED_ALIKE = 0.5


def group_codes(groups: Groups, cases: int) -> NDArray[np.intp]:
    """Number the groups from 0, in order of appearance. Without groups, each case is its own."""
    if groups is None:
        return np.arange(cases)
    if len(groups) != cases:
        raise ValueError(f"Got {len(groups)} group names for {cases} cases.")
    codes: dict[Hashable, int] = {}
    return np.array([codes.setdefault(name, len(codes)) for name in groups], dtype=np.intp)


def linked(*keys: Sequence[Hashable]) -> NDArray[np.intp]:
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


def effective_size(weights: NDArray[np.float64]) -> float:
    """How many cases of equal weight would tell as much (Kish)."""
    return float(weights.sum() ** 2 / (weights**2).sum()) if weights.any() else 0


def effective_groups(codes: NDArray[np.intp]) -> float:
    """The number of groups, lowered when a few large ones hold most of the cases (Kish)."""
    return len(codes) ** 2 / float(np.sum(np.bincount(codes) ** 2))


def design_effect(values: NDArray[np.float64], codes: NDArray[np.intp]) -> float:
    """How many of these cases are worth one independent case, for estimating their mean.

    It lies between 1 (the groups do not matter) and the typical group's size (they are copies).
    """
    count = effective_groups(codes)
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
