"""A cascade: a cheap judge that hands the verdicts it is unsure of to a stronger one."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from judgekit.judging.answering import Assignment, answer_of, questions, total
from judgekit.judging.definition import Definition
from judgekit.judging.kinds.base import Kind
from judgekit.judging.kinds.wrapper import Wrapper
from judgekit.judging.plans import Plan
from judgekit.judging.settings import TaskSettings
from judgekit.judging.stages import Stage
from judgekit.judging.tasks import fingerprint_of
from judgekit.judging.verdicts import Verdict
from judgekit.rubric import Criterion

_SECOND = "second judge"


class Cascade(Wrapper):
    """Any judge with `escalate_to`."""

    name = "cascade"
    tuning = "escalation"

    def __init__(self, first: Kind, second: Kind) -> None:
        super().__init__(first, second)
        self.can_be_called = first.can_be_called
        self.gives_probability = first.gives_probability and second.gives_probability

    def parts(self, criterion: Criterion, settings: TaskSettings) -> dict[str, object]:
        has_probability = self.first.gives_probability or settings.probabilities
        margin = settings.unsure_margin if has_probability else None
        return self.first.parts(criterion, settings) | {"unsure_margin": margin}

    def members(self, judge: Definition) -> dict[str, Definition]:
        second = judge.second()
        return {_SECOND: second} if second else {}

    def made_of(self, parts: Mapping[str, str], settings: TaskSettings) -> list[str]:
        added = (_SECOND, "unsure_margin", "unsure_levels")
        first = {part: value for part, value in parts.items() if part not in added}
        return [fingerprint_of(first), parts[_SECOND]]

    def verdicts(self, stage: Stage, assignments: Sequence[Assignment]) -> list[Verdict]:
        verdicts, second = stage.ask(assignments), stage.members[0]
        unsure = {
            position: (case, second.tasks[task.criterion.name])
            for position, (case, task) in enumerate(assignments)
            if is_unsure(verdicts[position], task.settings, task.thresholds)
        }
        for position, verdict in zip(unsure, second.ask(list(unsure.values())), strict=True):
            verdicts[position] = _escalated(verdicts[position], verdict)
        return verdicts

    def plan(self, stage: Stage, assignments: Sequence[Assignment]) -> Plan:
        at_most = sum(1 for _ in questions(assignments, stage.repeats))
        return replace(stage.plan(assignments), escalations=at_most)


def is_unsure(verdict: Verdict, settings: TaskSettings, thresholds: Sequence[float]) -> bool:
    """Whether a cascade should hand this verdict to its second judge."""
    near_a_threshold = any(
        abs(answer.probability - threshold) < settings.unsure_margin
        for answer in verdict.orders or (verdict,)
        if answer.probability is not None
        for threshold in thresholds
    )
    barely_chosen = any(
        answer.probabilities[answer.score] < 0.5 + settings.unsure_margin
        for answer in verdict.orders or (verdict,)
        if answer.probabilities and answer.score
    )
    return (
        verdict.score is None
        or verdict.quote_found is False
        or verdict.flipped
        or verdict.score in settings.unsure_levels
        or near_a_threshold
        or barely_chosen
    )


def _escalated(first: Verdict, second: Verdict) -> Verdict:
    """The second judge's verdict as the cascade's, at the cost of both."""
    return replace(
        second,
        fingerprint=first.fingerprint,
        escalated_from=answer_of(first),
        cost=total(first.cost, second.cost),
        seconds=total(first.seconds, second.seconds),
    )
