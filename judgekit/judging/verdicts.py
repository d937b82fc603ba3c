"""Moved."""

from judgekit.judging.runs import Answer as Answer
from judgekit.judging.runs import Claim as Claim
from judgekit.judging.runs import Verdict as Verdict
from judgekit.judging.runs import case_of as case_of
from judgekit.judging.runs import plain_text as plain_text
from judgekit.judging.runs import storable as storable
