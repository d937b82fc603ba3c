"""Changes to a set, gathered and checked in memory, and then saved all together or not at all."""

import copy
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import tomlkit
from pydantic import BaseModel
from pydantic_core import PydanticSerializationError

from judgekit import files
from judgekit.cases import Case, check_cases
from judgekit.conversations.turns import format_for
from judgekit.errors import InputError
from judgekit.golden.draws import Draw
from judgekit.golden.folder import allow_merges
from judgekit.golden.golden_set import GoldenSet
from judgekit.golden.labels import Decision, Label, note_wordings
from judgekit.golden.settings import SetSettings
from judgekit.rubric import Criterion


class SetChanges:
    """`golden` has the cases that the set will have. Nothing reaches the disk before `save`."""

    def __init__(self, golden: GoldenSet) -> None:
        self._original, self.golden = golden, copy.copy(golden)
        self.golden.cases, self.golden.by_id = list(golden.cases), dict(golden.by_id)
        self.golden.stored = dict(golden.stored)
        self.path, self.rubric, self.settings = golden.path, golden.rubric, golden.settings
        self.new_cases: list[Case] = []
        # By a stored case's id, new values for fields that no rater sees, such as its tags.
        self.amended: dict[str, dict[str, object]] = {}
        # Files to be replaced, and records to be appended.
        self.texts: dict[Path, str] = {}
        self.logs: dict[Path, list[BaseModel]] = defaultdict(list)

    def add_cases(self, cases: Iterable[Case], where: object = "cases") -> list[Case]:
        """Add the cases whose ids the set lacks, and return them."""
        stored = self.golden.stored
        added = check_cases((c for c in cases if c.id not in stored), self.rubric.mode, where)
        stored.update(added)
        self.golden.by_id.update(added)
        self.golden.cases += added.values()
        self.new_cases += added.values()
        return list(added.values())

    def add_labels(self, rater: str, labels: Iterable[Label]) -> None:
        self.logs[self.golden.labels_file(rater)] += labels

    def add_decisions(self, decisions: Iterable[Decision]) -> None:
        self.logs[self.path / "settled.jsonl"] += decisions

    def add_draw(self, draw: Draw) -> None:
        self.texts[draw.path(self.path)] = draw.model_dump_json(indent=2) + "\n"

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
        # A draw that only golden.toml tells of would take in every case that is added.
        if self.new_cases and not any((self.path / "draws").glob("*.json")):
            for draw in self._original.draws:
                self.add_draw(draw)
        cases_file = self.path / "cases.jsonl"
        logs = {path: records for path, records in self.logs.items() if records}
        # How cases were drawn is written before them: after a crash, the set claims too little.
        if self.new_cases or self.amended or not cases_file.exists():
            self.texts[cases_file] = self._cases_text(cases_file)
        if not (self.texts or logs):
            return self._original
        with _all_or_nothing([*self.texts, *logs, self.path / ".gitattributes"]):
            for path, text in self.texts.items():
                files.write_text(path, text)
            for path, records in logs.items():
                files.append_log(path, records)
            allow_merges(self.path)
        note_wordings(self.path, self._original.reload().rubric)
        return self._original

    def _cases_text(self, path: Path) -> str:
        """Lines that are there already stay as they were typed, unless they are amended."""
        lines = re.split(r"\n|\r(?!\n)", files.read_text(path).rstrip()) if path.exists() else []
        try:
            for number, row in files.json_lines(path) if self.amended else ():
                if (case := Case.model_validate(row)).id in self.amended:
                    case = case.model_copy(update=self.amended[case.id])
                    lines[number - 1] = case.model_dump_json(exclude_none=True)
            lines += (case.model_dump_json(exclude_none=True) for case in self.new_cases)
        except PydanticSerializationError as error:
            raise InputError(f"{path}: a value cannot be stored as JSON: {error}.") from None
        return "".join(f"{line}\n" for line in lines if line)


def set_criterion(golden: GoldenSet, criterion: Criterion) -> None:
    """Add a criterion to golden.toml, or put it in the place of the one with its name."""
    note_wordings(golden.path, golden.rubric)
    path = golden.path / "golden.toml"
    document = tomlkit.parse(files.read_text(path))
    unsaid = {"name"} if criterion.ordered else {"name", "levels"}
    table = criterion.model_dump(by_alias=True, exclude_none=True, exclude=unsaid)
    document.setdefault("criteria", tomlkit.table(is_super_table=True))
    document["criteria"][criterion.name] = table
    files.validate(SetSettings, document.unwrap(), path)
    files.write_text(path, document.as_string())
    golden.reload()


@contextmanager
def _all_or_nothing(paths: Sequence[Path]) -> Iterator[None]:
    """Put the files back as they were if writing any of them fails."""
    before = {path: path.read_bytes() if path.is_file() else None for path in paths}
    new_folders = {parent for path in paths for parent in path.parents if not parent.exists()}
    try:
        yield
    except BaseException:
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
        raise
