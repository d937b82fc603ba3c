"""From the rows of a table or an export to cases."""

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from judgekit.advice import option
from judgekit.cases import SOURCE_FIELDS, TEXT_FIELDS, Case, as_text, texts_digest
from judgekit.conversations.reading import PART_FIELDS
from judgekit.display import count, some
from judgekit.errors import InputError, JudgekitWarning, choices
from judgekit.files import invalid
from judgekit.golden.folder import FIELDS, Columns, check_fields, remembered_columns
from judgekit.golden.golden_set import GoldenSet
from judgekit.importing.cells import (
    found_columns,
    hint_at_conversations,
    is_list,
    message_columns,
    rows_with_parts,
    unpacked,
    without_rivals,
)
from judgekit.importing.exports import Contents, read_contents
from judgekit.rubric import level_key
from judgekit.tables.delimited import column_key
from judgekit.tables.table import DataTable, TableSource, is_missing

# So many blank rows may be a person's spacing, however short the table.
FEW_BLANK_ROWS = 10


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
    return CaseRows(source, columns, encoding=encoding, folder=folder).cases()


class CaseRows:
    """A source, and which of its columns holds each field of a case.

    Args:
        source: A file or a DataFrame.
        given: The column of each field that does not go by its own name.
        apart: Columns that hold labels or scores, and stay out of the cases.
        keep: The other columns that the cases keep. By default, all.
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
        keep: Sequence[str] | None = None,
        encoding: str | None = None,
        folder: Path | None = None,
        where: Mapping[str, str] | None = None,
    ) -> None:
        self.given, self.keep = given or {}, [keep] if isinstance(keep, str) else keep
        check_fields(self.given)
        for name in set(self.keep or ()).intersection(FIELDS) - {"error"}:
            raise InputError(f"{option(keep=name)}: that is a field of a case, so map it instead.")
        known, where = remembered_columns(folder) if folder else {}, where or {}
        wanted = [*FIELDS, *self.given.values(), *chain(*known.values()), *apart, *where]
        contents = _matching(read_contents(source, list(filter(None, wanted)), encoding), where)
        table = contents.table
        self.contents, self.table = contents, table
        mapped = _with_remembered(self.given, known, table, apart)
        self._apart = () if contents.tool else apart
        self.columns = _find_columns(contents, mapped, self._apart)
        self.has_texts = "messages" in self.columns or "output" in self.columns
        used = [*FIELDS, *self.columns.values(), *apart, *(self.keep or ())]
        taken = {holder for name in used for holder in table.holders(name)}
        # An export's other keys hold its verdicts.
        self.others = [] if contents.tool else [name for name in table.columns if name not in taken]

    def cases(self, raters: Sequence[str | None] | None = None) -> list[Case]:
        """A case for each row. Given each row's rater, a case may come once for each of them."""
        table = self.table
        if not table:
            raise InputError(f"{table.name}: there are no cases in it.")
        if not self.has_texts:
            if column := next(message_columns(table, self.others), None):
                raise InputError(
                    f"{table.name}: there is no column 'output', but {column!r} holds messages. "
                    f"Read them as conversations with {option(columns={'messages': column})}."
                )
            raise InputError(
                f"{table.name}: there is no column 'output'. Say which holds the text to be "
                f"judged, with {option(columns={'output': 'COLUMN'})}. "
                + choices("output", table.columns)
            )
        hint_at_conversations(self.contents, self.columns)
        rows = self._fields()
        if "id" not in self.columns:
            self._check_blank_rows()
            _derive_ids(rows, raters or [None] * len(rows))
        # After the ids, which go by a cell as it is spelled.
        if table.is_flat:
            _unpack_lists(rows)
        cases: list[Case] = []
        try:
            for row in rows:
                cases.append(Case.model_validate(row))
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

    def _fields(self) -> list[dict[str, Any]]:
        table = self.table
        rows: list[dict[str, Any]] = [{} for _ in table.rows]
        for field, column in self.columns.items():
            # An empty output is a real one, and a bad one. A CSV file cannot tell null from it.
            keeps_empty = field == "output" or (field == "output_b" and any(table.cells(column)))
            values = table.cells(column, null="" if keeps_empty else None)
            for row, value in zip(rows, values, strict=True):
                if (keeps_empty and isinstance(value, str)) or not is_missing(value):
                    row[field] = value
        if not self.columns.keys().isdisjoint(PART_FIELDS):
            rows = rows_with_parts(table, rows, self.columns)
        for row in rows if "error" in self.columns else ():
            if is_missing(row.get("output")) and "error" in row:
                row["output"] = ""
            elif self.keep is not None:
                row.pop("error", None)  # Beside an output, it is a column like any other.
        for name in self.keep or ():
            for row, value in zip(rows, table.column(name), strict=True):
                if value is not None:
                    row[name] = value
        if self.keep is None and (others := set(self.others)):
            for row, cells in zip(rows, table.rows, strict=True):
                row.update(
                    (name, value)
                    for name, value in cells.items()
                    if name in others and not is_missing(value)
                )
        return rows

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
        values = [str(as_text(value) or "") for value in contents.table.column(column)]
        key = level_key(wanted)
        if not (kept := [row for row, value in enumerate(values) if level_key(value) == key]):
            advice = choices(wanted, dict.fromkeys(value[:40] for value in values))
            raise InputError(f"{contents.table.name}: no row's {column} is {wanted!r}. {advice}")
        contents = contents.only(kept)
    return contents


def _find_columns(contents: Contents, mapped: Columns, apart: Sequence[str]) -> dict[str, str]:
    """Each field's column: the `mapped` one, or else a free one of its own name."""
    table = contents.table
    for field, column in mapped.items():
        if column and column.casefold() in map(str.casefold, apart):
            raise InputError(
                f"{table.name}: {column!r} holds labels or scores, so it cannot also be a "
                f"case's {field}."
            )
    taken = {holder for name in (*apart, *mapped.values()) for holder in table.holders(name)}
    by_name = {
        field: field
        for field in FIELDS
        if (holders := table.holders(field)) and (contents.tool or taken.isdisjoint(holders))
    }
    if "id" in by_name and all(map(is_missing, table.cells("id"))):
        del by_name["id"]
    found = found_columns(contents, mapped, by_name) | dict(mapped)
    return {field: column for field, column in found.items() if column}


def _with_remembered(
    given: Columns, known: Mapping[str, Sequence[str]], table: DataTable, apart: Sequence[str]
) -> Columns:
    """For each field that is not given, the latest remembered column that the table has."""
    columns, taken = dict(given), set(map(column_key, [*given.values(), *apart])) - {""}
    for field, names in known.items():
        free = (name for name in names if column_key(name) not in taken)
        found = next((name for name in free if not name or table.has(name)), None)
        if field not in given and found is not None:
            columns[field] = found
            taken.update([column_key(found)] if found else [])
    columns = without_rivals(columns, given)
    has_texts = columns.get("output") or columns.get("messages") or table.has("output")
    # Ids tie labels to cases and one run to the next, so sound ones are not dropped unasked.
    if columns.get("id") == "" and "id" not in given and (not has_texts or _has_sound_ids(table)):
        del columns["id"]
    present = {PART_FIELDS.get(field, field) for field in columns}
    for field in (*SOURCE_FIELDS, "messages", "passages") if has_texts else ():
        own = PART_FIELDS.get(field, field)
        if field in known and own not in present and not table.has(own):
            _warn(
                f"{table.name}: the set takes a case's {field} from the column "
                f"{known[field][0]!r}, but these cases have none. If it has another name, add "
                f"{option(columns={field: 'COLUMN'})}."
            )
    return columns


def _has_sound_ids(table: DataTable) -> bool:
    ids = table.column("id") if table.has("id") else [None]
    return None not in ids and len(set(map(as_text, ids))) == len(ids)


def _unpack_lists(rows: list[dict[str, Any]]) -> None:
    """An output stays as the model wrote it. Where outputs are lists, so may the task be."""
    is_about_lists = any(is_list(row.get("output")) for row in rows)
    for field in ("context",) if is_about_lists else SOURCE_FIELDS:
        for row in rows:
            if isinstance(row.get(field), str):
                row[field] = unpacked(row[field])


def _derive_ids(rows: list[dict[str, Any]], raters: Sequence[str | None]) -> None:
    """Name each case after its texts, so that neither order nor other rows change its id."""
    seen: Counter[tuple[str, str | None]] = Counter()
    for row, rater in zip(rows, raters, strict=True):
        stem = texts_digest({field: as_text(row.get(field)) for field in TEXT_FIELDS})[:12]
        seen[stem, rater] += 1
        # The letter keeps a spreadsheet from reading the id as a number.
        row["id"] = f"c{stem}" if seen[stem, rater] == 1 else f"c{stem}-{seen[stem, rater]}"


def optional_column(table: DataTable, name: str | None) -> list[Any]:
    """The texts in a column such as that of notes, or None for each row if none is named."""
    return list(map(as_text, table.column(name))) if name else [None] * len(table)


def _warn(message: str) -> None:
    warnings.warn(message, JudgekitWarning, stacklevel=3)
