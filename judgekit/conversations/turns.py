"""A turn, and the numbered transcript. Its wording is frozen: labels hold its hash."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, Self

Role = Literal["system", "user", "assistant", "tool"]

MAX_TURNS = 10_000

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
