import socket
import threading
import time
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from itertools import count, pairwise

import pytest

import judgekit as jk
from judgekit.judging.transport import backoff
from tests.judging.support import (
    CASE,
    MODEL,
    RUBRIC,
    choice,
    judge_at,
    judged,
    number_in,
    numbered,
    scores,
)
from tests.provider import Fault, Response, error, in_turn, prompt_of, serve


def gemini_limit(period, delay):
    quota = {"violations": [{"quotaId": f"GenerateRequestsPer{period}PerProjectPerModel-FreeTier"}]}
    details = [quota, {"retryDelay": delay}]
    return Response([error(429, "You exceeded your current quota", details=details).body], 429)


@pytest.mark.parametrize(
    "failure",
    [
        *(error(status) for status in (408, 409, 429, 500, 502, 503, 529)),
        *Fault,
        error(400, headers={"x-should-retry": "true"}),
        error(200, code=502),
        error(200, code=None),
        choice("pass", "error"),
        Response("<html>Bad gateway</html>", 502),
        Response({"error": "server busy"}, 503),
        Response('{"choices": [{"mess'),
        Response({"choices": "none"}),
        Response("[" * 100_000),
    ],
)
def test_a_passing_failure_is_retried(failure):
    timeout = 1 if isinstance(failure, Fault) else 60
    verdict, server = judged(in_turn(failure, "fail"), timeout=timeout)
    assert (verdict.score, len(server.requests)) == ("fail", 2)


@pytest.mark.parametrize(
    ("failure", "problem"),
    [
        (error(400, "Too much", code="context_length_exceeded", param="messages"), "too long"),
        (error(400, "prompt is too long: 210000 tokens > 200000 maximum"), "too long"),
        (error(400, "input length and `max_tokens` exceed context limit"), "too long"),
        (Response({"error": "the input length exceeds the context length"}, 400), "too long"),
        (error(413), "too long"),
        (error(400, "Filtered", code="content_filter", param="prompt"), "refused"),
        (error(403, "Not allowed", metadata={"flagged_input": "..."}), "refused"),
        (error(200, "Your input was flagged", code=403), "refused"),
        (error(400, "Invalid text", param="messages[0].content"), "rejected"),
        (error(400), "rejected"),
        (error(422), "rejected"),
        (error(500, headers={"x-should-retry": "false"}), "failed"),
        (choice("x" * 4_000_001), "failed"),
    ],
)
def test_a_failure_of_one_case_leaves_it_unscored_and_the_run_goes_on(failure, problem):
    with serve(lambda body: failure if number_in(body) == 0 else "pass") as server:
        run = judge_at(server).run(RUBRIC, numbered(3))
    assert (scores(run), len(server.requests)) == ([None, "pass", "pass"], 3)
    assert run.verdicts[0].problem.startswith(f"{problem}: ")


@pytest.mark.parametrize(
    ("failure", "message"),
    [
        (error(401, "Incorrect key"), "(?s)OPENAI_API_KEY.*Incorrect key"),
        (error(403), "OPENAI_API_KEY"),
        (Response([{"error": {"message": "API key not valid"}}], 400), "OPENAI_API_KEY"),
        (error(404), "base_url"),
        (Response({"error": "model 'x' not found"}, 404), "model 'x' not found"),
        (Response("", 301, {"Location": "/elsewhere"}), "base_url"),
        (error(400, "Invalid model ID"), "base_url"),
        (error(400, "Invalid schema", param="response_format"), "structured = false"),
        (error(400, "`temperature` is not supported"), "temperature.*\n"),
        (Response([{"error": {"message": 'Unknown name "seed"'}}], 400), 'Unknown name "seed"'),
        (error(400, "Unsupported parameter: 'max_tokens'"), "extra = { max_completion_tokens"),
        (Response({"detail": [{"loc": ["max_tokens"]}]}, 422), "extra = { max_completion_tokens"),
        (error(400, "Unknown", param="max_completion_tokens"), "extra = { max_tokens"),
        (error(404, "No endpoints can handle the requested parameters"), "temperature"),
        (error(407), "HTTPS_PROXY"),
        (gemini_limit("Day", "1s"), "daily quota"),
        (gemini_limit("Minute", "600s"), "600"),
        (error(402), "quota"),
        (error(200, code=402), "quota"),
        (error(200, code="insufficient_quota"), "quota"),
        (error(429, type="insufficient_quota"), "quota"),
        (error(429, code="insufficient_quota"), "quota"),
        (error(429, code="credit_balance_exhausted"), "quota"),
        (error(429, code="organization_usage_limit_exceeded"), "quota"),
        (error(429, code="project_spend_limit_exceeded"), "quota"),
        (error(429, details={"error_code": "enforced_spend_limit_reached"}), "quota"),
        (error(400, "You have reached your specified API usage limits"), "quota"),
        (error(429, headers={"Retry-After": "3600"}), "3600"),
    ],
)
def test_a_failure_that_would_only_repeat_stops_the_run_after_one_call(failure, message):
    with serve(failure) as server, pytest.raises(jk.RunStoppedError, match=message):
        judge_at(server, concurrency=16).run(RUBRIC, numbered(30))
    assert len(server.requests) == 1


def test_a_temperature_is_sent_only_when_set():
    refusal = error(400, "Unsupported value", param="temperature")
    with serve(lambda body: refusal if "temperature" in body else "pass") as server:
        with pytest.raises(jk.RunStoppedError, match="temperature"):
            judge_at(server, temperature=0).run(RUBRIC, numbered(30))
        assert len(server.requests) == 1
        assert scores(judge_at(server).run(RUBRIC, numbered(30))) == ["pass"] * 30


@pytest.mark.parametrize("status", [400, 500])
def test_the_same_failure_again_and_again_stops_the_run(status):
    ids = count()
    with (
        serve(lambda _: error(status, f"Request {next(ids)} went wrong")) as server,
        pytest.raises(jk.RunStoppedError, match=f" 8 .*HTTP {status}"),
    ):
        judge_at(server, retries=1).run(RUBRIC, numbered(500))
    assert len(server.requests) < 250


def test_a_stop_keeps_the_replies_that_were_on_their_way():
    all_sent, refused = threading.Barrier(4, timeout=20), threading.Event()

    def reply(body):
        if number_in(body):
            all_sent.wait()
        if number_in(body) == 1:
            refused.set()
            return error(402)
        if number_in(body) and refused.wait(20):
            time.sleep(0.2)
        return "pass"

    with serve(reply) as server:
        judge = judge_at(server, concurrency=4)
        with pytest.raises(jk.RunStoppedError, match="402"):
            judge.run(RUBRIC, numbered(5))
        assert judge.plan(RUBRIC, numbered(5)).cached == 4


def test_cases_that_are_always_rejected_do_not_stop_a_rerun():
    with serve(lambda body: error(422) if number_in(body) % 2 else "pass") as server:
        judge = judge_at(server, concurrency=1)
        first, again = (judge.run(RUBRIC, numbered(20)) for _ in range(2))
    assert scores(first) == scores(again) == ["pass", None] * 10


def test_a_server_that_is_not_running_stops_the_run():
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unanswered.getsockname()[1]}"
        with pytest.raises(jk.RunStoppedError, match=address):
            jk.Judge.create(MODEL, base_url=f"http://{address}/v1").run(RUBRIC, [CASE])


def test_a_missing_certificate_file_is_named(monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", "missing.pem")
    with serve("pass") as server, pytest.raises(jk.RunStoppedError, match="SSL_CERT_FILE"):
        judge_at(server, base_url=server.url.replace("http", "https")).run(RUBRIC, [CASE])


@pytest.mark.slow
def test_a_rate_limited_case_waits_and_is_not_skipped():
    limit = error(429, headers={"Retry-After": "1"})
    fourth = in_turn(limit, limit, "pass")
    with serve(lambda body: fourth(body) if number_in(body) == 3 else "pass") as server:
        run = judge_at(server).run(RUBRIC, numbered(6))
    assert (scores(run), len(server.requests), run.usage.calls) == (["pass"] * 6, 8, 8)
    arrivals = zip(server.requests, server.received, strict=True)
    times = [received.time for body, received in arrivals if number_in(body) == 3]
    assert all(later - earlier >= 1 for earlier, later in pairwise(times))


@pytest.mark.parametrize(
    "headers",
    [
        lambda: {"Retry-After": "0.3"},
        lambda: {"retry-after-ms": "300", "Retry-After": "3600"},
        lambda: {"Retry-After": format_datetime(datetime.now(UTC) + timedelta(seconds=1.4), True)},
    ],
)
def test_each_way_of_naming_a_wait_is_obeyed(headers):
    with serve(lambda _: "pass" if len(s.requests) > 1 else error(503, headers=headers())) as s:
        judge_at(s).run(RUBRIC, [CASE])
    assert s.received[1].time - s.received[0].time >= 0.3


def test_a_wait_named_in_the_body_is_obeyed():
    verdict, server = judged(in_turn(gemini_limit("Minute", "0.3s"), "pass"))
    assert verdict.score == "pass"
    assert server.received[1].time - server.received[0].time >= 0.3


@pytest.mark.parametrize("fault", [Fault.HANG, Fault.DRIP_HEADERS])
@pytest.mark.parametrize("concurrency", [1, 8])
def test_a_server_that_never_answers_stops_the_run_within_a_few_timeouts(fault, concurrency):
    with serve(fault) as server, pytest.raises(jk.RunStoppedError, match=r"timeout.*0\.1 s"):
        judge_at(server, timeout=0.1, concurrency=concurrency).run(RUBRIC, numbered(100))
    assert len(server.requests) <= 3 + concurrency


@pytest.mark.slow
def test_a_server_that_falls_silent_stops_the_run_and_its_answers_are_kept():
    with serve(in_turn(*["pass"] * 10, Fault.HANG)) as server:
        judge = judge_at(server, timeout=2, concurrency=4)
        with pytest.raises(jk.RunStoppedError, match="4 timeouts"):
            judge.run(RUBRIC, numbered(100))
        assert judge.plan(RUBRIC, numbered(100)).cached == 10


@pytest.mark.slow
def test_one_case_that_always_times_out_does_not_stop_the_run():
    with serve(lambda body: Fault.HANG if number_in(body) == 2 else "pass") as server:
        run = judge_at(server, timeout=2).run(RUBRIC, numbered(3))
    assert scores(run) == ["pass", "pass", None]


@pytest.mark.parametrize("wait", ["soon", "nan", "-5", "Mon, 01 Jan 2001 00:00:00 GMT"])
def test_endless_rate_limits_end_in_a_counted_failure(wait):
    with serve(error(429, "Slow down", {"Retry-After": wait})) as server:
        run = judge_at(server, retries=2).run(RUBRIC, numbered(2))
    assert (run.unscored, len(server.requests)) == (2, 6)
    assert "2 × failed: HTTP 429: Slow down" in str(run)
    assert "Slow down" in run.verdicts[0].raw


@pytest.mark.parametrize(("attempt", "most"), [(0, 0.5), (1, 1), (4, 8), (50, 30)])
def test_waits_double_up_to_a_limit_with_jitter(attempt, most):
    waits = {backoff(attempt) for _ in range(20)}
    assert 0.75 * most <= min(waits) < max(waits) <= most


@pytest.mark.slow
def test_a_run_slows_down_to_what_the_provider_allows():
    allowed = threading.Semaphore(4)

    def reply(_):
        if not allowed.acquire(blocking=False):
            return error(429)
        time.sleep(0.03)
        allowed.release()
        return "pass"

    with serve(reply) as server:
        run = judge_at(server, concurrency=32, retries=50).run(RUBRIC, numbered(200))
    assert scores(run) == ["pass"] * 200
    # At full speed, 28 of every 32 calls would be refused.
    assert len(server.requests) < 500


@pytest.mark.parametrize(
    "code", ["invalid_prompt", "bio_policy", "cyber_policy", "content_policy_violation", None]
)
@pytest.mark.parametrize(
    "words",
    ["Your credit\nbalance is low", "Reset the API key", "The temperature is 40", "Flex it"],
)
def test_an_error_that_echoes_the_first_case_stops_no_run(code, words):
    def reply(body):
        return error(400, f"Refused: {words}", code=code) if words in prompt_of(body) else "pass"

    cases = [jk.Case(id="echoed", output=words), *numbered(2)]
    with serve(reply) as server:
        first, again = (judge_at(server).run(RUBRIC, cases) for _ in range(2))
    assert scores(first) == scores(again) == [None, "pass", "pass"]
    assert first.verdicts[0].cause == ("refused" if code else "rejected")


def test_once_a_call_has_succeeded_a_bad_request_is_the_cases_unless_its_code_says_otherwise():
    unexplained = error(400, "Bad temperature, or credit balance", param="temperature")
    with serve(in_turn("pass", unexplained, "pass")) as server:
        judge = judge_at(server, concurrency=1)
        assert scores(judge.run(RUBRIC, numbered(3))) == ["pass", None, "pass"]
        server.reply = in_turn("pass", error(400, code="insufficient_quota"))
        with pytest.raises(jk.RunStoppedError, match="quota"):
            judge.run(RUBRIC, numbered(3), cache=False)


@pytest.mark.parametrize("status", [400, 401, 402, 404, 500])
def test_the_servers_words_are_only_a_note_on_the_error_that_stops_a_run(status):
    with (
        serve(lambda body: error(status, prompt_of(body))) as server,
        pytest.raises(jk.RunStoppedError) as stop,
    ):
        judge_at(server, prompt="{{output}}", retries=0).run(RUBRIC, numbered(20))
    assert "Reply" not in f"{stop.value} {stop.value.reason}"
    assert "Reply" in stop.value.__notes__[0]
