"""One thread's connection to a server: its proxy, its certificates and its limits."""

import ipaddress
import math
import os
import socket
import ssl
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.request import getproxies

import certifi
import httpx
import truststore

SECONDS_TO_CONNECT = 10
SECONDS_BETWEEN_CHECKS = 0.2


class TooLargeError(Exception):
    """The response is over the limit."""


class Connection:
    def __init__(
        self, url: httpx.URL, headers: Mapping[str, str], tls: ssl.SSLContext, max_bytes: int
    ) -> None:
        if url.scheme == "https" and isinstance(tls, truststore.SSLContext):
            tls = trusted_certificates()  # Shared, it would allow only one handshake at a time.
        # A proxy cannot reach this machine's own servers, and has no business with their prompts.
        self._client = httpx.Client(headers=headers, verify=tls, trust_env=not _is_loopback(url))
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


def may_use_proxy(url: httpx.URL) -> bool:
    return not _is_loopback(url) and bool(getproxies().keys() & {url.scheme, "all"})


def _is_loopback(url: httpx.URL) -> bool:
    try:
        address = ipaddress.ip_address(url.host)
    except ValueError:
        return f".{url.host}".rstrip(".").endswith(".localhost")
    return address.is_loopback or address.is_unspecified
