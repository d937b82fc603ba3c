"""What a gate found, as it is shown and stored. It holds ids and tags, and no case text."""

from collections.abc import Iterator
from typing import Any, Literal

from judgekit.advice import either, option, step
from judgekit.display import Block, Displayed, Heading, Text, Tone, count, percent_beside, some
from judgekit.pipeline.rated_runs import RatedCriterion, RatedRun

Status = Literal["green", "red", "undecided"]

# Fewer outputs than this say little about any others.
FEW_OUTPUTS = 30
EXIT_CODES: dict[Status, int] = {"green": 0, "red": 1, "undecided": 3}
TONES: dict[Status, Tone] = {"green": "good", "red": "bad", "undecided": "warning"}


def worst(statuses: list[Status]) -> Status:
    return "red" if "red" in statuses else "undecided" if "undecided" in statuses else "green"


class GatedCriterion(RatedCriterion):
    threshold: float
    corrected: bool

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
        return f"{self._outcome} {super().sentence}"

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
        more = self.rate.more_labels(self.threshold)
        remedy = f"Roughly {count(more or 0, 'more label')} may decide, or more outputs."
        if self.rate.n < FEW_OUTPUTS:
            remedy = f"With only {count(self.rate.n, 'output')}, gate more of them first."
        elif not more:
            remedy = "It is so close that no practical number of labels would decide."
        return {
            "green": f"{rate} meets {threshold}.",
            "red": f"{rate} is under {threshold}.",
            "undecided": f"{rate} could be on either side of {threshold}. {remedy}",
        }[self.status]

    def _beside(self, share: float) -> str:
        return percent_beside(share, self.threshold)

    def to_dict(self) -> dict[str, Any]:
        return {"status": self.status, "threshold": self.threshold, **super().to_dict()}


class GateResult(Displayed, RatedRun[GatedCriterion]):
    """What `gate` found. Its `status` is green, red or undecided."""

    @property
    def status(self) -> Status:
        return worst([each.status for each in self.criteria.values()])

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.status]

    def to_dict(self) -> dict[str, Any]:
        return {"status": self.status, **super().to_dict()}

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
            if each.status == "green" and not each.corrected:
                yield from (Text(doubt, "warning") for doubt in self._doubts(each))
        yield from (Text(warning, "warning") for warning in self.warnings)
        yield from self._details()
        yield self._footer

    def _doubts(self, each: GatedCriterion) -> Iterator[str]:
        if (people := each.rate.corrected) and people.value < each.threshold:
            yield (
                "This is green by the judge's own count, but people would probably find less than "
                f"the threshold. To gate on what they would find, add {option(corrected=True)}."
            )
        if each.rate.raw.low >= each.threshold:
            return
        if self.sampled:
            yield (
                "A sample of this size cannot rule out that all the outputs together miss the "
                "threshold. Gate them all before a release."
            )
        elif each.rate.n < FEW_OUTPUTS:
            yield (
                f"With only {count(each.rate.n, 'output')}, this says little about any others. "
                f"To be green only when that is clear, add {option(corrected=True)}."
            )
