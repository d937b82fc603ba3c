"""Reading logged messages into turns, whichever vendor or framework wrote them.

The logs differ mostly in the names of their keys, so the tables below describe them and one reader
serves all. Keys and types are compared in snake case: `toolCallId` is `tool_call_id`. To read a new
shape, add its names to the tables.
"""

import base64
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any, get_args

from judgekit.conversations.turns import MAX_TURNS, Role, ToolCall, Turn
from judgekit.files import encodable

Fields = dict[str, Any]
# The words of some content, and names for whatever in it is not words.
Content = tuple[str, tuple[str, ...]]

MAX_PARTS = 1_000

# A request or a response: its system prompt, its messages with who speaks where no role is given,
# and its alternative replies.
SYSTEM_KEYS = ("system", "instructions", "system_instruction", "system_instructions")
_LIST_KEYS: dict[str, Role | None] = {
    **dict.fromkeys(("chat_history", "messages", "conversations", "conversation", "turns")),
    **dict.fromkeys(("contents", "input"), "user"),
    "output": "assistant",
}
_CHOICE_KEYS = ("choices", "candidates", "generations")
# Only a provider writes these, so an object with one is a reply's wrapper and not the reply.
_WRAPPER_KEYS = {"finish_reason", "stop_reason", "done_reason", "usage_metadata", "tool_calls"}

# A message: who speaks, what is said, and what stands beside that.
_ROLE_KEYS = ("role", "from", "author", "speaker", "sender")
_ROLES: dict[str, Role] = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "ai", "model", "bot", "chatbot"), "assistant"),
    **dict.fromkeys(("tool", "function", "observation", "ipython"), "tool"),
    "function_call": "assistant",
}
_ROLES_AS_TYPES: dict[str, Role] = {
    **{name: _ROLES[name] for name in ("system", "user", "human", "assistant", "ai", "tool")},
    **dict.fromkeys(("request", "user_prompt"), "user"),
    "response": "assistant",
    "system_prompt": "system",
    "function_execution_result": "tool",
}
_CONTENT_KEYS = ("parts", "content", "contents", "blocks", "items", "value", "text", "message")
_REPLY_KEYS = ("completion", "response")
_CALL_LISTS = ("tool_calls", "function_call", "tools_called", "tool_invocations")
_REASONING_KEYS = ("reasoning_content", "reasoning", "thinking")
_MEDIA_KEYS = {"audio": "audio", "images": "image"}
_ATTACHMENT_KEYS = ("attachments", "experimental_attachments")

# A part of a message, by its type. One without a type is named by the key that holds it.
_TYPE_KEYS = ("type", "part_kind", "block_type", "kind")
_WORDS = {"text", "input_text", "output_text", "text_content", "refusal", "system_prompt"}
_CALLS = {"function", "tool_use", "tool_invocation", "dynamic_tool", "function_call_content"}
_CALL_ENDINGS = ("_call", "_tool_use")
_RESULTS = {"function_response", "function_result", "function_result_content", "tool_return"}
_RESULT_ENDINGS = ("tool_result", "_call_output", "_call_response", "execution_result")
_MEDIA = {
    **dict.fromkeys(("image", "image_url", "input_image", "computer_screenshot"), "image"),
    **dict.fromkeys(("file", "input_file", "document", "text_plain", "resource"), "file"),
    **dict.fromkeys(("blob", "uri", "inline_data", "file_data", "media"), "file"),
    **dict.fromkeys(("audio", "input_audio"), "audio"),
    "video": "video",
}
_REASONING = {"reasoning", "thinking", "redacted_thinking", "reasoning_content"}
_MARKERS = {"step_start", "cache_point"}
_HOLDERS = {
    *("function_call", "function_response", "tool_call", "tool_use", "tool_result"),
    *("tool_invocation", "executable_code", "code_execution_result", "reasoning_content"),
    *_MEDIA,
    *_MARKERS,
}

# A call, its result, and a file.
_ID_KEYS = ("tool_call_id", "tool_use_id", "call_id")
_NAME_KEYS = ("tool_name", "name", "function_name", "function")
_ARGUMENT_KEYS = ("arguments", "input", "args", "input_parameters", "parameters", "action")
_BUILT_IN_ARGUMENT_KEYS = ("queries", "code", "operation")
_OUTPUT_KEYS = ("output", "outputs", "result", "results", "error", "error_text")
_RESULT_KEYS = ("content", "output", "response", "result")
_FAILED = {"failed", "error", "output_error", "outcome_failed", "outcome_deadline_exceeded"}
_DATA_KEYS = ("data", "file_data", "base64", "bytes", "blob", "content")
_MIME_KEYS = ("mime_type", "media_type")

_DATA_ADDRESS = re.compile(r"data:([\w/.+-]*)(?:;[\w=-]+)*;base64,([\w+/=-]+)")
_ENCODED = re.compile(r"(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{256,}+=*")
_NOT_SHOWN = "(not shown)"


def read_turns(*parts: Any) -> tuple[Turn, ...]:
    """The turns of some messages, and of any further `parts` that continue them.

    A part is a list of messages, one message, or a whole request or response. A ValueError names
    the message that is malformed.
    """
    reader = _Reader()
    for part in parts:
        for place, message in enumerate(messages_in(part), 1):
            try:
                reader.add(_fields(message))
            except ValueError as error:
                raise ValueError(f"message {place} {error}") from None
            if len(reader.turns) > MAX_TURNS:
                raise ValueError(f"there are over {MAX_TURNS:,} turns. Split the conversation")
        reader.is_open = False
    return tuple(reader.turns)


def is_messages(value: Any) -> bool:
    """Whether a value reads as messages, and so is not merely some JSON that a model wrote."""
    with suppress(ValueError):
        return any(_is_message(_fields(each)) for each in messages_in(value))
    return False


def messages_in(value: Any, role: Role | None = None) -> Iterator[Any]:
    """The messages in a list or a wrapper. One that names no speaker is from `role`."""
    match _plain(value):
        case [str(speaker), str(text)] if speaker in _ROLES:
            yield {"role": speaker, "content": text}
        case [*items]:
            for item in map(_plain, items):
                is_nested = isinstance(item, Mapping | list | tuple)
                yield from messages_in(item, role) if is_nested or role else [item]
        case {**fields}:
            yield from _unwrapped(_fields(fields), role)
        case str(text) if role:
            yield {"implied_role": role, "content": text}
        case other:
            raise ValueError(f"{str(other)[:40]!r} is not a list of messages")


def _unwrapped(fields: Fields, role: Role | None) -> Iterator[Any]:
    content = None if _speaker(fields) else fields.get("content")
    inner = _plain(_first(fields, "kwargs", "data", "message") or content)
    is_wrapped = isinstance(inner, Mapping)
    if is_wrapped and "lc" in fields:  # LangChain's `id` ends in the name of the class.
        yield from messages_in({"type": str(_listed(fields.get("id") or "")[-1]), **inner}, role)
    elif _first(fields, *_ROLE_KEYS) is not None:
        yield fields
    elif is_wrapped and (_speaker(_fields(inner)) or "parts" in inner):
        yield from messages_in(inner, role)
    elif is_wrapped and _speaker(fields) and "content" in inner:
        yield from messages_in({**inner, "type": _speaker(fields)})
    elif held := list(_in_request(fields)):
        yield from held
    else:
        yield fields | {"implied_role": role} if role else fields


def _in_request(fields: Fields) -> Iterator[Any]:
    """The messages of a request or a response. Anything else has none."""
    is_part = _first(fields, "type", "tool_name") is not None
    held: list[Any] = []
    for key, role in _LIST_KEYS.items():
        part = _plain(fields.get(key))
        # A call has an `input` too, and in a response `conversation` is an id.
        is_id = key == "conversation" and not isinstance(part, list | tuple)
        if part is None or (role and is_part) or is_id:
            continue
        is_said = isinstance(part, str) and key in ("input", "output")
        held += [{"role": role, "content": part}] if is_said else messages_in(part, role)
    if not held and isinstance(fields.get("prompt"), str | list):
        held += messages_in(fields["prompt"], "user")
    choices = _listed(_first(fields, *_CHOICE_KEYS))
    if choices and isinstance(_plain(choices[0]), Mapping | list):
        held += messages_in(choices[0], "assistant")
        held += [{"type": "another choice"}] * len(choices[1:])
    config = _plain(fields.get("config"))
    settings = (_fields(config) if isinstance(config, Mapping) else {}) | fields
    if held and (system := _first(settings, *SYSTEM_KEYS)):
        yield {"role": "system", "content": system}
    yield from held


def _is_message(fields: Fields) -> bool:
    if _WRAPPER_KEYS & fields.keys():
        return True
    if speaker := _speaker(fields):
        return speaker in _ROLES and not fields.keys().isdisjoint((*_CONTENT_KEYS, *_CALL_LISTS))
    kind = _typed(fields)[0]
    return kind in _WORDS if _type(fields) and not _is_call(kind) else _is_bare_call(fields)


def _is_bare_call(fields: Fields) -> bool:
    """With a type or an id, that is: a name and arguments alone may be a model's own JSON."""
    kind, call = _typed(fields)
    is_marked = _first(fields, "type", "id", "function_call", *_ID_KEYS) is not None
    return is_marked and _is_call(kind) and _first(call, *_NAME_KEYS) is not None


class _Reader:
    """Gathers turns, and joins each result to its call: by id, by name, or else in order."""

    def __init__(self) -> None:
        self.turns: list[Turn] = []
        # Whether further parts may add to the last turn.
        self.is_open = False
        self._calls = self._parts = 0
        self._waiting: dict[str | int, ToolCall] = {}
        self._failed: set[ToolCall] = set()

    def add(self, item: Fields) -> None:
        if speaker := _speaker(item):
            self._message(item, speaker)
        elif _type(item) or _is_bare_call(item):
            self._part(item.get("implied_role") or "assistant", item)
        elif _WRAPPER_KEYS & item.keys():
            self._message(item, "assistant")
        elif role := item.get("implied_role"):
            is_part = _typed(item)[0] in _HOLDERS
            self._message({"content": item} if is_part else item, role)
        elif item and item.keys() <= _ROLES.keys():
            for name, text in item.items():
                self._message({"content": text}, name)
        else:
            raise ValueError(f"has no role. Its keys are: {', '.join(item):.80}")

    def _message(self, message: Fields, speaker: str) -> None:
        if isinstance(extra := message.get("additional_kwargs"), Mapping):
            message = message | {k: v for k, v in _fields(extra).items() if not message.get(k)}
        content, calls = _said(message), _calls_of(message)
        role = _ROLES.get(speaker)
        if role is None:
            # LangChain may give a tool's name as the role of its result.
            names = {_snake(call.name): call.name for call in self._waiting.values()}
            if speaker not in names and _first(message, *_ID_KEYS) is None:
                raise ValueError(f"has the role {speaker[:40]!r}, not {', '.join(get_args(Role))}")
            role, message = "tool", {"name": names.get(speaker, speaker)} | message
        if role == "tool":
            self._tool_message(message, content)
            return
        if speaker == "function_call":
            content, calls = None, [_fields(call) for call in _listed(_parsed(content))]
        elif not (role == "assistant" and self.is_open and self._is_silent()):
            self.is_open = False
        before = len(self.turns) - self.is_open
        parts = _parts_of(message, content, calls)
        # Citations cut a paragraph into several parts.
        is_cited = any(isinstance(part, Mapping) and part.get("citations") for part in parts)
        for part in parts:
            self._part(role, part, runs_on=is_cited)
        if len(self.turns) == before:
            self.turns.append(Turn(role))
        self.is_open = self.turns[-1].role == "assistant"

    def _tool_message(self, message: Fields, content: Any) -> None:
        parts = [_typed(part) for part in _listed(content)]
        kinds = [kind for kind, _ in parts]
        is_answer = _first(message, *_ID_KEYS) is not None
        has_results = any(_is_result(kind) and (_type(it) or not is_answer) for kind, it in parts)
        if has_results:
            for part in _listed(content):
                self._part("user", part)
        # Langfuse logs each tool's definition as a message of the tool.
        elif is_answer or kinds != ["function"] or "parameters" not in parts[0][1]:
            self._result(message, content)

    def _is_silent(self) -> bool:
        """Whether the last turn holds only reasoning, which belongs with the words that follow."""
        last = self.turns[-1]
        return bool(last.not_shown) and not (last.text or last.calls)

    def _part(self, role: Role, part: Any, *, runs_on: bool = False) -> None:
        kind, fields = _typed(part)
        if _is_result(kind):
            self._result(fields, _first(fields, *_RESULT_KEYS), kind)
        elif _is_call(kind):
            self._call(kind, fields)
        elif kind == "user_prompt":
            for each in _listed(fields.get("content")):
                self._part("user", each)
        else:
            text, not_shown = _content([part])
            if text or not_shown:
                is_after_calls = bool(text and self.turns and self.turns[-1].calls)
                turn = self._open(_ROLES_AS_TYPES.get(kind, role), fresh=is_after_calls)
                words = turn.text + text if runs_on else _joined(turn.text, text)
                self.turns[-1] = replace(turn, text=words, not_shown=turn.not_shown + not_shown)

    def _open(self, role: Role, *, fresh: bool = False) -> Turn:
        if fresh or not self.is_open or self.turns[-1].role != role:
            self.turns.append(Turn(role))
            self._parts = 0
        self.is_open, self._parts = True, self._parts + 1
        if self._parts > MAX_PARTS:
            raise ValueError(f"has over {MAX_PARTS:,} parts and tool calls in one turn")
        return self.turns[-1]

    def _call(self, kind: str, fields: Fields) -> None:
        is_built_in = not kind.endswith(("tool_call", "function_call", "_use")) and "_call" in kind
        name = _first(fields, *_NAME_KEYS) or (is_built_in and kind.removesuffix("_call"))
        if not isinstance(name, str) or not name:
            raise ValueError("has a tool call without a name")
        given = _first(fields, *_ARGUMENT_KEYS, *_BUILT_IN_ARGUMENT_KEYS)
        parsed = _parsed(given)
        arguments = encodable(given) if isinstance(parsed, str) else _json(parsed)
        self._calls += 1
        call = ToolCall(self._calls, encodable(name), "" if given is None else _cleared(arguments))
        turn = self._open("assistant")
        self.turns[-1] = replace(turn, calls=(*turn.calls, call))
        key = _id(fields)
        self._waiting[call.number if key is None or key in self._waiting else key] = call
        # The vendor ran it, so no result will follow.
        is_over = is_built_in and "call_id" not in fields
        output = _first(fields, *_OUTPUT_KEYS)
        if output is not None or (is_over and _has_failed(fields)):
            image = {"type": "image", "data": output}
            self._answer(call, fields, image if kind == "image_generation_call" else output)
        elif is_over:
            self._waiting.popitem()
        elif _has_failed(fields):
            self._failed.add(call)

    def _result(self, fields: Fields, content: Any, kind: str = "") -> None:
        given, name = _first(fields, *_ID_KEYS), _first(fields, *_NAME_KEYS)
        call = self._waiting.get(_id(fields) or "")
        if call is None and given is None:
            waiting = self._waiting.values()
            call = next((each for each in waiting if each.name == name), next(iter(waiting), None))
        # Gemini has no flag for a failure, but a key for it.
        if kind == "function_response" and isinstance(content, Mapping) and "error" in content:
            fields = fields | {"is_error": content["error"]}
        self._answer(call, fields, content)

    def _answer(self, call: ToolCall | None, fields: Fields, content: Any) -> None:
        if call:
            del self._waiting[next(key for key, each in self._waiting.items() if each is call)]
        name = call.name if call else _first(fields, *_NAME_KEYS)
        error = fields.get("error")
        content, is_error = _returned(error if error and content in (None, "") else content)
        text, not_shown = _result_content(content)
        self.turns.append(
            Turn(
                "tool",
                _cleared(text),
                tool=encodable(str(name)) if name else None,
                answers=call.number if call else None,
                failed=is_error or _has_failed(fields) or call in self._failed,
                not_shown=not_shown,
            )
        )
        self.is_open = False


def _speaker(fields: Fields) -> str | None:
    """Who a message is from, as it is spelled. A part of a message has no speaker."""
    if (given := _plain(_first(fields, *_ROLE_KEYS))) is not None:
        if isinstance(given, Mapping):
            given = _first(_fields(given), "role", "value", "label")
        return _snake(str(given).strip()).removeprefix("message_role.")
    return _ROLES_AS_TYPES.get(_type(fields).removesuffix("_chunk").removesuffix("_message"))


def _said(message: Fields) -> Any:
    """A message's content. Where it has `parts` too, its `content` only repeats their words."""
    keys = (*_CONTENT_KEYS, *_REPLY_KEYS)
    known = {*keys, *_CALL_LISTS, *_WRAPPER_KEYS, *_MEDIA_KEYS, "refusal", "error"}
    if known.isdisjoint(message) and message.keys() - {"role", "implied_role"}:
        raise ValueError(f"has no content. Its keys are: {', '.join(message):.80}")
    content = _plain(message.get("parts") or _first(message, *keys[1:]))
    is_wrapped = isinstance(content, Mapping) and "parts" in content and _speaker(message) != "tool"
    return content["parts"] if is_wrapped else content


def _calls_of(message: Fields) -> list[Fields]:
    listed = next((message[key] for key in _CALL_LISTS if message.get(key)), None)
    calls = [_typed(_fields(call))[1] for call in _listed(_parsed(listed))]
    invalid = map(_fields, _listed(message.get("invalid_tool_calls")))
    return calls + [call | {"error": None} for call in invalid if _id(call) not in map(_id, calls)]


def _parts_of(message: Fields, content: Any, calls: list[Fields]) -> list[Any]:
    """All that a message holds, in order. A call that is also among its parts comes once."""
    parts, left = [], [call | {"type": "tool_call"} for call in calls]
    for part in map(_plain, _listed(content)):
        kind, fields = _typed(part)
        same = [call for call in left if _is_call(kind) and _id(call) == _id(fields)][:1]
        left = [call for call in left if not (same and call is same[0])]
        parts.append(same[0] if same else part)
    kinds = {_typed(part)[0] for part in parts}
    has_thought = _first(message, *_REASONING_KEYS) and kinds.isdisjoint(_REASONING)
    first = [{"type": "reasoning"}] if has_thought else []
    if (refusal := message.get("refusal")) and refusal != content:
        parts.append(refusal)
    for key, name in _MEDIA_KEYS.items():
        parts += [{"type": name}] * len(_listed(message.get(key) or None))
    parts += [{"type": "file"}] * len(_listed(_first(message, *_ATTACHMENT_KEYS)))
    # Words follow from the calls that hold their results, and lead to the others.
    done = [call for call in left if "output" in call or "result" in call]
    return [*first, *done, *parts, *(call for call in left if call not in done)]


def _typed(part: Any) -> tuple[str, Fields]:
    """What kind of part this is, and its fields with those of the object inside it."""
    if not isinstance(part := _plain(part), Mapping):
        return ("text", {"text": part}) if isinstance(part, str) else ("", {})
    fields = _fields(part)
    objects = [key for key, value in fields.items() if isinstance(_plain(value), Mapping)]
    kind = _type(fields) or next((key for key in objects if key in _HOLDERS), "")
    for key in (kind, "function", "custom") if kind not in _WORDS else ():
        if isinstance(_plain(fields.get(key)), Mapping) and (key == kind or not _is_result(kind)):
            fields |= {key: None} | _fields(fields[key])
    if fields.get("thought") is True:
        return "reasoning", fields
    if kind == "executable_code":
        return "code_execution_call", fields | {"call_id": None}
    if kind.startswith("tool_") and not (_is_call(kind) or _is_result(kind)) and "state" in fields:
        return "tool_call", fields | {"tool_name": str(part["type"])[len("tool-") :]}
    return kind or _kind_by_keys(fields), fields


def _kind_by_keys(fields: Fields) -> str:
    if _first(fields, *_NAME_KEYS) is not None and _first(fields, *_ARGUMENT_KEYS) is not None:
        return "tool_call"
    if _first(fields, *_ID_KEYS) is not None:
        return "tool_result" if fields.keys() & set(_RESULT_KEYS) else "tool_call"
    return "text" if isinstance(fields.get("text"), str) else ""


def _is_call(kind: str) -> bool:
    return kind in _CALLS or kind.endswith(_CALL_ENDINGS)


def _is_result(kind: str) -> bool:
    return kind in _RESULTS or kind.endswith(_RESULT_ENDINGS)


def _has_failed(fields: Fields) -> bool:
    state = _snake(str(_first(fields, "status", "state", "outcome")))
    return bool(fields.get("is_error") or fields.get("error")) or state in _FAILED


def _content(parts: Any) -> Content:
    words, not_shown = [], []
    for part in _listed(parts):
        kind, fields = _typed(part)
        if not kind:
            raise ValueError(f"holds {_json(part):.40}, which is neither text nor a typed part")
        if kind in _WORDS:
            text = _first(fields, "text", "refusal", "content", "value")
            if not isinstance(text, str):
                raise ValueError(f"has a part of type {kind} without text")
            words.append(_DATA_ADDRESS.sub(_NOT_SHOWN, text))
        elif kind == "search_result":
            words += [str(fields[key]) for key in ("title", "source") if fields.get(key)]
            words.append(_content(fields.get("content"))[0])
        elif kind in _MEDIA and (text := _text_of_file(fields)) is not None:
            words += [*(str(fields[key]) for key in ("title", "context") if fields.get(key)), text]
        elif kind not in _MARKERS:
            not_shown.append(encodable(_name_of(kind, fields)))
    return encodable("\n\n".join(filter(None, words))), tuple(not_shown)


def _name_of(kind: str, fields: Fields) -> str:
    medium = str(_first(fields, "modality", *_MIME_KEYS)).partition("/")[0]
    if _MEDIA.get(kind) == "file" and medium in ("image", "audio", "video"):
        return medium
    return "reasoning" if kind in _REASONING else _MEDIA.get(kind, kind)


def _text_of_file(fields: Fields) -> str | None:
    """The words of an attached file, if it is a text and its content is in the log."""
    if isinstance(source := _plain(fields.get("source")), Mapping):
        fields = fields | _fields(source)
    data, mime = _first(fields, *_DATA_KEYS, "url"), str(_first(fields, *_MIME_KEYS))
    if isinstance(fields.get("text"), str):
        return str(fields["text"])
    if _type(fields) in ("text", "content"):
        return _content(data)[0]
    if isinstance(data, str) and (address := _DATA_ADDRESS.fullmatch(data)):
        mime, data = address.groups()
    if not (isinstance(data, str | bytes) and mime.startswith(("text/", "application/json"))):
        return None
    if isinstance(data, bytes):
        return data.decode(errors="replace")
    with suppress(ValueError):
        return base64.b64decode(data, altchars="-_", validate=True).decode()
    return None if data == fields.get("url") else data


def _returned(content: Any) -> tuple[Any, bool]:
    """What a tool returned, without the wrapper of MCP or the AI SDK, and whether it failed."""
    if not isinstance(content := _plain(content), Mapping):
        return content, False
    fields = _fields(content)
    kind = _type(fields)
    if fields.keys() == {"type", "value"} and kind.endswith(("text", "json", "content")):
        return fields["value"], kind.startswith("error")
    if fields.keys() <= {"content", "is_error"} and _are_parts(fields.get("content")):
        return fields["content"], _has_failed(fields)
    return content, kind.endswith("_result_error")


def _result_content(content: Any) -> Content:
    """A tool may return text, parts, or any JSON, which is then its text."""
    if content is None or isinstance(content, str) or _are_parts(content):
        return _content(content)
    match content:
        case [{"json": value} as only] if len(only) == 1:
            content = value
    return _json(content), ()


def _are_parts(content: Any) -> bool:
    """A tool's own data may have a `type` too, but then lacks what such a part holds."""

    def is_part(kind: str, fields: Fields) -> bool:
        if kind in _WORDS:
            return "text" in fields and (bool(_type(fields)) or len(fields) == 1)
        held = {"source", "text", "image", "image_url", "file_id", "file_url", *_DATA_KEYS}
        return kind in (*_MEDIA, "search_result") and not held.isdisjoint(fields)

    parts = list(map(_plain, _listed(content)))
    return bool(parts) and all(isinstance(p, Mapping) and is_part(*_typed(p)) for p in parts)


def _cleared(text: str) -> str:
    """Without base64 data, which no reader can use. Long numbers and gene sequences stay."""

    def kept(run: re.Match[str]) -> str:
        is_sequence = len(letters := set(run[0])) > 2 and letters <= set("ACGTUN")
        return run[0] if is_sequence or run[0] == run[0].lower() else _NOT_SHOWN

    return _ENCODED.sub(kept, _DATA_ADDRESS.sub(_NOT_SHOWN, text))


def _joined(before: str, after: str) -> str:
    """Parts are paragraphs, except where one plainly carries on the other's sentence."""
    runs_on = not (before and after) or before[-1].isspace() or after[0] in " \n.,;:!?)"
    return before + after if runs_on else f"{before}\n\n{after}"


def _fields(value: Any) -> Fields:
    """An object with its keys in snake case."""
    if not isinstance(value := _plain(value), Mapping):
        raise ValueError(f"holds {str(value)[:40]!r} where an object is needed")
    return {_snake(str(key)): each for key, each in value.items()}


@lru_cache(1024)
def _snake(name: str) -> str:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|-", "_", name)
    return words.lower().lstrip("$").removeprefix("message.")


def _type(fields: Fields) -> str:
    return _snake(str(_first(fields, *_TYPE_KEYS) or ""))


def _id(fields: Fields) -> str | None:
    given = _first(fields, *_ID_KEYS, "id")
    return None if given is None else str(given)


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


def _parsed(text: Any) -> Any:
    try:
        return json.loads(text) if isinstance(text, str) else text
    except (ValueError, RecursionError):
        return text
