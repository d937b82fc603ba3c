"""Verdicts that are made of several answers.

A pair is judged in both orders. A cascade hands the verdicts that it is unsure of to a stronger
judge. A fitted judge weighs signals: its own model's answer, a jury's, and measures of the texts.
Users' files hold weights for those, so no signal's definition may change. None measures length,
which is the easiest to game.
"""

import math
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import TYPE_CHECKING, NamedTuple

from judgekit.cases import SOURCE_FIELDS, Case
from judgekit.conversations.judged import Scope, Texts, is_conversation, judged_words, turns_of
from judgekit.errors import InputError, choices
from judgekit.judging.runs import Answer, Verdict, answer_values, total
from judgekit.judging.settings import Fit, TaskSettings
from judgekit.modes import Mode
from judgekit.rubric import Criterion

if TYPE_CHECKING:
    from judgekit.judging.backend import Task

# What a judge can give, from the most to the least telling. Its signal is `NAME.log_odds` or such.
READINGS = ("log_odds", "number", "level")
# The name under which a fitted judge's own model stands among its jury.
OWN = "self"
# How the part of a fingerprint starts that stands for a juror. Its name follows.
JUROR = "juror "

_SUREST = 0.999999
# In scripts written without spaces, each character counts as a word.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]+")
_NUMBER = re.compile(r"\d+(?:,\d{3}(?!\d))*(?:\.\d+)?")
_LIST_MARK = re.compile(r"^\s*\d{1,2}[.)]\s", re.MULTILINE)


def both_orders(verdict: Verdict, swapped: Answer) -> Verdict:
    """A pair's verdict, with the answer that came once its two outputs had changed places.

    Both orders must be scored, and a verdict that changes with the order is a tie.
    """
    given = Answer(*answer_values(verdict))
    back = replace(swapped, score=swapped.score and Mode.swap_level(swapped.score))
    both = replace(
        verdict,
        orders=[given, back],
        input_tokens=total(given.input_tokens, back.input_tokens),
        output_tokens=total(given.output_tokens, back.output_tokens),
        cost=total(given.cost, back.cost),
        seconds=total(given.seconds, back.seconds),
        quote_found=given.quote_found and back.quote_found,
        probability=None,
        probabilities=None,
    )
    if shares := swapped.probabilities:
        back.probabilities = {level: shares[Mode.swap_level(level)] for level in shares}
    if (first := given.probabilities) and (second := back.probabilities):
        both.probabilities = {level: (first[level] + second[level]) / 2 for level in first}
    if given.score is None or back.score is None:
        both.score, both.problem = None, given.problem or back.problem
    elif given.score != back.score:
        both.score = "tie"
        both.explanation = f"A tie, as the judge said {given.score}, and {back.score} once swapped."
    return both


def is_unsure(verdict: Verdict, settings: TaskSettings, cuts: Sequence[float]) -> bool:
    """Whether a cascade should hand this verdict to its second judge."""
    near_a_cut = any(
        abs(answer.probability - cut) < settings.unsure_margin
        for answer in verdict.orders or (verdict,)
        if answer.probability is not None
        for cut in cuts
    )
    barely_chosen = any(
        answer.probabilities[answer.score] < 0.5 + settings.unsure_margin
        for answer in verdict.orders or (verdict,)
        if answer.probabilities and answer.score
    )
    return (
        verdict.score is None
        or verdict.quote_found is False
        or verdict.flipped
        or verdict.score in settings.unsure_levels
        or near_a_cut
        or barely_chosen
    )


def escalated(first: Verdict, second: Verdict) -> Verdict:
    """The second judge's verdict as the cascade's, at the cost of both."""
    return replace(
        second,
        fingerprint=first.fingerprint,
        escalated_from=Answer(*answer_values(first)),
        cost=total(first.cost, second.cost),
        seconds=total(first.seconds, second.seconds),
    )


def weighed_tasks(task: "Task") -> dict[str, "Task"]:
    """The tasks whose verdicts decide this one's. Without a fit, that is the task itself."""
    fit = task.settings.fit
    return task.jury if fit and OWN not in fit.judges else {OWN: task, **task.jury}


def weigh(case: Case, task: "Task", fit: Fit, heard: Mapping[str, Verdict]) -> Verdict:
    """A fitted judge's verdict, from those of its `weighed_tasks`."""
    values: dict[str, float] = {}
    for name, member in weighed_tasks(task).items():
        said = heard[name]
        values |= judge_signals(name, said, task.criterion, member.backend.judge.number(said))
    for name in fit.weights.keys() & CODE_SIGNALS:
        if (value := code_signal(name, case.texts, task.mode, task.criterion.judges)) is not None:
            values[name] = value
    own = heard.get(OWN) or task.verdict(case, Answer())
    jury = {v.requested_model: v.reported_model for name, v in heard.items() if name != OWN}
    score, problem, explanation = level_under(fit, values, task.criterion), None, own.explanation
    if score is None:
        problem = _why_unscored(fit, values, heard)
    else:
        # An embedded judge's own words name its cuts, which no longer decide.
        words = "" if task.cuts or not explanation else f" The judge: {explanation}"
        explanation = _explain(fit, values, task.criterion) + words
    return replace(
        own,
        score=score,
        problem=problem,
        explanation=explanation,
        probability=None,
        probabilities=None,
        signals=dict(sorted(values.items())),
        jury_models=jury or None,
        cost=total(*(each.cost for each in heard.values())),
        seconds=total(*(each.seconds for each in heard.values())),
        time=min((each.time for each in heard.values() if each.time), default=None),
    )


def _points(fit: Fit, values: Mapping[str, float]) -> dict[str, float]:
    """What each signal adds to a case's points, or takes from them."""
    return {name: w * (values[name] - fit.typical.get(name, 0)) for name, w in fit.weights.items()}


def level_under(
    fit: Fit, values: Mapping[str, float], criterion: Criterion, other_points: float = 0
) -> str | None:
    """None if a signal is missing."""
    if fit.weights.keys() - values.keys():
        return None
    points = sum(_points(fit, values).values()) + other_points
    # At a cut, a pair goes to the side, whichever side that is.
    if not criterion.ordered and points == fit.cuts[0]:
        return next(iter(criterion.levels))
    return list(criterion.levels)[bisect_right(fit.cuts, points)]


def _explain(fit: Fit, values: Mapping[str, float], criterion: Criterion) -> str:
    """Which signals decided, the weightiest first."""
    points = sorted(_points(fit, values).items(), key=lambda each: -abs(each[1]))
    parts = (f"{each:+.2f} for {in_words(name, values[name])}" for name, each in points)
    starts = dict(zip(fit.cuts, list(criterion.levels)[1:], strict=True))
    pair = "" if criterion.ordered else " Each signal is B's lead over A."
    return (
        f"{sum(each for _, each in points):+.2f} points: {', '.join(parts) or 'no signal'}. "
        f"Levels start at {', '.join(f'{cut:+.2f} ({level})' for cut, level in starts.items())}."
        f"{pair}"
    )


def _why_unscored(fit: Fit, values: Mapping[str, float], heard: Mapping[str, Verdict]) -> str:
    signal = next(name for name in fit.weights if name not in values)
    judge = judge_of(signal)
    if judge and (problem := heard[judge].problem):
        return problem if judge == OWN else f"{problem} (from {judge})"
    return f"missing: the fit needs {in_words(signal)}, which this case does not give"


def check_fit(fit: Fit, criterion: Criterion) -> None:
    if len(fit.cuts) != len(criterion.levels) - 1 or sorted(fit.cuts) != list(fit.cuts):
        raise InputError(
            f"fit.cuts: a scale of {len(criterion.levels)} levels takes "
            f"{len(criterion.levels) - 1} cut point(s), from low to high."
        )
    for name in fit.weights | fit.typical:
        judge = judge_of(name)
        known = [f"{judge}.{reading}" for reading in READINGS] if judge else list(CODE_SIGNALS)
        if name not in known:
            raise InputError(f"fit: {name!r} is not a signal. {choices(name, known)}")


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
