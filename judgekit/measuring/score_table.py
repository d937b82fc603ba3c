"""From a file that holds people's labels and judges' scores to a table for each judge."""

import math
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from statistics import median
from typing import Any, Literal

import numpy as np

from judgekit.advice import option
from judgekit.cases import as_tags
from judgekit.cuts import as_number, check_cuts, cut_level
from judgekit.display import count, some
from judgekit.errors import InputError, choices
from judgekit.golden.settings import Bars
from judgekit.measuring.table import Frame, Scale, is_closed, is_due, make_table, ranks, with_judge
from judgekit.rubric import level_key, order_levels, renamer
from judgekit.stats.cut_points import Goal, best_cuts
from judgekit.stats.intervals import ALPHA, fisher_higher
from judgekit.tables.delimited import column_key
from judgekit.tables.table import DataTable, is_missing

HowDrawn = Literal["random", "by_verdict", "curated"]

MAX_TABLE_LEVELS = 11
_TOTAL = re.compile(r"(grand )?totals?:?")
# These can also be levels, so they mark a row only from another column.
_SUMMARY = re.compile(r"(sum|average|mean):?")


class ScoreTable:
    """Each row's votes, label and verdicts. None is a missing label, or an unscored row."""

    def __init__(
        self,
        table: DataTable,
        raters: Sequence[str],
        judges: Sequence[str],
        *,
        levels: Sequence[str] | None,
        pass_level: str | None,
        rename: Mapping[str, str] | None,
        cuts: Sequence[float],
    ) -> None:
        _check_columns(raters, judges)
        rows = _rows_above_totals(table, [*raters, *judges])
        self.totals = table.place(*range(rows, len(table))) if rows < len(table) else None
        self._table = table.only(range(rows)) if self.totals else table
        self._new_name, self._cuts = renamer(rename), cuts
        self._texts = {
            name: ["" if value is None else str(value) for value in self._table.column(name)]
            for name in (*raters, *judges)
        }

        labels = {rater: self._renamed(rater) for rater in raters}
        for rater, column in labels.items():
            if not any(column):
                raise InputError(f"{table.name}: the column {rater!r} holds no labels.")
        every_label = [text for column in labels.values() for text in column]
        named = {level_key(text) for text in {*every_label, *(levels or ())}}
        # The judges whose scores are on a scale of their own, which no cuts were given for.
        self.uncut = [judge for judge in judges if not cuts and self._is_graded(judge, named)]
        scaled = [] if cuts else [judge for judge in judges if judge not in self.uncut]
        scores = [text for judge in scaled for text in set(self._renamed(judge))]
        self.scale = _scale(table.name, every_label, scores, levels, pass_level)
        self._by_key = {level_key(level): level for level in self.scale.levels}
        if cuts:
            check_cuts(cuts, self.scale.levels)

        self.votes = {rater: self._as_levels(column) for rater, column in labels.items()}
        rows_of_votes = list(zip(*self.votes.values(), strict=True))
        settled = {votes: self._settle(votes) for votes in set(rows_of_votes)}
        self.labels = [settled[votes] for votes in rows_of_votes]
        # The rows in which a rater wrote something, even if it was renamed to a blank.
        self.marked = list(map(any, zip(*(self._texts[rater] for rater in raters), strict=True)))
        # By judge, the values that are no level.
        self.unread: dict[str, list[str]] = {}
        self.verdicts = {
            judge: [None] * rows if judge in self.uncut else self._verdicts(judge)
            for judge in judges
        }
        if self.uncut and not self.scale.ordered:
            raise InputError(
                f"{table.name}: {self.uncut[0]!r} holds scores, but the levels have no order. "
                f"List them from worst to best with {option('levels')}."
            )

    def __len__(self) -> int:
        return len(self._table)

    def scores(self, judge: str) -> list[float | None]:
        """A judge's numbers, where it gave some and they were not renamed to a blank."""
        texts = self._texts[judge]
        numbers = {text: as_number(text) if self._new_name(text) else None for text in set(texts)}
        return [numbers[text] for text in texts]

    def optional(self, column: str | None, usual: str) -> list[Any]:
        """The named column or, without a name, the usual one. Empty if the table lacks that."""
        return self._table.column(column or usual) if column or self._table.has(usual) else []

    def groups(self, column: str | None) -> list[str]:
        """Each row's group. A row without one stands alone."""
        names = enumerate(self.optional(column, "group") or [None] * len(self))
        return [f"row:{n}" if name is None else f"group:{str(name).strip()}" for n, name in names]

    def two_values(self, column: str) -> dict[str, list[int]]:
        """The rows of each of a column's two values, in the order of the file."""
        spellings: dict[str, str] = {}
        rows: dict[str, list[int]] = {}
        for row, value in enumerate(self._table.column(column)):
            if value is None:
                raise InputError(f"{self._table.place(row)}: {column!r} is blank. Fill it in.")
            text = str(value).strip()
            rows.setdefault(spellings.setdefault(text.casefold(), text), []).append(row)
        if len(rows) != 2:
            raise InputError(
                f"{self._table.name}: {option('between')} needs a column with two values, and "
                f"{column!r} has {len(rows):,}: {quoted(list(rows))}."
            )
        return rows

    def _is_graded(self, judge: str, levels: Collection[str]) -> bool:
        """Whether a column holds three numbers or more, most of which are no level."""
        numbers = [text for text in set(self._renamed(judge)) if as_number(text) is not None]
        known = sum(level_key(text) in levels for text in numbers)
        return len(numbers) > 2 and known < len(numbers) / 2

    def _renamed(self, column: str) -> list[str]:
        texts = self._texts[column]
        renamed = {text: text and self._new_name(text) for text in set(texts)}
        return [renamed[text] for text in texts]

    def _as_levels(self, labels: list[str]) -> list[str | None]:
        levels = {text: self._by_key.get(level_key(text)) for text in dict.fromkeys(labels)}
        for text, level in levels.items():
            if text and level is None:
                raise InputError(
                    f"{self._table.place(labels.index(text))}: {text[:80]!r} is not a level. "
                    f"{choices(text, self.scale.levels)} To skip it, add "
                    f"{option(rename={'VALUE': ''})}."
                )
        return [levels[text] for text in labels]

    def _settle(self, votes: Sequence[str | None]) -> str | None:
        """The median where the levels have an order, and else the majority, if there is one."""
        ranks = sorted(self.scale.levels.index(vote) for vote in votes if vote)
        if not ranks:
            return None
        if self.scale.ordered:
            middle, is_between = divmod(median(ranks), 1)
            return None if is_between else self.scale.levels[int(middle)]
        rank, voters = Counter(ranks).most_common(1)[0]
        return self.scale.levels[rank] if voters > len(ranks) / 2 else None

    def _verdicts(self, judge: str) -> list[str | None]:
        texts = self._texts[judge]
        given = {text: name for text in set(texts) if text and (name := self._new_name(text))}
        levels = {text: self._level(text, name) for text, name in given.items()}
        unread = self.unread[judge] = sorted({given[text] for text in given if not levels[text]})
        if unread and not any(levels.values()):
            raise InputError(
                f"{self._table.name}: no value in {judge!r} ({quoted(unread)}) is one of the "
                f"levels ({quoted(self.scale.levels)}). Translate them with "
                f"{option(rename={'VALUE': 'LEVEL'})} or, if they are numeric scores, use "
                f"{option('cuts')}."
            )
        return [levels.get(text) for text in texts]

    def _level(self, score: str, renamed: str) -> str | None:
        """A number is cut as it stands, even if a label of the same spelling has a new name."""
        for text in (score, renamed) if self._cuts else ():
            if level := cut_level(text, self._cuts, self.scale.levels):
                return level
        return self._by_key.get(level_key(renamed))


def file_tables(
    file: ScoreTable,
    bars: Bars,
    drawn: HowDrawn,
    *,
    tags: str | None,
    failure: str | None,
    group: str | None,
) -> dict[str, Frame]:
    """The table of each judge. Labelled rows that were chosen by verdict are weighted by it."""
    rows, judges = _rows(file, tags, failure, group), list(file.verdicts)
    tables = {name: _judged(file, rows, name, bars) for name in judges}
    if drawn == "curated" or not (rows["status"] == "pending").any():
        return tables
    sample = {"population": f"the {count(len(file), 'row')}"}
    if by := judges[0] if drawn == "by_verdict" else _chosen_by(tables, file.scale):
        sample |= strata_by_verdict(tables[by], file.scale)
    return {name: _judged(file, rows | sample, name, bars) for name in judges}


def _rows(
    file: ScoreTable, tags: str | None, failure: str | None, group: str | None
) -> dict[str, Any]:
    """The columns that are the same for every judge."""
    votes = [
        {rater: level for rater, level in zip(file.votes, levels, strict=True) if level}
        for levels in zip(*file.votes.values(), strict=True)
    ]
    rated, settled = np.array(list(map(bool, votes))), np.array(list(map(bool, file.labels)))
    kinds = [kind and str(kind).strip() for kind in file.optional(failure, "failure")]
    # A mark that most rows carry only says that nobody has looked at them.
    skipped = np.array(file.marked) & ~rated
    skipped &= skipped.sum() < rated.sum()
    return {
        "case": range(len(file)),
        "human": file.labels,
        "status": np.select(
            [settled, rated, skipped], ["counted", "disputed", "skipped"], "pending"
        ),
        "votes": votes,
        "source": "human",
        "cluster": file.groups(group),
        "original": range(len(file)),
        "tags": list(map(as_tags, file.optional(tags, "tags"))) or None,
        "failure": [kind or None for kind in kinds] or None,
    }


def _judged(file: ScoreTable, rows: Mapping[str, Any], judge: str, bars: Bars) -> Frame:
    """One judge's table. Scores on a scale of their own are cut, for labelled rows out of fold."""
    verdicts, scale = file.verdicts[judge], file.scale
    unscored = (rows["status"] == "counted") & np.array([each is None for each in verdicts])
    status = np.where(unscored, "unscored", rows["status"])
    columns = {"judge": verdicts, "score": file.scores(judge), "status": status}
    table = make_table(scale, {**rows, **columns})
    if judge not in file.uncut:
        return table
    scored = table[table.score.notna()]
    # Any level will do to give the scored rows their weights.
    table = with_judge(table, dict.fromkeys(scored.case, scale.levels[0]))
    fitted, line = table[is_closed(table)], scale.line * bool(scale.passing)
    goal = Goal(len(scale.levels), line, scale.merges(bars.grade_on), bars.max_false_pass)
    best = best_cuts(fitted.score, ranks(fitted.human, scale), fitted.weight, fitted.cluster, goal)
    if best is None:
        raise InputError(
            f"{judge!r} holds scores, and the labels are too few to show where to cut them. Say "
            f"where, with {option('cuts')}."
        )
    levels = np.array(scale.levels, dtype=object)
    cut = dict(
        zip(scored.case, levels[np.searchsorted(best[0], scored.score, "right")], strict=True)
    )
    return with_judge(table, cut | dict(zip(fitted.case, levels[best[1]], strict=True)))


def _chosen_by(tables: Mapping[str, Frame], scale: Scale) -> str | None:
    """The judge whose verdicts on the labelled rows are least like a random sample's, if any is."""
    chances = {}
    for name, table in tables.items():
        rated, verdicts = is_due(table), ranks(table.judge, scale)
        kinds = [verdicts >= scale.line] if scale.passing else []
        kinds = kinds or [verdicts == rank for rank in range(len(scale.levels))]
        chances[name] = (
            len(tables)
            * len(kinds)
            * min(
                2
                * fisher_higher(hits[rated].sum(), rated.sum(), hits[~rated].sum(), (~rated).sum())
                for kind in kinds
                for hits in (kind, ~kind)
            )
        )
    name = min(chances, key=chances.__getitem__)
    return name if chances[name] < ALPHA else None


def strata_by_verdict(table: Frame, scale: Scale) -> dict[str, Any]:
    """A stratum for each level or, if a level has no label, for pass and for fail."""
    names = table.judge.astype(object).fillna("unscored")
    if scale.passing and names[is_due(table)].nunique() < names.nunique():
        names = names.isin(scale.passing).map({True: "passed", False: "not passed"})
    return {"stratum": names, "stratum_size": names.map(names.value_counts())}


def quoted(texts: Sequence[str]) -> str:
    return some(repr(text[:30]) for text in texts)


def _check_columns(raters: Sequence[str], judges: Sequence[str]) -> None:
    if not (raters and judges):
        raise InputError(f"Name a column for both {option('human')} and {option('judge')}.")
    for columns in (judges, [*raters, *judges] if len(raters) > 1 else []):
        keys = list(map(column_key, columns))
        if twice := next((name for name in columns if keys.count(column_key(name)) > 1), None):
            raise InputError(f"The column {twice!r} is named twice. Each rater or judge needs one.")


def _rows_above_totals(table: DataTable, scores: Sequence[str]) -> int:
    """How many rows are left without those that a spreadsheet sums up at its foot."""
    score_columns = {holder for name in scores for holder in table.holders(name)}

    def sums_up(index: int) -> bool:
        cells = ((name, cell) for name, cell in table.rows[index].items() if not is_missing(cell))
        column, title = next(cells, ("", ""))
        word = str(title).strip().casefold()
        if not (
            _TOTAL.fullmatch(word) or (_SUMMARY.fullmatch(word) and column not in score_columns)
        ):
            return False
        return all(str(row.get(column)).strip().casefold() != word for row in table.rows[:index])

    rows = len(table)
    while rows > 1 and sums_up(rows - 1):
        rows -= 1
    return rows


def _scale(
    where: str,
    labels: list[str],
    scores: list[str],
    declared: Sequence[str] | None,
    pass_level: str | None,
) -> Scale:
    levels, ordered = _levels(where, labels, scores, declared)
    if len(levels) > MAX_TABLE_LEVELS:
        raise InputError(
            f"{where}: there are {len(levels):,} different values ({some(levels)}), and agreement "
            f"needs a few levels. Check the columns, or cut scores up with {option('cuts')}."
        )
    if pass_level is None:
        return Scale(tuple(levels), tuple(levels[1:]) * (ordered and len(levels) == 2), ordered)
    keys, asked = [level_key(level) for level in levels], option(pass_level=pass_level)
    if level_key(pass_level) not in keys:
        raise InputError(f"{asked} is not a level. {choices(str(pass_level), levels)}")
    line = keys.index(level_key(pass_level))
    if not ordered and len(levels) == 2:
        return Scale((levels[1 - line], levels[line]), (levels[line],))
    if not ordered or line == 0:
        raise InputError(
            f"{asked} needs a worse level that fails. List the levels from worst to best, as in "
            f"{option(levels=['bad', 'fair', 'good'])}."
        )
    return Scale(tuple(levels), tuple(levels[line:]))


def _levels(
    where: str, labels: list[str], scores: list[str], declared: Sequence[str] | None
) -> tuple[list[str], bool]:
    """The levels, and whether they are known to run from worst to best."""
    try:
        levels = order_levels([] if declared else labels, declared, where)
    except InputError:
        if declared:
            raise
        spellings = {level_key(text): text.strip() for text in dict.fromkeys(labels) if text}
        return [spellings[key] for key in sorted(spellings)], False
    if not declared and all(map(_is_whole, levels)):
        # A number that only a judge used, or that nobody did, is still a step of the scale.
        steps = {int(level_key(text)) for text in {*levels, *scores} if _is_whole(text)}
        stride = math.gcd(*(step - min(steps) for step in steps)) or 1
        filled = range(min(steps), max(steps) + 1, stride)
        short = (max(steps) - min(steps)) // stride < MAX_TABLE_LEVELS
        levels = list(map(str, filled if short else sorted(steps)))
    return levels, not Scale(tuple(levels)).compares


def _is_whole(text: str) -> bool:
    return len(text) < 20 and level_key(text).removeprefix("-").isdecimal()
