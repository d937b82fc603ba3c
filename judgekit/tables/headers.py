"""Moved."""

from judgekit.tables.delimited import ROWS_SEARCHED as ROWS_SEARCHED
from judgekit.tables.delimited import RawRow as RawRow
from judgekit.tables.delimited import column_key as column_key
from judgekit.tables.delimited import column_names as column_names
from judgekit.tables.delimited import find_header as find_header
from judgekit.tables.delimited import is_blank as is_blank
