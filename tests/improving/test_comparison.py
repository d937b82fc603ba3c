"""Which judge to pay for."""

import pytest

import judgekit as jk
from tests.judges import calibrated, honest, labelled_set, replies, scripted, write_judge, wrong_on
from tests.provider import serve
from tests.support import make_set

THREE_LEVELS = """
[bars]
grade_on = "{}"
[criteria.quality]
definition = "The reply is right."
pass = "fair"
[criteria.quality.levels]
poor = "It is wrong."
fair = "It is right."
great = "It is right and clear."
"""


@pytest.mark.slow
def test_a_stated_cost_names_the_cheapest_that_is_good_enough_and_is_no_edit():
    cases = replies(60, 40)
    golden = labelled_set(cases)
    judges = [
        wrong_on(cases, {f"c{n}" for n in range(40, 80)}, "poor", cost_per_1000=0.002),
        wrong_on(cases, {"c0", "c99"}, "fair", cost_per_1000=0.4),
        wrong_on(cases, (), "dear", cost_per_1000=12),
    ]
    comparison = jk.compare(golden, judges)
    found = comparison.to_dict()["criteria"]["quality"]
    assert (found["ranking"], found["cheapest"]) == (["dear", "fair", "poor"], "fair")
    poor, fair, dear = found["judges"]
    assert (fair["gap_to_best"], dear["gap_to_best"]) == (pytest.approx(fair["kappa"] - 1), None)
    assert poor["gap_to_best_ci"][1] < 0 < fair["gap_to_best_ci"][1]

    ticks = [tick.get_text() for tick in jk.plot_costs(comparison).get_yticklabels()]
    assert ticks == ["poor\n\\$0.0020", "fair\n\\$0.40", "dear\n\\$12.00"]
    cards = (scripted({}, cost_per_1000=cost).card(golden.rubric) for cost in (1, 2))
    assert len({card.criteria["quality"].fingerprint for card in cards}) == 1


@pytest.mark.parametrize(("grade_on", "best"), [("levels", "exact"), ("pass", "decisive")])
def test_the_ranking_goes_by_the_bars_kappa_and_both_views_are_kept(grade_on, best):
    levels = ["poor", "fair", "great"] * 20
    cases = [{"id": n, "output": f"Reply {n}"} for n in range(60)]
    golden = make_set(cases, {"ana": levels}, rubric=THREE_LEVELS.format(grade_on))
    right = {case["output"]: level for case, level in zip(cases, levels, strict=True)}
    exact = scripted(right | {"Reply 0": "fair", "Reply 3": "fair"}, "exact")
    decisive = scripted({k: v.replace("great", "fair") for k, v in right.items()}, "decisive")
    comparison = jk.compare(golden, [exact, decisive])
    assert comparison.ranking("quality")[0].name == best


def test_compare_names_what_was_fixed_and_whether_it_is_more_than_noise():
    cases = replies(50, 50)
    old = wrong_on(cases, {f"c{i}" for i in range(40, 60)}, "old", prompt="Rate it.")
    new = wrong_on(cases, {"c0", "c40"}, "new", prompt="Rate it well.")
    near = wrong_on(cases, {f"c{i}" for i in range(41, 60)}, "near")
    comparison = jk.compare(labelled_set(cases), [old, new, near])
    _, better, same = comparison.to_dict()["criteria"]["quality"]["judges"]
    assert (len(better["fixed"]), better["broke"]) == (19, ["c0"])
    assert better["kappa_gain"] == pytest.approx(0.96 - 0.6)
    assert same["kappa_gain_ci"][0] < 0 < better["kappa_gain_ci"][0]
    assert "+Rate it well." in str(comparison) and "c41" not in str(comparison)


def test_a_judge_gains_nothing_by_failing_on_the_hard_cases():
    cases = replies(5, 5)
    golden, shy = labelled_set(cases), {cases[i]["output"]: "?" for i in (0, 1, 2, 8, 9)}
    judges = [wrong_on(cases, {"c0", "c9"}, "a"), scripted(shy, "b")]
    a, b = (calibrated(golden, judge)["quality"] for judge in judges)
    assert (a.agreement.agreement.value, b.agreement.agreement.value) == (0.8, 1)
    comparison = jk.compare(golden, judges[::-1])
    assert comparison.best().name == "a"
    table = comparison.frame()[::-1]
    assert table[["scored", "shared", "agreement"]].to_numpy().tolist() == [[10, 5, 1], [5, 5, 1]]


@pytest.mark.slow
def test_the_cheapest_judge_that_meets_the_bars(cli):
    golden = labelled_set(replies(40, 20))
    with serve(
        lambda body: '{"score": "pass"}' if "poor" in body["model"] else honest(body)
    ) as server:
        for name, price in (("dear", 10), ("fair", 1), ("poor", 0.1)):
            prices = f"prices = {{input = {price}, output = {price}}}"
            write_judge(golden, server, name, f"openai/{name}-2026-01-01", prices)
        for _ in ("paid", "cached"):
            found = cli("compare", golden.path, "dear", "fair", "poor", "--json").json
            assert found["criteria"]["quality"]["cheapest"] == "fair"
            assert found["criteria"]["quality"]["judges"][1]["cost_per_1000"] == pytest.approx(0.24)


@pytest.mark.slow
def test_the_best_judge_is_not_the_last_and_none_is_compared_with_itself():
    cases = replies(20, 20)
    golden = labelled_set(cases)
    good, poor = wrong_on(cases, {"c0"}, "good"), wrong_on(cases, {"c0", "c1", "c30"}, "poor")
    comparison = jk.compare(
        golden, [calibrated(golden, good), good, good.edited(name="copy"), poor]
    )
    assert [each.name for each in comparison.criteria["quality"]] == ["good", "poor"]
    assert jk.compare(golden, [poor, good, poor]).best().judge is good
    alone = jk.compare(golden, [poor])
    assert (alone.best("quality").judge, alone.best().gap_to_best) == (poor, None)
    assert "<table" in alone._repr_html_()


@pytest.mark.slow
def test_every_rival_is_a_look_whatever_its_place():
    cases = replies(20, 20)
    golden, rivals = labelled_set(cases), [wrong_on(cases, {f"c{n}"}, f"v{n}") for n in range(3)]
    assert [each.result.looks for each in jk.compare(golden, rivals).ranking("quality")] == [3] * 3
    assert calibrated(golden, rivals[0])["quality"].looks == 3


def test_no_held_out_case_is_named_as_fixed():
    cases = replies(20, 20)
    golden = labelled_set(cases, extra="holdout = 0.5")
    judges = [wrong_on(cases, {case["id"] for case in cases[10:30]}, "old"), scripted({}, "new")]
    best = jk.compare(golden, judges).best()
    assert set(best.fixed) == {f"c{n}" for n in range(10, 30)} & golden.visible.keys()
    assert best.shared.scored == 40
