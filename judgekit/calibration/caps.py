"""A grade that is owed to asking again, or to changing labels, is lowered to the one earned."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import NamedTuple, get_args

from judgekit.advice import step
from judgekit.calibration.retries import EarlierRuns
from judgekit.display import count, number, some
from judgekit.golden.settings import Bars
from judgekit.measuring.agreement import Scale
from judgekit.measuring.grades import USABLE_KAPPA, Grade, GradeName, Reason
from judgekit.measuring.judged_cases import JudgedCase

Grading = Callable[[Sequence[JudgedCase]], Grade]


class Cap(NamedTuple):
    grade: GradeName
    reason: Reason


def rank(name: GradeName) -> int:
    return get_args(GradeName).index(name)


def for_retrying(
    own: GradeName,
    rows: Sequence[JudgedCase],
    runs: EarlierRuns,
    grading: Grading,
    bars: Bars,
    scale: Scale,
) -> Cap | None:
    """The grade of the judge's worst earlier run on these rows, if it is lower than `own`."""
    grades = map(grading, runs.replay(rows))
    found = [(each.name, each.reasons[0].problem) for each in grades if each.reasons]
    # The history has only the kappa on exact levels.
    kappa = None if scale.merges(bars.grade_on) else runs.lowest_kappa_before_ledger(rows)
    if kappa and (value := round(kappa.value, 9)) <= bars.min_kappa:
        grade: GradeName = "unusable" if value < USABLE_KAPPA else "trends"
        found.append((grade, f"Kappa was {number(kappa)}."))
    worst = min(found, key=lambda each: rank(each[0]), default=None)
    if worst is None or rank(worst[0]) >= rank(own):
        return None
    problem = (
        "The same judge did worse on these cases before, and asking again cannot raise its grade. "
        f"In that run: {worst[1]}"
    )
    remedy = "Change the judge's guidance or its model, or add and label fresh cases."
    return Cap(worst[0], Reason(problem, remedy))


def for_relabelling(
    changed: Sequence[str], old: Sequence[JudgedCase], runs: EarlierRuns, grading: Grading
) -> Cap | None:
    """A cap if any run misses the bars on `old`, which has the changed cases' first labels."""
    grades = map(grading, chain([old], runs.replay(old)))
    missed = next((each.reasons[0] for each in grades if each.reasons), None)
    if missed is None:
        return None
    remedy = "Add and label fresh cases, before you see the judge's verdicts on them."
    if len({rater for row in old for rater in row.consensus.votes}) > 1:
        remedy = (
            f"Have a rater who is new to these cases label them blind, with {step('label')}: "
            f"{some(changed)}. Or add and label fresh cases."
        )
    problem = (
        f"It misses the bars without the later changes to {count(len(changed), 'label')}. "
        f"{missed.problem}"
    )
    return Cap("trends", Reason(problem, remedy))
