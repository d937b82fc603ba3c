import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from judgekit.stats.intervals import fisher_higher, holm, sign_test

counts = st.integers(0, 300)


@given(counts, counts, counts, counts)
def test_fisher_matches_scipy(a, b, c, d):
    expected = stats.fisher_exact([[a, b], [c, d]], alternative="greater").pvalue
    assert fisher_higher(a, a + b, c, c + d) == pytest.approx(expected)


@given(counts, st.integers(1, 300))
def test_sign_test_matches_scipy(ups, downs):
    assert sign_test(ups, downs) == pytest.approx(stats.binomtest(ups, ups + downs).pvalue)


def test_no_moves_are_no_evidence():
    assert sign_test(0, 0) == 1


def test_holm_eases_after_each_finding_and_stops_at_the_first_failure():
    assert holm({"c": 0.04, "a": 0.01, "b": 0.02}) == {"a", "b", "c"}
    assert holm({"c": 0.04, "a": 0.01, "b": 0.03}) == {"a"}
