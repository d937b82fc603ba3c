"""Cells that hold more than a text: messages, passages and lists, and the columns they are in."""

import ast
import json
import re
import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any

from judgekit.advice import option
from judgekit.cases import SOURCE_FIELDS, TEXT_FIELDS, Case, as_text
from judgekit.conversations.judged import turns_of
from judgekit.conversations.reading import PART_FIELDS, holds_messages, read_turns, with_parts
from judgekit.conversations.shapes import SYSTEM_KEYS, parsed
from judgekit.conversations.turns import Transcript
from judgekit.display import count
from judgekit.errors import InputError, JudgekitWarning
from judgekit.golden.folder import Columns
from judgekit.importing.exports import Contents
from judgekit.modes import SIDES
from judgekit.rubric import Rubric
from judgekit.tables.table import DataTable

# A hint is worth a look at only so many rows of a column.
_ROWS_SEEN = 20
_RIVALS = {part: PART_FIELDS[part] for part in ("messages", "passages")}
_STRING = r"""(?:'(?:[^'\\\n]++|\\.)*+'|"(?:[^"\\\n]++|\\.)*+")"""
# numpy puts no commas between the items.
_LIST = re.compile(rf"\s*\[\s*+(?:{_STRING}\s*+,?\s*+)*+\]\s*")

Row = dict[str, Any]


def found_columns(contents: Contents, given: Columns, by_name: Columns) -> dict[str, str]:
    """The columns that are found by their names, as they apply beside the `given` ones."""
    table, found = contents.table, dict(by_name)
    if given.get("system") and not given.get("messages"):
        raise InputError(f"A system prompt needs {option(columns={'messages': 'COLUMN'})} too.")
    for part, field in _RIVALS.items():
        if not given.get(part):
            continue
        if given.get(field):
            raise InputError(f"{option('columns')}: map {part} or {field}, not both.")
        if found.pop(field, None) and field not in given and not contents.tool:
            _warn(
                f"{table.name}: the column {field!r} is left out, as the {part} take its place. "
                f"If that is right, say so with {option(columns={field: ''})}."
            )
    if messages := given.get("messages"):
        if contents.tool:
            found.pop("output", None)  # An export's messages end with it.
        else:
            parent, dot, _ = messages.rpartition(".")
            beside = (parent + dot + key for key in SYSTEM_KEYS)
            free = (name for name in beside if table.has(name) and name not in given.values())
            found["system"] = next(free, "")
    return found


def without_rivals(columns: Columns, given: Columns) -> dict[str, str]:
    """Of a field and the part that takes its place, keep the given one, or else the part."""
    kept = dict(columns)
    for part, field in _RIVALS.items():
        if kept.get(part) and kept.get(field) and not (part in given and field in given):
            del kept[part if field in given else field]
    if not kept.get("messages") and "system" not in given:
        kept.pop("system", None)
    return kept


def rows_with_parts(table: DataTable, rows: Sequence[Row], columns: Columns) -> list[Row]:
    """Each row's fields, with its messages and passages made into texts."""
    for side in SIDES if "messages" in columns else ():
        _decode_outputs([row for row in rows if row.get(side)], side)
    read: list[Row] = []
    for index, row in enumerate(rows):
        try:
            read.append(with_parts({"messages": []} | row if "messages" in columns else row))
        except ValueError as error:
            case = f" (case {as_text(row['id'])!r})" if "id" in row else ""
            raise InputError(f"{table.place(index)}{case}: {error}.") from None
    turns = (turn for row in read for turn in turns_of(row))
    is_new = isinstance(read[0].get("input"), Transcript)
    if is_new and all(turn.role != "assistant" for turn in turns):
        raise InputError(
            f"{table.name}: the assistant never speaks in these messages. Say which column holds "
            f"its reply, with {option(columns={'output': 'COLUMN'})}."
        )
    return read


def _decode_outputs(rows: Sequence[Row], side: str) -> None:
    """Read JSON in a column of outputs as the messages that it spells.

    Beside plain replies, that goes only for a single turn of the assistant, so that no reply can
    write a tool's result or a user's words.
    """
    spelled = [row for row in rows if holds_messages(row[side])]
    for row in (row for row in spelled if isinstance(row[side], str)):
        value = parsed(row[side])
        if len(spelled) == len(rows) or [it.role for it in read_turns(value)] == ["assistant"]:
            row[side] = value


def message_columns(table: DataTable, names: Collection[str]) -> Iterator[str]:
    """Those of the named columns that hold lists of messages."""
    head = table.only(range(min(len(table), _ROWS_SEEN)))
    return (name for name in names if head.has(name) and any(map(holds_messages, head.cells(name))))


def hint_at_conversations(contents: Contents, columns: Columns) -> None:
    """Say when tool calls are left out, or messages are read as one text."""
    if columns.get("messages"):
        return
    table, texts = contents.table, [columns[field] for field in TEXT_FIELDS if field in columns]
    if with_calls := sum(item.drops_calls for item in contents.items):
        loss, column = f"the tool calls in {count(with_calls, 'item')} are left out", "messages"
    elif column := next(message_columns(table, texts), ""):
        loss = f"the column {column!r} holds messages, which are read as one text"
    else:
        return
    mapping = option(columns={"messages": "messages" if contents.tool else column})
    _warn(f"{table.name}: {loss}. To read each as a conversation, use {mapping} instead.")


def conversation_notes(columns: Columns, given: Columns, rubric: Rubric) -> Iterator[str]:
    """What a person should know when a set gets its first conversations."""
    if "system" in columns and "system" not in given:
        yield (
            f"The column {columns['system']!r} was taken for the system prompt, which raters and "
            f"the judge see. If it is something else, start over with "
            f"{option(columns={'system': ''})}."
        )
    if "messages" in columns and all(c.judges == "last_reply" for c in rubric.criteria.values()):
        yield (
            "Each conversation is judged by its last reply. To judge all of it, add "
            'judges = "conversation" below a criterion\'s definition, before anyone labels.'
        )


def is_list(cell: object) -> bool:
    return isinstance(cell, str) and _LIST.fullmatch(cell) is not None


def unpacked(cell: str) -> str:
    """A list of texts as paragraphs, as it is read from a JSON file. Other cells stay the same."""
    if is_list(cell):
        with suppress(ValueError):
            return str(as_text(json.loads(cell)))
        # Python only warns of an unknown escape, which shows that it did not write this.
        with suppress(SyntaxError, ValueError), warnings.catch_warnings(action="error"):
            return str(as_text([ast.literal_eval(item) for item in re.findall(_STRING, cell)]))
    return cell


def unpacked_texts(case: Case) -> tuple[str, ...]:
    """The same for two readings of a row, whether or not its lists were kept as they were spelled.

    Sets hold both, and a stored case never changes.
    """
    texts = {field: getattr(case, field) or "" for field in TEXT_FIELDS}
    return tuple(unpacked(text) if f in SOURCE_FIELDS else text for f, text in texts.items())


def _warn(message: str) -> None:
    warnings.warn(message, JudgekitWarning, stacklevel=3)
