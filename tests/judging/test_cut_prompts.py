"""Servers that drop part of a long prompt and answer all the same."""

import pytest

import judgekit as jk
from tests.judging.support import RUBRIC, choice, judge_at, judged, scores
from tests.provider import Response, in_turn, prompt_of, serve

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
    assert (verdict.cause, "2,050" in verdict.problem) == ("too long", True)


def test_a_reply_that_fails_is_blamed_on_the_cut():
    response = Response(choice("", "length").body | {"usage": {"prompt_tokens": 2050}})
    assert judged(response, case_with(ENGLISH))[0].cause == "too long"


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
    counts = in_turn(having_read(tokens), having_read(tokens and tokens + 20))
    assert judged(counts, case_with(context))[0].score == "pass"


class Cutting:
    """Reads four characters to a token up to its context, and fails a fault that it has read."""

    def __init__(self, context):
        self.context = context

    def __call__(self, body):
        read = prompt_of(body)[: 4 * self.context]
        response = choice("fail" if "FAULT" in read else "pass").body
        return Response(response | {"usage": {"prompt_tokens": len(read) // 4}})


def faulty(*tokens):
    return [
        jk.Case(id=n, output=f"{n} {ENGLISH[: 4 * size]} FAULT") for n, size in enumerate(tokens)
    ]


@pytest.mark.parametrize(
    ("context", "sizes"),
    [(4000, [4400, 5200]), (1500, [1600, 1700]), (3840, [3900]), (6000, [6600, 6600, 6600])],
)
def test_a_small_cut_is_unscored_until_the_server_has_more_room(context, sizes):
    cases = faulty(1000, *sizes)
    with serve(Cutting(context)) as server:
        judge = judge_at(server)
        run = judge.run(RUBRIC, cases)
        assert [v.score or v.cause for v in run.verdicts] == ["fail"] + ["too long"] * len(sizes)
        server.reply.context = 9000
        assert scores(judge.run(RUBRIC, cases)) == ["fail"] * len(cases)


def test_cut_replies_that_an_interrupted_run_left_in_the_cache_never_count():
    cases = faulty(4400, 5200)
    with serve(Cutting(4000)) as server:
        judge = judge_at(server)
        with pytest.raises(jk.RunStoppedError):
            judge.run(RUBRIC, cases, max_calls=2)
        server.reply.context = 9000
        runs = [judge.run(RUBRIC, cases) for _ in range(2)]
    assert list(map(scores, runs)) == [[None, None], ["fail", "fail"]]


def test_a_long_prompt_that_is_whole_costs_one_more_call_and_keeps_its_score():
    cases = [jk.Case(id=1, output=ENGLISH[:16_000])]
    with serve(Cutting(9000)) as server:
        runs = [judge_at(server, prompt="{{output}}").run(RUBRIC, cases) for _ in range(2)]
    assert [(scores(run), run.usage.calls) for run in runs] == [(["pass"], 2), (["pass"], 0)]
