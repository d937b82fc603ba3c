"""What people record about a case (labels, decisions, causes), and which of it still counts.

An entry carries the hashes of the case and of the exact wording that its rater read. The ledger
says which earlier wordings mean the same as the present one.
"""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Generic, Literal, TypeVar

from pydantic import AwareDatetime

from judgekit.cases import Case, Name
from judgekit.errors import JudgekitWarning
from judgekit.files import FORMAT, Format, Record, by_time, digest, now, read_log
from judgekit.golden.ledger import LedgerRecord
from judgekit.modes import Mode
from judgekit.rubric import Criterion, Rubric

Source = Literal["human", "model"]
Cause = Literal["judge_wrong", "label_wrong", "criterion_unclear"]
Key = tuple[str, str]

CAUSES: dict[Cause, str] = {
    "judge_wrong": "The judge is wrong",
    "label_wrong": "The label is wrong",
    "criterion_unclear": "The criterion is unclear",
}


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


class WaitingNotes(Record):
    """labels/<rater>.notes.json: by case id, the notes that have no label to go with yet."""

    format: Format = FORMAT
    notes: dict[str, str]


EntryKind = TypeVar("EntryKind", bound=Entry)
# A file and a line in it.
Place = tuple[Path, int]


@dataclass
class Log(Generic[EntryKind]):
    """The latest entry for each case and criterion is `current`, or `stale` after an edit."""

    current: dict[Key, EntryKind] = field(default_factory=dict)
    stale: dict[Key, EntryKind] = field(default_factory=dict)
    # Earlier entries on the case and criterion as they read now, oldest first.
    superseded: list[EntryKind] = field(default_factory=list)
    # Of the stale entries whose case is unchanged, the hash of the wording that they had.
    reworded: dict[Key, str] = field(default_factory=dict)


def read_entries(
    kind: type[EntryKind], files: Sequence[Path], case: str | None = None
) -> list[tuple[Place, EntryKind]]:
    """The entries of some files, oldest first. Given a `case`, other lines are not even parsed."""
    # An id with an escape in it may be another spelling of this one.
    pattern = case and rf'"case"\s*:\s*"?\s*(?:{re.escape(case)}\s*[",}}]|[^"\\\n]*+\\)'
    lines = [
        ((file, line), entry)
        for file in files
        for line, entry in read_log(kind, file, matching=pattern)
        if case in (None, entry.case)
    ]
    return by_time(lines) if len(files) > 1 else lines


def sort_out(
    lines: Sequence[tuple[Place, EntryKind]],
    folder: Path,
    rubric: Rubric,
    cases: Mapping[str, Case],
) -> Log[EntryKind]:
    """Hold entries against the set's rubric and cases as they read now."""
    log, last = Log[EntryKind](), {entry.key: place for place, entry in lines}
    reworded = _reworded(lines, folder, rubric)
    for place, entry in lines:
        case, criterion = cases.get(entry.case), rubric.criteria.get(entry.criterion)
        is_last = last[entry.key] == place
        if case is None or criterion is None:
            # What judgekit stamped outlives a removed case. Anything else is a typo.
            if is_last and entry.case_hash is None:
                _warn_unmatched(place, entry, case is None)
            continue
        edited = entry.case_hash is not None and entry.case_hash != case.digest
        if edited or place in reworded:
            if is_last:
                log.stale[entry.key] = entry
                if not edited:
                    log.reworded[entry.key] = reworded[place]
            continue
        typed = entry.level if isinstance(entry, Label | Decision) else None
        if typed is not None and typed not in criterion.levels:
            if not (is_last or criterion.find_level(typed)):
                continue
            entry = entry.model_copy(update={"level": criterion.level(typed, _where(place))})
        if is_last:
            log.current[entry.key] = entry
        else:
            log.superseded.append(entry)
    return log


def _reworded(
    lines: Sequence[tuple[Place, Entry]], folder: Path, rubric: Rubric
) -> dict[Place, str]:
    """The lines that were written under another wording of their criterion, with its hash."""
    by_criterion: dict[str, dict[Place, Entry]] = defaultdict(dict)
    for place, entry in lines:
        by_criterion[entry.criterion][place] = entry
    found = {}
    for name in by_criterion.keys() & rubric.criteria.keys():
        wording, entries = Wording(folder, rubric[name]), by_criterion[name]
        for place, stamped in zip(entries, wording.stamped(list(entries.values())), strict=True):
            if stamped and stamped not in wording.hashes:
                found[place] = stamped
    return found


def _warn_unmatched(place: Place, entry: Entry, case_is_unknown: bool) -> None:
    unknown = f"case {entry.case!r}" if case_is_unknown else f"criterion {entry.criterion!r}"
    message = f"{_where(place)}: the set has no {unknown}, so this line is not used."
    warnings.warn(message, JudgekitWarning, stacklevel=2)


def _where(place: Place) -> str:
    return f"{place[0]}, line {place[1]}"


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
        self.hashes = self._linked_to([criterion.digest, criterion.single_spaced_digest])

    def stamped(self, entries: Sequence[Entry]) -> list[str | None]:
        """Each entry's wording. One given under a placeholder takes the first real wording."""
        firsts = FirstWording.find(self._folder, self._criterion.name)
        return [
            next((first.subject for first in firsts if first.time >= time), None)
            if (time := _placeholder_time(entry))
            else entry.criterion_hash
            for entry in entries
        ]

    def record(self, entries: Iterable[Entry]) -> None:
        """Store what a later edit of the wording would hide about these entries."""
        criterion = self._criterion
        if criterion.unwritten:
            return
        is_noted = any(link.subject == criterion.digest for link in self._links)
        if criterion.digest != criterion.single_spaced_digest and not is_noted:
            self._link(criterion.digest)
        own = (entry for entry in entries if entry.criterion == criterion.name)
        latest = max(filter(None, map(_placeholder_time, own)), default=None)
        if latest and all(
            it.time < latest for it in FirstWording.find(self._folder, criterion.name)
        ):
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

    def declare(self, hashes: Iterable[str], by: str | None) -> None:
        """Record a person's word that earlier wordings mean the same as the present one."""
        for stamped in hashes:
            self._link(stamped, declared=True, by=by)

    def _link(self, stamped: str, *, declared: bool = False, by: str | None = None) -> None:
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


def is_swapped(rater: str, case_id: str) -> bool:
    """Whether a rater sees a pair turned round. It is fixed, so a later sitting looks alike."""
    return int(digest("sides", rater.strip().casefold(), case_id), 16) % 2 == 1


def turned_texts(mode: Mode, rater: str, case: Case) -> dict[str, str]:
    """A case's texts as this rater sees them."""
    return Mode.swap(case.texts) if mode.compares and is_swapped(rater, case.id) else case.texts


def turned_level(mode: Mode, rater: str, case_id: str, level: str) -> str:
    """The set's level as this rater sees it, or the rater's level as the set keeps it."""
    return Mode.swap_level(level) if mode.compares and is_swapped(rater, case_id) else level
