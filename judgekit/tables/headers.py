"""Finding the header among a table's first rows, which may open with a title."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from judgekit.errors import InputError

ROWS_SEARCHED = 30

# The line on which a row starts, and its cells. An empty line has none, and `""` has one.
RawRow = tuple[int, list[str]]


class Header(NamedTuple):
    """Of several readings of a file, the one with the greatest `fit` is right."""

    position: int
    fit: tuple[int, ...]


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
        return Header(0, (-1,))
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
    return Header(places[position], (named[position], len(split), split.count(width), width))


def column_names(header: Sequence[str], where: object) -> list[str]:
    """The header's names. A column without one, such as a saved index, gets ""."""
    names = [cell.strip() for cell in header[: extent(header)]]
    for name, uses in Counter(filter(None, names)).items():
        if uses > 1:
            raise InputError(f"{where}: two columns are called {name[:80]!r}. Rename one.")
    return names
