"""What people note while reading outputs, and the kinds of failure that they sort the notes into.

Like labels, both are only ever appended, and the latest line wins. Unlike labels, they are never
evidence about a judge. A note that a rater types in the labeller waits here for its label.
"""

from collections.abc import Iterable
from datetime import datetime, timedelta
from pathlib import Path

from pydantic import AwareDatetime, Field

from judgekit.cases import Case, Name
from judgekit.files import (
    FORMAT,
    Format,
    Record,
    append_log,
    by_time,
    now,
    read_log,
    read_record,
    remove,
    write_record,
)

NOTE_FILES = ("notes/[!.]*.jsonl", "kinds.jsonl")


class Note(Record):
    """A line of notes/<rater>.jsonl. `fine` is None for a note that was typed before any mark."""

    format: Format = FORMAT
    case: Name
    fine: bool | None = None
    note: str = ""
    time: AwareDatetime
    case_hash: str


class Grouping(Record):
    """A line of kinds.jsonl: these cases are of this kind, or of none if `kind` is None."""

    format: Format = FORMAT
    kind: Name | None = None
    cases: list[Name] = Field(default_factory=list)
    # The criterion that was made from the kind.
    criterion: str | None = None
    by: str | None = None
    time: AwareDatetime


class Notes:
    """A set's notes and kinds, as they were on disk when this was made, and as changed through it.

    Attributes:
        by_case: Each rater's latest note, with the cases in the order in which they were read.
        criteria: By kind, the name of the criterion that was made from it.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.by_case: dict[str, dict[str, Note]] = {}
        self.criteria: dict[str, str] = {}
        self._kinds: dict[str, str | None] = {}
        self._latest: datetime | None = None
        files = sorted(folder.glob(NOTE_FILES[0]))
        # Ana and ana are one file on Windows and macOS, so they are one rater everywhere.
        self._raters = {file.stem.casefold(): file.stem for file in reversed(files)}
        lines = ((file.stem, note) for file in files for _, note in read_log(Note, file))
        for rater, note in by_time(lines):
            self._take_note(rater, note)
        for _, grouping in read_log(Grouping, folder / "kinds.jsonl"):
            self._take_grouping(grouping)

    def note(self, case: str, rater: str) -> Note | None:
        return self.by_case.get(case, {}).get(self._spelling(rater))

    def kind(self, case: str) -> str | None:
        """A case loses its kind when nobody finds fault with it any more."""
        is_faulted = any(note.fine is False for note in self.by_case.get(case, {}).values())
        return self._kinds.get(case) if is_faulted else None

    def add(self, case: Case, rater: str, fine: bool | None, text: str) -> None:
        """Record a rater's mark and note. They are on disk when this returns."""
        note = Note(case=case.id, fine=fine, note=text, time=self._now(), case_hash=case.digest)
        append_log(self._folder / "notes" / f"{self._spelling(rater)}.jsonl", [note])
        self._take_note(rater, note)

    def group(
        self, cases: Iterable[str], kind: str | None, by: str, criterion: str | None = None
    ) -> None:
        """Put cases in a kind, which is all that naming, renaming, merging and splitting need."""
        line = Grouping(kind=kind, cases=list(cases), criterion=criterion, by=by, time=self._now())
        append_log(self._folder / "kinds.jsonl", [line])
        self._take_grouping(line)

    def _spelling(self, rater: str) -> str:
        return self._raters.setdefault(rater.casefold(), rater)

    def _take_note(self, rater: str, note: Note) -> None:
        self.by_case.setdefault(note.case, {})[self._spelling(rater)] = note
        self._latest = max(note.time, self._latest or note.time)

    def _take_grouping(self, line: Grouping) -> None:
        self._kinds |= dict.fromkeys(line.cases, line.kind)
        if line.kind and line.criterion:
            self.criteria[line.kind] = line.criterion
        self._latest = max(line.time, self._latest or line.time)

    def _now(self) -> datetime:
        """A new line must be the latest, even if another clone's clock was ahead."""
        return max(now(), self._latest + timedelta(microseconds=1)) if self._latest else now()


def failures(folder: Path) -> dict[str, str]:
    """By case id, the kind of failure that a review of the set in `folder` gave it."""
    if not (folder / "kinds.jsonl").exists():
        return {}
    notes = Notes(folder)
    return {case: kind for case in notes.by_case if (kind := notes.kind(case))}


class WaitingNotes(Record):
    """labels/<rater>.notes.json: by case id, the notes that have no label to go with yet."""

    format: Format = FORMAT
    notes: dict[str, str]


def waiting_file(labels_file: Path) -> Path:
    return labels_file.with_suffix(".notes.json")


def waiting_notes(labels_file: Path) -> dict[str, str]:
    """By case id, the notes of this file's rater that have no label to go with yet."""
    path = waiting_file(labels_file)
    return read_record(WaitingNotes, path).notes if path.exists() else {}


def keep_waiting_note(labels_file: Path, case: str, note: str | None) -> None:
    """Keep a note until the case has a label, or with None drop it."""
    notes = waiting_notes(labels_file) | {case: note}
    if kept := {id_: text for id_, text in notes.items() if text is not None}:
        write_record(waiting_file(labels_file), WaitingNotes(notes=kept))
    else:
        remove(waiting_file(labels_file))
