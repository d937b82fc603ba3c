"""A judge: a model, a prompt and settings."""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from datetime import datetime
from pathlib import Path
from typing import Any, Self, Unpack

from judgekit import workspace
from judgekit.advice import option, step
from judgekit.cases import Case
from judgekit.display import Block, Displayed, Heading, Table, Text
from judgekit.errors import InputError, RunStoppedError, choices
from judgekit.files import PathLike, read_toml, validate
from judgekit.judging.backend import Backend, Budget, Task
from judgekit.judging.chat import PROVIDERS
from judgekit.judging.combining import OWN
from judgekit.judging.embedded import Embedded
from judgekit.judging.functions import Function, JudgeFunction
from judgekit.judging.model_names import EXAMPLE_MODEL, family, suits_zero_temperature
from judgekit.judging.outside import Outside, Score
from judgekit.judging.runner import Plan, Runner, RunOptions
from judgekit.judging.runs import JudgeCard, Run, Verdict
from judgekit.judging.settings import JudgeSettings
from judgekit.levels import as_number
from judgekit.rubric import Rubric

# The kinds of judge, by what their `model` has before its slash.
BACKENDS: dict[str, type[Backend]] = {name: each.backend for name, each in PROVIDERS.items()}
BACKENDS |= {"local": Embedded, "python": Function, "outside": Outside}


class Judge(Displayed):
    """A model, a prompt and settings. Make one with `open`, `create` or `from_function`.

    Args:
        settings: The contents of a judge file.
        name: What its certificate and reports are filed under.
        path: Its file, if it has one. The files that the settings name are looked for beside it.
        function: The function that judges, if it is held in memory and not named in the file.
    """

    def __init__(
        self,
        settings: JudgeSettings,
        name: str,
        path: Path | None = None,
        function: JudgeFunction | None = None,
    ) -> None:
        self.settings, self.name = settings, workspace.file_name(name, "judge")
        self.path, self.function = path, function
        self.folder = path.parent if path else Path.cwd()
        # An outside judge reads these scores or, without them, those imported into this set.
        self.scores: Sequence[Score] | None = None
        self.set_folder = self.folder.parent
        if not settings.model_name or settings.provider not in BACKENDS:
            raise InputError(
                f"{path or name}: model: write it as provider/model, such as {EXAMPLE_MODEL}. "
                + choices(settings.provider, BACKENDS)
            )
        with _errors_at(path or name):
            self.backend()

    @classmethod
    def open(cls, path: PathLike, *, within: PathLike | None = None) -> Self:
        """Read a judge file.

        Args:
            path: The file or, with `within`, the judge's name.
            within: A set's folder, in whose judges/ the name is looked for.
        """
        file = workspace.locate(path)
        if within is not None:
            file = _find(str(path), Path(within) / "judges")
        judge = cls(validate(JudgeSettings, read_toml(file), file), file.stem, file.resolve())
        if within is not None:
            judge.set_folder = Path(within).resolve()
        return judge

    @classmethod
    def create(cls, model: str, *, name: str = "judge", **settings: Any) -> Self:
        """A judge without a file. Like a new file, it has temperature 0 if that suits the model.

        Args:
            model: The provider and the model, as in "ollama/qwen3:8b".
            name: What its certificate and reports are filed under.
            **settings: Any other keys of a judge file, such as `guidance` or `temperature`.
        """
        checked = validate(JudgeSettings, {"model": model, **settings}, name)
        lacks_temperature = checked.provider in PROVIDERS and "temperature" not in settings
        if lacks_temperature and suits_zero_temperature(checked.model):
            checked = checked.model_copy(update={"temperature": 0.0})
        return cls(checked, name)

    @classmethod
    def from_function(
        cls, function: JudgeFunction, *, name: str | None = None, **settings: Any
    ) -> Self:
        """A Python function as a judge.

        Args:
            function: Takes a case and a criterion. Returns a level, a model's reply, or a dict
                with `score`.
            name: What its certificate and reports are filed under. By default, the function's.
            **settings: Any other keys of a judge file, such as `concurrency`.
        """
        name = name or getattr(function, "__name__", "function").strip("<>")
        checked = cls.create(f"python/{name}", name=name, **settings).settings
        return cls(checked, name, function=function)

    @property
    def kind(self) -> str:
        """What its own model is: "chat", "embedded", "function" or "outside"."""
        return BACKENDS[self.settings.provider].kind

    @property
    def can_be_probed(self) -> bool:
        """Whether it can judge new texts. One that reads recorded scores cannot."""
        return all(each.kind != "outside" for each in self.members())

    @property
    def is_free(self) -> bool:
        """Whether its calls are known to cost nothing. A function may call a paid model."""
        return all(each.kind == "embedded" for each in self.members())

    @property
    def scores_name(self) -> str:
        """The name under which an outside judge's scores are imported."""
        return self.settings.scores_of or self.name

    def edited(
        self, *, name: str | None = None, criterion: str | None = None, **changes: Any
    ) -> Self:
        """A copy with other settings. No file is changed.

        Args:
            name: The copy's name. By default, the original's.
            criterion: The one criterion that the changes are for. By default, they are for all.
            **changes: Keys of a judge file, with their new values.
        """
        data = self.settings.model_dump(exclude_unset=True)
        if criterion:
            tables = data.get("criteria", {})
            changes = {"criteria": tables | {criterion: tables.get(criterion, {}) | changes}}
        settings = validate(JudgeSettings, data | changes, name or self.name)
        return self._sharing_scores(
            type(self)(settings, name or self.name, self.path, self.function)
        )

    def with_scores(self, scores: Sequence[Score]) -> Self:
        """A copy that reads these recorded scores, in place of those imported into its set.

        Args:
            scores: What another tool said about the cases that will be given to `run`.
        """
        judge = copy(self)
        judge.scores = scores
        return judge

    def save(
        self,
        name: str | None = None,
        *,
        within: PathLike | None = None,
        replace: bool = False,
        comment: str | None = None,
    ) -> Self:
        """Write the judge to a file, with its original's comments, and return the saved judge.

        Saving the same judge again changes nothing.

        Args:
            name: The name to save it under. By default, its own.
            within: A set's folder, in whose judges/ it is saved. By default it is saved beside
                the file that it came from.
            replace: Whether to overwrite a different judge of that name.
            comment: A remark for the top of the file, such as why the judge was made.
        """
        from judgekit.judging.judge_files import save_judge  # It imports this module.

        if within is None and self.path is None:
            raise InputError(
                f"{self.name} has no file yet. Say which set it is for, as in "
                f"{option(within='golden/NAME')}."
            )
        folder = self.folder if within is None else workspace.locate(within) / "judges"
        if not folder.parent.is_dir():
            raise InputError(f"There is no set in {folder.parent}.")
        path = folder.resolve() / f"{workspace.file_name(name or self.name, 'judge')}.toml"
        save_judge(self, path, replace=replace, comment=comment)
        return self.open(path)

    def run(
        self,
        rubric: Rubric,
        cases: Iterable[Case],
        *,
        sample: int | None = None,
        seed: int | None = None,
        repeats: int = 1,
        cache: bool = True,
        max_calls: int | Budget | None = None,
        expect_models: Collection[str] = (),
        not_before: datetime | None = None,
        progress: bool = True,
    ) -> Run:
        """Judge every case on every criterion.

        Args:
            rubric: The criteria, such as a set's `rubric`.
            cases: What to judge, such as a set's `cases`.
            sample: Judge only this many cases, drawn at random.
            seed: Which sample to draw. By default, the same one for the same outputs.
            repeats: How often to ask about each case, to see how steady the judge is. The
                verdict is the first answer.
            cache: With False, every call is made afresh, and replaces what the cache held.
            max_calls: Stop after this many calls, retries included. Running again goes on.
                Several runs share a cap if they are given one `Budget`.
            expect_models: If any are given, an answer by another model stops the run.
            not_before: Cached answers from before this moment are asked for again.
            progress: Whether to show a progress bar.
        """
        options = RunOptions(
            sample=sample,
            seed=seed,
            repeats=repeats,
            cache=cache,
            max_calls=max_calls,
            expect_models=expect_models,
            not_before=not_before,
            progress=progress,
        )
        return Runner(self, rubric, cases, options).run()

    def plan(self, rubric: Rubric, cases: Iterable[Case], **options: Unpack[RunOptions]) -> Plan:
        """What `run` would send and cost. It makes no call and needs no key.

        Args:
            rubric: The criteria, such as a set's `rubric`.
            cases: What to judge, such as a set's `cases`.
            **options: Those of `run`.
        """
        return Runner(self, rubric, cases, options).plan()

    def tasks(self, rubric: Rubric) -> dict[str, Task]:
        """The judge's prompt, settings and fingerprint for each criterion.

        Args:
            rubric: The criteria, such as a set's `rubric`.
        """
        backend, second = self.backend(), self.second()
        seconds = second.tasks(rubric) if second else {}
        jurors = {name: juror.tasks(rubric) for name, juror in self.jury().items()}
        tasks = {}
        for name, criterion in rubric.criteria.items():
            jury = {juror: own[name] for juror, own in jurors.items()}
            with _errors_at(f"{self.path or self.name}, for {name}"):
                tasks[name] = Task(backend, criterion, rubric.mode, seconds.get(name), jury)
        return tasks

    def card(self, rubric: Rubric) -> JudgeCard:
        """What a certificate and a report record of this judge.

        Args:
            rubric: The criteria, such as a set's `rubric`.
        """
        for judge in self.members():
            # Such a table would be passed over.
            for name in sorted(judge.settings.criteria.keys() - rubric.all_names):
                where, advice = judge.path or judge.name, choices(name, rubric.criteria)
                raise InputError(f"{where}: criteria.{name} is not in the set. {advice}")
        settings, second = self.settings, self.second()
        jury = {name: juror.settings.model for name, juror in self.jury().items()}
        return JudgeCard(
            name=self.name,
            model=settings.model,
            family=family(settings.family or settings.model),
            escalates_to=second.settings.model if second else None,
            jury=jury if settings.fits else None,
            criteria={name: task.card for name, task in self.tasks(rubric).items()},
        )

    def number(self, verdict: Verdict) -> float | None:
        """The number that a function or an outside judge gave, even if it is no level.

        Args:
            verdict: One of this judge's verdicts.
        """
        if self.kind not in ("function", "outside"):
            return None
        with suppress(ValueError, RecursionError, TypeError, KeyError):
            return as_number(json.loads(verdict.raw or "")["score"])
        return as_number(verdict.raw)

    def backend(self) -> Backend:
        """What prompts and asks its own model."""
        return BACKENDS[self.settings.provider](self)

    def second(self) -> Self | None:
        """The stronger judge of a cascade, or None if this judge is no cascade."""
        name = self.settings.escalate_to
        return None if name is None else self._beside(name)

    def jury(self) -> dict[str, Self]:
        """The other judges that a fitted judge weighs, by the names that its weights give them."""
        names = sorted({name for fit in self.settings.fits for name in fit.judges} - {OWN})
        return {name: self._beside(name) for name in names}

    def as_juror(self) -> Self:
        """Refuse a judge that asks others in turn, which could go round in a circle."""
        if self.settings.escalate_to or self.settings.fits:
            raise InputError(
                f"{self.path or self.name}: a cascade or a fitted judge cannot sit on a jury or be "
                "a second judge. Name the judges that it is made of."
            )
        return self

    def blocks(self) -> Iterator[Block]:
        yield Heading(self.name)
        try:
            yield Text(self.backend().destination)
        except RunStoppedError as no_address:
            yield Text(str(no_address), "warning")
        settings = self.settings.model_dump(exclude_unset=True, exclude={"format"})
        for criterion, own in settings.pop("criteria", {}).items():
            settings |= {f"{criterion}: {key}": value for key, value in own.items()}
        yield Table(("Setting", "Value"), list(settings.items()))

    def members(self) -> list[Self]:
        """This judge and the others that it asks."""
        return [each for each in (self, self.second(), *self.jury().values()) if each]

    def _beside(self, name: str) -> Self:
        return self._sharing_scores(self.open(_find(name, self.folder))).as_juror()

    def _sharing_scores(self, other: Self) -> Self:
        other.scores, other.set_folder = self.scores, self.set_folder
        return other


def _find(name: str, folder: Path) -> Path:
    for file in (folder / f"{name}.toml", folder / name, workspace.locate(name)):
        if file.is_file():
            return file
    known = sorted(file.stem for file in folder.glob("*.toml"))
    raise InputError(
        f"There is no judge {name!r} in {folder}. {choices(name, known)} "
        f"{step('new_judge')} makes one."
    )


@contextmanager
def _errors_at(place: object) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise type(error)(f"{place}: {error}") from None
