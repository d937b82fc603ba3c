"""Moved."""

from judgekit.stats.agreement import kappa_difference as kappa_difference
