"""Changes to a set, gathered and checked in memory and then saved together."""

import tomllib
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import date
from pathlib import Path
from typing import Any, Self, get_args

import tomlkit
from pydantic import BaseModel
from pydantic_core import PydanticSerializationError

from judgekit import files, workspace
from judgekit.cases import Case, check_cases
from judgekit.display import some
from judgekit.errors import InputError, choices
from judgekit.files import PathLike
from judgekit.golden.draws import Draw, Origin
from judgekit.golden.golden_set import GoldenSet
from judgekit.golden.labels import Label
from judgekit.golden.settings import Sampling, SetSettings
from judgekit.golden.templates import set_text
from judgekit.importing.list_cells import unpacked_texts
from judgekit.importing.outcome import ImportCounts, Imported
from judgekit.modes import ModeName
from judgekit.rubric import Rubric


def new_set(set_path: PathLike, *, mode: ModeName = "pointwise", owner: str = "") -> GoldenSet:
    """Make a set with no cases, from a commented golden.toml with an example criterion."""
    folder = set_folder(set_path)
    if is_set(folder):
        raise InputError(f"{set_path} is already a set. Edit its golden.toml, or name another.")
    return Draft.from_template(folder, mode, owner, {}).save().golden


def set_folder(path: PathLike) -> Path:
    """Where a set is or will be. From a notebook's folder, golden/ is still the workspace's."""
    path = workspace.locate(path)
    return (workspace.locate(path.parent) / path.name).resolve()


def is_set(folder: Path) -> bool:
    return (folder / "golden.toml").is_file()


def evident_mode(cases: Sequence[Case]) -> ModeName:
    return "pairwise" if any(case.output_b is not None for case in cases) else "pointwise"


class Draft(GoldenSet):
    """A set as it will be. Nothing reaches the disk before `save`."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._begin()

    @classmethod
    def from_template(
        cls, folder: Path, mode: ModeName, owner: str, levels: Mapping[str, Sequence[str]]
    ) -> Self:
        if mode not in get_args(ModeName):
            raise InputError(f"--mode: {mode!r} is not a mode. {choices(mode, get_args(ModeName))}")
        draft = cls._new(folder, set_text(mode, owner, levels), "the new golden.toml")
        if not levels:
            draft.tally.notes.append(f"Put your own criteria in {folder / 'golden.toml'}.")
        return draft

    @classmethod
    def from_rubric(cls, folder: Path, path: PathLike, mode: ModeName, owner: str) -> Self:
        """What the file leaves unsaid, such as the mode, is filled in."""
        rubric = workspace.locate(path)
        files.read_toml(rubric)  # Names the place of a syntax error.
        document = tomlkit.parse(files.read_text(rubric).replace("\r\n", "\n"))
        # It would describe another set's cases.
        document.pop("sampling", None)
        header = {"format": files.FORMAT, "owner": owner, "version": 1, "reviewed": date.today()}
        for key, value in (header | {"mode": mode}).items():
            document.setdefault(key, value)
        return cls._new(folder, document.as_string(), rubric)

    @classmethod
    def _new(cls, folder: Path, text: str, where: object) -> Self:
        if (folder / "cases.jsonl").exists():
            raise InputError(
                f"{folder} has a cases.jsonl but no golden.toml. Move that file out and import it."
            )
        draft = cls.__new__(cls)
        draft.path, draft.cases, draft.by_id = folder, [], {}
        draft.settings = files.validate(SetSettings, tomllib.loads(text), where)
        draft.rubric = Rubric(mode=draft.settings.mode, criteria=draft.settings.criteria)
        draft._begin()
        draft.texts[folder / "golden.toml"] = text
        return draft

    def _begin(self) -> None:
        self.tally = ImportCounts()
        self.texts: dict[Path, str] = {}
        self.logs: dict[Path, list[BaseModel]] = defaultdict(list)
        self._new_cases: list[Case] = []
        self._rewrites_cases = False

    def require_mode(self, mode: ModeName | None) -> None:
        if mode not in (None, self.rubric.mode):
            raise InputError(f"--mode {mode}: the rubric of {self.name} is {self.rubric.mode}.")

    def add_cases(self, cases: Sequence[Case], where: str, *, ids_are_derived: bool) -> list[Case]:
        """Add the cases that are new. Returns each one as the set has it."""
        distinct = {case.id: case for case in reversed(cases)}
        twins = self._twins(distinct) if ids_are_derived else {}
        for id_ in dict.fromkeys(case.id for case in cases):
            case, known = distinct[id_], twins.get(id_) or self.by_id.get(id_)
            if known and unpacked_texts(known) != unpacked_texts(case):
                raise InputError(
                    f"{where}: {self.name} already has a case {id_!r}, with other texts. Give the "
                    "new one another id, or let the texts give the ids with `--map id=`."
                )
            if known:
                self.tally.cases_known += 1
            else:
                self._add_case(case, where)
        self._mention_hidden_columns()
        return [twins.get(case.id) or self.by_id[case.id] for case in cases]

    def _mention_hidden_columns(self) -> None:
        """Outputs with nothing beside them are often the sign of a forgotten --map."""
        hidden = dict.fromkeys(name for case in self._new_cases for name in case.model_extra or ())
        if hidden and not any(case.input or case.context for case in self._new_cases):
            self.tally.notes.append(
                f"Raters and the judge will see no input or context, and not {some(hidden)}. If "
                "they need one, delete these cases from cases.jsonl and repeat this with "
                "--map input=COLUMN or --map context=COLUMN."
            )

    def _twins(self, incoming: Mapping[str, Case]) -> dict[str, Case]:
        """The set's cases that have the same texts as incoming ones, under other ids."""
        unclaimed: dict[tuple[str, ...], list[Case]] = defaultdict(list)
        for case in reversed(self.cases):
            if case.id not in incoming:
                unclaimed[unpacked_texts(case)].append(case)
        return {
            id_: same.pop()
            for id_, case in reversed(list(incoming.items()) if unclaimed else [])
            if id_ not in self.by_id and (same := unclaimed.get(unpacked_texts(case)))
        }

    def _add_case(self, case: Case, where: str) -> None:
        check_cases([case], self.rubric.mode, where)
        if case.output_b is not None and not self.rubric.mode.compares:
            raise InputError(
                f"{where}: case {case.id!r} has an output_b, but the set is {self.rubric.mode}. "
                "Use a pairwise set, or leave it out with `--map output_b=`."
            )
        self.by_id[case.id] = case
        self.cases.append(case)
        self._new_cases.append(case)
        self.tally.cases_added += 1

    def add_labels(self, rater: str, labels: Sequence[Label], *, just_read: bool = False) -> None:
        """Add labels that the rater's file has never held, so that no correction is undone.

        Only labels given with the criterion `just_read` replace ones that its edit made stale.
        """

        def identity(label: Label) -> tuple[Any, ...]:
            criterion, case = self.rubric.criteria.get(label.criterion), self.by_id.get(label.case)
            if criterion is None or case is None:
                return ()
            wording = (label.criterion_hash or criterion.digest) if just_read else None
            level = criterion.find_level(label.level)
            return label.key, level, label.source, label.case_hash or case.digest, wording

        path = self.labels_file(rater)
        held = {identity(label) for _, label in files.read_log(Label, path)}
        current, stale = self.labels(rater), self.stale_labels(rater) if just_read else {}
        for label in labels:
            differs = label.key in current and current[label.key].level != label.level
            if identity(label) in held and label.key not in stale:
                self.tally.labels_known += 1
                self.tally.corrections_kept += differs
            else:
                self.logs[path].append(label)
                self.tally.labels_added += 1
                self.tally.labels_changed += differs

    def remove_cases(self, ids: Collection[str]) -> None:
        self.cases = [case for case in self.cases if case.id not in ids]
        self.by_id = {case.id: case for case in self.cases}
        self._rewrites_cases = True

    def record_draw(self, draw: Draw, sampling: Sampling) -> None:
        self.texts[draw.path(self.path)] = draw.model_dump_json(indent=2) + "\n"
        self._record_sampling(sampling)

    def mark_curated(self) -> None:
        """Say what cases that were not drawn mean for a set that was."""
        origin = Origin.of(self)
        if self._new_cases and origin.draws:
            self.tally.warnings.append(
                "These cases were not drawn, so they stay out of the set's weighted figures. They "
                "can still show a blind spot."
            )
        elif self._new_cases and origin.equal_chances:
            self._record_sampling(Sampling())
            self.tally.warnings.append(
                "The set was a random sample. With these cases it is not, so it is now marked "
                "as curated, and its figures describe only its own cases."
            )

    def _record_sampling(self, sampling: Sampling) -> None:
        path = self.path / "golden.toml"
        document = tomlkit.parse(self.texts.get(path) or files.read_text(path))
        document["sampling"] = sampling.model_dump(exclude_none=True)
        self.texts[path] = document.as_string()
        self.settings = self.settings.model_copy(update={"sampling": sampling})

    def save(self) -> Imported:
        home = self.path.parents[1] if self.path.parent.name == "golden" else workspace.root()
        starts_workspace = self.path.is_relative_to(home) and not (home / "golden").is_dir()
        is_new, cases_file = not is_set(self.path), self.path / "cases.jsonl"
        with _all_or_nothing(self.path, [*self.texts, *self.logs, cases_file]):
            # The sampling method is written first: after a crash, it claims too little.
            for path, text in self.texts.items():
                files.write_text(path, text)
            if self._new_cases or is_new:
                appends = cases_file.exists() and not self._rewrites_cases
                before = files.read_text(cases_file).rstrip() if appends else ""
                written = self._new_cases if appends else self.cases
                added = (case.model_dump_json(exclude_none=True) for case in written)
                lines = filter(None, [before, *added])
                files.write_text(cases_file, "".join(f"{line}\n" for line in lines))
            for path, records in self.logs.items():
                files.append_log(path, records)
            if is_new and starts_workspace:
                workspace.keep_texts_out_of_git(home)
        return Imported(GoldenSet(self.path), self.tally)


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
