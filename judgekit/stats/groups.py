"""Moved."""

from judgekit.stats.intervals import Groups as Groups
from judgekit.stats.intervals import design_effect as design_effect
from judgekit.stats.intervals import effective_groups as effective_groups
from judgekit.stats.intervals import effective_size as effective_size
from judgekit.stats.intervals import group_codes as group_codes
from judgekit.stats.intervals import linked as linked
