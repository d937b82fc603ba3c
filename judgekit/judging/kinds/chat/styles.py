"""The three API styles: how each wants a request, and where its response keeps the answer."""

from collections.abc import Callable
from typing import Any, NamedTuple

from judgekit.judging.backend import Reply
from judgekit.judging.settings import JudgeSettings
from judgekit.judging.verdicts import plain_text, storable

Json = dict[str, Any]

ANTHROPIC_VERSION = "2026-10-21"
ANTHROPIC_MAX_TOKENS = 4096
OLLAMA_CONTEXT = 8192

# Together ends a whole reply with eos, and TGI and watsonx with eos_token.
_WHOLE = ("stop", "end_turn", "eos", "eos_token")
_CUT_OFF = ("length", "max_tokens")
_REFUSED = ("content_filter", "refusal")


class Style(NamedTuple):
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
    return Reply(
        text=_text_blocks(content) if isinstance(content, list) else plain_text(content or refusal),
        model=plain_text(body.get("model")),
        system_fingerprint=plain_text(body.get("system_fingerprint")),
        input_tokens=_tokens(usage.get("prompt_tokens")),
        output_tokens=_output_tokens(usage),
        problem=_stop_problem(stop, settings.max_tokens),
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
    cached = sum(_tokens(usage.get(f"cache_{k}_input_tokens")) or 0 for k in ("read", "creation"))
    problem = _stop_problem(body.get("stop_reason"), settings.max_tokens or ANTHROPIC_MAX_TOKENS)
    category = (body.get("stop_details") or {}).get("category")
    return Reply(
        text=_text_blocks(body.get("content") or []),
        model=plain_text(body.get("model")),
        input_tokens=None if fresh is None else fresh + cached,
        output_tokens=_tokens(usage.get("output_tokens")),
        problem=f"{problem}, category {category!r:.60}" if problem and category else problem,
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


STYLES = {
    "openai": Style(_openai_request, _openai_reply, _openai_logprobs),
    "anthropic": Style(_anthropic_request, _anthropic_reply),
    "ollama": Style(_ollama_request, _ollama_reply, lambda body: body.get("logprobs")),
}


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
