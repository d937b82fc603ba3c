"""Moved."""

from judgekit.conversations.judged import FOLDED_ABOVE as FOLDED_ABOVE
from judgekit.conversations.judged import Argument as Argument
from judgekit.conversations.judged import Pane as Pane
from judgekit.conversations.judged import ShownTurn as ShownTurn
from judgekit.conversations.judged import arguments as arguments
from judgekit.conversations.judged import panes as panes
