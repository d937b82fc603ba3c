"""Requests and responses by provider. Real addresses are compared as text and never called."""

import json
import re
import warnings
from pathlib import Path

import pytest

import judgekit as jk
from judgekit.judging.chat import PROVIDERS, Provider
from tests.judging.support import CASE, RUBRIC, choice, judge_at, judged, numbered, said
from tests.provider import Response, error, in_turn, serve

ANTHROPIC, OLLAMA = "anthropic/mock-20260101", "ollama/mock:1b"
SCHEMA = {
    "type": "object",
    "properties": {
        "explanation": {"type": "string"},
        "quote": {"type": "string"},
        "score": {"type": "string", "enum": ["fail", "pass"]},
    },
    "required": ["explanation", "quote", "score"],
    "additionalProperties": False,
}
FORMAT = {
    "type": "json_schema",
    "json_schema": {"name": "verdict", "strict": True, "schema": SCHEMA},
}
COMPATIBLE = {"temperature": 0.5, "max_tokens": 99, "response_format": FORMAT}
KEY = "sk-test/0123456789abcdef"


@pytest.mark.parametrize(
    ("provider", "url", "needs_key"),
    [
        ("openai", "https://api.openai.com/v1/chat/completions", True),
        ("openrouter", "https://openrouter.ai/api/v1/chat/completions", True),
        (
            "gemini",
            "https://generativelanguage.googleapis.com/v1beta/openai/chat/completions",
            True,
        ),
        ("anthropic", "https://api.anthropic.com/v1/messages", True),
        ("ollama", "http://localhost:11434/api/chat", False),
        ("vllm", "http://localhost:8000/v1/chat/completions", False),
        ("llamacpp", "http://localhost:9931/v1/chat/completions", False),
        ("lmstudio", "http://localhost:1234/v1/chat/completions", False),
    ],
)
def test_default_addresses(provider, url, needs_key):
    assert f"{provider}/m at {url}" in str(jk.Judge.create(f"{provider}/m"))
    for base_url, is_hosted in ((url, needs_key), (url.replace("//", "//not"), False)):
        assert jk.Judge.create(f"{provider}/m", base_url=base_url).backend().is_hosted is is_hosted


@pytest.mark.parametrize(
    ("host", "origin"),
    [
        ("box", "http://box:11434"),
        ("box:80", "http://box:80"),
        (":5000", "http://127.0.0.1:5000"),
        ("0.0.0.0", "http://127.0.0.1:11434"),
        ("[::1]", "http://[::1]:11434"),
        ("https://box/v1/", "https://box"),
        ("ollama.com", "https://ollama.com"),
    ],
)
def test_the_spellings_of_ollama_host(monkeypatch, host, origin):
    monkeypatch.setenv("OLLAMA_HOST", host)
    assert jk.Judge.create("ollama/m").backend().url == f"{origin}/api/chat"


@pytest.mark.parametrize("url", ["http://[", "box/v1", "http://a..b", "http://u:hush@box:port"])
def test_a_broken_address_in_the_environment_is_named_but_not_shown(monkeypatch, url):
    monkeypatch.setenv("OPENAI_BASE_URL", url)
    with pytest.raises(jk.RunStoppedError) as stop:
        jk.Judge.create("openai/m").plan(RUBRIC, [CASE])
    assert ("OPENAI_BASE_URL" in str(stop.value), url in str(stop.value)) == (True, False)


@pytest.mark.parametrize(
    ("provider", "variable", "suffix", "version", "path"),
    [
        ("openai", "OPENAI_BASE_URL", "/v1/", None, "/v1/chat/completions"),
        ("openai", "OPENAI_BASE_URL", "/v1/chat/completions", None, "/v1/chat/completions"),
        ("anthropic", "ANTHROPIC_BASE_URL", "", None, "/v1/messages"),
        ("ollama", "OLLAMA_HOST", "", None, "/api/chat"),
        ("azure", "AZURE_OPENAI_ENDPOINT", "/", None, "/openai/v1/chat/completions"),
        (
            *("azure", "AZURE_OPENAI_ENDPOINT", "", "2024-10-21"),
            "/openai/deployments/m:001-001/chat/completions?api-version=2024-10-21",
        ),
        (
            *("azure", "AZURE_OPENAI_ENDPOINT", "/openai/deployments/d?api-version=1", None),
            "/openai/deployments/d/chat/completions?api-version=1",
        ),
    ],
)
def test_an_address_from_the_environment(monkeypatch, provider, variable, suffix, version, path):
    with serve("pass") as server:
        monkeypatch.setenv(variable, server.origin + suffix)
        assert jk.Judge.create(f"{provider}/m").backend().url.startswith(server.origin)
        jk.Judge.create(f"{provider}/m:001-001", api_version=version).run(RUBRIC, [CASE])
    assert server.received[0].path.replace("%3A", ":") == path


def test_azure_has_no_default_address():
    with pytest.raises(jk.RunStoppedError, match="AZURE_OPENAI_ENDPOINT"):
        jk.Judge.create("azure/m").plan(RUBRIC, [CASE])
    assert "AZURE_OPENAI_ENDPOINT" in str(jk.Judge.create("azure/m"))


@pytest.mark.parametrize(
    ("provider", "variable", "header", "body"),
    [
        ("openai", "OPENAI_API_KEY", "Authorization", COMPATIBLE),
        ("gemini", "GEMINI_API_KEY", "Authorization", COMPATIBLE),
        ("vllm", "VLLM_API_KEY", "Authorization", COMPATIBLE),
        ("llamacpp", "LLAMA_API_KEY", "Authorization", COMPATIBLE),
        ("lmstudio", "LM_API_TOKEN", "Authorization", COMPATIBLE),
        (
            *("azure", "AZURE_OPENAI_API_KEY", "api-key"),
            {"temperature": 0.5, "max_completion_tokens": 99, "response_format": FORMAT},
        ),
        (
            *("openrouter", "OPENROUTER_API_KEY", "Authorization"),
            COMPATIBLE
            | {"provider": {"require_parameters": True}}
            | {"plugins": [{"id": "context-compression", "enabled": False}]},
        ),
        (
            *("anthropic", "ANTHROPIC_API_KEY", "x-api-key"),
            {"temperature": 0.5, "max_tokens": 99}
            | {"output_config": {"format": {"type": "json_schema", "schema": SCHEMA}}},
        ),
        (
            *("ollama", "OLLAMA_API_KEY", "Authorization"),
            {"stream": False, "truncate": False, "shift": False, "format": SCHEMA}
            | {"options": {"num_ctx": 8192, "temperature": 0.5, "num_predict": 99}},
        ),
    ],
)
def test_each_providers_request(monkeypatch, provider, variable, header, body):
    monkeypatch.setenv(variable, f" {KEY}\n")
    name = "maker/m:1-2026-01-01"
    verdict, server = judged(
        "pass", model=f"{provider}/{name}", temperature=0.5, max_tokens=99, prompt="{{output}}"
    )
    messages = [{"role": "user", "content": CASE.output}]
    assert server.requests == [{"model": name, "messages": messages, **body}]
    assert json.dumps(SCHEMA) in json.dumps(server.requests), "the order of properties"
    sent = server.received[0].headers
    keys = {each: sent[each] for each in ("Authorization", "api-key", "x-api-key") if each in sent}
    assert keys == {header: f"Bearer {KEY}" if header == "Authorization" else KEY}
    assert sent["Content-Type"] == "application/json"
    assert (verdict.score, verdict.reported_model) == ("pass", name)
    assert (verdict.input_tokens, verdict.output_tokens) == (200, 40)


def test_openais_own_service_needs_a_key_and_the_new_name_of_the_limit(monkeypatch):
    monkeypatch.setitem(PROVIDERS, "openai", Provider("http://127.0.0.1", "OPENAI_API_KEY"))
    with pytest.raises(jk.RunStoppedError, match="OPENAI_API_KEY"):
        judged("pass")
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    [body] = judged("pass", max_tokens=99)[1].requests
    assert (body["max_completion_tokens"], body.get("max_tokens")) == (99, None)


def test_what_is_not_set_is_not_sent():
    _, server = judged("pass", structured=False)
    assert server.requests[0].keys() == {"model", "messages"}
    assert "Authorization" not in server.received[0].headers


@pytest.mark.parametrize(("version", "sent"), [(None, "2026-10-21"), ("2023-06-01", "2023-06-01")])
def test_anthropic_always_gets_a_version_and_a_limit(version, sent):
    _, server = judged("pass", model=ANTHROPIC, api_version=version)
    assert server.received[0].headers["anthropic-version"] == sent
    assert server.requests[0]["max_tokens"] == 4096


def test_extra_is_merged_table_by_table():
    extra = {"think": False, "options": {"num_ctx": 512, "seed": 1}}
    [body] = judged("pass", model=OLLAMA, temperature=0, extra=extra)[1].requests
    assert body["think"] is False
    assert body["options"] == {"num_ctx": 512, "temperature": 0, "seed": 1}


def message(stop_reason, *blocks, **fields):
    content = [{"type": "text", "text": text} for text in blocks]
    return Response({"content": content, "stop_reason": stop_reason, **fields})


def chat(done, reason):
    return Response({"message": {"content": "pass"}, "done": done, "done_reason": reason})


@pytest.mark.parametrize(
    ("provider", "response", "problem"),
    [
        ("openai", choice("pass", "length"), "truncated"),
        ("openai", choice("pass", "content_filter"), "refused"),
        ("gemini", choice("pass", "content_filter: PROHIBITED_CONTENT"), "refused: .*PROHIBITED"),
        ("openai", choice("pass", refusal="I cannot"), "refused"),
        ("openai", choice("pass", "tool_calls"), "unfinished"),
        ("openai", choice("pass", None), "unfinished"),
        ("openai", choice(None, reasoning_content="pass"), "empty"),
        ("openai", choice(""), "empty"),
        ("openai", Response({"choices": []}), "empty"),
        ("openai", Response({"id": "1"}), "empty"),
        ("anthropic", message("max_tokens", "pass"), "truncated: .*4096"),
        ("anthropic", message("model_context_window_exceeded", "pass"), "truncated: .*context"),
        ("anthropic", message("refusal", stop_details={"category": "cyber"}), "refused: .*cyber"),
        ("anthropic", message("schema_enforcement_failed", "pass"), "unfinished"),
        ("anthropic", message("end_turn"), "empty"),
        ("ollama", chat(True, "length"), "truncated"),
        ("ollama", chat(False, "stop"), "unfinished"),
    ],
)
def test_a_200_that_is_no_success_is_unscored_and_kept(provider, response, problem):
    verdict, server = judged(response, model=f"{provider}/m:1-2026-01-01")
    assert (verdict.score, len(server.requests)) == (None, 1)
    assert re.match(problem, verdict.problem)
    assert verdict.raw in ("pass", json.dumps(response.body))


@pytest.mark.parametrize("content", ['{"explanation":"The refund window is sta', None])
def test_a_cut_off_reply_names_the_limit_and_raising_it_asks_again(content):
    with serve(lambda body: choice(content, "length") if body["max_tokens"] < 50 else "pass") as s:
        [cut] = judge_at(s, max_tokens=16).run(RUBRIC, [CASE]).verdicts
        [whole] = judge_at(s, max_tokens=500).run(RUBRIC, [CASE]).verdicts
    assert (cut.score, whole.score, len(s.requests)) == (None, "pass", 2)
    assert cut.problem.startswith("truncated")
    assert "max_tokens = 16" in cut.problem


def test_anthropics_thinking_is_passed_over_and_its_cached_tokens_count():
    usage = {"input_tokens": 1, "cache_read_input_tokens": 20, "cache_creation_input_tokens": 300}
    response = message("end_turn", "fail", usage=usage)
    response.body["content"].insert(0, {"type": "thinking", "thinking": said("pass")})
    verdict, _ = judged(response, model=ANTHROPIC)
    assert (verdict.score, verdict.input_tokens, verdict.output_tokens) == ("fail", 321, None)


@pytest.mark.parametrize("usage", [None, {"prompt_tokens": None}, {"prompt_tokens": 10**30}])
def test_tokens_that_are_not_reported_are_unknown_and_not_zero(usage):
    body = choice([{"type": "text", "text": "pass"}]).body
    response = Response(body | {"usage": usage, "system_fingerprint": "fp_1"})
    verdict, _ = judged(response, prices={"input": 1, "output": 1})
    assert (verdict.score, verdict.input_tokens, verdict.cost) == ("pass", None, None)
    assert verdict.system_fingerprint == "fp_1"


@pytest.mark.parametrize("reason", ["eos", "eos_token", "STOP", "end_turn"])
def test_other_spellings_of_a_whole_reply(reason):
    assert judged(choice("pass", reason))[0].score == "pass"


@pytest.mark.parametrize(("total", "billed"), [(2100, 2000), (140, 40), (0, 40), (None, 40)])
def test_thinking_that_shows_only_in_the_total_is_paid_for(total, billed):
    usage = {"prompt_tokens": 100, "completion_tokens": 40, "total_tokens": total}
    response = Response(choice("pass").body | {"usage": usage})
    verdict, _ = judged(response, model="gemini/m-001", prices={"input": 0, "output": 10})
    assert (verdict.output_tokens, verdict.cost) == (billed, pytest.approx(billed / 100_000))


def test_ollamas_digest_names_the_weights():
    with serve("pass") as server, pytest.warns(jk.JudgekitWarning, match="alias"):
        server.tags = {"models": [{"name": "mock:latest", "digest": "0123456789abcdef"}]}
        run = judge_at(server, "ollama/mock").run(RUBRIC, [CASE])
    assert run.models == {"ollama/mock": ["mock@0123456789ab"]}


def test_a_named_key_variable_must_be_set_and_replaces_the_usual_one(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "the-usual-key")
    with pytest.raises(jk.RunStoppedError, match="TEAM_API_KEY"):
        judged("pass", api_key_env="TEAM_API_KEY")
    monkeypatch.setenv("TEAM_API_KEY", KEY)
    _, server = judged("pass", api_key_env="TEAM_API_KEY")
    assert server.received[0].headers["Authorization"] == f"Bearer {KEY}"


def test_a_key_that_a_server_echoes_reaches_no_file_warning_or_error(monkeypatch, capsys):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    escaped = json.dumps({"error": {"message": f"Bad {KEY}"}}).replace("/", "\\/")
    script = in_turn(
        said("pass", explanation=KEY), error(422, KEY), Response(escaped, 422), error(401, KEY)
    )
    with serve(script) as server, warnings.catch_warnings(record=True, action="always") as warned:
        server.model = KEY
        judge = judge_at(server, "openai/alias", concurrency=1)
        run = judge.run(RUBRIC, numbered(3))
        run.save("verdicts.jsonl")
        with pytest.raises(jk.RunStoppedError) as stop:
            judge.run(RUBRIC, [CASE])
    files = [path.read_bytes().decode("latin-1") for path in Path().rglob("*") if path.is_file()]
    shown = [str(stop.value), str(run), str(judge), *capsys.readouterr(), *map(str, warned)]
    assert all("[key]" in verdict.raw for verdict in run.verdicts)
    assert "0123456789abcdef" not in "".join(files + shown)


def test_a_key_with_an_impossible_character_is_refused_unshown(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-hush\nhush")
    with pytest.raises(jk.RunStoppedError, match="OPENAI_API_KEY") as stop:
        judged("pass")
    assert "hush" not in str(stop.value)


@pytest.mark.parametrize(
    ("thinking", "structured", "score"),
    [(said("fail"), True, "fail"), (said("fail"), False, None), ("Score: pass, or", True, None)],
)
def test_an_answer_filed_under_thinking_counts_only_if_it_is_the_object_asked_for(
    thinking, structured, score
):
    reply = choice("", reasoning_content=thinking)
    verdict, _ = judged(reply, model="lmstudio/m", structured=structured)
    assert (verdict.score, verdict.cause) == (score, None if score else "empty")


def billed(**fields):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100} | fields.pop("usage", {})
    return Response(choice("pass").body | {"model": "mock-2026-01-01", "usage": usage} | fields)


PRICES = {"input": 2, "output": 10}


def test_openrouters_host_is_recorded_and_cached():
    with serve(billed(provider="Fireworks")) as server:
        runs = [judge_at(server).run(RUBRIC, [CASE]) for _ in range(2)]
    assert [(run.verdicts[0].host, run.usage.calls) for run in runs] == [
        ("Fireworks", 1),
        ("Fireworks", 0),
    ]


def test_writes_to_the_providers_cache_cost_a_quarter_more():
    openai = billed(usage={"prompt_tokens_details": {"cache_write_tokens": 800}})
    usage = {"input_tokens": 200, "cache_creation_input_tokens": 800, "output_tokens": 100}
    costs = (
        judged(openai, prices=PRICES)[0].cost,
        judged(message("end_turn", "pass", usage=usage), model=ANTHROPIC, prices=PRICES)[0].cost,
    )
    assert costs == pytest.approx([(200 * 2 + 800 * 2.5 + 100 * 10) / 1e6] * 2)


def test_flex_is_sent_costs_half_and_keeps_the_fingerprint_and_the_cache():
    with serve(lambda body: billed(service_tier=body.get("service_tier", "default"))) as server:
        usual = judge_at(server, prices=PRICES)
        flex = usual.edited(service_tier="flex")
        assert flex.plan(RUBRIC, [CASE]).cost == usual.plan(RUBRIC, [CASE]).cost / 2
        first, second = usual.run(RUBRIC, numbered(1)), flex.run(RUBRIC, numbered(2))
        assert usual.run(RUBRIC, numbered(2)).verdicts == second.verdicts
    assert [body.get("service_tier") for body in server.requests] == [None, "flex"]
    assert (first.usage.cost, second.usage.cost) == pytest.approx((0.003, 0.0015))
    assert first.judge == second.judge
    assert (flex.settings.timeout, flex.edited(timeout=5).settings.timeout) == (900, 5)


def test_flex_that_the_server_does_not_confirm_costs_the_full_price():
    with pytest.warns(jk.JudgekitWarning, match="flex"):
        verdict, _ = judged(billed(service_tier="default"), prices=PRICES, service_tier="flex")
    assert verdict.cost == pytest.approx(0.003)


def test_flex_waits_for_capacity():
    busy = [error(429, "Flex has no capacity", code="resource_unavailable")] * 15
    verdict, _ = judged(in_turn(*busy, billed(service_tier="flex")), service_tier="flex")
    assert verdict.score == "pass"


@pytest.mark.parametrize(
    "refusal",
    [
        error(400, "Invalid", param="service_tier"),
        error(400, "Flex is not available for this model"),
    ],
)
def test_a_model_without_flex_stops_the_run_at_the_first_call(refusal):
    with serve(refusal) as server, pytest.raises(jk.RunStoppedError, match="service_tier"):
        judge_at(server, service_tier="flex").run(RUBRIC, numbered(20))
    assert len(server.requests) == 1
    with pytest.raises(jk.InputError, match="service_tier"):
        jk.Judge.create(ANTHROPIC, service_tier="flex")
