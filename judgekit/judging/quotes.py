"""Finding a quote in a text, whatever its letter case, spacing and Markdown marks."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from itertools import accumulate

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


class Searchable:
    """A text or a quote. It is folded once, however many searches it takes part in."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._folded: dict[int, str] = {}

    @classmethod
    def quote(cls, quote: str) -> "Searchable":
        """A quote without the marks and ellipses that a judge puts around it."""
        return cls(quote.strip(_AROUND_A_QUOTE).removeprefix("...").removesuffix("...").strip())

    def holds(self, quote: "Searchable") -> bool:
        return bool(quote.text) and (quote.text in self.text or self._match(quote) is not None)

    def find(self, quote: "Searchable") -> tuple[int, int] | None:
        """Where the quote starts and ends."""
        if quote.text and (start := self.text.find(quote.text)) >= 0:
            return start, start + len(quote.text)
        if (match := self._match(quote)) is None:
            return None
        view, start = match
        ends = list(accumulate(len(_FOLDING[ord(each)] or "") for each in self._unmarked(view)))
        return bisect_right(ends, start), bisect_left(ends, start + len(quote._fold(view))) + 1

    def _match(self, quote: "Searchable") -> tuple[int, int] | None:
        for view in range(len(_MARKS)):
            if (wanted := quote._fold(view)) and (start := self._fold(view).find(wanted)) >= 0:
                return view, start
        return None

    def _unmarked(self, view: int) -> str:
        """Spaces take the place of the marks, so that every character keeps its position."""
        marks = _MARKS[view]
        return marks.sub(lambda mark: " " * len(mark[0]), self.text) if marks else self.text

    def _fold(self, view: int) -> str:
        if view not in self._folded:
            self._folded[view] = self._unmarked(view).translate(_FOLDING)
        return self._folded[view]
