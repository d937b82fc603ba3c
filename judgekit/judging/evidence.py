"""Checking that what a judge quotes is really there."""

import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Mapping
from functools import lru_cache
from itertools import accumulate
from typing import Any

from judgekit.judging.settings import Evidence
from judgekit.judging.verdicts import Answer, Claim, plain_text

# Each piece costs a search of the text. A longer list counts as no evidence.
MAX_PIECES = 500

_QUOTATION_MARKS = "\"'`‘’‚‛“”„‟«»"
_AROUND_A_QUOTE = _QUOTATION_MARKS + "… \n"
_ONE_STYLE = str.maketrans(dict.fromkeys(_QUOTATION_MARKS, "'") | dict.fromkeys("–—‐−", "-"))


class _Folding(dict[int, str]):
    """Each character without its case, spacing and style of quotation mark.

    Normalising a whole text instead would take quadratic time on a long run of accents.
    """

    def __missing__(self, code: int) -> str:
        plain = unicodedata.normalize("NFKD", chr(code)).casefold().translate(_ONE_STYLE)
        self[code] = "".join(plain.split())
        return self[code]


_FOLDING = _Folding()


@lru_cache(maxsize=1)
def _folded(text: str) -> str:
    """Remembered, since one text is searched for each of a reply's quotes."""
    return text.translate(_FOLDING)


def _core(quote: str) -> str:
    """A quote without the marks and ellipses that a judge puts around it."""
    return quote.strip(_AROUND_A_QUOTE).removeprefix("...").removesuffix("...").strip()


def occurs(quote: str, text: str) -> bool:
    core = _core(quote)
    return bool(core) and (core in text or core.translate(_FOLDING) in _folded(text))


def find_quote(quote: str, text: str) -> tuple[int, int] | None:
    """Where a quote starts and ends in a text, for highlighting."""
    wanted = _core(quote).translate(_FOLDING)
    start = _folded(text).find(wanted)
    if not wanted or start < 0:
        return None
    ends = list(accumulate(len(_FOLDING[ord(character)]) for character in text))
    return bisect_right(ends, start), bisect_left(ends, start + len(wanted)) + 1


def check_evidence(
    answer: Answer, fields: Mapping[str, Any], evidence: Evidence, texts: Mapping[str, str]
) -> None:
    """Add a reply's evidence to its answer. Missing or invented evidence keeps the score."""
    if evidence == "quote":
        _check_quote(answer, fields.get("quote") or fields.get("evidence"), texts)
    elif evidence == "claims":
        _check_claims(answer, fields.get("claims"), texts)


def _check_quote(answer: Answer, given: Any, texts: Mapping[str, str]) -> None:
    judged = texts["output"]
    if "output_b" in texts:
        judged += "\0" + texts["output_b"]  # No quote may run from one side into the other.
    if isinstance(given, list) and 0 < len(given) <= MAX_PIECES:
        quotes = [plain_text(each) or "" for each in given]
        answer.quote, found = " … ".join(quotes), all(occurs(each, judged) for each in quotes)
    else:
        answer.quote = plain_text(given)
        found = occurs(answer.quote or "", judged)
    # An empty output has no words to quote, so giving none is no fault.
    if answer.quote or judged.strip("\0 \t\r\n"):
        answer.quote_found = found


def _check_claims(answer: Answer, given: Any, texts: Mapping[str, str]) -> None:
    if not isinstance(given, list) or len(given) > MAX_PIECES:
        answer.quote_found = False
        return
    source = texts.get("context") or texts.get("reference") or texts.get("input") or ""
    answer.claims = [_claim(each, source) for each in given]
    answer.unsupported_claims = sum(not claim.found for claim in answer.claims)
    answer.quote_found = all(claim.found for claim in answer.claims if claim.support)


def _claim(given: Any, source: str) -> Claim:
    fields = given if isinstance(given, dict) else {"claim": given}
    support = (plain_text(fields.get("support")) or "").strip() or None
    found = support is not None and occurs(support, source)
    return Claim(plain_text(fields.get("claim")) or "", support, found)
