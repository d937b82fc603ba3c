"""Moved."""

from judgekit.golden.labels import SameWording as SameWording
