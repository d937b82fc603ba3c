"""The cases that the explorer and the report show, and the causes that people recorded for them."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from judgekit.calibration.calibration import Calibration
from judgekit.golden.labels import CAUSES, Diagnosis, Key
from judgekit.measuring.table import directions, ranks


def shown_rows(calibration: Calibration, criterion: str) -> pd.DataFrame:
    """One criterion's labelled and judged cases outside the hold-out, with their `direction`.

    The widest gaps come first, and lenient before harsh, as those are the costly mistakes.
    """
    result = calibration[criterion]
    table, scale = result.table, result.agreement.scale
    readable = result.consensus.keys() & calibration.run.by_criterion[criterion].keys()
    rows = table[table.case.isin(readable) & table.human.notna() & ~table.held_out]
    gap = (ranks(rows.judge, scale) - ranks(rows.human, scale)) * rows.judge.notna()
    rows = rows.assign(direction=directions(rows, scale), gap=gap, width=abs(gap))
    return rows.sort_values(["width", "gap"], ascending=False, kind="stable").reset_index(drop=True)


def with_causes(rows: pd.DataFrame, diagnoses: Mapping[Key, Diagnosis]) -> pd.DataFrame:
    """Shown rows with their recorded `cause`, and the `mistake` that was typed with it.

    Mistakes that differ only in letter case or spacing take the first one's spelling.
    """
    spellings: dict[str, str] = {}
    found = []
    for key in zip(rows.case, rows.criterion, strict=True):
        diagnosis = diagnoses.get(key)
        typed = " ".join((diagnosis.failure or "").split()) if diagnosis else ""
        found.append((diagnosis and diagnosis.cause, spellings.setdefault(typed.casefold(), typed)))
    recorded = pd.DataFrame(found, index=rows.index, columns=["cause", "mistake"])
    # A cause lapses once the judge agrees, unless it was the label that gave way.
    counts = (rows.direction != "agrees") | (recorded.cause == "label_wrong")
    return rows.join(recorded.where(counts).fillna(""))


def count_causes(rows: pd.DataFrame) -> list[dict[str, Any]]:
    """For each cause, its `name`, `title` and `count`, and its `mistakes`, commonest first."""
    counted = []
    for cause, title in CAUSES.items():
        typed = rows.mistake[rows.cause == cause]
        mistakes = list(typed[typed != ""].value_counts().items())
        counted.append({"name": cause, "title": title, "count": len(typed), "mistakes": mistakes})
    return counted
