"""DeepEval's test runs."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from judgekit.importing.exports.shape import Item, ToolScore, conversation, dig

NAME = "DeepEval"


def recognises(document: Any) -> bool:
    run = dig(document, "testRunData") or document
    return any(isinstance(dig(run, key), list) for key in ("testCases", "conversationalTestCases"))


def items(document: Any) -> Iterator[Item]:
    run = document.get("testRunData") or document
    for test in run.get("testCases") or ():
        fields = {
            "context": test.get("retrievalContext") or test.get("context"),
            "reference": test.get("expectedOutput"),
            "output": test.get("actualOutput"),
        }
        yield _item(test, fields)
    for test in run.get("conversationalTestCases") or ():
        # The judge graded the whole conversation, so that is the output.
        fields = {
            "input": test.get("scenario"),
            "reference": test.get("expectedOutcome"),
            "output": conversation(test.get("turns") or _exchanges(test)),
        }
        yield _item(test, fields)


def _exchanges(test: dict[str, Any]) -> list[dict[str, Any]] | None:
    """Before version 3, a conversation was a list of test cases."""
    return [
        {"role": role, "content": exchange.get(key)}
        for exchange in test.get("testCases") or ()
        for role, key in (("user", "input"), ("assistant", "actualOutput"))
    ] or None


def _item(test: dict[str, Any], fields: dict[str, Any]) -> Item:
    # Before version 1, the list and each metric's name had other keys.
    metrics = test.get("metricsData") or test.get("metricsMetadata") or ()
    grades = [_grade(metric.get("metric") or metric["name"], metric) for metric in metrics]
    if expectations := test.get("expectationsData"):
        grades.append(_grade("Expectations", expectations))
    grades += _classifications(test.get("classifications") or [])
    # A test's name is by default its position, so the texts give the id.
    return Item(test | fields | {"id": None}, grades)


def _grade(name: str, result: dict[str, Any]) -> ToolScore:
    return ToolScore(
        name,
        result.get("score"),
        passed=result.get("success"),
        explanation=result.get("reason"),
        model=result.get("evaluationModel"),
        problem=result.get("error"),
        threshold=result.get("threshold"),
    )


def _classifications(entries: list[dict[str, Any]]) -> Iterator[ToolScore]:
    """A classifier has an entry for each label that it gave, and the first records its call."""
    by_name = defaultdict(list)
    for entry in entries:
        by_name[entry["name"]].append(entry)
    for name, given in by_name.items():
        labels = ", ".join(sorted(filter(None, (entry.get("label") for entry in given))))
        # Its `success` says that the label was the expected one, not that the output is good.
        yield _grade(name, given[0])._replace(value=labels or None, passed=None)
