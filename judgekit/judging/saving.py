"""Moved."""

from judgekit.judging.judge_files import holds as holds
