"""Running a judge over cases, or working out what that would take."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from judgekit.cases import Case, check_cases
from judgekit.errors import InputError, JudgekitWarning
from judgekit.judging import answering, cut_prompts, model_names, plans
from judgekit.judging.answering import Job, total
from judgekit.judging.backends.base import Backend
from judgekit.judging.backends.chat import ChatBackend
from judgekit.judging.backends.embedded import EmbeddedBackend
from judgekit.judging.backends.function import FunctionBackend
from judgekit.judging.runs import Run, Usage
from judgekit.judging.sampling import sample_over_tags
from judgekit.judging.session import Session
from judgekit.judging.tasks import Task
from judgekit.judging.verdicts import Verdict
from judgekit.rubric import Rubric

if TYPE_CHECKING:
    from judgekit.judging.judge import Judge


class Workload:
    """What is to be judged, checked before anything is paid for."""

    def __init__(
        self, rubric: Rubric, cases: Iterable[Case], sample: int | None, seed: int, repeats: int
    ) -> None:
        if repeats < 1 or (sample is not None and sample < 1):
            raise InputError("sample and repeats must be 1 or more.")
        everything = list(check_cases(cases, rubric.mode).values())
        if not everything:
            raise InputError("There are no cases to judge. Add some with `judgekit import`.")
        rubric.require_written()
        self.rubric, self.repeats = rubric, repeats
        self.cases = sample_over_tags(everything, sample, seed) if sample else everything
        self.sampled_from = len(everything) if len(self.cases) < len(everything) else None


@dataclass
class _Stage:
    """One judge's part in a run. A cascade has two."""

    judge: "Judge"
    workload: Workload
    session: Session
    input_tokens: int | None = None
    output_tokens: int | None = None
    models: set[str] = field(default_factory=set)
    cut_warning: str | None = None

    def __post_init__(self) -> None:
        self.tasks = self.judge.tasks(self.workload.rubric)
        self.backend = _backend(self.judge, self.tasks.values())

    def all_jobs(self) -> list[Job]:
        return [(case, task) for case in self.workload.cases for task in self.tasks.values()]

    def verdicts(self, jobs: list[Job], later: Sequence["_Stage"] = ()) -> list[Verdict]:
        """The stages that come `later` must have their keys before this one pays for a call."""
        repeats = self.workload.repeats
        questions = list(answering.questions(jobs, repeats))
        checks = [s.backend.check_credentials for s in later if isinstance(s.backend, ChatBackend)]
        answers, paid = self.session.answer(self.backend, questions, self.judge.name, checks)
        self.input_tokens = total(*(reply.input_tokens for reply in paid))
        self.output_tokens = total(*(reply.output_tokens for reply in paid))
        self.models = {answer.reported_model for answer in answers if answer.reported_model}
        self.cut_warning = cut_prompts.ceiling_warning(
            self.judge.settings.model, (answer.input_tokens for answer in answers)
        )
        return list(answering.verdicts(jobs, answers, repeats, self.judge.settings))

    def take_over(self, jobs: list[Job], verdicts: list[Verdict]) -> None:
        """As a cascade's second judge, replace the verdicts that the first was unsure of."""
        unsure = {
            position: (case, self.tasks[task.criterion.name])
            for position, (case, task) in enumerate(jobs)
            if answering.is_unsure(verdicts[position], task.settings, task.thresholds)
        }
        for position, verdict in zip(unsure, self.verdicts(list(unsure.values())), strict=True):
            verdicts[position] = answering.escalated(verdicts[position], verdict)

    def cost(self, input_tokens: int | None, output_tokens: int | None) -> float | None:
        prices = self.judge.settings.prices
        return prices.cost(input_tokens, output_tokens) if prices else None

    def reported_family(self) -> str | None:
        """The family of the model that answered, where a deployment's name gives none away."""
        settings = self.judge.settings
        if settings.family or model_names.known_family(settings.model):
            return None
        return min(filter(None, map(model_names.known_family, self.models)), default=None)

    def warn_about_models(self) -> None:
        asked = self.judge.settings.model
        alias = model_names.alias_warning(asked, self.models) if self.models else None
        change = model_names.change_warning(asked, self.models)
        for message in filter(None, (alias, change, self.cut_warning)):
            warnings.warn(message, JudgekitWarning, stacklevel=4)


def run(judge: "Judge", workload: Workload, session: Session) -> Run:
    card = judge.card(workload.rubric)
    stages = [_Stage(each, workload, session) for each in (judge, judge.second()) if each]
    jobs = stages[0].all_jobs()
    verdicts = stages[0].verdicts(jobs, stages[1:])
    for second in stages[1:]:
        second.take_over(jobs, verdicts)
    for stage in stages:
        stage.warn_about_models()
    usage = Usage(
        calls=session.budget.calls,
        cached=session.cached,
        input_tokens=total(*(stage.input_tokens for stage in stages)),
        output_tokens=total(*(stage.output_tokens for stage in stages)),
        cost=total(*(stage.cost(stage.input_tokens, stage.output_tokens) for stage in stages)),
    )
    if family := stages[0].reported_family():
        card = card.model_copy(update={"family": family})
    return Run(card, verdicts, usage, workload.sampled_from)


def plan(judge: "Judge", workload: Workload, session: Session) -> plans.Plan:
    stage = _Stage(judge.check_against(workload.rubric), workload, session)
    questions = list(answering.questions(stage.all_jobs(), workload.repeats))
    answers, waiting = session.look_up(stage.backend, questions)
    tokens = plans.estimate_tokens([questions[positions[0]] for positions in waiting.values()])
    prompts = {
        name: next(question.prompt for question in questions if question.task is task)
        for name, task in stage.tasks.items()
    }
    return plans.Plan(
        prompts,
        len(waiting),
        sum(answer is not None for answer in answers),
        *tokens,
        stage.cost(*tokens),
        escalations=len(questions) if judge.settings.escalate_to else 0,
    )


def _backend(judge: "Judge", tasks: Iterable[Task]) -> Backend:
    settings = judge.settings
    if settings.provider == "outside":
        raise InputError(
            f"{judge.name} runs outside judgekit, which cannot call it. Bring its verdicts with "
            "`judgekit import --judge`, or with `judgekit gate --verdicts`."
        )
    if settings.provider == "local":
        return EmbeddedBackend(settings, judge.folder)
    if settings.provider == "python":
        return FunctionBackend(settings, judge.folder, judge.function)
    return ChatBackend(settings, tasks)
