"""The simulations have 100 pass-or-fail cases, and a judge that errs on a tenth of its calls."""

import json
from itertools import product

import numpy as np
import pytest
from scipy import stats

import judgekit as jk
from judgekit.stats.bias import association, finding, slot_preference
from judgekit.stats.intervals import Estimate, mean_shift
from tests.judges import calibrated, replies
from tests.stats.simulation import alike_in_groups, excludes_zero, noisy, report
from tests.support import PAIRWISE, PASS_FAIL, make_set

CASES, SETS, ERRORS = 100, 1000, 0.1


def call(random, quality):
    return noisy(random, quality, 2, ERRORS)


def sway(random, verdicts, towards, planted):
    """Half the verdicts follow the bias. Half of those did anyway, so a quarter changes."""
    return np.where(planted & (random.random(CASES) < 0.5), towards, verdicts)


def position(random, quality, labels, planted):
    first_won = sway(random, call(random, quality), 1, planted)
    first_won_swapped = sway(random, call(random, 1 - quality), 1, planted)
    wins = first_won + first_won_swapped
    return [slot_preference(np.sum(wins == 2), np.sum(wins == 0), CASES)]


def padding(random, quality, labels, planted):
    return [mean_shift(sway(random, call(random, quality), 1, planted) - call(random, quality))]


def tone(random, quality, labels, planted):
    """Two contrasts share the 5%, and only one of them carries the bias."""
    return [
        mean_shift(
            sway(random, call(random, quality), 1, biased) - call(random, quality), confidence=0.975
        )
        for biased in (planted, False)
    ]


def length(random, quality, labels, planted, link=0.0):
    """`link` is how much longer good outputs are, in standard deviations."""
    log_words = random.normal(link * (quality - 0.5))
    verdicts = call(random, quality)
    long = log_words > 0
    # When good outputs are long, the bias finds fewer verdicts to change: sway more of them.
    swayed = planted & (random.random(CASES) < 0.25 / np.mean(verdicts != long))
    return [association(np.where(swayed, long, verdicts), labels, log_words)]


def length_tied_to_quality(*arguments):
    return length(*arguments, link=1.0)


def length_strongly_tied_to_quality(*arguments):
    return length(*arguments, link=2.0)


def self_preference(random, quality, labels, planted, own_share=(0.5, 0.5)):
    own = random.random(CASES) < np.take(own_share, quality)
    verdicts = call(random, quality)
    swayed = planted & (random.random(CASES) < 0.25 / np.mean(verdicts != own))
    return [association(np.where(swayed, own, verdicts), labels, own)]


def self_preference_with_a_better_family(*arguments):
    return self_preference(*arguments, own_share=(0.3, 0.7))


def found_rate(test, *, planted, wrong_labels):
    random, found = np.random.default_rng(0), []
    for quality in random.integers(2, size=(SETS, CASES)):
        effects = test(random, quality, noisy(random, quality, 2, wrong_labels), planted)
        found.append(any(finding(effect, 0.1) == "found" for effect in effects))
    judge = "biased" if planted else "fair"
    return report(f"{test.__name__}, {judge}, {wrong_labels:.0%} wrong, found", np.mean(found))


PROBES = [position, padding, tone]
UNTIED = [length, self_preference]
TIED = [
    length_tied_to_quality,
    length_strongly_tied_to_quality,
    self_preference_with_a_better_family,
]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("test", "wrong_labels"), [*product(PROBES, [0]), *product(UNTIED + TIED, [0, 0.05])]
)
def test_a_planted_bias_is_found(test, wrong_labels):
    assert found_rate(test, planted=True, wrong_labels=wrong_labels) >= 0.8


@pytest.mark.slow
@pytest.mark.parametrize("test", PROBES + UNTIED + TIED)
def test_a_fair_judge_is_rarely_flagged(test):
    assert found_rate(test, planted=False, wrong_labels=0) <= 0.07


@pytest.mark.slow
@pytest.mark.parametrize("test", UNTIED)
def test_wrong_labels_do_not_mislead_an_association_with_an_unrelated_feature(test):
    assert found_rate(test, planted=False, wrong_labels=0.05) <= 0.07


def probed_under_wrong_labels(bias, planted):
    """Good outputs are long and come first, and the labels go against a fifth of them."""
    cases = replies(30, 30)
    for case in cases[:30]:
        case["output"] += " more" * 40
    wrong = [False] * 24 + [True] * 6 + [False] * 30
    marker = {"length": "rounds it off", "tone": "kindly"}.get(bias)
    levels, rubric = ("fail", "pass"), PASS_FAIL
    if bias == "position":
        levels, rubric = ("b", "a"), PAIRWISE
        for case in cases:
            case["output_b"] = "It is bad." if " is good" in case["output"] else "It is good."

    def decide(case, _):
        swayed = planted and (marker is None or marker in case.output)
        return levels[swayed or " is good" in case.output]

    labels = [levels[(" is good" in c["output"]) != w] for c, w in zip(cases, wrong, strict=True)]
    golden = make_set(cases, {"first": labels}, rubric=rubric)
    judge = jk.Judge.from_function(decide, name="rule")
    probes = None if bias == "position" else jk.probe(golden, judge)
    return calibrated(golden, judge, probes=probes)["quality"]


@pytest.mark.parametrize("bias", ["position", "length", "tone"])
def test_wrong_labels_do_not_mislead_a_probe(bias):
    result = probed_under_wrong_labels(bias, planted=False)
    assert result.agreement.agreement.value == 0.9
    assert (result.bias[bias].main.method, result.bias[bias].finding) == ("probe", "none")


@pytest.mark.parametrize(("bias", "moved"), [("position", 1), ("length", 0.5), ("tone", 0.5)])
def test_wrong_labels_do_not_hide_a_bias_from_a_probe(bias, moved):
    test = probed_under_wrong_labels(bias, planted=True).bias[bias].main
    assert (test.method, test.finding, test.effect.value) == ("probe", "found", moved)


@pytest.mark.slow
@pytest.mark.parametrize("test", TIED)
def test_wrong_labels_mislead_an_association_with_a_feature_tied_to_quality(test):
    """A known limit, and the reason that an association only warns."""
    assert 0.05 < found_rate(test, planted=False, wrong_labels=0.05) < 0.4


@pytest.mark.slow
@pytest.mark.parametrize(("count", "size", "power"), [(20, 5, 0.8), (10, 10, 0.5), (5, 20, 0.3)])
def test_length_on_grouped_cases(count, size, power):
    random, groups = np.random.default_rng(0), np.repeat(np.arange(count), size)
    alarms, found = [], []
    for human in random.integers(2, size=(500, CASES)):
        log_words = alike_in_groups(random, random.standard_normal, groups, 0.7)
        # The judge's errors lean the same way within a group, which looks like an effect of length.
        mood = alike_in_groups(random, random.random, groups, 0.7)
        fair = np.where(mood < ERRORS, 1, np.where(mood > 1 - ERRORS, 0, human))
        biased = sway(random, fair, log_words > 0, planted=True)
        alarms.append(excludes_zero(association(fair, human, log_words, groups=groups)))
        found.append(excludes_zero(association(biased, human, log_words, groups=groups)))
    assert report(f"length, fair, {count} groups of {size}, found", np.mean(alarms)) <= 0.07
    assert report(f"length, biased, {count} groups of {size}, found", np.mean(found)) >= power


@pytest.mark.parametrize(
    ("judge", "flips", "expected"),
    [("Falcon", [48, 0], "found"), ("ChatGPT", [25, 4], "found"), ("GPT-4", [3, 2], "none")],
)
def test_position_bias_on_llmbar(shared, judge, flips, expected):
    path = shared / f"data/llmbar/evaluators/{judge}/Vanilla/result.json"
    orders = [pair["results"][0] for pair in json.loads(path.read_bytes())]
    winners = [both["swap = False"]["winner"] + both["swap = True"]["winner"] for both in orders]
    assert [winners.count("12"), winners.count("21")] == flips
    assert finding(slot_preference(*flips, len(winners)), 0.1) == expected


@pytest.mark.parametrize(
    ("effect", "expected"),
    [
        (Estimate(0.03, 0.01, 0.05), "found"),
        (Estimate(-0.3, -0.5, -0.1), "found"),
        (Estimate(0, -0.1, 0.1), "none"),
        (Estimate(0, -0.2, 0.05), "unknown"),
        (Estimate(0, -0.05, 0.2), "unknown"),
        (None, "unknown"),
    ],
)
def test_finding(effect, expected):
    assert finding(effect, 0.1) == expected


def test_slopes_match_least_squares():
    random = np.random.default_rng(0)
    human = random.integers(3, size=2000)
    judge, feature = noisy(random, human, 3, 0.5), random.normal(human)
    expected = np.linalg.lstsq(np.column_stack([feature, np.eye(3)[human]]), judge)[0][0]
    assert association(judge, human, feature).value == pytest.approx(expected)
    line, plain = stats.linregress(feature, judge), association(judge, 0 * judge, feature)
    assert plain.value == pytest.approx(line.slope)
    assert plain.high - plain.value == pytest.approx(1.96 * line.stderr, rel=0.1)


def test_a_feature_that_only_follows_the_human_level_tells_nothing():
    human = np.arange(30) % 3
    assert association(human[::-1], human, np.log2(human + 5.1)) is None


def test_a_few_flawless_cases_are_no_all_clear():
    human, own = np.arange(100) % 2, np.arange(100) < 6
    assert finding(association(human, human, own), 0.1) == "unknown"
    assert finding(association(human, human, np.arange(100) < 50), 0.1) == "none"


def test_a_feature_that_is_not_finite_is_left_out():
    assert association([0, 1, 1, 0, 1], [0] * 5, [1, 2, 3, 1, -np.inf]) == association(
        [0, 1, 1, 0], [0] * 4, [1, 2, 3, 1]
    )
