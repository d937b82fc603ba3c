import numpy as np
import pytest

from judgekit.stats.intervals import linked, wilson
from judgekit.stats.slices import rate_changes, slice_rates
from tests.stats.simulation import alike_in_groups, report

TAGS = {f"tag {n}": range(20 * n, 20 * n + 20) for n in range(10)}


def run(passed, cases, prefix=""):
    return {f"{prefix}{case}": case < passed for case in range(cases)}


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


@pytest.mark.parametrize("groups", [None, np.arange(200) // 5], ids=["single", "grouped"])
def test_slices_rarely_stand_out_by_chance(groups):
    random, alarms = np.random.default_rng(0), []
    for _ in range(500):
        hits = random.random(200) < 0.2
        if groups is not None:
            hits = alike_in_groups(random, lambda count: random.random(count) < 0.2, groups, 0.5)
        alarms.append(any(s.stands_out for s in slice_rates(hits, TAGS, groups=groups).values()))
    assert report(f"10 slices, grouped={groups is not None}, false alarms", np.mean(alarms)) <= 0.05


def test_a_bad_slice_is_found():
    sets = np.random.default_rng(0).random((500, 200)) < np.where(np.arange(200) < 20, 0.6, 0.2)
    found = [slice_rates(hits, TAGS)["tag 0"].stands_out for hits in sets]
    assert report("a slice at 60% among 10 at 20%, found", np.mean(found)) >= 0.7


def test_the_same_cases_are_compared_in_pairs():
    before = {"all": run(80, 100), "gone": run(1, 2), "empty": {}}
    paired = rate_changes(before, {"all": run(71, 100), "new": run(1, 2), "empty": {}})
    fresh = rate_changes(before, {"all": run(71, 100, "other")})
    assert list(paired) == ["all"]
    assert paired["all"].difference.value == pytest.approx(-0.09)
    assert paired["all"].real
    assert not fresh["all"].real


@pytest.mark.parametrize("prefix", ["", "other"], ids=["paired", "independent"])
@pytest.mark.parametrize("known", [True, False], ids=["groups known", "earlier groups unknown"])
def test_a_fall_in_two_groups_is_not_yet_a_change(prefix, known):
    before, after = {"all": run(100, 100)}, {"all": run(80, 100, prefix)}
    old, new = ({f"{p}{case}": case // 10 for case in range(100)} for p in ("", prefix))
    assert rate_changes(before, after)["all"].real
    grouped = rate_changes(before, after, groups_before=old if known else None, groups_after=new)
    assert not grouped["all"].real
    assert grouped["all"].difference.value == pytest.approx(-0.2)


def test_groups_join_through_any_shared_key():
    codes = linked(["a", "a", "b", None, None, "b"], [1, 2, 2, 3, None, None])
    assert codes.tolist() == [0, 0, 0, 1, 2, 0]


def test_other_cases_take_newcombes_interval():
    change = rate_changes({"all": run(48, 80)}, {"all": run(56, 70)})["all"]
    assert change.difference == pytest.approx((0.2, 0.0524, 0.3339), abs=1e-4)
    assert change.real


@pytest.mark.parametrize("prefix", ["", "other"], ids=["paired", "independent"])
def test_changes_are_rarely_real_by_chance(prefix):
    random = np.random.default_rng(0)

    def night(prefix):
        passed = random.random((len(TAGS), 50)) < 0.8
        ids = [f"{prefix}{case}" for case in range(50)]
        return {
            tag: dict(zip(ids, row, strict=True))
            for tag, row in zip(TAGS, passed.tolist(), strict=True)
        }

    nights = [rate_changes(night(""), night(prefix)) for _ in range(400)]
    alarms = [any(change.real for change in changes.values()) for changes in nights]
    assert (
        report(f"changes in 10 slices, paired={not prefix}, false alarms", np.mean(alarms)) <= 0.05
    )
