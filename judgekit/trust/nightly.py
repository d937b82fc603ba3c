"""Gate runs over time: the latest, named baselines, the trend, and what changed between two."""

from collections import defaultdict
from pathlib import Path

from pydantic import AwareDatetime

from judgekit import workspace
from judgekit.errors import InputError, choices
from judgekit.files import (
    FORMAT,
    Format,
    PathLike,
    Record,
    append_log,
    read_log,
    read_record,
    write_record,
)
from judgekit.golden.golden_set import GoldenSet
from judgekit.judging.runs import Run
from judgekit.stats.intervals import Estimate
from judgekit.stats.slices import rate_changes
from judgekit.trust.gate_results import GateResult

_ALL = ""


class TrendPoint(Record):
    format: Format = FORMAT
    time: AwareDatetime
    criterion: str
    fingerprint: str
    threshold: float
    rate: Estimate


def gate_folder(golden: GoldenSet, judge_name: str, *, sampled: bool = False) -> Path:
    """Samples are kept apart, so that a branch's run is never what a night is held against."""
    return workspace.reports(golden.name, judge_name) / ("gate-sample" if sampled else "gate")


def store(golden: GoldenSet, result: GateResult, run: Run) -> None:
    folder = gate_folder(golden, result.judge, sampled=result.sampled)
    run.save(folder / "verdicts.jsonl")
    write_record(folder / "result.json", result)
    points = (
        TrendPoint(
            time=result.time,
            criterion=name,
            fingerprint=each.fingerprint,
            threshold=each.threshold,
            rate=each.rate.raw,
        )
        for name, each in result.criteria.items()
    )
    append_log(folder / "trend.jsonl", points)


def trend(folder: PathLike) -> list[TrendPoint]:
    return [point for _, point in read_log(TrendPoint, Path(folder, "trend.jsonl"))]


def latest_run(golden: GoldenSet, judge_name: str) -> Run:
    file = gate_folder(golden, judge_name) / "verdicts.jsonl"
    if not file.exists():
        raise InputError(
            f"{judge_name} has gated no outputs in this workspace. Run `judgekit gate` first, or "
            "give --verdicts or --cases."
        )
    return Run.load(file)


def baseline_path(golden: GoldenSet, name: str) -> Path:
    return golden.path / "baselines" / f"{workspace.file_name(name, 'baseline')}.json"


def find_baseline(golden: GoldenSet, judge_name: str, name: str | None) -> GateResult | None:
    """The named baseline or, without a name, the judge's previous full run if there is one."""
    if name is None:
        previous = gate_folder(golden, judge_name) / "result.json"
        return read_record(GateResult, previous) if previous.exists() else None
    if not baseline_path(golden, name).exists():
        known = sorted(file.stem for file in (golden.path / "baselines").glob("*.json"))
        raise InputError(
            f"There is no baseline {name!r}; --save-baseline makes one. {choices(name, known)}"
        )
    return read_record(GateResult, baseline_path(golden, name))


def against(result: GateResult, baseline: GateResult, name: str | None) -> GateResult:
    """The result, with a sentence for each change that is more than noise."""
    shared = [criterion for criterion in result.criteria if criterion in baseline.criteria]
    changes = []
    for key, change in rate_changes(_slices(baseline, shared), _slices(result, shared)).items():
        if change.real:
            criterion, tag = key.split("\n", 1)
            points, *bounds = (abs(part) * 100 for part in change.difference)
            changes.append(
                f"{criterion} {'fell' if change.difference.value < 0 else 'rose'} {points:.0f} "
                f"points {f'on {tag} cases' if tag else 'overall'} "
                f"({min(bounds):.0f} to {max(bounds):.0f})"
            )
    cautions = [
        f"{criterion} was scored by another judge in the earlier run ({baseline.judge}, as it was "
        "then), so a change may come from the judge and not from the outputs."
        for criterion in shared
        if baseline.criteria[criterion].fingerprint != result.criteria[criterion].fingerprint
    ]
    title = f"the baseline {name}" if name else "the previous run"
    return result.model_copy(
        update={
            "baseline": f"{title} ({baseline.time.date()})" if shared else None,
            "changes": changes,
            "warnings": [*result.warnings, *cautions],
        }
    )


def _slices(result: GateResult, criteria: list[str]) -> dict[str, dict[str, bool]]:
    slices: dict[str, dict[str, bool]] = defaultdict(dict)
    for criterion in criteria:
        for case, passed in result.criteria[criterion].passed.items():
            for tag in (_ALL, *result.tags.get(case, ())):
                slices[f"{criterion}\n{tag}"][case] = passed
    return slices
