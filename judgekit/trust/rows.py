"""Joining a run to a set's settled labels, by case id."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from judgekit.cases import Case
from judgekit.errors import InputError
from judgekit.golden.golden_set import GoldenSet
from judgekit.golden.settling import Consensus
from judgekit.judging.runs import Run, TaskCard
from judgekit.judging.verdicts import Verdict
from judgekit.rubric import PAIR_LEVELS, Criterion
from judgekit.stats.comparison import kappa_difference
from judgekit.stats.intervals import Estimate
from judgekit.stats.thresholds import fit_thresholds, out_of_fold
from judgekit.trust.agreement import Agreement, Scale, measure

Direction = Literal["agrees", "lenient", "harsh", "differs", "unscored"]


@dataclass(frozen=True, slots=True)
class Row:
    """One case on one criterion. `judge` is the verdict's score, or its out-of-fold level."""

    case: Case
    criterion: Criterion
    consensus: Consensus
    verdict: Verdict
    human: str
    judge: str | None

    @property
    def gap(self) -> int:
        """The judge's level minus people's."""
        return self.criterion.rank(self.judge or self.human) - self.criterion.rank(self.human)

    @property
    def direction(self) -> Direction:
        if self.judge is None:
            return "unscored"
        if self.judge == self.human:
            return "agrees"
        if self.criterion.levels == PAIR_LEVELS:
            return "differs"
        return "lenient" if self.gap > 0 else "harsh"


def join(
    golden: GoldenSet, run: Run, criterion: Criterion, consensus: Mapping[str, Consensus]
) -> list[Row]:
    """A row for each case that has both a settled label and a verdict."""
    if run.judge.criteria[criterion.name].parts["criterion"] != criterion.digest:
        raise InputError(f"{criterion.name} was edited after these verdicts. Run the judge again.")
    verdicts, rows = run.by_criterion[criterion.name], []
    for case_id, standing in consensus.items():
        case, verdict = golden.by_id[case_id], verdicts.get(case_id)
        if verdict is None or standing.level is None:
            continue
        if verdict.texts != case.texts:
            raise InputError(f"Case {case_id!r} was edited after its verdict. Run the judge again.")
        rows.append(Row(case, criterion, standing, verdict, standing.level, verdict.score))
    return rows


def untuned(golden: GoldenSet, rows: Sequence[Row], card: TaskCard) -> list[Row]:
    """The rows that the judge did not learn from, nor from another case of their group."""
    spent = {golden.by_id[case].cluster for case in card.tuned_on if case in golden.by_id}
    return [row for row in rows if row.case.cluster not in spent]


def cross_validated(rows: Sequence[Row], card: TaskCard) -> list[Row] | None:
    """The rows with out-of-fold levels for the tuning cases, if the thresholds are their fit."""
    tuned_on = set(card.tuned_on)
    fitted = [row for row in rows if row.case.id in tuned_on and row.judge is not None]
    fit = fit_rows(fitted)
    if fit is None or fit[0] != card.thresholds:
        return None
    levels = {row.case.id: row.judge for row in fit[1]}
    return [replace(row, judge=levels.get(row.case.id, row.judge)) for row in rows]


def fit_rows(rows: Sequence[Row]) -> tuple[tuple[float, ...], list[Row]] | None:
    """Thresholds fitted on all the rows, and each row as judged without its own group."""
    probabilities = [row.verdict.probability for row in rows if row.verdict.probability is not None]
    groups = [row.case.cluster for row in rows]
    if len(probabilities) < len(rows) or len(set(groups)) < 2:
        return None
    levels, human = list(rows[0].criterion.levels), ranks(rows)[0]
    folded = out_of_fold(probabilities, human, len(levels), groups=groups)
    unseen = [replace(row, judge=levels[rank]) for row, rank in zip(rows, folded, strict=True)]
    return tuple(fit_thresholds(probabilities, human, len(levels))), unseen


def ranks(rows: Sequence[Row]) -> tuple[list[int], list[int]]:
    """People's and the judge's levels as numbers, for rows that are all scored."""
    human = [row.criterion.rank(row.human) for row in rows]
    return human, [rank + row.gap for rank, row in zip(human, rows, strict=True)]


def clusters(cases: Sequence[Case]) -> list[str] | None:
    return [case.cluster for case in cases] if any(case.group for case in cases) else None


def measure_rows(criterion: Criterion, rows: Sequence[Row]) -> Agreement:
    cases = [row.case for row in rows]
    return measure(
        Scale(tuple(criterion.levels), criterion.passing, criterion.levels != PAIR_LEVELS),
        [row.human for row in rows],
        [row.judge for row in rows],
        groups=clusters(cases),
        tags=[case.tags for case in cases],
        failures=[case.failure for case in cases],
    )


def kappa_gain(before: Sequence[Row], after: Sequence[Row]) -> Estimate | None:
    """The paired change in kappa, on the cases that are scored in both."""
    later = {row.case.id: row for row in after if row.judge is not None}
    earlier = [row for row in before if row.judge is not None and row.case.id in later]
    if not earlier:
        return None
    (human, first), (_, second) = ranks(earlier), ranks([later[row.case.id] for row in earlier])
    levels, groups = len(earlier[0].criterion.levels), clusters([row.case for row in earlier])
    return kappa_difference(human, first, second, levels, groups=groups)
