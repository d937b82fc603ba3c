"""The whole job: run a judge on a set, calibrate it, probe it, and write its certificate."""

import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime, time, timedelta
from typing import Any, NamedTuple

from judgekit.calibration.calibration import (
    Calibration,
    saved_judge,
)
from judgekit.calibration.criterion import CriterionResult, assess, record_tries, require_labels
from judgekit.calibration.probes import (
    PROBED_OUTPUTS,
    probe_cases,
    require_callable,
    run_probes,
    with_probes,
)
from judgekit.certificates.certificate import (
    Certificate,
    CriterionCertificate,
    case_hash,
    same_judge_on,
    set_hash,
)
from judgekit.certificates.checks import every_check, join_checks, suspensions
from judgekit.certificates.tries import Tries
from judgekit.errors import JudgekitWarning, MergeConflictError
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
    require_labels(golden)
    calls: dict[str, Any] = {"cache": cache, "not_before": start.not_before, "progress": progress}
    calls["max_calls"] = Budget.of(max_calls)

    run = judge.run(golden.rubric, golden.cases, sample=sample, seed=seed, repeats=repeats, **calls)
    other = None
    if second:
        other = second.run(golden.rubric, golden.cases, sample=sample, seed=seed, **calls)
    results = assess(golden, run, other)

    at_gate = [name for name, each in results.items() if each.grade.name == "gate"]
    criteria, size = _to_probe(golden, judge, probes, sample, at_gate)
    probed = run_probes(golden, judge, criteria, size, **calls)
    has_no_words = bool(criteria) and probed is None  # As with runs of tool calls alone.
    must_probe = judge.can_be_probed and not run.sampled_from and not has_no_words
    results = with_probes(results, golden, run, probed, must_probe=must_probe)
    record_tries(results)

    if start.previous and (change := start.previous.model_change(run)):
        _warn(change)
    calibration = Calibration(
        golden, run, results, probed, other, must_probe, start.original or judge
    )
    if run.sampled_from or start.original:
        return calibration
    path = _certificate(calibration, start.cleared_checks).save(golden)
    return replace(calibration, certificate_file=path)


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
    golden = start.changes.golden
    calls: dict[str, Any] = {"cache": cache, "not_before": start.not_before}
    plan = judge.plan(
        golden.rubric, golden.cases, sample=sample, seed=seed, repeats=repeats, **calls
    )
    if second:
        plan += second.plan(golden.rubric, golden.cases, sample=sample, seed=seed, **calls)
    reworded = probe_cases(
        golden, *_to_probe(golden, judge, probes, sample, golden.rubric.criteria)
    )
    return plan, sum((judge.plan(*each, **calls) for each in reworded), Plan())


def _to_probe(
    golden: GoldenSet, judge: Judge, probes: bool | None, sample: int | None, at_gate: Iterable[str]
) -> tuple[list[str], int]:
    """Which criteria to probe, and on how many outputs. Those `at_gate` meet every other bar."""
    is_sample = _is_sample(golden, sample)
    size = sample if sample and is_sample else PROBED_OUTPUTS
    if probes is None and judge.can_be_probed and not is_sample:
        return list(at_gate), size
    return list(golden.rubric.criteria) if probes else [], size


def _is_sample(golden: GoldenSet, sample: int | None) -> bool:
    return sample is not None and sample < len(golden.cases)


def _start(golden: GoldenSet, judge: Judge, probes: bool | None, sample: int | None) -> _Start:
    """Read the judge's last certificate, to tell a renewal or an unsaved edit."""
    if probes:
        require_callable(judge)
    card, changes = judge.card(golden.rubric), SetChanges(golden)
    try:
        previous = Certificate.find(golden, judge.name)
    except MergeConflictError:  # Two clones calibrated this judge, and this run replaces both.
        previous = None
    if _is_sample(golden, sample):
        return _Start(previous, changes)
    if previous and (saved := saved_judge(golden, judge.name, judge.path and judge.path.parent)):
        original = saved.card(golden.rubric)
        # The saved judge is certified, and the one in hand differs from it.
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
    # Answers since the certificate ended and since the last try are fresh. Reusing them lets a
    # renewal that was stopped go on.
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
    table = result.agreement.table
    # A case that the judge left unscored still has its label vouched for.
    rows = table[table.case.isin(counted(table).case) | (table.status == "unscored")]
    labels = dict(zip(rows.case, rows.human, strict=True))
    settled = {case: x for case in labels if (x := result.consensus.get(case)) and x.level}
    raters: dict[str, dict[str, str]] = defaultdict(dict)
    for case, standing in settled.items():
        for rater, level in standing.levels.items():
            raters[rater][case] = level
    # The step is worded where it is shown, so only its code and facts are stored.
    figures = result.to_dict()
    del figures["next_step"]
    return CriterionCertificate(
        **figures,
        probed=bool(result.this_try.findings),
        passing=list(result.criterion.passing),
        unlabelled=result.agreement.unlabelled,
        fingerprint=result.this_try.subject,
        parts=dict(parts),
        cases={case: case_hash(golden.by_id[case]) for case in settled},
        labels=labels,
        raters=raters,
        relabelled={c: x.level for c, x in settled.items() if x.level and x.level != labels[c]},
        labelled=len(result.consensus),
    )


def _warn(message: str) -> None:
    warnings.warn(message, JudgekitWarning, stacklevel=4)
