"""Exploring: read the cases on which judge and label differ, and record why they do.

The report lists the same rows, and counts the same causes.
"""

from collections.abc import Mapping
from dataclasses import asdict

import pandas as pd

from judgekit.calibration.calibration import Calibration, CriterionResult
from judgekit.conversations.judged import judged_words
from judgekit.errors import InputError
from judgekit.golden.labels import CAUSES, Consensus, Diagnosis, Key
from judgekit.judging.runs import Answer, Verdict
from judgekit.views.panes import quote_marks
from judgekit.views.widgets.panel import (
    Actions,
    Json,
    LiveSet,
    Panel,
    criterion_part,
    script,
    text_parts,
    vote_parts,
)

PAGE_SIZE = 8
_EXCERPT_CHARACTERS = 80
# What the list can show: a title, and the values that its rows have.
_DISAGREEMENTS = {"disagrees": True}
_LISTS: dict[str, Json] = {
    "Disagreements": _DISAGREEMENTS,
    "Judge too lenient": {"direction": "lenient"},
    "Judge too harsh": {"direction": "harsh"},
    "Unscored": {"direction": "unscored"},
    "Invented or missing quote": {"bad_quote": True},
    "Corrected labels": {"corrected": True},
    "Agreements": {"direction": "agrees"},
    "All cases": {},
}


def explore(calibration: Calibration, *, by: str | None = None) -> "Explorer":
    """Read the cases behind a calibration's figures, in JupyterLab.

    Args:
        calibration: What `certify`, `calibrate` or `Calibration.load` returned.
        by: The name to store with each cause and each corrected label.
    """
    return Explorer(calibration, by)


def with_causes(result: CriterionResult, diagnoses: Mapping[Key, Diagnosis]) -> pd.DataFrame:
    """The rows that may be shown, with their recorded `cause` and the `mistake` typed with it.

    Mistakes that differ only in letter case or spacing take the first one's spelling. Blank text
    stands for a missing value.
    """
    rows = result.shown
    rows = rows[rows.case.isin(result.consensus.keys())].astype(
        {"judge": object, "failure": object}
    )
    spellings: dict[str, str] = {}
    found = []
    for case in rows.case:
        diagnosis = diagnoses.get((case, result.criterion.name))
        typed = " ".join((diagnosis.failure or "").split()) if diagnosis else ""
        found.append((diagnosis and diagnosis.cause, spellings.setdefault(typed.casefold(), typed)))
    recorded = pd.DataFrame(found, index=rows.index, columns=["cause", "mistake"])
    # A cause lapses once the judge agrees, unless it was the label that gave way.
    counts = (rows.direction != "agrees") | (recorded.cause == "label_wrong")
    return rows.fillna({"judge": "", "failure": ""}).join(recorded.where(counts).fillna(""))


def count_causes(rows: pd.DataFrame) -> list[Json]:
    """For each cause, its `name`, `title` and `count`, and its `mistakes`, commonest first."""
    counted = []
    for cause, title in CAUSES.items():
        typed = rows.mistake[rows.cause == cause]
        mistakes = list(typed[typed != ""].value_counts().items())
        counted.append({"name": cause, "title": title, "count": len(typed), "mistakes": mistakes})
    return counted


def _matching(rows: pd.DataFrame, values: Json) -> pd.DataFrame:
    return rows[rows[list(values)].eq(list(values.values())).all(axis=1)] if values else rows


class Explorer(Panel):
    """The table stays as it was calibrated. Causes and corrected labels show as they are now."""

    _esm = script("explorer")
    changed = "This case's labels or cause were changed elsewhere. Look again, then choose."

    def __init__(self, calibration: Calibration, by: str | None) -> None:
        self._calibration, self._judge, self._by = calibration, calibration.run.judge.name, by
        super().__init__(calibration.golden.path, self._judge)
        self._set = LiveSet(calibration.golden, self._judge)
        self._set.refresh()
        erring = (name for name, each in calibration.criteria.items() if each.shown.gap.any())
        self._switch(next(erring, None))

    def __repr__(self) -> str:
        return f"<Explorer: {self._judge} on {self._set.golden.name}>"

    @property
    def place(self) -> str:
        return f"{self._result.criterion.name}/{self._case}" if self._case else ""

    def basis(self) -> object:
        return self._case and (self._opened(self._case), str(self._diagnosis(self._case)))

    def refresh(self) -> None:
        if self._set.refresh():
            self._count()

    def actions(self) -> Actions:
        return {
            "switch": self._switch,
            "list": self._list,
            "open": self._open,
            "save": self._record,
        }

    def screen(self) -> Json:
        start = self._position - self._position % PAGE_SIZE
        page = range(start, min(start + PAGE_SIZE, len(self._listed)))
        screen = self._overview | {
            "set": self._set.golden.name,
            "judge": self._judge,
            "criteria": list(self._calibration.criteria),
            "criterion": criterion_part(self._result.criterion),
            "where": self._where,
            "tag": self._tag,
            "position": self._position,
            "total": len(self._listed),
            "page": list(map(self._entry, page)),
        }
        if case := self._case:
            verdict, mode = self._result.verdicts[case], self._calibration.golden.rubric.mode
            texts = text_parts(verdict.texts, mode, self._result.criterion, quote_marks(verdict))
            screen |= {"case": self._opened(case) | {"texts": texts}, "form": self._form(case)}
        return screen

    # Choosing and counting cases.

    def _switch(self, criterion: str | None) -> None:
        self._result = self._calibration[criterion]
        self._list(_DISAGREEMENTS if self._result.shown.gap.any() else {}, tag="")

    def _list(self, where: Json | None = None, tag: str | None = None) -> None:
        """List the rows that have these values and this tag. What is not given stays as it is."""
        self._where: Json = self._where if where is None else where
        self._tag: str = self._tag if tag is None else tag
        self._count()
        self._listed: list[str] = _matching(self._tagged(), self._where).case.tolist()
        self._position = 0

    def _open(self, position: int) -> None:
        self._position = max(min(position, len(self._listed) - 1), 0)

    def _tagged(self) -> pd.DataFrame:
        return self._rows.loc[[not self._tag or self._tag in tags for tags in self._rows.tags]]

    def _count(self) -> None:
        """Bring the rows and their counts up to date. The list stays, so no case slips away."""
        result = self._result
        rows = with_causes(result, self._set.diagnoses).set_index("case", drop=False)
        self._rows = rows.assign(
            disagrees=rows.gap != 0,
            bad_quote=[result.verdicts[case].quote_found is False for case in rows.case],
            corrected=list(map(self._is_corrected, rows.case, rows.status)),
        )
        tagged, levels = self._tagged(), list(result.criterion.levels)
        verdicts = [*levels, ""] if (tagged.judge == "").any() else levels
        squares = pd.crosstab(tagged.human, tagged.judge)
        known = {case.failure for case in self._set.golden.visible.values()} | {*rows.mistake}
        self._overview: Json = {
            "confusion": squares.reindex(levels, columns=verdicts, fill_value=0).to_dict("split"),
            "lists": [
                {"title": title, "where": where, "count": amount}
                for title, where in _LISTS.items()
                if (amount := len(_matching(tagged, where))) or where in (self._where, {})
            ],
            "tags": sorted({tag for tags in rows.tags for tag in tags}),
            "heldOut": int((result.table.held_out & result.table.human.notna()).sum()),
            "causes": count_causes(tagged),
            "knownFailures": sorted(filter(None, known)),
        }

    # One case, by its id, on the chosen criterion.

    @property
    def _case(self) -> str | None:
        return self._listed[self._position] if self._listed else None

    def _key(self, case: str) -> Key:
        return case, self._result.criterion.name

    def _consensus(self, case: str) -> Consensus:
        return self._set.by_key.get(self._key(case)) or self._result.consensus[case]

    def _diagnosis(self, case: str) -> Diagnosis | None:
        return self._set.diagnoses.get(self._key(case))

    def _is_corrected(self, case: str, status: str) -> bool:
        """Whether the label changed after a verdict. The table also knows of edited files."""
        now, then = self._consensus(case), self._result.consensus[case]
        return now.after_verdict or (status == "not_blind" and now.level == then.level)

    def _former_level(self, case: str) -> str | None:
        """The level to go back to, if the label was corrected along with this judge's cause."""
        found, consensus = self._diagnosis(case), self._consensus(case)
        if not (found and found.cause == "label_wrong" and consensus.decision):
            return None
        first = consensus.first_label()
        return first.level if first and first.level != consensus.level else None

    def _is_outdated(self, case: str) -> bool:
        """Whether the case, its labels or the criterion have gone or changed since the verdict."""
        now, criterion = self._set.golden, self._result.criterion
        return (
            self._key(case) not in self._set.by_key
            or now.by_id[case].texts != self._result.verdicts[case].texts
            or now.rubric[criterion.name].digest != criterion.digest
        )

    def _entry(self, position: int) -> Json:
        case = self._listed[position]
        words = judged_words(self._result.verdicts[case].texts, "last_reply")
        return {
            "position": position,
            "id": case,
            "excerpt": words[:_EXCERPT_CHARACTERS],
            "direction": self._rows.direction[case],
            "diagnosed": self._diagnosis(case) is not None,
        }

    def _opened(self, case: str) -> Json:
        row, consensus, found = self._rows.loc[case], self._consensus(case), self._diagnosis(case)
        decision, is_corrected = consensus.decision, bool(self._rows.corrected[case])
        return {
            "id": case,
            "tags": [*row.tags, row.failure],
            "label": consensus.level or row.human,
            "verdict": row.judge,
            "afterVerdict": is_corrected,
            "formerLevel": self._former_level(case),
            "outdated": self._is_outdated(case),
            "needsCause": is_corrected or self._rows.direction[case] != "agrees",
            "recorded": found and CAUSES[found.cause],
            "answers": _answer_parts(self._result.verdicts[case], self._rows.judge[case]),
            "votes": vote_parts(case, self._result.criterion, consensus),
            "decision": decision and {"level": decision.level, "reason": decision.reason},
        }

    def _form(self, case: str) -> dict[str, str]:
        found = self._diagnosis(case)
        return self.form(
            cause=found.cause if found else None,
            failure=found.failure if found else None,
            note=found.note if found else None,
            level=self._consensus(case).level if self._rows.corrected[case] else None,
        )

    def _record(self) -> None:
        case = self._case
        form = self._form(case) if case else {}
        cause = next((each for each in CAUSES if each == form.get("cause")), None)
        if case is None or cause is None:
            raise InputError("Choose a cause first.")
        if self._is_outdated(case):
            raise InputError(
                "This case, its labels or its criterion were edited after the judge ran. "
                "Calibrate again, and explore the new verdicts."
            )
        note, level = form["note"].strip() or None, form["level"]
        if cause != "label_wrong":
            if former := self._former_level(case):
                self._relabel(case, former, "The correction was taken back.")
        elif level and level != self._consensus(case).level:
            self._relabel(case, level, note or "The label was found to be wrong.")
        elif not (level and self._rows.corrected[case]):
            self.forget("level")
            raise InputError("Choose the right level, which must differ from the label.")
        failure = form["failure"].strip() if cause == "judge_wrong" else ""
        self._set.diagnose(self._key(case), cause, failure=failure or None, note=note, by=self._by)
        self.forget()
        self._count()

    def _relabel(self, case: str, level: str, reason: str) -> None:
        self._set.decide(self._key(case), level, reason=reason, by=self._by, after_verdict=True)


def _answer_parts(verdict: Verdict, level: str) -> list[Json]:
    """The judge's answer, at the level that the table has, or a pair's answer in each order."""

    def part(title: str, answer: Answer) -> Json:
        return {
            "title": title,
            "level": answer.score,
            "problem": answer.problem,
            "explanation": answer.explanation,
            "quote": answer.quote,
            "quoteFound": answer.quote_found,
            "claims": [asdict(claim) for claim in answer.claims or ()],
        }

    if not verdict.orders:
        return [part("Judge", verdict) | {"level": level}]
    first, second = map(part, ("Judge, A shown first", "Judge, B shown first"), verdict.orders)
    return [first, second | {"swapped": True}]
