"""Moved."""

from judgekit.judging.combining import CODE_SIGNALS as CODE_SIGNALS
from judgekit.judging.combining import OWN as OWN
from judgekit.judging.combining import READINGS as READINGS
from judgekit.judging.combining import code_signal as code_signal
from judgekit.judging.combining import in_words as in_words
from judgekit.judging.combining import judge_of as judge_of
from judgekit.judging.combining import judge_signals as judge_signals
