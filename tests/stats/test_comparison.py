import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from judgekit.stats.agreement import kappa_difference
from tests.stats.simulation import alike_in_groups, excludes_zero, noisy, report


def test_is_second_minus_first():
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
