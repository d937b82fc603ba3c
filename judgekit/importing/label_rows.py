"""From the label columns of a table, or people's ratings in an export, to labels."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from judgekit.advice import option
from judgekit.cases import Case, as_text
from judgekit.errors import InputError, choices
from judgekit.golden.labels import Key, Label, Source
from judgekit.importing.drafts import Draft
from judgekit.importing.exports import Contents
from judgekit.importing.exports.shape import Rating
from judgekit.importing.levels import renamer
from judgekit.rubric import level_key
from judgekit.tables.table import DataTable, is_missing

# By criterion: a column, a column for each rater, or columns by rater's name.
LabelColumns = Mapping[str, str | Sequence[str] | Mapping[str, str]]
RowRating = tuple[int, Rating]

UNNAMED_RATER = "imported"


@dataclass(frozen=True)
class LabelLayout:
    """Where a source keeps its labels, and whose they are."""

    columns: LabelColumns
    rater: str | None = None
    rater_column: str | None = None
    note_column: str | None = None
    rename: Mapping[str, str] | None = None

    def column_names(self) -> list[str]:
        names = [column for _, _, column in self._each_column()]
        return list(filter(None, [*names, self.rater_column, self.note_column]))

    def ratings(self, contents: Contents) -> list[RowRating]:
        """Each rating with its row, renamed, and without the blank ones."""
        found = self._in_export(contents) if contents.tool else self._in_table(contents.table)
        new_name = renamer(self.rename)
        renamed = (
            (row, rating._replace(value=new_name(rating.value)))
            for row, rating in found
            if not is_missing(rating.value)
        )
        return [(row, rating) for row, rating in renamed if not is_missing(rating.value)]

    def _each_column(self) -> Iterator[tuple[str, str | None, str]]:
        for criterion, columns in self.columns.items():
            if isinstance(columns, str):
                yield criterion, None, columns
            elif isinstance(columns, Mapping):
                yield from ((criterion, rater, column) for rater, column in columns.items())
            else:
                yield from ((criterion, column, column) for column in columns)

    def _in_table(self, table: DataTable) -> Iterator[RowRating]:
        notes = table.column(self.note_column) if self.note_column else [None] * len(table)
        raters = table.column(self.rater_column) if self.rater_column else [None] * len(table)
        for criterion, named_rater, column in self._each_column():
            for row, value in enumerate(table.column(column)):
                rater = named_rater or as_text(raters[row]) or self.rater
                if value is not None and rater is None and self.rater_column:
                    raise InputError(
                        f"{table.place(row)}: a label has no rater in {self.rater_column!r}. "
                        f"Fill it in, or name one for such rows with {option('rater')}."
                    )
                yield row, Rating(criterion, value, rater, as_text(notes[row]))

    def _in_export(self, contents: Contents) -> Iterator[RowRating]:
        names = dict.fromkeys(r.criterion for item in contents.items for r in item.ratings)
        criteria = {name: criterion for criterion, _, name in self._each_column()}
        for name in criteria.keys() - names:
            raise InputError(
                f"{contents.table.name}: people rated nothing called {name!r}, and a judge's "
                f"verdicts are never labels. {choices(name, names)}"
            )
        for row, item in enumerate(contents.items):
            for name, value, rater, note in item.ratings:
                if name in criteria or not criteria:
                    yield row, Rating(criteria.get(name, name), value, rater or self.rater, note)


def match_names(
    names: Collection[str], criteria: Collection[str], metrics: Mapping[str, str]
) -> dict[str, str]:
    """The criterion for each of a tool's names: by its own name or metric, or as the only one."""
    if len(names) == len(criteria) == 1:
        return dict(zip(names, criteria, strict=True))
    aliases = [*metrics.items(), *((criterion, criterion) for criterion in criteria)]
    by_key = {level_key(plain_name(alias)): criterion for criterion, alias in aliases}
    return {name: by_key[key] for name in names if (key := level_key(plain_name(name))) in by_key}


def plain_name(name: str) -> str:
    """A name from the data, such as `Acceptable?`, as one that a criterion or a file can have."""
    return re.sub(r"[^\w .@+-]+", "_", name.strip()).strip("_ .") or name


def add_ratings(
    draft: Draft,
    ratings: Iterable[RowRating],
    cases: Sequence[Case],
    table: DataTable,
    source: Source,
) -> None:
    """Turn ratings into labels, given the case of each row."""
    # By labels file, since Ana and ana are one rater.
    given: dict[str, dict[Key, tuple[int, Label]]] = {}
    spellings: dict[str, str] = {}
    for row, rating in ratings:
        name = plain_name(rating.rater or UNNAMED_RATER)
        rater = spellings.setdefault(name.casefold(), name)
        label = Label(
            **draft.golden.stamp(cases[row].id, rating.criterion),
            level=_level(draft, rating, table.place(row)),
            note=rating.note,
            source=source,
        )
        first_row, first = given.setdefault(rater, {}).setdefault(label.key, (row, label))
        if first.level != label.level:
            raise InputError(
                f"{table.place(first_row, row)}: {rater} gives case {label.case!r} two levels of "
                f"{label.criterion}. Remove one, or tell the raters apart with "
                f"{option('rater_column')}."
            )
    for rater, labels in given.items():
        changed_before = draft.tally.labels_changed
        draft.take_labels(rater, [label for _, label in labels.values()])
        if rater == UNNAMED_RATER and draft.tally.labels_changed > changed_before:
            raise InputError(
                f"{table.name}: some labels differ from those imported before with no rater's "
                f"name. Say whose these are with {option('rater')}; to correct the others, edit "
                f"{draft.golden.labels_file(rater)}."
            )


def _level(draft: Draft, rating: Rating, where: str) -> str:
    criterion = draft.rubric[rating.criterion]
    try:
        return criterion.level(rating.value, where)
    except InputError as error:
        advice = f"To translate it, use {option(rename={'VALUE': 'LEVEL'})}."
        raise InputError(f"{error} {advice}") from None
