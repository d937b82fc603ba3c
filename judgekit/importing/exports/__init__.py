"""Other tools' exports, recognised by their shape. What people said is kept apart from judges."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from judgekit.conversations.shapes import is_messages
from judgekit.conversations.turns import one_line
from judgekit.errors import InputError
from judgekit.importing.exports import deepeval, inspect_ai, label_studio, promptfoo
from judgekit.importing.exports.shape import Item, dig
from judgekit.tables.table import (
    DataTable,
    TableSource,
    json_table,
    read_json,
    read_table,
    source_path,
)

# Each has a NAME, `recognises(document)`, and `items(document)`, which yields an Item per output.
_TOOLS = (promptfoo, inspect_ai, deepeval, label_studio)


@dataclass(frozen=True)
class Contents:
    """A file as a table. If a tool wrote it, there is one of `items` for each row."""

    table: DataTable
    tool: str | None = None
    items: Sequence[Item] = field(default=(), repr=False)

    def only(self, row_indexes: Sequence[int]) -> "Contents":
        items = [self.items[index] for index in row_indexes] if self.tool else ()
        return Contents(self.table.only(row_indexes), self.tool, items)


def read_contents(source: TableSource, wanted: Sequence[str], encoding: str | None) -> Contents:
    path = source_path(source)
    if path is None or path.suffix.lower() not in (".json", ".eval"):
        return Contents(read_table(source, columns=wanted, encoding=encoding))
    is_archive = path.suffix.lower() == ".eval"
    document = inspect_ai.unpack(path) if is_archive else read_json(path, encoding)
    tool = next((tool for tool in _TOOLS if tool.recognises(document)), None)
    if tool is None:
        if any(is_messages(dig(document, name)) for name in wanted):
            document = [document]  # One conversation, and no wrapper around a table of messages.
        return Contents(json_table(document, path))
    items: list[Item] = []
    try:
        for item in tool.items(document):
            item.grades = [grade._replace(metric=one_line(grade.metric)) for grade in item.grades]
            item.ratings = [it._replace(criterion=one_line(it.criterion)) for it in item.ratings]
            items.append(item)
    except (AttributeError, LookupError, TypeError) as error:
        raise InputError(
            f"{path}, item {len(items) + 1}: not laid out as {tool.NAME} does ({error!r}). "
            "Export it again, or save it as a table."
        ) from None
    table = DataTable(str(path), [item.fields for item in items], unit="item")
    return Contents(table, tool.NAME, items)
