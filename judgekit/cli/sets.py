"""Commands that make a golden set and bring cases, labels and scores into it."""

import getpass
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

import judgekit as jk
from judgekit.advice import step
from judgekit.cli.console import (
    CriterionOption,
    EncodingOption,
    JsonOption,
    LimitOption,
    MapOption,
    SetArgument,
    emit,
    pairs,
)
from judgekit.display import Text, count
from judgekit.errors import InputError
from judgekit.modes import ModeName

new_app = typer.Typer(help="Start a set or a judge from a commented file.", no_args_is_help=True)


def _option(panel: str, name: str, metavar: str | None, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel=panel)


_LABELS, _NEW_SET, _JUDGE = "People's labels", "For a new set", "A judge that runs in another tool"

FileArgument = Annotated[
    Path,
    typer.Argument(
        metavar="FILE",
        dir_okay=False,
        help="CSV, TSV, xlsx, JSON or JSON Lines, or what promptfoo, Inspect, DeepEval or "
        "Label Studio exports.",
    ),
]
RubricOption = Annotated[
    Path | None, _option(_NEW_SET, "--rubric", "FILE", "A golden.toml to start from.")
]
ModeOption = Annotated[
    ModeName | None,
    _option(_NEW_SET, "--mode", None, "By default, pairwise if there is an output_b."),
]
OwnerOption = Annotated[str, _option(_NEW_SET, "--owner", "NAME", "Who answers for the set.")]
KeepOption = Annotated[
    list[str] | None,
    typer.Option(metavar="COLUMN", help="Store another column with the cases. Repeatable."),
]
NoteColumnOption = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="Explains each label or score.")
]
RenameOption = Annotated[
    list[str] | None,
    typer.Option(metavar="VALUE=LEVEL", help="Translate a label or score; with no LEVEL, skip."),
]
LevelsOption = Annotated[
    list[str] | None,
    _option(_NEW_SET, "--levels", "A,B,C", "Worst to best; or CRITERION=A,B,C for each."),
]
JudgeOption = Annotated[
    str | None, _option(_JUDGE, "--judge", "NAME", "Keep the file's verdicts as this judge's.")
]
JudgePromptOption = Annotated[
    Path | None, _option(_JUDGE, "--judge-prompt", "FILE", "The prompt that it is given.")
]
JudgeModelOption = Annotated[
    str | None, _option(_JUDGE, "--judge-model", "MODEL", "If the file does not record it.")
]
ScoreOption = Annotated[
    list[str] | None,
    _option(_JUDGE, "--score", "CRITERION=COLUMN", "Its column, or an export's metric."),
]
CutsOption = Annotated[
    list[str] | None,
    _option(_JUDGE, "--cuts", "X,Y", "Where each better level starts; or CRITERION=X,Y."),
]


def import_file(
    source: FileArgument,
    set_path: SetArgument,
    columns: MapOption = None,
    keep: KeepOption = None,
    where: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN=VALUE", help="Only such rows. Repeatable.")
    ] = None,
    labels: Annotated[
        list[str] | None,
        _option(
            _LABELS,
            "--label",
            "CRITERION=COLUMN",
            "A column of labels. Repeat it for each rater's column; CRITERION:RATER names them.",
        ),
    ] = None,
    rater: Annotated[str | None, _option(_LABELS, "--rater", "NAME", "Whose they are.")] = None,
    rater_column: Annotated[
        str | None, _option(_LABELS, "--rater-column", "COLUMN", "Names each row's rater.")
    ] = None,
    note_column: NoteColumnOption = None,
    rename: RenameOption = None,
    model_labelled: Annotated[
        bool, _option(_LABELS, "--model-labelled", None, "A model gave them, not people.")
    ] = False,
    levels: LevelsOption = None,
    rubric: RubricOption = None,
    mode: ModeOption = None,
    owner: OwnerOption = "",
    judge: JudgeOption = None,
    judge_prompt: JudgePromptOption = None,
    judge_model: JudgeModelOption = None,
    scores: ScoreOption = None,
    cuts: CutsOption = None,
    encoding: EncodingOption = None,
    as_json: JsonOption = False,
) -> None:
    """Make or extend a set from a table, another tool's export or a filled-in sheet."""
    imported = jk.import_cases(**_as_arguments(locals()))
    emit(imported.blocks(), imported.to_dict(), as_json=as_json)


def draw(
    source: FileArgument,
    set_path: SetArgument,
    size: Annotated[int, typer.Option(help="How many cases in all. 50 to 100 is usual.")] = 80,
    by: Annotated[
        str | None,
        typer.Option(metavar="JUDGE|COLUMN", help="A judge run on this file, or a rough score."),
    ] = None,
    against: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="The old release: draws --size inputs with both answers."
        ),
    ] = None,
    seed: Annotated[
        int, typer.Option(help="The same seed adds nothing; another adds --size more.")
    ] = 0,
    columns: MapOption = None,
    keep: KeepOption = None,
    rubric: RubricOption = None,
    mode: ModeOption = None,
    note_column: NoteColumnOption = None,
    rename: RenameOption = None,
    levels: LevelsOption = None,
    judge: JudgeOption = None,
    judge_prompt: JudgePromptOption = None,
    judge_model: JudgeModelOption = None,
    scores: ScoreOption = None,
    cuts: CutsOption = None,
    encoding: EncodingOption = None,
    as_json: JsonOption = False,
) -> None:
    """Choose what to label from a large file of outputs."""
    drawn = jk.draw(**_as_arguments(locals()))
    lines = list(drawn.blocks())
    if drawn.cases_added:
        lines.append(Text(f"Next: label them, with {step('label', set_path)}."))
    emit(lines, drawn.to_dict(), as_json=as_json)


def sheet(
    set_path: SetArgument,
    rater: Annotated[str, typer.Option(metavar="NAME", help="Who will fill it in.")],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="By default, SET-NAME.xlsx in this folder.")
    ] = None,
    limit: LimitOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write a blind labelling sheet for a rater who works in Excel."""
    golden = jk.GoldenSet.open(set_path)
    path = jk.write_sheet(golden, out or f"{golden.name}-{rater}.xlsx", rater=rater, limit=limit)
    blocks = [
        Text(f"Wrote {path} for {rater}.", "good"),
        Text(f"When it comes back, run {step('import_cases', path, set_path)}."),
    ]
    emit(blocks, {"sheet": str(path), "rater": rater}, as_json=as_json)


def keep_labels(
    set_path: SetArgument,
    criteria: CriterionOption = None,
    by: Annotated[
        str | None, typer.Option(metavar="NAME", help="Who says so. By default, your login name.")
    ] = None,
    all_wordings: Annotated[
        bool, typer.Option("--all-wordings", help="Also those from before the last edit.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Keep the labels after an edit of a criterion that only corrected a typo."""
    golden = jk.GoldenSet.open(set_path)
    kept = golden.keep_labels(criteria, by=by or getpass.getuser(), all_wordings=all_wordings)
    blocks = [Text(f"Kept {count(kept, 'label')}. Commit the set, and calibrate again.", "good")]
    if not kept:
        blocks = [Text("Nothing changed: no label is stale from a criterion's last edit.")]
    stale = sum(len(golden.label_log(rater).stale) for rater in golden.raters())
    if stale:
        advice = "If earlier wordings meant the same too, add --all-wordings."
        blocks.append(Text(f"Still stale: {count(stale, 'label')}. {advice}"))
    emit(blocks, {"kept": kept, "stale": stale}, as_json=as_json)


@new_app.command("set")
def new_set(
    set_path: SetArgument,
    mode: Annotated[
        ModeName, typer.Option(help="Judge outputs alone, in pairs or against a reference.")
    ] = "pointwise",
    owner: Annotated[str, typer.Option(metavar="NAME", help="Who answers for the set.")] = "",
    as_json: JsonOption = False,
) -> None:
    """Make an empty set with a commented golden.toml."""
    golden = jk.new_set(set_path, mode=mode, owner=owner)
    blocks = [
        Text(f"Made {golden.path / 'golden.toml'}. Put your own criteria in it.", "good"),
        Text(f"Then add 50 to 100 cases with {step('draw', 'FILE', set_path)}."),
    ]
    emit(blocks, {"set": str(golden.path)}, as_json=as_json)


def _as_arguments(options: dict[str, Any]) -> dict[str, Any]:
    """The given options of `import` or `draw`, as the function of that name takes them."""
    readers: dict[str, Callable[[list[str]], object]] = {
        "columns": lambda texts: pairs(texts, "--map"),
        "where": lambda texts: pairs(texts, "--where"),
        "rename": lambda texts: pairs(texts, "--rename"),
        "scores": lambda texts: pairs(texts, "--score"),
        "levels": lambda texts: _lists(texts, "--levels", str),
        "cuts": lambda texts: _lists(texts, "--cuts", float),
        "labels": _label_columns,
    }
    return {
        name: readers[name](value) if name in readers else value
        for name, value in options.items()
        if value is not None and name != "as_json"
    }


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


def _lists(options: list[str], name: str, convert: Callable[[str], object]) -> object:
    """Read one list for all criteria, or a CRITERION=LIST for each."""

    def split(text: str) -> list[object]:
        try:
            return [convert(part.strip()) for part in text.split(",")]
        except ValueError:
            raise InputError(f"{name} {text}: write numbers with commas between them.") from None

    if len(options) == 1 and "=" not in options[0]:
        return split(options[0])
    return {criterion: split(text) for criterion, text in pairs(options, name).items()}


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR")], as_json: JsonOption = False
) -> None:
    """Make a workspace with the notebooks and the example sets."""
    done = f"{jk.init(folder)} is ready. Next: go there and run `judgekit lab`."
    emit([Text(done)], {"workspace": folder}, as_json=as_json)
