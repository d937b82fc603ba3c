"""Checking that what a judge quotes is really there."""

import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Mapping
from itertools import accumulate
from typing import Any

from judgekit.judging.settings import Evidence
from judgekit.judging.verdicts import Answer, Claim

_QUOTATION_MARKS = "\"'`‘’‚‛“”„‟«»"
_ONE_STYLE = str.maketrans(dict.fromkeys(_QUOTATION_MARKS, "'") | dict.fromkeys("–—‐−", "-"))


def _fold(text: str) -> str:
    """A text without its case, spacing and style of quotation marks."""
    return "".join(unicodedata.normalize("NFKD", text).casefold().translate(_ONE_STYLE).split())


def _core(quote: str) -> str:
    """A quote without the marks and ellipses that a judge puts around it."""
    return quote.strip(_QUOTATION_MARKS + "… \n").removeprefix("...").removesuffix("...").strip()


def occurs(quote: str, text: str) -> bool:
    core = _core(quote)
    return bool(core) and (core in text or _fold(core) in _fold(text))


def find_quote(quote: str, text: str) -> tuple[int, int] | None:
    """Where a quote starts and ends in a text, for highlighting."""
    wanted, folded = _fold(_core(quote)), [_fold(character) for character in text]
    start = "".join(folded).find(wanted)
    if not wanted or start < 0:
        return None
    ends = list(accumulate(map(len, folded)))
    return bisect_right(ends, start), bisect_left(ends, start + len(wanted)) + 1


def check_evidence(
    answer: Answer, fields: Mapping[str, Any], evidence: Evidence, texts: Mapping[str, str]
) -> None:
    """Add a reply's evidence to its answer. Missing or invented evidence keeps the score."""
    if evidence == "quote":
        given = fields.get("quote", fields.get("evidence"))
        quotes = [
            plain_text(each) or "" for each in (given if isinstance(given, list) else [given])
        ]
        answer.quote = " … ".join(quotes) or None
        judged = texts["output"] + "\0" + texts.get("output_b", "")
        if judged.strip("\0 \n"):
            answer.quote_found = bool(quotes) and all(occurs(quote, judged) for quote in quotes)
    elif evidence == "claims":
        given = fields.get("claims")
        if not isinstance(given, list):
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


def plain_text(value: Any) -> str | None:
    """A reply's field as text that can be stored: JSON may escape half of an emoji."""
    if not isinstance(value, str):
        return None
    return value if value.isascii() else value.encode(errors="replace").decode()
