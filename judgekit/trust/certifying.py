"""The whole job: run a judge on a set, calibrate it, and write its certificate."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import tomlkit

from judgekit.errors import JudgekitWarning
from judgekit.files import read_text, write_text
from judgekit.golden.golden_set import GoldenSet
from judgekit.judging.answering import total
from judgekit.judging.judge import Judge
from judgekit.judging.plans import Plan
from judgekit.judging.runs import Run
from judgekit.trust.alarms import alarms
from judgekit.trust.calibration import Calibration, calibrate, require_labels
from judgekit.trust.certificate import Certificate
from judgekit.trust.model_watch import warn_of_model_change
from judgekit.trust.outside import judge_set
from judgekit.trust.probes import PROBED_CASES, probe, probe_cases
from judgekit.trust.spot_checks import spot_checks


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
    """Calibrate, and write the certificate whatever its grade. A sample gets no certificate.

    Renewing an expired or suspended certificate bypasses the cache, and a suspension first moves
    the spot-checked cases into the set.
    """
    require_labels(golden, golden.consensus())
    card = judge.card(golden.rubric)
    sample = sample if sample and sample < len(golden.cases) else None
    previous = None if sample else Certificate.find(golden, judge.name)
    cleared = previous.cleared_checks if previous else []
    if previous and alarms(golden, previous).raised:
        cleared, cache = _take_in_spot_checks(golden, judge.name), False
        _warn("The certificate was suspended, so the spot-checked cases have joined the set.")
    elif previous and previous.age_days > golden.bars.max_age_days:
        cache = False
        _warn("The certificate has expired, so the judge is asked afresh.")
    # Leaving out --probes must not be a way to lose a bias that a probe has found.
    probes = probes or any(
        certified.bias[bias]["method"] == "probe" and certified.bias[bias]["finding"] == "found"
        for name, certified in (previous.criteria if previous else {}).items()
        if name in card.criteria and certified.fingerprint == card.criteria[name].fingerprint
        for bias in ("length", "tone")
    )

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
    warn_of_model_change(golden, run)
    if not sample:
        Certificate.of(calibration, cleared).save(golden)
    return calibration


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
    if probes:
        plans.append(judge.plan(rubric, probe_cases(golden, sample or PROBED_CASES), cache=cache))
    if second:
        plans.append(second.plan(rubric, cases, sample=sample, seed=seed, cache=cache))
    amounts = ("calls", "cached", "input_tokens", "output_tokens", "cost", "escalations")
    totals: dict[str, Any] = {name: total(*(getattr(p, name) for p in plans)) for name in amounts}
    return replace(plans[0], **totals)


def _take_in_spot_checks(golden: GoldenSet, judge_name: str) -> list[str]:
    checks = [check for check in spot_checks(golden, judge_name) if check.revealed]
    size, version = len(golden.cases), golden.settings.version
    for check in checks:
        check.join_set()
    if len(golden.cases) > size:
        settings = tomlkit.parse(read_text(golden.path / "golden.toml"))
        settings["version"] = version + 1
        write_text(golden.path / "golden.toml", tomlkit.dumps(settings))
        golden.reload()
    return [check.sample.name for check in checks]


def _warn(message: str) -> None:
    warnings.warn(message, JudgekitWarning, stacklevel=3)
