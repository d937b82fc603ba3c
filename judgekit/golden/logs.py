"""Moved."""

from judgekit.golden.labels import Log as Log
from judgekit.golden.labels import SameWording as SameWording
from judgekit.golden.labels import Wording as Wording
