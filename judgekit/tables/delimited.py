"""Rows of text cells: finding their header, and reading and writing them as CSV or TSV."""

import codecs
import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from judgekit.display import count
from judgekit.errors import InputError
from judgekit.files import MAX_FILE_BYTES, read_text, reading, replacing

ROWS_SEARCHED = 30

# The line on which a row starts, and its cells. An empty line has none, and `""` has one.
RawRow = tuple[int, list[str]]

_LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]++")
# A spreadsheet runs a cell that starts like this, unless an apostrophe comes first.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
# How judgekit's own files begin. In any other, an apostrophe is part of the text.
_OWN_START = codecs.BOM_UTF8 + b'"'


class Header(NamedTuple):
    """A row that may be the header. Of several readings of a file, the best `fit` is right.

    It names `wanted` of the wanted columns. From it on, `split` rows have several cells, and
    `regular` of those have its `width`.
    """

    wanted: int = -1
    split: int = 0
    regular: int = 0
    width: int = 0
    position: int = 0

    @property
    def fit(self) -> tuple[int, ...]:
        return self.wanted, self.split, self.regular, self.width


def column_key(name: str) -> str:
    """One spelling for a column's name, whatever its letter case and spacing."""
    return " ".join(unicodedata.normalize("NFKC", name).replace("_", " ").split()).casefold()


def is_blank(cells: Sequence[str]) -> bool:
    return not any(map(str.strip, cells))


def extent(cells: Sequence[str]) -> int:
    """How many cells there are up to the last one that is filled."""
    return max((place for place, cell in enumerate(cells, 1) if cell.strip()), default=0)


def find_header(rows: Iterable[RawRow], wanted: Sequence[str]) -> Header:
    """The row that names most of the wanted columns, else the first that spans the table."""
    filled = ((place, cells) for place, (_, cells) in enumerate(rows) if not is_blank(cells))
    if not (searched := dict(islice(filled, ROWS_SEARCHED))):
        return Header()
    places, top = list(searched), list(searched.values())
    keys = {column_key(part) for name in wanted for part in (name, name.partition(".")[0])}
    named = [len(keys.intersection(map(column_key, cells))) for cells in top]
    position = named.index(max(named))
    # One hit in a wide row may be a value that happens to spell a column's name.
    if named[position] < (2 if extent(top[position]) > 2 else 1):
        widths = Counter(map(extent, top))
        usual = max(widths, key=lambda width: (widths[width], width))
        position = next(place for place, cells in enumerate(top) if extent(cells) >= usual)
    width = len(top[position])
    split = [len(cells) for cells in top[position:] if len(cells) > 1] if width > 1 else []
    return Header(named[position], len(split), split.count(width), width, places[position])


def column_names(header: Sequence[str], where: object) -> list[str]:
    """The header's names. A column without one, such as a saved index, gets ""."""
    names = [cell.strip() for cell in header[: extent(header)]]
    for name, uses in Counter(filter(None, names)).items():
        if uses > 1:
            raise InputError(f"{where}: two columns are called {name[:80]!r}. Rename one.")
    return names


@contextmanager
def _long_cells() -> Iterator[None]:
    """The csv module's own limit is below that of a case's text, which is checked later."""
    limit = csv.field_size_limit(MAX_FILE_BYTES)
    try:
        yield
    finally:
        csv.field_size_limit(limit)


@_long_cells()
def read_rows(path: Path, wanted: Sequence[str], encoding: str | None) -> list[RawRow]:
    """The header and the rows below it. Those that are filled are all as wide as it is."""
    # Only these end a line: str.splitlines would also split at U+2028 inside a text.
    lines = _LINE.findall(read_text(path, encoding))
    separators = "\t,;|" if path.suffix.lower() == ".tsv" else ",;\t|"
    headers = {separator: find_header(_split(lines, separator), wanted) for separator in separators}
    separator = max(headers, key=lambda separator: headers[separator].fit)
    start = headers[separator].position
    try:
        rows = _read(lines, separator, start, path)
    except InputError:
        rows = _read(_closed_up("".join(lines), separator), separator, start, path)
    with reading(path), path.open("rb") as file:
        is_own = file.read(len(_OWN_START)) == _OWN_START
    return [(line, list(map(_unguarded, cells))) for line, cells in rows] if is_own else rows


def write_rows(path: Path, rows: Iterable[Sequence[object]]) -> None:
    # Excel needs the byte-order mark to read UTF-8.
    with (
        replacing(path) as temporary,
        temporary.open("w", encoding="utf-8-sig", newline="") as file,
    ):
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerows(map(_guarded, row) for row in rows)


def _read(lines: list[str], separator: str, start: int, path: Path) -> list[RawRow]:
    def read(*, quoted: bool) -> list[RawRow]:
        rows = list(_split(lines, separator, quoted=quoted, strict_for=path))[start:]
        return _rectangular(rows, path)

    if separator != "\t":
        return read(quoted=True)
    # Some programs quote a TSV's cells, and for others a quotation mark is only text.
    try:
        plain = read(quoted=False)
    except InputError:
        return read(quoted=True)
    with suppress(InputError):
        quoted = read(quoted=True)
        if len(_filled(quoted)) == len(_filled(plain)) or len(plain[0][1]) == 1:
            return quoted
    return plain


def _split(
    lines: list[str], separator: str, *, quoted: bool = True, strict_for: Path | None = None
) -> Iterator[RawRow]:
    # Only if a space follows every separator is it no part of the text.
    top = "".join(lines[:ROWS_SEARCHED])
    is_spaced = separator in top and not re.search(rf'{re.escape(separator)}[^ "\r\n]', top)
    reader = csv.reader(
        lines,
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=is_spaced,
        strict=strict_for is not None,
    )
    line = 1
    try:
        for cells in reader:
            is_empty_line = len(cells) == 1 and lines[line - 1].isspace()
            yield line, [] if is_empty_line else cells
            line = reader.line_num + 1
    except csv.Error:
        raise InputError(
            f"{strict_for}, line {line}: a quoted cell is not closed where it should be. "
            "Put the whole cell in quotation marks, and double those inside it."
        ) from None


def _closed_up(text: str, separator: str) -> list[str]:
    """The lines without spaces after a cell's closing quote, which the csv module refuses."""
    ends = re.escape(separator) + r"\r\n"
    spaces = " " if separator == "\t" else r" \t"
    quoted_cell = rf'(?<![^{ends}])( *+"(?:[^"]++|"")*+")[{spaces}]*+(?![^{ends}])'
    return _LINE.findall(re.sub(quoted_cell, r"\1", text))


def _rectangular(rows: list[RawRow], path: Path) -> list[RawRow]:
    """Refuse a row that is short or long: its cells would land under the wrong names."""
    if not (filled := _filled(rows)):
        return []
    header, named = filled[0][1], extent(filled[0][1])
    widths = {len(cells) for _, cells in filled[1:]}
    # A separator at the end of every row, or of the header alone, shifts nothing.
    width = max(named, *widths) if len(widths) == 1 else len(header)
    for line, cells in filled[1:]:
        if len(cells) != width or (width > named and not is_blank(cells[named:])):
            raise InputError(
                f"{path}, line {line}: {count(len(cells), 'cell')} under a header of {named}, "
                f"starting with {cells[0][:40]!r}. Delete a row that is no case; otherwise look "
                "for a missing separator, or for one inside a text that is not quoted."
            )
    return rows


def _filled(rows: list[RawRow]) -> list[RawRow]:
    return [row for row in rows if not is_blank(row[1])]


def _guarded(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def _unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
