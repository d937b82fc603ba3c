"""Counting the cases that a judge was fitted on, each under a fit that did not see its group."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

from judgekit.copies import cluster_names
from judgekit.files import Record
from judgekit.golden.golden_set import GoldenSet
from judgekit.golden.ledger import LedgerRecord
from judgekit.judging.kinds.fitted import level_under
from judgekit.judging.runs import TaskCard
from judgekit.judging.settings import Fit
from judgekit.measuring.judged_cases import JudgedCase, ranks, unrelated, weights
from judgekit.stats.thresholds import fit_thresholds, out_of_fold


class Fold(Record):
    """A fit, and the cases that played no part in it or in its choice.

    Each case has its texts' hash, and the points that it got from signals which the final fit
    does not read. The other signals are read afresh, so a model that has got worse shows it.
    """

    fit: Fit
    cases: dict[str, tuple[str, float | None]]

    def judged(self, row: JudgedCase) -> JudgedCase:
        other_points, level = self.cases[row.case.id][1], None
        if other_points is not None and row.verdict.score is not None:
            level = level_under(self.fit, row.verdict.signals or {}, row.criterion, other_points)
        if level == row.judge:
            return row
        note = f"It counts here as {level or 'unscored'}, by a fit that did not see this case."
        explanation = f"{note} The final fit says {row.judge}. {row.verdict.explanation}"
        return replace(row, judge=level, verdict=replace(row.verdict, explanation=explanation))


class Folds(LedgerRecord):
    """Filed under the fitted judge's fingerprint, so that a judge edited by hand has none."""

    kind: ClassVar[str] = "folds"

    folds: list[Fold]


def cross_validated(
    golden: GoldenSet, rows: Sequence[JudgedCase], card: TaskCard
) -> list[JudgedCase] | None:
    """The rows that count, if the judge is as it was fitted. Else None."""
    if "fit" not in card.parts:
        return _under_thresholds(rows, card) if card.out_of_fold else None
    records = Folds.find(golden.path, rows[0].criterion.name, card.fingerprint) if rows else []
    return _under_folds(golden, rows, card, records[-1].folds) if records else None


def _under_folds(
    golden: GoldenSet, rows: Sequence[JudgedCase], card: TaskCard, folds: Sequence[Fold]
) -> list[JudgedCase]:
    place = {case: n for n, fold in enumerate(folds) for case in fold.cases if case in golden.by_id}
    names = cluster_names(golden.cases)
    cluster = {case.id: name for case, name in zip(golden.cases, names, strict=True)}
    # Groups can change after a fit. One that now spans two folds was seen by the fits of both.
    folds_of = defaultdict(set)
    for case_id, n in place.items():
        folds_of[cluster[case_id]].add(n)
    spent = {cluster.get(case) for case in card.tuned_on}
    counted = []
    for row in rows:
        case, name = row.case, cluster[row.case.id]
        if name in spent:
            continue
        if name not in folds_of:
            counted.append(row)
        elif case.id in place and len(folds_of[name]) == 1:
            fold = folds[place[case.id]]
            counted += [fold.judged(row)] if fold.cases[case.id][0] == case.digest else []
    return counted


def _under_thresholds(rows: Sequence[JudgedCase], card: TaskCard) -> list[JudgedCase] | None:
    """For a file with `out_of_fold`, whose folds were not recorded: the fit is made again."""
    tuned_on = set(card.tuned_on)
    fitted = [row for row in rows if row.case.id in tuned_on and row.judge is not None]
    chances = [row.verdict.probability for row in fitted if row.verdict.probability is not None]
    groups = cluster_names([row.case for row in fitted])
    if len(chances) < len(fitted) or len(set(groups)) < 2:
        return None
    levels, human, weighed = list(rows[0].criterion.levels), ranks(fitted)[0], weights(fitted)
    if tuple(fit_thresholds(chances, human, len(levels), weighed)) != card.thresholds:
        return None
    folded = out_of_fold(chances, human, len(levels), groups=groups, weights=weighed)
    unseen = {row.case.id: levels[rank] for row, rank in zip(fitted, folded, strict=True)}
    counted = tuned_on | {row.case.id for row in unrelated(rows, [row.case for row in fitted])}
    return [
        replace(row, judge=unseen.get(row.case.id, row.judge))
        for row in rows
        if row.case.id in counted
    ]
