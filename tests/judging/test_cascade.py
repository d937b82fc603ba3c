import pytest

import judgekit as jk
from judgekit.judging.combining import is_unsure
from judgekit.judging.settings import TaskSettings
from tests.judging.support import (
    MODEL,
    PAIRS,
    RUBRIC,
    judge_at,
    judged,
    number_in,
    numbered,
    rubric_of,
    said,
    scores,
    write_judge,
)
from tests.provider import in_turn, serve

STRONG = "anthropic/strong-20260101"


def cascade(cheap, strong, **settings):
    path = write_judge("strong.toml", model=STRONG, base_url=strong.url)
    path.write_text(path.read_text() + "prices = {input = 50, output = 0}")
    return judge_at(cheap, escalate_to="strong", prices={"input": 5, "output": 0}, **settings)


def test_only_unsure_verdicts_go_to_the_second_judge():
    first = [
        said("fail", quote="Reply"),
        "Hard to say.",
        said("fail", quote="invented"),
        said("partly", quote="Reply"),
    ]
    rubric = rubric_of("fail", "partly", "pass")
    with serve(lambda body: first[number_in(body)]) as cheap, serve("pass") as strong:
        judge = cascade(cheap, strong, unsure_levels="Partly")
        assert judge.plan(rubric, numbered(4)).escalations == 4
        run = judge.run(rubric, numbered(4))
    assert scores(run) == ["fail", "pass", "pass", "pass"]
    assert sorted(map(number_in, strong.requests)) == [1, 2, 3]
    assert [each.escalated_from.score for each in run.verdicts[1:]] == [None, "fail", "partly"]
    assert [each.cost for each in run.verdicts] == pytest.approx([0.001, 0.011, 0.011, 0.011])
    assert (run.usage.calls, run.usage.cost) == (7, pytest.approx(0.034))
    assert run.models == {MODEL: ["mock-2026-01-01"], STRONG: ["strong-20260101"]}
    assert "75%" in str(run) and STRONG in str(run)
    assert jk.Run.load(run.save("verdicts.jsonl")) == run


def test_each_repeat_is_escalated_by_itself():
    with serve(in_turn("pass", "Hard to say.")) as cheap, serve("fail") as strong:
        run = cascade(cheap, strong, evidence="none").run(RUBRIC, numbered(1), repeats=2)
    assert (run.verdicts[0].repeats, len(strong.requests)) == (["pass", "fail"], 1)


def test_a_pair_that_flips_is_escalated():
    with serve("a") as cheap, serve("tie") as strong:
        judge = cascade(cheap, strong, evidence="none")
        [verdict] = judge.run(PAIRS, [jk.Case(id=1, output="x", output_b="y")]).verdicts
    assert (verdict.requested_model, verdict.flipped) == (STRONG, False)


def test_both_judges_share_the_cap_on_calls():
    with serve("?") as cheap, serve("pass") as strong, pytest.raises(jk.RunStoppedError):
        cascade(cheap, strong).run(RUBRIC, numbered(4), max_calls=6)
    assert (len(cheap.requests), len(strong.requests)) == (4, 2)


@pytest.mark.parametrize(("probability", "unsure"), [(0.39, False), (0.41, True), (0.85, True)])
def test_a_probability_near_a_threshold_is_unsure(probability, unsure):
    verdict, _ = judged("pass", evidence="none")
    verdict.probability = probability
    assert is_unsure(verdict, TaskSettings(), (0.5, 0.8)) is unsure


def test_editing_the_second_judge_changes_the_cascades_fingerprint():
    judge, fingerprints = jk.Judge.create(MODEL, escalate_to="strong"), set()
    for guidance in ("Be kind.", "Be strict."):
        write_judge("strong.toml", model=STRONG, guidance=guidance)
        fingerprints.add(judge.card(RUBRIC).criteria["quality"].fingerprint)
    assert len(fingerprints) == 2


def test_a_cascade_has_two_judges_at_most():
    judge = jk.Judge.open(write_judge("loop.toml", model=MODEL, escalate_to="loop"))
    with pytest.raises(jk.InputError, match=r"loop\.toml"):
        judge.card(RUBRIC)
