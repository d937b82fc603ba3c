"""Verdicts from any judge: called by judgekit, or read from what another tool recorded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from judgekit.cases import Case
from judgekit.files import PathLike
from judgekit.golden.golden_set import GoldenSet
from judgekit.importing.scores import read_scores, stored_scores
from judgekit.judging.jobs import Job, Step, choose_cases
from judgekit.judging.judge import Judge
from judgekit.judging.kinds.outside import Score, verdicts_from
from judgekit.judging.options import Options
from judgekit.judging.plans import Plan
from judgekit.judging.runs import Run
from judgekit.rubric import Rubric


def add_set(job: Job, golden: GoldenSet, judge: Judge, **changes: Any) -> Step:
    """`job.add` for a set's cases. An outside judge's verdicts are the imported ones."""
    if judge.kind.can_be_called:
        return job.add(judge, golden.rubric, golden.cases, **changes)
    cases, sampled_from = choose_cases(golden.rubric, golden.cases, replace(job.options, **changes))
    scores = stored_scores(golden, judge.name)
    job.steps.append(_Recorded(judge, golden.rubric, cases, scores, sampled_from))
    return job.steps[-1]


def judge_set(golden: GoldenSet, judge: Judge, **options: Any) -> Run:
    """Any judge's verdicts on a set, as a job of one run. The keywords are those of `Options`."""
    return add_set(Job(Options(**options)), golden, judge).run()


def read_verdicts(
    source: PathLike,
    judge: Judge,
    rubric: Rubric,
    *,
    columns: Mapping[str, str] | None = None,
    scores: Mapping[str, str] | None = None,
    encoding: str | None = None,
) -> Run:
    """Read verdicts that were given earlier, for instance to gate on them.

    Args:
        source: A file that `Run.save` wrote or, for an outside judge, its tool's export or a table.
        judge: The judge that gave them.
        rubric: The criteria, such as a set's `rubric`.
        columns: For a table, the column that holds each field of a case, as in {"output": "reply"}.
        scores: For a table, the column that holds each criterion's scores. By default, the one
            that held them when the judge was imported.
        encoding: A table's encoding, if it is not UTF-8.
    """
    if judge.kind.can_be_called:
        return Run.load(source)
    # A table's metric is the name that its column had when the judge was imported.
    metric = {name: judge.settings.for_criterion(name).metric or name for name in rubric.criteria}
    given = {rubric[name].name: column for name, column in (scores or {}).items()}
    metrics = {metric[name]: given.get(name, metric[name]) for name in rubric.criteria}
    cases, found = read_scores(source, columns=columns, scores=metrics, encoding=encoding)
    return _Recorded(judge, rubric, cases, found).run()


@dataclass
class _Recorded:
    """A run that needs no call, as another tool has given the scores."""

    judge: Judge
    rubric: Rubric
    cases: Sequence[Case]
    scores: Sequence[Score]
    sampled_from: int | None = None

    def plan(self) -> Plan:
        return Plan({}, 0, 0, 0, 0, None, 0)

    def run(self) -> Run:
        tasks = self.judge.tasks(self.rubric).values()
        verdicts = verdicts_from(self.scores, self.judge, tasks, self.cases)
        return Run(self.judge.card(self.rubric), verdicts, sampled_from=self.sampled_from)
