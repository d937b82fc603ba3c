"""Moved."""

from judgekit.views.widgets.panel import criterion_part as criterion_part
from judgekit.views.widgets.panel import is_revealed as is_revealed
from judgekit.views.widgets.panel import require_unrevealed as require_unrevealed
from judgekit.views.widgets.panel import text_parts as text_parts
from judgekit.views.widgets.panel import vote_parts as vote_parts
