"""Commands that measure a judge against people, and report on it."""

from itertools import chain
from pathlib import Path
from typing import Annotated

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
        bool, typer.Option("--probes", help="Test for length and tone bias: up to 600 more cases.")
    ] = False,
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
    seed: c.SeedOption = 0,
    repeats: c.RepeatsOption = 1,
    cache: c.CacheOption = True,
    max_calls: c.MaxCallsOption = None,
    dry_run: c.DryRunOption = False,
    as_json: c.JsonOption = False,
) -> None:
    """Run a judge against the labels, and write its report and certificate."""
    from judgekit.calibration.certifying import Certification
    from judgekit.judging.options import Options

    if not report and (template or parameters):
        raise InputError("--template and --param shape the report, so leave out --no-report.")
    opened, chosen = c.open_set_and_judge(golden, judge)
    second = jk.Judge.open(second_judge, within=opened.path) if second_judge else None
    options = Options(sample=sample, seed=seed, repeats=repeats, cache=cache, max_calls=max_calls)
    certification = Certification(opened, chosen, options, probes, second)
    if dry_run:
        c.emit_plan(certification.job.plan(), as_json=as_json)
        return
    notebook = c.report_template("calibration", template, parameters, texts) if report else None
    calibration = certification.carry_out()
    _finish(calibration, notebook, as_json)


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


def _finish(calibration: "jk.Calibration", notebook: "jk.Template | None", as_json: bool) -> None:
    """Store the verdicts, render their report if there is a notebook for it, and print."""
    from judgekit.calibration.calibration import standing_of

    page, certificate = None, calibration.certificate_file
    if notebook:
        page = jk.report(calibration, template=notebook)
    else:
        workspace.discard_report(calibration.save())
    files = {"Report": page, "Certificate": certificate}
    written = [Text(f"{name}: {path}") for name, path in files.items() if path]
    lines: list[Block] = [Heading("Files"), *written] if written else []
    data = {"report": page, "certificate": certificate} | calibration.to_dict()
    if as_json:
        standing = standing_of(calibration)
        data["may_gate"] = all(map(standing.may_gate, calibration.golden.rubric.criteria))
    c.emit(chain(calibration.blocks(), lines), data, as_json=as_json)
