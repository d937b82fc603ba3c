"""Telling a model's thinking from its answer, where a server sends both as one text."""

import re

_TAG = r"(?:\w{1,9}:)?(?:think|thinking|thought)"
# What opens and what closes the thinking, in each family's spelling.
_MARKS = [
    (re.compile(opening, re.IGNORECASE), re.compile(closing, re.IGNORECASE))
    for opening, closing in (
        (f"<{_TAG}>", f"</{_TAG}>"),
        # gpt-oss, with its special tokens and without them, and as Bedrock sends it
        (
            r"<\|channel\|>\s?(?:analysis|commentary)",
            r"<\|channel\|>\s?final(?:[^\n]{0,40}?<\|message\|>)?",
        ),
        (r"\A\s*(?-i:analysis[A-Z])", r"assistantfinal"),
        (r"\A\s*<reasoning>", r"</reasoning>(?=\s*\S)"),
        (r"<\|channel>", r"<channel\|>"),  # Gemma
        (r"\[THINK\]", r"\[/THINK\]"),  # Mistral
        (r"◁think▷", r"◁/think▷"),  # Kimi
        (r"<\|START_THINKING\|>", r"<\|END_THINKING\|>"),  # Command
        (r"<\|begin_of_thought\|>", r"<\|end_of_thought\|>"),
    )
]
_CLOSING = re.compile("|".join(closing.pattern for _, closing in _MARKS), re.IGNORECASE)
_TOKEN_AT_AN_END = re.compile(r"\A<\|\w{1,30}\|>|(?:<\|\w{1,30}\|>|<turn\|>)\Z")


def answer_in(reply: str, judged: str) -> str | None:
    """The reply without its thinking, or None if the thinking never ends."""
    for _, closing in _MARKS:
        # If the judged text has these marks, the judge may be quoting them, and nothing is dropped.
        if not closing.search(judged):
            reply = closing.split(reply)[-1]
    for opening, closing in _MARKS:
        opened = opening.search(reply)
        quoted = opened and reply[: opened.start()].strip() and opening.search(judged)
        if opened and not quoted and not closing.search(reply):
            return None
    return _TOKEN_AT_AN_END.sub("", reply.strip()).strip()


def may_be_thinking(part: str, answer: str, prose: str) -> bool:
    """Whether a part of an answer comes before a closing mark that `answer_in` had to leave."""
    return bool(_CLOSING.search(prose)) and part not in _CLOSING.split(answer)[-1]
