"""Moved."""

from judgekit.golden.labels import EntryKind as EntryKind
from judgekit.golden.labels import Log as Log
from judgekit.golden.labels import SameWording as SameWording
from judgekit.golden.labels import Wording as Wording
from judgekit.golden.labels import read_entries as read_entries
from judgekit.golden.labels import sort_out as sort_out
