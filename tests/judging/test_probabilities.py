import random
import sqlite3
from contextlib import closing
from itertools import pairwise

import pytest

import judgekit as jk
from judgekit.importing.drawing import signal_of, stratify
from tests.judges import honest, judged_output, labelled_set, replies, truth
from tests.judging.support import (
    CASE,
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
    shown,
    write_judge,
)
from tests.provider import Response, Tokens, error, serve

LIKELY = {"pass": 0.6, "fail": 0.2, "maybe": 0.2}
SHARES = {"fail": 0.25, "pass": 0.75}
OPPOSITE = {"pass": 0.1, "fail": 0.9}


def scored(*score):
    return Tokens(['{"', "score", '":', ' "', *score, '"}'])


def verdict_on(reply, rubric=RUBRIC, case=CASE, **settings):
    return judged(reply, case, rubric, probabilities=True, evidence="none", **settings)[0]


@pytest.mark.parametrize("model", [MODEL, "ollama/mock:2026-01-01"])
def test_levels_are_renormalised_cached_and_saved(model):
    with serve(scored(LIKELY)) as server:
        judge = judge_at(server, model, probabilities=True)
        first, again = (judge.run(RUBRIC, [CASE]) for _ in range(2))
    [request] = server.requests
    assert (request["logprobs"], request["top_logprobs"]) == (True, 20)
    for run in (first, again, jk.Run.load(first.save("verdicts.jsonl"))):
        assert (run.verdicts[0].probabilities, run.verdicts[0].probability) == (SHARES, 0.75)


def test_they_are_asked_for_and_fingerprinted_only_on_request():
    verdict, server = judged(scored(LIKELY))
    assert "logprobs" not in server.requests[0] and verdict.probabilities is None
    cards = [
        jk.Judge.create(MODEL, **keys).card(RUBRIC).criteria["quality"].fingerprint
        for keys in ({}, {"probabilities": False}, {"probabilities": True})
    ]
    assert cards[0] == cards[1] != cards[2]


@pytest.mark.parametrize(
    "tokens",
    [
        ['{"explanation": "a ', OPPOSITE, '", "score": "', LIKELY, '"}'],
        ['{"score": "', LIKELY, '", "quote": "\\"score\\": \\"', OPPOSITE, '\\""}'],
        ['<think>{"score": "', OPPOSITE, '"}</think>', "Score: **", LIKELY, "**"],
        ['{"explanation": "', b"\xf0\x9f", b"\x98\x80", '", "score": "', LIKELY, '"}'],
        ['{"score":', {' "pass': 0.6, ' "fail': 0.1, '"Fail': 0.1}, '"}'],
        ['{"score": "', {"pa": 0.3, "pass": 0.3, 'fail"': 0.2, "passive": 0.2}, 'ss"}'],
        [LIKELY, "\n"],
    ],
)
def test_the_scores_own_token_is_found(tokens):
    assert verdict_on(Tokens(tokens)).probabilities == SHARES


def test_thinking_that_is_only_in_the_list_is_passed_over():
    tokens = Tokens([*scored(OPPOSITE), *scored(LIKELY)])
    tokens.thinking = len(tokens) // 2
    assert verdict_on(tokens, model="ollama/mock:2026-01-01").probabilities == SHARES


def test_however_the_rest_is_cut_into_tokens():
    rng, tokens = random.Random(3), {}
    for number in range(30):
        head = '{"explanation": "Schön, 通过: score: pass or fail.", "score": "'.encode()
        cuts = [0, *sorted(rng.sample(range(1, len(head)), 12)), len(head)]
        pieces = [head[start:end] for start, end in pairwise(cuts)]
        tokens[number] = Tokens([*pieces, LIKELY, '"}'])
    with serve(lambda body: tokens[number_in(body)]) as server:
        run = judge_at(server, probabilities=True).run(RUBRIC, numbered(30))
    assert [verdict.probabilities for verdict in run.verdicts] == [SHARES] * 30


def test_the_probability_is_of_the_passing_levels_together():
    levels = {level: f"It is {level}." for level in "1234"}
    rubric = jk.Rubric(criteria={"quality": {"definition": "Good.", "levels": levels, "pass": "3"}})
    verdict = verdict_on(scored({"2": 0.5, "3": 0.3, "4": 0.2}), rubric)
    assert verdict.probabilities == {"1": 0, "2": 0.5, "3": 0.3, "4": 0.2}
    assert (verdict.score, verdict.probability) == ("2", 0.5)


@pytest.mark.parametrize(
    ("levels", "tokens"),
    [
        (("bad", "very bad", "very good"), scored({"bad": 0.99, "very": 0.01})),
        (("1", "5", "10"), scored({"5": 0.99, "1": 0.01})),
        (("incorrect", "incomplete", "ok"), scored({"ok": 0.6, "in": 0.4})),
        (("fail", "pass"), scored({"pass": 0.01, "The": 0.5, "It": 0.01})),
        (("fail", "pass"), Tokens(['{"score":', {' "pass': 0.6, ' "': 0.4}, '"}'])),
    ],
)
def test_none_are_given_where_levels_cannot_be_told_apart(levels, tokens):
    verdict = verdict_on(tokens, rubric_of(*levels))
    assert verdict.score and (verdict.probability, verdict.probabilities) == (None, None)


@pytest.mark.parametrize(
    "logprobs",
    [
        None,
        "none",
        {"content": None},
        {"content": [7]},
        {"content": [{"token": "other", "logprob": 0}]},
        {"content": [{"token": "pass", "logprob": None}]},
        {"content": [{"token": "pass", "logprob": float("nan")}]},
        {"content": [{"token": "pass", "logprob": -9999}]},
        {"content": [{"token": "pass", "logprob": 0, "bytes": 10**12}]},
    ],
)
def test_a_missing_or_odd_list_never_unscores_a_verdict(logprobs):
    choice = {"message": {"content": "pass"}, "finish_reason": "stop", "logprobs": logprobs}
    verdict = verdict_on(Response({"choices": [choice]}))
    assert (verdict.score, verdict.probabilities) == ("pass", None)


def test_the_list_for_a_long_reply_is_not_too_large():
    choice = {"message": {"content": "pass"}, "finish_reason": "stop", "logprobs": "x" * 5_000_000}
    assert verdict_on(Response({"choices": [choice]})).score == "pass"


def test_anthropic_is_not_asked():
    verdict, server = judged(said("pass"), model="anthropic/mock-20260101", probabilities=True)
    assert verdict.score == "pass" and "logprobs" not in server.requests[0]


@pytest.mark.parametrize(
    "refusal",
    [
        error(400, "Unsupported parameter", param="logprobs"),
        error(400, "Logprobs is not enabled for this model"),
        error(403, "You are not allowed to request logprobs from this model"),
    ],
)
def test_a_refusal_names_the_key_to_remove(refusal):
    with pytest.raises(jk.RunStoppedError, match=r"probabilities.*top_logprobs"):
        verdict_on(refusal)


def test_only_a_chat_judge_takes_the_key():
    with pytest.raises(jk.InputError, match="probabilities"):
        jk.Judge.from_function(lambda *_: "pass", probabilities=True).card(RUBRIC)


def test_a_pair_has_the_mean_of_its_orders():
    def reply(body):
        as_given = shown(body, "output_a") == "x"
        return scored({"b": 0.7, "a": 0.1, "tie": 0.2} if as_given else {"a": 0.5, "b": 0.5})

    verdict = verdict_on(reply, PAIRS, jk.Case(id=1, output="x", output_b="y"))
    assert verdict.probabilities == pytest.approx({"a": 0.3, "tie": 0.1, "b": 0.6})
    assert [each.probability for each in (verdict, *verdict.orders)] == [None, 0.8, 0.5]


def test_a_cascade_escalates_close_calls():
    first = [scored({"pass": p, "fail": 1 - p}) for p in (0.95, 0.65, 0.3)] + [said("pass")]
    with serve(lambda body: first[number_in(body)]) as cheap, serve("fail") as strong:
        write_judge("strong.toml", model=MODEL, base_url=strong.url)
        judge = judge_at(cheap, escalate_to="strong", evidence="none", probabilities=True)
        narrow, wide = (
            each.run(RUBRIC, numbered(4)) for each in (judge, judge.edited(unsure_margin=0.2))
        )
    assert scores(narrow) == ["pass", "pass", "fail", "pass"]
    assert scores(wide) == ["pass", "fail", "fail", "pass"]
    assert narrow.verdicts[0].fingerprint != wide.verdicts[0].fingerprint


@pytest.mark.slow
def test_tuning_finds_a_cascades_margin():
    def unsure_when_wrong(body):
        is_good, is_hard = truth(judged_output(body)) == "pass", "hard" in judged_output(body)
        if is_hard:
            return scored({"pass": 0.75, "fail": 0.25})
        return scored({"pass" if is_good else "fail": 0.99})

    golden = labelled_set(replies(20, 10) + replies(0, 10, prefix="hard"))
    with serve(unsure_when_wrong) as cheap, serve(honest) as strong:
        write_judge("strong.toml", model=MODEL, base_url=strong.url)
        keys = {"escalate_to": "strong", "evidence": "none", "probabilities": True}
        tuned = jk.tune(golden, judge_at(cheap, **keys)).judge
    assert tuned.settings.criteria["quality"].unsure_margin == 0.3


def test_a_draw_bands_them_apart_from_levels_that_are_numbers():
    def reply(body):
        share = (number_in(body) + 1) / 11
        return scored({"5": share, "4": 1 - share}) if share < 1 else said("5")

    rubric, cases = rubric_of("4", "5"), numbered(12)
    with serve(reply) as server:
        run = judge_at(server, probabilities=True).run(rubric, cases)
    strata = stratify(signal_of(run, cases, rubric), 8)
    assert (strata[10:], len(set(strata))) == (["5"] * 2, 6)


def test_the_cache_is_shared_with_the_release_before_probabilities():
    columns = "key, text, model, system_fingerprint, input_tokens, output_tokens, seconds, time"
    with serve(scored(LIKELY)) as server:
        plain = judge_at(server)
        plain.run(RUBRIC, [CASE])
        with closing(sqlite3.connect(".judgekit/cache.sqlite", isolation_level=None)) as cache:
            cache.execute("ALTER TABLE replies DROP COLUMN probabilities")
            assert plain.edited(probabilities=True).run(RUBRIC, [CASE]).verdicts[0].probability
            cache.execute(f"REPLACE INTO replies ({columns}) SELECT {columns} FROM replies")
        assert plain.run(RUBRIC, [CASE]).usage.cached == 1
