"""Goes with views.plots.plot_trend and rendering.gate_report."""

from pathlib import Path

from judgekit.golden.golden_set import GoldenSet
from judgekit.pipeline.history import folder
from judgekit.pipeline.history import latest_run as latest_run
from judgekit.pipeline.results import HistoryPoint

TrendPoint = HistoryPoint


def gate_folder(golden: GoldenSet, judge_name: str, *, sampled: bool = False) -> Path:
    return folder(golden.name, judge_name, "gate", sampled=sampled)
