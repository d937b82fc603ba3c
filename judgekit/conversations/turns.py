"""Texts that keep their parts: a transcript of turns, and numbered passages.

Each is a string, the very text that a judge reads, so hashes, prompts, caches and tables treat it
as any text. Its wording is frozen: labels hold its hash. In a file it is an object, under a key
that no user's data has.
"""

import re
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, Self

from pydantic import PlainSerializer, TypeAdapter, WrapValidator

from judgekit.files import FORMAT, PARTS_FORMAT

Role = Literal["system", "user", "assistant", "tool"]

MAX_TURNS = 10_000
MAX_CHARACTERS = 20_000_000

_TURNS, _PASSAGES = "judgekit_turns", "judgekit_passages"
_LIKE_A_HEADING = re.compile(
    r"\\*+\[(?:Turn \d|Call \d|Not shown:|Its words are|Judge only|There is no reply)",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A request to a tool.

    Args:
        number: Its place among the calls of the conversation, from 1.
        name: The tool's name.
        arguments: JSON, or whatever else the model wrote in its place.
    """

    number: int
    name: str
    arguments: str = ""

    @property
    def heading(self) -> str:
        return f"[Call {self.number}] {one_line(self.name)}"


@dataclass(frozen=True, slots=True)
class Turn:
    """One step of a conversation.

    Args:
        role: Who speaks: system, user, assistant or tool.
        text: The words, or a tool's result.
        calls: The tools that the assistant calls after its words.
        tool: In a result, the name of the tool.
        answers: In a result, the number of its call.
        failed: Whether the result is an error.
        not_shown: Names for what is not text, such as "image".
        is_output: Whether its words are the case's `output`.
    """

    role: Role
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    tool: str | None = None
    answers: int | None = None
    failed: bool = False
    not_shown: tuple[str, ...] = ()
    is_output: bool = False

    @property
    def title(self) -> str:
        """The role and, for a result, what it answers."""
        if self.role != "tool":
            return self.role
        call = f" of call {self.answers}" if self.answers else ""
        tool = f" ({one_line(self.tool)})" if self.tool else ""
        return f"tool {'error' if self.failed else 'result'}{call}{tool}"

    def heading(self, number: int) -> str:
        """The line that opens it in a transcript, as the turn with this `number`."""
        return f"[Turn {number}] {self.title}"


class Transcript(str):
    """Turns as a judge reads them. Only headings begin at the margin, so no text passes for one."""

    turns: tuple[Turn, ...]
    first: int
    _note: str

    def __new__(cls, turns: Iterable[Turn], first: int = 1, note: str = "") -> Self:
        """`first` is the number of the first turn. A `note` to the judge follows the last."""
        turns = tuple(turns)
        # The output follows in the prompt, so a last turn that is nothing else needs no mention.
        shown = turns[:-1] if turns[-1:] == (Turn("assistant", is_output=True),) else turns
        blocks = ["\n".join(_lines(turn, number)) for number, turn in enumerate(shown, first)]
        transcript = super().__new__(cls, "\n\n".join([*blocks, f"[{note}]"] if note else blocks))
        transcript.turns, transcript.first, transcript._note = turns, first, note
        return transcript

    def __getnewargs__(self) -> tuple[tuple[Turn, ...], int, str]:  # type: ignore[override]
        return self.turns, self.first, self._note


@dataclass(frozen=True, slots=True)
class Passage:
    """A retrieved text, the `number` that a reply cites it by, and where it is from."""

    number: str
    text: str
    source: str | None = None

    @property
    def heading(self) -> str:
        return one_line(f"[{self.number}] {self.source or ''}")


class Passages(str):
    """Passages as a judge reads them."""

    passages: tuple[Passage, ...]

    def __new__(cls, passages: Iterable[Passage]) -> Self:
        passages = tuple(passages)
        blocks = (f"{each.heading}\n{indented(each.text)}" for each in passages)
        text = super().__new__(cls, "\n\n".join(blocks))
        text.passages = passages
        return text

    def __getnewargs__(self) -> tuple[tuple[Passage, ...]]:  # type: ignore[override]
        return (self.passages,)


def last_reply(turns: Sequence[Turn]) -> int | None:
    """The index of the assistant's last turn with text.

    An answer that is empty or only an image counts too, or an earlier one would pass in its place.
    """
    for index in reversed(range(len(turns))):
        turn = turns[index]
        if turn.role == "assistant" and (turn.text.strip() or not turn.calls):
            return index
    return None


def indented(text: str) -> str:
    """A text set in from the margin, with a backslash before whatever is spelled as a heading."""
    lines = text.splitlines(keepends=True)
    marked = (f"\\{line}" if _LIKE_A_HEADING.match(line.lstrip()) else line for line in lines)
    return textwrap.indent("".join(marked), "  ")


def one_line(name: str) -> str:
    return " ".join(name.split())


def _lines(turn: Turn, number: int) -> Iterator[str]:
    yield turn.heading(number)
    if turn.is_output:
        yield "[Its words are the output, given below.]"
    if turn.text:
        yield indented(turn.text)
    for name in turn.not_shown:
        yield f"[Not shown: {one_line(name)}]"
    for call in turn.calls:
        yield call.heading
        if call.arguments:
            yield indented(call.arguments)


def format_for(texts: Mapping[str, str]) -> int:
    """The format of a file with these texts. A release that would misread parts refuses it."""
    has_parts = any(isinstance(text, (Transcript, Passages)) for text in texts.values())
    return PARTS_FORMAT if has_parts else FORMAT


def is_stored(value: Any) -> bool:
    return isinstance(value, dict) and (_TURNS in value or _PASSAGES in value)


@cache
def _adapter(part: type) -> TypeAdapter[Any]:
    return TypeAdapter(tuple[part, ...])  # type: ignore[valid-type]


def _read(value: Any, as_plain_text: Callable[[Any], str]) -> str:
    if type(value) is str:
        return as_plain_text(value)
    if is_stored(value) and _TURNS in value:
        first = _adapter(int).validate_python([value.get("first", 1)])[0]
        value = Transcript(_adapter(Turn).validate_python(value[_TURNS]), first)
    elif is_stored(value):
        value = Passages(_adapter(Passage).validate_python(value[_PASSAGES]))
    if not isinstance(value, Transcript | Passages):
        return as_plain_text(value)
    if len(value) > MAX_CHARACTERS:
        raise ValueError(f"has over {MAX_CHARACTERS:,} characters, which no judge can read")
    return value


def _written(text: str) -> Any:
    if isinstance(text, Transcript):
        turns = _adapter(Turn).dump_python(text.turns, mode="json", exclude_defaults=True)
        return {_TURNS: turns} | ({"first": text.first} if text.first > 1 else {})
    if isinstance(text, Passages):
        return {
            _PASSAGES: _adapter(Passage).dump_python(text.passages, mode="json", exclude_none=True)
        }
    return text


# The two annotations of a text field that keeps its parts.
READS_PARTS = WrapValidator(_read)
WRITES_PARTS = PlainSerializer(_written)
