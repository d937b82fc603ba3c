"""Moved."""

from judgekit.pipeline.release_check import rate as rate
