"""Moved."""

from judgekit.golden.labels import is_swapped as is_swapped
from judgekit.golden.labels import turned_level as turned_level
from judgekit.golden.labels import turned_texts as turned_texts
