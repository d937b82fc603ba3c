import re


def judge(case, criterion):
    days = {re.search(r"(\d+) days", text)[1] for text in (case.output, case.context)}
    return "pass" if len(days) == 1 else "fail"
