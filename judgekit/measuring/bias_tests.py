"""What a test for bias found."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from judgekit.display import signed
from judgekit.golden.settings import Bars
from judgekit.measuring.agreement import figure
from judgekit.stats.bias import BiasFinding, finding
from judgekit.stats.intervals import Estimate

BiasName = Literal["position", "length", "tone", "self_preference"]

EXAMPLES = 3
PROBED_BIASES: tuple[BiasName, ...] = ("length", "tone")

_PRECEDENCE = [
    ("probe", "found"),
    ("association", "found"),
    ("probe", "unknown"),
    ("probe", "none"),
    ("association", "unknown"),
    ("association", "none"),
]
_REMEDIES: dict[BiasName, str] = {
    "position": "Keep judging pairs in both orders, as judgekit does, or use a stronger model.",
    "length": "Show the judge what a short, right answer looks like: more is not better.",
    "tone": "Tell the judge to check the facts and to pass over confidence and courtesy.",
    "self_preference": "Use a judge from another family than the model that wrote the outputs.",
}


@dataclass(frozen=True)
class BiasTest:
    """`effect` is in `unit`. Without one, `reason` says why there is none."""

    title: str
    method: Literal["association", "probe"]
    margin: float
    effect: Estimate | None = None
    unit: str = "levels"
    reason: str | None = None
    detail: str = ""
    # The cases that show it best, by id, each with what happened.
    examples: dict[str, str] = field(default_factory=dict)

    @property
    def finding(self) -> BiasFinding:
        return finding(self.effect, self.margin)

    @property
    def size(self) -> float:
        return abs(self.effect.value) if self.effect else 0

    @property
    def exceeds_margin(self) -> bool:
        return self.finding == "found" and self.size > self.margin

    @property
    def why_unknown(self) -> str | None:
        if self.finding != "unknown":
            return None
        return self.reason or "too few cases to tell it from zero, or to rule it out"

    @property
    def sentence(self) -> str:
        if self.effect is None:
            return f"{self.title}: not tested, as {self.why_unknown}."
        outcome = {
            "found": "a cause" if self.method == "probe" else "an association, not yet a cause",
            "none": f"within the margin of {self.margin}",
            "unknown": self.why_unknown,
        }[self.finding]
        return f"{self.title}: {signed(self.effect)} {self.unit}; {outcome}."

    def to_dict(self) -> dict[str, Any]:
        effect, interval = figure("effect", self.effect).values()
        return {
            "test": self.title,
            "effect": effect,
            "ci": interval,
            "method": self.method,
            "finding": self.finding,
            "reason": self.why_unknown,
        }


@dataclass(frozen=True)
class Bias:
    name: BiasName
    tests: list[BiasTest]

    @property
    def title(self) -> str:
        return self.name.replace("_", "-").capitalize()

    @property
    def main(self) -> BiasTest:
        """A probe outweighs an association, unless it cannot tell and the association can."""
        probes = [test for test in self.tests if test.method == "probe" and test.effect]
        ruled_out = probes and all(test.finding == "none" for test in probes)

        def weight(test: BiasTest) -> tuple[int, float]:
            rank = (
                _PRECEDENCE.index((test.method, test.finding)) if test.effect else len(_PRECEDENCE)
            )
            return -rank, test.size

        return max(probes if ruled_out else self.tests, key=weight)

    @property
    def finding(self) -> BiasFinding:
        return self.main.finding

    @property
    def outcome(self) -> str:
        """The finding, in a reader's words."""
        if self.main.effect is None:
            return "not tested"
        found = "found" if self.main.method == "probe" else "suspected"
        return {"found": found, "none": "ruled out", "unknown": "unclear"}[self.finding]

    @property
    def remedy(self) -> str:
        if self.name == "length" and self.main.effect and self.main.effect.value < 0:
            return "Say in the guidance that words which add no claim must not lower the score."
        return _REMEDIES[self.name]

    def blocks_gate(self, bars: Bars, criterion: str) -> bool:
        proven = self.name in PROBED_BIASES and self.main.method == "probe"
        return proven and self.main.exceeds_margin and not is_waived(bars, self.name, criterion)

    def to_dict(self) -> dict[str, Any]:
        return self.main.to_dict() | {"tests": [test.to_dict() for test in self.tests]}


def is_waived(bars: Bars, bias: str, criterion: str) -> bool:
    return bias in bars.waive_bias or f"{bias}:{criterion}" in bars.waive_bias


def strongest(
    effect: Estimate | None, candidates: Iterable[tuple[float, str, str]]
) -> dict[str, str]:
    """The few cases that show the effect best. A candidate is (shift, case id, what happened)."""
    sign = -1 if effect and effect.value < 0 else 1
    ranked = sorted((c for c in candidates if sign * c[0] > 0), key=lambda c: -sign * c[0])
    return {case: happened for _, case, happened in ranked[:EXAMPLES]}
