"""From the rows of a table or an export to cases: which column holds each field, and its cells."""

import ast
import json
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from judgekit.advice import option
from judgekit.cases import SOURCE_FIELDS, TEXT_FIELDS, Case, as_text, texts_digest
from judgekit.conversations.judged import turns_of
from judgekit.conversations.reading import PART_FIELDS, holds_messages, read_turns, with_parts
from judgekit.conversations.shapes import SYSTEM_KEYS, parsed
from judgekit.conversations.turns import Transcript
from judgekit.display import count, some
from judgekit.errors import InputError, JudgekitWarning, choices
from judgekit.files import invalid
from judgekit.golden.folder import FIELDS, Columns, check_fields, remembered_columns
from judgekit.golden.golden_set import GoldenSet
from judgekit.importing.exports import Contents, read_contents
from judgekit.levels import level_key
from judgekit.modes import SIDES
from judgekit.tables.delimited import column_key
from judgekit.tables.table import DataTable, TableSource, is_missing

Row = dict[str, Any]

# So many blank rows may be a person's spacing, however short the table.
FEW_BLANK_ROWS = 10
# A hint is worth a look at only so many rows of a column.
_ROWS_SEEN = 20
# The parts that take the place of a field.
_RIVALS = {part: PART_FIELDS[part] for part in ("messages", "passages")}
_STRING = r"""(?:'(?:[^'\\\n]++|\\.)*+'|"(?:[^"\\\n]++|\\.)*+")"""
# A list of texts in a cell. numpy puts no commas between the items.
_LIST = re.compile(rf"\s*\[\s*+(?:{_STRING}\s*+,?\s*+)*+\]\s*")


def read_cases(
    source: TableSource,
    *,
    columns: Columns | None = None,
    encoding: str | None = None,
    golden: GoldenSet | None = None,
) -> list[Case]:
    """Read cases from a table, a DataFrame or another tool's export.

    A row that crashed is a case too, with an empty `output` and an `error`.

    Args:
        source: A file or a DataFrame. Without ids in it, the texts give them.
        columns: Where a case's fields are, such as {"output": "reply"}, or "" for none. Other
            fields are found by their own names, and other columns are kept.
        encoding: The file's encoding, if it is not UTF-8.
        golden: A set whose remembered columns stand in for those that `columns` leaves out.
    """
    folder = golden.path if golden else None
    return CaseRows(source, columns, keep=None, encoding=encoding, folder=folder).cases()


class CaseRows:
    """A source, and which of its columns holds each field of a case.

    Args:
        source: A file or a DataFrame.
        given: The column of each field that does not go by its own name.
        apart: Columns that hold labels or scores, and stay out of the cases.
        keep: The other columns that the cases keep, or None for all. Never None for a set.
        encoding: The file's encoding.
        folder: A set, whose remembered columns stand in for those that are not given.
        where: Reads only the rows with these values.

    Attributes:
        others: The columns that are neither a field, nor apart, nor named in `keep`.
        has_texts: Whether the rows are whole cases, and do not only refer to a set's cases.
    """

    def __init__(
        self,
        source: TableSource,
        given: Columns | None,
        *,
        apart: Sequence[str] = (),
        keep: Sequence[str] | None = (),
        encoding: str | None = None,
        folder: Path | None = None,
        where: Mapping[str, str] | None = None,
    ) -> None:
        self.given, self.keep = given or {}, [keep] if isinstance(keep, str) else keep
        check_fields(self.given)
        for name in self.keep or ():
            if name in FIELDS and name != "error":
                raise InputError(f"{option(keep=name)}: that is a case's field, so map it instead.")
        known, where = remembered_columns(folder) if folder else {}, where or {}
        wanted = [*FIELDS, *self.given.values(), *chain(*known.values()), *apart, *where]
        self.contents = _matching(read_contents(source, [*filter(None, wanted)], encoding), where)
        self.table = table = self.contents.table
        mapped = _with_remembered(self.given, known, table, apart)
        # An export's labels and scores are no columns, and its other keys hold its verdicts.
        self._apart = () if self.contents.tool else apart
        self.columns = _find_columns(self.contents, mapped, self._apart)
        self.has_texts = "messages" in self.columns or "output" in self.columns
        used = table.holders(*FIELDS, *self.columns.values(), *apart, *(self.keep or ()))
        self.others = [] if self.contents.tool else [n for n in table.columns if n not in used]

    def cases(self, raters: Sequence[str | None] | None = None) -> list[Case]:
        """A case for each row. Given each row's rater, a case may come once for each of them."""
        table = self.table
        self._check_columns()
        rows = self._fields()
        if "id" not in self.columns:
            self._check_blank_rows()
            _derive_ids(rows, raters or [None] * len(rows))
        # After the ids, which go by a cell as it is spelled.
        if table.is_flat:
            _unpack_lists(rows)
        cases: list[Case] = []
        rows.reverse()
        try:
            # Each row goes as its case comes, which spares memory and the garbage collector.
            while rows:
                cases.append(Case.model_validate(rows.pop()))
        except ValidationError as error:
            raise invalid(error, table.place(len(cases))) from None
        self._refuse_repeats(cases, same_texts_allowed=raters is not None)
        # Such a row is more often a total or a remark than a case.
        if bare := [
            row
            for row, case in enumerate(cases)
            if not (case.output or case.error or any(case.texts.values()))
        ]:
            _warn(f"{table.place(*bare[:5])}: no text at all. Delete what is not a case.")
        return cases

    def _check_columns(self) -> None:
        """Refuse rows that are no cases, and say when they would be better read as messages."""
        table, columns = self.table, self.columns
        if not table:
            raise InputError(f"{table.name}: there are no cases in it.")
        if not self.has_texts:
            advice = (
                f"Say which holds the text to be judged, with "
                f"{option(columns={'output': 'COLUMN'})}. {choices('output', table.columns)}"
            )
            if column := _message_column(table, self.others):
                mapping = option(columns={"messages": column})
                advice = f"{column!r} holds messages, so read it with {mapping}."
            raise InputError(f"{table.name}: there is no column 'output'. {advice}")
        if "messages" in columns:
            return
        if with_calls := sum(item.drops_calls for item in self.contents.items):
            loss, column = f"the tool calls in {count(with_calls, 'item')} are left out", "messages"
        elif column := _message_column(table, (columns[f] for f in TEXT_FIELDS if f in columns)):
            loss = f"the column {column!r} holds messages, which are read as one text"
        else:
            return
        mapping = option(columns={"messages": "messages" if self.contents.tool else column})
        _warn(f"{table.name}: {loss}. To read each as a conversation, use {mapping} instead.")

    def _fields(self) -> list[Row]:
        table = self.table
        rows: list[Row] = [{} for _ in table.rows]
        for field, column in self.columns.items():
            # An empty output is a real one, and a bad one. A CSV file cannot tell null from it.
            keeps_empty = field == "output" or (field == "output_b" and any(table.cells(column)))
            values = table.cells(column, null="" if keeps_empty else None)
            for row, value in zip(rows, values, strict=True):
                if (keeps_empty and isinstance(value, str)) or not is_missing(value):
                    row[field] = value
        if not self.columns.keys().isdisjoint(PART_FIELDS):
            rows = self._with_parts(rows)
        for row in rows:
            if "error" in row and is_missing(row.get("output")):
                row["output"] = ""
            elif self.keep is not None:
                row.pop("error", None)  # Beside an output, it is a column like any other.
        for name in self.keep or ():
            for row, value in zip(rows, table.column(name), strict=True):
                if value is not None:
                    row[name] = value
        if self.keep is None and (others := set(self.others)):
            for row, cells in zip(rows, table.rows, strict=True):
                row.update((n, it) for n, it in cells.items() if n in others and not is_missing(it))
        return rows

    def _with_parts(self, rows: Sequence[Row]) -> list[Row]:
        """Each row's fields, with its messages and passages made into texts."""
        if "messages" in self.columns:
            rows = [{"messages": [], **row} for row in rows]
            for side in SIDES:
                _decode_outputs([row for row in rows if row.get(side)], side)
        read: list[Row] = []
        for index, row in enumerate(rows):
            try:
                read.append(with_parts(row))
            except ValueError as error:
                case = f" (case {as_text(row['id'])!r})" if "id" in row else ""
                raise InputError(f"{self.table.place(index)}{case}: {error}.") from None
        roles = (turn.role for row in read for turn in turns_of(row))
        if isinstance(read[0].get("input"), Transcript) and "assistant" not in roles:
            raise InputError(
                f"{self.table.name}: the assistant never speaks in these messages. Say which "
                f"column holds its reply, with {option(columns={'output': 'COLUMN'})}."
            )
        return read

    def _check_blank_rows(self) -> None:
        """Without ids, a blank row may be spacing, or a case whose output is empty."""
        table = self.table
        if not table.blanks:
            return
        message = (
            f"{table.name}, {table.unit} {some(map(str, table.blanks))}: "
            f"{count(len(table.blanks), 'blank row')} cannot be told from empty outputs"
        )
        remedy = "To count them, add an id column. If they are only spacing, delete them."
        only_outputs = not self._apart and self.columns.keys().isdisjoint(("input", "context"))
        # Double spacing gives one blank row for each case, and one for the header.
        if only_outputs and len(table.blanks) > max(len(table) + 1, FEW_BLANK_ROWS):
            raise InputError(f"{message}, and they outnumber the cases. {remedy}")
        _warn(f"{message}: left out. {remedy}")

    def _refuse_repeats(self, cases: list[Case], *, same_texts_allowed: bool) -> None:
        firsts: dict[str, int] = {}
        for index, case in enumerate(cases):
            first = firsts.setdefault(case.id, index)
            if first != index and not (same_texts_allowed and cases[first].texts == case.texts):
                raise InputError(
                    f"{self.table.place(first, index)}: the id {case.id!r} is used twice. Give "
                    "each case its own, or let the texts give the ids with "
                    f"{option(columns={'id': ''})}."
                )


def _matching(contents: Contents, where: Mapping[str, str]) -> Contents:
    for column, wanted in where.items():
        values = [value or "" for value in optional_column(contents.table, column)]
        key = level_key(wanted)
        if not (kept := [row for row, value in enumerate(values) if level_key(value) == key]):
            advice = choices(wanted, dict.fromkeys(value[:40] for value in values))
            raise InputError(f"{contents.table.name}: no row's {column} is {wanted!r}. {advice}")
        contents = contents.only(kept)
    return contents


def optional_column(table: DataTable, name: str | None) -> list[Any]:
    """The texts in a column such as that of notes, or None for each row if none is named."""
    return list(map(as_text, table.column(name))) if name else [None] * len(table)


# Which column holds each field: the given one, a remembered one, or the one of its own name.


def _with_remembered(
    given: Columns, known: Mapping[str, Sequence[str]], table: DataTable, apart: Sequence[str]
) -> Columns:
    """For each field that is not given, the latest remembered column that the table has."""
    columns, taken = dict(given), set(map(column_key, [*given.values(), *apart]))
    for field, names in known.items():
        usable = [n for n in names if not n or (table.has(n) and column_key(n) not in taken)]
        if usable and field not in given:
            columns[field] = usable[0]
            taken.add(column_key(usable[0]))
    for part, field in _RIVALS.items():
        if columns.get(part) and columns.get(field):
            if part in given and field in given:
                raise InputError(f"{option('columns')}: map {part} or {field}, not both.")
            del columns[part if field in given else field]
    if not columns.get("messages") and columns.pop("system", "") and "system" in given:
        raise InputError(f"A system prompt needs {option(columns={'messages': 'COLUMN'})} too.")
    has_texts = columns.get("output") or columns.get("messages") or table.has("output")
    # Ids tie labels to cases and one run to the next, so sound ones are not dropped unasked.
    if columns.get("id") == "" and "id" not in given and (not has_texts or _has_sound_ids(table)):
        del columns["id"]
    present = {PART_FIELDS.get(field, field) for field in columns}
    for field in (*SOURCE_FIELDS, *_RIVALS):
        own = PART_FIELDS.get(field, field)
        if has_texts and field in known and own not in present and not table.has(own):
            _warn(
                f"{table.name}: the set takes a case's {field} from the column "
                f"{known[field][0]!r}, but these cases have none. If it has another name, add "
                f"{option(columns={field: 'COLUMN'})}."
            )
    return columns


def _has_sound_ids(table: DataTable) -> bool:
    ids = optional_column(table, "id") if table.has("id") else [None]
    return None not in ids and len(set(ids)) == len(ids)


def _find_columns(contents: Contents, mapped: Columns, apart: Sequence[str]) -> dict[str, str]:
    """Each field's column: the `mapped` one, or else a free one of its own name."""
    table = contents.table
    for field, column in mapped.items():
        if column and column.casefold() in map(str.casefold, apart):
            raise InputError(
                f"{table.name}: {column!r} holds labels or scores, so it cannot also be a "
                f"case's {field}."
            )
    taken = set() if contents.tool else table.holders(*apart, *mapped.values())
    found = {f: f for f in FIELDS if (own := table.holders(f)) and taken.isdisjoint(own)}
    if "id" in found and all(map(is_missing, table.cells("id"))):
        del found["id"]
    for part, field in _RIVALS.items():
        if mapped.get(part) and found.pop(field, None) and not (field in mapped or contents.tool):
            _warn(
                f"{table.name}: the column {field!r} is left out, as the {part} take its place. "
                f"If that is right, say so with {option(columns={field: ''})}."
            )
    if mapped.get("messages") and contents.tool:
        found.pop("output", None)  # An export's messages end with it.
    elif mapped.get("messages"):
        parent, dot, _ = mapped["messages"].rpartition(".")
        beside = (parent + dot + key for key in SYSTEM_KEYS)
        found["system"] = next((n for n in beside if table.has(n) and n not in mapped.values()), "")
    return {field: column for field, column in (found | dict(mapped)).items() if column}


def _message_column(table: DataTable, names: Iterable[str]) -> str | None:
    """The first of the named columns that holds messages."""
    head = table.only(range(min(len(table), _ROWS_SEEN)))
    return next((n for n in names if head.has(n) and any(map(holds_messages, head.cells(n)))), None)


# Cells that hold more than a text.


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


def _unpack_lists(rows: list[Row]) -> None:
    """An output stays as the model wrote it. Where outputs are lists, so may the task be."""
    outputs = (row.get("output") for row in rows)
    is_about_lists = any(isinstance(text, str) and _LIST.fullmatch(text) for text in outputs)
    for field in ("context",) if is_about_lists else SOURCE_FIELDS:
        for row in rows:
            if isinstance(row.get(field), str):
                row[field] = unpacked(row[field])


def unpacked(cell: str) -> str:
    """A list of texts as paragraphs, as it is read from a JSON file. Other cells stay the same."""
    if _LIST.fullmatch(cell):
        with suppress(ValueError):
            return str(as_text(json.loads(cell)))
        # Python only warns of an unknown escape, which shows that it did not write this.
        with suppress(SyntaxError, ValueError), warnings.catch_warnings(action="error"):
            return str(as_text([ast.literal_eval(item) for item in re.findall(_STRING, cell)]))
    return cell


def _derive_ids(rows: list[Row], raters: Sequence[str | None]) -> None:
    """Name each case after its texts, so that neither order nor other rows change its id."""
    seen: Counter[tuple[str, str | None]] = Counter()
    for row, rater in zip(rows, raters, strict=True):
        stem = texts_digest({field: as_text(row.get(field)) for field in TEXT_FIELDS})[:12]
        seen[stem, rater] += 1
        # The letter keeps a spreadsheet from reading the id as a number.
        row["id"] = f"c{stem}" if seen[stem, rater] == 1 else f"c{stem}-{seen[stem, rater]}"


def _warn(message: str) -> None:
    warnings.warn(message, JudgekitWarning, stacklevel=3)
