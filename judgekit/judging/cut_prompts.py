"""Noticing that a server dropped part of a prompt without saying so, from its count of tokens."""

import re
from collections.abc import Iterable

from judgekit.judging.tasks import Question

# No context is this small. Lower counts are placeholders, or leave out what the server had cached.
SMALLEST_CONTEXT = 500
# Whole prompts have about four.
MOST_BYTES_PER_TOKEN = 6

_REMEDY = "Raise the server's context size; for Ollama, use the ollama provider"
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # Japanese and Chinese
# Each of these takes a token or more, however well the text compresses.
_WORD = re.compile(rf"[{_UNSPACED}]{{1,3}}|\w[^\s{_UNSPACED}]{{0,11}}")


def cut_problem(question: Question, tokens_read: int | None) -> str | None:
    """A problem if the server read fewer tokens than the prompt has words."""
    if tokens_read is None or tokens_read < SMALLEST_CONTEXT:
        return None
    prompt = question.prompt
    if len(prompt.encode()) <= MOST_BYTES_PER_TOKEN * tokens_read:
        return None
    if tokens_read >= 0.9 * len(_WORD.findall(prompt)):
        return None
    return f"too long: the server cut the prompt to {tokens_read:,} tokens. {_REMEDY}"


def ceiling_warning(model: str, tokens_read: Iterable[int | None]) -> str | None:
    """A small cut shows only in this: the longest prompt is exactly as long as a usual context."""
    most = max(filter(None, tokens_read), default=0)
    if most < 2048 or most.bit_count() > 1:
        return None
    return (
        f"{model} read exactly {most:,} tokens of the longest prompt, so its server may be "
        f"cutting prompts to fit. {_REMEDY}. Then run again without the cache."
    )
