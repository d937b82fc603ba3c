"""Rates by tag or failure type, with an allowance for looking at many slices at once."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from judgekit.stats.intervals import (
    Estimate,
    Groups,
    around,
    design_effect,
    fisher_higher,
    group_codes,
    holm,
    linked,
    mean_shift,
    share_of,
    sign_test,
)

# The group of each case id that has one.
GroupOf = Mapping[str, Hashable]


class SliceRate(NamedTuple):
    """`stands_out`: the rate is higher than in the other rows, by more than chance."""

    count: int  # type: ignore[assignment]  # hides tuple.count, which nobody needs here
    hits: int
    rate: Estimate
    stands_out: bool


class Change(NamedTuple):
    """The pass rate after minus before. `real`: it moved by more than chance."""

    difference: Estimate
    real: bool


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


def rate_changes(
    before: Mapping[str, Mapping[str, bool]],
    after: Mapping[str, Mapping[str, bool]],
    *,
    groups_before: GroupOf | None = None,
    groups_after: GroupOf | None = None,
) -> dict[str, Change]:
    """Compare two runs, each as slice name -> case id -> passed, on the slices that both have.

    Where the earlier run's groups are not known, they are taken to be like the later run's.
    """
    differences, p_values = {}, {}
    for name, new in after.items():
        if new and (old := before.get(name)):
            runs = old, new, groups_before, groups_after or {}
            differences[name], p_values[name] = _paired(*runs) or _independent(*runs)
    real = holm(p_values)
    return {
        name: Change(difference, name in real and not difference.low <= 0 <= difference.high)
        for name, difference in differences.items()
    }


def _discounted(hits: int, count: int, effect: float) -> tuple[int, int]:
    """The same rate in as many whole cases as these are worth."""
    cases = max(round(count / effect), 1)
    return round(hits / count * cases), cases


def _effect(passed: Mapping[str, bool], groups: GroupOf) -> float:
    codes = linked([groups.get(case) for case in passed])
    return design_effect(np.array(list(passed.values()), dtype=float), codes)


def _paired(
    old: Mapping[str, bool], new: Mapping[str, bool], old_groups: GroupOf | None, groups: GroupOf
) -> tuple[Estimate, float] | None:
    if old.keys() != new.keys():
        return None
    moves = [int(new[case]) - int(old[case]) for case in old]
    codes = linked(*([each.get(case) for case in old] for each in (old_groups or {}, groups)))
    shift = mean_shift(moves, groups=codes)
    effect = design_effect(np.array(moves, dtype=float), codes)
    ups, downs = (round(moves.count(step) / effect) for step in (1, -1))
    return shift and (shift.clip(-1, 1), sign_test(ups, downs))


def _independent(
    old: Mapping[str, bool], new: Mapping[str, bool], old_groups: GroupOf | None, groups: GroupOf
) -> tuple[Estimate, float]:
    """Newcombe's interval, which joins the two Wilson intervals, and Fisher's exact test."""
    effect = _effect(new, groups)
    runs = (old, effect if old_groups is None else _effect(old, old_groups)), (new, effect)
    old_counts, new_counts = (_discounted(sum(run.values()), len(run), e) for run, e in runs)
    was, now = (share_of(sum(run.values()) / len(run), len(run) / e) for run, e in runs)
    change = now.value - was.value
    down = math.hypot(now.value - now.low, was.high - was.value)
    up = math.hypot(now.high - now.value, was.value - was.low)
    rise, fall = fisher_higher(*new_counts, *old_counts), fisher_higher(*old_counts, *new_counts)
    return around(change, change - down, change + up), 2 * min(rise, fall)
