"""A golden set: a folder with a rubric, cases and labels."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from judgekit import workspace
from judgekit.advice import option, step
from judgekit.cases import Case, check_cases
from judgekit.display import Block, Displayed, Heading, Table, Text, count, some
from judgekit.errors import InputError, choices
from judgekit.files import (
    PathLike,
    append_log,
    by_time,
    digest,
    now,
    parse_json,
    read_text,
    read_toml,
    reading,
    validate,
)
from judgekit.golden.draws import (
    Draw,
    Origin,
    counting_draws,
    joined_draws,
    latest_request,
    set_aside,
)
from judgekit.golden.folder import (
    Columns,
    allow_merges,
    new_columns,
    remembered_columns,
    stored_cases,
)
from judgekit.golden.labels import (
    Cause,
    Consensus,
    Decision,
    Diagnosis,
    Entry,
    EntryKind,
    Key,
    Label,
    Labelling,
    Log,
    Source,
    Wording,
    files_of,
    label_files,
    note_wordings,
)
from judgekit.golden.notes import failures
from judgekit.golden.settings import SetSettings
from judgekit.migrate import upgrade_draws
from judgekit.rubric import Rubric

ONE_SIDED_SHARE = 0.85
_LABELLING_FILES = (
    "labels/[!.]*.jsonl",
    "settled.jsonl",
    "diagnoses.jsonl",
    "ledger/*wordings/*.json",
)
_TICK = timedelta(microseconds=1)


class GoldenSet(Displayed):
    """A rubric, cases and people's labels, kept in a folder. Get one with `GoldenSet.open`.

    The rubric and cases are read on opening. Labels are read again whenever their files change.

    Args:
        path: The set's folder.
        settings: What to take in place of golden.toml, for a set that is yet to be saved.

    Attributes:
        cases: The cases in the order of cases.jsonl, and `by_id` the same by their ids.
        stored: By id, those and the unlabelled cases of any draw that was since corrected.
        draws: Every draw, the latest last. `origin` says which of them count.
    """

    def __init__(self, path: Path, settings: SetSettings | None = None) -> None:
        self.path = path
        self._read(settings)

    @classmethod
    def open(cls, path: PathLike) -> Self:
        """Open the set in the folder `path`, given from here or from the workspace."""
        folder = workspace.locate(path)
        if not (folder / "golden.toml").is_file():
            raise InputError(
                f"{path} is not a golden set: it has no golden.toml. "
                f"Make one with {step('new_set')} or {step('import_cases')}."
            )
        return cls(folder.resolve())

    def reload(self) -> Self:
        """Read the rubric and the cases again, after their files were edited."""
        self._read(None)
        return self

    def _read(self, settings: SetSettings | None) -> None:
        settings_file, cases_file = self.path / "golden.toml", self.path / "cases.jsonl"
        settings = settings or validate(SetSettings, read_toml(settings_file), settings_file)
        stored = check_cases(stored_cases(cases_file), settings.mode, cases_file)
        kinds = {case: kind for case, kind in failures(self.path).items() if case in stored}
        stored |= {id_: stored[id_].model_copy(update={"failure": kinds[id_]}) for id_ in kinds}
        rubric = Rubric(mode=settings.mode, criteria=settings.criteria)
        draws = _read_draws(self.path, settings, stored)
        labelled = Labelling(self.path, rubric, stored).labelled if len(draws) > 1 else set()
        aside = set_aside(draws, labelled) - kinds.keys()
        # Only a new set's draw is written to golden.toml, where two clones' would conflict.
        if latest := latest_request(draws):
            settings = settings.model_copy(update={"sampling": latest[-1].sampling})
        self.settings, self.bars, self.rubric = settings, settings.bars, rubric
        self.stored, self.draws = stored, draws
        self.by_id = {id_: case for id_, case in stored.items() if id_ not in aside}
        self.cases = list(self.by_id.values())
        self.__dict__.pop("visible", None)
        # With the contents of the files that it came from.
        self._cached: tuple[dict[Path, bytes], Labelling] | None = None
        # So that saving a label reads no file: each label's time as last seen, by its file.
        self._label_times: dict[Path, dict[Key, datetime]] = {}
        self._wordings_noted = False

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def short_path(self) -> str:
        """The folder as one would type it in the workspace."""
        root = workspace.root().resolve()
        return str(self.path.relative_to(root) if self.path.is_relative_to(root) else self.path)

    @property
    def origin(self) -> Origin:
        """The draws that count, and so the outputs that the set's figures describe."""
        counting = counting_draws(self.draws, self.labelled)
        if all(draw.weighted for draw in counting):
            return Origin(counting)
        again = step("draw", "FILE", self.short_path, by="JUDGE")
        return Origin([], f"Draw again with {again}, label the new cases, and calibrate.")

    @property
    def labelling(self) -> Labelling:
        """Every rater's labels, with the decisions and the causes, as they are on disk now."""
        # Comparing the files' contents is far quicker than working everything out again.
        contents = {}
        for path in chain(*map(self.path.glob, _LABELLING_FILES)):
            with reading(path):
                contents[path] = path.read_bytes()
        if self._cached is None or self._cached[0] != contents:
            self._cached = contents, self._reader()
        return self._cached[1]

    @property
    def labelled(self) -> set[str]:
        """The ids that ever had a label, so that no edit or deletion changes which draws count."""
        return self.labelling.labelled

    @property
    def columns(self) -> dict[str, str]:
        """The column that each field of a case was last mapped to."""
        return {field: known[0] for field, known in remembered_columns(self.path).items()}

    def remember_columns(self, columns: Columns) -> None:
        """Keep a mapping such as {"output": "reply"}, so that `columns` need not be given again."""
        self._append(self.path / "columns.jsonl", new_columns(self.path, columns))

    def case(self, case_id: str) -> Case:
        """The case whose id is `case_id`."""
        if case_id not in self.stored:
            raise InputError(f"{self.name} has no case {case_id!r}. {choices(case_id, self.by_id)}")
        return self.stored[case_id]

    def is_held_out(self, case: Case) -> bool:
        """Whether `case` is kept out of tuning. Only its own group or id decides that."""
        share = self.settings.holdout
        return share > 0 and int(digest("holdout", case.cluster), 16) < share * 16**16

    @cached_property
    def visible(self) -> dict[str, Case]:
        """The set without its hold-out, by id. Only these may be shown, named or learned from."""
        return {case.id: case for case in self.cases if not self.is_held_out(case)}

    def first(self, limit: int | None) -> list[Case]:
        """The first `limit` cases, or all, in the order in which every rater gets them.

        The latest draw comes first, and the other cases follow as they are in the set.
        """
        if limit is not None and limit < 1:
            raise InputError(f"{option(limit=limit)} leaves nothing to label. Use 1 or more.")
        latest = {case for draw in latest_request(self.draws) for case in draw.cases}
        return sorted(self.cases, key=lambda case: case.id not in latest)[:limit]

    def raters(self) -> list[str]:
        """The names of all who have labelled."""
        return list(label_files(self.path))

    def labels_file(self, rater: str) -> Path:
        """The file that takes the labels of `rater`."""
        return files_of(self.path, rater)[0]

    def label_log(self, rater: str) -> Log[Label]:
        """All the labels that `rater` gave to the set's cases: current, stale and superseded."""
        reader, files = self._reader(), files_of(self.path, rater)
        lines = reader.lines(Label, *files)
        self._label_times[files[0]] = _latest_times(lines)
        return reader.sort_out(lines)

    def labels(self, rater: str) -> dict[Key, Label]:
        """The latest label by `rater` for each (case, criterion), without the stale ones."""
        return self.label_log(rater).current

    def keep_labels(
        self,
        criteria: str | Iterable[str] | None = None,
        *,
        by: str | None = None,
        all_wordings: bool = False,
    ) -> int:
        """Declare that a criterion's last edit, such as a typo's correction, kept its meaning.

        The labels that the edit made stale count again. Returns how many those are.

        Args:
            criteria: The criteria that were edited in this way. By default, all.
            by: Who says so, for the record.
            all_wordings: Also keep the labels of wordings before the last one.
        """
        rubric, logs = self.rubric.only(criteria), self.labelling.labels.values()
        rubric.require_written()
        note_wordings(self.path, self.rubric)
        stale = by_time((old, log.stale[key]) for log in logs for key, old in log.reworded.items())
        wordings = [Wording(self.path, criterion) for criterion in rubric.criteria.values()]
        # All are checked before any is declared.
        for wording, hashes in [(w, w.to_keep(stale, all_wordings)) for w in wordings]:
            for hashed in hashes:
                wording.link(hashed, declared=True, by=by)
        return len(stale) - sum(len(log.reworded) for log in self.labelling.labels.values())

    def diagnoses(self, judge: str | None = None) -> dict[Key, Diagnosis]:
        """The latest cause recorded for each (case, criterion).

        Args:
            judge: A judge's name, to leave out the causes that were recorded for other judges.
        """
        reader = Labelling(self.path, self.rubric, self.by_id)
        lines = reader.lines(Diagnosis, self.path / "diagnoses.jsonl")
        own = [line for line in lines if judge is None or line[1].judge in (None, judge)]
        return reader.sort_out(own).current

    def consensus(self) -> dict[str, dict[str, Consensus]]:
        """Where each labelled case stands, by criterion and then by case id, in the set's order."""
        found = self.labelling.standings
        return {
            name: {case: found[case, name] for case in self.by_id if (case, name) in found}
            for name in self.rubric.criteria
        }

    def stamp(self, case: str, criterion: str) -> dict[str, Any]:
        """The fields that tie a new entry to the id `case` and to `criterion` as they read now."""
        wording = self.rubric[criterion]
        return {
            "case": case,
            "criterion": criterion,
            "time": now(),
            "ordered_by_time": True,
            "case_hash": self.case(case).digest,
            # Under a placeholder, an entry belongs to the wording that replaces it.
            "criterion_hash": None if wording.unwritten else wording.digest,
        }

    def add_label(
        self,
        case: str,
        criterion: str,
        level: object,
        *,
        rater: str,
        note: str | None = None,
        source: Source = "human",
    ) -> Label:
        """Record a label. It is on disk when this returns.

        Args:
            case: The case's id.
            criterion: The criterion's name.
            level: One of its levels.
            rater: Whose label it is. It replaces their earlier one.
            note: The rater's reason or doubt.
            source: "model" if a model gave it.
        """
        level = self.rubric[criterion].level(level)
        label = Label(**self.stamp(case, criterion), level=level, note=note or None, source=source)
        path = self.labels_file(rater)
        if path not in self._label_times:
            self.label_log(rater)
        label = self._add(path, label, self._label_times[path])
        if case not in self.by_id:
            self.reload()
        return label

    def decide(
        self,
        case: str,
        criterion: str,
        level: object,
        *,
        reason: str,
        by: str | None = None,
        source: Source = "human",
        after_verdict: bool = False,
    ) -> Decision:
        """Settle a disagreement, or overrule a label. The raters' own labels stay.

        Args:
            case: The case's id.
            criterion: The criterion's name.
            level: The level that counts from now on, until a rater changes their label.
            reason: Why.
            by: Who decided.
            source: "model" if a model decided.
            after_verdict: Whether the judge's verdict on the case had been seen.
        """
        stamp, known = self.stamp(case, criterion), self._reader(case)
        standing = known.standings.get((case, criterion))
        decision = Decision(
            **stamp,
            level=self.rubric[criterion].level(level),
            reason=reason,
            by=by,
            source=source,
            votes=standing.levels if standing else None,
            after_verdict=after_verdict or (case, criterion) in known.causes.current,
        )
        return self._add(self.path / "settled.jsonl", decision)

    def settle_by_majority(self, *, by: str | None = None) -> list[Decision]:
        """Settle each open disagreement on which most of three or more raters agree.

        Args:
            by: Who signs the decisions.
        """
        decisions = [
            Decision(
                **self.stamp(case, criterion),
                level=standing.majority,
                reason="Majority vote.",
                by=by,
                source=standing.source,
                votes=standing.levels,
            )
            for criterion, cases in self.consensus().items()
            for case, standing in cases.items()
            if standing.level is None and standing.majority
        ]
        self._append(self.path / "settled.jsonl", decisions)
        return decisions

    def diagnose(
        self,
        case: str,
        criterion: str,
        cause: Cause,
        *,
        failure: str | None = None,
        note: str | None = None,
        judge: str | None = None,
        by: str | None = None,
    ) -> Diagnosis:
        """Record why a judge and the label differ on a case.

        Args:
            case: The case's id.
            criterion: The criterion's name.
            cause: "judge_wrong", "label_wrong" or "criterion_unclear".
            failure: A short name for the kind of mistake, to count like ones by.
            note: Anything more.
            judge: The judge's name. Without one, the cause counts for every judge.
            by: Who recorded it.
        """
        fields = {"cause": cause, "failure": failure, "note": note, "judge": judge, "by": by}
        diagnosis = validate(Diagnosis, self.stamp(case, criterion) | fields, "diagnosis")
        return self._add(self.path / "diagnoses.jsonl", diagnosis)

    def _reader(self, case: str | None = None) -> Labelling:
        return Labelling(self.path, self.rubric, self.stored, case)

    def _add(
        self, path: Path, entry: EntryKind, times: dict[Key, datetime] | None = None
    ) -> EntryKind:
        """The latest entry wins, so this one must be that even if another clock was ahead."""
        if times is None:
            times = _latest_times(self._reader(entry.case).lines(type(entry), path))
        time = entry.time or now()
        times[entry.key] = max(time, times[entry.key] + _TICK) if entry.key in times else time
        entry = entry.model_copy(update={"time": times[entry.key]})
        self._append(path, [entry])
        return entry

    def _append(self, path: Path, records: Sequence[BaseModel]) -> None:
        if not records:
            return
        # A team's own file is completed at an import or a draw, which may read files.
        if not (self.path / ".gitattributes").exists():
            allow_merges(self.path)
        if not self._wordings_noted:
            note_wordings(self.path, self.rubric)
            self._wordings_noted = True
        append_log(path, records)

    def blocks(self) -> Iterator[Block]:
        """What the set shows of itself, in a notebook or printed."""
        settings, consensus = self.settings, self.consensus()
        yield Heading(f"{self.name}, version {settings.version}")
        yield Text(
            f"{count(len(self.cases), settings.mode + ' case')}. "
            f"Owner: {settings.owner or 'nobody'}. Reviewed: {settings.reviewed or 'never'}. "
            f"Raters: {', '.join(self.raters()) or 'none yet'}."
        )
        rows = []
        for name, cases in consensus.items():
            levels = Counter(standing.level for standing in cases.values())
            spread = ", ".join(f"{level}: {levels[level]}" for level in self.rubric[name].levels)
            by_model = sum(standing.source == "model" for standing in cases.values())
            rows.append((name, len(cases), by_model, levels[None], spread))
        yield Table(("Criterion", "Labelled", "Model-labelled", "Unsettled", "Levels"), rows)
        for name, cases in consensus.items():
            if warning := one_sided(name, (standing.level for standing in cases.values())):
                yield Text(warning, "warning")
        if notice := stale_notice(self):
            yield Text(notice, "warning")


def _read_draws(folder: Path, settings: SetSettings, cases: Mapping[str, Case]) -> list[Draw]:
    files = sorted((folder / "draws").glob("[!.]*.json"))
    stored = [parse_json(read_text(file), file) for file in files]
    records = upgrade_draws(stored, settings.sampling.model_dump(), cases)
    places = zip(files or [folder / "golden.toml"], records, strict=False)
    return joined_draws(validate(Draw, record, file) for file, record in places if record)


def _latest_times(lines: Iterable[tuple[object, Entry]]) -> dict[Key, datetime]:
    return {entry.key: entry.time for _, entry in lines if entry.time}


def one_sided(criterion: str, levels: Iterable[str | None]) -> str | None:
    """A warning if nearly all of ten or more labels share one level."""
    tally = Counter(filter(None, levels))
    if tally.total() < 10:
        return None
    level, most = tally.most_common(1)[0]
    if most < ONE_SIDED_SHARE * tally.total():
        return None
    return (
        f"{most} of {tally.total()} labels for {criterion} are {level!r}. A judge that always says "
        "so would look right: add cases of the other levels."
    )


def stale_notice(golden: GoldenSet, criterion: str | None = None) -> str | None:
    """How many labels are stale, on one criterion or all, and what to do. None if none is."""
    stale = [
        (rater, key[1] if key in log.reworded else "a case")
        for rater, log in golden.labelling.labels.items()
        for key in log.stale
        if criterion in (None, key[1])
    ]
    if not stale:
        return None
    raters, edited = map(dict.fromkeys, zip(*stale, strict=True))
    notice = f"An edit of {some(edited)} made {count(len(stale), 'label')} stale."
    notice += f" Have {some(raters)} label again"
    if edited.keys().isdisjoint(golden.rubric.criteria):
        return f"{notice}."
    keeping = step("GoldenSet.keep_labels", golden.short_path)
    return f"{notice} or, if only a typo was corrected, run {keeping}."
