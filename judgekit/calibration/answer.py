"""A calibration's first lines: the gate's own answer, beside the figures that are shown."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from judgekit.advice import step
from judgekit.calibration.criterion import CriterionCalibration
from judgekit.certificates.validity import check_card
from judgekit.display import Block, Bullets, Text, Tone, some
from judgekit.golden.golden_set import GoldenSet
from judgekit.judging.judge import Judge
from judgekit.judging.runs import Run
from judgekit.measuring.grades import TONES


class Standing:
    """Whether the judge may gate at this moment. Only `validity` can make that a yes."""

    def __init__(
        self,
        golden: GoldenSet,
        run: Run,
        results: Mapping[str, CriterionCalibration],
        judge: Judge | None,
    ) -> None:
        self._results, self._is_sample, card = results, bool(run.sampled_from), run.judge
        judge = judge or saved_judge(golden, card.name)
        current = judge.card(golden.rubric.only(card.criteria)) if judge else card
        self.validity = check_card(golden, current)
        # Criteria whose verdicts are not from the judge that the gate would call.
        self._outdated = [
            name
            for name, task in current.criteria.items()
            if not task.matches(card.criteria[name].fingerprint)
        ]
        self._meeting = [n for n, each in self._results.items() if each.grade.name == "gate"]

    def may_gate(self, criterion: str) -> bool:
        covered = criterion in self._results and not self._is_sample
        return covered and criterion not in self._outdated and not self.validity.causes(criterion)

    @property
    def answer(self) -> tuple[str, Tone]:
        causes = self.validity.causes()
        gating = [name for name in self._results if self.may_gate(name)]
        if self._is_sample:
            return "This is only a sample, which earns no certificate.", "warning"
        if missed := [name for name in gating if name not in self._meeting]:
            return (
                f"In doubt. Its certificate still holds on {some(missed)}, but these figures miss "
                "the bars.",
                "warning",
            )
        if len(gating) == len(self.validity.golden.rubric.criteria):
            return "Yes. This judge may gate releases.", "good"
        if gating:
            return f"In part. This judge may gate releases on {some(gating)} only.", "warning"
        if not self._meeting or self._outdated or "suspended" in causes:
            return "No. This judge may not gate releases.", "bad"
        where = "" if len(self._meeting) == len(self._results) else f" on {some(self._meeting)}"
        if any(self._results[name].model_labelled for name in self._meeting):
            return f"Not yet. This judge meets the bars{where}, but on a model's labels.", "warning"
        return (
            f"Not yet. This judge meets the bars{where}, but holds no valid certificate.",
            "warning",
        )

    @property
    def problems(self) -> list[str]:
        """Why not, where the grades do not already say so."""
        if self._is_sample:
            return []
        name = self.validity.judge
        other = [f"{c}: these verdicts are not from {name} as it is saved." for c in self._outdated]
        explained = not self._meeting and "suspended" not in self.validity.causes()
        return other + ([] if explained else self.validity.problems)

    def meaning(self, criterion: str) -> str:
        """What the grade means. The best grade alone does not let a judge gate."""
        grade = self._results[criterion].grade
        held_back = grade.name == "gate" and not self.may_gate(criterion)
        return "Its figures are good enough." if held_back else grade.meaning

    def tone(self, criterion: str) -> Tone:
        tone = TONES[self._results[criterion].grade.name]
        return "warning" if tone == "good" and not self.may_gate(criterion) else tone

    def next_step(self, criterion: str) -> str:
        grade = self._results[criterion].grade
        if criterion in self._outdated:
            return (
                f"Run {step('certify')} on the saved judge. To keep an edit that you made in "
                "Python, give it a name of its own."
            )
        if self._is_sample:
            return f"Run {step('certify')} on the whole set."
        if grade.reasons and "suspended" not in self.validity.causes(criterion):
            follows = grade.name == "trends" and self._results[criterion].criterion.passing
            meanwhile = f" Meanwhile, {step('rate')} follows the pass rate from release to release."
            return grade.next_step + (meanwhile if follows else "")
        return self.validity.next_step(criterion)

    def blocks(self) -> Iterator[Block]:
        yield Text(*self.answer)
        if problems := self.problems:
            yield Bullets(problems)


def saved_judge(golden: GoldenSet, name: str, folder: Path | None = None) -> Judge | None:
    """The judge that the gate would open under this name: in a given folder, or in the set."""
    files = (place / f"{name}.toml" for place in (folder, golden.path / "judges") if place)
    return next((Judge.open(file) for file in files if file.is_file()), None)
