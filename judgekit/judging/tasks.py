"""A judge's settings resolved for one criterion, and the questions that follow from them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from judgekit.files import digest
from judgekit.judging import prompts
from judgekit.judging.settings import TaskSettings
from judgekit.modes import Mode
from judgekit.rubric import Criterion


class CodeDigest(NamedTuple):
    """`released` is the hash in certificates from before helpers counted. Often they are equal."""

    current: str
    released: str


def fingerprint_of(parts: Mapping[str, str]) -> str:
    return digest(sorted(parts.items()))


@dataclass(frozen=True, eq=False)
class Task:
    """One judge on one criterion."""

    criterion: Criterion
    mode: Mode
    settings: TaskSettings
    render: prompts.Render
    prompt: str
    prompt_version: str
    thresholds: tuple[float, ...]
    parts: dict[str, str]
    # The parts that an earlier release hashed in another way.
    released_parts: dict[str, str] = field(default_factory=dict)

    @property
    def cuts(self) -> tuple[float, ...]:
        return self.thresholds

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint_of(self.parts)

    @cached_property
    def released_fingerprint(self) -> str:
        return fingerprint_of(self.parts | self.released_parts)

    @cached_property
    def prompt_hash(self) -> str:
        return digest(self.prompt)

    def shows(self, text: str) -> bool:
        """Whether the prompt has a place for this text of a case."""
        return f"{{{{{text}}}}}" in self.prompt


@dataclass(slots=True)
class Question:
    """One call's worth of work. It holds only the texts that a judge may see."""

    task: Task
    texts: dict[str, str]
    repeat: int

    @property
    def prompt(self) -> str:
        return self.task.render(self.texts)
