"""Moved."""

from judgekit.pipeline.results import GateResult as GateResult
