"""A judge behind a chat API."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from typing import Any

from pydantic_core import to_json

from judgekit.errors import RunStoppedError
from judgekit.judging.backends.base import Budget, Call, Reply
from judgekit.judging.backends.providers import PROVIDERS, ApiKey
from judgekit.judging.backends.styles import ANTHROPIC_VERSION, STYLES, Json
from judgekit.judging.prompts import reply_schema
from judgekit.judging.replies import read_reply
from judgekit.judging.settings import JudgeSettings
from judgekit.judging.tasks import Question, Task
from judgekit.judging.verdicts import Answer


class ChatBackend:
    def __init__(self, settings: JudgeSettings, tasks: Iterable[Task]) -> None:
        self._settings, self._provider = settings, PROVIDERS[settings.provider]
        self._style = STYLES[self._provider.style]
        self._url = self._provider.address(
            settings.base_url, settings.model_name, settings.api_version
        )
        self._requests = {task: self._request(task) for task in tasks}
        # All of a task's requests differ only in the prompt, so the rest is hashed once.
        self._hashes = {
            task: hashlib.sha256(to_json([self._url, settings.api_version, request]))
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

    @contextmanager
    def connect(self, budget: Budget) -> Iterator[Call]:
        # A run that the cache answers in full is spared the time that httpx takes to import.
        from judgekit.judging.backends.transport import Transport

        key = self._key()
        transport = Transport(
            self._url, self._headers(key.value), key, self._settings, budget, self.workers
        )
        weights = None
        if self._provider.style == "ollama":
            tags = transport.get(self._url.replace("/api/chat", "/api/tags"))
            weights = _ollama_digest(tags, self._settings.model_name)

        def call(question: Question) -> Reply:
            messages = [{"role": "user", "content": question.prompt}]
            body = to_json(self._requests[question.task] | {"messages": messages})
            reply = transport.post(body, lambda sent: self._style.reply(sent, self._settings))
            if weights and reply.model:
                return reply._replace(model=f"{reply.model}@{weights}")
            return reply

        with closing(transport):
            yield call

    def _request(self, task: Task) -> Json:
        settings = self._settings
        schema = reply_schema(task.criterion, task.settings.evidence)
        at_home = self._provider.is_home(self._url)
        request = self._style.request(settings, schema if settings.structured else None, at_home)
        usual = {"model": settings.model_name, **request, **self._provider.body}
        return _merged(usual, settings.extra)

    def _key(self) -> ApiKey:
        name = self._settings.api_key_env or self._provider.key_env
        key = os.environ.get(name, "").strip()
        if not key and (self._settings.api_key_env or self._provider.is_home(self._url)):
            raise RunStoppedError(
                f"{self._settings.model} needs a key: set {name} in the environment. "
                "The embedded judge, local/google/flan-t5-base, needs none."
            )
        if not (key.isascii() and key.isprintable()):
            raise RunStoppedError(f"{name} holds a character that no key has. Copy it again.")
        return ApiKey(name, key)

    def _headers(self, key: str) -> dict[str, str]:
        headers, name = {"Content-Type": "application/json"}, self._provider.key_header
        if key:
            headers[name] = f"Bearer {key}" if name == "Authorization" else key
        if self._provider.style == "anthropic":
            headers["anthropic-version"] = self._settings.api_version or ANTHROPIC_VERSION
        return headers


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
