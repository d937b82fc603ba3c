"""Moved."""

from judgekit.importing.exports import Item as Item
from judgekit.importing.exports import Rating as Rating
from judgekit.importing.exports import ToolScore as ToolScore
from judgekit.importing.exports import dig as dig
