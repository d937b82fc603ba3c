"""Moved."""

from judgekit.importing.scores import holds_run as holds_run
from judgekit.importing.scores import read_outputs as read_outputs
from judgekit.importing.scores import read_verdicts as read_verdicts
