"""Goes with views.choice_plots.plot_rates."""

from judgekit.pipeline.results import GateResult

RateResult = GateResult
