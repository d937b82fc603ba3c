"""DeepEval's test runs."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from judgekit.cases import as_text
from judgekit.importing.exports.shape import Item, ToolScore, conversation, dig, has_calls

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
            "messages": _exchanges([test]),
        }
        yield _item(test, fields)
    for test in run.get("conversationalTestCases") or ():
        turns = test.get("turns") or _exchanges(test.get("testCases") or [])
        # The judge graded the whole conversation, so that is the output.
        fields = {
            "input": test.get("scenario"),
            "reference": test.get("expectedOutcome"),
            "output": conversation(turns),
            "messages": turns and [message for turn in turns for message in _with_context(turn)],
        }
        yield _item(test, fields)


def _exchanges(tests: list[dict[str, Any]]) -> list[dict[str, Any]] | None:
    """Before version 3, a conversation was a list of test cases."""
    return [
        message
        for test in tests
        for message in (
            {"role": "user", "content": test.get("input")},
            {
                "role": "assistant",
                "content": test.get("actualOutput"),
                "toolsCalled": test.get("toolsCalled"),
            },
        )
    ] or None


def _with_context(turn: Any) -> list[Any]:
    """What was retrieved for a turn comes before it, as a result that answers no call."""
    if not (retrieved := dig(turn, "retrievalContext") or dig(turn, "retrieval_context")):
        return [turn]
    result = {
        "role": "tool",
        "name": "retrieval",
        "tool_call_id": "",
        "content": as_text(retrieved),
    }
    return [result, turn]


def _item(test: dict[str, Any], fields: dict[str, Any]) -> Item:
    # Before version 1, the list and each metric's name had other keys.
    metrics = test.get("metricsData") or test.get("metricsMetadata") or ()
    grades = [_grade(metric.get("metric") or metric["name"], metric) for metric in metrics]
    if expectations := test.get("expectationsData"):
        grades.append(_grade("Expectations", expectations))
    grades += _classifications(test.get("classifications") or [])
    # A test's name is by default its position, so the texts give the id.
    return Item(test | fields | {"id": None}, grades, drops_calls=has_calls(fields["messages"]))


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
