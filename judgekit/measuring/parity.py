"""Is the judge as good as one of the raters?"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, Literal

import numpy as np

from judgekit.copies import clusters
from judgekit.display import Block, Text, Tone, count, signed
from judgekit.golden.consensus import Consensus
from judgekit.golden.draws import Origin
from judgekit.golden.golden_set import GoldenSet
from judgekit.golden.settings import Bars
from judgekit.judging.runs import Run
from judgekit.measuring.agreement import Scale, figure
from judgekit.measuring.figures import CaseStrata
from judgekit.measuring.judged_cases import JudgedCase, case_strata, learned_cases, unrelated_cases
from judgekit.rubric import Criterion
from judgekit.stats.intervals import Estimate, labels_to_decide
from judgekit.stats.parity import rater_gap

MARGIN = 0.1  # A judge whose kappa is surely less than this behind the raters' is as good.
MOST_UNSEEN = 0.2  # The share of a draw's outputs that may lie in strata without two raters.

ParityFinding = Literal["as_good", "worse", "unknown"]
_TONES: dict[ParityFinding, Tone] = {"as_good": "plain", "worse": "warning", "unknown": "plain"}


@dataclass(frozen=True)
class Parity:
    """The judge against each rater, beside the raters against each other, on the same `n` cases.

    `gap` is the judge's kappa minus the raters'. `bar` is the kappa that a judge must beat.
    `is_partial` says that a large part of the set's draw has no case with two raters.
    """

    n: int
    bar: float
    raters_kappa: float | None = None
    judge_kappa: float | None = None
    gap: Estimate | None = None
    is_partial: bool = False

    @property
    def finding(self) -> ParityFinding:
        if self.gap is None or self.is_partial:
            return "unknown"
        if self.gap.low > -MARGIN:
            return "as_good"
        return "worse" if self.gap.high < 0 else "unknown"

    @property
    def more_cases(self) -> int | None:
        """Roughly how many more cases with two raters would end an `unknown`."""
        if self.finding != "unknown" or self.gap is None or self.is_partial:
            return None
        bars = [-MARGIN] * (self.gap.value > -MARGIN) + [0.0] * (self.gap.value < 0)
        needed = (labels_to_decide(self.gap, bar, self.n) for bar in bars)
        return min(filter(None, needed), default=None)

    @property
    def raters_miss_bar(self) -> bool:
        return self.raters_kappa is not None and round(self.raters_kappa, 9) <= self.bar

    @property
    def sentence(self) -> str:
        question, cases = "Is the judge as good as a rater?", count(self.n, "case")
        if self.gap is None:
            why = f"they gave one and the same level on the {cases} that they share"
            why = why if self.n else "no case has both a verdict and two of them"
            return f"{question} The raters cannot show it yet: {why}. Have two label more cases."
        answer = {"as_good": "It is.", "worse": "It is not.", "unknown": "It is too early to say."}
        text = (
            f"{question} {answer[self.finding]} On {cases}, the raters' kappa with each other is "
            f"{self.raters_kappa:z.2f} and the judge's with each of them is "
            f"{self.judge_kappa:z.2f}, a gap of {signed(self.gap)}."
        )
        if self.is_partial:
            return f"{text} Those cases miss a part of the draw: have two raters label more."
        if self.finding == "unknown":
            more = f"roughly {count(self.more_cases, 'more case')}" if self.more_cases else "more"
            return f"{text} To decide, have two raters label {more}."
        return text

    @property
    def warning(self) -> str | None:
        if not self.raters_miss_bar:
            return None
        return (
            f"The raters' own kappa, {self.raters_kappa:z.2f}, misses the bar of {self.bar}. The "
            "criterion is the problem: make its wording clearer and label again, before you work "
            "on the judge."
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

    def blocks(self) -> Iterator[Block]:
        yield Text(self.sentence, _TONES[self.finding])
        if self.warning:
            yield Text(self.warning, "warning")


def measure_parity(
    scale: Scale,
    bars: Bars,
    votes: Sequence[Mapping[str, str]],
    judge: Sequence[str | None],
    *,
    groups: Sequence[str] | None = None,
    drawn: CaseStrata | None = None,
) -> Parity:
    """Parity on every scored case with two votes or more. `votes` gives each rater's level."""
    rank, size = scale.ranks(bars.grade_on)
    usable = [len(each) > 1 and bool(level) for each, level in zip(votes, judge, strict=True)]
    kept, strata = drawn.among(usable) if drawn else (np.array(usable), None)
    shared = list(compress(votes, kept))
    raters = sorted(set().union(*shared))
    found = shared and rater_gap(
        [[rank[each[rater]] if rater in each else -1 for rater in raters] for each in shared],
        [rank[level] for level in compress(judge, kept) if level],
        size,
        groups=None if groups is None else list(compress(groups, kept)),
        strata=strata,
    )
    if not found:
        return Parity(len(shared), bars.min_kappa)
    seen = strata.weights.sum() / strata.sizes.sum() if strata else 1
    return Parity(len(shared), bars.min_kappa, *found, is_partial=bool(1 - seen > MOST_UNSEEN))


def set_parity(
    golden: GoldenSet,
    run: Run,
    criterion: Criterion,
    consensus: Mapping[str, Consensus],
    counted: Sequence[JudgedCase],
) -> Parity | None:
    """Parity for a calibration, or None unless two people have labelled some case.

    It rests on the `counted` cases and on the unsettled ones, as leaving those out would flatter
    the raters and the judge.
    """
    votes = {
        case: each.levels
        for case, each in consensus.items()
        if len(each.votes) > 1 and all(vote.source == "human" for vote in each.votes.values())
    }
    if not votes:
        return None
    verdicts, card = run.by_criterion[criterion.name], run.judge.criteria[criterion.name]
    levels = {row.case.id: row.judge for row in counted}
    unsettled = [golden.by_id[case] for case in votes if consensus[case].level is None]
    for case in unrelated_cases(unsettled, learned_cases(golden, card)):
        if (verdict := verdicts.get(case.id)) and verdict.texts == case.texts:
            levels[case.id] = verdict.score
    cases = [golden.by_id[case] for case in votes if case in levels]
    return measure_parity(
        Scale.of(criterion),
        golden.bars,
        [votes[case.id] for case in cases],
        [levels[case.id] for case in cases],
        groups=clusters(cases),
        drawn=case_strata(Origin.of(golden), cases),
    )
