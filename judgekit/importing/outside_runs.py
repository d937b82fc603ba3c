"""Verdicts from any judge: called by judgekit, or read from what another tool recorded."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from judgekit import workspace
from judgekit.advice import option
from judgekit.cases import Case
from judgekit.errors import InputError
from judgekit.files import PathLike
from judgekit.golden.golden_set import GoldenSet
from judgekit.importing.case_rows import read_cases
from judgekit.importing.scores import read_scores, stored_scores
from judgekit.judging.answering import Assignment
from judgekit.judging.definition import Definition
from judgekit.judging.jobs import Job, Step
from judgekit.judging.judge import Judge
from judgekit.judging.kinds.outside import Score, verdicts_from
from judgekit.judging.options import Options, Recorded
from judgekit.judging.runs import Run
from judgekit.judging.verdicts import Verdict
from judgekit.rubric import Rubric


def add_set(job: Job, golden: GoldenSet, judge: Judge, **changes: Any) -> Step:
    """`job.add` for a set's cases. An outside judge's verdicts are the imported ones."""
    return job.add(judge, golden.rubric, golden.cases, recorded=imported(golden), **changes)


def imported(golden: GoldenSet) -> Recorded:
    """For `Options.recorded`: outside judges' verdicts, from the scores imported into a set."""
    return _reader(partial(_scores_of_cases, golden))


def judge_set(golden: GoldenSet, judge: Judge, **options: Any) -> Run:
    """Any judge's verdicts on a set, as a job of one run. The keywords are those of `Options`."""
    return add_set(Job(Options(**options)), golden, judge).run()


def holds_run(path: PathLike) -> bool:
    """Whether `Run.save` wrote this file."""
    file = workspace.locate(path)
    return file.is_file() and file.with_suffix(".run.json").exists()


def read_outputs(
    source: PathLike,
    judge: Judge,
    rubric: Rubric,
    *,
    columns: Mapping[str, str] | None = None,
    scores: Mapping[str, str] | None = None,
    encoding: str | None = None,
    golden: GoldenSet | None = None,
) -> list[Case] | Run:
    """A file's outputs: as a run if it holds this judge's verdicts, and else as cases to judge."""
    if judge.can_be_probed and not holds_run(source):
        return read_cases(source, columns=columns, encoding=encoding, golden=golden)
    return read_verdicts(
        source, judge, rubric, columns=columns, scores=scores, encoding=encoding, golden=golden
    )


def read_verdicts(
    source: PathLike,
    judge: Judge,
    rubric: Rubric,
    *,
    columns: Mapping[str, str] | None = None,
    scores: Mapping[str, str] | None = None,
    encoding: str | None = None,
    golden: GoldenSet | None = None,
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
        golden: A set whose remembered columns stand in for those that `columns` leaves out.
    """
    if judge.kind.can_be_called:
        return Run.load(workspace.locate(source))
    outside = [
        each for each in (judge, *judge.jury().values()) if not each.kind.first.can_be_called
    ]
    # A table's metric is the name that its column had when the judge was imported.
    named = [
        (c, each.settings.for_criterion(c).metric or c) for each in outside for c in rubric.criteria
    ]
    if len(outside) > 1 and (scores or len(set(named)) < len(named)):
        raise InputError(
            f"{judge.name} weighs several outside judges, so each needs a `metric` of its own in "
            f"its file, and {source} needs scores under those names, without {option('scores')}."
        )
    given = {rubric[name].name: column for name, column in (scores or {}).items()}
    metrics = {metric: given.get(name, metric) for name, metric in named}
    folder = golden.path if golden else None
    cases, found = read_scores(
        source, columns=columns, scores=metrics, encoding=encoding, folder=folder
    )
    if judge.settings.fits:
        return Job(Options(recorded=_reader(lambda _: found))).add(judge, rubric, cases).run()
    return Run(judge.card(rubric), verdicts_from(found, judge, judge.tasks(rubric).values(), cases))


def _scores_of_cases(golden: GoldenSet, judge_name: str) -> list[Score]:
    """A paired draw gives its cases new ids, so they take the scores of the same texts."""
    scores, paired = stored_scores(golden, judge_name), defaultdict(list)
    for case in (case for draw in golden.draws if draw.against for case in draw.cases):
        if case in golden.by_id:
            paired[golden.by_id[case].digest].append(case)
    borrowed = [
        score.model_copy(update={"case": case})
        for score in scores
        for case in paired.get(score.case_hash or "", ())
    ]
    # A case's own score comes later, and so counts.
    return [*borrowed, *scores]


def _reader(scores_of: Callable[[str], Sequence[Score]]) -> Recorded:
    def verdicts(judge: Definition, assignments: Sequence[Assignment]) -> list[Verdict]:
        cases = {case.id: case for case, _ in assignments}
        tasks = dict.fromkeys(task for _, task in assignments)
        found = verdicts_from(scores_of(judge.scores_name), judge, tasks, cases.values())
        by_key = {(verdict.case, verdict.criterion): verdict for verdict in found}
        return [by_key[case.id, task.criterion.name] for case, task in assignments]

    return verdicts
