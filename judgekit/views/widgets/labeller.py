"""Labelling: one case at a time, blind, with each label on disk before the next case shows."""

import copy
import difflib
import warnings
from collections.abc import Iterable

from judgekit.advice import step
from judgekit.cases import Case
from judgekit.errors import InputError, JudgekitWarning
from judgekit.files import PathLike, digest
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
    _warn_of_typo(golden, rater)
    return Labeller(golden, rater, [criteria] if isinstance(criteria, str) else criteria, limit)


def _warn_of_typo(golden: GoldenSet, rater: str) -> None:
    """One person under two names would pass for two raters who agree."""
    known = {name.casefold(): name for name in golden.raters()}
    # Raters are often numbered, and those names are meant to be alike.
    if rater.casefold() in known or any(map(str.isdigit, rater)):
        return
    for name in difflib.get_close_matches(rater.casefold(), known, n=1, cutoff=0.8):
        message = f"{rater} is a new rater. If you are {known[name]}, use that name instead."
        warnings.warn(message, JudgekitWarning, stacklevel=3)


class Labeller(Panel):
    """Only what `screen` returns reaches the browser. None of it depends on other raters.

    A pair may be turned round for this rater, so levels are turned on their way in and out.
    """

    _esm = script("labeller")
    changed = "The case or the rubric has changed. Read it again, then choose."

    def __init__(
        self, golden: GoldenSet, rater: str, criteria: Iterable[str] | None, limit: int | None
    ) -> None:
        self._file = file = golden.labels_file(rater)
        super().__init__(golden.path, file.stem)
        self._golden, self._rater = golden, file.stem
        self._asked, self._limit = list(criteria or ()), limit
        self._wording = Watch(golden.path, *WORDING)
        # Other raters' files are left out: their work must not slow this one's.
        self._own = Watch(file.parent, file.name, waiting_file(file).name)
        self.progress: Progress[str] = Progress()
        # The case and criterion that the arrow keys went to, if they were used.
        self._moved: tuple[str, str] | None = None
        self.refresh()

    def __repr__(self) -> str:
        return f"<Labeller: {self._rater} has labelled {self.progress} in {self._golden.name}>"

    @property
    def place(self) -> str:
        return self._place_of(self.progress.current)

    def basis(self) -> object:
        criteria = [criterion_part(self._golden.rubric[name]) for name in self._criteria]
        return (case := self._case) and (case.texts, criteria)

    def refresh(self) -> None:
        with self._wording.reading() as reworded, self._own.reading() as relabelled:
            if not (reworded or relabelled):
                return
            golden = copy.copy(self._golden).reload() if reworded else self._golden
            rubric = golden.rubric.only(self._asked)
            rubric.require_written()
            log, self._waiting = golden.label_log(self._rater), waiting_notes(self._file)
            self._golden, self._criteria = golden, list(rubric.criteria)
            self._labels, self._stale = log.current, log.stale
            cases = golden.first(self._limit)
            self.progress.update({case.id: not self._unanswered(case) for case in cases})

    def actions(self) -> Actions:
        return self.progress.actions() | {"choose": self._choose, "aim": self._aim}

    def edit(self, place: str, field: str, value: str) -> None:
        """The one field is the note, which may arrive after its case has left the screen."""
        cases = [self._case] if place == self.place else self._golden.cases
        case = next((each for each in cases if each and self._place_of(each.id) == place), None)
        if case and not is_revealed(self._golden):
            self._annotate(case, value.strip())

    def screen(self) -> Json:
        golden, case = self._golden, self._case
        screen = {"set": golden.name, "rater": self._rater, "revealed": is_revealed(golden)}
        screen |= self.progress.screen()
        if case is None:
            return screen | {"stale": bool(self._stale)}
        rubric, active = golden.rubric, self._active(case)
        texts = turned_texts(rubric.mode, self._rater, case)
        return screen | {
            "texts": text_parts(texts, rubric.mode, rubric[self._criteria[active]]),
            "criteria": [
                criterion_part(rubric[name])
                | {"chosen": self._level(case, name), "stale": (case.id, name) in self._stale}
                for name in self._criteria
            ],
            "active": active,
            "form": {"note": self._note(case)},
        }

    @property
    def _case(self) -> Case | None:
        case_id = self.progress.current
        return None if case_id is None else self._golden.case(case_id)

    def _place_of(self, case_id: str | None) -> str:
        """A hash, since an id such as wrong-price-3 would give the label away."""
        return digest(self._work, case_id)

    # Levels

    def _unanswered(self, case: Case) -> list[str]:
        return [name for name in self._criteria if (case.id, name) not in self._labels]

    def _active(self, case: Case) -> int:
        """The index of the criterion that the level keys answer."""
        if self._moved and self._moved[0] == case.id and self._moved[1] in self._criteria:
            return self._criteria.index(self._moved[1])
        unanswered = self._unanswered(case)
        return self._criteria.index(unanswered[0]) if unanswered else 0

    def _aim(self, by: int) -> None:
        if case := self._case:
            self._moved = case.id, self._criteria[(self._active(case) + by) % len(self._criteria)]

    def _level(self, case: Case, criterion: str) -> str | None:
        label = self._labels.get((case.id, criterion))
        return self._turned(case, label.level) if label else None

    def _turned(self, case: Case, level: str) -> str:
        return turned_level(self._golden.rubric.mode, self._rater, case.id, level)

    def _choose(self, criterion: str, level: str) -> None:
        case, criteria = self._case, self._criteria
        if case is None or criterion not in criteria:
            return
        require_unrevealed(self._golden)
        is_revising = not self._unanswered(case)
        with self._own.writing():
            if level != self._level(case, criterion):
                self._write(case, criterion, self._turned(case, level), self._note(case))
            self._keep_waiting(case, None)
        self._moved = None
        if is_revising and criterion != criteria[-1]:
            self._moved = case.id, criteria[criteria.index(criterion) + 1]
        elif not self._unanswered(case):
            self.progress.finish()

    def _write(
        self, case: Case, criterion: str, level: str, note: str, source: Source = "human"
    ) -> None:
        self._labels[case.id, criterion] = self._golden.add_label(
            case.id, criterion, level, rater=self._rater, note=note, source=source
        )
        self._stale.pop((case.id, criterion), None)

    # Notes

    def _of(self, case: Case, labels: dict[Key, Label]) -> list[Label]:
        return [label for name in self._criteria if (label := labels.get((case.id, name)))]

    def _note(self, case: Case) -> str:
        """A note outlives an edit that makes its labels stale."""
        labels = self._of(case, self._labels)
        if not labels and case.id not in self._waiting:
            labels = self._of(case, self._stale)
        notes = [*(label.note for label in labels), self._waiting.get(case.id)]
        return "\n".join(dict.fromkeys(filter(None, notes)))

    def _annotate(self, case: Case, note: str) -> None:
        """Put the note on each of the case's labels, or keep it for the first of them."""
        labels = self._of(case, self._labels)
        with self._own.writing():
            for label in labels:
                if note != (label.note or ""):
                    self._write(case, label.criterion, label.level, note, label.source)
            # An empty note waits too, where it takes back that of a stale label.
            waits = not labels and (note or self._of(case, self._stale))
            self._keep_waiting(case, note if waits else None)

    def _keep_waiting(self, case: Case, note: str | None) -> None:
        if note != self._waiting.get(case.id):
            keep_waiting_note(self._file, case.id, note)
            self._waiting = waiting_notes(self._file)
