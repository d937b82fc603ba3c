"""Moved."""

from judgekit.importing.drawing import MIN_PER_STRATUM as MIN_PER_STRATUM
from judgekit.importing.drawing import signal_of as signal_of
from judgekit.importing.drawing import stratify as stratify
