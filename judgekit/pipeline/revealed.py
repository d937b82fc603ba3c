"""How a spot check shows itself once its verdicts are revealed."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from judgekit.advice import option
from judgekit.certificates.alarms import Alarms
from judgekit.certificates.check_results import MIN_READABLE, CheckedCriterion, CheckResult
from judgekit.certificates.stored_checks import Mismatch
from judgekit.display import Block, Displayed, Heading, Table, Text, percent
from judgekit.stats.intervals import wilson

MAX_OUTPUT_SHOWN = 120


@dataclass(frozen=True, repr=False)
class Revealed(Displayed):
    """`drawn` counts the sample's cases, with those whose verdicts could not be read."""

    result: CheckResult
    mismatches: list[Mismatch]
    alarms: Alarms
    drawn: int = 0
    warnings: list[str] = field(default_factory=list)
    outputs: dict[str, str] = field(default_factory=dict)

    @property
    def exit_code(self) -> int:
        checked = self.result.criteria.values()
        if self.alarms.raised or any(each.worrying for each in checked):
            return 1
        return 3 if any(map(self._tells_little, checked)) else 0

    def to_dict(self) -> dict[str, Any]:
        data = self.result.model_dump(mode="json")
        for each in data["criteria"].values():
            each["unscored"] = self.drawn - each["checked"]
        return data | {"alarms": self.alarms.raised, "warnings": self.warnings}

    def blocks(self) -> Iterator[Block]:
        yield Heading(f"Spot check of {self.result.name}")
        yield from (self._finding(name, each) for name, each in self.result.criteria.items())
        yield from (Text(warning, "warning") for warning in self.warnings)
        if self.mismatches:
            rows = [(case, self._beginning(case), *rest) for case, *rest in self.mismatches]
            yield Table(("Case", "Output", "Criterion", "Label", "Judge", "Its reason"), rows)
        yield from self.alarms.blocks()

    def _beginning(self, case: str) -> str:
        output = " ".join(self.outputs.get(case, "").split())
        return output[:MAX_OUTPUT_SHOWN] + "…" * (len(output) > MAX_OUTPUT_SHOWN)

    def _tells_little(self, each: CheckedCriterion) -> bool:
        return each.checked < MIN_READABLE * self.drawn

    def _finding(self, name: str, each: CheckedCriterion) -> Text:
        share = percent(wilson(each.mismatches, each.checked))
        found = f"{name}: {each.mismatches} of {each.checked} verdicts differ, {share}."
        if each.checked < self.drawn:
            found += f" Another {self.drawn - each.checked} could not be read."
        if self._tells_little(each):
            return Text(f"{found} That leaves too few to tell. Draw a new sample.", "warning")
        if self.alarms.raised:
            return Text(found)
        if each.worrying:
            advice = f"Draw a second sample with {option(again=True)}, or calibrate again."
            return Text(f"{found} That is too many, though it can be chance. {advice}", "warning")
        return Text(f"{found} Check again next week.", "good")
