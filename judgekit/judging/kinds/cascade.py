"""Moved."""

from judgekit.judging.combining import is_unsure as is_unsure
