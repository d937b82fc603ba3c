"""Moved."""

from judgekit.stats.rates import RateDifference as RateDifference
from judgekit.stats.rates import Release as Release
from judgekit.stats.rates import corrected_difference as corrected_difference
