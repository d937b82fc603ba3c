"""Moved."""

from judgekit.pipeline.release_check import gate as gate
