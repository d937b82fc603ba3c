"""The weekly spot check: a random sample of judged cases, labelled blind, then revealed."""

import random
import secrets
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

import tomlkit
from pydantic import AwareDatetime, Field

from judgekit.cases import Case
from judgekit.certificates.alarms import Alarms, alarms
from judgekit.certificates.certificate import Certificate
from judgekit.certificates.check_results import (
    MIN_READABLE,
    CheckedCriterion,
    CheckResult,
    checks_folder,
)
from judgekit.display import Block, Displayed, Heading, Text, count
from judgekit.errors import CertificateError, InputError, JudgekitWarning, NoAnswerError
from judgekit.files import (
    FORMAT,
    Format,
    Record,
    append_log,
    now,
    read_record,
    write_record,
    write_text,
)
from judgekit.golden.draws import Origin
from judgekit.golden.golden_set import GoldenSet
from judgekit.golden.labels import Decision, Label
from judgekit.importing.import_cases import import_cases
from judgekit.judging.judge import Judge
from judgekit.judging.runs import JudgeCard, Run
from judgekit.pipeline.baselines import latest_run
from judgekit.pipeline.coverage import (
    check_texts,
    expected_models,
    require_certified,
    require_same_model,
)
from judgekit.pipeline.revealed import Mismatch, Revealed

MIN_SIZE = 10


class _Said(Record):
    score: str
    explanation: str | None = None


class _Draw(Record):
    """drawn.json: what the judge said, by criterion and case. No widget reads it."""

    format: Format = FORMAT
    time: AwareDatetime
    population: int
    fingerprints: dict[str, str]
    verdicts: dict[str, dict[str, _Said]]
    # The models that really answered, by the model that was asked for.
    models: dict[str, list[str]] = Field(default_factory=dict)
    # Outputs that could not be drawn, as no verdict on them could be read.
    unscored: int = 0


class _BlindLabels(Record):
    """blind.json: the labels as they stood at the reveal. No later change is blind."""

    format: Format = FORMAT
    labels: dict[str, list[Label]]
    decisions: list[Decision]
    mismatches: list[Mismatch]
    model_labelled: int


class SpotCheck(Displayed):
    """`sample` is a small golden set of its own: label it with `jk.label(check.sample, ...)`."""

    def __init__(self, golden: GoldenSet, judge_name: str, folder: Path) -> None:
        self.golden, self.judge_name, self.sample = golden, judge_name, GoldenSet.open(folder)
        self._draw = read_record(_Draw, folder / "drawn.json")
        self.time, self._result_file = self._draw.time, folder / "result.json"
        self._blind_file = folder / "blind.json"

    @property
    def remaining(self) -> int:
        """Labels still to be given or settled."""
        return sum(human is None for *_, human, _ in self._pairs())

    @property
    def revealed(self) -> bool:
        return self._result_file.exists()

    @property
    def alarms(self) -> Alarms:
        """The evidence of all of the judge's revealed checks."""
        return alarms(self.golden, _certificate(self.golden, self.judge_name))

    def reveal(self) -> "Revealed":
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
        return Revealed(result, mismatches, self.alarms, len(self.sample.cases), notes)

    def join_set(self) -> None:
        """Add the checked cases and their blind labels to the golden set."""
        known, blind = set(self.golden.by_id), self._blind_labels()
        origin = Origin.of(self.golden)
        import_cases(self.sample.path / "cases.jsonl", self.golden.path)
        self.golden.reload()
        if origin.draws and (new := [case for case in self.sample.by_id if case not in known]):
            draw = origin.spot_check_draw(self.sample.name, new)
            write_record(draw.path(self.golden.path), draw)
        for rater, labels in blind.labels.items():
            append_log(self.golden.labels_file(rater), (x for x in labels if x.case not in known))
        if decisions := [decision for decision in blind.decisions if decision.case not in known]:
            append_log(self.golden.path / "settled.jsonl", decisions)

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
            steps.append(f"{count(unlabelled, 'label')} to go: `judgekit label {self.sample.path}`")
        if disputed:
            command = f"judgekit settle {self.sample.path}"
            steps.append(f"{count(disputed, 'disagreement')} between raters to settle: `{command}`")
        return f"{', and '.join(steps)}, then ask again."

    def _is_evidence_on(self, certificate: Certificate, judge: JudgeCard) -> bool:
        """Whether enough verdicts could be read, and they came from this judge as certified."""
        draw, enough = self._draw, MIN_READABLE * len(self.sample.cases)
        cards, certified = judge.criteria, certificate.criteria
        return all(
            name in cards
            and name in certified
            and cards[name].matches(fingerprint)
            and cards[name].matches(certified[name].fingerprint)
            and len(draw.verdicts[name]) >= enough
            for name, fingerprint in draw.fingerprints.items()
        ) and all(
            set(models) <= set(certificate.reported_models.get(asked) or models)
            for asked, models in draw.models.items()
        )

    def _blind_labels(self) -> _BlindLabels:
        """A check that an earlier release revealed has only its present labels."""
        if self.revealed and self._blind_file.exists():
            return read_record(_BlindLabels, self._blind_file)
        return self._labels_now()

    def _labels_now(self) -> _BlindLabels:
        sample = self.sample
        standings = [each for cases in sample.consensus().values() for each in cases.values()]
        return _BlindLabels(
            labels={rater: list(sample.labels(rater).values()) for rater in sample.raters()},
            decisions=[each.decision for each in standings if each.decision],
            mismatches=[
                (case, name, human or "", said.score, said.explanation or "")
                for name, case, human, said in self._pairs()
                if human != said.score
            ],
            model_labelled=sum(each.source == "model" for each in standings),
        )

    def _notes(self, blind: _BlindLabels) -> Iterator[str]:
        if self._draw.unscored:
            yield f"{count(self._draw.unscored, 'output')} had no readable verdict to check."
        if blind.model_labelled:
            yield f"{count(blind.model_labelled, 'label')} came from a model, not from a person."
        for name in self.golden.rubric.criteria:
            if name not in self._draw.verdicts:
                yield f"{name} was not checked: the run that was drawn from has no verdicts on it."

    def _pairs(self) -> Iterator[tuple[str, str, str | None, _Said]]:
        consensus = self.sample.consensus()
        for name, verdicts in self._draw.verdicts.items():
            for case, said in verdicts.items():
                standing = consensus[name].get(case)
                yield name, case, standing.level if standing else None, said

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


def spot_checks(golden: GoldenSet, judge_name: str) -> list[SpotCheck]:
    files = checks_folder(golden, judge_name).glob("*/drawn.json")
    return sorted((SpotCheck(golden, judge_name, f.parent) for f in files), key=lambda c: c.time)


def spot_check(
    golden: GoldenSet,
    judge: Judge,
    outputs: Iterable[Case] | Run | None = None,
    *,
    size: int = 20,
    again: bool = False,
    seed: int | None = None,
) -> SpotCheck:
    """The check under way or this week's; else, or with `again`, a new one.

    It checks `judge` against its certificate on `golden`. `size` cases are drawn from `outputs`,
    judged or not, or else from the verdicts of the latest `gate`. `seed` repeats a draw.
    """
    if size < MIN_SIZE:
        raise InputError(f"A spot check needs {MIN_SIZE} cases or more to tell anything.")
    certificate, card = _certificate(golden, judge.name), judge.card(golden.rubric)
    earlier = spot_checks(golden, judge.name)
    own = [check for check in earlier if check._is_evidence_on(certificate, card)]
    if current := _current(own, again):
        return current

    outputs = latest_run(golden, judge.name) if outputs is None else outputs
    judged = outputs if isinstance(outputs, Run) else None
    require_certified(certificate, card, (judged.judge if judged else card).criteria)
    if judged:
        _require_evidence(certificate, judged)
    cases = _scored_cases(outputs) if isinstance(outputs, Run) else list(outputs)
    # Only texts that nobody has labelled are fresh evidence, and each only once.
    seen = {case.digest for each in (golden, *(c.sample for c in earlier)) for case in each.cases}
    fresh = [case for digest, case in {c.digest: c for c in cases}.items() if digest not in seen]
    if len(fresh) < size:
        raise InputError(f"Only {len(fresh)} of the outputs are new, too few to draw {size}.")
    # The ending keeps apart the checks that two clones of a set draw on one day.
    folder = checks_folder(golden, judge.name) / f"{now().date()}-{secrets.token_hex(3)}"
    drawn = random.Random(folder.name if seed is None else seed).sample(fresh, size)
    if judged is None:
        for note in check_texts(golden, judge, golden.rubric, cases):
            warnings.warn(note, JudgekitWarning, stacklevel=2)
        judged = judge.run(golden.rubric, drawn, expect_models=expected_models(certificate, judge))
    chosen = {case.id for case in drawn}
    _require_evidence(
        certificate, Run(judged.judge, [v for v in judged.verdicts if v.case in chosen])
    )
    _write_sample(folder, golden, certificate, judged, drawn, len(fresh))
    return SpotCheck(golden, judge.name, folder)


def _current(checks: list[SpotCheck], again: bool) -> SpotCheck | None:
    """After a merge, several can be under way. The nearest to done comes first."""
    if under_way := [check for check in checks if not check.revealed]:
        return min(under_way, key=lambda check: check.remaining)
    this_week = checks and checks[-1].time.isocalendar()[:2] == now().isocalendar()[:2]
    return checks[-1] if this_week and not again else None


def _require_evidence(certificate: Certificate, run: Run) -> None:
    require_certified(certificate, run.judge, run.judge.criteria)
    require_same_model(certificate, run)
    for name, verdicts in run.by_criterion.items():
        problems = [verdict.problem for verdict in verdicts.values() if verdict.score is None]
        if len(verdicts) - len(problems) < MIN_READABLE * max(len(verdicts), 1):
            first = f" The first problem: {problems[0]}" if problems else ""
            raise NoAnswerError(
                f"{name}: {len(problems):,} of {count(len(verdicts), 'verdict')} could not be "
                "read, which leaves too few to check. No sample was kept, so mend the judge and "
                f"ask again.{first}"
            )


def _scored_cases(run: Run) -> list[Case]:
    scored = {verdict.case: verdict for verdict in run.verdicts if verdict.score is not None}
    return [Case(id=v.case, tags=v.tags, group=v.group, **v.texts) for v in scored.values()]


def _write_sample(
    folder: Path,
    golden: GoldenSet,
    certificate: Certificate,
    run: Run,
    drawn: list[Case],
    population: int,
) -> None:
    # Outputs are often numbered anew each night, so the ids take the check's name.
    ids = {case.id: f"{run.judge.name}/{folder.name}/{case.id}" for case in drawn}
    verdicts = {
        name: {
            ids[case]: _Said(score=verdict.score, explanation=verdict.explanation)
            for case in ids
            if (verdict := by_case.get(case)) and verdict.score
        }
        for name, by_case in run.by_criterion.items()
    }
    rubric = golden.rubric.only(verdicts).model_dump(by_alias=True, exclude_none=True)
    settings = {"format": FORMAT, **rubric, "sampling": {"method": "random"}}
    write_text(folder / "golden.toml", tomlkit.dumps(settings))
    append_log(folder / "cases.jsonl", (c.model_copy(update={"id": ids[c.id]}) for c in drawn))
    # As the certificate spells them, which in one from an earlier release can differ from the run.
    fingerprints = {name: certificate.criteria[name].fingerprint for name in run.judge.criteria}
    scored = {verdict.case for verdict in run.verdicts if verdict.score is not None}
    draw = _Draw(
        time=now(),
        population=population,
        fingerprints=fingerprints,
        verdicts=verdicts,
        models=run.models,
        unscored=len({verdict.case for verdict in run.verdicts} - scored - ids.keys()),
    )
    write_record(folder / "drawn.json", draw)


def _certificate(golden: GoldenSet, judge_name: str) -> Certificate:
    if certificate := Certificate.find(golden, judge_name):
        return certificate
    raise CertificateError(f"{judge_name} has no certificate to check. Run `judgekit calibrate`.")
