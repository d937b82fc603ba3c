"""How well the raters agree with each other, and whether the judge is as good as one of them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from judgekit.display import Block, Displayed, Table, Text, count, number, percent, signed
from judgekit.golden.golden_set import GoldenSet
from judgekit.golden.settings import Bars
from judgekit.measuring.agreement import figure
from judgekit.measuring.table import (
    Frame,
    Scale,
    clusters_of,
    in_sample,
    is_due,
    make_table,
    pools,
    strata_of,
)
from judgekit.reasons import Reason, raters_miss_bar
from judgekit.stats.agreement import Ratings
from judgekit.stats.intervals import Estimate, labels_to_decide, proportion
from judgekit.stats.raters import krippendorff_alpha, rater_gap

UNCLEAR_SHARE = 0.3
MARGIN = 0.1  # A judge whose kappa is surely less than this behind the raters' is as good.
MOST_UNSEEN = 0.2  # The share of a draw's outputs that may lie in strata without two raters.

ParityFinding = Literal["as_good", "worse", "unknown"]


@dataclass(frozen=True)
class RaterAgreement:
    """The raters of one criterion, on the cases that two or more of them labelled."""

    criterion: str
    shared: int
    unsettled: int
    disagreement: Estimate | None
    pair_kappas: dict[tuple[str, str], Estimate | None]
    alpha: Estimate | None
    # Whether a model gave all the shared labels, so that they say nothing of people.
    by_models: bool = False

    @property
    def unclear(self) -> bool:
        return self.disagreement is not None and self.disagreement.value >= UNCLEAR_SHARE

    @property
    def warning(self) -> str | None:
        if not self.unclear:
            return None
        return (
            f"The raters disagree on {percent(self.disagreement)} of cases, so {self.criterion} "
            "is unclear. Rewrite its definition and label again."
        )

    @property
    def summary(self) -> str:
        if not self.shared:
            return "no case has two raters"
        figure = f"Krippendorff's alpha {number(self.alpha)}, where a near miss earns no credit"
        if len(self.pair_kappas) == 1:
            figure = f"kappa {number(*self.pair_kappas.values())}"
        return f"{figure}, between a model's passes and not people" if self.by_models else figure


def rater_agreement(table: Frame, scale: Scale) -> RaterAgreement:
    """By exact levels, and without weights."""
    shared = table[table.votes.map(len) > 1]
    rank, size = scale.ranks("levels")
    raters, votes = _votes(shared.votes.tolist(), rank)
    pair_kappas = {}
    for (first, one), (second, other) in combinations(zip(raters, votes.T, strict=True), 2):
        if (both := (one >= 0) & (other >= 0)).any():
            pair_kappas[first, second] = Ratings(one[both], other[both], size).kappa()
    return RaterAgreement(
        criterion=next(iter(table.criterion), ""),
        shared=len(shared),
        unsettled=int((shared.status == "disputed").sum()),
        disagreement=proportion([len(set(each.values())) > 1 for each in shared.votes]),
        pair_kappas=pair_kappas,
        alpha=krippendorff_alpha(votes, size) if len(raters) > 2 else None,
        by_models=bool((shared.source == "model").all()),
    )


@dataclass(frozen=True, repr=False)
class Raters(Displayed):
    """How well a set's raters agree, by criterion."""

    criteria: dict[str, RaterAgreement]

    def frame(self) -> Frame:
        """One row per criterion and pair of raters."""
        import pandas as pd

        rows = [
            (name, *pair, *(kappa or (None, None, None)))
            for name, agreement in self.criteria.items()
            for pair, kappa in agreement.pair_kappas.items()
        ]
        return pd.DataFrame(rows, columns=["criterion", "rater", "other", "kappa", "low", "high"])

    def blocks(self) -> Iterator[Block]:
        compared = [each for each in self.criteria.values() if each.shared]
        if not compared:
            yield Text("No case has two raters yet. Ask a colleague to label 20 or more of them.")
            return
        yield Table(
            ("Criterion", "Shared", "Raters disagree on", "Agreement beyond chance", "Unsettled"),
            [
                (
                    each.criterion,
                    count(each.shared, "case"),
                    percent(each.disagreement),
                    each.summary,
                    each.unsettled,
                )
                for each in compared
            ],
        )
        if by_pair := [
            (each.criterion, " and ".join(pair), number(kappa))
            for each in compared
            if len(each.pair_kappas) > 1
            for pair, kappa in each.pair_kappas.items()
        ]:
            yield Table(("Criterion", "Raters", "Kappa"), by_pair)
        yield from (Text(each.warning, "warning") for each in compared if each.warning)


def compare_raters(golden: GoldenSet) -> Raters:
    """Agreement between the raters of a set, per criterion.

    Args:
        golden: The set. Only its cases with two raters or more count.
    """
    found = {}
    for name, cases in golden.consensus().items():
        scale = Scale.of(golden.rubric[name])
        columns = {
            "criterion": name,
            "votes": [each.levels for each in cases.values()],
            "source": [each.source for each in cases.values()],
            "status": ["counted" if each.level else "disputed" for each in cases.values()],
        }
        found[name] = rater_agreement(make_table(scale, columns), scale)
    return Raters(found)


@dataclass(frozen=True)
class Parity:
    """The judge against each rater, beside the raters against each other, on the same `n` cases.

    `gap` is the judge's kappa minus the raters'. `bar` is the kappa that a judge must beat.
    `is_partial` says that a large part of the set's draw has no case with two raters.
    `others` counts the outputs that two raters could still label.
    """

    n: int
    bar: float
    raters_kappa: float | None = None
    judge_kappa: float | None = None
    gap: Estimate | None = None
    is_partial: bool = False
    others: int = 0

    @property
    def finding(self) -> ParityFinding:
        if self.gap is None or self.is_partial:
            return "unknown"
        if self.gap.low > -MARGIN:
            return "as_good"
        return "worse" if self.gap.high < 0 else "unknown"

    @property
    def more_cases(self) -> int | None:
        """Roughly how many more cases with two raters would end an `unknown`, if there are any."""
        if self.finding != "unknown" or self.gap is None or self.is_partial:
            return None
        # The interval has to clear the margin from above, or zero from below.
        value = self.gap.value
        bars = [bar for bar, is_past in ((-MARGIN, value > -MARGIN), (0, value < 0)) if is_past]
        needed = (labels_to_decide(self.gap, bar, self.n) for bar in bars)
        return min((more for more in needed if more and more <= self.others), default=None)

    @property
    def raters_miss_bar(self) -> bool:
        return self.raters_kappa is not None and round(self.raters_kappa, 9) <= self.bar

    @property
    def reason(self) -> Reason | None:
        """Why the criterion, and not the judge, is what needs work."""
        if self.raters_kappa is None or not self.raters_miss_bar:
            return None
        return raters_miss_bar(kappa=self.raters_kappa, bar=self.bar)

    @property
    def sentence(self) -> str:
        question, cases = "Is the judge as good as a rater?", count(self.n, "case")
        if self.gap is None:
            why = f"they gave one and the same level on the {cases} that they share"
            why = why if self.n else "no case has both a verdict and two of them"
            return f"{question} The raters cannot show it: {why}."
        answer = {"as_good": "It is.", "worse": "It is not.", "unknown": "That is not clear."}
        partial = " Those cases miss a part of the draw." if self.is_partial else ""
        return (
            f"{question} {answer[self.finding]} On {cases}, the raters' kappa with each other is "
            f"{self.raters_kappa:z.2f} and the judge's with each of them is "
            f"{self.judge_kappa:z.2f}, a gap of {signed(self.gap)}.{partial}"
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            "n": self.n,
            "raters_kappa": self.raters_kappa,
            "judge_kappa": self.judge_kappa,
            **figure("gap", self.gap),
            "finding": self.finding,
            "more_cases": self.more_cases,
            "raters_miss_bar": self.raters_miss_bar,
        }


def parity(table: Frame, scale: Scale, bars: Bars) -> Parity | None:
    """On every scored case that two people labelled. None if two people share no case.

    Disputed cases count too, as leaving them out would flatter the raters and the judge.
    """
    shared = (table.votes.map(len) > 1) & (table.source != "model")
    if not shared.any():
        return None
    rows = table[shared & is_due(table) & in_sample(table) & table.judge.notna()]
    rank, size = scale.ranks(bars.grade_on)
    groups, drawn = clusters_of(rows), strata_of(rows, table)
    votes, judge = _votes(rows.votes.tolist(), rank)[1], [rank[level] for level in rows.judge]
    if rows.empty or not (gap := rater_gap(votes, judge, size, groups=groups, strata=drawn)):
        return Parity(len(rows), bars.min_kappa)
    outputs = max(len(table), sum(pool.outputs for pool in pools(table).values()))
    return Parity(
        n=len(rows),
        bar=bars.min_kappa,
        raters_kappa=gap.raters,
        judge_kappa=gap.judge,
        gap=gap.gap,
        is_partial=bool(drawn and 1 - drawn.weights.sum() / drawn.sizes.sum() > MOST_UNSEEN),
        others=outputs - len(rows),
    )


def _votes(
    votes: Sequence[Mapping[str, str]], rank: Mapping[str, int]
) -> tuple[list[str], NDArray[np.intp]]:
    """The raters, and a table of cases by raters, with -1 where one gave no label."""
    raters = sorted(set().union(*votes))
    ranks = [[rank[each[rater]] if rater in each else -1 for rater in raters] for each in votes]
    return raters, np.array(ranks, dtype=np.intp).reshape(len(votes), len(raters))
