"""Moved."""

from judgekit.pipeline.release_check import assert_passes as assert_passes
