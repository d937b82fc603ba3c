"""Moved."""

from judgekit.measuring.agree import agree as agree
