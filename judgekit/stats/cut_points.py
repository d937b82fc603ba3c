"""Moved."""

from judgekit.stats.fitting import Goal as Goal
from judgekit.stats.fitting import best_cuts as best_cuts
from judgekit.stats.fitting import choose_cuts as choose_cuts
from judgekit.stats.intervals import Floats as Floats
from judgekit.stats.intervals import Mask as Mask
from judgekit.stats.intervals import Ranks as Ranks
