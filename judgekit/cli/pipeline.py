"""The commands that check releases, and that keep a judge honest."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NoReturn

import typer

import judgekit as jk
from judgekit import workspace
from judgekit.cli import console as c
from judgekit.display import Text
from judgekit.errors import InputError, JudgekitError, NoAnswerError
from judgekit.files import remove

if TYPE_CHECKING:
    from judgekit.judging.runner import Plan

CasesOption = Annotated[Path | None, typer.Option(metavar="FILE", help="The outputs to judge.")]
VerdictsOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Verdicts already given, by `run` or by an outside judge."),
]
ScoreOption = Annotated[
    list[str] | None,
    typer.Option("--score", metavar="CRITERION=COLUMN", help="Where a table has the verdicts."),
]
ModelLabelsOption = Annotated[
    bool, typer.Option("--allow-model-labels", help="Accept a certificate on a model's labels.")
]
MaxDropOption = Annotated[
    str | None,
    typer.Option(metavar="X", help="Red on a fall that is clearly over this, such as 0.05."),
]
MissingOption = Annotated[
    bool, typer.Option("--allow-missing", help="Missing inputs were dropped on purpose.")
]
BaselineOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="Compare with this, not the previous run.")
]
SaveBaselineOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="Keep this run in the set as a baseline.")
]
JunitOption = Annotated[Path | None, typer.Option(metavar="FILE", help="Write JUnit XML.")]
MarkdownOption = Annotated[Path | None, typer.Option(metavar="FILE", help="Write Markdown.")]
ReportOption = Annotated[bool, typer.Option("--report", help="Render an HTML report too.")]

# The options that are not handed on as keywords.
_SUBJECT = {"golden", "judge", "cases", "verdicts"}
_PUBLISHING = {"junit", "markdown", "report", "template", "parameters", "texts"}


def gate(
    golden: c.SetArgument,
    judge: c.JudgeArgument,
    cases: CasesOption = None,
    min_pass_rate: Annotated[
        list[str] | None,
        typer.Option(metavar="X", help="The threshold, such as 0.9. Repeat it as name=X."),
    ] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Only verify the certificate, with no call or key.")
    ] = False,
    corrected: Annotated[
        bool, typer.Option("--corrected", help="Go by the corrected rate alone.")
    ] = False,
    raw: Annotated[bool, typer.Option("--raw", help="Go by the judge's own rate alone.")] = False,
    max_drop: MaxDropOption = None,
    criteria: c.CriterionOption = None,
    allow_model_labels: ModelLabelsOption = False,
    allow_missing: MissingOption = False,
    verdicts: VerdictsOption = None,
    scores: ScoreOption = None,
    columns: c.MapOption = None,
    encoding: c.EncodingOption = None,
    baseline: BaselineOption = None,
    save_baseline: SaveBaselineOption = None,
    junit: JunitOption = None,
    markdown: MarkdownOption = None,
    report: ReportOption = False,
    template: c.TemplateOption = None,
    parameters: c.ParameterOption = None,
    texts: c.TextsOption = True,
    sample: c.SampleOption = None,
    seed: c.SeedOption = None,
    cache: c.CacheOption = True,
    max_calls: c.MaxCallsOption = None,
    dry_run: c.DryRunOption = False,
    as_json: c.JsonOption = False,
) -> None:
    """Judge new outputs with a certified judge. Exits 1 if red, and 3 if it cannot tell."""
    given = dict(locals())
    files = _CiFiles(None, None) if dry_run else _CiFiles(junit, markdown)
    with files.kept_true():
        if not (check or dry_run):
            _discard_reports(golden, judge, "gate")
        opened, chosen = c.open_set_and_judge(golden, judge)
        if check:
            asked = cases, verdicts, min_pass_rate, corrected, raw, max_drop, baseline
            if any(asked) or save_baseline:
                raise InputError(
                    "--check verifies the certificate and judges nothing. Leave it out to gate "
                    "outputs, which verifies the certificate too, or give it no outputs, "
                    "threshold or baseline."
                )
            validity = jk.check_certificate(
                opened, chosen, criteria=criteria, allow_model_labels=allow_model_labels
            )
            files.write(validity)
            c.emit_result(validity, as_json=as_json)
            raise typer.Exit(0 if validity.valid else 3)
        if corrected and raw:
            raise InputError("Give --corrected or --raw, not both. With neither, both rates count.")
        options = c.keywords(given, without={*_SUBJECT, *_PUBLISHING, "check", "raw", "dry_run"})
        options["min_pass_rate"] = _thresholds(min_pass_rate, opened.rubric.only(criteria).criteria)
        options["corrected"] = corrected if corrected or raw else None
        outputs = _source(chosen, cases, verdicts)
        if dry_run:
            c.emit_plan(_plan(opened, chosen, outputs, options), as_json=as_json)
            return
        notebook = _notebook(report, template, parameters, texts)
        _publish(opened, jk.gate(opened, chosen, outputs, **options), files, notebook, as_json)


def rate(
    golden: c.SetArgument,
    judge: c.JudgeArgument,
    cases: CasesOption = None,
    verdicts: VerdictsOption = None,
    against: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The old release's outputs or verdicts.")
    ] = None,
    max_drop: MaxDropOption = None,
    criteria: c.CriterionOption = None,
    allow_missing: MissingOption = False,
    scores: ScoreOption = None,
    columns: c.MapOption = None,
    encoding: c.EncodingOption = None,
    baseline: BaselineOption = None,
    save_baseline: SaveBaselineOption = None,
    junit: JunitOption = None,
    markdown: MarkdownOption = None,
    report: ReportOption = False,
    template: c.TemplateOption = None,
    parameters: c.ParameterOption = None,
    texts: c.TextsOption = True,
    sample: c.SampleOption = None,
    seed: c.SeedOption = None,
    cache: c.CacheOption = True,
    max_calls: c.MaxCallsOption = None,
    as_json: c.JsonOption = False,
) -> None:
    """Ask whether a release is better or worse. With --max-drop, exits 1 on a clear fall."""
    given, files = dict(locals()), _CiFiles(junit, markdown)
    with files.kept_true():
        _discard_reports(golden, judge, "rate")
        opened, chosen = c.open_set_and_judge(golden, judge)
        outputs = _source(chosen, cases, verdicts)
        if verdicts and against:
            _require_verdicts(chosen, against)
        notebook = _notebook(report, template, parameters, texts)
        options = c.keywords(given, without=_SUBJECT | _PUBLISHING)
        _publish(opened, jk.rate(opened, chosen, outputs, **options), files, notebook, as_json)


def regress(
    golden: c.SetArgument,
    judge: c.JudgeArgument,
    old: Annotated[Path, typer.Argument(help="The outputs before the change.")],
    new: Annotated[Path, typer.Argument(help="The outputs after it, on the same inputs.")],
    max_drop: Annotated[
        str,
        typer.Option(metavar="X", help="The largest fall in wins minus losses that is allowed."),
    ] = "0.1",
    criteria: c.CriterionOption = None,
    allow_model_labels: ModelLabelsOption = False,
    allow_missing: MissingOption = False,
    columns: c.MapOption = None,
    encoding: c.EncodingOption = None,
    sample: c.SampleOption = None,
    seed: c.SeedOption = None,
    cache: c.CacheOption = True,
    max_calls: c.MaxCallsOption = None,
    as_json: c.JsonOption = False,
) -> None:
    """Judge new outputs against old ones, in pairs. Exits 1 if red, and 3 if it cannot tell."""
    options = c.keywords(locals(), without={*_SUBJECT, "old", "new", "encoding"})
    opened, chosen = c.open_set_and_judge(golden, judge)
    read = partial(
        jk.read_cases, columns=options.pop("columns", None), encoding=encoding, golden=opened
    )
    result = jk.regress(opened, chosen, read(old), read(new), **options)
    c.emit_result(result, as_json=as_json)
    raise typer.Exit(result.exit_code)


def spot_check(
    golden: c.SetArgument,
    judge: c.JudgeArgument,
    size: Annotated[int | None, typer.Option(help="How many cases: 20, or 10 and up.")] = None,
    again: Annotated[bool, typer.Option("--again", help="The week's second sample.")] = False,
    cases: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw from these, not the last gate run.")
    ] = None,
    verdicts: VerdictsOption = None,
    scores: ScoreOption = None,
    columns: c.MapOption = None,
    encoding: c.EncodingOption = None,
    seed: Annotated[int | None, typer.Option(help="Draws the same sample again.")] = None,
    as_json: c.JsonOption = False,
) -> None:
    """Draw the week's blind sample or, once it is labelled, report on it."""
    options = c.keywords(locals(), without=_SUBJECT)
    opened, chosen = c.open_set_and_judge(golden, judge)
    outputs = _source(chosen, cases, verdicts) if cases or verdicts else None
    check = jk.spot_check(opened, chosen, outputs, **options)
    if not check.remaining:
        check.reveal()
    c.emit_result(check, as_json=as_json)
    raise typer.Exit(check.exit_code if check.revealed else 0)


def lint(golden: c.SetArgument, as_json: c.JsonOption = False) -> None:
    """Find signs of misuse in a set and its judges. Exits 1 on any that is more than advice."""
    result = jk.lint(jk.GoldenSet.open(golden))
    c.emit_result(result, as_json=as_json)
    raise typer.Exit(result.exit_code)


@dataclass(frozen=True)
class _CiFiles:
    junit: Path | None
    markdown: Path | None

    def write(self, outcome: "jk.GateResult | jk.Validity | JudgekitError") -> None:
        if self.junit:
            jk.write_junit(outcome, self.junit)
        if self.markdown:
            jk.write_markdown(outcome, self.markdown)

    @contextmanager
    def kept_true(self) -> Iterator[None]:
        """However the block ends, the files tell of this run and not of an earlier one."""
        remove(*filter(None, (self.junit, self.markdown)))
        try:
            yield
        except typer.Exit:
            raise
        except Exception as error:
            self.write(error if isinstance(error, JudgekitError) else NoAnswerError(""))
            raise


def _publish(
    golden: "jk.GoldenSet",
    result: "jk.GateResult",
    files: _CiFiles,
    notebook: "jk.Template | None",
    as_json: bool,
) -> NoReturn:
    files.write(result)
    page = jk.gate_report(golden, result, template=notebook) if notebook else None
    blocks = [*result.blocks(), *([Text(f"Report: {page}")] if page else [])]
    c.emit(blocks, result.to_dict() | {"report": page}, as_json=as_json)
    raise typer.Exit(result.exit_code)


def _discard_reports(golden: Path, judge: str, command: Literal["gate", "rate"]) -> None:
    """Goes by the names alone, since the set or the judge may be what cannot be opened."""
    from judgekit.pipeline.history import discard_reports

    set_name = workspace.locate(golden).resolve().name
    discard_reports(set_name, Path(judge).name.removesuffix(".toml"), command)


def _notebook(
    report: bool, template: Path | None, parameters: list[str] | None, texts: bool
) -> "jk.Template | None":
    wanted = report or template or parameters
    return c.report_template("gate", template, parameters, texts) if wanted else None


def _source(judge: "jk.Judge", cases: Path | None, verdicts: Path | None) -> Path:
    source = cases or verdicts
    if source is None or (cases and verdicts):
        raise InputError("Give the outputs with either --cases FILE or --verdicts FILE.")
    if verdicts:
        _require_verdicts(judge, verdicts)
    return source


def _require_verdicts(judge: "jk.Judge", file: Path) -> None:
    """Any other file would be judged as outputs, at a cost that nobody asked for."""
    from judgekit.importing.scores import holds_run

    if judge.can_be_probed and not holds_run(file):
        raise InputError(f"{file} is not a file that `judgekit run` saved, with its .run.json.")


def _plan(golden: "jk.GoldenSet", judge: "jk.Judge", file: Path, options: dict[str, Any]) -> "Plan":
    from judgekit.importing.scores import read_outputs
    from judgekit.judging.runner import Plan

    def only(*names: str) -> dict[str, Any]:
        return {name: options[name] for name in names if name in options}

    rubric = golden.rubric.only(options.get("criteria"))
    found = read_outputs(
        file, judge, rubric, golden=golden, **only("columns", "scores", "encoding")
    )
    if isinstance(found, jk.Run):
        return Plan()
    return judge.plan(rubric, found, **only("sample", "seed", "cache"))


def _thresholds(values: list[str] | None, criteria: Iterable[str]) -> dict[str, float]:
    if not values:
        raise InputError("Set --min-pass-rate, such as 0.9: a test that cannot fail is no test.")
    thresholds: dict[str, float] = {}
    for value in sorted(values, key=lambda value: "=" in value):
        name, _, share = value.rpartition("=")
        thresholds |= dict.fromkeys([name] if name else criteria, c.share(share, "--min-pass-rate"))
    return thresholds
