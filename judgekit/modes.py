"""How outputs are judged: alone, against a reference, or in pairs."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Literal, TypeVar

Value = TypeVar("Value")
ModeName = Literal["pointwise", "pairwise", "reference"]

# The fields of a case that hold a pair's two outputs. Any other case has only the first.
SIDES = ("output", "output_b")
PAIR_LEVELS = {"a": "A is better.", "tie": "Neither is better.", "b": "B is better."}


class Mode(StrEnum):
    POINTWISE = "pointwise"
    PAIRWISE = "pairwise"
    REFERENCE = "reference"

    def __repr__(self) -> str:
        return repr(self.value)

    @property
    def compares(self) -> bool:
        """Whether a level says which of two outputs is better, so that nothing passes or fails."""
        return self is Mode.PAIRWISE

    @property
    def judged(self) -> tuple[str, ...]:
        """The fields that hold the text to be judged."""
        return SIDES if self.compares else SIDES[:1]

    @property
    def needs(self) -> tuple[str, ...]:
        """The fields that every case must have."""
        return (*self.judged, "reference") if self is Mode.REFERENCE else self.judged

    @property
    def titles(self) -> dict[str, str]:
        """What a reader calls each text, in reading order."""
        outputs = {"output": "A", "output_b": "B"} if self.compares else {"output": "Output"}
        return {"input": "Input", "context": "Context", "reference": "Reference", **outputs}

    @property
    def effect_per_level(self) -> float:
        """How much one level's move counts as an effect. In pairs, from a loss to a win is one."""
        return 0.5 if self.compares else 1

    @staticmethod
    def swap(texts: Mapping[str, Value]) -> dict[str, Value]:
        """A pair's texts with its two outputs in each other's place."""
        return {**texts, "output": texts["output_b"], "output_b": texts["output"]}

    @staticmethod
    def swap_level(level: str) -> str:
        """A pair's level when its two outputs change places."""
        return {"a": "b", "b": "a"}.get(level, level)
