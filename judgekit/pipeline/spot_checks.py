"""The weekly spot check: a random sample of judged outputs, labelled blind, then revealed."""

import random
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from os import PathLike as FilePath
from pathlib import Path
from typing import Any, NamedTuple, Self

import tomlkit

from judgekit.advice import either, option, step
from judgekit.cases import Case, listed
from judgekit.certificates.certificate import Certificate, same_judge_on
from judgekit.certificates.checks import (
    Alarms,
    CheckCounts,
    CheckResult,
    Mismatch,
    SampleDraw,
    SampleVerdict,
    StoredCheck,
    alarms,
    checks_folder,
)
from judgekit.certificates.model_watch import changed_model
from judgekit.conversations.turns import format_for
from judgekit.display import Block, Displayed, Heading, Table, Text, count, percent
from judgekit.errors import CertificateError, InputError, NoAnswerError
from judgekit.files import PathLike, append_log, now, write_record, write_text
from judgekit.golden.draws import outputs_hash
from judgekit.golden.folder import Columns
from judgekit.golden.golden_set import GoldenSet
from judgekit.importing.scores import read_outputs
from judgekit.judging.judge import Judge
from judgekit.judging.runs import JudgeCard, Run, case_of
from judgekit.pipeline.coverage import (
    check_texts,
    expected_models,
    is_empty,
    require_certified,
    require_covered,
)
from judgekit.pipeline.history import latest_run
from judgekit.stats.intervals import wilson

MIN_SIZE, USUAL_SIZE = 10, 20
MANY_MISMATCHES = 0.3
# With fewer of its verdicts readable than this, a check says little about the judge.
MIN_READABLE = 0.75
MAX_OUTPUT_SHOWN = 120


def spot_check(
    golden: GoldenSet,
    judge: Judge,
    outputs: PathLike | Iterable[Case] | Run | None = None,
    *,
    size: int | None = None,
    again: bool = False,
    seed: int | None = None,
    columns: Columns | None = None,
    scores: Mapping[str, str] | None = None,
    encoding: str | None = None,
) -> "SpotCheck":
    """This week's spot check of some outputs. The first call draws it, and later ones find it.

    Other outputs get a check of their own, and the earlier one keeps its labels.

    Args:
        golden: The set that the judge is certified on.
        judge: The judge to check.
        outputs: Cases, verdicts, or a file of either. Without them, it is the check that is under
            way or this week's, or else a new one of the latest `gate` run.
        size: How many cases to draw, 10 or more. By default, 20.
        again: The week's second sample, once the first is revealed.
        seed: The same seed draws the same cases.
        columns: Where the file has a case's fields, if the set does not remember that.
        scores: For an outside judge's table, the column that holds each criterion's scores.
        encoding: The file's encoding, if it is not UTF-8.
    """
    if size is not None and size < MIN_SIZE:
        raise InputError(f"A spot check needs {MIN_SIZE} cases or more to tell anything.")
    certificate, card, source = _certificate(golden, judge.name), judge.card(golden.rubric), None
    if isinstance(outputs, str | FilePath):
        reading: dict[str, Any] = {"columns": columns, "scores": scores, "encoding": encoding}
        source = Path(outputs).name
        outputs = read_outputs(outputs, judge, golden.rubric, golden=golden, **reading)
    batch = None if outputs is None else _Batch.of(golden, outputs, source)
    files = checks_folder(golden, judge.name).glob("*/drawn.json")
    earlier = sorted((StoredCheck(file.parent) for file in files), key=lambda x: x.draw.time)
    own = [
        check
        for check in earlier
        if _is_evidence(check, certificate, card) and (batch is None or batch.holds(check))
    ]
    if not (check := _current(own, size, again)):
        batch = batch or _Batch.of(golden, latest_run(golden, judge.name), "the latest release")
        check = _draw(golden, judge, certificate, batch, earlier, size or USUAL_SIZE, seed, again)
    return SpotCheck(golden, judge.name, check)


class SpotCheck(Displayed):
    """`sample` is a small golden set of its own: label it with `jk.label(check.sample, ...)`.

    `source` is the name of the file that it was drawn from, if it was drawn from a file.
    """

    def __init__(self, golden: GoldenSet, judge_name: str, stored: StoredCheck) -> None:
        self.golden, self.judge_name, self._stored = golden, judge_name, stored
        self.sample, self.source = stored.sample, stored.draw.source

    @property
    def revealed(self) -> bool:
        return self._stored.result is not None

    @property
    def remaining(self) -> int:
        """Labels still to be given or settled. None can be skipped."""
        return self._stored.remaining()

    @property
    def alarms(self) -> Alarms:
        """The evidence of all of the judge's revealed checks."""
        return alarms(self.golden, _certificate(self.golden, self.judge_name))

    def reveal(self) -> Self:
        """Compare the labels with the verdicts, which the check then shows for good."""
        if self.remaining:
            raise InputError(f"The verdicts stay hidden for now. {self._to_do}")
        if not self.revealed:
            self._stored.reveal()
        return self

    @property
    def result(self) -> CheckResult:
        """The revealed counts, by criterion."""
        if result := self._stored.result:
            return result
        raise InputError("The verdicts are hidden until the check is labelled and revealed.")

    @property
    def mismatches(self) -> list[Mismatch]:
        """Where the blind labels and the verdicts differ, unless those labels are not on file."""
        counted = sum(each.mismatches for each in self.result.criteria.values())
        found = self._stored.blind_labels().mismatches
        return found if len(found) == counted else []

    @property
    def warnings(self) -> list[str]:
        found = [
            f"{name} was not checked: the run that was drawn from has no verdicts on it."
            for name in self.golden.rubric.criteria
            if name not in self._stored.draw.verdicts
        ]
        if by_model := self._stored.blind_labels().model_labelled:
            found.append(f"{count(by_model, 'label')} came from a model, not a person.")
        return found

    @property
    def exit_code(self) -> int:
        """1 for a suspension or many mismatches, 3 if the unread verdicts could make them many."""
        codes = set(map(self._code, self.result.criteria.values()))
        return 1 if self.alarms.raised or 1 in codes else max(codes, default=3)

    def to_dict(self) -> dict[str, Any]:
        status = {"sample": self.sample.path, "source": self.source, "remaining": self.remaining}
        if not self.revealed:
            return status
        data = self.result.model_dump(mode="json")
        for each in data["criteria"].values():
            each["unscored"] = len(self.sample.cases) - each["checked"]
        return status | data | {"alarms": self.alarms.raised, "warnings": self.warnings}

    def blocks(self) -> Iterator[Block]:
        so_far, source = self.alarms, f" on {self.source}" if self.source else ""
        yield Heading(f"Spot check of {self.judge_name}{source}")
        yield from so_far.suspension()
        cases, outputs = len(self.sample.cases), count(self._stored.draw.population, "new output")
        yield Text(f"Check {self.sample.name} drew {cases} of {outputs} at random.", "quiet")
        if not self.revealed:
            yield Text(self._to_do if self.remaining else "All are labelled, and ready to reveal.")
            return
        yield from (self._finding(name, so_far) for name in self.result.criteria)
        yield from (Text(warning, "warning") for warning in self.warnings)
        if mismatches := self.mismatches:
            outputs_by_id = {case.id: " ".join(case.output.split()) for case in self.sample.cases}
            rows = [
                (case.split("/", 2)[-1], outputs_by_id.get(case, "")[:MAX_OUTPUT_SHOWN], *rest)
                for case, *rest in mismatches
            ]
            yield Table(("Case", "Output begins", "Criterion", "Label", "Judge", "Reason"), rows)
        yield from so_far.weeks()

    def _code(self, found: CheckCounts) -> int:
        if found.checked and found.mismatches / found.checked >= MANY_MISMATCHES:
            return 1
        drawn, agreeing = len(self.sample.cases), found.checked - found.mismatches
        return 3 if (drawn - agreeing) / max(drawn, 1) >= MANY_MISMATCHES else 0

    def _finding(self, name: str, so_far: Alarms) -> Text:
        each = self.result.criteria[name]
        share = percent(wilson(each.mismatches, each.checked))
        found = f"{name}: {each.mismatches} of {each.checked} verdicts differ, {share}."
        if (unscored := len(self.sample.cases) - each.checked) > 0:
            found += f" Another {unscored} could not be read."
        if so_far.raised:
            return Text(found)
        if any(self.sample.name in watch.earlier for watch in so_far.criteria.values()):
            return Text(f"{found} The judge has been calibrated again since.")
        if not self._code(each):
            return Text(f"{found} Check again next week.", "good")
        advice = f"Draw a second sample with {option(again=True)}."
        if self._stored.draw.again:
            advice = f"Add such outputs to the set with {step('draw')}, label them and calibrate."
        return Text(f"{found} That is too many, though it can be chance. {advice}", "warning")

    @property
    def _to_do(self) -> str:
        def command(name: str) -> str:
            terminal = step(name, self.sample.short_path)
            return either(terminal=terminal, python=f"`jk.{name}(check.sample)`")

        consensus, pairs, steps = self.sample.consensus(), self._stored.pairs(), []
        disputed = sum(not label and case in consensus[name] for name, case, label, _ in pairs)
        if unlabelled := self.remaining - disputed:
            steps.append(f"{count(unlabelled, 'label')} to go, hard cases too: {command('label')}")
        if disputed:
            disputes = count(disputed, "disagreement")
            steps.append(f"{disputes} between raters to settle: {command('settle')}")
        return f"{', and '.join(steps)}, then ask again."


class _Batch(NamedTuple):
    """The outputs to draw from, each text once by its digest, and their verdicts if given."""

    source: str | None
    hash: str
    cases: dict[str, Case]
    run: Run | None

    @classmethod
    def of(cls, golden: GoldenSet, outputs: Iterable[Case] | Run, source: str | None) -> "_Batch":
        run = outputs if isinstance(outputs, Run) else None
        rows = outputs.verdicts if isinstance(outputs, Run) else listed(outputs)
        # A release check fails an empty output without the judge, so there is nothing to check.
        criteria = golden.rubric.criteria.values()
        replies = (row for row in rows if not all(is_empty(row, each) for each in criteria))
        given = (row if isinstance(row, Case) else case_of(row) for row in replies)
        cases = {case.digest: case for case in given}
        return cls(source, outputs_hash(case.texts for case in cases.values()), cases, run)

    def holds(self, check: StoredCheck) -> bool:
        """Whether it was drawn from these outputs. A log may grow while its sample is labelled."""
        draw = check.draw
        if draw.outputs_hash == self.hash:
            return True
        may_have_grown = bool(draw.source) and draw.source == self.source and not check.result
        return (may_have_grown or not draw.outputs_hash) and all(
            case.digest in self.cases for case in check.sample.cases
        )


def _is_evidence(check: StoredCheck, certificate: Certificate, judge: JudgeCard) -> bool:
    """Whether enough verdicts could be read, and they came from this judge as certified."""
    draw, certified = check.draw, same_judge_on(judge, certificate.criteria)
    return not changed_model(certificate, draw.models) and all(
        name in certified
        and certificate.criteria[name].fingerprint == fingerprint
        and len(draw.verdicts[name]) >= MIN_READABLE * len(check.sample.cases)
        for name, fingerprint in draw.fingerprints.items()
    )


def _certificate(golden: GoldenSet, judge_name: str) -> Certificate:
    if certificate := Certificate.find(golden, judge_name):
        return certificate
    raise CertificateError(f"{judge_name} has no certificate to check. Run {step('certify')}.")


def _current(checks: Sequence[StoredCheck], size: int | None, again: bool) -> StoredCheck | None:
    """Which of these checks, oldest first, is meant. None if a new one is due."""
    # A sample that was begun must be finished, or hard cases could be dodged by drawing anew.
    if begun := [check for check in checks if not check.result and check.sample.raters()]:
        return min(begun, key=StoredCheck.remaining)
    if not checks:
        return None
    latest = checks[-1]
    if not latest.result:
        return latest if size in (None, len(latest.sample.cases)) else None
    this_week = latest.draw.time.isocalendar()[:2] == now().isocalendar()[:2]
    return latest if this_week and (latest.draw.again or not again) else None


def _draw(
    golden: GoldenSet,
    judge: Judge,
    certificate: Certificate,
    batch: _Batch,
    earlier: Sequence[StoredCheck],
    size: int,
    seed: int | None,
    again: bool,
) -> StoredCheck:
    """Judge and store a sample of the outputs that are in neither the set nor an earlier check."""
    run, sets = batch.run, [golden, *(check.sample for check in earlier)]
    require_certified(
        certificate, judge.card(golden.rubric), (run.judge if run else golden.rubric).criteria
    )
    seen = {case.digest for each in sets for case in each.cases}
    fresh = [case for digest, case in batch.cases.items() if digest not in seen]
    if len(fresh) < size:
        raise InputError(
            f"Only {len(fresh)} of the outputs are new, too few to draw {size}. The rest are "
            "empty, crashed, in the set or in an earlier check. Give newer outputs, or lower "
            f"{option('size')}."
        )
    # The ending keeps apart the checks that two clones of a set draw on one day.
    folder = checks_folder(golden, judge.name) / f"{now().date()}-{secrets.token_hex(3)}"
    drawn = random.Random(folder.name if seed is None else seed).sample(fresh, size)
    if run is None:
        check_texts(golden, judge, golden.rubric, fresh)
        run = judge.run(golden.rubric, drawn, expect_models=expected_models(certificate, judge))
    require_covered(certificate, run, run.judge.criteria)

    # Outputs are often numbered anew each night, so the ids take the check's name.
    ids = {case.id: f"{judge.name}/{folder.name}/{case.id}" for case in drawn}
    draw = SampleDraw(
        time=now(),
        source=batch.source,
        outputs_hash=batch.hash,
        population=len(fresh),
        again=again,
        fingerprints={name: certificate.criteria[name].fingerprint for name in run.judge.criteria},
        verdicts={name: _readable(run, name, ids) for name in run.judge.criteria},
        models=run.models,
    )
    rubric = golden.rubric.only(run.judge.criteria).model_dump(by_alias=True, exclude_none=True)
    needed = max(format_for(case.texts) for case in drawn)
    settings = {"format": needed, **rubric, "sampling": {"method": "random"}}
    write_text(folder / "golden.toml", tomlkit.dumps(settings))
    append_log(
        folder / "cases.jsonl", (c.keeping().model_copy(update={"id": ids[c.id]}) for c in drawn)
    )
    write_record(folder / "drawn.json", draw)
    return StoredCheck(folder)


def _readable(run: Run, criterion: str, ids: Mapping[str, str]) -> dict[str, SampleVerdict]:
    """The drawn cases' verdicts by their new `ids`, unless too few of them could be read."""
    verdicts = [run.by_criterion[criterion][case] for case in ids]
    readable = {
        ids[verdict.case]: SampleVerdict(score=verdict.score, explanation=verdict.explanation)
        for verdict in verdicts
        if verdict.score
    }
    if len(readable) < MIN_READABLE * len(ids):
        first = next((f" The first problem: {v.problem}" for v in verdicts if v.problem), "")
        raise NoAnswerError(
            f"{criterion}: {len(ids) - len(readable):,} of {count(len(ids), 'verdict')} could not "
            "be read, which leaves too few to check. No sample was kept, so mend the judge and "
            f"ask again.{first}"
        )
    return readable
