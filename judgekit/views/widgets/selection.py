"""Which of a criterion's rows the explorer lists, and which one is open."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from judgekit.measuring.judged_cases import JudgedCase
from judgekit.rubric import Criterion
from judgekit.views.widgets.panel import Json

PAGE_SIZE = 8
_DIRECTIONS = {
    "disagrees": "Disagreements",
    "lenient": "Judge too lenient",
    "harsh": "Judge too harsh",
    "unscored": "Unscored",
    "agrees": "Agreements",
    "all": "All cases",
}


@dataclass(frozen=True)
class Filter:
    """A cell of the confusion table, as (label, verdict), takes the place of `direction`."""

    criterion: str
    direction: str = "disagrees"
    cell: Sequence[str | None] | None = None
    tag: str = ""
    bad_quote: bool = False


class Selection:
    """Goes through the rows once, on a change of filter. Reading and paging then cost nothing."""

    def __init__(self, criterion: Criterion, rows: Sequence[JudgedCase], chosen: Filter) -> None:
        self.criterion, self.filter, self.position = criterion, chosen, 0
        self._tags = sorted({tag for row in rows for tag in row.case.tags})
        self._has_quotes = any(row.verdict.quote_found is not None for row in rows)
        if chosen.tag:
            rows = [row for row in rows if chosen.tag in row.case.tags]
        if chosen.bad_quote:
            rows = [row for row in rows if row.verdict.quote_found is False]
        self._cells = Counter((row.human, row.judge) for row in rows)
        # The rows of one cell share a direction, so one of them can speak for it.
        samples = {(row.human, row.judge): row for row in rows}
        self._cells_in: dict[str, set[tuple[str, str | None]]] = {
            name: set() for name in _DIRECTIONS
        }
        for cell, row in samples.items():
            broadly = row.direction if row.direction in ("agrees", "unscored") else "disagrees"
            for name in {"all", broadly, row.direction} & _DIRECTIONS.keys():
                self._cells_in[name].add(cell)
        wanted = {tuple(chosen.cell)} if chosen.cell else self._cells_in[chosen.direction]
        # The widest gaps first, and lenient before harsh: those are the costly mistakes.
        order = {cell: (-abs(row.gap), -row.gap) for cell, row in samples.items()}
        self.rows = [row for row in rows if (row.human, row.judge) in wanted]
        self.rows.sort(key=lambda row: order[row.human, row.judge])

    @property
    def current(self) -> JudgedCase | None:
        return self.rows[self.position] if self.rows else None

    @property
    def page(self) -> range:
        start = self.position - self.position % PAGE_SIZE
        return range(start, min(start + PAGE_SIZE, len(self.rows)))

    def open(self, position: int) -> None:
        self.position = max(min(position, len(self.rows) - 1), 0)

    def screen(self) -> Json:
        levels = list(self.criterion.levels)
        columns = [*levels, None] if self._cells_in["unscored"] else levels
        totals = {
            name: sum(self._cells[c] for c in cells) for name, cells in self._cells_in.items()
        }
        always = ("disagrees", "all", self.filter.direction)
        return {
            "filter": vars(self.filter),
            "confusion": {
                "labels": levels,
                "verdicts": columns,
                "counts": [[self._cells[human, judge] for judge in columns] for human in levels],
            },
            "directions": [
                {"name": name, "title": title, "count": totals[name]}
                for name, title in _DIRECTIONS.items()
                if totals[name] or name in always
            ],
            "tags": self._tags,
            "hasQuotes": self._has_quotes,
            "position": self.position,
            "total": len(self.rows),
        }
