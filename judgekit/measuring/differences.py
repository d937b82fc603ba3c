"""Is one release better than another, once the judge's errors are allowed for?"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from judgekit.advice import option
from judgekit.display import count
from judgekit.errors import InputError
from judgekit.measuring.agreement import figure
from judgekit.measuring.score_table import strata_by_verdict
from judgekit.measuring.table import Frame, Scale, is_due, strata_of
from judgekit.stats.differences import Release, corrected_difference
from judgekit.stats.intervals import Estimate

MOST_SKIPPED = 0.05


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

    @classmethod
    def between(cls, names: tuple[str, str], first: Release, second: Release) -> Self:
        raw = float(np.mean(np.asarray(second.passed)) - np.mean(np.asarray(first.passed)))
        found = corrected_difference(first, second)
        old, new = (_groups(each, labelled=found is not None) for each in (first, second))
        shared = set(old) & set(new)
        paired = sum(group in shared for group in (*old, *new)) > (len(old) + len(new)) / 2
        return cls(*names, raw, paired, *(found or ()))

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
        advice = (
            f" Roughly {count(self.more_labels, 'more label')} may decide."
            if self.more_labels
            else ""
        )
        return (
            f"{answer} In people's pass rate, {order} is {_points(self.corrected)}"
            f"{', compared in pairs' * self.paired}. The judge alone says {100 * self.raw:+z.1f}."
            f"{advice}"
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            "between": [self.first, self.second],
            "paired": self.paired,
            "raw_difference": self.raw,
            **figure("difference", self.corrected),
            **figure("labels_only_difference", self.labels_only),
            "more_labels": self.more_labels,
        }


def difference(
    table: Frame, scale: Scale, releases: Mapping[str, list[int]], *, is_random: bool
) -> Difference:
    """Between two releases' rows. Labels correct it only if they are random, or were drawn."""
    if not scale.passing:
        raise InputError(
            f"{option('between')} compares pass rates. Name the lowest level that passes, with "
            f"{option('pass_level')}."
        )
    # Raters skip the hard rows, so the labels that are left are no random sample.
    few_skipped = bool((table.status == "skipped").sum() <= MOST_SKIPPED * is_due(table).sum())
    is_drawn = bool(table.stratum.notna().any())

    def release(places: list[int]) -> Release:
        rows = table.iloc[places]
        rows = rows.assign(**strata_by_verdict(rows, scale)) if is_drawn else rows
        labelled = np.flatnonzero(rows.votes.map(bool) & (is_random or is_drawn) & few_skipped)
        passed, rated = rows.judge.isin(scale.passing), rows.iloc[labelled]
        good, groups = passing_shares(rated, scale), rows.cluster.tolist()
        return Release(passed, labelled, good, groups, strata_of(rated, rows))

    first, second = releases
    return Difference.between((first, second), *map(release, releases.values()))


def passing_shares(rows: Frame, scale: Scale) -> list[float]:
    """Split rows are the hard ones, so each counts in a rate by its share of passing votes."""
    labels = zip(rows.human, rows.votes, strict=True)
    counted = (
        [label] if label in scale.levels else list(votes.values()) for label, votes in labels
    )
    return [sum(level in scale.passing for level in each) / len(each) for each in counted]


def _groups(release: Release, *, labelled: bool) -> Sequence[Hashable]:
    groups = release.groups or ()
    return [groups[row] for row in np.asarray(release.labelled)] if groups and labelled else groups


def _points(estimate: Estimate) -> str:
    value, low, high = (f"{100 * each:+z.1f}" for each in estimate)
    return f"{value} points ({low} to {high})"
