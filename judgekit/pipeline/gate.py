"""The gate: judge new outputs with a certified judge, and hold the pass rate to a threshold."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from judgekit.advice import option, step
from judgekit.cases import Case
from judgekit.certificates.certificate import Certificate
from judgekit.errors import InputError
from judgekit.files import now
from judgekit.golden.golden_set import GoldenSet
from judgekit.judging.judge import Judge
from judgekit.judging.runs import Run
from judgekit.pipeline import baselines as nightly
from judgekit.pipeline.coverage import certified_run, empty_passes
from judgekit.pipeline.gate_results import GatedCriterion, GateResult, TagRate
from judgekit.pipeline.rate import certified_rate, verdict_groups
from judgekit.rubric import Rubric
from judgekit.stats.slices import slice_rates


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
    """Hold the pass rate of new outputs to a threshold.

    Raises CertificateError, before any call, unless the judge's certificate holds.

    Args:
        golden: The set that the judge is certified on.
        judge: The certified judge.
        outputs: Cases to judge, or verdicts that the judge has already given.
        min_pass_rate: Below this the gate is red. One share, such as 0.9, or one per criterion.
        criteria: Gate on these alone. By default, on all of the set's.
        corrected: Gate on the rate that people would find, given the judge's known errors.
        allow_model_labels: Accept a certificate that rests on a model's labels.
        baseline: Compare with the run saved under this name, and not with the previous run.
        save_baseline: Save this run in the set under this name.
        **options: Those of `Judge.run`, such as `sample` and `max_calls`.
    """
    nightly.discard_reports(golden.name, judge.name)
    if golden.rubric.mode.compares:
        raise InputError(
            f"{golden.name} compares pairs, which have no pass rate. Use {step('regress')}."
        )
    rubric = golden.rubric.only(criteria)
    thresholds = _thresholds(rubric, min_pass_rate)
    earlier = nightly.find_baseline(golden, judge.name, baseline)
    kept_as = nightly.baseline_path(golden, save_baseline) if save_baseline else None
    run, certificate, warnings = certified_run(
        golden, judge, rubric, outputs, allow_model_labels, **options
    )
    groups = _groups(run)
    result = GateResult(
        time=now(),
        set=golden.name,
        judge=judge.name,
        sampled=bool(run.sampled_from),
        criteria={
            name: _gated(golden, certificate, run, name, threshold, corrected, groups)
            for name, threshold in thresholds.items()
        },
        tags={verdict.case: verdict.tags for verdict in run.verdicts if verdict.tags},
        groups=groups,
        warnings=[],
        usage=run.usage.sentence,
    )
    result = nightly.against(result, earlier, baseline, judge.card(rubric))
    warnings += [*empty_passes(run, rubric), *result.warnings]
    result = result.model_copy(update={"warnings": warnings})
    nightly.store(golden, result, run)
    if kept_as:
        nightly.keep(kept_as, result)
    return result


def _groups(run: Run) -> dict[str, int]:
    """A number for each case that shares its group or its texts with another."""
    cases = {verdict.case: verdict for verdict in run.verdicts}
    names = verdict_groups(list(cases.values())) or []
    numbers = {name: n for n, (name, size) in enumerate(Counter(names).items()) if size > 1}
    return {
        case: numbers[name] for case, name in zip(cases, names, strict=False) if name in numbers
    }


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
            f"{name} has no threshold. Add {option(min_pass_rate={name: 0.9})}, or gate on the "
            f"other criteria alone with {option('criteria')}."
        )
    return {name: named[name] for name in rubric.criteria}


def _gated(
    golden: GoldenSet,
    certificate: Certificate,
    run: Run,
    name: str,
    threshold: float,
    corrected: bool,
    groups: Mapping[str, int],
) -> GatedCriterion:
    verdicts, passing = list(run.by_criterion[name].values()), golden.rubric[name].passing
    passed = {verdict.case: verdict.score in passing for verdict in verdicts}
    tagged = defaultdict(list)
    for position, verdict in enumerate(verdicts):
        for tag in verdict.tags:
            tagged[tag].append(position)
    clusters = [groups.get(case, case) for case in passed] if groups else None
    by_tag = slice_rates(list(passed.values()), tagged, groups=clusters)
    return GatedCriterion(
        fingerprint=certificate.criteria[name].fingerprint,
        threshold=threshold,
        corrected=corrected,
        rate=certified_rate(golden, certificate, name, verdicts),
        unscored=sum(verdict.score is None for verdict in verdicts),
        by_tag={tag: TagRate(n=found.count, rate=found.rate) for tag, found in by_tag.items()},
        passed=passed,
    )
