"""What a release check found, as it is shown and stored. It holds ids and tags, and no text."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, get_args

from pydantic import AwareDatetime, Field, model_validator

from judgekit import migrate
from judgekit.advice import either, option, step
from judgekit.display import (
    Block,
    Bullets,
    Displayed,
    Heading,
    Table,
    Text,
    Tone,
    count,
    percent,
    percent_beside,
    share,
    some,
)
from judgekit.files import FORMAT, Format, Record
from judgekit.measuring.agreement import figure
from judgekit.measuring.pass_rates import IF_ERRORS_CARRY_OVER, PassRate
from judgekit.pipeline.next_steps import advice, limit
from judgekit.reasons import Reason, advice_keys
from judgekit.stats.intervals import Estimate

if TYPE_CHECKING:
    import pandas as pd

Command = Literal["gate", "rate"]
# From the worst down. `rate` never says green: with an alarm it is "no_clear_fall" at best.
Status = Literal["red", "undecided", "green", "no_clear_fall", "measured"]
Finding = Literal["better", "worse", "unclear"]
# Whose rate a result goes by: people's, the judge's, its correction, or the last two together.
Basis = Literal["people", "judge", "correction", "both"]

EXIT_CODES: dict[Status, int] = {"red": 1, "undecided": 3}
TONES: dict[Status | Finding, Tone] = {
    "red": "bad",
    "undecided": "warning",
    "green": "good",
    "worse": "bad",
    "unclear": "warning",
    "better": "good",
}
# The name of the slice that holds all the outputs, which no tag can have.
OVERALL = ""
MAX_TAGS_SHOWN = 12
_GAPS = {
    "empty": "with no reply (empty, crashed, or the user spoke last)",
    "missing": "missing",
    "unscored": "unscored",
    "untested": "unlike any that people labelled",
}
MISSING_NOTE = (
    "In these rates, a release's missing outputs count under All as not passed, and under no tag. "
    "A change is measured from the outputs that the earlier release had."
)


def severity(status: Status) -> int:
    """Lower is worse."""
    return get_args(Status).index(status)


def against_bar(estimate: Estimate, bar: float) -> Status:
    return "green" if estimate.low >= bar else "red" if estimate.high < bar else "undecided"


def finding(change: Estimate) -> Finding:
    return "better" if change.low > 0 else "worse" if change.high < 0 else "unclear"


def where_in(slices: Sequence[str]) -> str:
    return "overall" if OVERALL in slices else f"on {some(slices)} cases"


class CriterionAnswer(Record):
    """What every release check says of a criterion. `reason` is what would decide or confirm it.

    Outputs that are `empty` (or crashed) have not passed. Those that are `unscored`, `missing` or
    `untested` could have gone either way, and the answer's interval allows for that.
    """

    status: Status = "measured"
    reason: Reason | None = None
    max_drop: float | None = None
    unscored: int
    empty: int = 0
    missing: int = 0
    untested: int = 0

    @property
    def gaps(self) -> dict[str, int]:
        """How many outputs have no verdict to go by, for each cause."""
        return {name: getattr(self, name) for name in _GAPS}

    @property
    def tone(self) -> Tone:
        return TONES.get(self.status, "plain")

    @property
    @abstractmethod
    def sentence(self) -> str:
        """The answer, with one figure."""

    @property
    @abstractmethod
    def source(self) -> str:
        """What the figure rests on, and what was held against it."""

    def _with_gaps(self, sentence: str, whole: str) -> str:
        found = [f"{amount:,} {_GAPS[name]}" for name, amount in self.gaps.items() if amount]
        return f"{sentence} Held against the {whole}: {', '.join(found)}." if found else sentence

    def ids(self) -> Iterator[str]:
        """Sentences that name some outputs."""
        return iter(())

    @abstractmethod
    def figures(self) -> dict[str, Any]:
        """`to_dict` without the answer."""

    def to_dict(self) -> dict[str, Any]:
        answer = {"status": self.status, **advice_keys(self.reason), "max_drop": self.max_drop}
        return answer | self.figures()


class ReleaseResult(Displayed, Record):
    """The answer of `gate`, `rate` or `regress`, which is that of its worst criterion."""

    criteria: Mapping[str, CriterionAnswer]
    warnings: list[str] = Field(default_factory=list)
    usage: str

    @property
    def status(self) -> Status:
        return min((each.status for each in self.criteria.values()), key=severity)

    @property
    def exit_code(self) -> int:
        return EXIT_CODES.get(self.status, 0)

    @property
    def reason(self) -> Reason | None:
        """What would decide the first criterion that has the result's own status."""
        deciding = (each for each in self.criteria.values() if each.status == self.status)
        return next((each.reason for each in deciding if each.reason), None)

    def to_dict(self) -> dict[str, Any]:
        return {
            "status": self.status,
            **advice_keys(self.reason),
            "criteria": {name: each.to_dict() for name, each in self.criteria.items()},
            "warnings": self.warnings,
        }

    @property
    @abstractmethod
    def title(self) -> str: ...

    @abstractmethod
    def details(self) -> Iterator[Block]: ...

    def blocks(self, *, ids: bool = True) -> Iterator[Block]:
        """The answer, and then the details.

        Args:
            ids: Name some outputs that did not pass. An id can be a case's own words.
        """
        yield Heading(self.title)
        for name, each in self.criteria.items():
            yield Text(f"{name}: {each.sentence}", each.tone)
            yield Text(each.source, "quiet")
            yield from advice(each.reason)
            if ids:
                yield from (Text(sentence, "quiet") for sentence in each.ids())
        yield from (Text(warning, "warning") for warning in self.warnings)
        yield Heading("By the judge alone")
        yield from self.details()


class TagRate(Record):
    n: int
    rate: Estimate

    def to_dict(self) -> dict[str, Any]:
        return {"n": self.n, **figure("pass_rate", self.rate)}


class HistoryPoint(Record):
    """One release's rates on one criterion. `people` is known if they labelled these outputs."""

    format: Format = FORMAT
    time: AwareDatetime
    release: str
    outputs_hash: str
    criterion: str
    fingerprint: str
    rate: Estimate
    people: Estimate | None = None
    by_tag: dict[str, TagRate]

    _upgraded = model_validator(mode="before")(migrate.upgraded_history_point)

    def to_dict(self) -> dict[str, Any]:
        about = {"time", "release", "criterion", "fingerprint"}
        return {
            **self.model_dump(mode="json", include=about),
            **figure("pass_rate", self.rate),
            **figure("people_pass_rate", self.people),
            "by_tag": {tag: each.to_dict() for tag, each in self.by_tag.items()},
        }


class Change(Record):
    """The new release's pass rate minus the old one's: by the judge (`raw`), and by people.

    `estimate` is people's if there is one, and else the judge's, widened for outputs that have no
    verdict. `moved` holds the judge's changes that are more than noise, overall and by tag.
    `fallen` names those that are clearly over `max_drop`, and `may_have_fallen` says that one would
    be if the outputs without a verdict had failed. `newly_failed` outputs passed before.
    """

    between: tuple[str, str]
    old: "CheckedCriterion"
    paired: bool
    raw: Estimate
    estimate: Estimate
    finding: Finding
    moved: dict[str, Estimate]
    fallen: list[str] = Field(default_factory=list)
    may_have_fallen: bool = False
    newly_failed: list[str] = Field(default_factory=list)
    corrected: Estimate | None = None
    labels_only: Estimate | None = None
    labels: int = 0
    more_labels: int | None = None

    @property
    def answer(self) -> str:
        """Better, worse or not clear, as a sentence that lacks its full stop."""
        (old, new), tags = self.between, some(filter(None, self.fallen))
        if self.fallen and self.finding != "worse":
            where = f" on {tags} cases" if tags else ", by the judge"
            return f"{new} is worse than {old}{where}"
        if self.finding == "unclear":
            return f"It is not clear whether {new} is better or worse than {old}"
        return f"{new} is {self.finding} than {old}"

    def to_dict(self) -> dict[str, Any]:
        return {
            "finding": self.finding,
            "between": list(self.between),
            "paired": self.paired,
            **figure("change", self.estimate),
            **figure("raw_difference", self.raw),
            **figure("difference", self.corrected),
            **figure("labels_only_difference", self.labels_only),
            "difference_labels": self.labels,
            "more_labels": self.more_labels,
            "fallen_tags": list(filter(None, self.fallen)),
            "against": self.old.figures(),
        }


class CheckedCriterion(CriterionAnswer):
    """One release's pass rates on one criterion. `estimate` is the one that answers go by."""

    rate: PassRate
    estimate: Estimate
    basis: Basis
    by_tag: dict[str, TagRate]
    fingerprint: str
    model_labelled: bool = False
    threshold: float | None = None
    change: Change | None = None
    # What a later release is held against: the verdicts by id, and the ids of the outputs that
    # this release should have had, by their inputs' keys.
    passed: dict[str, bool]
    unscored_ids: list[str] = Field(default_factory=list)
    missing_ids: dict[str, str] = Field(default_factory=dict)

    @property
    def lacks_outputs(self) -> bool:
        """Whether this release, or the one that it is held against, has outputs missing."""
        return bool(self.missing or (self.change and self.change.old.missing))

    @property
    def slices(self) -> dict[str, TagRate]:
        return {OVERALL: TagRate(n=self.rate.n, rate=self.rate.raw), **self.by_tag}

    @property
    def finding(self) -> Finding | None:
        return self.change.finding if self.change else None

    @property
    def tone(self) -> Tone:
        return TONES[self.finding] if self.finding and self.status not in TONES else super().tone

    @property
    def _told_change(self) -> Change | None:
        """Without a threshold, the answer is about the change if there is one."""
        return self.change if self.threshold is None else None

    @property
    def is_confirmed(self) -> bool:
        """Whether the answer rests on people's labels of these very outputs."""
        change = self._told_change
        return change.corrected is not None if change else self.basis == "people"

    @property
    def figure(self) -> tuple[str, str, str]:
        """The one figure of the answer: what it is, its value and its interval."""
        if change := self._told_change:
            value, low, high = (f"{100 * each:+z.1f}" for each in change.estimate)
            whose = "People's" if self.is_confirmed else "The judge's"
            return f"{whose} pass rate moved by", f"{value} points", f"{low} to {high}"
        bar = self.threshold or 0
        value, low, high = (max(share(x), percent_beside(x, bar), key=len) for x in self.estimate)
        leads = {"people": "People would pass", "judge": "The judge passes"}
        lead = leads.get(self.basis, f"{IF_ERRORS_CARRY_OVER}, people would pass")
        return lead, value, f"{low} to {high}"

    @property
    def side(self) -> str:
        """Where the interval lies, in words that follow the figure."""
        sides = {"green": "clears", "red": "is under", "undecided": "could be either side of"}
        bar = self.threshold or 0
        return f"{sides[against_bar(self.estimate, bar)]} the threshold of {bar * 100:.10g}%"

    @property
    def sentence(self) -> str:
        lead, value, interval = self.figure
        answer = f"{lead} {value} ({interval})"
        if change := self._told_change:
            answer = f"{change.answer}. {answer}"
        elif self.threshold is not None:
            answer = f"{answer}, which {self.side}"
        return f"{answer}. {self.alarm}".rstrip()

    @property
    def alarm(self) -> str:
        if self.max_drop is None:
            return ""
        if self.change is None:
            return "There is no earlier release to measure a fall from."
        if not (fallen := self.change.fallen):
            is_open = self.threshold is None and self.status == "undecided"
            return "" if is_open else f"There is no clear fall of over {limit(self.max_drop)}."
        return f"The pass rate clearly fell by over {limit(self.max_drop)} {where_in(fallen)}."

    @property
    def source(self) -> str:
        change = self._told_change
        if self.is_confirmed:
            labels = count(change.labels if change else self.rate.labels, "label")
            witness = f"People confirmed this, with {labels} on these outputs."
            if self.model_labelled:
                witness = f"This rests on {labels}, in which a model stood in for people."
        elif change:
            witness = "Only the judge saw this, and it can err differently on two releases."
        else:
            witness = "Only the judge has seen these outputs."
        if self.model_labelled and not self.is_confirmed:
            witness += " It was calibrated on labels in which a model stood in for people."
        return self._with_gaps(witness, count(self.rate.n, "output"))

    def ids(self) -> Iterator[str]:
        if self.status == "red" and (failed := [x for x, ok in self.passed.items() if not ok]):
            how = either(terminal=option("report"), python=step("gate_report"))
            yield f"Not passed: {some(failed)}. The report ({how}) says why."
        if self.missing_ids:
            yield f"Missing from the file: {some(self.missing_ids.values())}."

    def figures(self) -> dict[str, Any]:
        return {
            "n": self.rate.n,
            **self.gaps,
            "basis": self.basis,
            "model_labelled": self.model_labelled,
            **figure("estimate", self.estimate),
            **self.rate.to_dict(),
            "by_tag": {tag: each.to_dict() for tag, each in self.by_tag.items()},
        }

    def to_dict(self) -> dict[str, Any]:
        change = self.change.to_dict() if self.change else {}
        return super().to_dict() | {"threshold": self.threshold} | change


class GateResult(ReleaseResult):
    """What `gate` or `rate` found.

    `status` is green, red or undecided for the gate. For `rate` it is measured or, with
    `max_drop`, red, undecided or no_clear_fall. `criteria` has each criterion's figures.
    """

    format: Format = FORMAT
    command: Command
    time: AwareDatetime
    set: str
    judge: str
    model: str | None = None
    release: str
    file: str | None = None
    outputs_hash: str
    sampled: bool
    sampled_from: int | None = None
    criteria: dict[str, CheckedCriterion]
    # By output: its tags, the number that it shares with its group and copies, and its input's key.
    tags: dict[str, tuple[str, ...]]
    groups: dict[str, int] = Field(default_factory=dict)
    inputs: dict[str, str] = Field(default_factory=dict)
    baseline: str | None = None
    history: list[HistoryPoint] = Field(default_factory=list)

    _upgraded = model_validator(mode="before")(migrate.upgraded_release_check)

    @property
    def changes(self) -> list[str]:
        """A phrase for each change that the judge sees, and that is more than noise."""
        phrases = []
        for name, each in self.criteria.items():
            for tag, moved in each.change.moved.items() if each.change else ():
                least, size, most = sorted(abs(100 * x) for x in moved)
                verb, where = "fell" if moved.value < 0 else "rose", where_in([tag])
                phrases.append(
                    f"{name} {verb} {size:.0f} points {where} ({least:.0f} to {most:.0f})"
                )
        return phrases

    @property
    def title(self) -> str:
        status = "" if self.status == "measured" else f": {self.status.replace('_', ' ')}"
        return f"{'Gate' if self.command == 'gate' else 'Pass rate'}{status}{self.sample_note}"

    @property
    def judged_by(self) -> str:
        return f"{self.judge} ({self.model})" if self.model else self.judge

    @property
    def sample_note(self) -> str:
        size = len(next(iter(self.criteria.values())).passed)
        whole = f" from {self.sampled_from:,}" if self.sampled_from else ""
        return f", on a sample of {size:,}{whole}" if self.sampled else ""

    def point(self, criterion: str) -> HistoryPoint:
        """This release as an entry of the history.

        Args:
            criterion: The criterion's name.
        """
        each = self.criteria[criterion]
        return HistoryPoint(
            time=self.time,
            release=self.release,
            outputs_hash=self.outputs_hash,
            criterion=criterion,
            fingerprint=each.fingerprint,
            rate=each.rate.raw,
            people=each.estimate if each.basis == "people" else None,
            by_tag=each.by_tag,
        )

    def releases(self, criterion: str) -> list[HistoryPoint]:
        """The history under this judge. It ends with the release compared with, and this one.

        Args:
            criterion: The criterion's name.
        """
        return [point for point in self.history if point.criterion == criterion]

    def to_dict(self) -> dict[str, Any]:
        return {
            **super().to_dict(),
            **self.model_dump(include={"release", "baseline", "sampled"}),
            "changes": self.changes,
            "history": [point.to_dict() for point in self.history],
        }

    def frame(self) -> "pd.DataFrame":
        """The judge's own pass rates, a row per criterion and tag. The tag of the whole is None."""
        import pandas as pd

        rows: list[tuple[object, ...]] = []
        for name, each in self.criteria.items():
            rows += [(name, tag or None, x.n, *x.rate) for tag, x in each.slices.items()]
        return pd.DataFrame(rows, columns=["criterion", "tag", "n", "pass_rate", "low", "high"])

    def details(self) -> Iterator[Block]:
        """The judge's own figures: what moved, and the worst tags."""
        if self.changes:
            yield Text(f"Against {self.baseline}:")
            yield Bullets(self.changes)
        elif self.baseline:
            yield Text(f"Against {self.baseline}, no change is clear.")
        else:
            yield Text("With no earlier run to compare, missing inputs may go unnoticed.")
        rows = []
        for name, each in self.criteria.items():
            now, before = each.slices, each.change.old.slices if each.change else {}
            tags = sorted(each.by_tag, key=lambda tag: now[tag].rate.high)
            for tag in (OVERALL, *tags[:MAX_TAGS_SHOWN]):
                was = percent(before[tag].rate) if tag in before else ""
                rows.append((name, tag or "All", f"{now[tag].n:,}", percent(now[tag].rate), was))
            if len(tags) > MAX_TAGS_SHOWN:
                rows.append((name, count(len(tags) - MAX_TAGS_SHOWN, "better tag"), "", "", ""))
        header = ["Criterion", "Tag", "Outputs", "Passed", "Before"]
        columns = len(header) if self.baseline else -1
        yield Table(header[:columns], [row[:columns] for row in rows])
        if any(each.lacks_outputs for each in self.criteria.values()):
            yield Text(MISSING_NOTE, "quiet")
        yield Text(f"{self.release}, judged by {self.judged_by}. {self.usage}", "quiet")
