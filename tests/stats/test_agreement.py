import json
import warnings
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import cohen_kappa_score, confusion_matrix

from judgekit.stats.agreement import confusion, kappa, kappa_estimate, kappas
from tests.stats.simulation import alike_in_groups, coverage, noisy, nq301

SCENARIOS = [
    ((0.5, 0.5), 0.96),
    ((0.85, 0.15), 0.92),
    ((0.5, 0.3, 0.2), 0.8),
    ((0.2,) * 5, 0.75),
]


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
        confusion(human, judge, levels) == confusion_matrix(human, judge, labels=range(levels))
    ).all()
    estimate = getattr(kappas(human, judge, levels), weights or "plain")
    if np.isnan(expected):
        assert estimate is None
    else:
        assert estimate.value == pytest.approx(expected)
        assert estimate.low <= estimate.value <= estimate.high
        assert estimate.low < estimate.high


def test_pandalm(shared):
    def read(name):
        rows = json.loads((shared / f"data/pandalm/{name}testset-v1.json").read_bytes())
        return sorted(rows, key=lambda row: row["idx"])

    one, two, three = votes = [[row[f"annotator{n}"] for row in read("")] for n in (1, 2, 3)]
    majority = [np.bincount(case).argmax() for case in zip(*votes, strict=True)]
    gpt = [{"1": 1, "2": 2}.get(row["gpt_result"], 0) for row in read("gpt-3.5-turbo-")]
    panda = [row["pandalm_result"] for row in read("pandalm-7b-")]
    pairs = [(one, two), (one, three), (two, three), (majority, gpt), (majority, panda)]
    found = [round(kappa(confusion(*pair, 3)), 3) for pair in pairs]
    assert found == [0.852, 0.879, 0.862, 0.496, 0.435]


@pytest.mark.parametrize(
    ("judge", "expected"), [("gpt-4", 0.695), ("text-davinci-003", 0.675), ("BEM", 0.616)]
)
def test_nq301(shared, judge, expected):
    human, verdicts = nq301(shared, "human"), nq301(shared, judge)
    scored = verdicts != ""
    assert (
        round(kappas(human[scored] == "Yes", verdicts[scored] == "Yes", 2).plain[0], 3) == expected
    )


def test_kappa_is_undefined_only_when_both_sides_use_one_level():
    assert kappas([1] * 6, [1] * 6, 2).plain is None
    assert kappas([1] * 5 + [0], [1] * 6, 2).plain.value == 0


@pytest.mark.parametrize("rank", [-1, 3])
def test_a_rank_outside_the_levels_is_refused(rank):
    with pytest.raises(ValueError, match="invalid entry"):
        confusion([1], [rank], 3)


def test_the_order_of_cases_does_not_matter():
    random = np.random.default_rng(0)
    human, groups = random.integers(4, size=90), random.integers(25, size=90)
    judge, order = noisy(random, human, 4, 0.3), random.permutation(90)
    shuffled = kappas(human[order], judge[order], 4, groups=groups[order])
    assert shuffled == kappas(human, judge, 4, groups=groups)
    assert kappas(human, judge, 4, groups=range(90)) == kappas(human, judge, 4)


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


def test_weighted_coverage():
    truth = true_table((0.5, 0.3, 0.2), 0.8)
    tables = np.random.default_rng(0).multinomial(50, truth.ravel(), 400).reshape(-1, 3, 3)
    for weights in ("linear", "quadratic"):
        estimates = [kappa_estimate(table, weights=weights) for table in tables]
        assert (
            0.91 <= coverage(f"{weights} kappa", estimates, kappa(truth, weights=weights)) <= 0.98
        )


@pytest.mark.parametrize(("count", "size"), [(20, 5), (5, 20)])
def test_grouped_coverage(count, size):
    random, truth = np.random.default_rng(0), true_table((0.6, 0.4), 0.85)
    groups = np.repeat(np.arange(count), size)

    def draw(cases):
        return random.choice(4, cases, p=truth.ravel())

    sets = [np.divmod(alike_in_groups(random, draw, groups, 0.5), 2) for _ in range(500)]
    grouped = [kappas(*ranks, 2, groups=groups).plain for ranks in sets]
    ignoring = [kappas(*ranks, 2).plain for ranks in sets]
    assert 0.91 <= coverage(f"kappa, {count} groups of {size}", grouped, kappa(truth)) <= 0.99
    assert coverage("the same, ignoring the groups", ignoring, kappa(truth)) < 0.85
