import json

import pytest

import judgekit as jk
from tests.judges import (
    calibrated,
    honest,
    judged_output,
    labelled_set,
    replies,
    scripted,
    write_judge,
    wrong_on,
)
from tests.provider import prompt_of, serve

PASS = json.dumps({"quote": "Reply", "score": "pass"})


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
    for words in ("better by more than noise", "could be noise", "+Rate it well."):
        assert words in str(comparison)


def test_a_judge_gains_nothing_by_failing_on_the_hard_cases():
    cases = replies(5, 5)
    golden, shy = labelled_set(cases), {cases[i]["output"]: "?" for i in (0, 1, 2, 8, 9)}
    judges = [wrong_on(cases, {"c0", "c9"}, "a"), scripted(shy, "b")]
    a, b = (calibrated(golden, judge)["quality"] for judge in judges)
    assert (a.agreement.agreement.value, b.agreement.agreement.value) == (0.8, 1)
    assert "scored only 5 of 10" in b.grade.reasons[0].problem
    table = jk.compare(golden, judges).frame()
    assert table[["scored", "shared", "agreement"]].to_numpy().tolist() == [[10, 5, 1], [5, 5, 1]]


def test_the_cheapest_judge_that_meets_the_bars(cli):
    golden = labelled_set(replies(40, 20))
    with serve(lambda body: PASS if "poor" in body["model"] else honest(body)) as server:
        for name, price in (("dear", 10), ("fair", 1), ("poor", 0.1)):
            prices = f"prices = {{input = {price}, output = {price}}}"
            write_judge(golden, server, name, f"openai/{name}-2026-01-01", prices)
        for _ in ("paid", "cached"):
            found = cli("compare", golden.path, "dear", "fair", "poor", "--json").json
            assert found["criteria"]["quality"]["cheapest"] == "fair"
            assert found["criteria"]["quality"]["judges"][1]["cost_per_1000"] == pytest.approx(0.24)


def teachable(body):
    """Passes every sly case, until the prompt has a rater's note about them."""
    fooled = "sly" in judged_output(body) and "Mind the trick." not in prompt_of(body)
    return PASS if fooled else honest(body)


@pytest.fixture
def sly_set():
    golden = labelled_set(replies(70, 30) + replies(0, 40, prefix="sly"), extra="holdout = 0.5")
    for case in golden.cases[100:]:
        golden.add_label(case.id, "quality", "fail", rater="first", note="Mind the trick.")
    return golden


def test_worked_examples_are_chosen_without_the_hold_out(sly_set, cli):
    held = [case for case in sly_set.cases if sly_set.is_held_out(case)]
    with serve(teachable) as server:
        original = write_judge(sly_set, server, extra="# Keep this comment.").path.read_text()
        outlook = cli("tune", sly_set.path, "chat", "--dry-run", "--json").json
        assert (outlook, server.requests) == (
            {"labels_needed": {"quality": 0}, "teaching": {"quality": 28}},
            [],
        )
        found = cli("tune", sly_set.path, "chat", "--json").json
        asked = [judged_output(body) for body in server.requests]
        tuned = jk.Judge.open(found["judge"])
        result = jk.certify(sly_set, tuned)["quality"]

    assert all(asked.count(case.output) == 2 for case in held), "once before and once after"
    assert set(asked[-2 * len(held) :]) == {case.output for case in held}
    assert found["criteria"]["quality"]["holdout"]["kappa_after"] == 1
    assert found["criteria"]["quality"]["change"] == "4 worked examples"
    text = tuned.path.read_text()
    assert original.strip() in text
    assert not any(case.output in text or f'"{case.id}"' in text for case in held)
    assert (result.agreement.n, result.grade.name) == (140 - 28, "gate")


def test_a_judge_with_few_mistakes_can_still_improve():
    golden = labelled_set(replies(30, 20) + replies(0, 4, prefix="sly"))
    for case in golden.cases[50:]:
        golden.add_label(case.id, "quality", "fail", rater="first", note="Mind the trick.")
    with serve(teachable) as server:
        found = jk.tune(golden, write_judge(golden, server)).to_dict()["criteria"]["quality"]
    assert (found["helped"], found["tuning"]["n"], found["tuning"]["kappa_after"]) == (True, 44, 1)


def test_tune_says_so_when_nothing_helps(sly_set, cli):
    with serve(lambda body: PASS if "sly" in judged_output(body) else honest(body)) as server:
        write_judge(sly_set, server)
        assert "Nothing helped, so no judge was written" in cli("tune", sly_set.path, "chat").out
    assert [path.name for path in (sly_set.path / "judges").iterdir()] == ["chat.toml"]


def test_a_chat_judge_spends_a_fifth_of_the_labels():
    golden = labelled_set(replies(40, 20))
    outlook = jk.tuning_outlook(golden, jk.Judge.create("openai/gpt-4.1-2025-04-14"))
    assert "will need 2 more labels" in str(outlook) and "from 12 of them" in str(outlook)


def test_a_cascade_learns_where_to_escalate(sly_set):
    with serve(
        lambda body: honest(body) if "strong" in body["model"] else teachable(body)
    ) as server:
        write_judge(sly_set, server, "strong", "openai/strong-2026-01-01")
        tuning = jk.tune(sly_set, write_judge(sly_set, server, extra='escalate_to = "strong"'))
        tuned = jk.Judge.open(tuning.path)
        result = jk.certify(sly_set, tuned)["quality"]
    assert tuned.settings.criteria["quality"].unsure_levels == ("pass",)
    assert result.agreement.kappa.value == 1
    assert 0.6 < result.escalated.value < 0.9
