"""Proxies, certificates and headers. A remote host is a name that only a loopback proxy sees."""

import os
import socket
import ssl
from pathlib import Path

import pytest
import trustme

import judgekit as jk
from tests.judging.support import (
    CASE,
    MODEL,
    RUBRIC,
    judge_at,
    judged,
    numbered,
    scores,
    write_judge,
)
from tests.provider import Fault, Response, error, in_turn, serve

REMOTE = "judge.invalid"


@pytest.fixture(autouse=True)
def plain_network(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith("SSL_CERT_"):
            monkeypatch.delenv(name)


@pytest.fixture
def proxy(monkeypatch):
    with serve("fail") as server:
        for name in ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, server.origin.replace("//", "//me:hush@"))
        yield server


@pytest.fixture
def company_server():
    """An HTTPS server whose certificate comes from the authority in company.pem."""
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path("company.pem")
    with serve("pass", tls) as server:
        yield server


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_a_server_on_this_machine_is_reached_without_the_proxy(proxy, host):
    with serve("pass") as server:
        judge = judge_at(server, "ollama/m:1b", base_url=f"http://{host}:{server.server_port}")
        assert (scores(judge.run(RUBRIC, [CASE])), proxy.requests) == (["pass"], [])


def test_a_remote_server_is_reached_through_the_proxy(proxy):
    assert scores(judge_at(proxy, base_url=f"http://{REMOTE}/v1").run(RUBRIC, [CASE])) == ["fail"]
    assert proxy.received[0].path == f"http://{REMOTE}/v1/chat/completions"


def test_a_proxy_that_refuses_is_named_without_its_password(proxy):
    with pytest.raises(jk.RunStoppedError, match=r"407.*HTTPS_PROXY") as stop:
        judge_at(proxy, base_url=f"https://{REMOTE}/v1").run(RUBRIC, [CASE])
    assert "hush" not in str(stop.value)


def test_a_proxy_that_is_not_running_is_named(monkeypatch):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{unanswered.getsockname()[1]}")
        with pytest.raises(jk.RunStoppedError, match="HTTP_PROXY"):
            jk.Judge.create(MODEL, base_url=f"http://{REMOTE}/v1").run(RUBRIC, [CASE])


def test_an_untrusted_certificate_stops_the_run_and_the_advice_works(company_server, monkeypatch):
    with pytest.raises(jk.RunStoppedError, match=r"SSL_CERT_FILE") as stop:
        judge_at(company_server).run(RUBRIC, [CASE])
    assert ("running" in str(stop.value), company_server.requests) == (False, [])
    monkeypatch.setenv("SSL_CERT_FILE", "company.pem")
    assert scores(judge_at(company_server).run(RUBRIC, [CASE])) == ["pass"]


@pytest.mark.slow
def test_the_systems_trust_store_counts(company_server, monkeypatch):
    def system_store(context):
        context.load_verify_locations("company.pem")

    monkeypatch.setattr(ssl.SSLContext, "set_default_verify_paths", system_store)
    run = judge_at(company_server).run(RUBRIC, numbered(30))
    # With no retry: no handshake waited for another until it timed out.
    assert (scores(run), run.usage.calls) == (["pass"] * 30, 30)


@pytest.mark.slow
def test_dripped_headers_time_out_on_a_reused_encrypted_connection(company_server, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", "company.pem")
    company_server.reply = in_turn("pass", Fault.DRIP_HEADERS, "fail")
    run = judge_at(company_server, timeout=1, concurrency=1).run(RUBRIC, numbered(2))
    assert scores(run) == ["pass", "fail"]


def test_headers_take_values_from_the_environment_and_replace_the_usual_ones(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "the-usual-key")
    headers = {"X-Team": "search", "authorization": "Token ${GATE_KEY}"}
    with pytest.raises(jk.RunStoppedError, match="GATE_KEY"):
        judged("pass", headers=headers)
    monkeypatch.setenv("GATE_KEY", "open-sesame\n")
    sent = judged("pass", headers=headers)[1].received[0].headers
    assert (sent["X-Team"], sent.get_all("Authorization")) == ("search", ["Token open-sesame"])


@pytest.mark.parametrize("secret", ["zq7", "zq7-0123456789"])
def test_a_headers_value_reaches_no_file_or_error(monkeypatch, capsys, secret):
    monkeypatch.setenv("GATE_KEY", secret)
    script = in_turn("pass", error(422, secret), Response({"echo": secret}), error(401, secret))
    with serve(script) as server:
        judge = judge_at(server, concurrency=1, headers={"X-Key": "${GATE_KEY}"})
        run = judge.run(RUBRIC, numbered(3))
        run.save("verdicts.jsonl")
        with pytest.raises(jk.RunStoppedError, match="GATE_KEY") as stop:
            judge.run(RUBRIC, [CASE])
    files = [path.read_bytes().decode("latin-1") for path in Path().rglob("*") if path.is_file()]
    assert "zq7" not in "".join(
        [*files, str(stop.value), str(run), str(judge), *capsys.readouterr()]
    )


def test_a_new_value_keeps_the_cache_and_no_header_changes_the_fingerprint(monkeypatch):
    with serve("pass") as server:
        runs = [judge_at(server).run(RUBRIC, [CASE])]
        for value in ("first-value", "second-value"):
            monkeypatch.setenv("GATE_KEY", value)
            runs.append(judge_at(server, headers={"X-Key": "${GATE_KEY}"}).run(RUBRIC, [CASE]))
    assert [run.usage.calls for run in runs] == [1, 1, 0]
    assert len({run.verdicts[0].fingerprint for run in runs}) == 1


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("Authorization", "Bearer hush"),
        ("X-Team", "hush\r\nX-More: 1"),
        ("X-Team", "$hush"),
        ("X Team", "hush"),
        ("Content-Length", "1"),
    ],
)
def test_a_bad_header_is_refused_unshown(name, value):
    with pytest.raises(jk.InputError, match="headers") as refusal:
        jk.Judge.create(MODEL, headers={name: value})
    assert "hush" not in str(refusal.value)


def test_a_cascade_needs_its_second_key_before_it_pays_and_none_when_cached(monkeypatch):
    with serve("pass") as server:
        write_judge("strong.toml", model=MODEL, base_url=server.url, api_key_env="STRONG_KEY")
        judge = judge_at(server, escalate_to="strong")
        with pytest.raises(jk.RunStoppedError, match="STRONG_KEY"):
            judge.run(RUBRIC, [CASE])
        assert server.requests == []
        monkeypatch.setenv("STRONG_KEY", "a-strong-key")
        judge.run(RUBRIC, [CASE])
        monkeypatch.delenv("STRONG_KEY")
        assert scores(judge.run(RUBRIC, [CASE])) == ["pass"]


@pytest.mark.parametrize("provider", ["openai", "ollama", "anthropic"])
def test_the_usual_key_is_kept_from_a_remote_server_on_plain_http(proxy, monkeypatch, provider):
    monkeypatch.setenv(f"{provider.upper()}_API_KEY", "the-usual-key")
    judge = judge_at(proxy, f"{provider}/m:1", base_url=f"http://{REMOTE}")
    assert scores(judge.run(RUBRIC, [CASE])) == ["fail"]
    assert "the-usual-key" not in str(proxy.received[0].headers)
    proxy.reply = error(401)
    with pytest.raises(jk.RunStoppedError, match="https://"):
        judge.run(RUBRIC, numbered(1))


@pytest.mark.parametrize(
    "settings", [{"api_key_env": "GATE_KEY"}, {"headers": {"X-Key": "${GATE_KEY}"}}, {}]
)
def test_a_secret_that_was_asked_for_stops_a_run_on_plain_http(proxy, monkeypatch, settings):
    monkeypatch.setenv("GATE_KEY", "open-sesame")
    monkeypatch.setenv("OPENAI_BASE_URL", f"http://{'' if settings else 'me:hush@'}{REMOTE}/v1")
    judge = jk.Judge.create(MODEL, **settings)
    assert judge.plan(RUBRIC, [CASE]).destinations == (
        f"{MODEL} at http://{REMOTE}/v1/chat/completions",
    )
    with pytest.raises(jk.RunStoppedError, match="https://"):
        judge.run(RUBRIC, [CASE])
    assert proxy.requests == []
