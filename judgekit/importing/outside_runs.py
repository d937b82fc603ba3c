"""Verdicts from any judge: called by judgekit, or read from what another tool recorded."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from judgekit.cases import Case
from judgekit.display import some
from judgekit.errors import InputError, choices
from judgekit.files import PathLike
from judgekit.golden.golden_set import GoldenSet
from judgekit.importing.scores import Score, prompt_hash, read_scores, stored_scores
from judgekit.judging.answering import to_verdict
from judgekit.judging.judge import Judge
from judgekit.judging.running import Workload
from judgekit.judging.runs import Run
from judgekit.judging.tasks import Task
from judgekit.judging.verdicts import Answer
from judgekit.rubric import Rubric

# Inspect's marks: incorrect, partly correct, correct.
_MARKS = {2: ("I", "C"), 3: ("I", "P", "C")}


def judge_set(golden: GoldenSet, judge: Judge, **options: Any) -> Run:
    """A judge's verdicts on a set. An outside judge's come from `judgekit import`, with no call."""
    if judge.settings.provider != "outside":
        return judge.run(golden.rubric, golden.cases, **options)
    chosen = Workload(golden.rubric, golden.cases, options.get("sample"), options.get("seed", 0), 1)
    run = _outside_run(judge, golden.rubric, chosen.cases, stored_scores(golden, judge.name))
    return replace(run, sampled_from=chosen.sampled_from)


def read_verdicts(
    source: PathLike,
    judge: Judge,
    rubric: Rubric,
    *,
    columns: Mapping[str, str] | None = None,
    scores: Mapping[str, str] | None = None,
    encoding: str | None = None,
) -> Run:
    """Verdicts that a run saved or, for an outside judge, its tool's export or a table.

    `scores` maps each criterion to its column in a table.
    """
    if judge.settings.provider != "outside":
        return Run.load(source)
    # A table's metric is the name that its column had when the judge was imported.
    metric = {name: judge.settings.for_criterion(name).metric or name for name in rubric.criteria}
    given = {rubric[name].name: column for name, column in (scores or {}).items()}
    metrics = {metric[name]: given.get(name, metric[name]) for name in rubric.criteria}
    cases, found = read_scores(source, columns=columns, scores=metrics, encoding=encoding)
    return _outside_run(judge, rubric, cases, found)


def _outside_run(
    judge: Judge, rubric: Rubric, cases: Iterable[Case], scores: Sequence[Score]
) -> Run:
    """Map another tool's scores to the rubric's levels."""
    by_key = {(score.case, score.metric.casefold()): score for score in scores}
    tasks = {task: _metric(judge, task, scores) for task in judge.tasks(rubric).values()}
    verdicts = [
        to_verdict(_answer(by_key.get((case.id, metric)), case, task), case, task, judge.settings)
        for case in cases
        for task, metric in tasks.items()
    ]
    return Run(judge.card(rubric), verdicts)


def check_cuts(cuts: Sequence[float], levels: Sequence[str]) -> None:
    if cuts and (len(cuts) != len(levels) - 1 or list(cuts) != sorted(set(cuts))):
        raise InputError(f"{len(levels)} levels need {len(levels) - 1} cuts, in ascending order.")


def cut_level(value: object, cuts: Sequence[float], levels: Sequence[str]) -> str | None:
    """The level of a numeric score: one step up for each cut point that it reaches."""
    try:
        score = float(str(value).replace(",", "."))
    except ValueError:
        return None
    return levels[bisect_right(cuts, score)] if math.isfinite(score) else None


def _metric(judge: Judge, task: Task, scores: Sequence[Score]) -> str:
    name, where = task.settings.metric or task.criterion.name, judge.path or judge.name
    if not task.prompt:
        raise InputError(f"{where}: set prompt_file, so that the certificate can notice an edit.")
    hashes = {score.prompt_hash for score in scores if score.metric.casefold() == name.casefold()}
    if not hashes:
        raise InputError(
            f"{where}: there are no scores named {name!r}. Import them with `judgekit import "
            f"--judge {judge.name}`, or set metric under [criteria.{task.criterion.name}]. "
            + choices(name, sorted({score.metric for score in scores}))
        )
    if not hashes & {None, prompt_hash(task.prompt)}:
        raise InputError(
            f"{where}: its prompt has changed since its scores were imported. Run the judge "
            f"again in its own tool, then `judgekit import --judge {judge.name}`."
        )
    # A tool may record a model with its provider or its date, or without.
    declared, recorded = judge.settings.model_name, {score.model for score in scores if score.model}
    if recorded and not any(declared in model or model in declared for model in recorded):
        raise InputError(
            f"{where} declares {declared}, but the scores are from {some(sorted(recorded))}."
        )
    return name.casefold()


def _answer(score: Score | None, case: Case, task: Task) -> Answer:
    if score is None or score.case_hash not in (None, case.digest):
        return Answer(problem="missing: the tool gave no score for the case as it reads now")
    if score.prompt_hash not in (None, prompt_hash(task.prompt)):
        return Answer(problem="missing: the case was last scored with an earlier prompt")
    level = None if score.problem else _level(score, task)
    unknown = f"unknown level: {score.value!r:.60}. For numeric scores, set cuts in the judge file"
    return Answer(
        score=level,
        problem=None if level else (f"failed: {score.problem}" if score.problem else unknown),
        explanation=score.explanation,
        raw=None if score.value is None else str(score.value),
        reported_model=score.model,
        time=score.time,
    )


def _level(score: Score, task: Task) -> str | None:
    levels, value = list(task.criterion.levels), score.value
    if task.settings.cuts:
        return cut_level(value, task.settings.cuts, levels)
    if value is not None and (level := task.criterion.find_level(value)):
        return level
    marks = _MARKS.get(len(levels), ())
    if value in marks:
        return levels[marks.index(value)]
    passed = {"true": True, "false": False}.get(str(value).lower(), score.passed)
    return levels[passed] if passed is not None and len(levels) == 2 else None
