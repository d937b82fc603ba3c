"""From messages and passages, as objects or written into a table's cell, to a case's texts."""

import ast
import json
import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from judgekit.conversations.judged import as_texts
from judgekit.conversations.passages import read_passages
from judgekit.conversations.shapes import is_messages, items_of, read_turns
from judgekit.conversations.stored import is_stored
from judgekit.conversations.turns import Role, Turn, last_reply

# What a mapping may name beside a case's own fields, and the field that each takes the place of.
PART_FIELDS = {"messages": "input", "system": "input", "passages": "context"}


def with_parts(fields: Mapping[str, Any]) -> dict[str, Any]:
    """A case's fields, with any `messages`, `system` and `passages` made into its texts.

    `output` and `output_b` continue the messages. A ValueError names the field and the cause.
    """
    texts = {name: value for name, value in fields.items() if name not in PART_FIELDS}
    for name in (name for name in ("messages", "passages") if fields.get(name) is not None):
        field, value = PART_FIELDS[name], fields[name]
        if texts.get(field) is not None:
            raise ValueError(f"give {name} or {field}, not both")
        try:
            if is_stored(value):
                texts[field] = value
            elif name == "messages":
                texts |= _conversation(fields)
            elif passages := read_passages(_passages_in(value)):
                texts[field] = passages
        except RecursionError:
            raise ValueError(f"{name}: nested too deeply") from None
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
    return texts


def holds_messages(cell: Any) -> bool:
    """Whether a value, or the JSON in a text, is one message or more."""
    if not isinstance(cell, str):
        return isinstance(cell, list | tuple | dict) and is_messages(cell)
    with suppress(ValueError, RecursionError):
        if cell.lstrip().startswith(("[", "{")) and is_messages(value := parsed(cell)):
            return bool(read_turns(value))
    return False


def as_messages(value: Any, role: Role) -> list[Any]:
    """A value as a list of messages. Any other JSON is what `role` wrote, as is every text."""
    if is_messages(value):
        return list(items_of(value))
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    return [{"role": role, "content": text}]


def parsed(cell: Any) -> Any:
    """A list or an object that was written into a cell, as JSON or by pandas."""
    if not isinstance(cell, str):
        return cell
    try:
        return json.loads(cell)
    except json.JSONDecodeError as error:
        not_python = (SyntaxError, ValueError, TypeError, MemoryError)
        with suppress(*not_python), warnings.catch_warnings(action="error"):
            return ast.literal_eval(cell.strip())
        raise ValueError(
            f"not a list in JSON ({error.msg}, at character {error.pos + 1:,} of {len(cell):,})"
        ) from None


def _passages_in(cell: Any) -> Any:
    with suppress(ValueError):
        if isinstance(value := parsed(cell), list | dict):
            return value
    if isinstance(cell, str) and cell.lstrip().startswith(("[{", '["', "['")):
        parsed(cell)  # A broken list is refused, rather than shown as one passage.
    return cell


def _conversation(fields: Mapping[str, Any]) -> dict[str, str]:
    messages, system = fields["messages"], fields.get("system")
    has_output = fields.get("output") is not None
    if has_output and isinstance(messages, str) and not messages.lstrip().startswith(("[", "{")):
        messages = [{"role": "user", "content": messages}]
    parts = [parsed(messages)]
    if not (history := read_turns(*parts)):
        raise ValueError("there are none")
    if system:
        is_blocks = isinstance(system, str) and system.startswith("[{")
        opening = [{"role": "system", "content": parsed(system) if is_blocks else system}]
        if read_turns(opening) != history[:1]:
            parts.insert(0, opening)
            history = read_turns(*parts)
    first = _continued(parts, history, fields["output"]) if has_output else history
    if fields.get("output_b") is None:
        return as_texts(first)
    second = _continued(parts, history, fields["output_b"])
    reply = last_reply(history)
    if not has_output and reply is not None and second[: len(history)] == history:
        # The messages end in side A's reply, which side B takes the place of.
        second = history[:reply] + second[len(history) :] if second != history else second
    return as_texts(first, second)


def _continued(parts: list[Any], history: tuple[Turn, ...], output: Any) -> tuple[Turn, ...]:
    """The history and then the output, of which either may already hold the other."""
    reply = as_messages(output, "assistant")
    own, index = read_turns(reply), last_reply(history)
    if own and own[0].role in ("system", "user"):
        lacks_system = history[0].role == "system" and own[0].role != "system"
        whole = history[:1] + own if lacks_system else own
        if whole[:1] == history[:1]:
            return whole
    is_answered = index is not None and all(turn.role != "user" for turn in history[index:])
    if is_answered and index is not None and len(own) == 1 and not own[0].calls:
        words = own[0].text.split()
        if words == history[index].text.split() or (not words and index == len(history) - 1):
            return history
    return read_turns(*parts, reply) if own else (*history, Turn("assistant"))
