"""What a model's name gives away: its family, and whether it pins one version."""

import re
from collections.abc import Collection
from functools import cache

_FAMILIES = {
    "openai": r"gpt|davinci|\bo[134]\b|openai",
    "anthropic": r"claude|sonnet|opus|haiku|anthropic",
    "google": r"gemini|gemma|palm|\bbard\b|flan|\bt5\b|google",
    "meta": r"(?<!o)llama|vicuna|alpaca|\bmeta\b",
    "mistral": r"mi[sx]tral|ministral|magistral|codestral",
    "deepseek": r"deepseek",
    "qwen": r"qwen|qwq",
    "microsoft": r"\bphi",
    "xai": r"grok",
    "cohere": r"\bcommand|cohere",
    "amazon": r"\bnova\b|titan",
    "falcon": r"falcon",
    "smollm": r"smollm",
}
_PINNED = re.compile(r"\d{4}-?\d\d-?\d\d|-\d{3,4}\b|@")


@cache
def family(model: str) -> str:
    """Only the last part counts: `openai/` also names servers that run others' models."""
    name = model.rpartition("/")[2].lower().replace("_", "-")
    return next((maker for maker, marks in _FAMILIES.items() if re.search(marks, name)), name)


def alias_warning(model: str) -> str | None:
    """A warning if the name looks like one that its provider can point at another model."""
    provider, _, name = model.partition("/")
    if provider in ("local", "python"):
        return None
    pinned = ":" in name if provider == "ollama" else _PINNED.search(name)
    if pinned and not name.endswith("latest"):
        return None
    return (
        f"{model} looks like an unpinned alias, so the model behind it can change without notice. "
        "Name a dated version or a tag if there is one."
    )


def change_warning(asked: str, answered: Collection[str]) -> str | None:
    """A warning if one name was answered by several models."""
    if len(answered) < 2:
        return None
    return (
        f"More than one model answered for {asked}: {', '.join(sorted(answered))}. "
        "Run again without the cache (--no-cache), with a pinned version."
    )
