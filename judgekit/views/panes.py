"""A case's texts as escaped HTML, the same in the widgets and the reports.

Turns show their calls and results, citations link to passages, and a judge's quotes are marked.
"""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape
from itertools import groupby, islice, pairwise
from pathlib import Path

from judgekit.conversations.judged import FOLDED_ABOVE, Pane, ShownTurn, Texts, arguments
from judgekit.conversations.turns import Passage, Passages, ToolCall, Transcript, one_line
from judgekit.display import count
from judgekit.judging.evidence import Place, locate
from judgekit.judging.runs import Answer, Verdict
from judgekit.modes import SIDES

STYLE = Path(__file__).with_suffix(".css").read_text(encoding="utf-8")

Span = tuple[int, int]
# By field, turn number, call number and passage index, as far as those apply.
Marks = Mapping[tuple[str, int | None, int | None, int | None], Sequence[Span]]

# What a report keeps of a text, of a folded one, and of a long stretch of turns.
EXCERPT_CHARACTERS = 4000
FOLDED_EXCERPT_CHARACTERS = 1000
EXCERPT_TURNS = 100
TURNS_AROUND_A_QUOTE = 2
AROUND_A_QUOTE = 200
# A widget lays out only the blocks of turns that are in view.
TURNS_IN_A_BLOCK = 10
# Each costs a search of the case.
MAX_MARKS = 50

_FENCED = re.compile(r"^ *```.*?(?:^ *```|\Z)", re.MULTILINE | re.DOTALL)
# JSON, or a line that ends as code does with an indented one below it.
_BARE_CODE = re.compile(r'\A\s*(?:\[\s*)?\{\s*"|[:{(\[;>]\r?\n(?: {2,}|\t+)[^\s*•\d-]')
_IN_BRACKETS = re.compile(r"\[([^\[\]\n]{1,80})\]")
_CITED = re.compile(r"[^\s,;^]+")


class PaneWriter:
    """Writes the panes of one case.

    Args:
        texts: The case's texts.
        marks: Where the judge's quotes are.
        anchor: Sets its passages' ids apart from those of other cases on the page.
        is_excerpt: Whether to cut long texts, and fold the turns that are far from what matters.
    """

    def __init__(
        self, texts: Texts, marks: Marks | None = None, anchor: str = "", is_excerpt: bool = False
    ) -> None:
        self._marks, self._anchor, self._is_excerpt = marks or {}, anchor, is_excerpt
        context = texts.get("context")
        self._links: dict[str, str] = {}
        for index, passage in enumerate(context.passages if isinstance(context, Passages) else ()):
            hint = escape(passage.text[:FOLDED_ABOVE])
            link = f'<a class="jk-citation" href="#{self._id(index)}" title="{hint}">'
            self._links.setdefault(passage.number, link)

    def html(self, pane: Pane) -> str:
        if pane.turns is not None:
            write = self._excerpt if self._is_excerpt else self._blocks
            return write(pane.field, pane.turns)
        if isinstance(pane.text, Passages):
            passages = enumerate(pane.text.passages)
            return "".join(self._passage(pane.field, *each) for each in passages)
        marks = self._marks.get((pane.field, None, None, None), ())
        return self._text(pane.text, marks, cites=True)

    def _id(self, passage_index: int) -> str:
        return f"jk-passage-{self._anchor}-{passage_index}"

    def _text(
        self, text: str, marks: Sequence[Span], *, cites: bool = False, is_folded: bool = False
    ) -> str:
        limit = FOLDED_EXCERPT_CHARACTERS if is_folded else EXCERPT_CHARACTERS
        links = self._links if cites else None
        return text_html(text, marks, links, limit if self._is_excerpt else None)

    def _passage(self, field: str, index: int, passage: Passage) -> str:
        text = self._text(passage.text, self._marks.get((field, None, None, index), ()))
        return (
            f'<div class="jk-passage" id="{self._id(index)}"><b>[{escape(passage.number)}]</b> '
            f'<bdi class="jk-quiet">{escape(passage.source or "")}</bdi>{_words(text)}</div>'
        )

    def _marks_in(self, side: str, turn: int, call: int | None = None) -> list[Span]:
        """A turn's words lie either in the history or in one side's own field."""
        places = ((field, turn, call, None) for field in {"input", side})
        return [span for place in places for span in self._marks.get(place, ())]

    def _blocks(self, side: str, turns: Sequence[ShownTurn]) -> str:
        blocks = (turns[n : n + TURNS_IN_A_BLOCK] for n in range(0, len(turns), TURNS_IN_A_BLOCK))
        return "".join(f'<div class="jk-block">{self._turns(side, each)}</div>' for each in blocks)

    def _turns(self, side: str, turns: Sequence[ShownTurn]) -> str:
        return "".join(self._turn(side, shown) for shown in turns)

    def _turn(self, side: str, shown: ShownTurn) -> str:
        turn, marks = shown.turn, self._marks_in(side, shown.number)
        cites = turn.role == "assistant"
        text = self._text(turn.text, marks, cites=cites, is_folded=shown.is_folded)
        tool = f'<bdi class="jk-tool">{escape(turn.tool)}</bdi> ' if turn.tool else ""
        if shown.is_folded:
            start = escape(one_line(turn.text[: 2 * FOLDED_ABOVE]), quote=False)
            summary = f'<summary>{tool}<bdi class="jk-quiet">{start}</bdi></summary>'
            body = f"<details{' open' if marks else ''}>{summary}{_words(text)}</details>"
        else:
            body = tool + (_words(text) if text or not (turn.calls or turn.not_shown) else "")
        for name in turn.not_shown:
            body += f'<div class="jk-quiet"><i>Not shown: {escape(name)}</i></div>'
        body += "".join(self._call(side, shown.number, call) for call in turn.calls)
        flags, judged = (" data-judged", "<small>judged</small>") if shown.is_judged else ("", "")
        flags += " data-failed" if turn.failed else ""
        return (
            f'<div class="jk-turn" data-role="{turn.role}"{flags}><div class="jk-speaker">'
            f"<span>{shown.number}</span> {shown.speaker}{judged}</div><div>{body}</div></div>"
        )

    def _call(self, side: str, turn: int, call: ToolCall) -> str:
        marks, rows = self._marks_in(side, turn, call.number), []
        for name, value, start, end in arguments(call):
            is_quoted = any(first < end and start < last for first, last in marks)
            # Unquoting a value moves its characters, so a named one is marked whole.
            own = ([(0, len(value))] if is_quoted else []) if name else marks
            rows.append(f"<bdi>{escape(name)}</bdi>{_words(self._text(value, own))}")
        # A quote of the tool's name alone takes up none of the arguments.
        tool = text_html(call.name, [(0, len(call.name))] if (0, 0) in marks else [])
        return (
            f'<div class="jk-call"><div>calls <bdi class="jk-tool">{tool}</bdi></div>'
            f"{''.join(rows)}</div>"
        )

    def _excerpt(self, side: str, turns: Sequence[ShownTurn]) -> str:
        """A page cannot scroll to a quote, so what lies far from it is folded."""
        quoted = {turn for field, turn, *_ in self._marks if turn and field in (side, "input")}
        judged = [each.number for each in turns if each.is_judged]
        last = (judged or [each.number for each in turns])[-1:]
        reach = range(-TURNS_AROUND_A_QUOTE, TURNS_AROUND_A_QUOTE + 1)
        in_view = {number + by for number in (*quoted, *last) for by in reach}
        in_view.update([each.number for each in turns if each.turn.role == "user"][:1])
        html = ""
        for is_open, group in groupby(turns, key=lambda each: each.number in in_view):
            stretch = list(group)
            write = self._turns if is_open or len(stretch) < 3 else self._fold
            html += write(side, stretch)
        return html

    def _fold(self, side: str, turns: Sequence[ShownTurn]) -> str:
        """Its summary names every tool that was called, even in turns that are left out."""
        summary = f"Turns {turns[0].number} to {turns[-1].number}"
        if calls := ", ".join(_called(turns)):
            summary += f", calling {calls}"
        left_out = len(turns) - EXCERPT_TURNS
        note = f"<em>Left out: {count(left_out, 'turn')}.</em>" if left_out > 0 else ""
        kept = self._turns(side, turns[-EXCERPT_TURNS:])
        return f'<details class="jk-stretch"><summary>{summary}</summary>{note}{kept}</details>'


def _called(turns: Sequence[ShownTurn]) -> Iterator[str]:
    for name, times in Counter(call.name for shown in turns for call in shown.turn.calls).items():
        yield f'<bdi class="jk-tool">{escape(name)}</bdi>' + (f" ({times}×)" if times > 1 else "")


def _words(html: str) -> str:
    return f'<div class="jk-words" dir="auto">{html}</div>'


def text_html(
    text: str,
    marks: Sequence[Span] = (),
    links: Mapping[str, str] | None = None,
    limit: int | None = None,
) -> str:
    """`links` has an opening tag for each passage's number.

    Past `limit` characters, only the marks and the text around them are kept, and a note says so.
    """
    code = _code(text)
    cited = dict(_citations(text, links or {}, code))
    if not (marks or code or cited or limit):
        return escape(text, quote=False)
    limit = limit or len(text)
    marked = _merged((start, min(end, start + limit)) for start, end in marks)
    around = ((max(start - AROUND_A_QUOTE, 0), end + AROUND_A_QUOTE) for start, end in marked)
    kept, cited_spans = _merged([(0, limit), *around]), list(cited)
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


def _citations(text: str, links: Mapping[str, str], code: list[Span]) -> Iterator[tuple[Span, str]]:
    """The whole of [2], or each number of [1, 2], with its link. Brackets in code cite nothing."""
    for brackets in _IN_BRACKETS.finditer(text) if links else ():
        numbers = list(_CITED.finditer(text, *brackets.span(1)))
        for number in numbers:
            if number[0] in links and not _within(brackets.start(), code):
                yield (number if len(numbers) > 1 else brackets).span(), links[number[0]]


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


def quote_marks(verdict: Verdict) -> Marks:
    """Where the judge's quotes, and the support for its claims, lie in the judged texts."""
    marks = defaultdict(list)
    for answer in verdict.orders or [verdict]:
        for place in filter(None, islice(_places(verdict.texts, answer), MAX_MARKS)):
            where = place.field, place.turn, place.call, place.passage
            marks[where].append((place.start, place.end))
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
