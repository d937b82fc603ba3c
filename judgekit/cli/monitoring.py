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
    from judgekit.importing.outside_runs import holds_run

    if cases and verdicts:
        raise InputError("Give --cases or --verdicts, not both.")
    opened, chosen = c.open_set_and_judge(golden, judge)
    # Otherwise the file would be judged as outputs, at a cost that nobody asked for.
    if verdicts and chosen.can_be_probed and not holds_run(verdicts):
        raise InputError(f"{verdicts} is not a file that `judgekit run` saved, with its .run.json.")
    check = jk.spot_check(
        opened,
        chosen,
        cases or verdicts,
        size=size,
        again=again,
        seed=seed,
        columns=c.pairs(columns, "--map"),
        scores=c.pairs(scores, "--score"),
        encoding=encoding,
    )
    if not check.remaining:
        check.reveal()
    c.emit(check.blocks(), check.to_dict(), as_json=as_json)
    raise typer.Exit(check.exit_code if check.revealed else 0)


def lint(golden: c.SetArgument, as_json: c.JsonOption = False) -> None:
    """Find signs of misuse in a set and its judges. Exits 1 on any that is more than advice."""
    result = jk.lint(jk.GoldenSet.open(golden))
    c.emit(result.blocks(), result.to_dict(), as_json=as_json)
    raise typer.Exit(result.exit_code)
