"""Moved."""

from judgekit.certificates.tries import history as history
