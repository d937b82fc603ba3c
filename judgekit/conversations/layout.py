"""How a case is laid out for a person to read. Widgets, reports and sheets all draw from this."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from judgekit.conversations.judged import (
    Scope,
    Texts,
    is_conversation,
    judged_turns,
    shared_turns,
    turns_of,
)
from judgekit.conversations.turns import ToolCall, Turn
from judgekit.modes import Mode

# A system prompt or a tool's result is folded when it is longer than about a line.
FOLDED_ABOVE = 120

_BETWEEN_VALUES = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


@dataclass(frozen=True, slots=True)
class ShownTurn:
    number: int
    turn: Turn
    is_judged: bool

    @property
    def speaker(self) -> str:
        if self.turn.role != "tool":
            return self.turn.role.capitalize()
        return "Error" if self.turn.failed else "Result"

    @property
    def is_folded(self) -> bool:
        return self.turn.role in ("system", "tool") and len(self.turn.text) > FOLDED_ABOVE


class Pane(NamedTuple):
    """One box on the page. It holds `turns` or, where those are None, the field's `text`."""

    field: str
    title: str
    text: str = ""
    turns: list[ShownTurn] | None = None


class Argument(NamedTuple):
    """One argument of a call. `start` and `end` are its place in the call's own text."""

    name: str
    value: str
    start: int
    end: int


def panes(texts: Texts, mode: Mode, scope: Scope) -> list[Pane]:
    """A conversation is one pane. A pair of them is their common history, and then each side."""
    laid_out = {
        field: Pane(field, title, texts[field])
        for field, title in mode.titles.items()
        if field in texts
    }
    if not is_conversation(texts):
        return list(laid_out.values())
    shared = shared_turns(texts) if mode.compares else 0
    for side in mode.judged:
        judged = set(judged_turns(texts, scope, side))
        turns = [ShownTurn(n, turn, n in judged) for n, turn in enumerate(turns_of(texts, side), 1)]
        title = mode.titles[side] if mode.compares else "Conversation"
        laid_out[side] = Pane(side, title, turns=turns[shared:])
    laid_out["input"] = Pane("input", "Conversation so far", turns=turns[:shared])
    return [pane for pane in laid_out.values() if shared or pane.field != "input"]


def arguments(call: ToolCall) -> list[Argument]:
    """Each argument as the model spelled it. What is not a JSON object stays whole, unnamed."""
    text = call.arguments
    try:
        if isinstance(json.loads(text), dict):
            parts = list(_members(text))
            return [
                Argument(json.loads(text[start:name_end]), _readable(text[first:end]), start, end)
                for (start, name_end), (first, end) in zip(parts[::2], parts[1::2], strict=True)
            ]
    except (ValueError, RecursionError):
        pass
    return [Argument("", text, 0, len(text))] if text else []


def _members(text: str) -> Iterator[tuple[int, int]]:
    """Where each name and value of a valid JSON object or list starts and ends."""
    end = len(text) - len(text.lstrip()) + 1
    while (gap := _BETWEEN_VALUES.match(text, end)) and text[gap.end()] not in "]}":
        _, end = _DECODER.raw_decode(text, gap.end())
        yield gap.end(), end


def _readable(value: str) -> str:
    """A string without its quotes and escapes, and a list of objects with one on each line."""
    if re.match(r"\[\s*\{", value):
        return "\n".join(value[start:end] for start, end in _members(value))
    # A wrong type is a common fault, so "42" must not look like 42.
    is_ambiguous = re.fullmatch(r'"(-?[\d.]*|true|false|null|\s.*|.*\s|[\[{].*)"', value)
    return json.loads(value) if value.startswith('"') and not is_ambiguous else value
