"""A set's folder: its cases, its remembered columns, its ledger, and git's rules for merging."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import ClassVar, Self

from pydantic import AwareDatetime

from judgekit import migrate
from judgekit.advice import option
from judgekit.cases import Case
from judgekit.conversations.reading import PART_FIELDS
from judgekit.errors import InputError, MergeConflictError, choices
from judgekit.files import (
    FORMAT,
    Format,
    Record,
    digest,
    json_lines,
    now,
    read_log,
    read_record,
    read_text,
    validate,
    write_text,
)

# By a case's field: its column, or "" for none.
Columns = Mapping[str, str]

FIELDS = tuple(Case.model_fields)
# A column is never taken for one of the parts by its name alone: released sets keep those unseen.
_MAPPED = (*FIELDS, *PART_FIELDS)

_LINE_FILES = (
    *("cases", "columns", "diagnoses", "history", "imported/*", "labels/*", "settled"),
    *("notes/*", "kinds"),
)
_RULES = [f"/{name}.jsonl merge=union" for name in _LINE_FILES]
_COMMENT = "# When two clones add lines to one of these files, git keeps both sides."


def allow_merges(folder: Path) -> None:
    """Give a set its .gitattributes. A team's own rules there come last, and so win."""
    path = folder / ".gitattributes"
    present = read_text(path).splitlines() if path.exists() else []
    if missing := [rule for rule in _RULES if rule not in present]:
        own = (line for line in present if line != _COMMENT)
        write_text(path, "\n".join([_COMMENT, *missing, *own, ""]))


def stored_cases(path: Path) -> list[Case]:
    """The cases in a cases.jsonl, of which two clones may each have added the same."""
    found: dict[str, tuple[int, Case]] = {}
    for line, row in json_lines(path) if path.exists() else ():
        case = validate(Case, migrate.stored_case(row), f"{path}, line {line}")
        first_line, first = found.setdefault(case.id, (line, case))
        if first is not case:
            where = f"{path}, lines {first_line} and {line}"
            found[case.id] = first_line, _combined(first, case, where)
    return [case for _, case in found.values()]


def _combined(one: Case, other: Case, where: str) -> Case:
    """All that either line says. They may differ only in columns that judgekit never reads."""
    ours, theirs = (
        case.model_dump(exclude_none=True)
        for case in sorted((one, other), key=Case.model_dump_json)
    )
    differing = [
        name
        for name in Case.model_fields
        if (name in ours and name in theirs and ours[name] != theirs[name])
        or one.texts.get(name, "") != other.texts.get(name, "")
    ]
    if differing:
        raise MergeConflictError(
            f"{where}: the id {one.id!r} is used twice, with another {differing[0]}. After a git "
            "merge this is a merge conflict: delete the line that is wrong. If they are two "
            "cases, give each its own id."
        )
    return Case.model_validate(ours | theirs)


class MappedColumn(Record):
    """A line of columns.jsonl: where the team's files keep a field of a case."""

    format: Format = FORMAT
    time: AwareDatetime | None = None
    field: str
    column: str
    # The field's earlier columns that the same file had, and which were therefore wrong.
    corrects: list[str] | None = None


def remembered_columns(folder: Path) -> dict[str, list[str]]:
    """The columns that each field was mapped to, the latest first, without corrected ones."""
    found: dict[str, list[str]] = {}
    for _, mapped in read_log(MappedColumn, folder / "columns.jsonl"):
        if mapped.field in _MAPPED:
            earlier, wrong = found.get(mapped.field, []), mapped.corrects or ()
            found[mapped.field] = [mapped.column, *(name for name in earlier if name not in wrong)]
    return found


def new_columns(
    folder: Path, columns: Columns, in_file: Callable[[str], bool] = lambda _: False
) -> list[MappedColumn]:
    """The lines that would make a set remember a mapping. `in_file` tells the file's columns."""
    check_fields(columns)
    known, lines = remembered_columns(folder), []
    for field, column in columns.items():
        earlier, column = known.get(field, []), column or ""
        if earlier[:1] != [column]:
            wrong = [name for name in earlier if name and name != column and in_file(name)]
            lines.append(
                MappedColumn(time=now(), field=field, column=column, corrects=wrong or None)
            )
    return lines


def check_fields(columns: Columns) -> None:
    """Refuse a mapping for a field that no case has."""
    for field in columns:
        if field not in _MAPPED:
            raise InputError(
                f"{option('columns')}: {field!r} is not a field. {choices(field, _MAPPED)}"
            )


class LedgerRecord(Record):
    """A fact that no later edit or rerun undoes, in ledger/<kind>/. It holds no case text.

    Each file is written once and named after its content, so two clones never conflict.
    """

    kind: ClassVar[str]

    format: Format = FORMAT
    time: AwareDatetime
    criterion: str
    # The hash of what it is about: a criterion's wording, or a judge's fingerprint.
    subject: str

    @classmethod
    def find(cls, folder: Path, criterion: str, subject: str = "*") -> list[Self]:
        """The records in a set's folder, oldest first."""
        files = (folder / "ledger" / cls.kind).glob(f"{digest(criterion)[:8]}-{subject}-*.json")
        return sorted((read_record(cls, file) for file in sorted(files)), key=lambda x: x.time)

    def save(self, folder: Path) -> None:
        text = self.model_dump_json() + "\n"
        name = f"{digest(self.criterion)[:8]}-{self.subject}-{digest(text)}.json"
        write_text(folder / "ledger" / self.kind / name, text)
