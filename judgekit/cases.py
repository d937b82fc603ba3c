"""A case: one text to be judged, with what is needed to judge it. It never holds a label."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints

from judgekit.advice import option, step
from judgekit.conversations.judged import turns_of
from judgekit.conversations.reading import with_parts
from judgekit.conversations.turns import READS_PARTS, WRITES_PARTS, Turn
from judgekit.errors import InputError
from judgekit.files import MAX_TEXT_CHARACTERS, digest, encodable, validate
from judgekit.modes import SIDES, Mode

# What an output is judged by, and then all that a rater or a judge may see of a case.
SOURCE_FIELDS = ("input", "context", "reference")
TEXT_FIELDS = (*SOURCE_FIELDS, *SIDES)
# How tables spell that a row has no error.
_NO_ERROR = {"", "0", "0.0", "false", "no", "none", "null", "nan", "{}", "[]"}

# A character of Chinese or Japanese, or up to four of Thai, Lao, Tibetan, Burmese or Khmer.
_UNSPACED_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[\u0e00-\u109f\u1780-\u17ff]{1,4}")


def as_text(value: Any) -> Any:
    """A value from a file as the text that it spells. A list of passages becomes paragraphs."""
    if isinstance(value, str):
        return encodable(value)
    if value is None:
        return None
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        value = "\n\n".join(value)
    elif isinstance(value, bool | dict | list):
        value = json.dumps(value, ensure_ascii=False, default=str)
    return encodable(str(value))


def _as_name(value: Any) -> Any:
    return None if value is None else as_text(value).strip() or None


def as_tags(value: Any) -> Any:
    if isinstance(value, str):
        # A table cell holds `a, b` or `a; b`, or a list as JSON or pandas writes it.
        if value.startswith("[") and value.endswith("]"):
            value = re.sub(r"[\"']", "", value[1:-1])
        value = re.split(r"[,;|]", value)
    elif not isinstance(value, list | tuple):
        value = [value]
    return tuple(dict.fromkeys(filter(None, map(_as_name, value))))


LongText = Annotated[
    str,
    StringConstraints(max_length=MAX_TEXT_CHARACTERS),
    BeforeValidator(as_text),
    READS_PARTS,
    WRITES_PARTS,
]
Name = Annotated[str, StringConstraints(min_length=1, max_length=1000), BeforeValidator(_as_name)]
OptionalName = Annotated[str | None, BeforeValidator(_as_name)]


class Case(BaseModel):
    """A text to be judged. Fields beyond these are kept, and neither judge nor rater sees them.

    Args:
        id: A name that no other case of the set has.
        input: What was asked.
        context: What the output may draw on.
        reference: The expected answer.
        output: The text to be judged.
        output_b: A pair's second output.
        tags: Names to slice the results by.
        failure: The kind of fault that the case shows.
        generator: The model that wrote `output`.
        generator_b: The model that wrote `output_b`.
        group: The same for cases that share a source, and so are not independent evidence.
        error: What went wrong, if the system under test crashed.
    """

    model_config = ConfigDict(extra="allow", frozen=True)

    id: Name
    input: LongText | None = None
    context: LongText | None = None
    reference: LongText | None = None
    output: LongText
    output_b: LongText | None = None
    tags: Annotated[tuple[str, ...], BeforeValidator(as_tags)] = Field(
        default=(), exclude_if=lambda tags: not tags
    )
    failure: OptionalName = None
    generator: OptionalName = None
    generator_b: OptionalName = None
    group: OptionalName = None
    error: OptionalName = None

    @staticmethod
    def from_messages(messages: Any, *, id: str, **fields: Any) -> "Case":  # noqa: A002
        """A case that is a conversation. Its `output` is the assistant's last reply.

        Args:
            messages: A list of messages or a whole request, as OpenAI, Anthropic or ShareGPT
                write them. Their SDKs' own objects will do.
            id: A name that no other case of the set has.
            **fields: Other fields of a case, a `system` prompt, or retrieved `passages` as a list.
                An `output` or `output_b` continues the messages, as text or as further messages.
        """
        return case_with_parts(
            {"id": id, "messages": [] if messages is None else messages, **fields}, f"case {id!r}"
        )

    @property
    def turns(self) -> tuple[Turn, ...]:
        """The whole conversation, in a pair with side A. A plain case has none."""
        # A plain case's own field of this name reads as it always has.
        return turns_of(self.texts) or (self.model_extra or {}).get("turns", ())

    @property
    def texts(self) -> dict[str, str]:
        """The blind view of the case, in reading order."""
        fields = self.__dict__
        return {name: fields[name] for name in TEXT_FIELDS if fields[name] is not None}

    @property
    def crashed(self) -> bool:
        """Whether the system under test gave an error, whatever text stands in for its output."""
        return (self.error or "").lower() not in _NO_ERROR

    def keeping(self) -> "Case":
        """The case without the fields that judgekit does not read."""
        fields: dict[str, Any] = self.__dict__ | {"error": self.error if self.crashed else None}
        return Case.model_construct(**fields)

    @property
    def digest(self) -> str:
        """Changes with the texts, so that a new tag makes no label stale."""
        return texts_digest(self.__dict__)

    @property
    def cluster(self) -> str:
        """The same for cases that share a source, and so are not independent evidence."""
        return cluster_name(self.id, self.group)


def cluster_name(case_id: str, group: str | None) -> str:
    """The hold-out is chosen by a hash of this, so the spelling must never change."""
    return f"group:{group}" if group else f"case:{case_id}"


def case_with_parts(fields: Mapping[str, Any], where: object) -> Case:
    """A case whose `messages`, `system` and `passages` are read, rather than kept unseen."""
    try:
        return validate(Case, with_parts(fields), where)
    except ValueError as error:
        raise InputError(f"{where}: {error}.") from None


def texts_digest(texts: Mapping[str, Any]) -> str:
    """Labels and certificates hold this hash, so it has a frozen list of fields of its own."""
    fields = ("input", "context", "reference", "output", "output_b")
    return digest(*(texts.get(name) or "" for name in fields))


def listed(cases: Iterable[Case]) -> list[Case]:
    """Refuse a file's name or a table, which are easily given where cases are wanted."""
    found = list(cases) if isinstance(cases, Iterable) else None
    if found is None or not all(isinstance(each, Case) for each in found):
        raise InputError(f"Give cases here. {step('read_cases')} reads them from a file or table.")
    return found


def check_cases(cases: Iterable[Case], mode: Mode, where: object = "cases") -> dict[str, Case]:
    """Index cases by id, refusing a repeated id or a case that lacks what the mode needs."""
    needed = mode.needs[-1]
    by_id: dict[str, Case] = {}
    for case in listed(cases):
        if case.id in by_id:
            raise InputError(f"{where}: the id {case.id!r} is used twice. Give each case its own.")
        if getattr(case, needed) is None:
            raise InputError(
                f"{where}: case {case.id!r} has no {needed}, which {mode} mode needs. If a column "
                f"holds it, add {option(columns={needed: 'COLUMN'})}."
            )
        by_id[case.id] = case
    return by_id


def word_count(text: str) -> int:
    """Words between spaces, or a fair guess at them in scripts that are written without."""
    return len(_UNSPACED_WORD.sub(" x ", text).split())
