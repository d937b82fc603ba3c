"""How far a judge's levels match people's on one criterion: the figures of a table."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from pydantic import Field

from judgekit.display import Block, Displayed, Table, Text, count, number, percent, signed, some
from judgekit.files import Record
from judgekit.golden.settings import GradeOn
from judgekit.measuring.table import (
    Column,
    Frame,
    Scale,
    clusters_of,
    in_sample,
    is_closed,
    is_due,
    pools,
    ranks,
    ratings,
    strata_of,
)
from judgekit.reasons import irregular
from judgekit.stats.agreement import Ratings, cross_table, kappa_difference
from judgekit.stats.intervals import Estimate, Mask, SliceRate, slice_rates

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


class Agreement(Displayed):
    """The figures of one criterion's table. One that is undefined is None.

    In a drawn set they are weighted, and cases from outside the draw count only in the slices.

    Attributes:
        due: How many cases should have both levels.
        n: How many of those have a label.
        scored: How many have both, which the figures rest on.
        missing: How many of the due cases are not simply counted, by their status.
        failures: How many of the scored cases people failed.
        distinct: The scored cases, without the copies. Likewise `distinct_failures`.
        population: In words, the outputs that the cases were drawn from, if they were.
    """

    def __init__(self, table: Frame, scale: Scale) -> None:
        self.table, self.scale = table, scale
        # The cases as arrays: by exact levels and, where there is a pass line, as fail and pass.
        self.ratings = ratings(table, scale)
        self.sides = self.ratings.merged(scale.line) if scale.passing else None
        self._closed = table[is_closed(table)]
        self._due = due = table[is_due(table) & in_sample(table)]
        scored = due[is_closed(due)]
        failed = scored[self._fails(scored)]

        self.due, self.n, self.scored = len(due), int(due.human.count()), len(scored)
        statuses = due.status.value_counts(sort=False).drop("counted")
        self.missing = {str(status): int(cases) for status, cases in statuses.items() if cases}
        self.failures = len(failed)
        self.distinct, self.distinct_failures = scored.original.nunique(), failed.original.nunique()
        self.population = some(dict.fromkeys(pool.population for pool in table.pool.dropna()))

    # What the bars go by.

    def graded(self, grade_on: GradeOn) -> Ratings:
        """The cases as the bars see them: as fail and pass, or by exact levels.

        Args:
            grade_on: The set's `bars.grade_on`. Without a pass line, the levels count either way.
        """
        return self.sides if self.sides and self.scale.merges(grade_on) else self.ratings

    def kappa_on(self, grade_on: GradeOn) -> Estimate | None:
        """The kappa that the bars go by.

        Args:
            grade_on: As for `graded`.
        """
        return self.pass_kappa if self.scale.merges(grade_on) else self.kappa

    def agreement_on(self, grade_on: GradeOn) -> Estimate | None:
        """The agreement that the bars go by.

        Args:
            grade_on: As for `graded`.
        """
        return self.graded(grade_on).agreement()

    # The figures. An interval takes thousands of simulated tables, so each waits to be asked for.

    @cached_property
    def agreement(self) -> Estimate | None:
        return self.ratings.agreement()

    @cached_property
    def kappa(self) -> Estimate | None:
        return self.ratings.kappa()

    @cached_property
    def kappa_linear(self) -> Estimate | None:
        return self.ratings.kappa(weights="linear") if self._has_distances else None

    @cached_property
    def kappa_quadratic(self) -> Estimate | None:
        return self.ratings.kappa(weights="quadratic") if self._has_distances else None

    @cached_property
    def pass_agreement(self) -> Estimate | None:
        return self.sides.agreement() if self.sides else None

    @cached_property
    def pass_kappa(self) -> Estimate | None:
        return self.sides.kappa() if self.sides else None

    @cached_property
    def false_pass(self) -> Estimate | None:
        """The share of people's failures that the judge lets through."""
        return self.sides.false_pass() if self.sides else None

    @cached_property
    def false_fail(self) -> Estimate | None:
        """The share of people's passes that the judge fails."""
        return self.sides.false_fail() if self.sides else None

    @cached_property
    def direction(self) -> Estimate | None:
        """The judge's level minus people's, on average."""
        return self.ratings.direction() if self.scale.ordered else None

    @property
    def leaning(self) -> str | None:
        if self.direction is None:
            return None
        if self.direction.low > 0:
            return "lenient"
        return "harsh" if self.direction.high < 0 else "no clear lean"

    @property
    def kappa_undefined(self) -> str | None:
        """Why there is no kappa."""
        if self.kappa is not None:
            return None
        if not self.scored:
            return "no case has both a label and a score"
        return "labels and judge used one and the same level throughout, as chance alone would"

    @property
    def scored_share(self) -> float:
        return self.scored / max(self.n, 1)

    # The counts that a certificate keeps, to correct the pass rates of later releases.

    @property
    def confusion(self) -> list[list[int]]:
        """The scored cases by people's level (rows) and the judge's (columns)."""
        return [row[:-1] for row in self._tally(self._due)[:-1]]

    @property
    def unlabelled(self) -> list[int]:
        """The due cases without a label, by the judge's level, with the unscored ones last."""
        return self._tally(self._due)[-1]

    @cached_property
    def strata(self) -> list[LabelledStratum] | None:
        """Both of those for each stratum, if the cases were drawn."""
        found = []
        for name, pool in pools(self.table).items():
            *counts, missing = self._tally(self._due[self._due.stratum == name])
            stratum = LabelledStratum(
                name=name,
                outputs=pool.outputs,
                outputs_hash=pool.draw.outputs_hash if pool.draw else None,
                counts=counts,
                missing=missing,
                raised_to=pool.weight if pool.weight != pool.outputs else None,
            )
            found.append(stratum)
        return found or None

    @property
    def empty_strata(self) -> list[str]:
        """The parts of the draw that have no label, about which the figures say nothing."""
        return [each.name for each in self.strata or () if not np.any(each.counts)]

    @property
    def design_effect(self) -> float:
        """How many cases are worth one independent case, for counting the judge's errors."""
        return self.ratings.merged(self.scale.line).design_effect()

    # Slices.

    @cached_property
    def disagreement_by_tag(self) -> dict[str, SliceRate]:
        return _by_slice(self._closed, "tags", self._closed.human != self._closed.judge)

    @cached_property
    def missed_by_tag(self) -> dict[str, SliceRate]:
        """The share of people's failures that the judge lets through, by tag."""
        return self._missed_by("tags")

    @cached_property
    def missed_by_failure(self) -> dict[str, SliceRate]:
        return self._missed_by("failure")

    @property
    def blind_spots(self) -> dict[str, SliceRate]:
        """Failure types that the judge mostly passes, which a good kappa can hide."""
        return {
            failure: missed
            for failure, missed in self.missed_by_failure.items()
            # One heavy case can outweigh two light ones, and is still only one case.
            if missed.count >= BLIND_SPOT_CASES and missed.hits > 1 and missed.rate.value > 0.5
        }

    # Showing them.

    @property
    def description(self) -> str:
        """What the figures describe, in one sentence."""
        cases = count(self.n, "labelled case")
        if not self.population:
            return f"These figures describe only the {cases}, and not your outputs at large."
        how = f"weighted back from {cases}" if len(self.strata or ()) > 1 else f"from {cases}"
        if aside := int(is_due(self.table).sum()) - self.due:
            how += f"; they leave out {count(aside, 'case')} from outside the draw"
        part = "only a part of " if self.empty_strata else ""
        return f"These figures describe {part}{self.population}, {how}."

    def to_dict(self) -> dict[str, Any]:
        return {
            "n": self.n,
            "scored": self.scored,
            "missing": self.missing,
            "distinct": self.distinct,
            "weighted": bool(self.population),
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

    def blocks(self) -> Iterator[Block]:
        yield self.figures()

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

    @property
    def _has_distances(self) -> bool:
        """Whether one miss can be called further than another. Of two levels, all are alike."""
        return self.scale.ordered or self.scale.compares or len(self.scale.levels) == 2

    def _fails(self, rows: Frame) -> Mask:
        """Which of these labelled rows people failed. Without a pass line, none."""
        return ~rows.human.isin(self.scale.passing or self.scale.levels).to_numpy()

    def _missed_by(self, column: str) -> dict[str, SliceRate]:
        failed = self._closed[self._fails(self._closed)]
        return _by_slice(failed, column, failed.judge.isin(self.scale.passing))

    def _tally(self, rows: Frame) -> list[list[int]]:
        """The confusion table, with a last row and column for the cases that lack a level."""
        size = len(self.scale.levels) + 1
        human, judge = ranks(rows.human, self.scale) % size, ranks(rows.judge, self.scale) % size
        return list(cross_table(size, human, judge).tolist())


def paired_gain(before: Agreement, after: Agreement, grade_on: GradeOn) -> Estimate | None:
    """The later kappa minus the earlier one, on the cases that count in both tables."""
    table, later = before.table, after.table[is_closed(after.table)].set_index("case").judge
    rows = table[is_closed(table) & in_sample(table) & table.case.isin(later.index)]
    if rows.empty:
        return None
    rank, size = before.scale.ranks(grade_on)
    columns = rows.human, rows.judge, later.loc[rows.case]
    human, old, new = (column.map(rank).to_numpy(np.intp) for column in columns)
    drawn = strata_of(rows, table)
    return kappa_difference(human, old, new, size, groups=clusters_of(rows), strata=drawn)


def figure(name: str, estimate: Estimate | None) -> dict[str, Any]:
    """An estimate as the two JSON keys `name` and `name_ci`."""
    value, interval = (estimate.value, [estimate.low, estimate.high]) if estimate else (None, None)
    return {name: value, f"{name}_ci": interval}


def _by_slice(rows: Frame, column: str, hits: Column) -> dict[str, SliceRate]:
    """The rate of hits among the rows of each value in a column, which may hold lists."""
    names = rows[column].reset_index(drop=True).explode().dropna()
    members = {str(name): places.tolist() for name, places in names.groupby(names).groups.items()}
    weights = None
    if rows.stratum.notna().any():
        # A case from outside the draw weighs as much as the average drawn one.
        weights = rows.weight.replace(0, rows.weight[rows.weight > 0].mean()).to_numpy()
    return slice_rates(hits, members, groups=clusters_of(rows), weights=weights)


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
