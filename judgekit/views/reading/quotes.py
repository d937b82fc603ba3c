"""Moved."""

from judgekit.views.panes import quote_marks as quote_marks
