"""Moved."""

from judgekit.views.report.rendering import EXPANDED_CASES as EXPANDED_CASES
from judgekit.views.report.rendering import Html as Html
from judgekit.views.report.rendering import case_card as case_card
from judgekit.views.report.rendering import fill as fill
from judgekit.views.report.rendering import judge_said as judge_said
from judgekit.views.report.rendering import pictures as pictures
