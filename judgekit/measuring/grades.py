"""From figures to a grade, with every reason and what to do about it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from judgekit.advice import Advised, option, step
from judgekit.display import Block, Bullets, Text, Tone, count, number, percent
from judgekit.golden.settings import Bars
from judgekit.measuring.agreement import Agreement
from judgekit.stats.intervals import Estimate, labels_to_decide

GradeName = Literal["unusable", "trends", "gate"]

USABLE_KAPPA = 0.4
SUSPICIOUS_KAPPA = 0.8
# In a drawn set, the whole interval of failures let through must lie under the higher of this
# ceiling and the set's own bar plus this room.
FALSE_PASS_CEILING, FALSE_PASS_ROOM = 0.5, 0.3
TONES: dict[GradeName, Tone] = {"unusable": "bad", "trends": "warning", "gate": "good"}

_MEANINGS: dict[GradeName, str] = {
    "unusable": "Do not rely on its scores.",
    "trends": "Good enough to follow trends, but not to gate a release.",
    "gate": "It may gate releases.",
}
IMPROVE = "Read the disagreements, then sharpen the judge's guidance or try a stronger model."
BE_STRICTER = "Read the failures that it passed, and name them in the judge's guidance."


class Reason(NamedTuple):
    """Something that keeps a judge from the gate grade."""

    problem: str
    remedy: str


@dataclass(frozen=True)
class Grade:
    """What a judge is good for. `reasons` keep it from the best grade, and `warnings` do not."""

    name: GradeName
    reasons: list[Reason]
    warnings: list[str]

    @property
    def meaning(self) -> str:
        return _MEANINGS[self.name]

    @property
    def next_step(self) -> str:
        if self.reasons:
            return self.reasons[0].remedy
        # What the judge may be used for also depends on the mode, the raters and the certificate.
        return f"Its figures meet every bar. {step('certify')} says what it may be used for."

    def to_dict(self) -> dict[str, Any]:
        reasons = [reason.problem for reason in self.reasons]
        return {"grade": self.name, "reasons": reasons, "warnings": self.warnings}

    def blocks(self) -> Iterator[Block]:
        yield Text(f"Grade: {self.name}. {self.meaning}", TONES[self.name])
        if self.reasons:
            yield Bullets([reason.problem for reason in self.reasons])
        yield from (Text(warning, "quiet") for warning in self.warnings)


def grade(
    agreement: Agreement, bars: Bars, reasons: Sequence[Reason] = (), warnings: Sequence[str] = ()
) -> Grade:
    """Compare the figures with the bars. The caller adds reasons that the figures cannot show."""
    every_reason = [*_missed_bars(agreement, bars), *reasons]
    kappa = agreement.kappa_on(bars.grade_on)
    name: GradeName = "trends" if every_reason else "gate"
    if kappa is None or _exact(kappa.value) < USABLE_KAPPA:
        name = "unusable"
    return Grade(name, every_reason, [*_cautions(agreement, bars), *warnings])


def _missed_bars(found: Agreement, bars: Bars) -> Iterator[Reason]:
    if found.n and _exact(found.scored_share) < bars.min_scored:
        yield Reason(
            f"The judge scored only {found.scored:,} of {count(found.n, 'case')}; the bar is "
            f"{bars.min_scored:.0%}. The figures leave out the rest, and may flatter it.",
            "Look at why cases are unscored, mend that, and measure again.",
        )
    yield from _weak_agreement(found, bars)
    if found.false_pass and _exact(found.false_pass.value) > bars.max_false_pass:
        yield Reason(
            f"It lets {percent(found.false_pass, bars.max_false_pass)} of the failures through; "
            f"the most allowed is {bars.max_false_pass:.0%}.",
            BE_STRICTER,
        )
    for failure, missed in found.blind_spots.items():
        yield Reason(
            f"Blind spot: it passes {missed.hits} of {missed.count} cases of {failure}.",
            f"Tell the judge to look for {failure}, or check for it in code.",
        )
    if found.distinct < bars.min_cases:
        copied = ", without the copies" * (found.distinct < found.scored)
        yield Reason(
            f"The figures rest on {count(found.distinct, 'case')}{copied}; the bar is "
            f"{bars.min_cases}.",
            _label(found, count(bars.min_cases - found.distinct, "more case")),
        )
    if found.scale.passing and (lacking := bars.min_failures - found.distinct_failures) > 0:
        remedy = f"Add and label {count(lacking, 'more bad output')}."
        if found.weighted:
            more = 10 * math.ceil(found.scored * lacking / max(found.distinct_failures, 1) / 10)
            remedy = _label(found, f"roughly {count(max(more, 10), 'more case')}")
        if found.weighted and not (found.strata and found.strata[1:]):
            remedy += f" A draw by the judge's verdict ({option('by')}) would take far fewer."
        yield Reason(
            f"Only {count(found.distinct_failures, 'case')} failed, too few to show what the judge "
            f"misses; the bar is {bars.min_failures}.",
            remedy,
        )
    if found.scale.ordered and not found.scale.passing:
        yield Reason(
            "There is no pass line, so no output can fail.",
            "Name the lowest level that passes: pass in golden.toml, or "
            f"{option('pass_level')} for a table.",
        )


def _weak_agreement(found: Agreement, bars: Bars) -> Iterator[Reason]:
    kappa, agreement = found.kappa_on(bars.grade_on), found.agreement_on(bars.grade_on)
    view, improve = " on pass or fail" * found.scale.merges(bars.grade_on), IMPROVE
    if not view and _decides_well(found, bars):
        improve = (
            'A gate uses only pass or fail, so grade that: set grade_on = "pass" under [bars] in '
            f"golden.toml, or {option(grade_on='pass')} for a table."
        )
    if kappa is None:
        why = found.kappa_undefined or "labels and judge both passed, or both failed, every case"
        yield Reason(
            f"Kappa is undefined: {why}.", "Label cases of every level, bad ones above all."
        )
    elif _exact(kappa.value) <= bars.min_kappa:
        yield Reason(
            f"Agreement beyond chance (kappa){view} is {number(kappa)}; it must be above "
            f"{bars.min_kappa}.",
            improve,
        )
    elif kappa.low <= bars.min_kappa_low:
        yield Reason(
            f"Kappa{view} is {number(kappa)}, so it could still be {bars.min_kappa_low} or less.",
            _label(found, _more(kappa, bars.min_kappa_low, found.scored)),
        )
    if agreement and _exact(agreement.value) < bars.min_agreement:
        yield Reason(
            f"It agrees with the labels{view and ' about pass or fail'} on "
            f"{percent(agreement, bars.min_agreement)} of cases; the bar is "
            f"{bars.min_agreement:.0%}.",
            improve,
        )


def _decides_well(found: Agreement, bars: Bars) -> bool:
    """Whether pass against fail, on a longer scale, meets the bars for kappa and agreement."""
    kappa, agreement = found.pass_kappa, found.pass_agreement
    if not (found.scale.merges("pass") and kappa and agreement):
        return False
    return _exact(kappa.value) > bars.min_kappa and _exact(agreement.value) >= bars.min_agreement


def _label(found: Agreement, amount: str) -> str:
    enlarge = (
        f" When the drawn cases run out, repeat {step('draw')} with the same {option('by')} and a "
        f"higher {option('size')}."
    )
    return f"Label {amount}.{enlarge * found.weighted}"


def _cautions(found: Agreement, bars: Bars) -> Iterator[str]:
    if (copied := found.scored - found.distinct) > 0:
        yield f"Copies of another case's texts, which add no evidence: {copied:,}."
    if found.kappa and _exact(found.kappa.value) <= bars.min_kappa and _decides_well(found, bars):
        poor = "useless" if _exact(found.kappa.value) < USABLE_KAPPA else "weak"
        yield Advised(
            f"It is {poor} on exact levels, with a kappa of {number(found.kappa)}, but sound on "
            f"pass or fail, with {number(found.pass_kappa)}.",
            "Rely only on its pass or fail.",
        )
    kappa = found.kappa_on(bars.grade_on)
    if kappa and found.distinct < bars.min_cases and kappa.low < USABLE_KAPPA <= kappa.value:
        yield "With so few labels it could still be unusable. Label more before acting on a trend."
    elif kappa and kappa.value > SUSPICIOUS_KAPPA:
        yield Advised(
            f"A kappa above {SUSPICIOUS_KAPPA} is rare.",
            "Check that the answer does not leak into the judge's prompt.",
        )
    close = [
        f"{_more(estimate, bar, found.scored)} for {title} (bar: {bar:{style}})"
        for title, estimate, bar, style in (
            ("kappa", kappa, bars.min_kappa, "g"),
            ("agreement", found.agreement_on(bars.grade_on), bars.min_agreement, ".0%"),
            ("failures let through", found.false_pass, bars.max_false_pass, ".0%"),
        )
        if estimate and estimate.low < bar < estimate.high
    ]
    if close:
        yield (
            "An interval straddles its bar, and the grade goes by the best estimate. To be sure "
            f"takes labels on {'; '.join(close)}."
        )


def _more(estimate: Estimate, bar: float, cases: int) -> str:
    return _roughly(labels_to_decide(estimate, bar, cases))


def _roughly(more: int | None) -> str:
    return f"roughly {count(more, 'more case')}" if more else "far more cases than is practical"


def _exact(value: float) -> float:
    """A kappa of exactly 0.6 must not clear its bar through a rounding error."""
    return round(value, 9)
