"""A finished run: its verdicts, the judge that gave them, and what they cost."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from pydantic import TypeAdapter, ValidationError

from judgekit import workspace
from judgekit.cases import Case
from judgekit.display import Block, Bullets, Displayed, Heading, Table, Text, count
from judgekit.errors import InputError, JudgekitWarning
from judgekit.files import (
    FORMAT,
    PartsFormat,
    PathLike,
    Record,
    invalid,
    read_record,
    reading,
    refuse_conflict,
    replacing,
    write_record,
)
from judgekit.judging.kinds import kind_of
from judgekit.judging.kinds.base import Kind
from judgekit.judging.model_names import change_warning
from judgekit.judging.sampling import outputs_hash
from judgekit.judging.verdicts import Verdict

if TYPE_CHECKING:
    import pandas as pd


class TaskCard(Record):
    """The judge as it stood for one criterion. `parts` is all that the fingerprint hashes."""

    fingerprint: str
    parts: dict[str, str]
    prompt: str
    prompt_version: str
    thresholds: tuple[float, ...] = ()
    tuned_on: tuple[str, ...] = ()
    out_of_fold: bool = False
    fitted_on: tuple[str, ...] = ()
    # What an earlier release would call this same judge.
    former_fingerprints: tuple[str, ...] = ()
    # For a cascade or a fit, the fingerprints of the judges that it reads, former ones included.
    made_of: tuple[str, ...] = ()

    @property
    def cuts(self) -> tuple[float, ...]:
        return self.thresholds

    @property
    def learned_from(self) -> tuple[str, ...]:
        """The ids of the cases that the judge was tuned or fitted on."""
        return self.tuned_on + self.fitted_on

    def matches(self, fingerprint: str) -> bool:
        """Whether a stored fingerprint is this judge's."""
        return fingerprint == self.fingerprint or fingerprint in self.former_fingerprints


class JudgeCard(Record):
    name: str
    model: str
    family: str
    escalates_to: str | None = None
    # For a fitted judge, the model of each other judge that it weighs.
    jury: dict[str, str] | None = None
    criteria: dict[str, TaskCard]

    @property
    def kind(self) -> Kind:
        """What can be done with the judge. It follows from the models, so it is not stored."""
        return kind_of(self.model, self.escalates_to, self.jury)

    @property
    def can_be_probed(self) -> bool:
        return self.kind.can_be_called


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
    # How many verdicts were saved. Earlier releases did not record it.
    verdicts: int | None = None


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

    @property
    def model_change(self) -> str | None:
        """A warning, if several models answered to one name."""
        changes = (change_warning(asked, models) for asked, models in self.models.items())
        return next(filter(None, changes), None)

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
        with replacing(path) as draft, draft.open("wb") as file:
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
        path, verdicts = Path(path), []
        with reading(path), path.open(encoding="utf-8-sig", newline="\n") as file:
            for number, line in enumerate(file, 1):
                try:
                    verdicts += [_verdict_lines().validate_json(line)] if line.strip() else []
                except ValidationError as error:
                    refuse_conflict(line, path, number)
                    raise invalid(error, f"{path}, line {number}") from None
        card = read_record(_RunFile, path.with_suffix(".run.json"))
        fingerprints = {(name, task.fingerprint) for name, task in card.judge.criteria.items()}
        if {(verdict.criterion, verdict.fingerprint) for verdict in verdicts} - fingerprints:
            raise InputError(f"{path} and the .run.json beside it are from different judges.")
        _check_whole(path, card, verdicts)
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
            share = sum(bool(v.escalated_from) for v in self.verdicts) / len(self.verdicts)
            yield Text(f"{share:.0%} of the verdicts were escalated to {self.judge.escalates_to}.")
        for name in self.by_criterion:
            if (steady := self.self_agreement(name)) is not None:
                yield Text(f"{name}: {steady:.0%} of repeated answers side with their majority.")
        if self.sampled_from:
            yield Text(f"This is a sample, drawn from {count(self.sampled_from, 'case')}.")
        yield Text(self.usage.sentence, "quiet")


def stored_run(set_name: str, judge_name: str, cases: "Sequence[Case]") -> Run | None:
    """What `judgekit run` last said about just these cases or, failing that, about any."""
    last = workspace.run_file(set_name, judge_name)
    files = last.with_stem(outputs_hash(cases)), last
    return next((Run.load(file) for file in files if file.is_file()), None)


def _check_whole(path: Path, card: _RunFile, verdicts: list[Verdict]) -> None:
    """A file that was cut short would be judged by the lines that happen to be left."""
    holds = f"{path} holds {count(len(verdicts), 'verdict')}, but the .run.json beside it records"
    remedy = "Copy both files again, or run the judge again."
    if card.verdicts is not None:
        if card.verdicts != len(verdicts):
            raise InputError(f"{holds} {card.verdicts:,}. {remedy}")
        return
    # Without a count, the answers that the run used are a clue, though a model's include retries.
    answers = sum(
        len(v.repeats or [v]) * len(v.orders or [v]) * (2 if v.escalated_from else 1)
        for v in verdicts
    )
    used = card.usage.calls + card.usage.cached
    if (card.usage.cached if card.judge.kind.retries_calls else used) > answers:
        raise InputError(f"{holds} {count(used, 'answer')}. {remedy}")
    if used > answers:
        message = f"{holds} {count(used, 'call')}. Unless some were retries, it is cut. {remedy}"
        warnings.warn(message, JudgekitWarning, stacklevel=3)


@cache
def _verdict_lines() -> TypeAdapter[Verdict]:
    return TypeAdapter(Verdict)
