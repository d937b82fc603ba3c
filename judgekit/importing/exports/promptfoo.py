"""What `promptfoo eval -o results.json` writes."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from judgekit.conversations.reading import as_messages, holds_messages, parsed
from judgekit.files import digest
from judgekit.importing.exports.shape import Item, Rating, ToolScore, dig

NAME = "promptfoo"


def recognises(document: Any) -> bool:
    return isinstance(dig(document, "results", "results"), list)


def items(document: Any) -> Iterator[Item]:
    default_grader = dig(document, "config", "defaultTest", "options", "provider")
    for row in document["results"]["results"]:
        variables = row.get("vars") or {}
        fields = {
            # A row's own id is new at each run, so the texts give the id.
            "id": None,
            "input": dig(row, "prompt", "raw"),
            "context": variables.get("context"),
            "reference": variables.get("reference"),
            "output": dig(row, "response", "output"),
            "messages": _messages(dig(row, "prompt", "raw"), dig(row, "response", "output")),
            "generator": _model(row.get("provider")),
            "group": digest(sorted(variables.items())) if variables else None,
        }
        item = Item(row | fields)
        grader = dig(row, "testCase", "options", "provider") or default_grader
        uses: Counter[str] = Counter()
        # A rating in the viewer overwrites the row's overall result, so only components count.
        for result in dig(row, "gradingResult", "componentResults") or ():
            assertion = result.get("assertion") or {}
            if assertion.get("type") == "human":
                level = "pass" if result["pass"] else "fail"
                item.ratings.append(Rating("human", level, note=result.get("comment")))
            elif metric := assertion.get("metric") or assertion.get("type"):
                uses[metric] += 1
                name = metric if uses[metric] == 1 else f"{metric}-{uses[metric]}"
                item.grades.append(_grade(name, result, assertion.get("provider") or grader))
        yield item


def _messages(prompt: Any, output: Any) -> list[Any] | None:
    if output is None:
        return None
    prompt = parsed(prompt) if holds_messages(prompt) else prompt
    return [*as_messages(prompt or "", "user"), *as_messages(output, "assistant")]


def _grade(metric: str, result: dict[str, Any], grader: Any) -> ToolScore:
    reason = result.get("reason")
    problem = (reason or "the grader failed") if dig(result, "metadata", "graderError") else None
    return ToolScore(
        metric, result.get("score"), result.get("pass"), reason, _model(grader), problem
    )


def _model(provider: Any) -> str | None:
    """A provider is given by its id, as an object, or as one of those per kind of call."""
    if isinstance(provider, dict):
        return _model(provider.get("id") or provider.get("modelName") or provider.get("text"))
    return provider if isinstance(provider, str) else None
