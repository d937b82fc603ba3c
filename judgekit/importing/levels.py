"""Moved."""

from judgekit.rubric import order_levels as order_levels
from judgekit.rubric import renamer as renamer
