"""A case's text for a page: its start, and the judge's quotes wherever they lie."""

from markupsafe import Markup

from judgekit.judging.evidence import find_quote

MAX_SHOWN_CHARACTERS = 4000
MAX_QUOTES = 20
AROUND_A_QUOTE = 200

Span = tuple[int, int]


def excerpt(text: str, quote: str | None = None) -> Markup:
    """The text with its quotes marked. A very long one is cut, and says where."""
    marks = _merged(_quoted(text, quote)) if quote else []
    around = [(start - AROUND_A_QUOTE, end + AROUND_A_QUOTE) for start, end in marks]
    shown = _merged([(0, MAX_SHOWN_CHARACTERS), *((max(start, 0), end) for start, end in around)])
    page, at = Markup(), 0
    for start, end in shown:
        page += _left_out(start - at)
        at = start
        for first, last in (mark for mark in marks if start <= mark[0] < end):
            page += Markup("{}<mark>{}</mark>").format(text[at:first], text[first:last])
            at = last
        page += text[at:end]
        at = end
    return page + _left_out(len(text) - at)


def _quoted(text: str, quote: str) -> list[Span]:
    """A verdict holds a list of quotes as one, with an ellipsis between them."""
    pieces = [quote] if find_quote(quote, text) else quote.split(" … ")[:MAX_QUOTES]
    spans = filter(None, (find_quote(piece, text) for piece in pieces))
    return [(start, min(end, start + MAX_SHOWN_CHARACTERS)) for start, end in spans]


def _merged(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], end)
        else:
            merged.append((start, end))
    return merged


def _left_out(characters: int) -> Markup:
    note = Markup("<em> … {:,} more characters are left out. </em>")
    return note.format(characters) if characters > 0 else Markup()
