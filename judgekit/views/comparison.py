"""Moved."""

from judgekit.improving.comparison import compare as compare
