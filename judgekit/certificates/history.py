"""Every calibration of a set, in history.jsonl. It holds figures and no text."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from pydantic import AwareDatetime

from judgekit.files import FORMAT, Format, Record, append_log, read_log
from judgekit.golden.golden_set import GoldenSet
from judgekit.golden.merging import allow_merges
from judgekit.stats.intervals import Estimate

if TYPE_CHECKING:
    import pandas as pd


class Attempt(Record):
    format: Format = FORMAT
    time: AwareDatetime
    judge: str
    criterion: str
    fingerprint: str
    set_version: int
    scored: int
    kappa: Estimate | None = None
    # For pass against fail. Earlier releases did not record it.
    pass_kappa: Estimate | None = None
    # Whether its verdicts and labels were recorded.
    in_ledger: bool = False


def attempts(golden: GoldenSet) -> list[Attempt]:
    """Oldest first, though a merge leaves the file's lines in any order."""
    return [attempt for _, attempt in read_log(Attempt, golden.path / "history.jsonl")]


def remember(golden: GoldenSet, latest: Iterable[Attempt]) -> None:
    """Add what is new. Working out the same calibration again adds nothing."""

    def outcome(attempt: Attempt) -> tuple[object, ...]:
        kappa = attempt.kappa and round(attempt.kappa.value, 9)
        return attempt.judge, attempt.criterion, attempt.fingerprint, attempt.scored, kappa

    known = set(map(outcome, attempts(golden)))
    if new := [attempt for attempt in latest if outcome(attempt) not in known]:
        allow_merges(golden.path)
        append_log(golden.path / "history.jsonl", new)


def history(golden: GoldenSet) -> "pd.DataFrame":
    """One row per calibration and criterion, oldest first, with kappa and its interval.

    `kappa` is on exact levels, and `pass_kappa` on pass against fail.

    Args:
        golden: The set whose calibrations to list.
    """
    import pandas as pd

    fields = ["time", "judge", "criterion", "fingerprint", "set_version", "scored"]
    rows = [
        [
            *(getattr(attempt, field) for field in fields),
            *(attempt.kappa or (None,) * 3),
            *(attempt.pass_kappa or (None,) * 3),
        ]
        for attempt in attempts(golden)
    ]
    kappas = ["kappa", "low", "high", "pass_kappa", "pass_low", "pass_high"]
    return pd.DataFrame(rows, columns=[*fields, *kappas])
