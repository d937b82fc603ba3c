"""Worked examples, and when a cascade escalates."""

import json

import pytest

import judgekit as jk
from tests.judges import (
    honest,
    judged_output,
    labelled_set,
    replies,
    write_judge,
)
from tests.provider import prompt_of, serve

PASS = json.dumps({"quote": "Reply", "score": "pass"})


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


@pytest.mark.slow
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
        result = jk.certify(sly_set, tuned, probes=False)["quality"]

    assert all(asked.count(case.output) == 2 for case in held), "once before and once after"
    assert set(asked[-2 * len(held) :]) == {case.output for case in held}
    assert found["criteria"]["quality"]["holdout"]["kappa_after"] == 1
    assert found["criteria"]["quality"]["change"] == "4 worked examples"
    text = tuned.path.read_text()
    assert original.strip() in text
    assert not any(case.output in text or f'"{case.id}"' in text for case in held)
    assert (result.agreement.n, result.agreement.kappa.value, result.looks) == (140 - 28, 1, 2)


@pytest.mark.slow
def test_a_judge_with_few_mistakes_can_still_improve():
    golden = labelled_set(replies(30, 20) + replies(0, 4, prefix="sly"))
    for case in golden.cases[50:]:
        golden.add_label(case.id, "quality", "fail", rater="first", note="Mind the trick.")
    with serve(teachable) as server:
        found = jk.tune(golden, write_judge(golden, server)).to_dict()["criteria"]["quality"]
    assert (found["helped"], found["tuning"]["n"], found["tuning"]["kappa_after"]) == (True, 44, 1)


@pytest.mark.slow
def test_tune_says_so_when_nothing_helps(sly_set, cli):
    with serve(lambda body: PASS if "sly" in judged_output(body) else honest(body)) as server:
        write_judge(sly_set, server)
        assert cli("tune", sly_set.path, "chat", "--json").json["judge"] is None
    assert [path.name for path in (sly_set.path / "judges").iterdir()] == ["chat.toml"]


def test_a_chat_judge_spends_a_fifth_of_the_labels():
    golden = labelled_set(replies(40, 20))
    outlook = jk.tuning_outlook(golden, jk.Judge.create("openai/gpt-4.1-2025-04-14"))
    assert outlook.to_dict() == {"labels_needed": {"quality": 2}, "teaching": {"quality": 12}}


@pytest.mark.slow
def test_a_cascade_learns_where_to_escalate(sly_set):
    with serve(
        lambda body: honest(body) if "strong" in body["model"] else teachable(body)
    ) as server:
        write_judge(sly_set, server, "strong", "openai/strong-2026-01-01")
        tuning = jk.tune(sly_set, write_judge(sly_set, server, extra='escalate_to = "strong"'))
        tuned = jk.Judge.open(tuning.path)
        result = jk.certify(sly_set, tuned, probes=False)["quality"]
    assert tuned.settings.criteria["quality"].unsure_levels == ("pass",)
    assert result.agreement.kappa.value == 1
    assert 0.6 < result.escalated.value < 0.9
