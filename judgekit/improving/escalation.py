"""The remedy for a cascade: escalate as little as its best kappa allows."""

from itertools import chain, combinations
from typing import Any

from judgekit.improving.workbench import Proposal, Remedy, Workbench
from judgekit.judging.kinds.cascade import is_unsure
from judgekit.measuring.judged_cases import JudgedCase

MARGINS = (0, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 1)
# A cascade may give up this much kappa to escalate less.
KAPPA_TOLERANCE = 0.02


def fit_escalation(bench: Workbench) -> Proposal | None:
    task, second = bench.judge.tasks(bench.rubric)[bench.criterion.name], bench.judge.second()
    assert second is not None
    cheap = bench.score(bench.judge.edited(escalate_to=None), bench.cases)
    strong = bench.score(second, bench.cases)
    candidates: list[dict[str, Any]] = [{"unsure_margin": margin} for margin in MARGINS]
    if not (task.thresholds or any(row.verdict.probabilities for row in cheap)):
        levels = list(task.criterion.levels)
        subsets = chain.from_iterable(combinations(levels, k) for k in range(len(levels) + 1))
        candidates = [{"unsure_levels": list(subset)} for subset in subsets]

    def outcome(changes: dict[str, Any]) -> tuple[float, list[JudgedCase]]:
        settings = task.settings.model_copy(update=changes)
        unsure = [is_unsure(row.verdict, settings, task.thresholds) for row in cheap]
        rows = [b if up else a for a, b, up in zip(cheap, strong, unsure, strict=True)]
        return sum(unsure) / len(unsure), rows

    share_before, before = outcome({})
    outcomes = [(*outcome(changes), changes) for changes in candidates]
    best = max(bench.merit(rows) for _, rows, _ in outcomes)
    near_best = (each for each in outcomes if bench.merit(each[1]) >= best - KAPPA_TOLERANCE)
    share, after, changes = min(near_best, key=lambda each: (each[0], -bench.merit(each[1])))
    description = f"escalating {share:.0%} of verdicts instead of {share_before:.0%}"
    return Proposal(changes, description, before, after, KAPPA_TOLERANCE * (share < share_before))


ESCALATION = Remedy(fit_escalation, applies=lambda bench: bench.judge.kind.tuning == "escalation")
