"""The certificate: a calibration's outcome, bound to a judge, cases, labels and a date."""

import datetime
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Protocol, Self

from pydantic import ConfigDict

from judgekit.cases import Case
from judgekit.certificates.model_watch import CertifiedModels, certificate_path
from judgekit.errors import InputError
from judgekit.files import Record, digest, now, read_record, write_record
from judgekit.golden.draws import Origin
from judgekit.golden.golden_set import GoldenSet
from judgekit.golden.settings import Bars
from judgekit.judging.runs import JudgeCard
from judgekit.measuring.agreement import LabelledStratum
from judgekit.measuring.grades import GradeName


class _Calibrated(Protocol):
    def _certificate(self, cleared_checks: Sequence[str]) -> "Certificate": ...


class _Fingerprinted(Protocol):
    @property
    def fingerprint(self) -> str: ...


class CriterionCertificate(Record):
    """It also holds every figure of the calibration's `to_dict`. It holds no case text."""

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

    def votes_on(self, case: str) -> dict[str, str]:
        """The level that each rater had given a case."""
        return {rater: levels[case] for rater, levels in self.raters.items() if case in levels}


class Certificate(CertifiedModels):
    """What a calibration found, as it is stored in the set's certificates/ folder."""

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

    @staticmethod
    def of(calibration: _Calibrated, cleared_checks: Sequence[str] = ()) -> "Certificate":
        """A calibration's certificate, not yet saved. `certify` makes and saves it for you.

        Args:
            calibration: What `calibrate` returned.
            cleared_checks: The names of the spot checks whose cases have joined the set.
        """
        return calibration._certificate(cleared_checks)

    @classmethod
    def find(cls, golden: GoldenSet, judge_name: str) -> Self | None:
        """A judge's certificate, valid or not. None if it has none.

        Args:
            golden: The set that the judge was calibrated on.
            judge_name: The judge's name.
        """
        path = certificate_path(golden, judge_name)
        return read_record(cls, path) if path.exists() else None

    def save(self, golden: GoldenSet) -> None:
        """Write it over the judge's last certificate.

        Args:
            golden: The set that the judge was calibrated on.
        """
        write_record(certificate_path(golden, self.judge), self)

    @property
    def age_days(self) -> int:
        return (now().date() - self.date).days

    def days_left(self, bars: Bars) -> int:
        """Days until it expires, and negative once it has.

        Args:
            bars: The set's bars today. They can shorten its life, and cannot lengthen it.
        """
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


def same_judge_on(judge: JudgeCard, stored: Mapping[str, _Fingerprinted]) -> set[str]:
    """The criteria on which a stored record, such as a certificate, is about this judge."""
    cards = judge.criteria
    return {n for n, each in stored.items() if n in cards and cards[n].matches(each.fingerprint)}


def unknown_weights(golden: GoldenSet, certificate: Certificate) -> str | None:
    """What to do, if the certificate rests on a draw whose chances nobody recorded."""
    if any(each.strata for each in certificate.criteria.values()):
        return None
    unequal = certificate.sampling in ("spread", "by_verdict")
    return Origin.of(golden).weights_unknown or (
        "Label the set's new draw, and calibrate again." if unequal else None
    )


def case_hash(case: Case) -> str:
    """Tags, failure type, generators and group shape the figures, so they count here."""
    metadata = sorted(case.tags), case.failure, case.generator, case.generator_b, case.group
    return digest(case.digest, *metadata)


def set_hash(golden: GoldenSet) -> str:
    criteria = [(name, c.digest, c.passing) for name, c in sorted(golden.rubric.criteria.items())]
    return digest(criteria, sorted((case.id, case.digest) for case in golden.cases))
