"""One rater's labels and notes, kept in step with the disk."""

import copy
from collections.abc import Iterable

from judgekit.cases import Case
from judgekit.files import FORMAT, Format, Record, read_record, remove, write_record
from judgekit.golden.golden_set import GoldenSet
from judgekit.golden.labels import Key, Label, Source
from judgekit.golden.sides import turned_level, turned_texts
from judgekit.views.widgets.watch import WORDING, Watch


class WaitingNotes(Record):
    """labels/<rater>.notes.json: by case id, the notes that have no label to go with yet."""

    format: Format = FORMAT
    notes: dict[str, str]


class RaterLabels:
    """Takes and gives levels and texts as this rater sees them: a pair may be turned round."""

    def __init__(self, golden: GoldenSet, rater: str, criteria: str | Iterable[str] | None) -> None:
        labels_file = golden.labels_file(rater)
        self.golden, self.rater = golden, labels_file.stem
        self._asked = [criteria] if isinstance(criteria, str) else list(criteria or ())
        self._notes_file = labels_file.with_suffix(".notes.json")
        self._wording = Watch(golden.path, *WORDING)
        # Other raters' files are left out: their work must not slow this one's.
        self._own = Watch(labels_file.parent, labels_file.name, self._notes_file.name)

    def refresh(self) -> bool:
        """Read what was changed elsewhere, as in another tab, and say whether anything was."""
        with self._wording.reading() as reworded, self._own.reading() as relabelled:
            if reworded:
                golden = copy.copy(self.golden).reload()
                rubric = golden.rubric.only(self._asked)
                rubric.require_written()
                self._read(golden)
                self.golden, self.criteria = golden, list(rubric.criteria)
            elif relabelled:
                self._read(self.golden)
        return reworded or relabelled

    def texts(self, case: Case) -> dict[str, str]:
        return turned_texts(self.golden.rubric.mode, self.rater, case)

    def level(self, case: Case, criterion: str) -> str | None:
        label = self._labels.get((case.id, criterion))
        return self._turned(case, label.level) if label else None

    def unanswered(self, case: Case) -> list[str]:
        return [name for name in self.criteria if (case.id, name) not in self._labels]

    def note(self, case: Case) -> str:
        """A note outlives an edit that makes its labels stale."""
        labels = self._of(case, self._labels)
        if not labels and case.id not in self._waiting:
            labels = self._of(case, self.stale)
        notes = [*(label.note for label in labels), self._waiting.get(case.id)]
        return "\n".join(dict.fromkeys(filter(None, notes)))

    def choose(self, case: Case, criterion: str, level: str) -> None:
        with self._own.writing():
            if level != self.level(case, criterion):
                self._write(case, criterion, self._turned(case, level), self.note(case))
            self._keep_waiting(case, None)

    def annotate(self, case: Case, note: str) -> None:
        """Put the note on each of the case's labels, or keep it for the first of them."""
        note, labels = note.strip(), self._of(case, self._labels)
        with self._own.writing():
            for label in labels:
                if note != (label.note or ""):
                    self._write(case, label.criterion, label.level, note, label.source)
            # An empty note waits too, where it takes back that of a stale label.
            waits = not labels and (note or self._of(case, self.stale))
            self._keep_waiting(case, note if waits else None)

    def _read(self, golden: GoldenSet) -> None:
        path = self._notes_file
        self._waiting = read_record(WaitingNotes, path).notes if path.exists() else {}
        log = golden.label_log(self.rater)
        self._labels, self.stale = log.current, log.stale

    def _of(self, case: Case, labels: dict[Key, Label]) -> list[Label]:
        return [label for name in self.criteria if (label := labels.get((case.id, name)))]

    def _write(
        self, case: Case, criterion: str, level: str, note: str, source: Source = "human"
    ) -> None:
        self._labels[case.id, criterion] = self.golden.add_label(
            case.id, criterion, level, rater=self.rater, note=note, source=source
        )
        self.stale.pop((case.id, criterion), None)

    def _keep_waiting(self, case: Case, note: str | None) -> None:
        if note == self._waiting.get(case.id):
            return
        merged = self._waiting | {case.id: note}
        if notes := {id_: text for id_, text in merged.items() if text is not None}:
            write_record(self._notes_file, WaitingNotes(notes=notes))
        else:
            remove(self._notes_file)
        self._waiting = notes

    def _turned(self, case: Case, level: str) -> str:
        return turned_level(self.golden.rubric.mode, self.rater, case.id, level)
