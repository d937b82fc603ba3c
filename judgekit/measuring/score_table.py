"""From a file that holds people's labels and judges' scores to a table for each judge."""

import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, Literal

import numpy as np
import pandas as pd

from judgekit.advice import option
from judgekit.cases import as_tags
from judgekit.display import count, some
from judgekit.errors import InputError, choices
from judgekit.golden.settings import Bars
from judgekit.levels import as_number, check_cuts, cut_level, level_key, order_levels, renamer
from judgekit.measuring.table import (
    Column,
    Frame,
    Pool,
    Scale,
    is_closed,
    is_due,
    make_table,
    ranks,
    strata_by_verdict,
    weighed,
    with_judge,
)
from judgekit.stats.fitting import Goal, best_cuts
from judgekit.stats.intervals import ALPHA, fisher_higher
from judgekit.tables.delimited import column_key
from judgekit.tables.table import DataTable, is_missing

HowDrawn = Literal["random", "by_verdict", "curated"]

MAX_TABLE_LEVELS = 11
_TOTAL = re.compile(r"(grand )?totals?:?")
# These can also be levels, so they mark a row only from another column.
_SUMMARY = re.compile(r"(sum|average|mean):?")


class ScoreTable:
    """A file's columns of labels and of scores, read on one `scale`. `agree` has the options."""

    def __init__(
        self,
        file: DataTable,
        raters: list[str],
        judges: list[str],
        *,
        levels: Sequence[str] | None,
        pass_level: str | None,
        rename: Mapping[str, str] | None,
        cuts: Sequence[float],
    ) -> None:
        _check_columns(raters, judges)
        rows = _rows_above_totals(file, [*raters, *judges])
        self._totals = file.place(*range(rows, len(file))) if rows < len(file) else None
        self._file = file.only(range(rows)) if self._totals else file
        self._raters, self._cuts = raters, cuts
        # The cells as they are written and as they are renamed. A blank one is "".
        cells = {name: self._file.column(name) for name in (*raters, *judges)}
        self._texts = pd.DataFrame(cells, dtype=object).map(_text)
        new_name = renamer(rename)
        self._renamed = self._texts.map(cache(lambda text: text and _text(new_name(text))))
        for rater in raters:
            if not any(self._renamed[rater]):
                raise InputError(f"{file.name}: the column {rater!r} holds no labels.")

        labels = self._renamed[raters].to_numpy().ravel("F").tolist()
        named = set(map(level_key, {*labels, *(levels or ())}))
        # The judges whose scores are on a scale of their own, which no cuts were given for.
        self._uncut = [x for x in judges if not cuts and _is_graded(self._renamed[x], named)]
        on_scale = [] if cuts else [judge for judge in judges if judge not in self._uncut]
        scores = set(self._renamed[on_scale].to_numpy().flat)
        self.scale = _scale(file.name, labels, scores, levels, pass_level)
        check_cuts(cuts, self.scale.levels)
        if self._uncut and not self.scale.ordered:
            raise InputError(
                f"{file.name}: {self._uncut[0]!r} holds scores, but the levels have no order. "
                f"List them from worst to best with {option('levels')}."
            )
        self._votes = pd.DataFrame({rater: self._read_votes(rater) for rater in raters})
        self._verdicts = {judge: self._read_verdicts(judge) for judge in judges}

    def tables(self, bars: Bars, drawn: HowDrawn, **columns: str | None) -> dict[str, Frame]:
        """The table of each judge. `columns` names the file's tags, failure, group and release."""
        shared, tables = self._shared_columns(**columns), {}
        for judge, verdicts in self._verdicts.items():
            scores = self._texts[judge].map(cache(as_number)).where(self._renamed[judge] != "")
            tables[judge] = make_table(self.scale, {**shared, "judge": verdicts, "score": scores})
        tables = self._cut(tables, bars)
        if drawn == "curated" or "pending" not in shared["status"]:
            return tables
        # The labelled rows are a sample of the file's: a random one, or one by a judge's verdict.
        by = next(iter(tables)) if drawn == "by_verdict" else _chosen_by(tables, self.scale)
        if by is None:
            rows = len(self._file)
            pool = pd.Series([Pool(f"the {count(rows, 'row')}", rows, rows)] * rows)
            return {judge: table.assign(pool=pool) for judge, table in tables.items()}
        strata = strata_by_verdict(tables[by], self.scale)
        return self._cut({judge: weighed(x.assign(**strata)) for judge, x in tables.items()}, bars)

    def warnings(self, judge: str) -> Iterator[str]:
        """What was left out, or decided for the user, in reading this judge's table."""
        if self._totals:
            yield f"Left out as a total: {self._totals}."
        if judge in self._uncut:
            yield (
                "Its scores are cut where they match the labels best. Each labelled row is judged "
                "by cuts that were chosen without it."
            )
        elif unread := sorted({*self._renamed[judge][self._verdicts[judge].isna()]} - {""}):
            yield (
                f"The judge's column has {count(len(unread), 'value')} that no label uses, counted "
                f"as unscored: {_quoted(unread)}. If they are levels, list all with "
                f"{option('levels')} or translate them with {option('rename')}; if they are "
                f"numeric scores, use {option('cuts')}."
            )

    def _as_levels(self, name: str) -> Column:
        """A column's levels, however they are spelled. Anything else is missing."""
        by_key = {level_key(level): level for level in self.scale.levels}
        return self._renamed[name].map(cache(level_key)).map(by_key).astype(object)

    def _read_votes(self, rater: str) -> Column:
        texts, votes = self._renamed[rater], self._as_levels(rater)
        for row in texts.index[votes.isna() & (texts != "")]:
            raise InputError(
                f"{self._file.place(row)}: {texts[row][:80]!r} is not a level. "
                f"{choices(texts[row], self.scale.levels)} To skip it, add "
                f"{option(rename={'VALUE': ''})}."
            )
        return votes

    def _read_verdicts(self, judge: str) -> Column:
        verdicts, renamed = self._as_levels(judge), self._renamed[judge]
        if judge in self._uncut:
            return verdicts.mask(renamed.notna())
        if self._cuts:
            # A number is cut as it stands, even if a label of the same spelling has a new name.
            level_of = cache(lambda text: cut_level(text, self._cuts, self.scale.levels))
            for texts in (renamed, self._texts[judge]):
                cut = texts.map(level_of)
                verdicts = verdicts.mask(cut.notna() & (renamed != ""), cut)
        if verdicts.isna().all() and (given := sorted({*renamed} - {""})):
            raise InputError(
                f"{self._file.name}: no value in {judge!r} ({_quoted(given)}) is one of the "
                f"levels ({_quoted(self.scale.levels)}). Translate them with "
                f"{option(rename={'VALUE': 'LEVEL'})} or, if they are numeric scores, use "
                f"{option('cuts')}."
            )
        return verdicts

    def _shared_columns(
        self, *, tags: str | None, failure: str | None, group: str | None, release: str | None
    ) -> dict[str, Any]:
        """The columns that are the same for every judge."""
        labels, rated = _settled(self._votes, self.scale), self._votes.notna().any(axis=1)
        # A label that was renamed to a blank is a skip. But a mark that most rows carry only says
        # that nobody has looked at them.
        skipped = (self._texts[self._raters] != "").any(axis=1) & ~rated
        skipped &= skipped.sum() < rated.sum()
        status = np.select(
            [labels.notna(), rated, skipped], ["counted", "disputed", "skipped"], "pending"
        )
        votes = self._votes.fillna("").to_dict("records")
        groups = enumerate(self._optional(group, "group"))
        return {
            "case": labels.index,
            "human": labels,
            "status": status,
            "votes": [{rater: level for rater, level in row.items() if level} for row in votes],
            "source": "human",
            "cluster": [f"row:{n}" if x is None else f"group:{str(x).strip()}" for n, x in groups],
            "original": labels.index,
            "tags": list(map(as_tags, self._optional(tags, "tags"))),
            "failure": [str(x).strip() if x else None for x in self._optional(failure, "failure")],
            **({"release": self._releases(release)} if release else {}),
        }

    def _optional(self, column: str | None, usual: str) -> list[Any]:
        """The named column or, without a name, the usual one. Blank if the file lacks that."""
        if column or self._file.has(usual):
            return self._file.column(column or usual)
        return [None] * len(self._file)

    def _releases(self, column: str) -> list[str]:
        """A column of two values, each in the spelling that it has first."""
        cells = self._file.column(column)
        if None in cells:
            place = self._file.place(cells.index(None))
            raise InputError(f"{place}: {column!r} is blank. Fill it in.")
        spellings: dict[str, str] = {}
        texts = (str(cell).strip() for cell in cells)
        releases = [spellings.setdefault(text.casefold(), text) for text in texts]
        if len(spellings) != 2:
            raise InputError(
                f"{self._file.name}: {option('between')} needs a column with two values, and "
                f"{column!r} has {len(spellings):,}: {_quoted(spellings.values())}."
            )
        return releases

    def _cut(self, tables: dict[str, Frame], bars: Bars) -> dict[str, Frame]:
        return tables | {x: _at_best_cuts(x, tables[x], self.scale, bars) for x in self._uncut}


def _settled(votes: Frame, scale: Scale) -> Column:
    """Each row's median where the levels have an order, and else its majority, if it has one."""
    if scale.ordered:
        places = votes.apply(lambda each: each.map(scale.ranks("levels")[0])).astype(float)
        return pd.Series(places.median(axis=1).map(dict(enumerate(scale.levels))))
    labels = pd.Series(None, index=votes.index, dtype=object)
    for level in scale.levels:
        labels[votes.eq(level).sum(axis=1) > votes.count(axis=1) / 2] = level
    return labels


def _at_best_cuts(judge: str, table: Frame, scale: Scale, bars: Bars) -> Frame:
    """The table with its scores cut into levels: a labelled row by cuts that did not see it."""
    scored, levels = table[table.score.notna()], np.array(scale.levels, dtype=object)
    # Any level will do to give the scored rows their weights.
    table = with_judge(table, dict.fromkeys(scored.case, scale.levels[0]))
    fitted, line = table[is_closed(table)], scale.line if scale.passing else 0
    goal = Goal(len(scale.levels), line, scale.merges(bars.grade_on), bars.max_false_pass)
    best = best_cuts(fitted.score, ranks(fitted.human, scale), fitted.weight, fitted.cluster, goal)
    if best is None:
        raise InputError(
            f"{judge!r} holds scores, and the labels are too few to show where to cut them. Say "
            f"where, with {option('cuts')}."
        )
    cuts, unseen = best
    cut = dict(zip(scored.case, levels[np.searchsorted(cuts, scored.score, "right")], strict=True))
    return with_judge(table, cut | dict(zip(fitted.case, levels[unseen], strict=True)))


def _chosen_by(tables: Mapping[str, Frame], scale: Scale) -> str | None:
    """The judge whose verdicts on the labelled rows are least like a random sample's, if any is."""
    kinds = [scale.passing] if scale.passing else [(level,) for level in scale.levels]

    def chance(judge: str) -> float:
        """That of a random sample holding as many, or as few, of some kind of verdict."""
        rated, given = is_due(tables[judge]), [tables[judge].judge.isin(kind) for kind in kinds]
        return 2 * min(
            fisher_higher(hits[rated].sum(), rated.sum(), hits[~rated].sum(), (~rated).sum())
            for each in given
            for hits in (each, ~each)
        )

    judge = min(tables, key=chance)
    return judge if chance(judge) * len(tables) * len(kinds) < ALPHA else None


def _is_graded(texts: Column, levels: Collection[str]) -> bool:
    """Whether a column holds three numbers or more, most of which are no level."""
    numbers = [text for text in texts.unique() if as_number(text) is not None]
    known = sum(level_key(text) in levels for text in numbers)
    return len(numbers) > 2 and known < len(numbers) / 2


def _text(cell: object) -> str:
    return "" if cell is None else str(cell)


def _quoted(texts: Iterable[str]) -> str:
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
    scores: set[str],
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
        passing = levels[1:] if ordered and len(levels) == 2 else []
        return Scale(tuple(levels), tuple(passing), ordered)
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
    where: str, labels: list[str], scores: set[str], declared: Sequence[str] | None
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
