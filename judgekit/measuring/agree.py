"""`agree`: measuring judges from a file of labels and scores, with no golden set."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, get_args

import numpy as np

from judgekit import reasons as why
from judgekit.advice import option, step
from judgekit.display import (
    Block,
    Displayed,
    Heading,
    Table,
    Text,
    count,
    number,
    percent,
    signed,
    some,
)
from judgekit.errors import InputError, choices
from judgekit.golden.settings import Bars, GradeOn
from judgekit.measuring.agreement import Agreement, figure, measure, paired_gain
from judgekit.measuring.differences import Difference, difference, passing_shares
from judgekit.measuring.grading import Grade, grade
from judgekit.measuring.pass_rates import LabelCounts, PassRate, corrected_rate, raw_rate
from judgekit.measuring.raters import Parity, parity
from judgekit.measuring.score_table import HowDrawn, ScoreTable, file_tables, quoted
from judgekit.measuring.table import (
    Frame,
    Scale,
    clusters_of,
    is_closed,
    is_due,
    ratings,
    strata_of,
)
from judgekit.rubric import MAX_LEVELS
from judgekit.stats.cut_points import Goal, best_cuts
from judgekit.stats.intervals import Estimate
from judgekit.tables.table import TableSource, read_table

# How much kappa a judge's own cut must add to be worth a word.
CLEAR_GAIN = 0.05


class OwnCut(NamedTuple):
    """The score from which a judge's outputs should pass, and what that gives out of fold."""

    cut: float
    kappa: Estimate
    false_pass: Estimate | None


@dataclass(frozen=True, repr=False)
class TableAgreement(Displayed):
    """One judge against the labels."""

    agreement: Agreement
    grade: Grade
    rate: PassRate | None = None
    parity: Parity | None = None
    difference: Difference | None = None
    own_cut: OwnCut | None = None

    @property
    def table(self) -> Frame:
        """A row for each of the file's, with both levels, its status and its weight."""
        return self.agreement.table

    @property
    def unsettled(self) -> int:
        """How many rows have no label because their raters are split."""
        return self.agreement.missing.get("disputed", 0)

    @property
    def cut_helps(self) -> bool:
        """Whether the judge does clearly better at its own cut."""
        return _helps(self.own_cut, self.agreement)

    def to_dict(self) -> dict[str, Any]:
        found = self.agreement.to_dict() | self.grade.to_dict()
        if self.parity:
            found |= {"unsettled": self.unsettled, "parity": self.parity.to_dict()}
        if own := self.own_cut:
            figures = figure("kappa", own.kappa) | figure("false_pass", own.false_pass)
            found["best_cut"] = {"cut": own.cut, **figures}
        for part in (self.rate, self.difference):
            found |= part.to_dict() if part else {}
        return found

    def frame(self) -> Frame:
        """The figures as one row."""
        import pandas as pd

        return pd.DataFrame([self.to_dict()])

    def blocks(self) -> Iterator[Block]:
        yield from self.grade.blocks()
        yield self.agreement.figures()
        yield self.agreement.confusion_table()
        yield from self.agreement.slice_blocks()
        if self.own_cut and self.cut_helps:
            yield Text(
                f"It does better when scores from {self.own_cut.cut:g} up pass: kappa "
                f"{number(self.own_cut.kappa)}, on rows that played no part in choosing that cut."
            )
        parts = self.parity, self.rate, self.difference
        yield from (Text(part.sentence) for part in parts if part)
        # These rows may have been picked by verdict, which a set that imports them cannot know.
        certify = (
            "Only a certificate lets a judge gate releases. To earn one, make a golden set with "
            f"{step('draw')} from all of your outputs, and label it."
        )
        yield Text(f"Next: {self.grade.next_step if self.grade.remedy else certify}")


@dataclass(frozen=True, repr=False)
class TableRanking(Displayed):
    """Several judges against the same labels, best first.

    `gaps` holds each later judge's kappa minus the first one's, on the rows that both scored.
    The `patchy` judges scored too few rows to be ranked with the others, and come last.
    """

    judges: dict[str, TableAgreement]
    gaps: dict[str, Estimate | None]
    grade_on: GradeOn
    patchy: Sequence[str] = ()

    @property
    def ranking(self) -> list[str]:
        return list(self.judges)

    @property
    def table(self) -> Frame:
        """Every judge's table, with its column's name under `judge_name`."""
        import pandas as pd

        tables = (each.table.assign(judge_name=name) for name, each in self.judges.items())
        return pd.concat(tables, ignore_index=True)

    def to_dict(self) -> dict[str, Any]:
        judges = {
            name: each.to_dict() | figure("gap_to_best", self.gaps.get(name))
            for name, each in self.judges.items()
        }
        return {"judges": judges, "ranking": self.ranking, "grade_on": self.grade_on}

    def frame(self) -> Frame:
        """The figures, with a row for each judge."""
        import pandas as pd

        return pd.DataFrame.from_dict(self.to_dict()["judges"], orient="index")

    def blocks(self) -> Iterator[Block]:
        name, best = next(iter(self.judges.items()))
        yield Text(f"{self._order} Its grade is {best.grade.name}.", best.grade.headline[1])
        if hint := self._best_at_own_cut:
            yield Text(hint, "warning")
        rows = list(map(self._row, self.judges))
        yield Table(list(rows[0]), [list(row.values()) for row in rows])
        yield Text(
            "Each gap rests on the rows that both judges scored. The best of several is often "
            f"lucky, so the grades allow for {len(self.judges):,} tries.",
            "quiet",
        )
        if self.patchy:
            yield Text(
                f"Many rows have no score from {some(self.patchy)}, which may flatter a kappa. "
                "Such a judge ranks after those that scored the rest: go by its gap.",
                "warning",
            )
        yield Heading(name)
        yield from best.blocks()

    @property
    def _order(self) -> str:
        name, best = next(iter(self.judges.items()))
        view = " on pass or fail" * best.agreement.scale.merges(self.grade_on)
        close = [other for other, gap in self.gaps.items() if gap is None or gap.high >= 0]
        lead = "clearly ahead of the rest"
        if close:
            lead = f"but these labels cannot show that it is better than {some(close)}"
        among = " of the judges that scored enough rows" * (0 < len(self.patchy) < len(self.judges))
        return f"{name} has the highest kappa{view}{among}, {lead}."

    @property
    def _best_at_own_cut(self) -> str | None:
        """A judge that would lead if each were cut where it does best."""
        cuts = {n: each.own_cut for n, each in self.judges.items() if each.own_cut}
        name = max(cuts, key=lambda name: cuts[name].kappa, default=None)
        if not (name and _helps(cuts[name], self.judges[self.ranking[0]].agreement)):
            return None
        return (
            f"At its own best cut, {name} does better: kappa {number(cuts[name].kappa)} when "
            f"scores from {cuts[name].cut:g} up pass."
        )

    def _row(self, name: str) -> dict[str, str]:
        result = self.judges[name]
        found, own = result.agreement, result.own_cut
        row = {"Judge": name, "Grade": result.grade.name}
        row["Scored"] = f"{found.scored:,} of {found.n:,}"
        row["Kappa"] = number(found.kappa_on(self.grade_on))
        row["Gap to the best"] = signed(self.gaps[name]) if name in self.gaps else "–"
        if found.scale.passing:
            row["Failures let through"] = percent(found.false_pass)
        if any(each.own_cut for each in self.judges.values()):
            row["At its own cut"] = f"{own.kappa.value:z.2f} from {own.cut:g}" if own else "–"
        if any(each.parity and each.parity.finding != "unknown" for each in self.judges.values()):
            row["Against a rater"] = (
                result.parity.finding.replace("_", " ") if result.parity else "–"
            )
        return row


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
    grade_on: GradeOn = "pass",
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
        pass_level: The lowest level that passes. It adds the judge's pass rate and, if some
            rows have no label, the rate that people would find on all of them.
        rename: New names for values in these columns. A label that becomes "" counts as
            skipped, and is held against the judge.
        cuts: Ascending numbers that cut a judge's numeric scores into the levels. Without them,
            scores on a scale of their own get each judge's best cuts, measured out of fold.
        drawn: How the labelled rows were chosen: at "random", at random within each of the
            (first) judge's verdicts ("by_verdict"), or by hand ("curated"). Rows that are too
            uneven in their verdicts to be random are weighted as if chosen by verdict.
        tags: The column of tags, for results by tag. By default "tags", if there is one.
        failure: The column that names each bad output's type of failure. By default "failure".
        group: The column that is equal for rows with a shared source. By default "group".
        encoding: The file's encoding, if it is not UTF-8.
        grade_on: Whether the grade and the ranking go by "pass" or fail, where there is a pass
            line, or by exact "levels".
        between: A column with two values, such as two releases. It adds the corrected pass rate
            of the one that comes second, minus that of the first. Rows of the same `group` are
            compared in pairs.
    """
    for name, value, allowed in (("drawn", drawn, HowDrawn), ("grade_on", grade_on, GradeOn)):
        if value not in get_args(allowed):
            advice = choices(str(value), get_args(allowed))
            raise InputError(f"{option(name)} cannot be {value!r}. {advice}")
    raters, judges = ([each] if isinstance(each, str) else list(each) for each in (human, judge))
    file = ScoreTable(
        read_table(source, columns=[*raters, *judges], encoding=encoding),
        raters,
        judges,
        levels=levels,
        pass_level=pass_level,
        rename=rename,
        cuts=cuts,
    )
    bars, scale = Bars(grade_on=grade_on), file.scale
    tables = file_tables(file, bars, drawn, tags=tags, failure=failure, group=group)
    releases = None if between is None else file.two_values(between)

    results = {}
    for name, table in tables.items():
        found, own = measure(table, scale), _own_cut(table, scale, bars)
        as_rater = parity(table, scale, bars) or (Parity(0, bars.min_kappa) if raters[1:] else None)
        instead = as_rater.reason if as_rater else None
        if own and not instead and _helps(own, found):
            instead = why.better_cut(cut=own.cut, two_levels=len(scale.levels) == 2)
        reasons = [why.unordered_levels()] * (not (scale.ordered or scale.compares))
        reasons += [why.unknown_chances()] * (drawn == "by_verdict" and not found.strata)
        warnings, looks = list(_warnings(file, name)), len(judges)
        results[name] = TableAgreement(
            found,
            grade(found, bars, looks=looks, reasons=reasons, warnings=warnings, instead=instead),
            None if pass_level is None else _rate(found),
            as_rater,
            difference(table, scale, releases, is_random=drawn == "random") if releases else None,
            own,
        )
    return _ranked(results, bars) if len(judges) > 1 else results[judges[0]]


def _own_cut(table: Frame, scale: Scale, bars: Bars) -> OwnCut | None:
    """Where a judge with graded scores or levels should have its pass line."""
    rows, levels = table[is_closed(table)], ratings(table, scale)
    scores = rows.score.to_numpy()
    if not scale.passing or np.isnan(scores).any() or len(np.unique(scores)) < 3:
        return None
    sides, goal = levels.merged(scale.line), Goal(2, 1, max_false_pass=bars.max_false_pass)
    if not (best := best_cuts(scores, sides.human, rows.weight, rows.cluster, goal)):
        return None
    [cut], unseen = best
    sides = replace(sides, judge=unseen)
    kappa, lowest = sides.kappa(), min(scores[scores >= cut], default=cut)
    return kappa and OwnCut(float(lowest), kappa, sides.false_pass())


def _helps(own: OwnCut | None, found: Agreement) -> bool:
    now = found.pass_kappa.value if found.pass_kappa else 0
    return bool(own and own.kappa.value >= now + CLEAR_GAIN)


def _rate(found: Agreement) -> PassRate:
    table, scale = found.table, found.scale
    passed, skipped = table.judge.isin(scale.passing).to_numpy(), table.status == "skipped"
    rated = is_due(table) & ~skipped.to_numpy()
    groups = None if clusters_of(table) is None else table.cluster.tolist()
    if is_due(table).all():
        note = "That is of these rows alone. A corrected rate needs the unlabelled rows too."
        return raw_rate(passed.tolist(), groups).model_copy(update={"note": note})
    good, drawn = np.array(passing_shares(table[rated], scale)), strata_of(table[rated], table)
    counts = np.zeros((len(drawn.sizes) if drawn else 1, 2, 2))
    codes = drawn.codes if drawn else np.zeros(len(good), dtype=np.intp)
    for side, amounts in enumerate((1 - good, good)):
        np.add.at(counts[:, side], (codes, passed[rated].astype(np.intp)), amounts)
    missing, lacking = np.zeros((len(counts), 3)), strata_of(table[skipped], table)
    places = lacking.codes if lacking else np.zeros(skipped.sum(), dtype=np.intp)
    np.add.at(missing, (places, passed[skipped.to_numpy()].astype(np.intp)), 1)
    sizes = drawn.sizes.tolist() if drawn else None
    labels = LabelCounts(counts, sizes, found.design_effect, missing)
    return corrected_rate(passed.tolist(), groups, labels, among_them=True, sampled=found.weighted)


def _ranked(results: Mapping[str, TableAgreement], bars: Bars) -> TableRanking:
    """A judge that skips the hard rows gets a flattering kappa, so it comes after the rest."""
    found = {name: each.agreement for name, each in results.items()}
    patchy = [name for name, each in found.items() if each.scored_share < bars.min_scored]

    def merit(judge: str) -> tuple[bool, float]:
        kappa = found[judge].kappa_on(bars.grade_on)
        return judge not in patchy, kappa.value if kappa else -math.inf

    best, *rest = order = sorted(results, key=merit, reverse=True)
    table, scale = found[best].table, found[best].scale
    gaps = {judge: paired_gain(table, found[judge].table, scale, bars.grade_on) for judge in rest}
    return TableRanking({judge: results[judge] for judge in order}, gaps, bars.grade_on, patchy)


def _warnings(file: ScoreTable, judge: str) -> Iterator[str]:
    if file.totals:
        yield f"Left out as a total: {file.totals}."
    if judge in file.uncut:
        yield (
            "Its scores are cut where they match the labels best. Each labelled row is judged by "
            "cuts that were chosen without it."
        )
    if unread := file.unread.get(judge):
        yield (
            f"The judge's column has {count(len(unread), 'value')} that no label uses, counted "
            f"as unscored: {quoted(unread)}. If they are levels, list all with "
            f"{option('levels')} or translate them with {option('rename')}; if they are "
            f"numeric scores, use {option('cuts')}."
        )
    if (levels := len(file.scale.levels)) > MAX_LEVELS:
        yield f"Nobody tells {levels} levels apart reliably. Use 2 to {MAX_LEVELS}."
