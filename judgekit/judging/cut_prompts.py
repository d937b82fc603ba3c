"""Noticing from its token counts that a server dropped part of a prompt without saying so."""

import re
from collections.abc import Sequence
from dataclasses import replace

from judgekit.judging.backend import Question
from judgekit.judging.runs import Answer

# No context is this small. Lower counts are placeholders, or leave out what the server had cached.
SMALLEST_CONTEXT = 500
# Whole prompts have about four.
FEWEST_BYTES_PER_TOKEN, MOST_BYTES_PER_TOKEN = 2, 6
PADDING_WORDS = 20

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # Japanese and Chinese
# Each of these takes a token or more, however well the text compresses.
_WORD = re.compile(rf"[{_UNSPACED}]{{1,3}}|\w[^\s{_UNSPACED}]{{0,11}}")


def is_clearly_cut(question: Question, tokens_read: int | None) -> bool:
    """Whether the server read fewer tokens than the prompt has words."""
    if tokens_read is None or tokens_read < SMALLEST_CONTEXT:
        return False
    prompt = question.prompt
    is_dense = len(prompt.encode()) > MOST_BYTES_PER_TOKEN * tokens_read
    return is_dense and tokens_read < 0.9 * len(_WORD.findall(prompt))


def at_the_ceiling(questions: Sequence[Question], answers: Sequence[Answer]) -> list[int]:
    """The positions of the scored answers with the most tokens, if that may be the server's limit.

    It may be if prompts of different sizes have that count, or if it is a usual context size.
    """
    most = max((answer.input_tokens or 0 for answer in answers), default=0)
    if most < SMALLEST_CONTEXT:
        return []
    sizes = {
        position: len(questions[position].prompt.encode())
        for position, answer in enumerate(answers)
        if answer.input_tokens == most
    }
    is_round = most >= 2000 and any((most + 1) % unit <= 1 for unit in (4000, 1024))
    if not (is_round or max(sizes.values()) > 1.01 * min(sizes.values())):
        return []
    return [
        position
        for position, size in sizes.items()
        if answers[position].score is not None and size > FEWEST_BYTES_PER_TOKEN * most
    ]


def padded(question: Question) -> Question:
    """The same question, a little longer. A server with room to spare counts more tokens in it."""
    output = question.texts["output"] + " and" * PADDING_WORDS
    return replace(question, texts=question.texts | {"output": output})


def was_whole(tokens_read: int, padded_answer: Answer) -> bool:
    """Whether a prompt was read whole, going by what the server made of it when `padded`."""
    if (now_read := padded_answer.input_tokens) is None:
        return padded_answer.cause == "too long"  # This server refuses, and so does not cut.
    # A leap shows that the server has been given more room since the first, cached, answer.
    return now_read != tokens_read and now_read <= tokens_read + 10 * PADDING_WORDS


def without_score(answer: Answer) -> Answer:
    """The answer to a prompt that was cut: only the record of its call is left."""
    return replace(
        answer,
        score=None,
        problem=f"too long: the server cut the prompt to {answer.input_tokens:,} tokens. Raise the "
        "server's context size; for Ollama, use the ollama provider",
        probability=None,
        probabilities=None,
    )
