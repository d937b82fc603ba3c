"""Texts, criteria, labels and verdicts, in the shape in which the widgets' scripts draw them."""

from dataclasses import asdict
from string import digits

from judgekit.conversations.judged import Texts
from judgekit.conversations.layout import panes
from judgekit.display import printable
from judgekit.golden.consensus import Consensus
from judgekit.golden.sides import is_swapped
from judgekit.judging.verdicts import Answer
from judgekit.measuring.judged_cases import JudgedCase
from judgekit.modes import Mode
from judgekit.rubric import Criterion
from judgekit.views.panes import Marks, PaneWriter
from judgekit.views.widgets.panel import Json


def text_parts(
    texts: Texts, mode: Mode, criterion: Criterion, marks: Marks | None = None
) -> list[Json]:
    writer = PaneWriter(texts, marks)
    return [
        {
            "field": pane.field,
            "title": pane.title,
            "judged": pane.field in mode.judged,
            "turns": len(pane.turns or ()),
            "html": printable(writer.html(pane)),
        }
        for pane in panes(texts, mode, criterion.judges)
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


def answer_parts(row: JudgedCase) -> list[Json]:
    """The judge's answer or, for a pair, its answer in each order."""
    if not row.verdict.orders:
        return [_answer_part("Judge", row.verdict) | {"level": row.judge}]
    titles = ("Judge, A shown first", "Judge, B shown first")
    first, second = map(_answer_part, titles, row.verdict.orders)
    return [first, second | {"swapped": True}]


def _answer_part(title: str, answer: Answer) -> Json:
    return {
        "title": title,
        "level": answer.score,
        "problem": answer.problem,
        "explanation": answer.explanation,
        "quote": answer.quote,
        "quoteFound": answer.quote_found,
        "claims": [asdict(claim) for claim in answer.claims or ()],
    }
