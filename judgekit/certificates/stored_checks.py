"""A spot check as it lies in the set: its sample, the judge's verdicts and the blind labels."""

from collections.abc import Iterator
from pathlib import Path

from pydantic import AwareDatetime, Field

from judgekit.files import FORMAT, Format, Record, read_record
from judgekit.golden.changes import SetChanges
from judgekit.golden.draws import Origin
from judgekit.golden.golden_set import GoldenSet
from judgekit.golden.labels import Decision, Label

# The case, the criterion, the label, the judge's level and its reason.
Mismatch = tuple[str, str, str, str, str]


class SampleVerdict(Record):
    score: str
    explanation: str | None = None


class SampleDraw(Record):
    """drawn.json: what the judge said, by criterion and case. No widget reads it."""

    format: Format = FORMAT
    time: AwareDatetime
    population: int
    fingerprints: dict[str, str]
    verdicts: dict[str, dict[str, SampleVerdict]]
    # The models that really answered, by the model that was asked for.
    models: dict[str, list[str]] = Field(default_factory=dict)
    # Outputs that could not be drawn, as no verdict on them could be read.
    unscored: int = 0


class BlindLabels(Record):
    """blind.json: the labels as they stood at the reveal. No later change is blind."""

    format: Format = FORMAT
    labels: dict[str, list[Label]]
    decisions: list[Decision]
    mismatches: list[Mismatch]
    model_labelled: int


class StoredCheck:
    def __init__(self, golden: GoldenSet, judge_name: str, folder: Path) -> None:
        self.golden, self.judge_name, self.sample = golden, judge_name, GoldenSet.open(folder)
        self._draw = read_record(SampleDraw, folder / "drawn.json")
        self.time, self._result_file = self._draw.time, folder / "result.json"
        self._blind_file = folder / "blind.json"

    @property
    def revealed(self) -> bool:
        return self._result_file.exists()

    def join_set(self) -> None:
        """Add the checked cases and their blind labels to the golden set."""
        changes = SetChanges(self.golden)
        add_to_set(changes, self)
        changes.save()

    def _blind_labels(self) -> BlindLabels:
        """A check that an earlier release revealed has only its present labels."""
        if self.revealed and self._blind_file.exists():
            return read_record(BlindLabels, self._blind_file)
        return self._labels_now()

    def _labels_now(self) -> BlindLabels:
        sample = self.sample
        standings = [each for cases in sample.consensus().values() for each in cases.values()]
        return BlindLabels(
            labels={rater: list(sample.labels(rater).values()) for rater in sample.raters()},
            decisions=[each.decision for each in standings if each.decision],
            mismatches=[
                (case, name, human or "", said.score, said.explanation or "")
                for name, case, human, said in self._pairs()
                if human != said.score
            ],
            model_labelled=sum(each.source == "model" for each in standings),
        )

    def _pairs(self) -> Iterator[tuple[str, str, str | None, SampleVerdict]]:
        """Each verdict with its criterion, its case, and its label once that is settled."""
        consensus = self.sample.consensus()
        for name, verdicts in self._draw.verdicts.items():
            for case, said in verdicts.items():
                standing = consensus[name].get(case)
                yield name, case, standing.level if standing else None, said


def add_to_set(changes: SetChanges, check: StoredCheck) -> None:
    """Add the checked cases that the set lacks, with their blind labels and their weight."""
    new = [case.id for case in changes.add_cases(check.sample.cases)]
    origin, blind = Origin.of(check.golden), check._blind_labels()
    if new and origin.draws:
        changes.add_draw(origin.spot_check_draw(check.sample.name, new))
    for rater, labels in blind.labels.items():
        changes.add_labels(rater, (label for label in labels if label.case in new))
    changes.add_decisions(decision for decision in blind.decisions if decision.case in new)
