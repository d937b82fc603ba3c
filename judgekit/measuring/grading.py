"""From figures to a grade, with every reason against a better one and the one step to take.

Three bars go by best estimates, and two by intervals. Both kinds get harder with each look at the
same labels, and the intervals must still hold if the judge is wrong on every open case.
"""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, get_args

import numpy as np

from judgekit import reasons as why
from judgekit.advice import step
from judgekit.display import Block, Bullets, Text, Tone, number
from judgekit.golden.settings import Bars
from judgekit.measuring.agreement import Agreement
from judgekit.measuring.raters import Parity
from judgekit.measuring.table import Frame, held_against, in_sample, is_closed, is_due, pools
from judgekit.reasons import Reason
from judgekit.stats.intervals import Estimate, alpha_for, round_up

GradeName = Literal["unusable", "trends", "gate"]
Outlook = Literal["yes", "not_yet", "no"]

USABLE_KAPPA = 0.4
# The whole interval of failures let through must lie under the higher of this ceiling and the
# set's own bar plus this room.
FALSE_PASS_CEILING, FALSE_PASS_ROOM = 0.5, 0.3
# That the judge is wrong on each of a few open cases is unlikely already, so the intervals for that
# case may be a little narrower: 92%. Otherwise three skipped cases would often sink a sound judge.
FEW_OPEN_CASES = 0.08 / 0.05
# An interval with this alpha has each end right four times in five. A judge is told to change when
# that is past a bar, and labels are advised until it would be clear of the bar.
LIKELY = 0.4
# Where fewer outputs fail than this, a draw of this size from a weaker release is the cheaper way.
RARE_FAILURES, WEAKER_DRAW = 0.07, 60
# Among rare failures kappa is low for any judge, so only failing this many good outputs blames it.
MANY_FALSE_FAILS = 0.1

_MEANINGS: dict[GradeName, str] = {
    "unusable": "Do not rely on its scores.",
    "trends": "Good enough to follow trends, but not to gate a release.",
    "gate": "Its figures meet every bar.",
}
_TONES: dict[Outlook, Tone] = {"yes": "good", "not_yet": "warning", "no": "bad"}
# The codes of the bars on best estimates, and of all the reasons that more labels can remove.
_ON_ESTIMATES = ("weak_kappa", "low_agreement", "lets_failures_through")
_FOR_LABELS = (
    *_ON_ESTIMATES,
    *("undefined_kappa", "unsure_kappa", "unsure_false_pass", "narrow_margin"),
    *("few_cases", "few_failures"),
)


@dataclass(frozen=True)
class Grade:
    """What a judge is good for. `reasons` keep it from the best grade, and `warnings` do not.

    `remedy` is the one step to take.
    """

    name: GradeName
    reasons: list[Reason]
    warnings: list[str]
    remedy: Reason | None = None

    @property
    def outlook(self) -> Outlook:
        """It is "no" if the judge has to change, and "not_yet" if labels or a new rubric may do."""
        if self.remedy is None:
            return "yes"
        return "no" if self.remedy.fault == "judge" else "not_yet"

    @property
    def meaning(self) -> str:
        return _MEANINGS[self.name]

    @property
    def tone(self) -> Tone:
        return _TONES[self.outlook]

    @property
    def next_step(self) -> str:
        if self.remedy:
            return self.remedy.remedy
        # What the judge may be used for also depends on the mode, the raters and the certificate.
        return f"Its figures meet every bar. {step('certify')} says what it may be used for."

    def lowered(self, reasons: Sequence[Reason], to: GradeName = "trends") -> Self:
        """This grade with further reasons against it. A fault of the judge's is mended first.

        Args:
            reasons: What was found after the grade was given. Without any, it stays as it is.
            to: The best grade that they leave.
        """
        if not reasons:
            return self
        steps = [self.remedy, *reasons] if self.remedy else reasons
        remedy = next((each for each in steps if each.fault == "judge"), steps[0])
        name = min(self.name, to, key=rank)
        return replace(self, name=name, reasons=[*self.reasons, *reasons], remedy=remedy)

    def to_dict(self) -> dict[str, Any]:
        return {
            "grade": self.name,
            "outlook": self.outlook,
            "reasons": [reason.problem for reason in self.reasons],
            "reason_codes": [reason.code for reason in self.reasons],
            "remedy": self.remedy and self.remedy.to_dict(),
            "next_step": self.next_step,
            "warnings": self.warnings,
        }

    def blocks(self) -> Iterator[Block]:
        answer = {"yes": "", "not_yet": "Not yet. ", "no": "No. "}[self.outlook]
        yield Text(f"{answer}Grade: {self.name}. {self.meaning}", self.tone)
        if self.reasons:
            yield Bullets([reason.problem for reason in self.reasons])
        yield from (Text(warning, "quiet") for warning in self.warnings)


@dataclass(frozen=True, repr=False)
class Assessment:
    """A judge on one criterion: what `agree` finds in a file, and a calibration in a set.

    `parity` says whether it is as good as a rater, where two people labelled the same cases.
    """

    agreement: Agreement
    grade: Grade
    parity: Parity | None

    @property
    def table(self) -> Frame:
        """A row for each case, from which the figures follow."""
        return self.agreement.table.drop(columns="pool")

    def to_dict(self) -> dict[str, Any]:
        parity = self.parity.to_dict() if self.parity else None
        return {**self.grade.to_dict(), **self.agreement.to_dict(), "parity": parity}


def rank(name: GradeName) -> int:
    """A grade's place, from 0 for the worst."""
    return get_args(GradeName).index(name)


def grade(
    found: Agreement,
    bars: Bars,
    *,
    looks: int = 1,
    reasons: Sequence[Reason] = (),
    warnings: Sequence[str] = (),
    instead: Callable[[], Reason | None] = lambda: None,
) -> Grade:
    """Compare a table's figures with the bars.

    Args:
        found: The figures, with their table.
        bars: What the judge must meet.
        looks: How many judges, versions and reruns were tried on these labels, this one included.
        reasons: What else keeps it from the best grade, which the table cannot show.
        warnings: What else is worth knowing, and is harmless to ignore.
        instead: Gives a better step than "change the judge", if there is one. It is called only
            when the figures miss a bar by more than further labels would mend.
    """
    reasons = [*_missed_bars(found, bars, looks), *reasons]
    warnings = [*_weak_on_levels(found, bars), *warnings]
    if not reasons:
        return Grade("gate", [], warnings)
    kappa = found.kappa_on(bars.grade_on)
    name: GradeName = "trends" if kappa and _exact(kappa.value) >= USABLE_KAPPA else "unusable"
    remedy = _first_step(found, bars, reasons, instead) or _more_labels(found, bars, looks)
    return Grade(name, reasons, warnings, remedy)


# The bars.


def _missed_bars(found: Agreement, bars: Bars, looks: int) -> Iterator[Reason]:
    if found.scale.ordered and not found.scale.passing:
        yield why.no_pass_line()
    if found.empty_strata:
        yield why.empty_strata(names=found.empty_strata)
    # Each test of the figures is stricter than the one before, so the first that fails says enough.
    missed = (
        list(_estimates_missed(found, bars))
        or list(_intervals_missed(found, bars, looks))
        or list(_owed_to_luck(found, bars, looks))
    )
    yield from missed
    if found.n and _exact(found.scored_share) < bars.min_scored:
        yield why.few_scored(scored=found.scored, cases=found.n, bar=bars.min_scored)
    else:
        yield from _open_cases(found, bars, looks, passes_without=not missed)
    for failure, through in found.blind_spots.items():
        yield why.blind_spot(failure=failure, missed=through.hits, cases=through.count)
    if found.distinct < bars.min_cases:
        copies = found.distinct < found.scored
        yield why.few_cases(cases=found.distinct, bar=bars.min_cases, copies=copies)
    if found.scale.passing and found.distinct_failures < bars.min_failures:
        yield why.few_failures(failures=found.distinct_failures, bar=bars.min_failures)


def _estimates_missed(found: Agreement, bars: Bars) -> Iterator[Reason]:
    kappa, agreement = found.kappa_on(bars.grade_on), found.agreement_on(bars.grade_on)
    on_pass = found.scale.merges(bars.grade_on)
    if kappa is None:
        yield why.undefined_kappa()
    elif _exact(kappa.value) <= bars.min_kappa:
        yield why.weak_kappa(kappa=kappa, bar=bars.min_kappa, on_pass=on_pass)
    if agreement and _exact(agreement.value) < bars.min_agreement:
        yield why.low_agreement(agreement=agreement, bar=bars.min_agreement, on_pass=on_pass)
    if found.false_pass and _exact(found.false_pass.value) > bars.max_false_pass:
        yield why.lets_failures_through(false_pass=found.false_pass, bar=bars.max_false_pass)


def _intervals_missed(
    found: Agreement, bars: Bars, looks: int, *, risk: float = 1, times: float = 1
) -> Iterator[Reason]:
    """With intervals that miss the truth `risk` times as often, from `times` as many labels."""
    kappa, _, false_pass = _figures(found, bars, risk * alpha_for(looks), times)
    if kappa and kappa.low <= bars.min_kappa_low:
        yield why.unsure_kappa(low=kappa.low, bar=bars.min_kappa_low, looks=looks)
    ceiling = max(FALSE_PASS_CEILING, bars.max_false_pass + FALSE_PASS_ROOM)
    if false_pass and false_pass.high >= ceiling:
        yield why.unsure_false_pass(high=false_pass.high, bar=ceiling, looks=looks)


def _owed_to_luck(
    found: Agreement, bars: Bars, looks: int, *, risk: float = 1, times: float = 1
) -> Iterator[Reason]:
    """The best of several tries flatters, so its estimates must clear their bars with room.

    The room is a narrow interval: none at the first look, and 0.7 standard errors at the tenth.
    """
    if (alpha := risk * looks ** (-1 / 3)) == 1:
        return
    kappa, agreement, false_pass = _figures(found, bars, alpha, times)
    is_close = {
        "kappa": kappa and kappa.low <= bars.min_kappa,
        "agreement": agreement and agreement.low < bars.min_agreement,
        "failures let through": false_pass and false_pass.high > bars.max_false_pass,
    }
    if figures := [name for name, close in is_close.items() if close]:
        yield why.narrow_margin(figures=figures, looks=looks)


def _open_cases(
    found: Agreement, bars: Bars, looks: int, *, passes_without: bool
) -> Iterator[Reason]:
    """A few open cases are held against the intervals, and more against every bar."""
    table = found.table
    statuses = table.status[is_due(table) & in_sample(table) & ~is_closed(table)]
    are_many = _exact(len(statuses) / max(found.due, 1)) > _exact(1 - bars.min_scored)
    if statuses.empty or not (are_many or passes_without):
        return
    worst = Agreement(held_against(table, found.scale), found.scale)
    if are_many:
        misses = any(_estimates_missed(worst, bars)) or any(_intervals_missed(worst, bars, looks))
    else:
        misses = any(_intervals_missed(worst, bars, looks, risk=FEW_OPEN_CASES))
    if misses:
        yield why.open_cases(cases=dict(Counter(statuses).most_common()), in_set=_is_set(table))


def _weak_on_levels(found: Agreement, bars: Bars) -> Iterator[str]:
    exact, kappa = found.kappa, found.pass_kappa
    if exact and kappa and exact.value <= bars.min_kappa < kappa.value:
        yield (
            f"It is weak on exact levels, with a kappa of {number(exact)}, but sound on pass or "
            f"fail, with {number(kappa)}. Rely only on its pass or fail."
        )


def _figures(
    found: Agreement, bars: Bars, alpha: float, times: float = 1
) -> tuple[Estimate | None, Estimate | None, Estimate | None]:
    """Kappa, agreement and the failures let through, with other intervals than the usual."""
    graded = found.graded(bars.grade_on)
    false_pass = found.sides.false_pass(alpha, times) if found.sides else None
    return graded.kappa(alpha, times), graded.agreement(alpha, times), false_pass


def _exact(value: float) -> float:
    """A kappa of exactly 0.6 must not clear its bar through a rounding error."""
    return round(value, 9)


# The one step to take.


def _first_step(
    found: Agreement, bars: Bars, reasons: Sequence[Reason], instead: Callable[[], Reason | None]
) -> Reason | None:
    """Mend the rubric first, then the judge, then the labels. None if only more labels are due."""
    steps = [each for each in reasons if each.code not in _FOR_LABELS]
    # A near miss is no fault of the judge's yet: more labels may well turn it.
    if (missed := [r for r in reasons if r.code in _ON_ESTIMATES]) and _is_hopeless(found, bars):
        steps.insert(0, instead() or missed[0])
    return min(steps, key=lambda each: get_args(why.Fault).index(each.fault), default=None)


def _is_hopeless(found: Agreement, bars: Bars) -> bool:
    """Whether the judge would likely miss a bar however many labels there were."""
    if found.empty_strata:  # On one verdict's cases alone, even a sound judge has a kappa of 0.
        return False
    if _are_failures_rare(found):
        is_lenient = found.false_pass and found.false_pass.low > bars.max_false_pass
        is_harsh = found.false_fail and found.false_fail.low > MANY_FALSE_FAILS
        return bool(is_lenient or is_harsh)
    kappa, agreement, false_pass = _figures(found, bars, LIKELY)
    return bool(
        (kappa and kappa.high <= bars.min_kappa)
        or (agreement and agreement.high < bars.min_agreement)
        or (false_pass and false_pass.low > bars.max_false_pass)
    )


def _more_labels(found: Agreement, bars: Bars, looks: int) -> Reason:
    """The step that brings the labels which would likely do."""
    table, more = found.table, _labels_needed(found, bars, looks)
    if _are_failures_rare(found) and found.scored >= bars.min_cases and more > WEAKER_DRAW:
        return why.rare_failures(size=WEAKER_DRAW, in_set=_is_set(table))
    pending = int(((table.status == "pending") & in_sample(table)).sum())
    if more > pending and (enlarge := _enlarge_draw(table, more - pending)):
        return enlarge
    if pending:
        return why.label_more(cases=min(more, pending), in_set=_is_set(table))
    # Every output at hand has a label, so the advice is for no more than as many again.
    failures, cases = _lacking_failures(found, bars), bars.min_cases - found.distinct
    if failures and cases <= 0 and not found.population:
        return why.add_cases(cases=failures, failing=True)
    more = min(more, max(found.scored, cases))
    return why.draw_newer(size=more) if found.strata else why.add_cases(cases=more)


def _labels_needed(found: Agreement, bars: Bars, looks: int) -> int:
    """The fewest further labels like these on which the judge would likely meet the bars."""
    labels, lacking = max(found.scored, 1), _lacking_failures(found, bars)
    # Failures come by luck, so aim a standard deviation higher.
    for_failures = (lacking + lacking**0.5) * labels / max(found.distinct_failures, 1)
    # Where nothing less will do, trebling the labels is as far as advice can see.
    most = max(2 * labels, 150)
    fewest = min(max(bars.min_cases - found.distinct, for_failures, 1), most)
    amounts = sorted({round_up(each) for each in (*range(math.ceil(fewest), most, 10), most)})

    def would_do(more: int) -> bool:
        times = 1 + more / labels
        return found.kappa_on(bars.grade_on) is not None and not (
            any(_owed_to_luck(found, bars, looks, risk=LIKELY, times=times))
            or any(_intervals_missed(found, bars, looks, risk=1 / 5, times=times))
        )

    return amounts[bisect_left(amounts[:-1], True, key=would_do)]


def _enlarge_draw(table: Frame, more: int) -> Reason | None:
    """Grow the draw that has most outputs left, if any has. A spot check cannot grow."""
    draws = [pool.draw for pool in pools(table).values() if pool.draw and pool.draw.outputs_hash]
    draw = max(draws, key=lambda draw: draw.outputs - len(draw.cases), default=None)
    if draw is None or (left := draw.outputs - len(draw.cases)) <= 0:
        return None
    seed, size = max(draw.sizes.items(), default=(0, 0))
    return why.enlarge_draw(source=draw.source, by=draw.by, seed=seed, size=size + min(more, left))


def _lacking_failures(found: Agreement, bars: Bars) -> int:
    return max(bars.min_failures - found.distinct_failures, 0) if found.scale.passing else 0


def _are_failures_rare(found: Agreement) -> bool:
    """Among the outputs that the figures describe, and by people's labels."""
    if not (found.sides and found.scored):
        return False
    weights = found.sides.strata.weights if found.sides.strata else None
    return bool(1 - np.average(found.sides.human, weights=weights) < RARE_FAILURES)


def _is_set(table: Frame) -> bool:
    """Whether it is a golden set's. A file's rows belong to no criterion."""
    return bool(table.criterion.notna().any())
