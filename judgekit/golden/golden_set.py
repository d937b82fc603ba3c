"""A golden set: a folder with a rubric, cases and labels."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from judgekit import workspace
from judgekit.cases import Case, check_cases
from judgekit.display import Block, Displayed, Heading, Table, Text, count
from judgekit.errors import InputError, choices
from judgekit.files import (
    PathLike,
    append_log,
    digest,
    json_lines,
    now,
    read_toml,
    validate,
)
from judgekit.golden.consensus import Consensus, Signed, reach_consensus
from judgekit.golden.labels import Cause, Decision, Diagnosis, Key, Label, Source
from judgekit.golden.logs import Log, read_entries
from judgekit.golden.settings import SetSettings
from judgekit.rubric import Rubric

if TYPE_CHECKING:
    import pandas as pd

ONE_SIDED_SHARE = 0.85


class GoldenSet(Displayed):
    """The rubric and cases are read on opening. Labels are read afresh at each call."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.reload()

    @classmethod
    def open(cls, path: PathLike) -> Self:
        folder = workspace.locate(path)
        if not (folder / "golden.toml").is_file():
            raise InputError(
                f"{path} is not a golden set: it has no golden.toml. "
                "Make one with `judgekit new set` or `judgekit import`."
            )
        return cls(folder.resolve())

    def reload(self) -> Self:
        """Read the rubric and the cases again, after their files were edited."""
        settings_file, cases_file = self.path / "golden.toml", self.path / "cases.jsonl"
        settings = validate(SetSettings, read_toml(settings_file), settings_file)
        cases = [
            validate(Case, row, f"{cases_file}, line {line}")
            for line, row in (json_lines(cases_file) if cases_file.exists() else ())
        ]
        self.by_id = check_cases(cases, settings.mode, cases_file)
        self.cases, self.settings, self.bars = cases, settings, settings.bars
        self.rubric = Rubric(mode=settings.mode, criteria=settings.criteria)
        self.__dict__.pop("visible", None)
        return self

    @property
    def name(self) -> str:
        return self.path.name

    def case(self, case_id: str) -> Case:
        if case_id not in self.by_id:
            raise InputError(f"{self.name} has no case {case_id!r}. {choices(case_id, self.by_id)}")
        return self.by_id[case_id]

    def is_held_out(self, case: Case) -> bool:
        """Goes by the case's group or id alone, so adding cases moves no other one."""
        share = self.settings.holdout
        return share > 0 and int(digest("holdout", case.cluster), 16) < share * 16**16

    @cached_property
    def visible(self) -> dict[str, Case]:
        """The set without its hold-out, by id. Only these may be shown, named or learned from."""
        return {case.id: case for case in self.cases if not self.is_held_out(case)}

    def first(self, limit: int | None) -> list[Case]:
        """A rater's share of the cases. Every rater gets the same ones, so that they overlap."""
        if limit is not None and limit < 1:
            raise InputError(f"limit={limit} leaves nothing to label. Use 1 or more.")
        return self.cases[:limit]

    def raters(self) -> list[str]:
        return sorted(path.stem for path in (self.path / "labels").glob("[!.]*.jsonl"))

    def labels_file(self, rater: str) -> Path:
        rater = workspace.file_name(rater, "rater")
        # Ana and ana are one file on Windows and macOS, so they are one rater everywhere.
        known = (name for name in self.raters() if name.casefold() == rater.casefold())
        return self.path / "labels" / f"{next(known, rater)}.jsonl"

    def label_log(self, rater: str) -> Log[Label]:
        """All that a rater's file holds on the set's cases."""
        return read_entries(self, Label, self.labels_file(rater))

    def labels(self, rater: str) -> dict[Key, Label]:
        """A rater's latest label for each (case, criterion), without the stale ones."""
        return self.label_log(rater).current

    def stale_labels(self, rater: str) -> dict[Key, Label]:
        """A rater's labels on a case or criterion that has been edited since."""
        return self.label_log(rater).stale

    def diagnoses(self) -> dict[Key, Diagnosis]:
        return read_entries(self, Diagnosis, self.path / "diagnoses.jsonl").current

    def consensus(self) -> dict[str, dict[str, Consensus]]:
        """Where each labelled case stands, by criterion and then by case id, in the set's order."""
        votes: dict[Key, dict[str, Label]] = defaultdict(dict)
        superseded: dict[Key, list[Signed]] = defaultdict(list)
        for rater in self.raters():
            log = self.label_log(rater)
            for key, label in log.current.items():
                votes[key][rater] = label
            for label in log.superseded:
                superseded[label.key].append((rater, label))
        settled = read_entries(self, Decision, self.path / "settled.jsonl")
        for decision in settled.superseded:
            superseded[decision.key].append(("", decision))
        causes = read_entries(self, Diagnosis, self.path / "diagnoses.jsonl")
        diagnoses = causes.current | {each.key: each for each in reversed(causes.superseded)}
        decisions = settled.current
        return {
            name: {
                key[0]: reach_consensus(
                    votes[key], decisions.get(key), diagnoses.get(key), superseded.get(key, ())
                )
                for key in ((case.id, name) for case in self.cases)
                if key in votes or key in decisions
            }
            for name in self.rubric.criteria
        }

    def stamp(self, case: str, criterion: str) -> dict[str, Any]:
        """The fields that tie a new entry to the case and criterion as they read now."""
        wording = self.rubric[criterion]
        return {
            "case": case,
            "criterion": criterion,
            "time": now(),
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
        """Record a label. It is on disk when this returns."""
        level = self.rubric[criterion].level(level)
        label = Label(**self.stamp(case, criterion), level=level, note=note or None, source=source)
        append_log(self.labels_file(rater), [label])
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
        """Settle a disagreement, or overrule a label. The raters' own labels stay."""
        stamp, standing = self.stamp(case, criterion), self.consensus()[criterion].get(case)
        decision = Decision(
            **stamp,
            level=self.rubric[criterion].level(level),
            reason=reason,
            by=by,
            source=source,
            votes=standing.levels if standing else None,
            after_verdict=after_verdict or (case, criterion) in self.diagnoses(),
        )
        append_log(self.path / "settled.jsonl", [decision])
        return decision

    def settle_by_majority(self, *, by: str | None = None) -> list[Decision]:
        """Settle each open disagreement on which most of three or more raters agree."""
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
        if decisions:
            append_log(self.path / "settled.jsonl", decisions)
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
        """Record why a judge and the label differ on a case."""
        fields = {"cause": cause, "failure": failure, "note": note, "judge": judge, "by": by}
        diagnosis = validate(Diagnosis, self.stamp(case, criterion) | fields, "diagnosis")
        append_log(self.path / "diagnoses.jsonl", [diagnosis])
        return diagnosis

    def frame(self) -> "pd.DataFrame":
        """One row per case, with a column of settled levels for each criterion."""
        import pandas as pd

        frame = pd.DataFrame([case.model_dump(exclude_none=True) for case in self.cases])
        for name, cases in self.consensus().items():
            frame[name] = [cases[id_].level if id_ in cases else None for id_ in self.by_id]
        return frame

    def blocks(self) -> Iterator[Block]:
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
