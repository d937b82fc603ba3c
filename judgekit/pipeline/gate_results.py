"""What a gate found, as it is shown and stored. It holds ids and tags, and no case text."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal

from pydantic import AwareDatetime, Field

from judgekit.advice import either, option, step
from judgekit.display import Block, Bullets, Displayed, Heading, Table, Text, Tone, percent, some
from judgekit.files import FORMAT, Format, Record
from judgekit.measuring.agreement import MAX_SLICES_SHOWN, figure
from judgekit.measuring.pass_rates import PassRate
from judgekit.stats.intervals import Estimate

if TYPE_CHECKING:
    import pandas as pd

Status = Literal["green", "red", "undecided"]

EXIT_CODES: dict[Status, int] = {"green": 0, "red": 1, "undecided": 3}
TONES: dict[Status, Tone] = {"green": "good", "red": "bad", "undecided": "warning"}


def worst(statuses: list[Status]) -> Status:
    return "red" if "red" in statuses else "undecided" if "undecided" in statuses else "green"


class TagRate(Record):
    n: int
    rate: Estimate


class GatedCriterion(Record):
    fingerprint: str
    threshold: float
    corrected: bool
    rate: PassRate
    unscored: int
    by_tag: dict[str, TagRate]
    passed: dict[str, bool]

    @property
    def status(self) -> Status:
        if not self.corrected:
            return "green" if round(self.rate.raw.value, 9) >= self.threshold else "red"
        interval = self.rate.corrected
        if interval and interval.low >= self.threshold:
            return "green"
        return "red" if interval and interval.high < self.threshold else "undecided"

    @property
    def sentence(self) -> str:
        unscored = f" {self.unscored:,} unscored count as not passed." if self.unscored else ""
        return f"{self._outcome} {self.rate.sentence}{unscored}"

    @property
    def _outcome(self) -> str:
        threshold, interval = f"the threshold of {self.threshold * 100:.10g}%", self.rate.corrected
        if not self.corrected:
            verb = "meets" if self.status == "green" else "is under"
            return f"The pass rate, {self._beside(self.rate.raw.value)}, {verb} {threshold}."
        if interval is None:
            return f"There is no corrected pass rate to hold against {threshold}."
        low, high = self._beside(interval.low), self._beside(interval.high)
        rate = f"The corrected pass rate, {low} to {high},"
        return {
            "green": f"{rate} meets {threshold}.",
            "red": f"{rate} is under {threshold}.",
            "undecided": (
                f"{rate} could be on either side of {threshold}: label more cases, or judge "
                "more outputs."
            ),
        }[self.status]

    def _beside(self, share: float) -> str:
        """A percentage with enough digits to show on which side of the threshold it lies."""

        def side(value: float) -> int:
            gap = round(value - self.threshold, 9)
            return (gap > 0) - (gap < 0)

        digits = next((d for d in range(7) if side(round(share, d + 2)) == side(share)), 7)
        return f"{round(share, digits + 2):.{digits}%}"

    def to_dict(self) -> dict[str, Any]:
        by_tag = {t: {"n": r.n, **figure("pass_rate", r.rate)} for t, r in self.by_tag.items()}
        counts = {"threshold": self.threshold, "n": self.rate.n, "unscored": self.unscored}
        return {"status": self.status, **counts, **self.rate.to_dict(), "by_tag": by_tag}


class GateResult(Displayed, Record):
    """What `gate` found. Its `status` is green, red or undecided."""

    format: Format = FORMAT
    time: AwareDatetime
    set: str
    judge: str
    sampled: bool
    criteria: dict[str, GatedCriterion]
    tags: dict[str, tuple[str, ...]]
    # Cases with the same number share a group or their texts. Earlier releases did not record it.
    groups: dict[str, int] | None = None
    # What this run was held against, and what moved by more than noise.
    baseline: str | None = None
    changes: list[str] = Field(default_factory=list)
    warnings: list[str]
    usage: str

    @property
    def status(self) -> Status:
        return worst([each.status for each in self.criteria.values()])

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.status]

    def to_dict(self) -> dict[str, Any]:
        criteria = {name: each.to_dict() for name, each in self.criteria.items()}
        notes = self.model_dump(include={"baseline", "changes", "warnings", "sampled"})
        return {"status": self.status, "criteria": criteria, **notes}

    def frame(self) -> "pd.DataFrame":
        """Raw pass rates, one row per criterion and tag. The tag of the whole is None."""
        import pandas as pd

        rows: list[tuple[object, ...]] = []
        for name, each in self.criteria.items():
            rows.append((name, None, each.rate.n, *each.rate.raw))
            rows += [(name, tag, found.n, *found.rate) for tag, found in each.by_tag.items()]
        return pd.DataFrame(rows, columns=["criterion", "tag", "n", "pass_rate", "low", "high"])

    def blocks(self) -> Iterator[Block]:
        yield Heading(f"Gate: {self.status}")
        yield from self.findings(name_failures=True)

    def findings(self, *, name_failures: bool) -> Iterator[Block]:
        """The blocks without the heading.

        Args:
            name_failures: List the ids of the outputs that did not pass.
        """
        for name, each in self.criteria.items():
            yield Text(f"{name}: {each.sentence}", TONES[each.status])
            failed = [case for case, passed in each.passed.items() if not passed]
            if name_failures and each.status == "red" and failed:
                how = either(terminal=option("report"), python=step("gate_report"))
                yield Text(f"Not passed: {some(failed)}. The report ({how}) says why.", "quiet")
            doubtful = not each.corrected and each.rate.raw.low < each.threshold
            if self.sampled and each.status == "green" and doubtful:
                yield Text(
                    "A sample of this size cannot rule out that all the outputs together miss the "
                    "threshold. Gate them all before a release.",
                    "warning",
                )
        yield from (Text(warning, "warning") for warning in self.warnings)
        if self.changes:
            yield Text(f"Against {self.baseline}:")
            yield Bullets(self.changes)
        elif self.baseline:
            yield Text(f"Against {self.baseline}, nothing moved by more than noise.")
        by_tag = [(n, t, r) for n, each in self.criteria.items() for t, r in each.by_tag.items()]
        by_tag.sort(key=lambda row: row[2].rate.high)
        if by_tag:
            rows = [(name, tag, f"{r.n:,}", percent(r.rate)) for name, tag, r in by_tag]
            yield Table(("Criterion", "Tag", "Cases", "Pass rate"), rows[:MAX_SLICES_SHOWN])
        if len(by_tag) > MAX_SLICES_SHOWN:
            yield Text(f"These are the worst {MAX_SLICES_SHOWN} of {len(by_tag):,}.", "quiet")
        sampled = " This was a sample." if self.sampled else ""
        yield Text(f"Judged by {self.judge}. {self.usage}{sampled}", "quiet")
