"""What the simulations share. `pytest tests/stats -s` prints their figures."""

import csv

import numpy as np

from judgekit.stats import rates


def report(what, figure):
    print(f"\n{what}: {figure:.3f}", end=" ")
    return figure


def coverage(what, estimates, truth):
    """The share of intervals that hold the truth, among those that are defined."""
    held = [estimate.low <= truth <= estimate.high for estimate in estimates if estimate]
    assert len(held) >= 0.95 * len(estimates)
    return report(f"{what}, coverage", np.mean(held))


def excludes_zero(estimate):
    return estimate is not None and not estimate.low <= 0 <= estimate.high


def noisy(random, ranks, levels, errors):
    """A copy of the ranks, in which a share moves to any other level."""
    wrong = random.random(np.shape(ranks)) < errors
    return (ranks + wrong * random.integers(1, levels, np.shape(ranks))) % levels


def alike_in_groups(random, draw, groups, correlation):
    """Values from `draw(count)`, of which any two in one group have this correlation."""
    copies = random.random(len(groups)) < correlation**0.5
    return np.where(copies, draw(groups.max() + 1)[groups], draw(len(groups)))


def nq301(shared, rater):
    """Yes, No or blank for each of the 1,490 answers."""
    with (shared / f"data/nq301/NQ301_{rater}.tsv").open(encoding="utf-8", newline="") as file:
        return np.array([row["Acceptable?"] for row in csv.DictReader(file, delimiter="\t")])


def _counted(human, judge, others):
    cells = 2 * np.asarray(human, dtype=int) + np.asarray(judge, dtype=int)
    table = np.bincount(cells, minlength=4).reshape(2, 2)
    return table, np.bincount(np.asarray(others, dtype=int), minlength=2)


def prediction_powered(*columns):
    """Each estimator takes the labels, the verdicts on those cases, and the other verdicts."""
    return rates.prediction_powered(*_counted(*columns))


def rogan_gladen(*columns):
    return rates.rogan_gladen(*_counted(*columns))


def stratified(*columns):
    table, others = _counted(*columns)
    return rates.stratified([table * [1, 0], table * [0, 1]], table.sum(axis=0) + others)
