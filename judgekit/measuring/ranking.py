"""Judges against the same labels, best first. `agree` and `compare` both rank them this way."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import TypeVar

from judgekit.display import Block, Table, Text, number, percent, signed, some
from judgekit.golden.settings import Bars
from judgekit.measuring.agreement import Agreement, paired_gain
from judgekit.measuring.grading import Assessment
from judgekit.stats.intervals import Estimate


@dataclass(frozen=True, kw_only=True)
class Rival:
    """One of several judges. `shared` has its figures on the cases that they are ranked by.

    `gap_to_best` is its kappa minus the best one's, on those that both scored. The best has none.
    """

    name: str
    result: Assessment
    shared: Agreement
    bars: Bars
    gap_to_best: Estimate | None = None

    @property
    def graded_kappa(self) -> Estimate | None:
        """The kappa that the bars go by."""
        return self.shared.kappa_on(self.bars.grade_on)

    @property
    def view(self) -> str:
        """What that kappa is about."""
        is_decision = self.shared.graded(self.bars.grade_on) is self.shared.sides
        return "pass or fail" if is_decision else "exact levels"

    @property
    def is_patchy(self) -> bool:
        """Whether it scored too few cases. Skipping the hard ones would flatter it."""
        return self.result.agreement.scored_share < self.bars.min_scored

    @property
    def merit(self) -> tuple[float, ...]:
        """What it is ranked by. A tie goes to more scored cases, and then to its kappa on those."""
        own = self.result.agreement
        kappas = self.graded_kappa, own.kappa_on(self.bars.grade_on)
        shared, alone = (kappa.value if kappa else -inf for kappa in kappas)
        return not self.is_patchy, shared, own.scored, alone


AnyRival = TypeVar("AnyRival", bound=Rival)


def best_first(rivals: Sequence[AnyRival]) -> list[AnyRival]:
    return sorted(rivals, key=lambda each: each.merit, reverse=True)


def with_gaps(rivals: Sequence[AnyRival]) -> list[AnyRival]:
    """The same rivals in the same order, each with its `gap_to_best`."""
    best = best_first(rivals)[0]

    def gap(rival: Rival) -> Estimate | None:
        return paired_gain(best.shared, rival.shared, best.bars.grade_on)

    return [each if each is best else replace(each, gap_to_best=gap(each)) for each in rivals]


def ranking_blocks(ranking: Sequence[Rival], more: Mapping[str, Sequence[str]]) -> Iterator[Block]:
    """Which judge leads and how surely, then a row for each. `more` holds further columns."""
    best, *rest = ranking
    patchy = [each.name for each in ranking if each.is_patchy]
    if rest:
        close = [each.name for each in rest if not each.gap_to_best or each.gap_to_best.high >= 0]
        lead = "clearly ahead of the rest"
        if close:
            lead = f"but these labels cannot show that it is better than {some(close)}"
        among = " of the judges that scored enough cases" if patchy and not best.is_patchy else ""
        grade = f"Its grade is {best.result.grade.name}."
        yield Text(f"{best.name} has the highest kappa{among}, {lead}. {grade}")
    own = [each.result.agreement for each in ranking]
    columns = {
        "Judge": [each.name for each in ranking],
        "Grade": [each.result.grade.name for each in ranking],
        "Scored": [f"{each.scored:,} of {each.n:,}" for each in own],
        "Kappa": [number(each.graded_kappa) for each in ranking],
        "Gap to the best": ["best", *(signed(each.gap_to_best) for each in rest)],
    }
    if best.shared.scale.passing:
        columns["Failures let through"] = [percent(each.shared.false_pass) for each in ranking]
    yield Table([*columns, *more], list(zip(*columns.values(), *more.values(), strict=True)))
    if patchy and rest:
        yield Text(
            f"Many cases have no score from {some(patchy)}, which may flatter a kappa. Such a "
            "judge ranks after those that scored the rest: go by its gap.",
            "warning",
        )
