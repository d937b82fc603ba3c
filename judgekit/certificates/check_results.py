"""What each revealed spot check found, as it is stored."""

from pathlib import Path

from pydantic import AwareDatetime

from judgekit import workspace
from judgekit.files import FORMAT, Format, Record, read_record
from judgekit.golden.golden_set import GoldenSet
from judgekit.stats.drift import MismatchCounts

MISMATCH_WARNING = 0.3
# With fewer of its verdicts readable than this, a check says little about the judge.
MIN_READABLE = 0.75


class CheckedCriterion(Record):
    fingerprint: str
    checked: int
    mismatches: int
    lenient: int

    @property
    def tally(self) -> MismatchCounts:
        return MismatchCounts(self.checked, self.mismatches, self.lenient)

    @property
    def worrying(self) -> bool:
        return self.checked > 0 and self.mismatches / self.checked >= MISMATCH_WARNING


class CheckResult(Record):
    """spot-checks/<judge>/<name>/result.json, written once, when the verdicts are revealed."""

    format: Format = FORMAT
    name: str
    time: AwareDatetime
    criteria: dict[str, CheckedCriterion]


def checks_folder(golden: GoldenSet, judge_name: str) -> Path:
    return golden.path / "spot-checks" / workspace.file_name(judge_name, "judge")


def check_results(golden: GoldenSet, judge_name: str) -> list[CheckResult]:
    """The revealed checks that compared anything, oldest first."""
    files = sorted(checks_folder(golden, judge_name).glob("*/result.json"))
    results = [read_record(CheckResult, file) for file in files]
    compared = [r for r in results if any(each.checked for each in r.criteria.values())]
    return sorted(compared, key=lambda result: result.time)


def every_check(golden: GoldenSet) -> dict[str, CheckResult]:
    """The revealed checks of all judges by "judge/check", oldest first."""
    judges = sorted(path.name for path in golden.path.glob("spot-checks/[!.]*") if path.is_dir())
    found = [(judge, result) for judge in judges for result in check_results(golden, judge)]
    found.sort(key=lambda each: each[1].time)
    return {f"{judge}/{result.name}": result for judge, result in found}
