"""A judge: a model, a prompt and settings."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from judgekit import workspace
from judgekit.cases import Case
from judgekit.display import Block, Displayed, Heading, Table
from judgekit.errors import InputError, choices
from judgekit.files import PathLike, read_toml, validate
from judgekit.judging import model_names, running
from judgekit.judging.backends import function as functions
from judgekit.judging.backends.base import Budget
from judgekit.judging.cache import open_cache
from judgekit.judging.code.digests import CodeDigest, file_digest, function_digest
from judgekit.judging.plans import Plan
from judgekit.judging.runs import JudgeCard, Run, TaskCard
from judgekit.judging.session import Session
from judgekit.judging.settings import JudgeSettings
from judgekit.judging.tasks import Task, resolve
from judgekit.rubric import Rubric


class Judge(Displayed):
    """Make one with `open`, `create` or `from_function`."""

    def __init__(
        self,
        settings: JudgeSettings,
        name: str,
        path: Path | None = None,
        function: functions.JudgeFunction | None = None,
    ) -> None:
        self.settings, self.name = settings, workspace.file_name(name, "judge")
        self.path, self.function = path, function
        self.folder = path.parent if path else Path.cwd()

    @classmethod
    def open(cls, path: PathLike, *, within: PathLike | None = None) -> Self:
        """Read a judge file. With `within`, a set's folder, a name in its judges/ will do."""
        file = workspace.locate(path)
        if within is not None:
            file = _find(str(path), Path(within) / "judges")
        return cls(validate(JudgeSettings, read_toml(file), file), file.stem, file.resolve())

    @classmethod
    def create(cls, model: str, *, name: str = "judge", **settings: Any) -> Self:
        """A judge without a file. The keywords are the keys of a judge file."""
        return cls(validate(JudgeSettings, {"model": model, **settings}, name), name)

    @classmethod
    def from_function(
        cls, function: functions.JudgeFunction, *, name: str | None = None, **settings: Any
    ) -> Self:
        """`function(case, criterion)` returns a level, a model's reply, or a dict with `score`."""
        name = name or getattr(function, "__name__", "function").strip("<>")
        checked = cls.create(f"python/{name}", name=name, **settings).settings
        return cls(checked, name, function=function)

    def edited(
        self, *, name: str | None = None, criterion: str | None = None, **changes: Any
    ) -> Self:
        """A copy with other settings, for all criteria or for one. No file is changed."""
        data = self.settings.model_dump(exclude_unset=True)
        if criterion:
            tables = data.get("criteria", {})
            changes = {"criteria": tables | {criterion: tables.get(criterion, {}) | changes}}
        settings = validate(JudgeSettings, data | changes, name or self.name)
        return type(self)(settings, name or self.name, self.path, self.function)

    def second(self) -> "Judge | None":
        """The stronger judge of a cascade."""
        if self.settings.escalate_to is None:
            return None
        second = Judge.open(_find(self.settings.escalate_to, self.folder))
        if second.settings.escalate_to:
            raise InputError(f"{second.path}: a cascade's second judge cannot escalate in turn.")
        return second

    def tasks(self, rubric: Rubric) -> dict[str, Task]:
        """The judge's settings resolved for each criterion."""
        second, code = self.second(), self._code()
        seconds, tasks = second.tasks(rubric) if second else {}, {}
        for name, criterion in rubric.criteria.items():
            identity, released = {}, {}
            if code:
                identity["code"], released["code"] = code
            if seconds:
                identity["second judge"] = seconds[name].fingerprint
                released["second judge"] = seconds[name].released_fingerprint
            try:
                task = resolve(self.settings, criterion, rubric.mode, self.folder, **identity)
            except InputError as error:
                raise InputError(f"{self.path or self.name}, for {name}: {error}") from None
            tasks[name] = replace(task, released_parts=released)
        return tasks

    def _code(self) -> CodeDigest | None:
        if self.function:
            return function_digest(self.function)
        if self.settings.provider == "python":
            return file_digest(functions.locate(self.folder, self.settings.model_name)[0])
        return None

    def check_against(self, rubric: Rubric) -> Self:
        """Refuse a [criteria] table that names no criterion, as it would be passed over."""
        for name in sorted(self.settings.criteria.keys() - rubric.all_names):
            advice = choices(name, rubric.criteria)
            raise InputError(
                f"{self.path or self.name}: criteria.{name} is not in the set. {advice}"
            )
        return self

    def card(self, rubric: Rubric) -> JudgeCard:
        """What a certificate and a report record of this judge."""
        second = self.check_against(rubric).second()
        seconds = second.card(rubric).criteria if second else {}
        criteria = {
            name: TaskCard(
                fingerprint=task.fingerprint,
                parts=task.parts,
                prompt=task.prompt,
                prompt_version=task.prompt_version,
                thresholds=task.thresholds,
                tuned_on=task.settings.tuned_on + (seconds[name].tuned_on if seconds else ()),
                out_of_fold=task.settings.out_of_fold,
                former_fingerprints=tuple({task.released_fingerprint} - {task.fingerprint}),
            )
            for name, task in self.tasks(rubric).items()
        }
        return JudgeCard(
            name=self.name,
            model=self.settings.model,
            family=model_names.family(self.settings.family or self.settings.model),
            escalates_to=second.settings.model if second else None,
            criteria=criteria,
        )

    def run(
        self,
        rubric: Rubric,
        cases: Iterable[Case],
        *,
        sample: int | None = None,
        seed: int = 0,
        repeats: int = 1,
        cache: bool = True,
        max_calls: int | None = None,
        expect_models: Collection[str] = (),
        progress: bool = True,
    ) -> Run:
        """Judge every case on every criterion.

        With `cache=False` every call is made afresh, and replaces what the cache held. With
        `expect_models`, an answer by any other model stops the run.
        """
        workload = running.Workload(rubric, cases, sample, seed, repeats)
        with open_cache() as store:
            session = Session(store, Budget(max_calls), cache, progress, expect_models)
            return running.run(self, workload, session)

    def plan(
        self,
        rubric: Rubric,
        cases: Iterable[Case],
        *,
        sample: int | None = None,
        seed: int = 0,
        repeats: int = 1,
        cache: bool = True,
    ) -> Plan:
        """What `run` would send and cost. It makes no call and needs no key."""
        workload = running.Workload(rubric, cases, sample, seed, repeats)
        with open_cache() as store:
            return running.plan(self, workload, Session(store, reuse=cache))

    def blocks(self) -> Iterator[Block]:
        yield Heading(self.name)
        yield Table(
            ("Setting", "Value"), list(self.settings.model_dump(exclude_unset=True).items())
        )


def _find(name: str, folder: Path) -> Path:
    for file in (folder / f"{name}.toml", folder / name, workspace.locate(name)):
        if file.is_file():
            return file
    known = sorted(file.stem for file in folder.glob("*.toml"))
    raise InputError(
        f"There is no judge {name!r} in {folder}. {choices(name, known)} "
        "`judgekit new judge` makes one."
    )
