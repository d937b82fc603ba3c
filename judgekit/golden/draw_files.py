"""Moved."""

from judgekit.golden.draws import Draw as Draw
from judgekit.golden.draws import Stratum as Stratum
from judgekit.golden.draws import outputs_hash as outputs_hash
