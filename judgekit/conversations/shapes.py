"""What logged messages say, whichever vendor or framework wrote them.

The logs differ mostly in the names of their keys, so tables describe them and one reader serves
all. Keys and types are compared in snake case: `toolCallId` is `tool_call_id`. To read a new shape,
add its names to the tables below, or for a part of a message to those in `parts.py`.

`messages_in` finds the messages in a value, and `steps_of` says what one holds.
"""

import ast
import json
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from judgekit.conversations.parts import (
    ID_KEYS,
    Call,
    Fields,
    Part,
    Result,
    Words,
    are_parts,
    as_list,
    as_part,
    fields_of,
    first_of,
    held_result,
    id_of,
    is_marked_part,
    json_text,
    json_value,
    meanings,
    name_of,
    part_steps,
    plain,
    read_call,
    read_result,
    snake_case,
    type_of,
    words_in,
)
from judgekit.conversations.turns import Role
from judgekit.files import encodable

# A request or a response: its system prompt, its messages, and its alternative replies.
SYSTEM_KEYS = ("system", "instructions", "system_instruction", "system_instructions", "preamble")
_HISTORY_KEYS = ("chat_history", "messages", "conversations", "conversation", "turns")
_SIDE_KEYS = meanings(
    user="contents input inputs prompt", assistant="intermediate_steps output outputs new_items"
)
_CHOICE_KEYS = ("choices", "candidates", "generations", "replies")
# Only a provider writes these, so an object with one is a reply's wrapper and not the reply.
_WRAPPER_KEYS = {"finish_reason", "stop_reason", "done_reason", "usage_metadata", "tool_calls"}

# A message: who speaks, what is said, and what stands beside that.
_ROLE_KEYS = ("role", "from", "author", "speaker", "sender")
_ROLES: dict[str, Role] = meanings(
    system="system developer",
    user="user human customer",
    assistant="assistant gpt ai model bot chatbot agent function_call tool_call",
    tool="tool function observation ipython tool_response function_response",
)
_ROLES_AS_TYPES: dict[str, Role] = meanings(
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
_MEDIA_KEYS = meanings(audio="audio", image="images", file="attachments experimental_attachments")
_SAYING_KEYS = {"parts", *_CONTENT_KEYS, *_CALL_LISTS}
_KNOWN_KEYS = {*_SAYING_KEYS, *_REPLY_KEYS, *_MEDIA_KEYS, *_WRAPPER_KEYS, *_RESULT_LISTS}

# In the place of a message, the keys of a wrapper that could each hold the conversation.
_SEVERAL = "several_lists_of_messages"


class Start(NamedTuple):
    """The beginning of a message, with any system prompt that it carries."""

    role: Role
    instructions: str = ""


Step = Start | Words | Call | Result


def messages_in(value: Any, role: Role | None = None) -> Iterator[Any]:
    """The messages in a list or a wrapper. One that names no speaker is from `role`."""
    match plain(value):
        case [str(speaker), str(text)] if speaker in _ROLES:
            yield {"role": speaker, "content": text}
        case [{"tool": name, "tool_input": given}, result]:  # A step of LangChain's agents.
            yield {"type": "tool_call", "name": name, "input": given, "output": result}
        case [*items]:
            for item in map(plain, items):
                is_nested = isinstance(item, Mapping | list | tuple)
                yield from messages_in(item, role) if is_nested or role else [item]
        case {"author": str(), "content": {"role": _} as said}:  # An event of Google's ADK.
            yield from messages_in(said)
        case {"response": {"messages": [*steps]}}:  # A result of the AI SDK.
            yield from messages_in(steps)
        case {**fields}:
            yield from _unwrapped(fields_of(fields), role)
        case str(text) if role:
            yield {"implied_role": role, "content": text}
        case other:
            raise ValueError(f"{str(other)[:40]!r} is not a list of messages")


def _unwrapped(fields: Fields, role: Role | None) -> Iterator[Any]:
    if first_of(fields, *_ROLE_KEYS) is not None:
        yield fields
        return
    speaker = _speaker(fields)
    inner = first_of(fields, "kwargs", "data", "message") or (not speaker and fields.get("content"))
    if not isinstance(inner := plain(inner), Mapping):
        inner = {}
    if inner and "lc" in fields:  # LangChain's `id` ends in the name of the class.
        yield from messages_in({"type": str(as_list(fields.get("id") or "")[-1]), **inner}, role)
    elif _speaker(fields_of(inner)) or "parts" in inner or "lc" in inner:
        yield from messages_in(inner, role)
    elif speaker and "content" in inner:
        yield from messages_in({**inner, "type": speaker})
    elif held := _in_request(fields):
        yield from held
    elif keys := _keys_with_messages(fields):
        yield from messages_in(fields[keys[0]], role) if len(keys) == 1 else [{_SEVERAL: keys}]
    else:
        yield fields | {"implied_role": role} if role else fields


def _keys_with_messages(fields: Fields) -> list[str]:
    """Where a wrapper that no table knows has its messages, however deep."""

    def holds_message(value: Any) -> bool:
        if isinstance(value := plain(value), Mapping):
            return _is_spoken(fields_of(value)) or any(map(holds_message, value.values()))
        return isinstance(value, list | tuple) and any(map(holds_message, value))

    is_of_a_tool = as_part(fields).kind in ("call", "result")
    if is_of_a_tool or _speaker(fields) or _WRAPPER_KEYS & fields.keys():
        return []
    return [key for key, value in fields.items() if holds_message(value)]


def _is_spoken(fields: Fields) -> bool:
    return _speaker(fields) in _ROLES and not _SAYING_KEYS.isdisjoint(fields)


def _in_request(fields: Fields) -> list[Any]:
    """The messages of a request or a response. Anything else has none."""
    held: list[Any] = []
    for key in _HISTORY_KEYS:
        # In a response, `conversation` is an id.
        is_id = key == "conversation" and not isinstance(plain(fields.get(key)), list | tuple)
        if fields.get(key) is not None and not is_id:
            held += messages_in(fields[key])
    if "chat_history" in fields and (asked := first_of(fields, "message", "question", "query")):
        held += messages_in(asked, "user")
    # A call has an `input` and an `output` too.
    is_call = first_of(fields, "type", "tool_name") is not None
    for key, role in _SIDE_KEYS.items():
        side = None if is_call else plain(fields.get(key))
        # Beside messages, a `prompt` repeats them or names a template.
        is_spare = key == "prompt" and bool(held or isinstance(side, Mapping))
        if isinstance(side, str) and key in ("input", "output"):
            held.append({"role": role, "content": side})
        elif side is not None and not is_spare:
            held += messages_in(side, role)
    if held and fields.get("images"):
        held.append({"type": "image", "implied_role": "user"})
    choices = as_list(first_of(fields, *_CHOICE_KEYS))
    if choices and isinstance(plain(choices[0]), Mapping | list):
        held += messages_in(choices[0], "assistant")
        held += [{"type": "another choice"}] * len(choices[1:])
    config = plain(fields.get("config"))
    settings = (fields_of(config) if isinstance(config, Mapping) else {}) | fields
    system = first_of(settings, *SYSTEM_KEYS)
    return [{"role": "system", "content": system}, *held] if held and system else held


def is_messages(value: Any) -> bool:
    """Whether a value reads as messages, and so is not merely some JSON that a model wrote."""

    def is_message(fields: Fields) -> bool:
        if _WRAPPER_KEYS & fields.keys() or _SEVERAL in fields:
            return True
        if _speaker(fields):
            return _is_spoken(fields)
        return _is_bare_call(fields) or bool(type_of(fields) and as_part(fields).kind == "text")

    with suppress(ValueError):
        return any(is_message(fields_of(each)) for each in messages_in(value))
    return False


def _is_bare_call(fields: Fields) -> bool:
    """With a type or an id, that is: a name and arguments alone may be a model's own JSON."""
    is_marked = id_of(fields) is not None or first_of(fields, "type", "function_call") is not None
    part = as_part(fields)
    return is_marked and part.kind == "call" and name_of(part.fields) is not None


def steps_of(message: Any) -> Iterator[Step]:
    """What one of `messages_in` holds. A part that stands alone continues the turn before it."""
    fields = fields_of(message)
    implied = fields.get("implied_role")
    if keys := fields.get(_SEVERAL):
        raise ValueError(f"has messages under each of {keys}. Map the one that you mean")
    if speaker := _speaker(fields):
        yield from _message_steps(fields, speaker)
    elif type_of(fields) or _is_bare_call(fields):
        yield from part_steps(as_part(fields), implied or "assistant")
    elif _WRAPPER_KEYS & fields.keys():
        yield from _message_steps(fields, "assistant")
    elif implied:
        is_part = as_part(fields).type
        yield from _message_steps({"content": fields} if is_part else fields, implied)
    elif fields and fields.keys() <= _ROLES.keys():
        for speaker, text in fields.items():
            yield from _message_steps({"content": text}, speaker)
    else:
        raise ValueError(f"has no role. Its keys are: {', '.join(fields):.80}")


def _speaker(fields: Fields) -> str | None:
    """Who a message is from, in snake case. A part of a message has no speaker."""
    if (given := plain(first_of(fields, *_ROLE_KEYS))) is not None:
        if isinstance(given, Mapping):
            given = first_of(fields_of(given), "role", "value", "label")
        return snake_case(str(given).strip())
    logged = type_of(fields)
    role = _ROLES_AS_TYPES.get(logged.removesuffix("_chunk").removesuffix("_message"))
    if not role and logged.endswith(("_message", "_event")) and "source" in fields:
        # AutoGen gives each agent's own name.
        return "user" if str(fields["source"]).lower().startswith("user") else "assistant"
    return role


def _message_steps(message: Fields, speaker: str) -> Iterator[Step]:
    if isinstance(extra := message.get("additional_kwargs"), Mapping):
        message = message | {k: v for k, v in fields_of(extra).items() if not message.get(k)}
    role = _ROLES.get(speaker)
    content = _content_of(message, role)
    if role is None:
        # LangChain may give a tool's name as the role of its result.
        spelled = str(first_of(message, *_ROLE_KEYS))
        result = read_result({"name": spelled} | message, content)
        yield result if result.id_is_the_calls else result._replace(odd_role=spelled)
    elif role == "tool":
        yield from _tool_steps(message, content)
    elif speaker.endswith("_call") and not _listed_calls(message):
        # The text spells the calls, perhaps after a line that announces them.
        if isinstance(content, str) or are_parts(content):
            content = parsed(re.sub(r"^[^\[{]*", "", words_in(content)))
        yield from (read_call(as_part(fields_of(call))) for call in as_list(content))
    else:
        parts = _parts_of(message, content)
        # Citations cut a paragraph into several parts.
        runs_on = any(part.fields.get("citations") for part in parts)
        steps = [step for part in parts for step in part_steps(part, role, runs_on=runs_on)]
        instructions = message.get("instructions")
        yield Start(role, encodable(instructions) if isinstance(instructions, str) else "")
        yield from steps or [Words(role)]


def _content_of(message: Fields, role: Role | None) -> Any:
    """A message's content. Where it has `parts` too, its `content` only repeats their words."""
    has_none = _KNOWN_KEYS.isdisjoint(message) and not _listed_calls(message)
    if has_none and message.keys() - {"role", "implied_role", "refusal", "error"}:
        raise ValueError(f"has no content. Its keys are: {', '.join(message):.80}")
    content = plain(message.get("parts") or first_of(message, *_CONTENT_KEYS, *_REPLY_KEYS))
    if content is None and message.get("delta"):
        raise ValueError("is one piece of a streamed reply. Log the whole reply")
    if not isinstance(content, Mapping) or role in ("tool", None):
        return content
    if _is_spoken(inner := fields_of(content)):
        return _content_of(inner, role)
    # An object that is no part is a structured reply or request.
    return content.get("parts", content if is_marked_part(content) else json_text(content))


def _listed_calls(message: Fields) -> list[Part]:
    """The calls that stand beside a message's content, under a known key or one like it."""
    listed = next((json_value(message[key]) for key in _CALL_LISTS if message.get(key)), None)
    if listed is None:
        alike = (value for key, value in message.items() if key.startswith("tool_"))
        items = (item for value in alike if isinstance(value, list) for item in value)
        listed = [item for item in items if as_part(item).kind == "call"]
    calls = [as_part(fields_of(call)).fields for call in as_list(listed)]
    invalid = map(fields_of, as_list(message.get("invalid_tool_calls")))
    calls += [call | {"error": None} for call in invalid if id_of(call) not in map(id_of, calls)]
    return [Part("call", "tool_call", call) for call in calls]


def _parts_of(message: Fields, content: Any) -> list[Part]:
    """All that a message holds, in order. A call that is also among its parts comes once."""
    parts, calls = list(map(as_part, as_list(content))), _listed_calls(message)
    for place, part in enumerate(parts):
        ids = [id_of(call.fields) for call in calls] if part.kind == "call" else []
        if id_of(part.fields) in ids:
            parts[place] = calls.pop(ids.index(id_of(part.fields)))
    if (refusal := message.get("refusal")) and refusal != content:
        parts.append(as_part(refusal))
    for key, medium in _MEDIA_KEYS.items():
        parts += [Part(medium, medium, {})] * len(as_list(message.get(key) or None))
    # Words follow from the calls that hold their results, and lead to the others.
    done = [call for call in calls if "output" in call.fields or "result" in call.fields]
    parts = [*done, *parts, *(call for call in calls if call not in done)]
    parts += map(as_part, as_list(message.get("tool_results")))
    has_thought = any(message.get(key) for key in _REASONING_KEYS)
    if has_thought and all(part.kind != "reasoning" for part in parts):
        parts.insert(0, Part("reasoning", "reasoning", {}))
    return parts


def _tool_steps(message: Fields, content: Any) -> Iterator[Step]:
    """A tool's message is one result, or holds several."""
    if listed := first_of(message, *_RESULT_LISTS):
        yield from (held_result(as_part(fields_of(each))) for each in as_list(listed))
        return
    parts = list(map(as_part, as_list(content)))
    is_answer = first_of(message, *ID_KEYS) is not None
    if any(part.kind == "result" and (part.type or not is_answer) for part in parts):
        steps = [step for part in parts for step in part_steps(part, "tool")]
        said = {step.words for step in steps if isinstance(step, Result)}
        yield from (step for step in steps if step not in said)
    # Langfuse logs each tool's definition as a message of the tool.
    elif is_answer or [(p.type, "parameters" in p.fields) for p in parts] != [("function", True)]:
        yield read_result(message, content)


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
