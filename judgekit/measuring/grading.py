"""From figures to a grade, with every reason against a better one and the one step to take.

Three bars go by best estimates, and two by intervals. Both kinds get harder with each look at the
same labels, and the intervals must still hold if the judge is wrong on every open case.
"""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Literal, get_args

from judgekit import reasons as why
from judgekit.advice import Advised, step
from judgekit.display import Block, Bullets, Text, Tone, number
from judgekit.golden.settings import Bars
from judgekit.measuring.agreement import Agreement
from judgekit.measuring.table import (
    Frame,
    Scale,
    held_against,
    in_sample,
    is_closed,
    is_due,
    ratings,
    strata,
)
from judgekit.reasons import Reason
from judgekit.stats.intervals import ALPHA, Estimate, alpha_for, round_up

GradeName = Literal["unusable", "trends", "gate"]
Outlook = Literal["yes", "not_yet", "no"]

USABLE_KAPPA = 0.4
SUSPICIOUS_KAPPA = 0.8
# The whole interval of failures let through must lie under the higher of this ceiling and the
# set's own bar plus this room.
FALSE_PASS_CEILING, FALSE_PASS_ROOM = 0.5, 0.3
# An interval with this alpha has each end right four times in five. A judge is told to change when
# that is past a bar, and labels are advised until it would be clear of the bar.
LIKELY = 0.4
# That the judge is wrong on each of a few open cases is unlikely already, so the intervals for that
# case may be a little narrower: 92%. Otherwise three skipped cases would often sink a sound judge.
WORST_CASE_MARGIN = 0.05 / 0.08
# Where fewer outputs fail than this, a draw of this size from a weaker release is the cheaper way.
RARE_FAILURES, WEAKER_DRAW = 0.07, 60
# Among rare failures kappa is low for any judge, so only failing this many good outputs blames it.
MANY_FALSE_FAILS = 0.1

_MEANINGS: dict[GradeName, str] = {
    "unusable": "Do not rely on its scores.",
    "trends": "Good enough to follow trends, but not to gate a release.",
    "gate": "Its figures meet every bar.",
}
_HEADLINES: dict[Outlook, tuple[str, Tone]] = {
    "yes": ("Yes. This judge meets the bars.", "good"),
    "not_yet": ("Not yet. The evidence so far cannot show that it meets the bars.", "warning"),
    "no": ("No. This judge misses the bars, and more labels are unlikely to change that.", "bad"),
}
_ON_ESTIMATES = ("weak_kappa", "low_agreement", "lets_failures_through")
_FOR_LABELS = (
    *_ON_ESTIMATES,
    *("undefined_kappa", "unsure_kappa", "unsure_false_pass", "narrow_margin"),
    *("few_cases", "few_failures"),
)


@dataclass(frozen=True)
class Grade:
    """What a judge is good for. `reasons` keep it from the best grade, and `warnings` do not.

    `remedy` is the one step to take. The `outlook` is "no" if the judge has to change, and
    "not_yet" if more labels, or a mended rubric, may do.
    """

    name: GradeName
    reasons: list[Reason]
    warnings: list[str]
    outlook: Outlook = "yes"
    remedy: Reason | None = None

    @property
    def meaning(self) -> str:
        return _MEANINGS[self.name]

    @property
    def headline(self) -> tuple[str, Tone]:
        return _HEADLINES[self.outlook]

    @property
    def next_step(self) -> str:
        if self.remedy:
            return self.remedy.remedy
        # What the judge may be used for also depends on the mode, the raters and the certificate.
        return f"Its figures meet every bar. {step('certify')} says what it may be used for."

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
        yield Text(f"{answer}Grade: {self.name}. {self.meaning}", self.headline[1])
        if self.reasons:
            yield Bullets([reason.problem for reason in self.reasons])
        yield from (Text(warning, "quiet") for warning in self.warnings)


def rank(name: GradeName) -> int:
    return get_args(GradeName).index(name)


def grade(
    found: Agreement,
    bars: Bars,
    *,
    looks: int = 1,
    reasons: Sequence[Reason] = (),
    warnings: Sequence[str] = (),
    can_tune: bool = False,
    instead: Reason | None = None,
) -> Grade:
    """Compare a table's figures with the bars.

    Args:
        found: The figures, with their table.
        bars: What the judge must meet.
        looks: How many judges, versions and reruns were tried on these labels, this one included.
        reasons: What else keeps it from the best grade, which the table cannot show.
        warnings: What else is worth knowing, and is harmless to ignore.
        can_tune: Whether `tune` has something to work with.
        instead: Another step to advise if the judge's figures fall short.
    """
    view = _View(found.table, found.scale, bars, looks)
    every = [*_missed_bars(found, view), *reasons]
    kappa, cautions = found.kappa_on(bars.grade_on), [*_cautions(found, bars), *warnings]
    if not every:
        return Grade("gate", [], cautions)
    usable = kappa and _exact(kappa.value) >= USABLE_KAPPA

    # A near miss is no fault of the judge's yet: more labels may well turn it.
    hopeless = any(each.code in _ON_ESTIMATES for each in every) and view.likely_misses()
    blaming = [r for r in every if r.fault == "judge" and (hopeless or r.code not in _ON_ESTIMATES)]
    instead = instead or (why.worth_tuning() if can_tune else None)
    is_open = any(each.code == "open_cases" for each in every)
    steps = [
        *(each for each in every if each.fault == "rubric"),
        *([instead] if instead and (hopeless or (is_open and instead.fault == "rubric")) else []),
        *blaming,
        *(each for each in every if each.fault == "evidence" and each.code not in _FOR_LABELS),
    ]
    remedy = steps[0] if steps else _more_labels(found, view)
    outlook: Outlook = "no" if remedy.fault == "judge" else "not_yet"
    return Grade("trends" if usable else "unusable", every, cautions, outlook, remedy)


class _View:
    """A table as the bars see it: by exact levels, or as pass and fail."""

    def __init__(self, table: Frame, scale: Scale, bars: Bars, looks: int) -> None:
        self.bars, self.looks, levels = bars, looks, ratings(table, scale)
        self.on_pass = scale.merges(bars.grade_on)
        self.sides = levels.merged(scale.line) if scale.passing else None
        self.graded = self.sides if self.sides and self.on_pass else levels

    @property
    def failing(self) -> float:
        """The share of the outputs that people fail."""
        if not (self.sides and len(self.sides.human)):
            return math.nan
        weights = self.sides.strata.weights if self.sides.strata else self.sides.human * 0 + 1
        return float(1 - self.sides.human @ weights / weights.sum())

    def estimates_missed(self) -> Iterator[Reason]:
        bars, (kappa, agreement, false_pass) = self.bars, self._figures(ALPHA)
        if kappa is None:
            yield why.undefined_kappa()
        elif _exact(kappa.value) <= bars.min_kappa:
            yield why.weak_kappa(kappa=kappa, bar=bars.min_kappa, on_pass=self.on_pass)
        if agreement and _exact(agreement.value) < bars.min_agreement:
            bar = bars.min_agreement
            yield why.low_agreement(agreement=agreement, bar=bar, on_pass=self.on_pass)
        if false_pass and _exact(false_pass.value) > bars.max_false_pass:
            yield why.lets_failures_through(false_pass=false_pass, bar=bars.max_false_pass)

    def owed_to_luck(self, times: float = 1, alpha: float = 1) -> Iterator[Reason]:
        """The best of several tries flatters, so its estimates must clear their bars with room."""
        alpha = min(alpha, self.looks ** (-1 / 3))
        if alpha == 1:
            return
        bars, (kappa, agreement, false_pass) = self.bars, self._figures(alpha, times)
        close = {
            "kappa": kappa and kappa.low <= bars.min_kappa,
            "agreement": agreement and agreement.low < bars.min_agreement,
            "failures let through": false_pass and false_pass.high > bars.max_false_pass,
        }
        if figures := list(filter(close.get, close)):
            yield why.narrow_margin(figures=figures, looks=self.looks)

    def intervals_missed(self, times: float = 1, margin: float = 1) -> Iterator[Reason]:
        """With `times` as many labels, and intervals that are `margin` times less often wrong."""
        bars, alpha = self.bars, alpha_for(self.looks) / margin
        kappa = self.graded.kappa(alpha, times)
        if kappa and kappa.low <= bars.min_kappa_low:
            yield why.unsure_kappa(low=kappa.low, bar=bars.min_kappa_low, looks=self.looks)
        ceiling = max(FALSE_PASS_CEILING, bars.max_false_pass + FALSE_PASS_ROOM)
        false_pass = self.sides and self.sides.false_pass(alpha, times)
        if false_pass and false_pass.high >= ceiling:
            yield why.unsure_false_pass(high=false_pass.high, bar=ceiling, looks=self.looks)

    def likely_misses(self) -> bool:
        """Whether the judge would miss a bar however many labels there were."""
        bars, (kappa, agreement, false_pass) = self.bars, self._figures(LIKELY)
        if self.sides and self.failing < RARE_FAILURES:
            false_pass, false_fail = self.sides.false_pass(), self.sides.false_fail()
            lenient = false_pass and false_pass.low > bars.max_false_pass
            return bool(lenient or (false_fail and false_fail.low > MANY_FALSE_FAILS))
        return bool(
            (kappa and kappa.high <= bars.min_kappa)
            or (agreement and agreement.high < bars.min_agreement)
            or (false_pass and false_pass.low > bars.max_false_pass)
        )

    def likely_passes(self, times: float) -> bool:
        """Whether the judge would likely meet the bars on `times` as many labels like these."""
        room = LIKELY * self.looks ** (-1 / 3)
        doubts = chain(self.owed_to_luck(times, room), self.intervals_missed(times, margin=5))
        return self.graded.kappa() is not None and not any(doubts)

    def _figures(self, alpha: float, times: float = 1) -> tuple[Estimate | None, ...]:
        false_pass = self.sides.false_pass(alpha, times) if self.sides else None
        return self.graded.kappa(alpha, times), self.graded.agreement(alpha, times), false_pass


def _missed_bars(found: Agreement, view: _View) -> Iterator[Reason]:
    bars, scale = view.bars, found.scale
    if scale.ordered and not scale.passing:
        yield why.no_pass_line()
    if empty := [each.name for each in found.strata or () if not any(map(any, each.counts))]:
        yield why.empty_strata(names=empty)
    missed = list(view.estimates_missed()) or [*view.intervals_missed()] or [*view.owed_to_luck()]
    yield from missed
    if found.n and _exact(found.scored_share) < bars.min_scored:
        yield why.few_scored(scored=found.scored, cases=found.n, bar=bars.min_scored)
    else:
        yield from _open_cases(found, view, passes_without=not missed)
    for failure, through in found.blind_spots.items():
        yield why.blind_spot(failure=failure, missed=through.hits, cases=through.count)
    if found.distinct < bars.min_cases:
        copies = found.distinct < found.scored
        yield why.few_cases(cases=found.distinct, bar=bars.min_cases, copies=copies)
    if scale.passing and found.distinct_failures < bars.min_failures:
        yield why.few_failures(failures=found.distinct_failures, bar=bars.min_failures)


def _open_cases(found: Agreement, view: _View, *, passes_without: bool) -> Iterator[Reason]:
    """A few open cases are held against the intervals, and more against every bar."""
    table, bars = found.table, view.bars
    statuses = table.status[is_due(table) & in_sample(table) & ~is_closed(table)]
    are_many = _exact(len(statuses) / max(found.due, 1)) > _exact(1 - bars.min_scored)
    if statuses.empty or not (are_many or passes_without):
        return
    worst = _View(held_against(table, found.scale), found.scale, bars, view.looks)
    margin = 1 if are_many else WORST_CASE_MARGIN
    if (are_many and any(worst.estimates_missed())) or any(worst.intervals_missed(1, margin)):
        cases = {str(status): int(n) for status, n in statuses.value_counts().items() if n}
        yield why.open_cases(cases=cases, in_set=_is_set(table))


def _more_labels(found: Agreement, view: _View) -> Reason:
    """The one step that brings the labels which would likely do."""
    table, bars, labels = found.table, view.bars, max(found.scored, 1)
    lacking = bars.min_failures - found.distinct_failures if found.scale.passing else 0
    fewest = max(bars.min_cases - found.distinct, 1)
    if lacking > 0:
        # Failures come by luck, so aim a standard deviation higher.
        fewest = max(fewest, (lacking + lacking**0.5) * labels / max(found.distinct_failures, 1))
    # Where nothing less will do, trebling the labels is as far as advice can see.
    most = max(2 * labels, 150)
    amounts = sorted({round_up(min(each, most)) for each in (fewest, *range(10, most + 10, 10))})
    amounts = [each for each in amounts if each >= min(fewest, most)]
    place = bisect_left(amounts[:-1], True, key=lambda more: view.likely_passes(1 + more / labels))
    more = amounts[place]

    if view.failing < RARE_FAILURES and labels >= bars.min_cases and more > WEAKER_DRAW:
        return why.rare_failures(size=WEAKER_DRAW, in_set=_is_set(table))
    pending = int(((table.status == "pending") & in_sample(table)).sum())
    if more > pending and (enlarge := _enlarge(table, more - pending)):
        return enlarge
    if pending:
        return why.label_more(cases=min(more, pending), in_set=_is_set(table))
    if lacking > 0 and not found.weighted and found.distinct >= bars.min_cases:
        return why.add_cases(cases=lacking, failing=True)
    more = min(more, max(labels, bars.min_cases - found.distinct))
    return why.draw_newer(size=more) if found.strata else why.add_cases(cases=more)


def _enlarge(table: Frame, more: int) -> Reason | None:
    """Grow the draw that has most outputs left, if any has."""
    outputs = strata(table).dropna(subset="outputs_hash").groupby("draw").stratum_size.sum()
    left = (outputs - table.draw.value_counts()).dropna()
    if not (left > 0).any():
        return None
    asked = table.drawn_with[table.draw == left.idxmax()].iloc[0]
    return why.enlarge_draw(**asked | {"size": asked["size"] + int(min(more, left.max()))})


def _is_set(table: Frame) -> bool:
    """A file's rows belong to no criterion."""
    return bool(table.criterion.notna().any())


def _cautions(found: Agreement, bars: Bars) -> Iterator[str]:
    exact, kappa = found.kappa, found.pass_kappa
    if exact and kappa and exact.value <= bars.min_kappa < kappa.value:
        yield Advised(
            f"It is weak on exact levels, with a kappa of {number(exact)}, but sound on pass or "
            f"fail, with {number(kappa)}.",
            "Rely only on its pass or fail.",
        )
    kappa = found.kappa_on(bars.grade_on)
    if kappa and kappa.low > SUSPICIOUS_KAPPA:
        yield Advised(
            f"A kappa that is surely above {SUSPICIOUS_KAPPA} is rare.",
            "Check that the answer does not leak into the judge's prompt.",
        )


def _exact(value: float) -> float:
    """A kappa of exactly 0.6 must not clear its bar through a rounding error."""
    return round(value, 9)
