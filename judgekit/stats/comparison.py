"""Two judges on the same cases: is one better, or is the gap noise?"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from judgekit.stats.agreement import cross_table, draw_tables, influence, kappa, kappa_of_each
from judgekit.stats.groups import Groups, design_effect, group_codes
from judgekit.stats.intervals import Estimate, from_draws
from judgekit.stats.strata import Array, Strata, WeightedCases


def kappa_difference(
    human: ArrayLike,
    first: ArrayLike,
    second: ArrayLike,
    levels: int,
    *,
    groups: Groups = None,
    strata: Strata | None = None,
) -> Estimate | None:
    """The second judge's plain kappa minus the first's. None if either is undefined.

    Each draw is one table of human by first by second, so what the judges share cancels out.
    """
    truth, old, new = np.array([human, first, second], dtype=np.intp)
    if strata:
        return WeightedCases(strata, levels, truth, old, new, groups=groups).estimate(_gain)
    table = cross_table(levels, truth, old, new)
    old_table, new_table = table.sum(axis=2), table.sum(axis=1)
    old_kappa, new_kappa = kappa(old_table), kappa(new_table)
    if old_kappa is None or new_kappa is None:
        return None
    pulls = influence(new_table)[truth, new] - influence(old_table)[truth, old]
    effect = design_effect(pulls, group_codes(groups, len(truth)))
    tables = draw_tables(table / effect + _imagined_cases(levels))
    return from_draws(new_kappa - old_kappa, _gain(tables))


def _gain(tables: Array) -> Array:
    return kappa_of_each(tables.sum(axis=-2)) - kappa_of_each(tables.sum(axis=-1))


def _imagined_cases(levels: int) -> NDArray[np.float64]:
    """For each judge, one case that only it gets right, so that a few lucky ones prove nothing."""
    truth, old, new = np.indices((levels,) * 3)
    only_one_right = (old == truth) != (new == truth)
    return np.where(only_one_right, 2 / only_one_right.sum(), 1 / levels**3)
