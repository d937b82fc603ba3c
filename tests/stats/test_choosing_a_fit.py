import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import cohen_kappa_score
from sklearn.preprocessing import StandardScaler

from judgekit.stats.fitting import (
    Goal,
    Offer,
    Sample,
    best_cuts,
    choose,
    choose_cuts,
    choose_in_folds,
)

GOAL, OFFER = Goal(2, 1, max_false_pass=0.2), Offer("level", "own", {"code": 1})


def sample(seed, size=100, passing=0.5, own=1.5, code=1.5):
    random = np.random.default_rng(seed)
    good = (random.random(size) < passing).astype(int)
    mine, free = (random.normal(size=size) + distance * good for distance in (own, code))
    signals = {"level": (mine > -1).astype(float), "own": mine, "code": free}
    return Sample(signals, good, np.ones(size), np.arange(size) // 2)


def test_the_weights_are_those_of_scikit_learns_defaults():
    cases = sample(0)
    columns = np.column_stack([cases.signals["own"], cases.signals["code"]])
    scaler = StandardScaler().fit(columns)
    slopes = LogisticRegression().fit(scaler.transform(columns), cases.human).coef_[0]
    choice = choose(cases, OFFER, GOAL)
    assert choice.name == "with_code"
    assert [*choice.weighing.weights.values()] == pytest.approx(slopes / scaler.scale_, rel=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(("own", "code", "name"), [(2, 0, "cuts"), (0, 2, "code"), (2, -2, "cuts")])
def test_a_signal_that_is_useless_or_runs_the_wrong_way_is_usually_left_out(own, code, name):
    chosen = [choose(sample(seed, 200, own=own, code=code), OFFER, GOAL).name for seed in range(10)]
    assert chosen.count(name) >= 7


def test_no_label_reaches_the_fit_or_the_choice_that_scores_its_group():
    cases = sample(1, 40)
    held, choice = next(choose_in_folds(cases, OFFER, GOAL))
    assert not set(cases.clusters[held]) & set(cases.clusters[~held])
    flipped = Sample(cases.signals, cases.human ^ held, cases.weights, cases.clusters)
    assert next(choose_in_folds(flipped, OFFER, GOAL))[1] == choice


@pytest.mark.slow
def test_with_rare_failures_the_cut_still_keeps_under_the_limit():
    fresh, through = sample(99, 20_000, passing=0.9), []
    for seed in range(20):
        weighing = choose(sample(seed, 150, passing=0.9), OFFER, GOAL).candidates["with_code"]
        through.append(fresh.ranks(weighing)[fresh.human == 0].mean())
    assert np.mean(through) < 0.2


def test_weights_undo_a_draw_that_favours_failures():
    outputs = sample(2, 20_000, passing=0.9)
    drawn = outputs.among((outputs.human == 0) | (np.arange(20_000) % 9 == 0))

    def kappa(weights):
        [cut] = choose_cuts(drawn.signals["own"], drawn.human, weights, Goal(2, 1))
        return cohen_kappa_score(outputs.human, outputs.signals["own"] >= cut)

    assert kappa(np.where(drawn.human == 1, 9.0, 1)) > kappa(np.ones(len(drawn.human))) + 0.05


@settings(max_examples=25)
@given(st.integers(0, 1000), st.integers(2, 5), st.booleans())
def test_cuts_are_in_order_and_part_levels_that_lie_apart(seed, levels, by_decision):
    random = np.random.default_rng(seed)
    human = np.arange(40) % levels
    scores = human + random.uniform(0, 0.3, 40)
    goal = Goal(levels, int(random.integers(1, levels)), by_decision, 0.2)
    cuts = choose_cuts(scores, human, np.ones(40), goal)
    assert cuts == sorted(cuts)
    assert (np.searchsorted(cuts, scores) == human).all()


@pytest.mark.parametrize("scale", [lambda stars: stars, lambda stars: 10.0 ** (stars * 3 - 20)])
def test_a_judges_own_cut_is_found_on_any_scale(scale):
    random = np.random.default_rng(3)
    human = random.integers(0, 2, 300)
    stars = np.where(random.random(300) < 0.1, 1 - human, human) * 2 + random.integers(1, 3, 300)
    [cut], unseen = best_cuts(scale(stars), human, np.ones(300), np.arange(300), Goal(2, 1))
    assert scale(2) < cut <= scale(3)
    assert (unseen == (stars >= 3)).all()


@pytest.mark.slow
def test_the_best_cut_of_noise_gains_nothing_out_of_fold():
    kappas = []
    for random in map(np.random.default_rng, range(30)):
        human = np.arange(40) % 2
        _, unseen = best_cuts(random.random(40), human, np.ones(40), np.arange(40), Goal(2, 1))
        kappas.append(cohen_kappa_score(human, unseen))
    assert np.mean(kappas) < 0.05
    assert best_cuts([1, 2], [0, 1], [1, 1], ["a", "a"], Goal(2, 1)) is None
