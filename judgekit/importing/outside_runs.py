"""Reading a file whose outputs may have been judged already, by judgekit or by another tool."""

from collections.abc import Mapping

from judgekit import workspace
from judgekit.advice import option
from judgekit.cases import Case
from judgekit.errors import InputError
from judgekit.files import PathLike
from judgekit.golden.golden_set import GoldenSet
from judgekit.importing.case_rows import read_cases
from judgekit.importing.scores import read_scores
from judgekit.judging.judge import Judge
from judgekit.judging.runs import Run
from judgekit.rubric import Rubric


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
    if judge.can_be_probed:
        return Run.load(workspace.locate(source))
    outside = [each for each in judge.members() if each.kind == "outside"]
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
    return judge.with_scores(found).run(rubric, cases)
