"""Commands that measure a judge against people, and report on it."""

from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import typer

import judgekit as jk
from judgekit import workspace
from judgekit.cli import console as c
from judgekit.display import Block, Heading, Text
from judgekit.errors import InputError


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR")], as_json: c.JsonOption = False
) -> None:
    """Make a workspace with the notebooks and the example sets."""
    done = f"{jk.init(folder)} is ready. Next: go there and run `judgekit lab`."
    c.emit([Text(done)], {"workspace": folder}, as_json=as_json)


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
    calibration = c.stored_calibration(golden, judge)
    _finish(calibration, notebook, as_json)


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
