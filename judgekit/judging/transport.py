"""HTTP requests: keys, retries, timeouts and back-pressure. Only this module imports httpx.

A failed request calls for another try, for giving up on the case, or for stopping the run.
"""

import ipaddress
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
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import certifi
import httpx
import truststore

from judgekit.errors import RunStoppedError
from judgekit.files import encodable, now
from judgekit.judging.backend import Budget, Reply, stopped
from judgekit.judging.chat import Chat
from judgekit.judging.model_names import EMBEDDED_MODEL
from judgekit.judging.settings import VARIABLE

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
# A shorter value, such as "none", would be struck from verdicts by accident.
SHORTEST_KEY = 8

_PROXY_ADVICE = "Behind a proxy, check HTTPS_PROXY, HTTP_PROXY and NO_PROXY."
_CHECK_THE_WAY = f"Check that the server is running, and base_url. {_PROXY_ADVICE}"
_NO_PLAIN_HTTP = "No key goes over plain HTTP to another machine."
_ENCRYPT = "Use an https:// address, or reach the server on localhost through an SSH tunnel."


class Failure(NamedTuple):
    """With a `remedy` it stops the run, and else it costs the case or another try."""

    problem: str
    remedy: str = ""
    retry: bool = False
    wait: float | None = None
    rate_limited: bool = False
    # The server's own words, which can hold a case's text.
    said: str = ""


class Transport:
    """Posts a judge's requests. A shared pool is slow, so each call has its own connection."""

    def __init__(self, chat: Chat, budget: Budget) -> None:
        self._settings = settings = chat.settings
        self._credentials, self._budget = Credentials(chat), budget
        self._connections: list[Connection] = []
        self._idle: list[Connection] = []
        self._throttle = Throttle(chat.workers)
        # The requests that timed out since the last answer, and when one was last counted.
        self._timed_out: list[bytes] = []
        self._counted_at = -math.inf
        self._closed = threading.Event()
        self._has_answered = self._has_succeeded = False
        is_flex = settings.service_tier == "flex"
        self._longest_wait = MAX_FLEX_WAIT_SECONDS if is_flex else MAX_WAIT_SECONDS
        is_large = any(each.probabilities for each in (settings, *settings.criteria.values()))
        self._megabytes = MAX_MEGABYTES_WITH_PROBABILITIES if is_large else MAX_MEGABYTES
        try:
            self._url = httpx.URL(chat.url)
            self._idle.append(self._new_connection())
        except (httpx.InvalidURL, ImportError, OSError, ValueError) as error:
            raise stopped(
                f"{settings.model}: no connection can be set up ({type(error).__name__}).",
                "Check base_url, and SSL_CERT_FILE and the proxy variables in the environment.",
            ) from None
        threading.Thread(target=self._hang_up_when_late, daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        for connection in self._connections:
            connection.client.close()

    def get(self, url: str) -> Any:
        """A JSON document that is nice to have, or None."""
        try:
            return _parsed(self._send(url, None, min(10, self._settings.timeout))[1])
        except httpx.HTTPError:
            return None

    def post(self, body: bytes, prompt: str, unpack: Callable[[Any], Reply]) -> Reply:
        """Ask until there is a reply or a reason to give up."""
        for attempt in range(self._settings.retries + 1):
            with self._throttle.slot():
                if self._closed.is_set():
                    raise RunStoppedError("The run was interrupted.")
                self._budget.spend()
                sent, raw = time.monotonic(), None
                try:
                    response, raw = self._send(self._url, body, self._settings.timeout)
                    outcome = self._answered(response, raw, prompt, unpack)
                except httpx.HTTPError as error:
                    outcome = self._unanswered(error, body, attempt, sent)
                if isinstance(outcome, Reply):
                    self._has_succeeded = True
                    self._throttle.speed_up()
                    return outcome._replace(seconds=time.monotonic() - sent)
                failure = outcome
                wait = backoff(attempt) if failure.wait is None else failure.wait
                if wait > self._longest_wait:
                    problem = f"The provider asks to wait {wait:.0f} s."
                    failure = Failure(problem, "Try later.", said=failure.said)
                if failure.remedy:
                    problem = f"{self._settings.model}: {self._hidden(failure.problem)}"
                    note = failure.said and f"The server said: {self._hidden(failure.said)}"
                    raise stopped(problem, failure.remedy, note=note)
                if failure.rate_limited:
                    self._throttle.slow_down(sent)
                if not failure.retry or attempt == self._settings.retries:
                    break
                # The slot is kept meanwhile, so that others do not rush into the same failure.
                self._closed.wait(wait)
        problem = ": ".join(filter(None, (failure.problem, failure.said)))
        return Reply(text=raw and self._hidden(raw), problem=self._hidden(problem))

    def _unanswered(self, error: Exception, body: bytes, attempt: int, sent: float) -> Failure:
        host, cause = self._url.netloc.decode(), f"{type(error).__name__}: {error}"
        if _is_untrusted(error):
            return Failure(
                f"The certificate of {host} is not trusted ({error}).",
                "If your company issued it, add its authority to the system's trust store, or name "
                "that file in SSL_CERT_FILE. While SSL_CERT_FILE or SSL_CERT_DIR is set, it alone "
                "counts.",
            )
        has_tried = attempt >= min(TRIES_TO_CONNECT - 1, self._settings.retries)
        is_shut = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError)
        if is_shut and has_tried and not self._has_answered:
            return Failure(f"Cannot connect to {host} ({cause}).", _CHECK_THE_WAY)
        if not isinstance(error, httpx.TimeoutException):
            return Failure(f"failed: {cause}", retry=not isinstance(error, TooLargeError))
        if sent > self._counted_at:  # Calls that waited side by side count once.
            self._timed_out, self._counted_at = [*self._timed_out, body], time.monotonic()
        is_silent = len(self._timed_out) >= TIMEOUTS_IN_A_ROW + self._has_answered
        if is_silent and set(self._timed_out) != {body}:  # Else this one case may be at fault.
            return Failure(
                f"No answer from {host} after {len(self._timed_out)} timeouts in a row.",
                f"{_CHECK_THE_WAY} If it is only slow, raise timeout (now "
                f"{self._settings.timeout:g} s) in the judge file. Finished calls are cached.",
            )
        return Failure(f"failed: {cause}", retry=not is_silent)

    def _answered(
        self, response: httpx.Response, raw: str, prompt: str, unpack: Callable[[Any], Reply]
    ) -> Reply | Failure:
        self._has_answered = True
        self._timed_out, self._counted_at = [], time.monotonic()
        raw = self._credentials.redact(raw)
        body, status = _parsed(raw), response.status_code
        try:
            if not response.is_success:
                error = (body.get("error") if isinstance(body, dict) else None) or body or raw
            elif error := _error_in_success(body):
                code = str(error.get("code")) if isinstance(error, dict) else ""
                status = int(code) if re.fullmatch("[45][0-9][0-9]", code) else 500
            elif (reply := unpack(body)).text:
                return reply
            else:  # With no text, only the whole response can show what went wrong.
                problem = reply.problem or "empty: the reply holds no answer"
                return reply._replace(text=self._hidden(raw)[:MAX_KEPT_CHARACTERS], problem=problem)
        except (AttributeError, TypeError, LookupError):
            return Failure("failed: the response is not the JSON that this API sends", retry=True)
        found = ServerError(status, error, response.headers, prompt)
        return found.failure(self._credentials.advice, has_succeeded=self._has_succeeded)

    def _hidden(self, text: str) -> str:
        return encodable(self._credentials.redact(text, short_too=True))

    def _send(
        self, url: httpx.URL | str, body: bytes | None, seconds: float
    ) -> tuple[httpx.Response, str]:
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = self._new_connection()
        try:
            return connection.send(url, body, seconds, self._megabytes)
        finally:
            self._idle.append(connection)

    def _new_connection(self) -> "Connection":
        connection = Connection(self._url, self._credentials.headers)
        self._connections.append(connection)
        return connection

    def _hang_up_when_late(self) -> None:
        """httpx times each read, so a server that drips bytes would never time out."""
        while not self._closed.wait(SECONDS_BETWEEN_CHECKS):
            for connection in self._connections:
                connection.hang_up_if_late()


def backoff(attempt: int) -> float:
    """Seconds to wait before the next attempt: doubling, with jitter."""
    return min(0.5 * 2.0**attempt, 30) * random.uniform(0.75, 1)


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


def _is_untrusted(error: BaseException | None) -> bool:
    """Whether a connection failed over the server's certificate."""
    while error and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return error is not None


def _is_loopback(host: str) -> bool:
    """Whether a host is this machine."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return f".{host}".rstrip(".").endswith(".localhost")
    return address.is_loopback or address.is_unspecified


class Credentials:
    """A judge's request headers. What they take from the environment is kept out of sight."""

    def __init__(self, chat: Chat) -> None:
        settings, address = chat.settings, urlsplit(chat.url)
        self._secrets: dict[str, str] = {}
        self.headers = chat.headers | {
            name.lower(): VARIABLE.sub(self._required, value).strip()
            for name, value in settings.headers.items()
        }
        needs_key = settings.api_key_env or chat.is_hosted
        is_exposed = address.scheme == "http" and not _is_loopback(address.hostname or "")
        if is_exposed and (needs_key or self._secrets or address.username):
            raise stopped(f"{settings.model}: {_NO_PLAIN_HTTP}", _ENCRYPT)
        if chat.key_header not in self.headers and not is_exposed:
            variable = settings.api_key_env or chat.provider.key_env
            if key := self._read(variable):
                is_bearer = chat.key_header == "authorization"
                self.headers[chat.key_header] = f"Bearer {key}" if is_bearer else key
            elif needs_key:
                raise stopped(
                    f"{settings.model} needs a key, unlike the embedded judge, {EMBEDDED_MODEL}.",
                    f"Set {variable} in the environment.",
                )
        # What to do when a server refuses the key.
        variables = " and ".join(self._secrets)
        self.advice = f"{_NO_PLAIN_HTTP} {_ENCRYPT}" if is_exposed else f"Check {variables}."

    def redact(self, text: str, *, short_too: bool = False) -> str:
        """Strike the secrets from what a server sent back."""
        for value in sorted(filter(None, self._secrets.values()), key=len, reverse=True):
            escaped = json.dumps(value)[1:-1]
            for spelling in (value, escaped, escaped.replace("/", "\\/")):
                if len(value) >= SHORTEST_KEY:
                    text = text.replace(spelling, "[key]")
                elif short_too:
                    text = re.sub(rf"(?<![^\W_]){re.escape(spelling)}(?![^\W_])", "[key]", text)
        return text

    def _read(self, variable: str) -> str:
        value = os.environ.get(variable, "").strip()
        if not (value.isascii() and value.isprintable()):
            raise stopped(f"{variable} holds a character that no key has.", "Copy it again.")
        self._secrets[variable] = value
        return value

    def _required(self, slot: re.Match[str]) -> str:
        if value := self._read(slot[1]):
            return value
        raise stopped(f"A header of the judge needs {slot[1]}.", "Set it in the environment.")


class Throttle:
    """Limits the calls at once. A rate limit halves their number, and each reply adds a little."""

    def __init__(self, most: int) -> None:
        self._most, self._limit, self._in_flight = most, float(most), 0
        self._last_cut = -math.inf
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
            self._limit = min(self._limit + GROWTH_PER_REPLY, self._most)

    def slow_down(self, sent: float) -> None:
        """Calls sent before the last cut belong to one burst of refusals, which counts once."""
        with self._changed:
            if sent > self._last_cut:
                self._limit, self._last_cut = max(1, self._limit / 2), time.monotonic()


class TooLargeError(httpx.HTTPError):
    """The response is over the limit."""


class Connection:
    """A connection for one call at a time, with its proxy and certificates."""

    def __init__(self, url: httpx.URL, headers: Mapping[str, str]) -> None:
        # Loading the certificates takes a while, and shared they allow one handshake at a time.
        tls = _trusted() if url.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        # A proxy cannot reach this machine's own servers, and has no business with their prompts.
        is_remote = not _is_loopback(url.host)
        self.client = httpx.Client(headers=headers, verify=tls, trust_env=is_remote)
        self._socket: socket.socket | None = None
        self._deadline = math.inf

    def send(
        self, url: httpx.URL | str, body: bytes | None, seconds: float, megabytes: int
    ) -> tuple[httpx.Response, str]:
        """Post a body, or get the URL if there is none. `seconds` covers the whole exchange."""
        self._deadline = deadline = time.monotonic() + seconds
        content = bytearray()
        try:
            with self.client.stream(
                "POST" if body else "GET",
                url,
                content=body,
                timeout=httpx.Timeout(seconds, connect=min(SECONDS_TO_CONNECT, seconds)),
                extensions={"trace": self._note_socket},
            ) as response:
                for chunk in response.iter_bytes():
                    content += chunk
                    if len(content) > megabytes * 10**6:
                        raise TooLargeError(f"the response is over {megabytes} MB")
        except httpx.HTTPError as error:
            if isinstance(error, httpx.TimeoutException) or time.monotonic() < deadline:
                raise
        finally:
            self._deadline = math.inf
        if time.monotonic() >= deadline:  # Hanging up shows as a broken or a short response.
            raise httpx.ReadTimeout("timed out")
        return response, content.decode("utf-8-sig", errors="replace")

    def _note_socket(self, event: str, details: dict[str, Any]) -> None:
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            self._socket = details["return_value"].get_extra_info("socket")

    def hang_up_if_late(self) -> None:
        if self._socket and time.monotonic() > self._deadline:
            # Unlike closing, this wakes the reader. The base method leaves its TLS state alone.
            with suppress(OSError):
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)


def _trusted() -> ssl.SSLContext:
    """The certificates that the environment names, or else the system's and the public ones."""
    if os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR"):
        return httpx.create_ssl_context()
    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(certifi.where())  # A slim container has none of its own.
    return context


_REFUSED_CODE = re.compile(r"invalid_prompt|content_filter|\w+_policy|\w+policy_?violation")
_TOO_LONG_CODE = re.compile(r"context_length_exceeded|string_above_max_length|exceed_context\w*")
_QUOTA_CODE = re.compile(
    r"insufficient_quota|credit_balance_exhausted|billing_\w+|\w*(usage|spend)_limit_\w+"
)

_TOO_LONG = (
    r"context.(?:length|window|size|limit)|(?:prompt|input|string) (?:is )?too long"
    r"|too many tokens|token count|maximum model length"
)
_MODERATED = r"content.filter|content.management|moderation|flagged"
_QUOTA = r"credit.balance|usage.limit|spend.limit"
_QUOTA_IS_SPENT = "The quota is spent", "Add credit or raise the limit."
_SETTING = (
    r"service.tier|\bflex\b|log.?probs?|temperature|top_[pk]|max_(?:completion_)?tokens"
    r"|response_format|output_config|schema|anthropic-version"
)
_UNKNOWN_MODEL = r"(?:invalid|not a valid|unknown|unsupported) model"
_UNKNOWN_FIELD = r"(?:unknown|unsupported|unrecognized) (?:name|field|param|request)|extra inputs"
_OTHER_LIMIT = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
# Gemini says these in the details of a 429, which has no Retry-After.
_DAILY_QUOTA = re.compile(r"quotaId\W+[\w-]{0,99}PerDay")
_RETRY_DELAY = re.compile(r"retryDelay\W+(\d{1,9}(?:\.\d+)?)s")


class ServerError:
    """An error response to a prompt. `error` is its error object, or else its whole body.

    It is classed by its status and its code. Some servers give no code, so their words are read
    too, but never words that the prompt holds: those may be an echo of the case.
    """

    def __init__(self, status: int, error: Any, headers: Mapping[str, str], prompt: str) -> None:
        self._status, self._headers = status, headers
        self._fields = error if isinstance(error, dict) else {"message": error}
        self._said = " ".join(str(self._fields.get("message") or error or "").split())[:400]
        self._prompt = " ".join(prompt.split()).lower()

    def failure(self, key_advice: str, *, has_succeeded: bool) -> Failure:
        """Once a call `has_succeeded`, the settings are sound, so a bad request is the case's."""
        status, said = self._status, self._said
        if cause := self._fault_of_the_case():
            return Failure(f"{cause}: HTTP {status}", said=said)
        stop = None if status in (400, 422) and has_succeeded else self._lasting(key_advice)
        if status == 402 or self._has_code(_QUOTA_CODE):
            stop = _QUOTA_IS_SPENT
        if stop:
            return Failure(f"{stop[0]} (HTTP {status}).", stop[1], said=said)
        retry = status in (408, 409, 429) or status >= 500
        if {"true": True, "false": False}.get(self._headers.get("x-should-retry", ""), retry):
            failure = Failure(f"failed: HTTP {status}", retry=True, said=said)
            return failure._replace(wait=self._wait(), rate_limited=status in (429, 529))
        return Failure(f"{'failed' if status >= 500 else 'rejected'}: HTTP {status}", said=said)

    def _fault_of_the_case(self) -> str | None:
        is_flagged = "flagged_input" in self._table("metadata")  # OpenRouter's moderation
        if is_flagged or self._has_code(_REFUSED_CODE):
            return "refused"
        if self._status == 413 or self._has_code(_TOO_LONG_CODE):
            return "too long"
        if self._status in (400, 422) and self._says(_TOO_LONG):
            return "too long"
        return "refused" if self._status in (400, 403) and self._says(_MODERATED) else None

    def _lasting(self, key_advice: str) -> tuple[str, str] | None:
        """A problem that every other call would meet too, and its remedy."""
        status, setting = self._status, self._refused_setting()
        if self._says(_QUOTA):
            return _QUOTA_IS_SPENT
        if _DAILY_QUOTA.search(str(self._fields.get("details"))):
            return "The daily quota is spent", "Raise it, or go on tomorrow."
        if status == 407:
            return "The proxy wants a password", _PROXY_ADVICE
        # OpenAI refuses these with a 403, which would otherwise be blamed on the key.
        if status in (400, 403, 422, 501) and re.search("log.?prob", setting or ""):
            return "Log-probabilities were refused", (
                "Remove probabilities from the judge file: the judge works without. If the server "
                "only wants fewer, add extra = { top_logprobs = 5 }."
            )
        if status in (401, 403) or (status == 400 and self._says("api.key")):
            return "The key was refused", key_advice
        if status == 404 and self._says("requested parameters"):  # OpenRouter
            remedy = "Remove temperature or probabilities, or set structured = false in the file."
            return "A setting was refused", remedy
        is_the_model = setting == "model" or (not setting and self._says(_UNKNOWN_MODEL))
        if status in (404, 405) or 300 <= status < 400 or (status == 400 and is_the_model):
            return "No such model or address", "Check model and base_url."
        if status in (400, 422) and (setting or self._says(_UNKNOWN_FIELD)):
            return "A setting was refused", _remedy(setting)
        return None

    def _refused_setting(self) -> str | None:
        if not (parameter := self._fields.get("param")):
            return self._says(_SETTING)
        # A complaint about the messages concerns one case, not the judge.
        name = re.split(r"\W", str(parameter))[0][:80]
        return None if name in ("messages", "prompt", "input") else name

    def _has_code(self, pattern: re.Pattern[str]) -> bool:
        codes = self._fields.get("type"), self._fields.get("code")
        inner = self._table("details").get("error_code"), self._table("innererror").get("code")
        return any(pattern.fullmatch(str(code).lower()) for code in (*codes, *inner))

    def _says(self, pattern: str) -> str | None:
        """The first of the server's words that match and are not in the prompt."""
        # OpenRouter passes on what the model's host said.
        words = " ".join(f"{self._said} {self._table('metadata').get('raw', '')}".split())
        found = re.findall(pattern, words.lower())
        return next((each for each in found if each not in self._prompt), None)

    def _table(self, name: str) -> Mapping[str, Any]:
        value = self._fields.get(name)
        return value if isinstance(value, dict) else {}

    def _wait(self) -> float | None:
        """The seconds that the server asks us to wait."""
        headers = self._headers
        with suppress(KeyError, ValueError):
            return max(0, float(headers["retry-after-ms"]) / 1000)
        with suppress(KeyError, ValueError):
            return max(0, float(headers["retry-after"]))
        with suppress(KeyError, ValueError, TypeError, OverflowError):
            return max(0, (parsedate_to_datetime(headers["retry-after"]) - now()).total_seconds())
        delay = _RETRY_DELAY.search(str(self._fields.get("details")))
        return float(delay[1]) if delay else None


def _remedy(setting: str | None) -> str:
    if setting is None:
        return "Remove the one that the server names from the judge file."
    if re.fullmatch("service.tier|flex", setting):
        return "This model does not offer that tier: remove service_tier from the judge file."
    if other := _OTHER_LIMIT.get(setting):
        return (
            "Change or remove max_tokens in the judge file. If the server knows the limit by its "
            f"other name, put extra = {{ {other} = 1000 }} in its place."
        )
    if setting in ("response_format", "output_config", "schema"):
        return "Set structured = false in the judge file."
    return f"Change or remove {setting} in the judge file."
