"""What a judge that runs in another tool said, in that tool's own terms."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import isfinite
from pathlib import Path
from typing import Any

from judgekit import workspace
from judgekit.advice import option
from judgekit.cases import Case, as_text
from judgekit.errors import InputError, choices
from judgekit.files import now, read_log, validate
from judgekit.golden.columns import Columns
from judgekit.golden.golden_set import GoldenSet
from judgekit.importing.case_rows import CaseRows
from judgekit.importing.exports import Contents
from judgekit.importing.exports.shape import ToolScore
from judgekit.judging.kinds.outside import Score
from judgekit.tables.table import TableSource, is_missing

_NUMBER = re.compile(r"(?i)[+-]?(\d*[.,]?\d+(e[+-]?\d+)?|nan|inf)")


def read_scores(
    source: TableSource,
    *,
    columns: Columns | None = None,
    scores: Mapping[str, str] | None = None,
    encoding: str | None = None,
    folder: Path | None = None,
) -> tuple[list[Case], list[Score]]:
    """Read cases with their scores. `scores` maps each metric to its column in a table.

    An export names its own metrics, and all are returned. `folder` is a set that remembers columns.
    """
    apart = list((scores or {}).values())
    rows = CaseRows.open(source, columns, apart=apart, encoding=encoding, folder=folder)
    cases = rows.cases()
    return cases, scores_in(rows.contents, cases, scores or {})


def stored_scores(golden: GoldenSet, judge_name: str) -> list[Score]:
    """The last imported score for each case and metric."""
    log = read_log(Score, scores_file(golden.path, judge_name))
    return list({(score.case, score.metric): score for _, score in log}.values())


def scores_file(folder: Path, judge_name: str) -> Path:
    return folder / "imported" / f"{workspace.file_name(judge_name, 'judge')}.jsonl"


def scores_in(
    contents: Contents,
    cases: Sequence[Case],
    columns: Mapping[str, str],
    explanation_column: str | None = None,
) -> list[Score]:
    """The scores in a source, given the case of each row."""
    table, time = contents.table, now()
    if contents.tool:
        found = [(row, score) for row, item in enumerate(contents.items) for score in item.grades]
    elif columns:
        found = list(_column_scores(contents, columns, explanation_column))
    else:
        raise InputError(
            f"{table.name}: say which column holds the judge's scores, with "
            f"{option(scores={'CRITERION': 'COLUMN'})}. {choices('score', table.columns)}"
        )
    inverted = _lower_is_better(score for _, score in found)
    scores = []
    for row, score in found:
        fields = {"case": cases[row].id, "case_hash": cases[row].digest, "time": time}
        direction = {"lower_is_better": True} if score.metric in inverted else {"threshold": None}
        scores.append(validate(Score, _fields(score) | fields | direction, table.place(row)))
    return scores


def _lower_is_better(found: Iterable[ToolScore]) -> set[str]:
    """The metrics whose own verdicts pass low values. No tool records the direction itself."""
    good, bad = defaultdict[str, list[float]](list), defaultdict[str, list[float]](list)
    # Positive where a verdict is what "higher is better" would give at its threshold.
    margins = defaultdict[str, list[float]](list)
    for score in found:
        if score.problem or score.passed is None or not isinstance(score.value, int | float):
            continue
        (good if score.passed else bad)[score.metric].append(score.value)
        if isinstance(score.threshold, int | float) and (above := score.value - score.threshold):
            margins[score.metric].append(above if score.passed else -above)
    by_threshold = {metric for metric, each in margins.items() if max(each) < 0}
    both = (good.keys() & bad.keys()) - margins.keys()
    return by_threshold | {metric for metric in both if max(good[metric]) < min(bad[metric])}


def _column_scores(
    contents: Contents, columns: Mapping[str, str], explanation_column: str | None
) -> Iterator[tuple[int, ToolScore]]:
    table = contents.table
    reasons = table.column(explanation_column) if explanation_column else [None] * len(table)
    for metric, column in columns.items():
        for row, value in enumerate(table.column(column)):
            yield row, ToolScore(metric, value, explanation=reasons[row])


def _fields(score: ToolScore) -> dict[str, Any]:
    value, problem = score.value, as_text(score.problem) or None
    if isinstance(value, str) and _NUMBER.fullmatch(value.strip()):
        value = float(value.replace(",", "."))
    if isinstance(value, float) and not isfinite(value):
        problem = problem or "the score is not a number"
    elif is_missing(value) and score.passed is None:
        problem = problem or "no score was recorded"
    fields = score._asdict() | {"explanation": as_text(score.explanation), "problem": problem}
    if problem:
        # Tools record a failed call as a score of 0.
        return fields | {"value": None, "passed": None}
    return fields | {"value": value if isinstance(value, int | float) else as_text(value)}
