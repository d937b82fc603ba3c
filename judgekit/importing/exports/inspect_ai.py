"""Inspect's logs, as .json or .eval."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from judgekit.conversations.reading import as_messages
from judgekit.errors import InputError
from judgekit.files import MAX_FILE_BYTES, parse_json, reading
from judgekit.importing.exports.shape import (
    Item,
    Rating,
    ToolScore,
    conversation,
    dig,
    has_calls,
    message_text,
)

NAME = "Inspect"


def recognises(document: Any) -> bool:
    return dig(document, "eval", "task") is not None


def unpack(path: Path) -> dict[str, Any]:
    """An .eval archive as the JSON log that says the same."""
    if sys.version_info >= (3, 14):
        import zipfile
    else:
        from backports.zstd import zipfile

    with reading(path), path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                if sum(member.file_size for member in archive.infolist()) > MAX_FILE_BYTES:
                    raise InputError(f"{path}: unpacks to more than the limit of 2 GB.")

                def member(name: str) -> Any:
                    return parse_json(archive.read(name).decode(), path / name)

                # An edited sample is appended under its old name, and the last one counts.
                names = dict.fromkeys(archive.namelist())
                header = member("header.json" if "header.json" in names else "_journal/start.json")
                samples = [
                    member(name)
                    for name in names
                    if name.startswith("samples/") and name.endswith(".json")
                ]
                return {**header, "samples": samples}
        except InputError:
            raise
        except Exception:  # Each kind of compression has errors of its own.
            raise InputError(f"{path}: not a whole Inspect log. Copy or write it again.") from None


def items(document: Any) -> Iterator[Item]:
    samples, task = document.get("samples") or [], document["eval"]
    has_epochs = any(sample.get("epoch", 1) > 1 for sample in samples)
    for stored in samples:
        # The events are most of a log, and none of a case.
        sample = _resolved(stored | {"events": None}, stored.get("attachments") or {})
        epoch = sample.get("epoch", 1)
        fields = {
            "id": sample["id"] if epoch == 1 else f"{sample['id']}#{epoch}",
            "input": conversation(sample.get("input")),
            "reference": sample.get("target") or None,
            "output": _completion(sample),
            "messages": sample.get("messages") or _exchange(sample),
            "generator": task.get("model"),
            "group": sample["id"] if has_epochs else None,
        }
        item = Item(sample | fields, drops_calls=has_calls(fields["messages"]))
        for scorer, score in (sample.get("scores") or {}).items():
            _add_score(item, scorer, score, _grader(task, scorer, score))
        yield item


def _exchange(sample: dict[str, Any]) -> list[Any] | None:
    """The input and the answer, for a log that was saved without its messages."""
    if not (choices := dig(sample, "output", "choices")):
        return None
    return [*as_messages(sample.get("input"), "user"), choices[0].get("message")]


def _completion(sample: dict[str, Any]) -> str | None:
    choices = dig(sample, "output", "choices")
    completion: str | None = dig(sample, "output", "completion")
    return completion or (message_text(choices[0]["message"]) if choices else None)


def _add_score(item: Item, scorer: str, score: dict[str, Any], model: str | None) -> None:
    """A person's edit replaces the value, and moves the judge's to the head of the history."""
    history = score.get("history") or [score]
    if not history[0].get("provenance"):
        explanation = history[0].get("explanation")
        for metric, value in _by_metric(scorer, history[0].get("value")).items():
            item.grades.append(ToolScore(metric, value, explanation=explanation, model=model))
    edits = {
        dig(edit, "provenance", "author"): edit
        for edit in history
        if edit.get("provenance") and edit.get("value", "UNCHANGED") != "UNCHANGED"
    }
    for author, edit in edits.items():
        for metric, value in _by_metric(scorer, edit["value"]).items():
            item.ratings.append(Rating(metric, value, author, dig(edit, "provenance", "reason")))


def _by_metric(scorer: str, value: Any) -> dict[str, Any]:
    if isinstance(value, list):
        value = dict(enumerate(value))
    if isinstance(value, dict):
        return {f"{scorer}.{key}": part for key, part in value.items()}
    return {scorer: value}


def _grader(task: dict[str, Any], scorer: str, score: dict[str, Any]) -> str | None:
    grading = dig(score, "metadata", "grading")
    options = (
        entry.get("options") for entry in task.get("scorers") or () if entry["name"] == scorer
    )
    candidates = [
        dig(grading[-1], "model") if isinstance(grading, list) and grading else None,
        dig(next(options, None), "model"),
        dig(task, "model_roles", "grader", "model"),
        task.get("model") if grading else None,
    ]
    return next((model for model in candidates if isinstance(model, str)), None)


def _resolved(value: Any, attachments: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: _resolved(inner, attachments) for key, inner in value.items()}
    if isinstance(value, list):
        return [_resolved(inner, attachments) for inner in value]
    if isinstance(value, str) and value.startswith("attachment://"):
        return attachments.get(value.removeprefix("attachment://"), value)
    return value
