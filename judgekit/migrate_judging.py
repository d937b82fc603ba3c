"""Judge files and saved runs of earlier versions, as today's."""

from collections.abc import MutableMapping, Sequence
from typing import Any


def judge_table(table: Any) -> Any:
    """A judge file's top level, or a criterion's table or card. `thresholds` are now `cuts`.

    Cuts that were marked `out_of_fold` now count as tuned on their `tuned_on` cases.
    """
    if not isinstance(table, dict) or table.keys().isdisjoint(("thresholds", "out_of_fold")):
        return table
    table = dict(table)
    _rename_judge_keys(table)
    return table


def judge_document(document: MutableMapping[str, Any]) -> None:
    """The same changes, made in place in a whole judge file that is about to be saved."""
    for table in (document, *document.get("criteria", {}).values()):
        _rename_judge_keys(table)


def _rename_judge_keys(table: MutableMapping[str, Any]) -> None:
    table.pop("out_of_fold", None)
    if "thresholds" in table:
        table["cuts"] = table.pop("thresholds")


def run_lacks_verdicts(verdicts: Sequence[Any], usage: Any, models: Sequence[str]) -> bool:
    """Whether a run that was saved without its number of verdicts has since been cut short.

    It has, if it used more answers or tokens than it holds. A chat model's calls include retries.
    """
    answers = sum(
        len(each.repeats or [each]) * len(each.orders or [each]) * (2 if each.escalated_from else 1)
        for each in verdicts
    )
    never_retries = all(model.startswith(("local/", "python/")) for model in models)
    if usage.cached + usage.calls * never_retries > answers:
        return True
    held = (answer for each in verdicts for answer in (each, each.escalated_from) if answer)
    tokens = sum(answer.input_tokens or 0 for answer in held)
    return (usage.input_tokens or 0) > tokens and not any(each.repeats for each in verdicts)
