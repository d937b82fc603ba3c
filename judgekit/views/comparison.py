"""A comparison as a notebook shows it, with each table's plot beneath it."""

from collections.abc import Iterable
from typing import Unpack

from judgekit.calibration.calibration import Calibration
from judgekit.display import to_html
from judgekit.golden.golden_set import GoldenSet
from judgekit.improving import comparison
from judgekit.judging.judge import Judge
from judgekit.judging.runner import RunOptions
from judgekit.judging.runs import Run


class Comparison(comparison.Comparison):
    """What `compare` found. `best`, `cheapest` and `ranking` give its judges."""

    def _repr_html_(self) -> str:
        # Imported here, so that the terminal does not wait for matplotlib.
        from judgekit.views.figures import HEIGHT, lone_axes
        from judgekit.views.plots import plot_costs

        parts = [to_html(self._edits())]
        for name, contenders in self.criteria.items():
            parts.append(to_html(self._figures(name)))
            if len(contenders) > 1:
                chart, ax = lone_axes(HEIGHT)
                plot_costs(self, name, ax=ax)
                parts.append(chart.as_html(f"{name}: kappa against cost"))
            parts.append(to_html(self._answer(name)))
        return "".join(parts)


def compare(
    golden: GoldenSet, judges: Iterable[Judge | Run | Calibration], **options: Unpack[RunOptions]
) -> Comparison:
    """Rank judges on the same cases, and name the cheapest that is good enough.

    It writes no certificate. Each judge is recorded as a look at the labels, so the best of many
    needs more evidence than a first try.

    Args:
        golden: The labelled set.
        judges: Judges, or their runs or calibrations. One that is given twice counts once. What
            each fixed and broke is told against the first.
        **options: Those of `Judge.run`, for each judge that has to be run.
    """
    return Comparison(comparison.compare(golden, judges, **options).criteria)
