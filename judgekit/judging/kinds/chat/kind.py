"""A judge behind a chat API."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from typing import Any

from pydantic_core import to_json

from judgekit.errors import InputError, RunStoppedError
from judgekit.judging.backend import Backend, Budget, Call, Reply
from judgekit.judging.definition import Definition
from judgekit.judging.kinds.base import Kind
from judgekit.judging.kinds.chat.credentials import Credentials, header_fault
from judgekit.judging.kinds.chat.probabilities import ALTERNATIVES, level_probabilities
from judgekit.judging.kinds.chat.prompt import chat_prompt, reply_schema
from judgekit.judging.kinds.chat.providers import PROVIDERS
from judgekit.judging.kinds.chat.styles import ANTHROPIC_VERSION, STYLES, Json
from judgekit.judging.model_names import EMBEDDED_MODEL, suits_zero_temperature
from judgekit.judging.prompts import Render, template_prompt
from judgekit.judging.replies import read_reply
from judgekit.judging.settings import JudgeSettings, TaskSettings
from judgekit.judging.tasks import Question, Task
from judgekit.judging.verdicts import Answer
from judgekit.modes import Mode
from judgekit.rubric import Criterion

_STARTER = """\
# Keys come only from the environment, such as OPENAI_API_KEY.
{base_url}
{temperature}
# concurrency = 8
# max_tokens = 1000
# headers = {{ X-Gateway-Key = "${{GATEWAY_KEY}}" }}

# What the judge must show: "quote" from the output, each of its "claims" with support, or "none".
evidence = "quote"

# Record the probability of each level, where the server gives them. Some models refuse this.
# probabilities = true

# Added to the default prompt. Start without, read the disagreements, then say what it missed.
# guidance = "A thank-you is not a claim."

# US dollars per million tokens, to see what runs cost.
# [prices]
# input = 2.0
# output = 8.0

# Settings for one criterion.
# [criteria.groundedness]
# guidance = "Check every date and amount."
"""


class Chat(Kind):
    name = "chat"
    providers = PROVIDERS
    own_keys = ("probabilities",)
    has_aliases = retries_calls = True
    tuning = "examples"

    def check(self, settings: JudgeSettings) -> None:
        for name, value in settings.headers.items():
            if fault := header_fault(name, value):
                raise InputError(f"headers: {fault}.")
        if taken := sorted(settings.extra.keys() & {"model", "messages", "stream"}):
            raise InputError(f"extra: judgekit sets {' and '.join(taken)} itself.")

    def starter(self, settings: JudgeSettings) -> str:
        base_url, temperature = '# base_url = "http://..."', "temperature = 0"
        if settings.base_url:
            base_url = f"base_url = {json.dumps(settings.base_url, ensure_ascii=False)}"
        if not suits_zero_temperature(settings.model):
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

    def backend(self, judge: Definition, tasks: Iterable[Task]) -> Backend:
        return ChatBackend(judge.settings, tasks)


class ChatBackend(Backend):
    def __init__(self, settings: JudgeSettings, tasks: Iterable[Task]) -> None:
        self._settings, self._provider = settings, PROVIDERS[settings.provider]
        self._style = STYLES[self._provider.style]
        self._url = self._provider.address(
            settings.base_url, settings.model_name, settings.api_version
        )
        self._requests = {task: self._request(task) for task in tasks}
        # A header can choose the model behind a gateway, so headers count, as the file spells them.
        headers = sorted(settings.headers.items())
        # All of a task's requests differ only in the prompt, so the rest is hashed once.
        self._hashes = {
            task: hashlib.sha256(to_json([self._url, settings.api_version, request, *headers]))
            for task, request in self._requests.items()
        }
        # Ollama answers one call at a time unless told otherwise, and the rest would time out.
        self.workers = settings.concurrency or (2 if self._provider.style == "ollama" else 8)

    def key(self, question: Question) -> bytes:
        hashed = self._hashes[question.task].copy()
        hashed.update(f"{question.repeat}\n{question.prompt}".encode())
        return hashed.digest()

    def read(self, question: Question, text: str) -> Answer:
        task = question.task
        return read_reply(text, task.criterion, task.settings.evidence, question.texts)

    def check_credentials(self) -> None:
        self._headers(Credentials(self._settings.model))

    @contextmanager
    def connect(self, budget: Budget) -> Iterator[Call]:
        # A run that the cache answers in full is spared the time that httpx takes to import.
        from judgekit.judging.kinds.chat.transport import Transport

        credentials = Credentials(self._settings.model)
        headers = self._headers(credentials)
        transport = Transport(self._url, headers, credentials, self._settings, budget, self.workers)
        weights = None
        if self._provider.style == "ollama":
            tags = transport.get(self._url.replace("/api/chat", "/api/tags"))
            weights = _ollama_digest(tags, self._settings.model_name)

        def call(question: Question) -> Reply:
            messages = [{"role": "user", "content": question.prompt}]
            body = to_json(self._requests[question.task] | {"messages": messages})
            reply = transport.post(body, lambda response: self._reply(response, question))
            if weights and reply.model:
                return reply._replace(model=f"{reply.model}@{weights}")
            return reply

        with closing(transport):
            yield call

    def _reply(self, response: Json, question: Question) -> Reply:
        reply, task = self._style.reply(response, self._settings), question.task
        if not (task.settings.probabilities and self._style.logprobs and reply.text):
            return reply
        score, judged = self.read(question, reply.text).score, "\n".join(question.texts.values())
        tokens, levels = self._style.logprobs(response), task.criterion.levels
        found = score and level_probabilities(tokens, reply.text, judged, score, levels)
        return reply._replace(probabilities=json.dumps(found)) if found else reply

    def _request(self, task: Task) -> Json:
        settings = self._settings
        schema = reply_schema(task.criterion, task.settings.evidence)
        at_home = self._provider.is_home(self._url)
        request = self._style.request(settings, schema if settings.structured else None, at_home)
        usual = {"model": settings.model_name, **request, **self._provider.body}
        if task.settings.probabilities and self._style.logprobs:
            usual |= {"logprobs": True, "top_logprobs": ALTERNATIVES}
        return _merged(usual, settings.extra)

    def _headers(self, credentials: Credentials) -> dict[str, str]:
        settings, provider = self._settings, self._provider
        own, headers = credentials.fill(settings.headers), {"content-type": "application/json"}
        if (name := provider.key_header.lower()) not in own and (key := self._key(credentials)):
            headers[name] = f"Bearer {key}" if name == "authorization" else key
        if provider.style == "anthropic":
            headers["anthropic-version"] = settings.api_version or ANTHROPIC_VERSION
        return headers | own

    def _key(self, credentials: Credentials) -> str:
        name = self._settings.api_key_env or self._provider.key_env
        key = credentials.read(name)
        if not key and (self._settings.api_key_env or self._provider.is_home(self._url)):
            raise RunStoppedError(
                f"{self._settings.model} needs a key: set {name} in the environment. "
                f"The embedded judge, {EMBEDDED_MODEL}, needs none."
            )
        return key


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
