"""Requests with retries. Only this module and connection.py import httpx."""

import json
import re
import threading
import time
from collections.abc import Callable
from itertools import count
from typing import Any

import httpx

from judgekit.errors import RunStoppedError
from judgekit.judging.backend import Budget, Reply
from judgekit.judging.kinds.chat.connection import (
    Connection,
    TooLargeError,
    is_untrusted,
    may_use_proxy,
    trusted_certificates,
)
from judgekit.judging.kinds.chat.credentials import Credentials
from judgekit.judging.kinds.chat.failures import PROXY_ADVICE, Failure, backoff, classify
from judgekit.judging.kinds.chat.throttle import Throttle
from judgekit.judging.settings import JudgeSettings
from judgekit.judging.verdicts import storable

MAX_MEGABYTES = 4
# Log-probabilities take up to 6 KB for each token of a reply.
MAX_MEGABYTES_WITH_PROBABILITIES = 200
# Of a response that holds no answer, this much is kept to show what went wrong.
MAX_KEPT_CHARACTERS = 100_000
TRIES_TO_CONNECT = 3
# A server that has answered before is given one more.
TIMEOUTS_IN_A_ROW = 3

Unpack = Callable[[Any], Reply]


class _Silence:
    """The timeouts since the server last answered. Calls that waited side by side count once."""

    def __init__(self) -> None:
        self._timeouts, self._counted_at = 0, float("-inf")
        self._requests: set[bytes] = set()
        self._lock = threading.Lock()

    def end(self) -> None:
        with self._lock:
            self._timeouts, self._counted_at = 0, time.monotonic()
            self._requests.clear()

    def note(self, request: bytes, sent: float) -> tuple[int, int]:
        """How many timeouts there have been in a row, and for how many different requests."""
        with self._lock:
            if sent > self._counted_at:
                self._timeouts, self._counted_at = self._timeouts + 1, time.monotonic()
            self._requests.add(request)
            return self._timeouts, len(self._requests)


class Transport:
    """Each thread has its own client: one shared pool spends its time scanning connections."""

    def __init__(
        self,
        url: str,
        headers: dict[str, str],
        credentials: Credentials,
        settings: JudgeSettings,
        budget: Budget,
        workers: int,
    ) -> None:
        self._headers, self._credentials = headers, credentials
        self._settings, self._budget = settings, budget
        self._connections: dict[int, Connection] = {}
        self._throttle, self._silence = Throttle(workers), _Silence()
        self._stopped = threading.Event()
        self._stop_reason = "The run was interrupted."
        self._has_answered = False
        is_large = any(each.probabilities for each in (settings, *settings.criteria.values()))
        self._megabytes = MAX_MEGABYTES_WITH_PROBABILITIES if is_large else MAX_MEGABYTES
        try:
            self._url, self._tls = httpx.URL(url), trusted_certificates()
            self._connection()
        except (httpx.InvalidURL, ImportError, OSError, ValueError) as error:
            raise RunStoppedError(
                f"{settings.model}: no connection can be set up ({type(error).__name__}). Check "
                "base_url, and SSL_CERT_FILE and the proxy variables in the environment."
            ) from None

    def close(self) -> None:
        self._stopped.set()
        for connection in list(self._connections.values()):
            connection.close()

    def get(self, url: str) -> Any:
        """A JSON document that is nice to have, or None."""
        try:
            return _parsed(self._connection().send(url, None, min(10, self._settings.timeout))[1])
        except (httpx.HTTPError, TooLargeError):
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
                problem = self._hidden(outcome.problem)
                if outcome.action == "stop":
                    self._stop_reason = f"{self._settings.model}: {problem}"
                    self._stopped.set()
                    raise RunStoppedError(self._stop_reason)
                if outcome.rate_limited:
                    self._throttle.slow_down(sent)
                if outcome.action == "skip" or attempt >= self._settings.retries:
                    return Reply(text=raw and self._hidden(raw), problem=problem)
                wait = backoff(attempt) if outcome.wait is None else outcome.wait
                if outcome.rate_limited:
                    # The slot is kept meanwhile, so that others do not rush into the same limit.
                    self._stopped.wait(wait)
                    continue
            self._stopped.wait(wait)

    def _attempt(
        self, body: bytes, unpack: Unpack, attempt: int
    ) -> tuple[Reply | Failure, str | None]:
        sent = time.monotonic()
        try:
            response, raw = self._connection().send(self._url, body, self._settings.timeout)
        except TooLargeError:
            problem = f"failed: the response is over the limit of {self._megabytes} MB"
            return Failure("skip", problem), None
        except httpx.HTTPError as error:
            failure = self._unreachable(error, attempt) or self._silent(error, body, sent)
            return failure or Failure("retry", f"failed: {_cause(error)}"), None
        self._has_answered = True
        self._silence.end()
        raw = self._credentials.redact(raw)
        return self._interpret(response, raw, unpack), raw

    def _unreachable(self, error: httpx.HTTPError, attempt: int) -> Failure | None:
        if not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError):
            return None
        if is_untrusted(error):
            return Failure(
                "stop",
                f"The certificate of {self._server} is not trusted ({error}). If your company "
                "issued it, add its authority to the system's trust store, or name that file in "
                "SSL_CERT_FILE. While SSL_CERT_FILE or SSL_CERT_DIR is set, it alone counts.",
            )
        if self._has_answered or attempt < min(TRIES_TO_CONNECT - 1, self._settings.retries):
            return None
        return Failure(
            "stop", f"Cannot connect to {self._server} ({_cause(error)}). {self._advice}"
        )

    def _silent(self, error: httpx.HTTPError, body: bytes, sent: float) -> Failure | None:
        if not isinstance(error, httpx.TimeoutException):
            return None
        timeouts, requests = self._silence.note(body, sent)
        if timeouts < TIMEOUTS_IN_A_ROW + self._has_answered:
            return None
        if requests == 1:  # The fault may lie with this one case.
            return Failure("skip", f"failed: {_cause(error)}")
        return Failure(
            "stop",
            f"No answer from {self._server} after {timeouts} timeouts in a row. {self._advice} "
            f"If it is only slow, raise timeout (now {self._settings.timeout:g} s) in the judge "
            "file. Finished calls are cached.",
        )

    @property
    def _server(self) -> str:
        return self._url.netloc.decode()

    @property
    def _advice(self) -> str:
        proxy = f" A proxy is set. {PROXY_ADVICE}" if may_use_proxy(self._url) else ""
        return f"Check that the server is running, and base_url.{proxy}"

    def _hidden(self, text: str) -> str:
        return storable(self._credentials.redact(text, short_too=True))

    def _interpret(self, response: httpx.Response, raw: str, unpack: Unpack) -> Reply | Failure:
        body, variables = _parsed(raw), self._credentials.variables
        if not response.is_success:
            error = (body.get("error") if isinstance(body, dict) else None) or body or raw
            return classify(response.status_code, error, response.headers, variables)
        try:
            if error := _error_in_success(body):
                return classify(_status_of(error), error, response.headers, variables)
            reply = unpack(body)
        except (AttributeError, TypeError, LookupError):
            return Failure("retry", "failed: the response is not the JSON that this API sends")
        if reply.text:
            return reply
        # With no text, only the whole response can show what went wrong.
        problem = reply.problem or "empty: the reply holds no answer"
        return reply._replace(text=self._hidden(raw)[:MAX_KEPT_CHARACTERS], problem=problem)

    def _connection(self) -> Connection:
        thread = threading.get_ident()
        if thread not in self._connections:
            max_bytes = self._megabytes * 10**6
            self._connections[thread] = Connection(self._url, self._headers, self._tls, max_bytes)
        return self._connections[thread]


def _cause(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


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
