"""Exploring: read the cases on which judge and label differ, and record why they do."""

from collections import Counter
from dataclasses import replace
from typing import Any

from judgekit.calibration.calibration import Calibration
from judgekit.conversations.judged import judged_words
from judgekit.errors import InputError
from judgekit.golden.consensus import Consensus
from judgekit.golden.labels import CAUSES, Diagnosis, Key
from judgekit.measuring.judged_cases import JudgedCase
from judgekit.views.panes import quote_marks
from judgekit.views.widgets.panel import Actions, Json, Panel, script
from judgekit.views.widgets.parts import answer_parts, criterion_part, text_parts, vote_parts
from judgekit.views.widgets.selection import Filter, Selection
from judgekit.views.widgets.watch import LiveSet

_EXCERPT_CHARACTERS = 80


def explore(calibration: Calibration, *, by: str | None = None) -> "Explorer":
    """Read the cases behind a calibration's figures, in JupyterLab.

    Args:
        calibration: What `certify`, `calibrate` or `Calibration.load` returned.
        by: The name to store with each cause and each corrected label.
    """
    return Explorer(calibration, by)


class Explorer(Panel):
    """The table stays as it was calibrated. Causes and corrected labels show as they are now."""

    _esm = script("overview", "explorer")
    changed = "This case's labels or cause were changed elsewhere. Look again, then choose."

    def __init__(self, calibration: Calibration, by: str | None) -> None:
        self._results, self._judge, self._by = calibration.criteria, calibration.run.judge.name, by
        super().__init__(calibration.golden.path, self._judge)
        self._set = LiveSet(calibration.golden, self._judge)
        self._mode = calibration.golden.rubric.mode
        self.refresh()
        self._failures = {case.failure for case in self._set.golden.cases if case.failure}
        self._rows = {_key(row): row for each in self._results.values() for row in each.rows}
        self._selection = self._select(Filter(next(iter(self._results))))

    def __repr__(self) -> str:
        return f"<Explorer: {self._judge} on {self._set.golden.name}>"

    @property
    def place(self) -> str:
        row = self._selection.current
        return f"{row.criterion.name}/{row.case.id}" if row else ""

    def basis(self) -> object:
        row = self._selection.current
        return row and (self._opened(row), str(self._diagnosis(row)))

    def refresh(self) -> None:
        self._set.refresh()

    def actions(self) -> Actions:
        return {"filter": self._filter, "open": self._selection.open, "save": self._record}

    def screen(self) -> Json:
        selection = self._selection
        name = selection.criterion.name
        screen = selection.screen() | {
            "set": self._set.golden.name,
            "judge": self._judge,
            "criteria": list(self._results),
            "heldOut": self._results[name].held_out,
            "page": [self._listed(position) for position in selection.page],
            **self._tally(name),
        }
        if row := selection.current:
            marks = quote_marks(row.case.texts, row.verdict)
            texts = text_parts(row.case.texts, self._mode, row.criterion, marks)
            screen |= {"case": self._opened(row) | {"texts": texts}, "form": self._form(row)}
        return screen

    def _select(self, chosen: Filter) -> Selection:
        result = self._results[chosen.criterion]
        return Selection(result.criterion, result.rows, chosen)

    def _filter(self, **changes: Any) -> None:
        self._selection = self._select(replace(self._selection.filter, **changes))

    def _consensus(self, row: JudgedCase) -> Consensus:
        """The calibration's, which knows when verdicts were seen, unless the label has changed."""
        then, now = row.consensus, self._set.by_key.get(_key(row), row.consensus)
        return then if (now.votes, now.decision) == (then.votes, then.decision) else now

    def _diagnosis(self, row: JudgedCase) -> Diagnosis | None:
        return self._set.diagnoses.get(_key(row))

    def _former_level(self, row: JudgedCase) -> str | None:
        """The level to go back to, if the label was corrected along with this judge's cause."""
        found, consensus = self._diagnosis(row), self._consensus(row)
        if not (found and found.cause == "label_wrong" and consensus.decision):
            return None
        first = consensus.first_label()
        return first.level if first and first.level != consensus.level else None

    def _is_outdated(self, row: JudgedCase) -> bool:
        golden = self._set.golden
        case, criterion = (
            golden.by_id.get(row.case.id),
            golden.rubric.criteria.get(row.criterion.name),
        )
        return not (
            case
            and criterion
            and (case.digest, criterion.digest) == (row.case.digest, row.criterion.digest)
            and _key(row) in self._set.by_key
        )

    def _needs_cause(self, row: JudgedCase) -> bool:
        """As in the report: a corrected label ends its disagreement, and still counts."""
        return row.judge != row.human or self._consensus(row).after_verdict

    def _tally(self, criterion: str) -> Json:
        rows = (self._rows.get(key) for key in self._set.diagnoses if key[1] == criterion)
        counted = [
            (row, found)
            for row in rows
            if row and self._needs_cause(row) and (found := self._diagnosis(row))
        ]
        causes = Counter(found.cause for _, found in counted)
        failures = Counter(found.failure for _, found in counted if found.failure)
        return {
            "causes": [
                {"name": cause, "title": title, "count": causes[cause]}
                for cause, title in CAUSES.items()
            ],
            "failures": failures.most_common(),
            "knownFailures": sorted(self._failures.union(failures)),
            "corrected": sum(self._consensus(row).after_verdict for row, _ in counted),
        }

    def _listed(self, position: int) -> Json:
        row = self._selection.rows[position]
        return {
            "position": position,
            "id": row.case.id,
            "excerpt": judged_words(row.case.texts, "last_reply")[:_EXCERPT_CHARACTERS],
            "direction": row.direction,
            "diagnosed": self._diagnosis(row) is not None,
        }

    def _opened(self, row: JudgedCase) -> Json:
        consensus, diagnosis = self._consensus(row), self._diagnosis(row)
        decision = consensus.decision
        return {
            "id": row.case.id,
            "tags": row.case.tags,
            "failure": row.case.failure,
            "label": consensus.level or row.human,
            "verdict": row.judge,
            "afterVerdict": consensus.after_verdict,
            "formerLevel": self._former_level(row),
            "outdated": self._is_outdated(row),
            "needsCause": self._needs_cause(row),
            "recorded": diagnosis and CAUSES[diagnosis.cause],
            "criterion": criterion_part(row.criterion),
            "answers": answer_parts(row),
            "votes": vote_parts(row.case.id, row.criterion, consensus),
            "decision": decision and {"level": decision.level, "reason": decision.reason},
        }

    def _form(self, row: JudgedCase) -> dict[str, str]:
        found = self._diagnosis(row)
        return self.form(
            cause=found.cause if found else None,
            failure=found.failure if found else None,
            note=found.note if found else None,
            level=self._consensus(row).level if self._consensus(row).after_verdict else None,
        )

    def _record(self) -> None:
        row = self._selection.current
        form = self._form(row) if row else {}
        cause = next((each for each in CAUSES if each == form.get("cause")), None)
        if row is None or cause is None:
            raise InputError("Choose a cause first.")
        if self._is_outdated(row):
            raise InputError(
                "This case, its labels or its criterion were edited after the judge ran. "
                "Calibrate again, and explore the new verdicts."
            )
        note = form["note"].strip() or None
        if cause == "label_wrong":
            self._correct(row, form["level"], note)
        elif former := self._former_level(row):
            self._relabel(row, former, "The correction was taken back.")
        failure = (cause == "judge_wrong" and form["failure"].strip()) or None
        self._set.diagnose(_key(row), cause, failure=failure, note=note, by=self._by)
        self._drafts.pop(self.place, None)

    def _correct(self, row: JudgedCase, level: str, note: str | None) -> None:
        if level and level != self._consensus(row).level:
            self._relabel(row, level, note or "The label was found to be wrong.")
        elif not (level and self._consensus(row).after_verdict):
            self._drafts.get(self.place, {}).pop("level", None)
            raise InputError("Choose the right level, which must differ from the label.")

    def _relabel(self, row: JudgedCase, level: str, reason: str) -> None:
        self._set.decide(_key(row), level, reason=reason, by=self._by, after_verdict=True)


def _key(row: JudgedCase) -> Key:
    return row.case.id, row.criterion.name
