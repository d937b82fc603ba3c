"""Is one release better than another, once the judge's errors are allowed for?"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from judgekit.display import count
from judgekit.measuring.agreement import figure
from judgekit.measuring.pass_rates import spanning
from judgekit.stats.differences import Release, corrected_difference
from judgekit.stats.intervals import Estimate


@dataclass(frozen=True)
class Difference:
    """The pass rate of `second` minus that of `first`: by the judge (`raw`), and by people.

    It is `paired` if most of the outputs that it rests on have a partner in the other release.
    `labels_only` is what as many random labels would show without the judge. `more_labels` would
    decide which is better. With `is_disputed`, the intervals span the outcomes of open disputes.
    """

    first: str
    second: str
    raw: float
    paired: bool
    corrected: Estimate | None = None
    labels_only: Estimate | None = None
    more_labels: int | None = None
    is_disputed: bool = False

    @classmethod
    def between(cls, names: tuple[str, str], first: Release, second: Release) -> Self:
        raw = float(np.mean(np.asarray(second.passed)) - np.mean(np.asarray(first.passed)))
        found = corrected_difference(first, second)
        old, new = (_groups(each, labelled=found is not None) for each in (first, second))
        shared = set(old) & set(new)
        paired = sum(group in shared for group in (*old, *new)) > (len(old) + len(new)) / 2
        return cls(*names, raw, paired, *(found or ()))

    def spanning(self, other: Self) -> Self:
        """With the same labels, but their disputes settled the other way."""
        if other == self:
            return self
        return replace(
            self,
            corrected=spanning([self.corrected, other.corrected]),
            labels_only=spanning([self.labels_only, other.labels_only]),
            more_labels=None,
            is_disputed=True,
        )

    @property
    def sentence(self) -> str:
        order = f"{self.second} minus {self.first}"
        if self.corrected is None or self.labels_only is None:
            return (
                f"By the judge alone, {order} is {100 * self.raw:+z.1f} points of pass rate. It "
                "may err differently on each, so a correction needs labels on a random sample of "
                "both, in two groups or more and in every part of a draw."
            )
        answer, advice = f"It is not clear whether {self.second} is better than {self.first}.", ""
        if self.corrected.low > 0 or self.corrected.high < 0:
            direction = "better" if self.corrected.low > 0 else "worse"
            answer = f"{self.second} is {direction} than {self.first}."
        elif self.is_disputed:
            advice = " The interval allows for any outcome of the raters' disagreements."
        elif self.more_labels:
            advice = f" Roughly {count(self.more_labels, 'more label')}, over both, may decide."
        else:
            advice = (
                " For a difference of this size, even labels on all these outputs would hardly "
                "decide. Compare more outputs, or go by the interval."
            )
        return (
            f"{answer} In people's pass rate, {order} is {points(self.corrected)}"
            f"{', compared in pairs' * self.paired}. The judge alone says {100 * self.raw:+z.1f}, "
            f"and as many random labels alone would give {points(self.labels_only)}.{advice}"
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


def _groups(release: Release, *, labelled: bool) -> Sequence[Hashable]:
    groups = release.groups or ()
    return [groups[row] for row in np.asarray(release.labelled)] if groups and labelled else groups


def points(estimate: Estimate) -> str:
    value, low, high = (f"{100 * each:+z.1f}" for each in estimate)
    return f"{value} points ({low} to {high})"
