"""Moved."""

from judgekit.judging.combining import JUROR as JUROR
from judgekit.judging.combining import explain as explain
from judgekit.judging.combining import level_under as level_under
from judgekit.judging.combining import points_under as points_under
