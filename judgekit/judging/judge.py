"""A judge: a model, a prompt and settings."""

from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, Self, Unpack

from judgekit import workspace
from judgekit.advice import option
from judgekit.cases import Case
from judgekit.display import Block, Displayed, Heading, Table
from judgekit.errors import InputError
from judgekit.files import PathLike, read_log, validate
from judgekit.judging.definition import Definition, JudgeFunction
from judgekit.judging.jobs import Job
from judgekit.judging.kinds import check_settings
from judgekit.judging.kinds.base import Kind
from judgekit.judging.kinds.outside import Score, verdicts_from
from judgekit.judging.options import Options
from judgekit.judging.plans import Plan
from judgekit.judging.resolving import Resolved, check_criteria, kind_of_judge
from judgekit.judging.runner import Budget, RunOptions, check_options
from judgekit.judging.runs import JudgeCard, Run
from judgekit.judging.settings import JudgeSettings
from judgekit.judging.tasks import Task
from judgekit.rubric import Rubric


class Judge(Definition, Displayed):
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
        super().__init__(settings, name, path, function)
        try:
            check_settings(settings)
        except InputError as error:
            raise InputError(f"{path or name}: {error}") from None

    @classmethod
    def create(cls, model: str, *, name: str = "judge", **settings: Any) -> Self:
        """A judge without a file.

        Args:
            model: The provider and the model, as in "ollama/qwen3:8b".
            name: What its certificate and reports are filed under.
            **settings: Any other keys of a judge file, such as `guidance` or `temperature`.
        """
        return cls(validate(JudgeSettings, {"model": model, **settings}, name), name)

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
    def kind(self) -> Kind:
        """Chat, embedded, function, outside, cascade or fitted. It says what the judge can do."""
        return kind_of_judge(self)

    @property
    def can_be_probed(self) -> bool:
        """Whether it can judge new texts. One that reads recorded scores cannot."""
        return self.kind.can_be_called

    @property
    def is_free(self) -> bool:
        """Whether its calls are known to cost nothing."""
        return self.kind.is_free

    def _recorded(self, judge: Definition, assignments: Any) -> Any:
        name = f"{judge.scores_name}.jsonl"
        scores = [s for _, s in read_log(Score, self.folder.parent / "imported" / name)]
        same = {(s.case_hash, s.metric): s for s in scores}
        cases = {case.id: case for case, _ in assignments}
        borrowed = [
            same[case.digest, metric].model_copy(update={"case": case.id})
            for metric in {s.metric for s in scores}
            for case in cases.values()
            if (case.digest, metric) in same
        ]
        tasks = dict.fromkeys(task for _, task in assignments)
        latest = {(s.case, s.metric): s for s in (*borrowed, *scores)}
        found = verdicts_from(list(latest.values()), judge, tasks, cases.values())
        by_key = {(verdict.case, verdict.criterion): verdict for verdict in found}
        return [by_key[case.id, task.criterion.name] for case, task in assignments]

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
        return type(self)(settings, name or self.name, self.path, self.function)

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
        from judgekit.judging.saving import save_judge  # A run is spared the import of tomlkit.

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

    def tasks(self, rubric: Rubric) -> dict[str, Task]:
        """The judge's prompt, settings and fingerprint for each criterion.

        Args:
            rubric: The criteria, such as a set's `rubric`.
        """
        return Resolved(self, rubric).tasks

    def check_against(self, rubric: Rubric) -> Self:
        """Refuse a [criteria] table that names no criterion, as it would be passed over.

        Args:
            rubric: The criteria, such as a set's `rubric`.
        """
        check_criteria(self, rubric)
        return self

    def card(self, rubric: Rubric) -> JudgeCard:
        """What a certificate and a report record of this judge.

        Args:
            rubric: The criteria, such as a set's `rubric`.
        """
        return Resolved(self, rubric).card()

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
            seed: The same seed draws the same sample.
            repeats: How often to ask about each case, to see how steady the judge is. The
                verdict is the first answer.
            cache: With False, every call is made afresh, and replaces what the cache held.
            max_calls: Stop after this many calls, retries included. Running again goes on.
            expect_models: If any are given, an answer by another model stops the run.
            not_before: Cached answers from before this moment are asked for again.
            progress: Whether to show a progress bar.
        """
        options = Options(
            sample=sample,
            seed=seed,
            repeats=repeats,
            cache=cache,
            max_calls=max_calls,
            expect_models=expect_models,
            not_before=not_before,
            progress=progress,
            recorded=self._recorded,
        )
        return Job(options).add(self, rubric, cases).run()

    def plan(self, rubric: Rubric, cases: Iterable[Case], **options: Unpack[RunOptions]) -> Plan:
        """What `run` would send and cost. It makes no call and needs no key.

        Args:
            rubric: The criteria, such as a set's `rubric`.
            cases: What to judge, such as a set's `cases`.
            **options: Those of `run`.
        """
        check_options(options)
        return Job(Options(**options, recorded=self._recorded)).add(self, rubric, cases).plan()

    def blocks(self) -> Iterator[Block]:
        yield Heading(self.name)
        yield Table(
            ("Setting", "Value"), list(self.settings.model_dump(exclude_unset=True).items())
        )
