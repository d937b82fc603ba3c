"""HTTP requests with retries, timeouts and back-pressure. Only this module imports httpx."""

import json
import math
import os
import random
import re
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from typing import TYPE_CHECKING, Any

import certifi
import httpx
import truststore

from judgekit.errors import RunStoppedError
from judgekit.judging.backend import Budget, Reply, stopped
from judgekit.judging.failures import PROXY_ADVICE, Failure, ServerError
from judgekit.judging.providers import is_loopback
from judgekit.judging.runs import storable
from judgekit.judging.settings import JudgeSettings

if TYPE_CHECKING:
    from judgekit.judging.chat import Credentials


MAX_MEGABYTES = 4
# Log-probabilities take up to 6 KB for each token of a reply.
MAX_MEGABYTES_WITH_PROBABILITIES = 200
# Of a response that holds no answer, this much is kept to show what went wrong.
MAX_KEPT_CHARACTERS = 100_000
TRIES_TO_CONNECT = 3
# A server that has answered before is given one more.
TIMEOUTS_IN_A_ROW = 3
# Told to wait longer than this, a run stops.
MAX_WAIT_SECONDS = 120
MAX_FLEX_WAIT_SECONDS = 900
SECONDS_TO_CONNECT = 10
SECONDS_BETWEEN_CHECKS = 0.2
GROWTH_PER_REPLY = 0.25

_CHECK_THE_WAY = f"Check that the server is running, and base_url. {PROXY_ADVICE}"

Unpack = Callable[[Any], Reply]


class Transport:
    """Posts requests to one address. A shared pool is slow, so each thread has its own client."""

    def __init__(
        self,
        url: str,
        settings: JudgeSettings,
        credentials: "Credentials",
        budget: Budget,
        workers: int,
    ) -> None:
        self._settings, self._credentials, self._budget = settings, credentials, budget
        self._connections: dict[int, Connection] = {}
        self._throttle = Throttle(workers)
        # The requests that timed out since the last answer, and when one was last counted.
        self._timed_out: list[bytes] = []
        self._counted_at = -math.inf
        self._stopped = threading.Event()
        self._stop = RunStoppedError("The run was interrupted.")
        self._has_answered = self._has_succeeded = False
        self._longest_wait = (
            MAX_FLEX_WAIT_SECONDS if settings.service_tier == "flex" else MAX_WAIT_SECONDS
        )
        is_large = any(each.probabilities for each in (settings, *settings.criteria.values()))
        self._megabytes = MAX_MEGABYTES_WITH_PROBABILITIES if is_large else MAX_MEGABYTES
        try:
            self._url, self._tls = httpx.URL(url), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            if self._url.scheme == "https":  # Loading the certificates takes a while.
                self._tls = trusted_certificates()
            self._connection()
        except (httpx.InvalidURL, ImportError, OSError, ValueError) as error:
            raise stopped(
                f"{settings.model}: no connection can be set up ({type(error).__name__}).",
                "Check base_url, and SSL_CERT_FILE and the proxy variables in the environment.",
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

    def post(self, body: bytes, prompt: str, unpack: Unpack) -> Reply:
        """Ask until there is a reply or a reason to give up."""
        attempts = count()
        while True:
            with self._throttle.slot():
                if self._stopped.is_set():
                    raise self._stop
                self._budget.spend()
                attempt, sent = next(attempts), time.monotonic()
                outcome, raw = self._attempt(body, prompt, unpack, attempt)
                if isinstance(outcome, Reply):
                    self._has_succeeded = True
                    self._throttle.speed_up()
                    return outcome._replace(seconds=time.monotonic() - sent)
                if outcome.action == "stop":
                    raise self._stop_all(outcome)
                wait = backoff(attempt) if outcome.wait is None else outcome.wait
                if wait > self._longest_wait:
                    problem = f"The provider asks to wait {wait:.0f} s."
                    raise self._stop_all(
                        Failure("stop", problem, outcome.said, remedy="Try later.")
                    )
                if outcome.rate_limited:
                    self._throttle.slow_down(sent)
                if outcome.action == "skip" or attempt >= self._settings.retries:
                    problem = ": ".join(filter(None, (outcome.problem, outcome.said)))
                    return Reply(text=raw and self._hidden(raw), problem=self._hidden(problem))
                if outcome.rate_limited:
                    # The slot is kept meanwhile, so that others do not rush into the same limit.
                    self._stopped.wait(wait)
                    continue
            self._stopped.wait(wait)

    def _stop_all(self, failure: Failure) -> RunStoppedError:
        """Wake the calls that are waiting, and give the error that ends them all."""
        problem = f"{self._settings.model}: {self._hidden(failure.problem)}"
        note = failure.said and f"The server said: {self._hidden(failure.said)}"
        self._stop = stopped(problem, failure.remedy, note=note)
        self._stopped.set()
        return self._stop

    def _attempt(
        self, body: bytes, prompt: str, unpack: Unpack, attempt: int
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
        self._timed_out, self._counted_at = [], time.monotonic()
        raw = self._credentials.redact(raw)
        return self._interpret(response, raw, prompt, unpack), raw

    def _unreachable(self, error: httpx.HTTPError, attempt: int) -> Failure | None:
        if not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError):
            return None
        if is_untrusted(error):
            return Failure(
                "stop",
                f"The certificate of {self._url.netloc.decode()} is not trusted ({error}).",
                remedy="If your company issued it, add its authority to the system's trust store, "
                "or name that file in SSL_CERT_FILE. While SSL_CERT_FILE or SSL_CERT_DIR is set, "
                "it alone counts.",
            )
        if self._has_answered or attempt < min(TRIES_TO_CONNECT - 1, self._settings.retries):
            return None
        return Failure(
            "stop",
            f"Cannot connect to {self._url.netloc.decode()} ({_cause(error)}).",
            remedy=_CHECK_THE_WAY,
        )

    def _silent(self, error: httpx.HTTPError, body: bytes, sent: float) -> Failure | None:
        if not isinstance(error, httpx.TimeoutException):
            return None
        if sent > self._counted_at:  # Calls that waited side by side count once.
            self._timed_out, self._counted_at = [*self._timed_out, body], time.monotonic()
        if (timeouts := len(self._timed_out)) < TIMEOUTS_IN_A_ROW + self._has_answered:
            return None
        if set(self._timed_out) == {body}:  # The fault may lie with this one case.
            return Failure("skip", f"failed: {_cause(error)}")
        return Failure(
            "stop",
            f"No answer from {self._url.netloc.decode()} after {timeouts} timeouts in a row.",
            remedy=f"{_CHECK_THE_WAY} If it is only slow, raise timeout (now "
            f"{self._settings.timeout:g} s) in the judge file. Finished calls are cached.",
        )

    def _hidden(self, text: str) -> str:
        return storable(self._credentials.redact(text, short_too=True))

    def _interpret(
        self, response: httpx.Response, raw: str, prompt: str, unpack: Unpack
    ) -> Reply | Failure:
        def failure(status: int, error: Any) -> Failure:
            found = ServerError(status, error, response.headers, prompt)
            return found.failure(self._credentials.advice, has_succeeded=self._has_succeeded)

        body = _parsed(raw)
        if not response.is_success:
            error = (body.get("error") if isinstance(body, dict) else None) or body or raw
            return failure(response.status_code, error)
        try:
            if error := _error_in_success(body):
                return failure(_status_of(error), error)
            reply = unpack(body)
        except (AttributeError, TypeError, LookupError):
            return Failure("retry", "failed: the response is not the JSON that this API sends")
        if reply.text:
            return reply
        # With no text, only the whole response can show what went wrong.
        problem = reply.problem or "empty: the reply holds no answer"
        return reply._replace(text=self._hidden(raw)[:MAX_KEPT_CHARACTERS], problem=problem)

    def _connection(self) -> "Connection":
        thread = threading.get_ident()
        if thread not in self._connections:
            headers, max_bytes = self._credentials.headers, self._megabytes * 10**6
            self._connections[thread] = Connection(self._url, headers, self._tls, max_bytes)
        return self._connections[thread]


def backoff(attempt: int) -> float:
    """Seconds to wait before the next attempt: doubling, with jitter."""
    return min(0.5 * 2.0**attempt, 30) * random.uniform(0.75, 1)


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


class Throttle:
    """One call until the first is answered, so a bad setting costs one. Half after a rate limit."""

    def __init__(self, most: int) -> None:
        self._most, self._limit, self._in_flight = most, 1.0, 0
        self._untested, self._last_cut = True, float("-inf")
        self._changed = threading.Condition()

    @contextmanager
    def slot(self) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: self._in_flight < int(self._limit))
            self._in_flight += 1
        try:
            yield
        finally:
            with self._changed:
                self._in_flight -= 1
                self._changed.notify(max(0, int(self._limit) - self._in_flight))

    def speed_up(self) -> None:
        with self._changed:
            wanted = self._most if self._untested else self._limit + GROWTH_PER_REPLY
            self._limit, self._untested = min(wanted, self._most), False

    def slow_down(self, sent: float) -> None:
        """Calls sent before the last cut belong to one burst of refusals, which counts once."""
        with self._changed:
            if sent > self._last_cut:
                self._limit, self._last_cut = max(1, self._limit / 2), time.monotonic()
            self._untested = False


class TooLargeError(Exception):
    """The response is over the limit."""


class Connection:
    """One thread's connection to a server, with its proxy, certificates and limits."""

    def __init__(
        self, url: httpx.URL, headers: Mapping[str, str], tls: ssl.SSLContext, max_bytes: int
    ) -> None:
        if isinstance(tls, truststore.SSLContext):
            tls = trusted_certificates()  # Shared, it would allow only one handshake at a time.
        # A proxy cannot reach this machine's own servers, and has no business with their prompts.
        self._client = httpx.Client(
            headers=headers, verify=tls, trust_env=not is_loopback(url.host)
        )
        self._max_bytes = max_bytes
        self._socket: socket.socket | None = None
        self._deadline, self._closed = math.inf, threading.Event()
        threading.Thread(target=self._hang_up_when_late, daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        self._client.close()

    def send(
        self, url: httpx.URL | str, body: bytes | None, seconds: float
    ) -> tuple[httpx.Response, str]:
        """Post a body, or get the URL if there is none. `seconds` covers the whole exchange."""
        self._deadline = deadline = time.monotonic() + seconds
        try:
            exchange = self._exchange(url, body, seconds)
        except httpx.HTTPError as error:
            if isinstance(error, httpx.TimeoutException) or time.monotonic() < deadline:
                raise
        else:
            if time.monotonic() < deadline:
                return exchange
        finally:
            self._deadline = math.inf
        raise httpx.ReadTimeout("timed out")

    def _exchange(
        self, url: httpx.URL | str, body: bytes | None, seconds: float
    ) -> tuple[httpx.Response, str]:
        content = bytearray()
        with self._client.stream(
            "POST" if body else "GET",
            url,
            content=body,
            timeout=httpx.Timeout(seconds, connect=min(SECONDS_TO_CONNECT, seconds)),
            extensions={"trace": self._note_socket},
        ) as response:
            for chunk in response.iter_bytes():
                content += chunk
                if len(content) > self._max_bytes:
                    raise TooLargeError
        return response, content.decode("utf-8-sig", errors="replace")

    def _note_socket(self, event: str, details: dict[str, Any]) -> None:
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            self._socket = details["return_value"].get_extra_info("socket")

    def _hang_up_when_late(self) -> None:
        """httpx times each read, so a server that drips bytes would never time out."""
        while not self._closed.wait(SECONDS_BETWEEN_CHECKS):
            if self._socket and time.monotonic() > self._deadline:
                # Unlike closing, this wakes the reader. The base method leaves its TLS state alone.
                with suppress(OSError):
                    socket.socket.shutdown(self._socket, socket.SHUT_RDWR)


def trusted_certificates() -> ssl.SSLContext:
    """Those that the environment names, or else the system's and the usual public ones."""
    if os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR"):
        return httpx.create_ssl_context()
    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(certifi.where())  # A slim container has none of its own.
    return context


def is_untrusted(error: BaseException | None) -> bool:
    """Whether a connection failed over the server's certificate."""
    while error and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return error is not None
