"""Moved."""

from judgekit.conversations.turns import READS_PARTS as READS_PARTS
from judgekit.conversations.turns import WRITES_PARTS as WRITES_PARTS
from judgekit.conversations.turns import format_for as format_for
