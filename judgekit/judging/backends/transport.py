"""Requests over httpx, with retries. No other module imports httpx."""

import json
import re
import threading
import time
from collections.abc import Callable
from itertools import count
from typing import Any

import httpx

from judgekit.errors import RunStoppedError
from judgekit.judging.backends.base import Budget, Reply
from judgekit.judging.backends.failures import Failure, backoff, classify
from judgekit.judging.backends.providers import ApiKey
from judgekit.judging.backends.throttle import Throttle
from judgekit.judging.settings import JudgeSettings
from judgekit.judging.verdicts import storable

MAX_RESPONSE_BYTES = 4_000_000
TRIES_TO_CONNECT = 3

Unpack = Callable[[Any], Reply]


class _TooLargeError(Exception):
    """The response is over the limit."""


class Transport:
    """Each thread has its own client: one shared pool spends its time scanning connections."""

    def __init__(
        self,
        url: str,
        headers: dict[str, str],
        key: ApiKey,
        settings: JudgeSettings,
        budget: Budget,
        workers: int,
    ) -> None:
        self._headers, self._key, self._settings, self._budget = headers, key, settings, budget
        self._clients: dict[int, httpx.Client] = {}
        self._throttle = Throttle(workers)
        self._stopped = threading.Event()
        self._stop_reason = "The run was interrupted."
        self._has_answered = False
        try:
            self._url, self._tls = httpx.URL(url), httpx.create_ssl_context()
            self._client()
        except (httpx.InvalidURL, ImportError, OSError, ValueError) as error:
            raise RunStoppedError(
                f"{settings.model}: no connection can be set up ({type(error).__name__}). Check "
                "base_url, and SSL_CERT_FILE and the proxy variables in the environment."
            ) from None

    def close(self) -> None:
        self._stopped.set()
        for client in list(self._clients.values()):
            client.close()

    def get(self, url: str) -> Any:
        """A JSON document that is nice to have, or None."""
        try:
            return self._client().get(url, timeout=10).raise_for_status().json()
        except (httpx.HTTPError, ValueError):
            return None

    def post(self, body: bytes, unpack: Unpack) -> Reply:
        """Ask until there is a reply or a reason to give up."""
        attempts = count()
        while True:
            with self._throttle.slot():
                if self._stopped.is_set():
                    raise RunStoppedError(self._stop_reason)
                self._budget.spend()
                attempt, sent = next(attempts), time.monotonic()
                outcome, raw = self._attempt(body, unpack, attempt)
                if isinstance(outcome, Reply):
                    self._throttle.speed_up()
                    return outcome._replace(seconds=time.monotonic() - sent)
                problem = storable(self._key.redact(outcome.problem))
                if outcome.action == "stop":
                    self._stop_reason = f"{self._settings.model}: {problem}"
                    self._stopped.set()
                    raise RunStoppedError(self._stop_reason)
                if outcome.rate_limited:
                    self._throttle.slow_down(sent)
                if outcome.action == "skip" or attempt >= self._settings.retries:
                    return Reply(text=raw, problem=problem)
                wait = backoff(attempt) if outcome.wait is None else outcome.wait
                if outcome.rate_limited:
                    # The slot is kept meanwhile, so that others do not rush into the same limit.
                    self._stopped.wait(wait)
                    continue
            self._stopped.wait(wait)

    def _attempt(
        self, body: bytes, unpack: Unpack, attempt: int
    ) -> tuple[Reply | Failure, str | None]:
        try:
            response, raw = self._send(body)
        except _TooLargeError:
            return Failure("skip", "failed: the response is over the limit of 4 MB"), None
        except httpx.HTTPError as error:
            cause = f"{type(error).__name__}: {error}"
            unreachable = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
            out_of_tries = attempt >= min(TRIES_TO_CONNECT - 1, self._settings.retries)
            if unreachable and out_of_tries and not self._has_answered:
                server = self._url.netloc.decode()
                advice = "Check that the server is running, and base_url."
                return Failure("stop", f"Cannot connect to {server} ({cause}). {advice}"), None
            return Failure("retry", f"failed: {cause}"), None
        self._has_answered = True
        return self._interpret(response, raw, unpack), raw

    def _send(self, body: bytes) -> tuple[httpx.Response, str]:
        deadline, content = time.monotonic() + self._settings.timeout, bytearray()
        with self._client().stream("POST", self._url, content=body) as response:
            for chunk in response.iter_bytes():
                content += chunk
                # httpx times each read, so a server that drips bytes would never time out.
                if time.monotonic() > deadline:
                    raise httpx.ReadTimeout("timed out")
                if len(content) > MAX_RESPONSE_BYTES:
                    raise _TooLargeError
        return response, self._key.redact(content.decode("utf-8-sig", errors="replace"))

    def _interpret(self, response: httpx.Response, raw: str, unpack: Unpack) -> Reply | Failure:
        body = _parsed(raw)
        if not response.is_success:
            error = (body.get("error") if isinstance(body, dict) else None) or body or raw
            return classify(response.status_code, error, response.headers, self._key.variable)
        try:
            if error := _error_in_success(body):
                return classify(_status_of(error), error, response.headers, self._key.variable)
            reply = unpack(body)
        except (AttributeError, TypeError, LookupError):
            return Failure("retry", "failed: the response is not the JSON that this API sends")
        if reply.text:
            return reply
        # With no text, only the whole response can show what went wrong.
        return reply._replace(text=raw, problem=reply.problem or "empty: the reply holds no answer")

    def _client(self) -> httpx.Client:
        thread = threading.get_ident()
        if thread not in self._clients:
            timeout = httpx.Timeout(self._settings.timeout, connect=min(10, self._settings.timeout))
            self._clients[thread] = httpx.Client(
                headers=self._headers, verify=self._tls, timeout=timeout
            )
        return self._clients[thread]


def _parsed(raw: str) -> Any:
    try:
        body = json.loads(raw)
    except (ValueError, RecursionError):
        return None
    # Gemini wraps its errors in a list.
    return body[0] if isinstance(body, list) and len(body) == 1 else body


def _error_in_success(body: Any) -> Any:
    """OpenRouter reports an upstream's failure inside a 200."""
    choice = (body.get("choices") or [{}])[0]
    unexplained = choice.get("finish_reason") == "error" and "the reply ended in an error"
    return body.get("error") or choice.get("error") or unexplained


def _status_of(error: Any) -> int:
    code = str(error.get("code")) if isinstance(error, dict) else ""
    return int(code) if re.fullmatch("[45][0-9][0-9]", code) else 500
