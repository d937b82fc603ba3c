"""Labelling: one case at a time, blind, with each label on disk before the next case shows."""

from collections.abc import Iterable

from judgekit.cases import Case
from judgekit.errors import InputError
from judgekit.files import PathLike, digest
from judgekit.golden.golden_set import GoldenSet
from judgekit.views.widgets.next_steps import is_revealed, next_steps, require_unrevealed
from judgekit.views.widgets.panel import Actions, Json, Panel, script
from judgekit.views.widgets.parts import criterion_part, text_parts
from judgekit.views.widgets.progress import Progress
from judgekit.views.widgets.sheet import Sheet


def label(
    golden: GoldenSet | PathLike,
    *,
    rater: str,
    criteria: str | Iterable[str] | None = None,
    limit: int | None = None,
) -> "Labeller":
    """Label a set in JupyterLab, starting where this rater left off.

    `golden` is the set or its folder, and `rater` says whose labels these are. `criteria` narrows
    the work to the named criteria, and `limit` to the set's first cases.
    """
    golden = golden.reload() if isinstance(golden, GoldenSet) else GoldenSet.open(golden)
    sheet = Sheet(golden, rater, criteria)
    if not golden.first(limit):
        raise InputError(f"{golden.name} has no cases yet. Add some with `judgekit import`.")
    return Labeller(sheet, limit)


class Labeller(Panel):
    """`screen` is all that reaches the browser, so it alone decides what a rater can know."""

    _esm = script("labeller")
    changed = "The case or the rubric has changed. Read it again, then choose."

    def __init__(self, sheet: Sheet, limit: int | None) -> None:
        super().__init__(sheet.golden.path, sheet.rater)
        self._sheet, self._limit = sheet, limit
        self._progress: Progress[str] = Progress()
        # Where the keys' criterion was moved, and to which. Elsewhere it is the first open one.
        self._moved: tuple[str, str] | None = None
        self.refresh()

    def __repr__(self) -> str:
        sheet = self._sheet
        return f"<Labeller: {sheet.rater} has labelled {self._progress} in {sheet.golden.name}>"

    @property
    def place(self) -> str:
        return self._place_of(self._progress.current)

    def basis(self) -> object:
        sheet, case = self._sheet, self._case
        criteria = [criterion_part(sheet.golden.rubric[name]) for name in sheet.criteria]
        return case and (sheet.texts(case), criteria)

    def refresh(self) -> None:
        sheet = self._sheet
        if sheet.refresh():
            cases = sheet.golden.first(self._limit)
            self._progress.update({case.id: not sheet.unanswered(case) for case in cases})

    def actions(self) -> Actions:
        return self._progress.actions() | {"choose": self._choose, "aim": self._aim}

    def edit(self, place: str, field: str, value: str) -> None:
        golden = self._sheet.golden
        if is_revealed(golden):
            return
        cases = [self._case] if place == self.place else golden.cases
        if case := next((c for c in cases if c and self._place_of(c.id) == place), None):
            self._sheet.annotate(case, value)

    def screen(self) -> Json:
        sheet, case = self._sheet, self._case
        screen = {"set": sheet.golden.name, "rater": sheet.rater, **self._progress.screen()}
        screen["revealed"] = is_revealed(sheet.golden)
        if case is None:
            return screen | {
                "steps": next_steps(sheet.golden, sheet.rater),
                "stale": bool(sheet.stale),
            }
        return screen | {
            "texts": text_parts(sheet.texts(case)),
            "criteria": [
                criterion_part(sheet.golden.rubric[name])
                | {"chosen": sheet.level(case, name), "stale": (case.id, name) in sheet.stale}
                for name in sheet.criteria
            ],
            "active": self._active(case),
            "form": {"note": sheet.note(case)},
        }

    @property
    def _case(self) -> Case | None:
        case_id = self._progress.current
        return None if case_id is None else self._sheet.golden.case(case_id)

    def _place_of(self, case_id: str | None) -> str:
        """A hash, since an id such as wrong-price-3 would give the label away."""
        return digest(self._work, case_id)

    def _active(self, case: Case) -> int:
        """The index of the criterion that the level keys answer."""
        criteria = self._sheet.criteria
        if self._moved and self._moved[0] == case.id and self._moved[1] in criteria:
            return criteria.index(self._moved[1])
        unanswered = self._sheet.unanswered(case)
        return criteria.index(unanswered[0]) if unanswered else 0

    def _aim(self, by: int) -> None:
        if case := self._case:
            criteria = self._sheet.criteria
            self._moved = case.id, criteria[(self._active(case) + by) % len(criteria)]

    def _choose(self, criterion: str, level: str) -> None:
        sheet, case = self._sheet, self._case
        if case is None:
            return
        require_unrevealed(sheet.golden)
        revising = not sheet.unanswered(case)
        sheet.choose(case, criterion, level)
        self._moved = None
        if revising and criterion != sheet.criteria[-1]:
            self._moved = case.id, sheet.criteria[sheet.criteria.index(criterion) + 1]
        elif not sheet.unanswered(case):
            self._progress.finish()
