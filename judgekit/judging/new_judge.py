"""Moved."""

from judgekit.judging.judge_files import new_judge as new_judge
