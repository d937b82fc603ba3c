"""What a run would do, worked out without a call."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from judgekit.display import Block, Code, Displayed, Heading, Text, count
from judgekit.judging.answering import total
from judgekit.judging.tasks import Question

# Rough rules for English, and for a verdict with a short explanation and a quote.
CHARACTERS_PER_TOKEN = 4
TOKENS_PER_REPLY = 100


def estimate_tokens(questions: Sequence[Question]) -> tuple[int, int]:
    """Tokens in and out."""
    characters = sum(len(question.prompt) for question in questions)
    return characters // CHARACTERS_PER_TOKEN, len(questions) * TOKENS_PER_REPLY


@dataclass(frozen=True, repr=False)
class Plan(Displayed):
    """`prompts` holds the exact prompt for the first case, by criterion."""

    prompts: dict[str, str] = field(default_factory=dict)
    calls: int = 0
    cached: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    # How many more calls a cascade makes if it escalates everything.
    escalations: int = 0

    def __add__(self, other: "Plan") -> "Plan":
        return Plan.of_all([self, other])

    @staticmethod
    def without_calls() -> "Plan":
        return Plan({}, 0, 0, 0, 0, None, 0)

    @staticmethod
    def of_all(plans: Sequence["Plan"]) -> "Plan":
        """Several runs together, with the prompts of the first that has any."""
        amounts = ("calls", "cached", "input_tokens", "output_tokens", "cost", "escalations")
        sums: dict[str, Any] = {key: total(*(getattr(p, key) for p in plans)) for key in amounts}
        return replace(next((plan for plan in plans if plan.prompts), plans[0]), **sums)

    def blocks(self) -> Iterator[Block]:
        for criterion, prompt in self.prompts.items():
            yield Heading(f"The prompt for {criterion}, on the first case")
            yield Code(prompt or "(A function has no prompt.)")
        yield Heading("The run")
        money = "" if self.cost is None else f", about ${self.cost:,.4f}"
        yield Text(
            f"{count(self.calls, 'call')} to make and {self.cached:,} in the cache. Roughly "
            f"{self.input_tokens:,} tokens in and {self.output_tokens:,} out{money}. "
            "A chat model that reasons first writes many more."
        )
        if self.escalations:
            yield Text(f"The second judge adds up to {count(self.escalations, 'call')}.")
