"""What a failed request calls for: another try, giving up on the case, or stopping the run."""

import random
import re
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, Literal, NamedTuple

from judgekit.files import now

MAX_WAIT_SECONDS = 120
PROXY_ADVICE = "Check HTTPS_PROXY, HTTP_PROXY and NO_PROXY in the environment."

_QUOTA = re.compile(
    r"insufficient_quota|credit.balance|usage.limit|spend.limit|billing_error", re.IGNORECASE
)
_TOO_LONG = re.compile(
    r"context.(length|window|size|limit)|(prompt|input|string) (is )?too long|too many tokens"
    r"|token count|maximum model length",
    re.IGNORECASE,
)
_MODERATED = re.compile(r"content_filter|content.management|moderation|flagged", re.IGNORECASE)
_BAD_KEY = re.compile(r"api.key", re.IGNORECASE)
_LOGPROBS = re.compile(r"log.?prob", re.IGNORECASE)
_SETTING = re.compile(
    r"temperature|top_[pk]|max_(?:completion_)?tokens|response_format|output_config"
)
_ANY_SETTING = re.compile(
    r"schema|param(?:eter)?\b|unknown (?:name|field)|\bmodel\b|anthropic-version", re.IGNORECASE
)
_OTHER_LIMIT = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
# Gemini says these in the details of a 429, which has no Retry-After.
_DAILY_QUOTA = re.compile(r"quotaId\W+[\w-]{0,99}PerDay")
_RETRY_DELAY = re.compile(r"retryDelay\W+(\d{1,9}(?:\.\d+)?)s")


class Failure(NamedTuple):
    action: Literal["retry", "skip", "stop"]
    problem: str
    wait: float | None = None
    rate_limited: bool = False


def classify(status: int, error: Any, headers: Mapping[str, str], key_env: str) -> Failure:
    """`error` is the response's error object, or else its whole body."""
    fields = error if isinstance(error, dict) else {"message": error}
    message = " ".join(str(fields.get("message") or error or "").split())[:400]
    said = f"HTTP {status}: {message}" if message else f"HTTP {status}"
    details = (fields.get(name) or "" for name in ("type", "code", "details", "metadata"))
    clues = " ".join(map(str, (*details, message)))

    if status == 402 or _QUOTA.search(clues):
        return Failure("stop", f"The quota is spent ({said}). Add credit or raise the limit.")
    if _DAILY_QUOTA.search(clues):
        return Failure("stop", f"The daily quota is spent ({said}). Raise it, or go on tomorrow.")
    if status == 407:
        return Failure("stop", f"The proxy wants a password ({said}). {PROXY_ADVICE}")
    if status == 413 or (status in (400, 422) and _TOO_LONG.search(clues)):
        return Failure("skip", f"too long: {said}")
    if status in (400, 403) and _MODERATED.search(clues):
        return Failure("skip", f"refused: {said}")
    # OpenAI refuses these with a 403, which would otherwise be blamed on the key.
    if status in (400, 403, 422, 501) and _LOGPROBS.search(f"{fields.get('param')} {clues}"):
        remedy = (
            "Remove probabilities from the judge file: the judge works without. If the server "
            "only wants fewer, add extra = { top_logprobs = 5 }."
        )
        return Failure("stop", f"Log-probabilities were refused ({said}). {remedy}")
    if status in (401, 403) or (status == 400 and _BAD_KEY.search(clues)):
        return Failure("stop", f"The key was refused ({said}). Check {key_env}.")
    if status == 404 and "requested parameters" in clues:  # OpenRouter
        remedy = "Remove temperature or probabilities, or set structured = false in the file."
        return Failure("stop", f"A setting was refused ({said}). {remedy}")
    if status in (404, 405) or 300 <= status < 400:
        return Failure("stop", f"No such model or address ({said}). Check model and base_url.")
    about_a_setting = status == 400 or (status == 422 and _SETTING.search(clues))
    if about_a_setting and (named := _refused_setting(fields.get("param"), clues)):
        return Failure("stop", f"A setting was refused ({said}). {_remedy(named, clues)}")

    retry = status in (408, 409, 429) or status >= 500
    retry = {"true": True, "false": False}.get(headers.get("x-should-retry", ""), retry)
    wait = _asked_wait(headers, clues)
    if retry and wait is not None and wait > MAX_WAIT_SECONDS:
        return Failure("stop", f"The provider asks to wait {wait:.0f} s ({said}). Try again later.")
    if retry:
        return Failure("retry", f"failed: {said}", wait, rate_limited=status in (429, 529))
    return Failure("skip", f"{'failed' if status >= 500 else 'rejected'}: {said}")


def backoff(attempt: int) -> float:
    return min(0.5 * 2.0**attempt, 30) * random.uniform(0.75, 1)


def _refused_setting(parameter: object, clues: str) -> str | None:
    if parameter:
        # A complaint about the messages concerns one case, not the judge.
        return None if str(parameter).startswith(("messages", "prompt")) else f"{parameter!s:.80}"
    named = _SETTING.search(clues.lower()) or _ANY_SETTING.search(clues)
    return named[0] if named else None


def _remedy(named: str, clues: str) -> str:
    if other := _OTHER_LIMIT.get(named):
        return (
            "Change or remove max_tokens in the judge file. If the server knows the limit by its "
            f"other name, put extra = {{ {other} = 1000 }} in its place."
        )
    if re.search(r"response_format|output_config|schema", f"{named} {clues}"):
        return "Set structured = false in the judge file."
    return f"Change or remove {named} in the judge file."


def _asked_wait(headers: Mapping[str, str], clues: str) -> float | None:
    with suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError, TypeError, OverflowError):
        return max(0, (parsedate_to_datetime(headers["retry-after"]) - now()).total_seconds())
    delay = _RETRY_DELAY.search(clues)
    return float(delay[1]) if delay else None
