"""Moved."""

from judgekit.improving.tuning import Tuning as Tuning
