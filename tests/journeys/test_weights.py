"""The figures tell the truth about the outputs that a set was drawn from.

The simulations here are a quick part of tests/benchmarks/honesty.py, so their limits leave room
for the luck of a few dozen journeys.
"""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score

import judgekit as jk
from tests.journeys.worlds import (
    CRITERION,
    DRAWS,
    JUDGE,
    SET,
    World,
    draw_label_certify,
    journey,
    label,
    labels_until_gate,
    nq301_rates,
    shares,
)
from tests.judges import as_cases, labelled_set, replies, scripted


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


def test_a_draw_by_the_judges_own_verdict_does_not_flatter_it():
    seen = []
    for seed in range(10):
        calibration, run = draw_label_certify(World(0.8, 0.6, 0, [2, seed]), "by its verdict", 80)
        rate = jk.pass_rate(calibration.golden, run, CRITERION).corrected
        assert calibration[CRITERION].grade.name != "gate"
        seen.append((calibration[CRITERION].agreement.false_pass.value, rate.value))
    assert np.mean(seen, axis=0) == pytest.approx([0.6, 0.8], abs=0.07)


@pytest.mark.parametrize("how", DRAWS)
def test_a_judge_that_misses_half_is_refused_and_the_intervals_hold(how):
    settings = [(rate, grouped) for rate in (0.6, 0.8, 0.9, 0.98) for grouped in (False, True)]
    found = shares(
        journey(World(rate, 0.5, 0.01, [3, seed], grouped, outputs=400), how)
        for seed, (rate, grouped) in enumerate(settings * 3)
    )
    assert found[["earns gate", "false green, rate", "false green, later"]].max() <= 0.05
    assert found[["kappa", "let through", "rate", "later"]].min() >= 0.85


def test_a_sound_judge_is_not_refused():
    found = shares(journey(World(0.87, 0.1, 0.02, [4, s]), "by its verdict") for s in range(20))
    assert found["earns gate"] >= 0.65
    assert found[["false green, rate", "false green, later"]].max() <= 0.1


def test_looking_again_every_ten_labels_does_not_wear_the_bar_down():
    earned = [labels_until_gate(0.5, [5, seed], range(50, 151, 10)) for seed in range(12)]
    assert sum(map(bool, earned)) <= 2
    needed = [labels_until_gate(0.8, [6, seed], range(50, 151, 10)) for seed in range(12)]
    assert np.median([size or np.inf for size in needed]) <= 60


def test_a_draw_by_three_judges_votes_beats_random_labels_on_nq301(shared):
    # Thirty draws tell the squared error only to within a factor of two; the intervals are steady.
    coverage, worth, width = nq301_rates(shared, range(30))
    assert coverage >= 0.85
    assert worth > 1
    assert width < 2 * 1.96 * np.sqrt(0.548 * 0.452 / 100 / 2)


def test_rare_failures_are_refused_with_the_labels_that_it_would_take():
    world = World(0.97, 0, 0.02, [7], outputs=2000)
    result = draw_label_certify(world, "by its verdict", 60)[0][CRITERION]
    [rare] = [reason for reason in result.grade.reasons if "too rare" in reason.problem]
    more = int(rare.remedy.split()[2])
    enlarged = draw_label_certify(world, "by its verdict", 60 + 2 * more)[0][CRITERION]
    assert not any("too rare" in reason.problem for reason in enlarged.grade.reasons)


def test_a_stratum_without_labels_blocks_the_gate_and_the_correction():
    world = World(0.5, 0, 0, [8])
    frame = world.file.assign(kind=np.where(np.arange(1000) < 10, "odd", "usual"))
    golden = jk.draw(frame, SET, size=100, by="kind").golden
    label(golden, world.labels() | dict.fromkeys(map(str, range(10))))
    result = jk.certify(golden, JUDGE)[CRITERION]
    assert (result.grade.name, "(odd)" in result.grade.reasons[0].problem) == ("trends", True)
    assert jk.pass_rate(golden, world.run(golden), CRITERION).corrected is None


def test_cases_added_by_hand_move_no_figure_and_still_show_a_blind_spot():
    world = World(0.7, 0.05, 0.02, [9])
    before = draw_label_certify(world, "by its verdict", 100)[0][CRITERION]
    picked = pd.DataFrame({"id": list("abc"), "output": [f"{x} passed" for x in "abc"]})
    golden = jk.import_cases(picked.assign(failure="wrong date"), SET).golden
    label(golden, world.labels() | dict.fromkeys("abc", "unhelpful"))
    after = jk.certify(golden, JUDGE)[CRITERION]
    assert after.agreement.kappa == before.agreement.kappa
    assert (before.grade.name, list(after.agreement.blind_spots)) == ("gate", ["wrong date"])


def test_a_curated_set_says_that_it_describes_only_itself():
    found = jk.certify(labelled_set(replies(30, 30)), scripted({}))["quality"].to_dict()
    assert (found["weighted"], "describe only the 60" in found["describes"]) == (False, True)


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
    assert "6 cases, without the copies" in str([each.problem for each in result.grade.reasons])
    assert "copies" in [finding.rule for finding in jk.lint(golden).findings]


def test_a_copy_of_a_tuning_case_does_not_count():
    cases = [*replies(2, 2), {"id": "twin", "output": "Reply c0 is good."}]
    result = jk.certify(labelled_set(cases), scripted({}, tuned_on=["c0"]))["quality"]
    assert (result.agreement.n, result.tuned) == (3, 2)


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


def test_a_set_without_the_new_bar_keeps_its_grade_and_is_told():
    cases = replies(25, 25)
    wrong = {c["output"]: "fail" for c in cases[:4]} | {c["output"]: "pass" for c in cases[-4:]}
    old = jk.certify(labelled_set(cases), scripted(wrong))["quality"].grade
    assert (old.name, "min_kappa_low = 0.5" in " ".join(old.warnings)) == ("gate", True)
    strict = labelled_set(cases, extra="[bars]\nmin_kappa_low = 0.5", path="golden/strict")
    assert jk.certify(strict, scripted(wrong))["quality"].grade.name == "trends"
    assert jk.new_set("golden/new").bars.min_kappa_low == 0.5


def test_a_table_drawn_by_verdict_is_weighted_and_one_that_hides_it_is_caught():
    # Of 900 passed and 100 failed rows, 40 each are labelled.
    human = ["pass"] * 36 + ["fail"] * 4 + [None] * 860 + ["fail"] * 40 + [None] * 60
    frame = pd.DataFrame({"human": human, "judge": ["pass"] * 900 + ["fail"] * 100})
    options = {"human": "human", "judge": "judge", "pass_level": "pass"}
    found = jk.agree(frame, drawn="by_verdict", **options).to_dict()
    assert (found["false_pass"], found["corrected_pass_rate"]) == pytest.approx((90 / 190, 0.81))
    for table, drawn in ((frame, "random"), (frame.dropna(), "by_verdict")):
        unsure = jk.agree(table, drawn=drawn, **options)
        assert (unsure.grade.name, "may flatter" in str(unsure)) == ("trends", True)
    assert jk.agree(frame.dropna(), drawn="by_verdict", **options).rate.corrected is None


def test_the_group_zero_is_a_group():
    table = pd.DataFrame({"human": ["pass", "fail"] * 20, "judge": ["pass", "fail"] * 20})
    zero, one = (
        jk.agree(table.assign(group=[first] * 30 + [5] * 10), human="human", judge="judge")
        for first in (0, 1)
    )
    assert zero.agreement.kappa == one.agreement.kappa


def spot_checked(golden, world, seed):
    check = jk.spot_check(golden, JUDGE, world.run(golden), size=20, again=True, seed=seed)
    levels = world.labels()
    label(check.sample, {case: levels[case.rpartition("/")[2]] for case in check.sample.by_id})
    return check.reveal()


def test_spot_checks_are_held_against_the_weighted_figures_and_then_join_them():
    golden = draw_label_certify(World(0.8, 0, 0.03, [10]), "by its verdict", 150)[0].golden
    assert not spot_checked(golden, World(0.8, 0, 0.03, [11]), 0).alarms.raised
    worse = World(0.4, 0.9, 0.03, [12])
    assert [spot_checked(golden, worse, seed) for seed in (1, 2)][-1].alarms.raised
    with pytest.warns(jk.JudgekitWarning, match="suspended"):
        again = jk.certify(golden, JUDGE)[CRITERION]
    assert (again.agreement.n, again.grade.name == "gate") == (210, False)
    assert "those of 3 spot checks" in again.agreement.description
