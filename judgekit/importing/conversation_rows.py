"""Moved."""

from judgekit.importing.cells import conversation_notes as conversation_notes
from judgekit.importing.cells import found_columns as found_columns
from judgekit.importing.cells import hint_at_conversations as hint_at_conversations
from judgekit.importing.cells import message_columns as message_columns
from judgekit.importing.cells import rows_with_parts as rows_with_parts
from judgekit.importing.cells import without_rivals as without_rivals
