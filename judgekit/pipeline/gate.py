"""The gate: judge new outputs with a certified judge, and hold the pass rate to a threshold."""

from collections.abc import Iterable, Mapping
from typing import Any

from judgekit.advice import option
from judgekit.cases import Case
from judgekit.errors import InputError
from judgekit.golden.golden_set import GoldenSet
from judgekit.judging.judge import Judge
from judgekit.judging.runs import Run
from judgekit.pipeline import baselines as nightly
from judgekit.pipeline.coverage import certified_run, empty_passes
from judgekit.pipeline.gate_results import GatedCriterion, GateResult
from judgekit.pipeline.rated_runs import rate_run, require_pass_rates
from judgekit.rubric import Rubric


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
    require_pass_rates(golden)
    rubric = golden.rubric.only(criteria)
    thresholds = _thresholds(rubric, min_pass_rate)
    earlier = nightly.find_baseline(golden, judge.name, baseline)
    kept_as = nightly.baseline_path(golden, save_baseline) if save_baseline else None
    run, certificate, warnings = certified_run(
        golden, judge, rubric, outputs, allow_model_labels, **options
    )
    rated = rate_run(golden, certificate, run, rubric)
    gated = {
        name: GatedCriterion(**dict(each), threshold=thresholds[name], corrected=corrected)
        for name, each in rated.criteria.items()
    }
    result = GateResult(**dict(rated) | {"criteria": gated})
    # A copy, unlike a new record, keeps each warning's advice apart from its facts.
    result = result.model_copy(update={"warnings": [*warnings, *empty_passes(run, rubric)]})
    title = f"the baseline {baseline}" if baseline else None
    result = nightly.against(result, earlier, title, judge.card(rubric))
    nightly.store(golden, result, run)
    if kept_as:
        nightly.keep(kept_as, result)
    return result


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
