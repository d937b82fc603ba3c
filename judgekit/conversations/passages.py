"""Retrieved passages that keep their numbers and sources, so that a citation can be checked."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from judgekit.conversations.turns import indented, one_line
from judgekit.files import encodable

_TEXT_KEYS = ("text", "content", "page_content", "passage", "chunk", "snippet", "body")
_NUMBER_KEYS = ("number", "n", "citation")
_SOURCE_KEYS = ("id", "doc_id", "title", "source", "url", "uri", "file_name", "filename")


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
    """Passages as a judge reads them. The wording is frozen: labels hold its hash."""

    passages: tuple[Passage, ...]

    def __new__(cls, passages: Iterable[Passage]) -> Self:
        passages = tuple(passages)
        blocks = (f"{each.heading}\n{indented(each.text)}" for each in passages)
        text = super().__new__(cls, "\n\n".join(blocks))
        text.passages = passages
        return text

    def __getnewargs__(self) -> tuple[tuple[Passage, ...]]:  # type: ignore[override]
        return (self.passages,)


def read_passages(value: Any) -> Passages:
    """Read strings or objects. A ValueError names the passage that is malformed."""
    items = value if isinstance(value, list | tuple) else [value]
    return Passages(_passage(item, place) for place, item in enumerate(items, 1))


def _passage(item: Any, place: int) -> Passage:
    if isinstance(item, str):
        return Passage(str(place), encodable(item))
    if hasattr(item, "model_dump"):
        item = item.model_dump()
    if not isinstance(item, Mapping):
        raise ValueError(f"passage {place} is neither text nor an object")
    metadata = item.get("metadata")
    fields = {
        key: encodable(each if isinstance(each, str) else json.dumps(each, default=str))
        for level in (metadata if isinstance(metadata, Mapping) else {}, item)
        for key, each in level.items()
        if each is not None
    }
    text = next((fields[key] for key in _TEXT_KEYS if key in fields), None)
    if text is None:
        raise ValueError(f"passage {place} has no text. Put it under {' or '.join(_TEXT_KEYS[:3])}")
    number = next((fields[key] for key in _NUMBER_KEYS if key in fields), str(place))
    sources = [
        f"id {fields[key]}" if key.endswith("id") else fields[key]
        for key in _SOURCE_KEYS
        if fields.get(key)
    ]
    return Passage(number, text, ", ".join(dict.fromkeys(sources)) or None)
