"""The chat providers: where each lives, how it wants its key, and its request format.

To add a provider, add a line to `PROVIDERS`. Only a new request format also needs a `Style`.
"""

import ipaddress
import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import SplitResult, quote, urlsplit

from judgekit.judging.backend import Reply, stopped
from judgekit.judging.runs import plain_text, storable
from judgekit.judging.settings import JudgeSettings

Json = dict[str, Any]

ANTHROPIC_VERSION = "2026-10-21"
ANTHROPIC_MAX_TOKENS = 4096
OLLAMA_CONTEXT = 8192

# Together ends a whole reply with eos, and TGI and watsonx with eos_token.
_WHOLE = ("stop", "end_turn", "eos", "eos_token")
_CUT_OFF = ("length", "max_tokens")
_REFUSED = ("content_filter", "refusal")


class Style(NamedTuple):
    """A request format: how it is asked, and where its response keeps the answer."""

    path: str
    # The request without its messages. The flag says that it goes to the provider's own service.
    request: Callable[[JudgeSettings, Json | None, bool], Json]
    reply: Callable[[Json, JudgeSettings], Reply]
    # Where a response keeps its tokens' log-probabilities, if this style has any.
    logprobs: Callable[[Json], Any] | None = None


def _openai_request(settings: JudgeSettings, schema: Json | None, at_home: bool) -> Json:
    # Reasoning models refuse the old name, and some compatible servers ignore the new one.
    new_name = settings.provider == "azure" or (settings.provider == "openai" and at_home)
    shape = {"name": "verdict", "strict": True, "schema": schema}
    return _present(
        temperature=settings.temperature,
        max_completion_tokens=settings.max_tokens if new_name else None,
        max_tokens=None if new_name else settings.max_tokens,
        response_format=schema and {"type": "json_schema", "json_schema": shape},
    )


def _openai_reply(body: Json, settings: JudgeSettings) -> Reply:
    choice = (body.get("choices") or [{"finish_reason": "stop"}])[0]
    message, usage = choice.get("message") or {}, body.get("usage") or {}
    content, refusal = message.get("content"), message.get("refusal")
    stop = "refusal" if refusal else choice.get("finish_reason")
    text = _text_blocks(content) if isinstance(content, list) else plain_text(content or refusal)
    problem = _stop_problem(stop, settings.max_tokens)
    thinking = plain_text(message.get("reasoning_content") or message.get("reasoning"))
    if thinking and not (problem or (text or "").strip()):
        # Given a schema, LM Studio can file the whole answer under thinking.
        text = thinking
        if not (settings.structured and _is_json_object(thinking)):
            problem = "empty: the reply holds only thinking. Try structured = false in the file"
    return Reply(
        text=text,
        model=plain_text(body.get("model")),
        system_fingerprint=plain_text(body.get("system_fingerprint")),
        input_tokens=_tokens(usage.get("prompt_tokens")),
        output_tokens=_output_tokens(usage),
        problem=problem,
        cache_write_tokens=_tokens(
            (usage.get("prompt_tokens_details") or {}).get("cache_write_tokens")
        ),
        service_tier=plain_text(body.get("service_tier")),
        host=plain_text(body.get("provider")),
    )


def _openai_logprobs(body: Json) -> Any:
    found = body["choices"][0].get("logprobs")
    return found.get("content") if isinstance(found, dict) else None


def _output_tokens(usage: Json) -> int | None:
    """Gemini bills thinking as output, but counts it only in the total."""
    prompt, reply, total = (
        _tokens(usage.get(f"{k}_tokens")) for k in ("prompt", "completion", "total")
    )
    return max(reply or 0, total - prompt) if prompt and total else reply


def _anthropic_request(settings: JudgeSettings, schema: Json | None, at_home: bool) -> Json:
    return _present(
        temperature=settings.temperature,
        max_tokens=settings.max_tokens or ANTHROPIC_MAX_TOKENS,
        output_config=schema and {"format": {"type": "json_schema", "schema": schema}},
    )


def _anthropic_reply(body: Json, settings: JudgeSettings) -> Reply:
    usage = body.get("usage") or {}
    fresh = _tokens(usage.get("input_tokens"))
    read, written = (_tokens(usage.get(f"cache_{k}_input_tokens")) for k in ("read", "creation"))
    problem = _stop_problem(body.get("stop_reason"), settings.max_tokens or ANTHROPIC_MAX_TOKENS)
    category = (body.get("stop_details") or {}).get("category")
    return Reply(
        text=_text_blocks(body.get("content") or []),
        model=plain_text(body.get("model")),
        input_tokens=None if fresh is None else fresh + (read or 0) + (written or 0),
        output_tokens=_tokens(usage.get("output_tokens")),
        problem=f"{problem}, category {category!r:.60}" if problem and category else problem,
        cache_write_tokens=written,
    )


def _ollama_request(settings: JudgeSettings, schema: Json | None, at_home: bool) -> Json:
    options = _present(
        num_ctx=OLLAMA_CONTEXT, temperature=settings.temperature, num_predict=settings.max_tokens
    )
    # Left alone, Ollama drops the start of a long prompt, which is where the criterion is.
    return _present(stream=False, truncate=False, shift=False, format=schema, options=options)


def _ollama_reply(body: Json, settings: JudgeSettings) -> Reply:
    stop = body.get("done_reason") if body.get("done") else "aborted"
    return Reply(
        text=plain_text((body.get("message") or {}).get("content")),
        model=plain_text(body.get("model")),
        input_tokens=_tokens(body.get("prompt_eval_count")),
        output_tokens=_tokens(body.get("eval_count")),
        problem=_stop_problem(stop, settings.max_tokens),
    )


def _stop_problem(given: object, max_tokens: int | None) -> str | None:
    # Gemini adds a detail, as in "content_filter: PROHIBITED_CONTENT".
    reason = str(given).lower().partition(":")[0]
    if reason in _WHOLE:
        return None
    if reason in _CUT_OFF:
        limit = f"max_tokens = {max_tokens}" if max_tokens else "the server's own"
        return f"truncated: the reply reached the token limit ({limit}). Raise max_tokens"
    if reason == "model_context_window_exceeded":
        return "truncated: the prompt and the reply filled the model's context window"
    if reason in _REFUSED:
        return storable(f"refused: the provider would not answer ({given!s:.60})")
    return f"unfinished: the reply stopped with {given!r:.60}"


def _present(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def _text_blocks(blocks: list[Json]) -> str:
    """Thinking blocks can come first, so blocks are picked by type."""
    return storable("".join(block["text"] for block in blocks if block.get("type") == "text"))


def _tokens(value: object) -> int | None:
    return value if type(value) is int and 0 <= value < 2**53 else None


def _is_json_object(text: str) -> bool:
    try:
        return isinstance(json.loads(text, strict=False), dict)
    except (ValueError, RecursionError):
        return False


OPENAI = Style("/chat/completions", _openai_request, _openai_reply, _openai_logprobs)
ANTHROPIC = Style("/v1/messages", _anthropic_request, _anthropic_reply)
OLLAMA = Style("/api/chat", _ollama_request, _ollama_reply, lambda body: body.get("logprobs"))


@dataclass(frozen=True)
class Provider:
    """A service, or a server that people run themselves.

    Args:
        base_url: Its usual address, if it has one.
        key_env: The environment variable that holds its key.
        url_env: The one that can hold another address.
        style: Its request format.
        key_header: The header in which the key is sent.
        hosted: Whether the usual address is a service that needs a key.
        body: Fields that are added to every request.
    """

    base_url: str | None
    key_env: str
    url_env: str | None = None
    style: Style = OPENAI
    key_header: str = "Authorization"
    hosted: bool = True
    body: dict[str, Any] = field(default_factory=dict)

    def address(self, base_url: str | None, model: str, api_version: str | None = None) -> str:
        """The URL to post to: from the judge file, else the environment, else the usual one."""
        base = base_url or os.environ.get(self.url_env or "", "").strip() or self.base_url
        if base is None:
            raise stopped(
                f"{model} has no address.", f"Set {self.url_env}, or base_url in its file."
            )
        try:
            parts = self._split(base)
        except ValueError:
            # The address is not repeated: one from the environment can hold a password.
            source = "base_url" if base_url else self.url_env
            raise stopped(
                f"{source} is not a valid http:// or https:// address.", "Correct it."
            ) from None
        path = parts.path.rstrip("/").removesuffix(self.style.path)
        if self.style is not OPENAI:
            path = path.removesuffix("/v1")
        elif self is PROVIDERS["azure"]:
            if path in ("", "/openai"):
                path = f"/openai/deployments/{quote(model)}" if api_version else "/openai/v1"
            if api_version:
                parts = parts._replace(query=f"api-version={api_version}")
        return parts._replace(path=path + self.style.path).geturl()

    def _split(self, base: str) -> SplitResult:
        if self.style is OLLAMA and base.rstrip("/") == "ollama.com":
            base = "https://ollama.com"
        elif self.style is OLLAMA and "://" not in base:
            # OLLAMA_HOST is often what the server listens on: a bare host, a port, or 0.0.0.0.
            base = "http://" + re.sub(r"^(0\.0\.0\.0|(?=:\d))", "127.0.0.1", base).rstrip("/")
            base += "" if urlsplit(base).port else ":11434"
        parts = urlsplit(base)
        host = (parts.hostname or "").encode("idna")
        if parts.scheme not in ("http", "https") or not host or parts.port == 0:
            raise ValueError
        return parts

    def is_home(self, url: str) -> bool:
        """Whether the URL is the provider's own hosted service, not a server that imitates it."""
        home = urlsplit(self.base_url).hostname if self.base_url else "azure.com"
        return self.hosted and f".{urlsplit(url).hostname}".endswith(f".{home}")


PROVIDERS = {
    "openai": Provider("https://api.openai.com/v1", "OPENAI_API_KEY", "OPENAI_BASE_URL"),
    "azure": Provider(None, "AZURE_OPENAI_API_KEY", "AZURE_OPENAI_ENDPOINT", key_header="api-key"),
    "openrouter": Provider(
        "https://openrouter.ai/api/v1",
        "OPENROUTER_API_KEY",
        # Left alone, it drops parameters that an upstream lacks and cuts long prompts.
        body={
            "provider": {"require_parameters": True},
            "plugins": [{"id": "context-compression", "enabled": False}],
        },
    ),
    "gemini": Provider("https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY"),
    "anthropic": Provider(
        "https://api.anthropic.com",
        "ANTHROPIC_API_KEY",
        "ANTHROPIC_BASE_URL",
        style=ANTHROPIC,
        key_header="x-api-key",
    ),
    "ollama": Provider(
        "http://localhost:11434", "OLLAMA_API_KEY", "OLLAMA_HOST", style=OLLAMA, hosted=False
    ),
    "vllm": Provider("http://localhost:8000/v1", "VLLM_API_KEY", hosted=False),
    "llamacpp": Provider("http://localhost:9931/v1", "LLAMA_API_KEY", hosted=False),
    "lmstudio": Provider("http://localhost:1234/v1", "LM_API_TOKEN", hosted=False),
}


def is_loopback(host: str) -> bool:
    """Whether a host is this machine."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return f".{host}".rstrip(".").endswith(".localhost")
    return address.is_loopback or address.is_unspecified
