"""Signals: the numbers that a fitted judge weighs, from a case's texts and from judges' verdicts.

Users' files hold weights for these definitions, so none may change. Add a new name instead.
None measures length, which is the easiest thing for an output to game.
"""

import math
import re
import unicodedata
from collections.abc import Callable
from decimal import Decimal
from typing import NamedTuple

from judgekit.cases import SOURCE_FIELDS
from judgekit.conversations.judged import Scope, Texts, is_conversation, judged_words, turns_of
from judgekit.judging.verdicts import Answer, Verdict
from judgekit.modes import Mode
from judgekit.rubric import Criterion

# What a judge can give, from the most to the least telling. Its signal is `NAME.log_odds` or such.
READINGS = ("log_odds", "number", "level")
# The name under which a fitted judge's own model stands among its jury.
OWN = "self"

_SUREST = 0.999999
# In scripts written without spaces, each character counts as a word.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]+")
_NUMBER = re.compile(r"\d+(?:,\d{3}(?!\d))*(?:\.\d+)?")
_LIST_MARK = re.compile(r"^\s*\d{1,2}[.)]\s", re.MULTILINE)


class CodeSignal(NamedTuple):
    """`measure` gives None for a case that lacks the text to compare with."""

    title: str
    measure: Callable[[Texts], float | None]
    higher_is_better: bool = True


def _words_in_context(texts: Texts) -> float | None:
    return _share_found(texts["output"], texts["context"]) if "context" in texts else None


def _reference_in_output(texts: Texts) -> float | None:
    return _share_found(texts["reference"], texts["output"]) if "reference" in texts else None


def _new_number(texts: Texts) -> float | None:
    if not texts.keys() & {"context", "reference"}:
        return None
    known = _numbers(" ".join(texts.get(name, "") for name in SOURCE_FIELDS))
    return float(bool(_numbers(_LIST_MARK.sub("", texts["output"])) - known))


CODE_SIGNALS = {
    "words_in_context": CodeSignal(
        "the share of its words found in the context", _words_in_context
    ),
    "reference_in_output": CodeSignal(
        "the share of the reference's words that it has", _reference_in_output
    ),
    "new_number": CodeSignal("a number that its sources lack", _new_number, higher_is_better=False),
}


def code_signal(name: str, texts: Texts, mode: Mode, scope: Scope) -> float | None:
    """For a pair, B's value less A's, so that a swap only changes the sign."""
    measure = CODE_SIGNALS[name].measure
    first = measure(_as_plain(texts, scope))
    if first is None or not mode.compares:
        return first
    return (measure(_as_plain(Mode.swap(texts), scope)) or 0) - first


def judge_signals(
    judge: str, verdict: Verdict, criterion: Criterion, number: float | None
) -> dict[str, float]:
    """All that a verdict gives, by signal. For a pair, a positive value speaks for B."""
    readings = {"number": number}
    if verdict.score is not None:
        middle = 0 if criterion.ordered else 1
        readings["level"] = criterion.rank(verdict.score) - middle
        odds = [_log_odds(answer) for answer in verdict.orders or [verdict]]
        if verdict.orders:
            # Each order counts, so a judge that chose B once and a tie once still leans to B.
            ranks = [criterion.rank(answer.score or "") - middle for answer in verdict.orders]
            readings["number"] = sum(ranks) / 2
            given, swapped = odds
            odds = [None if given is None or swapped is None else (given - swapped) / 2]
        readings["log_odds"] = odds[0]
    return {f"{judge}.{name}": value for name, value in readings.items() if value is not None}


def judge_of(signal: str) -> str | None:
    """The judge that a signal comes from, or None for a signal in code."""
    return signal.rpartition(".")[0] or None


def in_words(signal: str, value: float | None = None) -> str:
    """A signal's name for a reader, with its value if one is given."""
    judge, _, reading = signal.rpartition(".")
    if not judge:
        title = CODE_SIGNALS[signal].title
    else:
        whose = "the judge" if judge == OWN else judge
        title = f"{whose}'s {reading.replace('log_odds', 'probability')}"
    if value is None:
        return title
    shown = (1 + math.tanh(value / 2)) / 2 if reading == "log_odds" else value
    return f"{title} ({round(shown, 3):g})"


def _as_plain(texts: Texts, scope: Scope) -> Texts:
    """A conversation's output is its judged words, and its input is what the others said.

    That is its context too, unless it has one, since tool results are an agent's sources.
    """
    if not is_conversation(texts):
        return texts
    others = " ".join(turn.text for turn in turns_of(texts) if turn.role != "assistant")
    return {"context": others, **texts, "input": others, "output": judged_words(texts, scope)}


def _log_odds(answer: Answer) -> float | None:
    if answer.probability is None:
        return None
    chance = min(max(answer.probability, 1 - _SUREST), _SUREST)
    return math.log(chance / (1 - chance))


def _share_found(text: str, source: str) -> float:
    words, known = _words(text), set(_words(source))
    return sum(word in known for word in words) / max(len(words), 1)


def _words(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def _numbers(text: str) -> set[Decimal]:
    """By value, so that 1,200.50 is 1200.5."""
    return {Decimal(number.replace(",", "")) for number in _NUMBER.findall(text)}
