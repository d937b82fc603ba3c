"""Where in a case's texts a verdict's evidence is."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from judgekit.conversations.judged import Texts
from judgekit.conversations.turns import Transcript
from judgekit.judging.evidence import Place, locate
from judgekit.judging.verdicts import Answer, Verdict
from judgekit.modes import SIDES
from judgekit.views.reading.panes import Marks

# Each costs a search of the case.
MAX_MARKS = 50


def quote_marks(texts: Texts, verdict: Verdict) -> Marks:
    marks = defaultdict(list)
    for answer in verdict.orders or [verdict]:
        for place in filter(None, islice(_places(texts, answer), MAX_MARKS)):
            marks[place.field, place.turn, place.call, place.passage].append(
                (place.start, place.end)
            )
    return dict(marks)


def _places(texts: Texts, answer: Answer) -> Iterator[Place | None]:
    if answer.quote:
        for side in (side for side in SIDES if side in texts):
            yield from _quoted(answer.quote, texts, side)
    for claim in answer.claims or ():
        if claim.found and claim.support:
            yield locate(claim.support, texts, as_support=True)


def _quoted(quote: str, texts: Texts, side: str) -> Iterator[Place | None]:
    """Words that only the context or the other side has are no quote from this one."""
    own = {side: texts[side]}
    if isinstance(history := texts.get("input"), Transcript):
        own["input"] = history
    # A verdict holds a list of quotes as one, with an ellipsis between them.
    whole = locate(quote, own)
    if whole or " … " not in quote:
        yield whole
    else:
        yield from (locate(piece, own) for piece in quote.split(" … "))
