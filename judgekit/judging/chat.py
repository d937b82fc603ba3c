"""A judge behind a chat API: its requests, its key, and the reading of its replies."""

import hashlib
import json
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from pydantic_core import to_json

from judgekit.errors import InputError
from judgekit.judging.backend import Backend, Budget, Call, Question, Reply, Task, stopped
from judgekit.judging.model_names import EMBEDDED_MODEL, model_warnings
from judgekit.judging.prompts import Render, chat_prompt, reply_schema, template_prompt
from judgekit.judging.providers import (
    ANTHROPIC,
    ANTHROPIC_VERSION,
    OLLAMA,
    OPENAI,
    PROVIDERS,
    Json,
    is_loopback,
)
from judgekit.judging.replies import level_probabilities, read_reply
from judgekit.judging.runs import Answer
from judgekit.judging.settings import JudgeSettings, TaskSettings
from judgekit.modes import Mode
from judgekit.rubric import Criterion

if TYPE_CHECKING:
    from judgekit.judging.judge import Judge

# How many log-probabilities are asked for at each token: the most that servers give.
ALTERNATIVES = 20


_VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")
_HEADER_NAME = re.compile(r"[A-Za-z0-9_.-]+")
_SECRET_HEADER = re.compile(
    r"(authorization|auth|key|token|secret|password|cookie)$", re.IGNORECASE
)
# A shorter value, such as "none", would be struck from verdicts by accident.
_SHORTEST_KEY = 8
_NO_PLAIN_HTTP = "No key goes over plain HTTP to another machine."
_ENCRYPT = "Use an https:// address, or reach the server on localhost through an SSH tunnel."

_STARTER = """\
# Keys come only from the environment, such as OPENAI_API_KEY.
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
    kind = "chat"
    providers = PROVIDERS
    own_keys = ("probabilities",)

    def __init__(self, judge: "Judge") -> None:
        super().__init__(judge)
        self._provider = PROVIDERS[self.settings.provider]
        self._style = self._provider.style
        self._requests: dict[Task, Json] = {}
        self._hashes: dict[Task, Any] = {}

    def check(self) -> None:
        settings = self.settings
        for name, value in settings.headers.items():
            if fault := _header_fault(name, value):
                raise InputError(f"headers: {fault}.")
        if taken := sorted(settings.extra.keys() & {"model", "messages", "stream"}):
            raise InputError(f"extra: judgekit sets {' and '.join(taken)} itself.")
        if settings.service_tier and self._style is not OPENAI:
            raise InputError(f"service_tier: {settings.provider} has no such tiers. Remove it.")

    def starter(self) -> str:
        base_url, temperature = '# base_url = "http://..."', "temperature = 0"
        if self.settings.base_url:
            base_url = f"base_url = {json.dumps(self.settings.base_url, ensure_ascii=False)}"
        if self.settings.temperature is None:
            temperature = "# No temperature: this model refuses one, or does better without."
        return _STARTER.format(base_url=base_url, temperature=temperature)

    def prompt(
        self, template: str | None, criterion: Criterion, mode: Mode, settings: TaskSettings
    ) -> Render:
        if template:
            return template_prompt(template, criterion, mode, settings)
        return chat_prompt(criterion, mode, settings)

    def parts(self, criterion: Criterion, settings: TaskSettings) -> dict[str, object]:
        return {"probabilities": settings.probabilities or None}

    @property
    def destination(self) -> str:
        url = urlsplit(self._url)
        return f"{self.settings.model} at {url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"

    @property
    def workers(self) -> int:
        # Ollama answers one call at a time unless told otherwise, and the rest would time out.
        return self.settings.concurrency or (2 if self._style is OLLAMA else 8)

    @property
    def may_cut_prompts(self) -> bool:
        """The providers' own services refuse a prompt that is too long."""
        return not self._provider.is_home(self._url)

    def key(self, question: Question) -> bytes:
        # All of a task's requests differ only in the prompt, so the rest is hashed once.
        if (task := question.task) not in self._hashes:
            # A header can choose the model behind a gateway, so it counts, as the file spells it.
            headers = sorted(self.settings.headers.items())
            fixed = [self._url, self.settings.api_version, self._request(task), *headers]
            self._hashes[task] = hashlib.sha256(to_json(fixed))
        hashed = self._hashes[task].copy()
        hashed.update(f"{question.repeat}\n{question.prompt}".encode())
        return bytes(hashed.digest())

    def check_credentials(self) -> None:
        Credentials(self.settings, self._url)

    @contextmanager
    def connect(self, budget: Budget) -> Iterator[Call]:
        # A run that the cache answers in full is spared the time that httpx takes to import.
        from judgekit.judging.transport import Transport

        settings, credentials = self.settings, Credentials(self.settings, self._url)
        transport = Transport(self._url, settings, credentials, budget, self.workers)
        # The tier changes the price and not the reply, so it is added here and is not in the key.
        tier = {"service_tier": settings.service_tier} if settings.service_tier else {}
        weights = None
        if self._style is OLLAMA:
            tags = transport.get(self._url.replace("/api/chat", "/api/tags"))
            weights = _ollama_digest(tags, settings.model_name)

        def call(question: Question) -> Reply:
            prompt = question.prompt
            messages = {"messages": [{"role": "user", "content": prompt}]}
            body = to_json(self._request(question.task) | tier | messages)
            reply = transport.post(body, prompt, lambda response: self._unpack(response, question))
            if weights and reply.model:
                return reply._replace(model=f"{reply.model}@{weights}")
            return reply

        with closing(transport):
            yield call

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

    def warnings(self, models: Collection[str], paid: Sequence[Reply]) -> Iterator[str]:
        model = self.settings.model
        if models:
            yield from model_warnings(model, models)
        tiers = {reply.service_tier for reply in paid if reply.model}
        if self.settings.service_tier == "flex" and tiers - {"flex"}:
            yield f"{model} did not confirm the flex tier, so those calls count at the full price."

    @cached_property
    def _url(self) -> str:
        settings = self.settings
        return self._provider.address(settings.base_url, settings.model_name, settings.api_version)

    def _request(self, task: Task) -> Json:
        """The body of the task's requests, without their messages."""
        if task not in self._requests:
            settings, at_home = self.settings, self._provider.is_home(self._url)
            schema = reply_schema(task.criterion, task.settings.evidence)
            own = self._style.request(settings, schema if settings.structured else None, at_home)
            usual = {"model": settings.model_name, **own, **self._provider.body}
            if task.settings.probabilities and self._style.logprobs:
                usual |= {"logprobs": True, "top_logprobs": ALTERNATIVES}
            self._requests[task] = _merged(usual, settings.extra)
        return self._requests[task]

    def _unpack(self, response: Json, question: Question) -> Reply:
        reply, task = self._style.reply(response, self.settings), question.task
        if not (task.settings.probabilities and self._style.logprobs and reply.text):
            return reply
        score, judged = self.read(question, reply).score, "\n".join(question.texts.values())
        tokens, levels = self._style.logprobs(response), task.criterion.levels
        found = score and level_probabilities(tokens, reply.text, judged, score, levels)
        return reply._replace(probabilities=json.dumps(found)) if found else reply


class Credentials:
    """A judge's request headers. What they take from the environment is kept out of sight."""

    def __init__(self, settings: JudgeSettings, url: str) -> None:
        self._model, provider, address = settings.model, PROVIDERS[settings.provider], urlsplit(url)
        self._secrets: dict[str, str] = {}
        own = {
            name.lower(): _VARIABLE.sub(self._required, value).strip()
            for name, value in settings.headers.items()
        }
        needs_key = bool(settings.api_key_env) or provider.is_home(url)
        self._is_exposed = address.scheme == "http" and not is_loopback(address.hostname or "")
        if self._is_exposed and (needs_key or self._secrets or address.username):
            raise stopped(f"{self._model}: {_NO_PLAIN_HTTP}", _ENCRYPT)

        usual, key_header = {"content-type": "application/json"}, provider.key_header.lower()
        if key_header not in own and not self._is_exposed:
            variable = settings.api_key_env or provider.key_env
            if key := self._read(variable):
                usual[key_header] = f"Bearer {key}" if key_header == "authorization" else key
            elif needs_key:
                raise stopped(
                    f"{self._model} needs a key, unlike the embedded judge, {EMBEDDED_MODEL}.",
                    f"Set {variable} in the environment.",
                )
        if provider.style is ANTHROPIC:
            usual["anthropic-version"] = settings.api_version or ANTHROPIC_VERSION
        self.headers = usual | own

    @property
    def advice(self) -> str:
        """What to do when a server refuses the key."""
        if self._is_exposed:
            return f"{_NO_PLAIN_HTTP} {_ENCRYPT}"
        return f"Check {' and '.join(self._secrets)}."

    def redact(self, text: str, *, short_too: bool = False) -> str:
        """Strike the secrets from what a server sent back."""
        for value in sorted(filter(None, self._secrets.values()), key=len, reverse=True):
            escaped = json.dumps(value)[1:-1]
            for spelling in (value, escaped, escaped.replace("/", "\\/")):
                if len(value) >= _SHORTEST_KEY:
                    text = text.replace(spelling, "[key]")
                elif short_too:
                    text = re.sub(rf"(?<![^\W_]){re.escape(spelling)}(?![^\W_])", "[key]", text)
        return text

    def _read(self, variable: str) -> str:
        value = os.environ.get(variable, "").strip()
        if not _can_be_sent(value):
            raise stopped(f"{variable} holds a character that no key has.", "Copy it again.")
        self._secrets[variable] = value
        return value

    def _required(self, slot: re.Match[str]) -> str:
        if value := self._read(slot[1]):
            return value
        raise stopped(f"A header of {self._model} needs {slot[1]}.", "Set it in the environment.")


def _header_fault(name: str, value: str) -> str | None:
    """Why a judge file may not have this header: it cannot be sent, or it holds a secret."""
    if not _HEADER_NAME.fullmatch(name):
        return "a header's name has only letters, digits and dashes"
    if name.lower() in ("content-length", "transfer-encoding"):
        return f"judgekit sets {name} itself"
    if not _can_be_sent(value):
        return f"{name} must be one line of ASCII"
    if "$" in _VARIABLE.sub("", value):
        return f"in {name}, write a variable as ${{NAME}}"
    if _SECRET_HEADER.search(name) and not _VARIABLE.search(value):
        return (
            f"{name} must come from the environment, since this file goes into git. "
            'Write it as "${NAME}"'
        )
    return None


def _can_be_sent(value: str) -> bool:
    return value.isascii() and value.isprintable()


def _merged(base: Json, extra: Json) -> Json:
    merged = dict(base)
    for name, value in extra.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(name), dict)
        merged[name] = _merged(base[name], value) if both_tables else value
    return merged


def _ollama_digest(tags: Any, name: str) -> str | None:
    """Ollama's replies only echo the name that was asked for. The digest tells the weights."""
    wanted = (name if ":" in name else f"{name}:latest").lower()
    try:
        digests = {model["name"].lower(): model["digest"][:12] for model in tags["models"]}
    except (AttributeError, TypeError, KeyError):
        return None
    return digests.get(wanted)


def _as_one_number(probabilities: Mapping[str, float], criterion: Criterion) -> float:
    """The probability of passing or, with no pass line, the mean level from 0 to 1."""
    if criterion.passing:
        number = sum(probabilities[level] for level in criterion.passing)
    else:
        mean_rank = sum(criterion.rank(level) * share for level, share in probabilities.items())
        number = mean_rank / (len(probabilities) - 1)
    return min(round(number, 6), 1.0)
