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
    return CaseRows.open(source, columns, encoding=encoding, folder=folder).cases()


class CaseRows:
    """A source, and which of its columns holds each field of a case.

    Args:
        contents: The file, as a table.
        columns: The column of each field that does not go by its own name.
        apart: Columns that hold labels or scores, and stay out of the cases.
        keep: The other columns that the cases keep. By default, all.

    Attributes:
        left_out: The columns that are not read at all.
    """

    def __init__(
        self,
        contents: Contents,
        columns: Columns,
        apart: Sequence[str] = (),
        keep: Sequence[str] | None = None,
    ) -> None:
        table = contents.table
        apart = () if contents.tool else apart
        held_apart = {holder for name in apart for holder in table.holders(name)}
        for field, column in columns.items():
            if column and column.casefold() in map(str.casefold, apart):
                raise InputError(
                    f"{table.name}: {column!r} holds labels or scores, so it cannot also be a "
                    f"case's {field}."
                )
        taken = held_apart | {holder for name in columns.values() for holder in table.holders(name)}
        found = {
            field: field
            for field in FIELDS
            if (holders := table.holders(field)) and (contents.tool or taken.isdisjoint(holders))
        }
        self.columns = {
            field: column
            for field, column in (found_columns(contents, columns, found) | dict(columns)).items()
            if column
        }
        if "system" in self.columns:
            taken.update(table.holders(self.columns["system"]))
        # The field that must be there for a row to be judged.
        self._judged = "messages" if "messages" in self.columns else "output"
        taken.update(holder for field in FIELDS for holder in table.holders(field))
        # An export's other keys hold its verdicts.
        others = [] if contents.tool else [c for c in table.columns if c not in taken]
        self.keep = [keep] if isinstance(keep, str) else keep
        for name in set(self.keep or ()).intersection(FIELDS) - {"error"}:
            raise InputError(f"{option(keep=name)}: that is a field of a case, so map it instead.")
        kept = {holder for name in self.keep or () for holder in table.holders(name)}
        self._extras = others if keep is None else []
        self.left_out = [] if keep is None else [name for name in others if name not in kept]
        self._has_marks = bool(apart)
        self.contents, self.table = contents, table
        if "id" in found and "id" not in columns and all(map(is_missing, self.table.cells("id"))):
            del self.columns["id"]

    @classmethod
    def open(
        cls,
        source: TableSource,
        columns: Columns | None,
        *,
        apart: Sequence[str] = (),
        keep: Sequence[str] | None = None,
        encoding: str | None = None,
        folder: Path | None = None,
        where: Mapping[str, str] | None = None,
    ) -> "CaseRows":
        """Read the rows with the values in `where`, by the columns that the set `folder` knows."""
        columns, where = columns or {}, where or {}
        check_fields(columns)
        known = remembered_columns(folder) if folder else {}
        wanted = [*FIELDS, *columns.values(), *chain(*known.values()), *apart, *where]
        contents = _matching(read_contents(source, list(filter(None, wanted)), encoding), where)
        return cls(contents, _with_remembered(columns, known, contents.table, apart), apart, keep)

    @property
    def has_texts(self) -> bool:
        """Whether the rows are whole cases, and do not only refer to a set's cases."""
        return self._judged in self.columns

    def cases(self, raters: Sequence[str | None] | None = None) -> list[Case]:
        """A case for each row. Given each row's rater, a case may come once for each of them."""
        table = self.table
        if not table:
            raise InputError(f"{table.name}: there are no cases in it.")
        if not self.has_texts:
            if column := next(message_columns(table, [*self._extras, *self.left_out]), None):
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
        self._warn_of_no_text(cases)
        return cases

    def _fields(self) -> list[dict[str, Any]]:
        rows: list[dict[str, Any]] = [{} for _ in self.table.rows]
        for field, column in self.columns.items():
            values = self.table.cells(column)
            # An empty output is a real one, and a bad one. A CSV file cannot tell null from it.
            keeps_empty = field == "output" or (field == "output_b" and any(values))
            if keeps_empty:
                values = self.table.cells(column, null="")
            for row, value in zip(rows, values, strict=True):
                if (keeps_empty and isinstance(value, str)) or not is_missing(value):
                    row[field] = value
        if not self.columns.keys().isdisjoint(PART_FIELDS):
            rows = rows_with_parts(self.table, rows, self.columns)
        for row in rows if "error" in self.columns else ():
            if is_missing(row.get("output")) and "error" in row:
                row["output"] = ""
            elif self.keep is not None:
                row.pop("error", None)  # Beside an output, it is a column like any other.
        for name in self.keep or ():
            for row, value in zip(rows, self.table.column(name), strict=True):
                if value is not None:
                    row[name] = value
        if extras := set(self._extras):
            for row, cells in zip(rows, self.table.rows, strict=True):
                row.update(
                    (name, value)
                    for name, value in cells.items()
                    if name in extras and not is_missing(value)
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
        only_outputs = not self._has_marks and self.columns.keys().isdisjoint(("input", "context"))
        # Double spacing gives one blank row for each case, and one for the header.
        if only_outputs and len(table.blanks) > max(len(table) + 1, FEW_BLANK_ROWS):
            raise InputError(f"{message}, and they outnumber the cases. {remedy}")
        warnings.warn(f"{message}: left out. {remedy}", JudgekitWarning, stacklevel=2)

    def _warn_of_no_text(self, cases: list[Case]) -> None:
        """Such a row is more often a total or a remark than a case."""
        bare = [
            row
            for row, case in enumerate(cases)
            if not (case.output or case.error or any(case.texts.values()))
        ]
        if bare:
            message = f"{self.table.place(*bare[:5])}: no text at all. Delete what is not a case."
            warnings.warn(message, JudgekitWarning, stacklevel=2)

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
            why = "holds another field" if table.has(known[field][0]) else "is not there"
            message = (
                f"{table.name}: the set takes a case's {field} from the column "
                f"{known[field][0]!r}, which {why}, so these cases have none. If it has "
                f"another name, add {option(columns={field: 'COLUMN'})}."
            )
            warnings.warn(message, JudgekitWarning, stacklevel=2)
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
