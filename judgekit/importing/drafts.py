"""An import or a draw under way: the set that it goes into, and a count of what it adds."""

import re
import tomllib
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any, Self

import tomlkit

from judgekit import files, workspace
from judgekit.advice import option
from judgekit.cases import Case
from judgekit.display import count, some
from judgekit.errors import InputError, choices
from judgekit.files import PathLike
from judgekit.golden.changes import SetChanges
from judgekit.golden.columns import Columns
from judgekit.golden.draws import Origin
from judgekit.golden.golden_set import GoldenSet
from judgekit.golden.labels import Label
from judgekit.golden.settings import SetSettings
from judgekit.golden.templates import set_text
from judgekit.golden.wordings import Wording
from judgekit.importing.conversation_rows import conversation_notes
from judgekit.importing.list_cells import unpacked_texts
from judgekit.importing.outcome import ImportCounts, Imported
from judgekit.modes import Mode, ModeName
from judgekit.rubric import Rubric

_EXAMPLES_OWNER = "judgekit-examples"
# The comment that opens an example's golden.toml.
_EXAMPLES_NOTE = re.compile(r"\A(?:#.*\n)*#.*model-labelled examples.*\n(?:#.*\n)*")


def new_set(set_path: PathLike, *, mode: ModeName = "pointwise", owner: str = "") -> GoldenSet:
    """Make a set with no cases, from a commented golden.toml with an example criterion.

    Args:
        set_path: The new set's folder, such as "golden/replies".
        mode: Whether outputs are judged alone ("pointwise"), in pairs ("pairwise") or against an
            expected answer ("reference").
        owner: Who answers for the rubric and the labels.
    """
    folder = set_folder(set_path)
    if is_set(folder):
        raise InputError(f"{set_path} is already a set. Edit its golden.toml, or name another.")
    return Draft.from_template(folder, choose_mode(mode), owner, {}).finish().golden


def set_folder(path: PathLike) -> Path:
    """Where a set is or will be. From a notebook's folder, golden/ is still the workspace's."""
    path = workspace.locate(path)
    return (workspace.locate(path.parent) / path.name).resolve()


def is_set(folder: Path) -> bool:
    return (folder / "golden.toml").is_file()


def choose_mode(mode: str | None, cases: Sequence[Case] = ()) -> Mode:
    """The mode that was asked for, or else the one that the cases suggest."""
    if mode is None:
        return Mode.PAIRWISE if any(c.output_b is not None for c in cases) else Mode.POINTWISE
    if mode not in tuple(Mode):
        raise InputError(f"{option('mode')}: {mode!r} is not a mode. {choices(mode, Mode)}")
    return Mode(mode)


class Draft(SetChanges):
    """Takes only the cases and labels that a set lacks, and counts them in `tally`."""

    def __init__(self, golden: GoldenSet) -> None:
        super().__init__(golden)
        self.tally, self.is_new = ImportCounts(), not is_set(golden.path)
        self._unrelated_rubric: str | None = None

    @classmethod
    def from_template(
        cls, folder: Path, mode: Mode, owner: str, levels: Mapping[str, Sequence[str]]
    ) -> Self:
        draft = cls._new(folder, set_text(mode, owner, levels), "the new golden.toml")
        if not levels:
            draft.tally.notes.append(f"Put your own criteria in {folder / 'golden.toml'}.")
        return draft

    @classmethod
    def from_rubric(cls, folder: Path, path: PathLike, mode: Mode, owner: str) -> Self:
        rubric = workspace.locate(path)
        return cls._new(folder, _adopted(rubric, mode, owner), rubric)

    @classmethod
    def _new(cls, folder: Path, text: str, where: object) -> Self:
        if (folder / "cases.jsonl").exists():
            raise InputError(
                f"{folder} has a cases.jsonl but no golden.toml. Move that file out and import it."
            )
        draft = cls(GoldenSet(folder, files.validate(SetSettings, tomllib.loads(text), where)))
        draft.texts[folder / "golden.toml"] = text
        return draft

    def check_request(self, mode: ModeName | None, rubric: PathLike | None) -> None:
        """A set that exists keeps its own mode and rubric, so say if others were asked for."""
        name = self.golden.name
        if mode not in (None, self.rubric.mode):
            raise InputError(f"{option(mode=mode)}: the rubric of {name} is {self.rubric.mode}.")
        if rubric is None or self.is_new:
            return
        text = _adopted(workspace.locate(rubric), self.rubric.mode, "")
        asked = files.validate(SetSettings, tomllib.loads(text), rubric)
        if _substance(asked) != _substance(self.rubric):
            message = (
                f"{name} exists already, and its rubric is not that of {rubric}. To use that one, "
                f"name a new set, or copy its criteria into {self.path / 'golden.toml'}. To keep "
                f"the set's own, leave out {option('rubric')}."
            )
            self.tally.warnings.append(message)
            if asked.criteria.keys().isdisjoint(self.rubric.criteria):
                self._unrelated_rubric = message

    def take_cases(self, cases: Sequence[Case], where: str, *, ids_are_derived: bool) -> list[Case]:
        """Add the cases that are new. Returns each one as the set has it."""
        by_id, distinct = self.golden.by_id, dict[str, Case]()
        for case in cases:
            distinct.setdefault(case.id, case)
        twins = self._twins(distinct) if ids_are_derived else {}
        for id_, case in distinct.items():
            self._check(case, twins.get(id_) or by_id.get(id_), where)
        added = self.add_cases((case for id_, case in distinct.items() if id_ not in twins), where)
        if added and self._unrelated_rubric:
            raise InputError(self._unrelated_rubric)
        self.tally.cases_added += len(added)
        self.tally.cases_known += len(distinct) - len(added)
        self._mention_hidden_columns(added)
        return [twins.get(case.id) or by_id[case.id] for case in cases]

    def _twins(self, incoming: Mapping[str, Case]) -> dict[str, Case]:
        """The set's cases that have the same texts as incoming ones, under other ids."""
        unclaimed: dict[tuple[str, ...], list[Case]] = defaultdict(list)
        for case in reversed(self.golden.cases):
            if case.id not in incoming:
                unclaimed[unpacked_texts(case)].append(case)
        return {
            id_: same.pop()
            for id_, case in (incoming.items() if unclaimed else ())
            if id_ not in self.golden.by_id and (same := unclaimed.get(unpacked_texts(case)))
        }

    def _check(self, case: Case, known: Case | None, where: str) -> None:
        if known and unpacked_texts(known) != unpacked_texts(case):
            raise InputError(
                f"{where}: {self.golden.name} already has a case {case.id!r}, with other texts. "
                "Give the new one another id, or let the texts give the ids with "
                f"{option(columns={'id': ''})}."
            )
        if not known and case.output_b is not None and not self.rubric.mode.compares:
            raise InputError(
                f"{where}: case {case.id!r} has an output_b, but the set is {self.rubric.mode}. "
                f"Use a pairwise set, or leave it out with {option(columns={'output_b': ''})}."
            )

    def _mention_hidden_columns(self, added: Sequence[Case]) -> None:
        """Outputs with nothing beside them are often the sign of a forgotten mapping."""
        hidden = dict.fromkeys(name for case in added for name in case.model_extra or ())
        if hidden and not any(case.input or case.context for case in added):
            self.tally.notes.append(
                f"Raters and the judge will see no input or context, and not {some(hidden)}. If "
                "they need one, delete these cases from cases.jsonl and repeat this with "
                f"{option(columns={'input': 'COLUMN'})} or {option(columns={'context': 'COLUMN'})}."
            )

    def mention_conversations(self, columns: Columns, given: Columns) -> None:
        """`columns` are all that the new cases were read by, of which `given` were asked for."""
        if self.new_cases and self.settings.format < files.PARTS_FORMAT:
            self.tally.notes += conversation_notes(columns, given, self.rubric)

    def take_labels(self, rater: str, labels: Sequence[Label], *, just_read: bool = False) -> None:
        """Add labels that the rater's file has never held, so that no correction is undone.

        A label that an edit of its criterion made stale is given anew only if the rater has
        `just_read` the present wording, as on a labelling sheet.
        """
        golden, tally = self.golden, self.tally
        log, new = golden.label_log(rater), []
        wordings = {n: Wording(self.path, c).hashes for n, c in self.rubric.criteria.items()}

        def identity(label: Label) -> tuple[Any, ...]:
            criterion, case = (
                self.rubric.criteria.get(label.criterion),
                golden.by_id.get(label.case),
            )
            if criterion is None or case is None:
                return ()
            if just_read and label.criterion_hash not in (None, *wordings[label.criterion]):
                return ()
            level = criterion.find_level(label.level)
            return label.key, level, label.source, label.case_hash or case.digest

        held = {identity(label) for _, label in files.read_log(Label, golden.labels_file(rater))}
        for label in labels:
            differs = label.key in log.current and log.current[label.key].level != label.level
            if identity(label) not in held or (just_read and label.key in log.stale):
                new.append(label)
                tally.labels_changed += differs
            elif label.key in log.stale:
                tally.labels_stale += 1
            else:
                tally.labels_known += 1
                tally.corrections_kept += differs
        tally.labels_added += len(new)
        self.add_labels(rater, new)

    def drop_unlabelled_draw(self, ids: Collection[str]) -> None:
        self.remove_cases(ids)
        self.tally.notes.append(
            "Nobody had labelled the earlier draw, so this one takes its place."
        )

    def mention_repeated_draw(self) -> None:
        self.tally.notes.append(
            f"The set holds this draw already. For more cases, raise {option('size')}."
        )

    def mention_undrawn(self, drawn: int) -> None:
        """Say what becomes of the set's cases beyond the so many that were `drawn`."""
        if (others := len(self.golden.cases) - drawn) > 0:
            self.tally.warnings.append(
                "The figures will rest on the drawn cases. The set keeps its "
                f"{count(others, 'other case')}, which can still show a blind spot."
            )

    def mark_curated(self) -> None:
        """Say what cases that were not drawn mean for a set that was."""
        origin = Origin.of(self.golden)
        if self.new_cases and origin.draws:
            self.tally.warnings.append(
                "These cases were not drawn, so they stay out of the set's weighted figures. They "
                "can still show a blind spot."
            )
        elif self.new_cases and origin.equal_chances:
            self.edit_setting("sampling", {"method": "curated"})
            self.tally.warnings.append(
                "The set was a random sample. With these cases it is not, so it is now marked "
                "as curated, and its figures describe only its own cases."
            )

    def finish(self) -> Imported:
        """Save the changes, and say what they were."""
        home = self.path.parents[1] if self.path.parent.name == "golden" else workspace.root()
        starts_workspace = self.path.is_relative_to(home) and not (home / "golden").is_dir()
        golden = self.save()
        if self.is_new and starts_workspace:
            workspace.keep_texts_out_of_git(home)
        if stale := self.tally.labels_stale:
            self.tally.warnings.append(
                f"Left out {count(stale, 'label')} that the set holds as stale: a file cannot show "
                f"which wording its raters read. {golden.stale_notice()}"
            )
        return Imported(golden, self.tally)


def _adopted(rubric: Path, mode: Mode, owner: str) -> str:
    """Another golden.toml, without what describes that set alone, and with its gaps filled."""
    files.read_toml(rubric)  # Names the place of a syntax error.
    text = files.read_text(rubric).replace("\r\n", "\n")
    document = tomlkit.parse(_EXAMPLES_NOTE.sub("", text))
    document.pop("sampling", None)
    if document.get("format") == files.PARTS_FORMAT:
        document["format"] = files.FORMAT  # That number describes the other set's cases.
    header = {"format": files.FORMAT, "owner": owner, "version": 1, "reviewed": date.today()}
    if document.get("owner") == _EXAMPLES_OWNER:
        document.update(header)
    for key, value in (header | {"mode": mode.value}).items():
        document.setdefault(key, value)
    if owner:
        document["owner"] = owner
    return document.as_string()


def _substance(rubric: Rubric) -> tuple[Mode, dict[str, object]]:
    return rubric.mode, {n: (c.single_spaced_digest, c.passing) for n, c in rubric.criteria.items()}
