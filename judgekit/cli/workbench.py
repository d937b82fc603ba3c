"""The commands that open JupyterLab."""

import getpass
from typing import Annotated

import typer

from judgekit.cli.console import SetArgument, show
from judgekit.display import Text

JupyterArguments = Annotated[
    list[str] | None,
    typer.Argument(metavar="[-- OPTIONS]", help="For JupyterLab, such as -- --no-browser."),
]


def label(
    golden: SetArgument,
    arguments: JupyterArguments = None,
    rater: Annotated[
        str | None, typer.Option(help="Whose labels these are. By default, your login name.")
    ] = None,
) -> None:
    """Label a set in JupyterLab, starting where you left off."""
    from judgekit.views.lab import labelling_notebook, open_notebook

    rater = getpass.getuser() if rater is None else rater
    notebook = labelling_notebook(golden, rater)
    advice = "Press Shift+Enter in JupyterLab to start, and Ctrl+C here when you are done."
    show([Text(f"Labelling as {rater}. {advice}", "good")], stderr=True)
    open_notebook(notebook, arguments or ())


def lab(arguments: JupyterArguments = None) -> None:
    """Open the workspace's notebooks in JupyterLab."""
    from judgekit.views.lab import open_workspace

    open_workspace(arguments or ())
