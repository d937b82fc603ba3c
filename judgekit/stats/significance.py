"""Moved."""

from judgekit.stats.intervals import fisher_higher as fisher_higher
from judgekit.stats.intervals import holm as holm
from judgekit.stats.intervals import t_critical as t_critical
