"""A conversation as rows of a labelling sheet, since one cell is too small to read it in."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from judgekit.conversations.judged import Texts, judged_turns
from judgekit.conversations.layout import FOLDED_ABOVE, ShownTurn, arguments, panes
from judgekit.conversations.turns import one_line
from judgekit.modes import Mode
from judgekit.rubric import Criterion

HEADINGS = ("turn", "who", "what", "judged for")

# A row has a greatest height, so a long text takes several: 8 lines of up to 300 characters each.
_ROWFUL = re.compile(r"(?:[^\n]{0,300}(?:\n|\Z)|[^\n]{0,299} |[^\n]{300}){1,8}")


class TurnRow(NamedTuple):
    cells: tuple[object, ...]
    is_title: bool = False
    is_judged: bool = False
    is_folded: bool = False


def turn_rows(
    case_id: str, texts: Texts, mode: Mode, criteria: Mapping[str, Criterion]
) -> Iterator[TurnRow]:
    for pane in panes(texts, mode, "conversation"):
        if pane.turns is None:
            continue
        yield TurnRow((None, case_id, pane.title), is_title=True)
        judged = {
            name: set(judged_turns(texts, criterion.judges, pane.field))
            for name, criterion in criteria.items()
            if pane.field in mode.judged
        }
        for shown in pane.turns:
            yield from _rows(shown, [name for name in judged if shown.number in judged[name]])


def _rows(shown: ShownTurn, judged_for: list[str]) -> Iterator[TurnRow]:
    turn = shown.turn
    speaker = f"{shown.speaker} of {turn.tool}" if turn.tool else shown.speaker
    if shown.is_folded:
        start = one_line(turn.text[:FOLDED_ABOVE])
        yield TurnRow((shown.number, speaker, f"{start}… (click + in the margin for the rest)"))
        yield from (TurnRow((None, None, part), is_folded=True) for part in _parts(turn.text))
    said = [] if shown.is_folded else [(speaker, turn.text)] * bool(turn.text or not turn.calls)
    said += [(f"{speaker}, not shown", name) for name in turn.not_shown]
    for call in turn.calls:
        lines = (f"{name}: {value}" if name else value for name, value, *_ in arguments(call))
        said.append((f"{speaker} calls {call.name}", "\n".join(lines)))
    for who, text in said:
        for index, part in enumerate(_parts(text)):
            cells = (
                (None, None, part) if index else (shown.number, who, part, ", ".join(judged_for))
            )
            yield TurnRow(cells, is_judged=bool(judged_for))


def _parts(text: str) -> list[str]:
    return [part.removesuffix("\n") for part in _ROWFUL.findall(text) if part] or [""]
