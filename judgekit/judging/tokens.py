"""What a server's tokens show: each level's probability, and whether it cut the prompt."""

import math
import re
from bisect import bisect_right
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from itertools import accumulate, permutations
from typing import TYPE_CHECKING, Any, NamedTuple

from judgekit.judging.replies import without_thinking
from judgekit.judging.runs import Answer

if TYPE_CHECKING:
    from judgekit.judging.backend import Question

# The probability of each level, read at the score's first token

# With more than this share of the probability belonging to no one level, none is given.
MAX_DOUBT = 0.05

_BEFORE_A_LEVEL = " \t\r\n\"'*_`[:="
# Where a score is written, from the surest sign to the least: as a key, after a label, alone.
_LEADS = (r"""(?<!\\)["']score["']\s*:""", r"score[\W_]{0,4}[:=：]", r"\A")


class _Token(NamedTuple):
    spelling: bytes
    probability: float

    @classmethod
    def of(cls, entry: Any) -> "_Token":
        # A token can be a part of a character, which only its bytes spell.
        spelling = bytes(list(entry["bytes"])) if entry.get("bytes") else entry["token"].encode()
        return cls(spelling, math.exp(min(entry["logprob"], 0)))


def level_probabilities(
    tokens: Any, reply: str, judged: str, score: str, levels: Collection[str]
) -> dict[str, float] | None:
    """Each level's probability, adding up to 1, or None where the tokens do not show it.

    `tokens` is the server's list, and `score` is the level that was read from `reply`.
    """
    # Levels can start alike, as "very good" and "very bad" do, or 1 and 10.
    words = [re.split(r"[\s_-]", level.lower())[0] or level for level in levels]
    start_alike = any(one.startswith(other) for one, other in permutations(words, 2))
    if start_alike or not (ending := _from_the_score_on(reply, judged, score)):
        return None
    label, rest = ending
    try:
        spellings = [_Token.of(entry).spelling for entry in tokens]
        # Thinking comes first, if at all.
        offset = b"".join(spellings).rindex(label + rest) + len(label)
        starts = [0, *accumulate(map(len, spellings))]
        place = bisect_right(starts, offset) - 1
        listed = [_Token.of(each) for each in tokens[place].get("top_logprobs") or ()]
        return _shares(_Token.of(tokens[place]), listed, levels, has_lead=offset > starts[place])
    except (AttributeError, TypeError, LookupError, ValueError, OverflowError):
        return None  # No list, or one of another shape or for another text.


def _from_the_score_on(reply: str, judged: str, score: str) -> tuple[bytes, bytes] | None:
    """The end of the answer, in two parts: the score's key or label, and all that follows."""
    answer = without_thinking(reply, judged) or reply
    for lead in _LEADS:
        pattern = rf"{lead}[{re.escape(_BEFORE_A_LEVEL)}]{{0,40}}({re.escape(score)})(?![^\W_])"
        if found := list(re.finditer(pattern, answer, re.IGNORECASE)):
            last = found[-1]
            return answer[last.start() : last.start(1)].encode(), answer[last.start(1) :].encode()
    return None


def _shares(
    chosen: _Token, listed: Sequence[_Token], levels: Collection[str], *, has_lead: bool
) -> dict[str, float] | None:
    tokens = list(listed) if chosen.spelling in dict(listed) else [*listed, chosen]
    found, doubt = dict.fromkeys(levels, 0.0), 0.0
    for spelling, probability in tokens:
        start = spelling.lstrip(_BEFORE_A_LEVEL.encode()).lower()
        meant = [level for level in levels if start and _can_start(level, start)]
        if len(meant) == 1:
            found[meant[0]] += probability
        # Beside a token that holds a quotation mark and a level, the mark alone could lead to any.
        elif meant or (has_lead and not start):
            doubt += probability
    if not all(found.values()):
        # A level that is not listed may be as likely as the last token that is.
        unlisted = max(1 - sum(each.probability for each in tokens), 0)
        doubt += min([unlisted, *(each.probability for each in listed)])
    total = sum(found.values())
    if not doubt < MAX_DOUBT * total:
        return None
    return {level: round(probability / total, 6) for level, probability in found.items()}


def _can_start(level: str, token: bytes) -> bool:
    spelling = level.encode().lower()
    is_whole = token.startswith(spelling) and not token[len(spelling) :][:1].isalnum()
    return is_whole or spelling.startswith(token)


# Prompts that a server cut without saying so, which only its token counts show


# No context is this small. Lower counts are placeholders, or leave out what the server had cached.
SMALLEST_CONTEXT = 500
SMALLEST_USUAL_CONTEXT = 2000
# Whole prompts have about four.
FEWEST_BYTES_PER_TOKEN, MOST_BYTES_PER_TOKEN = 2, 6
PADDING_WORDS = 20

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # Japanese and Chinese
# Each of these takes a token or more, however well the text compresses.
_WORD = re.compile(rf"[{_UNSPACED}]{{1,3}}|\w[^\s{_UNSPACED}]{{0,11}}")


def is_clearly_cut(question: "Question", tokens_read: int | None) -> bool:
    """Whether the server read fewer tokens than the prompt has words."""
    if tokens_read is None or tokens_read < SMALLEST_CONTEXT:
        return False
    prompt = question.prompt
    is_dense = len(prompt.encode()) > MOST_BYTES_PER_TOKEN * tokens_read
    return is_dense and tokens_read < 0.9 * len(_WORD.findall(prompt))


def unscore_cut_prompts(
    questions: Sequence["Question"],
    answers: list[Answer],
    ask: Callable[[list["Question"]], list[Answer]],
) -> list["Question"]:
    """Unscore the answers that filled the server's context, and give the questions that did.

    The highest token count is suspect if it is large, or if prompts of different sizes have it.
    One more call then tells, as a server with room counts more in a longer prompt.
    """
    most = max(answer.input_tokens or 0 for answer in answers)
    if most < SMALLEST_CONTEXT:
        return []
    at_most = (place for place, answer in enumerate(answers) if answer.input_tokens == most)
    sizes = {place: len(questions[place].prompt.encode()) for place in at_most}
    suspects = [p for p in sizes if answers[p].score and sizes[p] > FEWEST_BYTES_PER_TOKEN * most]
    is_shared = max(sizes.values()) > 1.01 * min(sizes.values())
    if not (suspects and (most >= SMALLEST_USUAL_CONTEXT or is_shared)):
        return []

    longest = max((questions[place] for place in suspects), key=lambda each: len(each.prompt))
    output = longest.texts["output"] + " and" * PADDING_WORDS
    padded = replace(longest, texts=longest.texts | {"output": output})
    [answer] = ask([padded])
    if (now_read := answer.input_tokens) is None:
        was_whole = answer.cause == "too long"  # This server refuses, and so does not cut.
    else:  # A leap shows that it has been given more room since the first, cached, answer.
        was_whole = most != now_read <= most + 10 * PADDING_WORDS
    if was_whole:
        return []
    for place in suspects:
        answers[place] = without_score(answers[place])
    return [padded, *(questions[place] for place in suspects)]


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
