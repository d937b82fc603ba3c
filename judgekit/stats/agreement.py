"""Agreement between people and a judge: the confusion table and Cohen's kappa."""

from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from judgekit.stats.groups import Groups, design_effect, group_codes
from judgekit.stats.intervals import DRAWS, Estimate, from_draws

Weights: TypeAlias = Literal["linear", "quadratic"] | None


class Kappas(NamedTuple):
    """Plain kappa counts every miss alike; the others weigh it by its distance in levels."""

    plain: Estimate | None
    linear: Estimate | None
    quadratic: Estimate | None


def confusion(human: ArrayLike, judge: ArrayLike, levels: int) -> NDArray[np.intp]:
    """Count the cases by human level (rows) and judge's level (columns)."""
    return cross_table(levels, human, judge)


def cross_table(levels: int, *raters: ArrayLike) -> NDArray[np.intp]:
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


def kappa_estimate(
    table: NDArray[np.intp], *, weights: Weights = None, effect: float = 1
) -> Estimate | None:
    """Kappa with an interval from tables drawn around this one, given its design `effect`.

    A bootstrap cannot draw a kind of miss that a small set happens to lack. A Dirichlet
    distribution, given one imagined case spread over all the cells, can.
    """
    value = kappa(table, weights=weights)
    if value is None:
        return None
    tables = draw_tables(table / effect + 1 / table.size)
    return from_draws(value, kappa_of_each(tables, weights))


def kappas(human: ArrayLike, judge: ArrayLike, levels: int, *, groups: Groups = None) -> Kappas:
    """The three kappas with their intervals."""
    rows, columns = np.asarray(human, dtype=np.intp), np.asarray(judge, dtype=np.intp)
    table = confusion(rows, columns, levels)
    if kappa(table) is None:
        return Kappas(None, None, None)
    codes = None if groups is None else group_codes(groups, len(rows))

    def estimate(weights: Weights) -> Estimate | None:
        effect = 1.0
        if codes is not None:
            effect = design_effect(influence(table, weights)[rows, columns], codes)
        return kappa_estimate(table, weights=weights, effect=effect)

    plain = estimate(None)
    if levels == 2:  # every miss is one level wide
        return Kappas(plain, plain, plain)
    return Kappas(plain, estimate("linear"), estimate("quadratic"))


def draw_tables(counts: NDArray[Any]) -> NDArray[np.float64]:
    """A stack of Dirichlet draws. They are left unscaled, since kappa ignores the total."""
    return np.random.default_rng(0).standard_gamma(counts, (DRAWS, *counts.shape))


def kappa_of_each(tables: NDArray[Any], weights: Weights = None) -> NDArray[np.float64]:
    """Kappa over the last two axes, NaN where it is undefined."""
    cost = _miss_costs(tables.shape[-1], weights)
    rows, columns = np.einsum("...ij->...i", tables), np.einsum("...ij->...j", tables)
    observed = np.einsum("...ij,ij->...", tables, cost)
    with np.errstate(divide="ignore", invalid="ignore"):
        by_chance = np.einsum("...i,...i->...", rows @ cost, columns) / rows.sum(axis=-1)
        return np.asarray(1 - observed / by_chance)


def influence(table: NDArray[Any], weights: Weights = None) -> NDArray[np.float64]:
    """How much one more case in each cell would lower kappa, up to a constant. A miss is 1."""
    cost, shares = _miss_costs(len(table), weights), table / table.sum()
    by_chance = np.add.outer(cost @ shares.sum(axis=0), shares.sum(axis=1) @ cost)
    return np.asarray(cost - (1 - kappa_of_each(table, weights)) * by_chance)


def _miss_costs(levels: int, weights: Weights) -> NDArray[np.float64]:
    distance = np.abs(np.subtract.outer(np.arange(levels), np.arange(levels))).astype(float)
    costs: dict[Weights, NDArray[np.float64]] = {
        None: np.sign(distance),
        "linear": distance,
        "quadratic": distance**2,
    }
    return costs[weights]
