"""Changes to a set, gathered and checked in memory, and then saved all together or not at all."""

import copy
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import tomlkit
from pydantic import BaseModel
from pydantic_core import PydanticSerializationError

from judgekit import files
from judgekit.cases import Case, check_cases
from judgekit.conversations.stored import format_for
from judgekit.errors import InputError
from judgekit.golden.columns import Columns, columns_file, new_columns
from judgekit.golden.draw_files import Draw
from judgekit.golden.golden_set import GoldenSet
from judgekit.golden.labels import Decision, Label
from judgekit.golden.merging import allow_merges, attributes_file
from judgekit.golden.wordings import note_wordings


class SetChanges:
    """`golden` has the cases that the set will have. Nothing reaches the disk before `save`."""

    def __init__(self, golden: GoldenSet) -> None:
        self._original, self.golden = golden, copy.copy(golden)
        self.golden.cases, self.golden.by_id = list(golden.cases), dict(golden.by_id)
        self.path, self.rubric, self.settings = golden.path, golden.rubric, golden.settings
        self.new_cases: list[Case] = []
        # Files to be replaced, and records to be appended.
        self.texts: dict[Path, str] = {}
        self.logs: dict[Path, list[BaseModel]] = defaultdict(list)
        self._removes_cases = False

    def add_cases(self, cases: Iterable[Case], where: object = "cases") -> list[Case]:
        """Add the cases whose ids the set lacks, and return them."""
        by_id = self.golden.by_id
        added = check_cases((c for c in cases if c.id not in by_id), self.rubric.mode, where)
        by_id.update(added)
        self.golden.cases += added.values()
        self.new_cases += added.values()
        return list(added.values())

    def remove_cases(self, ids: Collection[str]) -> None:
        self.golden.cases = [case for case in self.golden.cases if case.id not in ids]
        self.golden.by_id = {case.id: case for case in self.golden.cases}
        self._removes_cases = True

    def add_labels(self, rater: str, labels: Iterable[Label]) -> None:
        self.logs[self.golden.labels_file(rater)] += labels

    def add_decisions(self, decisions: Iterable[Decision]) -> None:
        self.logs[self.path / "settled.jsonl"] += decisions

    def add_draw(self, draw: Draw) -> None:
        self.texts[draw.path(self.path)] = draw.model_dump_json(indent=2) + "\n"

    def remember_columns(self, columns: Columns) -> None:
        self.logs[columns_file(self.path)] += new_columns(self.path, columns)

    def raise_version(self) -> None:
        self.edit_setting("version", self.settings.version + 1)

    def edit_setting(self, key: str, value: object) -> None:
        """Change one key of golden.toml, and keep its comments."""
        path = self.path / "golden.toml"
        document = tomlkit.parse(self.texts.get(path) or files.read_text(path))
        document[key] = value
        self.texts[path] = document.as_string()

    def save(self) -> GoldenSet:
        """Write the changes. The set that they were begun on is read again, and returned."""
        needed = max((format_for(case.texts) for case in self.new_cases), default=0)
        if needed > self.settings.format:
            self.edit_setting("format", needed)
        cases_file = self.path / "cases.jsonl"
        logs = {path: records for path, records in self.logs.items() if records}
        writes_cases = self.new_cases or self._removes_cases or not cases_file.exists()
        if not (self.texts or logs or writes_cases):
            return self._original
        with _all_or_nothing(
            self.path, [*self.texts, *logs, cases_file, attributes_file(self.path)]
        ):
            # How cases were drawn is written before them: after a crash, the set claims too little.
            for path, text in self.texts.items():
                files.write_text(path, text)
            if writes_cases:
                files.write_text(cases_file, self._cases_text(cases_file))
            for path, records in logs.items():
                files.append_log(path, records)
            allow_merges(self.path)
        if logs:
            note_wordings(self.path, self.rubric.criteria.values())
        return self._original.reload()

    def _cases_text(self, path: Path) -> str:
        """Lines that are there already stay as they were typed."""
        appends = path.exists() and not self._removes_cases
        before = files.read_text(path).rstrip() if appends else ""
        written = self.new_cases if appends else self.golden.cases
        added = (case.model_dump_json(exclude_none=True) for case in written)
        return "".join(f"{line}\n" for line in (before, *added) if line)


@contextmanager
def _all_or_nothing(folder: Path, paths: Sequence[Path]) -> Iterator[None]:
    """Put the files back as they were if writing any of them fails."""
    before = {path: path.read_bytes() if path.is_file() else None for path in paths}
    new_folders = {parent for path in paths for parent in path.parents if not parent.exists()}
    try:
        yield
    except BaseException as error:
        for path, content in before.items():
            with suppress(OSError, InputError):
                if content is None:
                    path.unlink()
                elif path.read_bytes() != content:
                    with files.replacing(path) as old:
                        old.write_bytes(content)
        for new_folder in sorted(new_folders, reverse=True):
            with suppress(OSError):
                new_folder.rmdir()
        if isinstance(error, PydanticSerializationError):
            raise InputError(f"{folder}: a value cannot be stored as JSON: {error}.") from None
        raise
