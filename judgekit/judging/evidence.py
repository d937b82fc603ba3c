"""Checking that what a judge quotes is really there, and saying where.

A quote is found whatever its letter case, spacing and Markdown marks.
"""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from judgekit.conversations.judged import (
    Texts,
    is_conversation,
    judged_turns,
    shared_turns,
    turns_of,
)
from judgekit.conversations.turns import Passages, Transcript, Turn
from judgekit.judging.runs import Answer, Claim, plain_text
from judgekit.judging.settings import Evidence
from judgekit.modes import SIDES

# Each piece costs a search of the text. A longer list counts as no evidence.
MAX_PIECES = 500


_QUOTATION_MARKS = "\"'`‘’‚‛“”„‟«»"
_AROUND_A_QUOTE = _QUOTATION_MARKS + "… \n"
_ONE_STYLE = str.maketrans(dict.fromkeys(_QUOTATION_MARKS, "'") | dict.fromkeys("–—‐−", "-"))

# Emphasis, code, escapes and links. The stars of 2*3 and 2 * 3, and snake_case, are no marks.
_WITHIN_A_LINE = r"""(?=[*_`~\\!\[\]])(?:
    (?<![\d*\s])\*++ | (?<!\*)\*++(?![\d\s]) | \*{2,} | (?<!\d)\*(?=\d) | (?<=\d)\*(?!\d)
    | (?<!\w)_++ | (?<!_)_++(?!\w) | `++ | ~~ | \\(?=[^\w\s])
    | !?\[(?=[^\[\]\n]*+\]\([^()\s]*+\)) | \]\([^()\s]*+\)
)"""
# Headings, quotations, lists, and the lines of a table.
_BETWEEN_LINES = r"^[ \t]*+(?:[-:|\ ]{3,}+$|(?:(?:\#{1,6}|[-*+•]|\d{1,3}[.)])[ ]++|>[ ]*+)++) | \|"
# A judge may leave out no marks, those within a line, or all.
_Marks = re.Pattern[str] | None
_MARKS = (
    None,
    re.compile(_WITHIN_A_LINE, re.VERBOSE),
    re.compile(f"{_BETWEEN_LINES} | {_WITHIN_A_LINE}", re.VERBOSE | re.MULTILINE),
)


class _Folding(dict[int, str | None]):
    """Each character without its case, spacing and style of quotation mark.

    Normalising a whole text instead would take quadratic time on a long run of accents.
    """

    def __missing__(self, code: int) -> str | None:
        plain = unicodedata.normalize("NFKD", chr(code)).casefold().translate(_ONE_STYLE)
        self[code] = "".join(plain.split()) or None  # With "", translating is far slower.
        return self[code]


_FOLDING = _Folding()


class _Searchable:
    """A text or a quote. It is folded once, however many searches it takes part in."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._folded: dict[_Marks, str] = {}
        # For each character of the text, where it ends in the folded text.
        self._ends: dict[_Marks, list[int]] = {}

    def find(self, quote: "_Searchable") -> tuple[int, int] | None:
        """Where the quote starts and ends."""
        if (start := self.text.find(quote.text)) >= 0:
            return start, start + len(quote.text)
        for marks in _MARKS:
            wanted = quote._fold(marks)
            if wanted and (start := self._fold(marks).find(wanted)) >= 0:
                if marks not in self._ends:
                    sizes = (len(_FOLDING[ord(each)] or "") for each in self._without(marks))
                    self._ends[marks] = list(accumulate(sizes))
                ends = self._ends[marks]
                return bisect_right(ends, start), bisect_left(ends, start + len(wanted)) + 1
        return None

    def _without(self, marks: _Marks) -> str:
        """Spaces take the place of the marks, so that every character keeps its position."""
        return marks.sub(lambda mark: " " * len(mark[0]), self.text) if marks else self.text

    def _fold(self, marks: _Marks) -> str:
        if marks not in self._folded:
            self._folded[marks] = self._without(marks).translate(_FOLDING)
        return self._folded[marks]


class Place(NamedTuple):
    """Where a quote is. `start` and `end` count within the innermost thing that is named."""

    field: str
    turn: int | None = None
    call: int | None = None
    passage: int | None = None
    start: int = 0
    end: int = 0


class _Stretch:
    """A text that a quote must lie within. The quote may begin with the text's heading."""

    def __init__(self, place: Place, text: str, heading: str = "") -> None:
        self._place, self._heading, self.words = place, heading, _Searchable(text)
        self._whole = _Searchable(f"{heading}\n{text}") if heading else None

    def find(self, quote: _Searchable) -> Place | None:
        if span := self.words.find(quote):
            return self._place._replace(start=span[0], end=span[1])
        # A tool's name is evidence, but a turn's heading alone is not.
        is_call = self._place.call is not None
        if self._whole and (is_call or "]" in quote.text) and (span := self._whole.find(quote)):
            end = max(span[1] - len(self._heading) - 1, 0)
            return self._place._replace(end=end) if end or is_call else None
        return None


def occurs(quote: str, text: str) -> bool:
    return locate(quote, {"output": text}) is not None


def locate(quote: str, texts: Texts, *, as_support: bool = False) -> Place | None:
    """Where a quote is: in the judged words if it is there, or else in another turn or a source.

    With `as_support`, only what may back a claim is searched.
    """
    stretches = _sources(texts) if as_support else [*_quotable(texts), *_sources(texts)]
    return _find(quote, stretches)


def check_evidence(
    answer: Answer, fields: Mapping[str, Any], evidence: Evidence, texts: Texts
) -> None:
    """Add a reply's evidence to its answer. Missing or invented evidence keeps the score."""
    if evidence == "quote":
        _check_quote(answer, fields.get("quote") or fields.get("evidence"), texts)
    elif evidence == "claims":
        _check_claims(answer, fields.get("claims"), texts)


def _check_quote(answer: Answer, given: Any, texts: Texts) -> None:
    # The usual case needs no search: words copied exactly from a plain output.
    is_copied = isinstance(given, str) and given in texts["output"]
    if is_copied and given[:1].isalnum() and not is_conversation(texts):
        answer.quote, answer.quote_found = given, True
        return
    if isinstance(given, list) and 0 < len(given) <= MAX_PIECES:
        quotes = [plain_text(each) or "" for each in given]
        answer.quote = " … ".join(quotes)
    else:
        answer.quote = plain_text(given)
        quotes = [answer.quote or ""]
    # An empty output has no words to quote, so giving none is no fault.
    if answer.quote or any(texts[side].strip() for side in _sides(texts)):
        stretches = _quotable(texts)
        places = [_find(quote, stretches) for quote in quotes]
        answer.quote_found = all(places)
        answer.quote_turn = places[0].turn if places[0] and answer.quote_found else None


def _check_claims(answer: Answer, given: Any, texts: Texts) -> None:
    if not isinstance(given, list) or len(given) > MAX_PIECES:
        answer.quote_found = False
        return
    sources = _sources(texts)
    answer.claims = [_claim(each, sources) for each in given]
    answer.unsupported_claims = sum(not claim.found for claim in answer.claims)
    answer.quote_found = all(claim.found for claim in answer.claims if claim.support)


def _claim(given: Any, sources: Sequence[_Stretch]) -> Claim:
    fields = given if isinstance(given, dict) else {"claim": given}
    support = (plain_text(fields.get("support")) or "").strip() or None
    found = support is not None and _find(support, sources) is not None
    return Claim(plain_text(fields.get("claim")) or "", support, found)


def _find(given: str, stretches: Iterable[_Stretch]) -> Place | None:
    """The first place of a quote, without the marks and ellipses that a judge puts around it."""
    bare = given.strip(_AROUND_A_QUOTE).removeprefix("...").removesuffix("...").strip()
    if not (words := bare or given.strip()):
        return None
    if not bare:  # Dots or quotation marks are evidence only of a text that holds nothing else.
        stretches = [each for each in stretches if each.words.text.strip() == words]
    quote = _Searchable(words)
    return next(filter(None, (stretch.find(quote) for stretch in stretches)), None)


def _quotable(texts: Texts) -> list[_Stretch]:
    """The outputs or, in a conversation, the last replies and then all turns, latest first."""
    sides = _sides(texts)
    if not is_conversation(texts):
        return [_Stretch(Place(side), texts[side]) for side in sides]
    replies = {(side, n) for side in sides for n in judged_turns(texts, "last_reply", side)}
    turns = sorted(_turns(texts), key=lambda each: (each[:2] not in replies, -each[1]))
    return [stretch for turn in turns for stretch in _stretches(*turn)]


def _sources(texts: Texts) -> list[_Stretch]:
    """What may back a claim. In a conversation, nothing that the assistant itself said does."""
    names = (
        ("context", "reference") if is_conversation(texts) else ("context", "reference", "input")
    )
    stretches = []
    if name := next(filter(texts.get, names), None):
        text = texts[name]
        passages = enumerate(text.passages) if isinstance(text, Passages) else ()
        stretches = [
            _Stretch(Place(name, passage=index), each.text, each.heading)
            for index, each in passages
        ] or [_Stretch(Place(name), text)]
    others = (each for each in _turns(texts) if each[2].role != "assistant")
    return stretches + [stretch for turn in others for stretch in _stretches(*turn)]


def _sides(texts: Texts) -> list[str]:
    return [side for side in SIDES if side in texts]


def _turns(texts: Texts) -> Iterator[tuple[str, int, Turn]]:
    """Each turn once, with the field that holds its words and its number."""
    sides, shared, history = _sides(texts), shared_turns(texts), texts.get("input")
    in_history = len(history.turns) if isinstance(history, Transcript) else 0
    for side in sides:
        for index, turn in enumerate(turns_of(texts, side)):
            if index == shared or index >= in_history:
                yield side, index + 1, turn
            elif side == sides[0]:
                yield "input", index + 1, turn


def _stretches(field: str, number: int, turn: Turn) -> Iterator[_Stretch]:
    yield _Stretch(Place(field, number), turn.text, turn.heading(number))
    for call in turn.calls:
        yield _Stretch(Place(field, number, call.number), call.arguments, call.heading)
