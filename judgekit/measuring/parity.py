"""Is the judge as good as one of the raters?"""

from collections.abc import Mapping, Sequence
from itertools import compress

import numpy as np

from judgekit.copies import clusters
from judgekit.golden.consensus import Consensus
from judgekit.golden.draws import Origin
from judgekit.golden.golden_set import GoldenSet
from judgekit.golden.settings import Bars
from judgekit.judging.runs import Run
from judgekit.measuring.agreement import Scale
from judgekit.measuring.figures import CaseStrata
from judgekit.measuring.judged_cases import JudgedCase, case_strata, learned_cases, unrelated_cases
from judgekit.measuring.raters import MOST_UNSEEN
from judgekit.measuring.raters import Parity as Parity
from judgekit.rubric import Criterion
from judgekit.stats.raters import rater_gap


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
