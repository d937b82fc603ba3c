"""Moved."""

from judgekit.importing.cells import is_list as is_list
from judgekit.importing.cells import unpacked as unpacked
from judgekit.importing.cells import unpacked_texts as unpacked_texts
