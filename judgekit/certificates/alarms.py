"""The evidence that spot checks add up over the weeks against a certificate."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from judgekit.advice import step
from judgekit.certificates.certificate import (
    Certificate,
    CriterionCertificate,
    every_certificate,
    same_judge_on,
)
from judgekit.certificates.check_results import CheckedCriterion, CheckResult, every_check
from judgekit.display import Block, Displayed, Table, Text, percent
from judgekit.golden.golden_set import GoldenSet
from judgekit.judging.runs import JudgeCard
from judgekit.stats.drift import Drift, MismatchCounts, watch
from judgekit.stats.intervals import wilson
from judgekit.stats.strata import WeightedTable

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class CriterionDrift:
    """One criterion's spot checks since they were last cleared, oldest first."""

    criterion: str
    checks: dict[str, CheckedCriterion]
    drift: Drift

    @property
    def problem(self) -> str | None:
        if self.drift.alarm_at is None:
            return None
        leniency = self.drift.cause == "leniency"
        trouble = "has grown more lenient" if leniency else "agrees with people less than it did"
        check = list(self.checks)[self.drift.alarm_at]
        return f"suspended by the spot check of {check}, as the judge {trouble}."

    @property
    def alarm(self) -> str | None:
        return self.problem and f"{self.criterion}: {self.problem}"


@dataclass(frozen=True, repr=False)
class Alarms(Displayed):
    """How near the spot checks have brought each criterion to a suspension."""

    criteria: dict[str, CriterionDrift]

    @property
    def raised(self) -> list[str]:
        return [each.alarm for each in self.criteria.values() if each.alarm]

    def frame(self) -> "pd.DataFrame":
        """One row per check and criterion. The last two columns raise the alarm at 1."""
        import pandas as pd

        columns = ["criterion", "check", *MismatchCounts._fields, "disagreement", "leniency"]
        return pd.DataFrame([(c, name, *t, *e) for c, name, t, e in self._rows()], columns=columns)

    def blocks(self) -> Iterator[Block]:
        rows = [
            (c, name, percent(wilson(t.mismatches, t.checked)), f"{max(evidence):.0%}")
            for c, name, t, evidence in self._rows()
        ]
        if rows:
            yield Table(
                ("Criterion", "Check", "Mismatches", "Evidence so far (100% suspends)"), rows
            )
        yield from (Text(alarm, "bad") for alarm in self.raised)
        if self.raised:
            yield Text(
                f"Next: run {step('certify')}. The checked cases join the golden set, and the "
                "judge is asked afresh."
            )

    def _rows(self) -> Iterator[tuple[str, str, MismatchCounts, tuple[float, float]]]:
        for criterion, each in self.criteria.items():
            evidence = zip(each.drift.disagreement, each.drift.leniency, strict=True)
            for (name, check), so_far in zip(each.checks.items(), evidence, strict=True):
                yield criterion, name, check.tally, so_far


def alarms(golden: GoldenSet, certificate: Certificate, cleared: Collection[str] = ()) -> Alarms:
    """The checks of the certified fingerprint, under any judge's name, but for those `cleared`."""
    cleared = {*cleared, *cleared_checks([certificate])}
    results = {
        check.removeprefix(f"{certificate.judge}/"): result
        for check, result in every_check(golden).items()
        if check not in cleared
    }
    checks = {
        name: {
            check: found
            for check, result in results.items()
            if (found := result.criteria.get(name)) and certified.matches(found.fingerprint)
        }
        for name, certified in certificate.criteria.items()
    }
    watched = {name: found for name, found in checks.items() if found}
    watches = {}
    for name, weeks in watched.items():
        tallies = [check.tally for check in weeks.values()]
        drift = watch(_baseline(certificate.criteria[name]), tallies, criteria=len(watched))
        watches[name] = CriterionDrift(name, weeks, drift)
    return Alarms(watches)


def suspensions(golden: GoldenSet, judge: JudgeCard, own: Certificate | None) -> dict[str, str]:
    """By criterion, why this judge is suspended: by its `own` certificate, or by another's.

    That other is a copy of this judge, or a judge that it reads.
    """
    if not (checks := every_check(golden)):
        return {}
    others = [each for each in certificates_of(golden, judge) if each.judge != judge.name]
    cleared = cleared_checks([own] if own else others)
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


def certificates_of(golden: GoldenSet, judge: JudgeCard) -> list[Certificate]:
    """The certificates, under any name, of this judge and of those that it reads."""
    return [each for each in every_certificate(golden) if bears_on(judge, each)]


def bears_on(judge: JudgeCard, stored: Certificate | CheckResult) -> bool:
    """Whether a record is about this judge, or about one that it reads."""
    return bool(same_judge_on(judge, stored.criteria) or _read_on(judge, stored))


def cleared_checks(certificates: Iterable[Certificate]) -> set[str]:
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
    for check in sorted((cleared_checks(later) - cleared_checks([own])) & checks.keys()):
        member = check.partition("/")[0]
        for name in _read_on(judge, checks[check]):
            yield name, f"it reads {member}, and has not been calibrated since that was suspended."


def _baseline(certified: CriterionCertificate) -> MismatchCounts:
    """Spot checks are plain random samples, so a draw's table is weighted to be like one."""
    table = np.array(certified.confusion, dtype=float)
    if certified.strata and table.any():
        counts = np.array([each.counts for each in certified.strata])[:, :, :-1]
        table = WeightedTable(counts, [each.outputs for each in certified.strata]).as_counts()
    lenient = np.triu(table, 1).sum() if certified.passing else 0
    return MismatchCounts(table.sum(), table.sum() - table.trace(), lenient)
