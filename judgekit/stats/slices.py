"""Rates by tag or failure type, with an allowance for looking at many slices at once."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from judgekit.stats.intervals import (
    Estimate,
    Groups,
    design_effect,
    fisher_higher,
    group_codes,
    holm,
    share_of,
)


class SliceRate(NamedTuple):
    """`stands_out`: the rate is higher than in the other rows, by more than chance."""

    count: int  # type: ignore[assignment]  # hides tuple.count, which nobody needs here
    hits: int
    rate: Estimate
    stands_out: bool


def slice_rates(
    hits: ArrayLike, slices: Mapping[str, Sequence[int]], *, groups: Groups = None
) -> dict[str, SliceRate]:
    """The rate of hits in each slice, which is a list of row indexes. Empty slices are left out."""
    values = np.asarray(hits, dtype=bool).astype(float)
    if not len(values):
        return {}
    codes = group_codes(groups, len(values))
    all_hits, overall_effect = int(values.sum()), design_effect(values, codes)

    def effect_among(rows: NDArray[np.intp]) -> float:
        if groups is None:
            return 1
        return design_effect(values[rows], np.unique(codes[rows], return_inverse=True)[1])

    rates, p_values = {}, {}
    for name, indexes in slices.items():
        rows = np.unique(np.asarray(indexes, dtype=np.intp))
        if not len(rows):
            continue
        count, found, effect = len(rows), int(values[rows].sum()), effect_among(rows)
        rates[name] = SliceRate(count, found, share_of(found / count, count / effect), False)
        if others := len(values) - count:
            # A small slice leaves nearly the whole set, which saves a pass over it for each one.
            other_effect = overall_effect
            if count > len(values) / 10:
                other_effect = effect_among(np.delete(np.arange(len(values)), rows))
            p_values[name] = fisher_higher(
                *_discounted(found, count, effect),
                *_discounted(all_hits - found, others, other_effect),
            )
    standing_out = holm(p_values)
    return {name: rate._replace(stands_out=name in standing_out) for name, rate in rates.items()}


def _discounted(hits: int, count: int, effect: float) -> tuple[int, int]:
    """The same rate in as many whole cases as these are worth."""
    cases = max(round(count / effect), 1)
    return round(hits / count * cases), cases
