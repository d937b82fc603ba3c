"""Settling: the raters' disagreements, one at a time, each decided with a reason."""

from collections import Counter
from dataclasses import replace

from judgekit.errors import InputError
from judgekit.files import PathLike
from judgekit.golden.golden_set import GoldenSet
from judgekit.golden.labels import Decision
from judgekit.trust.raters import Raters, compare_raters
from judgekit.views.widgets.panel import Actions, Json, Panel, script, snapshot
from judgekit.views.widgets.parts import criterion_part, text_parts, vote_parts
from judgekit.views.widgets.progress import Progress


def settle(golden: GoldenSet | PathLike, *, by: str | None = None) -> "Settler":
    """Show how well the raters agree, and settle their disagreements. `by` signs each decision."""
    return Settler(snapshot(golden), by)


class Settler(Panel):
    _esm = script("settler.js")

    def __init__(self, golden: GoldenSet, by: str | None) -> None:
        super().__init__()
        self._golden, self._by = golden, by
        self._raters = compare_raters(golden)
        self._disputes = {
            (case, criterion): standing
            for criterion, cases in golden.consensus().items()
            for case, standing in cases.items()
            # The reason for a decision made in the explorer could give a verdict away.
            if standing.disputed and not (standing.decision and standing.after_verdict)
        }
        self._progress = Progress(self._disputes, lambda key: bool(self._disputes[key].decision))

    def __repr__(self) -> str:
        return f"<Settler: {self._progress} disagreements in {self._golden.name} are settled>"

    @property
    def place(self) -> str:
        return str(self._progress.position)

    def actions(self) -> Actions:
        return self._progress.actions() | {"save": self._decide, "majority": self._follow_majority}

    def screen(self) -> Json:
        unsettled = {key: each for key, each in self._disputes.items() if not each.decision}
        screen = {
            "set": self._golden.name,
            "compared": any(each.shared for each in self._raters.criteria.values()),
            "agreement": self._agreement(Counter(criterion for _, criterion in unsettled)),
            "majorities": sum(bool(standing.majority) for standing in unsettled.values()),
            **self._progress.screen(),
        }
        if self._progress.at_end:
            return screen
        case, name = key = self._progress.current
        criterion, standing = self._golden.rubric[name], self._disputes[key]
        return screen | {
            "case": case,
            "texts": text_parts(self._golden.case(case).texts),
            "criterion": criterion_part(criterion),
            "votes": vote_parts(case, criterion, standing),
            "settled": standing.level,
            "form": self._form(),
        }

    def _agreement(self, unsettled: Counter[str]) -> str:
        """A decision changes only the count of open cases, so the kappas are kept."""
        criteria = self._raters.criteria.items()
        counted = {name: replace(each, unsettled=unsettled[name]) for name, each in criteria}
        return Raters(counted)._repr_html_()

    def _form(self) -> dict[str, str]:
        standing = self._disputes[self._progress.current]
        decision = standing.decision
        return self.form(level=standing.level, reason=decision.reason if decision else None)

    def _decide(self) -> None:
        form = self._form()
        if not form["level"]:
            raise InputError("Choose the level that is right.")
        if not (reason := form["reason"].strip()):
            raise InputError("Give a reason: it tells the next rater where the line is.")
        case, criterion = self._progress.current
        decision = self._golden.decide(case, criterion, form["level"], reason=reason, by=self._by)
        self._take_in(self._progress.position, decision)
        self._progress.advance()

    def _follow_majority(self) -> None:
        decisions = {each.key: each for each in self._golden.settle_by_majority(by=self._by)}
        for position, key in enumerate(self._progress.items):
            if key in decisions:
                self._take_in(position, decisions[key])
        self._progress.resume()

    def _take_in(self, position: int, decision: Decision) -> None:
        standing = self._disputes[decision.key]
        self._disputes[decision.key] = replace(standing, decision=decision, level=decision.level)
        self._drafts.pop(str(position), None)
        self._progress.finish(position)
