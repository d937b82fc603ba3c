"""How far a judge's levels match people's on one criterion."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

from judgekit.display import Block, Table, Text, count, number, percent, signed
from judgekit.files import Record
from judgekit.golden.settings import GradeOn
from judgekit.modes import PAIR_LEVELS
from judgekit.rubric import Criterion, level_key
from judgekit.stats.intervals import Estimate
from judgekit.stats.slices import SliceRate

BLIND_SPOT_CASES = 3
MAX_SLICES_SHOWN = 25


@dataclass(frozen=True)
class Scale:
    """Levels, and which of them pass. Unless `ordered`, higher does not mean better."""

    levels: tuple[str, ...]
    passing: tuple[str, ...] = ()
    ordered: bool = True

    @classmethod
    def of(cls, criterion: Criterion) -> Self:
        return cls(tuple(criterion.levels), criterion.passing, criterion.ordered)

    @property
    def line(self) -> int:
        """The rank of the lowest level that passes."""
        return len(self.levels) - len(self.passing)

    @property
    def compares(self) -> bool:
        """Whether the levels are those of a pair."""
        return list(map(level_key, self.levels)) == list(PAIR_LEVELS)

    def merges(self, grade_on: GradeOn) -> bool:
        """Whether this way of grading merges several levels into fail and pass."""
        return grade_on == "pass" and bool(self.passing) and len(self.levels) > 2

    def ranks(self, grade_on: GradeOn) -> tuple[dict[str, int], int]:
        """Each level's number under this way of grading, and how many numbers there are."""
        if self.merges(grade_on):
            return {level: int(level in self.passing) for level in self.levels}, 2
        return {level: rank for rank, level in enumerate(self.levels)}, len(self.levels)


@dataclass(frozen=True)
class Basis:
    """What the cases stand for. `population` names the outputs that they were drawn from."""

    population: str | None = None
    # For a draw that recorded no weights, how to get them.
    weights_unknown: str | None = None


class LabelledStratum(Record):
    """A stratum's cases by people's level (rows) and the judge's, with the unscored ones last."""

    name: str
    outputs: int
    outputs_hash: str | None = None
    counts: list[list[int]]


@dataclass(frozen=True)
class Weighting:
    """The strata behind weighted figures. `not_drawn` counts the cases from outside the draw."""

    strata: list[LabelledStratum]
    not_drawn: int
    scored_share: float
    # Given a factor, the failures let through if there were that many times the labels.
    false_pass_with: Callable[[float], Estimate | None]

    @property
    def unlabelled(self) -> list[str]:
        return [each.name for each in self.strata if not any(map(any, each.counts))]


@dataclass(frozen=True)
class Agreement:
    """Every figure rests on the `scored` cases of the `n` that people labelled."""

    scale: Scale
    n: int
    scored: int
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
    basis: Basis = Basis()
    weighting: Weighting | None = None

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
    def weighted(self) -> bool:
        return self.basis.population is not None

    @property
    def scored_share(self) -> float:
        return self.weighting.scored_share if self.weighting else self.scored / max(self.n, 1)

    @property
    def description(self) -> str:
        """What the figures describe, in one sentence."""
        cases, population = count(self.n, "labelled case"), self.basis.population
        if self.basis.weights_unknown:
            return f"These figures describe only the {cases}, whose draw recorded no weights."
        if population is None:
            return f"These figures describe only the {cases}, and not your outputs at large."
        aside = self.weighting.not_drawn if self.weighting else 0
        return f"These figures describe {population}, from a random draw of {cases}" + (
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
            "distinct": self.distinct,
            "weighted": self.weighted,
            "describes": self.description,
            "design_effect": self.design_effect,
            "strata": self.weighting and [each.model_dump() for each in self.weighting.strata],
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
            ("Scored", f"{self.scored:,} of {self.n:,}", self.description),
            ("Agreement", percent(self.agreement), "How often the judge gave the label's level."),
            ("Kappa", number(self.kappa), self.kappa_undefined or chance),
        ]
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
        if self.weighting and len(self.weighting.strata) > 1 and (failures or tags):
            yield Text("The counts are cases, and the percentages are weighted.", "quiet")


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
