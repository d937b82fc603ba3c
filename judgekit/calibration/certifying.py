"""The whole job: run a judge on a set, calibrate it, probe it, and write its certificate."""

import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime, time, timedelta
from typing import Any, NamedTuple

from judgekit.advice import facts
from judgekit.calibration.calibration import (
    Calibration,
    assess_run,
    finish,
    labels_of,
    saved_judge,
)
from judgekit.calibration.criterion import CriterionResult
from judgekit.calibration.probes import PROBED_OUTPUTS, plan_probes, run_probes
from judgekit.certificates.certificate import (
    Certificate,
    CriterionCertificate,
    case_hash,
    same_judge_on,
    set_hash,
)
from judgekit.certificates.checks import every_check, join_checks, suspensions
from judgekit.certificates.tries import Tries
from judgekit.errors import InputError, JudgekitWarning, MergeConflictError
from judgekit.golden.changes import SetChanges
from judgekit.golden.golden_set import GoldenSet
from judgekit.judging.backend import Budget
from judgekit.judging.judge import Judge
from judgekit.judging.runner import Plan
from judgekit.measuring.table import counted


class _Start(NamedTuple):
    """What the judge's last certificate means for this calibration."""

    previous: Certificate | None
    # The spot-checked cases that a suspension brings into the set, not yet saved.
    changes: SetChanges
    cleared_checks: Sequence[str] = ()
    # For a renewal, the time of the oldest cached answer that may be used.
    not_before: datetime | None = None
    # The certified judge, if the one in hand is an unsaved edit of it.
    original: Judge | None = None


def certify(
    golden: GoldenSet,
    judge: Judge,
    *,
    probes: bool | None = None,
    second: Judge | None = None,
    sample: int | None = None,
    seed: int | None = None,
    repeats: int = 1,
    cache: bool = True,
    max_calls: int | None = None,
    progress: bool = True,
) -> Calibration:
    """Run a judge on a set, calibrate it, and write its certificate, whatever the grade.

    To renew an expired or suspended certificate the judge is asked afresh, and after a suspension
    the spot-checked cases join the set. An unsaved edit of a certified judge gets no certificate.

    Args:
        golden: The labelled set.
        judge: The judge to calibrate.
        probes: Whether to test if padding, tone or an instruction in the output sways it. By
            default, on the criteria where it would otherwise earn `gate`. With False, a judge
            that judgekit can call earns `trends` at best.
        second: A judge from another model family, to test for self-preference.
        sample: Judge only this many cases, for a cheap look. It earns no certificate.
        seed: Draws another sample.
        repeats: How often to ask about each case, to see how steady the judge is.
        cache: With False, every call is made afresh.
        max_calls: Stop after this many calls in all, the probes' too. Running again goes on.
        progress: Whether to show a progress bar.
    """
    start = _start(golden, judge, probes, sample)
    golden = start.changes.save()
    labels = labels_of(golden)
    shared: dict[str, Any] = {"cache": cache, "not_before": start.not_before, "progress": progress}
    shared["max_calls"] = Budget.of(max_calls)
    chosen: dict[str, Any] = shared | {"sample": sample, "seed": seed}

    run = judge.run(golden.rubric, golden.cases, repeats=repeats, **chosen)
    other = second.run(golden.rubric, golden.cases, **chosen) if second else None
    results = assess_run(golden, run, labels, other)

    must_probe, probed = judge.can_be_probed and not run.sampled_from, None
    passing = [name for name, each in results.items() if each.grade.name == "gate"]
    if names := _to_probe(golden, probes, passing if must_probe else []):
        size = sample if sample and run.sampled_from else PROBED_OUTPUTS
        probed = run_probes(golden, judge, {name: labels[name] for name in names}, size, shared)
        must_probe = must_probe and probed is not None  # Tool calls alone cannot be reworded.
    calibration = finish(golden, run, results, probed, other, must_probe=must_probe, record=True)

    if start.previous and (change := start.previous.model_change(run)):
        _warn(change)
    if run.sampled_from or start.original:
        return replace(calibration, judge=start.original or judge)
    path = _certificate(calibration, start.cleared_checks).save(golden)
    return replace(calibration, judge=judge, certificate_file=path)


def plan_certify(
    golden: GoldenSet,
    judge: Judge,
    *,
    probes: bool | None,
    second: Judge | None,
    sample: int | None,
    seed: int | None,
    repeats: int,
    cache: bool,
) -> tuple[Plan, Plan]:
    """The most that `certify` would send: for the set's cases, and for the probes."""
    start = _start(golden, judge, probes, sample)
    golden, is_sample = start.changes.golden, _is_sample(golden, sample)
    shared: dict[str, Any] = {"cache": cache, "not_before": start.not_before}
    chosen: dict[str, Any] = shared | {"sample": sample, "seed": seed}
    plan = judge.plan(golden.rubric, golden.cases, repeats=repeats, **chosen)
    plan += second.plan(golden.rubric, golden.cases, **chosen) if second else Plan()
    could_pass = [*golden.rubric.criteria] if judge.can_be_probed and not is_sample else []
    if not (names := _to_probe(golden, probes, could_pass)):
        return plan, Plan()
    labels, size = golden.consensus(), sample if sample and is_sample else PROBED_OUTPUTS
    return plan, plan_probes(golden, judge, {name: labels[name] for name in names}, size, shared)


def _to_probe(golden: GoldenSet, probes: bool | None, by_default: list[str]) -> list[str]:
    return by_default if probes is None else [*golden.rubric.criteria] if probes else []


def _is_sample(golden: GoldenSet, sample: int | None) -> bool:
    return sample is not None and sample < len(golden.cases)


def _start(golden: GoldenSet, judge: Judge, probes: bool | None, sample: int | None) -> _Start:
    if probes and not judge.can_be_probed:
        raise InputError(f"Probes need new verdicts, and judgekit cannot call {judge.name}.")
    card, changes = judge.card(golden.rubric), SetChanges(golden)
    try:
        previous = Certificate.find(golden, judge.name)
    except MergeConflictError:  # Two clones calibrated this judge, and this run replaces both.
        previous = None
    if _is_sample(golden, sample):
        return _Start(previous, changes)
    if previous and (saved := saved_judge(golden, judge.name, judge.path and judge.path.parent)):
        original = saved.card(golden.rubric)
        if same_judge_on(original, previous.criteria) - same_judge_on(card, original.criteria):
            _warn(
                f"This is an unsaved edit of {judge.name}, whose certificate is left as it is. To "
                "certify the edit, save it in the judge's file or give it a name of its own."
            )
            return _Start(previous, changes, original=saved)

    is_suspended = bool(suspensions(golden, card, previous))
    cleared = join_checks(changes, card, previous, is_suspended)
    if is_suspended:
        _warn(
            "The certificate was suspended, so the spot-checked cases join the set and the judge "
            "is asked afresh."
        )
        ended = max(check.time for check in every_check(golden).values())
    elif previous and (left := previous.days_left(golden.bars)) < 0:
        _warn("The certificate has expired, so the judge is asked afresh.")
        last_day = previous.date + timedelta(previous.age_days + left)
        ended = datetime.combine(last_day, time.max, UTC)
    else:
        return _Start(previous, changes, cleared)
    # Answers since its end and its last try are fresh, so a run that was stopped goes on.
    tried = (
        each.time
        for name, task in card.criteria.items()
        for each in Tries(golden, name).all
        if each.subject == task.fingerprint
    )
    return _Start(previous, changes, cleared, max([ended, *tried]))


def _certificate(calibration: Calibration, cleared_checks: Sequence[str]) -> Certificate:
    golden, run = calibration.golden, calibration.run
    return Certificate(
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
        cleared_checks=list(cleared_checks),
        criteria={
            name: _certified(golden, each, run.judge.criteria[name].parts)
            for name, each in calibration.criteria.items()
        },
    )


def _certified(
    golden: GoldenSet, result: CriterionResult, parts: Mapping[str, str]
) -> CriterionCertificate:
    table = result.table
    # A case that the judge left unscored still has its label vouched for.
    rows = table[table.case.isin(counted(table).case) | (table.status == "unscored")]
    labels = dict(zip(rows.case, rows.human, strict=True))
    settled = {case: x for case in labels if (x := result.consensus.get(case)) and x.level}
    raters: dict[str, dict[str, str]] = defaultdict(dict)
    for case, standing in settled.items():
        for rater, level in standing.levels.items():
            raters[rater][case] = level
    # Advice is worded where it is shown, so only its facts are stored.
    figures = result.to_dict() | {"warnings": facts(result.grade.warnings)}
    del figures["next_step"]
    return CriterionCertificate(
        **figures,
        probed=bool(result.attempt.findings),
        passing=list(result.criterion.passing),
        unlabelled=result.agreement.unlabelled,
        fingerprint=result.attempt.subject,
        parts=dict(parts),
        cases={case: case_hash(golden.by_id[case]) for case in settled},
        labels=labels,
        raters=raters,
        relabelled={c: x.level for c, x in settled.items() if x.level and x.level != labels[c]},
        labelled=len(result.consensus),
    )


def _warn(message: str) -> None:
    warnings.warn(message, JudgekitWarning, stacklevel=4)
