"""Joining a run to a set's settled labels, by case id."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from judgekit.cases import Case
from judgekit.copies import cluster_names, clusters, originals
from judgekit.errors import InputError
from judgekit.golden.consensus import Consensus
from judgekit.golden.draws import Origin
from judgekit.golden.golden_set import GoldenSet
from judgekit.golden.settings import GradeOn
from judgekit.judging.runs import Run, TaskCard, Verdict
from judgekit.measuring.agreement import Agreement, LabelledStratum, Scale, measure
from judgekit.measuring.figures import CaseStrata, paired_gain
from judgekit.measuring.table import _drawn, _facts, make_table
from judgekit.rubric import Criterion
from judgekit.stats.intervals import Estimate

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
    return unrelated(rows, learned_cases(golden, card))


def learned_cases(golden: GoldenSet, card: TaskCard) -> list[Case]:
    return [golden.by_id[case] for case in card.learned_from if case in golden.by_id]


def unrelated(rows: Sequence[JudgedCase], seen: Sequence[Case]) -> list[JudgedCase]:
    """The rows that share neither a group nor a text with any of the cases seen."""
    kept = {case.id for case in unrelated_cases([row.case for row in rows], seen)}
    return [row for row in rows if row.case.id in kept]


def unrelated_cases(cases: Sequence[Case], seen: Sequence[Case]) -> list[Case]:
    if not seen:
        return list(cases)
    names = cluster_names([*seen, *cases])
    spent = set(names[: len(seen)])
    return [case for case, name in zip(cases, names[len(seen) :], strict=True) if name not in spent]


def weights(rows: Sequence[JudgedCase]) -> list[float]:
    """How many outputs each row stands for. One from outside the set's draws stands for none."""
    drawn = case_strata(rows[0].origin, [row.case for row in rows]) if rows else None
    if drawn is None:
        return [1] * len(rows)
    kept, strata = drawn.among(True)
    found = np.zeros(len(rows))
    found[kept] = strata.weights
    return list(found.tolist())


def ranks(rows: Sequence[JudgedCase]) -> tuple[list[int], list[int]]:
    """People's and the judge's levels as numbers, for rows that are all scored."""
    human = [row.criterion.rank(row.human) for row in rows]
    return human, [rank + row.gap for rank, row in zip(human, rows, strict=True)]


def case_strata(origin: Origin, cases: Sequence[Case]) -> CaseStrata | None:
    """Where the cases lie in the set's draws, if it has any."""
    strata = [
        LabelledStratum(name=s.name, outputs=s.outputs, outputs_hash=draw.outputs_hash, counts=[])
        for draw, s in origin.strata
    ]
    return CaseStrata(strata, [origin.stratum_of.get(c.id) for c in cases]) if strata else None


def measure_rows(criterion: Criterion, rows: Sequence[JudgedCase]) -> Agreement:
    cases, drawn = [row.case for row in rows], _drawn(rows[0].origin) if rows else {}
    table = [
        _facts(row.case)
        | drawn.pop(row.case.id, {})
        | {"human": row.human, "judge": row.judge, "cluster": cluster, "original": original}
        | {"status": "counted" if row.judge else "unscored"}
        for row, cluster, original in zip(rows, cluster_names(cases), originals(cases), strict=True)
    ]
    table += [each | {"status": "pending"} for each in drawn.values()]
    return measure(make_table(Scale.of(criterion), table), Scale.of(criterion))


def kappa_gain(
    before: Sequence[JudgedCase], after: Sequence[JudgedCase], grade_on: GradeOn = "levels"
) -> Estimate | None:
    """The paired change in the kappa that the bars go by, on the cases that are scored in both."""
    later = {row.case.id: row.judge for row in after}
    rows = [row for row in before if row.judge and later.get(row.case.id)]
    if not rows:
        return None
    cases = [row.case for row in rows]
    return paired_gain(
        Scale.of(rows[0].criterion),
        grade_on,
        [row.human for row in rows],
        [row.judge for row in rows],
        [later[case.id] for case in cases],
        groups=clusters(cases),
        drawn=case_strata(rows[0].origin, cases),
    )
