"""What people record about a case: labels, decisions on disagreements, causes of a mismatch."""

from typing import Literal

from pydantic import AwareDatetime

from judgekit.cases import Case, Name
from judgekit.files import FORMAT, Format, Record, digest
from judgekit.modes import Mode

Source = Literal["human", "model"]
Cause = Literal["judge_wrong", "label_wrong", "criterion_unclear"]
Key = tuple[str, str]

CAUSES: dict[Cause, str] = {
    "judge_wrong": "The judge is wrong",
    "label_wrong": "The label is wrong",
    "criterion_unclear": "The criterion is unclear",
}


class Entry(Record):
    """A line about one case and criterion. Editing either changes a hash and makes it stale."""

    format: Format = FORMAT
    case: Name
    criterion: str
    time: AwareDatetime | None = None
    case_hash: str | None = None
    criterion_hash: str | None = None
    # Set by judgekit. A line without it, such as a typed one, is later than all above it.
    ordered_by_time: bool | None = None

    @property
    def key(self) -> Key:
        return self.case, self.criterion


class Label(Entry):
    """A line of labels/<rater>.jsonl."""

    level: Name
    note: str | None = None
    source: Source = "human"


class Decision(Entry):
    """A line of settled.jsonl. It holds for as long as the labels in `votes` do."""

    level: Name
    reason: str = ""
    by: str | None = None
    source: Source = "human"
    votes: dict[str, str] | None = None
    after_verdict: bool = False


class Diagnosis(Entry):
    """A line of diagnoses.jsonl: why a judge and the label differ."""

    cause: Cause
    failure: str | None = None
    note: str | None = None
    judge: str | None = None
    by: str | None = None


class WaitingNotes(Record):
    """labels/<rater>.notes.json: by case id, the notes that have no label to go with yet."""

    format: Format = FORMAT
    notes: dict[str, str]


def is_swapped(rater: str, case_id: str) -> bool:
    """Whether a rater sees a pair turned round. It is fixed, so a later sitting looks alike."""
    return int(digest("sides", rater.strip().casefold(), case_id), 16) % 2 == 1


def turned_texts(mode: Mode, rater: str, case: Case) -> dict[str, str]:
    """A case's texts as this rater sees them."""
    return Mode.swap(case.texts) if mode.compares and is_swapped(rater, case.id) else case.texts


def turned_level(mode: Mode, rater: str, case_id: str, level: str) -> str:
    """The set's level as this rater sees it, or the rater's level as the set keeps it."""
    return Mode.swap_level(level) if mode.compares and is_swapped(rater, case_id) else level
