"""The whole job: run a judge on a set, calibrate it, and write its certificate."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import tomlkit

from judgekit.calibration.answer import saved_judge
from judgekit.calibration.calibration import Calibration, calibrate, require_labels
from judgekit.calibration.probes import PROBED_CASES, probe, probe_cases
from judgekit.certificates.alarms import certificates_of, cleared_checks, suspensions
from judgekit.certificates.before_ledger import BeforeLedger
from judgekit.certificates.certificate import Certificate, same_judge_on
from judgekit.certificates.check_results import checks_folder, every_check
from judgekit.certificates.model_watch import certificate_path, warn_of_model_change
from judgekit.certificates.proven_biases import ProvenBiases
from judgekit.certificates.stored_checks import StoredCheck
from judgekit.errors import JudgekitWarning, MergeConflictError
from judgekit.files import read_text, write_text
from judgekit.golden.golden_set import GoldenSet
from judgekit.importing.outside_runs import judge_set
from judgekit.judging.answering import total
from judgekit.judging.judge import Judge
from judgekit.judging.plans import Plan
from judgekit.judging.runs import JudgeCard, Run


def certify(
    golden: GoldenSet,
    judge: Judge,
    *,
    probes: bool = False,
    second: Judge | None = None,
    sample: int | None = None,
    seed: int = 0,
    repeats: int = 1,
    cache: bool = True,
    max_calls: int | None = None,
    progress: bool = True,
) -> Calibration:
    """Calibrate `judge` on `golden`, and write the certificate whatever its grade.

    `probes` tests for length and tone bias, and `second`, a judge of another family, for
    self-preference. `sample`, `seed`, `repeats`, `cache`, `max_calls` and `progress` are those of
    `Judge.run`. A sample gets no certificate, nor does an unsaved edit of a certified judge.

    Renewing an expired or suspended certificate bypasses the cache, and a suspension first moves
    the spot-checked cases into the set.
    """
    require_labels(golden, golden.consensus())
    card = judge.card(golden.rubric)
    certifies = not (sample and sample < len(golden.cases))
    sample = None if certifies else sample
    try:
        previous, conflicted = Certificate.find(golden, judge.name) if certifies else None, False
    except MergeConflictError:  # Two clones calibrated this judge, and this run replaces both.
        previous, conflicted = None, True
    saved = saved_judge(golden, judge.name, judge.path and judge.path.parent) if previous else None
    is_unsaved = previous and saved and _certifies_other(previous, saved.card(golden.rubric), card)
    if is_unsaved:
        certifies, previous = False, None
        _warn(
            f"This is an unsaved edit of {judge.name}, whose certificate is left as it is. To "
            "certify the edit, save it in the judge's file or give it a name of its own."
        )
    copies = certificates_of(golden, card) if every_check(golden) else []
    cleared = cleared_checks([previous, *copies] if previous else copies)
    if certifies and suspensions(golden, card, previous):
        cleared, cache = cleared | _take_in_spot_checks(golden, card, cleared), False
        _warn("The certificate was suspended, so the spot-checked cases have joined the set.")
    elif previous and previous.days_left(golden.bars) < 0:
        cache = False
        _warn("The certificate has expired, so the judge is asked afresh.")
    probes = probes or _has_proven_bias(golden, card)

    spent = 0

    def within_budget(job: Callable[..., Run], who: Judge, **options: Any) -> Run:
        nonlocal spent
        left = None if max_calls is None else max_calls - spent
        run = job(golden, who, cache=cache, max_calls=left, progress=progress, **options)
        spent += run.usage.calls
        return run

    run = within_budget(judge_set, judge, sample=sample, seed=seed, repeats=repeats)
    calibration = calibrate(
        golden,
        run,
        probes=within_budget(probe, judge, size=sample or PROBED_CASES) if probes else None,
        second=within_budget(judge_set, second, sample=sample, seed=seed) if second else None,
    )
    if not conflicted:
        warn_of_model_change(golden, run)
    if not certifies:
        return replace(calibration, judge=saved if is_unsaved else judge)
    names = [check.removeprefix(f"{judge.name}/") for check in cleared]
    Certificate.of(calibration, names).save(golden)
    return replace(calibration, judge=judge, certificate_file=certificate_path(golden, judge.name))


def plan_certifying(
    golden: GoldenSet,
    judge: Judge,
    probes: bool,
    second: Judge | None,
    sample: int | None,
    seed: int,
    repeats: int,
    cache: bool,
) -> Plan:
    """What `certify` would send and cost, with its probes and its second judge."""
    rubric, cases = golden.rubric, golden.cases
    plans = [judge.plan(rubric, cases, sample=sample, seed=seed, repeats=repeats, cache=cache)]
    if probes or _has_proven_bias(golden, judge.card(rubric)):
        plans.append(judge.plan(rubric, probe_cases(golden, sample or PROBED_CASES), cache=cache))
    if second:
        plans.append(second.plan(rubric, cases, sample=sample, seed=seed, cache=cache))
    amounts = ("calls", "cached", "input_tokens", "output_tokens", "cost", "escalations")
    totals: dict[str, Any] = {name: total(*(getattr(p, name) for p in plans)) for name in amounts}
    return replace(plans[0], **totals)


def _certifies_other(certificate: Certificate, saved: JudgeCard, edited: JudgeCard) -> bool:
    """Whether it certifies the saved judge on a criterion where the edited one differs."""
    return any(
        task.fingerprint != edited.criteria[name].fingerprint
        and name in certificate.criteria
        and task.matches(certificate.criteria[name].fingerprint)
        for name, task in saved.criteria.items()
    )


def _has_proven_bias(golden: GoldenSet, judge: JudgeCard) -> bool:
    """Then the probes are run unasked, as only they can show that a new model version lacks it."""
    before = BeforeLedger(golden)
    return any(ProvenBiases(golden, *each, before).biases() for each in judge.criteria.items())


def _take_in_spot_checks(golden: GoldenSet, judge: JudgeCard, cleared: set[str]) -> set[str]:
    """Add the cases that were checked under this judge's name or its fingerprint."""
    checks = [
        check
        for check, result in every_check(golden).items()
        if check.startswith(f"{judge.name}/") or same_judge_on(judge, result.criteria)
    ]
    size, version = len(golden.cases), golden.settings.version
    for check in checks:
        if check not in cleared:
            name, _, sample = check.partition("/")
            StoredCheck(golden, name, checks_folder(golden, name) / sample).join_set()
    if len(golden.cases) > size:
        settings = tomlkit.parse(read_text(golden.path / "golden.toml"))
        settings["version"] = version + 1
        write_text(golden.path / "golden.toml", tomlkit.dumps(settings))
        golden.reload()
    return set(checks)


def _warn(message: str) -> None:
    warnings.warn(message, JudgekitWarning, stacklevel=3)
