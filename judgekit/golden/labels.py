"""What people record about a case (labels, decisions, causes), and the level that follows.

An entry carries the hashes of the case and of the exact wording that its rater read. The ledger
says which earlier wordings mean the same as the present one.
"""

import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Generic, Literal, NamedTuple, TypeVar

from pydantic import AwareDatetime

from judgekit.cases import Case, Name
from judgekit.errors import JudgekitWarning
from judgekit.files import FORMAT, Format, Record, by_time, digest, now, read_log
from judgekit.golden.folder import LedgerRecord
from judgekit.levels import level_key
from judgekit.modes import Mode
from judgekit.rubric import Criterion, Rubric
from judgekit.workspace import file_name

Source = Literal["human", "model"]
Cause = Literal["judge_wrong", "label_wrong", "criterion_unclear"]
Key = tuple[str, str]

CAUSES: dict[Cause, str] = {
    "judge_wrong": "The judge is wrong",
    "label_wrong": "The label is wrong",
    "criterion_unclear": "The criterion is unclear",
}
_END_OF_TIME = datetime.max.replace(tzinfo=UTC)


class Entry(Record):
    """A line about one case and criterion. Editing either changes a hash and makes it stale."""

    format: Format = FORMAT
    case: Name
    criterion: str
    time: AwareDatetime | None = None
    case_hash: str | None = None
    criterion_hash: str | None = None
    # Set by judgekit. A line without it, such as a typed one, is later than all above it.
    ordered_by_time: bool | None = None

    @property
    def key(self) -> Key:
        return self.case, self.criterion


class Label(Entry):
    """A line of labels/<rater>.jsonl."""

    level: Name
    note: str | None = None
    source: Source = "human"


class Decision(Entry):
    """A line of settled.jsonl. It holds for as long as the labels in `votes` do."""

    level: Name
    reason: str = ""
    by: str | None = None
    source: Source = "human"
    votes: dict[str, str] | None = None
    after_verdict: bool = False


class Diagnosis(Entry):
    """A line of diagnoses.jsonl: why a judge and the label differ."""

    cause: Cause
    failure: str | None = None
    note: str | None = None
    judge: str | None = None
    by: str | None = None


EntryKind = TypeVar("EntryKind", bound=Entry)
# A label with its rater, or a decision.
Signed = tuple[str, Label | Decision]


@dataclass
class Log(Generic[EntryKind]):
    """The latest entry for each case and criterion is `current`, or `stale` after an edit."""

    current: dict[Key, EntryKind] = field(default_factory=dict)
    stale: dict[Key, EntryKind] = field(default_factory=dict)
    # Earlier entries on the case and criterion as they read now, oldest first.
    superseded: list[EntryKind] = field(default_factory=list)
    # Of the stale entries whose case is unchanged, the hash of the wording that they had.
    reworded: dict[Key, str] = field(default_factory=dict)


class FirstWording(LedgerRecord):
    """The wording that replaced a placeholder. Entries stamped up to `time` belong to it."""

    kind = "wordings"


class SameWording(LedgerRecord):
    """The wording `subject` means the same as `same_as`, which has single spaces."""

    kind = "same-wordings"

    same_as: str
    # Whether a person said so. Otherwise the two differ only in white space.
    declared: bool = False
    by: str | None = None


class Wording:
    """A criterion's present wording, and what a set's ledger knows of its earlier ones.

    Attributes:
        hashes: The hashes that are known to mean the present wording.
    """

    def __init__(self, folder: Path, criterion: Criterion) -> None:
        self._folder, self._criterion = folder, criterion
        self._links = SameWording.find(folder, criterion.name)
        self._firsts = FirstWording.find(folder, criterion.name)
        self.hashes = self._linked_to([criterion.digest, criterion.single_spaced_digest])

    def outdated(self, entry: Entry) -> str | None:
        """The hash of the wording that an entry was given under, if that means something else."""
        stamped = entry.criterion_hash
        if time := _placeholder_time(entry):
            stamped = next((first.subject for first in self._firsts if first.time >= time), None)
        return None if stamped in self.hashes else stamped

    def record(self, entries: Iterable[Entry]) -> None:
        """Store what a later edit of the wording would hide about these entries."""
        criterion = self._criterion
        if criterion.unwritten:
            return
        is_noted = any(link.subject == criterion.digest for link in self._links)
        if criterion.digest != criterion.single_spaced_digest and not is_noted:
            self.link(criterion.digest)
        own = (entry for entry in entries if entry.criterion == criterion.name)
        latest = max(filter(None, map(_placeholder_time, own)), default=None)
        if latest and all(first.time < latest for first in self._firsts):
            first = FirstWording(time=latest, criterion=criterion.name, subject=criterion.digest)
            first.save(self._folder)

    def to_keep(self, stale: Sequence[tuple[str, Label]], all_wordings: bool) -> set[str]:
        """Of the wordings of stale labels, given oldest first, the last one or all."""
        criterion = self._criterion
        own = [(old, label) for old, label in stale if label.criterion == criterion.name]
        # Asking twice must not reach back to the wording before the last.
        is_done = any(
            link.declared and link.same_as == criterion.single_spaced_digest for link in self._links
        )
        hashes = {old for old, _ in (own if all_wordings else [] if is_done else own[-1:])}
        revived = self._linked_to(hashes)
        for level in {label.level for old, label in own if old in revived}:
            criterion.level(level, "Labels cannot be kept after a level was renamed")
        return hashes

    def link(self, stamped: str, *, declared: bool = False, by: str | None = None) -> None:
        """Record that the wording with the hash `stamped` means the same as the present one."""
        SameWording(
            time=now(),
            criterion=self._criterion.name,
            subject=stamped,
            same_as=self._criterion.single_spaced_digest,
            declared=declared,
            by=by,
        ).save(self._folder)

    def _linked_to(self, hashes: Iterable[str]) -> set[str]:
        """The given hashes, with all that the ledger says mean the same."""
        same = set(hashes)
        pairs = [{x.subject, x.same_as} for x in self._links if x.subject != x.same_as]
        while linked := [pair for pair in pairs if len(pair & same) == 1]:
            same.update(*linked)
        return same


def _placeholder_time(entry: Entry) -> datetime | None:
    """The time of an entry that judgekit stamped while its criterion was still a placeholder."""
    return entry.time if entry.criterion_hash is None and entry.case_hash is not None else None


class FirstLabel(NamedTuple):
    """Where a case stood when it first had both a settled label and a verdict."""

    level: str
    source: Source
    votes: dict[str, str]


@dataclass(frozen=True, slots=True)
class Consensus:
    """Where one case and criterion stands. `level` is None while raters disagree."""

    votes: dict[str, Label]
    decision: Decision | None
    level: str | None
    source: Source
    # The labels and decisions that no longer count, oldest first.
    superseded: Sequence[Signed] = ()
    # When its first cause was recorded, which shows that a verdict had been seen by then.
    diagnosed: datetime | None = None

    @property
    def levels(self) -> dict[str, str]:
        """Each rater's level."""
        return {rater: label.level for rater, label in self.votes.items()}

    @property
    def disputed(self) -> bool:
        """Whether the raters differ, settled or not."""
        return len({label.level for label in self.votes.values()}) > 1

    @property
    def majority(self) -> str | None:
        """The level of more than half the raters, where there are three or more."""
        if len(self.votes) < 3:
            return None
        level, voters = Counter(label.level for label in self.votes.values()).most_common(1)[0]
        return level if voters > len(self.votes) / 2 else None

    @property
    def reasons(self) -> list[str]:
        """Each rater's level and note, then the decision."""
        reasons = [
            f"{rater}: {label.level}" + (f". {label.note}" if label.note else "")
            for rater, label in self.votes.items()
        ]
        if self.decision:
            reasons.append(f"Settled as {self.decision.level}. {self.decision.reason}".strip())
        return reasons

    def outranks(self, first: FirstLabel) -> bool:
        """A person's label that takes the place of a model's is a new label, and no change."""
        return first.source == "model" and any(v.source == "human" for v in self.votes.values())

    def first_label(self, verdict_times: Iterable[datetime] = ()) -> FirstLabel | None:
        """The label as the logs had it when a verdict was first seen, if one was."""
        entries: list[Signed] = [*self.superseded, *self.votes.items()]
        entries += [("", self.decision)] if self.decision else []
        corrections = [entry for _, entry in entries if _is_correction(entry)]
        times = [*verdict_times, *(entry.time or _END_OF_TIME for entry in corrections)]
        for time in sorted([*times, self.diagnosed] if self.diagnosed else times):
            then = _as_of(entries, time)
            first = FirstLabel(then.level, then.source, then.levels) if then.level else None
            if first and not self.outranks(first):
                return first
        # A dispute that was settled with the verdict in sight could have gone the other way.
        others = (level for level in self.levels.values() if level != self.level)
        if self.decision and self.decision.after_verdict and (other := next(others, None)):
            return FirstLabel(other, self.source, self.levels)
        return None

    @property
    def after_verdict(self) -> bool:
        """Whether the logs show that the level was changed after a verdict had been seen."""
        first = self.first_label()
        return first is not None and self.level not in (None, first.level)


def label_files(folder: Path) -> dict[str, list[Path]]:
    """Each rater's files. Ana and ana are one file on Windows and macOS, so they are one rater."""
    found = defaultdict(list)
    for file in sorted((folder / "labels").glob("[!.]*.jsonl")):
        found[file.stem.casefold()].append(file)
    return dict(sorted((files[0].stem, files) for files in found.values()))


def files_of(folder: Path, rater: str) -> list[Path]:
    """One rater's files. New labels go to the first, which need not exist yet."""
    rater = file_name(rater, "rater")
    known = {name.casefold(): files for name, files in label_files(folder).items()}
    return known.get(rater.casefold(), [folder / "labels" / f"{rater}.jsonl"])


@dataclass
class Labelling:
    """What the entries in a set's `folder` come to. Each part is worked out once, when asked for.

    Given the id of a `case`, the lines about other cases are not even parsed.
    """

    folder: Path
    rubric: Rubric
    cases: Mapping[str, Case]
    case: str | None = None

    def lines(self, kind: type[EntryKind], *files: Path) -> list[tuple[str, EntryKind]]:
        """The entries of some files with their places, oldest first."""
        case = self.case
        # An id with an escape in it may be another spelling of this one.
        pattern = case and rf'"case"\s*:\s*"?\s*(?:{re.escape(case)}\s*[",}}]|[^"\\\n]*+\\)'
        lines = [
            (f"{path}, line {line}", self._respelled(entry))
            for path in files
            for line, entry in read_log(kind, path, matching=pattern)
            if case in (None, entry.case)
        ]
        return by_time(lines) if len(files) > 1 else lines

    def _respelled(self, entry: EntryKind) -> EntryKind:
        """A criterion that was typed in another letter case or spacing is still that criterion."""
        if entry.criterion in self.rubric.criteria:
            return entry
        typed = level_key(entry.criterion).rstrip(".")
        names = [name for name in self.rubric.criteria if level_key(name) == typed]
        return entry.model_copy(update={"criterion": names[0]}) if len(names) == 1 else entry

    @cached_property
    def _by_rater(self) -> dict[str, list[tuple[str, Label]]]:
        return {name: self.lines(Label, *files) for name, files in label_files(self.folder).items()}

    @cached_property
    def labelled(self) -> set[str]:
        return {label.case for lines in self._by_rater.values() for _, label in lines}

    @cached_property
    def labels(self) -> dict[str, Log[Label]]:
        return {rater: self.sort_out(lines) for rater, lines in self._by_rater.items()}

    @cached_property
    def causes(self) -> Log[Diagnosis]:
        return self.sort_out(self.lines(Diagnosis, self.folder / "diagnoses.jsonl"))

    @cached_property
    def standings(self) -> dict[Key, Consensus]:
        """Where each case and criterion stands that has a label or a decision."""
        settled = self.sort_out(self.lines(Decision, self.folder / "settled.jsonl"))
        votes: dict[Key, dict[str, Label]] = {key: {} for key in settled.current}
        superseded: dict[Key, list[Signed]] = defaultdict(list)
        for rater, log in self.labels.items():
            for key, label in log.current.items():
                votes.setdefault(key, {})[rater] = label
            for label in log.superseded:
                superseded[label.key].append((rater, label))
        for earlier in settled.superseded:
            superseded[earlier.key].append(("", earlier))
        first_causes = self.causes.current | {it.key: it for it in reversed(self.causes.superseded)}
        found = {}
        for key, given in votes.items():
            decision, cause = settled.current.get(key), first_causes.get(key)
            standing = _weigh(given, decision)
            if decision or cause or key in superseded:
                unused: list[Signed] = [
                    each for each in given.items() if each[0] not in standing.votes
                ]
                unused += [("", decision)] if decision and not standing.decision else []
                standing = replace(
                    standing,
                    superseded=superseded[key] + unused,
                    diagnosed=cause.time if cause else None,
                )
            found[key] = standing
        return found

    def sort_out(self, lines: Sequence[tuple[str, EntryKind]]) -> Log[EntryKind]:
        """Hold entries against the set's rubric and cases as they read now."""
        log, last = Log[EntryKind](), {entry.key: place for place, entry in lines}
        criteria = self.rubric.criteria
        named = criteria.keys() & {name for _, name in last}
        wordings = {name: Wording(self.folder, criteria[name]) for name in named}
        for place, entry in lines:
            case, criterion = self.cases.get(entry.case), criteria.get(entry.criterion)
            is_last = last[entry.key] == place
            if case is None or criterion is None:
                # What judgekit stamped outlives a removed case. Anything else is a typo.
                if is_last and entry.case_hash is None:
                    unknown = f"criterion {entry.criterion!r}" if case else f"case {entry.case!r}"
                    message = f"{place}: the set has no {unknown}, so this line is not used."
                    warnings.warn(message, JudgekitWarning, stacklevel=2)
                continue
            edited = entry.case_hash is not None and entry.case_hash != case.digest
            old_wording = None if edited else wordings[entry.criterion].outdated(entry)
            if edited or old_wording:
                if is_last:
                    log.stale[entry.key] = entry
                    if old_wording:
                        log.reworded[entry.key] = old_wording
                continue
            typed = entry.level if isinstance(entry, Label | Decision) else None
            if typed is not None and typed not in criterion.levels:
                if not (is_last or criterion.find_level(typed)):
                    continue
                entry = entry.model_copy(update={"level": criterion.level(typed, place)})
            if is_last:
                log.current[entry.key] = entry
            else:
                log.superseded.append(entry)
        return log


def _weigh(labels: dict[str, Label], decision: Decision | None) -> Consensus:
    # A model's labels only stand in until a person has labelled the case.
    people = {rater: label for rater, label in labels.items() if label.source == "human"}
    votes = people or labels
    levels = {rater: label.level for rater, label in votes.items()}
    if decision and (decision.votes or {}).items() <= levels.items():
        return Consensus(votes, decision, decision.level, decision.source)
    agreed = set(levels.values())
    level = agreed.pop() if len(agreed) == 1 else None
    return Consensus(votes, None, level, "human" if people else "model")


def _as_of(entries: Sequence[Signed], time: datetime) -> Consensus:
    labels, decision = {}, None
    for rater, entry in entries:
        if (entry.time and entry.time > time) or _is_correction(entry):
            continue
        if isinstance(entry, Label):
            labels[rater] = entry
        else:
            decision = entry
    return _weigh(labels, decision)


def _is_correction(entry: Label | Decision) -> bool:
    return isinstance(entry, Decision) and entry.after_verdict


def is_swapped(rater: str, case_id: str) -> bool:
    """Whether a rater sees a pair turned round. It is fixed, so a later sitting looks alike."""
    return int(digest("sides", rater.strip().casefold(), case_id), 16) % 2 == 1


def turned_texts(mode: Mode, rater: str, case: Case) -> dict[str, str]:
    """A case's texts as this rater sees them."""
    return Mode.swap(case.texts) if mode.compares and is_swapped(rater, case.id) else case.texts


def turned_level(mode: Mode, rater: str, case_id: str, level: str) -> str:
    """The set's level as this rater sees it, or the rater's level as the set keeps it."""
    return Mode.swap_level(level) if mode.compares and is_swapped(rater, case_id) else level


def note_wordings(folder: Path, rubric: Rubric) -> None:
    """Tie a set's labels to the wordings as they are now. Whatever writes to a set calls this.

    Labels that were imported under a placeholder then go stale at the next edit, and no label does
    at an edit of white space.
    """
    unworded = r'(?m:^)(?=.*"case_hash")(?!.*"criterion_hash")'
    files = [file for own in label_files(folder).values() for file in own]
    labels = [label for file in files for _, label in read_log(Label, file, matching=unworded)]
    for criterion in rubric.criteria.values():
        Wording(folder, criterion).record(labels)
