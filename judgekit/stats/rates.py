"""The pass rate that people would give, from a judge's verdicts and some labels; and its change.

Each estimator fits one way of choosing the labelled cases. A table counts those cases by people's
fail and pass (rows) and by the judge's (columns). `others` are the judge's fails and passes on the
outputs without a label. Counts need not be whole: divide them by their design effect.
"""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from judgekit.stats.intervals import DRAWS, Estimate, from_draws, share_of, t_critical
from judgekit.stats.strata import Array, WeightedTable, share

_IF_BAD = share([[0, 1], [0, 0]], among=[[1, 1], [0, 0]])
_IF_GOOD = share([[0, 0], [0, 1]], among=[[0, 0], [1, 1]])


def prediction_powered(labelled: ArrayLike, others: ArrayLike) -> Estimate | None:
    """For labels drawn at random from the outputs being measured (PPI++). None without labels."""
    table, rest = np.asarray(labelled, dtype=float), np.asarray(others, dtype=float)
    labels, unlabelled = table.sum(), rest.sum()
    if not labels:
        return None
    human_rate, judge_rate = table[1].sum() / labels, table[:, 1].sum() / labels
    if not unlabelled or not (table.sum(axis=0) + rest).all():
        return share_of(human_rate, labels)

    # The judge gets the weight that minimises the variance: none, if it tells us nothing.
    overall = (table[:, 1].sum() + rest[1]) / (labels + unlabelled)
    judge_variance = overall * (1 - overall)
    covariance = table[1, 1] / labels - human_rate * judge_rate
    weight = np.clip(covariance / (judge_variance * (1 + labels / unlabelled)), 0, 1)
    value = np.clip(human_rate + weight * (rest[1] / unlabelled - judge_rate), 0, 1)

    # Half a case in each cell stands for the errors that a small sample happened to miss.
    shares = (table + 0.5) / (labels + 2)
    passed, judged = np.indices((2, 2), dtype=np.float64)
    variance = _variance(passed - weight * judged, shares) / labels
    variance += weight**2 * judge_variance / unlabelled
    return share_of(value, _variance(passed, shares) / variance)


def stratified(tables: ArrayLike, sizes: ArrayLike, effect: float = 1) -> Estimate | None:
    """For labels drawn within strata of the outputs being measured. None if one has no label."""
    labels = np.asarray(tables).sum(axis=2)
    if not labels.any() or np.any(~labels.any(axis=1) & (np.asarray(sizes) > 0)):
        return None
    return WeightedTable(labels, sizes).estimate(share([0, 1]), effect)


def rogan_gladen(labelled: ArrayLike, others: ArrayLike) -> Estimate | None:
    """For other outputs than the labelled ones, assuming that the error rates carry over.

    None unless the labels show that the judge passes good cases more often than bad ones.
    """
    counts = np.array([others, *np.asarray(labelled)], dtype=float)
    if not counts.any(axis=1).all():
        return None
    random = np.random.default_rng(0)
    return _undo_errors(
        counts[:, 1] / counts.sum(axis=1), np.array([_draw_rate(c, random) for c in counts])
    )


def weighted_rogan_gladen(
    labelled: WeightedTable, others: ArrayLike, effect: float = 1
) -> Estimate | None:
    """`rogan_gladen` with error rates that are weighted, and so are uncertain together."""
    rest = np.asarray(others, dtype=float)
    if not (rest.any() and labelled.total.any(axis=1).all()):
        return None
    raw = _draw_rate(rest, np.random.default_rng(1))
    seen = np.array([rest[1] / rest.sum(), _IF_BAD(labelled.total), _IF_GOOD(labelled.total)])
    draws = (np.array([raw, _IF_BAD(each), _IF_GOOD(each)]) for each in labelled.draws(effect))
    return _undo_errors(seen, *draws)


def continuity_corrected(rate: Estimate, outputs: float) -> Estimate:
    """The interval, widened to what so few outputs allow. Wilson's is too narrow on a handful."""
    half_a_case = 0.5 / outputs
    low = share_of(max(rate.value - half_a_case, 0), outputs).low
    high = share_of(min(rate.value + half_a_case, 1), outputs).high
    return Estimate(rate.value, min(rate.low, low), max(rate.high, high))


def product(first: Estimate, second: Estimate) -> Estimate:
    """A share of a share, where the two were measured independently."""
    value = first.value * second.value
    down = math.hypot(value - first.low * second.value, value - first.value * second.low)
    up = math.hypot(first.high * second.value - value, first.high * (second.high - second.value))
    return Estimate(value, value - down, value + up).clip(0, 1)


def rate_change(
    passed: NDArray[np.bool_],
    is_new: NDArray[np.bool_],
    clusters: NDArray[np.intp],
    confidence: float = 0.95,
) -> Estimate:
    """The new release's pass rate minus the old one's. Each array covers the outputs of both.

    The variance is summed by cluster, so two answers to one input are compared as a pair. Each
    release gets one imagined miss, which keeps a handful of moves from being a finding.
    """
    codes = np.unique(clusters, return_inverse=True)[1]
    pulls, change, imagined, fewest = np.zeros(codes.max() + 1), 0.0, 0.0, math.inf
    for sign, rows in ((-1, ~is_new), (1, is_new)):
        rate, outputs = passed[rows].mean(), rows.sum()
        change += sign * rate
        pulls += sign * np.bincount(codes[rows], passed[rows] - rate, len(pulls)) / outputs
        count = outputs**2 / np.sum(np.bincount(codes[rows]) ** 2)
        imagined, fewest = imagined + count**-2, min(fewest, count)
    variance = pulls @ pulls * fewest / max(fewest - 1, 1) + imagined
    reach = t_critical(confidence, fewest - 1) * math.sqrt(variance)
    return Estimate(change, change - reach, change + reach).clip(-1, 1)


def _undo_errors(seen: Array, *draws: Array) -> Estimate | None:
    """Each argument holds the judge's pass rate overall, on bad outputs and on good ones."""

    def corrected(rates: Array) -> Array:
        raw, if_bad, if_good = rates
        return np.asarray((raw - if_bad) / np.maximum(if_good - if_bad, 1e-9))

    if any(np.quantile(if_good - if_bad, 0.025) <= 0 for _, if_bad, if_good in draws):
        return None
    value = float(corrected(seen))
    # A value beyond 0 or 1 takes its interval back with it; clipping alone could leave no width.
    overshoot = value - min(max(value, 0), 1)
    return from_draws(value - overshoot, *(corrected(each) - overshoot for each in draws)).clip(
        0, 1
    )


def _draw_rate(counts: Array, random: np.random.Generator) -> NDArray[np.float64]:
    """Pass rates that could have given these fails and passes (Jeffreys' prior)."""
    fails, passes = counts
    return random.beta(passes + 0.5, fails + 0.5, DRAWS)


def _variance(values: Array, shares: Array) -> float:
    return float(np.sum(shares * (values - np.sum(shares * values)) ** 2))
