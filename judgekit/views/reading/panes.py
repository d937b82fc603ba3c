"""Moved."""

from judgekit.views.panes import EXCERPT_CHARACTERS as EXCERPT_CHARACTERS
from judgekit.views.panes import Marks as Marks
from judgekit.views.panes import PaneWriter as PaneWriter
