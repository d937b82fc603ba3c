"""What all prompts share. The wording is frozen: changing it would void certificates."""

import re
from collections.abc import Callable

from judgekit.cases import TEXT_FIELDS
from judgekit.conversations.judged import Texts, shown
from judgekit.errors import InputError, choices
from judgekit.files import digest
from judgekit.judging.settings import TaskSettings
from judgekit.modes import Mode
from judgekit.rubric import Criterion

Render = Callable[[Texts], str]

_SLOT = re.compile(r"\{\{ *(\w+) *\}\}")
_CLOSING_TAG = re.compile(r"</\s*(?:input|context|reference|output|example)", re.IGNORECASE)


def slots(mode: Mode) -> dict[str, str]:
    """Texts that name their own places, to show and hash a prompt apart from any case."""
    return {name: f"{{{{{name}}}}}" for name in mode.titles}


def describe(criterion: Criterion, mode: Mode, settings: TaskSettings) -> str:
    """What `{{criterion}}` stands for."""
    lines = [f"Criterion: {criterion.name}", criterion.definition]
    if criterion.excludes:
        lines.append(f"Leave out of account: {criterion.excludes}")
    if criterion.judges == "conversation":
        lines.append("Judge all that the assistant says and does, not only its last reply.")
    lines.append("Possible scores:" if mode.compares else "Levels, from worst to best:")
    lines += [f"- {level}: {meaning}" for level, meaning in criterion.levels.items()]
    if settings.guidance:
        lines.append(settings.guidance.strip())
    for example in settings.examples:
        given = {name: text for name, text in example if name in TEXT_FIELDS and text is not None}
        texts = shown(given, criterion.judges)
        level = criterion.level(example.level, "examples")
        lines += ["", "<example>", tagged(texts, mode), f"The right score is {level}."]
        lines += [example.note, "</example>"] if example.note else ["</example>"]
    return "\n".join(lines)


def template_prompt(
    template: str, criterion: Criterion, mode: Mode, settings: TaskSettings
) -> Render:
    """A user's template. Slots are filled in one pass, so nothing inside a text is expanded."""
    used, known = set(_SLOT.findall(template)), (*TEXT_FIELDS, "criterion")
    for slot in used.difference(known):
        raise InputError(f"prompt: a judge cannot see {{{{{slot}}}}}. {choices(slot, known)}")
    needed = set(mode.needs)
    if settings.guidance or settings.examples:
        needed.add("criterion")
    for slot in sorted(needed - used):
        raise InputError(f"prompt: add {{{{{slot}}}}}, or the judge will never see it.")
    description = describe(criterion, mode, settings)
    return lambda texts: _SLOT.sub(
        lambda slot: description if slot[1] == "criterion" else texts.get(slot[1], ""), template
    )


def tagged(texts: Texts, mode: Mode) -> str:
    # A text that holds a closing tag gets tags that it cannot have foreseen.
    closes_a_tag = _CLOSING_TAG.search("".join(texts.values()))
    suffix = f"_{digest(*texts.values())[:8]}" if closes_a_tag else ""
    sections = []
    for name, text in texts.items():
        tag = "output_a" if name == "output" and mode.compares else name
        sections.append(f"<{tag}{suffix}>\n{text}\n</{tag}{suffix}>")
    return "\n".join(sections)
