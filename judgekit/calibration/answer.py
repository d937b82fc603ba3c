"""A calibration's first lines: the gate's own answer, beside the figures that are shown."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from judgekit.certificates.validity import check_card
from judgekit.display import Block, Bullets, Text, Tone, some
from judgekit.golden.golden_set import GoldenSet
from judgekit.judging.judge import Judge
from judgekit.measuring.grades import TONES

if TYPE_CHECKING:
    from judgekit.calibration.calibration import Calibration


class Standing:
    """Whether the judge may gate at this moment. Only `validity` can make that a yes."""

    def __init__(self, calibration: "Calibration") -> None:
        self._calibration, golden, card = calibration, calibration.golden, calibration.run.judge
        judge = calibration.judge or saved_judge(golden, card.name)
        current = judge.card(golden.rubric.only(card.criteria)) if judge else card
        self.validity = check_card(golden, current)
        # Criteria whose verdicts are not from the judge that the gate would call.
        self._outdated = [
            name
            for name, task in current.criteria.items()
            if not task.matches(card.criteria[name].fingerprint)
        ]
        self._meeting = [n for n, each in calibration.criteria.items() if each.grade.name == "gate"]

    def may_gate(self, criterion: str) -> bool:
        calibration = self._calibration
        covered = criterion in calibration.criteria and not calibration.run.sampled_from
        return covered and criterion not in self._outdated and not self.validity.causes(criterion)

    @property
    def answer(self) -> tuple[str, Tone]:
        calibration, causes = self._calibration, self.validity.causes()
        gating = [name for name in calibration.criteria if self.may_gate(name)]
        if calibration.run.sampled_from:
            return "This is only a sample, which earns no certificate.", "warning"
        if missed := [name for name in gating if name not in self._meeting]:
            return (
                f"In doubt. Its certificate still holds on {some(missed)}, but these figures miss "
                "the bars.",
                "warning",
            )
        if len(gating) == len(calibration.golden.rubric.criteria):
            return "Yes. This judge may gate releases.", "good"
        if gating:
            return f"In part. This judge may gate releases on {some(gating)} only.", "warning"
        if not self._meeting or self._outdated or "suspended" in causes:
            return "No. This judge may not gate releases.", "bad"
        where = (
            "" if len(self._meeting) == len(calibration.criteria) else f" on {some(self._meeting)}"
        )
        if any(calibration[name].model_labelled for name in self._meeting):
            return f"Not yet. This judge meets the bars{where}, but on a model's labels.", "warning"
        return (
            f"Not yet. This judge meets the bars{where}, but holds no valid certificate.",
            "warning",
        )

    @property
    def problems(self) -> list[str]:
        """Why not, where the grades do not already say so."""
        if self._calibration.run.sampled_from:
            return []
        name = self.validity.judge
        other = [f"{c}: these verdicts are not from {name} as it is saved." for c in self._outdated]
        explained = not self._meeting and "suspended" not in self.validity.causes()
        return other + ([] if explained else self.validity.problems)

    def meaning(self, criterion: str) -> str:
        """What the grade means. The best one is not yet leave to gate."""
        grade = self._calibration[criterion].grade
        held_back = grade.name == "gate" and not self.may_gate(criterion)
        return "Its figures are good enough." if held_back else grade.meaning

    def tone(self, criterion: str) -> Tone:
        tone = TONES[self._calibration[criterion].grade.name]
        return "warning" if tone == "good" and not self.may_gate(criterion) else tone

    def next_step(self, criterion: str) -> str:
        grade = self._calibration[criterion].grade
        if criterion in self._outdated:
            return (
                "Run `judgekit calibrate` on the saved judge. To keep an edit that you made in "
                "Python, give it a name of its own."
            )
        if self._calibration.run.sampled_from:
            return "Run `judgekit calibrate` on the whole set."
        if grade.reasons and "suspended" not in self.validity.causes(criterion):
            return grade.next_step
        return self.validity.next_step(criterion)

    def blocks(self) -> Iterator[Block]:
        yield Text(*self.answer)
        if problems := self.problems:
            yield Bullets(problems)


def saved_judge(golden: GoldenSet, name: str, folder: Path | None = None) -> Judge | None:
    """The judge that the gate would open under this name: in a given folder, or in the set."""
    files = (place / f"{name}.toml" for place in (folder, golden.path / "judges") if place)
    return next((Judge.open(file) for file in files if file.is_file()), None)
