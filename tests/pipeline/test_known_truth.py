"""The release check's promises, through the steps that users take. The benchmark runs more."""

import numpy as np
import pandas as pd
import pytest

from tests.benchmarks import gates
from tests.measuring.worlds import evouna
from tests.pipeline.releases import release, styled
from tests.stats.simulation import report

pytestmark = pytest.mark.slow


def covered(found, truth):
    return np.mean([x["difference_ci"][0] <= truth <= x["difference_ci"][1] for x in found])


def test_outputs_two_points_under_the_threshold_are_rarely_green():
    found = pd.DataFrame([x for n in range(8) for x in gates.false_greens([1, n], 0.1, releases=2)])
    assert found.count().min() >= 4, "the judge is certified often enough to tell"
    assert report("false greens", found.sum().sum() / found.count().sum()) <= 0.05
    assert found.sum().max() <= 2


def test_outputs_ten_points_over_it_are_mostly_green():
    found = [gates.true_greens([2, n], 0.7 + n % 3 / 10, releases=4) for n in range(12)]
    assert report("true greens", np.mean(np.concatenate(found))) >= 0.8


def test_the_alarm_of_a_rough_judge_finds_a_fall_and_is_quiet_without_one():
    found = [gates.alarms([3, tags], 0.3, tags, runs=25) for tags in (0, 50)]
    assert report("alarms on a fall", np.mean(found)) >= 0.8
    assert report("false alarms", gates.alarms([4, 50], 0, 50, runs=20)) <= 0.05


@pytest.mark.parametrize("paired", [True, False], ids=["one draw", "two draws"])
def test_peoples_difference_holds_the_truth_where_the_judge_favours_one_style(paired):
    found = [gates.people_and_the_difference(*styled(n), n, paired=paired) for n in range(15)]
    assert np.mean([each["raw_difference"] for each in found]) > 0.1
    assert covered(found, -0.1) >= 13 / 15
    assert "better" not in [each["finding"] for each in found]


def test_it_holds_the_truth_on_two_of_evounas_systems(shared):
    systems = evouna(shared)
    old, new = (release(name, *systems[name].T) for name in ("fid", "gpt4"))
    found = [gates.people_and_the_difference(old, new, seed) for seed in range(5)]
    assert covered(found, np.mean(systems["gpt4"][:, 0] - systems["fid"][:, 0])) >= 0.8
    widths = [np.ptp(x["difference_ci"]) / np.ptp(x["labels_only_difference_ci"]) for x in found]
    assert np.mean(widths) < 1
