import numpy as np
import pytest

from judgekit.stats.intervals import Estimate, proportion
from judgekit.stats.rates import rate_change
from tests.stats.simulation import (
    coverage,
    nq301,
    prediction_powered,
    report,
    rogan_gladen,
    stratified,
)

# People's pass rate, then the shares of good and of bad outputs that the judge passes.
JUDGES = {"sound": (0.7, 0.9, 0.15), "lenient": (0.68, 0.99, 0.834), "sharp": (0.9, 0.98, 0.05)}


def verdicts(random, human, judge):
    _, if_good, if_bad = JUDGES[judge]
    return random.random(len(human)) < np.where(human, if_good, if_bad)


def outputs(random, count, judge):
    human = random.random(count) < JUDGES[judge][0]
    return human, verdicts(random, human, judge)


def width(estimates):
    return np.mean([estimate.high - estimate.low for estimate in estimates])


@pytest.mark.slow
def test_prediction_powered_on_nq301(shared):
    human, judge = nq301(shared, "human") == "Yes", nq301(shared, "gpt-4") == "Yes"
    random, corrected, alone = np.random.default_rng(0), [], []
    for _ in range(4000):
        labelled, rest = np.split(random.permutation(len(human)), [100])
        corrected.append(prediction_powered(human[labelled], judge[labelled], judge[rest]))
        alone.append(proportion(human[labelled]))
    assert 0.93 <= coverage("PPI++ on NQ301", corrected, human.mean()) <= 0.97
    assert report("width against the labels alone", width(corrected) / width(alone)) <= 0.78


@pytest.mark.slow
@pytest.mark.parametrize("judge", JUDGES)
def test_prediction_powered_coverage(judge):
    random = np.random.default_rng(0)
    sets = [outputs(random, 400, judge) for _ in range(2000)]
    estimates = [prediction_powered(human[:60], said[:60], said[60:]) for human, said in sets]
    assert 0.93 <= coverage(f"PPI++, {judge} judge", estimates, JUDGES[judge][0]) <= 0.99


@pytest.mark.slow
@pytest.mark.parametrize("judge", JUDGES)
def test_stratified_coverage(judge):
    random, errors = np.random.default_rng(0), []
    for _ in range(600):
        human, said = outputs(random, 400, judge)
        drawn = np.concatenate([np.flatnonzero(said)[:30], np.flatnonzero(~said)[:30]])
        found = stratified(human[drawn], said[drawn], np.delete(said, drawn))
        # Outputs are a sample of what the system writes, so the truth is the system's rate.
        errors.append(Estimate(*np.subtract(found, JUDGES[judge][0])))
    assert 0.92 <= coverage(f"stratified, {judge} judge", errors, 0) <= 0.995


@pytest.mark.slow
def test_a_stratified_rate_near_one_is_covered_from_thirty_labels():
    random, estimates = np.random.default_rng(0), []
    for _ in range(600):
        human = random.random(2000) < 0.98
        said = random.random(2000) < np.where(human, 0.95, 0.2)
        drawn = np.concatenate([np.flatnonzero(said)[:15], np.flatnonzero(~said)[:15]])
        estimates.append(stratified(human[drawn], said[drawn], np.delete(said, drawn)))
    assert coverage("stratified, 98% from 30 labels", estimates, 0.98) >= 0.93


@pytest.mark.slow
@pytest.mark.parametrize("judge", ["sound", "sharp"])
def test_rogan_gladen_coverage(judge):
    random, golden = np.random.default_rng(0), np.arange(60) < 30
    estimates = [
        rogan_gladen(golden, verdicts(random, golden, judge), outputs(random, 400, judge)[1])
        for _ in range(600)
    ]
    assert 0.92 <= coverage(f"Rogan-Gladen, {judge} judge", estimates, JUDGES[judge][0]) <= 0.99


def test_values_against_a_worked_example():
    human = np.repeat([True, True, False, False], [45, 5, 10, 40])
    judge = np.repeat([True, False, True, False], [45, 5, 10, 40])
    rest = np.arange(400) < 300
    assert rogan_gladen(human, judge, rest).value == pytest.approx((0.75 - 0.2) / (0.9 - 0.2))
    assert stratified(human, judge, rest).value == pytest.approx(0.71 * 45 / 55 + 0.29 * 5 / 45)
    weight = (0.45 - 0.5 * 0.55) / (0.71 * 0.29 * 1.25)
    assert prediction_powered(human, judge, rest).value == pytest.approx(0.5 + weight * 0.2)


def test_without_help_from_the_judge_the_labels_stand_alone():
    human = np.arange(60) < 41
    assert prediction_powered(human, human, []) == proportion(human)
    assert prediction_powered(human, [True] * 60, [True] * 300) == proportion(human)
    assert prediction_powered(human, ~human, [True] * 300) == pytest.approx(proportion(human))


def test_stratified_needs_labels_for_both_verdicts():
    assert stratified([True, False], [True, True], [True, False]) is None


def test_rogan_gladen_refuses_a_judge_near_chance():
    human = np.arange(60) < 30
    assert rogan_gladen(human, np.arange(60) % 30 < np.where(human, 18, 14), [True] * 99) is None


@pytest.mark.parametrize("estimator", [prediction_powered, stratified, rogan_gladen])
@pytest.mark.parametrize("passed", [True, False])
def test_extreme_rates_stay_in_range_and_keep_a_width(estimator, passed):
    human = np.arange(100) < 50
    value, low, high = estimator(human, human ^ (np.arange(100) % 5 == 0), [passed] * 1000)
    assert 0 <= low <= value <= high <= 1
    assert high - low > 0.02


@pytest.mark.slow
@pytest.mark.parametrize("shared_inputs", [200, 100, 0])
def test_a_change_is_covered_whether_or_not_the_inputs_are_the_same(shared_inputs):
    random, is_new, found = np.random.default_rng(0), np.arange(400) >= 200, []
    inputs = np.concatenate([np.arange(200), np.arange(200) + 200 - shared_inputs])
    for _ in range(400):
        luck = np.where(random.random(400) < 0.8, random.random(400)[inputs], random.random(400))
        found.append(rate_change(luck < np.where(is_new, 0.7, 0.8), is_new, inputs))
    assert 0.93 <= coverage(f"a change on {shared_inputs} shared inputs", found, -0.1) <= 0.98
    assert (width(found) < 0.13) == (shared_inputs == 200)
