"""Requests over httpx, with retries and a throttle. No other module imports httpx."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import httpx
from pydantic_core import from_json

from judgekit.errors import RunStoppedError
from judgekit.judging.backends.base import Budget, Reply
from judgekit.judging.backends.failures import Failure, backoff, classify
from judgekit.judging.settings import JudgeSettings

MAX_RESPONSE_BYTES = 4_000_000
TRIES_TO_CONNECT = 3


class Throttle:
    """Caps the calls in flight: one until the first is answered, and half after a rate limit."""

    def __init__(self, most: int) -> None:
        self._most, self._limit, self._in_flight = most, 0.0, 0
        self._last_cut = 0.0
        self._changed = threading.Condition()

    @contextmanager
    def slot(self) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: self._in_flight < max(1, int(self._limit)))
            self._in_flight += 1
        try:
            yield
        finally:
            with self._changed:
                self._in_flight -= 1
                self._changed.notify(max(1, int(self._limit)) - self._in_flight)

    def note(self, *, rate_limited: bool, sent: float) -> None:
        with self._changed:
            if not rate_limited:
                self._limit = min(self._limit + 0.25, self._most) if self._limit else self._most
            elif sent > self._last_cut:  # One burst of refusals counts once.
                self._limit, self._last_cut = max(1, self._limit / 2), time.monotonic()


class Transport:
    """Each thread has its own client: one shared pool spends its time scanning connections."""

    def __init__(
        self,
        url: str,
        headers: dict[str, str],
        key: tuple[str, str],
        settings: JudgeSettings,
        budget: Budget,
        workers: int,
    ) -> None:
        self._url, self._headers, self._settings, self._budget = url, headers, settings, budget
        self._key_env, self._key = key
        self._tls = httpx.create_ssl_context()
        self._clients: dict[int, httpx.Client] = {}
        self._throttle = Throttle(workers)
        self._stopped = threading.Event()
        self._stop_reason = "The run was interrupted."
        self._has_answered = False

    def close(self) -> None:
        self._stopped.set()
        for client in list(self._clients.values()):
            client.close()

    def get(self, url: str) -> Any:
        """A JSON document that is nice to have, or None."""
        try:
            return self._client().get(url, timeout=10).raise_for_status().json()
        except (httpx.HTTPError, httpx.InvalidURL, ValueError):
            return None

    def post(self, body: bytes, unpack: Callable[[Any], Reply]) -> Reply:
        """Ask until there is a reply or a reason to give up."""
        attempt = 0
        while True:
            with self._throttle.slot():
                if self._stopped.is_set():
                    raise RunStoppedError(self._stop_reason)
                self._budget.spend()
                sent = time.monotonic()
                outcome, raw = self._attempt(body, unpack, attempt)
                if isinstance(outcome, Reply):
                    self._throttle.note(rate_limited=False, sent=sent)
                    return outcome._replace(seconds=round(time.monotonic() - sent, 3))
                problem = self._redact(outcome.problem)
                if outcome.action == "stop":
                    self._stop_reason = f"{self._settings.model}: {problem}"
                    self._stopped.set()
                    raise RunStoppedError(self._stop_reason)
                if outcome.rate_limited:
                    self._throttle.note(rate_limited=True, sent=sent)
                if outcome.action == "skip" or attempt >= self._settings.retries:
                    return Reply(text=raw, problem=problem)
                # The slot is kept while waiting, so that others do not rush into the same limit.
                self._stopped.wait(backoff(attempt) if outcome.wait is None else outcome.wait)
            attempt += 1

    def _attempt(
        self, body: bytes, unpack: Callable[[Any], Reply], attempt: int
    ) -> tuple[Reply | Failure, str | None]:
        try:
            response, raw = self._send(body)
        except (httpx.InvalidURL, httpx.UnsupportedProtocol):
            return Failure("stop", "Its address is not a valid URL. Check base_url."), None
        except httpx.HTTPError as error:
            cause = f"{type(error).__name__}: {error}"
            unreachable = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
            out_of_tries = attempt >= min(TRIES_TO_CONNECT - 1, self._settings.retries)
            if unreachable and out_of_tries and not self._has_answered:
                server = httpx.URL(self._url).netloc.decode()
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
                    raise httpx.ReadError("the response is over the limit of 4 MB")
        return response, self._redact(content.decode(errors="replace"))

    def _interpret(
        self, response: httpx.Response, raw: str, unpack: Callable[[Any], Reply]
    ) -> Reply | Failure:
        try:
            body = from_json(raw)
        except ValueError:
            body = None
        if isinstance(body, list) and len(body) == 1:  # Gemini wraps its errors in a list.
            body = body[0]
        error = body.get("error") if isinstance(body, dict) else None
        if not response.is_success:
            error = error or body or raw
            return classify(response.status_code, error, response.headers, self._key_env)
        try:
            # OpenRouter reports an upstream's failure inside a 200.
            choice = (body.get("choices") or [{}])[0]
            if error := error or choice.get("error") or choice.get("finish_reason") == "error":
                code = str(error.get("code")) if isinstance(error, dict) else ""
                status = int(code) if code.isdecimal() else 500
                return classify(status, error, response.headers, self._key_env)
            return unpack(body)
        except (AttributeError, TypeError, LookupError):
            return Failure("retry", "failed: the response is not the JSON that this API sends")

    def _client(self) -> httpx.Client:
        thread = threading.get_ident()
        if thread not in self._clients:
            timeout = httpx.Timeout(self._settings.timeout, connect=min(10, self._settings.timeout))
            self._clients[thread] = httpx.Client(
                headers=self._headers, verify=self._tls, timeout=timeout
            )
        return self._clients[thread]

    def _redact(self, text: str) -> str:
        # A short stand-in for a key, such as "none", would be struck from replies by accident.
        return text.replace(self._key, "[key]") if len(self._key) >= 8 else text
