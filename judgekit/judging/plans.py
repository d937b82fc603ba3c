"""Moved."""

from judgekit.judging.runner import Plan as Plan
