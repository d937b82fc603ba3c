"""Moved."""

from judgekit.certificates.checks import StoredCheck as StoredCheck
from judgekit.certificates.checks import add_to_set as add_to_set
