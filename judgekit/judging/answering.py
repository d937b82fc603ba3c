"""Moved."""

from judgekit.judging.backend import Assignment as Assignment
from judgekit.judging.runs import total as total
