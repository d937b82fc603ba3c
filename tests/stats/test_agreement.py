import warnings
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import cohen_kappa_score, confusion_matrix

from judgekit.stats.agreement import Ratings, cross_table, kappa, kappa_difference
from tests.stats.simulation import alike_in_groups, coverage, excludes_zero, noisy, report

SCENARIOS = [
    ((0.5, 0.5), 0.96),
    ((0.85, 0.15), 0.92),
    ((0.5, 0.3, 0.2), 0.8),
    ((0.2,) * 5, 0.75),
]


def ratings(human, judge, levels, groups=None):
    return Ratings(np.array(human, int), np.array(judge, int), levels, groups)


def kappa_estimate(table, weights=None):
    cells = np.repeat(np.arange(table.size), table.ravel())
    return Ratings(*np.divmod(cells, len(table)), len(table)).kappa(weights=weights)


def true_table(shares, accuracy):
    """The judge's misses spread evenly over the other levels."""
    levels = len(shares)
    given_human = np.where(np.eye(levels), accuracy, (1 - accuracy) / (levels - 1))
    return np.array(shares)[:, None] * given_human


@given(st.data(), st.integers(2, 5), st.sampled_from([None, "linear", "quadratic"]))
def test_matches_scikit_learn(data, levels, weights):
    rank = st.integers(0, levels - 1)
    human, judge = zip(*data.draw(st.lists(st.tuples(rank, rank), min_size=1)), strict=True)
    with warnings.catch_warnings(action="ignore"):
        expected = cohen_kappa_score(human, judge, labels=range(levels), weights=weights)
    assert (
        cross_table(levels, human, judge) == confusion_matrix(human, judge, labels=range(levels))
    ).all()
    estimate = ratings(human, judge, levels).kappa(weights=weights)
    if np.isnan(expected):
        assert estimate is None
    else:
        assert estimate.value == pytest.approx(expected)
        assert estimate.low <= estimate.value <= estimate.high
        assert estimate.low < estimate.high


def test_kappa_is_undefined_only_when_both_sides_use_one_level():
    assert ratings([1] * 6, [1] * 6, 2).kappa() is None
    assert ratings([1] * 5 + [0], [1] * 6, 2).kappa().value == 0


@pytest.mark.parametrize("rank", [-1, 3])
def test_a_rank_outside_the_levels_is_refused(rank):
    with pytest.raises(ValueError, match="invalid entry"):
        cross_table(3, [1], [rank])


def test_the_order_of_cases_does_not_matter():
    random = np.random.default_rng(0)
    human, groups = random.integers(4, size=90), random.integers(25, size=90)
    judge, order = noisy(random, human, 4, 0.3), random.permutation(90)
    shuffled = ratings(human[order], judge[order], 4, groups=groups[order]).kappa()
    assert shuffled == ratings(human, judge, 4, groups=groups).kappa()
    assert (
        ratings(human, judge, 4, groups=np.arange(90)).kappa() == ratings(human, judge, 4).kappa()
    )


@pytest.mark.slow
@pytest.mark.parametrize("cases", [30, 50, 100])
@pytest.mark.parametrize(("shares", "accuracy"), SCENARIOS)
def test_coverage(shares, accuracy, cases):
    truth = true_table(shares, accuracy)
    estimate = cache(lambda cells: kappa_estimate(np.reshape(cells, truth.shape)))
    sets = 2000 if len(shares) == 2 else 500  # small tables repeat, so they come cheap
    tables = np.random.default_rng(0).multinomial(cases, truth.ravel(), sets)
    estimates = [estimate(tuple(cells)) for cells in tables]
    assert 0.91 <= coverage(f"kappa, {shares}, {cases} cases", estimates, kappa(truth)) <= 0.98


@pytest.mark.slow
def test_weighted_coverage():
    truth = true_table((0.5, 0.3, 0.2), 0.8)
    tables = np.random.default_rng(0).multinomial(50, truth.ravel(), 400).reshape(-1, 3, 3)
    for weights in ("linear", "quadratic"):
        estimates = [kappa_estimate(table, weights=weights) for table in tables]
        assert (
            0.91 <= coverage(f"{weights} kappa", estimates, kappa(truth, weights=weights)) <= 0.98
        )


@pytest.mark.slow
@pytest.mark.parametrize(("count", "size"), [(20, 5), (5, 20)])
def test_grouped_coverage(count, size):
    random, truth = np.random.default_rng(0), true_table((0.6, 0.4), 0.85)
    groups = np.repeat(np.arange(count), size)

    def draw(cases):
        return random.choice(4, cases, p=truth.ravel())

    sets = [np.divmod(alike_in_groups(random, draw, groups, 0.5), 2) for _ in range(500)]
    grouped = [ratings(*ranks, 2, groups=groups).kappa() for ranks in sets]
    ignoring = [ratings(*ranks, 2).kappa() for ranks in sets]
    assert 0.91 <= coverage(f"kappa, {count} groups of {size}", grouped, kappa(truth)) <= 0.99
    assert coverage("the same, ignoring the groups", ignoring, kappa(truth)) < 0.85


def test_a_difference_is_second_minus_first():
    random = np.random.default_rng(0)
    human = random.integers(3, size=200)
    first, second = noisy(random, human, 3, 0.4), noisy(random, human, 3, 0.1)
    difference = kappa_difference(human, first, second, 3)
    expected = cohen_kappa_score(human, second) - cohen_kappa_score(human, first)
    assert difference.value == pytest.approx(expected)
    assert difference.low > 0


@pytest.mark.parametrize(("fixed", "real"), [(0, False), (3, False), (7, True)])
def test_a_few_fixed_verdicts_prove_nothing(fixed, real):
    human = np.arange(100) % 2
    first, second = human ^ (np.arange(100) < 15), human ^ (np.arange(100) < 15 - fixed)
    difference = kappa_difference(human, first, second, 2)
    assert excludes_zero(difference) == real
    assert difference.low < difference.high


@pytest.mark.slow
@pytest.mark.parametrize(("levels", "redrawn"), [(2, 1), (2, 0.2), (3, 1)])
def test_false_alarms_between_equal_judges(levels, redrawn):
    random, alarms = np.random.default_rng(0), []
    for human in random.integers(levels, size=(500, 100)):
        first, other = (noisy(random, human, levels, 0.15) for _ in range(2))
        second = np.where(random.random(100) < redrawn, other, first)
        alarms.append(excludes_zero(kappa_difference(human, first, second, levels)))
    what = f"equal judges, {levels} levels, {redrawn:.0%} judged anew, false alarms"
    assert report(what, np.mean(alarms)) <= 0.07


@pytest.mark.slow
def test_false_alarms_on_grouped_cases():
    random, groups, alarms = np.random.default_rng(0), np.arange(100) // 5, []
    for human in random.integers(2, size=(400, 100)):
        first, second = (
            human ^ (alike_in_groups(random, random.random, groups, 0.6) < 0.15) for _ in range(2)
        )
        alarms.append(excludes_zero(kappa_difference(human, first, second, 2, groups=groups)))
    assert report("equal judges, 20 groups of 5, false alarms", np.mean(alarms)) <= 0.07


@pytest.mark.slow
def test_a_better_judge_is_found():
    random, found = np.random.default_rng(0), []
    for human in random.integers(2, size=(400, 100)):
        first, second = noisy(random, human, 2, 0.25), noisy(random, human, 2, 0.1)
        found.append(kappa_difference(human, first, second, 2).low > 0)
    assert report("90% against 75% agreement, found", np.mean(found)) >= 0.7
