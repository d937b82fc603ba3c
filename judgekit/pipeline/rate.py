"""Following a pass rate from release to release, with a calibrated judge of any grade."""

from collections.abc import Iterable, Mapping
from os import PathLike as FilePath
from pathlib import Path
from typing import Any

from judgekit.advice import option
from judgekit.cases import Case
from judgekit.certificates.certificate import Certificate
from judgekit.certificates.validity import require_calibrated
from judgekit.errors import InputError
from judgekit.files import PathLike
from judgekit.golden.columns import Columns
from judgekit.golden.draw_files import outputs_hash
from judgekit.golden.golden_set import GoldenSet
from judgekit.importing.case_rows import read_cases
from judgekit.importing.outside_runs import holds_run, read_verdicts
from judgekit.judging.judge import Judge
from judgekit.judging.runs import Run
from judgekit.pipeline import baselines
from judgekit.pipeline.coverage import covered_run, empty_passes
from judgekit.pipeline.rate_results import RatePoint, RateResult, extend_history
from judgekit.pipeline.rated_runs import RatedCriterion, RatedRun, rate_run, require_pass_rates
from judgekit.pipeline.releases import DrawRequest, release_change
from judgekit.rubric import Rubric

Outputs = PathLike | Iterable[Case] | Run


def rate(
    golden: GoldenSet,
    judge: Judge,
    outputs: Outputs,
    *,
    against: Outputs | None = None,
    names: tuple[str, str] | None = None,
    criteria: str | Iterable[str] | None = None,
    columns: Columns | None = None,
    scores: Mapping[str, str] | None = None,
    encoding: str | None = None,
    **options: Any,
) -> RateResult:
    """A release's raw and corrected pass rates, against the last run or another release.

    It is never red. It raises CertificateError, before any call, if the judge was not calibrated
    as it is now.

    Args:
        golden: The set on which the judge was calibrated, to any grade.
        judge: The calibrated judge.
        outputs: Cases to judge, verdicts that the judge has already given, or a file of either.
        against: The same for the old release. The corrected difference needs labels from both,
            for which `draw` takes `against` too.
        names: What to call the old release and the new. By default, their files' names.
        criteria: Rate these alone. By default, all of the set's.
        columns: Where the files have a case's fields, if the set does not remember that.
        scores: For an outside judge's table, the column that holds each criterion's scores.
        encoding: The files' encoding, if it is not UTF-8.
        **options: Those of `Judge.run`, such as `max_calls`, which caps both releases together.
    """
    require_pass_rates(golden)
    rubric = golden.rubric.only(criteria)
    for name in (name for name, criterion in rubric.criteria.items() if not criterion.passing):
        raise InputError(f"{name} has no pass line, and so no pass rate. Set pass in golden.toml.")
    card = judge.card(rubric)
    certificate, warnings = require_calibrated(golden, card)
    given = [outputs] if against is None else [against, outputs]
    read = [_read(golden, judge, rubric, each, columns, scores, encoding) for each in given]
    runs, notes = _runs(golden, judge, rubric, certificate, read, options)
    old_name, new_name = names or _names(against, outputs)
    *old, new = (rate_run(golden, certificate, run, rubric) for run in runs)

    folder = baselines.rate_folder(golden, judge.name, sampled=new.sampled)
    earlier = old or baselines.previous_rates(golden, judge.name)
    new = baselines.against(new, earlier, old_name if old else None, card)
    if old:
        new = new.model_copy(
            update={"baseline": old_name, "usage": _usage(runs, old_name, new_name)}
        )
    baselines.keep(folder / "result.json", new)
    old_points = _points(old[0], runs[0], old_name) if old else []
    history = extend_history(folder / "history.jsonl", old_points, _points(new, runs[-1], new_name))

    files = str(_path(against) or old_name), str(_path(outputs) or new_name)
    outside = None if judge.kind.can_be_called else judge.scores_name
    reading = {"columns": columns, "encoding": encoding}
    request = DrawRequest(golden.short_path, *files, reading, outside)
    differences = {}
    for name in rubric.criteria if old else ():
        before, after = (list(run.by_criterion[name].values()) for run in runs)
        certified, task = certificate.criteria[name], card.criteria[name]
        differences[name] = release_change(
            golden, name, certified, task, (old_name, new_name), (before, after), request
        )
    return RateResult(
        **dict(new) | {"warnings": [*warnings, *notes, *new.warnings]},
        release=new_name,
        history=history,
        old_rates=old[0].criteria if old else {},
        differences=differences,
    )


def _path(outputs: Outputs | None) -> Path | None:
    return Path(outputs) if isinstance(outputs, str | FilePath) else None


def _names(old: Outputs | None, new: Outputs) -> tuple[str, str]:
    before, after = _path(old) or Path("old"), _path(new) or Path("new")
    return (str(before), str(after)) if before.name == after.name else (before.name, after.name)


def _read(
    golden: GoldenSet,
    judge: Judge,
    rubric: Rubric,
    outputs: Outputs,
    columns: Columns | None,
    scores: Mapping[str, str] | None,
    encoding: str | None,
) -> Iterable[Case] | Run:
    if not isinstance(outputs, str | FilePath):
        return outputs
    if judge.kind.can_be_called and not holds_run(outputs):
        return read_cases(outputs, columns=columns, encoding=encoding, golden=golden)
    return read_verdicts(
        outputs, judge, rubric, columns=columns, scores=scores, encoding=encoding, golden=golden
    )


def _runs(
    golden: GoldenSet,
    judge: Judge,
    rubric: Rubric,
    certificate: Certificate,
    releases: list[Iterable[Case] | Run],
    options: dict[str, Any],
) -> tuple[list[Run], list[str]]:
    """Each release's verdicts, within one cap on calls, and the warnings about them."""
    sampled = options.get("sample") or any(getattr(x, "sampled_from", None) for x in releases)
    if sampled and len(releases) > 1:
        raise InputError(
            f"Labels correct a difference only between whole files. Leave out {option('sample')}."
        )
    runs, warnings = [], []
    for outputs in releases:
        run, notes = covered_run(golden, judge, rubric, outputs, certificate, **options)
        if options.get("max_calls") and run is not outputs:
            options = options | {"max_calls": max(options["max_calls"] - run.usage.calls, 0)}
        runs.append(run)
        warnings += [*notes, *empty_passes(run, rubric)]
    return runs, list(dict.fromkeys(warnings))


def _usage(runs: list[Run], *names: str) -> str:
    return " ".join(f"{name}: {run.usage.sentence}" for name, run in zip(names, runs, strict=True))


def _points(rated: RatedRun[RatedCriterion], run: Run, release: str) -> list[RatePoint]:
    hashed = outputs_hash({verdict.case: verdict.texts for verdict in run.verdicts}.values())
    return [
        RatePoint(
            time=rated.time,
            release=release,
            outputs_hash=hashed,
            criterion=name,
            fingerprint=each.fingerprint,
            rate=each.rate.raw,
            by_tag=each.by_tag,
        )
        for name, each in rated.criteria.items()
    ]
