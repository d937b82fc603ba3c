"""Exploring: read the cases on which judge and label differ, and record why they do."""

import copy
from collections import Counter
from dataclasses import replace
from typing import Any

from judgekit.errors import InputError
from judgekit.golden.labels import CAUSES, Diagnosis
from judgekit.golden.settling import Consensus
from judgekit.trust.calibration import Calibration
from judgekit.trust.rows import Row
from judgekit.views.widgets.evidence import answer_parts, highlights
from judgekit.views.widgets.panel import Actions, Json, Panel, script
from judgekit.views.widgets.parts import criterion_part, text_parts, vote_parts
from judgekit.views.widgets.selection import Filter, Selection

_EXCERPT_CHARACTERS = 80


def explore(calibration: Calibration, *, by: str | None = None) -> "Explorer":
    """Read the cases behind a calibration's figures. `by` signs the causes that are recorded."""
    return Explorer(calibration, by)


class Explorer(Panel):
    """The table stays as it was calibrated. Causes and corrected labels show as they are now."""

    _esm = script("overview.js", "explorer.js")

    def __init__(self, calibration: Calibration, by: str | None) -> None:
        super().__init__()
        self._results, self._judge, self._by = calibration.criteria, calibration.run.judge.name, by
        self._golden = golden = copy.copy(calibration.golden)
        self._diagnoses, self._consensus = golden.diagnoses(), golden.consensus()
        self._failures = {case.failure for case in golden.cases if case.failure}
        self._rows = {
            (row.case.id, name): row for name, each in self._results.items() for row in each.rows
        }
        self._selection = self._select(Filter(next(iter(self._results))))

    def __repr__(self) -> str:
        return f"<Explorer: {self._judge} on {self._golden.name}>"

    @property
    def place(self) -> str:
        row = self._selection.current
        return f"{row.criterion.name}/{row.case.id}" if row else ""

    def actions(self) -> Actions:
        return {"filter": self._filter, "open": self._selection.open, "save": self._record}

    def screen(self) -> Json:
        selection = self._selection
        name = selection.criterion.name
        screen = selection.screen() | {
            "set": self._golden.name,
            "judge": self._judge,
            "criteria": list(self._results),
            "heldOut": self._results[name].held_out,
            "page": [self._listed(position) for position in selection.page],
            **self._tally(name),
        }
        if row := selection.current:
            screen |= {"case": self._opened(row), "form": self._form(row)}
        return screen

    def _select(self, chosen: Filter) -> Selection:
        result = self._results[chosen.criterion]
        return Selection(result.criterion, result.rows, chosen)

    def _filter(self, **changes: Any) -> None:
        self._selection = self._select(replace(self._selection.filter, **changes))

    def _standing(self, row: Row) -> Consensus:
        return self._consensus[row.criterion.name].get(row.case.id, row.consensus)

    def _diagnosis(self, row: Row) -> Diagnosis | None:
        return self._diagnoses.get((row.case.id, row.criterion.name))

    def _needs_cause(self, row: Row) -> bool:
        """As in the report: a corrected label ends its disagreement, and still counts."""
        return row.judge != row.human or self._standing(row).after_verdict

    def _tally(self, criterion: str) -> Json:
        rows = {key: self._rows.get(key) for key in self._diagnoses if key[1] == criterion}
        counted = {key: row for key, row in rows.items() if row and self._needs_cause(row)}
        causes = Counter(self._diagnoses[key].cause for key in counted)
        failures = Counter(filter(None, (self._diagnoses[key].failure for key in counted)))
        return {
            "causes": [
                {"name": cause, "title": title, "count": causes[cause]}
                for cause, title in CAUSES.items()
            ],
            "failures": failures.most_common(),
            "knownFailures": sorted(self._failures.union(failures)),
            "corrected": sum(self._standing(row).after_verdict for row in counted.values()),
        }

    def _listed(self, position: int) -> Json:
        row = self._selection.rows[position]
        return {
            "position": position,
            "id": row.case.id,
            "excerpt": row.case.output[:_EXCERPT_CHARACTERS],
            "direction": row.direction,
            "diagnosed": self._diagnosis(row) is not None,
        }

    def _opened(self, row: Row) -> Json:
        standing, diagnosis = self._standing(row), self._diagnosis(row)
        decision = standing.decision
        return {
            "id": row.case.id,
            "tags": row.case.tags,
            "failure": row.case.failure,
            "label": standing.level or row.human,
            "verdict": row.judge,
            "afterVerdict": standing.after_verdict,
            "needsCause": self._needs_cause(row),
            "recorded": diagnosis and CAUSES[diagnosis.cause],
            "texts": text_parts(row.case.texts, highlights(row)),
            "criterion": criterion_part(row.criterion),
            "answers": answer_parts(row),
            "votes": vote_parts(row.case.id, row.criterion, standing),
            "decision": decision and {"level": decision.level, "reason": decision.reason},
        }

    def _form(self, row: Row) -> dict[str, str]:
        found = self._diagnosis(row)
        return self.form(
            cause=found.cause if found else None,
            failure=found.failure if found else None,
            note=found.note if found else None,
            level=self._standing(row).level,
        )

    def _record(self) -> None:
        row = self._selection.current
        form = self._form(row) if row else {}
        cause = next((each for each in CAUSES if each == form.get("cause")), None)
        if row is None or cause is None:
            raise InputError("Choose a cause first.")
        case, criterion = key = row.case.id, row.criterion.name
        note = form["note"].strip() or None
        failure = form["failure"].strip() if cause == "judge_wrong" else None
        self._diagnoses[key] = self._golden.diagnose(
            case,
            criterion,
            cause,
            failure=failure or None,
            note=note,
            judge=self._judge,
            by=self._by,
        )
        if cause == "label_wrong" and form["level"] not in ("", self._standing(row).level):
            self._correct(row, form["level"], note or "The label was found to be wrong.")
        self._drafts.pop(self.place, None)

    def _correct(self, row: Row, level: str, reason: str) -> None:
        case, criterion = row.case.id, row.criterion.name
        decision = self._golden.decide(
            case, criterion, level, reason=reason, by=self._by, after_verdict=True
        )
        self._consensus[criterion][case] = replace(
            self._standing(row), decision=decision, level=decision.level, after_verdict=True
        )
