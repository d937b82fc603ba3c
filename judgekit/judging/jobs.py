"""A job: the runs that one command needs, listed once, and then either shown or carried out.

    job = Job(Options(sample=50, max_calls=400))
    main = job.add(judge, rubric, cases)
    probes = job.add(judge, rubric, reworded, sample=None, repeats=1)

    job.plan()                  # A dry run: what all of them would send and cost.
    main.run(), probes.run()    # The real thing, with 400 calls between them.

A job whose later runs depend on its earlier ones, as tuning does, adds and runs them in turn.
"""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Protocol

from judgekit.advice import step
from judgekit.cases import Case, check_cases
from judgekit.errors import InputError, JudgekitWarning
from judgekit.judging import model_names
from judgekit.judging.answering import Assignment, total
from judgekit.judging.backend import Budget
from judgekit.judging.cache import open_cache
from judgekit.judging.definition import Definition
from judgekit.judging.kinds import alias_warning
from judgekit.judging.options import Options
from judgekit.judging.plans import Plan
from judgekit.judging.resolving import Resolved
from judgekit.judging.runs import Run, Usage
from judgekit.judging.sampling import sample_over_tags
from judgekit.judging.session import Session
from judgekit.judging.stages import Stage
from judgekit.rubric import Rubric


class Step(Protocol):
    """One run of a job, which has not been made yet."""

    def plan(self) -> Plan:
        """What `run` would send and cost. It makes no call and needs no key."""

    def run(self) -> Run:
        """Get the verdicts, within what is left of the job's budget."""


class Job:
    """Runs that share their options and one cap on calls."""

    def __init__(self, options: Options) -> None:
        self.options, self.budget = options, Budget.of(options.max_calls)
        self.steps: list[Step] = []

    def add(self, judge: Definition, rubric: Rubric, cases: Iterable[Case], **changes: Any) -> Step:
        """List a run, and check its judge and cases. `changes` are options for this run alone.

        For a set's own cases, `importing.outside_runs.add_set` also takes an outside judge.
        """
        calls = _Calls(judge, rubric, cases, replace(self.options, **changes), self.budget)
        self.steps.append(calls)
        return calls

    def plan(self) -> Plan:
        """What all the listed runs would send and cost, with the prompts of the first."""
        return Plan.of_all([each.plan() for each in self.steps])


def choose_cases(
    rubric: Rubric, cases: Iterable[Case], options: Options
) -> tuple[list[Case], int | None]:
    """The cases to judge and, if they are a sample, how many they were drawn from."""
    everything = list(check_cases(cases, rubric.mode).values())
    if not everything:
        raise InputError(f"There are no cases to judge. Add some with {step('import_cases')}.")
    rubric.require_written()
    if options.sample and options.sample < len(everything):
        return sample_over_tags(everything, options.sample, options.seed), len(everything)
    return everything, None


class _Calls:
    """A run in which judgekit calls the judge."""

    def __init__(
        self,
        judge: Definition,
        rubric: Rubric,
        cases: Iterable[Case],
        options: Options,
        budget: Budget,
    ) -> None:
        self._cases, self._sampled_from = choose_cases(rubric, cases, options)
        self._resolved, self._options, self._budget = Resolved(judge, rubric), options, budget
        self._card = self._resolved.card()

    def plan(self) -> Plan:
        with self._staged() as (stage, assignments):
            return self._resolved.kind.plan(stage, assignments)

    def run(self) -> Run:
        card, calls_before = self._card, self._budget.calls
        with self._staged() as (stage, assignments):
            verdicts = self._resolved.kind.verdicts(stage, assignments)
        stages = list(stage.with_members())
        for each in stages:
            _warn_about_models(each)
        usage = Usage(
            calls=self._budget.calls - calls_before,
            cached=stage.session.cached,
            input_tokens=total(*(each.input_tokens for each in stages)),
            output_tokens=total(*(each.output_tokens for each in stages)),
            cost=total(*(s.judge.settings.cost(s.input_tokens, s.output_tokens) for s in stages)),
        )
        if family := _reported_family(stage):
            card = card.model_copy(update={"family": family})
        return Run(card, verdicts, usage, self._sampled_from)

    @contextmanager
    def _staged(self) -> Iterator[tuple[Stage, list[Assignment]]]:
        with open_cache() as cache:
            stage = _stage(self._resolved, Session(cache, self._options, self._budget))
            yield stage, [(case, task) for case in self._cases for task in stage.tasks.values()]


def _stage(resolved: Resolved, session: Session) -> Stage:
    judge, kind, options = resolved.judge, resolved.kind, session.options
    is_recorded = options.recorded and not kind.first.can_be_called and not judge.second()
    backend = None if is_recorded else kind.backend(judge, resolved.tasks.values())
    members = [_stage(member, session) for member in resolved.members.values()]
    return Stage(judge, resolved.tasks, backend, session, members, range(options.repeats))


def _reported_family(stage: Stage) -> str | None:
    """The family of the model that answered, where a deployment's name gives none away."""
    settings = stage.judge.settings
    if settings.family or model_names.known_family(settings.model):
        return None
    return min(filter(None, map(model_names.known_family, stage.models)), default=None)


def _warn_about_models(stage: Stage) -> None:
    asked = stage.judge.settings.model
    alias = alias_warning(asked, stage.models) if stage.models else None
    change = model_names.change_warning(asked, stage.models)
    for message in filter(None, (alias, change, stage.cut_warning)):
        warnings.warn(message, JudgekitWarning, stacklevel=4)
