"""What every kind of judge answers. A kind overrides only that in which it differs."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Literal

from judgekit.judging.answering import Assignment
from judgekit.judging.backend import Backend
from judgekit.judging.definition import Definition
from judgekit.judging.plans import Plan
from judgekit.judging.prompts import Render
from judgekit.judging.settings import JudgeSettings, TaskSettings
from judgekit.judging.stages import Stage
from judgekit.judging.tasks import CodeDigest, Task
from judgekit.judging.verdicts import Verdict
from judgekit.modes import Mode
from judgekit.rubric import Criterion


class Kind(ABC):
    """Get one from `judge.kind` or `run.judge.kind`."""

    name: str
    # What the `model` of such a judge may have before its slash.
    providers: Collection[str] = ()
    # The keys of a judge file that only this kind reads.
    own_keys: Collection[str] = ()

    # Whether judgekit can ask for new verdicts, as running, probing and spot checks do.
    can_be_called = True
    # Whether its calls are known to cost nothing.
    is_free = False
    # Whether its answers hold a probability, which `thresholds` cut into levels.
    gives_probability = False
    # Whether a provider can put another model behind the same name.
    has_aliases = False
    # Whether one answer can take several calls.
    retries_calls = False
    # What `tune` can change in the judge itself, beside fitting it.
    tuning: Literal["examples", "escalation"] | None = None

    def __eq__(self, other: object) -> bool:
        return self is other or self.first.name == other

    def __hash__(self) -> int:
        return id(self)

    def __repr__(self) -> str:
        return f"<kind of judge: {self.name}>"

    @property
    def first(self) -> "Kind":
        """The kind that is asked first, which is another in a cascade or a fitted judge."""
        return self

    def check(self, settings: JudgeSettings) -> None:  # noqa: B027
        """Raise an InputError for settings that are wrong whatever the rubric."""

    def starter(self, settings: JudgeSettings) -> str:
        """What a new judge file holds below its `model`."""
        return ""

    def prompt(
        self, template: str | None, criterion: Criterion, mode: Mode, settings: TaskSettings
    ) -> Render:
        """How a case becomes a prompt. Unless overridden, the template is only fingerprinted."""
        return lambda _: template or ""

    def thresholds(self, criterion: Criterion, settings: TaskSettings) -> tuple[float, ...]:
        """Where a probability changes level."""
        return ()

    def number(self, verdict: Verdict) -> float | None:
        """The number that the judge gave, if it gives any. A fit can read one that is no level."""
        return None

    def parts(self, criterion: Criterion, settings: TaskSettings) -> dict[str, object]:
        """What this kind adds to the fingerprint. A part that is None is left out."""
        return {}

    def code(self, judge: Definition) -> CodeDigest | None:
        """The hash of the user's code, where that decides the verdicts."""
        return None

    def members(self, judge: Definition) -> dict[str, Definition]:
        """The other judges that it asks, each under the name of its part in the fingerprint."""
        return {}

    def uses(self, member: str, settings: TaskSettings) -> bool:
        """Whether one of the `members` has a part in a criterion with these settings."""
        return True

    def made_of(self, parts: Mapping[str, str], settings: TaskSettings) -> list[str]:
        """The fingerprints that the judges which it reads would have by themselves."""
        return []

    @abstractmethod
    def backend(self, judge: Definition, tasks: Iterable[Task]) -> Backend:
        """What answers its questions. Making it needs no key, and calls nothing."""

    def verdicts(self, stage: Stage, assignments: Sequence[Assignment]) -> list[Verdict]:
        """A verdict for each assignment. A kind with members asks them in `stage.members`."""
        return stage.ask(assignments)

    def plan(self, stage: Stage, assignments: Sequence[Assignment]) -> Plan:
        """What `verdicts` would send and cost."""
        return stage.plan(assignments)
