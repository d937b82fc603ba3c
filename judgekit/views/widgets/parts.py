"""Texts, criteria and labels, in the shape in which the widgets' scripts draw them."""

from string import digits

from judgekit.conversations.judged import Texts, panes
from judgekit.display import printable
from judgekit.errors import InputError
from judgekit.golden.consensus import Consensus
from judgekit.golden.golden_set import GoldenSet
from judgekit.golden.labels import is_swapped
from judgekit.modes import Mode
from judgekit.rubric import Criterion
from judgekit.views.panes import Marks, PaneWriter
from judgekit.views.widgets.panel import Json


def is_revealed(golden: GoldenSet) -> bool:
    """Only a spot check's sample has a result, and only once its verdicts were shown."""
    return (golden.path / "result.json").exists()


def require_unrevealed(golden: GoldenSet) -> None:
    if is_revealed(golden):
        raise InputError(
            "This spot check's verdicts were revealed, so its labels can no longer change."
        )


def text_parts(
    texts: Texts, mode: Mode, criterion: Criterion | None, marks: Marks | None = None
) -> list[Json]:
    """A case's panes. With no criterion yet, all of a conversation is up for judgement."""
    writer, scope = PaneWriter(texts, marks), criterion.judges if criterion else "conversation"
    return [
        {
            "field": pane.field,
            "title": pane.title,
            "judged": pane.field in mode.judged,
            "turns": len(pane.turns or ()),
            "scope": scope if pane.turns else None,
            "html": printable(writer.html(pane)),
        }
        for pane in panes(texts, mode, scope)
    ]


def criterion_part(criterion: Criterion) -> Json:
    """All that a rater reads of a criterion, which leaves out the pass line."""
    is_pair = not criterion.ordered
    spare_digits = (digit for digit in "123456789" if digit not in criterion.levels)
    levels = []
    for name, meaning in criterion.levels.items():
        digit = name if name in set(digits) else next(spare_digits)
        keys = [name[0], digit] if is_pair else [digit]
        levels.append({"name": name, "meaning": meaning, "keys": keys})
    return {
        "name": criterion.name,
        "definition": criterion.definition,
        "excludes": criterion.excludes,
        "judges": criterion.judges,
        "levels": levels,
    }


def vote_parts(case_id: str, criterion: Criterion, consensus: Consensus) -> list[Json]:
    is_pair = not criterion.ordered
    return [
        {
            "rater": rater,
            "level": label.level,
            "note": label.note,
            "byModel": label.source == "model",
            # The level was mapped back on saving, but a note's "A" and "B" cannot be.
            "swapped": is_pair and label.source == "human" and is_swapped(rater, case_id),
        }
        for rater, label in consensus.votes.items()
    ]
