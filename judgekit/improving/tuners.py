"""The three things that can be tuned. Each sees the tuning cases and never the hold-out."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain, combinations, zip_longest
from typing import Any

import numpy as np

from judgekit.cases import Case
from judgekit.display import count
from judgekit.judging.judge import Judge
from judgekit.judging.kinds.cascade import is_unsure
from judgekit.measuring.judged_cases import JudgedCase, fit_rows, ranks, unrelated, weights
from judgekit.rubric import MAX_LEVELS, Rubric
from judgekit.stats.agreement import kappa

EXAMPLE_COUNTS = (2, 4, 8)
MARGINS = (0, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 1)
# A cascade may give up this much kappa to escalate less.
KAPPA_TOLERANCE = 0.02

Rows = Sequence[JudgedCase]


@dataclass(frozen=True)
class Workbench:
    """One criterion's tuning cases, and a way to have any judge score some of them."""

    judge: Judge
    rubric: Rubric
    cases: list[Case]
    score: Callable[[Judge, list[Case]], Rows]

    @property
    def criterion(self) -> str:
        return next(iter(self.rubric.criteria))


@dataclass(frozen=True)
class Proposal:
    """New settings for a criterion, and the same tuning cases before and after."""

    settings: dict[str, Any]
    description: str
    before: Rows
    after: Rows
    # How much kappa may fall with the proposal still counting as a help.
    tolerance: float = 0

    def helps(self, before: Rows, after: Rows) -> bool:
        return _merit(after) > _merit(before) - self.tolerance


def fit_thresholds(bench: Workbench) -> Proposal | None:
    before = [row for row in bench.score(bench.judge, bench.cases) if row.judge is not None]
    if (fit := fit_rows(before)) is None:
        return None
    thresholds, unseen = fit
    settings = {"thresholds": list(thresholds), "out_of_fold": True}
    return Proposal(settings, f"thresholds at {' and '.join(map(str, thresholds))}", before, unseen)


def fit_escalation(bench: Workbench) -> Proposal | None:
    task, second = bench.judge.tasks(bench.rubric)[bench.criterion], bench.judge.second()
    assert second is not None
    cheap = bench.score(bench.judge.edited(escalate_to=None), bench.cases)
    strong = bench.score(second, bench.cases)
    candidates: list[dict[str, Any]] = [{"unsure_margin": margin} for margin in MARGINS]
    if not task.thresholds:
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
    best = max(_merit(rows) for _, rows, _ in outcomes)
    near_best = (each for each in outcomes if _merit(each[1]) >= best - KAPPA_TOLERANCE)
    share, after, changes = min(near_best, key=lambda each: (each[0], -_merit(each[1])))
    description = f"escalating {share:.0%} of verdicts instead of {share_before:.0%}"
    return Proposal(changes, description, before, after, KAPPA_TOLERANCE * (share < share_before))


def try_examples(bench: Workbench) -> Proposal | None:
    rows = bench.score(bench.judge, bench.cases)
    mistakes = _teaching_order(rows)
    # Half of the mistakes stay out of the prompt, or no gain could ever show.
    pool = mistakes[: min(max(EXAMPLE_COUNTS), len(rows) // 4, len(mistakes) // 2)]
    # A judge is never tested on a case whose answer, or whose group, is in its prompt.
    before = unrelated(rows, [row.case for row in pool])
    if not pool or not before:
        return None
    present = bench.judge.settings.for_criterion(bench.criterion).examples
    proposals = []
    for size in sorted({min(size, len(pool)) for size in EXAMPLE_COUNTS}):
        examples = [each.model_dump(exclude_none=True) for each in present]
        settings: dict[str, Any] = {"examples": examples + [_example(row) for row in pool[:size]]}
        candidate = bench.judge.edited(criterion=bench.criterion, **settings)
        after = bench.score(candidate, [row.case for row in before])
        proposals.append(Proposal(settings, count(size, "worked example"), before, after))
    return max(proposals, key=lambda proposal: _merit(proposal.after))


def _teaching_order(rows: Rows) -> list[JudgedCase]:
    """Disagreements, in turn from each kind, commonest kind first; short ones with notes first."""
    kinds: dict[tuple[object, ...], list[JudgedCase]] = defaultdict(list)
    for row in sorted(
        rows, key=lambda row: (not _note(row), len("".join(row.case.texts.values())))
    ):
        if row.judge not in (None, row.human):
            kinds[row.human, row.judge, row.case.failure].append(row)
    turns = zip_longest(*sorted(kinds.values(), key=len, reverse=True))
    return [row for turn in turns for row in turn if row]


def _note(row: JudgedCase) -> str:
    decision, votes = row.consensus.decision, row.consensus.votes.values()
    notes = (label.note for label in votes if label.level == row.human and label.note)
    return next(notes, decision.reason if decision else "")


def _example(row: JudgedCase) -> dict[str, str]:
    return row.case.texts | {"level": row.human} | ({"note": _note(row)} if _note(row) else {})


def _merit(rows: Rows) -> float:
    """Kappa, less the share of unscored cases, so that declining the hard ones gains nothing."""
    scored = [row for row in rows if row.judge is not None]
    table = np.zeros((MAX_LEVELS, MAX_LEVELS))
    if scored:
        np.add.at(table, ranks(scored), weights(scored))
    return (kappa(table) or 0) - (len(rows) - len(scored)) / max(len(rows), 1)
