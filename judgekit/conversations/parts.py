"""The parts of a logged message: words, files, tool calls and their results.

As in `shapes.py`, the tables hold the names that logs use, in snake case. A part that is unknown is
named as not shown, or refused with a ValueError.
"""

import base64
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from judgekit.conversations.turns import Role
from judgekit.files import encodable

Fields = dict[str, Any]


def meanings(**names: str) -> dict[str, Any]:
    """What each name means, given all the names of each meaning with spaces between them."""
    return {name: meaning for meaning, listed in names.items() for name in listed.split()}


# A part of a message, by its type or by the key that holds it. Markers say nothing.
_TYPE_KEYS = ("type", "part_kind", "block_type", "kind", "content_type", "message_type")
_KINDS = meanings(
    text="text input_text output_text refusal system_prompt generation guard citations",
    call="function tool_use tool_invocation dynamic_tool tool_request executable_code",
    result="function_response function_result tool_response tool_error retry_prompt",
    image="image image_url input_image computer_screenshot",
    audio="audio audio_url input_audio",
    video="video video_url",
    file="file input_file document document_url text_plain resource binary blob uri inline_data "
    "file_data media",
    reasoning="reasoning thinking thought redacted_thinking text_reasoning",
    marker="step_start cache_point thought_signature usage",
)
_KIND_ENDINGS = meanings(
    call="_call _tool_use",
    result="tool_result tool_return _call_output _call_response _call_result execution_result",
)
_MEDIA = ("image", "audio", "video", "file")
_TEXT_KEYS = ("text", "refusal", "content", "value")

# A call, its result, and a file.
ID_KEYS = ("tool_call_id", "tool_use_id", "call_id")
_NAME_KEYS = ("tool_name", "name", "function_name", "function")
_ARGUMENT_KEYS = ("arguments", "input", "args", "input_parameters", "parameters", "action")
_MORE_ARGUMENT_KEYS = ("tool_kwargs", "queries", "code", "operation", "server_tool_call")
_OUTPUT_KEYS = ("output", "outputs", "result", "results", "error", "error_text")
_RESULT_KEYS = ("content", "output", "response", "result")
_MORE_RESULT_KEYS = ("outputs", "response_data", "text", "server_tool_call_response")
_FAILURE_KEYS = ("is_error", "error", "tool_call_error")
_FAILURES = {"failed", "error", "output_error", "output_denied", "tool_error", "retry_prompt"}
_FAILURES |= {"outcome_failed", "outcome_deadline_exceeded"}
_DATA_KEYS = ("data", "file_data", "base64", "bytes", "blob", "content")
_MIME_KEYS = ("mime_type", "media_type", "format")
_TEXT_FORMATS = ("text/", "application/json", "txt", "md", "csv", "html")

# An object under one of these keys stands for the one that holds it.
_ENVELOPES = ("raw_item", "message_content")
_KEY_PREFIX = re.compile(r"^(?:\$|(?:message(?:_content|_role)?|tool_call(?:\.function)?)\.)")
_DATA_ADDRESS = re.compile(r"data:([\w/.+-]*)(?:;[\w=-]+)*;base64,([\w+/=-]+)")
_ENCODED = re.compile(r"(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{256,}+=*")
_NOT_SHOWN = "(not shown)"


class Words(NamedTuple):
    """Text, and names for whatever is not text. With `runs_on`, it continues a paragraph."""

    role: Role
    text: str = ""
    not_shown: tuple[str, ...] = ()
    runs_on: bool = False


class Result(NamedTuple):
    """What a tool returned. Unless `id_is_the_calls`, its `id` may be that of its own message."""

    words: Words
    failed: bool
    id: str | None = None
    id_is_the_calls: bool = False
    tool: str | None = None
    # Its message's role, if that can only be meant as the name of a tool.
    odd_role: str | None = None


class Call(NamedTuple):
    """A request to a tool. If it `is_over`, no result follows but the one that it may hold."""

    id: str | None
    name: str
    arguments: str
    failed: bool
    is_over: bool
    result: Result | None


class Part(NamedTuple):
    """A piece of a message. Its `kind` is a meaning in `_KINDS`, or else its `type` as logged."""

    kind: str
    type: str
    fields: Fields


def as_part(value: Any) -> Part:
    """What kind of part a value is, and its fields together with those of the object inside it."""
    if not isinstance(value := plain(value), Mapping):
        return Part("text" if isinstance(value, str) else "", "", {"text": value})
    fields = fields_of(value)
    holders = (key for key, each in fields.items() if isinstance(plain(each), Mapping))
    holder = next((key for key in holders if _kind(key) and key != "usage"), "")
    logged = type_of(fields) or holder.removesuffix("_content")
    kind = _kind(logged)
    inner_keys = ("origin", "call") if kind == "result" else ("function", "custom", "call")
    for key in (logged if type_of(fields) else holder, *inner_keys):
        if isinstance(plain(fields.get(key)), Mapping):
            fields |= fields_of(fields[key])
    if fields.get("thought") is True:
        kind = "reasoning"
    elif logged == "retry_prompt" and not name_of(fields):
        return as_part(_as_text(fields.get("content")))
    elif logged.startswith(("tool_", "dynamic_tool")) and {"state", "input"} <= fields.keys():
        # The AI SDK's interface has a type for each tool.
        name = name_of(fields) or str(value.get("type")).removeprefix("tool-")
        return Part("call", "tool_call", fields | {"name": name, "is_over": True})
    return Part(kind or logged or _kind_by_keys(fields), logged, fields)


@lru_cache(1024)
def _kind(logged: str) -> str:
    logged = logged.removesuffix("_content")
    by_ending = (kind for ending, kind in _KIND_ENDINGS.items() if logged.endswith(ending))
    return str(_KINDS.get(logged) or next(by_ending, ""))


def _kind_by_keys(fields: Fields) -> str:
    if name_of(fields) and first_of(fields, *_ARGUMENT_KEYS) is not None:
        return "call"
    if first_of(fields, *ID_KEYS) is not None:
        return "call" if fields.keys().isdisjoint(_RESULT_KEYS) else "result"
    return "text" if isinstance(fields.get("text"), str) else ""


def part_steps(part: Part, role: Role, *, runs_on: bool = False) -> Iterator[Words | Call | Result]:
    if part.kind == "result":
        yield held_result(part)
    elif part.kind == "call":
        yield read_call(part)
    elif part.type == "user_prompt":
        for each in as_list(part.fields.get("content")):
            yield from part_steps(as_part(each), "user")
    else:
        words = _words("system" if part.type == "system_prompt" else role, [part])
        if words.text or words.not_shown:
            yield words._replace(runs_on=runs_on)


def read_call(part: Part) -> Call:
    fields, logged = part.fields, part.type
    if logged == "executable_code":
        fields = fields | {"name": "code_execution"}
    # A vendor's own tool is named by its type. It has a `call_id` only if a result will follow.
    is_vendors = logged.endswith("_call") and not logged.endswith(("tool_call", "function_call"))
    name = name_of(fields) or (logged.removesuffix("_call") if is_vendors else None)
    if not name:
        raise ValueError("has a tool call without a name")
    given = first_of(fields, *_ARGUMENT_KEYS, *_MORE_ARGUMENT_KEYS)
    arguments = given if isinstance(json_value(given), str | None) else json_text(json_value(given))
    is_over = "is_over" in fields or (is_vendors and "call_id" not in fields)
    output, failed, result = first_of(fields, *_OUTPUT_KEYS), _has_failed(fields), None
    if output is not None or (is_over and failed):
        image = {"type": "image", "data": output}
        result = read_result(fields, image if logged == "image_generation_call" else output)
    return Call(id_of(fields), name, _cleared(encodable(arguments or "")), failed, is_over, result)


def held_result(part: Part) -> Result:
    content = first_of(part.fields, *_RESULT_KEYS, *_MORE_RESULT_KEYS)
    result = read_result(part.fields, content)
    # Gemini has no flag for a failure, but a key for it.
    has_error = part.type == "function_response" and isinstance(content, Mapping)
    failed = result.failed or part.type in _FAILURES or bool(has_error and content.get("error"))
    return result._replace(failed=failed)


def read_result(fields: Fields, content: Any) -> Result:
    """A tool may return text, parts, or any JSON, perhaps in the wrapper of MCP or the AI SDK."""
    failed, content = _has_failed(fields), plain(content)
    if content is None or content == "":
        content = fields.get("error") or None
    if isinstance(content, Mapping):
        inner = fields_of(content)
        logged = type_of(inner)
        failed |= logged.endswith("_result_error")
        if inner.keys() == {"type", "value"} and logged.endswith(("text", "json", "content")):
            content, failed = inner["value"], failed or logged.startswith("error")
        elif inner.keys() <= {"content", "is_error"} and are_parts(inner.get("content")):
            content, failed = inner["content"], failed or _has_failed(inner)
    parts = as_list(content) if content is None or are_parts(content) else [_as_text(content)]
    words = _words("tool", list(map(as_part, parts)))
    is_named = first_of(fields, *ID_KEYS) is not None
    return Result(
        words._replace(text=_cleared(words.text)), failed, id_of(fields), is_named, name_of(fields)
    )


def is_marked_part(value: Any) -> bool:
    """Whether an object says that it is a part: by a type, or by having no key but a part's."""
    if not isinstance(value := plain(value), Mapping):
        return False
    fields = fields_of(value)
    return bool(type_of(fields)) or (len(_filled(fields)) == 1 and bool(as_part(fields).kind))


def are_parts(content: Any) -> bool:
    """A tool's own data may have a `type` too, but then lacks what such a part holds."""

    def is_part(value: Any) -> bool:
        kind, _, fields = as_part(value)
        if kind == "text":
            return is_marked_part(value) and isinstance(fields.get("text"), str)
        held = {"source", "text", "image", "image_url", "file_id", "file_url", *_DATA_KEYS}
        if kind in (*_MEDIA, "search_result"):
            return is_marked_part(value) and not held.isdisjoint(fields)
        return isinstance(content, list) and _filled(fields) == ["json"]

    return bool(items := as_list(content)) and all(map(is_part, items))


def _has_failed(fields: Fields) -> bool:
    state = snake_case(str(first_of(fields, "status", "state", "outcome")))
    return state in _FAILURES or any(map(fields.get, _FAILURE_KEYS))


def _words(role: Role, parts: list[Part]) -> Words:
    texts, not_shown = [], []
    for kind, _, fields in parts:
        filled = _filled(fields)
        if kind == "text":
            texts.append(_DATA_ADDRESS.sub(_NOT_SHOWN, words_in(first_of(fields, *_TEXT_KEYS))))
        elif filled == ["json"]:
            texts.append(json_text(fields["json"]))
        elif kind == "search_result":
            texts += [str(fields[key]) for key in ("title", "source") if fields.get(key)]
            texts.append(_words(role, list(map(as_part, as_list(fields.get("content"))))).text)
        elif kind in _MEDIA and (text := _text_of_file(fields)) is not None:
            texts += [*(str(fields[key]) for key in ("title", "context") if fields.get(key)), text]
        elif kind:
            medium = str(first_of(fields, "modality", *_MIME_KEYS)).partition("/")[0]
            not_shown.append(medium if kind == "file" and medium in _MEDIA else kind)
        elif len(filled) == 1 and filled != ["text"]:
            not_shown.append(_kind(filled[0]) or filled[0])
        else:
            held = fields["text"] if filled == ["text"] else fields
            raise ValueError(f"holds {json_text(held):.40}, which is neither text nor a typed part")
    names = tuple(encodable(name) for name in not_shown if name != "marker")
    return Words(role, encodable("\n\n".join(filter(None, texts))), names)


def words_in(value: Any) -> str:
    """The text of a text part, which some logs put a level or two further in."""
    match plain(value):
        case str(text):
            return text
        case [*items]:
            return "".join(map(words_in, items))
        case {**fields}:
            return words_in(first_of(fields_of(fields), *_TEXT_KEYS))
    raise ValueError("has a text part without text")


def _text_of_file(fields: Fields) -> str | None:
    """The words of an attached file, if it is a text and its content is in the log."""
    if isinstance(source := plain(fields.get("source")), Mapping):
        fields = fields | fields_of(source)
    data, mime = first_of(fields, *_DATA_KEYS, "url"), str(first_of(fields, *_MIME_KEYS) or "")
    if isinstance(fields.get("text"), str):
        return str(fields["text"])
    if type_of(fields) in ("text", "content"):
        return _words("user", list(map(as_part, as_list(data)))).text
    if not mime and isinstance(fields.get("document"), Mapping) and "data" in fields:
        return _cleared(_as_text(data))  # Cohere's documents hold a tool's own data.
    if isinstance(data, str) and (address := _DATA_ADDRESS.fullmatch(data)):
        mime, data = address.groups()
    if not (isinstance(data, str | bytes) and mime.startswith(_TEXT_FORMATS)):
        return None
    if isinstance(data, bytes):
        return data.decode(errors="replace")
    with suppress(ValueError):
        return base64.b64decode(data, altchars="-_", validate=True).decode()
    return None if data == fields.get("url") else data


def _cleared(text: str) -> str:
    """Without base64 data, which no reader can use. Long numbers and gene sequences stay."""

    def kept(run: re.Match[str]) -> str:
        is_sequence = len(letters := set(run[0])) > 2 and letters <= set("ACGTUN")
        return run[0] if is_sequence or run[0] == run[0].lower() else _NOT_SHOWN

    return _ENCODED.sub(kept, _DATA_ADDRESS.sub(_NOT_SHOWN, text))


def fields_of(value: Any) -> Fields:
    """An object with its keys in snake case."""
    if not isinstance(value := plain(value), Mapping):
        raise ValueError(f"holds {str(value)[:40]!r} where an object is needed")
    fields = {snake_case(str(key)): each for key, each in value.items()}
    inner = plain(first_of(fields, *_ENVELOPES))
    return fields_of(inner) if isinstance(inner, Mapping) else fields


@lru_cache(1024)
def snake_case(name: str) -> str:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|-", "_", name)
    return _KEY_PREFIX.sub("", words.lower()).replace(".", "_")


def type_of(fields: Fields) -> str:
    return snake_case(str(first_of(fields, *_TYPE_KEYS) or "")).removesuffix("_content")


def id_of(fields: Fields) -> str | None:
    given = first_of(fields, *ID_KEYS, "id")
    return None if given is None else str(given)


def name_of(fields: Fields) -> str | None:
    names = (name for name in map(fields.get, _NAME_KEYS) if isinstance(name, str) and name)
    return next(map(encodable, names), None)


def _filled(fields: Fields) -> list[str]:
    return [key for key, value in fields.items() if value is not None]


def first_of(fields: Fields, *keys: str) -> Any:
    for key in keys:
        if (value := fields.get(key)) is not None:
            return value
    return None


def plain(value: Any) -> Any:
    """An SDK's object as a dict, and an array as a list."""
    if hasattr(value, "model_dump"):
        return value.model_dump()
    return value.tolist() if hasattr(value, "tolist") else value


def as_list(value: Any) -> list[Any]:
    value = plain(value)
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def json_text(value: Any) -> str:
    return encodable(json.dumps(value, ensure_ascii=False, default=str))


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json_text(value)


def json_value(text: Any) -> Any:
    """The value that a text spells in JSON, or else the text."""
    try:
        return json.loads(text) if isinstance(text, str) else text
    except (ValueError, RecursionError):
        return text
