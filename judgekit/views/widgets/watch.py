"""Moved."""

from judgekit.views.widgets.panel import LiveSet as LiveSet
