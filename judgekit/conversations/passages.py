"""Moved."""

from judgekit.conversations.reading import read_passages as read_passages
from judgekit.conversations.turns import Passage as Passage
from judgekit.conversations.turns import Passages as Passages
