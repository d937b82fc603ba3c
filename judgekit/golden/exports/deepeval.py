"""DeepEval's test runs."""

from collections.abc import Iterator
from typing import Any

from judgekit.golden.exports.shape import Grade, Item, conversation, dig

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
            "output": conversation(test.get("turns")),
        }
        yield _item(test, fields)


def _item(test: dict[str, Any], fields: dict[str, Any]) -> Item:
    grades = [
        Grade(
            metric["name"],
            metric.get("score"),
            passed=metric.get("success"),
            explanation=metric.get("reason"),
            model=metric.get("evaluationModel"),
            problem=metric.get("error"),
        )
        for metric in test.get("metricsData") or ()
    ]
    # A test's name is by default its position, so the texts give the id.
    return Item(test | fields | {"id": None}, grades)
