"""Making or extending a golden set from a table or another tool's export."""

from collections.abc import Collection, Mapping, Sequence
from typing import TypeVar

from judgekit.advice import option
from judgekit.cases import Case, as_text
from judgekit.display import count, some
from judgekit.errors import InputError, choices
from judgekit.files import PathLike
from judgekit.golden.columns import Columns
from judgekit.golden.golden_set import GoldenSet
from judgekit.importing.case_rows import CaseRows
from judgekit.importing.drafts import Draft, choose_mode, is_set, set_folder
from judgekit.importing.exports import Contents
from judgekit.importing.label_rows import (
    LabelColumns,
    LabelLayout,
    RowRating,
    add_ratings,
    match_names,
    plain_name,
)
from judgekit.importing.levels import order_levels
from judgekit.importing.outcome import Imported
from judgekit.importing.outside_judges import OutsideJudge
from judgekit.importing.scores import scores_in
from judgekit.importing.sheets import is_sheet, read_sheet
from judgekit.modes import Mode, ModeName
from judgekit.tables.table import TableSource, source_path

Item = TypeVar("Item")
# One list for every criterion, or a list for each by name.
PerCriterion = Sequence[Item] | Mapping[str, Sequence[Item]]


def import_cases(
    source: TableSource,
    set_path: PathLike,
    *,
    columns: Columns | None = None,
    where: Mapping[str, str] | None = None,
    labels: LabelColumns | None = None,
    rater: str | None = None,
    rater_column: str | None = None,
    note_column: str | None = None,
    rename: Mapping[str, str] | None = None,
    model_labelled: bool = False,
    levels: PerCriterion[str] = (),
    rubric: PathLike | None = None,
    mode: ModeName | None = None,
    owner: str = "",
    judge: str | None = None,
    judge_prompt: PathLike | None = None,
    judge_model: str | None = None,
    scores: Mapping[str, str] | None = None,
    cuts: PerCriterion[float] = (),
    encoding: str | None = None,
) -> Imported:
    """Make or extend a set from a table, a DataFrame, an export or a filled-in labelling sheet.

    A failed import changes nothing, and a repeated one adds nothing.

    Args:
        source: A file or a DataFrame.
        set_path: The set's folder. A new set is made if there is none.
        columns: Where a case's fields are, such as {"output": "reply"}. The set remembers them.
        where: Keeps only the rows with these values, such as {"split": "test"}.
        labels: Each criterion's column of labels, its list of columns with one for each rater,
            or its columns by rater's name.
        rater: Whose labels they are, where no column says so.
        rater_column: The column that names each row's rater.
        note_column: The column that explains each label or score.
        rename: Translates labels, such as {"good": "pass"}. A label that becomes "" is skipped.
        model_labelled: Whether a model gave the labels, and not people.
        levels: A new set's levels, from worst to best: one list, or one for each criterion.
        rubric: A golden.toml that a new set starts from.
        mode: A new set's mode. By default, pairwise if there is an `output_b`.
        owner: Who answers for a new set.
        judge: A name under which to keep the file's verdicts, as a judge that runs elsewhere.
        judge_prompt: The file with the prompt that this judge is given.
        judge_model: Its model, if the file does not record it.
        scores: Each criterion's column of scores, or its metric in an export.
        cuts: The scores at which each better level starts: one list, or one for each criterion.
        encoding: The file's encoding, if it is not UTF-8.
    """
    folder, path = set_folder(set_path), source_path(source)
    if path and is_sheet(path):
        golden = GoldenSet.open(set_path)
        return read_sheet(
            golden, path, rater=rater, model_labelled=model_labelled, encoding=encoding
        )
    if judge is None and (scores or cuts or judge_prompt or judge_model):
        raise InputError(f"Scores belong to a judge. Name it with {option(judge='NAME')}.")
    outside = (
        OutsideJudge(folder, judge, judge_prompt, judge_model, scores or {}) if judge else None
    )
    metrics = outside.metrics if outside else {}
    layout = LabelLayout(labels or {}, rater, rater_column, note_column, rename)

    apart = [*layout.column_names(), *metrics.values()]
    rows = CaseRows.open(
        source, columns, apart=apart, encoding=encoding, folder=folder, where=where
    )
    contents, table = rows.contents, rows.table
    ratings = layout.ratings(contents)
    raters = list(map(as_text, table.column(rater_column))) if rater_column else None

    if is_set(folder):
        draft = Draft(GoldenSet(folder))
        refers_to_set = apart and not rows.has_texts and "id" in rows.columns
        cases = _look_up(draft.golden, rows) if refers_to_set else rows.cases(raters)
    elif rubric:
        cases = rows.cases(raters)
        draft = Draft.from_rubric(folder, rubric, choose_mode(mode, cases), owner)
    else:
        cases = rows.cases(raters)
        new_mode = choose_mode(mode, cases)
        judged = metrics or (_graded(contents) if outside else {})
        values = _values_by_criterion(ratings, layout, judged)
        scaffold = _ordered(values, levels, new_mode, table.name)
        draft = Draft.from_template(folder, new_mode, owner, scaffold)
    draft.check_request(mode, rubric)
    draft.remember_columns(columns or {})

    cases = draft.take_cases(cases, table.name, ids_are_derived="id" not in rows.columns)
    if not (apart or contents.tool or draft.tally.cases_added):
        _refuse_unread_labels(draft, rows, cases)
    draft.mark_curated()
    draft.mention_conversations(rows.columns, columns or {})
    if contents.tool and not labels:
        ratings = _assigned(ratings, draft, metrics)
    add_ratings(draft, ratings, cases, table, "model" if model_labelled else "human")
    if outside:
        found = scores_in(contents, cases, {name: name for name in metrics.values()}, note_column)
        outside.add_scores(draft, found, _by_name(cuts, draft.rubric.criteria), table.name, rename)
    _mention_what_is_left(draft, contents, is_judged=outside is not None)
    return draft.finish()


def _look_up(golden: GoldenSet, rows: CaseRows) -> list[Case]:
    """The cases of a table that has ids and labels or scores, but no texts."""
    ids = [str(as_text(id_) or "").strip() for id_ in rows.table.column(rows.columns["id"])]
    if unknown := [row for row, id_ in enumerate(ids) if id_ not in golden.by_id]:
        raise InputError(
            f"{rows.table.place(unknown[0])}: {golden.name} has no case "
            f"{some(repr(ids[row]) for row in unknown)}. Import the cases first or, if this file "
            f"has their texts, add {option(columns={'output': 'COLUMN'})}."
        )
    return [golden.by_id[id_] for id_ in ids]


def _refuse_unread_labels(draft: Draft, rows: CaseRows, cases: Sequence[Case]) -> None:
    """Known cases with a new column named after a criterion are a sheet that lost its stamp."""
    held = {column for case in cases for column in case.model_extra or ()}
    for name in filter(rows.table.has, draft.rubric.criteria):
        is_new = name not in rows.columns and held.isdisjoint(rows.table.holders(name))
        if is_new and any(value is not None for value in rows.table.column(name)):
            raise InputError(
                f"{rows.table.name}: {draft.golden.name} has these cases already. If the column "
                f"{name!r} holds labels, add {option(labels={name: name}, rater='NAME')}."
            )


def _graded(contents: Contents) -> dict[str, str]:
    """A criterion's name for each metric of an export."""
    return {plain_name(g.metric): g.metric for item in contents.items for g in item.grades}


def _values_by_criterion(
    ratings: Sequence[RowRating], layout: LabelLayout, metrics: Mapping[str, str]
) -> dict[str, list[object]]:
    """The criteria of a new set, with the values that people gave."""
    values: dict[str, list[object]] = {name: [] for name in (*layout.columns, *metrics)}
    names = dict.fromkeys(rating.criterion for _, rating in ratings)
    known = {} if layout.columns else match_names(names, values, metrics)
    for _, rating in ratings:
        name = known.get(rating.criterion) or plain_name(rating.criterion)
        values.setdefault(name, []).append(rating.value)
    return values


def _ordered(
    values: Mapping[str, Sequence[object]], levels: PerCriterion[str], mode: Mode, where: str
) -> dict[str, list[str]]:
    declared = _by_name(levels, values)
    if mode.compares:
        return {name: [] for name in values}
    return {
        name: order_levels(
            given, declared.get(name) or (None if given else ("fail", "pass")), f"{where}, {name}"
        )
        for name, given in values.items()
    }


def _by_name(given: PerCriterion[Item], criteria: Collection[str]) -> Mapping[str, Sequence[Item]]:
    if not isinstance(given, Mapping):
        return dict.fromkeys(criteria, given)
    for name in given.keys() - criteria:
        raise InputError(f"{name!r} is not a criterion. {choices(name, criteria)}")
    return given


def _assigned(
    ratings: Sequence[RowRating], draft: Draft, metrics: Mapping[str, str]
) -> list[RowRating]:
    """An export's ratings under the names of the set's criteria."""
    names = dict.fromkeys(rating.criterion for _, rating in ratings)
    criteria = match_names(names, draft.rubric.criteria, metrics)
    if left := [name for name in names if name not in criteria]:
        draft.tally.warnings.append(
            f"People's ratings of {some(left)} match no criterion, and were left out. "
            f"Keep them with {option(labels={'CRITERION': 'NAME'})}."
        )
    return [
        (row, rating._replace(criterion=criteria[rating.criterion]))
        for row, rating in ratings
        if rating.criterion in criteria
    ]


def _mention_what_is_left(draft: Draft, contents: Contents, *, is_judged: bool) -> None:
    tally = draft.tally
    if not is_judged:
        tally.verdicts_left = sum(len(item.grades) for item in contents.items)
    if tally.verdicts_left:
        remedy = (
            option(scores={"CRITERION": "METRIC"})
            if is_judged
            else option(judge="NAME", judge_prompt="FILE")
        )
        tally.notes.append(
            f"Left out {count(tally.verdicts_left, 'verdict')}. The file's metrics are "
            f"{some(_graded(contents).values(), 20)}. To keep them, import it again with {remedy}."
        )
