"""The remedy that spends no labels: weigh the judge's answer with other signals, and cut anew."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from judgekit.calibration.folds import Fold
from judgekit.display import count
from judgekit.errors import InputError
from judgekit.improving.workbench import Candidate, Proposal, Remedy, Rows, Workbench, sample_of
from judgekit.judging.judge import Judge
from judgekit.judging.settings import Fit
from judgekit.judging.signals import CODE_SIGNALS, OWN, code_signal, judge_of, judge_signals
from judgekit.measuring.judged_cases import measure_rows, unrelated_cases
from judgekit.stats import fitting
from judgekit.stats.cut_points import Floats, Ranks
from judgekit.stats.fitting import Choice, Offer, Sample, Weighing

TITLES = {
    fitting.AS_IT_IS: "the judge as it is",
    fitting.CUTS: "the judge with new cut points",
    fitting.CODE: "code alone",
    fitting.WITH_CODE: "the judge with code",
    fitting.JURY: "a jury",
    fitting.JURY_WITH_CODE: "a jury with code",
}
# A probability is read only if this share of the verdicts has one, as the others go unscored.
MIN_COVERAGE = 0.97

Folded = Sequence[tuple[NDArray[np.bool_], Choice]]


def fit_judge(bench: Workbench) -> Proposal | None:
    judges, name = {OWN: bench.judge, **bench.jury}, bench.criterion.name
    # A judge that was shown a case's answer is too good on it to be weighed there.
    shown = {
        c for judge in judges.values() for c in judge.card(bench.rubric).criteria[name].tuned_on
    }
    cases = unrelated_cases(bench.cases, [case for case in bench.cases if case.id in shown])
    if len({case.cluster for case in cases}) < 2:
        return None
    heard = {name: bench.score(judge, cases) for name, judge in judges.items()}
    rows, goal = heard[OWN], bench.goal
    signals, offer = _signals(bench, judges, heard)
    sample = sample_of(rows, signals)
    if not sample.clusters.any():
        return None
    choice = fitting.choose(sample, offer, goal)
    folded = list(fitting.choose_in_folds(sample, offer, goal))
    unseen = np.where(sample.ranks(choice.weighing) < 0, -1, _unseen_ranks(sample, folded))
    fit = choice.weighing._asdict() | {"fitted_on": sorted(case.id for case in cases)}
    return Proposal(
        {} if choice.name == fitting.AS_IT_IS else {"fit": fit},
        TITLES[choice.name],
        rows,
        _judged_as(rows, unseen),
        candidates={
            name: Candidate(
                TITLES[name],
                measure_rows(
                    bench.criterion, _judged_as(rows, _unseen_ranks(sample, folded, name))
                ),
                None if name == fitting.AS_IT_IS else _trade(sample, folded, name, goal.line),
            )
            for name in choice.candidates
        },
        folds=[_fold(rows, sample, held, each.weighing, choice.weighing) for held, each in folded],
    )


FITTING = Remedy(fit_judge, spends=lambda bench: [])


def _signals(
    bench: Workbench, judges: Mapping[str, Judge], heard: Mapping[str, Rows]
) -> tuple[dict[str, Floats], Offer]:
    """Each judge's most telling signal, and the code signals that every case has."""
    signals: dict[str, Floats] = {}
    best = {}
    for name, rows in heard.items():
        number = judges[name].kind.first.number
        said = [judge_signals(name, r.verdict, r.criterion, number(r.verdict)) for r in rows]
        odds, numbers, levels = keys = [
            f"{name}.{each}" for each in ("log_odds", "number", "level")
        ]
        signals |= {key: np.array([each.get(key, np.nan) for each in said]) for key in keys}
        known = {key: signals[key][~np.isnan(signals[key])] for key in keys}
        if len(known[odds]) >= max(MIN_COVERAGE * len(known[levels]), 1):
            best[name] = odds
        else:
            is_finer = len(set(known[numbers])) > len(set(known[levels]))
            best[name] = (
                numbers if is_finer and len(known[numbers]) >= len(known[levels]) else levels
            )
        if len(known[best[name]]) < len(rows) / 2:
            problem = next(row.verdict.problem for row in rows if row.verdict.problem)
            raise InputError(
                f"{judges[name].name} scored only {len(known[best[name]]):,} of "
                f"{count(len(rows), 'case')} on {bench.criterion.name}, too few to tune with. "
                f"Mend that first ({problem})."
            )
    code, mode, scope = {}, bench.rubric.mode, bench.criterion.judges
    for name, signal in CODE_SIGNALS.items():
        values = [code_signal(name, row.case.texts, mode, scope) for row in heard[OWN]]
        if None not in values:
            signals[name], code[name] = np.array(values), 1 if signal.higher_is_better else -1
    return signals, Offer(f"{OWN}.level", best.pop(OWN), code, list(best.values()))


def _unseen_ranks(sample: Sample, folded: Folded, candidate: str | None = None) -> Ranks:
    """Each case's level under its fold's fit of a candidate or, by default, its fold's choice."""
    ranks = np.empty(len(sample.human), dtype=np.intp)
    for held, choice in folded:
        ranks[held] = sample.ranks(choice.candidates[candidate or choice.name])[held]
    return ranks


def _judged_as(rows: Rows, ranks: Ranks) -> Rows:
    levels = [*rows[0].criterion.levels, None]
    return [replace(row, judge=levels[rank]) for row, rank in zip(rows, ranks, strict=True)]


def _trade(
    sample: Sample, folded: Folded, candidate: str, line: int
) -> tuple[Floats, Floats] | None:
    from sklearn.metrics import roc_curve

    leads = np.empty(len(sample.human))
    for held, choice in folded:
        weighing = choice.candidates[candidate]
        leads[held] = sample.points(weighing)[held] - weighing.cuts[line - 1]
    kept = ~np.isnan(leads) & (sample.weights > 0)
    good = sample.human[kept] >= line
    if good.all() or not good.any():
        return None
    let_through, passed, _ = roc_curve(good, leads[kept], sample_weight=sample.weights[kept])
    return let_through, 1 - passed


def _fold(
    rows: Rows, sample: Sample, held: NDArray[np.bool_], weighing: Weighing, final: Weighing
) -> Fold:
    """What a calibration needs to score these cases as this fold did."""
    judges = set(map(judge_of, final.weights)) - {None}
    read = {
        s: w for s, w in weighing.weights.items() if s in final.weights or judge_of(s) in judges
    }
    others = {s: w for s, w in weighing.weights.items() if s not in read}
    points = sample.points(weighing._replace(weights=others)).tolist()
    return Fold(
        fit=Fit(weights=read, typical=weighing.typical, cuts=tuple(weighing.cuts)),
        cases={
            rows[n].case.id: (rows[n].case.digest, None if np.isnan(points[n]) else points[n])
            for n in np.flatnonzero(held).tolist()
        },
    )
