"""Labelling: one case at a time, blind, with each label on disk before the next case shows."""

import copy
from collections.abc import Iterable

from judgekit.advice import step
from judgekit.cases import Case
from judgekit.errors import InputError
from judgekit.files import (
    PathLike,
    digest,
)
from judgekit.golden.golden_set import GoldenSet
from judgekit.golden.labels import Key, Label, Source, turned_level, turned_texts
from judgekit.golden.notes import keep_waiting_note, waiting_file, waiting_notes
from judgekit.views.widgets.panel import (
    WORDING,
    Actions,
    Json,
    Panel,
    Progress,
    Watch,
    criterion_part,
    is_revealed,
    require_unrevealed,
    script,
    text_parts,
)


def label(
    golden: GoldenSet | PathLike,
    *,
    rater: str,
    criteria: str | Iterable[str] | None = None,
    limit: int | None = None,
) -> "Labeller":
    """Label a set in JupyterLab, starting where this rater left off.

    Args:
        golden: The set, or its folder.
        rater: Whose labels these are. Each rater has a file of their own.
        criteria: The names of the criteria to label. By default, all.
        limit: Only the set's first so many cases, which are the same for every rater.
    """
    golden = golden.reload() if isinstance(golden, GoldenSet) else GoldenSet.open(golden)
    if not golden.first(limit):
        raise InputError(f"{golden.name} has no cases yet. Add some with {step('import_cases')}.")
    return Labeller(RaterLabels(golden, rater, criteria), limit)


class Labeller(Panel):
    """Only what `screen` returns reaches the browser. None of it depends on other raters."""

    _esm = script("labeller")
    changed = "The case or the rubric has changed. Read it again, then choose."

    def __init__(self, labels: "RaterLabels", limit: int | None) -> None:
        super().__init__(labels.golden.path, labels.rater)
        self._labels, self._limit = labels, limit
        self.progress: Progress[str] = Progress()
        # The case and criterion that the arrow keys went to, if they were used.
        self._moved: tuple[str, str] | None = None
        self.refresh()

    def __repr__(self) -> str:
        labels = self._labels
        return f"<Labeller: {labels.rater} has labelled {self.progress} in {labels.golden.name}>"

    @property
    def place(self) -> str:
        return self._place_of(self.progress.current)

    def basis(self) -> object:
        labels, case = self._labels, self._case
        criteria = [criterion_part(labels.golden.rubric[name]) for name in labels.criteria]
        return case and (labels.texts(case), criteria)

    def refresh(self) -> None:
        labels = self._labels
        if labels.refresh():
            cases = labels.golden.first(self._limit)
            self.progress.update({case.id: not labels.unanswered(case) for case in cases})

    def actions(self) -> Actions:
        return self.progress.actions() | {"choose": self._choose, "aim": self._aim}

    def edit(self, place: str, field: str, value: str) -> None:
        golden = self._labels.golden
        if is_revealed(golden):
            return
        cases = [self._case] if place == self.place else golden.cases
        if case := next((c for c in cases if c and self._place_of(c.id) == place), None):
            self._labels.annotate(case, value)

    def screen(self) -> Json:
        labels, case = self._labels, self._case
        screen = {"set": labels.golden.name, "rater": labels.rater, **self.progress.screen()}
        screen["revealed"] = is_revealed(labels.golden)
        if case is None:
            return screen | {"stale": bool(labels.stale)}
        rubric, active = labels.golden.rubric, self._active(case)
        return screen | {
            "texts": text_parts(labels.texts(case), rubric.mode, rubric[labels.criteria[active]]),
            "criteria": [
                criterion_part(rubric[name])
                | {"chosen": labels.level(case, name), "stale": (case.id, name) in labels.stale}
                for name in labels.criteria
            ],
            "active": active,
            "form": {"note": labels.note(case)},
        }

    @property
    def _case(self) -> Case | None:
        case_id = self.progress.current
        return None if case_id is None else self._labels.golden.case(case_id)

    def _place_of(self, case_id: str | None) -> str:
        """A hash, since an id such as wrong-price-3 would give the label away."""
        return digest(self._work, case_id)

    def _active(self, case: Case) -> int:
        """The index of the criterion that the level keys answer."""
        criteria = self._labels.criteria
        if self._moved and self._moved[0] == case.id and self._moved[1] in criteria:
            return criteria.index(self._moved[1])
        unanswered = self._labels.unanswered(case)
        return criteria.index(unanswered[0]) if unanswered else 0

    def _aim(self, by: int) -> None:
        if case := self._case:
            criteria = self._labels.criteria
            self._moved = case.id, criteria[(self._active(case) + by) % len(criteria)]

    def _choose(self, criterion: str, level: str) -> None:
        labels, case = self._labels, self._case
        if case is None or criterion not in labels.criteria:
            return
        require_unrevealed(labels.golden)
        revising = not labels.unanswered(case)
        labels.choose(case, criterion, level)
        self._moved = None
        if revising and criterion != labels.criteria[-1]:
            self._moved = case.id, labels.criteria[labels.criteria.index(criterion) + 1]
        elif not labels.unanswered(case):
            self.progress.finish()


class RaterLabels:
    """Takes and gives levels and texts as this rater sees them: a pair may be turned round."""

    def __init__(self, golden: GoldenSet, rater: str, criteria: str | Iterable[str] | None) -> None:
        labels_file = golden.labels_file(rater)
        self.golden, self.rater = golden, labels_file.stem
        self._asked = [criteria] if isinstance(criteria, str) else list(criteria or ())
        self._wording = Watch(golden.path, *WORDING)
        # Other raters' files are left out: their work must not slow this one's.
        self._own = Watch(labels_file.parent, labels_file.name, waiting_file(labels_file).name)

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
        self._waiting = waiting_notes(golden.labels_file(self.rater))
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
        keep_waiting_note(self.golden.labels_file(self.rater), case.id, note)
        self._waiting.pop(case.id, None)
        if note is not None:
            self._waiting[case.id] = note

    def _turned(self, case: Case, level: str) -> str:
        return turned_level(self.golden.rubric.mode, self.rater, case.id, level)
