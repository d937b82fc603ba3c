"""A judge's key and headers: what they take from the environment, and keeping that out of sight."""

import json
import os
import re
from collections.abc import Mapping

from judgekit.errors import RunStoppedError

_VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")
_HEADER_NAME = re.compile(r"[A-Za-z0-9_.-]+")
_SECRET_HEADER = re.compile(
    r"(authorization|auth|key|token|secret|password|cookie)$", re.IGNORECASE
)
# A shorter value, such as "none", would be struck from verdicts by accident.
_SHORTEST_KEY = 8


def header_fault(name: str, value: str) -> str | None:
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


class Credentials:
    """Everything read through here is struck from what a server sends back."""

    def __init__(self, model: str) -> None:
        self._model = model
        self._values: dict[str, str] = {}

    @property
    def variables(self) -> str:
        """The names to check when a server refuses the key."""
        return " and ".join(self._values)

    def read(self, variable: str) -> str:
        value = os.environ.get(variable, "").strip()
        if not _can_be_sent(value):
            raise RunStoppedError(f"{variable} holds a character that no key has. Copy it again.")
        self._values[variable] = value
        return value

    def fill(self, headers: Mapping[str, str]) -> dict[str, str]:
        """The headers, named in lower case, with each ${VARIABLE} replaced by its value."""
        return {
            name.lower(): _VARIABLE.sub(self._required, value).strip()
            for name, value in headers.items()
        }

    def redact(self, text: str, *, short_too: bool = False) -> str:
        for value in sorted(filter(None, self._values.values()), key=len, reverse=True):
            escaped = json.dumps(value)[1:-1]
            for spelling in (value, escaped, escaped.replace("/", "\\/")):
                if len(value) >= _SHORTEST_KEY:
                    text = text.replace(spelling, "[key]")
                elif short_too:
                    text = re.sub(rf"(?<![^\W_]){re.escape(spelling)}(?![^\W_])", "[key]", text)
        return text

    def _required(self, slot: re.Match[str]) -> str:
        if value := self.read(slot[1]):
            return value
        raise RunStoppedError(f"A header of {self._model} needs {slot[1]} set in the environment.")


def _can_be_sent(value: str) -> bool:
    return value.isascii() and value.isprintable()
