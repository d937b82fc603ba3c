"""What people record about a case: labels, decisions on disagreements, causes of a mismatch."""

from typing import Literal

from pydantic import AwareDatetime

from judgekit.cases import Name
from judgekit.files import FORMAT, Format, Record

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
    # Set on the lines that judgekit writes now. In older files, the last line counts.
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
