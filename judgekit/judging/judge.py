"""A judge: a model, a prompt and settings."""

import warnings
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, Self

from judgekit import workspace
from judgekit.cases import Case, check_cases
from judgekit.display import Block, Displayed, Heading, Table
from judgekit.errors import InputError, JudgekitWarning, choices
from judgekit.files import PathLike, read_toml, validate
from judgekit.judging import answering, model_names, plans
from judgekit.judging.answering import Job, total
from judgekit.judging.backends import function as functions
from judgekit.judging.backends.base import Backend, Budget, Reply
from judgekit.judging.backends.chat import ChatBackend
from judgekit.judging.backends.embedded import EmbeddedBackend
from judgekit.judging.cache import open_cache
from judgekit.judging.runs import JudgeCard, Run, TaskCard, Usage
from judgekit.judging.sampling import sample_over_tags
from judgekit.judging.session import Session
from judgekit.judging.settings import JudgeSettings
from judgekit.judging.tasks import Task, resolve
from judgekit.judging.verdicts import Verdict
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
        return cls(
            cls.create(f"python/{name}", name=name, **settings).settings, name, None, function
        )

    def edited(self, *, name: str | None = None, **changes: Any) -> Self:
        """A copy with other settings, for trying an idea before it goes into a file."""
        data = self.settings.model_dump(exclude_unset=True) | changes
        settings = validate(JudgeSettings, data, name or self.name)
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
        second, code = self.second(), {}
        if self.function:
            code["code"] = functions.function_digest(self.function)
        elif self.settings.provider == "python":
            code["code"] = functions.file_digest(self.folder, self.settings.model_name)
        seconds, tasks = second.tasks(rubric) if second else {}, {}
        for name, criterion in rubric.criteria.items():
            identity = code | ({"second judge": seconds[name].fingerprint} if seconds else {})
            try:
                tasks[name] = resolve(
                    self.settings, criterion, rubric.mode, self.folder, **identity
                )
            except InputError as error:
                raise InputError(f"{self.path or self.name}, for {name}: {error}") from None
        return tasks

    def check_against(self, rubric: Rubric) -> Self:
        """Refuse a [criteria] table that names no criterion, as it would be passed over."""
        for name in self.settings.criteria.keys() - rubric.all_names:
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
        card, second, cases = self.card(rubric), self.second(), list(cases)
        jobs = self._jobs(rubric, cases, sample, seed, repeats)
        with open_cache(workspace.scratch("cache.sqlite")) as store:
            session = Session(store, Budget(max_calls), cache, progress, expect_models)
            verdicts, spent = self._judge(session, jobs, repeats)
            if second:
                spent += second._take_over(session, rubric, jobs, verdicts, repeats)
        usage = Usage(
            calls=session.budget.calls,
            cached=session.cached,
            input_tokens=total(*(reply.input_tokens for reply, _ in spent)),
            output_tokens=total(*(reply.output_tokens for reply, _ in spent)),
            cost=total(*(cost for _, cost in spent)),
        )
        run = Run(card, verdicts, usage, len(cases) if sample and sample < len(cases) else None)
        aliases = (model_names.alias_warning(model) for model in run.models)
        for message in filter(None, (*aliases, run.model_change)):
            warnings.warn(message, JudgekitWarning, stacklevel=2)
        return run

    def plan(
        self,
        rubric: Rubric,
        cases: Iterable[Case],
        *,
        sample: int | None = None,
        seed: int = 0,
        repeats: int = 1,
        cache: bool = True,
    ) -> plans.Plan:
        """What `run` would send and cost. It makes no call and needs no key."""
        jobs = self.check_against(rubric)._jobs(rubric, list(cases), sample, seed, repeats)
        asked = list(answering.questions(jobs, repeats))
        with open_cache(workspace.scratch("cache.sqlite")) as store:
            answers, waiting = Session(store, reuse=cache).look_up(self._backend(jobs), asked)
        unsent = [asked[positions[0]] for positions in waiting.values()]
        characters = sum(len(question.task.render(question.texts)) for question in unsent)
        tokens = characters // plans.CHARACTERS_PER_TOKEN, len(unsent) * plans.TOKENS_PER_REPLY
        first = answering.questions(jobs[: len(rubric.criteria)], 1)
        prompts: dict[str, str] = {}
        for question in first:
            prompts.setdefault(question.task.criterion.name, question.task.render(question.texts))
        return plans.Plan(
            prompts,
            len(unsent),
            sum(answer is not None for answer in answers),
            *tokens,
            self._cost(*tokens),
            escalations=len(asked) if self.settings.escalate_to else 0,
        )

    def blocks(self) -> Iterator[Block]:
        yield Heading(self.name)
        yield Table(
            ("Setting", "Value"), list(self.settings.model_dump(exclude_unset=True).items())
        )

    def _jobs(
        self, rubric: Rubric, cases: list[Case], sample: int | None, seed: int, repeats: int
    ) -> list[Job]:
        if repeats < 1 or (sample is not None and sample < 1):
            raise InputError("sample and repeats must be 1 or more.")
        if not check_cases(cases, rubric.mode):
            raise InputError("There are no cases to judge. Add some with `judgekit import`.")
        rubric.require_written()
        tasks = self.tasks(rubric).values()
        chosen = sample_over_tags(cases, sample, seed) if sample else cases
        return [(case, task) for case in chosen for task in tasks]

    def _judge(
        self, session: Session, jobs: list[Job], repeats: int
    ) -> tuple[list[Verdict], list[tuple[Reply, float | None]]]:
        """The verdicts, and each reply that was paid for with its cost."""
        asked = list(answering.questions(jobs, repeats))
        answers, paid = session.answer(self._backend(jobs), asked, self.name)
        spent = [(reply, self._cost(reply.input_tokens, reply.output_tokens)) for reply in paid]
        return list(answering.verdicts(jobs, answers, repeats, self.settings)), spent

    def _take_over(
        self,
        session: Session,
        rubric: Rubric,
        jobs: list[Job],
        verdicts: list[Verdict],
        repeats: int,
    ) -> list[tuple[Reply, float | None]]:
        """As a cascade's second judge, replace the verdicts that the first was unsure of."""
        tasks = self.tasks(rubric)
        unsure = {
            position: (case, tasks[task.criterion.name])
            for position, (case, task) in enumerate(jobs)
            if answering.is_unsure(verdicts[position], task.settings, task.thresholds)
        }
        better, spent = self._judge(session, list(unsure.values()), repeats)
        for position, verdict in zip(unsure, better, strict=True):
            verdicts[position] = answering.escalated(verdicts[position], verdict)
        return spent

    def _cost(self, input_tokens: int | None, output_tokens: int | None) -> float | None:
        prices = self.settings.prices
        return prices.cost(input_tokens, output_tokens) if prices else None

    def _backend(self, jobs: list[Job]) -> Backend:
        settings = self.settings
        if settings.provider == "outside":
            raise InputError(
                f"{self.name} runs outside judgekit, which cannot call it. Bring its verdicts with "
                "`judgekit import --judge`, or with `judgekit gate --verdicts`."
            )
        if settings.provider == "local":
            return EmbeddedBackend(settings, self.folder)
        if settings.provider == "python":
            function = self.function or functions.load_function(self.folder, settings.model_name)
            return functions.FunctionBackend(function, settings.model_name, settings.concurrency)
        return ChatBackend(settings, list({task for _, task in jobs}))


def _find(name: str, folder: Path) -> Path:
    for file in (folder / f"{name}.toml", folder / name, workspace.locate(name)):
        if file.is_file():
            return file
    known = sorted(file.stem for file in folder.glob("*.toml"))
    raise InputError(
        f"There is no judge {name!r} in {folder}. {choices(name, known)} "
        "`judgekit new judge` makes one."
    )
