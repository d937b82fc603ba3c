"""Exploring: read the cases on which judge and label differ, and record why they do.

The report lists the same rows, and counts the same causes.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import pandas as pd

from judgekit.calibration.calibration import Calibration
from judgekit.conversations.judged import judged_words
from judgekit.errors import InputError
from judgekit.golden.labels import CAUSES, Consensus, Diagnosis, Key
from judgekit.judging.runs import Answer, Verdict
from judgekit.measuring.table import directions, ranks, values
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
_DIRECTIONS = {
    "disagrees": "Disagreements",
    "lenient": "Judge too lenient",
    "harsh": "Judge too harsh",
    "unscored": "Unscored",
    "corrected": "Corrected labels",
    "agrees": "Agreements",
    "all": "All cases",
}


def explore(calibration: Calibration, *, by: str | None = None) -> "Explorer":
    """Read the cases behind a calibration's figures, in JupyterLab.

    Args:
        calibration: What `certify`, `calibrate` or `Calibration.load` returned.
        by: The name to store with each cause and each corrected label.
    """
    return Explorer(calibration, by)


def shown_rows(calibration: Calibration, criterion: str) -> pd.DataFrame:
    """One criterion's labelled and judged cases outside the hold-out, with their `direction`.

    The widest gaps come first, and lenient before harsh, as those are the costly mistakes.
    """
    result = calibration[criterion]
    table, scale = result.table, result.agreement.scale
    readable = result.consensus.keys() & calibration.run.by_criterion[criterion].keys()
    rows = table[table.case.isin(readable) & table.human.notna() & ~table.held_out]
    gap = (ranks(rows.judge, scale) - ranks(rows.human, scale)) * rows.judge.notna()
    rows = rows.assign(direction=directions(rows, scale), gap=gap, width=abs(gap))
    return rows.sort_values(["width", "gap"], ascending=False, kind="stable").reset_index(drop=True)


def with_causes(rows: pd.DataFrame, diagnoses: Mapping[Key, Diagnosis]) -> pd.DataFrame:
    """Shown rows with their recorded `cause`, and the `mistake` that was typed with it.

    Mistakes that differ only in letter case or spacing take the first one's spelling.
    """
    spellings: dict[str, str] = {}
    found = []
    for key in zip(rows.case, rows.criterion, strict=True):
        diagnosis = diagnoses.get(key)
        typed = " ".join((diagnosis.failure or "").split()) if diagnosis else ""
        found.append((diagnosis and diagnosis.cause, spellings.setdefault(typed.casefold(), typed)))
    recorded = pd.DataFrame(found, index=rows.index, columns=["cause", "mistake"])
    # A cause lapses once the judge agrees, unless it was the label that gave way.
    counts = (rows.direction != "agrees") | (recorded.cause == "label_wrong")
    return rows.join(recorded.where(counts).fillna(""))


def count_causes(rows: pd.DataFrame) -> list[Json]:
    """For each cause, its `name`, `title` and `count`, and its `mistakes`, commonest first."""
    counted = []
    for cause, title in CAUSES.items():
        typed = rows.mistake[rows.cause == cause]
        mistakes = list(typed[typed != ""].value_counts().items())
        counted.append({"name": cause, "title": title, "count": len(typed), "mistakes": mistakes})
    return counted


@dataclass(frozen=True)
class Filter:
    """Which rows to list. `tag` and `bad_quote` narrow the counts too.

    A `cell` of the confusion table, as [label, verdict], or a `cause`, as [cause] or
    [cause, mistake], takes the place of `direction`.
    """

    criterion: str
    direction: str = "disagrees"
    cell: list[str | None] | None = None
    cause: list[str] | None = None
    tag: str = ""
    bad_quote: bool = False

    def narrowed(self, rows: pd.DataFrame) -> pd.DataFrame:
        if self.tag:
            rows = rows.loc[[self.tag in tags for tags in rows.tags]]
        return rows[rows.bad_quote] if self.bad_quote else rows

    def listed(self, rows: pd.DataFrame) -> pd.DataFrame:
        rows = self.narrowed(rows)
        if self.cell:
            return _in_cell(rows, *self.cell)
        if self.cause:
            columns = ["cause", "mistake"][: len(self.cause)]
            return rows[rows[columns].eq(self.cause).all(axis=1)]
        return _in_direction(rows, self.direction)


def _in_cell(rows: pd.DataFrame, label: str | None, verdict: str | None) -> pd.DataFrame:
    return rows[(rows.human == label) & (rows.judge == verdict if verdict else rows.judge.isna())]


def _in_direction(rows: pd.DataFrame, direction: str) -> pd.DataFrame:
    match direction:
        case "all":
            return rows
        case "corrected":
            return rows[rows.corrected]
        case "disagrees":
            return rows[~rows.direction.isin(["agrees", "unscored"])]
    return rows[rows.direction == direction]


class Explorer(Panel):
    """The table stays as it was calibrated. Causes and corrected labels show as they are now."""

    _esm = script("explorer")
    changed = "This case's labels or cause were changed elsewhere. Look again, then choose."

    def __init__(self, calibration: Calibration, by: str | None) -> None:
        self._calibration, self._judge, self._by = calibration, calibration.run.judge.name, by
        super().__init__(calibration.golden.path, self._judge)
        self._set = LiveSet(calibration.golden, self._judge)
        self._set.refresh()
        self._tables = {name: shown_rows(calibration, name) for name in calibration.criteria}
        # It opens on the first criterion that has disagreements.
        self._chosen = Filter(min(self._tables, key=lambda name: not self._disagrees(name)))
        self._filter(criterion=self._chosen.criterion)

    def __repr__(self) -> str:
        return f"<Explorer: {self._judge} on {self._set.golden.name}>"

    @property
    def place(self) -> str:
        return f"{self._chosen.criterion}/{self._case}" if self._case else ""

    def basis(self) -> object:
        return self._case and (self._opened(self._case), str(self._diagnosis(self._case)))

    def refresh(self) -> None:
        if self._set.refresh():
            self._count()

    def actions(self) -> Actions:
        return {"filter": self._filter, "open": self._open, "save": self._record}

    def screen(self) -> Json:
        start = self._position - self._position % PAGE_SIZE
        page = range(start, min(start + PAGE_SIZE, len(self._listed)))
        screen = self._overview | {
            "set": self._set.golden.name,
            "judge": self._judge,
            "criteria": list(self._tables),
            "filter": asdict(self._chosen),
            "position": self._position,
            "total": len(self._listed),
            "page": list(map(self._entry, page)),
        }
        if case := self._case:
            rubric, verdict = self._calibration.golden.rubric, self._verdicts[case]
            marks = quote_marks(verdict.texts, verdict)
            texts = text_parts(verdict.texts, rubric.mode, rubric[verdict.criterion], marks)
            screen |= {"case": self._opened(case) | {"texts": texts}, "form": self._form(case)}
        return screen

    # Choosing and counting cases.

    def _disagrees(self, criterion: str) -> bool:
        return not _in_direction(self._tables[criterion], "disagrees").empty

    def _filter(self, **changes: Any) -> None:
        if criterion := changes.get("criterion"):
            self._chosen = Filter(criterion, "disagrees" if self._disagrees(criterion) else "all")
        if changes.keys() & {"direction", "cell", "cause"}:
            changes = {"cell": None, "cause": None} | changes
        self._chosen = replace(self._chosen, **changes)
        self._count()
        self._listed, self._position = self._chosen.listed(self._rows).case.tolist(), 0

    def _open(self, position: int) -> None:
        self._position = max(min(position, len(self._listed) - 1), 0)

    def _count(self) -> None:
        """Bring the rows and their counts up to date. The list stays, so no case slips away."""
        chosen = self._chosen
        result, verdicts = self._calibration[chosen.criterion], self._verdicts
        rows = with_causes(self._tables[chosen.criterion], self._set.diagnoses)
        rows = rows.set_index("case", drop=False)
        quoted = [verdicts[case].quote_found for case in rows.case]
        flags = {
            "bad_quote": [found is False for found in quoted],
            "corrected": [self._consensus(case).after_verdict for case in rows.case],
        }
        self._rows = rows.assign(**flags).astype(dict.fromkeys(flags, bool))
        counted, levels = chosen.narrowed(self._rows), list(result.criterion.levels)
        totals = {name: len(_in_direction(counted, name)) for name in _DIRECTIONS}
        columns = [*levels, None] if totals["unscored"] else [*levels]
        known = {case.failure for case in self._set.golden.visible.values()} | {*rows.mistake}
        self._overview: Json = {
            "confusion": {
                "labels": levels,
                "verdicts": columns,
                "counts": [[len(_in_cell(counted, a, b)) for b in columns] for a in levels],
            },
            "directions": [
                {"name": name, "title": title, "count": totals[name]}
                for name, title in _DIRECTIONS.items()
                if totals[name] or name in ("disagrees", "all", chosen.direction)
            ],
            "tags": sorted({tag for tags in rows.tags for tag in tags}),
            "hasQuotes": any(found is not None for found in quoted),
            "heldOut": int((result.table.held_out & result.table.human.notna()).sum()),
            "causes": count_causes(counted),
            "knownFailures": sorted(filter(None, known)),
        }

    # One case, by its id, on the chosen criterion.

    @property
    def _case(self) -> str | None:
        return str(self._listed[self._position]) if self._listed else None

    @property
    def _verdicts(self) -> dict[str, Verdict]:
        return self._calibration.run.by_criterion[self._chosen.criterion]

    def _key(self, case: str) -> Key:
        return case, self._chosen.criterion

    def _consensus(self, case: str) -> Consensus:
        """The calibration's, which knows when verdicts were seen, unless the label has changed."""
        then = self._calibration[self._chosen.criterion].consensus[case]
        now = self._set.by_key.get(self._key(case), then)
        return then if (now.votes, now.decision) == (then.votes, then.decision) else now

    def _diagnosis(self, case: str) -> Diagnosis | None:
        return self._set.diagnoses.get(self._key(case))

    def _former_level(self, case: str) -> str | None:
        """The level to go back to, if the label was corrected along with this judge's cause."""
        found, consensus = self._diagnosis(case), self._consensus(case)
        if not (found and found.cause == "label_wrong" and consensus.decision):
            return None
        first = consensus.first_label()
        return first.level if first and first.level != consensus.level else None

    def _is_outdated(self, case: str) -> bool:
        """Whether the case, its labels or the criterion have gone or changed since the verdict."""
        then, now, name = self._calibration.golden, self._set.golden, self._chosen.criterion
        return self._key(case) not in self._set.by_key or (
            (now.by_id[case].texts, now.rubric[name].digest)
            != (self._verdicts[case].texts, then.rubric[name].digest)
        )

    def _entry(self, position: int) -> Json:
        case = self._listed[position]
        return {
            "position": position,
            "id": case,
            "excerpt": judged_words(self._verdicts[case].texts, "last_reply")[:_EXCERPT_CHARACTERS],
            "direction": self._rows.direction[case],
            "diagnosed": self._diagnosis(case) is not None,
        }

    def _opened(self, case: str) -> Json:
        consensus, diagnosis = self._consensus(case), self._diagnosis(case)
        criterion, decision = (
            self._calibration[self._chosen.criterion].criterion,
            consensus.decision,
        )
        row = self._rows[["human", "judge", "tags", "failure"]].loc[[case]].iloc[0]
        human, judge, tags, failure = values(row)
        return {
            "id": case,
            "tags": tags,
            "failure": failure,
            "label": consensus.level or human,
            "verdict": judge,
            "afterVerdict": consensus.after_verdict,
            "formerLevel": self._former_level(case),
            "outdated": self._is_outdated(case),
            "needsCause": judge != human or consensus.after_verdict,
            "recorded": diagnosis and CAUSES[diagnosis.cause],
            "criterion": criterion_part(criterion),
            "answers": _answer_parts(self._verdicts[case], judge),
            "votes": vote_parts(case, criterion, consensus),
            "decision": decision and {"level": decision.level, "reason": decision.reason},
        }

    def _form(self, case: str) -> dict[str, str]:
        found, consensus = self._diagnosis(case), self._consensus(case)
        return self.form(
            cause=found.cause if found else None,
            failure=found.failure if found else None,
            note=found.note if found else None,
            level=consensus.level if consensus.after_verdict else None,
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
        note = form["note"].strip() or None
        if cause == "label_wrong":
            self._correct(case, form["level"], note)
        elif former := self._former_level(case):
            self._relabel(case, former, "The correction was taken back.")
        failure = (cause == "judge_wrong" and form["failure"].strip()) or None
        self._set.diagnose(self._key(case), cause, failure=failure, note=note, by=self._by)
        self._drafts.pop(self.place, None)
        self._count()

    def _correct(self, case: str, level: str, note: str | None) -> None:
        if level and level != self._consensus(case).level:
            self._relabel(case, level, note or "The label was found to be wrong.")
        elif not (level and self._consensus(case).after_verdict):
            self._drafts.get(self.place, {}).pop("level", None)
            raise InputError("Choose the right level, which must differ from the label.")

    def _relabel(self, case: str, level: str, reason: str) -> None:
        self._set.decide(self._key(case), level, reason=reason, by=self._by, after_verdict=True)


def _answer_parts(verdict: Verdict, level: str | None) -> list[Json]:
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
