"""From figures to a grade, with every reason and what to do about it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from judgekit.display import Block, Bullets, Text, Tone, count, number, percent
from judgekit.golden.settings import Bars
from judgekit.stats.intervals import Estimate, labels_to_decide
from judgekit.trust.agreement import Agreement

GradeName = Literal["unusable", "trends", "gate"]

USABLE_KAPPA = 0.4
SUSPICIOUS_KAPPA = 0.8
TONES: dict[GradeName, Tone] = {"unusable": "bad", "trends": "warning", "gate": "good"}

_MEANINGS: dict[GradeName, str] = {
    "unusable": "Do not rely on its scores.",
    "trends": "Good enough to follow trends, but not to gate a release.",
    "gate": "It may gate releases.",
}
IMPROVE = "Read the disagreements, then sharpen the judge's guidance or try a stronger model."


class Reason(NamedTuple):
    """Something that keeps a judge from the gate grade."""

    problem: str
    remedy: str


@dataclass(frozen=True)
class Grade:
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
        return "Commit the certificate, add `judgekit gate` to CI, and spot-check every week."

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
    """Hold the figures against the bars. The caller adds what the figures cannot show."""
    every_reason = [*_missed_bars(agreement, bars), *reasons]
    kappa = agreement.kappa
    name: GradeName = "trends" if every_reason else "gate"
    if kappa is None or _exact(kappa.value) < USABLE_KAPPA:
        name = "unusable"
    return Grade(name, every_reason, [*_cautions(agreement, bars), *warnings])


def _missed_bars(found: Agreement, bars: Bars) -> Iterator[Reason]:
    kappa = found.kappa
    if found.scored < _exact(bars.min_scored * found.n):
        yield Reason(
            f"The judge scored only {found.scored:,} of {count(found.n, 'case')}; the bar is "
            f"{bars.min_scored:.0%}. The figures leave out the rest, and may flatter it.",
            "Look at why cases are unscored, mend that, and measure again.",
        )
    if kappa is None:
        yield Reason(
            f"Kappa is undefined: {found.kappa_undefined}.",
            "Label cases of every level, bad ones above all.",
        )
    elif _exact(kappa.value) <= bars.min_kappa:
        yield Reason(
            f"Agreement beyond chance (kappa) is {number(kappa)}; it must be above "
            f"{bars.min_kappa}.",
            IMPROVE,
        )
    elif kappa.low <= USABLE_KAPPA:
        yield Reason(
            f"Kappa is {number(kappa)}, so it could still be {USABLE_KAPPA} or less.",
            f"Label {_more(kappa, USABLE_KAPPA, found.scored)}.",
        )
    if found.agreement and _exact(found.agreement.value) < bars.min_agreement:
        yield Reason(
            f"It agrees with the labels on {percent(found.agreement)} of cases; the bar is "
            f"{bars.min_agreement:.0%}.",
            IMPROVE,
        )
    if found.false_pass and _exact(found.false_pass.value) > bars.max_false_pass:
        yield Reason(
            f"It lets {percent(found.false_pass)} of the failures through; the most allowed is "
            f"{bars.max_false_pass:.0%}.",
            "Read the failures that it passed, and name them in the judge's guidance.",
        )
    for failure, missed in found.blind_spots.items():
        yield Reason(
            f"Blind spot: it passes {missed.hits} of {missed.count} cases of {failure}.",
            f"Tell the judge to look for {failure}, or check for it in code.",
        )
    if found.scored < bars.min_cases:
        yield Reason(
            f"The figures rest on {count(found.scored, 'case')}; the bar is {bars.min_cases}.",
            f"Label {count(bars.min_cases - found.scored, 'more case')}.",
        )
    if found.scale.passing and found.failures < bars.min_failures:
        yield Reason(
            f"Only {count(found.failures, 'case')} failed, too few to show what the judge "
            f"misses; the bar is {bars.min_failures}.",
            f"Add and label {count(bars.min_failures - found.failures, 'more bad output')}.",
        )
    if found.scale.ordered and not found.scale.passing:
        yield Reason(
            "There is no pass line, so no output can fail.",
            "Name the lowest level that passes: pass in golden.toml, or --pass for a table.",
        )


def _cautions(found: Agreement, bars: Bars) -> Iterator[str]:
    if found.kappa and found.kappa.value > SUSPICIOUS_KAPPA:
        yield (
            f"A kappa above {SUSPICIOUS_KAPPA} is rare. Check that the answer does not leak into "
            "the judge's prompt."
        )
    close = [
        f"{_more(estimate, bar, found.scored)} for {title} (bar: {bar:{style}})"
        for title, estimate, bar, style in (
            ("kappa", found.kappa, bars.min_kappa, "g"),
            ("agreement", found.agreement, bars.min_agreement, ".0%"),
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
    more = labels_to_decide(estimate, bar, cases)
    return f"roughly {count(more, 'more case')}" if more else "far more cases than is practical"


def _exact(value: float) -> float:
    """A kappa of exactly 0.6 must not clear its bar through a rounding error."""
    return round(value, 9)
