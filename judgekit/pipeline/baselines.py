"""Runs over time: the latest, named baselines, the trend, and what changed between two."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import AwareDatetime, Field

from judgekit import workspace
from judgekit.advice import either, facts, option, step
from judgekit.display import count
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
from judgekit.judging.runs import JudgeCard, Run
from judgekit.pipeline.gate_results import GateResult
from judgekit.pipeline.rated_runs import RatedCriterion, RatedRun
from judgekit.stats.intervals import Estimate
from judgekit.stats.slices import rate_changes

_ALL = ""
_FULL, _SAMPLE = "gate", "gate-sample"

AnyRun = RatedRun[RatedCriterion]
Result = TypeVar("Result", bound=AnyRun)


class TrendPoint(Record):
    format: Format = FORMAT
    time: AwareDatetime
    criterion: str
    fingerprint: str
    threshold: float
    rate: Estimate


class _KeptGate(GateResult):
    """A stored result. `earlier` holds the last results of criteria that this run left out."""

    earlier: list[GateResult] = Field(default_factory=list)


class _KeptRate(RatedRun[RatedCriterion]):
    earlier: list[AnyRun] = Field(default_factory=list)


def rate_folder(golden: GoldenSet, judge_name: str, *, sampled: bool = False) -> Path:
    """Apart from the gate's, so that looking at a rate never moves what a night is held against."""
    return workspace.reports(golden.name, judge_name) / ("rate-sample" if sampled else "rate")


def gate_folder(golden: GoldenSet, judge_name: str, *, sampled: bool = False) -> Path:
    """Samples are kept apart, so that a branch's run is never what a night is held against."""
    return workspace.reports(golden.name, judge_name) / (_SAMPLE if sampled else _FULL)


def discard_reports(set_name: str, judge_name: str) -> None:
    """Called as a gate starts, so that however it ends, no earlier report passes for its own."""
    for folder in (_FULL, _SAMPLE):
        workspace.discard_report(workspace.reports(set_name, judge_name) / folder)


def keep(path: Path, result: AnyRun) -> None:
    """Write a result over the last one, without losing the criteria that only that one has."""
    kind = _KeptGate if isinstance(result, GateResult) else _KeptRate
    earlier: list[Any] = []
    for old in _read(path, kind):
        if others := {n: each for n, each in old.criteria.items() if n not in result.criteria}:
            earlier.append(dict(old) | {"criteria": others})
    write_record(path, kind(**dict(result) | {"warnings": facts(result.warnings)}, earlier=earlier))


def _read(path: Path, kind: type[_KeptGate | _KeptRate] = _KeptGate) -> list[AnyRun]:
    """The results in a file, newest first. No two have a criterion in common."""
    if not path.exists():
        return []
    kept: _KeptGate | _KeptRate = read_record(kind, path)
    return [kept, *kept.earlier]


def previous_rates(golden: GoldenSet, judge_name: str) -> list[AnyRun]:
    return _read(rate_folder(golden, judge_name) / "result.json", _KeptRate)


def store(golden: GoldenSet, result: GateResult, run: Run) -> None:
    folder = gate_folder(golden, result.judge, sampled=result.sampled)
    run.save(folder / "verdicts.jsonl")
    keep(folder / "result.json", result)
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
        files = f"{option('verdicts')} or {option('cases')}"
        raise InputError(
            f"{judge_name} has gated no outputs in this workspace. Run {step('gate')} first, or "
            f"give {either(terminal=files, python=option('outputs'))}."
        )
    return Run.load(file)


def baseline_path(golden: GoldenSet, name: str) -> Path:
    return golden.path / "baselines" / f"{workspace.file_name(name, 'baseline')}.json"


def find_baseline(golden: GoldenSet, judge_name: str, name: str | None) -> list[AnyRun]:
    """The named baseline or, without a name, the judge's previous full run of each criterion."""
    if name is None:
        return _read(gate_folder(golden, judge_name) / "result.json")
    if not baseline_path(golden, name).exists():
        known = sorted(file.stem for file in (golden.path / "baselines").glob("*.json"))
        raise InputError(
            f"There is no baseline {name!r}; {option('save_baseline')} makes one. "
            + choices(name, known)
        )
    return _read(baseline_path(golden, name))


def against(
    result: Result, earlier: Sequence[AnyRun], name: str | None, judge: JudgeCard
) -> Result:
    """The result, with a sentence for each change since `name` that is more than noise."""
    baselines = {c: old for old in earlier for c in old.criteria if c in result.criteria}
    cautions = [
        f"{criterion} was scored by another judge in the earlier run ({old.judge}, as it was "
        "then), so a change may come from the judge and not from the outputs."
        for criterion, old in baselines.items()
        if not judge.criteria[criterion].matches(old.criteria[criterion].fingerprint)
    ]
    title = name or "the previous run"
    if name or baselines:
        cautions += [
            f"{criterion} is not in {title}, so it was compared with nothing."
            for criterion in result.criteria
            if criterion not in baselines
        ]
    sizes = [(old.criteria[c].rate.n, result.criteria[c].rate.n) for c, old in baselines.items()]
    before, judged = max(sizes, default=(0, 0))
    if judged < before / 2 and not result.sampled:
        cautions.append(
            f"This run has {count(judged, 'output')}, and {title} had {before:,}. Check that "
            "the file is whole."
        )
    dates = ", ".join(sorted({str(old.time.date()) for old in baselines.values()}))
    return result.model_copy(
        update={
            "baseline": f"{title} ({dates})" if baselines else None,
            "changes": _changes(baselines, result),
            "warnings": [*result.warnings, *cautions],
        }
    )


def _changes(baselines: dict[str, AnyRun], result: AnyRun) -> list[str]:
    current = {criterion: result for criterion in result.criteria if criterion in baselines}
    known = all(old.groups is not None for old in baselines.values())
    found = rate_changes(
        _slices(baselines),
        _slices(current),
        groups_before=_groups(baselines) if known else None,
        groups_after=_groups(current),
    )
    changes = []
    for key, change in found.items():
        if change.real:
            criterion, tag = key.split("\n", 1)
            points, *bounds = (abs(part) * 100 for part in change.difference)
            changes.append(
                f"{criterion} {'fell' if change.difference.value < 0 else 'rose'} {points:.0f} "
                f"points {f'on {tag} cases' if tag else 'overall'} "
                f"({min(bounds):.0f} to {max(bounds):.0f})"
            )
    return changes


# Each criterion may come from another run, so slices and cases both carry the criterion's name.
def _slices(results: dict[str, AnyRun]) -> dict[str, dict[str, bool]]:
    slices: dict[str, dict[str, bool]] = defaultdict(dict)
    for criterion, result in results.items():
        for case, passed in result.criteria[criterion].passed.items():
            for tag in (_ALL, *result.tags.get(case, ())):
                slices[f"{criterion}\n{tag}"][f"{criterion}\n{case}"] = passed
    return slices


def _groups(results: dict[str, AnyRun]) -> dict[str, int]:
    return {
        f"{criterion}\n{case}": group
        for criterion, result in results.items()
        for case, group in (result.groups or {}).items()
    }
