"""Why an answer is not yes: a code with facts, which is put into words only when it is shown.

A function under `@reason` words one code, which is the function's name. Calling it makes the
`Reason`, and its arguments are the facts:

    few_cases(cases=30, bar=50)    Reason(code="few_cases", facts={"cases": 30, "bar": 50})

The reasons of a grade are here. Certificates and release checks word theirs in the same way.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, Literal, ParamSpec

from judgekit.advice import either, option, step, subject
from judgekit.display import Interval, count, number, percent, some

Facts = ParamSpec("Facts")
# The problem, and the one step that would mend it.
Words = tuple[str, str]
# What has to change. A grade takes its one step from the first of these that it has a reason for.
Fault = Literal["rubric", "judge", "evidence"]

# Why a case is not simply counted, by its status in the table.
IRREGULAR = {
    "not_blind": "relabelled after a verdict",
    "deleted": "deleted",
    "skipped": "skipped",
    "disputed": "disputed",
    "unscored": "unscored",
}

_IMPROVE = (
    "Change the judge: read the disagreements, then sharpen its guidance or use a stronger model."
)
_LABEL_MORE = "Label more cases."
_WORDINGS: dict[str, tuple[Callable[..., Words], Fault]] = {}


@dataclass(frozen=True)
class Reason:
    """Something that stands in the way of a yes. Its `facts` are plain values that JSON holds."""

    code: str
    facts: dict[str, Any] = field(default_factory=dict)

    @property
    def problem(self) -> str:
        return self._words[0]

    @property
    def remedy(self) -> str:
        return self._words[1]

    @property
    def fault(self) -> Fault:
        return _WORDINGS[self.code][1] if self.code in _WORDINGS else "evidence"

    def to_dict(self) -> dict[str, Any]:
        return {"code": self.code, "facts": self.facts}

    @property
    def _words(self) -> Words:
        if self.code not in _WORDINGS:
            return f"A later judgekit recorded the reason {self.code}.", "Upgrade judgekit."
        return _WORDINGS[self.code][0](**self.facts)


def reason(
    fault: Fault = "evidence",
) -> Callable[[Callable[Facts, Words]], Callable[Facts, Reason]]:
    """Turn a function that words keyword-only facts into one that makes a `Reason` of them."""

    def register(wording: Callable[Facts, Words]) -> Callable[Facts, Reason]:
        code = wording.__name__
        if _WORDINGS.get(code, (wording,))[0].__module__ != wording.__module__:
            raise ValueError(f"The reason {code} is worded twice.")
        _WORDINGS[code] = wording, fault

        @wraps(wording)
        def make(*_: Facts.args, **facts: Facts.kwargs) -> Reason:
            return Reason(code, facts)

        return make

    return register


def advice_keys(why: Reason | None) -> dict[str, Any]:
    """The two keys with which every JSON answer says what stands in the way."""
    return {"reason": why and why.to_dict(), "next_step": why and why.remedy}


def irregular(cases: Mapping[str, int]) -> str:
    """Counts of cases by their status, in words."""
    return ", ".join(f"{amount:,} {IRREGULAR[status]}" for status, amount in cases.items())


# What a judge gets wrong.


@reason("judge")
def weak_kappa(*, kappa: Interval, bar: float, on_pass: bool) -> Words:
    view = " on pass or fail" * on_pass
    problem = f"Agreement beyond chance (kappa){view} is {number(kappa)}; it must be above {bar}."
    return problem, _IMPROVE


@reason("judge")
def low_agreement(*, agreement: Interval, bar: float, on_pass: bool) -> Words:
    return (
        f"It agrees with the labels{' about pass or fail' * on_pass} on {percent(agreement, bar)} "
        f"of cases; the bar is {bar:.0%}.",
        _IMPROVE,
    )


@reason("judge")
def lets_failures_through(*, false_pass: Interval, bar: float) -> Words:
    return (
        f"It lets {percent(false_pass, bar)} of the failures through; the most allowed is "
        f"{bar:.0%}.",
        "Change the judge: read the failures that it passed, and name them in its guidance.",
    )


@reason("judge")
def blind_spot(*, failure: str, missed: int, cases: int) -> Words:
    return (
        f"Blind spot: it passes {missed} of {cases} cases of {failure}.",
        f"Change the judge: tell it to look for {failure}, or check for that in code.",
    )


# What the rubric or the table leaves open.


@reason("rubric")
def no_pass_line() -> Words:
    return (
        "There is no pass line, so no output can fail.",
        f"Name the lowest level that passes: pass in golden.toml, or {option('pass_level')} for a "
        "table.",
    )


@reason("rubric")
def unordered_levels() -> Words:
    return (
        "The order of the levels is unknown, and with it which failures the judge misses.",
        f"List the levels from worst to best with {option('levels')}, and add "
        f"{option('pass_level')}. {option(rename={'N/A': ''})} skips a value that is no level.",
    )


@reason("rubric")
def raters_miss_bar(*, kappa: float, bar: float) -> Words:
    return (
        f"The raters' own kappa, {kappa:z.2f}, misses the bar of {bar}.",
        "The criterion is the problem: make its wording clearer and label again, before you work "
        "on the judge.",
    )


# What the labels cannot show yet.


@reason()
def undefined_kappa() -> Words:
    return (
        "Kappa is undefined: no case counts, or labels and judge never differ in kind.",
        "Label cases of every level, bad ones above all.",
    )


@reason()
def unsure_kappa(*, low: float, bar: float, looks: int) -> Words:
    return f"Kappa could be as low as {low:z.2f}{_after(looks)}; the bar is {bar}.", _LABEL_MORE


@reason()
def unsure_false_pass(*, high: float, bar: float, looks: int) -> Words:
    return (
        f"It could be letting up to {high:.0%} of the failures through{_after(looks)}; that must "
        f"be under {bar:.0%}.",
        _LABEL_MORE,
    )


@reason()
def narrow_margin(*, figures: Sequence[str], looks: int) -> Words:
    return (
        f"It clears the bar on {' and '.join(figures)} by no more than luck would in {looks:,} "
        "tries on these labels.",
        _LABEL_MORE,
    )


@reason()
def few_cases(*, cases: int, bar: int, copies: bool = False) -> Words:
    rest = f"{count(cases, 'case')}{', without the copies' * copies}"
    return f"The figures rest on {rest}; the bar is {bar}.", _LABEL_MORE


@reason()
def few_failures(*, failures: int, bar: int) -> Words:
    return (
        f"The labels hold {count(failures, 'failure')}, too few to show what the judge misses; the "
        f"bar is {bar}.",
        "Add and label more bad outputs.",
    )


@reason()
def empty_strata(*, names: Sequence[str]) -> Words:
    return (
        f"No label counts for a part of the draw ({some(names)}), so the figures leave out those "
        "outputs.",
        "Label cases of that part too.",
    )


@reason()
def few_scored(*, scored: int, cases: int, bar: float) -> Words:
    return (
        f"The judge scored only {scored:,} of {count(cases, 'case')}; the bar is {bar:.0%}.",
        "Look at why cases are unscored, mend that, and measure again.",
    )


@reason()
def open_cases(*, cases: Mapping[str, int], in_set: bool) -> Words:
    most = max(cases, key=cases.__getitem__)
    amount = count(cases[most], f"{IRREGULAR[most]} case")
    remedies = {
        "skipped": f"Label the {amount}{_how(in_set)}, hard as they are.",
        "disputed": f"Settle the {amount} with {step('settle')}."
        if in_set
        else f"Have another rater label the {amount}, and add that column.",
        "deleted": f"Put the {amount} back into cases.jsonl.",
        "unscored": f"Get the judge to score the {amount}.",
        "not_blind": f"Have a rater who is new to them label the {amount}, blind.",
    }
    problem = f"Some cases are open ({irregular(cases)}). If the judge is wrong on those, it "
    return f"{problem}misses the bars.", remedies[most]


@reason()
def unknown_chances() -> Words:
    return (
        "The rows were chosen by verdict, and nothing shows how common each verdict is.",
        "Add the judged rows that have no label, with their label left blank.",
    )


# Steps that answer several of the problems above at once.


@reason("judge")
def worth_tuning() -> Words:
    return (
        "Its scores or the texts tell more than its verdicts do.",
        f"Run {step('tune')}, which fits the judge to your labels.",
    )


@reason("judge")
def better_cut(*, cut: float, two_levels: bool) -> Words:
    remedy = f"Make a set with {step('draw')}, and {step('tune')} will move the cut."
    return (
        f"It does better when scores from {cut:g} up pass.",
        f"Measure this judge again with {option(cuts=[cut])}." if two_levels else remedy,
    )


@reason()
def label_more(*, cases: int, in_set: bool) -> Words:
    chosen = _how(in_set) or ", chosen as the others were"
    return "Some cases have no label yet.", f"Label {count(cases, 'more case')}{chosen}."


@reason()
def enlarge_draw(*, size: int, source: str | None, by: str | None, seed: int) -> Words:
    given = {name: value for name, value in (("by", by), ("seed", seed), ("size", size)) if value}
    command = step("draw", source or "FILE", _names()[0], **given)
    python = f"Repeat {step('draw')} on {source or 'those outputs'} with {option(size=size)}"
    draw = either(terminal=f"Run {command}", python=python)
    return "The draw is too small.", f"{draw}, and label the new cases."


@reason()
def draw_newer(*, size: int) -> Words:
    return (
        "Every output that was drawn from has a label.",
        f"Draw from newer outputs with {step('draw', 'NEWER_FILE', _names()[0], size=size)}, and "
        "label the new cases.",
    )


@reason()
def add_cases(*, cases: int, failing: bool = False) -> Words:
    return (
        "Every output at hand has a label.",
        f"Add and label about {count(cases, 'new bad output' if failing else 'new output')}.",
    )


@reason()
def rare_failures(*, size: int, in_set: bool) -> Words:
    golden, judge = _names()
    run = step("Judge.run", golden, judge, cases="WEAKER_FILE")
    draw = step("draw", "WEAKER_FILE", golden, by=judge, size=size)
    return (
        "Failures are too rare in these outputs to test the judge on.",
        "Failures are rare here, so give it some to catch. Take the outputs of a weaker "
        f"release or model, judge them with {run}, draw with {draw}, and label the new cases."
        if in_set
        else "Failures are rare here, so give it some to catch: add and label "
        f"{count(size, 'output')} of a weaker release or model.",
    )


def _how(in_set: bool) -> str:
    return f" with {step('label')}" * in_set


def _names() -> tuple[str, ...]:
    """The set and the judge, for a command that can be pasted."""
    return subject() or ("SET", "JUDGE")


def _after(looks: int) -> str:
    return f", allowing for {looks:,} tries on these labels" if looks > 1 else ""
