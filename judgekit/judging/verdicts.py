"""What a judge said: one answer per call, and one verdict per case and criterion."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated

from judgekit.cases import TEXT_FIELDS, Case, cluster_name
from judgekit.conversations.judged import turns_of
from judgekit.conversations.stored import READS_PARTS, WRITES_PARTS
from judgekit.conversations.turns import Turn
from judgekit.files import FORMAT, PartsFormat

_Text = Annotated[str, READS_PARTS, WRITES_PARTS]

# These are slotted dataclasses, not pydantic models: a run makes hundreds of thousands.


@dataclass(slots=True)
class Claim:
    claim: str
    support: str | None
    found: bool


@dataclass(slots=True)
class Answer:
    """One reply, read. A failure is never a score: it leaves `score` None and gives `problem`."""

    score: str | None = None
    problem: str | None = None
    explanation: str | None = None
    quote: str | None = None
    quote_found: bool | None = None
    claims: list[Claim] | None = None
    unsupported_claims: int | None = None
    # The higher, the better the output: the embedded judge's probability of yes, or a chat judge's
    # for the passing levels together (with no pass line, its mean level from 0 to 1). A pair's
    # verdict has none. Each of its `orders` has that of the output shown second, plus half a tie's.
    probability: float | None = None
    raw: str | None = None
    reported_model: str | None = None
    system_fingerprint: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    seconds: float | None = None
    time: datetime | None = None
    # In a conversation, the number of the turn that holds the quote.
    quote_turn: int | None = None
    # A chat judge's probability of each level, adding up to 1. For a pair they name the original
    # sides, as `score` does, and the verdict has the mean of its two orders.
    probabilities: dict[str, float] | None = None

    @property
    def cause(self) -> str | None:
        """The fixed words that start `problem`. Unlike the rest, they cannot echo a case."""
        return self.problem and self.problem.partition(":")[0]


@dataclass(slots=True, kw_only=True)
class Verdict(Answer):
    """The judge's level for one case and criterion, with all that is needed to check it.

    Runs make these. `score` is the level or, if there is none, `problem` says why. `explanation`,
    `quote` and `claims` are the judge's evidence, and `raw` is its whole reply. docs/formats.md
    lists every field.
    """

    format: PartsFormat = FORMAT
    case: str
    criterion: str
    input: _Text | None = None
    context: _Text | None = None
    reference: _Text | None = None
    output: _Text | None = None
    output_b: _Text | None = None
    tags: tuple[str, ...] = ()
    group: str | None = None
    requested_model: str
    prompt_version: str
    prompt_hash: str
    fingerprint: str
    cost: float | None = None
    # A pair's two answers, as given and then swapped. Both scores name the original sides.
    orders: list[Answer] | None = None
    # Every repeat's score. The verdict is the first, since a pipeline asks only once.
    repeats: list[str | None] | None = None
    # In a cascade, the first judge's answer where the second had the last word.
    escalated_from: Answer | None = None
    # From a fitted judge: the signals that it read, and who answered for each model of its jury.
    signals: dict[str, float] | None = None
    jury_models: dict[str, str | None] | None = None

    @property
    def texts(self) -> dict[str, str]:
        return {name: text for name in TEXT_FIELDS if (text := getattr(self, name)) is not None}

    @property
    def turns(self) -> tuple[Turn, ...]:
        """The whole conversation, in a pair with side A. A plain case has none."""
        return turns_of(self.texts)

    @property
    def cluster(self) -> str:
        """The same for verdicts on cases that share a source."""
        return cluster_name(self.case, self.group)

    @property
    def flipped(self) -> bool:
        """Whether a pair's verdict changed with the order of its two outputs."""
        return self.score is not None and len({each.score for each in self.orders or ()}) > 1


def case_of(verdict: Verdict) -> Case:
    """The case that was judged, as far as its verdict records it."""
    return Case(id=verdict.case, tags=verdict.tags, group=verdict.group, **verdict.texts)


def storable(text: str) -> str:
    """JSON may escape half of an emoji, which no file or database takes."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def plain_text(value: object) -> str | None:
    """A reply's field as text that can be stored, if it is text at all."""
    return storable(value) if isinstance(value, str) else None
