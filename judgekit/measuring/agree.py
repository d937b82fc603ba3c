"""`agree`: measuring judges from a file of labels and scores, with no golden set."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, get_args

import numpy as np
import pandas as pd

from judgekit import reasons as why
from judgekit.advice import option, step
from judgekit.display import Block, Displayed, Heading, Text, number
from judgekit.errors import InputError, choices
from judgekit.golden.settings import Bars, GradeOn
from judgekit.measuring.agreement import Agreement, figure
from judgekit.measuring.grading import Assessment, Grade, grade
from judgekit.measuring.pass_rates import Difference, PassRate, table_difference, table_rate
from judgekit.measuring.ranking import Rival, best_first, ranking_blocks, with_gaps
from judgekit.measuring.raters import Parity, parity
from judgekit.measuring.score_table import HowDrawn, ScoreTable
from judgekit.measuring.table import is_closed
from judgekit.stats.fitting import Goal, best_cuts
from judgekit.stats.intervals import Estimate
from judgekit.tables.table import TableSource, read_table

# How much kappa a judge's own cut must add to be worth a word.
CLEAR_GAIN = 0.05


class OwnCut(NamedTuple):
    """The score from which a judge's outputs should pass, and what that gives out of fold."""

    cut: float
    kappa: Estimate
    false_pass: Estimate | None

    def beats(self, found: Agreement) -> bool:
        """Whether it is clearly better than a judge as it is."""
        return self.kappa.value >= (found.pass_kappa.value if found.pass_kappa else 0) + CLEAR_GAIN

    def __str__(self) -> str:
        return (
            f"kappa {number(self.kappa)} when scores from {self.cut:g} up pass, on rows that "
            "played no part in choosing that cut"
        )


@dataclass(frozen=True, repr=False)
class TableAgreement(Displayed, Assessment):
    """One judge against a file's labels, with the pass rates that were asked for."""

    rate: PassRate | None
    difference: Difference | None
    own_cut: OwnCut | None

    @property
    def unsettled(self) -> int:
        """How many rows have no label because their raters are split."""
        return self.agreement.missing.get("disputed", 0)

    def to_dict(self) -> dict[str, Any]:
        found = super().to_dict() | {"unsettled": self.unsettled}
        if own := self.own_cut:
            figures = figure("kappa", own.kappa) | figure("false_pass", own.false_pass)
            found["best_cut"] = {"cut": own.cut, **figures}
        for part in (self.rate, self.difference):
            found |= part.to_dict() if part else {}
        return found

    def frame(self) -> pd.DataFrame:
        """The figures as one row."""
        return pd.DataFrame([self.to_dict()])

    def blocks(self) -> Iterator[Block]:
        yield from self.grade.blocks()
        yield self.agreement.figures()
        yield self.agreement.confusion_table()
        yield from self.agreement.slice_blocks()
        if self.own_cut and self.own_cut.beats(self.agreement):
            yield Text(f"It does better at its own cut: {self.own_cut}.")
        difference = self.difference
        if difference and self.grade.outlook == "not_yet":
            # The next step asks for labels too, and one number is enough.
            difference = replace(difference, more_labels=None)
        parts = self.parity, self.rate, difference
        yield from (Text(part.sentence) for part in parts if part)
        # These rows may have been picked by verdict, which a set that imports them cannot know.
        certify = (
            "Only a certificate lets a judge gate releases. To earn one, make a golden set with "
            f"{step('draw')} from all of your outputs, and label it."
        )
        yield Text(f"Next: {self.grade.next_step if self.grade.remedy else certify}")


@dataclass(frozen=True, repr=False)
class TableRanking(Displayed):
    """Several judges against the same labels. Both `judges` and `rivals` have the best first."""

    judges: dict[str, TableAgreement]
    rivals: list[Rival]

    @property
    def ranking(self) -> list[str]:
        return list(self.judges)

    @property
    def table(self) -> pd.DataFrame:
        """Every judge's table, with its column's name under `judge_name`."""
        tables = (each.table.assign(judge_name=name) for name, each in self.judges.items())
        return pd.concat(tables, ignore_index=True)

    def to_dict(self) -> dict[str, Any]:
        judges = {
            each.name: each.result.to_dict() | figure("gap_to_best", each.gap_to_best)
            for each in self.rivals
        }
        return {"judges": judges, "ranking": self.ranking, "grade_on": self.rivals[0].bars.grade_on}

    def frame(self) -> pd.DataFrame:
        """The figures, with a row for each judge."""
        return pd.DataFrame.from_dict(self.to_dict()["judges"], orient="index")

    def blocks(self) -> Iterator[Block]:
        best, more = self.rivals[0], {}
        cuts = {name: each.own_cut for name, each in self.judges.items() if each.own_cut}
        if cuts:
            cells = {name: f"{x.kappa.value:z.2f} from {x.cut:g}" for name, x in cuts.items()}
            more["At its own cut"] = [cells.get(name, "–") for name in self.judges]
        findings = [x.parity.finding if x.parity else "unknown" for x in self.judges.values()]
        if set(findings) != {"unknown"}:
            more["Against a rater"] = [each.replace("_", " ") for each in findings]
        yield from ranking_blocks(self.rivals, more)
        leader = max(cuts, key=lambda name: cuts[name].kappa, default=None)
        if leader and cuts[leader].beats(best.shared):
            yield Text(f"At its own best cut, {leader} does better: {cuts[leader]}.", "warning")
        yield Text(
            f"Kappa is on {best.view}, and each gap rests on the rows that both judges scored. The "
            f"best of several is often lucky, so the grades allow for {len(self.judges):,} tries.",
            "quiet",
        )
        yield Heading(best.name)
        yield from self.judges[best.name].blocks()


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
    bars, scale, results = Bars(grade_on=grade_on), file.scale, {}
    if between and not scale.passing:
        raise InputError(
            f"{option('between')} compares pass rates. Name the lowest level that passes, with "
            f"{option('pass_level')}."
        )
    tables = file.tables(bars, drawn, tags=tags, failure=failure, group=group, release=between)
    for name, table in tables.items():
        found = Agreement(table, scale)
        own_cut, as_rater = _own_cut(found, bars), parity(table, scale, bars)
        if len(raters) > 1 and as_rater is None:
            as_rater = Parity(0, bars.min_kappa)
        warnings = list(file.warnings(name))
        results[name] = TableAgreement(
            agreement=found,
            grade=_grade(found, bars, len(judges), drawn, warnings, as_rater, own_cut),
            parity=as_rater,
            rate=None if pass_level is None else table_rate(found),
            difference=table_difference(found, is_random=drawn == "random") if between else None,
            own_cut=own_cut,
        )
    if len(judges) == 1:
        return results[judges[0]]
    rivals = [Rival(name=n, result=x, shared=x.agreement, bars=bars) for n, x in results.items()]
    rivals = best_first(with_gaps(rivals))
    return TableRanking({each.name: results[each.name] for each in rivals}, rivals)


def _grade(
    found: Agreement,
    bars: Bars,
    looks: int,
    drawn: HowDrawn,
    warnings: Sequence[str],
    as_rater: Parity | None,
    own_cut: OwnCut | None,
) -> Grade:
    """The usual grade, with the reasons and the steps that only a file can have."""
    reasons, scale = [], found.scale
    if not (scale.ordered or scale.compares):
        reasons.append(why.unordered_levels())
    if drawn == "by_verdict" and not found.strata:
        reasons.append(why.unknown_chances())
    instead = unclear = as_rater.reason if as_rater else None
    if not unclear and own_cut and own_cut.beats(found):
        instead = why.better_cut(cut=own_cut.cut, two_levels=len(scale.levels) == 2)
    graded = grade(
        found, bars, looks=looks, reasons=reasons, warnings=warnings, instead=lambda: instead
    )
    # Where the raters themselves miss the bar, settling their disputes would not help.
    if unclear and graded.remedy and graded.remedy.code == "open_cases":
        return replace(graded, remedy=unclear)
    return graded


def _own_cut(found: Agreement, bars: Bars) -> OwnCut | None:
    """Where a judge with graded scores or levels should have its pass line."""
    rows, sides = found.table[is_closed(found.table)], found.sides
    scores = rows.score.to_numpy()
    if sides is None or np.isnan(scores).any() or len(np.unique(scores)) < 3:
        return None
    goal = Goal(levels=2, line=1, max_false_pass=bars.max_false_pass)
    if not (best := best_cuts(scores, sides.human, rows.weight, rows.cluster, goal)):
        return None
    [cut], unseen = best
    sides = replace(sides, judge=unseen)
    kappa, lowest = sides.kappa(), min(scores[scores >= cut], default=cut)
    return OwnCut(float(lowest), kappa, sides.false_pass()) if kappa else None
