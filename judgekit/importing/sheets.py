"""A blind labelling sheet, for raters who work in Excel, and the labels that come back on it."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from judgekit.advice import option
from judgekit.cases import TEXT_FIELDS, Case
from judgekit.conversations.judged import (
    FOLDED_ABOVE,
    ShownTurn,
    Texts,
    arguments,
    is_conversation,
    judged_turns,
    judged_words,
    panes,
)
from judgekit.conversations.turns import one_line
from judgekit.display import count, some
from judgekit.errors import InputError
from judgekit.files import FORMAT, Format, PathLike, Record, digest, parse_json, reading, validate
from judgekit.golden.golden_set import GoldenSet
from judgekit.golden.labels import (
    Key,
    Label,
    Source,
    Wording,
    note_wordings,
    turned_level,
    turned_texts,
)
from judgekit.golden.notes import waiting_notes
from judgekit.importing.intake import Imported, Intake
from judgekit.migrate import STAMP_TAB, sheet_stamp_from_tab
from judgekit.modes import Mode
from judgekit.rubric import Criterion, Rubric
from judgekit.tables import workbooks
from judgekit.tables.delimited import column_key
from judgekit.tables.table import DataTable, TableSource, read_table, source_path

LABELS, DEFINITIONS, CONVERSATIONS = "Labels", "Definitions", "Conversations"
MAX_ROWS = 1_048_576
MAX_ERRORS_SHOWN = 20
HEADER_BYTES = 10_000
# A hidden column, so that it comes along when the labels are saved on their own.
STAMP = "judgekit stamp (keep)"

_HEADINGS = {field: field for field in TEXT_FIELDS}
_PAIR_HEADINGS = _HEADINGS | {"output": "output A", "output_b": "output B"}
_LINK = f"A conversation. Click to read it on the sheet {CONVERSATIONS}."
_INSTRUCTIONS = (
    f"On the sheet {LABELS}, choose a level for each case from the drop-down list. Work from the "
    "top, and use the note for doubts. A case that you skip counts against the judge, so give "
    "your best guess. Leave ids and texts as they are. If a text is taller than its row, select it "
    "and read it in the formula bar. One too long for a cell goes on in the next column."
)
_COLOURS = {"title": "D9DDE3", "judged": "E6F0FA"}
# A row of a conversation, and its look: "title", "judged", "folded" or "plain".
_TurnRow = tuple[Sequence[object], str]

# A row has a greatest height, so a long text takes several: 8 lines of up to 300 characters each.
_ROWFUL = re.compile(r"(?:[^\n]{0,300}(?:\n|\Z)|[^\n]{0,299} |[^\n]{300}){1,8}")


class SheetStamp(Record):
    """Whom a sheet is for, and the hashes of what it shows. They go by id, so rows may move."""

    format: Format
    rater: str
    criteria: dict[str, str]
    cases: dict[str, str]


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

    workbooks.save(lambda: _workbook(golden, rater, cases), path)
    note_wordings(golden.path, golden.rubric)
    return path


def _workbook(golden: GoldenSet, rater: str, cases: Sequence[Case]) -> Any:
    """The cases with a drop-down for each criterion, any conversations, and the definitions."""
    from openpyxl import Workbook
    from openpyxl.styles import Font
    from openpyxl.worksheet.hyperlink import Hyperlink

    book: Any = Workbook()
    mode, criteria = golden.rubric.mode, golden.rubric.criteria
    sheet, starts = book.worksheets[0], _write_turns(book, golden.rubric, rater, cases)
    shown, order = [_cells(mode, rater, case) for case in cases], list(_headings(mode).values())
    headings = sorted(
        dict.fromkeys(chain.from_iterable(shown)),
        key=lambda heading: order.index(heading.partition(" (")[0]),
    )
    _append(sheet, ["id", *headings, *map(_level_heading, criteria), "note", STAMP], bold=True)
    own, waiting = golden.labels(rater), waiting_notes(golden.labels_file(rater))
    wordings = {name: criterion.digest for name, criterion in criteria.items()}
    for row, (case, texts) in enumerate(zip(cases, shown, strict=True), 2):
        labels = (own.get((case.id, name)) for name in criteria)
        levels = (label and turned_level(mode, rater, case.id, label.level) for label in labels)
        stamp = SheetStamp(
            format=FORMAT, rater=rater, criteria=wordings, cases={case.id: case.digest}
        )
        note = waiting.get(case.id) or None
        _append(sheet, [case.id, *map(texts.get, headings), *levels, note, stamp.model_dump_json()])
        if case.id in starts:
            cell = sheet.cell(row, headings.index("input") + 2)
            cell.hyperlink = Hyperlink(cell.coordinate, f"{CONVERSATIONS}!A{starts[case.id]}")
            cell.font = Font(name="Calibri", size=11, color="0563C1", underline="single")
    # The stamp is wide enough for one line, so that it makes no row taller.
    _set_widths(sheet, [16, *[55] * len(headings), *[20] * len(criteria), 40, 255])
    sheet.column_dimensions[sheet.cell(1, sheet.max_column).column_letter].hidden = True
    sheet.title, sheet.freeze_panes, sheet.auto_filter.ref = LABELS, "B2", sheet.dimensions
    _write_definitions(book, criteria.values(), first_column=len(headings) + 2)
    return book


def _write_definitions(book: Any, criteria: Iterable[Criterion], first_column: int) -> None:
    """Define the criteria, and offer their levels in the columns from `first_column` on."""
    from openpyxl.worksheet.datavalidation import DataValidation

    labels, sheet = book[LABELS], book.create_sheet(DEFINITIONS)
    _append(sheet, ["How to label", _INSTRUCTIONS])
    _set_widths(sheet, [24, 100])
    for column, criterion in enumerate(criteria, first_column):
        _append(sheet, [None])
        _append(sheet, [criterion.name, criterion.definition], bold=True)
        if criterion.excludes:
            _append(sheet, ["Disregard", criterion.excludes])
        first = sheet.max_row + 1
        for level in criterion.levels.items():
            _append(sheet, level)
        letter = labels.cell(1, column).column_letter
        drop_down = DataValidation(
            type="list",
            sqref=f"{letter}2:{letter}{labels.max_row}",
            formula1=f"{DEFINITIONS}!$A${first}:$A${sheet.max_row}",
            allow_blank=True,
            showErrorMessage=True,
            error="Choose a level from the list.",
            showInputMessage=True,
            prompt=f"The sheet {DEFINITIONS} says what each level means.",
        )
        labels.add_data_validation(drop_down)


def _write_turns(book: Any, rubric: Rubric, rater: str, cases: Sequence[Case]) -> dict[str, int]:
    """One cell is too small to read a conversation in. Returns the row at which each starts."""
    rows, starts = list[_TurnRow](), {}
    for case in (case for case in cases if is_conversation(case.texts)):
        starts[case.id] = len(rows) + 2
        rows += _turn_rows(case.id, turned_texts(rubric.mode, rater, case), rubric)
        if len(rows) >= MAX_ROWS:
            raise InputError(f"These turns do not fit a sheet. Write fewer with {option('limit')}.")
    if rows:
        sheet = book.create_sheet(CONVERSATIONS)
        _append(sheet, ["turn", "who", "what", "judged for"], bold=True)
        _set_widths(sheet, [6, 28, 110, 20])
        sheet.freeze_panes, sheet.sheet_properties.outlinePr.summaryBelow = "A2", False
        for number, (cells, look) in enumerate(rows, 2):
            _append(sheet, cells, bold=look == "title", colour=_COLOURS.get(look))
            if look == "folded":
                sheet.row_dimensions.group(number, hidden=True)
    return starts


def _turn_rows(case_id: str, texts: Texts, rubric: Rubric) -> Iterator[_TurnRow]:
    for pane in panes(texts, rubric.mode, "conversation"):
        if pane.turns is None:
            continue
        yield (None, case_id, pane.title, None), "title"
        judged = {
            name: set(judged_turns(texts, criterion.judges, pane.field))
            for name, criterion in rubric.criteria.items()
            if pane.field in rubric.mode.judged
        }
        for shown in pane.turns:
            yield from _rows_of_turn(
                shown, ", ".join(n for n in judged if shown.number in judged[n])
            )


def _rows_of_turn(shown: ShownTurn, judged_for: str) -> Iterator[_TurnRow]:
    turn, look = shown.turn, "judged" if judged_for else "plain"
    speaker = f"{shown.speaker} of {turn.tool}" if turn.tool else shown.speaker
    said = []
    if shown.is_folded:
        start = one_line(turn.text[:FOLDED_ABOVE])
        yield (shown.number, speaker, f"{start}… (click + in the margin for the rest)"), "plain"
        yield from (((None, None, part), "folded") for part in _rowfuls(turn.text))
    elif turn.text or not turn.calls:
        said.append((speaker, turn.text))
    said += [(f"{speaker}, not shown", name) for name in turn.not_shown]
    for call in turn.calls:
        lines = (f"{name}: {value}" if name else value for name, value, *_ in arguments(call))
        said.append((f"{speaker} calls {call.name}", "\n".join(lines)))
    for who, text in said:
        first, *rest = _rowfuls(text)
        yield (shown.number, who, first, judged_for), look
        yield from (((None, None, part, None), look) for part in rest)


def _rowfuls(text: str) -> list[str]:
    return [part.removesuffix("\n") for part in _ROWFUL.findall(text) if part] or [""]


def _cells(mode: Mode, rater: str, case: Case) -> dict[str, str]:
    """What a rater is shown of a case, by heading."""
    texts = turned_texts(mode, rater, case)
    if is_conversation(texts):
        texts |= {side: judged_words(texts, "last_reply", side) for side in mode.judged}
        texts["input"] = _LINK
    return {
        _headings(mode)[field] + (f" (part {number})" if number > 1 else ""): part
        for field, text in texts.items()
        for number, part in enumerate(_parts(text), 1)
    }


def _headings(mode: Mode) -> dict[str, str]:
    return _PAIR_HEADINGS if mode.compares else _HEADINGS


def _level_heading(criterion: str) -> str:
    taken = ("id", "note", *TEXT_FIELDS, *_PAIR_HEADINGS.values())
    return f"{criterion} (level)" if column_key(criterion) in map(column_key, taken) else criterion


def _parts(text: str) -> list[str]:
    half = len(text) // 2
    return [text] if workbooks.fits_cell(text) else [*_parts(text[:half]), *_parts(text[half:])]


def _append(
    sheet: Any, values: Iterable[object], *, bold: bool = False, colour: str | None = None
) -> None:
    from openpyxl.styles import Alignment, Font, PatternFill

    cells = [workbooks.make_cell(sheet, value) for value in values]
    for cell in cells:
        cell.alignment = Alignment(wrap_text=True, vertical="top")
        if bold:
            cell.font = Font(name="Calibri", size=11, bold=True)
        if colour:
            cell.fill = PatternFill("solid", fgColor=colour)
        # So that a typed level or note stays text. Excel shows a long text so formatted as ###.
        if cell.value is None:
            cell.number_format = "@"
    sheet.append(cells)


def _set_widths(sheet: Any, widths: Iterable[int]) -> None:
    for column, width in enumerate(widths, 1):
        sheet.column_dimensions[sheet.cell(1, column).column_letter].width = width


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
    noted = zip(table.column("id"), _notes(table), strict=True)
    notes = {case: note for case, note in noted if note and case in stamp.cases}
    if not (labels or left_out or notes):
        intake.tally.warnings.append(f"{path} has no levels filled in. Was it saved?")
    intake.take_labels(rater, labels, notes, just_read=True)
    return intake.finish()


def _labels(
    golden: GoldenSet, stamp: SheetStamp, table: DataTable, source: Source
) -> tuple[list[Label], dict[str, list[str]]]:
    """A sheet's labels, and by cause, the cases of those that cannot be used."""
    mode, criteria = golden.rubric.mode, golden.rubric.criteria
    ids, notes = table.column("id"), _notes(table)
    labels, left_out, mistyped = dict[Key, Label](), dict[str, list[str]](), list[str]()
    for name, wording in stamp.criteria.items():
        is_edited = (
            name not in criteria or wording not in Wording(golden.path, criteria[name]).hashes
        )
        for row, value in enumerate(table.column(_level_heading(name))):
            case = ids[row]
            if case not in stamp.cases and (value is not None or (case and notes[row])):
                raise InputError(f"{table.place(row)}: the id was changed. Put it back.")
            if value is None:
                continue
            cause = _mismatch(golden, stamp, table.rows[row], case)
            if is_edited:
                cause = f"the criterion {name} was edited after the sheet was written"
            if cause:
                left_out.setdefault(cause, []).append(case)
                continue
            try:
                level = criteria[name].level(value, table.place(row))
            except InputError as error:
                mistyped.append(str(error))
                continue
            level = turned_level(mode, stamp.rater, case, level)
            label = Label(**golden.stamp(case, name), level=level, note=notes[row], source=source)
            if labels.setdefault(label.key, label).level != level:
                mistyped.append(f"{table.place(row)}: {case} has two rows that differ. Delete one.")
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
    for heading, text in _cells(golden.rubric.mode, stamp.rater, case).items():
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
