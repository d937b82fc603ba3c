"""The evidence that spot checks add up over the weeks against a certificate."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from judgekit.display import Block, Displayed, Table, Text, percent
from judgekit.golden.golden_set import GoldenSet
from judgekit.stats.drift import Drift, Tally, watch
from judgekit.stats.intervals import wilson
from judgekit.trust.certificate import Certificate, CriterionCertificate
from judgekit.trust.check_results import CheckedCriterion, check_results

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Watch:
    """One criterion's spot checks since they were last cleared, oldest first."""

    criterion: str
    checks: dict[str, CheckedCriterion]
    drift: Drift

    @property
    def alarm(self) -> str | None:
        if self.drift.alarm_at is None:
            return None
        leniency = self.drift.cause == "leniency"
        trouble = "has grown more lenient" if leniency else "agrees with people less than it did"
        return (
            f"{self.criterion}: suspended by the spot check of "
            f"{list(self.checks)[self.drift.alarm_at]}, as the judge {trouble}."
        )


@dataclass(frozen=True, repr=False)
class Alarms(Displayed):
    criteria: dict[str, Watch]

    @property
    def raised(self) -> list[str]:
        return [each.alarm for each in self.criteria.values() if each.alarm]

    def frame(self) -> "pd.DataFrame":
        """One row per check and criterion. The last two columns raise the alarm at 1."""
        import pandas as pd

        columns = ["criterion", "check", *Tally._fields, "disagreement", "leniency"]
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
                "Next: run `judgekit calibrate`. The checked cases join the golden set, and the "
                "judge is asked afresh."
            )

    def _rows(self) -> Iterator[tuple[str, str, Tally, tuple[float, float]]]:
        for criterion, each in self.criteria.items():
            evidence = zip(each.drift.disagreement, each.drift.leniency, strict=True)
            for (name, check), so_far in zip(each.checks.items(), evidence, strict=True):
                yield criterion, name, check.tally, so_far


def alarms(golden: GoldenSet, certificate: Certificate) -> Alarms:
    results = check_results(golden, certificate.judge)
    results = [result for result in results if result.name not in certificate.cleared_checks]
    checks = {
        name: {
            result.name: found
            for result in results
            if (found := result.criteria.get(name)) and found.fingerprint == certified.fingerprint
        }
        for name, certified in certificate.criteria.items()
    }
    watched = {name: found for name, found in checks.items() if found}
    watches = {}
    for name, weeks in watched.items():
        tallies = [check.tally for check in weeks.values()]
        drift = watch(_baseline(certificate.criteria[name]), tallies, criteria=len(watched))
        watches[name] = Watch(name, weeks, drift)
    return Alarms(watches)


def _baseline(certified: CriterionCertificate) -> Tally:
    table = np.array(certified.confusion)
    lenient = int(np.triu(table, 1).sum()) if certified.passing else 0
    return Tally(int(table.sum()), int(table.sum() - table.trace()), lenient)
