"""What logged messages say, whichever vendor or framework wrote them.

The logs differ mostly in the names of their keys, so the tables below describe them and one reader
serves all. Keys and types are compared in snake case: `toolCallId` is `tool_call_id`. To read a new
shape, add its names to the tables.

`messages_in` finds the messages in a value, and `steps_of` says what one holds. What is unknown is
named as not shown, or refused with a ValueError.
"""

import ast
import base64
import json
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from judgekit.conversations.turns import Role
from judgekit.files import encodable

Fields = dict[str, Any]


def _table(**names: str) -> dict[str, Any]:
    """What each name means, given all the names of each meaning with spaces between them."""
    return {name: meaning for meaning, listed in names.items() for name in listed.split()}


# A request or a response: its system prompt, its messages, and its alternative replies.
SYSTEM_KEYS = ("system", "instructions", "system_instruction", "system_instructions", "preamble")
_HISTORY_KEYS = ("chat_history", "messages", "conversations", "conversation", "turns")
_SIDE_KEYS = _table(user="contents input inputs prompt", assistant="output outputs new_items")
_CHOICE_KEYS = ("choices", "candidates", "generations", "replies")
# Only a provider writes these, so an object with one is a reply's wrapper and not the reply.
_WRAPPER_KEYS = {"finish_reason", "stop_reason", "done_reason", "usage_metadata", "tool_calls"}

# A message: who speaks, what is said, and what stands beside that.
_ROLE_KEYS = ("role", "from", "author", "speaker", "sender")
_ROLES: dict[str, Role] = _table(
    system="system developer",
    user="user human customer",
    assistant="assistant gpt ai model bot chatbot agent function_call tool_call",
    tool="tool function observation ipython tool_response function_response",
)
_ROLES_AS_TYPES: dict[str, Role] = _table(
    system="system system_prompt",
    user="user human request user_prompt",
    assistant="assistant ai response",
    tool="tool function_execution_result",
)
_CONTENT_KEYS = ("content", "contents", "blocks", "items", "value", "text", "message", "tool_plan")
_REPLY_KEYS = ("completion", "response")
_CALL_LISTS = ("tool_calls", "function_call", "tools_called", "tool_invocations")
_RESULT_LISTS = ("tool_results", "responses")
_REASONING_KEYS = ("reasoning_content", "reasoning", "thinking", "thought")
_MEDIA_KEYS = _table(audio="audio", image="images", file="attachments experimental_attachments")
_SAYING_KEYS = {"parts", *_CONTENT_KEYS, *_CALL_LISTS}
_KNOWN_KEYS = {*_SAYING_KEYS, *_REPLY_KEYS, *_MEDIA_KEYS, *_WRAPPER_KEYS, *_RESULT_LISTS}

# A part of a message, by its type or by the key that holds it. Markers say nothing.
_TYPE_KEYS = ("type", "part_kind", "block_type", "kind", "content_type", "message_type")
_KINDS = _table(
    text="text input_text output_text refusal system_prompt generation guard citations",
    call="function tool_use tool_invocation dynamic_tool executable_code",
    result="function_response function_result tool_error retry_prompt",
    image="image image_url input_image computer_screenshot",
    audio="audio audio_url input_audio",
    video="video video_url",
    file="file input_file document document_url text_plain resource binary blob uri inline_data "
    "file_data media",
    reasoning="reasoning thinking redacted_thinking text_reasoning",
    marker="step_start cache_point thought_signature usage",
)
_KIND_ENDINGS = _table(
    call="_call _tool_use",
    result="tool_result tool_return _call_output _call_response _call_result execution_result",
)
_MEDIA = ("image", "audio", "video", "file")
_TEXT_KEYS = ("text", "refusal", "content", "value")

# A call, its result, and a file.
_ID_KEYS = ("tool_call_id", "tool_use_id", "call_id")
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


class Start(NamedTuple):
    """The beginning of a message, with any system prompt that it carries."""

    role: Role
    instructions: str = ""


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


Step = Start | Words | Call | Result


class _Part(NamedTuple):
    """A piece of a message. Its `kind` is a meaning in `_KINDS`, or else its `type` as logged."""

    kind: str
    type: str
    fields: Fields


def messages_in(value: Any, role: Role | None = None) -> Iterator[Any]:
    """The messages in a list or a wrapper. One that names no speaker is from `role`."""
    match _plain(value):
        case [str(speaker), str(text)] if speaker in _ROLES:
            yield {"role": speaker, "content": text}
        case [*items]:
            for item in map(_plain, items):
                is_nested = isinstance(item, Mapping | list | tuple)
                yield from messages_in(item, role) if is_nested or role else [item]
        case {"author": str(), "content": {"role": _} as said}:  # An event of Google's ADK.
            yield from messages_in(said)
        case {"response": {"messages": [*steps]}}:  # A result of the AI SDK.
            yield from messages_in(steps)
        case {**fields}:
            yield from _unwrapped(_fields(fields), role)
        case str(text) if role:
            yield {"implied_role": role, "content": text}
        case other:
            raise ValueError(f"{str(other)[:40]!r} is not a list of messages")


def _unwrapped(fields: Fields, role: Role | None) -> Iterator[Any]:
    if _first(fields, *_ROLE_KEYS) is not None:
        yield fields
        return
    speaker = _speaker(fields)
    inner = _first(fields, "kwargs", "data", "message") or (not speaker and fields.get("content"))
    if not isinstance(inner := _plain(inner), Mapping):
        inner = {}
    if inner and "lc" in fields:  # LangChain's `id` ends in the name of the class.
        yield from messages_in({"type": str(_listed(fields.get("id") or "")[-1]), **inner}, role)
    elif _speaker(_fields(inner)) or "parts" in inner or "lc" in inner:
        yield from messages_in(inner, role)
    elif speaker and "content" in inner:
        yield from messages_in({**inner, "type": speaker})
    elif held := _in_request(fields):
        yield from held
    else:
        yield fields | {"implied_role": role} if role else fields


def _in_request(fields: Fields) -> list[Any]:
    """The messages of a request or a response. Anything else has none."""
    held: list[Any] = []
    for key in _HISTORY_KEYS:
        # In a response, `conversation` is an id.
        is_id = key == "conversation" and not isinstance(_plain(fields.get(key)), list | tuple)
        if fields.get(key) is not None and not is_id:
            held += messages_in(fields[key])
    if "chat_history" in fields and (asked := _first(fields, "message", "question", "query")):
        held += messages_in(asked, "user")
    # A call has an `input` and an `output` too.
    is_call = _first(fields, "type", "tool_name") is not None
    for key, role in _SIDE_KEYS.items():
        side = None if is_call else _plain(fields.get(key))
        # Beside messages, a `prompt` repeats them or names a template.
        is_spare = key == "prompt" and bool(held or isinstance(side, Mapping))
        if isinstance(side, str) and key in ("input", "output"):
            held.append({"role": role, "content": side})
        elif side is not None and not is_spare:
            held += messages_in(side, role)
    if held and fields.get("images"):
        held.append({"type": "image", "implied_role": "user"})
    choices = _listed(_first(fields, *_CHOICE_KEYS))
    if choices and isinstance(_plain(choices[0]), Mapping | list):
        held += messages_in(choices[0], "assistant")
        held += [{"type": "another choice"}] * len(choices[1:])
    config = _plain(fields.get("config"))
    settings = (_fields(config) if isinstance(config, Mapping) else {}) | fields
    system = _first(settings, *SYSTEM_KEYS)
    return [{"role": "system", "content": system}, *held] if held and system else held


def is_messages(value: Any) -> bool:
    """Whether a value reads as messages, and so is not merely some JSON that a model wrote."""

    def is_message(fields: Fields) -> bool:
        if _WRAPPER_KEYS & fields.keys():
            return True
        if speaker := _speaker(fields):
            return speaker in _ROLES and not _SAYING_KEYS.isdisjoint(fields)
        return _is_bare_call(fields) or bool(_type(fields) and _part(fields).kind == "text")

    with suppress(ValueError):
        return any(is_message(_fields(each)) for each in messages_in(value))
    return False


def _is_bare_call(fields: Fields) -> bool:
    """With a type or an id, that is: a name and arguments alone may be a model's own JSON."""
    is_marked = _first(fields, "type", "id", "function_call", *_ID_KEYS) is not None
    part = _part(fields)
    return is_marked and part.kind == "call" and _name(part.fields) is not None


def steps_of(message: Any) -> Iterator[Step]:
    """What one of `messages_in` holds. A part that stands alone continues the turn before it."""
    fields = _fields(message)
    implied = fields.get("implied_role")
    if speaker := _speaker(fields):
        yield from _message_steps(fields, speaker)
    elif _type(fields) or _is_bare_call(fields):
        yield from _part_steps(_part(fields), implied or "assistant")
    elif _WRAPPER_KEYS & fields.keys():
        yield from _message_steps(fields, "assistant")
    elif implied:
        is_part = _part(fields).type
        yield from _message_steps({"content": fields} if is_part else fields, implied)
    elif fields and fields.keys() <= _ROLES.keys():
        for speaker, text in fields.items():
            yield from _message_steps({"content": text}, speaker)
    else:
        raise ValueError(f"has no role. Its keys are: {', '.join(fields):.80}")


def _speaker(fields: Fields) -> str | None:
    """Who a message is from, in snake case. A part of a message has no speaker."""
    if (given := _plain(_first(fields, *_ROLE_KEYS))) is not None:
        if isinstance(given, Mapping):
            given = _first(_fields(given), "role", "value", "label")
        return _snake(str(given).strip())
    logged = _type(fields)
    role = _ROLES_AS_TYPES.get(logged.removesuffix("_chunk").removesuffix("_message"))
    if not role and logged.endswith(("_message", "_event")) and "source" in fields:
        # AutoGen gives each agent's own name.
        return "user" if str(fields["source"]).lower().startswith("user") else "assistant"
    return role


def _message_steps(message: Fields, speaker: str) -> Iterator[Step]:
    if isinstance(extra := message.get("additional_kwargs"), Mapping):
        message = message | {k: v for k, v in _fields(extra).items() if not message.get(k)}
    role = _ROLES.get(speaker)
    content = _content_of(message, role)
    if role is None:
        # LangChain may give a tool's name as the role of its result.
        spelled = str(_first(message, *_ROLE_KEYS))
        result = _result({"name": spelled} | message, content)
        yield result if result.id_is_the_calls else result._replace(odd_role=spelled)
    elif role == "tool":
        yield from _tool_steps(message, content)
    elif speaker.endswith("_call") and not _listed_calls(message):
        # The text spells the calls, perhaps after a line that announces them.
        if isinstance(content, str) or _are_parts(content):
            content = parsed(re.sub(r"^[^\[{]*", "", _words_in(content)))
        yield from (_call(_part(_fields(call))) for call in _listed(content))
    else:
        parts = _parts_of(message, content)
        # Citations cut a paragraph into several parts.
        runs_on = any(part.fields.get("citations") for part in parts)
        steps = [step for part in parts for step in _part_steps(part, role, runs_on=runs_on)]
        instructions = message.get("instructions")
        yield Start(role, encodable(instructions) if isinstance(instructions, str) else "")
        yield from steps or [Words(role)]


def _content_of(message: Fields, role: Role | None) -> Any:
    """A message's content. Where it has `parts` too, its `content` only repeats their words."""
    has_none = _KNOWN_KEYS.isdisjoint(message) and not _listed_calls(message)
    if has_none and message.keys() - {"role", "implied_role", "refusal", "error"}:
        raise ValueError(f"has no content. Its keys are: {', '.join(message):.80}")
    content = _plain(message.get("parts") or _first(message, *_CONTENT_KEYS, *_REPLY_KEYS))
    if content is None and message.get("delta"):
        raise ValueError("is one piece of a streamed reply. Log the whole reply")
    if not isinstance(content, Mapping) or role in ("tool", None):
        return content
    # An object that is no part is a structured reply or request.
    return content.get("parts", content if _part(content).kind else _json(content))


def _listed_calls(message: Fields) -> list[_Part]:
    """The calls that stand beside a message's content, under a known key or one like it."""
    listed = next((_as_json(message[key]) for key in _CALL_LISTS if message.get(key)), None)
    if listed is None:
        alike = (value for key, value in message.items() if key.startswith("tool_"))
        items = (item for value in alike if isinstance(value, list) for item in value)
        listed = [item for item in items if _part(item).kind == "call"]
    calls = [_part(_fields(call)).fields for call in _listed(listed)]
    invalid = map(_fields, _listed(message.get("invalid_tool_calls")))
    calls += [call | {"error": None} for call in invalid if _id(call) not in map(_id, calls)]
    return [_Part("call", "tool_call", call) for call in calls]


def _parts_of(message: Fields, content: Any) -> list[_Part]:
    """All that a message holds, in order. A call that is also among its parts comes once."""
    parts, calls = list(map(_part, _listed(content))), _listed_calls(message)
    for place, part in enumerate(parts):
        ids = [_id(call.fields) for call in calls] if part.kind == "call" else []
        if _id(part.fields) in ids:
            parts[place] = calls.pop(ids.index(_id(part.fields)))
    if (refusal := message.get("refusal")) and refusal != content:
        parts.append(_part(refusal))
    for key, medium in _MEDIA_KEYS.items():
        parts += [_Part(medium, medium, {})] * len(_listed(message.get(key) or None))
    # Words follow from the calls that hold their results, and lead to the others.
    done = [call for call in calls if "output" in call.fields or "result" in call.fields]
    parts = [*done, *parts, *(call for call in calls if call not in done)]
    has_thought = any(message.get(key) for key in _REASONING_KEYS)
    if has_thought and all(part.kind != "reasoning" for part in parts):
        parts.insert(0, _Part("reasoning", "reasoning", {}))
    return parts


def _tool_steps(message: Fields, content: Any) -> Iterator[Step]:
    """A tool's message is one result, or holds several."""
    if listed := _first(message, *_RESULT_LISTS):
        yield from (_held_result(_part(_fields(each))) for each in _listed(listed))
        return
    parts = list(map(_part, _listed(content)))
    is_answer = _first(message, *_ID_KEYS) is not None
    if any(part.kind == "result" and (part.type or not is_answer) for part in parts):
        steps = [step for part in parts for step in _part_steps(part, "tool")]
        said = {step.words for step in steps if isinstance(step, Result)}
        yield from (step for step in steps if step not in said)
    # Langfuse logs each tool's definition as a message of the tool.
    elif is_answer or [(p.type, "parameters" in p.fields) for p in parts] != [("function", True)]:
        yield _result(message, content)


def _part(value: Any) -> _Part:
    """What kind of part a value is, and its fields together with those of the object inside it."""
    if not isinstance(value := _plain(value), Mapping):
        return _Part("text" if isinstance(value, str) else "", "", {"text": value})
    fields = _fields(value)
    holders = (key for key, each in fields.items() if isinstance(_plain(each), Mapping))
    holder = next((key for key in holders if _kind(key) and key != "usage"), "")
    logged = _type(fields) or holder.removesuffix("_content")
    kind = _kind(logged)
    inner_keys = ("origin", "call") if kind == "result" else ("function", "custom", "call")
    for key in (logged if _type(fields) else holder, *inner_keys):
        if isinstance(_plain(fields.get(key)), Mapping):
            fields |= _fields(fields[key])
    if fields.get("thought") is True:
        kind = "reasoning"
    elif logged == "retry_prompt" and not _name(fields):
        return _part(_as_text(fields.get("content")))
    elif logged.startswith(("tool_", "dynamic_tool")) and {"state", "input"} <= fields.keys():
        # The AI SDK's interface has a type for each tool.
        name = _name(fields) or str(value.get("type")).removeprefix("tool-")
        return _Part("call", "tool_call", fields | {"name": name, "is_over": True})
    return _Part(kind or logged or _kind_by_keys(fields), logged, fields)


@lru_cache(1024)
def _kind(logged: str) -> str:
    logged = logged.removesuffix("_content")
    by_ending = (kind for ending, kind in _KIND_ENDINGS.items() if logged.endswith(ending))
    return str(_KINDS.get(logged) or next(by_ending, ""))


def _kind_by_keys(fields: Fields) -> str:
    if _name(fields) and _first(fields, *_ARGUMENT_KEYS) is not None:
        return "call"
    if _first(fields, *_ID_KEYS) is not None:
        return "call" if fields.keys().isdisjoint(_RESULT_KEYS) else "result"
    return "text" if isinstance(fields.get("text"), str) else ""


def _part_steps(part: _Part, role: Role, *, runs_on: bool = False) -> Iterator[Step]:
    if part.kind == "result":
        yield _held_result(part)
    elif part.kind == "call":
        yield _call(part)
    elif part.type == "user_prompt":
        for each in _listed(part.fields.get("content")):
            yield from _part_steps(_part(each), "user")
    else:
        words = _words(_ROLES_AS_TYPES.get(part.type, role), [part])
        if words.text or words.not_shown:
            yield words._replace(runs_on=runs_on)


def _call(part: _Part) -> Call:
    fields, logged = part.fields, part.type
    if logged == "executable_code":
        fields = fields | {"name": "code_execution"}
    # A vendor's own tool is named by its type. It has a `call_id` only if a result will follow.
    is_vendors = logged.endswith("_call") and not logged.endswith(("tool_call", "function_call"))
    name = _name(fields) or (logged.removesuffix("_call") if is_vendors else None)
    if not name:
        raise ValueError("has a tool call without a name")
    given = _first(fields, *_ARGUMENT_KEYS, *_MORE_ARGUMENT_KEYS)
    arguments = given if isinstance(_as_json(given), str | None) else _json(_as_json(given))
    is_over = "is_over" in fields or (is_vendors and "call_id" not in fields)
    output, failed, result = _first(fields, *_OUTPUT_KEYS), _has_failed(fields), None
    if output is not None or (is_over and failed):
        image = {"type": "image", "data": output}
        result = _result(fields, image if logged == "image_generation_call" else output)
    return Call(_id(fields), name, _cleared(encodable(arguments or "")), failed, is_over, result)


def _held_result(part: _Part) -> Result:
    content = _first(part.fields, *_RESULT_KEYS, *_MORE_RESULT_KEYS)
    result = _result(part.fields, content)
    # Gemini has no flag for a failure, but a key for it.
    has_error = part.type == "function_response" and isinstance(content, Mapping)
    failed = result.failed or part.type in _FAILURES or bool(has_error and content.get("error"))
    return result._replace(failed=failed)


def _result(fields: Fields, content: Any) -> Result:
    """A tool may return text, parts, or any JSON, perhaps in the wrapper of MCP or the AI SDK."""
    failed, content = _has_failed(fields), _plain(content)
    if content is None or content == "":
        content = fields.get("error") or None
    if isinstance(content, Mapping):
        inner = _fields(content)
        logged = _type(inner)
        failed |= logged.endswith("_result_error")
        if inner.keys() == {"type", "value"} and logged.endswith(("text", "json", "content")):
            content, failed = inner["value"], failed or logged.startswith("error")
        elif inner.keys() <= {"content", "is_error"} and _are_parts(inner.get("content")):
            content, failed = inner["content"], failed or _has_failed(inner)
    parts = _listed(content) if content is None or _are_parts(content) else [_as_text(content)]
    words = _words("tool", list(map(_part, parts)))
    is_named = _first(fields, *_ID_KEYS) is not None
    return Result(
        words._replace(text=_cleared(words.text)), failed, _id(fields), is_named, _name(fields)
    )


def _are_parts(content: Any) -> bool:
    """A tool's own data may have a `type` too, but then lacks what such a part holds."""

    def is_part(part: _Part) -> bool:
        if part.kind == "text":
            return "text" in part.fields and bool(part.type or len(part.fields) == 1)
        held = {"source", "text", "image", "image_url", "file_id", "file_url", *_DATA_KEYS}
        is_file = part.kind in (*_MEDIA, "search_result") and not held.isdisjoint(part.fields)
        return is_file or (isinstance(content, list) and part.fields.keys() == {"json"})

    items = list(map(_plain, _listed(content)))
    return bool(items) and all(isinstance(it, Mapping) and is_part(_part(it)) for it in items)


def _has_failed(fields: Fields) -> bool:
    state = _snake(str(_first(fields, "status", "state", "outcome")))
    return state in _FAILURES or any(map(fields.get, _FAILURE_KEYS))


def _words(role: Role, parts: list[_Part]) -> Words:
    texts, not_shown = [], []
    for kind, _, fields in parts:
        filled = [key for key, value in fields.items() if value is not None]
        if kind == "text":
            texts.append(_DATA_ADDRESS.sub(_NOT_SHOWN, _words_in(_first(fields, *_TEXT_KEYS))))
        elif filled == ["json"]:
            texts.append(_json(fields["json"]))
        elif kind == "search_result":
            texts += [str(fields[key]) for key in ("title", "source") if fields.get(key)]
            texts.append(_words(role, list(map(_part, _listed(fields.get("content"))))).text)
        elif kind in _MEDIA and (text := _text_of_file(fields)) is not None:
            texts += [*(str(fields[key]) for key in ("title", "context") if fields.get(key)), text]
        elif kind:
            medium = str(_first(fields, "modality", *_MIME_KEYS)).partition("/")[0]
            not_shown.append(medium if kind == "file" and medium in _MEDIA else kind)
        elif len(filled) == 1 and filled != ["text"]:
            not_shown.append(_kind(filled[0]) or filled[0])
        else:
            held = fields["text"] if filled == ["text"] else fields
            raise ValueError(f"holds {_json(held):.40}, which is neither text nor a typed part")
    names = tuple(encodable(name) for name in not_shown if name != "marker")
    return Words(role, encodable("\n\n".join(filter(None, texts))), names)


def _words_in(value: Any) -> str:
    """The text of a text part, which some logs put a level or two further in."""
    match _plain(value):
        case str(text):
            return text
        case [*items]:
            return "".join(map(_words_in, items))
        case {**fields}:
            return _words_in(_first(_fields(fields), *_TEXT_KEYS))
    raise ValueError("has a text part without text")


def _text_of_file(fields: Fields) -> str | None:
    """The words of an attached file, if it is a text and its content is in the log."""
    if isinstance(source := _plain(fields.get("source")), Mapping):
        fields = fields | _fields(source)
    data, mime = _first(fields, *_DATA_KEYS, "url"), str(_first(fields, *_MIME_KEYS) or "")
    if isinstance(fields.get("text"), str):
        return str(fields["text"])
    if _type(fields) in ("text", "content"):
        return _words("user", list(map(_part, _listed(data)))).text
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


def parsed(cell: Any) -> Any:
    """A list or an object that was written into a text, as JSON or by Python."""
    if not isinstance(cell, str):
        return cell
    try:
        value = json.loads(cell)
        # Some exports encode a cell's JSON twice.
        return parsed(value) if isinstance(value, str) and looks_like_json(value) else value
    except json.JSONDecodeError as error:
        not_python = (SyntaxError, ValueError, TypeError, MemoryError)
        with suppress(*not_python), warnings.catch_warnings(action="error"):
            return ast.literal_eval(cell.strip())
        raise ValueError(
            f"not a list in JSON ({error.msg}, at character {error.pos + 1:,} of {len(cell):,})"
        ) from None


def looks_like_json(cell: str) -> bool:
    return cell.lstrip().removeprefix('"').startswith(("[", "{"))


def _fields(value: Any) -> Fields:
    """An object with its keys in snake case."""
    if not isinstance(value := _plain(value), Mapping):
        raise ValueError(f"holds {str(value)[:40]!r} where an object is needed")
    fields = {_snake(str(key)): each for key, each in value.items()}
    inner = _plain(_first(fields, *_ENVELOPES))
    return _fields(inner) if isinstance(inner, Mapping) else fields


@lru_cache(1024)
def _snake(name: str) -> str:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|-", "_", name)
    return _KEY_PREFIX.sub("", words.lower()).replace(".", "_")


def _type(fields: Fields) -> str:
    return _snake(str(_first(fields, *_TYPE_KEYS) or "")).removesuffix("_content")


def _id(fields: Fields) -> str | None:
    given = _first(fields, *_ID_KEYS, "id")
    return None if given is None else str(given)


def _name(fields: Fields) -> str | None:
    names = (name for name in map(fields.get, _NAME_KEYS) if isinstance(name, str) and name)
    return next(map(encodable, names), None)


def _first(fields: Fields, *keys: str) -> Any:
    for key in keys:
        if (value := fields.get(key)) is not None:
            return value
    return None


def _plain(value: Any) -> Any:
    """An SDK's object as a dict, and an array as a list."""
    if hasattr(value, "model_dump"):
        return value.model_dump()
    return value.tolist() if hasattr(value, "tolist") else value


def _listed(value: Any) -> list[Any]:
    value = _plain(value)
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def _json(value: Any) -> str:
    return encodable(json.dumps(value, ensure_ascii=False, default=str))


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else _json(value)


def _as_json(text: Any) -> Any:
    """The value that a text spells in JSON, or else the text."""
    try:
        return json.loads(text) if isinstance(text, str) else text
    except (ValueError, RecursionError):
        return text
