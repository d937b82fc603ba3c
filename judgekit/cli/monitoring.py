"""Commands that watch a judge and its set once they are in use."""

from pathlib import Path
from typing import Annotated

import typer

import judgekit as jk
from judgekit.cli import console as c
from judgekit.errors import InputError

VerdictsOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Verdicts already given, by `run` or by an outside judge."),
]
ScoreOption = Annotated[
    list[str] | None,
    typer.Option("--score", metavar="CRITERION=COLUMN", help="Where a table has the verdicts."),
]


def spot_check(
    golden: c.SetArgument,
    judge: c.JudgeArgument,
    size: Annotated[int, typer.Option(help="How many cases, 10 or more.")] = 20,
    again: Annotated[bool, typer.Option("--again", help="Draw a second sample this week.")] = False,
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
    opened, chosen = c.open_set_and_judge(golden, judge)
    outputs = _outputs(opened, chosen, opened.rubric, cases, verdicts, scores, columns, encoding)
    check = jk.spot_check(opened, chosen, outputs, size=size, again=again, seed=seed)
    status = {"sample": check.sample.path, "remaining": check.remaining}
    if check.remaining and not check.revealed:
        c.emit(check.blocks(), status, as_json=as_json)
        return
    revealed = check.reveal()
    c.emit(revealed.blocks(), status | revealed.to_dict(), as_json=as_json)
    raise typer.Exit(revealed.exit_code)


def lint(golden: c.SetArgument, as_json: c.JsonOption = False) -> None:
    """Find signs of misuse in a set and its judges. Exits 1 on any that is more than advice."""
    result = jk.lint(jk.GoldenSet.open(golden))
    c.emit(result.blocks(), result.to_dict(), as_json=as_json)
    raise typer.Exit(result.exit_code)


def _outputs(
    golden: "jk.GoldenSet",
    judge: "jk.Judge",
    rubric: "jk.Rubric",
    cases: Path | None,
    verdicts: Path | None,
    scores: list[str] | None,
    columns: list[str] | None,
    encoding: str | None,
) -> "list[jk.Case] | jk.Run | None":
    if cases and verdicts:
        raise InputError("Give --cases or --verdicts, not both.")
    if verdicts:
        mapping, by_criterion = c.pairs(columns, "--map"), c.pairs(scores, "--score")
        return jk.read_verdicts(
            verdicts,
            judge,
            rubric,
            columns=mapping,
            scores=by_criterion,
            encoding=encoding,
            golden=golden,
        )
    return c.read_cases(cases, golden, columns, encoding) if cases else None
