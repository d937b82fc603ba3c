"""Which judge to pay for."""

import pytest

import judgekit as jk
from tests.judges import labelled_set, replies, scripted, wrong_on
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
    assert "at $0.40 for 1,000 verdicts. Against the best, dear," in str(comparison)

    page = comparison._repr_html_()
    assert page.index("<table") < page.index("<img") < page.index("Fixed")
    ticks = [tick.get_text() for tick in jk.plot_costs(comparison).get_xticklabels()]
    assert ticks == ["\\$0.0020\npoor", "\\$0.40\nfair", "\\$12.00\ndear"]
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
    assert "Kappa, pass or fail" in str(comparison)
    assert "Kappa, exact levels" in str(comparison)

    jk.certify(golden, decisive)
    assert jk.history(golden)[["kappa", "pass_kappa"]].to_numpy()[0] == pytest.approx([0.5, 1])
    drawn = {line.get_label(): line.get_ydata()[0] for line in jk.plot_history(golden).lines}
    graded = next(value for label, value in drawn.items() if "graded" in label)
    assert graded == pytest.approx(1 if grade_on == "pass" else 0.5)
