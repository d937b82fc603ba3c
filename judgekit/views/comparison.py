"""A comparison as a notebook shows it, with each table's plot beneath it."""

from collections.abc import Iterable
from typing import Any

from judgekit.calibration.calibration import Calibration
from judgekit.display import to_html
from judgekit.golden.golden_set import GoldenSet
from judgekit.improving import comparison
from judgekit.judging.judge import Judge
from judgekit.judging.runs import Run


class Comparison(comparison.Comparison):
    """What `compare` found. `cheapest` and `ranking` give a criterion's judges."""

    def _repr_html_(self) -> str:
        # Imported here, so that the terminal does not wait for matplotlib.
        from judgekit.views.choice_plots import plot_costs
        from judgekit.views.figures import HEIGHT, lone_axes

        parts = []
        for name in self.criteria:
            chart, ax = lone_axes(HEIGHT)
            plot_costs(self, name, ax=ax)
            parts += [to_html(self._answer(name)), chart.as_html(f"{name}: kappa against cost")]
        return "".join([*parts, to_html(self._changes())])


def compare(
    golden: GoldenSet, judges: Iterable[Judge | Run | Calibration], **options: Any
) -> Comparison:
    """Rank judges on the same cases, and name the cheapest that is good enough.

    It writes no history and no certificate, but the ledger records the verdicts as seen.

    Args:
        golden: The labelled set.
        judges: Two or more judges, or their runs or calibrations. What each fixed and broke is
            told against the first.
        **options: Those of `Judge.run`, for each judge that has to be run.
    """
    return Comparison(comparison.compare(golden, judges, **options).criteria)
