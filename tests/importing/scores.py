"""What a file records of a judge, before any judge is declared."""

from judgekit.importing.case_rows import CaseRows
from judgekit.importing.scores import scores_in


def read_scores(source, columns=None, scores=None):
    rows = CaseRows(source, columns, keep=None)
    cases = rows.cases()
    return cases, scores_in(rows.contents, cases, scores or {})
