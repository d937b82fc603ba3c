"""Moved."""

from judgekit.judging.model_names import alias_warning as alias_warning
