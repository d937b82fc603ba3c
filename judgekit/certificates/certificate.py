"""The certificate: a calibration's outcome, bound to a judge, cases, labels and a date."""

import datetime
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self

from pydantic import ConfigDict

from judgekit.cases import Case
from judgekit.certificates.model_watch import CertifiedModels, certificate_path
from judgekit.errors import InputError
from judgekit.files import Record, digest, now, read_record, write_record
from judgekit.golden.draws import Origin
from judgekit.golden.golden_set import GoldenSet
from judgekit.golden.settings import Bars
from judgekit.measuring.agreement import LabelledStratum
from judgekit.measuring.grades import GradeName

if TYPE_CHECKING:
    from judgekit.calibration.calibration import Calibration
    from judgekit.calibration.criterion import CriterionCalibration


class CriterionCertificate(Record):
    """It also holds every figure that `calibrate --json` prints. It holds no case text."""

    model_config = ConfigDict(extra="allow")

    grade: GradeName
    reasons: list[str]
    levels: list[str]
    confusion: list[list[int]]
    bias: dict[str, dict[str, Any]]
    # A certificate from before draws were recorded has neither.
    strata: list[LabelledStratum] | None = None
    design_effect: float | None = None
    model_labelled: int
    changed_after_verdict: int = 0
    fingerprint: str
    former_fingerprints: tuple[str, ...] = ()
    parts: dict[str, str]
    passing: list[str]
    # By case id: a hash of the case, its settled level, and each rater's own level.
    cases: dict[str, str]
    labels: dict[str, str]
    raters: dict[str, dict[str, str]]
    labelled: int

    def matches(self, fingerprint: str) -> bool:
        return fingerprint == self.fingerprint or fingerprint in self.former_fingerprints


class Certificate(CertifiedModels):
    date: datetime.date
    set: str
    set_version: int
    set_size: int
    set_hash: str
    sampling: str
    bars: dict[str, Any]
    # Spot checks whose cases have joined the set, and which no longer count toward an alarm.
    # Those that were made under another judge's name start with it, as in "old/2026-12-01".
    cleared_checks: list[str]
    # Whether its verdicts, labels and probes were recorded.
    in_ledger: bool = False
    criteria: dict[str, CriterionCertificate]

    @classmethod
    def of(cls, calibration: "Calibration", cleared_checks: Sequence[str] = ()) -> Self:
        golden, run = calibration.golden, calibration.run
        return cls(
            judge=run.judge.name,
            model=run.judge.model,
            reported_models=run.models,
            date=calibration.date,
            set=golden.name,
            set_version=golden.settings.version,
            set_size=len(golden.cases),
            set_hash=set_hash(golden),
            sampling=golden.settings.sampling.method,
            bars=golden.bars.model_dump(mode="json"),
            cleared_checks=sorted(cleared_checks),
            in_ledger=True,
            criteria={name: _certified(each) for name, each in calibration.criteria.items()},
        )

    @classmethod
    def find(cls, golden: GoldenSet, judge_name: str) -> Self | None:
        path = certificate_path(golden, judge_name)
        return read_record(cls, path) if path.exists() else None

    def save(self, golden: GoldenSet) -> None:
        write_record(certificate_path(golden, self.judge), self)

    @property
    def age_days(self) -> int:
        return (now().date() - self.date).days

    def unknown_weights(self, golden: GoldenSet) -> str | None:
        """What to do, if it rests on a draw whose chances nobody recorded."""
        if any(each.strata for each in self.criteria.values()):
            return None
        unequal = self.sampling in ("spread", "by_verdict")
        return Origin.of(golden).weights_unknown or (
            "Label the set's new draw, and calibrate again." if unequal else None
        )

    def days_left(self, bars: Bars) -> int:
        """Negative once it has expired. The set's `bars` can only shorten its life."""
        limit: int = min(bars.max_age_days, self.bars.get("max_age_days", Bars().max_age_days))
        return limit - self.age_days


class _Head(Record):
    in_ledger: bool = False


def every_certificate(golden: GoldenSet, *, before_ledger: bool = False) -> list[Certificate]:
    """The set's certificates. One that cannot be read stops only its own judge."""
    found = []
    for path in sorted((golden.path / "certificates").glob("[!.]*.json")):
        with suppress(InputError):
            if not (before_ledger and read_record(_Head, path).in_ledger):
                found.append(read_record(Certificate, path))
    return found


def case_hash(case: Case) -> str:
    """Tags, failure type, generators and group shape the figures, so they count here."""
    metadata = sorted(case.tags), case.failure, case.generator, case.generator_b, case.group
    return digest(case.digest, *metadata)


def set_hash(golden: GoldenSet) -> str:
    criteria = [(name, c.digest, c.passing) for name, c in sorted(golden.rubric.criteria.items())]
    return digest(criteria, sorted((case.id, case.digest) for case in golden.cases))


def _certified(result: "CriterionCalibration") -> CriterionCertificate:
    raters: dict[str, dict[str, str]] = defaultdict(dict)
    for row in result.counted:
        for rater, label in row.consensus.votes.items():
            raters[rater][row.case.id] = label.level
    return CriterionCertificate(
        **result.to_dict(),
        fingerprint=result.card.fingerprint,
        former_fingerprints=result.card.former_fingerprints,
        parts=result.card.parts,
        passing=list(result.criterion.passing),
        cases={row.case.id: case_hash(row.case) for row in result.counted},
        labels={row.case.id: row.human for row in result.counted},
        raters=raters,
        labelled=len(result.counted) + result.tuned + result.not_judged + result.raters.unsettled,
    )
