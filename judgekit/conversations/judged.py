"""How a conversation lies in a case's texts, which turns are judged, and how it is laid out.

- `input` is a `Transcript` of every turn. One turn has `is_output`, and its words are in `output`,
  which is plain text: the last reply. In a pair, `output_b` is the other wording of that turn.
- Where a pair's sides differ in more than one reply, `input` is only their common history, and
  `output` and `output_b` are a `Transcript` each, numbered on from it.

Widgets, reports and sheets all draw a case from `panes`.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from judgekit.conversations.turns import ToolCall, Transcript, Turn, last_reply
from judgekit.modes import SIDES, Mode

Texts = Mapping[str, str]
Scope = Literal["last_reply", "conversation"]

# A system prompt or a tool's result is folded when it is longer than about a line.
FOLDED_ABOVE = 120

_BETWEEN_VALUES = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


def as_texts(turns: Sequence[Turn], other: Sequence[Turn] | None = None) -> dict[str, str]:
    """A case's `input` and `output` for a conversation, and `output_b` if it has an `other`."""
    history, reply = _without_reply(turns)
    if other is None:
        return {"input": history, "output": reply}
    other_history, other_reply = _without_reply(other)
    if history.turns == other_history.turns:
        return {"input": history, "output": reply, "output_b": other_reply}
    # Each side keeps its own last reply, even where the two begin alike.
    ends = (last_reply(side) for side in (turns, other))
    most = min(len(turns), len(other), *(end for end in ends if end is not None))
    shared = next((index for index in range(most) if turns[index] != other[index]), most)
    return {
        "input": Transcript(turns[:shared]),
        "output": Transcript(turns[shared:], shared + 1),
        "output_b": Transcript(other[shared:], shared + 1),
    }


def is_conversation(texts: Texts) -> bool:
    return isinstance(texts.get("input"), Transcript) or isinstance(texts.get("output"), Transcript)


def turns_of(texts: Texts, side: str = "output") -> tuple[Turn, ...]:
    """The whole conversation with one side's words in their place. A plain case has no turns."""
    if (output := texts.get(side)) is None:
        return ()
    if isinstance(output, Transcript):
        return _history(texts) + output.turns
    return tuple(
        replace(turn, text=output, is_output=False) if turn.is_output else turn
        for turn in _history(texts)
    )


def shared_turns(texts: Texts) -> int:
    """How many turns come before the output, or before a pair's two sides part."""
    turns = _history(texts)
    return next((index for index, turn in enumerate(turns) if turn.is_output), len(turns))


def requests(texts: Texts) -> list[str]:
    """What the user says before a conversation's last reply."""
    return [turn.text for turn in turns_of(texts)[: shared_turns(texts)] if turn.role == "user"]


def judged_turns(texts: Texts, scope: Scope, side: str = "output") -> list[int]:
    """The numbers of the assistant's turns that are judged. A pair's common history is not."""
    turns, shared = turns_of(texts, side), shared_turns(texts)
    if scope == "conversation":
        start = shared if "output_b" in texts else 0
        return [n for n, turn in enumerate(turns, 1) if n > start and turn.role == "assistant"]
    index = last_reply(turns) if isinstance(texts.get(side), Transcript) else shared
    return [index + 1] if index is not None and index < len(turns) else []


def judged_words(texts: Texts, scope: Scope, side: str = "output") -> str:
    """What the assistant says in the judged turns, or a plain case's output."""
    if not is_conversation(texts):
        return texts.get(side, "")
    turns = turns_of(texts, side)
    words = (turns[number - 1].text for number in judged_turns(texts, scope, side))
    return "\n\n".join(filter(None, words))


def is_empty(texts: Texts, scope: Scope, side: str = "output") -> bool:
    """Whether the assistant gave nothing. Where a whole run is judged, calls may be its answer."""
    if not (turns := turns_of(texts, side)):
        return not texts.get(side, "").strip()
    if scope == "conversation":
        own = [turn for turn in turns if turn.role == "assistant"]
        return not own or not (own[-1].text.strip() or own[-1].calls)
    return not judged_words(texts, scope, side).strip()


def reworded(texts: Texts, side: str, reword: Callable[[str], str]) -> str:
    """One side with other words in its last reply, which is judged in either scope."""
    output = texts[side]
    if not isinstance(output, Transcript):
        return reword(output)
    reply = last_reply(output.turns)
    turns = (
        replace(turn, text=reword(turn.text)) if index == reply else turn
        for index, turn in enumerate(output.turns)
    )
    return Transcript(turns, output.first)


def shown(texts: Texts, scope: Scope) -> dict[str, str]:
    """The texts for a prompt. Where the whole conversation is judged, all of it is the output."""
    if not is_conversation(texts):
        return dict(texts)
    if scope == "conversation" and "output_b" not in texts:
        sources = {name: text for name, text in texts.items() if name != "input"}
        return sources | {"output": Transcript(turns_of(texts))}
    if scope == "last_reply":
        return {name: _pointed(texts, name) if name in SIDES else texts[name] for name in texts}
    return dict(texts)


def _pointed(texts: Texts, side: str) -> str:
    """A side of several turns, with a note on which of them is judged."""
    if not isinstance(output := texts[side], Transcript):
        return output
    numbers = judged_turns(texts, "last_reply", side)
    notes = (f"Judge only the last reply, which is turn {number}." for number in numbers)
    return Transcript(output.turns, output.first, next(notes, "There is no reply."))


def _history(texts: Texts) -> tuple[Turn, ...]:
    history = texts.get("input")
    return history.turns if isinstance(history, Transcript) else ()


def _without_reply(turns: Sequence[Turn]) -> tuple[Transcript, str]:
    if (index := last_reply(turns)) is None:
        return Transcript(turns), ""
    place = replace(turns[index], text="", is_output=True)
    return Transcript((*turns[:index], place, *turns[index + 1 :])), turns[index].text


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
