"""Reading messages as OpenAI, Anthropic, ShareGPT and the evaluation tools write them."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from judgekit.conversations.turns import MAX_TURNS, Role, ToolCall, Turn
from judgekit.files import encodable

Item = Mapping[str, Any]

MAX_PARTS = 1_000

# Where a request or a response keeps its parts.
SYSTEM_KEYS = ("system", "instructions")
_LIST_KEYS = ("messages", "conversations", "conversation", "turns", "input", "output")
_SPEAKERS = {"input": "user", "output": "assistant"}

_ROLES: dict[str, Role] = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "ai", "model", "function_call"), "assistant"),
    **dict.fromkeys(("tool", "function", "observation"), "tool"),
}
_WORDS = {"text": "text", "input_text": "text", "output_text": "text", "refusal": "refusal"}
_CALLS = ("function_call", "custom_tool_call", "tool_use", "server_tool_use", "mcp_tool_use")
_ARGUMENT_KEYS = ("arguments", "input", "args", "input_parameters", "inputParameters", "action")
_NAMES = {
    **dict.fromkeys(("image_url", "input_image", "computer_screenshot"), "image"),
    **dict.fromkeys(("input_file", "document"), "file"),
    **dict.fromkeys(("thinking", "redacted_thinking"), "reasoning"),
    "input_audio": "audio",
}


def read_turns(*parts: Any) -> tuple[Turn, ...]:
    """The turns of some messages, and of any further `parts` that continue them.

    A part is a list of messages, one message, or a whole request or response. A ValueError names
    the message that is malformed.
    """
    reader = _Reader()
    for part in parts:
        for place, item in enumerate(items_of(part), 1):
            try:
                reader.add(_as_object(item))
            except ValueError as error:
                raise ValueError(f"message {place} {error}") from None
            if len(reader.turns) > MAX_TURNS:
                raise ValueError(f"there are over {MAX_TURNS:,} turns. Split the conversation")
        reader.is_open = False
    return tuple(reader.turns)


def is_messages(value: Any) -> bool:
    """Whether a value reads as messages, and so is not merely some JSON that a model wrote."""
    with suppress(ValueError):
        return any(
            str(_first(item, "role", "from")).lower() in _ROLES
            or str(item.get("type")) in (*_CALLS, *_WORDS, "function")
            or "tool_calls" in item
            for item in map(_as_object, items_of(value))
        )
    return False


def _plain(value: Any) -> Any:
    """An SDK's object as a dict, and an array as a list."""
    if hasattr(value, "model_dump"):
        return value.model_dump()
    return value.tolist() if hasattr(value, "tolist") else value


def _as_object(value: Any) -> Item:
    if not isinstance(value := _plain(value), Mapping):
        raise ValueError(f"holds {str(value)[:40]!r} where an object is needed")
    return value


def _listed(value: Any) -> list[Any]:
    value = _plain(value)
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def _first(item: Item, *keys: str) -> Any:
    return next((item[key] for key in keys if item.get(key) is not None), None)


def items_of(value: Any) -> Iterator[Any]:
    """The messages in a list, a request or a response, or a single one."""
    value = _plain(value)
    if isinstance(value, list | tuple):
        yield from value
    elif not isinstance(value, Mapping):
        raise ValueError(f"{str(value)[:40]!r} is not a list of messages")
    elif value.get("choices"):
        yield _as_object(_listed(value["choices"])[0]).get("message")
    elif _first(value, "role", "from", "type") or _first(value, *_LIST_KEYS) is None:
        yield value
    else:
        if system := _first(value, *SYSTEM_KEYS):
            yield {"role": "system", "content": system}
        for key in _LIST_KEYS:
            part = _plain(value.get(key))
            if isinstance(part, str) and key in _SPEAKERS:
                yield {"role": _SPEAKERS[key], "content": part}
            # In a response, `conversation` is an id.
            elif isinstance(part, list | tuple) or (part is not None and key != "conversation"):
                yield from items_of(part)


def _json(value: Any) -> str:
    return encodable(json.dumps(value, ensure_ascii=False, default=str))


def _parsed(text: Any) -> Any:
    try:
        return json.loads(text) if isinstance(text, str) else text
    except (ValueError, RecursionError):
        return text


def _content(content: Any) -> tuple[str, tuple[str, ...]]:
    """The words of a string or of typed parts, and names for the parts that are not words."""
    words, not_shown = [], []
    for part in map(_plain, _listed(content)):
        kind = str(part.get("type")) if isinstance(part, Mapping) else None
        if isinstance(part, str):
            words.append(part)
        elif kind is None or "type" not in part:
            raise ValueError(
                f"has content that is neither text nor a typed part: {_json(part):.40}"
            )
        elif kind in _WORDS:
            if not isinstance(text := part.get(_WORDS[kind]), str):
                raise ValueError(f"has a part of type {kind} without text")
            words.append(text)
        elif kind == "search_result":
            words += [str(part[key]) for key in ("title", "source") if part.get(key)]
            words.append(_content(part.get("content"))[0])
        elif kind == "document" and _as_object(part.get("source") or {}).get("type") == "text":
            words.append(str(part["source"].get("data", "")))
        else:
            not_shown.append(encodable(_NAMES.get(kind, kind)))
    return encodable("\n\n".join(filter(None, words))), tuple(not_shown)


def _joined(before: str, after: str) -> str:
    """Parts are paragraphs, except where a citation has cut a sentence into several."""
    runs_on = not (before and after) or before[-1].isspace() or after[0] in " \n.,;:!?)"
    return before + after if runs_on else f"{before}\n\n{after}"


def _result_content(content: Any) -> tuple[str, tuple[str, ...]]:
    """A tool may also return any JSON, which is its text."""
    known = (*_WORDS, *_NAMES, "image", "file", "audio", "search_result")
    parts = list(map(_plain, _listed(content)))
    if content is None or isinstance(content, str):
        return _content(content)
    if parts and all(isinstance(part, Mapping) and part.get("type") in known for part in parts):
        return _content(parts)
    return _json(_without_ciphers(_plain(content))), ()


def _without_ciphers(value: Any) -> Any:
    """A web search's results each carry pages of encrypted text that only the vendor can read."""
    if isinstance(value, list):
        return list(map(_without_ciphers, value))
    if isinstance(value, Mapping) and "encrypted_content" in value:
        return {**value, "encrypted_content": "(not shown)"}
    return value


def _is_result(kind: str) -> bool:
    return kind.endswith(("tool_result", "_call_output"))


class _Reader:
    """Gathers turns, and joins each result to its call: by id, or else in order."""

    def __init__(self) -> None:
        self.turns: list[Turn] = []
        # Whether the last turn is an assistant's that further items may add to.
        self.is_open = False
        self._calls = self._parts = 0
        self._waiting: dict[str | int, ToolCall] = {}

    def add(self, item: Item) -> None:
        kind, speaker = str(item.get("type") or ""), _first(item, "role", "from")
        if speaker is not None or kind in ("human", "ai", "system", "tool"):
            self._message(item, str(speaker or kind).strip().lower())
        elif item.get("tool_calls"):
            self._message(item, "assistant")
        elif kind:
            self._part("assistant", item)
        elif item and set(item) <= set(_ROLES):
            for name, text in item.items():
                self._message({"content": text}, name)
        else:
            raise ValueError(f"has no role. Its keys are: {', '.join(map(str, item)):.80}")

    def _message(self, item: Item, speaker: str) -> None:
        if (role := _ROLES.get(speaker)) is None:
            raise ValueError(f"has the role {speaker[:40]!r}. Use system, user, assistant or tool")
        content = item.get("refusal") or _first(item, "content", "value", "text")
        calls = _listed(_first(item, "tool_calls", "function_call", "tools_called", "toolsCalled"))
        if not (calls or item.keys() & {"content", "value", "text", "refusal", "audio"}):
            raise ValueError(f"has no content. Its keys are: {', '.join(map(str, item)):.80}")
        if role == "tool":
            self._result(item, content)
            return
        if speaker == "function_call":
            content, calls = None, _listed(_parsed(content))
        elif not (role == "assistant" and self.is_open and self._is_silent()):
            self.is_open = False
        before = len(self.turns) - self.is_open
        if item.get("reasoning_content") or item.get("reasoning"):
            self._part(role, {"type": "reasoning"})
        # DeepEval keeps a call's result inside the call, and the words follow from both.
        done = [call for call in map(_as_object, calls) if "output" in call]
        for call in done:
            self._call(call)
        for part in _listed(content):
            self._part(role, part)
        if item.get("audio"):
            self._part(role, {"type": "audio"})
        for call in map(_as_object, calls):
            if "output" not in call:
                self._call(call)
        if len(self.turns) == before:
            self.turns.append(Turn(role))
        self.is_open = self.turns[-1].role == "assistant"

    def _is_silent(self) -> bool:
        """Whether the last turn holds only reasoning, which belongs with the words that follow."""
        last = self.turns[-1]
        return bool(last.not_shown) and not (last.text or last.calls)

    def _part(self, role: Role, part: Any) -> None:
        part = _plain(part)
        kind = str(part.get("type")) if isinstance(part, Mapping) else ""
        if _is_result(kind):
            self._result(part, _first(part, "content", "output"))
        elif kind in (*_CALLS, "function") or kind.endswith("_call"):
            self._call(part)
        else:
            text, not_shown = _content([part])
            if text or not_shown:
                turn = self._open(role, fresh=bool(text and self.turns and self.turns[-1].calls))
                words = _joined(turn.text, text)
                self.turns[-1] = replace(turn, text=words, not_shown=turn.not_shown + not_shown)

    def _open(self, role: Role, *, fresh: bool = False) -> Turn:
        if fresh or not self.is_open or self.turns[-1].role != role:
            self.turns.append(Turn(role))
            self._parts = 0
        self.is_open, self._parts = True, self._parts + 1
        if self._parts > MAX_PARTS:
            raise ValueError(f"has over {MAX_PARTS:,} parts and tool calls in one turn")
        return self.turns[-1]

    def _call(self, item: Item) -> None:
        kind, inner = str(item.get("type") or ""), _plain(_first(item, "function", "custom"))
        fields = inner if isinstance(inner, Mapping) else item
        is_built_in = kind.endswith("_call") and kind not in (*_CALLS, "tool_call")
        name = fields.get("name") or (kind.removesuffix("_call") if is_built_in else inner)
        if not isinstance(name, str) or not name:
            raise ValueError("has a tool call without a name")
        given = _first(fields, *_ARGUMENT_KEYS, "queries", "code", "operation")
        parsed = _parsed(given)
        arguments = _json(parsed) if not isinstance(parsed, str) else encodable(given)
        self._calls += 1
        call = ToolCall(self._calls, encodable(name), "" if given is None else arguments)
        turn = self._open("assistant")
        self.turns[-1] = replace(turn, calls=(*turn.calls, call))
        key = _first(item, "call_id", "id")
        is_new = key is not None and str(key) not in self._waiting
        self._waiting[(key := str(key) if is_new else call.number)] = call
        output = _first(item, "output", "outputs", "result", "results", "error")
        if output is not None:
            output = {"type": "image"} if kind == "image_generation_call" else output
            self._result({"error": item.get("error")}, output, key)
        elif is_built_in and "call_id" not in item:
            del self._waiting[key]  # The vendor ran it, and no result will follow.

    def _result(self, item: Item, content: Any, key: str | int | None = None) -> None:
        if (given := _first(item, "tool_call_id", "tool_use_id", "call_id")) is not None:
            key = str(given)
        call = self._waiting.pop(next(iter(self._waiting), "") if key is None else key, None)
        name, error = call.name if call else _first(item, "name", "function"), item.get("error")
        text, not_shown = _result_content(error if error and content in (None, "") else content)
        self.turns.append(
            Turn(
                "tool",
                text,
                tool=encodable(str(name)) if name else None,
                answers=call.number if call else None,
                failed=bool(item.get("is_error") or error),
                not_shown=not_shown,
            )
        )
        self.is_open = False
