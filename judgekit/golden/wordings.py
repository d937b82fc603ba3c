"""Moved."""

from judgekit.golden.logs import SameWording as SameWording
