import numpy as np
import pytest

from judgekit.stats.intervals import slice_rates, wilson
from tests.stats.simulation import alike_in_groups, report

TAGS = {f"tag {n}": range(20 * n, 20 * n + 20) for n in range(10)}


def test_only_a_higher_rate_stands_out():
    hits = [True] * 9 + [False] * 41
    slices = {"bad": range(10), "good": range(10, 50), "all": range(50), "empty": []}
    assert slice_rates(hits, slices) == {
        "bad": (10, 9, wilson(9, 10), True),
        "good": (40, 0, wilson(0, 40), False),
        "all": (50, 9, wilson(9, 50), False),
    }


def test_one_bad_group_is_not_a_bad_slice():
    hits, slices = np.arange(100) < 10, {"bad": range(20)}
    assert slice_rates(hits, slices)["bad"].stands_out
    assert not slice_rates(hits, slices, groups=np.arange(100) // 10)["bad"].stands_out


@pytest.mark.slow
@pytest.mark.parametrize("groups", [None, np.arange(200) // 5], ids=["single", "grouped"])
def test_slices_rarely_stand_out_by_chance(groups):
    random, alarms = np.random.default_rng(0), []
    for _ in range(500):
        hits = random.random(200) < 0.2
        if groups is not None:
            hits = alike_in_groups(random, lambda count: random.random(count) < 0.2, groups, 0.5)
        alarms.append(any(s.stands_out for s in slice_rates(hits, TAGS, groups=groups).values()))
    assert report(f"10 slices, grouped={groups is not None}, false alarms", np.mean(alarms)) <= 0.05


@pytest.mark.slow
def test_a_bad_slice_is_found():
    sets = np.random.default_rng(0).random((500, 200)) < np.where(np.arange(200) < 20, 0.6, 0.2)
    found = [slice_rates(hits, TAGS)["tag 0"].stands_out for hits in sets]
    assert report("a slice at 60% among 10 at 20%, found", np.mean(found)) >= 0.7
