"""A blind labelling sheet, for raters who work in Excel, and the labels that come back on it."""

import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from judgekit import workspace
from judgekit.display import count, some
from judgekit.errors import InputError
from judgekit.files import PathLike, digest, parse_json, reading, validate
from judgekit.golden.golden_set import GoldenSet
from judgekit.golden.labels import Key, Label, Source
from judgekit.golden.wordings import Wording, note_wordings
from judgekit.importing.drafts import Draft
from judgekit.importing.outcome import Imported
from judgekit.importing.sheet_layout import (
    HIDDEN,
    LABELS,
    STAMP,
    SheetLayout,
    SheetStamp,
    level_heading,
)
from judgekit.tables import workbooks
from judgekit.tables.headers import RawRow, column_key, find_header
from judgekit.tables.table import DataTable, read_table, rows_table

MAX_ERRORS_SHOWN = 20
HEADER_BYTES = 10_000


def write_sheet(golden: GoldenSet, path: PathLike, *, rater: str, limit: int | None = None) -> Path:
    """Write the cases that a rater has yet to label, with nothing that could sway them.

    Args:
        golden: The set.
        path: The .xlsx file to write. It must not exist yet.
        rater: Who will fill it in.
        limit: Only the set's first so many cases.
    """
    path, rater = Path(path), golden.labels_file(rater).stem
    if path.suffix.lower() != ".xlsx":
        raise InputError(f"{path}: a labelling sheet is an Excel file. End its name in .xlsx.")
    if path.exists():
        raise InputError(f"{path} exists, and may hold labels. Move it, or choose another name.")
    golden.rubric.require_written()
    own, criteria = golden.labels(rater), golden.rubric.criteria
    cases = [case for case in golden.first(limit) if any((case.id, c) not in own for c in criteria)]
    if not cases:
        raise InputError(f"{golden.name} has no cases left for {rater}. Import or draw some more.")
    # A file is often sorted by quality, which its order would give away.
    cases.sort(key=lambda case: digest("order", rater.casefold(), case.id))

    workbooks.save(lambda: SheetLayout(golden, rater).workbook(cases), path)
    note_wordings(golden.path, criteria.values())
    return path


def is_sheet(path: Path) -> bool:
    """Whether a file is a labelling sheet, whole or as its labels alone, in a workbook or CSV."""
    if path.suffix.lower() in workbooks.SUFFIXES:
        tabs = workbooks.first_cells(path)
        return HIDDEN in tabs or any(STAMP in column_key(str(cells)) for cells in tabs.values())
    if path.suffix.lower() not in (".csv", ".tsv", ".txt"):
        return False
    with reading(path), path.open("rb") as file:
        # Without its zero bytes, the heading is the same in UTF-16.
        start = file.read(HEADER_BYTES).replace(b"\0", b"")
    return STAMP in column_key(start.decode(errors="replace"))


def read_sheet(
    golden: GoldenSet,
    path: PathLike,
    *,
    rater: str | None = None,
    model_labelled: bool = False,
    encoding: str | None = None,
) -> Imported:
    """Add the labels on a filled-in sheet to a set.

    Args:
        golden: The set that the sheet was written from.
        path: The workbook, or its labels saved on their own as xlsx or CSV.
        rater: Whose labels they are. By default, the person whom the sheet was written for.
        model_labelled: Whether a model gave them.
        encoding: That of a CSV file, if it is not UTF-8.
    """
    origin, table = _open(workspace.locate(path), encoding)
    golden = GoldenSet(golden.path)
    draft, labels = Draft(golden), dict[Key, Label]()
    if golden.by_id.keys().isdisjoint(origin.cases):
        raise InputError(f"{path}: none of its cases is in {golden.name}. Name the set it is from.")
    layout = SheetLayout(golden, origin.rater)
    source: Source = "model" if model_labelled else "human"
    unedited = {
        name
        for name in origin.criteria.keys() & golden.rubric.criteria.keys()
        if Wording(golden.path, golden.rubric[name]).matches(origin.criteria[name])
    }
    left_out: dict[str, list[str]] = {}
    mistyped: list[str] = []
    for row, case_id, name, value, note in _answers(table, origin):
        if name not in unedited:
            cause: str | None = f"the criterion {name} was edited after the sheet was written"
        else:
            cause = _mismatch(golden, origin, table.rows[row], case_id)
        if cause:
            left_out.setdefault(cause, []).append(case_id)
            continue
        try:
            level = layout.turn(case_id, draft.rubric[name].level(value, table.place(row)))
        except InputError as error:
            mistyped.append(str(error))
            continue
        label = Label(**golden.stamp(case_id, name), level=level, note=note, source=source)
        if labels.setdefault(label.key, label).level != level:
            raise InputError(f"{table.place(row)}: {case_id} has two rows that differ. Delete one.")
    if mistyped:
        raise InputError("\n".join(mistyped[:MAX_ERRORS_SHOWN]))
    for cause, ids in left_out.items():
        draft.tally.warnings.append(
            f"Left out {count(len(ids), 'label')}, on {some(dict.fromkeys(ids))}: {cause}. "
            "A new sheet asks for them again."
        )
    if not (labels or left_out):
        draft.tally.warnings.append(f"{path} has no levels filled in. Was it saved?")
    draft.take_labels(rater or origin.rater, list(labels.values()), just_read=True)
    return draft.finish()


def _open(path: Path, encoding: str | None) -> tuple[SheetStamp, DataTable]:
    sheets = workbooks.read_sheets(path) if path.suffix.lower() in workbooks.SUFFIXES else {}
    if {HIDDEN, LABELS} <= sheets.keys():
        origin, rows = _hidden_origin(sheets[HIDDEN], path), sheets[LABELS]
        header = find_header(rows, ["id", *map(level_heading, origin.criteria)])
        return origin, rows_table(rows[header.position :], path, "row")
    table = read_table(path, columns=["id", "note", STAMP], encoding=encoding)
    return _stamped_origin(table), table


def _stamped_origin(table: DataTable) -> SheetStamp:
    cells = table.column(STAMP) if table.has(STAMP) else []
    stamps = [_stamp(cell, table.place(row)) for row, cell in enumerate(cells) if cell]
    if not stamps:
        raise InputError(
            f"{table.name}: not a labelling sheet, or its sheet {LABELS!r} was renamed, or the "
            f"hidden column {STAMP!r} is gone. Copy the levels into the workbook that was sent out."
        )
    if any((it.rater, it.criteria) != (stamps[0].rater, stamps[0].criteria) for it in stamps):
        raise InputError(f"{table.name}: its rows are from several sheets. Import each on its own.")
    cases = {id_: hash_ for stamp in stamps for id_, hash_ in stamp.cases.items()}
    return stamps[0].model_copy(update={"cases": cases})


def _stamp(cell: str, place: str) -> SheetStamp:
    try:
        fields = parse_json(cell, Path())
    except InputError:
        raise InputError(f"{place}: the cell under {STAMP!r} was changed. Put it back.") from None
    return validate(SheetStamp, fields, place)


def _hidden_origin(rows: list[RawRow], path: Path) -> SheetStamp:
    fields: dict[str, Any] = {"criteria": {}, "cases": {}}
    for _, cells in rows:
        match list(filter(None, cells)):
            case [("criteria" | "cases") as kind, name, stamp]:
                fields[kind][name] = stamp
            case [("format" | "rater") as key, value]:
                fields[key] = value
    return validate(SheetStamp, fields, path)


def _answers(
    table: DataTable, origin: SheetStamp
) -> Iterator[tuple[int, str, str, str, str | None]]:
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
    golden: GoldenSet, origin: SheetStamp, cells: dict[str, str], case_id: str
) -> str | None:
    """Why a row is not about the case that the set now has."""
    case = golden.by_id.get(case_id)
    if case is None or case.digest != origin.cases[case_id]:
        return "the case was edited after the sheet was written"
    shown = {column_key(heading): cell for heading, cell in cells.items()}
    for heading, text in SheetLayout(golden, origin.rater).texts(case).items():
        if _letters(shown.get(column_key(heading), text)) != _letters(text):
            return (
                "the row's text is not that of its id, as after sorting a single column, or "
                "saving in an encoding that lacks its letters"
            )
    return None


def _letters(text: str) -> str:
    """Spreadsheets differ in line ends, control characters, and what they take for one's code."""
    text = re.sub(r"(?<=[_\x00-\x1f])x[0-9A-Fa-f]{1,4}(?=[_\x00-\x1f])", "", text)
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", text)))
