"""What a model's name gives away: its family, whether it pins one version, and its settings."""

import re
from collections.abc import Collection, Iterator
from functools import cache

from judgekit.advice import option

# The hosted model that messages and help texts suggest.
EXAMPLE_MODEL = "openai/gpt-5.4-2026-03-05"
EMBEDDED_MODEL = "local/google/flan-t5-base"

_FAMILIES = {
    "openai": r"gpt|codex|davinci|\bo[134]\b|openai",
    "anthropic": r"claude|sonnet|opus|haiku|\bfable\b|\bmythos\b|anthropic",
    "google": r"gemini|gemma|palm|\bbard\b|flan|\bt5\b|google",
    "meta": r"(?<!o)llama|vicuna|alpaca|\bmeta\b",
    "mistral": r"(mi[sx]|minis|magis|codes|devs|maths|pix|vox)tral",
    "deepseek": r"deepseek",
    "qwen": r"qwen|qwq|qvq",
    "microsoft": r"\bphi",
    "xai": r"grok",
    "cohere": r"\bcommand|\baya\b|cohere",
    "amazon": r"\bnova\b|titan",
    "falcon": r"falcon",
    "smollm": r"smollm",
    "moonshot": r"kimi|moonshot",
    "zhipu": r"glm|zhipu",
    "minimax": r"minimax",
    "ibm": r"granite|\bibm\b",
    "nvidia": r"nemotron|nvidia",
    "ai21": r"jamba|ai21",
    "allenai": r"olmo|allenai",
    "baidu": r"ernie|baidu",
    "tencent": r"hunyuan|tencent",
    "bytedance": r"doubao|\bseed-|bytedance",
    "xiaomi": r"\bmimo\b|xiaomi",
    "liquid": r"\blfm|liquid",
    "perplexity": r"\bsonar\b|perplexity",
    "yi": r"\byi\b",
    "exaone": r"exaone",
}
_PINNED = re.compile(
    r"""
    20\d\d-?[01]\d-?[0-3]\d | -[01]\d-20\d\d\b
    | -(?!1024)(0[1-9]|1[0-2])[0-3]\d\b  # month and day, unlike a context size such as 8192
    | -[23]\d(0[1-9]|1[0-2])\b           # year and month
    | -0\d\d\b | @
    """,
    re.VERBOSE,
)
# From 4.6 on, Claude's names are pinned without a date, and it takes no temperature.
_RECENT_CLAUDE = re.compile(r"claude-[a-z]+-(4[.-][6-9]|[5-9])\b")
_REASONING_GPT = re.compile(r"^(o\d|gpt-[5-9])")
# These reason only when asked to, and take a temperature otherwise.
_PLAIN_GPT = re.compile(r"^gpt-5\.[124](?!\d|-pro|-codex|-chat)")
# Names that are known to have dated versions. Many later models have none.
_HAS_DATED_VERSIONS = re.compile(r"^(gpt-[34]|gpt-5(?!\.[6-9])|o\d\b|claude-)")


@cache
def family(model: str) -> str:
    """Only the last part counts: `openai/` also names servers that run others' models."""
    name = model.rpartition("/")[2].lower().replace("_", "-")
    return next((maker for maker, marks in _FAMILIES.items() if re.search(marks, name)), name)


def known_family(model: str) -> str | None:
    return family(model) if family(model) in _FAMILIES else None


def suits_zero_temperature(model: str) -> bool:
    """A first guess for a new judge file. A server that disagrees says so at the first call."""
    name = model.rpartition("/")[2].lower()
    if model.startswith("anthropic/") or _RECENT_CLAUDE.search(name):
        return False
    if re.match(r"gemini-[3-9]", name):  # It can loop at 0.
        return False
    return not _REASONING_GPT.match(name) or bool(_PLAIN_GPT.match(name))


def alias_warning(model: str, answered: Collection[str] = ()) -> str | None:
    """A warning if the provider can point the name at another model, and a fixed name exists.

    `answered` holds the names that the server gave. They count for more than how the name looks.
    """
    provider, _, name = model.partition("/")
    for version in sorted(answered):
        if version.startswith(f"{name}-") and _PINNED.search(version.removeprefix(name)):
            return (
                f"{model} is an unpinned alias, so the model behind it can change without notice. "
                f"Name {provider}/{version}, which answered."
            )
    if provider == "ollama":
        is_alias = ":" not in name
    else:
        is_pinned = _PINNED.search(name) or _RECENT_CLAUDE.search(name)
        is_makers_name = provider in ("openai", "anthropic", "outside")
        is_alias = bool(is_makers_name and _HAS_DATED_VERSIONS.match(name) and not is_pinned)
    if not (is_alias or name.endswith("latest")):
        return None
    return (
        f"{model} looks like an unpinned alias, so the model behind it can change without notice. "
        "Name a dated version or a tag."
    )


def model_warnings(asked: str, answered: Collection[str]) -> Iterator[str]:
    """What needs a look in the names of the models that answered when `asked` was called."""
    # On Azure, the name is that of a deployment, which its owner chose.
    others = [name for name in answered if not _is_same_model(asked, name)]
    if others and not asked.startswith("azure/"):
        yield (
            f"{asked} was asked for, but {', '.join(sorted(others))} answered. Check which model "
            "the server runs, and name that one in the judge file."
        )
    if alias := alias_warning(asked, answered):
        yield alias
    if len(answered) > 1:
        yield (
            f"More than one model answered for {asked}: {', '.join(sorted(answered))}. "
            f"Name a pinned version, and run again with {option(cache=False)}."
        )


def _is_same_model(asked: str, answered: str) -> bool:
    """Servers add or leave out a maker, a date and a tag, and order a name's words differently."""

    def parts(name: str) -> tuple[list[str], str, str]:
        name, _, tag = name.rpartition("/")[2].lower().partition("@")[0].partition(":")
        dated = _PINNED.search(name)
        rest = _PINNED.sub("", name).removesuffix("-latest").removesuffix(".gguf")
        words = sorted(re.findall(r"[^\W\d_]+|\d+", rest))
        return words, re.sub(r"\D", "", dated[0]) if dated else "", tag

    return all(
        one == other or not (one and other)
        for one, other in zip(parts(asked), parts(answered), strict=True)
    )
