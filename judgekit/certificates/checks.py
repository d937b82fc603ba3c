"""Spot checks as a set stores them, and the evidence that they add up against a certificate.

A check is a small golden set in spot-checks/JUDGE/CHECK/. Beside its cases and labels lie the
judge's verdicts (drawn.json) and, from the reveal on, the blind labels (blind.json) and the counts
(result.json). pipeline/spot_checks.py draws and reveals them.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from pydantic import AwareDatetime, Field

from judgekit import workspace
from judgekit.advice import step
from judgekit.cases import Case
from judgekit.certificates.certificate import (
    Certificate,
    CriterionCertificate,
    every_certificate,
    same_judge_on,
)
from judgekit.certificates.model_watch import changed_model
from judgekit.display import Block, Displayed, Table, Text, percent, share
from judgekit.files import FORMAT, Format, Record, now, read_record, write_record
from judgekit.golden.changes import SetChanges
from judgekit.golden.golden_set import GoldenSet
from judgekit.golden.labels import Decision, Label
from judgekit.golden.settings import Bars
from judgekit.judging.runs import JudgeCard
from judgekit.stats.drift import Drift, MismatchCounts, watch
from judgekit.stats.intervals import wilson
from judgekit.stats.strata import WeightedTable

if TYPE_CHECKING:
    import pandas as pd

# The case, the criterion, the label, the judge's level and its reason.
Mismatch = tuple[str, str, str, str, str]


class SampleVerdict(Record):
    score: str
    explanation: str | None = None


class SampleDraw(Record):
    """drawn.json: what was drawn from, and what the judge said. No widget reads it."""

    format: Format = FORMAT
    time: AwareDatetime
    # The name of the outputs' file, and a hash of all their texts.
    source: str | None = None
    outputs_hash: str | None = None
    population: int
    # Whether it is the second sample of those outputs.
    again: bool = False
    fingerprints: dict[str, str]
    # By criterion and case. A verdict that could not be read is missing.
    verdicts: dict[str, dict[str, SampleVerdict]]
    # The models that really answered, by the model that was asked for.
    models: dict[str, list[str]] = Field(default_factory=dict)


class BlindLabels(Record):
    """blind.json: the labels as they stood at the reveal. No later change is blind."""

    format: Format = FORMAT
    labels: dict[str, list[Label]]
    decisions: list[Decision]
    mismatches: list[Mismatch]
    model_labelled: int


class CheckCounts(Record):
    """`lenient` counts the mismatches in which the judge gave the higher level."""

    fingerprint: str
    checked: int
    mismatches: int
    lenient: int

    @property
    def tally(self) -> MismatchCounts:
        return MismatchCounts(self.checked, self.mismatches, self.lenient)


class CheckResult(Record):
    """result.json, written once, when the verdicts are revealed."""

    format: Format = FORMAT
    name: str
    time: AwareDatetime
    criteria: dict[str, CheckCounts]


class StoredCheck:
    """One check's folder. `sample` is its golden set, and `draw` holds the judge's verdicts."""

    def __init__(self, folder: Path) -> None:
        self.sample = GoldenSet.open(folder)
        self.draw = read_record(SampleDraw, folder / "drawn.json")
        self._result_file, self._blind_file = folder / "result.json", folder / "blind.json"

    @property
    def result(self) -> CheckResult | None:
        """None until it is revealed."""
        return read_record(CheckResult, self._result_file) if self._result_file.exists() else None

    def pairs(self) -> Iterator[tuple[str, str, str | None, SampleVerdict]]:
        """Each verdict with its criterion, its case, and its label once that is settled."""
        consensus = self.sample.consensus()
        for name, verdicts in self.draw.verdicts.items():
            for case, said in verdicts.items():
                standing = consensus[name].get(case)
                yield name, case, standing.level if standing else None, said

    def remaining(self) -> int:
        """Labels still to be given or settled."""
        return 0 if self.result else sum(label is None for _, _, label, _ in self.pairs())

    def blind_labels(self) -> BlindLabels:
        """The labels as they were at the reveal or, where that is not on file, as they are."""
        if self.result and self._blind_file.exists():
            return read_record(BlindLabels, self._blind_file)
        sample = self.sample
        standings = [each for cases in sample.consensus().values() for each in cases.values()]
        return BlindLabels(
            labels={rater: list(sample.labels(rater).values()) for rater in sample.raters()},
            decisions=[each.decision for each in standings if each.decision],
            mismatches=[
                (case, name, label or "", said.score, said.explanation or "")
                for name, case, label, said in self.pairs()
                if label != said.score
            ],
            model_labelled=sum(each.source == "model" for each in standings),
        )

    def reveal(self) -> None:
        """Fix the labels as they are now, and count the verdicts that differ from them."""
        blind, criteria = self.blind_labels(), {}
        for name, verdicts in self.draw.verdicts.items():
            criterion = self.sample.rubric[name]
            differing = [(label, said) for _, of, label, said, _ in blind.mismatches if of == name]
            lenient = sum(criterion.rank(said) > criterion.rank(label) for label, said in differing)
            criteria[name] = CheckCounts(
                fingerprint=self.draw.fingerprints[name],
                checked=len(verdicts),
                mismatches=len(differing),
                lenient=lenient if criterion.passing else 0,
            )
        write_record(self._blind_file, blind)
        result = CheckResult(name=self.sample.name, time=now(), criteria=criteria)
        write_record(self._result_file, result)


def checks_folder(golden: GoldenSet, judge_name: str) -> Path:
    return golden.path / "spot-checks" / workspace.file_name(judge_name, "judge")


def every_check(golden: GoldenSet) -> dict[str, CheckResult]:
    """All judges' revealed checks that compared anything, by "judge/check", oldest first."""
    files = sorted(golden.path.glob("spot-checks/[!.]*/*/result.json"))
    results = [(file.parent.parent.name, read_record(CheckResult, file)) for file in files]
    return {
        f"{judge}/{result.name}": result
        for judge, result in sorted(results, key=lambda each: each[1].time)
        if any(each.checked for each in result.criteria.values())
    }


@dataclass(frozen=True)
class CriterionDrift:
    """One criterion's spot checks by name, oldest first, and the evidence of those that count.

    `earlier` are those that no longer count: a calibration has taken in their cases, or they were
    of an earlier version of the judge. `calibrated` is the certificate's share of mismatches.
    """

    checks: dict[str, CheckCounts]
    drift: Drift
    earlier: dict[str, CheckCounts]
    calibrated: float

    @property
    def problem(self) -> str | None:
        if self.drift.alarm_at is None:
            return None
        leniency = self.drift.cause == "leniency"
        trouble = "has grown more lenient" if leniency else "agrees with people less than it did"
        check = list(self.checks)[self.drift.alarm_at]
        return f"suspended by the spot check of {check}, as the judge {trouble}."

    def history(self) -> Iterator[tuple[str, MismatchCounts, tuple[float, ...]]]:
        """Each check's name and counts and, if it still counts, the evidence up to it."""
        yield from ((name, check.tally, ()) for name, check in self.earlier.items())
        evidence = zip(self.drift.disagreement, self.drift.leniency, strict=True)
        for (name, check), so_far in zip(self.checks.items(), evidence, strict=True):
            yield name, check.tally, so_far


@dataclass(frozen=True, repr=False)
class Alarms(Displayed):
    """How near the spot checks have brought each criterion to a suspension."""

    criteria: dict[str, CriterionDrift]

    @property
    def raised(self) -> list[str]:
        return [f"{name}: {each.problem}" for name, each in self.criteria.items() if each.problem]

    def frame(self) -> "pd.DataFrame":
        """One row per check and criterion.

        The last two columns raise the alarm at 1, and are empty where a check no longer counts.
        """
        import pandas as pd

        rows = [
            (name, check, *tally, *(evidence or (np.nan, np.nan)))
            for name, each in self.criteria.items()
            for check, tally, evidence in each.history()
        ]
        columns = ["criterion", "check", *MismatchCounts._fields, "disagreement", "leniency"]
        return pd.DataFrame(rows, columns=columns)

    def suspension(self) -> Iterator[Block]:
        """The suspension and its remedy, if there is one."""
        if self.raised:
            yield Text(f"The certificate no longer holds. {' '.join(self.raised)}", "bad")
            yield Text(
                f"Next: run {step('certify')}. The checked cases join the golden set, and the "
                "judge is asked afresh."
            )

    def weeks(self) -> Iterator[Block]:
        """The checks so far, as a table."""
        rows = [
            (
                name,
                check,
                percent(wilson(tally.mismatches, tally.checked)),
                share(min(max(evidence), 1)) if evidence else "before the present certificate",
            )
            for name, each in self.criteria.items()
            for check, tally, evidence in each.history()
        ]
        if rows:
            header = ("Criterion", "Check", "Mismatches", "Evidence so far (100% suspends)")
            yield Table(header, rows)

    def blocks(self) -> Iterator[Block]:
        yield from [*self.suspension(), *self.weeks()] or [Text("No spot check is revealed yet.")]


def alarms(golden: GoldenSet, certificate: Certificate, cleared: Collection[str] = ()) -> Alarms:
    """Weigh the checks of the certified fingerprint, under any name, but for those `cleared`."""
    cleared, own = {*cleared, *_cleared([certificate])}, f"{certificate.judge}/"
    counting: dict[str, dict[str, CheckCounts]] = defaultdict(dict)
    earlier: dict[str, dict[str, CheckCounts]] = defaultdict(dict)
    for check, result in every_check(golden).items():
        for name in result.criteria.keys() & certificate.criteria.keys():
            found = result.criteria[name]
            if check not in cleared and certificate.criteria[name].fingerprint == found.fingerprint:
                counting[name][check.removeprefix(own)] = found
            elif check.startswith(own):
                earlier[name][check.removeprefix(own)] = found
    watches = {}
    for name, certified in certificate.criteria.items():
        baseline, checks = _baseline(certified), counting.get(name, {})
        drift = watch(baseline, [each.tally for each in checks.values()], criteria=len(counting))
        calibrated = baseline.mismatches / max(baseline.checked, 1)
        watches[name] = CriterionDrift(checks, drift, earlier[name], calibrated)
    return Alarms(watches)


def _baseline(certified: CriterionCertificate) -> MismatchCounts:
    """Spot checks are plain random samples, so a draw's table is weighted to be like one."""
    table = np.array(certified.confusion, dtype=float)
    if certified.strata and table.any():
        counts = np.array([each.counts for each in certified.strata])[:, :, :-1]
        table = WeightedTable(counts, [each.pooled_size for each in certified.strata]).as_counts()
    lenient = np.triu(table, 1).sum() if certified.passing else 0
    return MismatchCounts(table.sum(), table.sum() - table.trace(), lenient)


def suspensions(golden: GoldenSet, judge: JudgeCard, own: Certificate | None) -> dict[str, str]:
    """By criterion, why this judge is suspended: by its `own` certificate, or by another's.

    That other is a copy of this judge, or a judge that it reads.
    """
    if not (checks := every_check(golden)):
        return {}
    others = [each for each in _certificates_of(golden, judge) if each.judge != judge.name]
    cleared = _cleared([own] if own else others)
    found = dict(_outdated_by_members(golden, judge, own, checks)) if own else {}
    for certificate in [*others, own] if own else others:
        # A judge's own certificate stays suspended however the judge is edited.
        is_own = certificate is own
        concerned = judge.criteria if is_own else same_judge_on(judge, certificate.criteria)
        read = _read_on(judge, certificate)
        for name, each in alarms(golden, certificate, cleared).criteria.items():
            if each.problem and name in concerned:
                found[name] = each.problem
            elif each.problem and name in read:
                found[name] = f"it reads {certificate.judge}, which is {each.problem}"
    return found


def _certificates_of(golden: GoldenSet, judge: JudgeCard) -> list[Certificate]:
    """The certificates, under any name, of this judge and of those that it reads."""
    return [each for each in every_certificate(golden) if _bears_on(judge, each)]


def _bears_on(judge: JudgeCard, stored: Certificate | CheckResult) -> bool:
    """Whether a record is about this judge, or about one that it reads."""
    return bool(same_judge_on(judge, stored.criteria) or _read_on(judge, stored))


def _cleared(certificates: Iterable[Certificate]) -> set[str]:
    """The checks whose cases have joined the set, by "judge/check"."""
    return {
        check if "/" in check else f"{certificate.judge}/{check}"
        for certificate in certificates
        for check in certificate.cleared_checks
    }


def _read_on(judge: JudgeCard, stored: Certificate | CheckResult) -> set[str]:
    """The criteria on which a record is about a judge that this one reads."""
    return {
        name
        for name, card in judge.criteria.items()
        if name in stored.criteria and stored.criteria[name].fingerprint in card.made_of
    }


def _outdated_by_members(
    golden: GoldenSet, judge: JudgeCard, own: Certificate, checks: Mapping[str, CheckResult]
) -> Iterator[tuple[str, str]]:
    """Renewing a member ends its alarm, but shows nothing of how this judge does on those cases."""
    later = (each for each in every_certificate(golden) if each.set_version > own.set_version)
    for check in sorted((_cleared(later) - _cleared([own])) & checks.keys()):
        member = check.partition("/")[0]
        for name in _read_on(judge, checks[check]):
            yield name, f"it reads {member}, and has not been calibrated since that was suspended."


def join_checks(
    changes: SetChanges, judge: JudgeCard, previous: Certificate | None, suspended: bool
) -> list[str]:
    """If the judge is suspended, add the cases of its checks to the set, as a new version.

    Returns the names of all the checks that are then in the set, for the next certificate.
    """
    golden, own = changes.golden, f"{judge.name}/"
    checks = every_check(golden)
    copies = _certificates_of(golden, judge) if checks else []
    cleared = _cleared([previous, *copies] if previous else copies)
    for check, result in checks.items() if suspended else ():
        if check not in cleared and (check.startswith(own) or _bears_on(judge, result)):
            _add_to_set(changes, StoredCheck(golden.path / "spot-checks" / check))
            cleared.add(check)
    if changes.new_cases:
        changes.raise_version()
    return sorted(check.removeprefix(own) for check in cleared)


def _add_to_set(changes: SetChanges, check: StoredCheck) -> None:
    """Add the checked cases that the set lacks, with their blind labels and their weight."""
    new = [case.id for case in changes.add_cases(check.sample.cases)]
    origin, blind = changes.golden.origin, check.blind_labels()
    if new and origin.draws:
        changes.add_draw(origin.spot_check_draw(check.sample.name, new))
    for rater, labels in blind.labels.items():
        changes.add_labels(rater, (label for label in labels if label.case in new))
    changes.add_decisions(decision for decision in blind.decisions if decision.case in new)


def checked_cases(
    golden: GoldenSet, certificate: Certificate, criterion: str, *, failed_checks: bool = False
) -> list[Case]:
    """The cases of the spot checks in which this very judge held up or, if asked, of all of them.

    It held up on a batch of outputs if their samples together meet the set's bars for agreement
    and for failures let through. A second sample therefore cannot erase the first.
    """
    certified = certificate.criteria[criterion]
    batches: dict[str, list[StoredCheck]] = defaultdict(list)
    for name, result in every_check(golden).items():
        if (found := result.criteria.get(criterion)) and certified.fingerprint == found.fingerprint:
            check = StoredCheck(golden.path / "spot-checks" / name)
            if not changed_model(certificate, check.draw.models):
                batches[check.draw.outputs_hash or name].append(check)
    return [
        case
        for checks in batches.values()
        if failed_checks or _meets_bars(checks, criterion, certified, golden.bars)
        for check in checks
        for case in check.sample.cases
    ]


def _meets_bars(
    checks: list[StoredCheck], criterion: str, certified: CriterionCertificate, bars: Bars
) -> bool:
    """A case without a verdict counts as a mismatch. A model's labels vouch for nothing."""
    passing, pairs = certified.passing, []
    for check in checks:
        blind = check.blind_labels()
        if blind.model_labelled and not certified.model_labelled:
            return False
        differing = {case: label for case, name, label, *_ in blind.mismatches if name == criterion}
        verdicts = check.draw.verdicts[criterion].items()
        pairs += [(differing.get(case, said.score), said.score) for case, said in verdicts]
    by_side = passing and bars.grade_on == "pass"
    agreeing = sum((a in passing) == (b in passing) if by_side else a == b for a, b in pairs)
    let_through = [said in passing for label, said in pairs if label not in passing]
    drawn = max(sum(len(check.sample.cases) for check in checks), len(pairs))
    return agreeing >= bars.min_agreement * drawn and (
        sum(let_through) <= bars.max_false_pass * len(let_through)
    )
