"""One rater's labels and notes, read once and written through to disk."""

from collections.abc import Iterable

from judgekit.cases import Case
from judgekit.files import FORMAT, Format, Record, read_record, write_record, writing
from judgekit.golden.golden_set import GoldenSet
from judgekit.golden.labels import Label, Source
from judgekit.golden.sides import is_swapped
from judgekit.rubric import other_side


class WaitingNotes(Record):
    """labels/<rater>.notes.json: by case id, the notes that have no label to go with yet."""

    format: Format = FORMAT
    notes: dict[str, str]


class Sheet:
    """Takes and gives levels and texts as this rater sees them: a pair may be turned round."""

    def __init__(self, golden: GoldenSet, rater: str, criteria: Iterable[str]) -> None:
        labels_file = golden.labels_file(rater)
        self.golden, self.rater, self.criteria = golden, labels_file.stem, list(criteria)
        self.stale = set(golden.stale_labels(rater))
        self._labels = golden.labels(rater)
        self._notes_file = labels_file.with_suffix(".notes.json")
        self._waiting = self._read_waiting()

    def texts(self, case: Case) -> dict[str, str]:
        texts = case.texts
        if self._is_swapped(case):
            texts["output"], texts["output_b"] = texts["output_b"], texts["output"]
        return texts

    def level(self, case: Case, criterion: str) -> str | None:
        label = self._labels.get((case.id, criterion))
        return self._turned(case, label.level) if label else None

    def unanswered(self, case: Case) -> list[str]:
        return [name for name in self.criteria if (case.id, name) not in self._labels]

    def note(self, case: Case) -> str:
        notes = [label.note for label in self._labels_of(case)] + [self._waiting.get(case.id)]
        return "\n".join(dict.fromkeys(filter(None, notes)))

    def choose(self, case: Case, criterion: str, level: str) -> None:
        if level != self.level(case, criterion):
            self._write(case, criterion, self._turned(case, level), self.note(case))
        self._keep_waiting(case, "")

    def annotate(self, case: Case, note: str) -> None:
        """Put the note on each of the case's labels, or keep it for the first of them."""
        note, labels = note.strip(), self._labels_of(case)
        for label in labels:
            if note != (label.note or ""):
                self._write(case, label.criterion, label.level, note, label.source)
        self._keep_waiting(case, "" if labels else note)

    def _labels_of(self, case: Case) -> list[Label]:
        return [label for name in self.criteria if (label := self._labels.get((case.id, name)))]

    def _write(
        self, case: Case, criterion: str, level: str, note: str, source: Source = "human"
    ) -> None:
        self._labels[case.id, criterion] = self.golden.add_label(
            case.id, criterion, level, rater=self.rater, note=note, source=source
        )
        self.stale.discard((case.id, criterion))

    def _read_waiting(self) -> dict[str, str]:
        path = self._notes_file
        return read_record(WaitingNotes, path).notes if path.exists() else {}

    def _keep_waiting(self, case: Case, note: str) -> None:
        if note == self._waiting.get(case.id, ""):
            return
        # Read again, in case the same rater has another labeller open.
        notes = {
            id_: text for id_, text in (self._read_waiting() | {case.id: note}).items() if text
        }
        if notes:
            write_record(self._notes_file, WaitingNotes(notes=notes))
        else:
            with writing(self._notes_file):
                self._notes_file.unlink(missing_ok=True)
        self._waiting = notes

    def _is_swapped(self, case: Case) -> bool:
        return self.golden.rubric.mode == "pairwise" and is_swapped(self.rater, case.id)

    def _turned(self, case: Case, level: str) -> str:
        return other_side(level) if self._is_swapped(case) else level
