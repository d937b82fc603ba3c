"""Moved."""

from judgekit.stats.raters import rater_gap as rater_gap
