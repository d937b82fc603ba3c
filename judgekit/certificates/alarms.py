"""Moved."""

from judgekit.certificates.checks import Alarms as Alarms
from judgekit.certificates.checks import alarms as alarms
from judgekit.certificates.checks import bears_on as bears_on
from judgekit.certificates.checks import certificates_of as certificates_of
from judgekit.certificates.checks import cleared_checks as cleared_checks
from judgekit.certificates.checks import suspensions as suspensions
