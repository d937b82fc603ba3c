"""Moved."""

from judgekit.judging.runner import in_parallel as in_parallel
