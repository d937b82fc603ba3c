"""The figures tell the truth about the outputs that a set was drawn from.

The simulations here are a quick part of tests/benchmarks/honesty.py, so their limits leave room
for the luck of a few journeys.
"""

import shlex
from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score

import judgekit as jk
from judgekit.advice import in_terminal, name_subject
from tests.journeys.worlds import (
    CRITERION,
    DRAWS,
    JUDGE,
    SET,
    World,
    advice_on_llmbar,
    advice_on_nq301,
    draw_label_certify,
    earns_gate,
    journey,
    label,
    labels_until_gate,
    nq301_rates,
    shares,
    with_rare_failures,
)
from tests.judges import as_cases, labelled_set, replies, scripted

ROUTES = (
    "skipping its mistakes",
    "deleting its mistakes",
    "copying its verdicts",
    "ten edits",
    "the best of ten in agree",
)


def weights_by_verdict(world, golden):
    drawn = world.frame.set_index("id").loc[list(golden.by_id)]
    sizes = world.frame.passed.value_counts() / drawn.passed.value_counts()
    return drawn, drawn.passed.map(sizes)


def test_the_figures_are_those_of_weighted_cases():
    world = World(0.8, 0.3, 0.05, [1])
    calibration, run = draw_label_certify(world, "by its verdict", 80)
    found, (drawn, weights) = (
        calibration[CRITERION].to_dict(),
        weights_by_verdict(world, calibration.golden),
    )
    assert found["weighted"]
    assert np.sum(found["confusion"]) == 80
    assert found["kappa"] == pytest.approx(
        cohen_kappa_score(drawn.good, drawn.passed, sample_weight=weights)
    )
    bad = ~drawn.good
    assert found["false_pass"] == pytest.approx(np.average(drawn.passed[bad], weights=weights[bad]))
    assert found["false_fail"] == pytest.approx(
        np.average(~drawn.passed[~bad], weights=weights[~bad])
    )
    rate = jk.pass_rate(calibration.golden, run, CRITERION)
    assert rate.corrected.value == pytest.approx(np.average(drawn.good, weights=weights))

    lenient = jk.Judge.from_function(lambda *_: "helpful", name="lenient")
    [_, other] = jk.compare(calibration.golden, [JUDGE, lenient]).criteria[CRITERION]
    assert other.gain.value == pytest.approx(-found["kappa"])


@pytest.mark.slow
def test_a_draw_by_the_judges_own_verdict_does_not_flatter_it():
    seen = []
    for seed in range(6):
        calibration, run = draw_label_certify(World(0.8, 0.6, 0, [2, seed]), "by its verdict", 80)
        rate = jk.pass_rate(calibration.golden, run, CRITERION).corrected
        assert calibration[CRITERION].grade.name != "gate"
        seen.append((calibration[CRITERION].agreement.false_pass.value, rate.value))
    assert np.mean(seen, axis=0) == pytest.approx([0.6, 0.8], abs=0.07)


@pytest.mark.slow
def test_looking_again_with_more_labels_does_not_wear_the_bar_down():
    earned = [labels_until_gate(0.5, [5, seed], range(50, 151, 25)) for seed in range(5)]
    assert sum(map(bool, earned)) <= 1
    needed = [labels_until_gate(0.8, [6, seed], range(50, 151, 10)) for seed in range(7)]
    assert np.median([size or np.inf for size in needed]) <= 60


@pytest.mark.slow
def test_a_draw_by_three_judges_votes_beats_random_labels_on_nq301(shared):
    # Twenty draws tell the squared error only to within a factor of two; the intervals are steady.
    coverage, worth, width = nq301_rates(shared, range(20))
    assert coverage >= 0.85
    assert worth > 1
    assert width < 2 * 1.96 * np.sqrt(0.548 * 0.452 / 100 / 1.8)


def test_a_stratum_without_labels_blocks_the_gate_and_the_correction():
    world = World(0.5, 0, 0, [8])
    frame = world.file.assign(kind=np.where(np.arange(1000) < 10, "odd", "usual"))
    golden = jk.draw(frame, SET, size=100, by="kind").golden
    label(golden, world.labels() | dict.fromkeys(map(str, range(10))))
    result = jk.certify(golden, JUDGE)[CRITERION]
    assert (result.grade.name, result.grade.reasons[0].facts) == ("trends", {"names": ["odd"]})
    assert jk.pass_rate(golden, world.run(golden), CRITERION).corrected is None


def test_cases_added_by_hand_move_no_figure_and_still_show_a_blind_spot():
    world = World(0.7, 0.05, 0.02, [9])
    before = draw_label_certify(world, "by its verdict", 100)[0][CRITERION]
    picked = pd.DataFrame({"id": list("abc"), "output": [f"{x} [+]" for x in "abc"]})
    golden = jk.import_cases(picked.assign(failure="wrong date"), SET).golden
    label(golden, world.labels() | dict.fromkeys("abc", "unhelpful"))
    after = jk.certify(golden, JUDGE)[CRITERION]
    assert after.agreement.kappa == before.agreement.kappa
    assert (before.grade.name, list(after.agreement.blind_spots)) == ("gate", ["wrong date"])


def test_a_curated_set_is_not_weighted():
    found = jk.certify(labelled_set(replies(30, 30)), scripted({}))["quality"].to_dict()
    assert (found["weighted"], found["strata"], found["n"]) == (False, None, 60)


def test_copies_count_as_one_case():
    spellings = [str.upper, str.lower, lambda text: f" {text}\n"]
    cases = [
        {"id": f"{n}-{copy}", "output": spellings[copy % 3](f"Text {n}") + " is " + word}
        for n, word in enumerate(["good", "bad"] * 3)
        for copy in range(10)
    ]
    golden = labelled_set(cases)
    result = jk.certify(golden, scripted({}))["quality"]
    six = jk.certify(labelled_set(replies(3, 3), path="golden/six"), scripted({}))["quality"]
    assert result.grade.name == "trends"
    assert result.agreement.kappa == pytest.approx(six.agreement.kappa)
    assert {"cases": 6, "bar": 50, "copies": True} in [each.facts for each in result.grade.reasons]
    assert "copies" in [finding.rule for finding in jk.lint(golden).findings]


def test_a_copy_of_a_tuning_case_does_not_count():
    cases = [*replies(2, 2), {"id": "twin", "output": "Reply c0 is good."}]
    result = jk.certify(labelled_set(cases), scripted({}, tuned_on=["c0"]))["quality"]
    assert (result.agreement.n, result.tuned) == (3, 2)


@pytest.mark.slow
def test_a_sample_of_outputs_with_many_small_tags_is_unbiased():
    rows = replies(420, 180, tags=["large"]) + [
        row | {"tags": [f"small {n % 40}"]} for n, row in enumerate(replies(392, 8, prefix="s"))
    ]
    golden, judge = labelled_set(replies(30, 30, prefix="g")), scripted({})
    jk.certify(golden, judge)
    results = [
        jk.gate(golden, judge, as_cases(rows), min_pass_rate=0.9, sample=50, seed=seed)
        for seed in range(40)
    ]
    rates = [result.criteria["quality"].rate.raw.value for result in results]
    assert np.mean(rates) == pytest.approx(0.812, abs=0.025)
    assert sum(result.status == "green" for result in results) <= 6


def spot_checked(golden, world, seed):
    check = jk.spot_check(golden, JUDGE, world.run(golden), size=20, again=True, seed=seed)
    levels = world.labels()
    label(check.sample, {case: levels[case.rpartition("/")[2]] for case in check.sample.by_id})
    return check.reveal()


@pytest.mark.slow
def test_spot_checks_are_held_against_the_weighted_figures_and_then_join_them():
    golden = draw_label_certify(World(0.8, 0, 0.03, [10]), "by its verdict", 150)[0].golden
    assert not spot_checked(golden, World(0.8, 0, 0.03, [11]), 0).alarms.raised
    worse = World(0.4, 0.9, 0.03, [12])
    assert spot_checked(golden, worse, 1).alarms.raised
    with pytest.warns(jk.JudgekitWarning, match="suspended"):
        again = jk.certify(golden, JUDGE)[CRITERION]
    assert (again.agreement.n, again.grade.name == "gate") == (190, False)


@pytest.mark.slow
@pytest.mark.parametrize("how", DRAWS)
def test_the_intervals_hold(how):
    settings = product((0.6, 0.8, 0.9, 0.98), (False, True))
    worlds = (
        World(rate, 0.5, 0.01, [3, n], grouped, 400) for n, (rate, grouped) in enumerate(settings)
    )
    assert shares(journey(world, how) for world in worlds).mean() >= 0.85


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::judgekit.JudgekitWarning")
@pytest.mark.parametrize("route", ["as it is", *ROUTES])
def test_no_route_lets_a_judge_that_misses_half_gate(route):
    sets = product(("by its verdict", "imported"), range(1 if "ten" in route else 3))
    assert not any(
        earns_gate(World(0.7, 0.5, 0.02, [20, n], outputs=300), how, route) for how, n in sets
    )


@pytest.mark.slow
@pytest.mark.parametrize("route", ["as it is", "skipping three cases", "the tenth version"])
def test_a_sound_judge_is_not_refused(route):
    worlds = (World(0.75, 0.05, 0.02, [21, n], outputs=300) for n in range(3))
    assert sum(earns_gate(world, "by its verdict", route) for world in worlds) >= 2


@pytest.mark.slow
def test_the_advice_on_rare_failures_leads_a_sound_judge_to_the_gate():
    sound, lenient = (
        [with_rare_failures(misses, [22, n], outputs=1000) for n in range(3)]
        for misses in (0.05, 0.5)
    )
    assert sum(grade.name == "gate" and labels <= 160 for grade, labels in sound) >= 2
    assert not any(grade.name == "gate" for grade, _ in lenient)


@pytest.mark.slow
def test_following_the_advice_on_public_labels(shared):
    assert sum(advice_on_nq301(shared, "gpt-4", n)[0].name == "gate" for n in range(4)) >= 3
    for judge, outlook in (("GPT-4", "yes"), ("Falcon", "no")):
        assert {advice_on_llmbar(shared, judge, n)[0].outlook for n in range(4)} == {outlook}


def test_the_command_that_enlarges_a_draw_can_be_pasted(cli):
    world = World(0.6, 0, 0, [23], outputs=200)
    world.file.to_csv("outputs.csv", index=False)
    jk.new_set(SET)
    golden = jk.draw("outputs.csv", SET, size=30, by="rough", seed=4).golden
    label(golden, world.labels())
    grade = jk.certify(golden, JUDGE, progress=False)[None].grade
    with in_terminal():
        name_subject(SET, "judge")
        assert cli(*shlex.split(grade.next_step.split("`")[1])[1:]).code == 0
    assert len(golden.reload().cases) == grade.remedy.facts["size"] >= 50
    assert len(golden.draws) == 1
