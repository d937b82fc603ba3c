"""Moved."""

from judgekit.views.plots import plot_trade as plot_trade
from judgekit.views.plots import save_trade as save_trade
