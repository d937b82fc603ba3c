"""An import or a draw under way: the set that it goes into, and an account of what it adds."""

import re
import tomllib
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any, Self, TypeVar

import tomlkit

from judgekit import files, workspace
from judgekit.advice import option
from judgekit.cases import SOURCE_FIELDS, TEXT_FIELDS, Case
from judgekit.display import Block, Displayed, Text, count, some
from judgekit.errors import InputError, choices
from judgekit.files import PathLike
from judgekit.golden.changes import SetChanges
from judgekit.golden.folder import FIELDS, new_columns
from judgekit.golden.golden_set import GoldenSet, one_sided, stale_notice
from judgekit.golden.labels import Label, Wording
from judgekit.golden.notes import WaitingNotes, waiting_file, waiting_notes
from judgekit.golden.settings import SetSettings, set_text
from judgekit.importing.case_rows import CaseRows, unpacked
from judgekit.levels import order_levels
from judgekit.modes import Mode, ModeName
from judgekit.rubric import PLACEHOLDER, Rubric

Item = TypeVar("Item")
# One list for every criterion, or a list for each by name.
PerCriterion = Sequence[Item] | Mapping[str, Sequence[Item]]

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
class Imported(Displayed):
    """What an import or a draw added to the set `golden`, with its `notes` and `warnings`.

    `cases_added`, `labels_added`, `scores_added` and `notes_added` are new, and `cases_known`,
    `labels_known` and `scores_known` were there already. Of the labels, `labels_changed` replace
    their rater's earlier ones, `corrections_kept` gave way to later ones, and `labels_stale` were
    left out. So were `scores_passed_over`, for cases that the set lacks, and `verdicts_left`.
    """

    golden: GoldenSet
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

    def to_dict(self) -> dict[str, Any]:
        """The counts, as the command's JSON has them."""
        return {
            "set": str(self.golden.path),
            "cases": len(self.golden.cases),
            "raters": self.golden.raters(),
            "sampling": self.golden.settings.sampling.method,
            **{name: value for name, value in vars(self).items() if name != "golden"},
        }

    def blocks(self) -> Iterator[Block]:
        """What it shows of itself, in a notebook or printed."""
        added = _amounts(
            case=self.cases_added,
            label=self.labels_added,
            score=self.scores_added,
            note=self.notes_added,
        )
        total = count(len(self.golden.cases), "case")
        yield Text(f"Added {added or 'nothing'} to {self.golden.name}, which has {total}.", "good")
        known = _amounts(case=self.cases_known, label=self.labels_known, score=self.scores_known)
        remarks = {
            "Already there": known,
            "Passed over, as the set lacks their cases": _amounts(score=self.scores_passed_over),
            "Changed by the same rater": _amounts(label=self.labels_changed),
            "Kept over the file's labels": _amounts(correction=self.corrections_kept),
        }
        yield from (Text(f"{what}: {amount}.") for what, amount in remarks.items() if amount)
        yield from (Text(warning, "warning") for warning in self.warnings)
        yield from map(Text, self.notes)


class Intake(SetChanges):
    """Takes only the cases, labels and notes that a set lacks, and counts them in `tally`."""

    def __init__(self, golden: GoldenSet) -> None:
        super().__init__(golden)
        self.tally, self.is_new = Imported(golden), not is_set(golden.path)
        self._unrelated_rubric: str | None = None
        # By their texts, the set's earlier cases that stand for no row yet.
        self._unused: dict[tuple[str, ...], dict[str, Case]] = defaultdict(dict)
        for case in golden.stored.values():
            self._unused[_texts_key(case)][case.id] = case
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
        values: Mapping[str, Sequence[object]] | None = None,
        levels: PerCriterion[str] = (),
    ) -> Self:
        """Begin on the set in `folder`, or on a new one for `cases`.

        A new set has the criteria of `rubric`, or else those in `values`, with the `levels` that
        are declared or that these values show, or else an example.
        """
        if is_set(folder):
            intake = cls(GoldenSet(folder))
        elif (folder / "cases.jsonl").exists():
            raise InputError(
                f"{folder} has a cases.jsonl but no golden.toml. Move that file out and import it."
            )
        else:
            evident = "pairwise" if any(c.output_b is not None for c in cases) else "pointwise"
            new_mode = files.validate(Rubric, {"mode": mode or evident}, "the new set").mode
            if rubric:
                text = _adopted(rubric, new_mode, owner)
            else:
                criteria = None if values is None else _new_levels(values, levels, new_mode)
                text = set_text(new_mode, owner, criteria)
            intake = cls(GoldenSet(folder, _settings(text, rubric or "the new golden.toml")))
            intake.texts[folder / "golden.toml"] = text
            if values is None and not rubric:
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
        asked = _settings(_adopted(rubric, self.rubric.mode, ""), rubric)
        if _substance(asked) != _substance(self.rubric):
            message = (
                f"{name} exists already, and its rubric is not that of {rubric}. To use that one, "
                f"name a new set, or copy its criteria into {self.path / 'golden.toml'}. To keep "
                f"the set's own, leave out {option('rubric')}."
            )
            self.tally.warnings.append(message)
            if asked.criteria.keys().isdisjoint(self.rubric.criteria):
                self._unrelated_rubric = message

    def read_by(self, rows: CaseRows) -> None:
        """Remember the columns that were given, and say what reading `rows` leaves out."""
        remapped = new_columns(self.path, rows.given, rows.table.has)
        self.logs[self.path / "columns.jsonl"] += remapped
        unseen = set(FIELDS) - {"id", *TEXT_FIELDS}
        self._refreshed = {line.field for line in remapped} & unseen | {*(rows.keep or ())}
        if prefilled := sum(item.prefilled for item in rows.contents.items):
            self.tally.warnings.append(
                f"Left out {count(prefilled, 'annotation')} that a prediction had filled in. "
                "Whoever sees the judge's answer first is no check on it. Label those cases again, "
                "with predictions hidden."
            )
        if "messages" in rows.columns and self.settings.format < files.PARTS_FORMAT:
            self._explain_first_conversations(rows)
        if rows.has_texts and rows.others:
            self.tally.notes.append(
                f"Left out {count(len(rows.others), 'column')}: {some(rows.others, 10)}. "
                f"{option(columns={'context': 'COLUMN'})} shows one to raters and the judge, and "
                f"{option('keep')} stores one that neither sees."
            )

    def _explain_first_conversations(self, rows: CaseRows) -> None:
        if "system" in rows.columns and "system" not in rows.given:
            self.tally.notes.append(
                f"The column {rows.columns['system']!r} was taken for the system prompt, which "
                "raters and the judge see. If it is something else, start over with "
                f"{option(columns={'system': ''})}."
            )
        if all(each.judges == "last_reply" for each in self.rubric.criteria.values()):
            self.tally.notes.append(
                "Each conversation is judged by its last reply. To judge all of it, add "
                'judges = "conversation" below a criterion\'s definition, before anyone labels.'
            )

    def twins(self, case: Case) -> list[Case]:
        """The set's earlier cases with the same texts that stand for no row yet, by id first."""
        alike = self._unused.get(_texts_key(case), {}).values()
        return sorted(alike, key=lambda twin: twin.id != case.id)

    def reuse(self, known: Case, row: Case) -> Case:
        """Let a case of the set stand for `row`, with what a new mapping or `keep` adds."""
        self.tally.cases_known += 1
        self._unused[_texts_key(known)].pop(known.id, None)
        says = row.model_dump(include=self._refreshed, exclude_none=True)
        if says and says != known.model_dump(include=set(says)):
            self.amended[known.id] = says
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

    def take_labels(
        self,
        rater: str,
        labels: Sequence[Label],
        notes: Mapping[str, str],
        *,
        just_read: bool = False,
    ) -> None:
        """Add labels that the rater's file has never held, so that no correction is undone.

        A label that an edit of its criterion made stale is given anew only if the rater has
        `just_read` the present wording, as on a labelling sheet. Of the `notes`, by case id, those
        that no label holds wait for one.
        """
        golden, tally = self.golden, self.tally
        log, new = golden.label_log(rater), []
        wordings = {x.name: Wording(golden.path, x).hashes for x in self.rubric.criteria.values()}

        def identity(label: Label) -> tuple[object, ...]:
            level = self.rubric[label.criterion].find_level(label.level)
            return label.key, level, label.source, label.case_hash or golden.case(label.case).digest

        lines = [label for _, label in files.read_log(Label, golden.labels_file(rater))]
        noted, keys = {(line.key, line.note) for line in lines}, {label.key for label in labels}
        held = {
            identity(line)
            for line in lines
            if line.key in keys
            and (not just_read or line.criterion_hash in (None, *wordings[line.criterion]))
        }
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
        said = {(label.case, label.note) for label in (*lines, *new)}
        unsaid = {case: note for case, note in notes.items() if (case, note) not in said}
        self._keep_waiting(rater, unsaid)

    def _keep_waiting(self, rater: str, notes: Mapping[str, str]) -> None:
        labels_file = self.golden.labels_file(rater)
        waiting, new = waiting_notes(labels_file), {}
        for case, note in notes.items():
            if note not in (old := waiting.get(case, "")):
                new[case] = note if old in note else f"{old}\n{note}"
        if new:
            record = WaitingNotes(notes=waiting | new)
            self.texts[waiting_file(labels_file)] = record.model_dump_json(indent=2) + "\n"
            self.tally.notes_added += len(new)

    def finish(self) -> Imported:
        """Save the changes, and say what they were."""
        golden, tally = self.save(), self.tally
        if stale := tally.labels_stale:
            tally.warnings.append(
                f"Left out {count(stale, 'label')} that the set holds as stale: a file cannot show "
                f"which wording its raters read. {stale_notice(golden)}"
            )
        # A draw, such as a spot check, is as one-sided as the outputs really are.
        if not golden.origin.draws:
            for name, cases in golden.consensus().items():
                if warning := one_sided(name, (standing.level for standing in cases.values())):
                    tally.warnings.append(warning)
        if aside := len(self.golden.by_id.keys() - golden.by_id.keys()):
            tally.notes.append(
                f"Set aside {count(aside, 'unlabelled case')} of a draw that does not count. They "
                "stay in cases.jsonl, and repeating that draw brings them back."
            )
        if unwritten := [name for name, it in golden.rubric.criteria.items() if it.unwritten]:
            tally.notes.append(
                f"In {golden.path / 'golden.toml'}, replace each {PLACEHOLDER} under "
                f"{', '.join(unwritten)} with what raters go by, and check the pass level."
            )
        return tally


def _texts_key(case: Case) -> tuple[str, ...]:
    """The same for two readings of a row, whether or not its lists were kept as they were spelled.

    Sets hold both, and a stored case never changes.
    """
    sources = (unpacked(getattr(case, name) or "") for name in SOURCE_FIELDS)
    return (*sources, case.output, case.output_b or "")


def by_criterion(
    given: PerCriterion[Item], criteria: Collection[str]
) -> Mapping[str, Sequence[Item]]:
    """The list that is given for each criterion."""
    if not isinstance(given, Mapping):
        return dict.fromkeys(criteria, given)
    for name in given:
        if name not in criteria:
            raise InputError(f"{name!r} is not a criterion. {choices(name, criteria)}")
    return given


def _new_levels(
    values: Mapping[str, Sequence[object]], levels: PerCriterion[str], mode: Mode
) -> dict[str, list[str]]:
    """A new set's criteria with their levels, from the `values` that people gave to each."""
    declared = by_criterion(levels, values)
    if mode.compares:
        return {name: [] for name in values}
    return {
        name: order_levels(given, declared.get(name) or (None if given else ("fail", "pass")), name)
        for name, given in values.items()
    }


def _amounts(**numbers: int) -> str:
    return ", ".join(count(number, noun) for noun, number in numbers.items() if number)


def _settings(text: str, where: object) -> SetSettings:
    return files.validate(SetSettings, tomllib.loads(text), where)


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
