"""Joining a run to a set's settled labels, by case id."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from judgekit import copies
from judgekit.cases import Case
from judgekit.errors import InputError
from judgekit.golden.consensus import Consensus
from judgekit.golden.draws import Origin
from judgekit.golden.golden_set import GoldenSet
from judgekit.judging.runs import Run, TaskCard
from judgekit.judging.verdicts import Verdict
from judgekit.measuring.agreement import Agreement, Basis, LabelledStratum, Scale
from judgekit.measuring.figures import CaseStrata, measure
from judgekit.rubric import Criterion
from judgekit.stats.comparison import kappa_difference
from judgekit.stats.intervals import Estimate
from judgekit.stats.strata import Strata
from judgekit.stats.thresholds import fit_thresholds, out_of_fold

Direction = Literal["agrees", "lenient", "harsh", "differs", "unscored"]


@dataclass(frozen=True, slots=True)
class JudgedCase:
    """One case on one criterion. `judge` is the verdict's score, or its out-of-fold level."""

    case: Case
    criterion: Criterion
    consensus: Consensus
    verdict: Verdict
    human: str
    judge: str | None
    origin: Origin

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
        if not self.criterion.ordered:
            return "differs"
        return "lenient" if self.gap > 0 else "harsh"


def join(
    golden: GoldenSet, run: Run, criterion: Criterion, consensus: Mapping[str, Consensus]
) -> list[JudgedCase]:
    """A row for each case that has both a settled label and a verdict."""
    if run.judge.criteria[criterion.name].parts["criterion"] != criterion.digest:
        raise InputError(f"{criterion.name} was edited after these verdicts. Run the judge again.")
    verdicts, rows, origin = run.by_criterion[criterion.name], [], Origin.of(golden)
    for case_id, standing in consensus.items():
        case, verdict = golden.by_id[case_id], verdicts.get(case_id)
        if verdict is None or standing.level is None:
            continue
        if verdict.texts != case.texts:
            raise InputError(f"Case {case_id!r} was edited after its verdict. Run the judge again.")
        rows.append(
            JudgedCase(case, criterion, standing, verdict, standing.level, verdict.score, origin)
        )
    return rows


def untuned(golden: GoldenSet, rows: Sequence[JudgedCase], card: TaskCard) -> list[JudgedCase]:
    """The rows that the judge did not learn from, nor from their group or a copy."""
    return unrelated(rows, [golden.by_id[case] for case in card.tuned_on if case in golden.by_id])


def unrelated(rows: Sequence[JudgedCase], seen: Sequence[Case]) -> list[JudgedCase]:
    """The rows that share neither a group nor a text with any of the cases seen."""
    if not seen:
        return list(rows)
    names = _cluster_names([*seen, *(row.case for row in rows)])
    spent = set(names[: len(seen)])
    return [row for row, name in zip(rows, names[len(seen) :], strict=True) if name not in spent]


def cross_validated(rows: Sequence[JudgedCase], card: TaskCard) -> list[JudgedCase] | None:
    """The rows with out-of-fold levels for the tuning cases, if the thresholds are their fit."""
    tuned_on = set(card.tuned_on)
    fitted = [row for row in rows if row.case.id in tuned_on and row.judge is not None]
    fit = fit_rows(fitted)
    if fit is None or fit[0] != card.thresholds:
        return None
    levels = {row.case.id: row.judge for row in fit[1]}
    counted = tuned_on | {row.case.id for row in unrelated(rows, [row.case for row in fitted])}
    return [
        replace(row, judge=levels.get(row.case.id, row.judge))
        for row in rows
        if row.case.id in counted
    ]


def fit_rows(rows: Sequence[JudgedCase]) -> tuple[tuple[float, ...], list[JudgedCase]] | None:
    """Thresholds fitted on all the rows, and each row as judged without its own group."""
    probabilities = [row.verdict.probability for row in rows if row.verdict.probability is not None]
    groups = _cluster_names([row.case for row in rows])
    if len(probabilities) < len(rows) or len(set(groups)) < 2:
        return None
    levels, human, weighed = list(rows[0].criterion.levels), ranks(rows)[0], weights(rows)
    folded = out_of_fold(probabilities, human, len(levels), groups=groups, weights=weighed)
    unseen = [replace(row, judge=levels[rank]) for row, rank in zip(rows, folded, strict=True)]
    return tuple(fit_thresholds(probabilities, human, len(levels), weighed)), unseen


def weights(rows: Sequence[JudgedCase]) -> list[float]:
    """How many outputs each row stands for. One from outside the set's draws stands for none."""
    if not (rows and rows[0].origin.draws):
        return [1] * len(rows)
    drawn, strata = _drawn(rows)
    by_case = dict(zip((row.case.id for row in drawn), strata.weights.tolist(), strict=True))
    return [by_case.get(row.case.id, 0) for row in rows]


def ranks(rows: Sequence[JudgedCase]) -> tuple[list[int], list[int]]:
    """People's and the judge's levels as numbers, for rows that are all scored."""
    human = [row.criterion.rank(row.human) for row in rows]
    return human, [rank + row.gap for rank, row in zip(human, rows, strict=True)]


def clusters(cases: Sequence[Case]) -> list[str] | None:
    return copies.clusters(cases, [case.cluster for case in cases])


def measure_rows(criterion: Criterion, rows: Sequence[JudgedCase]) -> Agreement:
    cases, origin = [row.case for row in rows], rows[0].origin if rows else Origin([])
    strata = [
        LabelledStratum(name=s.name, outputs=s.outputs, outputs_hash=draw.outputs_hash, counts=[])
        for draw, s in origin.strata
    ]
    return measure(
        Scale.of(criterion),
        [row.human for row in rows],
        [row.judge for row in rows],
        groups=clusters(cases),
        originals=copies.originals(cases),
        tags=[case.tags for case in cases],
        failures=[case.failure for case in cases],
        basis=Basis(origin.population, origin.weights_unknown),
        drawn=CaseStrata(strata, [origin.stratum_of.get(c.id) for c in cases]) if strata else None,
    )


def kappa_gain(before: Sequence[JudgedCase], after: Sequence[JudgedCase]) -> Estimate | None:
    """The paired change in kappa, on the cases that are scored in both."""
    later = {row.case.id: row for row in after if row.judge is not None}
    earlier = [row for row in before if row.judge is not None and row.case.id in later]
    strata = None
    if earlier and earlier[0].origin.draws:
        earlier, strata = _drawn(earlier)
    if not earlier:
        return None
    (human, first), (_, second) = ranks(earlier), ranks([later[row.case.id] for row in earlier])
    levels, groups = len(earlier[0].criterion.levels), clusters([row.case for row in earlier])
    return kappa_difference(human, first, second, levels, groups=groups, strata=strata)


def _drawn(rows: Sequence[JudgedCase]) -> tuple[list[JudgedCase], Strata]:
    origin = rows[0].origin
    drawn = [row for row in rows if row.case.id in origin.stratum_of]
    codes = np.array([origin.stratum_of[row.case.id] for row in drawn], dtype=np.intp)
    return drawn, Strata(codes, np.array([stratum.outputs for _, stratum in origin.strata]))


def _cluster_names(cases: Sequence[Case]) -> list[str]:
    return clusters(cases) or [case.cluster for case in cases]
