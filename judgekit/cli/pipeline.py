"""Commands that keep a judge honest once it is in use."""

from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import judgekit as jk
from judgekit import workspace
from judgekit.cli import console as c
from judgekit.cli.monitoring import ScoreOption, VerdictsOption, _outputs
from judgekit.cli.monitoring import lint as lint
from judgekit.cli.monitoring import spot_check as spot_check
from judgekit.display import Text, count
from judgekit.errors import InputError, JudgekitError
from judgekit.files import remove

CasesOption = Annotated[Path | None, typer.Option(metavar="FILE", help="The outputs to judge.")]
ModelLabelsOption = Annotated[
    bool, typer.Option("--allow-model-labels", help="Accept a certificate on a model's labels.")
]


def gate(
    golden: c.SetArgument,
    judge: c.JudgeArgument,
    cases: CasesOption = None,
    min_pass_rate: Annotated[
        list[str] | None,
        typer.Option(metavar="X", help="Red below this, such as 0.9. Repeat it as name=X."),
    ] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Only verify the certificate, with no call or key.")
    ] = False,
    corrected: Annotated[
        bool, typer.Option("--corrected", help="Gate on the rate corrected for the judge's errors.")
    ] = False,
    criteria: c.CriterionOption = None,
    allow_model_labels: ModelLabelsOption = False,
    verdicts: VerdictsOption = None,
    scores: ScoreOption = None,
    columns: c.MapOption = None,
    encoding: c.EncodingOption = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="NAME", help="Compare with this, not the previous run.")
    ] = None,
    save_baseline: Annotated[
        str | None, typer.Option(metavar="NAME", help="Keep this run in the set as a baseline.")
    ] = None,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write JUnit XML.")] = None,
    markdown: Annotated[Path | None, typer.Option(metavar="FILE", help="Write Markdown.")] = None,
    report: Annotated[bool, typer.Option("--report", help="Render an HTML report too.")] = False,
    template: c.TemplateOption = None,
    parameters: c.ParameterOption = None,
    texts: c.TextsOption = True,
    sample: c.SampleOption = None,
    seed: c.SeedOption = 0,
    cache: c.CacheOption = True,
    max_calls: c.MaxCallsOption = None,
    dry_run: c.DryRunOption = False,
    as_json: c.JsonOption = False,
) -> None:
    """Judge new outputs with a certified judge. Exits 1 if red, and 3 if it cannot tell."""

    def publish(outcome: "jk.GateResult | jk.Validity | JudgekitError") -> None:
        for path, write in ((junit, jk.write_junit), (markdown, jk.write_markdown)):
            if path:
                write(outcome, path)

    try:
        if not dry_run:
            remove(*filter(None, (junit, markdown)))  # An earlier run's must not pass for these.
        if not (check or dry_run):
            _discard_reports(golden, judge)
        opened, chosen = c.open_set_and_judge(golden, judge)
        if check:
            if any((cases, verdicts, min_pass_rate, corrected, baseline, save_baseline)):
                raise InputError(
                    "--check verifies the certificate and judges nothing. Leave it out to gate "
                    "outputs, which verifies the certificate too, or give it no outputs, "
                    "threshold or baseline."
                )
            validity = jk.check_certificate(
                opened, chosen, criteria=criteria, allow_model_labels=allow_model_labels
            )
            publish(validity)
            c.emit(validity.blocks(), validity.to_dict(), as_json=as_json)
            raise typer.Exit(0 if validity.valid else 3)
        rubric = opened.rubric.only(criteria)
        thresholds = _thresholds(min_pass_rate, rubric.criteria)
        outputs = _outputs(opened, chosen, rubric, cases, verdicts, scores, columns, encoding)
        if outputs is None:
            raise InputError("Give the outputs with --cases FILE, or --verdicts FILE, or --check.")
        if dry_run:
            if isinstance(outputs, jk.Run):
                _plan_nothing(outputs, as_json)
            else:
                plan = chosen.plan(rubric, outputs, sample=sample, seed=seed, cache=cache)
                c.emit_plan(plan, as_json=as_json)
            return
        wanted = report or template or parameters
        notebook = c.report_template("gate", template, parameters, texts) if wanted else None
        result = jk.gate(
            opened,
            chosen,
            outputs,
            min_pass_rate=thresholds,
            criteria=criteria,
            corrected=corrected,
            allow_model_labels=allow_model_labels,
            baseline=baseline,
            save_baseline=save_baseline,
            sample=sample,
            seed=seed,
            cache=cache,
            max_calls=max_calls,
        )
    except JudgekitError as error:
        publish(error)
        raise
    publish(result)
    page = jk.gate_report(opened, result, template=notebook) if notebook else None
    blocks = [*result.blocks(), *([Text(f"Report: {page}")] if page else [])]
    c.emit(blocks, result.to_dict() | {"report": page}, as_json=as_json)
    raise typer.Exit(result.exit_code)


def rate(
    golden: c.SetArgument,
    judge: c.JudgeArgument,
    cases: CasesOption = None,
    verdicts: VerdictsOption = None,
    against: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The old release's outputs or verdicts.")
    ] = None,
    criteria: c.CriterionOption = None,
    scores: ScoreOption = None,
    columns: c.MapOption = None,
    encoding: c.EncodingOption = None,
    sample: c.SampleOption = None,
    seed: c.SeedOption = 0,
    cache: c.CacheOption = True,
    max_calls: c.MaxCallsOption = None,
    as_json: c.JsonOption = False,
) -> None:
    """Follow the pass rate, or ask whether a new release is better. It is never red."""
    from judgekit.importing.outside_runs import holds_run

    outputs = cases or verdicts
    if outputs is None or (cases and verdicts):
        raise InputError("Give the outputs with either --cases FILE or --verdicts FILE.")
    opened, chosen = c.open_set_and_judge(golden, judge)
    # Otherwise the file would be judged as outputs, at a cost that nobody asked for.
    for file in filter(None, (verdicts, against) if verdicts and chosen.kind.can_be_called else ()):
        if not holds_run(file):
            raise InputError(f"{file} is not a file that `judgekit run` saved, with its .run.json.")
    result = jk.rate(
        opened,
        chosen,
        outputs,
        against=against,
        criteria=criteria,
        columns=c.pairs(columns, "--map"),
        scores=c.pairs(scores, "--score"),
        encoding=encoding,
        sample=sample,
        seed=seed,
        cache=cache,
        max_calls=max_calls,
    )
    c.emit(result.blocks(), result.to_dict(), as_json=as_json)


def regress(
    golden: c.SetArgument,
    judge: c.JudgeArgument,
    old: Annotated[Path, typer.Argument(help="The outputs before the change.")],
    new: Annotated[Path, typer.Argument(help="The outputs after it, on the same inputs.")],
    criteria: c.CriterionOption = None,
    allow_model_labels: ModelLabelsOption = False,
    columns: c.MapOption = None,
    encoding: c.EncodingOption = None,
    sample: c.SampleOption = None,
    seed: c.SeedOption = 0,
    cache: c.CacheOption = True,
    max_calls: c.MaxCallsOption = None,
    as_json: c.JsonOption = False,
) -> None:
    """Judge new outputs against old ones, in pairs. Exits 1 if the new are worse."""
    opened, chosen = c.open_set_and_judge(golden, judge)
    result = jk.regress(
        opened,
        chosen,
        c.read_cases(old, opened, columns, encoding),
        c.read_cases(new, opened, columns, encoding),
        criteria=criteria,
        allow_model_labels=allow_model_labels,
        sample=sample,
        seed=seed,
        cache=cache,
        max_calls=max_calls,
    )
    c.emit(result.blocks(), result.to_dict(), as_json=as_json)
    raise typer.Exit(result.exit_code)


def _discard_reports(golden: Path, judge: str) -> None:
    """Goes by the names alone, since the set or the judge may be what cannot be opened."""
    from judgekit.pipeline.baselines import discard_reports

    discard_reports(workspace.locate(golden).resolve().name, Path(judge).name.removesuffix(".toml"))


def _plan_nothing(run: "jk.Run", as_json: bool) -> None:
    from judgekit.judging.plans import Plan

    told = Text(
        f"The file holds {count(len(run.verdicts), 'verdict')}, so there is no call to make."
    )
    c.emit([told], asdict(Plan.without_calls()), as_json=as_json)


def _thresholds(values: list[str] | None, criteria: Iterable[str]) -> dict[str, float]:
    if not values:
        raise InputError("Set --min-pass-rate, such as 0.9: a test that cannot fail is no test.")
    thresholds: dict[str, float] = {}
    for value in sorted(values, key=lambda value: "=" in value):
        name, _, rate = value.rpartition("=")
        try:
            share = float(rate.removesuffix("%")) / (100 if rate.endswith("%") else 1)
        except ValueError:
            raise InputError(f"--min-pass-rate {value}: write it as 0.9, or name=0.9.") from None
        thresholds |= dict.fromkeys([name] if name else criteria, round(share, 9))
    return thresholds
