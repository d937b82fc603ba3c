import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from judgekit.stats.intervals import (
    Estimate,
    fisher_higher,
    holm,
    labels_to_decide,
    linked,
    mean_shift,
    proportion,
    t_critical,
    wilson,
)
from tests.stats.simulation import alike_in_groups, coverage, excludes_zero

GROUPS = {
    "20 groups of 5": np.repeat(np.arange(20), 5),
    "4 groups of 25": np.repeat(np.arange(4), 25),
    "a group of 50 and 50 single cases": np.maximum(np.arange(100) - 49, 0),
}


@given(st.integers(0, 200), st.integers(1, 200))
def test_wilson_matches_scipy(hits, misses):
    expected = stats.binomtest(hits, hits + misses).proportion_ci(method="wilson")
    assert wilson(hits, hits + misses)[1:] == pytest.approx(tuple(expected))


@pytest.mark.parametrize("confidence", [0.95, 0.975, 0.99])
def test_t_matches_scipy(confidence):
    for freedom in (1, 2, 3, 10, 40, 99, 1000, 100_000):
        expected = stats.t.ppf((1 + confidence) / 2, freedom)
        assert t_critical(confidence, freedom) == pytest.approx(expected)


def test_groups_of_one_change_nothing():
    hits = [True] * 24 + [False] * 6
    assert proportion(hits, groups=range(30)) == proportion(hits) == wilson(24, 30)
    assert mean_shift(hits, groups=range(30)) == mean_shift(hits)


@pytest.mark.parametrize("hits", [8, 10])
def test_copies_of_a_case_count_once(hits):
    copies = np.repeat(np.arange(10) < hits, 7)
    assert proportion(copies, groups=np.arange(70) // 7) == pytest.approx(wilson(hits, 10))


def test_groups_must_name_every_case():
    with pytest.raises(ValueError, match="1 group names for 2 cases"):
        proportion([True, False], groups=["a"])


def test_no_differences_still_leave_doubt():
    assert mean_shift([0] * 100) == pytest.approx((0, -0.028, 0.028), abs=0.001)
    assert mean_shift([1] * 100).low < 1


def test_a_shift_takes_as_many_moves_as_a_sign_test():
    assert not excludes_zero(mean_shift([1] * 5 + [0] * 95))
    assert excludes_zero(mean_shift([1] * 6 + [0] * 94))
    assert not excludes_zero(mean_shift([2] * 5 + [0] * 95))


@pytest.mark.slow
@pytest.mark.parametrize("cases", [30, 100])
@pytest.mark.parametrize(("up", "down"), [(0.03, 0), (0.1, 0.1), (0.3, 0.05)])
def test_mean_shift_coverage(cases, up, down):
    sets = np.random.default_rng(0).choice([1, -1, 0], (2000, cases), p=[up, down, 1 - up - down])
    shifts = [mean_shift(differences) for differences in sets]
    assert coverage(f"shift, {cases} cases, {up} up, {down} down", shifts, up - down) >= 0.93


@pytest.mark.slow
@pytest.mark.parametrize("correlation", [0.2, 0.8])
@pytest.mark.parametrize("layout", GROUPS)
def test_grouped_coverage(layout, correlation):
    random, groups = np.random.default_rng(0), GROUPS[layout]

    def draw(count):
        return random.choice([1, -1, 0], count, p=[0.15, 0.05, 0.8])

    sets = [alike_in_groups(random, draw, groups, correlation) for _ in range(600)]
    shares = [proportion(moves == 0, groups=groups) for moves in sets]
    shifts = [mean_shift(moves, groups=groups) for moves in sets]
    assert coverage(f"share, {layout}, correlation {correlation}", shares, 0.8) >= 0.92
    assert coverage(f"shift, {layout}, correlation {correlation}", shifts, 0.1) >= 0.92


@pytest.mark.parametrize("share", [0.7, 0.85, 0.9])
def test_the_labels_asked_for_are_about_those_needed(share):
    more = labels_to_decide(wilson(share * 40, 40), 0.8, 40)
    needed = 1.96**2 * 0.8 * 0.2 / (share - 0.8) ** 2  # where Wilson's interval touches the bar
    assert needed / 1.5 < 40 + more < needed * 1.5


@pytest.mark.parametrize("bar", [0.5, 0.8, 0.801, 0.95])
def test_no_labels_are_asked_for_a_bar_that_is_decided_or_out_of_reach(bar):
    assert labels_to_decide(Estimate(0.8, 0.7, 0.9), bar, 50) is None


@given(*[st.integers(0, 300)] * 4)
def test_fisher_matches_scipy(a, b, c, d):
    expected = stats.fisher_exact([[a, b], [c, d]], alternative="greater").pvalue
    assert fisher_higher(a, a + b, c, c + d) == pytest.approx(expected)


def test_holm_eases_after_each_finding_and_stops_at_the_first_failure():
    assert holm({"c": 0.04, "a": 0.01, "b": 0.02}) == {"a", "b", "c"}
    assert holm({"c": 0.04, "a": 0.01, "b": 0.03}) == {"a"}


def test_groups_join_through_any_shared_key():
    codes = linked(["a", "a", "b", None, None, "b"], [1, 2, 2, 3, None, None])
    assert codes.tolist() == [0, 0, 0, 1, 2, 0]
