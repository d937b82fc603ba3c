"""The judge's raw pass rate, the rate that people would find, and its change between releases."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from judgekit.display import Block, Displayed, Text, count, percent
from judgekit.files import Record
from judgekit.measuring.agreement import Agreement, figure
from judgekit.measuring.table import (
    Frame,
    Scale,
    clusters_of,
    is_due,
    strata_by_verdict,
    strata_of,
    values,
)
from judgekit.stats import rates
from judgekit.stats.intervals import Estimate, Floats, Groups, effective_cases, share_of
from judgekit.stats.strata import WeightedTable

IF_ERRORS_CARRY_OVER = "If the judge errs here as it did on the labelled cases"
# With more of its rows skipped, a file's labels are no sample to correct a difference by.
MOST_SKIPPED = 0.05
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
        middles, lows, highs = zip(self.raw, self.corrected, strict=True)
        return Estimate(min(middles), min(lows), max(highs))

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
    middles, lows, highs = zip(*known, strict=True)
    return Estimate((min(middles) + max(middles)) / 2, min(lows), max(highs))


def pass_table(counts: ArrayLike, passing: int) -> NDArray[np.intp]:
    """Merge levels into fail and pass. A column beyond the levels is unscored, so not passed."""
    table = np.asarray(counts)
    ranks = np.arange(table.shape[1])
    passes = (ranks >= len(table) - passing) & (ranks < len(table))
    sides = np.column_stack([~passes, passes]).astype(np.intp)
    return np.asarray(sides[: len(table)].T @ table @ sides)


def raw_rate(passed: ArrayLike, groups: Groups = None) -> PassRate:
    passes = np.asarray(passed, dtype=float)
    return PassRate(n=len(passes), raw=share_of(passes.mean(), effective_cases(passes, groups)))


def corrected_rate(
    passed: ArrayLike, groups: Groups, labels: LabelCounts, *, among_them: bool, sampled: bool
) -> PassRate:
    """Correct a raw rate with the estimator that is valid for how the labels were chosen.

    `among_them`: the labelled cases are among the judged ones. `sampled`: they were drawn from
    those, with known chances.
    """
    passes = np.asarray(passed, dtype=float)
    verdicts = np.array([len(passes) - passes.sum(), passes.sum()])
    worth = effective_cases(passes, groups) / len(passes)
    corrected, alone = [], []
    for each in labels.outcomes():
        others = np.maximum(verdicts - each.tables.sum(axis=(0, 1)), 0) if among_them else verdicts
        estimator, estimate = _estimate(each, others * worth, sampled=sampled)
        corrected.append(estimate)
        alone.append(estimate and each.alone)
    found = spanning(corrected)
    return PassRate(
        n=len(passes),
        raw=share_of(passes.mean(), worth * len(passes)),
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


# The rates of a file in which only some of the judged rows have a label.


@dataclass(frozen=True)
class Difference:
    """The pass rate of `second` minus that of `first`: by the judge (`raw`), and by people.

    It is `paired` if most of the outputs that it rests on have a partner in the other release.
    `labels_only` is what as many random labels would show without the judge. `more_labels` would
    decide which is better.
    """

    first: str
    second: str
    raw: float
    paired: bool
    corrected: Estimate | None = None
    labels_only: Estimate | None = None
    more_labels: int | None = None

    @property
    def sentence(self) -> str:
        order = f"{self.second} minus {self.first}"
        if self.corrected is None:
            return (
                f"By the judge alone, {order} is {100 * self.raw:+z.1f} points of pass rate. It "
                "may err differently on each, so a correction needs labels on a random sample of "
                "both, in two groups or more and in every part of a draw."
            )
        answer = f"It is not clear whether {self.second} is better than {self.first}."
        if self.corrected.low > 0 or self.corrected.high < 0:
            direction = "better" if self.corrected.low > 0 else "worse"
            answer = f"{self.second} is {direction} than {self.first}."
        value, low, high = (f"{100 * each:+z.1f}" for each in self.corrected)
        pairs = ", compared in pairs" if self.paired else ""
        words = (
            f"{answer} In people's pass rate, {order} is {value} points ({low} to {high}){pairs}. "
            f"The judge alone says {100 * self.raw:+z.1f}."
        )
        if self.more_labels:
            words += f" Roughly {count(self.more_labels, 'more label')} may decide."
        return words

    def to_dict(self) -> dict[str, Any]:
        return {
            "between": [self.first, self.second],
            "paired": self.paired,
            "raw_difference": self.raw,
            **figure("difference", self.corrected),
            **figure("labels_only_difference", self.labels_only),
            "more_labels": self.more_labels,
        }


def table_rate(found: Agreement) -> PassRate:
    """The judge's rate on all of a file's rows, corrected by those that have a label."""
    table, due = found.table, found.table[is_due(found.table)]
    passed, groups = table.judge.isin(found.scale.passing), clusters_of(table)
    if len(due) == len(table):
        note = "That is of these rows alone. A corrected rate needs the unlabelled rows too."
        return raw_rate(passed, groups).model_copy(update={"note": note})
    drawn, good = strata_of(due, table), _passing_shares(due, found.scale)
    strata = drawn.codes if drawn else np.zeros(len(due), dtype=np.intp)
    sizes, parts = (drawn.sizes.tolist(), len(drawn.sizes)) if drawn else (None, 1)
    cells = strata, np.asarray(passed[due.index], dtype=np.intp)
    tables, missing = np.zeros((parts, 2, 2)), np.zeros((parts, 3))
    np.add.at(tables[:, 0], cells, np.nan_to_num(1 - good))
    np.add.at(tables[:, 1], cells, np.nan_to_num(good))
    np.add.at(missing, cells, np.isnan(good))
    labels = LabelCounts(tables, sizes, found.design_effect, missing)
    return corrected_rate(passed, groups, labels, among_them=True, sampled=bool(found.population))


def table_difference(found: Agreement, *, is_random: bool) -> Difference:
    """Between the two values in the table's `release`. Only labels on a sample correct it."""
    table, scale, is_drawn = found.table, found.scale, found.strata is not None
    # Raters skip the hard rows, so the labels that are left are no random sample.
    few_skipped = found.missing.get("skipped", 0) <= MOST_SKIPPED * found.due
    is_usable = table.votes.map(bool) & few_skipped & (is_random or is_drawn)
    (first, second), releases = table.release.unique(), []
    for name in (first, second):
        rows = table[table.release == name]
        rows = rows.assign(**strata_by_verdict(rows, scale)) if is_drawn else rows
        rated = rows[is_usable[rows.index]]
        release = rates.ReleaseSample(
            passed=rows.judge.isin(scale.passing),
            labelled=rows.index.get_indexer(rated.index),
            good=_passing_shares(rated, scale),
            groups=rows.cluster.tolist(),
            strata=strata_of(rated, rows),
        )
        releases.append(release)
    before, after = (float(np.mean(np.asarray(each.passed))) for each in releases)
    corrected = rates.corrected_difference(*releases)
    rests_on = table[is_usable] if corrected else table
    paired = bool(rests_on.groupby("cluster").release.transform("nunique").eq(2).mean() > 0.5)
    if corrected is None:
        return Difference(first, second, after - before, paired)
    people, alone, more_labels, _ = corrected
    return Difference(first, second, after - before, paired, people, alone, more_labels)


def _passing_shares(rows: Frame, scale: Scale) -> Floats:
    """Split rows are the hard ones, so each counts by its share of passing votes. A skip is NaN."""
    shares = []
    for label, votes in zip(values(rows.human), rows.votes, strict=True):
        passes = [level in scale.passing for level in ([label] if label else votes.values())]
        shares.append(sum(passes) / len(passes) if passes else np.nan)
    return np.array(shares)
