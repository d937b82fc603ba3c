"""The judge's raw pass rate, and the rate that people would find."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from judgekit.display import Block, Displayed, Text, percent
from judgekit.files import Record
from judgekit.measuring.agreement import figure
from judgekit.stats import rates
from judgekit.stats.intervals import Estimate, Groups, effective_cases, share_of
from judgekit.stats.strata import WeightedTable

IF_ERRORS_CARRY_OVER = "If the judge errs here as it did on the labelled cases"
# By estimator: what it assumes, and why it may have no answer.
_NOTES = {
    "ppi++": (
        "This assumes that the labelled cases are a random sample of these outputs.",
        "No correction can be made without labels.",
    ),
    "stratified": (
        "The labelled cases were drawn from these outputs, and are weighted back to them.",
        "No correction can be made until every part of the draw has a label.",
    ),
    "rogan_gladen": (
        "This assumes that the judge errs here as it did on the labelled cases.",
        "No correction can be made: the labels cannot tell this judge from chance.",
    ),
}


class PassRate(Displayed, Record):
    """The share of `n` outputs that the judge passes (`raw`), and that people would (`corrected`).

    `labels_only` is what the `labels` behind the correction would show without the judge. The
    correction allows for any outcome of the `disputed` cases, which should have a label and lack
    one.
    """

    n: int
    raw: Estimate
    corrected: Estimate | None = None
    estimator: str | None = None
    note: str = ""
    labels: int = 0
    labels_only: Estimate | None = None
    disputed: int = 0

    @property
    def is_confirmed(self) -> bool:
        """Whether people labelled a random sample of these very outputs."""
        return self.corrected is not None and self.estimator != "rogan_gladen"

    @property
    def likely(self) -> Estimate | None:
        """People's rate, as far as it can be claimed.

        A judge can err differently on outputs that nobody labelled. There, a correction may count
        against them but never for them, and the range takes in the judge's own.
        """
        if self.corrected is None or self.is_confirmed:
            return self.corrected
        values, lows, highs = zip(self.raw, self.corrected, strict=True)
        return Estimate(min(values), min(lows), max(highs))

    @property
    def sentence(self) -> str:
        passes = round(self.raw.value * self.n)
        raw = f"The judge passes {passes:,} of {self.n:,}: {percent(self.raw)}."
        if self.corrected is None:
            return f"{raw} {self.note}".rstrip()
        if not self.is_confirmed:
            return f"{raw} {IF_ERRORS_CARRY_OVER}, people would pass {percent(self.likely)}."
        return f"{raw} People would pass {percent(self.likely)}. {self.note}"

    def to_dict(self) -> dict[str, Any]:
        return {
            **figure("pass_rate", self.raw),
            **figure("corrected_pass_rate", self.corrected),
            **figure("labels_only_pass_rate", self.labels_only),
            "estimator": self.estimator,
        }

    def blocks(self) -> Iterator[Block]:
        yield Text(self.sentence)


@dataclass(frozen=True)
class LabelCounts:
    """Labelled cases by stratum, by people's fail or pass, and by the judge's.

    Without `sizes` there is one table, whose cases all weigh the same. Counts need not be whole.
    `missing` counts the cases that lack their label, by stratum and by the judge's fail, pass or
    no verdict.
    """

    tables: NDArray[Any]
    sizes: Sequence[int] | None = None
    effect: float = 1
    missing: NDArray[Any] | None = None

    @property
    def alone(self) -> Estimate:
        """People's rate, with the interval that as many random labels would give."""
        sizes = [1] if self.sizes is None else self.sizes
        by_label = WeightedTable(self.tables, sizes).total.sum(axis=1)
        return share_of(by_label[1] / by_label.sum(), self.tables.sum() / self.effect)

    def outcomes(self) -> Iterator["LabelCounts"]:
        """The counts under each extreme way of filling in what is missing."""
        if self.missing is None or not self.missing.any():
            yield self
            return
        for label, guess in product((0, 1), repeat=2):
            tables = self.tables.astype(float)
            tables[:, label] += self.missing[:, :2]
            tables[:, label, guess] += self.missing[:, 2]
            yield LabelCounts(tables, self.sizes, self.effect)


def spanning(estimates: Sequence[Estimate | None]) -> Estimate | None:
    """One estimate for outcomes that are all still possible. None if any of them has none."""
    known = [each for each in estimates if each]
    if len(known) < len(estimates):
        return None
    values, lows, highs = zip(*known, strict=True)
    return Estimate((min(values) + max(values)) / 2, min(lows), max(highs))


def pass_table(counts: ArrayLike, passing: int) -> NDArray[np.intp]:
    """Merge levels into fail and pass. A column beyond the levels is unscored, so not passed."""
    table = np.asarray(counts)
    passes = np.arange(table.shape[1])
    sides = np.eye(2, dtype=np.intp)[((len(table) - passing <= passes) & (passes < len(table))) * 1]
    return np.asarray(sides[: len(table)].T @ table @ sides)


def raw_rate(passed: ArrayLike, groups: Groups = None) -> PassRate:
    values = np.asarray(passed, dtype=float)
    return PassRate(n=len(values), raw=share_of(values.mean(), effective_cases(values, groups)))


def corrected_rate(
    passed: ArrayLike, groups: Groups, labels: LabelCounts, *, among_them: bool, sampled: bool
) -> PassRate:
    """Correct a raw rate with the estimator that is valid for how the labels were chosen.

    `among_them`: the labelled cases are among the judged ones. `sampled`: they were drawn from
    those, with known chances.
    """
    values = np.asarray(passed, dtype=float)
    verdicts = np.array([len(values) - values.sum(), values.sum()])
    worth = effective_cases(values, groups) / len(values)
    corrected, alone = [], []
    for each in labels.outcomes():
        others = np.maximum(verdicts - each.tables.sum(axis=(0, 1)) * among_them, 0)
        estimator, estimate = _estimate(each, others * worth, sampled=sampled)
        corrected.append(estimate)
        alone.append(estimate and each.alone)
    found = spanning(corrected)
    return PassRate(
        n=len(values),
        raw=share_of(values.mean(), worth * len(values)),
        corrected=found,
        estimator=estimator,
        note=_NOTES[estimator][found is None],
        labels=round(labels.tables.sum()),
        labels_only=spanning(alone),
        disputed=0 if labels.missing is None else round(labels.missing.sum()),
    )


def _estimate(
    labels: LabelCounts, others: NDArray[np.float64], *, sampled: bool
) -> tuple[str, Estimate | None]:
    if sampled and len(labels.tables) == 1:
        return "ppi++", rates.prediction_powered(labels.tables[0] / labels.effect, others)
    if labels.sizes is None:
        return "rogan_gladen", rates.rogan_gladen(labels.tables[0] / labels.effect, others)
    if sampled or not labels.tables.any(axis=(1, 2)).all():
        return "stratified", rates.stratified(labels.tables, labels.sizes, labels.effect)
    weighted = WeightedTable(labels.tables, labels.sizes)
    return "rogan_gladen", rates.weighted_rogan_gladen(weighted, others, labels.effect)
