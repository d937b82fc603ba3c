"""What `agree` finds in a table: for one judge, and for several side by side."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from judgekit.advice import step
from judgekit.display import Block, Displayed, Heading, Table, Text, number, percent, signed, some
from judgekit.golden.settings import GradeOn
from judgekit.measuring.agreement import Agreement, figure
from judgekit.measuring.differences import Difference
from judgekit.measuring.grades import TONES, Grade
from judgekit.measuring.parity import Parity
from judgekit.measuring.pass_rates import PassRate
from judgekit.stats.intervals import Estimate

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class TableAgreement(Displayed):
    """One judge against the labels. `unsettled` counts the rows whose raters give no label."""

    agreement: Agreement
    grade: Grade
    rate: PassRate | None
    parity: Parity | None = None
    difference: Difference | None = None
    unsettled: int = 0

    def to_dict(self) -> dict[str, Any]:
        found = self.agreement.to_dict() | self.grade.to_dict()
        if self.parity:
            found |= {"unsettled": self.unsettled, "parity": self.parity.to_dict()}
        for part in (self.rate, self.difference):
            found |= part.to_dict() if part else {}
        return found

    def frame(self) -> "pd.DataFrame":
        """The figures as one row."""
        import pandas as pd

        return pd.DataFrame([self.to_dict()])

    def blocks(self) -> Iterator[Block]:
        yield from self.grade.blocks()
        yield self.agreement.figures()
        yield self.agreement.confusion_table()
        yield from self.agreement.slice_blocks()
        yield from self._answers()
        yield Text(f"Next: {self._next_step}")

    def _answers(self) -> Iterator[Block]:
        if self.parity:
            yield from self.parity.blocks()
        yield from (Text(part.sentence) for part in (self.rate, self.difference) if part)

    @property
    def _next_step(self) -> str:
        if self.parity and self.parity.raters_miss_bar:
            return "Make the criterion clearer, and label again."
        if self.grade.reasons:
            return self.grade.next_step
        return f"{step('import_cases')} turns this table into a golden set that can be certified."


@dataclass(frozen=True, repr=False)
class TableRanking(Displayed):
    """Several judges against the same labels, best first.

    `gaps` holds each later judge's kappa minus the first one's, on the rows that both scored.
    The `patchy` judges scored too few rows to be ranked with the others, and come last.
    """

    judges: dict[str, TableAgreement]
    gaps: dict[str, Estimate | None]
    grade_on: GradeOn
    patchy: Sequence[str] = ()

    @property
    def ranking(self) -> list[str]:
        return list(self.judges)

    def to_dict(self) -> dict[str, Any]:
        judges = {
            name: each.to_dict() | figure("gap_to_best", self.gaps.get(name))
            for name, each in self.judges.items()
        }
        return {"judges": judges, "ranking": self.ranking, "grade_on": self.grade_on}

    def frame(self) -> "pd.DataFrame":
        """The figures, with a row for each judge."""
        import pandas as pd

        return pd.DataFrame.from_dict(self.to_dict()["judges"], orient="index")

    def blocks(self) -> Iterator[Block]:
        name, best = next(iter(self.judges.items()))
        yield Text(f"{self._order} Its grade is {best.grade.name}.", TONES[best.grade.name])
        rows = list(map(self._row, self.judges))
        yield Table(list(rows[0]), [list(row.values()) for row in rows])
        yield Text("Each gap is paired: it rests on the rows that both judges scored.", "quiet")
        if self.patchy:
            yield Text(
                f"Many rows have no score from {some(self.patchy)}, which may flatter a kappa. "
                "Such a judge ranks after those that scored the rest: go by its gap.",
                "warning",
            )
        yield Heading(name)
        yield from best.blocks()

    @property
    def _order(self) -> str:
        name, best = next(iter(self.judges.items()))
        view = "pass or fail" if best.agreement.scale.merges(self.grade_on) else "exact levels"
        close = [other for other, gap in self.gaps.items() if gap is None or gap.high >= 0]
        lead = "clearly ahead of the rest"
        if close:
            lead = f"but these labels cannot show that it is better than {some(close)}"
        among = " of the judges that scored enough rows" * (0 < len(self.patchy) < len(self.judges))
        return f"{name} has the highest kappa on {view}{among}, {lead}."

    def _row(self, name: str) -> dict[str, str]:
        result = self.judges[name]
        found = result.agreement
        row = {"Judge": name, "Grade": result.grade.name}
        row["Scored"] = f"{found.scored:,} of {found.n:,}"
        row["Kappa"] = number(found.kappa)
        if found.scale.merges("pass"):
            row["Pass or fail: kappa"] = number(found.pass_kappa)
        row["Gap to the best"] = signed(self.gaps[name]) if name in self.gaps else "–"
        if found.scale.passing:
            row["Failures let through"] = percent(found.false_pass)
        if result.parity:
            row["Against a rater"] = result.parity.finding.replace("_", " ")
        return row
