"""A judge that runs in another tool. judgekit never calls it, and reads its scores as levels."""

from collections.abc import Iterable, Sequence

from pydantic import AwareDatetime

from judgekit.advice import either, step
from judgekit.cases import Case, Name
from judgekit.cuts import as_number, check_cuts, cut_level
from judgekit.display import some
from judgekit.errors import InputError, choices
from judgekit.files import FORMAT, Format, Record, digest
from judgekit.judging.answering import to_verdict
from judgekit.judging.backend import Backend
from judgekit.judging.definition import Definition
from judgekit.judging.kinds.base import Kind
from judgekit.judging.settings import JudgeSettings, TaskSettings
from judgekit.judging.tasks import Task
from judgekit.judging.verdicts import Answer, Verdict
from judgekit.rubric import Criterion, level_key

PROVIDER = "outside"
FILE_HEAD = f"""\
# A judge that runs in another tool. judgekit never calls it: `judgekit import --judge` brings
# in its scores. When its model or prompt changes, import its new scores and calibrate again.
#
# Per criterion, `metric` is the tool's name for the score. `cuts` turns numbers into levels:
# ascending, one fewer than the levels, and a score at a cut gets the better level.

format = {FORMAT}
"""
# Inspect's marks: incorrect, partly correct, correct.
_MARKS = {2: ("I", "C"), 3: ("I", "P", "C")}


class Outside(Kind):
    name = "outside"
    providers = (PROVIDER,)
    own_keys = ("cuts", "lower_is_better", "rename")
    can_be_called = False
    has_aliases = True

    def starter(self, settings: JudgeSettings) -> str:
        return 'prompt_file = "prompt.txt"\n'

    def parts(self, criterion: Criterion, settings: TaskSettings) -> dict[str, object]:
        check_cuts(settings.cuts, criterion.levels)
        for level in filter(None, settings.rename.values()):
            criterion.level(level, "rename")
        return {
            "cuts": list(settings.cuts) or None,
            "lower_is_better": True if settings.cuts and settings.lower_is_better else None,
            "rename": sorted(settings.rename.items()) or None,
        }

    def number(self, verdict: Verdict) -> float | None:
        return as_number(verdict.raw)

    def backend(self, judge: Definition, tasks: Iterable[Task]) -> Backend:
        raise InputError(
            f"{judge.name} runs outside judgekit, which cannot call it. Bring in its scores with "
            f"{step('import_cases', judge=judge.scores_name)}, which {step('certify')} then reads, "
            f"or gate on them with {either(terminal='--verdicts', python='`jk.read_verdicts`')}."
        )


class Score(Record):
    """A line of imported/<judge>.jsonl. With a `problem`, it has neither value nor `passed`.

    Where the tool passes a metric's low values, `lower_is_better` is set, with its `threshold`.
    """

    format: Format = FORMAT
    case: Name
    metric: str
    value: str | float | bool | None = None
    passed: bool | None = None
    lower_is_better: bool | None = None
    threshold: float | None = None
    explanation: str | None = None
    model: str | None = None
    problem: str | None = None
    case_hash: str | None = None
    prompt_hash: str | None = None
    time: AwareDatetime | None = None


def prompt_hash(prompt: str) -> str:
    """The same for a prompt file on any system."""
    return digest(prompt.replace("\r\n", "\n").strip())


def same_model(one: str, other: str) -> bool:
    """A tool may record a model with its provider or its date, or without."""
    return one in other or other in one


def verdicts_from(
    scores: Sequence[Score], judge: Definition, tasks: Iterable[Task], cases: Iterable[Case]
) -> list[Verdict]:
    """Another tool's scores in the rubric's levels. A case without one is unscored."""
    by_key = {(score.case, score.metric.casefold()): score for score in scores}
    metrics = {task: _metric(judge, task, scores) for task in tasks}
    return [
        to_verdict(_answer(by_key.get((case.id, metric)), case, task), case, task, judge.settings)
        for case in cases
        for task, metric in metrics.items()
    ]


def _metric(judge: Definition, task: Task, scores: Sequence[Score]) -> str:
    name, where = task.settings.metric or task.criterion.name, judge.path or judge.name
    importing = step("import_cases", judge=judge.scores_name)
    if not task.prompt:
        raise InputError(f"{where}: set prompt_file, so that the certificate can notice an edit.")
    own = [score for score in scores if score.metric.casefold() == name.casefold()]
    hashes = {score.prompt_hash for score in own}
    if not hashes:
        raise InputError(
            f"{where}: there are no scores named {name!r}. Import them with {importing}, "
            f"or set metric under [criteria.{task.criterion.name}]. "
            + choices(name, sorted({score.metric for score in scores}))
        )
    if not hashes & {None, prompt_hash(task.prompt)}:
        raise InputError(
            f"{where}: its prompt has changed since its scores were imported. Run the judge "
            f"again in its own tool, then {importing}."
        )
    declared, recorded = judge.settings.model_name, {score.model for score in scores if score.model}
    if recorded and not any(same_model(declared, model) for model in recorded):
        raise InputError(
            f"{where} declares {declared}, but the scores are from {some(sorted(recorded))}."
        )
    is_undecided = task.settings.cuts and task.settings.lower_is_better is None
    if is_undecided and any(score.lower_is_better for score in own):
        raise InputError(
            f"{where}: its tool passes low values of {name}, but cuts take high ones for better. "
            f"Set lower_is_better = true under [criteria.{task.criterion.name}]."
        )
    return name.casefold()


def _answer(score: Score | None, case: Case, task: Task) -> Answer:
    if score is None or score.case_hash not in (None, case.digest):
        return Answer(problem="missing: the tool gave no score for the case as it reads now")
    if score.prompt_hash not in (None, prompt_hash(task.prompt)):
        return Answer(problem="missing: the case was last scored with an earlier prompt")
    level = None if score.problem else _level(score, task)
    unknown = f"unknown level: {score.value!r:.60}. In the judge file, set cuts or rename"
    return Answer(
        score=level,
        problem=None if level else (f"failed: {score.problem}" if score.problem else unknown),
        explanation=score.explanation,
        raw=None if score.value is None or score.problem else str(score.value),
        reported_model=score.model,
        time=score.time,
    )


def _level(score: Score, task: Task) -> str | None:
    levels, value, settings = list(task.criterion.levels), score.value, task.settings
    if settings.cuts:
        return cut_level(
            value, settings.cuts, levels, lower_is_better=bool(settings.lower_is_better)
        )
    for old, new in settings.rename.items():
        if level_key(old) == level_key(value):
            return task.criterion.find_level(new)
    if value is not None and (level := task.criterion.find_level(value)):
        return level
    marks = _MARKS.get(len(levels), ())
    if value in marks:
        return levels[marks.index(value)]
    passed = {"true": True, "false": False}.get(str(value).lower(), score.passed)
    return levels[passed] if passed is not None and len(levels) == 2 else None
