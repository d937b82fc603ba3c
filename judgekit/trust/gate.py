"""The gate: judge new outputs with a certified judge, and hold the pass rate to a threshold."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from judgekit.cases import Case
from judgekit.errors import CertificateError, InputError
from judgekit.files import now, write_record
from judgekit.golden.golden_set import GoldenSet
from judgekit.judging.judge import Judge
from judgekit.judging.runs import Run
from judgekit.rubric import Rubric
from judgekit.stats.slices import slice_rates
from judgekit.trust import nightly
from judgekit.trust.certificate import Certificate
from judgekit.trust.corrections import certified_rate, verdict_groups
from judgekit.trust.gate_results import GatedCriterion, GateResult, TagRate
from judgekit.trust.validity import check_certificate


def gate(
    golden: GoldenSet,
    judge: Judge,
    outputs: Iterable[Case] | Run,
    *,
    min_pass_rate: float | Mapping[str, float],
    criteria: str | Iterable[str] | None = None,
    corrected: bool = False,
    allow_model_labels: bool = False,
    baseline: str | None = None,
    save_baseline: str | None = None,
    **options: Any,
) -> GateResult:
    """Raises CertificateError, before any call, unless the judge's certificate holds.

    `outputs` are cases to judge, with the `options` of `Judge.run`, or verdicts already given.
    """
    if golden.rubric.mode == "pairwise":
        raise InputError(f"{golden.name} compares pairs, which have no pass rate. Use `regress`.")
    rubric = golden.rubric.only(criteria)
    thresholds = _thresholds(rubric, min_pass_rate)
    earlier = nightly.find_baseline(golden, judge.name, baseline)
    kept_as = nightly.baseline_path(golden, save_baseline) if save_baseline else None
    run, certificate, warnings = certified_run(
        golden, judge, rubric, outputs, allow_model_labels, **options
    )
    result = GateResult(
        time=now(),
        set=golden.name,
        judge=judge.name,
        sampled=bool(run.sampled_from),
        criteria={
            name: _gated(golden, certificate, run, name, threshold, corrected)
            for name, threshold in thresholds.items()
        },
        tags={verdict.case: verdict.tags for verdict in run.verdicts if verdict.tags},
        warnings=warnings,
        usage=run.usage.sentence,
    )
    if earlier:
        result = nightly.against(result, earlier, baseline)
    nightly.store(golden, result, run)
    if kept_as:
        write_record(kept_as, result)
    return result


def certified_run(
    golden: GoldenSet,
    judge: Judge,
    rubric: Rubric,
    outputs: Iterable[Case] | Run,
    allow_model_labels: bool,
    **options: Any,
) -> tuple[Run, Certificate, list[str]]:
    """Verdicts that a valid certificate covers, with that certificate and its warnings."""
    validity = check_certificate(
        golden, judge, criteria=rubric.criteria, allow_model_labels=allow_model_labels
    )
    certificate, warnings = validity.require(), list(validity.warnings)
    if isinstance(outputs, Run):
        run = outputs
    else:
        outputs = list(outputs)
        warnings += _check_texts(golden, judge, rubric, outputs)
        # Knowing every model stops a run at its first answer by another. A cascade's second
        # judge may never have been asked, and then the check below has to do.
        asked = [each.settings.model for each in (judge, judge.second()) if each]
        known = [certificate.reported_models.get(model, []) for model in asked]
        expected = [model for models in known for model in models] if all(known) else []
        run = judge.run(rubric, outputs, expect_models=expected, **options)
    for name in rubric.criteria:
        card = run.judge.criteria.get(name)
        if card is None or card.fingerprint != certificate.criteria[name].fingerprint:
            raise CertificateError(f"{name}: these verdicts are not from the certified judge.")
        if not run.by_criterion[name]:
            raise InputError(f"There are no verdicts on {name}, and an empty run proves nothing.")
    if change := certificate.model_change(run):
        raise CertificateError(f"{change} Run `judgekit calibrate --no-cache`.")
    return run, certificate, warnings


def _check_texts(golden: GoldenSet, judge: Judge, rubric: Rubric, outputs: list[Case]) -> list[str]:
    """A forgotten column would leave the judge to guess at what it saw in every calibrated case."""
    tasks = judge.tasks(rubric).values()
    problems = {
        name: f"Every case in {golden.name} has its {name}, and none of these outputs does. "
        f"Give it, as with --map {name}=COLUMN."
        for name in ("input", "context")
        if any(not task.prompt or task.shows(name) for task in tasks)
        and all(getattr(case, name) for case in golden.cases)
        and not any(getattr(case, name) for case in outputs)
    }
    # Many criteria can do without the question, but none without what it checks against.
    if outputs and "context" in problems:
        raise InputError(problems["context"])
    return list(problems.values())


def _thresholds(rubric: Rubric, given: float | Mapping[str, float]) -> dict[str, float]:
    named = dict(given) if isinstance(given, Mapping) else dict.fromkeys(rubric.criteria, given)
    for name, threshold in named.items():
        criterion = rubric[name]
        if not 0 < threshold <= 1:
            raise InputError(
                f"The pass rate for {criterion.name} must be above 0 and at most 1, as in 0.9, "
                f"not {threshold:g}."
            )
    for name in rubric.criteria.keys() - named.keys():
        raise InputError(
            f"{name} has no threshold. Add --min-pass-rate {name}=0.9, or gate on the other "
            "criteria alone with --criterion."
        )
    return {name: named[name] for name in rubric.criteria}


def _gated(
    golden: GoldenSet,
    certificate: Certificate,
    run: Run,
    name: str,
    threshold: float,
    corrected: bool,
) -> GatedCriterion:
    verdicts, passing = list(run.by_criterion[name].values()), golden.rubric[name].passing
    passed = {verdict.case: verdict.score in passing for verdict in verdicts}
    tagged = defaultdict(list)
    for position, verdict in enumerate(verdicts):
        for tag in verdict.tags:
            tagged[tag].append(position)
    by_tag = slice_rates(list(passed.values()), tagged, groups=verdict_groups(verdicts))
    return GatedCriterion(
        fingerprint=certificate.criteria[name].fingerprint,
        threshold=threshold,
        corrected=corrected,
        rate=certified_rate(golden, certificate, name, verdicts),
        unscored=sum(verdict.score is None for verdict in verdicts),
        by_tag={tag: TagRate(n=found.count, rate=found.rate) for tag, found in by_tag.items()},
        passed=passed,
    )
