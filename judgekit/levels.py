"""From what a file holds to a level: its spelling, its order, and the cuts for a number."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import pairwise
from math import isfinite
from typing import Any
from unicodedata import normalize

from judgekit.advice import option
from judgekit.display import some
from judgekit.errors import InputError, choices
from judgekit.modes import PAIR_LEVELS

_EVIDENT_ORDERS = (
    ("fail", "pass"),
    ("failed", "passed"),
    ("no", "yes"),
    ("false", "true"),
    ("incorrect", "correct"),
    ("bad", "good"),
    ("i", "c"),  # Inspect's incorrect, partly correct and correct
    ("i", "p", "c"),
)
_NUMBER = re.compile(r"[+-]?\d*\.?\d+")
_WHOLE_NUMBER = re.compile(r"([+-]?\d+)(?:[.,]0*)?")


def level_key(value: object) -> str:
    """One spelling for all that people type for a level: `Not grounded`, `not_grounded`; `2.0`."""
    text = normalize("NFKC", str(value)).strip().casefold()
    if number := _WHOLE_NUMBER.fullmatch(text):
        return number[1].removeprefix("+")
    return re.sub(r"(?<=\w)[\s_-]+(?=\w)", "_", text)


def renamer(rename: Mapping[str, str] | None) -> Callable[[Any], Any]:
    """Gives a value its new name, however it is spelled, and leaves any other as it is."""
    new_names = {level_key(old): new for old, new in (rename or {}).items()}
    return lambda value: new_names.get(level_key(value), value)


def order_levels(
    values: Iterable[object], declared: Sequence[str] | None = None, where: object = "levels"
) -> list[str]:
    """The declared levels, checked against the values; else the values in their evident order.

    Blanks are passed over, and each level takes its most common spelling.
    """
    spellings: dict[str, str] = {}
    for text, _ in Counter(str(value) for value in values if value is not None).most_common():
        if text.strip():
            spellings.setdefault(level_key(text), text.strip())
    if declared:
        levels = [str(level).strip() for level in declared]
        keys = set(map(level_key, levels))
        if len(keys) < len(levels) or "" in keys:
            raise InputError(f"{option(levels=levels)}: a level is blank or listed twice.")
        for text in (text for key, text in spellings.items() if key not in keys):
            raise InputError(f"{where}: {text[:80]!r} is not a level. {choices(text, levels)}")
        return levels
    if not spellings:
        raise InputError(f"{where}: every value is blank.")
    if all(map(_NUMBER.fullmatch, spellings)):
        return sorted(spellings, key=float)
    for order in (*_EVIDENT_ORDERS, PAIR_LEVELS):
        if spellings.keys() <= set(order):
            return [spellings.get(key, key) for key in order]
    found = some((repr(text[:40]) for text in spellings.values()), 10)
    raise InputError(
        f"{where}: the order of {found} is not evident. "
        f"List the levels from worst to best, as in {option(levels=['bad', 'fair', 'good'])}."
    )


def check_cuts(cuts: Sequence[float], levels: Collection[str], name: str = "cuts") -> None:
    """Cuts ascend, and are one fewer than the levels, or none. `name` is for the message."""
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
