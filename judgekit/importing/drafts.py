"""Moved."""

from judgekit.importing.intake import new_set as new_set
