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
        files = (folder / "ledger" / cls.kind).glob(f"{digest(criterion)[:8]}-{subject}-*.json")
        return sorted((read_record(cls, file) for file in sorted(files)), key=lambda x: x.time)

    def save(self, folder: Path) -> None:
        text = self.model_dump_json() + "\n"
        name = f"{digest(self.criterion)[:8]}-{self.subject}-{digest(text)}.json"
        write_text(folder / "ledger" / self.kind / name, text)
