"""What every remedy is given and gives back. A remedy sees the tuning cases, never the hold-out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from judgekit.calibration.folds import Fold
from judgekit.cases import Case
from judgekit.copies import cluster_names
from judgekit.golden.labels import Diagnosis
from judgekit.golden.settings import Bars
from judgekit.judging.jobs import Job
from judgekit.judging.judge import Judge
from judgekit.measuring.agreement import Agreement
from judgekit.measuring.judged_cases import JudgedCase, weights
from judgekit.rubric import Criterion, Rubric
from judgekit.stats.cut_points import Floats, Goal, Ranks
from judgekit.stats.fitting import Sample, is_better, kappa_and_pulls

Rows = Sequence[JudgedCase]


@dataclass(frozen=True)
class Workbench:
    """One criterion's tuning cases, and a way to have any judge score some of them.

    `jury` holds the other judges on offer, by the names that a judge file finds them under.
    `teaching` are the few of `cases` that a prompt may learn from, and `causes` what people
    recorded about the judge's disagreements on those. Any other call goes through `job`.
    """

    judge: Judge
    rubric: Rubric
    bars: Bars
    cases: list[Case]
    score: Callable[[Judge, list[Case]], Rows]
    jury: Mapping[str, Judge]
    teaching: list[Case]
    causes: Mapping[str, Diagnosis]
    drafter: Judge | None
    job: Job

    @property
    def criterion(self) -> Criterion:
        return next(iter(self.rubric.criteria.values()))

    @property
    def goal(self) -> Goal:
        criterion, bars = self.criterion, self.bars
        line = criterion.rank(criterion.passing[0]) if criterion.passing else 0
        return Goal(
            levels=len(criterion.levels),
            line=line,
            by_decision=bool(line) and bars.grade_on == "pass",
            max_false_pass=bars.max_false_pass,
            min_kappa=bars.min_kappa,
            is_pair=self.rubric.mode.compares,
        )

    def merit(self, rows: Rows) -> float:
        """The kappa that the bars go by. An unscored case is a miss, so declining gains nothing."""
        return kappa_and_pulls(sample_of(rows), judge_ranks(rows), self.goal)[0] if rows else 0

    def is_better(self, before: Rows, after: Rows, tolerance: float = 0) -> bool:
        if tolerance or not before:
            return self.merit(after) > self.merit(before) - tolerance
        return is_better(sample_of(before), judge_ranks(before), judge_ranks(after), self.goal)


class Candidate(NamedTuple):
    """One way to fit a judge, with its figures on cases that its fits did not see.

    `trade` has the shares of failures let through and of good cases failed, as the cut moves.
    """

    title: str
    agreement: Agreement
    trade: tuple[Floats, Floats] | None


@dataclass(frozen=True)
class Proposal:
    """New settings for a criterion, and the same tuning cases before and after.

    Without `settings`, the remedy found the judge best left as it is.
    """

    settings: dict[str, Any]
    description: str
    before: Rows
    after: Rows
    # How much kappa may fall with the proposal still counting as a help.
    tolerance: float = 0
    # For a fit: all that was tried, and the fits under which `after` was scored.
    candidates: Mapping[str, Candidate] = field(default_factory=dict)
    folds: Sequence[Fold] = ()
    # For a change to the prompt: whether `after` leaves out the cases that it learned from,
    # whether its gain could be luck, and any text that was drafted.
    is_unseen: bool = False
    is_too_slight: bool = False
    draft: str | None = None


class Remedy(NamedTuple):
    """One way to improve a judge. `spends` gives the cases that stop counting if it is kept."""

    propose: Callable[[Workbench], Proposal | None]
    applies: Callable[[Workbench], bool] = lambda bench: True
    spends: Callable[[Workbench], list[Case]] = lambda bench: bench.cases


def sample_of(rows: Rows, signals: Mapping[str, Floats] | None = None) -> Sample:
    """The rows' labels, with the draw's weights. Copies of a text share a group."""
    groups = np.unique(cluster_names([row.case for row in rows]), return_inverse=True)[1]
    human = np.array([row.criterion.rank(row.human) for row in rows])
    return Sample(signals or {}, human, np.array(weights(rows), dtype=float), groups)


def judge_ranks(rows: Rows) -> Ranks:
    return np.array([row.criterion.rank(row.judge) if row.judge else -1 for row in rows])
