"""Moved."""

from judgekit.judging.backend import Question as Question
from judgekit.judging.backend import Task as Task
