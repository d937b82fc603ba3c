"""A blind labelling sheet, for raters who work in Excel, and the labels that come back on it."""

import re
import unicodedata
from pathlib import Path

from judgekit.display import count, some
from judgekit.errors import InputError
from judgekit.files import PathLike, digest, parse_json, reading, validate
from judgekit.golden.golden_set import GoldenSet
from judgekit.golden.labels import Key, Label, Source, Wording
from judgekit.importing.intake import Imported, Intake
from judgekit.importing.sheet_layout import STAMP, SheetLayout, SheetStamp, level_heading
from judgekit.migrate_sets import STAMP_TAB, sheet_stamp_from_tab
from judgekit.tables import workbooks
from judgekit.tables.delimited import column_key
from judgekit.tables.table import DataTable, TableSource, read_table, source_path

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
    # An imported file is often sorted by quality, which its order would give away. Drawn cases are
    # shuffled already, and their order tells those that a rater skipped from those not reached.
    drawn = {case for draw in golden.draws for case in draw.cases}
    cases.sort(key=lambda c: "" if c.id in drawn else digest("order", rater.casefold(), c.id))

    workbooks.save(lambda: SheetLayout(golden, rater).workbook(cases), path)
    golden.note_wordings()
    return path


def is_sheet(path: Path) -> bool:
    """Whether a file is a labelling sheet, whole or as its labels alone, in a workbook or CSV."""
    if path.suffix.lower() in workbooks.SUFFIXES:
        tabs = workbooks.first_cells(path)
        return STAMP_TAB in tabs or any(STAMP in column_key(str(cells)) for cells in tabs.values())
    if path.suffix.lower() not in (".csv", ".tsv", ".txt"):
        return False
    with reading(path), path.open("rb") as file:
        # Without its zero bytes, the heading is the same in any encoding that a user may name.
        start = file.read(HEADER_BYTES).replace(b"\0", b"")
    return STAMP in column_key(start.decode(errors="replace"))


def read_sheet(
    golden: GoldenSet,
    path: TableSource,
    *,
    rater: str | None = None,
    model_labelled: bool = False,
    encoding: str | None = None,
) -> Imported:
    """Add the labels and notes on a filled-in sheet to a set.

    Args:
        golden: The set that the sheet was written from.
        path: The workbook, or its labels saved on their own as xlsx or CSV.
        rater: Whose labels they are. By default, the person whom the sheet was written for.
        model_labelled: Whether a model gave them.
        encoding: That of a CSV file, if it is not UTF-8.
    """
    stamp, table = _open(path, encoding)
    intake, rater = Intake(golden.reload()), rater or stamp.rater
    if golden.stored.keys().isdisjoint(stamp.cases):
        raise InputError(f"{path}: none of its cases is in {golden.name}. Name the set it is from.")
    labels, left_out = _labels(golden, stamp, table, "model" if model_labelled else "human")
    for cause, ids in left_out.items():
        intake.tally.warnings.append(
            f"Left out {count(len(ids), 'label')}, on {some(dict.fromkeys(ids))}: {cause}. "
            "A new sheet asks for them again."
        )
    # Whatever became of a row's level, its note is someone's work too.
    labelled = {label.case for label in labels}
    notes = {
        case: note
        for case, note in zip(table.column("id"), _notes(table), strict=True)
        if note and case in stamp.cases and case not in labelled
    }
    if not (labels or left_out or notes):
        intake.tally.warnings.append(f"{path} has no levels filled in. Was it saved?")
    intake.take_labels(rater, labels, just_read=True)
    intake.take_notes(rater, notes)
    return intake.finish()


def _labels(
    golden: GoldenSet, stamp: SheetStamp, table: DataTable, source: Source
) -> tuple[list[Label], dict[str, list[str]]]:
    """A sheet's labels, and by cause, the cases of those that cannot be used."""
    layout, criteria = SheetLayout(golden, stamp.rater), golden.rubric.criteria
    ids, notes = table.column("id"), _notes(table)
    labels, left_out, mistyped = dict[Key, Label](), dict[str, list[str]](), list[str]()
    for name, wording in stamp.criteria.items():
        is_edited = (
            name not in criteria or wording not in Wording(golden.path, criteria[name]).hashes
        )
        for row, value in enumerate(table.column(level_heading(name))):
            if (case := ids[row]) not in stamp.cases and (
                value is not None or (case and notes[row])
            ):
                raise InputError(f"{table.place(row)}: the id was changed. Put it back.")
            if value is None:
                continue
            edit = is_edited and f"the criterion {name} was edited after the sheet was written"
            if cause := edit or _mismatch(golden, stamp, table.rows[row], case):
                left_out.setdefault(cause, []).append(case)
                continue
            try:
                level = layout.turn(case, criteria[name].level(value, table.place(row)))
            except InputError as error:
                mistyped.append(str(error))
                continue
            label = Label(**golden.stamp(case, name), level=level, note=notes[row], source=source)
            if labels.setdefault(label.key, label).level != level:
                raise InputError(
                    f"{table.place(row)}: {case} has two rows that differ. Delete one."
                )
    if mistyped:
        raise InputError("\n".join(mistyped[:MAX_ERRORS_SHOWN]))
    return list(labels.values()), left_out


def _notes(table: DataTable) -> list[str | None]:
    return table.column("note") if table.has("note") else [None] * len(table)


def _open(source: TableSource, encoding: str | None) -> tuple[SheetStamp, DataTable]:
    """A sheet's rows, and one stamp for them all."""
    table = read_table(source, columns=["id", "note", STAMP], encoding=encoding)
    cells = table.column(STAMP) if table.has(STAMP) else []
    stamps = [_stamp(cell, table.place(row)) for row, cell in enumerate(cells) if cell]
    if not stamps:
        path = source_path(source)
        is_workbook = path and path.suffix.lower() in workbooks.SUFFIXES
        if path and is_workbook and (fields := sheet_stamp_from_tab(workbooks.read_sheets(path))):
            return validate(SheetStamp, fields, path), table
        raise InputError(
            f"{table.name}: not a labelling sheet, or the hidden column {STAMP!r} is gone. Copy "
            "the levels into the workbook that was sent out."
        )
    if any((it.rater, it.criteria) != (stamps[0].rater, stamps[0].criteria) for it in stamps):
        raise InputError(f"{table.name}: its rows are from several sheets. Import each on its own.")
    cases = {id_: hash_ for stamp in stamps for id_, hash_ in stamp.cases.items()}
    return stamps[0].model_copy(update={"cases": cases}), table


def _stamp(cell: str, place: str) -> SheetStamp:
    try:
        fields = parse_json(cell, Path())
    except InputError:
        raise InputError(f"{place}: the cell under {STAMP!r} was changed. Put it back.") from None
    return validate(SheetStamp, fields, place)


def _mismatch(
    golden: GoldenSet, stamp: SheetStamp, cells: dict[str, str], case_id: str
) -> str | None:
    """Why a row is not about the case that the set now has."""
    case = golden.stored.get(case_id)
    if case is None or case.digest != stamp.cases[case_id]:
        return "the case was edited after the sheet was written"
    shown = {column_key(heading): cell for heading, cell in cells.items()}
    for heading, text in SheetLayout(golden, stamp.rater).texts(case).items():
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
