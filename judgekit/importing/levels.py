"""The levels found in a table: translating them, and ordering them from worst to best."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from judgekit.advice import option
from judgekit.display import some
from judgekit.errors import InputError, choices
from judgekit.modes import PAIR_LEVELS
from judgekit.rubric import level_key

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
        return _checked([str(level).strip() for level in declared], spellings, where)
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


def _checked(levels: list[str], spellings: dict[str, str], where: object) -> list[str]:
    keys = {level_key(level) for level in levels}
    if len(keys) < len(levels) or "" in keys:
        raise InputError(f"{option(levels=levels)}: a level is blank or listed twice.")
    for key, text in spellings.items():
        if key not in keys:
            raise InputError(f"{where}: {text[:80]!r} is not a level. {choices(text, levels)}")
    return levels
