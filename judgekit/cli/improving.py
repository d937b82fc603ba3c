"""Commands that compare and tune judges."""

from typing import Annotated

import typer

import judgekit as jk
from judgekit import workspace
from judgekit.advice import name_subject
from judgekit.cli import console as c
from judgekit.display import Text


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
    c.emit(result.blocks(), result.to_dict(), as_json=as_json)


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
        c.emit(outlook.blocks(), outlook.to_dict(), as_json=as_json)
        return
    c.show(outlook.blocks(), stderr=True)
    result = jk.tune(opened, chosen, jury=others, drafter=writer, name=name, max_calls=max_calls)
    name_subject(opened.short_path, result.judge.name if result.judge else judge)
    c.emit(result.blocks(), outlook.to_dict() | result.to_dict(), as_json=as_json)
    if not as_json and any(each.has_trade for each in result.criteria.values()):
        from judgekit.views.plots import save_trade

        plot = save_trade(result, workspace.reports(opened.name, chosen.name) / "trade.png")
        c.show([Text(f"Failures let through against good cases failed: {plot}")])
