"""A blind labelling sheet, for raters who work in Excel, and the labels that come back on it."""

import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from judgekit import workspace
from judgekit.display import count, some
from judgekit.errors import InputError
from judgekit.files import Format, PathLike, Record, digest, replacing, validate
from judgekit.golden import workbooks
from judgekit.golden.drafts import Draft
from judgekit.golden.golden_set import GoldenSet
from judgekit.golden.headers import find_header
from judgekit.golden.labels import Key, Label, Source
from judgekit.golden.outcome import Imported
from judgekit.golden.sheet_layout import HIDDEN, LABELS, SheetLayout, level_heading
from judgekit.golden.tables import Table, rows_table

MAX_ERRORS_SHOWN = 20


class _Origin(Record):
    """The hidden sheet. Hashes go by id, so the order of the rows does not matter."""

    format: Format
    rater: str
    criteria: dict[str, str]
    cases: dict[str, str]


def write_sheet(golden: GoldenSet, path: PathLike, *, rater: str, limit: int | None = None) -> Path:
    """Write the cases that a rater has yet to label, with nothing that could sway them.

    `limit` narrows the work to the set's first cases.
    """
    path, rater = Path(path), golden.labels_file(rater).stem
    if path.suffix.lower() != ".xlsx":
        raise InputError(f"{path}: a labelling sheet is an Excel file. End its name in .xlsx.")
    if path.exists():
        raise InputError(f"{path} exists, and may hold labels. Move it, or choose another --out.")
    golden.rubric.require_written()
    own, criteria = golden.labels(rater), golden.rubric.criteria
    cases = [case for case in golden.first(limit) if any((case.id, c) not in own for c in criteria)]
    if not cases:
        raise InputError(f"{golden.name} has no cases left for {rater}. Import or draw some more.")
    # A file is often sorted by quality, which its order would give away.
    cases.sort(key=lambda case: digest("order", rater.casefold(), case.id))

    with replacing(path) as draft:
        SheetLayout(golden, rater).workbook(cases).save(draft)
    return path


def is_sheet(path: Path) -> bool:
    return path.suffix.lower() == ".xlsx" and workbooks.has_sheet(path, HIDDEN)


def read_sheet(
    golden: GoldenSet, path: PathLike, *, rater: str | None = None, model_labelled: bool = False
) -> Imported:
    """Add a sheet's labels to the set, as those of `rater` or else of whom it was written for."""
    origin, table = _open(workspace.locate(path))
    draft, labels = Draft(golden.path), dict[Key, Label]()
    if draft.by_id.keys().isdisjoint(origin.cases):
        raise InputError(f"{path}: none of its cases is in {golden.name}. Name the set it is from.")
    layout = SheetLayout(draft, origin.rater)
    source: Source = "model" if model_labelled else "human"
    left_out: dict[str, list[str]] = {}
    mistyped: list[str] = []
    for row, case_id, name, value, note in _answers(table, origin):
        if cause := _mismatch(draft, origin, table.rows[row], case_id, name):
            left_out.setdefault(cause, []).append(case_id)
            continue
        try:
            level = layout.turn(case_id, draft.rubric[name].level(value, table.place(row)))
        except InputError as error:
            mistyped.append(str(error))
            continue
        label = Label(**draft.stamp(case_id, name), level=level, note=note, source=source)
        if labels.setdefault(label.key, label).level != level:
            raise InputError(f"{table.place(row)}: {case_id} has two rows that differ. Delete one.")
    if mistyped:
        raise InputError("\n".join(mistyped[:MAX_ERRORS_SHOWN]))
    for cause, ids in left_out.items():
        draft.tally.warnings.append(
            f"Left out {count(len(ids), 'label')}, on {some(dict.fromkeys(ids))}: {cause}. "
            "A new sheet asks for them again."
        )
    draft.add_labels(rater or origin.rater, list(labels.values()), just_read=True)
    return draft.save()


def _open(path: Path) -> tuple[_Origin, Table]:
    sheets = workbooks.read_sheets(path)
    if not {HIDDEN, LABELS} <= sheets.keys():
        raise InputError(f"{path}: not a labelling sheet, or its sheet {LABELS!r} was renamed.")
    fields: dict[str, Any] = {"criteria": {}, "cases": {}}
    for _, cells in sheets[HIDDEN]:
        match list(filter(None, cells)):
            case [("criteria" | "cases") as kind, name, stamp]:
                fields[kind][name] = stamp
            case [("format" | "rater") as key, value]:
                fields[key] = value
    origin, rows = validate(_Origin, fields, path), sheets[LABELS]
    header = find_header(rows, ["id", *map(level_heading, origin.criteria)])
    return origin, rows_table(rows[header.position :], path, "row")


def _answers(table: Table, origin: _Origin) -> Iterator[tuple[int, str, str, str, str | None]]:
    """The row, case, criterion, value and note of each filled cell."""
    ids = table.column("id")
    notes = table.column("note") if table.has("note") else [None] * len(table)
    for name in origin.criteria:
        for row, value in enumerate(table.column(level_heading(name))):
            if value is None:
                continue
            if ids[row] not in origin.cases:
                raise InputError(f"{table.place(row)}: the id was changed. Put it back.")
            yield row, ids[row], name, value, notes[row]


def _mismatch(
    golden: GoldenSet, origin: _Origin, cells: dict[str, str], case_id: str, name: str
) -> str | None:
    """Why a label is not about the case and criterion that the set now has."""
    case, criterion = golden.by_id.get(case_id), golden.rubric.criteria.get(name)
    if criterion is None or criterion.digest != origin.criteria[name]:
        return f"the criterion {name} was edited after the sheet was written"
    if case is None or case.digest != origin.cases[case_id]:
        return "the case was edited after the sheet was written"
    for heading, text in SheetLayout(golden, origin.rater).texts(case).items():
        # Spreadsheets differ in the line ends and control characters that they keep.
        if heading in cells and _letters(cells[heading]) != _letters(text):
            return "the row's text is not that of its id, as after sorting a single column"
    return None


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", text)))
