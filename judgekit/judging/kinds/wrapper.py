"""What a cascade and a fitted judge share: each adds a step to a judge of another kind."""

from collections.abc import Iterable

from judgekit.judging.backend import Backend
from judgekit.judging.definition import Definition
from judgekit.judging.kinds.base import Kind
from judgekit.judging.prompts import Render
from judgekit.judging.settings import TaskSettings
from judgekit.judging.tasks import CodeDigest, Task
from judgekit.modes import Mode
from judgekit.rubric import Criterion


class Wrapper(Kind):
    """Its prompt and back end stay those of the `inner` kind. It also asks the `others`."""

    def __init__(self, inner: Kind, *others: Kind) -> None:
        self.inner, every = inner, (inner, *others)
        self.is_free = all(kind.is_free for kind in every)
        self.retries_calls = any(kind.retries_calls for kind in every)

    @property
    def first(self) -> Kind:
        return self.inner.first

    def prompt(
        self, template: str | None, criterion: Criterion, mode: Mode, settings: TaskSettings
    ) -> Render:
        return self.inner.prompt(template, criterion, mode, settings)

    def thresholds(self, criterion: Criterion, settings: TaskSettings) -> tuple[float, ...]:
        return self.inner.thresholds(criterion, settings)

    def code(self, judge: Definition) -> CodeDigest | None:
        return self.inner.code(judge)

    def backend(self, judge: Definition, tasks: Iterable[Task]) -> Backend:
        return self.inner.backend(judge, tasks)
