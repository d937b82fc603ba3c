"""A scripted model server on a loopback port, in the OpenAI, Anthropic and Ollama styles.

with serve(lambda body: "pass" if "Paris" in prompt_of(body) else "fail") as server:
    jk.Judge.create("openai/mock-2026-01-01", base_url=server.url).run(rubric, cases)
"""

import json
import math
import socket
import struct
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from email.message import Message
from enum import Enum
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

INPUT_TOKENS, OUTPUT_TOKENS = 200, 40


@dataclass
class Response:
    """Sent as it is. A body that is not text is sent as JSON."""

    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)


class Tokens(list):
    """A reply in tokens, with log-probabilities for a request that asks for them.

    Each is its text or bytes, or a dict from alternatives to probabilities, the chosen one first.
    """

    thinking = 0  # So many tokens at the start are left out of the message, as Ollama does.

    def completion(self, path, body):
        def entry(token, probability):
            spelling = token if isinstance(token, bytes) else token.encode()
            shown = spelling.decode(errors="replace")
            return {"token": shown, "bytes": list(spelling), "logprob": math.log(probability)}

        tables = [each if isinstance(each, dict) else {each: 1} for each in self]
        listed = [[entry(*each) for each in table.items()] for table in tables]
        entries = [each[0] | {"top_logprobs": each} for each in listed]
        text = b"".join(bytes(each["bytes"]) for each in entries[self.thinking :]).decode()
        response = _completion(path, text, body["model"])
        if body.get("logprobs") and "choices" in response:
            response["choices"][0]["logprobs"] = {"content": entries}
        elif body.get("logprobs"):
            response["logprobs"] = entries
        return Response(response)


class Fault(Enum):
    RESET = "resets the connection"
    HANG = "says nothing until the server stops"
    CUT = "closes the connection halfway through the body"
    DRIP = "sends its body a byte at a time, without end"
    DRIP_HEADERS = "sends its headers a byte at a time, without end"


class Received(NamedTuple):
    path: str
    headers: Message
    time: float


def error(status, message="Something went wrong", headers=None, **fields):
    return Response({"error": {"message": message, **fields}}, status, headers or {})


def prompt_of(body):
    return body["messages"][-1]["content"]


def in_turn(*replies):
    """A script that gives these replies in order, and then the last one for ever."""
    remaining = iter(replies)
    return lambda _: next(remaining, replies[-1])


@contextmanager
def serve(reply, tls=None):
    """`reply` is the assistant's text, Tokens, a Response or a Fault, or a function that gives one.

    With `tls`, an SSL context, the server speaks HTTPS.
    """
    with Server(reply, tls) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.stopping.set()
            server.shutdown()


class Server(ThreadingHTTPServer):
    """`url` is a base URL for every style. `reply`, `model` and `tags` can be set at any time."""

    request_queue_size = 256

    def __init__(self, reply, tls):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.origin = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.url = f"{self.origin}/v1"
        self.reply = reply
        self.model = None  # The reported model; None echoes the requested one.
        self.tags = {"models": []}  # What Ollama's GET /api/tags returns.
        self.requests = []  # The body of each POST, in order of arrival.
        self.received = []  # Its path, headers and time.
        self.stopping, self.lock = threading.Event(), threading.Lock()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(OSError):  # Clients time out, and tests kill them.
            super().handle()

    def do_GET(self):
        self._send(Response(self.server.tags) if self.path == "/api/tags" else error(404))

    def do_CONNECT(self):
        """As a proxy it answers plain requests itself, and opens no tunnel."""
        self._send(error(407))

    def do_POST(self):
        server, length = self.server, int(self.headers["Content-Length"])
        if len(content := self.rfile.read(length)) < length:
            raise ConnectionAbortedError
        body = json.loads(content)
        with server.lock:
            server.requests.append(body)
            server.received.append(Received(self.path, self.headers, time.monotonic()))
        reply = server.reply(body) if callable(server.reply) else server.reply
        if isinstance(reply, Tokens):
            reply = reply.completion(self.path, body)
        if isinstance(reply, str):
            reply = Response(_completion(self.path, reply, server.model or body["model"]))
        (self._fail if isinstance(reply, Fault) else self._send)(reply)

    def _send(self, response):
        body = response.body
        content = (body if isinstance(body, str) else json.dumps(body)).encode()
        self._start(response.status, {"Content-Length": len(content), **response.headers})
        self.wfile.write(content)

    def _start(self, status, headers):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def _fail(self, fault):
        self.close_connection = True
        if fault is Fault.RESET:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
        elif fault is Fault.HANG:
            self.server.stopping.wait()
        elif fault is Fault.DRIP_HEADERS:
            self.wfile.write(b"HTTP/1.1 200 OK\r\nX-Slow: ")
            while not self.server.stopping.wait(0.02):
                self.wfile.write(b"z")
        else:
            self._start(200, {"Content-Length": 100_000})
            self.wfile.write(b'{"choices": [{"message": {"content": "pass"')
            while fault is Fault.DRIP and not self.server.stopping.wait(0.02):
                self.wfile.write(b" ")


def _completion(path, text, model):
    message = {"role": "assistant", "content": text}
    if path.endswith("/messages"):
        return {
            "model": model,
            "content": [{"type": "text", "text": text}],
            "stop_reason": "end_turn",
            "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS},
        }
    if path.endswith("/api/chat"):
        counts = {"prompt_eval_count": INPUT_TOKENS, "eval_count": OUTPUT_TOKENS}
        return {"model": model, "message": message, "done": True, "done_reason": "stop", **counts}
    return {
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS},
    }
