"""What every tool's export is turned into."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from judgekit.cases import as_text


class ToolScore(NamedTuple):
    """What a judge said, in its tool's own terms."""

    metric: str
    value: Any
    passed: bool | None = None
    explanation: str | None = None
    model: str | None = None
    problem: str | None = None
    threshold: float | None = None  # The value at which the tool's own verdict turns.


class Rating(NamedTuple):
    """What a person said."""

    criterion: str
    value: Any
    rater: str | None = None
    note: str | None = None


@dataclass
class Item:
    """One output. `fields` holds the case's own, over all that a column mapping may reach."""

    fields: dict[str, Any]
    grades: list[ToolScore] = field(default_factory=list)
    ratings: list[Rating] = field(default_factory=list)
    # Whether it made tool calls that only its `messages` hold.
    drops_calls: bool = False


def dig(value: Any, *keys: str) -> Any:
    """A nested value, or None if a level is missing: tools leave out what is null."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def has_calls(messages: Any) -> bool:
    keys = ("tool_calls", "toolsCalled", "tools_called")
    return any(dig(message, key) for message in messages or () for key in keys)


def conversation(messages: Any) -> Any:
    """Chat messages as a transcript. Anything else is returned as it is."""
    if not (isinstance(messages, list) and messages and all(dig(m, "role") for m in messages)):
        return messages
    if len(messages) == 1:
        return message_text(messages[0])
    return "\n\n".join(f"{message['role']}: {message_text(message)}" for message in messages)


def message_text(message: Any) -> str:
    content = dig(message, "content")
    if isinstance(content, list):
        content = [part["text"] for part in content if dig(part, "text")]
    return str(as_text(content) or "")
