"""Commands that make a golden set and bring cases, labels and scores into it."""

import getpass
from pathlib import Path
from typing import Annotated, Any

import typer

import judgekit as jk
from judgekit.advice import step
from judgekit.cli import console as c
from judgekit.display import Text, count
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
    set_path: c.SetArgument,
    columns: c.MapOption = None,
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
    rename: c.RenameOption = None,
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
    encoding: c.EncodingOption = None,
    as_json: c.JsonOption = False,
) -> None:
    """Make or extend a set from a table, another tool's export or a filled-in sheet."""
    c.emit_result(jk.import_cases(**c.keywords(locals())), as_json=as_json)


def draw(
    source: FileArgument,
    set_path: c.SetArgument,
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
    name: Annotated[
        str | None, typer.Option(help="Replaces a draw of this name from a wrong file or column.")
    ] = None,
    columns: c.MapOption = None,
    keep: KeepOption = None,
    rubric: RubricOption = None,
    mode: ModeOption = None,
    note_column: NoteColumnOption = None,
    rename: c.RenameOption = None,
    levels: LevelsOption = None,
    judge: JudgeOption = None,
    judge_prompt: JudgePromptOption = None,
    judge_model: JudgeModelOption = None,
    scores: ScoreOption = None,
    cuts: CutsOption = None,
    encoding: c.EncodingOption = None,
    as_json: c.JsonOption = False,
) -> None:
    """Choose what to label from a large file of outputs."""
    drawn = jk.draw(**c.keywords(locals()))
    lines = list(drawn.blocks())
    if drawn.cases_added:
        lines.append(Text(f"Next: label them, with {step('label', set_path)}."))
    c.emit(lines, drawn.to_dict(), as_json=as_json)


def sheet(
    set_path: c.SetArgument,
    rater: Annotated[str, typer.Option(metavar="NAME", help="Who will fill it in.")],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="By default, SET-NAME.xlsx in this folder.")
    ] = None,
    limit: c.LimitOption = None,
    as_json: c.JsonOption = False,
) -> None:
    """Write a blind labelling sheet for a rater who works in Excel."""
    golden = jk.GoldenSet.open(set_path)
    path = jk.write_sheet(golden, out or f"{golden.name}-{rater}.xlsx", rater=rater, limit=limit)
    blocks = [
        Text(f"Wrote {path} for {rater}.", "good"),
        Text(f"When it comes back, run {step('import_cases', path, set_path)}."),
    ]
    c.emit(blocks, {"sheet": str(path), "rater": rater}, as_json=as_json)


def keep_labels(
    set_path: c.SetArgument,
    criteria: c.CriterionOption = None,
    by: c.ByOption = None,
    all_wordings: Annotated[
        bool, typer.Option("--all-wordings", help="Also those from before the last edit.")
    ] = False,
    as_json: c.JsonOption = False,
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
    c.emit(blocks, {"kept": kept, "stale": stale}, as_json=as_json)


@new_app.command("set")
def new_set(
    set_path: c.SetArgument,
    mode: Annotated[
        ModeName, typer.Option(help="Judge outputs alone, in pairs or against a reference.")
    ] = "pointwise",
    owner: Annotated[str, typer.Option(metavar="NAME", help="Who answers for the set.")] = "",
    as_json: c.JsonOption = False,
) -> None:
    """Make an empty set with a commented golden.toml."""
    golden = jk.new_set(set_path, mode=mode, owner=owner)
    blocks = [
        Text(f"Made {golden.path / 'golden.toml'}. Put your own criteria in it.", "good"),
        Text(f"Then add 50 to 100 cases with {step('draw', 'FILE', set_path)}."),
    ]
    c.emit(blocks, {"set": str(golden.path)}, as_json=as_json)


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR")], as_json: c.JsonOption = False
) -> None:
    """Make a workspace with the notebooks and the example sets."""
    done = f"{jk.init(folder)} is ready. Next: go there and run `judgekit lab`."
    c.emit([Text(done)], {"workspace": folder}, as_json=as_json)
