"""The command line: arguments and printing only.

Commands reach the library through the lazy `judgekit` namespace, so --help loads nothing heavy.
"""

import io
import json
import sys
import traceback
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Annotated, Any, NoReturn

import typer

from judgekit import advice
from judgekit.cli import demo, judges, pipeline, sets, workbench
from judgekit.cli.console import show
from judgekit.display import Text
from judgekit.errors import JudgekitError, NoAnswerError
from judgekit.reasons import advice_keys

app = typer.Typer(
    name="judgekit",
    help="Find out whether your LLM judge can be trusted. Start with `judgekit demo`.",
    no_args_is_help=True,
    add_completion=False,
)
_COMMANDS: dict[str, list[Callable[..., None]]] = {
    "Start": [demo.demo, sets.init, judges.agree, workbench.lab],
    "Build a golden set": [
        workbench.review,
        sets.import_file,
        sets.draw,
        sets.sheet,
        workbench.label,
        workbench.settle,
        sets.keep_labels,
    ],
    "Calibrate": [judges.run, judges.calibrate, judges.report, judges.export],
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
    as_json = "--json" in (sys.argv if arguments is None else arguments)
    # Every setting is put back afterwards, as `main` can be called from another program.
    with ExitStack() as undo, warnings.catch_warnings(), advice.in_terminal():
        warnings.showwarning = _show_warning
        # Redirected output on Windows has a narrow encoding, and users' texts may not fit it.
        if isinstance(stdout := sys.stdout, io.TextIOWrapper):
            undo.callback(stdout.reconfigure, errors=stdout.errors)
            stdout.reconfigure(errors="backslashreplace")
        try:
            command(arguments, prog_name="judgekit")
        except JudgekitError as error:
            _fail(error, as_json)
        # Left to Python, these would exit 1, which CI reads as a verdict of red.
        except MemoryError as error:
            error.__traceback__ = None  # Its frames hold what filled the memory.
            _cut_short("The memory ran out. Use a smaller file or a larger machine.", as_json)
        except Exception:
            traceback.print_exc()
            _cut_short("This is unexpected. Please report the traceback above.", as_json)


def _cut_short(message: str, as_json: bool) -> NoReturn:
    from judgekit.pipeline.next_steps import check_not_finished

    _fail(NoAnswerError(message, reason=check_not_finished(is_bad_input=False)), as_json)


def _fail(error: JudgekitError, as_json: bool) -> NoReturn:
    notes = map(Text, getattr(error, "__notes__", ()))
    show([Text(f"Error: {error}", "bad"), *notes], stderr=True)
    if as_json:
        print(json.dumps({"error": str(error), **advice_keys(error.reason)}))
    sys.exit(error.exit_code)


def _list_flags_without_a_type(command: Any) -> None:
    """Typer lists a flag as taking <bool>, though it takes nothing."""
    for parameter in command.get_params(typer.Context(command)):
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    for inner in getattr(command, "commands", {}).values():
        _list_flags_without_a_type(inner)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    show([Text(f"Warning: {message}", "warning")], stderr=True)
