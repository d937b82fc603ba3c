"""A set's columns.jsonl: where the team's files keep each field of a case."""

from collections.abc import Mapping
from pathlib import Path

from pydantic import AwareDatetime

from judgekit.advice import option
from judgekit.cases import Case
from judgekit.conversations.reading import PART_FIELDS
from judgekit.errors import InputError, choices
from judgekit.files import FORMAT, Format, Record, now, read_log

# By a case's field: its column, or "" for none.
Columns = Mapping[str, str]

FIELDS = tuple(Case.model_fields)
# A column is never taken for one of the parts by its name alone: released sets keep those unseen.
_MAPPED = (*FIELDS, *PART_FIELDS)


class MappedColumn(Record):
    format: Format = FORMAT
    time: AwareDatetime | None = None
    field: str
    column: str


def columns_file(folder: Path) -> Path:
    return folder / "columns.jsonl"


def remembered_columns(folder: Path) -> dict[str, list[str]]:
    """The columns that each field was mapped to, the latest first."""
    found: dict[str, list[str]] = {}
    for _, mapped in reversed(read_log(MappedColumn, columns_file(folder))):
        if mapped.field in _MAPPED:
            found.setdefault(mapped.field, []).append(mapped.column)
    return found


def new_columns(folder: Path, columns: Columns) -> list[MappedColumn]:
    """The lines that would make a set remember a mapping."""
    check_fields(columns)
    known = remembered_columns(folder)
    return [
        MappedColumn(time=now(), field=field, column=column or "")
        for field, column in columns.items()
        if known.get(field, [])[:1] != [column or ""]
    ]


def check_fields(columns: Columns) -> None:
    for field in columns:
        if field not in _MAPPED:
            raise InputError(
                f"{option('columns')}: {field!r} is not a field. {choices(field, _MAPPED)}"
            )
