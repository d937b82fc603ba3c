"""A judge behind a chat API: each provider's address, its requests and its responses.

To add a provider, add a line to `PROVIDERS`. Only a new request format also needs a subclass.
"""

import hashlib
import json
import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple
from urllib.parse import SplitResult, quote, urlsplit

from pydantic_core import to_json

from judgekit.errors import InputError
from judgekit.files import encodable
from judgekit.judging.backend import Backend, Budget, Call, Question, Reply, Task, stopped
from judgekit.judging.model_names import model_warnings
from judgekit.judging.prompts import Render, chat_prompt, reply_schema, template_prompt
from judgekit.judging.replies import read_reply
from judgekit.judging.runs import Answer, plain_text
from judgekit.judging.tokens import level_probabilities
from judgekit.rubric import Criterion

if TYPE_CHECKING:
    from judgekit.judging.judge import Judge
    from judgekit.judging.transport import Transport

Json = dict[str, Any]

# How many log-probabilities are asked for at each token: the most that servers give.
ALTERNATIVES = 20
ANTHROPIC_VERSION = "2026-10-21"
ANTHROPIC_MAX_TOKENS = 4096
OLLAMA_CONTEXT = 8192

_STARTER = """\
# The key comes only from the environment: {key_env}.
{base_url}
{temperature}
# service_tier = "flex"  # Half the price and slower, where the model offers it.
# concurrency = 8
# max_tokens = 1000
# headers = {{ X-Gateway-Key = "${{GATEWAY_KEY}}" }}

# What the judge must show: "quote" from the output, each of its "claims" with support, or "none".
evidence = "quote"

# Record the probability of each level, where the server gives them. Some models refuse this.
# probabilities = true

# Added to the default prompt. Start without, read the disagreements, then say what it missed.
# guidance = "A thank-you is not a claim."

# Your model's prices in US dollars per million tokens, to see what runs cost.
# [prices]
# input = 2.0
# output = 8.0

# Settings for one criterion.
# [criteria.groundedness]
# guidance = "Check every date and amount."
"""


class Chat(Backend):
    """What all chat APIs share. A subclass knows one format of requests and responses."""

    kind, concurrency = "chat", 8
    path: ClassVar[str]
    key_header = "authorization"
    has_tiers = False
    has_logprobs = True

    def __init__(self, judge: "Judge") -> None:
        super().__init__(judge)
        settings = self.settings
        if settings.service_tier and not self.has_tiers:
            raise InputError(f"service_tier: {settings.provider} has no such tiers. Remove it.")
        self.provider = PROVIDERS[settings.provider]
        self.headers = {"content-type": "application/json"}
        self._hashes: dict[Task, Any] = {}
        # The service tiers that the server said it used.
        self._tiers: set[str | None] = set()

    def request(self, schema: Json | None) -> Json:
        """This format's fields of a request, apart from the model and the messages."""
        raise NotImplementedError

    def reply(self, body: Json) -> Reply:
        """The text, the token counts and the ending of a response."""
        raise NotImplementedError

    def logprobs(self, body: Json) -> Any:
        """Where a response keeps its tokens' log-probabilities."""
        return body.get("logprobs")

    def address(self, base: SplitResult) -> SplitResult:
        """The URL that comes before `path`, from the one that was given."""
        return base._replace(path=base.path.removesuffix("/v1"))

    def base_url(self) -> str | None:
        """From the judge file, else the environment, else the usual one."""
        variable = os.environ.get(self.provider.url_env or "", "").strip()
        return self.settings.base_url or variable or self.provider.base_url

    @cached_property
    def url(self) -> str:
        with suppress(ValueError):
            base = urlsplit(self.base_url() or "")
            host = (base.hostname or "").encode("idna")
            if base.scheme in ("http", "https") and host and base.port != 0:
                base = base._replace(path=base.path.rstrip("/").removesuffix(self.path))
                base = self.address(base)
                return base._replace(path=base.path + self.path).geturl()
        # The address is not repeated: one from the environment can hold a password.
        source = "base_url" if self.settings.base_url else self.provider.url_env
        raise stopped(
            f"{source} is not a valid http:// or https:// address.",
            f"Set it to that of {self.settings.model}.",
        )

    @property
    def is_hosted(self) -> bool:
        """Whether it calls the provider's own service, and not a server that imitates it."""
        usual = urlsplit(self.provider.base_url or "https://azure.com")
        is_there = f".{urlsplit(self.url).hostname}".endswith(f".{usual.hostname}")
        return is_there and usual.hostname != "localhost"

    @property
    def may_cut_prompts(self) -> bool:
        """The providers' own services refuse a prompt that is too long."""
        return not self.is_hosted

    @property
    def destination(self) -> str:
        url = urlsplit(self.url)
        return f"{self.settings.model} at {url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"

    def starter(self) -> str:
        base_url, temperature = '# base_url = "http://..."', "temperature = 0"
        if self.settings.base_url:
            base_url = f"base_url = {json.dumps(self.settings.base_url, ensure_ascii=False)}"
        if self.settings.temperature is None:
            temperature = "# No temperature: this model refuses one, or does better without."
        key_env = self.provider.key_env
        return _STARTER.format(key_env=key_env, base_url=base_url, temperature=temperature)

    def prompt(self, task: Task) -> Render:
        prompt = partial(template_prompt, task.template) if task.template else chat_prompt
        return prompt(task.criterion, task.mode, task.settings)

    def key(self, question: Question) -> bytes:
        # All of a task's requests differ only in the prompt, so the rest is hashed once.
        if (task := question.task) not in self._hashes:
            # A header can choose the model behind a gateway, so it counts, as the file spells it.
            headers = sorted(self.settings.headers.items())
            fixed = [self.url, self.settings.api_version, self._body(task), *headers]
            self._hashes[task] = hashlib.sha256(to_json(fixed))
        hashed = self._hashes[task].copy()
        hashed.update(f"{question.repeat}\n{question.prompt}".encode())
        return bytes(hashed.digest())

    def check_credentials(self) -> None:
        # A run that the cache answers in full is spared the time that httpx takes to import.
        from judgekit.judging.transport import Credentials

        Credentials(self)

    @contextmanager
    def connect(self, budget: Budget) -> Iterator[Call]:
        from judgekit.judging.transport import Transport

        with closing(Transport(self, budget)) as transport:
            yield self._caller(transport)

    def _caller(self, transport: "Transport") -> Call:
        def call(question: Question) -> Reply:
            prompt = question.prompt
            # The tier changes the price and not the reply, so it is not in the key.
            body = self._body(question.task) | _present(
                service_tier=self.settings.service_tier,
                messages=[{"role": "user", "content": prompt}],
            )
            return transport.post(to_json(body), prompt, partial(self._unpack, question))

        return call

    def read(self, question: Question, reply: Reply) -> Answer:
        task = question.task
        answer = read_reply(
            reply.text or "", task.criterion, task.settings.evidence, question.texts
        )
        if reply.probabilities and answer.score is not None:
            # The cache holds only the levels' own, as the pass line can move without a new call.
            answer.probabilities = json.loads(reply.probabilities)
            answer.probability = _as_one_number(answer.probabilities, task.criterion)
        return answer

    def warnings(self, models: Collection[str]) -> Iterator[str]:
        model = self.settings.model
        if models:
            yield from model_warnings(model, models)
        if self.settings.service_tier == "flex" and self._tiers - {"flex"}:
            yield f"{model} did not confirm the flex tier, so those calls count at the full price."

    def _body(self, task: Task) -> Json:
        """What all of a task's requests hold."""
        settings = self.settings
        schema = reply_schema(task.criterion, task.settings.evidence)
        own = self.request(schema if settings.structured else None)
        body = {"model": settings.model_name} | own
        if task.settings.probabilities and self.has_logprobs:
            body |= {"logprobs": True, "top_logprobs": ALTERNATIVES}
        return _merged(body, settings.extra)

    def _unpack(self, question: Question, body: Json) -> Reply:
        reply, task = self.reply(body), question.task
        self._tiers.add(reply.service_tier)
        if not (task.settings.probabilities and reply.text):
            return reply
        score, judged = self.read(question, reply).score, "\n".join(question.texts.values())
        tokens, levels = self.logprobs(body), task.criterion.levels
        found = score and level_probabilities(tokens, reply.text, judged, score, levels)
        return reply._replace(probabilities=json.dumps(found)) if found else reply


class OpenAI(Chat):
    """OpenAI's format, which most other servers take too."""

    path, has_tiers = "/chat/completions", True

    def address(self, base: SplitResult) -> SplitResult:
        return base

    def request(self, schema: Json | None) -> Json:
        # Reasoning models refuse the old name, and some compatible servers ignore the new one.
        provider = self.settings.provider
        is_new = provider == "azure" or (provider == "openai" and self.is_hosted)
        shape = {"name": "verdict", "strict": True, "schema": schema}
        return _present(
            temperature=self.settings.temperature,
            **{"max_completion_tokens" if is_new else "max_tokens": self.settings.max_tokens},
            response_format=schema and {"type": "json_schema", "json_schema": shape},
        )

    def reply(self, body: Json) -> Reply:
        choice = (body.get("choices") or [{"finish_reason": "stop"}])[0]
        message, usage = choice.get("message") or {}, body.get("usage") or {}
        text = _text(message.get("content") or message.get("refusal"))
        stop = "refusal" if message.get("refusal") else choice.get("finish_reason")
        problem = _stop_problem(stop, self.settings.max_tokens)
        thinking = plain_text(message.get("reasoning_content") or message.get("reasoning"))
        if thinking and not (problem or (text or "").strip()):
            # Given a schema, LM Studio can file the whole answer under thinking.
            text = thinking
            if not (self.settings.structured and _is_json_object(thinking)):
                problem = "empty: the reply holds only thinking. Try structured = false in the file"
        read, written = _tokens(usage, "prompt_tokens"), _tokens(usage, "completion_tokens")
        if read and (total := _tokens(usage, "total_tokens")):
            written = max(written or 0, total - read)  # Gemini counts thinking only in the total.
        return Reply(
            text=text,
            model=plain_text(body.get("model")),
            system_fingerprint=plain_text(body.get("system_fingerprint")),
            input_tokens=read,
            output_tokens=written,
            problem=problem,
            cache_write_tokens=_tokens(usage.get("prompt_tokens_details"), "cache_write_tokens"),
            service_tier=plain_text(body.get("service_tier")),
            host=plain_text(body.get("provider")),
        )

    def logprobs(self, body: Json) -> Any:
        found = body["choices"][0].get("logprobs")
        return found.get("content") if isinstance(found, dict) else None


class Azure(OpenAI):
    key_header = "api-key"

    def address(self, base: SplitResult) -> SplitResult:
        version = self.settings.api_version
        if base.path in ("", "/openai"):
            deployment = f"/openai/deployments/{quote(self.settings.model_name)}"
            base = base._replace(path=deployment if version else "/openai/v1")
        return base._replace(query=f"api-version={version}") if version else base


class OpenRouter(OpenAI):
    def request(self, schema: Json | None) -> Json:
        # Left alone, it drops parameters that an upstream lacks and cuts long prompts.
        return super().request(schema) | {
            "provider": {"require_parameters": True},
            "plugins": [{"id": "context-compression", "enabled": False}],
        }


class Anthropic(Chat):
    path, key_header, has_logprobs = "/v1/messages", "x-api-key", False

    def __init__(self, judge: "Judge") -> None:
        super().__init__(judge)
        self.headers["anthropic-version"] = self.settings.api_version or ANTHROPIC_VERSION
        self._max_tokens = self.settings.max_tokens or ANTHROPIC_MAX_TOKENS

    def request(self, schema: Json | None) -> Json:
        return _present(
            temperature=self.settings.temperature,
            max_tokens=self._max_tokens,
            output_config=schema and {"format": {"type": "json_schema", "schema": schema}},
        )

    def reply(self, body: Json) -> Reply:
        usage = body.get("usage")
        fresh = _tokens(usage, "input_tokens")
        read, written = (_tokens(usage, f"cache_{k}_input_tokens") for k in ("read", "creation"))
        problem = _stop_problem(body.get("stop_reason"), self._max_tokens)
        category = (body.get("stop_details") or {}).get("category")
        return Reply(
            text=_text(body.get("content")),
            model=plain_text(body.get("model")),
            input_tokens=None if fresh is None else fresh + (read or 0) + (written or 0),
            output_tokens=_tokens(usage, "output_tokens"),
            problem=f"{problem}, category {category!r:.60}" if problem and category else problem,
            cache_write_tokens=written,
        )


class Ollama(Chat):
    path = "/api/chat"
    # It answers one call at a time unless told otherwise, and the rest would time out.
    concurrency = 2

    def base_url(self) -> str | None:
        base = (super().base_url() or "").rstrip("/")
        if "://" in base:
            return base
        if base == "ollama.com":
            return "https://ollama.com"
        # OLLAMA_HOST is often what the server listens on: a bare host, a port, or 0.0.0.0.
        base = "http://" + re.sub(r"^(0\.0\.0\.0|(?=:\d))", "127.0.0.1", base)
        return base if urlsplit(base).port else f"{base}:11434"

    def request(self, schema: Json | None) -> Json:
        temperature, limit = self.settings.temperature, self.settings.max_tokens
        options = _present(num_ctx=OLLAMA_CONTEXT, temperature=temperature, num_predict=limit)
        # Left alone, Ollama drops the start of a long prompt, which is where the criterion is.
        return _present(stream=False, truncate=False, shift=False, format=schema, options=options)

    def reply(self, body: Json) -> Reply:
        stop = body.get("done_reason") if body.get("done") else "aborted"
        model = plain_text(body.get("model"))
        return Reply(
            text=plain_text((body.get("message") or {}).get("content")),
            model=model and model + self._weights,
            input_tokens=_tokens(body, "prompt_eval_count"),
            output_tokens=_tokens(body, "eval_count"),
            problem=_stop_problem(stop, self.settings.max_tokens),
        )

    def _caller(self, transport: "Transport") -> Call:
        # Its replies only echo the name that was asked for. The digest tells the weights.
        tags = transport.get(self.url.replace(self.path, "/api/tags"))
        name, self._weights = self.settings.model_name, ""
        with suppress(AttributeError, TypeError, KeyError):
            digests = {model["name"].lower(): model["digest"][:12] for model in tags["models"]}
            self._weights = "@" + digests[(name if ":" in name else f"{name}:latest").lower()]
        return super()._caller(transport)


class Provider(NamedTuple):
    """Its usual address, the variables for its key and for another address, and its format."""

    base_url: str | None
    key_env: str
    url_env: str | None = None
    backend: type[Chat] = OpenAI


PROVIDERS = {
    "openai": Provider("https://api.openai.com/v1", "OPENAI_API_KEY", "OPENAI_BASE_URL"),
    "azure": Provider(None, "AZURE_OPENAI_API_KEY", "AZURE_OPENAI_ENDPOINT", Azure),
    "openrouter": Provider("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", None, OpenRouter),
    "gemini": Provider("https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY"),
    "anthropic": Provider(
        "https://api.anthropic.com", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", Anthropic
    ),
    "ollama": Provider("http://localhost:11434", "OLLAMA_API_KEY", "OLLAMA_HOST", Ollama),
    "vllm": Provider("http://localhost:8000/v1", "VLLM_API_KEY"),
    "llamacpp": Provider("http://localhost:9931/v1", "LLAMA_API_KEY"),
    "lmstudio": Provider("http://localhost:1234/v1", "LM_API_TOKEN"),
}


def _stop_problem(given: object, max_tokens: int | None) -> str | None:
    # Gemini adds a detail, as in "content_filter: PROHIBITED_CONTENT".
    reason = str(given).lower().partition(":")[0]
    # Together ends a whole reply with eos, and TGI and watsonx with eos_token.
    if reason in ("stop", "end_turn", "eos", "eos_token"):
        return None
    if reason in ("length", "max_tokens"):
        limit = f"max_tokens = {max_tokens}" if max_tokens else "the server's own"
        return f"truncated: the reply reached the token limit ({limit}). Raise max_tokens"
    if reason == "model_context_window_exceeded":
        return "truncated: the prompt and the reply filled the model's context window"
    if reason in ("content_filter", "refusal"):
        return encodable(f"refused: the provider would not answer ({given!s:.60})")
    return f"unfinished: the reply stopped with {given!r:.60}"


def _present(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def _text(content: Any) -> str | None:
    """A message's content is a text, or blocks among which thinking can come first."""
    if isinstance(content, list):
        content = "".join(block["text"] for block in content if block.get("type") == "text")
    return plain_text(content)


def _tokens(usage: Json | None, name: str) -> int | None:
    value = (usage or {}).get(name)
    return value if type(value) is int and 0 <= value < 2**53 else None


def _is_json_object(text: str) -> bool:
    try:
        return isinstance(json.loads(text, strict=False), dict)
    except (ValueError, RecursionError):
        return False


def _merged(base: Json, extra: Json) -> Json:
    merged = dict(base)
    for name, value in extra.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(name), dict)
        merged[name] = _merged(base[name], value) if both_tables else value
    return merged


def _as_one_number(probabilities: Mapping[str, float], criterion: Criterion) -> float:
    """The probability of passing or, with no pass line, the mean level from 0 to 1."""
    if criterion.passing:
        number = sum(probabilities[level] for level in criterion.passing)
    else:
        mean_rank = sum(criterion.rank(level) * share for level, share in probabilities.items())
        number = mean_rank / (len(probabilities) - 1)
    return min(round(number, 6), 1.0)
