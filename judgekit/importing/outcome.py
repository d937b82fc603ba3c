"""Moved."""

from judgekit.importing.intake import Imported as Imported
