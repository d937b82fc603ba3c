"""Making or extending a golden set from a table or another tool's export."""

from judgekit.golden.case_rows import read_cases

__all__ = ["read_cases"]
