"""What a calibration needs to know of fits: a judge's signals, and the folds of a fitted judge.

A case that a judge was fitted on still counts, under the fit that did not see its cluster.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from judgekit.cases import Case
from judgekit.copies import cluster_names
from judgekit.files import Record
from judgekit.golden.folder import LedgerRecord
from judgekit.golden.golden_set import GoldenSet
from judgekit.golden.settings import Bars
from judgekit.judging.combining import (
    CODE_SIGNALS,
    OWN,
    READINGS,
    code_signal,
    judge_signals,
    level_under,
)
from judgekit.judging.runs import Run, Verdict
from judgekit.judging.settings import Fit
from judgekit.levels import as_number
from judgekit.measuring.table import Frame, Scale, is_due, ranks, with_judge
from judgekit.modes import Mode
from judgekit.rubric import Criterion
from judgekit.stats.fitting import Goal, Offer, Sample, could_gain
from judgekit.stats.intervals import Floats

MIN_TUNING_CASES = 10
# A probability is read only if this share of the verdicts has one, as the others go unscored.
MIN_COVERAGE = 0.97


class Fold(Record):
    """A fit, and the cases that played no part in it or in its choice.

    Each case has its texts' hash, and the points that it got from signals which the final fit
    does not read. The other signals are read afresh, so a model that has got worse shows it.
    """

    fit: Fit
    cases: dict[str, tuple[str, float | None]]

    def level(self, verdict: Verdict | None, criterion: Criterion) -> str | None:
        """This fit's level for the final fit's verdict on one of its cases."""
        if verdict is None or verdict.score is None:
            return None
        if (other_points := self.cases[verdict.case][1]) is None:
            return None
        return level_under(self.fit, verdict.signals or {}, criterion, other_points)


class Folds(LedgerRecord):
    """Filed under the fitted judge's fingerprint, so that a judge edited by hand has none."""

    kind: ClassVar[str] = "folds"

    folds: list[Fold]


class Heard(NamedTuple):
    """A judge's verdicts by case, and how to read the number that it gave in one."""

    verdicts: Mapping[str, Verdict]
    number: Callable[[Verdict], float | None]


def out_of_fold(golden: GoldenSet, run: Run, criterion: Criterion) -> dict[str, str | None] | None:
    """The cases that count for a fitted judge, each with its level. None for any other judge."""
    card, verdicts = run.judge.criteria[criterion.name], run.by_criterion[criterion.name]
    if not (records := Folds.find(golden.path, criterion.name, card.fingerprint)):
        return None
    folds = records[-1].folds
    cluster_of = dict(zip(golden.by_id, cluster_names(golden.cases), strict=True))
    # Groups can change after a fit. One that now spans two folds was seen by the fits of both.
    places = defaultdict(set)
    for place, fold in enumerate(folds):
        for case_id in fold.cases.keys() & cluster_of.keys():
            places[cluster_of[case_id]].add(place)
    spent = {cluster_of.get(case_id) for case_id in card.tuned_on}
    levels = {}
    for case in (case for case in golden.cases if cluster_of[case.id] not in spent):
        verdict, own = verdicts.get(case.id), [folds[n] for n in places[cluster_of[case.id]]]
        if not own:
            levels[case.id] = verdict.score if verdict else None
        elif len(own) == 1 and case.id in own[0].cases and own[0].cases[case.id][0] == case.digest:
            levels[case.id] = own[0].level(verdict, criterion)
    return levels


def worth_tuning(
    table: Frame, cases: Mapping[str, Case], run: Run, criterion: Criterion, bars: Bars
) -> bool:
    """Whether the judge's finer scores, or signals in code, clearly beat its verdicts.

    It makes no call. A judge that is fitted already has had that gain.
    """
    verdicts = run.by_criterion[criterion.name]
    rows = labelled(table[~table.held_out & table.case.isin(list(verdicts))])
    if "fit" in run.judge.criteria[criterion.name].parts or len(rows) < MIN_TUNING_CASES:
        return False
    heard = {OWN: Heard(verdicts, lambda verdict: as_number(verdict.raw))}
    signals, offer = signals_of([cases[case] for case in rows.case], heard, criterion)
    return could_gain(sample_of(rows, criterion, signals), offer, goal_of(criterion, bars))


def labelled(table: Frame) -> Frame:
    """The rows that a fit may learn from, weighted as if the judge had scored them all."""
    kept = is_due(table) & table.human.notna() & (table.status != "deleted")
    any_level = table.human.cat.categories[0]
    weights = with_judge(table, dict.fromkeys(table.case[kept], any_level)).weight
    return table.assign(weight=weights)[kept]


def sample_of(
    rows: Frame, criterion: Criterion, signals: Mapping[str, Floats] | None = None
) -> Sample:
    """Labelled rows as arrays."""
    clusters = np.unique(rows.cluster.to_numpy(dtype=str), return_inverse=True)[1]
    human = ranks(rows.human, Scale.of(criterion))
    return Sample(signals or {}, human, rows.weight.to_numpy(dtype=float), clusters)


def goal_of(criterion: Criterion, bars: Bars) -> Goal:
    line = Scale.of(criterion).line if criterion.passing else 0
    return Goal(
        levels=len(criterion.levels),
        line=line,
        by_decision=bool(line) and bars.grade_on == "pass",
        max_false_pass=bars.max_false_pass,
        min_kappa=bars.min_kappa,
        is_pair=not criterion.ordered,
    )


def signals_of(
    cases: Sequence[Case], heard: Mapping[str, Heard], criterion: Criterion
) -> tuple[dict[str, Floats], Offer]:
    """All signals by case, and what to offer: each judge's most telling one, and those in code."""
    signals: dict[str, Floats] = {}
    best = {}
    for name, (verdicts, number_of) in heard.items():
        own = [verdicts[case.id] for case in cases]
        said = [judge_signals(name, each, criterion, number_of(each)) for each in own]
        odds, number, level = keys = [f"{name}.{reading}" for reading in READINGS]
        signals |= {key: np.array([each.get(key, np.nan) for each in said]) for key in keys}
        known = {key: signals[key][~np.isnan(signals[key])] for key in keys}
        is_finer = len(set(known[number])) > len(set(known[level]))
        if len(known[odds]) >= max(MIN_COVERAGE * len(known[level]), 1):
            best[name] = odds
        else:
            best[name] = number if is_finer and len(known[number]) >= len(known[level]) else level
    code, mode = {}, Mode.POINTWISE if criterion.ordered else Mode.PAIRWISE
    for name, signal in CODE_SIGNALS.items():
        values = [code_signal(name, case.texts, mode, criterion.judges) for case in cases]
        if None not in values:
            signals[name], code[name] = np.array(values), 1 if signal.higher_is_better else -1
    return signals, Offer(f"{OWN}.level", best.pop(OWN), code, list(best.values()))
