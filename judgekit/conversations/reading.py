"""From messages and passages, as objects or written into a table's cell, to a case's texts."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, get_args

from judgekit.conversations.judged import as_texts
from judgekit.conversations.parts import Call, Result, Words
from judgekit.conversations.shapes import (
    Start,
    Step,
    is_messages,
    looks_like_json,
    messages_in,
    parsed,
    steps_of,
)
from judgekit.conversations.turns import (
    MAX_TURNS,
    Passage,
    Passages,
    Role,
    ToolCall,
    Turn,
    is_stored,
    last_reply,
)
from judgekit.files import encodable

MAX_PARTS = 1_000

# What a mapping may name beside a case's own fields, and the field that each takes the place of.
PART_FIELDS = {"messages": "input", "system": "input", "passages": "context"}

# Where a passage that is an object keeps its parts.
_TEXT_KEYS = ("text", "content", "page_content", "passage", "chunk", "snippet", "body")
_NUMBER_KEYS = ("number", "n", "citation")
_SOURCE_KEYS = ("id", "doc_id", "title", "source", "url", "uri", "file_name", "filename")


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
        return isinstance(cell, list | tuple | dict) and not is_stored(cell) and is_messages(cell)
    with suppress(ValueError, RecursionError):
        if looks_like_json(cell) and is_messages(value := parsed(cell)):
            return bool(read_turns(value))
    return False


def as_messages(value: Any, role: Role) -> list[Any]:
    """A value as a list of messages. Any other JSON is what `role` wrote, as is every text."""
    if is_messages(value):
        return list(messages_in(value, role))
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    return [{"role": role, "content": text}]


def read_passages(value: Any) -> Passages:
    """Read strings or objects. A ValueError names the passage that is malformed."""
    items = value if isinstance(value, list | tuple) else [value]
    return Passages(_passage(item, place) for place, item in enumerate(items, 1))


def _passage(item: Any, place: int) -> Passage:
    if isinstance(item, str):
        return Passage(str(place), encodable(item))
    if hasattr(item, "model_dump"):
        item = item.model_dump()
    if not isinstance(item, Mapping):
        raise ValueError(f"passage {place} is neither text nor an object")
    metadata = item.get("metadata")
    fields = {
        key: encodable(each if isinstance(each, str) else json.dumps(each, default=str))
        for level in (metadata if isinstance(metadata, Mapping) else {}, item)
        for key, each in level.items()
        if each is not None
    }
    text = next((fields[key] for key in _TEXT_KEYS if key in fields), None)
    if text is None:
        raise ValueError(f"passage {place} has no text. Put it under {' or '.join(_TEXT_KEYS[:3])}")
    number = next((fields[key] for key in _NUMBER_KEYS if key in fields), str(place))
    sources = [
        f"id {fields[key]}" if key.endswith("id") else fields[key]
        for key in _SOURCE_KEYS
        if fields.get(key)
    ]
    return Passage(number, text, ", ".join(dict.fromkeys(sources)) or None)


def _passages_in(cell: Any) -> Any:
    with suppress(ValueError):
        if isinstance(value := parsed(cell), list | dict):
            return value
    if isinstance(cell, str) and cell.lstrip().startswith(("[{", '["', "['")):
        parsed(cell)  # A broken list is refused, rather than shown as one passage.
    return cell


def _conversation(fields: Mapping[str, Any]) -> dict[str, str]:
    """A case's texts, from its messages with any `system`, `output` and `output_b`."""
    messages, system, output = fields["messages"], fields.get("system"), fields.get("output")
    if output is not None and isinstance(messages, str) and not looks_like_json(messages):
        messages = [{"role": "user", "content": messages}]
    logs = [parsed(messages)]
    if not (history := read_turns(*logs)):
        raise ValueError("there are none")
    if system:
        is_blocks = isinstance(system, str) and system.startswith(("[{", '{"parts"'))
        opening = [{"role": "system", "content": parsed(system) if is_blocks else system}]
        if read_turns(opening) != history[:1]:
            logs.insert(0, opening)
            history = read_turns(*logs)
    first = history if output is None else _continued(logs, history, output)
    if fields.get("output_b") is None:
        return as_texts(first)
    second = _continued(logs, history, fields["output_b"])
    reply, goes_on = last_reply(history), second != history and second[: len(history)] == history
    if output is None and reply is not None and goes_on:
        # The messages end in side A's reply, which side B takes the place of.
        second = history[:reply] + second[len(history) :]
    return as_texts(first, second)


def _continued(logs: list[Any], history: tuple[Turn, ...], output: Any) -> tuple[Turn, ...]:
    """The `history` that the logs hold and then the output. Either may already hold the other."""
    reply = as_messages(output, "assistant")
    own = read_turns(reply)
    # A response repeats the instructions of its request, which come before everything.
    if [turn.role for turn in own[:2]] == ["system", "assistant"]:
        logs = logs if own[0] in history else [reply[:1], *logs]
        history, reply = read_turns(*logs), reply[1:]
        own = read_turns(reply)
    # The output is the whole conversation, perhaps without its system prompt.
    if own and own[0].role in ("system", "user"):
        lacks_system = history[0].role == "system" and own[0].role != "system"
        whole = history[:1] + own if lacks_system else own
        if whole[:1] == history[:1]:
            return whole
    # The history ends with the output.
    index = last_reply(history)
    is_answered = all(turn.role != "user" for turn in history[index:])
    if index is not None and is_answered and len(own) == 1 and not own[0].calls:
        words = own[0].text.split()
        if words == history[index].text.split() or (not words and index == len(history) - 1):
            return history
    return read_turns(*logs, reply) if own else (*history, Turn("assistant"))


def read_turns(*logs: Any) -> tuple[Turn, ...]:
    """The turns of some logs, each of which continues the one before.

    A log is a list of messages, one message, or a whole request or response. A ValueError names
    the message that is malformed.
    """
    conversation = _Conversation()
    for log in logs:
        for place, message in enumerate(messages_in(log), 1):
            try:
                for step in steps_of(message):
                    conversation.add(step)
            except ValueError as error:
                raise ValueError(f"message {place} {error}") from None
            if len(conversation.turns) > MAX_TURNS:
                raise ValueError(f"there are over {MAX_TURNS:,} turns. Split the conversation")
        conversation.close_turn()
    return tuple(conversation.turns)


class _Conversation:
    """Gathers steps into turns, and joins each result to its call: by id, by name, or in order."""

    def __init__(self) -> None:
        self.turns: list[Turn] = []
        # How many parts the last turn has, or 0 once no more may join it.
        self._parts = 0
        self._calls, self._instructions = 0, ""
        # By id or else by number, the calls that have no result yet, and whether each has failed.
        self._waiting: dict[str | int, tuple[ToolCall, bool]] = {}

    def close_turn(self) -> None:
        self._parts = 0

    def add(self, step: Step) -> None:
        match step:
            case Start():
                self._start(step)
            case Words():
                self._say(step)
            case Call():
                self._call(step)
            case Result():
                self._answer(step, *self._call_of(step))

    def _start(self, start: Start) -> None:
        if start.instructions not in ("", self._instructions):
            self._instructions = start.instructions
            self.turns.append(Turn("system", start.instructions))
        # A turn that holds only reasoning belongs with the words that follow.
        last = self.turns[-1] if self.turns else Turn("user")
        if last.text or last.calls or not (last.not_shown and start.role == "assistant"):
            self.close_turn()

    def _open_turn(self, role: Role) -> Turn:
        if not self._parts or self.turns[-1].role != role:
            self.turns.append(Turn(role))
            self._parts = 0
        self._parts += 1
        if self._parts > MAX_PARTS:
            raise ValueError(f"has over {MAX_PARTS:,} parts and tool calls in one turn")
        return self.turns[-1]

    def _say(self, words: Words) -> None:
        if words.text and self.turns and self.turns[-1].calls:
            self.close_turn()
        turn = self._open_turn(words.role)
        before, after = turn.text, words.text
        # Parts are paragraphs, except where one plainly carries on the other's sentence.
        runs_on = not (before and after) or before[-1].isspace() or after[0] in " \n.,;:!?)"
        text = before + after if runs_on or words.runs_on else f"{before}\n\n{after}"
        self.turns[-1] = replace(turn, text=text, not_shown=turn.not_shown + words.not_shown)

    def _call(self, step: Call) -> None:
        self._calls += 1
        call, turn = ToolCall(self._calls, step.name, step.arguments), self._open_turn("assistant")
        self.turns[-1] = replace(turn, calls=(*turn.calls, call))
        if step.result:
            self._answer(step.result, call, step.failed)
        elif not step.is_over:
            key = call.number if step.id is None or step.id in self._waiting else step.id
            self._waiting[key] = call, step.failed

    def _call_of(self, result: Result) -> tuple[ToolCall | None, bool]:
        """The waiting call that a result answers, and whether that call has failed."""
        if result.id is not None and (result.id in self._waiting or result.id_is_the_calls):
            return self._waiting.pop(result.id, (None, False))
        for key, (call, _) in self._waiting.items():
            if call.name == (result.odd_role or result.tool):
                return self._waiting.pop(key)
        if result.odd_role is not None:
            roles = ", ".join(get_args(Role))
            raise ValueError(f"has the role {result.odd_role[:40]!r}, not {roles}")
        return self._waiting.pop(next(iter(self._waiting), ""), (None, False))

    def _answer(self, result: Result, call: ToolCall | None, has_failed: bool) -> None:
        turn = Turn(
            "tool",
            result.words.text,
            tool=call.name if call else result.tool,
            answers=call.number if call else None,
            failed=result.failed or has_failed,
            not_shown=result.words.not_shown,
        )
        self.turns.append(turn)
        self.close_turn()
