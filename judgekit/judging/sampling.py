"""Moved."""

from judgekit.judging.runner import sample_over_tags as sample_over_tags
from judgekit.judging.runner import systematic as systematic
from judgekit.judging.runs import outputs_hash as outputs_hash
