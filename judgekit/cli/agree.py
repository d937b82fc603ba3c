"""The command that measures agreement in a table, with no golden set."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import judgekit as jk
from judgekit.cli import console as c
from judgekit.errors import InputError


def agree(
    file: Annotated[Path, typer.Argument(help="CSV, TSV, xlsx, JSON or JSON Lines.")],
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
    rename: Annotated[
        list[str] | None,
        typer.Option(metavar="VALUE=LEVEL", help="Translate a value; with no LEVEL, skip it."),
    ] = None,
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
    try:
        points = [float(cut) for cut in cuts.split(",")] if cuts else []
    except ValueError:
        raise InputError(
            f"--cuts {cuts}: write numbers with commas between, as in 0.3,0.7."
        ) from None
    result = jk.agree(
        file,
        human=human,
        judge=judge,
        levels=levels.split(",") if levels else None,
        pass_level=pass_level,
        rename=c.pairs(rename, "--rename"),
        cuts=points,
        drawn=drawn,
        tags=tags,
        failure=failure,
        group=group,
        encoding=encoding,
        grade_on=grade_on,
        between=between,
    )
    c.emit(result.blocks(), result.to_dict(), as_json=as_json)
