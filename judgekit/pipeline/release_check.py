"""The release check: judge a release's outputs, hold them against the last, and keep the result.

`rate` is that check for a judge of any grade, and `gate` is the same with a threshold.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from os import PathLike as FilePath
from pathlib import Path
from typing import Any

from judgekit.advice import option, step
from judgekit.cases import Case, case_with_parts, listed
from judgekit.certificates.validity import check_certificate, require_calibrated
from judgekit.errors import InputError
from judgekit.files import PathLike, now
from judgekit.golden.golden_set import GoldenSet
from judgekit.importing.scores import read_outputs
from judgekit.judging.judge import Judge
from judgekit.judging.runner import Budget, check_options
from judgekit.judging.runs import Run, Verdict, store_run
from judgekit.measuring.pass_rates import PassRate
from judgekit.pipeline import coverage, history, next_steps
from judgekit.pipeline.answers import ReleaseQuestion, answer
from judgekit.pipeline.changes import change_between
from judgekit.pipeline.releases import Evidence, Release, measure
from judgekit.pipeline.results import Command, GateResult
from judgekit.rubric import Rubric

Outputs = PathLike | Iterable[Case] | Run


def gate(
    golden: GoldenSet,
    judge: Judge,
    outputs: Outputs,
    *,
    min_pass_rate: float | Mapping[str, float],
    criteria: str | Iterable[str] | None = None,
    corrected: bool | None = None,
    max_drop: float | None = None,
    allow_model_labels: bool = False,
    allow_missing: bool = False,
    baseline: str | None = None,
    save_baseline: str | None = None,
    columns: Mapping[str, str] | None = None,
    scores: Mapping[str, str] | None = None,
    encoding: str | None = None,
    **options: Any,
) -> GateResult:
    """Hold the pass rate of new outputs to a threshold: green, red or undecided.

    Raises CertificateError, before any call, unless the judge's certificate holds.

    Args:
        golden: The set that the judge is certified on.
        judge: The certified judge.
        outputs: Cases to judge, verdicts that the judge has already given, or a file of either.
        min_pass_rate: The threshold. One share, such as 0.9, or one per criterion.
        criteria: Gate on these alone. By default, on all of the set's.
        corrected: True goes by the corrected rate alone, and False by the judge's own. By
            default both must agree, unless people labelled a draw from these very outputs.
        max_drop: Also be red if the rate clearly fell by more than this, such as 0.05.
        allow_model_labels: Accept a certificate that rests on a model's labels.
        allow_missing: Inputs that only the earlier release has were dropped on purpose.
        baseline: Compare with the run saved under this name, and not with the previous run.
        save_baseline: Save this run in the set under this name.
        columns: Where a file has a case's fields, if the set does not remember that.
        scores: For an outside judge's table, the column that holds each criterion's scores.
        encoding: The file's encoding, if it is not UTF-8.
        **options: Those of `Judge.run`, such as `sample` and `max_calls`.
    """
    history.discard_reports(golden.name, judge.name, "gate")
    rubric = _rated_criteria(golden, criteria, max_drop, options)
    thresholds = _thresholds(rubric, min_pass_rate)
    validity = check_certificate(
        golden, judge, criteria=rubric.criteria, allow_model_labels=allow_model_labels
    )
    reading = {"columns": columns, "scores": scores, "encoding": encoding}
    question = ReleaseQuestion(
        golden,
        judge,
        rubric,
        validity.require(),
        reading,
        max_drop=max_drop,
        allow_missing=allow_missing,
        baseline=baseline,
        thresholds=thresholds,
        corrected=corrected,
    )
    given = [(_names(None, outputs)[1], outputs)]
    return _check(question, given, validity.warnings, save_baseline, options)


def rate(
    golden: GoldenSet,
    judge: Judge,
    outputs: Outputs,
    *,
    against: Outputs | None = None,
    names: tuple[str, str] | None = None,
    criteria: str | Iterable[str] | None = None,
    max_drop: float | None = None,
    allow_missing: bool = False,
    baseline: str | None = None,
    save_baseline: str | None = None,
    columns: Mapping[str, str] | None = None,
    scores: Mapping[str, str] | None = None,
    encoding: str | None = None,
    **options: Any,
) -> GateResult:
    """A release's pass rate, and whether it is better or worse than the one before.

    It never says that outputs pass. It raises CertificateError, before any call, if the judge was
    not calibrated as it is now.

    Args:
        golden: The set on which the judge was calibrated, to any grade.
        judge: The calibrated judge.
        outputs: Cases to judge, verdicts that the judge has already given, or a file of either.
        against: The same for the old release. By default it is the last one that was rated.
            People's difference needs labels from both, for which `draw` takes `against` too.
        names: What to call the old release and the new. By default, their files' names.
        criteria: Rate these alone. By default, all of the set's.
        max_drop: An alarm: be red if the rate clearly fell by more than this, such as 0.05,
            overall or in a tag.
        allow_missing: Inputs that only the earlier release has were dropped on purpose.
        baseline: Compare with the run saved under this name.
        save_baseline: Save this run in the set under this name.
        columns: Where the files have a case's fields, if the set does not remember that.
        scores: For an outside judge's table, the column that holds each criterion's scores.
        encoding: The files' encoding, if it is not UTF-8.
        **options: Those of `Judge.run`, such as `max_calls`, which caps both releases together.
    """
    history.discard_reports(golden.name, judge.name, "rate")
    rubric = _rated_criteria(golden, criteria, max_drop, options)
    if lacking := [name for name, each in rubric.criteria.items() if not each.passing]:
        raise InputError(f"{lacking[0]} has no pass line. Set pass in golden.toml.")
    if against is not None and baseline:
        raise InputError(f"Give {option('against')} or {option('baseline')}, not both.")
    certificate, warnings = require_calibrated(golden, judge.card(rubric))
    reading = {"columns": columns, "scores": scores, "encoding": encoding}
    question = ReleaseQuestion(
        golden, judge, rubric, certificate, reading, max_drop, allow_missing, baseline
    )
    old, new = names or _names(against, outputs)
    given = [(new, outputs)] if against is None else [(old, against), (new, outputs)]
    return _check(question, given, warnings, save_baseline, options)


def pass_rate(golden: GoldenSet, run: Run, criterion: str) -> PassRate:
    """A run's raw pass rate and, where one can be given, the rate that people would find.

    That takes labels drawn from these very outputs, or else a judge with the gate grade. It raises
    CertificateError unless the run's judge was calibrated as it is now.

    Args:
        golden: The set on which the judge was calibrated, to any grade.
        run: The judge's verdicts on the outputs to be measured.
        criterion: The criterion's name.
    """
    [name] = _rated_criteria(golden, criterion).criteria
    own = {key: card for key, card in run.judge.criteria.items() if key == name}
    certificate, _ = require_calibrated(golden, run.judge.model_copy(update={"criteria": own}))
    coverage.require_covered(certificate, run, [name])
    return measure(Evidence(golden, certificate, Release("", "", run), name)).rate


def assert_passes(
    golden: GoldenSet | PathLike,
    judge: Judge | PathLike,
    criterion: str,
    output: str | None = None,
    *,
    input: str | None = None,  # noqa: A002
    context: str | None = None,
    reference: str | None = None,
    messages: Any = None,
    passages: Any = None,
    allow_model_labels: bool = False,
) -> Verdict:
    """Fail unless a certified judge passes the output. An empty or unscored output fails too.

    Args:
        golden: The set that the judge is certified on, or its folder.
        judge: The judge, or its name in that set.
        criterion: What the output is judged on.
        output: The text to judge.
        input: The question or prompt that it answers.
        context: The sources that it should rest on.
        reference: A right answer to compare it with.
        messages: A conversation, in place of `input`. It may end with the reply, or leave that
            to `output`.
        passages: A list of retrieved passages, in place of `context`.
        allow_model_labels: Accept a certificate that rests on a model's labels.
    """
    __tracebackhide__ = True  # pytest then points at the caller's line.
    golden = golden if isinstance(golden, GoldenSet) else GoldenSet.open(golden)
    judge = judge if isinstance(judge, Judge) else Judge.open(judge, within=golden.path)
    texts = {"input": input, "context": context, "reference": reference, "output": output}
    parts = {"messages": messages, "passages": passages}
    case = case_with_parts({"id": "output", **texts, **parts}, "assert_passes")
    rubric = golden.rubric.only(criterion)
    certificate = check_certificate(
        golden, judge, criteria=criterion, allow_model_labels=allow_model_labels
    ).require()
    run = coverage.covered_run(golden, judge, rubric, [case], certificate, {"progress": False})
    [verdict], passing = run.verdicts, rubric[criterion].passing
    if coverage.is_empty(verdict, rubric[criterion]):
        raise AssertionError(
            f"The output is empty, or a question is unanswered. {criterion} needs a reply."
        )
    if verdict.score is None:
        raise AssertionError(f"{criterion} is unscored: {verdict.problem}")
    if verdict.score not in passing:
        raise AssertionError(_why_not_passed(verdict, passing))
    if unlike := coverage.untested(golden, certificate, verdict.criterion, run):
        raise coverage.refusal(next_steps.unlike_cases(cases=1, respect=unlike[case.id]))
    return verdict


def _check(
    question: ReleaseQuestion,
    given: Sequence[tuple[str, Outputs]],
    warnings: Sequence[str],
    save_as: str | None,
    options: Mapping[str, Any],
) -> GateResult:
    """`given` has the release with its name, after the old one if that was given too."""
    golden, judge, command = question.golden, question.judge, question.command
    new_baseline = history.baseline_path(golden, save_as) if save_as else None
    baseline = history.read_baseline(golden, question.baseline) if question.baseline else []
    releases = _judged(question, given, options)
    against, release = releases[0] if len(releases) > 1 else None, releases[-1]

    kept = history.last_results(golden, judge.name, command)
    old = [_measured(question, against, None)] if against else []
    # A command's first run learns from the other command what should be there.
    other: Command = "rate" if command == "gate" else "gate"
    expected = old or baseline or kept or history.last_results(golden, judge.name, other)
    result = _measured(question, release, None if question.allow_missing else expected)
    earlier = old or baseline or [x for x in kept if x.outputs_hash != release.outputs_hash]

    criteria, compared, warnings = {}, {}, list(warnings)
    for name, rates in result.criteria.items():
        evidence = Evidence(golden, question.certificate, release, name, against)
        before = next((each for each in earlier if name in each.criteria), None)
        if before and before.criteria[name].fingerprint == rates.fingerprint:
            compared[name], title = before, _title(question, before, result, bool(against))
            change = change_between(before, result, evidence, title, question.max_drop)
            rates = rates.model_copy(update={"change": change})
        elif before:  # Another judge's verdicts would show a change that never was.
            warnings.append(f"{name} is not compared, as another judge scored the earlier run.")
        elif baseline:
            warnings.append(
                f"{name} is not compared, as the baseline {question.baseline} lacks it."
            )
        criteria[name] = answer(question, evidence, rates, compared.get(name))
    titles = {each.change.between[0] for each in criteria.values() if each.change}
    usage = (f"{each.name}: {each.run.usage.sentence}" for each in releases)
    result = result.model_copy(
        update={
            "criteria": criteria,
            "baseline": ", ".join(sorted(titles)) or None,
            "history": history.extend([*old, result], compared),
            "warnings": warnings,
            "usage": " ".join(usage) if against else result.usage,
        }
    )

    draws = (each.reason.facts.get("draw") for each in criteria.values() if each.reason)
    if release.cases and not result.sampled and any(x and "by" in x["options"] for x in draws):
        store_run(release.run, golden.name, release.cases)  # The advised draw goes by it.
    history.keep(result, release.run, [*old, *kept], new_baseline)
    return result


def _judged(
    question: ReleaseQuestion, given: Sequence[tuple[str, Outputs]], options: Mapping[str, Any]
) -> list[Release]:
    """Every file is read before any call, and one cap on calls covers them all."""
    golden, judge, rubric = question.golden, question.judge, question.rubric

    def read(outputs: Outputs) -> list[Case] | Run:
        if isinstance(outputs, str | FilePath):
            return read_outputs(outputs, judge, rubric, golden=golden, **question.reading)
        return outputs if isinstance(outputs, Run) else listed(outputs)

    found = [read(outputs) for _, outputs in given]
    is_sample = options.get("sample") or any(isinstance(x, Run) and x.sampled_from for x in found)
    if len(found) > 1 and is_sample:
        raise InputError(f"Two releases are compared whole. Leave out {option('sample')}.")
    options = {**options, "max_calls": Budget.of(options.get("max_calls"))}
    return [
        Release(
            name,
            str(_path(source) or name),
            coverage.covered_run(golden, judge, rubric, outputs, question.certificate, options),
            None if isinstance(outputs, Run) else outputs,
        )
        for (name, source), outputs in zip(given, found, strict=True)
    ]


def _measured(
    question: ReleaseQuestion, release: Release, earlier: Sequence[GateResult] | None
) -> GateResult:
    """A release's rates, not yet compared or answered. `earlier` is as for `measure`."""
    evidence = partial(Evidence, question.golden, question.certificate, release)
    return GateResult(
        command=question.command,
        time=now(),
        set=question.golden.name,
        judge=question.judge.name,
        model=release.run.judge.model,
        release=release.name,
        file=release.file,
        outputs_hash=release.outputs_hash,
        sampled=bool(release.run.sampled_from),
        sampled_from=release.run.sampled_from,
        criteria={
            name: measure(evidence(name), earlier, question.corrected)
            for name in question.rubric.criteria
        },
        tags={case: each.tags for case, each in release.judged.items() if each.tags},
        groups=release.groups,
        inputs={case: key for case, key in release.inputs.items() if case in release.judged},
        usage=release.run.usage.sentence,
    )


def _title(question: ReleaseQuestion, old: GateResult, new: GateResult, is_given: bool) -> str:
    """What to call the release that a check is held against."""
    if question.baseline:
        return f"the baseline {question.baseline} ({old.time.date()})"
    if is_given or old.release != new.release:
        return old.release
    return f"the previous run ({old.time.date()})"


def check_arguments(max_drop: float | None, options: Iterable[str]) -> None:
    check_options(options)
    if max_drop is not None and not 0 <= max_drop < 1:
        raise InputError(f"{option('max_drop')} is a share, such as 0.05, and not {max_drop:g}.")


def _rated_criteria(
    golden: GoldenSet,
    criteria: str | Iterable[str] | None,
    max_drop: float | None = None,
    options: Iterable[str] = (),
) -> Rubric:
    """The criteria to check, once the arguments are known to make sense."""
    check_arguments(max_drop, options)
    if golden.rubric.mode.compares:
        raise InputError(
            f"{golden.name} compares pairs, which have no pass rate. Use {step('regress')}."
        )
    return golden.rubric.only(criteria)


def _thresholds(rubric: Rubric, given: float | Mapping[str, float]) -> dict[str, float]:
    named = dict(given) if isinstance(given, Mapping) else dict.fromkeys(rubric.criteria, given)
    for name, threshold in named.items():
        criterion = rubric[name]
        if not 0 < threshold <= 1:
            raise InputError(
                f"The pass rate for {criterion.name} must be above 0 and at most 1, as in 0.9, "
                f"not {threshold:g}."
            )
    if name := next((name for name in rubric.criteria if name not in named), ""):
        raise InputError(
            f"{name} has no threshold. Add {option(min_pass_rate={name: 0.9})}, or gate on the "
            f"other criteria alone with {option('criteria')}."
        )
    return named


def _path(outputs: Outputs | None) -> Path | None:
    return Path(outputs) if isinstance(outputs, str | FilePath) else None


def _names(old: Outputs | None, new: Outputs) -> tuple[str, str]:
    before, after = _path(old) or Path("old"), _path(new) or Path("new")
    return (str(before), str(after)) if before.name == after.name else (before.name, after.name)


def _why_not_passed(verdict: Verdict, passing: Sequence[str]) -> str:
    place = f" (turn {verdict.quote_turn})" if verdict.quote_turn else ""
    if verdict.quote and verdict.quote_found is False:
        place = " (not in the output)"
    lines = [
        f"{verdict.criterion} is {verdict.score}; a pass is {' or '.join(passing)}",
        *(f"unsupported: {claim.claim}" for claim in verdict.claims or () if not claim.found),
        f"quote: {verdict.quote or 'none given'}{place}",
        f"explanation: {verdict.explanation or 'none given'}",
    ]
    return "\n  ".join(lines)
