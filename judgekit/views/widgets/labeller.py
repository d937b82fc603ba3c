"""Labelling: one case at a time, blind, with each label on disk before the next case shows."""

from collections.abc import Iterable

from judgekit.advice import step
from judgekit.cases import Case
from judgekit.errors import InputError
from judgekit.files import PathLike, digest
from judgekit.golden.golden_set import GoldenSet
from judgekit.views.widgets.next_steps import is_revealed, next_steps, require_unrevealed
from judgekit.views.widgets.panel import Actions, Json, Panel, script
from judgekit.views.widgets.parts import criterion_part, text_parts
from judgekit.views.widgets.progress import Progress
from judgekit.views.widgets.rater_labels import RaterLabels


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
    labels = RaterLabels(golden, rater, criteria)
    if not golden.first(limit):
        raise InputError(f"{golden.name} has no cases yet. Add some with {step('import_cases')}.")
    return Labeller(labels, limit)


class Labeller(Panel):
    """Only what `screen` returns reaches the browser, so that is where blindness is kept."""

    _esm = script("labeller")
    changed = "The case or the rubric has changed. Read it again, then choose."

    def __init__(self, labels: RaterLabels, limit: int | None) -> None:
        super().__init__(labels.golden.path, labels.rater)
        self._labels, self._limit = labels, limit
        self._progress: Progress[str] = Progress()
        # The case and criterion that the arrow keys went to, if they were used.
        self._moved: tuple[str, str] | None = None
        self.refresh()

    def __repr__(self) -> str:
        labels = self._labels
        return f"<Labeller: {labels.rater} has labelled {self._progress} in {labels.golden.name}>"

    @property
    def place(self) -> str:
        return self._place_of(self._progress.current)

    def basis(self) -> object:
        labels, case = self._labels, self._case
        criteria = [criterion_part(labels.golden.rubric[name]) for name in labels.criteria]
        return case and (labels.texts(case), criteria)

    def refresh(self) -> None:
        labels = self._labels
        if labels.refresh():
            cases = labels.golden.first(self._limit)
            self._progress.update({case.id: not labels.unanswered(case) for case in cases})

    def actions(self) -> Actions:
        return self._progress.actions() | {"choose": self._choose, "aim": self._aim}

    def edit(self, place: str, field: str, value: str) -> None:
        golden = self._labels.golden
        if is_revealed(golden):
            return
        cases = [self._case] if place == self.place else golden.cases
        if case := next((c for c in cases if c and self._place_of(c.id) == place), None):
            self._labels.annotate(case, value)

    def screen(self) -> Json:
        labels, case = self._labels, self._case
        screen = {"set": labels.golden.name, "rater": labels.rater, **self._progress.screen()}
        screen["revealed"] = is_revealed(labels.golden)
        if case is None:
            return screen | {
                "steps": next_steps(labels.golden, labels.rater),
                "stale": bool(labels.stale),
            }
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
        case_id = self._progress.current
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
        if case is None:
            return
        require_unrevealed(labels.golden)
        revising = not labels.unanswered(case)
        labels.choose(case, criterion, level)
        self._moved = None
        if revising and criterion != labels.criteria[-1]:
            self._moved = case.id, labels.criteria[labels.criteria.index(criterion) + 1]
        elif not labels.unanswered(case):
            self._progress.finish()
