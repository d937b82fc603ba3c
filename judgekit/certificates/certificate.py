"""The certificate: a calibration's outcome, bound to a judge, cases, labels and a date."""

import datetime
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, Protocol, Self

from pydantic import ConfigDict, Field

from judgekit import migrate
from judgekit.cases import Case
from judgekit.certificates.model_watch import CertifiedModels, certificate_path
from judgekit.errors import InputError
from judgekit.files import Record, digest, now, parse_json, read_text, validate, write_record
from judgekit.golden.golden_set import GoldenSet
from judgekit.golden.settings import Bars
from judgekit.judging.runs import JudgeCard
from judgekit.measuring.agreement import LabelledStratum
from judgekit.measuring.grading import GradeName
from judgekit.reasons import Reason


class _Fingerprinted(Protocol):
    @property
    def fingerprint(self) -> str: ...


class CriterionCertificate(Record):
    """It also holds every figure of the calibration's `to_dict`. It holds no case text."""

    model_config = ConfigDict(extra="allow")

    grade: GradeName
    reasons: list[str]
    reason_codes: list[str] = Field(default_factory=list)
    remedy: Reason | None = None
    probed: bool
    # Why it no longer holds, if it was graded by rules that have changed since.
    outdated: Literal["bars", "labels"] | None = Field(None, exclude=True)

    # The judge's errors, by the labels as they were given blind.
    levels: list[str]
    passing: list[str]
    confusion: list[list[int]]
    strata: list[LabelledStratum] | None = None
    design_effect: float | None = None
    # The cases that should have had a label, by the judge's level, with the unscored ones last.
    unlabelled: list[int] = Field(default_factory=list)
    model_labelled: int
    changed_after_verdict: int = 0
    unsettled: int = 0

    fingerprint: str
    parts: dict[str, str]
    # By case id: a hash of the case, the label that counted, and each rater's own level.
    cases: dict[str, str]
    labels: dict[str, str]
    raters: dict[str, dict[str, str]]
    # Where the label that counted was an earlier one, the one that the case had by then.
    relabelled: dict[str, str] = Field(default_factory=dict)
    labelled: int

    def settled_level(self, case: str) -> str:
        """The label that a case had when this was written."""
        return self.relabelled.get(case, self.labels[case])

    def votes_on(self, case: str) -> dict[str, str]:
        """The level that each rater had given a case."""
        return {rater: levels[case] for rater, levels in self.raters.items() if case in levels}


class Certificate(CertifiedModels):
    """What a calibration found, as `certify` stores it in the set's certificates/ folder."""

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
    criteria: dict[str, CriterionCertificate]

    @classmethod
    def find(cls, golden: GoldenSet, judge_name: str) -> Self | None:
        """A judge's certificate, valid or not. None if it has none.

        Args:
            golden: The set that the judge was calibrated on.
            judge_name: The judge's name.
        """
        path = certificate_path(golden, judge_name)
        return cls._read(golden, path) if path.exists() else None

    @classmethod
    def _read(cls, golden: GoldenSet, path: Path) -> Self:
        stored, groups = parse_json(read_text(path), path), {c.id: c.cluster for c in golden.cases}
        return validate(cls, migrate.todays_certificate(stored, dict(golden.bars), groups), path)

    def save(self, golden: GoldenSet) -> Path:
        """Write it over the judge's last certificate.

        Args:
            golden: The set that the judge was calibrated on.
        """
        write_record(path := certificate_path(golden, self.judge), self)
        return path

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


def every_certificate(golden: GoldenSet) -> list[Certificate]:
    """The set's certificates. One that cannot be read stops only its own judge."""
    found = []
    for path in sorted((golden.path / "certificates").glob("[!.]*.json")):
        with suppress(InputError):
            found.append(Certificate._read(golden, path))
    return found


def same_judge_on(judge: JudgeCard, stored: Mapping[str, _Fingerprinted]) -> set[str]:
    """The criteria on which a stored record, such as a certificate, is about this judge."""
    own = {name: card.fingerprint for name, card in judge.criteria.items()}
    return {name for name, each in stored.items() if own.get(name) == each.fingerprint}


def unknown_weights(golden: GoldenSet, certificate: Certificate) -> bool:
    """Whether the certificate rests on a draw whose chances nobody recorded."""
    was_unequal = certificate.sampling in ("spread", "by_verdict") or golden.origin.weights_unknown
    return bool(was_unequal) and not any(each.strata for each in certificate.criteria.values())


def case_hash(case: Case) -> str:
    """Tags, failure type, generators and group shape the figures, so they count here."""
    metadata = sorted(case.tags), case.failure, case.generator, case.generator_b, case.group
    return digest(case.digest, *metadata)


def set_hash(golden: GoldenSet) -> str:
    criteria = [(name, c.digest, c.passing) for name, c in sorted(golden.rubric.criteria.items())]
    return digest(criteria, sorted((case.id, case.digest) for case in golden.cases))
