"""Renewing an expired or suspended certificate, for which the judge is asked afresh."""

from collections.abc import Sequence
from datetime import datetime

from pydantic import AwareDatetime

from judgekit import workspace
from judgekit.certificates.alarms import bears_on, certificates_of, cleared_checks, suspensions
from judgekit.certificates.certificate import Certificate
from judgekit.certificates.check_results import checks_folder, every_check
from judgekit.certificates.stored_checks import StoredCheck, add_to_set
from judgekit.files import Record, digest, now, read_record, remove, write_record
from judgekit.golden.changes import SetChanges
from judgekit.golden.golden_set import GoldenSet
from judgekit.judging.runs import JudgeCard

_EXPIRED = "The certificate has expired, so the judge is asked afresh."
_SUSPENDED = (
    "The certificate was suspended, so the spot-checked cases join the set and the judge is asked "
    "afresh."
)


class _FirstTry(Record):
    time: AwareDatetime


class Renewal:
    """What the judge's last certificate asks of its next. Nothing is written before `begin`.

    `golden` is the set with the spot-checked cases that a suspension brings in. `cleared` names
    the checks whose cases are then in it.
    """

    def __init__(self, golden: GoldenSet, judge: JudgeCard, previous: Certificate | None) -> None:
        self._changes, checks = SetChanges(golden), every_check(golden)
        self.golden = self._changes.golden
        copies = certificates_of(golden, judge) if checks else []
        cleared = cleared_checks([previous, *copies] if previous else copies)
        suspended = suspensions(golden, judge, previous)
        self.reason: str | None = None
        if suspended:
            self.reason = _SUSPENDED
            joining = [
                check
                for check, result in checks.items()
                if check not in cleared
                and (check.startswith(f"{judge.name}/") or bears_on(judge, result))
            ]
            self._join(golden, joining)
            cleared.update(joining)
        elif previous and previous.days_left(golden.bars) < 0:
            self.reason = _EXPIRED
        self.cleared = [check.removeprefix(f"{judge.name}/") for check in cleared]

        # The moment of the first try is kept beside the cache, so that a run that was stopped
        # goes on with the answers that it has paid for since.
        key = digest(golden.name, judge.name, previous and str(previous.date), suspended)
        self._file = workspace.scratch("renewals", f"{key}.json") if self.reason else None
        self.since: datetime | None = None
        if self._file:
            self.since = read_record(_FirstTry, self._file).time if self._file.exists() else now()

    def begin(self) -> None:
        self._changes.save()
        if self._file and self.since:
            write_record(self._file, _FirstTry(time=self.since))

    def finish(self) -> None:
        if self._file:
            remove(self._file)

    def _join(self, golden: GoldenSet, checks: Sequence[str]) -> None:
        for check in checks:
            judge, _, name = check.partition("/")
            add_to_set(
                self._changes, StoredCheck(golden, judge, checks_folder(golden, judge) / name)
            )
        if self._changes.new_cases:
            self._changes.raise_version()
