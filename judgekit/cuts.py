"""Cut points, which turn a number into a level: one fewer than the levels, in ascending order."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Sequence
from itertools import pairwise
from math import isfinite
from unicodedata import normalize

from judgekit.errors import InputError


def check_cuts(cuts: Sequence[float], levels: Collection[str], name: str = "cuts") -> None:
    """Refuse cuts that do not suit the levels. Having none is fine. `name` is for the message."""
    ascending = all(map(isfinite, cuts)) and all(low < high for low, high in pairwise(cuts))
    if cuts and not (ascending and len(cuts) == len(levels) - 1):
        raise InputError(
            f"{name}: a scale of {len(levels)} levels takes {len(levels) - 1} ascending cut "
            f"point(s), not {', '.join(f'{cut:g}' for cut in cuts)}."
        )


def as_number(value: object) -> float | None:
    """The finite number that a value spells, with a decimal point or comma."""
    try:
        number = float(normalize("NFKC", str(value)).replace(",", "."))
    except ValueError:
        return None
    return number if isfinite(number) else None


def cut_level(
    value: object, cuts: Sequence[float], levels: Sequence[str], *, lower_is_better: bool = False
) -> str | None:
    """A number's level, or None for anything else. A number at a cut gets the better level."""
    if (score := as_number(value)) is None:
        return None
    return levels[-1 - bisect_left(cuts, score) if lower_is_better else bisect_right(cuts, score)]
