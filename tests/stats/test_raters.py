import csv

import numpy as np
import pytest

from judgekit.stats.raters import krippendorff_alpha
from tests.stats.simulation import coverage, noisy


def test_alpha_on_nq301_is_next_to_fleiss_kappa(shared):
    with (shared / "data/nq301/NQ301_human.tsv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    pairs = [(row["annotator1"], row["annotator2"]) for row in rows]
    ratings = [[{"No": 0, "Yes": 1}.get(label, -1) for label in pair] for pair in pairs]
    assert krippendorff_alpha(ratings, 2).value == pytest.approx(0.735, abs=0.001)


def test_missing_ratings_against_a_worked_example():
    # Pairs: 0-0 twice, 1-1 four times, 0-1 twice. Alpha = 1 - (8 - 1) · 2 / (2 · 3 · 5).
    ratings = [[0, 0, -1], [1, 1, 1], [0, 1, 1], [-1, 0, -1], [-1, -1, -1]]
    assert krippendorff_alpha(ratings, 2).value == pytest.approx(1 - 14 / 30)


def test_perfect_agreement_on_few_cases_leaves_doubt():
    value, low, high = krippendorff_alpha([[0, 0], [1, 1]] * 5, 2)
    assert value == high == 1
    assert low < 0.8


def test_one_level_is_undefined():
    assert krippendorff_alpha([[1, 1], [1, 1], [0, -1]], 2) is None


@pytest.mark.slow
def test_coverage():
    random, estimates = np.random.default_rng(0), []
    for _ in range(400):
        ratings = noisy(random, np.repeat(random.integers(2, size=(40, 1)), 3, axis=1), 2, 0.1)
        ratings[random.random(ratings.shape) < 0.2] = -1
        estimates.append(krippendorff_alpha(ratings, 2))
    truth = 1 - (2 * 0.1 * 0.9) / 0.5
    assert 0.91 <= coverage("alpha, 3 raters, 40 cases", estimates, truth) <= 0.98
