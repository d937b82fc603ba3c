"""Servers that drop part of a long prompt and answer all the same."""

import pytest

import judgekit as jk
from tests.judging.support import RUBRIC, choice, judge_at, judged, scores
from tests.provider import Response, serve

ENGLISH = "The ferry to the islands leaves at nine, and refunds take five days. " * 970


def having_read(tokens):
    return Response(choice("pass").body | {"usage": {"prompt_tokens": tokens}})


def case_with(context):
    return jk.Case(id="long", context=context, output="It leaves at nine.")


@pytest.mark.parametrize(
    "context",
    [
        ENGLISH,
        ENGLISH[:16_000],
        "渡轮九点出发退款需要五天。" * 1000,
        '{"fare":12,"pier":"north"},' * 2000,
    ],
    ids=["English", "just too long", "Chinese", "dense JSON"],
)
def test_a_prompt_that_was_cut_is_unscored(context):
    verdict, _ = judged(having_read(2050), case_with(context))
    assert (verdict.score, verdict.raw) == (None, "pass")
    assert verdict.problem.startswith("too long: the server cut the prompt to 2,050 tokens")


@pytest.mark.parametrize(
    ("context", "tokens"),
    [
        (ENGLISH, 14_000),
        (ENGLISH, 0),
        (ENGLISH, None),
        (("Fare" + " " * 200 + "12\n" + "-" * 200 + "\n") * 150, 1500),
        ("Паром отправляется в девять часов утра. " * 500, 4200),
        ("フェリーは九時に出発します。" * 500, 3200),
    ],
    ids=["English", "placeholder", "no count", "padded table", "Russian", "Japanese"],
)
def test_a_whole_prompt_keeps_its_score_however_well_it_compresses(context, tokens):
    assert judged(having_read(tokens), case_with(context))[0].score == "pass"


def test_a_cut_reply_in_the_cache_loses_its_score_and_is_asked_for_again(monkeypatch):
    cases = [case_with(ENGLISH)]
    with serve(having_read(2050)) as server:
        judge = judge_at(server)
        with monkeypatch.context() as unchecked:
            unchecked.setattr("judgekit.judging.session.cut_problem", lambda *_: None)
            judge.run(RUBRIC, cases)
            assert judge.plan(RUBRIC, cases).cached == 1
        assert judge.plan(RUBRIC, cases).calls == 1
        assert scores(judge.run(RUBRIC, cases)) == [None]
        server.reply = having_read(15_000)
        assert scores(judge.run(RUBRIC, cases)) == ["pass"]


def test_a_prompt_that_exactly_fills_a_usual_context_gives_a_warning():
    with pytest.warns(jk.JudgekitWarning, match="exactly 4,096 tokens"):
        judged(having_read(4096), case_with(ENGLISH[:20_000]))
