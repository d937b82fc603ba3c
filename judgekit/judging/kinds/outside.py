"""Moved."""

from judgekit.judging.outside import FILE_HEAD as FILE_HEAD
from judgekit.judging.outside import PROVIDER as PROVIDER
from judgekit.judging.outside import Score as Score
from judgekit.judging.outside import prompt_hash as prompt_hash
from judgekit.judging.outside import same_model as same_model
