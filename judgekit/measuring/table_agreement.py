"""`agree`: measuring judges from a table of labels and scores, with no golden set."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, TypeVar, get_args

import numpy as np

from judgekit.advice import option
from judgekit.cases import as_tags
from judgekit.display import count
from judgekit.errors import InputError, choices
from judgekit.golden.settings import Bars, GradeOn
from judgekit.measuring.agreement import Agreement, Basis, LabelledStratum
from judgekit.measuring.differences import Difference
from judgekit.measuring.figures import CaseStrata, measure, paired_gain
from judgekit.measuring.grades import Reason, grade
from judgekit.measuring.parity import Parity, measure_parity
from judgekit.measuring.pass_rates import LabelCounts, PassRate, corrected_rate, raw_rate
from judgekit.measuring.score_table import ScoreTable, quoted
from judgekit.measuring.table_results import TableAgreement, TableRanking
from judgekit.rubric import MAX_LEVELS
from judgekit.stats.differences import Release
from judgekit.stats.significance import fisher_higher
from judgekit.tables.table import TableSource, read_table

NOT_BY_CHANCE = 0.001

HowDrawn = Literal["random", "by_verdict", "curated"]
Cell = TypeVar("Cell")


def agree(
    source: TableSource,
    *,
    human: str | Sequence[str],
    judge: str | Sequence[str],
    levels: Sequence[str] | None = None,
    pass_level: str | None = None,
    rename: Mapping[str, str] | None = None,
    cuts: Sequence[float] = (),
    drawn: HowDrawn = "random",
    tags: str | None = None,
    failure: str | None = None,
    group: str | None = None,
    encoding: str | None = None,
    grade_on: GradeOn = "levels",
    between: str | None = None,
) -> TableAgreement | TableRanking:
    """Measure how well a judge's scores agree with people's labels, in a table that holds both.

    Args:
        source: A CSV, TSV, xlsx, JSON or JSON Lines file, or a DataFrame.
        human: The column of labels, or a column for each rater. The label is then the raters'
            median, or their majority for pairs, and the result says whether the judge is as good
            as a rater.
        judge: The column of the judge's scores. With several, the result ranks the judges.
        levels: The levels from worst to best, if their order is not evident.
        pass_level: The lowest level that passes. It adds the pass rate of all the rows, those
            without a label too, corrected for the judge's errors.
        rename: New names for values in these columns. A value that becomes "" counts as blank.
        cuts: Ascending numbers that cut a judge's numeric scores into the levels.
        drawn: How the labelled rows were chosen: at "random", at random within each of the
            (first) judge's verdicts ("by_verdict"), or by hand ("curated").
        tags: The column of tags, for results by tag. By default "tags", if there is one.
        failure: The column that names each bad output's type of failure. By default "failure".
        group: The column that is equal for rows with a shared source. By default "group".
        encoding: The file's encoding, if it is not UTF-8.
        grade_on: Whether the grade and the ranking go by exact "levels", or by "pass" or fail.
        between: A column with two values, such as two releases. It adds the corrected pass rate
            of the one that comes second, minus that of the first. Rows of the same `group` are
            compared in pairs.
    """
    for name, value, allowed in (("drawn", drawn, HowDrawn), ("grade_on", grade_on, GradeOn)):
        if value not in get_args(allowed):
            advice = choices(str(value), get_args(allowed))
            raise InputError(f"{option(name)} cannot be {value!r}. {advice}")
    raters, judges = ([each] if isinstance(each, str) else list(each) for each in (human, judge))
    table = ScoreTable(
        read_table(source, columns=[*raters, *judges], encoding=encoding),
        raters,
        judges,
        levels=levels,
        pass_level=pass_level,
        rename=rename,
        cuts=cuts,
    )
    sample = _Sample(table, Bars(grade_on=grade_on), drawn, table.groups(group))
    tag_lists = [as_tags(value) for value in sample.of_labelled(table.optional(tags, "tags"))]
    failures = sample.of_labelled(table.optional(failure, "failure"))
    failures = [value and str(value).strip() for value in failures]
    releases = None if between is None else table.two_values(between)

    results = {}
    for name in judges:
        found = sample.agreement(name, tag_lists, failures)
        results[name] = TableAgreement(
            found,
            grade(found, sample.bars, list(sample.reasons()), list(sample.warnings(name))),
            None if pass_level is None else sample.rate(name, found.design_effect),
            sample.parity(name) if len(raters) > 1 else None,
            sample.difference(name, releases) if releases else None,
            sample.unsettled,
        )
    return sample.ranking(results) if len(judges) > 1 else results[judges[0]]


class _Sample:
    """A table's labelled rows, as a sample of all its rows."""

    def __init__(
        self, table: ScoreTable, bars: Bars, drawn: HowDrawn, groups: list[str] | None
    ) -> None:
        self.table, self.bars, self.drawn, self.groups = table, bars, drawn, groups
        self.scale, self.unsettled = table.scale, len(table.rated) - len(table.labelled)
        self.people = [label for label in table.labels if label]
        self.is_whole = len(table.rated) == len(table)
        self.strata = self._strata(range(len(table)), table.labelled)

    def of_labelled(self, column: Sequence[Cell]) -> list[Cell]:
        return [column[row] for row in self.table.labelled] if column else []

    def agreement(
        self, judge: str, tags: Sequence[Sequence[str]], failures: Sequence[str | None]
    ) -> Agreement:
        is_sample = not self.is_whole and self.drawn != "curated"
        return measure(
            self.scale,
            self.people,
            self.of_labelled(self.table.verdicts[judge]),
            groups=self._groups_of(self.table.labelled),
            tags=tags,
            failures=failures,
            basis=Basis(f"the {count(len(self.table), 'row')}" if is_sample else None),
            drawn=self.strata,
        )

    def rate(self, judge: str, effect: float) -> PassRate:
        passed, rows = self._passed(judge), self.table.rated
        if self.drawn == "by_verdict" and self.is_whole:
            note = "No correction can be made without the judged rows that have no label."
            return raw_rate(passed, self.groups).model_copy(update={"note": note})
        drawn = self._strata(range(len(self.table)), rows)
        sizes = [each.outputs for each in drawn.strata] if drawn else None
        tables = np.zeros((len(sizes) if sizes else 1, 2, 2))
        for row, code in zip(rows, drawn.codes if drawn else [0] * len(rows), strict=True):
            good = self._good(row)
            tables[code, :, int(passed[row])] += 1 - good, good
        labels, sampled = LabelCounts(tables, sizes, effect), self.drawn != "curated"
        return corrected_rate(passed, self.groups, labels, among_them=True, sampled=sampled)

    def parity(self, judge: str) -> Parity:
        rows, columns = self.table.rated, self.table.votes.items()
        return measure_parity(
            self.scale,
            self.bars,
            [{rater: vote for rater, votes in columns if (vote := votes[row])} for row in rows],
            [self.table.verdicts[judge][row] for row in rows],
            groups=self._groups_of(rows),
            drawn=self._strata(range(len(self.table)), rows),
        )

    def difference(self, judge: str, releases: Mapping[str, list[int]]) -> Difference:
        if not self.scale.passing:
            raise InputError(
                f"{option('between')} compares pass rates. Name the lowest level that passes, with "
                f"{option('pass_level')}."
            )
        passed, rated = np.array(self._passed(judge)), set(self.table.rated)
        # Labels that were chosen by hand, or with unknown chances, say nothing of the other rows.
        is_random = self.drawn == "random" or self.strata is not None

        def release(rows: list[int]) -> Release:
            places = [place for place, row in enumerate(rows) if row in rated and is_random]
            labelled = [rows[place] for place in places]
            good = list(map(self._good, labelled))
            drawn = self._strata(rows, labelled)
            strata = drawn.among(True)[1] if drawn else None
            return Release(passed[rows], places, good, self._groups_of(rows), strata)

        first, second = releases
        return Difference.between((first, second), *map(release, releases.values()))

    def ranking(self, results: Mapping[str, TableAgreement]) -> TableRanking:
        """A judge that skips the hard rows gets a flattering kappa, so it comes after the rest."""
        bar = self.bars.min_scored
        patchy = [name for name, each in results.items() if each.agreement.scored_share < bar]

        def merit(judge: str) -> tuple[bool, float]:
            found = results[judge].agreement.kappa_on(self.bars.grade_on)
            return judge not in patchy, found.value if found else -math.inf

        best, *rest = order = sorted(results, key=merit, reverse=True)
        gaps = {
            judge: paired_gain(
                self.scale,
                self.bars.grade_on,
                self.people,
                self.of_labelled(self.table.verdicts[best]),
                self.of_labelled(self.table.verdicts[judge]),
                groups=self._groups_of(self.table.labelled),
                drawn=self.strata,
            )
            for judge in rest
        }
        ranked = {judge: results[judge] for judge in order}
        return TableRanking(ranked, gaps, self.bars.grade_on, patchy)

    def reasons(self) -> Iterator[Reason]:
        """What keeps every judge from the gate grade, and lies in the table."""
        if self.drawn == "by_verdict" and self.is_whole:
            yield Reason(
                "The rows were chosen by verdict, and nothing shows how common each verdict is, so "
                "these figures may flatter the judge.",
                "Add the judged rows that have no label, with their label left blank.",
            )
        if self.drawn == "random" and any(map(self._has_too_many_fails, self.table.verdicts)):
            yield Reason(
                "The labelled rows hold too many of the judge's fails to be a random sample, so "
                "these figures may flatter it.",
                f"Say how they were chosen, with {option(drawn='by_verdict')} or "
                f"{option(drawn='curated')}.",
            )
        if not (self.scale.ordered or self.scale.compares):
            yield Reason(
                "The order of the levels is unknown, and with it which failures the judge misses.",
                f"List the levels from worst to best with {option('levels')}, and add "
                f"{option('pass_level')}. {option(rename={'N/A': ''})} skips a value that is no "
                "level.",
            )
        if len(self.table.labelled) < self.bars.min_scored * len(self.table.rated):
            yield Reason(
                f"The raters are split on {self.unsettled:,} of {len(self.table.rated):,} rows. "
                "The figures leave out those hard cases, and may flatter the judge.",
                "Have another rater label those rows, and add that column.",
            )

    def warnings(self, judge: str) -> Iterator[str]:
        if self.table.totals:
            yield f"Left out as a total: {self.table.totals}."
        if self.unsettled:
            left_out = f"Left out: {count(self.unsettled, 'row')} on which the raters are split."
            in_rates = " Pass rates do count them, each by its share of passing votes."
            yield left_out + in_rates * bool(self.scale.passing)
        if unread := self.table.unread[judge]:
            yield (
                f"The judge's column has {count(len(unread), 'value')} that no label uses, counted "
                f"as unscored: {quoted(unread)}. If they are levels, list all with "
                f"{option('levels')} or translate them with {option('rename')}; if they are "
                f"numeric scores, use {option('cuts')}."
            )
        if (levels := len(self.scale.levels)) > MAX_LEVELS:
            yield f"Nobody tells {levels} levels apart reliably. Use 2 to {MAX_LEVELS}."
        yield (
            "This grade rests on the table alone. A certificate also checks raters, quotes and "
            "biases."
        )

    def _good(self, row: int) -> float:
        """Split rows are the hard ones, and leaving them out would bend a rate."""
        label = self.table.labels[row]
        votes = [label] if label else [v[row] for v in self.table.votes.values() if v[row]]
        return sum(vote in self.scale.passing for vote in votes) / len(votes)

    def _passed(self, judge: str) -> list[bool]:
        return [level in self.scale.passing for level in self.table.verdicts[judge]]

    def _groups_of(self, rows: Sequence[int]) -> list[str] | None:
        return self.groups and [self.groups[row] for row in rows]

    def _strata(self, rows: Sequence[int], chosen: Sequence[int]) -> CaseStrata | None:
        """For a draw by verdict, strata by level or, if a level has no label, by pass or fail."""
        if self.drawn != "by_verdict" or self.is_whole:
            return None
        verdicts = next(iter(self.table.verdicts.values()))
        names = [level or "unscored" for level in verdicts]
        if self.scale.passing and {names[row] for row in chosen} != {names[row] for row in rows}:
            names = ["passed" if each in self.scale.passing else "not passed" for each in verdicts]
        sizes = Counter(names[row] for row in rows)
        codes = {name: code for code, name in enumerate(sizes)}
        strata = [LabelledStratum(name=name, outputs=n, counts=[]) for name, n in sizes.items()]
        return CaseStrata(strata, [codes[names[row]] for row in chosen])

    def _has_too_many_fails(self, judge: str) -> bool:
        if self.is_whole or not self.scale.passing:
            return False
        passed, rated = self._passed(judge), len(self.table.rated)
        failed = sum(not passed[row] for row in self.table.rated)
        others = passed.count(False) - failed, len(passed) - rated
        return fisher_higher(failed, rated, *others) < NOT_BY_CHANCE
