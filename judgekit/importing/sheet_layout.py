"""How a labelling sheet looks: the cases, a drop-down for each criterion, and the definitions."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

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
from judgekit.errors import InputError
from judgekit.files import FORMAT, Format, Record
from judgekit.golden.golden_set import GoldenSet
from judgekit.golden.labels import turned_level, turned_texts
from judgekit.modes import Mode
from judgekit.rubric import Criterion
from judgekit.tables import workbooks
from judgekit.tables.delimited import column_key

if TYPE_CHECKING:
    from openpyxl import Workbook

LABELS, DEFINITIONS, CONVERSATIONS = "Labels", "Definitions", "Conversations"
MAX_ROWS = 1_048_576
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
_TURN_HEADINGS = ("turn", "who", "what", "judged for")

# A row has a greatest height, so a long text takes several: 8 lines of up to 300 characters each.
_ROWFUL = re.compile(r"(?:[^\n]{0,300}(?:\n|\Z)|[^\n]{0,299} |[^\n]{300}){1,8}")


class _TurnRow(NamedTuple):
    cells: tuple[object, ...]
    is_title: bool = False
    is_judged: bool = False
    is_folded: bool = False


class SheetStamp(Record):
    """Whom a sheet is for, and the hashes of what it shows. They go by id, so rows may move."""

    format: Format
    rater: str
    criteria: dict[str, str]
    cases: dict[str, str]


class SheetLayout:
    """What one rater is shown of a set."""

    def __init__(self, golden: GoldenSet, rater: str) -> None:
        self._golden, self._rater, self._mode = golden, rater, golden.rubric.mode
        self._headings = _PAIR_HEADINGS if self._mode.compares else _HEADINGS

    def texts(self, case: Case) -> dict[str, str]:
        """A case's cells, by heading."""
        texts = turned_texts(self._mode, self._rater, case)
        if is_conversation(texts):
            replies = {side: judged_words(texts, "last_reply", side) for side in self._mode.judged}
            texts |= replies | {"input": _LINK}
        return {
            self._headings[field] + (f" (part {number})" if number > 1 else ""): part
            for field, text in texts.items()
            for number, part in enumerate(_parts(text), 1)
        }

    def turn(self, case_id: str, level: str) -> str:
        """A level as the sheet has it from the set's, or the other way round."""
        return turned_level(self._mode, self._rater, case_id, level)

    def workbook(self, cases: Sequence[Case]) -> "Workbook":
        from openpyxl import Workbook

        book, criteria = Workbook(), self._golden.rubric.criteria
        labels = book.worksheets[0]
        labels.title = LABELS
        first_level_column = self._write_cases(labels, cases, self._write_turns(book, cases))

        definitions = book.create_sheet(DEFINITIONS)
        _append(definitions, ["How to label", _INSTRUCTIONS])
        _set_widths(definitions, [24, 100])
        for column, criterion in enumerate(criteria.values(), first_level_column):
            _add_drop_down(labels, column, _write_definition(definitions, criterion))
        return book

    def _write_turns(self, book: "Workbook", cases: Sequence[Case]) -> dict[str, int]:
        """Returns the row at which each conversation starts."""
        rubric, rows, starts = self._golden.rubric, list[_TurnRow](), {}
        for case in (case for case in cases if is_conversation(case.texts)):
            starts[case.id] = len(rows) + 2
            texts = turned_texts(self._mode, self._rater, case)
            rows += _turn_rows(case.id, texts, rubric.mode, rubric.criteria)
            if len(rows) >= MAX_ROWS:
                raise InputError(
                    f"These turns do not fit a sheet. Write fewer with {option('limit')}."
                )
        if rows:
            _write_turn_rows(book.create_sheet(CONVERSATIONS), rows)
        return starts

    def _write_cases(self, sheet: Any, cases: Sequence[Case], starts: dict[str, int]) -> int:
        """Returns the number of the first column of levels."""
        criteria, own = self._golden.rubric.criteria, self._golden.labels(self._rater)
        shown, order = list(map(self.texts, cases)), list(self._headings.values())
        headings = sorted(
            dict.fromkeys(chain.from_iterable(shown)),
            key=lambda heading: order.index(heading.partition(" (")[0]),
        )
        _append(sheet, ["id", *headings, *map(level_heading, criteria), "note", STAMP], bold=True)
        waiting = self._golden.waiting_notes(self._rater)
        wordings = {name: criterion.digest for name, criterion in criteria.items()}
        for row, (case, texts) in enumerate(zip(cases, shown, strict=True), 2):
            labels = (own.get((case.id, name)) for name in criteria)
            levels = (label and self.turn(case.id, label.level) for label in labels)
            stamp = SheetStamp(
                format=FORMAT, rater=self._rater, criteria=wordings, cases={case.id: case.digest}
            ).model_dump_json()
            note = waiting.get(case.id) or None
            _append(sheet, [case.id, *map(texts.get, headings), *levels, note, stamp])
            if case.id in starts:
                _link(sheet.cell(row, headings.index("input") + 2), starts[case.id])
        _set_widths(sheet, [16, *[55] * len(headings), *[20] * len(criteria), 40])
        # Wide enough for one line, so that it makes no row taller.
        stamps = sheet.column_dimensions[sheet.cell(1, sheet.max_column).column_letter]
        stamps.hidden, stamps.width = True, 255
        sheet.freeze_panes, sheet.auto_filter.ref = "B2", sheet.dimensions
        return len(headings) + 2


def level_heading(criterion: str) -> str:
    taken = ("id", "note", *TEXT_FIELDS, *_PAIR_HEADINGS.values())
    return f"{criterion} (level)" if column_key(criterion) in map(column_key, taken) else criterion


def _parts(text: str) -> list[str]:
    half = len(text) // 2
    return [text] if workbooks.fits_cell(text) else [*_parts(text[:half]), *_parts(text[half:])]


def _turn_rows(
    case_id: str, texts: Texts, mode: Mode, criteria: Mapping[str, Criterion]
) -> Iterator[_TurnRow]:
    """A conversation as rows of its own, since one cell is too small to read it in."""
    for pane in panes(texts, mode, "conversation"):
        if pane.turns is None:
            continue
        yield _TurnRow((None, case_id, pane.title), is_title=True)
        judged = {
            name: set(judged_turns(texts, criterion.judges, pane.field))
            for name, criterion in criteria.items()
            if pane.field in mode.judged
        }
        for shown in pane.turns:
            yield from _rows_of_turn(
                shown, [name for name in judged if shown.number in judged[name]]
            )


def _rows_of_turn(shown: ShownTurn, judged_for: list[str]) -> Iterator[_TurnRow]:
    turn = shown.turn
    speaker = f"{shown.speaker} of {turn.tool}" if turn.tool else shown.speaker
    if shown.is_folded:
        start = one_line(turn.text[:FOLDED_ABOVE])
        yield _TurnRow((shown.number, speaker, f"{start}… (click + in the margin for the rest)"))
        yield from (_TurnRow((None, None, part), is_folded=True) for part in _rowfuls(turn.text))
    said = [] if shown.is_folded else [(speaker, turn.text)] * bool(turn.text or not turn.calls)
    said += [(f"{speaker}, not shown", name) for name in turn.not_shown]
    for call in turn.calls:
        lines = (f"{name}: {value}" if name else value for name, value, *_ in arguments(call))
        said.append((f"{speaker} calls {call.name}", "\n".join(lines)))
    for who, text in said:
        for index, part in enumerate(_rowfuls(text)):
            cells = (
                (None, None, part) if index else (shown.number, who, part, ", ".join(judged_for))
            )
            yield _TurnRow(cells, is_judged=bool(judged_for))


def _rowfuls(text: str) -> list[str]:
    return [part.removesuffix("\n") for part in _ROWFUL.findall(text) if part] or [""]


def _write_turn_rows(sheet: Any, rows: Sequence[_TurnRow]) -> None:
    from openpyxl.styles import PatternFill

    _append(sheet, _TURN_HEADINGS, bold=True)
    _set_widths(sheet, [6, 28, 110, 20])
    sheet.freeze_panes, sheet.sheet_properties.outlinePr.summaryBelow = "A2", False
    grey, blue = (PatternFill("solid", fgColor=colour) for colour in ("D9DDE3", "E6F0FA"))
    for number, row in enumerate(rows, 2):
        _append(sheet, row.cells, bold=row.is_title)
        if row.is_folded:
            sheet.row_dimensions.group(number, hidden=True)
        elif row.is_title or row.is_judged:
            for column in range(1, len(_TURN_HEADINGS) + 1):
                sheet.cell(number, column).fill = grey if row.is_title else blue


def _link(cell: Any, row: int) -> None:
    from openpyxl.styles import Font
    from openpyxl.worksheet.hyperlink import Hyperlink

    cell.hyperlink = Hyperlink(ref=cell.coordinate, location=f"{CONVERSATIONS}!A{row}")
    cell.font = Font(name="Calibri", size=11, color="0563C1", underline="single")


def _write_definition(sheet: Any, criterion: Criterion) -> str:
    """Returns the range of the levels' names."""
    _append(sheet, [None])
    _append(sheet, [criterion.name, criterion.definition], bold=True)
    if criterion.excludes:
        _append(sheet, ["Disregard", criterion.excludes])
    first = sheet.max_row + 1
    for level in criterion.levels.items():
        _append(sheet, level)
    return f"{DEFINITIONS}!$A${first}:$A${sheet.max_row}"


def _add_drop_down(sheet: Any, column: int, levels: str) -> None:
    from openpyxl.worksheet.datavalidation import DataValidation

    drop_down = DataValidation(
        type="list",
        formula1=levels,
        allow_blank=True,
        showErrorMessage=True,
        error="Choose a level from the list.",
        showInputMessage=True,
        prompt=f"The sheet {DEFINITIONS} says what each level means.",
    )
    letter = sheet.cell(1, column).column_letter
    drop_down.add(f"{letter}2:{letter}{sheet.max_row}")
    sheet.add_data_validation(drop_down)


def _append(sheet: Any, values: Iterable[object], *, bold: bool = False) -> None:
    from openpyxl.styles import Alignment, Font

    cells = [workbooks.make_cell(sheet, value) for value in values]
    for cell in cells:
        cell.alignment = Alignment(wrap_text=True, vertical="top")
        if bold:
            cell.font = Font(name="Calibri", size=11, bold=True)
        # So that a typed level or note stays text. Excel shows a long text so formatted as ###.
        if cell.value is None:
            cell.number_format = "@"
    sheet.append(cells)


def _set_widths(sheet: Any, widths: Iterable[int]) -> None:
    for column, width in enumerate(widths, 1):
        sheet.column_dimensions[sheet.cell(1, column).column_letter].width = width
