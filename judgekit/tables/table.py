"""The one way in and out for tables: CSV, TSV, xlsx, JSON, JSON Lines and DataFrames."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeAlias

from judgekit import workspace
from judgekit.display import some
from judgekit.errors import InputError, choices
from judgekit.files import PathLike, encodable, json_lines, parse_json, read_text
from judgekit.tables import delimited, workbooks
from judgekit.tables.delimited import RawRow, column_key, column_names, is_blank

if TYPE_CHECKING:
    import pandas as pd

TableSource: TypeAlias = "PathLike | pd.DataFrame"

_OTHER_FORMATS = (".xls", ".ods", ".numbers", ".parquet", ".gz", ".zip")
# In the place of a key that a row lacks, which is not the same as a null.
_ABSENT = object()


@dataclass(eq=False, repr=False)
class DataTable:
    """Rows by column name. Values are as the file spells them, so a CSV's are all text.

    `numbered` holds each row under its number in the file, which counts in `unit`. `blanks` numbers
    the rows that were passed over, and might have been rows of empty values. `is_flat` says that a
    list would have been written into its cell as text.
    """

    name: str
    numbered: dict[int, dict[str, Any]]
    unit: str
    columns: Sequence[str] = ()
    blanks: Sequence[int] = ()
    is_flat: bool = False

    def __post_init__(self) -> None:
        self.rows, self._numbers = list(self.numbered.values()), list(self.numbered)
        self.columns = list(dict.fromkeys(filter(None, self.columns or chain(*self.rows))))
        self._spellings: dict[str, list[str]] = defaultdict(list)
        for column in self.columns:
            self._spellings[column_key(column)].append(column)

    def __len__(self) -> int:
        return len(self.rows)

    def place(self, *row_indexes: int) -> str:
        """Where rows are in the file, for a message."""
        rows = (f"{self.unit} {self._numbers[index]}" for index in row_indexes)
        return f"{self.name}, {' and '.join(rows)}"

    def has(self, name: str) -> bool:
        return self._find(name) is not None

    def column(self, name: str) -> list[Any]:
        """A column's values, with None for a blank. A dotted name reaches into nested JSON."""
        return [None if is_missing(value) else value for value in self.cells(name)]

    def cells(self, name: str, *, null: object = None) -> list[Any]:
        """Like `column`, but an empty text stays what it is, and a stated null becomes `null`."""
        if (values := self._find(name)) is None:
            advice = choices(name, (column[:60] for column in self.columns))
            raise InputError(f"{self.name}: there is no column {name!r}. {advice}")
        return [None if each is _ABSENT else null if _is_null(each) else each for each in values]

    def holders(self, *names: str) -> set[str]:
        """The columns that some names, dotted or not, draw on."""
        return {column for name in names for column in self._split(name)[0]}

    def only(self, row_indexes: Sequence[int]) -> Self:
        kept = {self._numbers[index]: self.rows[index] for index in row_indexes}
        return replace(self, numbered=kept, blanks=())

    def _split(self, name: str) -> tuple[list[str], list[str]]:
        """A column's spellings, the exact one first, and the steps from it into nested JSON."""
        steps = name.split(".")
        for cut in range(len(steps), 0, -1):
            head = ".".join(steps[:cut])
            if spellings := self._spellings.get(column_key(head)):
                return sorted(spellings, key=lambda spelling: spelling != head), steps[cut:]
        return [], []

    def _find(self, name: str) -> list[Any] | None:
        spellings, steps = self._split(name)
        if not spellings:
            return None
        if self.is_flat and len(spellings) > 1 and spellings[0] != name and not steps:
            alike = some(map(repr, spellings))
            raise InputError(f"{self.name}: {name!r} could be any of {alike}. Rename all but one.")
        # The rows of a JSON file may each spell a key in their own way.
        values = [row.get(spellings[0], _ABSENT) for row in self.rows]
        for other in spellings[1:]:
            values = [
                row.get(other, value) if value is None or value is _ABSENT else value
                for row, value in zip(self.rows, values, strict=True)
            ]
        if not steps:
            return values
        inner = [reduce(_step_into, steps, value) for value in values]
        if inner and all(value is _ABSENT for value in inner):
            return None
        # Whatever is asked of an empty cell is empty too.
        return [None if is_missing(cell) else it for cell, it in zip(values, inner, strict=True)]


def is_missing(value: object) -> bool:
    """Whether a value is None, NaN or blank text."""
    return not value.strip() if isinstance(value, str) else _is_null(value)


def _is_null(value: object) -> bool:
    return value is None or value != value


def read_table(
    source: TableSource, *, columns: Sequence[str] = (), encoding: str | None = None
) -> DataTable:
    """Read a file or a DataFrame. The wanted `columns` help to find the header and separator."""
    if (path := source_path(source)) is None:
        return _from_frame(source)
    suffix = path.suffix.lower()
    if suffix in (".jsonl", ".ndjson"):
        try:
            return _from_json(list(json_lines(path, encoding)), path, "line")
        except InputError:
            # Some programs write an array under this name.
            if not read_text(path, encoding).lstrip().startswith("["):
                raise
    if suffix in (".json", ".jsonl", ".ndjson"):
        return json_table(read_json(path, encoding), path, columns)
    if suffix in workbooks.SUFFIXES:
        sheet = _file_and_sheet(source)[1]
        name = f"{path}#{sheet}" if sheet else str(path)
        return _from_rows(workbooks.read_rows(path, columns, sheet), name, "row")
    if suffix in _OTHER_FORMATS:
        raise InputError(f"{path}: {suffix} files cannot be read. Save it as CSV, xlsx or JSON.")
    return _from_rows(delimited.read_rows(path, columns, encoding), str(path), "line")


def write_table(path: PathLike, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write CSV or xlsx, by the suffix. No text turns into a formula in a spreadsheet."""
    path = Path(path)
    writers = {".csv": delimited.write_rows, ".xlsx": workbooks.write_rows}
    if path.suffix.lower() not in writers:
        raise InputError(f"{path}: a table is written as .csv or .xlsx. End the name in either.")
    writers[path.suffix.lower()](path, chain([header], rows))


def source_path(source: TableSource) -> Path | None:
    """Where a source's file is. A DataFrame has none."""
    return None if hasattr(source, "columns") else workspace.locate(_file_and_sheet(source)[0])


def _file_and_sheet(source: Any) -> tuple[str, str | None]:
    """`book.xlsx#March` names a sheet of a workbook."""
    named = re.fullmatch(r"(?i)(.*\.xls[xm])#([^/\\]+)", path := os.fspath(source))
    return (named[1], named[2]) if named else (path, None)


def read_json(path: Path, encoding: str | None) -> Any:
    """The value in a .json file, which many programs fill with JSON Lines."""
    text = read_text(path, encoding)
    first, _, rest = text.strip().partition("\n")
    if first.startswith("{") and first.rstrip().endswith("}") and rest.lstrip().startswith("{"):
        return [value for _, value in json_lines(path, encoding)]
    return parse_json(text, path)


def json_table(document: Any, path: Path, wanted: Sequence[str]) -> DataTable:
    """An array of objects, bare or as the only one in an object; whole columns; or a single row."""
    if isinstance(document, dict):
        arrays = [
            key
            for key, value in document.items()
            if isinstance(value, list) and value and isinstance(value[0], dict)
        ]
        if len(arrays) > 1 and not any(name.partition(".")[0] in document for name in wanted):
            raise InputError(
                f"{path}: the lists {some(map(repr, arrays), 20)} could each be the table. Save "
                "the one to read in a file of its own."
            )
        if len(arrays) == 1 and "output" not in document:
            document = document[arrays[0]]
        else:
            document = _rows_of_columns(document) or [document]
    if not isinstance(document, list):
        raise InputError(f"{path}: not a table. It should hold an array of objects.")
    return _from_json(list(enumerate(document, 1)), path, "item")


def _rows_of_columns(columns: dict[str, Any]) -> list[dict[str, Any]]:
    """The rows, if each key holds a column: as a list, or by row number as pandas writes it."""
    cells: list[list[Any]] = []
    for column in columns.values():
        is_numbered = isinstance(column, dict) and all(map(str.isdecimal, column))
        if not (is_numbered or isinstance(column, list)):
            return []
        cells.append(list(column.values()) if is_numbered else column)
    if len(set(map(len, cells))) != 1:
        return []
    return [dict(zip(columns, row, strict=True)) for row in zip(*cells, strict=True)]


def _from_rows(rows: list[RawRow], name: str, unit: str) -> DataTable:
    """A header and the rows below it."""
    if not rows or is_blank(rows[0][1]):
        raise InputError(f"{name}: the file is empty.")
    line, header = rows[0]
    names = column_names(header, f"{name}, {unit} {line}")
    kept, blanks = {}, []
    for number, cells in rows[1:]:
        # In a single column, an empty text that is written out is a value like any other.
        if is_blank(cells) and not len(names) == len(cells) == 1:
            # Under several columns, an empty line lacks the separators that a row would have.
            if cells or len(names) == 1:
                blanks.append(number)
        # Files that were joined end to end repeat their header.
        elif len(names) == 1 or cells != header:
            kept[number] = dict(zip(names, cells, strict=False))
    return DataTable(name, kept, unit, names, blanks, is_flat=True)


def _from_json(items: list[tuple[int, Any]], path: Path, unit: str) -> DataTable:
    for number, item in items:
        if not isinstance(item, dict):
            raise InputError(f'{path}, {unit} {number}: not an object like {{"output": "..."}}.')
    blanks = [number for number, item in items if not item]
    if not (rows := {number: item for number, item in items if item}):
        raise InputError(f"{path}: the file is empty.")
    return DataTable(str(path), rows, unit, blanks=blanks)


def _from_frame(frame: Any) -> DataTable:
    names = column_names([encodable(str(name)) for name in frame.columns], "the DataFrame")
    cells = frame.astype(object).where(frame.notna(), None)
    kept, blanks = {}, []
    for number, row in enumerate(cells.itertuples(index=False, name=None), 1):
        values = dict(zip(names, map(_plain, row), strict=False))
        if len(names) != 1 and all(map(is_missing, values.values())):
            blanks.append(number)
        else:
            kept[number] = values
    return DataTable("the DataFrame", kept, "row", names, blanks, is_flat=True)


def _plain(value: Any) -> Any:
    """A DataFrame's cell as a file would have it, without numpy's arrays and numbers."""
    match value.tolist() if hasattr(value, "tolist") else value:
        case str(text):
            return encodable(text)
        case list(items):
            return list(map(_plain, items))
        case dict(fields):
            return {_plain(key): _plain(inner) for key, inner in fields.items()}
        case other:
            return other


def _step_into(value: Any, step: str) -> Any:
    # A cell may hold JSON, which some exports encode twice.
    with suppress(InputError):
        while isinstance(value, str) and value.lstrip().startswith(("{", "[", '"')):
            value = parse_json(value, Path())
    if isinstance(value, dict):
        if step in value:
            return value[step]
        alike = (inner for key, inner in value.items() if column_key(str(key)) == column_key(step))
        return next(alike, _ABSENT)
    if isinstance(value, list):
        with suppress(ValueError, IndexError):
            return value[int(step)]
    return _ABSENT
