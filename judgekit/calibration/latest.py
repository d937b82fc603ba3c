"""Spot-checked cases are a set's latest outputs, and its older cases must not outvote them."""

from collections.abc import Sequence

from judgekit.advice import step
from judgekit.certificates.check_results import every_check
from judgekit.display import count, percent
from judgekit.golden.golden_set import GoldenSet
from judgekit.measuring.grades import Reason
from judgekit.measuring.judged_cases import JudgedCase, measure_rows
from judgekit.rubric import Criterion


def worse_lately(
    golden: GoldenSet, criterion: Criterion, rows: Sequence[JudgedCase]
) -> Reason | None:
    """A reason if the judge clearly misses a bar on all the cases from some spot check onward.

    A check may have joined the set for its bad luck, so only a whole interval past a bar counts.
    Cases that were added after it count too, which lets fresh labels clear a sound judge.
    """
    bars, places = golden.bars, {case.id: place for place, case in enumerate(golden.cases)}
    for check in every_check(golden):
        joined = (place for case, place in places.items() if case.startswith(f"{check}/"))
        if (start := next(joined, None)) is None:
            continue
        found = measure_rows(criterion, [row for row in rows if places[row.case.id] >= start])
        agreement, let_through = found.agreement_on(bars.grade_on), found.false_pass
        if agreement and agreement.high < bars.min_agreement:
            miss = f"agrees with only {percent(agreement)} of the labels"
        elif let_through and let_through.low > bars.max_false_pass:
            miss = f"lets {percent(let_through)} of the failures through"
        else:
            continue
        return Reason(
            f"On the latest {count(found.scored, 'case')}, from the spot check of "
            f"{check.partition('/')[2]} onward, it {miss}.",
            f"Read those mistakes with {step('explore')}, and improve the judge. If they were bad "
            f"luck, labels on more of today's outputs will show it: use {step('draw')}.",
        )
    return None
