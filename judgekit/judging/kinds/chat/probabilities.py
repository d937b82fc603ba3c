"""The probability of each level, from a server's log-probabilities at the score's first token."""

import math
import re
from collections.abc import Collection, Sequence
from itertools import permutations
from typing import Any, NamedTuple

from judgekit.judging import thinking

# The most that OpenAI, Ollama and vLLM give.
ALTERNATIVES = 20
# With more than this share of the probability belonging to no one level, none is given.
MAX_DOUBT = 0.05

_MARKS = " \t\r\n\"'*_`[:="
# Where a score is written, from the surest sign to the least: as a key, after a label, alone.
_LEADS = (r"""(?<!\\)["']score["']\s*:""", r"score[\W_]{0,4}[:=：]", r"\A")


class _Token(NamedTuple):
    spelling: bytes
    probability: float

    @classmethod
    def of(cls, entry: Any) -> "_Token":
        # A token can be a part of a character, which only its bytes spell.
        spelling = bytes(list(entry["bytes"])) if entry.get("bytes") else entry["token"].encode()
        return cls(spelling, math.exp(min(entry["logprob"], 0)))


def level_probabilities(
    tokens: Any, reply: str, judged: str, score: str, levels: Collection[str]
) -> dict[str, float] | None:
    """Each level's probability, adding up to 1, or None where the tokens do not show it.

    `tokens` is the server's list, and `score` is the level that was read from `reply`.
    """
    if _start_alike(levels) or not (ending := _from_the_score_on(reply, judged, score)):
        return None
    try:
        spellings = [_Token.of(entry).spelling for entry in tokens]
        if not (place := _place(spellings, *ending)):
            return None
        entry, lead = tokens[place[0]], place[1]
        listed = [_Token.of(each) for each in entry.get("top_logprobs") or ()]
        return _shares(_Token.of(entry), listed, levels, has_lead=bool(lead))
    except (AttributeError, TypeError, LookupError, ValueError, OverflowError):
        return None  # No list, or one of another shape.


def _start_alike(levels: Collection[str]) -> bool:
    """As in "very good" and "very bad", or 1 and 10."""
    words = [re.split(r"[\s_-]", level.lower())[0] or level for level in levels]
    return any(one.startswith(other) for one, other in permutations(words, 2))


def _from_the_score_on(reply: str, judged: str, score: str) -> tuple[bytes, bytes] | None:
    """The end of the answer, in two parts: the score's key or label, and all that follows."""
    answer = thinking.answer_in(reply, judged) or reply
    for lead in _LEADS:
        pattern = rf"{lead}[{re.escape(_MARKS)}]{{0,40}}({re.escape(score)})(?![^\W_])"
        if found := list(re.finditer(pattern, answer, re.IGNORECASE)):
            last = found[-1]
            return answer[last.start() : last.start(1)].encode(), answer[last.start(1) :].encode()
    return None


def _place(spellings: Sequence[bytes], label: bytes, rest: bytes) -> tuple[int, int] | None:
    """The token in which the score starts, and how far in. Thinking comes first, if at all."""
    if (start := b"".join(spellings).rfind(label + rest)) < 0:
        return None
    offset = start + len(label)
    for position, spelling in enumerate(spellings):
        if offset < len(spelling):
            return position, offset
        offset -= len(spelling)
    return None


def _shares(
    chosen: _Token, listed: Sequence[_Token], levels: Collection[str], *, has_lead: bool
) -> dict[str, float] | None:
    tokens = list(listed) if chosen.spelling in dict(listed) else [*listed, chosen]
    found, doubt = dict.fromkeys(levels, 0.0), 0.0
    for spelling, probability in tokens:
        start = spelling.lstrip(_MARKS.encode()).lower()
        meant = [level for level in levels if start and _can_start(level, start)]
        if len(meant) == 1:
            found[meant[0]] += probability
        # Beside a token that holds a quotation mark and a level, the mark alone could lead to any.
        elif meant or (has_lead and not start):
            doubt += probability
    if not all(found.values()):
        # A level that is not listed may be as likely as the last token that is.
        unlisted = max(1 - sum(each.probability for each in tokens), 0)
        doubt += min([unlisted, *(each.probability for each in listed)])
    total = sum(found.values())
    if not doubt < MAX_DOUBT * total:
        return None
    return {level: round(probability / total, 6) for level, probability in found.items()}


def _can_start(level: str, token: bytes) -> bool:
    spelling = level.encode().lower()
    is_whole = token.startswith(spelling) and not token[len(spelling) :][:1].isalnum()
    return is_whole or spelling.startswith(token)
