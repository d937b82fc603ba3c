"""How a conversation lies in a case's texts, and which part of it a criterion judges."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Literal

from judgekit.conversations.turns import Transcript, Turn, last_reply
from judgekit.modes import SIDES

Texts = Mapping[str, str]
Scope = Literal["last_reply", "conversation"]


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
