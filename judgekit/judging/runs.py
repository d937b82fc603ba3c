"""What a judge said: an answer per call, a verdict per case and criterion, and a whole run."""

import hashlib
import os
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, fields
from datetime import datetime
from functools import cache, cached_property
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self, TypeVar

from pydantic import TypeAdapter, ValidationError, model_validator

from judgekit import workspace
from judgekit.cases import TEXT_FIELDS, Case, cluster_name
from judgekit.conversations.judged import turns_of
from judgekit.conversations.turns import READS_PARTS, WRITES_PARTS, Turn
from judgekit.display import Block, Bullets, Displayed, Heading, Table, Text, count, share
from judgekit.errors import InputError
from judgekit.files import (
    FORMAT,
    PartsFormat,
    PathLike,
    Record,
    encodable,
    invalid,
    read_record,
    reading,
    refuse_conflict,
    remove,
    replacing,
    write_record,
)
from judgekit.migrate import judge_table, run_lacks_verdicts

if TYPE_CHECKING:
    import pandas as pd

Amount = TypeVar("Amount", int, float)
_Text = Annotated[str, READS_PARTS, WRITES_PARTS]
# For each judge, the runs on so many files of outputs are kept for a draw to go by.
KEPT_FILES = 3

# Answers and verdicts are slotted dataclasses, not pydantic models: a run makes a great many.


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
    cost: float | None = None
    # Who served the model, where a gateway such as OpenRouter says so.
    host: str | None = None

    @property
    def cause(self) -> str | None:
        """The fixed words that start `problem`. Unlike the rest, they cannot echo a case."""
        return self.problem and self.problem.partition(":")[0]


answer_values = attrgetter(*(each.name for each in fields(Answer)))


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


class TaskCard(Record):
    """The judge as it stood for one criterion. `parts` is all that the fingerprint hashes."""

    fingerprint: str
    parts: dict[str, str]
    prompt: str
    prompt_version: str
    # Where the embedded judge's probability changes level.
    cuts: tuple[float, ...] = ()
    tuned_on: tuple[str, ...] = ()
    fitted_on: tuple[str, ...] = ()
    # For a cascade or a fit, the fingerprints of the judges that it reads.
    made_of: tuple[str, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, data: Any) -> Any:
        return judge_table(data)

    @property
    def learned_from(self) -> tuple[str, ...]:
        """The ids of the cases that the judge was tuned or fitted on."""
        return self.tuned_on + self.fitted_on


class JudgeCard(Record):
    """What a run, a certificate and a report record of a judge."""

    name: str
    model: str
    family: str
    escalates_to: str | None = None
    # For a fitted judge, the model of each other judge that it weighs.
    jury: dict[str, str] | None = None
    criteria: dict[str, TaskCard]

    @property
    def models(self) -> list[str]:
        """Its own model, and those of the other judges that it asks."""
        return list(filter(None, (self.model, self.escalates_to, *(self.jury or {}).values())))

    @property
    def can_be_probed(self) -> bool:
        """Whether it can judge new texts. One that reads recorded scores cannot."""
        return not any(model.startswith("outside/") for model in self.models)


class Usage(Record):
    """What this run spent. Cached answers cost nothing, and None means not reported."""

    calls: int = 0
    cached: int = 0
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None

    @property
    def sentence(self) -> str:
        parts = [f"{count(self.calls, 'call')}, {self.cached:,} from the cache"]
        if self.input_tokens is not None and self.output_tokens is not None:
            parts.append(f"{self.input_tokens:,} tokens in, {self.output_tokens:,} out")
        if self.cost is not None:
            parts.append(f"${self.cost:,.4f}")
        return "; ".join(parts) + "."


class _RunFile(Record):
    format: PartsFormat = FORMAT
    judge: JudgeCard
    usage: Usage
    sampled_from: int | None = None
    # How many verdicts were saved.
    verdicts: int | None = None

    def is_whole(self, verdicts: list[Verdict]) -> bool:
        if self.verdicts is not None:
            return self.verdicts == len(verdicts)
        return not run_lacks_verdicts(verdicts, self.usage, self.judge.models)


@dataclass(repr=False)
class Run(Displayed):
    """A judge's verdicts on some cases, as `Judge.run` returns them.

    Args:
        judge: The judge as it stood: its name, model, prompts and fingerprints.
        verdicts: One for each case and criterion.
        usage: The calls, tokens and money that the run took.
        sampled_from: With a sample, the number of cases that it was drawn from.
    """

    judge: JudgeCard
    verdicts: list[Verdict]
    usage: Usage = field(default_factory=Usage)
    sampled_from: int | None = None

    @cached_property
    def by_criterion(self) -> dict[str, dict[str, Verdict]]:
        """Verdicts by criterion and then by case id."""
        index: dict[str, dict[str, Verdict]] = {name: {} for name in self.judge.criteria}
        for verdict in self.verdicts:
            cases = index.setdefault(verdict.criterion, {})
            if verdict.case in cases:
                raise InputError(f"case {verdict.case!r} has two verdicts on {verdict.criterion}.")
            cases[verdict.case] = verdict
        return index

    @property
    def unscored(self) -> int:
        """How many verdicts have no score."""
        return sum(verdict.score is None for verdict in self.verdicts)

    @cached_property
    def models(self) -> dict[str, list[str]]:
        """The models that really answered, by the model that was asked for."""
        answered = defaultdict(set)
        for verdict in self.verdicts:
            for answer in verdict.orders or (verdict,):
                answered[verdict.requested_model].add(answer.reported_model)
            for asked, model in (verdict.jury_models or {}).items():
                answered[asked].add(model)
            if verdict.escalated_from:
                answered[self.judge.model].add(verdict.escalated_from.reported_model)
        return {asked: sorted(filter(None, models)) for asked, models in answered.items()}

    def self_agreement(self, criterion: str) -> float | None:
        """With repeats, the share of a case's answers that side with its majority, on average.

        Args:
            criterion: The criterion's name.
        """
        repeats = (verdict.repeats or () for verdict in self.by_criterion[criterion].values())
        tallies = [Counter(filter(None, scores)) for scores in repeats]
        shares = [max(tally.values()) / tally.total() for tally in tallies if tally.total() > 1]
        return sum(shares) / len(shares) if shares else None

    def save(self, path: PathLike) -> Path:
        """Write the verdicts as JSON Lines, and the judge's card beside them as .run.json.

        Args:
            path: The file for the verdicts, such as verdicts.jsonl.
        """
        path, dump = Path(path), _verdict_lines().serializer.to_json
        with replacing(path) as temporary, temporary.open("wb") as file:
            file.writelines(dump(verdict) + b"\n" for verdict in self.verdicts)
        card = _RunFile(
            format=max((verdict.format for verdict in self.verdicts), default=FORMAT),
            judge=self.judge,
            usage=self.usage,
            sampled_from=self.sampled_from,
            verdicts=len(self.verdicts),
        )
        write_record(path.with_suffix(".run.json"), card)
        return path

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a run that `save` wrote.

        Args:
            path: The file of verdicts. Its .run.json must be beside it.
        """
        path, verdicts, read = Path(path), [], _verdict_lines().validator.validate_json
        with reading(path), path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(file, 1):
                try:
                    if not line.isspace():
                        verdicts.append(read(line))
                except ValidationError as error:
                    refuse_conflict(line, path, number)
                    raise invalid(error, f"{path}, line {number}") from None
        card = read_record(_RunFile, path.with_suffix(".run.json"))
        fingerprints = {(name, task.fingerprint) for name, task in card.judge.criteria.items()}
        if {(verdict.criterion, verdict.fingerprint) for verdict in verdicts} - fingerprints:
            raise InputError(f"{path} and the .run.json beside it are from different judges.")
        # A file that was cut short would be judged by the lines that happen to be left.
        if not card.is_whole(verdicts):
            raise InputError(
                f"{path} holds {count(len(verdicts), 'verdict')}, which is not what the .run.json "
                "beside it records. Copy both files again, or run the judge again."
            )
        return cls(card.judge, verdicts, card.usage, card.sampled_from)

    def frame(self) -> "pd.DataFrame":
        """One row per verdict."""
        import pandas as pd

        columns = ["case", "criterion", "score", "problem", "explanation", "quote", "quote_found"]
        frame = pd.DataFrame(self.verdicts, columns=None if self.verdicts else columns)
        return frame[
            [*columns, *(name for name in frame.dropna(axis=1, how="all") if name not in columns)]
        ]

    def blocks(self) -> Iterator[Block]:
        yield Heading(f"{self.judge.name} ({self.judge.model})")
        rows, problems = [], Counter(v.problem for v in self.verdicts if v.problem)
        for name, cases in self.by_criterion.items():
            scores = Counter(verdict.score for verdict in cases.values())
            unscored = scores.pop(None, 0)
            spread = ", ".join(f"{score}: {amount:,}" for score, amount in scores.most_common())
            rows.append((name, f"{len(cases):,}", f"{unscored:,}", spread))
        yield Table(("Criterion", "Verdicts", "Unscored", "Scores"), rows)
        if problems:
            yield Bullets([f"{amount:,} × {cause}" for cause, amount in problems.most_common(5)])
        if self.judge.escalates_to and self.verdicts:
            escalated = sum(bool(v.escalated_from) for v in self.verdicts) / len(self.verdicts)
            yield Text(
                f"{share(escalated)} of the verdicts were escalated to {self.judge.escalates_to}."
            )
        for name in self.by_criterion:
            if (steady := self.self_agreement(name)) is not None:
                yield Text(f"{name}: {share(steady)} of repeated answers side with their majority.")
        if self.sampled_from:
            yield Text(f"This is a sample, drawn from {count(self.sampled_from, 'case')}.")
        yield Text(self.usage.sentence, "quiet")


@cache
def _verdict_lines() -> TypeAdapter[Verdict]:
    return TypeAdapter(Verdict)


def cases_hash(cases: Iterable[Case]) -> str:
    """The same for the same ids and texts, in any order."""
    hashed = hashlib.sha256()
    for case in sorted(cases, key=lambda case: case.id):
        hashed.update("\0".join((case.id, *case.texts.values(), "")).encode())
    return hashed.hexdigest()[:16]


def store_run(run: Run, set_name: str, whole_file: Iterable[Case] | None) -> Path:
    """Save a run as the judge's latest. One on a `whole_file` is kept until `KEPT_FILES` follow."""
    latest = run.save(workspace.run_file(set_name, run.judge.name))
    if whole_file is not None:
        kept = latest.with_stem(cases_hash(whole_file))
        for suffix in (".run.json", ".jsonl"):
            with replacing(kept.with_suffix(suffix)) as temporary:
                shutil.copyfile(latest.with_suffix(suffix), temporary)
        others = set(latest.parent.glob("[0-9a-f]" * 16 + ".jsonl")) - {kept}
        for old in sorted(others, key=os.path.getmtime, reverse=True)[KEPT_FILES - 1 :]:
            remove(old, old.with_suffix(".run.json"))
    return latest


def stored_run(set_name: str, judge_name: str, cases: Iterable[Case]) -> Run | None:
    """The stored run on just these cases or, failing that, the judge's latest."""
    latest = workspace.run_file(set_name, judge_name)
    files = latest.with_stem(cases_hash(cases)), latest
    return next((Run.load(file) for file in files if file.is_file()), None)


def total(*amounts: Amount | None) -> Amount | None:
    """The sum of the amounts that are known, or None if none is."""
    known = [amount for amount in amounts if amount is not None]
    return sum(known[1:], known[0]) if known else None


def plain_text(value: object) -> str | None:
    """A reply's field if it is text, without the half of an emoji that JSON can spell."""
    return encodable(value) if isinstance(value, str) else None
