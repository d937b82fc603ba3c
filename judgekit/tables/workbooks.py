"""Excel workbooks."""

import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime
from itertools import chain, zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any

from judgekit.display import some
from judgekit.errors import InputError, choices
from judgekit.files import encodable, reading, replacing
from judgekit.tables.delimited import ROWS_SEARCHED, RawRow, find_header, is_blank

if TYPE_CHECKING:
    from openpyxl import Workbook
    from openpyxl.cell import Cell

SUFFIXES = (".xlsx", ".xlsm")
MAX_CELL_CHARACTERS = 32_767

# XML cannot hold these characters, so Excel spells them as _x000D_, and guards a literal _x.
_UNWRITABLE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
# LibreOffice writes the digits in lower case.
_SPELLED = re.compile(r"_x((?i:00[01][0-9A-F]|005F|FFF[EF]))_")
_MERGED = re.compile(rb"""<(?:\w+:)?mergeCell ref=["']([A-Z]+\d+:[A-Z]+\d+)""")


def read_sheets(path: Path, *, hidden: bool = True) -> dict[str, list[RawRow]]:
    """The rows of each sheet, as text. Without `hidden`, only the sheets that Excel shows."""
    sheets = _load(path, hidden, computed=False)
    if any(cell.startswith("=") for rows in sheets.values() for row in rows for cell in row):
        # A formula stands for its result. One that never ran is text that was taken for one.
        for name, rows in _load(path, hidden, computed=True).items():
            sheets[name] = [
                [typed if result is None else result for typed, result in zip_longest(*pair)]
                for pair in zip(sheets[name], rows, strict=True)
            ]
    return {name: list(enumerate(rows, 1)) for name, rows in sheets.items()}


def first_cells(path: Path) -> dict[str, list[object]]:
    """The values in the rows of each sheet where a header may be."""
    with _opened(path, computed=False) as book:
        return {
            sheet.title: list(chain(*sheet.iter_rows(max_row=ROWS_SEARCHED, values_only=True)))
            for sheet in book.worksheets
        }


def read_rows(path: Path, wanted: Sequence[str], sheet: str | None) -> list[RawRow]:
    """The header and the rows below it, from the named sheet or else the only one that fits."""
    sheets = read_sheets(path, hidden=sheet is not None)
    if sheet is not None and sheet not in sheets:
        raise InputError(f"{path}: there is no sheet {sheet!r}. {choices(sheet, sheets)}")
    rows = sheets[sheet or _fitting_sheet(sheets, wanted, path)] if sheets else []
    rows = rows[find_header(rows, wanted).position :]
    width = max((len(cells) for _, cells in rows), default=0)
    if width == 1:
        return rows
    return [(line, cells + [""] * (width - len(cells))) for line, cells in rows]


def _fitting_sheet(sheets: dict[str, list[RawRow]], wanted: Sequence[str], path: Path) -> str:
    """The only sheet with rows under wanted columns. Beside a better one, it takes two of them."""
    named = {}
    for name, rows in sheets.items():
        header = find_header(rows, wanted)
        if any(not is_blank(cells) for _, cells in rows[header.position + 1 :]):
            named[name] = header.wanted
    enough = min(max(named.values(), default=0), 2)
    fitting = [name for name, columns in named.items() if columns >= enough]
    if len(fitting) > 1:
        raise InputError(
            f"{path}: the sheets {some(map(repr, fitting), 20)} could each be the table. Read one "
            f"at a time, by putting its name after the file's: {path.name}#{fitting[0]}"
        )
    return next(iter(fitting or sheets))


def write_rows(path: Path, rows: Iterable[Sequence[object]]) -> None:
    from openpyxl import Workbook

    rows = list(rows)
    for number, row in enumerate(rows, 1):
        if any(isinstance(value, str) and not fits_cell(value) for value in row):
            raise InputError(
                f"{path}, row {number}: a text is longer than the {MAX_CELL_CHARACTERS:,} "
                "characters that an Excel cell holds. Write a .csv file instead."
            )

    def build() -> Workbook:
        book = Workbook(write_only=True)
        sheet = book.create_sheet()
        sheet.freeze_panes = "A2"
        for row in rows:
            sheet.append([make_cell(sheet, value) for value in row])
        return book

    save(build, path)


def save(build: Callable[[], "Workbook"], path: Path) -> None:
    """Build a workbook and write it. Either step may meet a full disk."""
    with replacing(path) as temporary:
        build().save(temporary)


def fits_cell(text: str) -> bool:
    # Excel counts an emoji as two characters.
    return len(_spelled_out(text).encode("utf-16-le", "replace")) <= 2 * MAX_CELL_CHARACTERS


def make_cell(sheet: Any, value: object) -> "Cell":
    """A cell in which text stays text, even if it starts like a formula."""
    from openpyxl.cell import WriteOnlyCell

    if value is None or isinstance(value, int | float):
        return WriteOnlyCell(sheet, value)
    cell = WriteOnlyCell(sheet, _spelled_out(str(value)))
    cell.data_type = "s"
    if str(value).startswith(tuple("=+-@")):
        cell.quotePrefix = True
    return cell


def _spelled_out(text: str) -> str:
    return _UNWRITABLE.sub(lambda match: f"_x{ord(match[0]):04X}_", encodable(text))


def _load(path: Path, hidden: bool, *, computed: bool) -> dict[str, list[list[Any]]]:
    with _opened(path, computed=computed) as book:
        return {
            sheet.title: _unmerged(sheet, [_texts(row, computed) for row in sheet.iter_rows()])
            for sheet in book.worksheets
            if hidden or sheet.sheet_state == "visible"
        }


def _unmerged(sheet: Any, rows: list[list[Any]]) -> list[list[Any]]:
    """Give a cell that is merged over several rows to each of them."""
    from openpyxl.utils import range_boundaries

    # openpyxl tells of merged cells only when it loads every cell, even millions of empty ones.
    with sheet._get_source() as source:
        areas = _MERGED.findall(source.read())
    for area in areas:
        column, top, _, bottom = range_boundaries(area.decode())
        if column and top and top <= len(rows) and column <= len(rows[top - 1]):
            for row in rows[top:bottom]:
                row.extend([""] * (column - len(row)))
                row[column - 1] = rows[top - 1][column - 1]
    return rows


@contextmanager
def _opened(path: Path, *, computed: bool) -> Iterator["Workbook"]:
    from openpyxl import load_workbook

    with reading(path), path.open("rb") as file, warnings.catch_warnings():
        # openpyxl warns of each style and extension that it would lose on saving.
        warnings.simplefilter("ignore")
        try:
            with closing(load_workbook(file, read_only=True, data_only=computed)) as book:
                # Some programs record a sheet's size wrongly, which would cut it short.
                for sheet in book.worksheets:
                    sheet.reset_dimensions()
                yield book
        except MemoryError:
            raise
        except Exception:  # A damaged workbook fails in zipfile, the XML parser or openpyxl.
            raise InputError(
                f"{path}: not a readable Excel workbook. Save it as .xlsx, without a password."
            ) from None


def _texts(row: Sequence[Any], computed: bool) -> list[str | None]:
    """A row up to its last value, which may be an empty text. A result that is lacking is None."""
    # Cells beyond the last value have only a style.
    filled = (n for n, cell in enumerate(row, 1) if cell.value is not None or cell.data_type != "n")
    return [
        None if computed and cell.value is None and cell.data_type != "str" else _text(cell)
        for cell in row[: max(filled, default=0)]
    ]


def _text(cell: Any) -> str:
    """A cell as it would be saved in a CSV file."""
    match cell.value:
        case None:
            return ""
        case str(text):
            return _SPELLED.sub(lambda match: chr(int(match[1], 16)), text)
        case bool(truth):
            return str(truth).upper()
        case datetime() as moment:
            return str(moment).removesuffix(" 00:00:00")
        case int(number) if set(cell.number_format) == {"0"}:
            return str(number).zfill(len(cell.number_format))
    return str(cell.value)
