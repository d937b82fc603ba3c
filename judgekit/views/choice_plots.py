"""Moved."""

from judgekit.views.plots import plot_costs as plot_costs
from judgekit.views.report.gate import plot_rates as plot_rates
