"""The judge's raw pass rate, and the rate that people would find."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from judgekit.display import count, percent
from judgekit.files import Record
from judgekit.measuring.agreement import LabelledStratum, figure
from judgekit.stats import rates
from judgekit.stats.intervals import Estimate, effective_cases, labels_to_decide, share_of
from judgekit.stats.strata import WeightedTable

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
        "No correction can be made: the labels cannot tell this judge from chance. Label more "
        "cases, failures above all, or improve the judge.",
    ),
}


class PassRate(Record):
    """The share of `n` outputs that the judge passes, and that people would.

    In `raw`, an unscored case counts as not passed. `labels_only` is what the `labels` behind the
    correction would show without the judge. The intervals allow for any outcome of the `disputed`
    cases.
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
    def sentence(self) -> str:
        passes = round(self.raw.value * self.n)
        raw = f"The judge passes {passes:,} of {self.n:,}: {percent(self.raw)}."
        if self.corrected is None:
            return f"{raw} {self.note}"
        text = f"{raw} Corrected for its errors, people would pass {percent(self.corrected)}."
        if self.labels_only and self.estimator == "rogan_gladen":
            text += (
                f" The labels alone give {percent(self.labels_only)}, but they are no sample of "
                "these outputs."
            )
        elif self.labels_only:
            labels = count(self.labels, "random label")
            text += f" Without the judge, {labels} would give {percent(self.labels_only)}."
        return f"{text} {self.note}"

    def more_labels(self, threshold: float) -> int | None:
        """Roughly how many more labels would show on which side of a threshold the rate lies.

        None if that is clear already, or if labels cannot show it in any practical number.

        Args:
            threshold: A pass rate from 0 to 1.
        """
        more = labels_to_decide(self.corrected, threshold, self.labels)
        is_sample = self.estimator != "rogan_gladen"
        return None if more and is_sample and self.labels + more > self.n else more

    def to_dict(self) -> dict[str, Any]:
        return {
            **figure("pass_rate", self.raw),
            **figure("corrected_pass_rate", self.corrected),
            **figure("labels_only_pass_rate", self.labels_only),
            "estimator": self.estimator,
        }


@dataclass(frozen=True)
class LabelCounts:
    """Labelled cases by stratum, by people's fail or pass, and by the judge's.

    Without `sizes` there is one table, whose cases all weigh the same. Counts need not be whole.
    """

    tables: NDArray[Any]
    sizes: Sequence[int] | None = None
    effect: float = 1

    @classmethod
    def by_stratum(cls, strata: Sequence[LabelledStratum], passing: int, effect: float) -> Self:
        tables = np.array([pass_table(each.counts, passing) for each in strata])
        return cls(tables, [each.outputs for each in strata], effect)

    @property
    def alone(self) -> Estimate:
        """People's rate, with the interval that as many random labels would give."""
        sizes = [1] if self.sizes is None else self.sizes
        by_label = WeightedTable(self.tables, sizes).total.sum(axis=1)
        return share_of(by_label[1] / by_label.sum(), self.tables.sum() / self.effect)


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


def raw_rate(passed: Sequence[bool], groups: Sequence[str] | None = None) -> PassRate:
    values = np.asarray(passed, dtype=float)
    return PassRate(n=len(passed), raw=share_of(values.mean(), effective_cases(values, groups)))


def corrected_rate(
    passed: Sequence[bool],
    groups: Sequence[str] | None,
    labels: LabelCounts,
    *,
    among_them: bool,
    sampled: bool,
) -> PassRate:
    """Correct a raw rate with the estimator that is valid for how the labels were chosen.

    `among_them`: the labelled cases are among the judged ones. `sampled`: they were drawn from
    those, with known chances.
    """
    verdicts = np.bincount(np.asarray(passed, dtype=np.intp), minlength=2)
    if among_them:
        verdicts = np.maximum(verdicts - labels.tables.sum(axis=(0, 1)), 0)
    others = verdicts * effective_cases(np.asarray(passed, dtype=float), groups) / len(passed)
    if sampled and len(labels.tables) == 1:
        name, found = "ppi++", rates.prediction_powered(labels.tables[0] / labels.effect, others)
    elif labels.sizes is None:
        name, found = "rogan_gladen", rates.rogan_gladen(labels.tables[0] / labels.effect, others)
    elif sampled or not labels.tables.any(axis=(1, 2)).all():
        name, found = "stratified", rates.stratified(labels.tables, labels.sizes, labels.effect)
    else:
        weighted = WeightedTable(labels.tables, labels.sizes)
        name, found = "rogan_gladen", rates.weighted_rogan_gladen(weighted, others, labels.effect)
    outcome = {
        "corrected": found,
        "estimator": name,
        "note": _NOTES[name][found is None],
        "labels": round(labels.tables.sum()),
        "labels_only": found and labels.alone,
    }
    return raw_rate(passed, groups).model_copy(update=outcome)
