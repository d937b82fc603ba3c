"""An import or a draw under way: the set that it goes into, and an account of what it adds."""

import re
import tomllib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import tomlkit

from judgekit import files, workspace
from judgekit.advice import option
from judgekit.cases import TEXT_FIELDS, Case
from judgekit.display import Block, Displayed, Text, count, some
from judgekit.errors import InputError, choices
from judgekit.files import PathLike
from judgekit.golden.changes import SetChanges
from judgekit.golden.folder import FIELDS, Columns, new_columns
from judgekit.golden.golden_set import GoldenSet, one_sided
from judgekit.golden.labels import Label, WaitingNotes, Wording
from judgekit.golden.settings import SetSettings, set_text
from judgekit.importing.case_rows import CaseRows
from judgekit.importing.cells import conversation_notes, unpacked_texts
from judgekit.modes import Mode, ModeName
from judgekit.rubric import PLACEHOLDER, Rubric

# A new set's criteria, each with its levels from worst to best, or None for an example criterion.
NewCriteria = Mapping[str, Sequence[str]] | None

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
    return Intake.open(folder, mode=mode, owner=owner).finish().golden


def set_folder(path: PathLike) -> Path:
    """Where a set is or will be. From a notebook's folder, golden/ is still the workspace's."""
    path = workspace.locate(path)
    return (workspace.locate(path.parent) / path.name).resolve()


def is_set(folder: Path) -> bool:
    return (folder / "golden.toml").is_file()


@dataclass(repr=False)
class ImportCounts:
    """`known` ones were in the set already. A changed label is also counted as added."""

    cases_added: int = 0
    cases_known: int = 0
    labels_added: int = 0
    labels_known: int = 0
    labels_changed: int = 0
    labels_stale: int = 0
    corrections_kept: int = 0
    scores_added: int = 0
    scores_known: int = 0
    scores_passed_over: int = 0
    verdicts_left: int = 0
    notes_added: int = 0
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


class Imported(ImportCounts, Displayed):
    """What an import or a draw added, with its `notes` and `warnings`.

    Args:
        golden: The set as it now is.
        tally: The counts, such as `cases_added`, which become attributes.
    """

    def __init__(self, golden: GoldenSet, tally: ImportCounts) -> None:
        super().__init__(**asdict(tally))
        self.golden = golden
        # A draw, such as a spot check, is as one-sided as the outputs really are.
        if golden.origin.population is None:
            for name, cases in golden.consensus().items():
                if warning := one_sided(name, (standing.level for standing in cases.values())):
                    self.warnings.append(warning)
        if unwritten := [name for name, it in golden.rubric.criteria.items() if it.unwritten]:
            self.notes.append(
                f"In {golden.path / 'golden.toml'}, replace each {PLACEHOLDER} under "
                f"{', '.join(unwritten)} with what raters go by, and check the pass level."
            )

    def to_dict(self) -> dict[str, Any]:
        """The counts, as the command's JSON has them."""
        return {
            "set": str(self.golden.path),
            "cases": len(self.golden.cases),
            "raters": self.golden.raters(),
            "sampling": self.golden.settings.sampling.method,
            **asdict(self),
        }

    def blocks(self) -> Iterator[Block]:
        """What it shows of itself, in a notebook or printed."""
        amounts = {
            "case": (self.cases_added, self.cases_known),
            "label": (self.labels_added, self.labels_known),
            "score": (self.scores_added, self.scores_known),
            "note": (self.notes_added, 0),
        }
        added = [count(new, noun) for noun, (new, _) in amounts.items() if new]
        known = [count(old, noun) for noun, (_, old) in amounts.items() if old]
        yield Text(
            f"Added {', '.join(added) or 'nothing'} to {self.golden.name}, "
            f"which has {count(len(self.golden.cases), 'case')}.",
            "good",
        )
        if known:
            yield Text(f"Already there: {', '.join(known)}.")
        if passed_over := self.scores_passed_over:
            yield Text(f"Passed over {count(passed_over, 'score')} of cases that the set lacks.")
        if self.labels_changed:
            yield Text(f"Changed {count(self.labels_changed, 'earlier label')} of the same rater.")
        if self.corrections_kept:
            yield Text(f"Kept {count(self.corrections_kept, 'later correction')} over the file's.")
        yield from (Text(warning, "warning") for warning in self.warnings)
        yield from map(Text, self.notes)


class Intake(SetChanges):
    """Takes only the cases, labels and notes that a set lacks, and counts them in `tally`."""

    def __init__(self, golden: GoldenSet) -> None:
        super().__init__(golden)
        self.tally, self.is_new = ImportCounts(), not is_set(golden.path)
        self._unrelated_rubric: str | None = None
        self._reused: set[str] = set()
        # The fields that the set's cases take from their rows again.
        self._refreshed: set[str] = set()

    @classmethod
    def open(
        cls,
        folder: Path,
        cases: Sequence[Case] = (),
        *,
        mode: ModeName | None = None,
        rubric: PathLike | None = None,
        owner: str = "",
        criteria: Callable[[Mode], NewCriteria] = lambda _: None,
    ) -> Self:
        """Begin on the set in `folder`, or a new one for `cases` from `rubric` or `criteria`."""
        if is_set(folder):
            intake = cls(GoldenSet(folder))
        elif (folder / "cases.jsonl").exists():
            raise InputError(
                f"{folder} has a cases.jsonl but no golden.toml. Move that file out and import it."
            )
        else:
            new_mode = _choose_mode(mode, cases)
            levels = {} if rubric else criteria(new_mode)
            text = (
                _adopted(rubric, new_mode, owner) if rubric else set_text(new_mode, owner, levels)
            )
            settings = files.validate(
                SetSettings, tomllib.loads(text), rubric or "the new golden.toml"
            )
            intake = cls(GoldenSet(folder, settings))
            intake.texts[folder / "golden.toml"] = text
            if levels is None:
                intake.tally.notes.append(f"Put your own criteria in {folder / 'golden.toml'}.")
        intake._check_request(mode, rubric)
        return intake

    def _check_request(self, mode: ModeName | None, rubric: PathLike | None) -> None:
        """A set that exists keeps its own mode and rubric, so say if others were asked for."""
        name = self.golden.name
        if mode not in (None, self.rubric.mode):
            raise InputError(f"{option(mode=mode)}: the rubric of {name} is {self.rubric.mode}.")
        if rubric is None or self.is_new:
            return
        text = _adopted(rubric, self.rubric.mode, "")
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

    def read_by(self, rows: CaseRows, given: Columns | None) -> None:
        """Remember the `given` columns, and say what reading `rows` leaves out."""
        remapped = {line.field for line in new_columns(self.path, given or {})}
        self._refreshed = remapped.intersection(FIELDS) - {"id", *TEXT_FIELDS} | {
            *(rows.keep or ())
        }
        self.remember_columns(given or {})
        self.tally.warnings += rows.contents.notes
        if rows.has_texts and self.settings.format < files.PARTS_FORMAT:
            self.tally.notes += conversation_notes(rows.columns, given or {}, self.rubric)
        if rows.has_texts and rows.left_out:
            self.tally.notes.append(
                f"Left out {count(len(rows.left_out), 'column')}: {some(rows.left_out, 10)}. "
                f"{option(columns={'input': 'COLUMN'})} shows one to raters and the judge, and "
                f"{option('keep')} stores one that neither sees."
            )

    def twins(self, case: Case) -> list[Case]:
        """The set's earlier cases with the same texts that stand for no row yet, by id first."""
        alike = self._by_texts.get(unpacked_texts(case), ())
        found = (twin for twin in alike if twin.id not in self._reused)
        return sorted(found, key=lambda twin: twin.id != case.id)

    @cached_property
    def _by_texts(self) -> dict[tuple[str, ...], list[Case]]:
        found = defaultdict(list)
        for case in self._original.stored.values():
            found[unpacked_texts(case)].append(case)
        return found

    def reuse(self, known: Case, row: Case) -> Case:
        """Let a case of the set stand for `row`, with what a new mapping or `keep` adds."""
        self.tally.cases_known += 1
        self._reused.add(known.id)
        if self._refreshed:
            has, says = (
                known.model_dump(),
                row.model_dump(include=self._refreshed, exclude_none=True),
            )
            if changed := {name: value for name, value in says.items() if has.get(name) != value}:
                self.amend_case(known.id, changed)
        return known

    def add(self, case: Case, where: str, suffix: str = "") -> Case:
        """Add a case. If the set has its id for another, the id gets `suffix`."""
        if self._unrelated_rubric:
            raise InputError(self._unrelated_rubric)
        if case.output_b is not None and not self.rubric.mode.compares:
            raise InputError(
                f"{where}: case {case.id!r} has an output_b, but the set is {self.rubric.mode}. "
                f"Use a pairwise set, or leave it out with {option(columns={'output_b': ''})}."
            )
        while case.id in self.golden.stored:
            if not suffix:
                raise InputError(
                    f"{where}: {self.golden.name} already has a case {case.id!r}, with other "
                    "texts. Give the new one another id, or let the texts give the ids with "
                    f"{option(columns={'id': ''})}."
                )
            case = case.model_copy(update={"id": f"{case.id}-{suffix}"})
        self.add_cases([case], where)
        self.tally.cases_added += 1
        return case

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
                golden.stored.get(label.case),
            )
            if criterion is None or case is None:
                return ()
            if just_read and label.criterion_hash not in (None, *wordings[label.criterion]):
                return ()
            level = criterion.find_level(label.level)
            return label.key, level, label.source, label.case_hash or case.digest

        lines = [label for _, label in files.read_log(Label, golden.labels_file(rater))]
        held, noted = set(map(identity, lines)), {(label.key, label.note) for label in lines}
        for label in labels:
            current = log.current.get(label.key)
            differs = current is not None and current.level != label.level
            is_held = identity(label) in held and not (just_read and label.key in log.stale)
            has_new_note = label.note and (label.key, label.note) not in noted
            if not is_held or (has_new_note and current and not differs):
                new.append(label)
                tally.labels_changed += differs
            elif label.key in log.stale:
                tally.labels_stale += 1
            else:
                tally.labels_known += 1
                tally.corrections_kept += differs
        tally.labels_added += len(new)
        self.add_labels(rater, new)

    def take_notes(self, rater: str, notes: Mapping[str, str]) -> None:
        """Keep a rater's notes, by case id, that have no label to go with."""
        waiting = self.golden.waiting_notes(rater)
        said = {(label.case, label.note) for label in self.golden.labels(rater).values()}
        new = {
            case: "\n".join(filter(None, [waiting.get(case), note]))
            if waiting.get(case, "") not in note
            else note
            for case, note in notes.items()
            if note not in waiting.get(case, "") and (case, note) not in said
        }
        if new:
            record = WaitingNotes(notes=waiting | new)
            self.texts[self.golden.notes_file(rater)] = record.model_dump_json(indent=2) + "\n"
            self.tally.notes_added += len(new)

    def finish(self) -> Imported:
        """Save the changes, and say what they were."""
        golden = self.save()
        if stale := self.tally.labels_stale:
            self.tally.warnings.append(
                f"Left out {count(stale, 'label')} that the set holds as stale: a file cannot show "
                f"which wording its raters read. {golden.stale_notice()}"
            )
        return Imported(golden, self.tally)


def _choose_mode(mode: str | None, cases: Sequence[Case]) -> Mode:
    """The mode that was asked for, or else the one that the cases suggest."""
    if mode is None:
        return Mode.PAIRWISE if any(c.output_b is not None for c in cases) else Mode.POINTWISE
    if mode not in tuple(Mode):
        raise InputError(f"{option('mode')}: {mode!r} is not a mode. {choices(mode, Mode)}")
    return Mode(mode)


def _adopted(path: PathLike, mode: Mode, owner: str) -> str:
    """Another golden.toml, without what describes that set alone, and with its gaps filled."""
    rubric = workspace.locate(path)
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
