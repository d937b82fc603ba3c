"""The pass rate that people would give, from a judge's verdicts and some labels.

Each estimator fits one way of choosing the labelled cases. All take the human labels, the
judge's verdicts on those cases, and its verdicts on the others, with True for a pass.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from judgekit.stats.agreement import confusion
from judgekit.stats.intervals import DRAWS, Estimate, from_draws, share_of


def prediction_powered(
    human: ArrayLike, judge: ArrayLike, judge_unlabelled: ArrayLike
) -> Estimate | None:
    """For labels drawn at random from the outputs being measured (PPI++). None without labels."""
    table, rest = _counts(human, judge, judge_unlabelled)
    labels, others = table.sum(), rest.sum()
    if not labels:
        return None
    human_rate, judge_rate = table[1].sum() / labels, table[:, 1].sum() / labels
    overall = (table[:, 1].sum() + rest[1]) / (labels + others)
    if not others or overall in (0, 1):
        return share_of(human_rate, labels)

    # The judge gets the weight that minimises the variance: none, if it tells us nothing.
    judge_variance = overall * (1 - overall)
    covariance = table[1, 1] / labels - human_rate * judge_rate
    weight = np.clip(covariance / (judge_variance * (1 + labels / others)), 0, 1)
    value = np.clip(human_rate + weight * (rest[1] / others - judge_rate), 0, 1)

    # Half a case in each cell stands for the errors that a small sample happened to miss.
    shares = (table + 0.5) / (labels + 2)
    passed, judged = np.indices((2, 2), dtype=np.float64)
    variance = _variance(passed - weight * judged, shares) / labels
    variance += weight**2 * judge_variance / others
    return share_of(value, _variance(passed, shares) / variance)


def stratified(
    human: ArrayLike, judge: ArrayLike, judge_unlabelled: ArrayLike, *, seed: int = 0
) -> Estimate | None:
    """For labels drawn by the judge's verdict from the outputs being measured (Begg and Greenes).

    None if the judge gave a verdict, pass or fail, for which no case is labelled.
    """
    table, rest = _counts(human, judge, judge_unlabelled)
    labelled = table.sum(axis=0)
    verdicts = labelled + rest
    if not labelled.any() or np.any((labelled == 0) & (verdicts > 0)):
        return None
    value = np.sum(verdicts * table[1] / np.maximum(labelled, 1)) / verdicts.sum()
    random = np.random.default_rng(seed)
    raw, if_failed, if_passed = (_draw_rate(counts, random) for counts in (verdicts, *table.T))
    return from_draws(value, raw * if_passed + (1 - raw) * if_failed).clip(0, 1)


def rogan_gladen(
    human: ArrayLike, judge: ArrayLike, judge_unlabelled: ArrayLike, *, seed: int = 0
) -> Estimate | None:
    """For a curated golden set, assuming that the judge's error rates carry over from it.

    None unless the labels show that the judge passes good cases more often than bad ones.
    """
    table, rest = _counts(human, judge, judge_unlabelled)
    counts = (rest, *table)
    if not all(count.any() for count in counts):
        return None
    random = np.random.default_rng(seed)
    raw, if_bad, if_good = (_draw_rate(count, random) for count in counts)
    if np.quantile(if_good - if_bad, 0.025) <= 0:
        return None
    draws = (raw - if_bad) / np.maximum(if_good - if_bad, 1e-9)
    raw_seen, if_bad_seen, if_good_seen = (count[1] / count.sum() for count in counts)
    value = (raw_seen - if_bad_seen) / (if_good_seen - if_bad_seen)
    # A value beyond 0 or 1 takes its interval back with it; clipping alone could leave no width.
    overshoot = value - np.clip(value, 0, 1)
    return from_draws(np.clip(value, 0, 1), draws - overshoot).clip(0, 1)


def _counts(
    human: ArrayLike, judge: ArrayLike, judge_unlabelled: ArrayLike
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The labelled cases' confusion table, and the others' fails and passes."""
    rest = np.bincount(np.asarray(judge_unlabelled, dtype=bool), minlength=2)
    return confusion(human, judge, 2), rest


def _draw_rate(counts: NDArray[np.intp], random: np.random.Generator) -> NDArray[np.float64]:
    """Pass rates that could have given these fails and passes (Jeffreys' prior)."""
    fails, passes = counts
    return random.beta(passes + 0.5, fails + 0.5, DRAWS)


def _variance(values: NDArray[np.float64], shares: NDArray[np.float64]) -> float:
    return float(np.sum(shares * (values - np.sum(shares * values)) ** 2))
