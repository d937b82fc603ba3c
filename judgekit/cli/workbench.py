"""The commands that open JupyterLab."""

import getpass
from pathlib import Path
from typing import Annotated

import typer

import judgekit as jk
from judgekit.advice import step
from judgekit.cli.console import (
    CriterionOption,
    JudgeArgument,
    LimitOption,
    SetArgument,
    show,
    stored_calibration,
)
from judgekit.display import Text, count, some

JupyterArguments = Annotated[
    list[str] | None,
    typer.Argument(metavar="[-- OPTIONS]", help="For JupyterLab, such as -- --no-browser."),
]
ByOption = Annotated[
    str | None, typer.Option(help="Who signs what is recorded. By default, your login name.")
]


def label(
    golden: SetArgument,
    arguments: JupyterArguments = None,
    rater: Annotated[
        str | None, typer.Option(help="Whose labels these are. By default, your login name.")
    ] = None,
    criteria: CriterionOption = None,
    limit: LimitOption = None,
) -> None:
    """Label a set in JupyterLab, starting where you left off."""
    from judgekit.views.lab import labelling_notebook

    rater = getpass.getuser() if rater is None else rater
    notebook = labelling_notebook(jk.GoldenSet.open(golden), rater, criteria, limit)
    _open(notebook, f"Labelling as {rater}", arguments)


def settle(
    golden: SetArgument,
    arguments: JupyterArguments = None,
    by: ByOption = None,
    majority: Annotated[
        bool,
        typer.Option("--majority", help="Without JupyterLab: go by most of three or more raters."),
    ] = False,
) -> None:
    """Decide the cases on which raters differ, in JupyterLab."""
    opened, by = jk.GoldenSet.open(golden), by or getpass.getuser()
    if majority:
        _settle_by_majority(opened, by)
        return
    from judgekit.views.lab import settling_notebook

    _open(settling_notebook(opened, by), f"Settling as {by}", arguments)


def _settle_by_majority(golden: "jk.GoldenSet", by: str) -> None:
    settled = golden.settle_by_majority(by=by)
    blocks = [Text(f"Settled {count(len(settled), 'disagreement')} by majority.", "good")]
    standings = (each for cases in golden.consensus().values() for each in cases.items())
    if left := [case for case, standing in standings if standing.level is None]:
        path, places = golden.short_path, {case.id: n for n, case in enumerate(golden.cases, 1)}
        sheet = step("write_sheet", path, rater="NAME", limit=max(places[case] for case in left))
        blocks.append(
            Text(
                f"{count(len(left), 'disagreement')} had no majority among three or more raters: "
                f"{some(dict.fromkeys(left))}. Run {step('settle', path)}. Without JupyterLab, "
                f"have another rater fill in {sheet}, import it, and go by the majority again."
            )
        )
    if notice := golden.stale_notice():
        blocks.append(Text(notice, "warning"))
    show(blocks)


def explore(
    golden: SetArgument,
    judge: JudgeArgument,
    arguments: JupyterArguments = None,
    by: ByOption = None,
) -> None:
    """Read the cases behind the last calibration, in JupyterLab."""
    from judgekit.views.lab import exploring_notebook

    by = by or getpass.getuser()
    _open(
        exploring_notebook(stored_calibration(golden, judge), by), f"Exploring as {by}", arguments
    )


def lab(arguments: JupyterArguments = None) -> None:
    """Open the workspace's notebooks in JupyterLab."""
    from judgekit.views.lab import open_workspace

    open_workspace(arguments or ())


def _open(notebook: Path, task: str, arguments: list[str] | None) -> None:
    from judgekit.views.lab import open_notebook

    advice = "Press Shift+Enter in JupyterLab to start, and Ctrl+C here when you are done."
    show([Text(f"{task}. {advice}", "good")], stderr=True)
    open_notebook(notebook, arguments or ())
