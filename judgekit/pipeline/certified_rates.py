"""Moved."""

from judgekit.pipeline.release_check import pass_rate as pass_rate
