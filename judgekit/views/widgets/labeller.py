"""Labelling: one case at a time, blind, with each label on disk before the next case shows."""

from collections.abc import Iterable

from judgekit.errors import InputError
from judgekit.files import PathLike
from judgekit.golden.golden_set import GoldenSet
from judgekit.trust.spot_checks import is_sample
from judgekit.views.widgets.panel import Actions, Json, Panel, script, snapshot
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

    `criteria` narrows the work to the named criteria, and `limit` to the set's first cases.
    """
    golden = snapshot(golden)
    rubric = golden.rubric.only(criteria)
    rubric.require_written()
    if not golden.cases:
        raise InputError(f"{golden.name} has no cases yet. Add some with `judgekit import`.")
    return Labeller(Sheet(golden, rater, rubric.criteria), limit)


class Labeller(Panel):
    """`screen` is all that reaches the browser, so it alone decides what a rater can know."""

    _esm = script("labeller.js")

    def __init__(self, sheet: Sheet, limit: int | None) -> None:
        super().__init__()
        self._sheet = sheet
        self._progress = Progress(sheet.golden.first(limit), lambda c: not sheet.unanswered(c))
        # Where the keys' criterion was moved, and to which. Elsewhere it is the first open one.
        self._moved: tuple[str, int] | None = None

    def __repr__(self) -> str:
        sheet = self._sheet
        return f"<Labeller: {sheet.rater} has labelled {self._progress} in {sheet.golden.name}>"

    @property
    def place(self) -> str:
        return str(self._progress.position)

    def actions(self) -> Actions:
        return self._progress.actions() | {"choose": self._choose, "aim": self._aim}

    def edit(self, place: str, field: str, value: str) -> None:
        self._sheet.annotate(self._progress.items[int(place)], value)

    def screen(self) -> Json:
        sheet = self._sheet
        screen = {"set": sheet.golden.name, "rater": sheet.rater, **self._progress.screen()}
        if self._progress.at_end:
            return screen | {"isSpotCheck": is_sample(sheet.golden)}
        case = self._progress.current
        return screen | {
            "texts": text_parts(sheet.texts(case)),
            "criteria": [
                criterion_part(sheet.golden.rubric[name])
                | {"chosen": sheet.level(case, name), "stale": (case.id, name) in sheet.stale}
                for name in sheet.criteria
            ],
            "active": self._active,
            "form": {"note": sheet.note(case)},
        }

    @property
    def _active(self) -> int:
        """The index of the criterion that the level keys answer."""
        if self._moved and self._moved[0] == self.place:
            return self._moved[1]
        unanswered = self._sheet.unanswered(self._progress.current)
        return self._sheet.criteria.index(unanswered[0]) if unanswered else 0

    def _aim(self, by: int) -> None:
        self._moved = self.place, (self._active + by) % len(self._sheet.criteria)

    def _choose(self, criterion: str, level: str) -> None:
        sheet, case = self._sheet, self._progress.current
        revising = not sheet.unanswered(case)
        sheet.choose(case, criterion, level)
        self._moved = None
        if revising and criterion != sheet.criteria[-1]:
            self._moved = self.place, sheet.criteria.index(criterion) + 1
        elif not sheet.unanswered(case):
            self._progress.finish(self._progress.position)
            self._progress.advance()
