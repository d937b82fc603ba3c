"""Texts, criteria and raters' labels, in the shape in which static/parts.js draws them."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from string import digits

from judgekit.golden.consensus import Consensus
from judgekit.golden.sides import is_swapped
from judgekit.rubric import Criterion
from judgekit.views.widgets.panel import Json

Span = tuple[int, int]

_FENCED = re.compile(r"^ *```.*?(?:^ *```|\Z)", re.MULTILINE | re.DOTALL)
# JSON, or a line that ends as code does with an indented one below it.
_BARE_CODE = re.compile(r'\A\s*(?:\[\s*)?\{\s*"|[:{(\[;>]\r?\n(?: {2,}|\t+)[^\s*•\d-]')


def text_parts(
    texts: Mapping[str, str], marks: Mapping[str, Sequence[Span]] | None = None
) -> dict[str, list[Json]]:
    """Cut each text where code or a highlight starts or ends.

    This is done here because JavaScript counts characters differently.
    """
    return {field: _pieces(text, (marks or {}).get(field, ())) for field, text in texts.items()}


def _pieces(text: str, marks: Sequence[Span]) -> list[Json]:
    code = [block.span() for block in _FENCED.finditer(text)]
    if not code and _BARE_CODE.search(text):
        code = [(0, len(text))]
    cuts = sorted({0, len(text)}.union(*code, *marks))
    return [
        {"text": text[start:end], "code": _within(start, code), "marked": _within(start, marks)}
        for start, end in pairwise(cuts)
    ]


def _within(index: int, spans: Sequence[Span]) -> bool:
    return any(start <= index < end for start, end in spans)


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
