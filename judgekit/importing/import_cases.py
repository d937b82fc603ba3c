"""Making or extending a golden set from a table or another tool's export, with its labels."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from judgekit.advice import option, step
from judgekit.cases import Case, as_text
from judgekit.display import count, some
from judgekit.errors import InputError, choices
from judgekit.files import PathLike
from judgekit.golden.folder import Columns
from judgekit.golden.golden_set import GoldenSet
from judgekit.golden.labels import Key, Label, Source
from judgekit.importing.case_rows import CaseRows, optional_column
from judgekit.importing.exports import Contents, Rating
from judgekit.importing.intake import Imported, Intake, PerCriterion, is_set, set_folder
from judgekit.importing.scores import OutsideJudge, match_names, plain_name
from judgekit.importing.sheets import is_sheet, read_sheet
from judgekit.levels import renamer
from judgekit.modes import ModeName
from judgekit.tables.delimited import column_key
from judgekit.tables.table import DataTable, TableSource, is_missing, source_path

# By criterion: a column, a column for each rater, or columns by rater's name.
LabelColumns = Mapping[str, str | Sequence[str] | Mapping[str, str]]
# A criterion, a rater if the column has its own, and the column or an export's name for it.
LabelColumn = tuple[str, str | None, str]
RowRating = tuple[int, Rating]

UNNAMED_RATER = "imported"


def import_cases(
    source: TableSource,
    set_path: PathLike,
    *,
    columns: Columns | None = None,
    keep: Sequence[str] = (),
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
        keep: Other columns to store with the cases. Neither raters nor the judge see them.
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
            A drawn set takes those of its own cases, and passes over the rest.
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
            golden, source, rater=rater, model_labelled=model_labelled, encoding=encoding
        )
    outside = None
    if judge or judge_prompt or judge_model or scores or cuts:
        outside = OutsideJudge(
            folder, judge or "", judge_prompt, judge_model, scores or {}, cuts, rename, note_column
        )
    label_columns = list(_label_columns(labels or {}))
    apart = [column for *_, column in label_columns]
    apart += filter(None, [rater_column, note_column, *(outside.columns if outside else ())])
    rows = CaseRows(
        source, columns, apart=apart, keep=keep, encoding=encoding, folder=folder, where=where
    )
    contents, table = rows.contents, rows.table
    if contents.tool:
        found = list(_export_ratings(contents, label_columns))
    else:
        _refuse_scores_as_labels(table, label_columns, outside)
        found = list(_table_ratings(table, label_columns, rater_column, note_column))
    ratings = _completed(found, rename, rater)
    if rater_column and (unsigned := [row for row, rating in ratings if not rating.rater]):
        raise InputError(
            f"{table.place(unsigned[0])}: a label has no rater in {rater_column!r}. "
            f"Fill it in, or name one for such rows with {option('rater')}."
        )
    # Labels or scores for the cases that a set has need no texts.
    has_only_ids = is_set(folder) and apart and not rows.has_texts and "id" in rows.columns
    raters = optional_column(table, rater_column) if rater_column else None
    cases = [] if has_only_ids else rows.cases(raters)

    values = _values(ratings, labels or {}, outside.criteria_in(contents) if outside else {})
    intake = Intake.open(
        folder, cases, mode=mode, rubric=rubric, owner=owner, values=values or None, levels=levels
    )
    intake.read_by(rows)
    # A judge has often scored far more outputs than were drawn. Only a label brings in a case.
    is_closed = outside and (has_only_ids or intake.golden.draws)
    needed = {row for row, _ in ratings} if is_closed else range(len(table))
    placed = _look_up(intake, rows, needed) if has_only_ids else _take(intake, rows, cases, needed)
    if not (apart or contents.tool or intake.new_cases):
        _refuse_unread_labels(intake, table)
    if not labels:
        ratings = _assigned(ratings, intake, outside.metrics if outside else {})
    # A note without a level is someone's work too, unless it may be the judge's.
    rated = {row for row, _ in ratings}
    ratings += [
        (row, rating._replace(value=None, rater=rating.rater or rater))
        for row, rating in found
        if rating.note and not outside and row not in rated
    ]
    _add_ratings(intake, ratings, placed, table, "model" if model_labelled else "human")
    _add_scores(intake, outside, contents, placed)
    return intake.finish()


def _label_columns(labels: LabelColumns) -> Iterator[LabelColumn]:
    for criterion, columns in labels.items():
        if isinstance(columns, str):
            yield criterion, None, columns
        elif isinstance(columns, Mapping):
            yield from ((criterion, rater, column) for rater, column in columns.items())
        else:
            yield from ((criterion, column, column) for column in columns)


def _refuse_scores_as_labels(
    table: DataTable, columns: list[LabelColumn], judge: OutsideJudge | None
) -> None:
    scores = set(map(column_key, judge.metrics.values() if judge else ()))
    if both := [column for *_, column in columns if column_key(column) in scores]:
        raise InputError(
            f"{table.name}: {both[0]!r} is named for both labels and scores. A judge's verdicts "
            "are never labels."
        )


def _table_ratings(
    table: DataTable, columns: list[LabelColumn], rater_column: str | None, note_column: str | None
) -> Iterator[RowRating]:
    raters, notes = optional_column(table, rater_column), optional_column(table, note_column)
    for criterion, rater, column in columns:
        for row, value in enumerate(table.column(column)):
            yield row, Rating(criterion, value, rater or raters[row], notes[row])


def _export_ratings(contents: Contents, columns: list[LabelColumn]) -> Iterator[RowRating]:
    """The ratings that `columns` name, or else all, under their tool's names."""
    names = dict.fromkeys(r.criterion for item in contents.items for r in item.ratings)
    criteria = {name: criterion for criterion, _, name in columns} or {n: n for n in names}
    if unrated := [name for name in criteria if name not in names]:
        raise InputError(
            f"{contents.table.name}: people rated nothing called {unrated[0]!r}, and a judge's "
            f"verdicts are never labels. {choices(unrated[0], names)}"
        )
    for row, item in enumerate(contents.items):
        yield from (
            (row, rating._replace(criterion=criteria[rating.criterion]))
            for rating in item.ratings
            if rating.criterion in criteria
        )


def _completed(
    ratings: Iterable[RowRating], rename: Mapping[str, str] | None, rater: str | None
) -> list[RowRating]:
    """The ratings that are not blank, renamed, and with `rater` where they have none."""
    new_name = renamer(rename)
    return [
        (row, rating._replace(value=value, rater=rating.rater or rater))
        for row, rating in ratings
        if not (is_missing(rating.value) or is_missing(value := new_name(rating.value)))
    ]


def _take(
    intake: Intake, rows: CaseRows, cases: Sequence[Case], needed: Collection[int]
) -> dict[int, Case]:
    """By row, its case as the set has it. Of those that the set lacks, the `needed` are added."""
    golden, ids = intake.golden, {case.id for case in cases}
    needed_ids = {cases[row].id for row in needed}
    placed: dict[str, Case] = {}
    for case in cases:
        if case.id in placed:
            continue
        # The set may know it by another id: one that its texts gave it, or that a draw did.
        by_texts = "id" not in rows.columns or case.id in golden.stored or golden.draws
        for twin in intake.twins(case):
            if twin.id == case.id or (by_texts and twin.id not in ids):
                placed[case.id] = intake.reuse(twin, case)
                break
        if case.id in needed_ids and case.id not in placed:
            # A case that was drawn by mistake and set aside is no reason to refuse this one.
            suffix = "" if case.id in golden.by_id else case.digest[:6]
            placed[case.id] = intake.add(case, rows.table.name, suffix)
    if intake.new_cases and golden.origin.draws:
        intake.tally.notes.append(
            "These cases were not drawn, so they stay out of the set's weighted figures. They "
            "can still show a blind spot."
        )
    return {row: placed[case.id] for row, case in enumerate(cases) if case.id in placed}


def _look_up(intake: Intake, rows: CaseRows, needed: Collection[int]) -> dict[int, Case]:
    """By row, the cases of a table that has ids and labels or scores, but no texts."""
    golden = intake.golden
    renamed = {
        case.removesuffix(f"-{draw.id_suffix}"): golden.by_id[case]
        for draw in golden.draws
        for case in draw.cases
        if case in golden.by_id
    }
    # A case that was set aside comes last, since the corrected draw often has the same ids.
    known = golden.stored | renamed | golden.by_id
    ids = [str(as_text(id_) or "").strip() for id_ in rows.table.column(rows.columns["id"])]
    if unknown := [row for row in sorted(needed) if ids[row] not in known]:
        raise InputError(
            f"{rows.table.place(unknown[0])}: {golden.name} has no case "
            f"{some(repr(ids[row]) for row in unknown)}. Import the cases first or, if this file "
            f"has their texts, add {option(columns={'output': 'COLUMN'})}."
        )
    intake.tally.cases_known = len(known.keys() & ids)
    return {row: known[id_] for row, id_ in enumerate(ids) if id_ in known}


def _refuse_unread_labels(intake: Intake, table: DataTable) -> None:
    """Known cases with a note and a criterion's column are a sheet that has lost its stamp."""
    for name in filter(table.has, intake.rubric.criteria if table.has("note") else ()):
        if any(map(intake.rubric[name].find_level, filter(None, table.column(name)))):
            raise InputError(
                f"{table.name}: {intake.golden.name} has these cases already. If the column "
                f"{name!r} holds labels, add {option(labels={name: name}, rater='NAME')}."
            )


def _add_scores(
    intake: Intake, judge: OutsideJudge | None, contents: Contents, placed: Mapping[int, Case]
) -> None:
    """Keep the file's verdicts if they have a judge, and mention those that are left out."""
    tally = intake.tally
    tally.verdicts_left = sum(len(item.scores) for item in contents.items)
    if judge:
        judge.match_metrics(intake.rubric, contents)
        if not placed:
            drawing = step("draw", "FILE", intake.golden.short_path, judge=judge.name)
            raise InputError(
                f"{contents.table.name}: none of its rows is a case of {intake.golden.name}. Read "
                f"it by the same {option('columns')} as the set's cases, or add some of its "
                f"outputs with {drawing}."
            )
        judge.add_scores(intake, (contents, placed))
        tally.scores_passed_over = (len(contents.table) - len(placed)) * len(judge.metrics)
    if tally.verdicts_left:
        remedy = option(judge="NAME", judge_prompt="FILE")
        if judge:
            remedy = option(scores={"CRITERION": "METRIC"})
        tally.notes.append(
            f"Left out {count(tally.verdicts_left, 'verdict')}. The file's metrics are "
            f"{some(contents.metrics, 20)}. To keep them, import it again with {remedy}."
        )


def _values(
    ratings: Sequence[RowRating], labels: LabelColumns, metrics: Mapping[str, str]
) -> dict[str, list[object]]:
    """The criteria of a new set, with the values that people gave."""
    values: dict[str, list[object]] = {name: [] for name in (*labels, *metrics)}
    names = dict.fromkeys(rating.criterion for _, rating in ratings)
    known = {} if labels else match_names(names, values, metrics)
    for _, rating in ratings:
        name = known.get(rating.criterion) or plain_name(rating.criterion)
        values.setdefault(name, []).append(rating.value)
    return values


def _assigned(
    ratings: Sequence[RowRating], intake: Intake, metrics: Mapping[str, str]
) -> list[RowRating]:
    """An export's ratings under the names of the set's criteria."""
    names = dict.fromkeys(rating.criterion for _, rating in ratings)
    criteria = match_names(names, intake.rubric.criteria, metrics)
    if left := [name for name in names if name not in criteria]:
        intake.tally.warnings.append(
            f"People's ratings of {some(left)} match no criterion, and were left out. "
            f"Keep them with {option(labels={'CRITERION': 'NAME'})}."
        )
    return [
        (row, rating._replace(criterion=criteria[rating.criterion]))
        for row, rating in ratings
        if rating.criterion in criteria
    ]


def _add_ratings(
    intake: Intake,
    ratings: Iterable[RowRating],
    cases: Mapping[int, Case],
    table: DataTable,
    source: Source,
) -> None:
    """Turn ratings into labels, given the case of each row. One without a value is only a note."""
    given: dict[str, dict[Key, tuple[int, Label]]] = defaultdict(dict)
    notes: dict[str, dict[str, str]] = defaultdict(dict)
    spellings: dict[str, str] = {}  # Ana and ana are one rater.
    for row, rating in ratings:
        name = plain_name(rating.rater or UNNAMED_RATER)
        rater = spellings.setdefault(name.casefold(), name)
        if rating.note:
            notes[rater][cases[row].id] = rating.note
        if rating.value is None:
            continue
        stamp = intake.golden.stamp(cases[row].id, rating.criterion)
        try:
            level = intake.rubric[rating.criterion].level(rating.value, table.place(row))
        except InputError as error:
            advice = f"To translate it, use {option(rename={'VALUE': 'LEVEL'})}."
            raise InputError(f"{error} {advice}") from None
        label = Label(**stamp, level=level, note=rating.note, source=source)
        first_row, first = given[rater].setdefault(label.key, (row, label))
        if first.level != label.level:
            raise InputError(
                f"{table.place(first_row, row)}: {rater} gives case {label.case!r} two levels of "
                f"{label.criterion}. Remove one, or tell the raters apart with "
                f"{option('rater_column')}."
            )
    for rater in spellings.values():
        changed_before = intake.tally.labels_changed
        intake.take_labels(rater, [label for _, label in given[rater].values()], notes[rater])
        if rater == UNNAMED_RATER and intake.tally.labels_changed > changed_before:
            raise InputError(
                f"{table.name}: some labels differ from those imported before with no rater's "
                f"name. Say whose these are with {option('rater')}; to correct the others, edit "
                f"{intake.golden.labels_file(rater)}."
            )
