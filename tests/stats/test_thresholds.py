from itertools import combinations_with_replacement

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from judgekit.stats.agreement import confusion, kappa
from judgekit.stats.thresholds import cut, fit_thresholds, out_of_fold


def test_reaching_a_threshold_earns_the_level():
    assert cut([0, 0.29, 0.3, 0.7, 1], [0.3, 0.7]).tolist() == [0, 0, 1, 2, 2]


def test_a_missing_probability_is_never_a_level():
    with pytest.raises(ValueError, match="no level"):
        cut([np.nan], [0.5])


@given(st.data(), st.integers(2, 5))
def test_no_thresholds_beat_the_fitted_ones(data, levels):
    case = st.tuples(st.sampled_from([0.1, 0.3, 0.5, 0.7, 0.9]), st.integers(0, levels - 1))
    cases = data.draw(st.lists(case, min_size=2).filter(lambda c: len({h for _, h in c}) > 1))
    probabilities, human = zip(*cases, strict=True)

    def score(thresholds):
        return kappa(confusion(human, cut(probabilities, thresholds), levels))

    rivals = combinations_with_replacement([0.05, 0.2, 0.4, 0.6, 0.8, 0.95], levels - 1)
    fitted = fit_thresholds(probabilities, human, levels)
    assert score(fitted) == pytest.approx(max(map(score, rivals)))
    assert fitted == fit_thresholds(probabilities[::-1], human[::-1], levels)


@given(st.lists(st.tuples(st.floats(0, 1), st.integers(0, 4))))
def test_thresholds_can_always_go_in_a_judge_file(cases):
    fitted = fit_thresholds([p for p, _ in cases], [level for _, level in cases], 5)
    assert len(fitted) == 4
    assert np.all(np.diff([0, *fitted, 1]) > 0)
    assert fitted == [round(threshold, 4) for threshold in fitted]


def test_thresholds_keep_their_distance_from_the_cases():
    assert fit_thresholds([0.2, 0.8], [0, 1], 2) == pytest.approx([0.5], abs=2e-4)
    assert fit_thresholds([0.2, 0.8], [0, 2], 3) == pytest.approx([0.4, 0.6], abs=2e-4)


def test_a_groups_labels_never_reach_its_own_verdicts():
    probabilities, groups = [0.1, 0.3, 0.6, 0.8], ["a", "a", "b", "b"]
    # Group a alone puts the threshold at 0.2, and group b alone at 0.7.
    assert out_of_fold(probabilities, [0, 1, 0, 1], 2, groups=groups).tolist() == [0, 0, 1, 1]


def test_folds_do_not_depend_on_the_order_of_cases():
    random = np.random.default_rng(0)
    probabilities, groups = random.random(80), random.integers(30, size=80).astype(str)
    human, order = cut(random.normal(probabilities, 0.3), [0.4, 0.7]), random.permutation(80)
    shuffled = out_of_fold(probabilities[order], human[order], 3, groups=groups[order])
    assert (shuffled == out_of_fold(probabilities, human, 3, groups=groups)[order]).all()


def test_one_group_cannot_be_split():
    with pytest.raises(ValueError, match="at least 2 groups"):
        out_of_fold([0.1, 0.9], [0, 1], 2, groups=["a", "a"])
