"""A set's ledger/: facts that no later edit or rerun undoes. It holds no case text.

Each file is written once and named after its content, so two clones never conflict.
"""

from pathlib import Path
from typing import ClassVar, Self

from pydantic import AwareDatetime

from judgekit.files import FORMAT, Format, Record, digest, read_record, write_text


class LedgerRecord(Record):
    """ledger/<kind>/<criterion's name, hashed>-<subject>-<content, hashed>.json"""

    kind: ClassVar[str]

    format: Format = FORMAT
    time: AwareDatetime
    criterion: str
    # The hash of what it is about: a criterion's wording, or a judge's fingerprint.
    subject: str

    @classmethod
    def find(cls, folder: Path, criterion: str, subject: str = "*") -> list[Self]:
        """The records in a set's folder, oldest first."""
        records = (read_record(cls, file) for file in cls._files(folder, criterion, subject))
        return sorted(records, key=lambda record: record.time)

    @classmethod
    def subjects(cls, folder: Path, criterion: str) -> set[str]:
        return {file.name.split("-")[1] for file in cls._files(folder, criterion, "*")}

    def save(self, folder: Path) -> None:
        text = self.model_dump_json() + "\n"
        name = f"{digest(self.criterion)[:8]}-{self.subject}-{digest(text)}.json"
        write_text(folder / "ledger" / self.kind / name, text)

    @classmethod
    def _files(cls, folder: Path, criterion: str, subject: str) -> list[Path]:
        pattern = f"{digest(criterion)[:8]}-{subject}-*.json"
        return sorted((folder / "ledger" / cls.kind).glob(pattern))


class FirstWording(LedgerRecord):
    """The wording that replaced a placeholder. Entries stamped up to `time` belong to it."""

    kind = "wordings"
