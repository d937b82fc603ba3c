"""Label Studio's full JSON export."""

from collections.abc import Iterator
from typing import Any

from judgekit.importing.exports.shape import Item, Rating, ToolScore, dig

NAME = "Label Studio"

_SIDES = {"left": "a", "right": "b"}


def recognises(document: Any) -> bool:
    first = document[0] if isinstance(document, list) and document else None
    return isinstance(dig(first, "data"), dict) and isinstance(dig(first, "annotations"), list)


def items(document: Any) -> Iterator[Item]:
    for task in document:
        item = Item({"data": task["data"], "meta": task.get("meta"), "id": task["id"]})
        item.fields |= task["data"]
        latest: dict[tuple[str | None, str], Rating] = {}
        for annotation in sorted(task["annotations"], key=lambda a: a.get("updated_at") or ""):
            if not annotation.get("was_cancelled"):
                rater, note = _rater(annotation.get("completed_by")), _free_text(annotation)
                for name, value in _answers(annotation):
                    latest[rater, name] = Rating(name, value, rater, note)
        item.ratings += latest.values()
        # Some exports list only the ids of predictions. A prediction's `score` is its confidence.
        for prediction in task.get("predictions") or ():
            model, explanation = dig(prediction, "model_version"), _free_text(prediction)
            for name, value in _answers(prediction):
                item.grades.append(ToolScore(name, value, explanation=explanation, model=model))
        yield item


def _answers(annotation: Any) -> Iterator[tuple[str, Any]]:
    for result in dig(annotation, "result") or ():
        match result.get("value"):
            case {"start": _} | {"x": _}:
                continue  # About a span or a region, not the whole output.
            case {"choices": [_, *_] as chosen}:
                yield result["from_name"], ", ".join(map(str, chosen))
            case {"rating": number} | {"number": number}:
                yield result["from_name"], number
            case {"selected": side}:
                yield result["from_name"], _SIDES.get(side, "tie")


def _free_text(annotation: Any) -> str | None:
    texts = (dig(result, "value", "text") for result in dig(annotation, "result") or ())
    return "\n".join(line for text in texts if isinstance(text, list) for line in text) or None


def _rater(user: Any) -> str | None:
    if isinstance(user, dict):
        return user.get("email") or _rater(user.get("id"))
    return None if user is None else f"user-{user}"
