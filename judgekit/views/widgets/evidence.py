"""What the judge said about a case, and where in the texts its quotes are."""

from dataclasses import asdict

from judgekit.judging.evidence import find_quote
from judgekit.judging.verdicts import Answer
from judgekit.measuring.judged_cases import JudgedCase
from judgekit.views.widgets.panel import Json
from judgekit.views.widgets.parts import Span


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


def highlights(row: JudgedCase) -> dict[str, list[Span]]:
    """A quote is from an output. A claim's support is from what the case gave."""
    texts, answers = row.case.texts, row.verdict.orders or [row.verdict]
    quotes = [answer.quote for answer in answers if answer.quote]
    support = [
        c.support for answer in answers for c in answer.claims or () if c.found and c.support
    ]
    marks = {field: _spans(quotes, texts.get(field, "")) for field in ("output", "output_b")}
    if source := next(filter(texts.get, ("context", "reference", "input")), None):
        marks[source] = _spans(support, texts[source])
    return marks


def _spans(quotes: list[str], text: str) -> list[Span]:
    # Several quotes in one answer are stored as one, with ellipses between them.
    pieces = (piece for quote in quotes for piece in quote.split(" … "))
    return [span for piece in pieces if (span := find_quote(piece, text))]
