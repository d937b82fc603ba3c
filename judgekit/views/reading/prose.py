"""Moved."""

from judgekit.views.panes import text_html as text_html
