"""The commands that make, run, calibrate and improve a judge."""

from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import judgekit as jk
from judgekit import workspace
from judgekit.advice import name_subject, step
from judgekit.cli import console as c
from judgekit.display import Block, Heading, Text
from judgekit.errors import InputError
from judgekit.judging.model_names import EMBEDDED_MODEL, EXAMPLE_MODEL


def new_judge(
    golden: c.SetArgument,
    name: Annotated[str, typer.Argument(help="The judge's name.")],
    model: Annotated[
        str, typer.Option(help=f"provider/model, such as {EXAMPLE_MODEL} or python/FILE.py:NAME.")
    ] = EMBEDDED_MODEL,
    base_url: Annotated[str | None, typer.Option(help="For a server of your own.")] = None,
    as_json: c.JsonOption = False,
) -> None:
    """Write a commented judge file."""
    opened = jk.GoldenSet.open(golden)
    judge = jk.new_judge(opened.path, name, model=model, base_url=base_url)
    then = step("certify", golden, judge.name)
    if not opened.cases:
        then = step("Judge.run", golden, judge.name, cases="FILE") + ", on a file of your outputs"
    c.emit([Text(f"Wrote {judge.path}. Next: {then}.")], {"judge": judge.path}, as_json=as_json)


def run(
    golden: c.SetArgument,
    judge: c.JudgeArgument,
    cases: Annotated[Path | None, typer.Option(help="Judge these, not the set's own.")] = None,
    out: Annotated[Path | None, typer.Option(help="Where the verdicts go.")] = None,
    columns: c.MapOption = None,
    encoding: c.EncodingOption = None,
    criteria: c.CriterionOption = None,
    sample: c.SampleOption = None,
    seed: c.SeedOption = None,
    repeats: c.RepeatsOption = 1,
    cache: c.CacheOption = True,
    max_calls: c.MaxCallsOption = None,
    dry_run: c.DryRunOption = False,
    as_json: c.JsonOption = False,
) -> None:
    """Judge cases, and write the verdicts as JSON Lines."""
    from judgekit.certificates.model_watch import warn_of_model_change
    from judgekit.judging.runner import RunOptions
    from judgekit.judging.runs import store_run

    opened, chosen = c.open_set_and_judge(golden, judge)
    rubric, judged, mapped = opened.rubric.only(criteria), opened.cases, c.pairs(columns, "--map")
    if cases:
        judged = jk.read_cases(cases, columns=mapped, encoding=encoding, golden=opened)
    options = RunOptions(
        sample=sample, seed=seed, repeats=repeats, cache=cache, max_calls=max_calls
    )
    if dry_run:
        c.emit_plan(chosen.plan(rubric, judged, **options), as_json=as_json)
        return
    if cases and not opened.columns:
        opened.remember_columns(mapped)
    result = chosen.run(rubric, judged, **options)
    warn_of_model_change(opened, result)
    whole_file = judged if cases and not (result.sampled_from or criteria) else None
    path = result.save(out) if out else store_run(result, opened.name, whole_file)
    data = {"verdicts": len(result.verdicts), "unscored": result.unscored, "path": path}
    data |= result.usage.model_dump()
    if repeats > 1:
        data["self_agreement"] = {name: result.self_agreement(name) for name in rubric.criteria}
    lines = [Text(f"Verdicts: {path}")]
    if cases and not (opened.cases or out or sample):
        draw = step("draw", cases, golden, by=chosen.name, size=100)
        lines.append(Text(f"Next: choose what to label, with {draw}."))
    c.emit(chain(result.blocks(), lines), data, as_json=as_json)


def calibrate(
    golden: c.SetArgument,
    judge: c.JudgeArgument,
    probes: Annotated[
        bool | None,
        typer.Option(
            "--probes/--no-probes",
            help="Test if padding, tone or an instruction sways it: up to 975 calls a criterion. "
            "By default, where it would otherwise earn gate. Without, it stops at trends.",
        ),
    ] = None,
    second_judge: Annotated[
        str | None, typer.Option(metavar="JUDGE", help="Of another family, for self-preference.")
    ] = None,
    report: Annotated[
        bool, typer.Option(help="Render the HTML report, which takes some seconds.")
    ] = True,
    template: c.TemplateOption = None,
    parameters: c.ParameterOption = None,
    texts: c.TextsOption = True,
    sample: c.SampleOption = None,
    seed: c.SeedOption = None,
    repeats: c.RepeatsOption = 1,
    cache: c.CacheOption = True,
    max_calls: c.MaxCallsOption = None,
    dry_run: c.DryRunOption = False,
    as_json: c.JsonOption = False,
) -> None:
    """Run a judge against the labels, and write its report and certificate."""
    if not report and (template or parameters):
        raise InputError("--template and --param shape the report, so leave out --no-report.")
    opened, chosen = c.open_set_and_judge(golden, judge)
    second = jk.Judge.open(second_judge, within=opened.path) if second_judge else None
    options: dict[str, Any] = {"sample": sample, "seed": seed, "repeats": repeats, "cache": cache}
    if dry_run:
        _show_plan(opened, chosen, options | {"probes": probes, "second": second}, as_json)
        return
    notebook = c.report_template("calibration", template, parameters, texts) if report else None
    done = jk.certify(opened, chosen, probes=probes, second=second, max_calls=max_calls, **options)
    _finish(done, notebook, as_json)


def report(
    golden: c.SetArgument,
    judge: c.JudgeArgument,
    template: c.TemplateOption = None,
    parameters: c.ParameterOption = None,
    texts: c.TextsOption = True,
    as_json: c.JsonOption = False,
) -> None:
    """Render the report again from the stored verdicts, with no model call."""
    notebook = c.report_template("calibration", template, parameters, texts)
    _finish(c.stored_calibration(golden, judge), notebook, as_json)


def export(
    golden: c.SetArgument,
    judge: c.JudgeArgument,
    out: Annotated[Path, typer.Option(help="A .csv or .xlsx file.")],
    disagreements: Annotated[
        bool, typer.Option("--disagreements", help="Only where the judge and the label differ.")
    ] = False,
    as_json: c.JsonOption = False,
) -> None:
    """Write the last calibration's verdicts, beside the labels, as a spreadsheet."""
    c.stored_calibration(golden, judge).export(out, disagreements=disagreements)
    c.emit([Text(f"Wrote {out}.")], {"path": out}, as_json=as_json)


def _show_plan(
    golden: "jk.GoldenSet", judge: "jk.Judge", options: dict[str, Any], as_json: bool
) -> None:
    from judgekit.calibration.certifying import plan_certify

    cases, probes = plan_certify(golden, judge, **options)
    plan, lines = cases + probes, []
    if probes.calls:
        when = "" if options["probes"] else ", and are made only if the judge would earn gate"
        lines.append(Text(f"Of those calls, {probes.calls:,} are for the probes{when}."))
    data = asdict(plan) | {"probe_calls": probes.calls}
    c.emit([*plan.blocks(), *lines], data, as_json=as_json)


def _finish(calibration: "jk.Calibration", notebook: "jk.Template | None", as_json: bool) -> None:
    """Store the verdicts, render their report if there is a notebook for it, and print."""
    page, certificate = None, calibration.certificate_file
    if notebook:
        page = jk.report(calibration, template=notebook)
    else:
        workspace.discard_report(calibration.save())
    files = {"Report": page, "Certificate": certificate}
    written = [Text(f"{name}: {path}") for name, path in files.items() if path]
    lines: list[Block] = [Heading("Files"), *written] if written else []
    data = {"report": page, "certificate": certificate} | calibration.to_dict() if as_json else {}
    c.emit(chain(calibration.blocks(), lines), data, as_json=as_json)


def compare(
    golden: c.SetArgument,
    judges: Annotated[
        list[str], typer.Argument(metavar="JUDGE JUDGE...", help="The first is the baseline.")
    ],
    sample: c.SampleOption = None,
    seed: c.SeedOption = None,
    cache: c.CacheOption = True,
    max_calls: Annotated[int | None, typer.Option(min=0, help="At most so many per judge.")] = None,
    as_json: c.JsonOption = False,
) -> None:
    """Put judges side by side on the same cases."""
    opened = jk.GoldenSet.open(golden)
    chosen = [jk.Judge.open(judge, within=opened.path) for judge in judges]
    result = jk.compare(opened, chosen, sample=sample, seed=seed, cache=cache, max_calls=max_calls)
    c.emit_result(result, as_json=as_json)


def tune(
    golden: c.SetArgument,
    judge: c.JudgeArgument,
    jury: Annotated[
        list[str] | None,
        typer.Option("--with", metavar="JUDGE", help="Another judge to weigh with it. Repeatable."),
    ] = None,
    drafter: Annotated[
        str | None,
        typer.Option(metavar="JUDGE", help="A chat model that drafts an addition to its guidance."),
    ] = None,
    name: Annotated[str | None, typer.Option(help="The new judge's name.")] = None,
    max_calls: c.MaxCallsOption = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only say how many labels this will need.")
    ] = False,
    as_json: c.JsonOption = False,
) -> None:
    """Fit a judge of any kind to the labels, as a new file."""
    opened, chosen = c.open_set_and_judge(golden, judge)
    others = [jk.Judge.open(each, within=opened.path) for each in jury or ()]
    writer = jk.Judge.open(drafter, within=opened.path) if drafter else None
    outlook = jk.tuning_outlook(opened, chosen)
    if dry_run:
        c.emit_result(outlook, as_json=as_json)
        return
    c.show(outlook.blocks(), stderr=True)
    result = jk.tune(opened, chosen, jury=others, drafter=writer, name=name, max_calls=max_calls)
    name_subject(opened.short_path, result.judge.name if result.judge else judge)
    c.emit(result.blocks(), outlook.to_dict() | result.to_dict(), as_json=as_json)
    if not as_json and any(each.has_trade for each in result.criteria.values()):
        from judgekit.views.plots import save_trade

        plot = save_trade(result, workspace.reports(opened.name, chosen.name) / "trade.png")
        c.show([Text(f"Failures let through against good cases failed: {plot}")])


def agree(
    source: Annotated[
        Path, typer.Argument(metavar="FILE", help="CSV, TSV, xlsx, JSON or JSON Lines.")
    ],
    human: Annotated[
        list[str], typer.Option(metavar="COL", help="People's labels. Repeat for each rater.")
    ],
    judge: Annotated[
        list[str], typer.Option(metavar="COL", help="A judge's scores. Repeat to rank judges.")
    ],
    levels: Annotated[str | None, typer.Option(metavar="a,b,c", help="Worst to best.")] = None,
    pass_level: Annotated[
        str | None,
        typer.Option("--pass", metavar="LEVEL", help="The lowest that passes; adds the true rate."),
    ] = None,
    rename: c.RenameOption = None,
    cuts: Annotated[
        str | None, typer.Option(metavar="0.5", help="Cut scores here, not at their best cut.")
    ] = None,
    drawn: Annotated[
        Literal["random", "by_verdict", "curated"],
        typer.Option(help="How the rows with a label were chosen."),
    ] = "random",
    tags: Annotated[str | None, typer.Option(metavar="COL", help="Results by tag.")] = None,
    failure: Annotated[str | None, typer.Option(metavar="COL", help="Failure types.")] = None,
    group: Annotated[str | None, typer.Option(metavar="COL", help="A shared source.")] = None,
    grade_on: Annotated[
        Literal["levels", "pass"], typer.Option(help="Grade pass against fail, or exact levels.")
    ] = "pass",
    between: Annotated[
        str | None, typer.Option(metavar="COL", help="Compare the pass rates of its two values.")
    ] = None,
    encoding: c.EncodingOption = None,
    as_json: c.JsonOption = False,
) -> None:
    """Measure agreement in a table that holds both labels and a judge's scores."""
    c.emit_result(jk.agree(**c.keywords(locals())), as_json=as_json)
