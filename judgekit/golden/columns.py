"""Moved."""

from judgekit.golden.folder import FIELDS as FIELDS
from judgekit.golden.folder import Columns as Columns
from judgekit.golden.folder import check_fields as check_fields
from judgekit.golden.folder import remembered_columns as remembered_columns
