"""Where release checks are kept: the last results, named baselines, and the history.

A release is known by the hash of its outputs. So checking it again adds no point to the history,
and holds it against the same earlier release as before.
"""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from pydantic import Field

from judgekit import workspace
from judgekit.advice import either, option, step
from judgekit.errors import InputError, choices
from judgekit.files import append_log, read_log, read_record, write_text
from judgekit.golden.golden_set import GoldenSet
from judgekit.judging.runs import Run
from judgekit.pipeline.results import Command, GateResult, HistoryPoint

MAX_RELEASES = 60
# Each command writes to its own folder alone, so that a CI job need keep only that. The history is
# what both logs hold.
_LOGS: dict[Command, str] = {"gate": "gate/trend.jsonl", "rate": "rate/history.jsonl"}


class _Kept(GateResult):
    """A stored result, and those before it that a later check may still be held against."""

    earlier: list[GateResult] = Field(default_factory=list)


def folder(set_name: str, judge_name: str, command: Command, *, sampled: bool = False) -> Path:
    """Samples are kept apart, so that a branch's run is never what a night is held against."""
    return workspace.reports(set_name, judge_name) / (f"{command}-sample" if sampled else command)


def discard_reports(set_name: str, judge_name: str, command: Command) -> None:
    """Called as a check starts, so that however it ends, no earlier report passes for its own."""
    for sampled in (False, True):
        workspace.discard_report(folder(set_name, judge_name, command, sampled=sampled))


def baseline_path(golden: GoldenSet, name: str) -> Path:
    return golden.path / "baselines" / f"{workspace.file_name(name, 'baseline')}.json"


def read_baseline(golden: GoldenSet, name: str) -> list[GateResult]:
    if not baseline_path(golden, name).exists():
        known = sorted(file.stem for file in (golden.path / "baselines").glob("*.json"))
        raise InputError(
            f"There is no baseline {name!r}; {option('save_baseline')} makes one. "
            + choices(name, known)
        )
    return _read(baseline_path(golden, name))


def last_results(golden: GoldenSet, judge_name: str, command: Command) -> list[GateResult]:
    """A command's last results on whole files, newest first."""
    return _read(folder(golden.name, judge_name, command) / "result.json")


def _read(path: Path) -> list[GateResult]:
    if not path.exists():
        return []
    kept = read_record(_Kept, path)
    return [kept, *kept.earlier]


def keep(
    result: GateResult, run: Run, earlier: Sequence[GateResult], baseline: Path | None
) -> None:
    """Store a result with its verdicts, and as a `baseline` if that is asked for."""
    own = folder(result.set, result.judge, result.command, sampled=result.sampled)
    run.save(own / "verdicts.jsonl")
    _write(own / "result.json", [result] if result.sampled else [result, *earlier], releases=2)
    if baseline:
        saved = result.model_copy(update={"history": []})
        _write(baseline, [saved, *_read(baseline)], releases=1)


def _write(path: Path, results: Sequence[GateResult], *, releases: int) -> None:
    """Keep the first result, and of the others what makes up `releases` for each criterion."""
    seen: dict[str, set[str]] = defaultdict(set)
    kept = []
    for result in results:
        criteria = {}
        for name, each in result.criteria.items():
            if len(seen[name]) < releases and result.outputs_hash not in seen[name]:
                seen[name].add(result.outputs_hash)
                criteria[name] = each
        if criteria:
            kept.append(result.model_copy(update={"criteria": criteria}))
    earlier = [each.model_copy(update={"history": []}) for each in kept[1:]]
    write_text(path, _Kept(**dict(kept[0]), earlier=earlier).model_dump_json() + "\n")


def extend(results: Sequence[GateResult], compared: dict[str, GateResult]) -> list[HistoryPoint]:
    """Log the releases that were just checked, and give the history that leads to the last one.

    It holds only the present judge's points, as another's would show a change that never was.
    `compared` is the release that each criterion was held against.
    """
    latest = results[-1]
    reports = workspace.reports(latest.set, latest.judge)
    logged = [point for log in _LOGS.values() for _, point in read_log(HistoryPoint, reports / log)]
    known = {_identity(point): point for point in sorted(logged, key=lambda point: point.time)}
    for result in (each for each in results if not each.sampled):
        for point in map(result.point, result.criteria):
            before = known.get(_identity(point))
            if not before or (before.rate, before.people) != (point.rate, point.people):
                append_log(reports / _LOGS[latest.command], [point])
    history = []
    for name, each in latest.criteria.items():
        last = [result.point(name) for result in (compared.get(name), latest) if result]
        ends = {_identity(point): point for point in last}
        own = [
            point
            for key, point in known.items()
            if key[:2] == (name, each.fingerprint) and key not in ends
        ]
        history += [*own, *ends.values()][-MAX_RELEASES:]
    return history


def latest_run(golden: GoldenSet, judge_name: str) -> Run:
    """The verdicts of the judge's last full gate or, if it has none, of its last `rate`."""
    for command in _LOGS:
        if (file := folder(golden.name, judge_name, command) / "verdicts.jsonl").exists():
            return Run.load(file)
    files = f"{option('verdicts')} or {option('cases')}"
    raise InputError(
        f"{judge_name} has gated no outputs in this workspace. Run {step('gate')} first, or "
        f"give {either(terminal=files, python=option('outputs'))}."
    )


def _identity(point: HistoryPoint) -> tuple[str, str, str]:
    return point.criterion, point.fingerprint, point.outputs_hash
