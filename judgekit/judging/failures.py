"""What a failed request calls for: another try, giving up on the case, or stopping the run.

An error is classed by its status and its code. Some servers give no code, so their words are read
too, but never words that the prompt holds: those may be an echo of the case.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, Literal, NamedTuple

from judgekit.files import now

PROXY_ADVICE = "Behind a proxy, check HTTPS_PROXY, HTTP_PROXY and NO_PROXY."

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


class Failure(NamedTuple):
    """Only `said` is in the server's words, and so can hold a case's text."""

    action: Literal["retry", "skip", "stop"]
    problem: str
    said: str = ""
    wait: float | None = None
    rate_limited: bool = False
    remedy: str = ""


class ServerError:
    """An error response to a prompt. `error` is its error object, or else its whole body."""

    def __init__(self, status: int, error: Any, headers: Mapping[str, str], prompt: str) -> None:
        self._status, self._headers = status, headers
        self._fields = error if isinstance(error, dict) else {"message": error}
        self._said = " ".join(str(self._fields.get("message") or error or "").split())[:400]
        self._prompt = " ".join(prompt.split()).lower()

    def failure(self, key_advice: str, *, has_succeeded: bool) -> Failure:
        """Once a call `has_succeeded`, the settings are sound, so a bad request is the case's."""
        status, http = self._status, f"HTTP {self._status}"
        if cause := self._fault_of_the_case():
            return Failure("skip", f"{cause}: {http}", self._said)
        if status == 402 or self._has_code(_QUOTA_CODE):
            return self._stop("The quota is spent", "Add credit or raise the limit.")
        if not (status in (400, 422) and has_succeeded) and (stop := self._lasting(key_advice)):
            return stop
        retry = status in (408, 409, 429) or status >= 500
        if {"true": True, "false": False}.get(self._headers.get("x-should-retry", ""), retry):
            return Failure(
                "retry", f"failed: {http}", self._said, self._wait(), status in (429, 529)
            )
        return Failure("skip", f"{'failed' if status >= 500 else 'rejected'}: {http}", self._said)

    def _fault_of_the_case(self) -> str | None:
        is_flagged = "flagged_input" in self._table("metadata")  # OpenRouter's moderation
        if is_flagged or self._has_code(_REFUSED_CODE):
            return "refused"
        if self._status == 413 or self._has_code(_TOO_LONG_CODE):
            return "too long"
        if self._status in (400, 422) and self._says(_TOO_LONG):
            return "too long"
        return "refused" if self._status in (400, 403) and self._says(_MODERATED) else None

    def _lasting(self, key_advice: str) -> Failure | None:
        """A failure that every other call would meet too."""
        status, setting = self._status, self._refused_setting()
        if self._says(_QUOTA):
            return self._stop("The quota is spent", "Add credit or raise the limit.")
        if _DAILY_QUOTA.search(str(self._fields.get("details"))):
            return self._stop("The daily quota is spent", "Raise it, or go on tomorrow.")
        if status == 407:
            return self._stop("The proxy wants a password", PROXY_ADVICE)
        # OpenAI refuses these with a 403, which would otherwise be blamed on the key.
        if status in (400, 403, 422, 501) and re.search("log.?prob", setting or ""):
            return self._stop(
                "Log-probabilities were refused",
                "Remove probabilities from the judge file: the judge works without. If the server "
                "only wants fewer, add extra = { top_logprobs = 5 }.",
            )
        if status in (401, 403) or (status == 400 and self._says("api.key")):
            return self._stop("The key was refused", key_advice)
        if status == 404 and self._says("requested parameters"):  # OpenRouter
            remedy = "Remove temperature or probabilities, or set structured = false in the file."
            return self._stop("A setting was refused", remedy)
        is_unknown = status == 400 and (setting == "model" or self._says(_UNKNOWN_MODEL))
        if (
            status in (404, 405)
            or 300 <= status < 400
            or (is_unknown and setting in (None, "model"))
        ):
            return self._stop("No such model or address", "Check model and base_url.")
        if status in (400, 422) and (setting or self._says(_UNKNOWN_FIELD)):
            return self._stop("A setting was refused", _remedy(setting))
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

    def _stop(self, problem: str, remedy: str) -> Failure:
        return Failure("stop", f"{problem} (HTTP {self._status}).", self._said, remedy=remedy)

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
