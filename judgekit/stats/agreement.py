"""Agreement between people and a judge, or two judges: shares of cases, and Cohen's kappa.

scikit-learn scores one pair of columns. An interval needs the kappa of thousands of tables at once.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from judgekit.stats.intervals import (
    ALPHA,
    Estimate,
    Floats,
    Groups,
    Ranks,
    design_effect,
    draws_for,
    effective_cases,
    from_draws,
    group_codes,
    mean_shift,
    share_of,
)
from judgekit.stats.strata import Strata, WeightedCases, share

Weights: TypeAlias = Literal["linear", "quadratic"] | None


@dataclass(frozen=True)
class Ratings:
    """People's rank and a judge's for each case. With `strata`, every figure is weighted.

    A figure is None where it is undefined. Its interval misses the truth with the chance `alpha`,
    and is the one that `times` as many cases like these would give.
    """

    human: Ranks
    judge: Ranks
    levels: int
    groups: Ranks | None = None
    strata: Strata | None = None

    def merged(self, line: int) -> Self:
        """As fail and pass, where `line` is the lowest rank that passes."""
        if (self.levels, line) == (2, 1):
            return self
        human, judge = ((ranks >= line).astype(np.intp) for ranks in (self.human, self.judge))
        return replace(self, human=human, judge=judge, levels=2)

    def agreement(self, alpha: float = ALPHA, times: float = 1) -> Estimate | None:
        return self._share(np.eye(self.levels), True, alpha, times)

    def false_pass(self, alpha: float = ALPHA, times: float = 1) -> Estimate | None:
        """Of two levels: the share of people's fails that the judge passes."""
        return self._share([[0, 1]], [[True], [False]], alpha, times)

    def false_fail(self, alpha: float = ALPHA, times: float = 1) -> Estimate | None:
        """Of two levels: the share of people's passes that the judge fails."""
        return self._share([[1, 0]], [[False], [True]], alpha, times)

    def kappa(
        self, alpha: float = ALPHA, times: float = 1, *, weights: Weights = None
    ) -> Estimate | None:
        """Plain kappa counts every miss alike. `weights` weigh it by its distance in levels.

        A bootstrap cannot draw a kind of miss that a small set happens to lack. A Dirichlet
        distribution, given one imagined case spread over all the cells, can.
        """
        if self._weighted:
            return self._weighted.estimate(partial(kappa_of_each, weights=weights), alpha, times)
        table = cross_table(self.levels, self.human, self.judge)
        if (value := kappa(table, weights=weights)) is None:
            return None
        effect = self._effect(influence(table, weights)[self.human, self.judge])
        tables = draw_tables(table * times / effect + 1 / table.size, alpha)
        return from_draws(value, kappa_of_each(tables, weights), alpha=alpha)

    def direction(self) -> Estimate | None:
        """The judge's rank minus people's, on average."""
        if self._weighted:
            human, judge = np.indices((self.levels, self.levels))
            return self._weighted.estimate(share(judge - human))
        return mean_shift(self.judge - self.human, groups=self.groups)

    def design_effect(self) -> float:
        """Of two levels: how many cases are worth one independent case, for correcting a rate."""
        if self._weighted:
            good, passed = np.indices((2, 2))
            return max(self._weighted.effect(share(cells)) for cells in (passed - good, good))
        return self._effect((self.judge - self.human).astype(float))

    @cached_property
    def _weighted(self) -> WeightedCases | None:
        if self.strata is None or not len(self.human):
            return None
        return WeightedCases(self.strata, self.levels, self.human, self.judge, groups=self.groups)

    def _effect(self, pulls: Floats) -> float:
        if self.groups is None or not len(pulls):
            return 1
        return design_effect(pulls, group_codes(self.groups, len(pulls)))

    def _share(
        self, cells: ArrayLike, among: ArrayLike, alpha: float, times: float
    ) -> Estimate | None:
        if self._weighted:
            return self._weighted.estimate(share(cells, among), alpha, times)
        values, within = np.broadcast_arrays(np.asarray(cells, dtype=float), among)
        rows = within[self.human, self.judge]
        hits = values[self.human, self.judge][rows]
        if not len(hits):
            return None
        cases = effective_cases(hits, None if self.groups is None else self.groups[rows])
        return share_of(hits.mean(), cases * times, alpha)


def cross_table(levels: int, *raters: ArrayLike) -> Ranks:
    """Count the cases with one axis for each rater. A rank outside the levels is a ValueError."""
    ranks = np.array(raters, dtype=np.intp)
    shape = (levels,) * len(raters)
    if not ranks.size:
        return np.zeros(shape, dtype=np.intp)
    cells = np.ravel_multi_index(tuple(ranks), shape)
    return np.bincount(cells, minlength=levels ** len(raters)).reshape(shape)


def kappa(table: ArrayLike, *, weights: Weights = None) -> float | None:
    """Cohen's kappa. None without cases, or when both sides use one and the same level."""
    counts = np.asarray(table, dtype=float)
    if not counts.any():
        return None
    value = float(kappa_of_each(counts, weights))
    return value if np.isfinite(value) else None


def draw_tables(counts: NDArray[Any], alpha: float = ALPHA) -> Floats:
    """A stack of Dirichlet draws. They are left unscaled, since kappa ignores the total."""
    return np.random.default_rng(0).standard_gamma(counts, (draws_for(alpha), *counts.shape))


def kappa_of_each(tables: NDArray[Any], weights: Weights = None) -> Floats:
    """Kappa over the last two axes, NaN where it is undefined."""
    cost = _miss_costs(tables.shape[-1], weights)
    rows, columns = np.einsum("...ij->...i", tables), np.einsum("...ij->...j", tables)
    observed = np.einsum("...ij,ij->...", tables, cost)
    with np.errstate(divide="ignore", invalid="ignore"):
        by_chance = np.einsum("...i,...i->...", rows @ cost, columns) / rows.sum(axis=-1)
        return np.asarray(1 - observed / by_chance)


def influence(table: NDArray[Any], weights: Weights = None) -> Floats:
    """How much one more case in each cell would lower kappa, up to a constant. A miss is 1."""
    cost, shares = _miss_costs(len(table), weights), table / table.sum()
    by_chance = np.add.outer(cost @ shares.sum(axis=0), shares.sum(axis=1) @ cost)
    return np.asarray(cost - (1 - kappa_of_each(table, weights)) * by_chance)


def _miss_costs(levels: int, weights: Weights) -> Floats:
    distance = np.abs(np.subtract.outer(np.arange(levels), np.arange(levels))).astype(float)
    costs: dict[Weights, Floats] = {
        None: np.sign(distance),
        "linear": distance,
        "quadratic": distance**2,
    }
    return costs[weights]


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


def _gain(tables: Floats) -> Floats:
    return kappa_of_each(tables.sum(axis=-2)) - kappa_of_each(tables.sum(axis=-1))


def _imagined_cases(levels: int) -> Floats:
    """For each judge, one case that only it gets right, so that a few lucky ones prove nothing."""
    truth, old, new = np.indices((levels,) * 3)
    only_one_right = (old == truth) != (new == truth)
    return np.where(only_one_right, 2 / only_one_right.sum(), 1 / levels**3)
