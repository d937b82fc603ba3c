"""How far a judge's levels match people's on one criterion."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from judgekit.display import Block, Table, Text, count, number, percent, signed
from judgekit.stats.agreement import confusion, kappas
from judgekit.stats.intervals import Estimate, mean_shift, proportion
from judgekit.stats.slices import SliceRate, slice_rates

BLIND_SPOT_CASES = 3
MAX_SLICES_SHOWN = 25


@dataclass(frozen=True)
class Scale:
    """Levels, and which of them pass. Unless `ordered`, higher does not mean better."""

    levels: tuple[str, ...]
    passing: tuple[str, ...] = ()
    ordered: bool = True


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
    # The judge's level minus people's, on average.
    direction: Estimate | None
    failures: int
    false_pass: Estimate | None
    false_fail: Estimate | None
    disagreement_by_tag: dict[str, SliceRate]
    missed_by_tag: dict[str, SliceRate]
    missed_by_failure: dict[str, SliceRate]

    @property
    def blind_spots(self) -> dict[str, SliceRate]:
        """Failure types that the judge mostly passes, which a good kappa can hide."""
        return {
            failure: missed
            for failure, missed in self.missed_by_failure.items()
            if missed.count >= BLIND_SPOT_CASES and missed.hits > missed.count / 2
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
            "levels": list(self.scale.levels),
            "confusion": self.confusion,
            **figure("agreement", self.agreement),
            **figure("kappa", self.kappa),
            "kappa_undefined": self.kappa_undefined,
            **figure("kappa_linear", self.kappa_linear),
            **figure("kappa_quadratic", self.kappa_quadratic),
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
            ("Scored", f"{self.scored:,} of {self.n:,}", "The cases that these figures rest on."),
            ("Agreement", percent(self.agreement), "How often the judge gave the label's level."),
            ("Kappa", number(self.kappa), self.kappa_undefined or chance),
        ]
        if len(self.scale.levels) > 2 and self.kappa_linear:
            rows += [
                ("Linear kappa", number(self.kappa_linear), "A near miss earns part credit."),
                ("Quadratic kappa", number(self.kappa_quadratic), "Mostly far misses count."),
            ]
        if self.direction:
            meaning = f"The judge's level minus the label's: {self.leaning}."
            rows.append(("Direction", signed(self.direction), meaning))
        if self.false_pass:
            meaning = f"Of the {count(self.failures, 'case')} with a failing label."
            rows.append(("Failures let through", percent(self.false_pass), meaning))
        if self.false_fail:
            meaning = f"Of the {count(self.scored - self.failures, 'case')} with a passing label."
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


def measure(
    scale: Scale,
    human: Sequence[str],
    judge: Sequence[str | None],
    *,
    groups: Sequence[str] | None = None,
    tags: Sequence[Iterable[str]] = (),
    failures: Sequence[str | None] = (),
) -> Agreement:
    """Compare two columns of levels. None in the judge's column means unscored."""
    rank = {level: position for position, level in enumerate(scale.levels)}
    kept = np.flatnonzero([level is not None for level in judge])
    people = np.array([rank[level] for level in human], dtype=np.intp)[kept]
    model = np.array([rank[level] for level in judge if level is not None], dtype=np.intp)
    clusters = None if groups is None else np.array(groups, dtype=object)[kept]
    size = len(scale.levels)
    line = size - len(scale.passing)
    failed, passed = (people < line) & bool(scale.passing), people >= line

    def among(rows: NDArray[np.bool_]) -> Any:
        return None if clusters is None else clusters[rows]

    def by_slice(
        hits: NDArray[np.bool_], rows: NDArray[np.bool_], names: Sequence[Iterable[str]]
    ) -> dict[str, SliceRate]:
        members = defaultdict(list)
        for position, row in enumerate(kept[rows].tolist() if names else ()):
            for name in names[row]:
                members[name].append(position)
        return slice_rates(hits[rows], members, groups=among(rows)) if members else {}

    everyone = np.ones(len(kept), dtype=bool)
    plain, linear, quadratic = kappas(people, model, size, groups=among(everyone))
    weighted = scale.ordered or size == 2 or scale.levels == ("a", "tie", "b")
    return Agreement(
        scale=scale,
        n=len(human),
        scored=len(kept),
        confusion=confusion(people, model, size).tolist(),
        agreement=proportion(people == model, groups=among(everyone)),
        kappa=plain,
        kappa_linear=linear if weighted else None,
        kappa_quadratic=quadratic if weighted else None,
        direction=mean_shift(model - people, groups=among(everyone)) if scale.ordered else None,
        failures=int(failed.sum()),
        false_pass=proportion(model[failed] >= line, groups=among(failed)),
        false_fail=proportion(model[passed] < line, groups=among(passed)),
        disagreement_by_tag=by_slice(people != model, everyone, tags),
        missed_by_tag=by_slice(model >= line, failed, tags),
        missed_by_failure=by_slice(model >= line, failed, [[f] if f else [] for f in failures]),
    )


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
