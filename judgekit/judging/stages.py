"""One judge's part in a run: the questions that it is asked, and what they cost."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from judgekit.judging import answering, cut_prompts
from judgekit.judging.answering import Assignment, total
from judgekit.judging.backend import Backend
from judgekit.judging.definition import Definition
from judgekit.judging.plans import Plan, estimate_tokens
from judgekit.judging.session import Session
from judgekit.judging.tasks import Task
from judgekit.judging.verdicts import Verdict


@dataclass
class Stage:
    """`members` are the stages of the judges that this one asks, such as a cascade's second.

    A judge whose verdicts are recorded has no `backend`.
    """

    judge: Definition
    tasks: dict[str, Task]
    backend: Backend | None
    session: Session
    members: Sequence["Stage"]
    repeats: range
    input_tokens: int | None = None
    output_tokens: int | None = None
    models: set[str] = field(default_factory=set)
    cut_warning: str | None = None

    def with_members(self) -> Iterator["Stage"]:
        yield self
        for member in self.members:
            yield from member.with_members()

    def ask(self, assignments: Sequence[Assignment]) -> list[Verdict]:
        """The verdicts of this judge's own back end."""
        if self.backend is None:
            assert self.session.options.recorded
            return self.session.options.recorded(self.judge, assignments)
        settings, questions = (
            self.judge.settings,
            list(answering.questions(assignments, self.repeats)),
        )
        # The members must have their keys before this judge pays for a call.
        checks = [each.backend.check_credentials for each in self.with_members() if each.backend]
        answers, paid = self.session.answer(self.backend, questions, self.judge.name, checks)
        self.input_tokens = total(self.input_tokens, *(reply.input_tokens for reply in paid))
        self.output_tokens = total(self.output_tokens, *(reply.output_tokens for reply in paid))
        self.models |= {answer.reported_model for answer in answers if answer.reported_model}
        self.cut_warning = cut_prompts.ceiling_warning(
            settings.model, (answer.input_tokens for answer in answers)
        )
        return list(answering.verdicts(assignments, answers, len(self.repeats), settings))

    def plan(self, assignments: Sequence[Assignment]) -> Plan:
        """What `ask` would send and cost."""
        if self.backend is None:
            return Plan.without_calls()
        questions = list(answering.questions(assignments, self.repeats))
        answers, waiting = self.session.look_up(self.backend, questions)
        tokens = estimate_tokens([questions[positions[0]] for positions in waiting.values()])
        firsts = {question.task.criterion.name: question for question in reversed(questions)}
        prompts = {name: firsts[name].prompt for name in self.tasks if name in firsts}
        cached = sum(answer is not None for answer in answers)
        return Plan(prompts, len(waiting), cached, *tokens, self.judge.settings.cost(*tokens), 0)
