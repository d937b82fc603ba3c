"""The command line: arguments and printing only.

Commands reach the library through the lazy `judgekit` namespace, so --help loads nothing heavy.
"""

import gc
import io
import json
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any, cast

import typer

from judgekit import advice
from judgekit.cli import agree, calibrating, demo, judges, pipeline, sets, workbench
from judgekit.cli.console import show
from judgekit.display import Text
from judgekit.errors import JudgekitError

app = typer.Typer(
    name="judgekit",
    help="Find out whether your LLM judge can be trusted. Start with `judgekit demo`.",
    no_args_is_help=True,
    add_completion=False,
)
_COMMANDS: dict[str, list[Callable[..., None]]] = {
    "Start": [demo.demo, calibrating.init, agree.agree, workbench.lab],
    "Build a golden set": [
        sets.import_file,
        sets.draw,
        sets.sheet,
        workbench.label,
        workbench.settle,
        sets.keep_labels,
    ],
    "Calibrate": [judges.run, calibrating.calibrate, calibrating.report, calibrating.export],
    "Improve": [workbench.explore, judges.compare, judges.tune],
    "Keep it honest": [
        pipeline.gate,
        pipeline.rate,
        pipeline.regress,
        pipeline.spot_check,
        pipeline.lint,
    ],
}
for panel, commands in _COMMANDS.items():
    for command in commands:
        name = command.__name__.removesuffix("_file").replace("_", "-")
        app.command(name, rich_help_panel=panel)(command)
sets.new_app.command("judge")(judges.new_judge)
app.add_typer(sets.new_app, name="new", rich_help_panel="Start")


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"judgekit {version('judgekit-workbench')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. An expected error prints its message and no traceback."""
    # Calling `app` itself would replace sys.excepthook, with one that can print an API key.
    command = typer.main.get_command(app)
    _list_flags_without_a_type(command)
    with _process_settings(), warnings.catch_warnings(), advice.in_terminal():
        warnings.showwarning = _show_warning
        try:
            command(arguments, prog_name="judgekit")
        except JudgekitError as error:
            show([Text(f"Error: {error}", "bad")], stderr=True)
            if "--json" in (sys.argv if arguments is None else arguments):
                print(json.dumps({"error": str(error)}))
            sys.exit(error.exit_code)


def _list_flags_without_a_type(command: Any) -> None:
    """Typer lists a flag as taking <bool>, though it takes nothing."""
    for parameter in command.get_params(typer.Context(command)):
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    for inner in getattr(command, "commands", {}).values():
        _list_flags_without_a_type(inner)


@contextmanager
def _process_settings() -> Iterator[None]:
    """They are put back afterwards, as `main` can be called from another program."""
    stdout = cast(io.TextIOWrapper, sys.stdout)
    thresholds, errors = gc.get_threshold(), stdout.errors
    # A large run makes millions of objects and frees none; looking for cycles costs a fifth of it.
    gc.set_threshold(1_000_000)
    # Redirected output on Windows has a narrow encoding, and users' texts may not fit it.
    stdout.reconfigure(errors="backslashreplace")
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        stdout.reconfigure(errors=errors)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    show([Text(f"Warning: {message}", "warning")], stderr=True)
