"""One text as HTML, with its code set apart, its quotes marked and its citations linked."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape
from itertools import pairwise

Span = tuple[int, int]

AROUND_A_QUOTE = 200

_FENCED = re.compile(r"^ *```.*?(?:^ *```|\Z)", re.MULTILINE | re.DOTALL)
# JSON, or a line that ends as code does with an indented one below it.
_BARE_CODE = re.compile(r'\A\s*(?:\[\s*)?\{\s*"|[:{(\[;>]\r?\n(?: {2,}|\t+)[^\s*•\d-]')
_IN_BRACKETS = re.compile(r"\[([^\[\]\n]{1,80})\]")
_CITED = re.compile(r"[^\s,;^]+")


def text_html(
    text: str,
    marks: Iterable[Span] = (),
    links: Mapping[str, str] | None = None,
    limit: int | None = None,
) -> str:
    """`links` has an opening tag for each passage's number.

    Past `limit` characters, only the marks and the text around them are kept, and a note says so.
    """
    limit = len(text) if limit is None else limit
    marked = _merged((start, min(end, start + limit)) for start, end in marks)
    around = ((max(start - AROUND_A_QUOTE, 0), end + AROUND_A_QUOTE) for start, end in marked)
    kept, code = _merged([(0, limit), *around]), _code(text)
    cited = {
        span: links[number]
        for span, number in (_citations(text) if links else ())
        if links and number in links and not _within(span[0], code)
    }
    cited_spans = list(cited)
    cuts = {0, len(text)}.union(*kept, *code, *marked, *cited)
    pieces, left_out = [], 0
    for start, end in pairwise(sorted(cut for cut in cuts if cut <= len(text))):
        if not _within(start, kept):
            left_out += end - start
            continue
        piece = escape(text[start:end], quote=False)
        if _within(start, marked):
            piece = f"<mark>{piece}</mark>"
        if span := _within(start, cited_spans):
            piece = f"{cited[span]}{piece}</a>"
        pieces += [_note(left_out), f"<code>{piece}</code>" if _within(start, code) else piece]
        left_out = 0
    return "".join(pieces) + _note(left_out)


def _code(text: str) -> list[Span]:
    fenced = [block.span() for block in _FENCED.finditer(text)]
    return fenced or ([(0, len(text))] if _BARE_CODE.search(text) else [])


def _citations(text: str) -> Iterator[tuple[Span, str]]:
    """The whole of [2], or each number of [1, 2]."""
    for brackets in _IN_BRACKETS.finditer(text):
        numbers = list(_CITED.finditer(text, *brackets.span(1)))
        for number in numbers:
            yield (number if len(numbers) > 1 else brackets).span(), number[0]


def _within(index: int, spans: Sequence[Span]) -> Span | None:
    """The span that holds an index, among spans that are in order and do not overlap."""
    after = bisect_right(spans, index, key=lambda span: span[0])
    return spans[after - 1] if after and index < spans[after - 1][1] else None


def _merged(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], end)
        else:
            merged.append((start, end))
    return merged


def _note(characters: int) -> str:
    return f"<em> … {characters:,} more characters are left out. </em>" if characters else ""
