"""The weekly spot check: a random sample of judged cases, labelled blind, then revealed."""

from collections.abc import Iterable, Iterator

from judgekit.advice import either, step
from judgekit.cases import Case
from judgekit.certificates.alarms import Alarms, alarms
from judgekit.certificates.certificate import Certificate, same_judge_on
from judgekit.certificates.check_results import (
    MIN_READABLE,
    CheckedCriterion,
    CheckResult,
    checks_folder,
)
from judgekit.certificates.model_watch import changed_model
from judgekit.certificates.stored_checks import BlindLabels, StoredCheck
from judgekit.display import Block, Displayed, Heading, Text, count
from judgekit.errors import CertificateError, InputError
from judgekit.files import now, read_record, write_record
from judgekit.golden.golden_set import GoldenSet
from judgekit.judging.judge import Judge
from judgekit.judging.runs import JudgeCard, Run
from judgekit.pipeline.baselines import latest_run
from judgekit.pipeline.revealed import Revealed
from judgekit.pipeline.spot_samples import draw_sample

MIN_SIZE = 10


class SpotCheck(StoredCheck, Displayed):
    """`sample` is a small golden set of its own: label it with `jk.label(check.sample, ...)`."""

    @property
    def remaining(self) -> int:
        """Labels still to be given or settled."""
        return sum(human is None for *_, human, _ in self._pairs())

    @property
    def alarms(self) -> Alarms:
        """The evidence of all of the judge's revealed checks."""
        return alarms(self.golden, _certificate(self.golden, self.judge_name))

    def reveal(self) -> Revealed:
        """Compare the labels with the verdicts. The outcome is then fixed."""
        if not self.revealed:
            if self.remaining:
                raise InputError(f"The verdicts stay hidden for now. {self._to_do}")
            write_record(self._blind_file, self._labels_now())
            write_record(self._result_file, self._result())
        result, blind = read_record(CheckResult, self._result_file), self._blind_labels()
        mismatches, notes = blind.mismatches, list(self._notes(blind))
        if len(mismatches) != sum(each.mismatches for each in result.criteria.values()):
            mismatches = []
            notes.append("Labels were changed after the reveal, so the mismatches are not listed.")
        outputs = {case.id: case.output or "" for case in self.sample.cases}
        return Revealed(result, mismatches, self.alarms, len(outputs), notes, outputs)

    def blocks(self) -> Iterator[Block]:
        yield Heading(f"Spot check of {self.sample.name}")
        drawn = count(len(self.sample.cases), "case")
        yield Text(f"{drawn}, drawn at random from {self._draw.population:,}.")
        if self.revealed:
            yield Text("Its verdicts are revealed, and its outcome is fixed.")
        else:
            yield Text(self._to_do if self.remaining else "All are labelled, and ready to reveal.")

    @property
    def _to_do(self) -> str:
        consensus, steps = self.sample.consensus(), []
        disputed = sum(not human and case in consensus[n] for n, case, human, _ in self._pairs())
        if unlabelled := self.remaining - disputed:
            steps.append(f"{count(unlabelled, 'label')} to go: {self._step('label')}")
        if disputed:
            command = self._step("settle")
            steps.append(f"{count(disputed, 'disagreement')} between raters to settle: {command}")
        return f"{', and '.join(steps)}, then ask again."

    def _step(self, name: str) -> str:
        return either(terminal=step(name, self.sample.path), python=f"`jk.{name}(check.sample)`")

    def _is_evidence_on(self, certificate: Certificate, judge: JudgeCard) -> bool:
        """Whether enough verdicts could be read, and they came from this judge as certified."""
        draw, enough = self._draw, MIN_READABLE * len(self.sample.cases)
        certified = same_judge_on(judge, certificate.criteria)
        return not changed_model(certificate, draw.models) and all(
            name in certified
            and judge.criteria[name].matches(fingerprint)
            and len(draw.verdicts[name]) >= enough
            for name, fingerprint in draw.fingerprints.items()
        )

    def _notes(self, blind: BlindLabels) -> Iterator[str]:
        if self._draw.unscored:
            yield f"{count(self._draw.unscored, 'output')} had no readable verdict to check."
        if blind.model_labelled:
            yield f"{count(blind.model_labelled, 'label')} came from a model, not from a person."
        for name in self.golden.rubric.criteria:
            if name not in self._draw.verdicts:
                yield f"{name} was not checked: the run that was drawn from has no verdicts on it."

    def _result(self) -> CheckResult:
        gaps: dict[str, list[int]] = {name: [] for name in self._draw.verdicts}
        for name, _, human, said in self._pairs():
            rank = self.sample.rubric[name].rank
            gaps[name].append(rank(said.score) - rank(human or said.score))
        criteria = {
            name: CheckedCriterion(
                fingerprint=self._draw.fingerprints[name],
                checked=len(found),
                mismatches=sum(gap != 0 for gap in found),
                lenient=sum(gap > 0 for gap in found) if self.sample.rubric[name].passing else 0,
            )
            for name, found in gaps.items()
        }
        return CheckResult(name=self.sample.name, time=now(), criteria=criteria)


def is_sample(golden: GoldenSet) -> bool:
    """Whether this set is a spot check's sample."""
    return (golden.path / "drawn.json").exists()


def spot_check(
    golden: GoldenSet,
    judge: Judge,
    outputs: Iterable[Case] | Run | None = None,
    *,
    size: int = 20,
    again: bool = False,
    seed: int | None = None,
) -> SpotCheck:
    """The spot check that is under way, or else this week's, or else a new one.

    Args:
        golden: The set that the judge is certified on.
        judge: The judge to check.
        outputs: Cases or verdicts to draw from. By default, the verdicts of the latest `gate`.
        size: How many cases to draw, 10 or more.
        again: Draw a second sample, though this week's is done.
        seed: The same seed draws the same cases.
    """
    if size < MIN_SIZE:
        raise InputError(f"A spot check needs {MIN_SIZE} cases or more to tell anything.")
    certificate, card = _certificate(golden, judge.name), judge.card(golden.rubric)
    files = checks_folder(golden, judge.name).glob("*/drawn.json")
    earlier = sorted((SpotCheck(golden, judge.name, f.parent) for f in files), key=lambda c: c.time)
    own = [check for check in earlier if check._is_evidence_on(certificate, card)]
    if current := _current(own, again):
        return current
    outputs = latest_run(golden, judge.name) if outputs is None else outputs
    samples = [check.sample for check in earlier]
    folder = draw_sample(golden, judge, certificate, outputs, samples, size, seed)
    return SpotCheck(golden, judge.name, folder)


def _current(checks: list[SpotCheck], again: bool) -> SpotCheck | None:
    """After a merge, several can be under way. The nearest to done comes first."""
    if under_way := [check for check in checks if not check.revealed]:
        return min(under_way, key=lambda check: check.remaining)
    this_week = checks and checks[-1].time.isocalendar()[:2] == now().isocalendar()[:2]
    return checks[-1] if this_week and not again else None


def _certificate(golden: GoldenSet, judge_name: str) -> Certificate:
    if certificate := Certificate.find(golden, judge_name):
        return certificate
    raise CertificateError(f"{judge_name} has no certificate to check. Run {step('certify')}.")
