"""A judge that runs in another tool. judgekit never calls it, and reads its recorded scores."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from pydantic import AwareDatetime

from judgekit import workspace
from judgekit.advice import either, step
from judgekit.cases import Case, Name
from judgekit.display import some
from judgekit.errors import InputError, choices
from judgekit.files import FORMAT, Format, Record, digest, read_log
from judgekit.judging.backend import Backend, Task
from judgekit.judging.runs import Answer
from judgekit.levels import as_number, check_cuts, cut_level, level_key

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


class Outside(Backend):
    kind = "outside"

    def starter(self) -> str:
        return 'prompt_file = "prompt.txt"\n'

    def parts(self, task: Task) -> dict[str, object]:
        settings, criterion = task.settings, task.criterion
        check_cuts(settings.cuts, criterion.levels)
        for level in filter(None, settings.rename.values()):
            criterion.level(level, "rename")
        return {
            "cuts": list(settings.cuts) or None,
            "lower_is_better": True if settings.cuts and settings.lower_is_better else None,
            "rename": sorted(settings.rename.items()) or None,
        }

    @property
    def destination(self) -> str:
        return f"{self.settings.model}, from its recorded scores"

    def recorded(self, task: Task, cases: Sequence[Case]) -> list[Answer]:
        """A case has the score given under its id, or else one given to the same texts."""
        scores = self._scores_for(task)
        by_id = {(score.case, score.case_hash): score for score in scores}
        by_texts = {score.case_hash: score for score in scores}
        found = []
        for case in cases:
            hashed = case.digest
            own = by_id.get((case.id, hashed)) or by_id.get((case.id, None))
            found.append(own or by_texts.get(hashed))
        if not any(found):
            raise InputError(
                f"{self.judge.name} runs outside judgekit, and has no recorded score for these "
                f"outputs on {task.criterion.name}. Bring its scores in with {self._importing}, "
                "or gate on them with "
                f"{either(terminal='--verdicts', python='`jk.read_verdicts`')}."
            )
        off_scale = self._off_scale(scores)
        return [Answer(problem=off_scale) if off_scale else _answer(each, task) for each in found]

    def _off_scale(self, scores: Sequence[Score]) -> str | None:
        """The problem with scores on another scale than the imported ones, if they are.

        Then none of them can be read: a 1 is the best from 0 to 1, and the worst from 1 to 5.
        """
        metric = scores[0].metric.casefold()
        known = _numbers(each for each in self._imported if each.metric.casefold() == metric)
        if len(known) < 2:
            return None
        # Their range again on each side, and all from 0 to 1, leaves room for a new extreme.
        low, high = min(known), max(known)
        least, most = min(2 * low - high, 0), max(2 * high - low, 1)
        if beyond := [number for number in _numbers(scores) if not least <= number <= most]:
            return (
                f"unknown level: these scores are on another scale, with {max(beyond, key=abs):g} "
                f"where the imported ones go from {low:g} to {high:g}. Give them on that scale, "
                "or import such scores and calibrate again"
            )
        return None

    @property
    def _scores(self) -> Sequence[Score]:
        """Those that the judge was given, or else those imported into the set that holds it."""
        return self._imported if self.judge.scores is None else self.judge.scores

    @cached_property
    def _imported(self) -> list[Score]:
        file = f"{workspace.file_name(self.judge.scores_name, 'judge')}.jsonl"
        log = read_log(Score, self.judge.set_folder / "imported" / file)
        return list({(each.case, each.metric, each.model): each for _, each in log}.values())

    @property
    def _importing(self) -> str:
        return step("import_cases", judge=self.judge.scores_name)

    def _scores_for(self, task: Task) -> list[Score]:
        """The criterion's scores by the declared model, if they suit the judge file."""
        name, table = task.settings.metric or task.criterion.name, f"criteria.{task.criterion.name}"
        where = self.judge.path or self.judge.name
        if not task.prompt:
            raise InputError(f"{where}: set prompt_file, so that a certificate can notice an edit.")
        named = [score for score in self._scores if score.metric.casefold() == name.casefold()]
        if not named:
            raise InputError(
                f"{where} runs outside judgekit, and there are no scores named {name!r}. Import "
                f"them with {self._importing}, or set metric under [{table}]. "
                + choices(name, sorted({score.metric for score in self._scores}))
            )
        declared, models = self.settings.model_name, {score.model for score in named if score.model}
        own = {declared} & models or {model for model in models if same_model(declared, model)}
        if models and not own:
            raise InputError(
                f"{where} declares {declared}, but the scores are from {some(sorted(models))}."
            )
        scores = [score for score in named if not score.model or score.model in own]
        if not {score.prompt_hash for score in scores} & {None, prompt_hash(task.prompt)}:
            raise InputError(
                f"{where}: its prompt has changed since its scores were imported. Run the judge "
                f"again in its own tool, then {self._importing}."
            )
        is_undecided = task.settings.cuts and task.settings.lower_is_better is None
        if is_undecided and any(score.lower_is_better for score in scores):
            raise InputError(
                f"{where}: its tool passes low values of {name}, but cuts take high ones for "
                f"better. Set lower_is_better = true under [{table}]."
            )
        return scores


def prompt_hash(prompt: str) -> str:
    """The same for a prompt file on any system."""
    return digest(prompt.replace("\r\n", "\n").strip())


def same_model(one: str, other: str) -> bool:
    """A tool may record a model with its provider or its date, or without."""
    return one in other or other in one


def _numbers(scores: Iterable[Score]) -> set[float]:
    return {number for score in scores if (number := as_number(score.value)) is not None}


def _answer(score: Score | None, task: Task) -> Answer:
    if score is None:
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
    # Where low values are better, the levels 0 and 1 would read them the wrong way round.
    is_plain = value is not None and not score.lower_is_better
    if is_plain and (level := task.criterion.find_level(value)):
        return level
    marks = _MARKS.get(len(levels), ())
    if value in marks:
        return levels[marks.index(value)]
    passed = {"true": True, "false": False}.get(str(value).lower(), score.passed)
    return levels[passed] if passed is not None and len(levels) == 2 else None
