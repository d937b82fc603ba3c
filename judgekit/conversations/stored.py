"""How a text with parts is stored: as an object under a key that no user's data has."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from pydantic import PlainSerializer, TypeAdapter, WrapValidator

from judgekit.conversations.passages import Passage, Passages
from judgekit.conversations.turns import Transcript, Turn
from judgekit.files import FORMAT, PARTS_FORMAT

MAX_CHARACTERS = 20_000_000

_TURNS, _PASSAGES = "judgekit_turns", "judgekit_passages"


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
