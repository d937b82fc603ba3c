"""Moved."""

from judgekit.golden.folder import allow_merges as allow_merges
