"""Moved."""

from judgekit.golden.labels import Consensus as Consensus
from judgekit.golden.labels import FirstLabel as FirstLabel
