"""How far a judge's levels match people's on one criterion: the figures of a table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from judgekit.display import Block, Table, Text, count, number, percent, signed, some
from judgekit.files import Record
from judgekit.golden.settings import GradeOn
from judgekit.measuring.table import (
    Frame,
    Mask,
    Scale,
    clusters_of,
    in_sample,
    is_closed,
    is_due,
    ranks,
    ratings,
    strata,
    strata_of,
    values,
)
from judgekit.reasons import irregular
from judgekit.stats.agreement import confusion, kappa_difference
from judgekit.stats.intervals import Estimate, SliceRate, effective_size, share_of, slice_rates
from judgekit.stats.strata import Array

BLIND_SPOT_CASES = 3
MAX_SLICES_SHOWN = 25


class LabelledStratum(Record):
    """A stratum's cases by people's level (rows) and the judge's, with the unscored ones last.

    `missing` is one more such row, for the cases that should have a label and lack it.
    """

    name: str
    outputs: int
    outputs_hash: str | None = None
    counts: list[list[int]]
    missing: list[int] = Field(default_factory=list, exclude_if=lambda row: not any(row))
    raised_to: int | None = Field(None, exclude_if=lambda size: size is None)

    @property
    def pooled_size(self) -> int:
        """What it weighs beside the strata of other draws: its outputs, or more in a small file."""
        return self.raised_to or self.outputs


@dataclass(frozen=True)
class Agreement:
    """Of the cases that are `due`, `n` have a label, and the figures rest on the `scored` ones."""

    table: Frame = field(repr=False, compare=False)
    scale: Scale
    due: int
    n: int
    scored: int
    # The due cases that are not simply counted, by their status.
    missing: dict[str, int]
    confusion: list[list[int]]
    agreement: Estimate | None
    kappa: Estimate | None
    kappa_linear: Estimate | None
    kappa_quadratic: Estimate | None
    # The same for pass against fail, where there is a pass line.
    pass_agreement: Estimate | None
    pass_kappa: Estimate | None
    # The judge's level minus people's, on average.
    direction: Estimate | None
    failures: int
    false_pass: Estimate | None
    false_fail: Estimate | None
    disagreement_by_tag: dict[str, SliceRate]
    missed_by_tag: dict[str, SliceRate]
    missed_by_failure: dict[str, SliceRate]
    # Without the copies: the scored texts, and those of them that people failed.
    distinct: int
    distinct_failures: int
    # How many cases are worth one independent case, for counting the judge's errors.
    design_effect: float
    # The due cases without a label, by the judge's level, with the unscored ones last.
    unlabelled: list[int]
    strata: list[LabelledStratum] | None

    def kappa_on(self, grade_on: GradeOn) -> Estimate | None:
        """The kappa that the bars go by.

        Args:
            grade_on: The set's `bars.grade_on`. Without a pass line, the levels count either way.
        """
        return self.pass_kappa if self.scale.merges(grade_on) else self.kappa

    def agreement_on(self, grade_on: GradeOn) -> Estimate | None:
        """The agreement that the bars go by.

        Args:
            grade_on: The set's `bars.grade_on`. Without a pass line, the levels count either way.
        """
        return self.pass_agreement if self.scale.merges(grade_on) else self.agreement

    @property
    def population(self) -> str:
        """The outputs that the cases were drawn from, if they were."""
        return some(self.table.population.dropna().unique())

    @property
    def weighted(self) -> bool:
        return bool(self.population)

    @property
    def scored_share(self) -> float:
        return self.scored / max(self.n, 1)

    @property
    def description(self) -> str:
        """What the figures describe, in one sentence."""
        cases = count(self.n, "labelled case")
        if not self.population:
            return f"These figures describe only the {cases}, and not your outputs at large."
        how = f"weighted back from {cases}" if len(self.strata or ()) > 1 else f"from {cases}"
        aside = int((is_due(self.table) & ~in_sample(self.table)).sum())
        return f"These figures describe {self.population}, {how}" + (
            f"; they leave out {count(aside, 'case')} from outside the draw." if aside else "."
        )

    @property
    def blind_spots(self) -> dict[str, SliceRate]:
        """Failure types that the judge mostly passes, which a good kappa can hide."""
        return {
            failure: missed
            for failure, missed in self.missed_by_failure.items()
            # One heavy case can outweigh two light ones, and is still only one case.
            if missed.count >= BLIND_SPOT_CASES and missed.hits > 1 and missed.rate.value > 0.5
        }

    @property
    def kappa_undefined(self) -> str | None:
        if self.kappa is not None:
            return None
        if not self.scored:
            return "no case has both a label and a score"
        return "labels and judge used one and the same level throughout, as chance alone would"

    @property
    def leaning(self) -> str | None:
        if self.direction is None:
            return None
        if self.direction.low > 0:
            return "lenient"
        return "harsh" if self.direction.high < 0 else "no clear lean"

    def to_dict(self) -> dict[str, Any]:
        return {
            "n": self.n,
            "scored": self.scored,
            "missing": self.missing,
            "distinct": self.distinct,
            "weighted": self.weighted,
            "describes": self.description,
            "design_effect": self.design_effect,
            "strata": self.strata and [each.model_dump() for each in self.strata],
            "levels": list(self.scale.levels),
            "confusion": self.confusion,
            **figure("agreement", self.agreement),
            **figure("kappa", self.kappa),
            "kappa_undefined": self.kappa_undefined,
            **figure("kappa_linear", self.kappa_linear),
            **figure("kappa_quadratic", self.kappa_quadratic),
            **figure("pass_agreement", self.pass_agreement),
            **figure("pass_kappa", self.pass_kappa),
            **figure("direction", self.direction),
            "leaning": self.leaning,
            "failures": self.failures,
            **figure("false_pass", self.false_pass),
            **figure("false_fail", self.false_fail),
            "blind_spots": list(self.blind_spots),
            "missed_by_failure": _slices_dict(self.missed_by_failure),
            "missed_by_tag": _slices_dict(self.missed_by_tag),
            "disagreement_by_tag": _slices_dict(self.disagreement_by_tag),
        }

    def figures(self) -> Table:
        chance = "Agreement beyond chance: 0 is guessing, 1 is perfect."
        rows = [
            ("Scored", f"{self.scored:,} of {self.due:,}", self.description),
            ("Agreement", percent(self.agreement), "How often the judge gave the label's level."),
            ("Kappa", number(self.kappa), self.kappa_undefined or chance),
        ]
        if self.missing:
            held = f"{irregular(self.missing)}. The grade assumes the worst of these."
            rows.insert(1, ("Held against it", count(sum(self.missing.values()), "case"), held))
        if len(self.scale.levels) > 2 and self.kappa_linear:
            rows += [
                ("Linear kappa", number(self.kappa_linear), "A near miss earns part credit."),
                ("Quadratic kappa", number(self.kappa_quadratic), "Mostly far misses count."),
            ]
        if self.scale.merges("pass"):
            same_side = "How often both are on the same side of the pass line."
            rows += [
                ("Pass or fail: agreement", percent(self.pass_agreement), same_side),
                ("Pass or fail: kappa", number(self.pass_kappa), "A gate uses only this decision."),
            ]
        if self.direction:
            meaning = f"The judge's level minus the label's: {self.leaning}."
            rows.append(("Direction", signed(self.direction), meaning))
        if self.false_pass:
            meaning = f"From the {count(self.failures, 'case')} with a failing label."
            rows.append(("Failures let through", percent(self.false_pass), meaning))
        if self.false_fail:
            meaning = f"From the {count(self.scored - self.failures, 'case')} with a passing label."
            rows.append(("Good cases failed", percent(self.false_fail), meaning))
        return Table(("Figure", "Value (95% interval)", "What it means"), rows)

    def confusion_table(self) -> Table:
        rows = [(level, *row) for level, row in zip(self.scale.levels, self.confusion, strict=True)]
        return Table(("Label (rows), judge (columns)", *self.scale.levels), rows)

    def slice_blocks(self) -> Iterator[Block]:
        """Results by failure type and by tag, worst first."""
        failures = [
            (name, _share(missed), "blind spot" if name in self.blind_spots else "")
            for name, missed in _worst_first(self.missed_by_failure)
        ]
        yield from _capped(("Failure type", "Let through", ""), failures, "failure type")
        tags = []
        for name, differs in _worst_first(self.disagreement_by_tag):
            missed = self.missed_by_tag.get(name)
            stands_out = differs.stands_out or (missed and missed.stands_out)
            remark = "worse than the rest" if stands_out else ""
            tags.append((name, _share(differs), _share(missed) if missed else "–", remark))
        yield from _capped(("Tag", "Judge disagrees", "Failures let through", ""), tags, "tag")
        if len(self.strata or ()) > 1 and (failures or tags):
            yield Text("The counts are cases, and the percentages are weighted.", "quiet")


def measure(table: Frame, scale: Scale) -> Agreement:
    """The figures of one criterion's table. In a drawn set, other cases count only in slices."""
    levels, size = ratings(table, scale), len(scale.levels)
    sides, has_line = levels.merged(scale.line), bool(scale.passing)
    agreement, kappa, merges = levels.agreement(), levels.kappa(), scale.merges("pass")
    linear = quadratic = kappa if size == 2 else None
    if size > 2 and (scale.ordered or scale.compares):
        linear, quadratic = levels.kappa(weights="linear"), levels.kappa(weights="quadratic")

    due = table[is_due(table) & in_sample(table)]
    kept, closed = due[is_closed(due)], table[is_closed(table)]
    human, judge = ranks(closed.human, scale), ranks(closed.judge, scale)
    failed, passed = (human < scale.line) & has_line, judge >= scale.line
    kept_failed = (levels.human < scale.line) & has_line
    return Agreement(
        table=table,
        scale=scale,
        due=len(due),
        n=int(due.human.count()),
        scored=len(kept),
        missing={
            str(status): int(cases)
            for status, cases in due.status.value_counts(sort=False).items()
            if cases and status != "counted"
        },
        confusion=confusion(levels.human, levels.judge, size).tolist(),
        agreement=agreement,
        kappa=kappa,
        kappa_linear=linear,
        kappa_quadratic=quadratic,
        pass_agreement=sides.agreement() if merges else agreement if has_line else None,
        pass_kappa=sides.kappa() if merges else kappa if has_line else None,
        direction=levels.direction() if scale.ordered else None,
        failures=int(kept_failed.sum()),
        false_pass=sides.false_pass() if has_line else None,
        false_fail=sides.false_fail() if has_line else None,
        disagreement_by_tag=_by_slice(closed, "tags", human != judge),
        missed_by_tag=_by_slice(closed[failed], "tags", passed[failed]),
        missed_by_failure=_by_slice(closed[failed], "failure", passed[failed]),
        distinct=kept.original.nunique(),
        distinct_failures=kept.original[kept_failed].nunique(),
        design_effect=sides.design_effect(),
        unlabelled=_tally(ranks(due.human, scale), ranks(due.judge, scale), scale)[-1],
        strata=_labelled_strata(table, due, scale),
    )


def paired_gain(before: Frame, after: Frame, scale: Scale, grade_on: GradeOn) -> Estimate | None:
    """The later table's kappa minus the earlier one's, on the cases that count in both."""
    later = after[is_closed(after)].set_index("case").judge
    rows = before[is_closed(before) & in_sample(before) & before.case.isin(later.index)]
    if rows.empty:
        return None
    rank, size = scale.ranks(grade_on)
    graded = np.array(list(rank.values()))
    columns = rows.human, rows.judge, later.loc[rows.case]
    human, old, new = (graded[ranks(column, scale)] for column in columns)
    drawn = strata_of(rows, before)
    return kappa_difference(human, old, new, size, groups=clusters_of(rows), strata=drawn)


def _tally(human: NDArray[np.intp], judge: NDArray[np.intp], scale: Scale) -> list[list[int]]:
    """The confusion table, with a last row and column for the cases that lack a level."""
    size = len(scale.levels) + 1
    return list(confusion(human % size, judge % size, size).tolist())


def _labelled_strata(table: Frame, due: Frame, scale: Scale) -> list[LabelledStratum] | None:
    human, judge, names = ranks(due.human, scale), ranks(due.judge, scale), due.stratum.to_numpy()
    every, found = strata(table), []
    sizes = every.stratum_size.astype(int), every.pooled_size.astype(int)
    for name, outputs, pooled, hashed in zip(
        every.index, *sizes, values(every.outputs_hash), strict=True
    ):
        *counts, missing = _tally(human[names == name], judge[names == name], scale)
        found.append(
            LabelledStratum(
                name=name,
                outputs=outputs,
                outputs_hash=hashed,
                counts=counts,
                missing=missing,
                raised_to=pooled if pooled != outputs else None,
            )
        )
    return found or None


def _by_slice(rows: Frame, column: str, hits: Mask) -> dict[str, SliceRate]:
    names = rows[column].reset_index(drop=True).explode().dropna()
    members = {str(name): places.tolist() for name, places in names.groupby(names).groups.items()}
    if not members:
        return {}
    rates = slice_rates(hits, members, groups=clusters_of(rows))
    weights = rows.weight.to_numpy()
    if rows.stratum.isna().all():
        return rates
    # A case from outside the draw weighs as much as the average drawn one.
    weights = np.where(weights > 0, weights, weights[weights > 0].mean())
    return {
        name: _reweighted(rate, hits[members[name]], weights[members[name]])
        for name, rate in rates.items()
    }


def _reweighted(plain: SliceRate, hits: Mask, weights: Array) -> SliceRate:
    """A slice's weighted rate, with an interval that is no narrower than its plain one."""
    value = float(np.average(hits, weights=weights))
    wide = share_of(value, effective_size(weights))
    low, high = min(wide.low, plain.rate.low), max(wide.high, plain.rate.high)
    return plain._replace(rate=Estimate(value, low, high))


def figure(name: str, estimate: Estimate | None) -> dict[str, Any]:
    """An estimate as the two JSON keys `name` and `name_ci`."""
    value, interval = (estimate.value, list(estimate[1:])) if estimate else (None, None)
    return {name: value, f"{name}_ci": interval}


def _slices_dict(slices: dict[str, SliceRate]) -> dict[str, Any]:
    return {
        name: {"n": each.count, **figure("rate", each.rate), "stands_out": each.stands_out}
        for name, each in slices.items()
    }


def _worst_first(slices: dict[str, SliceRate]) -> list[tuple[str, SliceRate]]:
    return sorted(slices.items(), key=lambda item: (-item[1].rate.low, item[0]))


def _share(rate: SliceRate) -> str:
    return f"{rate.hits:,} of {rate.count:,}: {percent(rate.rate)}"


def _capped(header: Sequence[str], rows: Sequence[Sequence[str]], noun: str) -> Iterator[Block]:
    if rows:
        yield Table(header, rows[:MAX_SLICES_SHOWN])
    if len(rows) > MAX_SLICES_SHOWN:
        yield Text(f"Left out: {count(len(rows) - MAX_SLICES_SHOWN, 'better ' + noun)}.", "quiet")
