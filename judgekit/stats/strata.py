"""Weighting a stratified sample back to the outputs that it was drawn from.

Every weighted figure is a function of one table: the sum of the strata's own tables, each scaled
to the stratum's size. Its interval comes from drawing each stratum's table from a Dirichlet.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from judgekit.stats.intervals import (
    ALPHA,
    Estimate,
    Floats,
    Groups,
    Ranks,
    design_effect,
    draws_for,
    from_draws,
    group_codes,
)

# Takes a table or a stack of them, and gives NaN where it is undefined.
Figure: TypeAlias = Callable[[Floats], Floats]

# Imagined cases stand for the kinds of case that a small sample happened to miss. The stratum
# whose cases weigh most gets this many, and the others fewer. With less, a sample that holds no
# missed failure by luck would too often clear a judge that misses half of them.
IMAGINED_CASES = 1.3


@dataclass(frozen=True)
class Strata:
    """`codes` gives each case's stratum, and `sizes` the number of outputs in each stratum."""

    codes: Ranks
    sizes: Ranks

    @property
    def weights(self) -> Floats:
        """How many outputs each case stands for."""
        return np.asarray(self.sizes[self.codes] / np.bincount(self.codes)[self.codes])


class WeightedTable:
    """Counts by stratum, then by people's level, then by each judge's level.

    `imagined` is a table of imagined cases to use in place of the usual ones.
    """

    def __init__(
        self, counts: ArrayLike, sizes: ArrayLike, *, imagined: Floats | None = None
    ) -> None:
        tables = np.asarray(counts, dtype=float)
        labelled = tables.reshape(len(tables), -1).any(axis=1)
        self._counts, self._sizes = tables[labelled], np.asarray(sizes, dtype=float)[labelled]
        self._own_imagined = imagined
        self._drawn: dict[tuple[float, int], tuple[Floats, Floats]] = {}
        self.total = _summed(self._counts[None], self._sizes)[0]

    def estimate(self, figure: Figure, effect: float = 1, alpha: float = ALPHA) -> Estimate | None:
        """The figure with its interval, where `effect` cases are worth one independent case."""
        with np.errstate(divide="ignore", invalid="ignore"):
            value = figure(self.total)
            if not np.isfinite(value):
                return None
            return from_draws(float(value), *map(figure, self.draws(effect, alpha)), alpha=alpha)

    def as_counts(self) -> Floats:
        """The weighted table, scaled to as many equal cases as these are worth (Kish)."""
        cases = self._counts.reshape(len(self._counts), -1).sum(axis=1)
        return np.asarray(self.total * self._sizes.sum() / np.sum(self._sizes**2 / cases))

    def draws(self, effect: float = 1, alpha: float = ALPHA) -> tuple[Floats, Floats]:
        """Tables that the outputs could have, with the imagined cases and without.

        An interval holds both, so that imagined cases only ever widen it.
        """
        draws = draws_for(alpha)
        if (effect, draws) not in self._drawn:
            random, shape = np.random.default_rng(0), (draws, *self._counts.shape)
            # The floor keeps a stratum from vanishing when its cases are worth next to nothing.
            seen = random.standard_gamma(self._counts / effect, shape) + 1e-12 * self._counts
            imagined = random.standard_gamma(self._imagined(), shape)
            sizes = random.standard_gamma(self._sizes / effect, shape[:2])
            self._drawn[effect, draws] = _summed(seen + imagined, sizes), _summed(seen, sizes)
        return self._drawn[effect, draws]

    def _imagined(self) -> Floats:
        """Any label is possible, beside the verdicts that the stratum can hold."""
        strata, levels = self._counts.shape[:2]
        verdicts = self._counts.sum(axis=1).reshape(strata, -1)
        cases = verdicts.sum(axis=1, keepdims=True)
        weights = self._sizes[:, None] / cases
        if self._own_imagined is not None:
            return np.asarray(np.multiply.outer(weights[:, 0] / weights.max(), self._own_imagined))
        mix = verdicts / cases
        if strata == 1:
            # A plain random sample holds few cases of a rare verdict, so it gets an even share.
            mix = np.maximum(mix, 1 / mix.shape[1])
        elif (mix.max(axis=1) < 1).any():
            # Strata that each hold one verdict were cut by it. Others could hold every verdict.
            mix = np.maximum(mix, 0.5 / mix.shape[1])
        each_label = IMAGINED_CASES * weights / weights.max() * mix / levels
        return np.repeat(each_label[:, None], levels, axis=1).reshape(self._counts.shape)


class WeightedCases:
    """Columns of ranks for the cases of a stratified sample, people's column first."""

    def __init__(
        self, strata: Strata, levels: int, *columns: ArrayLike, groups: Groups = None
    ) -> None:
        self._strata, self._groups = strata, groups
        self._cells = np.asarray(columns, dtype=np.intp)
        counts = np.zeros((len(strata.sizes), *[levels] * len(columns)))
        np.add.at(counts, (strata.codes, *self._cells), 1)
        self.table = WeightedTable(counts, strata.sizes)

    def estimate(self, figure: Figure, alpha: float = ALPHA, times: float = 1) -> Estimate | None:
        """The figure, with the interval that it would have from `times` as many cases."""
        return self.table.estimate(figure, self.effect(figure) / times, alpha)

    def effect(self, figure: Figure) -> float:
        """How many of these cases are worth one independent case, for this figure."""
        if self._groups is None:
            return 1
        codes, weights = self._strata.codes, self._strata.weights
        by_cell = slopes(figure, self.table.total)
        pulls = by_cell[tuple(self._cells)]
        pulls -= np.bincount(codes, pulls)[codes] / np.bincount(codes)[codes]
        # In the design effect's unit, the heaviest miss is 1.
        pulls *= weights / weights.max() / (np.ptp(by_cell) or 1)
        return design_effect(pulls, group_codes(self._groups, len(codes)))


def share(cells: ArrayLike, among: ArrayLike = True) -> Figure:
    """The figure that is the share of some cells of a table, or their mean value."""
    values, within = np.broadcast_arrays(np.asarray(cells, dtype=float), among)
    axes = tuple(range(-values.ndim, 0))
    return lambda tables: (tables * values * within).sum(axes) / (tables * within).sum(axes)


def _summed(tables: Floats, sizes: Floats) -> Floats:
    flat = tables.reshape(*tables.shape[:2], -1)
    total = np.einsum("dsc,ds->dc", flat, sizes / flat.sum(axis=2))
    return np.asarray(total.reshape(len(tables), *tables.shape[2:]))


def slopes(figure: Figure, table: Floats) -> Floats:
    """How far a little more of each cell moves the figure."""
    shares = table / table.sum() + 1e-9
    nudges = 1e-6 * np.eye(table.size).reshape(-1, *table.shape)
    return np.asarray((figure(shares + nudges) - figure(shares)).reshape(table.shape))
