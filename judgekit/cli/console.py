"""What all commands share: common arguments, and printing for people or as JSON."""

import json
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import judgekit as jk
from judgekit import advice, workspace
from judgekit.display import Block, Bullets, Code, Heading, Table, Text, printable
from judgekit.errors import InputError

if TYPE_CHECKING:
    from rich.console import RenderableType

    from judgekit.judging.runner import Plan

SetArgument = Annotated[Path, typer.Argument(metavar="SET", help="The golden set's folder.")]
JudgeArgument = Annotated[
    str, typer.Argument(metavar="JUDGE", help="A name in SET/judges/, or a judge file's path.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object instead.")]
EncodingOption = Annotated[
    str | None, typer.Option(help="The file's encoding if not UTF-8, such as cp1252.")
]
MapOption = Annotated[
    list[str] | None,
    typer.Option(
        "--map", metavar="FIELD=COLUMN", help="Where a case's field is, such as output=reply."
    ),
]
CriterionOption = Annotated[
    list[str] | None, typer.Option("--criterion", help="Only this criterion. Repeatable.")
]
RenameOption = Annotated[
    list[str] | None,
    typer.Option(metavar="VALUE=LEVEL", help="Translate a label or score; with no LEVEL, skip it."),
]
ByOption = Annotated[
    str | None, typer.Option(help="Who signs what is recorded. By default, your login name.")
]

SampleOption = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Judge only N cases, drawn at random.")
]
LimitOption = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Only the set's first N cases.")
]
SeedOption = Annotated[
    int | None, typer.Option(help="Which sample to draw. By default, the outputs decide.")
]
RepeatsOption = Annotated[
    int,
    typer.Option(min=1, metavar="N", help="Ask N times, to see if the judge agrees with itself."),
]
CacheOption = Annotated[bool, typer.Option(help="Reuse replies that were already paid for.")]
MaxCallsOption = Annotated[int | None, typer.Option(min=0, metavar="N", help="Stop after N calls.")]
DryRunOption = Annotated[
    bool, typer.Option("--dry-run", help="Show what would be sent and spent, and make no call.")
]
TextsOption = Annotated[bool, typer.Option(help="Show the cases' texts in the report.")]
TemplateOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Your own report notebook.")
]
ParameterOption = Annotated[
    list[str] | None,
    typer.Option("--param", "-p", metavar="NAME=VALUE", help="For the notebook. Repeatable."),
]

_STYLES = {"good": "bold green", "warning": "yellow", "bad": "bold red", "quiet": "dim"}


def keywords(given: dict[str, Any], *, without: Collection[str] = ()) -> dict[str, Any]:
    """A command's options, from its `locals()`, as the library's function of that name takes them.

    Each option is named after its keyword. `without` names those that are for the command alone.
    """
    readers: dict[str, Callable[[Any], object]] = {
        "columns": lambda texts: pairs(texts, "--map"),
        "where": lambda texts: pairs(texts, "--where"),
        "rename": lambda texts: pairs(texts, "--rename"),
        "scores": lambda texts: pairs(texts, "--score"),
        "levels": lambda texts: _lists(texts, "--levels", str),
        "cuts": lambda texts: _lists(texts, "--cuts", float),
        "labels": _label_columns,
        "max_drop": lambda text: share(text, "--max-drop"),
    }
    return {
        name: readers[name](value) if name in readers else value
        for name, value in given.items()
        if value is not None and name not in (*without, "as_json")
    }


def pairs(values: list[str] | None, option: str) -> dict[str, str]:
    """Read a repeatable NAME=VALUE option."""
    for value in values or []:
        if "=" not in value:
            raise InputError(f"{option} {value}: write it as NAME=VALUE.")
    return dict(value.split("=", 1) for value in values or [])


def share(text: str, option: str) -> float:
    try:
        return round(float(text.removesuffix("%")) / (100 if text.endswith("%") else 1), 9)
    except ValueError:
        raise InputError(f"{option} {text}: write it as a share, such as 0.1 or 10%.") from None


def _lists(given: str | list[str], option: str, convert: Callable[[str], object]) -> object:
    """Read one list with commas or, if the option is repeatable, a CRITERION=LIST for each."""
    if isinstance(given, list):
        if len(given) == 1 and "=" not in given[0]:
            return _lists(given[0], option, convert)
        return {name: _lists(text, option, convert) for name, text in pairs(given, option).items()}
    try:
        return [convert(part.strip()) for part in given.split(",")]
    except ValueError:
        raise InputError(f"{option} {given}: write numbers with commas between them.") from None


def _label_columns(options: list[str]) -> dict[str, str | dict[str, str]]:
    """A criterion's only column is --rater's. Of several, each is named after its column."""
    given: dict[str, list[tuple[str, str]]] = {}
    for option in options:
        [(name, column)] = pairs([option], "--label").items()
        criterion, _, rater = name.partition(":")
        given.setdefault(criterion, []).append((rater, column))
    return {
        criterion: columns[0][1]
        if len(columns) == 1 and not columns[0][0]
        else {rater or column: column for rater, column in columns}
        for criterion, columns in given.items()
    }


def open_set_and_judge(golden: Path, judge: str) -> "tuple[jk.GoldenSet, jk.Judge]":
    opened = jk.GoldenSet.open(golden)
    advice.name_subject(opened.short_path, judge)
    return opened, jk.Judge.open(judge, within=opened.path)


def stored_calibration(golden: Path, judge: str) -> "jk.Calibration":
    opened, chosen = open_set_and_judge(golden, judge)
    folder = workspace.reports(opened.name, chosen.name)
    if not (folder / "verdicts.jsonl").exists():
        raise InputError(f"{folder} holds no verdicts. Run {advice.step('certify')} first.")
    return replace(jk.Calibration.load(opened, folder), judge=chosen)


def report_template(
    kind: str, path: Path | None, values: list[str] | None, texts: bool
) -> "jk.Template":
    """A value is read as JSON if it is JSON, but 4.10 stays text where the default is text."""
    template = jk.Template(kind, path, pairs(values, "--param"), texts=texts)
    for name, value in template.parameters.items():
        with suppress(ValueError, TypeError):
            read, default = json.loads(value), template.declared[name]["default"]
            if not (isinstance(read, float) and default.startswith(("'", '"'))):
                template.parameters[name] = read
    return template


def emit(blocks: Iterable[Block], data: dict[str, Any], *, as_json: bool) -> None:
    """Print a result on standard output, for people or for programs."""
    if as_json:
        print(json.dumps(data, indent=2, allow_nan=False, default=str))
    else:
        show(blocks)


def emit_result(result: Any, *, as_json: bool) -> None:
    emit(result.blocks(), result.to_dict(), as_json=as_json)


def emit_plan(plan: "Plan", *, as_json: bool) -> None:
    emit(plan.blocks(), asdict(plan), as_json=as_json)


def show(blocks: Iterable[Block], *, stderr: bool = False) -> None:
    from rich.console import Console

    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 120
    for position, block in enumerate(blocks):
        if isinstance(block, Heading) and position:
            console.print()
        # The terminal wraps plain lines itself, so a long path stays in one piece.
        console.print(_renderable(block), soft_wrap=not isinstance(block, Table))


def _renderable(block: Block) -> "RenderableType":
    from rich import box, table, text

    match block:
        case Heading(words):
            return text.Text(printable(words), "bold underline")
        case Text(words, tone):
            return text.Text(printable(words), _STYLES.get(tone, ""))
        case Bullets(items):
            return "\n".join(f"  - {printable(item)}" for item in items)
        case Code(words):
            return printable(words)
        case Table(header, rows):
            columns = (table.Column(printable(str(name)), overflow="fold") for name in header)
            grid = table.Table(*columns, box=box.SIMPLE_HEAD)
            for row in rows:
                grid.add_row(*(printable(str(cell)) for cell in row))
            return grid
