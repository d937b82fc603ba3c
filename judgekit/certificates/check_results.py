"""Moved."""

from judgekit.certificates.checks import checks_folder as checks_folder
from judgekit.certificates.checks import every_check as every_check
