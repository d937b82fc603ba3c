"""The command line: arguments and printing only.

Commands reach the library through the lazy `judgekit` namespace, so --help loads nothing heavy.
"""

import sys
import warnings
from collections.abc import Sequence

import typer

from judgekit.cli.console import show
from judgekit.display import Text
from judgekit.errors import JudgekitError

app = typer.Typer(
    name="judgekit",
    help="Find out whether your LLM judge can be trusted. Start with `judgekit demo`.",
    no_args_is_help=True,
    add_completion=False,
    # A traceback with local variables could print an API key.
    pretty_exceptions_enable=False,
)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. An expected error prints its message and no traceback."""
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            app(arguments, prog_name="judgekit")
        except JudgekitError as error:
            show([Text(f"Error: {error}", "bad")], stderr=True)
            sys.exit(error.exit_code)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    show([Text(f"Warning: {message}", "warning")], stderr=True)
