"""How well the raters agree with each other."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING

from judgekit.display import Block, Displayed, Table, Text, count, number, percent
from judgekit.golden.consensus import Consensus
from judgekit.golden.golden_set import GoldenSet
from judgekit.rubric import Criterion
from judgekit.stats.agreement import kappas
from judgekit.stats.intervals import Estimate, proportion
from judgekit.stats.raters import krippendorff_alpha

if TYPE_CHECKING:
    import pandas as pd

UNCLEAR_SHARE = 0.3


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


def rater_agreement(criterion: Criterion, cases: Mapping[str, Consensus]) -> RaterAgreement:
    shared = [standing for standing in cases.values() if len(standing.votes) > 1]
    ranks = [
        {rater: criterion.rank(label.level) for rater, label in standing.votes.items()}
        for standing in shared
    ]
    raters, levels = sorted(set().union(*ranks)), len(criterion.levels)
    by_pair: dict[tuple[str, str], tuple[list[int], list[int]]] = {}
    for votes in ranks:
        for one, other in combinations(sorted(votes), 2):
            firsts, seconds = by_pair.setdefault((one, other), ([], []))
            firsts.append(votes[one])
            seconds.append(votes[other])
    ratings = [[votes.get(rater, -1) for rater in raters] for votes in ranks]
    return RaterAgreement(
        criterion=criterion.name,
        shared=len(shared),
        unsettled=sum(standing.level is None for standing in shared),
        disagreement=proportion([standing.disputed for standing in shared]),
        pair_kappas={pair: kappas(*by_pair[pair], levels).plain for pair in sorted(by_pair)},
        alpha=krippendorff_alpha(ratings, levels) if len(raters) > 2 else None,
        by_models=all(standing.source == "model" for standing in shared),
    )


@dataclass(frozen=True, repr=False)
class Raters(Displayed):
    """How well a set's raters agree, by criterion."""

    criteria: dict[str, RaterAgreement]

    def frame(self) -> "pd.DataFrame":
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
    consensus = golden.consensus().items()
    return Raters({name: rater_agreement(golden.rubric[name], cases) for name, cases in consensus})
