"""A set's ledger/: facts that no later edit or rerun undoes. It holds no case text.

Each file is written once and named after its content, so two clones never conflict.
"""

from contextlib import suppress
from pathlib import Path
from typing import ClassVar, Self

from pydantic import AwareDatetime

from judgekit.errors import InputError
from judgekit.files import FORMAT, Format, Record, digest, read_record, write_text
from judgekit.golden.merging import allow_merges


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
        allow_merges(folder)
        self._write(folder)

    def save_if_possible(self, folder: Path) -> None:
        """For what is noticed while reading, since a read-only set must still open."""
        with suppress(InputError):
            self._write(folder)

    def _write(self, folder: Path) -> None:
        text = self.model_dump_json() + "\n"
        name = f"{digest(self.criterion)[:8]}-{self.subject}-{digest(text)}.json"
        write_text(folder / "ledger" / self.kind / name, text)

    @classmethod
    def _files(cls, folder: Path, criterion: str, subject: str) -> list[Path]:
        pattern = f"{digest(criterion)[:8]}-{subject}-*.json"
        return sorted((folder / "ledger" / cls.kind).glob(pattern))
