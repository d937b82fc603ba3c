"""A calibration: a run's verdicts against a set's settled labels, per criterion."""

import datetime
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from judgekit import workspace
from judgekit.advice import option, step
from judgekit.calibration.answer import Standing, saved_judge
from judgekit.calibration.biases import shared_family
from judgekit.calibration.criterion import CriterionCalibration
from judgekit.calibration.issuing import issue
from judgekit.calibration.probes import require_same_judge
from judgekit.calibration.retries import SeenVerdicts
from judgekit.cases import TEXT_FIELDS
from judgekit.certificates import history
from judgekit.certificates.before_ledger import BeforeLedger
from judgekit.certificates.certificate import Certificate
from judgekit.display import Block, Displayed, Heading, Text, Tone, count, some
from judgekit.errors import InputError, JudgekitWarning, choices
from judgekit.files import PathLike, Record, now, read_record, remove, write_record
from judgekit.golden.golden_set import GoldenSet
from judgekit.judging.judge import Judge
from judgekit.judging.kinds import alias_warning
from judgekit.judging.runs import Run
from judgekit.measuring.bias_tests import PROBED_BIASES
from judgekit.measuring.judged_cases import JudgedCase
from judgekit.tables.table import write_table

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS = ("case", "criterion", "human", "judge", "direction", "explanation", "quote", "notes")


class _JudgeFolder(Record):
    """source.json: the folder of the judge's file, so that a report notices an edit."""

    judges: Path | None = None


@dataclass(frozen=True, repr=False)
class Calibration(Displayed):
    """A judge's figures and grade on each criterion. `calibrate` and `certify` return one."""

    golden: GoldenSet
    run: Run
    criteria: dict[str, CriterionCalibration]
    probes: Run | None = None
    second: Run | None = None
    # The judge that the answer is about. Without one, it is the set's judge of the run's name.
    judge: Judge | None = None
    # Where `certify` wrote the certificate, if it did.
    certificate_file: Path | None = None

    def __getitem__(self, name: str | None) -> CriterionCalibration:
        """One criterion's results.

        Args:
            name: The criterion's name, or None for the first.
        """
        if name is not None and name not in self.criteria:
            raise InputError(f"{name!r} was not calibrated. {choices(name, self.criteria)}")
        return self.criteria[name or next(iter(self.criteria))]

    @property
    def answer(self) -> tuple[str, Tone]:
        """Whether this judge may gate releases now, as `check_certificate` has it."""
        return standing_of(self).answer

    @property
    def date(self) -> datetime.date:
        """The day of the oldest verdict, so that calibrating from the cache renews nothing."""
        return min((v.time for v in self.run.verdicts if v.time), default=now()).date()

    @property
    def warnings(self) -> list[str]:
        """What holds for every criterion."""
        judge, messages = self.run.judge, []
        if by_model := max(each.model_labelled for each in self.criteria.values()):
            messages.append(
                f"A model, not a person, labelled {count(by_model, 'case')}. The gate accepts "
                f"model-labelled cases only with {option(allow_model_labels=True)}."
            )
        found = (alias_warning(judge.model), shared_family(self.golden, judge.family))
        # Stale labels no longer matter once every case has a current one.
        lacking = min(each.labelled for each in self.criteria.values()) < len(self.golden.cases)
        stale = self.golden.stale_notice() if lacking else None
        return [*messages, *filter(None, (*found, stale))]

    def save(self, folder: PathLike | None = None) -> Path:
        """Store the verdicts, from which `load` works out the same figures with no call.

        Args:
            folder: Where to store them. By default, reports/SET/JUDGE in the workspace.
        """
        usual = workspace.reports(self.golden.name, self.run.judge.name)
        folder = Path(folder or (usual / "sample" if self.run.sampled_from else usual))
        runs = {"verdicts": self.run, "probes": self.probes, "second": self.second}
        if not self.probes and self._rests_on_probes_in(folder):
            del runs["probes"]
        for name, run in runs.items():
            if run:
                run.save(folder / f"{name}.jsonl")
            else:
                remove(folder / f"{name}.jsonl", folder / f"{name}.run.json")
        home = self.judge and self.judge.path and self.judge.path.parent
        write_record(folder / "source.json", _JudgeFolder(judges=home))
        return folder

    @classmethod
    def load(cls, golden: GoldenSet, folder: PathLike) -> "Calibration":
        """Compare stored verdicts with today's labels. It makes no call.

        Args:
            golden: The set that was judged.
            folder: Where `save` stored the verdicts.
        """
        folder = workspace.locate(folder)
        files = {name: Path(folder, f"{name}.jsonl") for name in ("probes", "second")}
        others = {name: Run.load(file) for name, file in files.items() if file.exists()}
        run, source = Run.load(Path(folder, "verdicts.jsonl")), folder / "source.json"
        home = read_record(_JudgeFolder, source).judges if source.exists() else None
        found = calibrate(golden, run, record=False, **others)
        return replace(found, judge=saved_judge(golden, run.judge.name, home))

    def to_dict(self) -> dict[str, Any]:
        criteria = {name: each.to_dict() for name, each in self.criteria.items()}
        return {"criteria": criteria, "warnings": self.warnings}

    def frame(self) -> "pd.DataFrame":
        """The figures, one row per criterion."""
        import pandas as pd

        return pd.DataFrame.from_dict(self.to_dict()["criteria"], orient="index")

    def cases(self, *, disagreements: bool = False) -> "pd.DataFrame":
        """One row per case and criterion, without the hold-out.

        Args:
            disagreements: Only the rows where the judge and the label differ.
        """
        import pandas as pd

        return pd.DataFrame(self._table(disagreements), columns=[*_COLUMNS, *TEXT_FIELDS])

    def export(self, path: PathLike, *, disagreements: bool = False) -> None:
        """Write the rows of `cases` as a spreadsheet.

        Args:
            path: A .csv or .xlsx file.
            disagreements: Only the rows where the judge and the label differ.
        """
        write_table(path, [*_COLUMNS, *TEXT_FIELDS], self._table(disagreements))

    def blocks(self) -> Iterator[Block]:
        yield Heading(f"{self.run.judge.name} on {self.golden.name}")
        standing = standing_of(self)
        yield from standing.blocks()
        yield from (Text(warning, "quiet") for warning in self.warnings)
        for name, each in self.criteria.items():
            yield Heading(name)
            yield Text(f"Grade: {each.grade.name}. {standing.meaning(name)}", standing.tone(name))
            yield from islice(each.grade.blocks(), 1, None)
            yield each.figures()
            findings = (f"{bias.title.lower()} {bias.outcome}" for bias in each.bias.values())
            yield Text(f"Bias: {', '.join(findings)}.")
            yield Text(f"Next: {standing.next_step(name)}")

    def _certificate(self, cleared_checks: Sequence[str]) -> Certificate:
        return issue(self.golden, self.run, self.criteria, self.date, cleared_checks)

    def _rests_on_probes_in(self, folder: Path) -> bool:
        """Whether this judge has a proven bias, and the folder has the probes that show it."""
        biases = (each.bias[name] for each in self.criteria.values() for name in PROBED_BIASES)
        if any(bias.outcome == "found" for bias in biases):
            with suppress(InputError):
                require_same_judge(self.run, Run.load(folder / "probes.jsonl"))
                return True
        return False

    def _table(self, disagreements: bool) -> list[list[object]]:
        def cells(row: JudgedCase) -> list[object]:
            verdict, texts = row.verdict, row.case.texts
            levels = (row.case.id, row.criterion.name, row.human, row.judge, row.direction)
            reasons = (verdict.explanation or verdict.problem, verdict.quote)
            return [
                *levels,
                *reasons,
                "\n".join(row.consensus.reasons),
                *map(texts.get, TEXT_FIELDS),
            ]

        chosen = (c.disagreements if disagreements else c.rows for c in self.criteria.values())
        return [cells(row) for rows in chosen for row in rows]


def standing_of(calibration: Calibration) -> Standing:
    """Whether the calibrated judge may gate at this moment, why, and what to do next."""
    return Standing(calibration.golden, calibration.run, calibration.criteria, calibration.judge)


def calibrate(
    golden: GoldenSet,
    run: Run,
    *,
    probes: Run | None = None,
    second: Run | None = None,
    record: bool = True,
) -> Calibration:
    """Compare a judge's verdicts with a set's settled labels. It writes no certificate.

    Args:
        golden: The labelled set.
        run: The judge's verdicts on its cases.
        probes: What `probe` returned for this judge, to test for length and tone bias.
        second: The verdicts of a judge from another model family, which help to tell
            self-preference from real quality.
        record: Add the outcome to the set's history, and what was seen to its ledger.
    """
    consensus, earlier = golden.consensus(), history.attempts(golden)
    if strangers := sorted({verdict.case for verdict in run.verdicts} - golden.by_id.keys()):
        message = f"Verdicts on cases that {golden.name} lacks are left out: {some(strangers)}."
        warnings.warn(message, JudgekitWarning, stacklevel=2)
    require_labels(golden, consensus)
    if probes:
        require_same_judge(run, probes)
    criteria, before = {}, BeforeLedger(golden)
    for name, card in run.judge.criteria.items():
        tried = SeenVerdicts.subjects(golden.path, name)
        tried |= {attempt.fingerprint for attempt in earlier if attempt.criterion == name}
        versions = 1 + sum(not card.matches(fingerprint) for fingerprint in tried)
        criteria[name] = CriterionCalibration(
            golden, golden.rubric[name], consensus[name], run, probes, second, versions, before
        )
    for each in criteria.values() if record else ():
        each.remember()
    if record and not run.sampled_from:
        history.remember(golden, map(_attempt, criteria.values()))
    return Calibration(golden, run, criteria, probes, second)


def require_labels(golden: GoldenSet, consensus: dict[str, dict[str, Any]]) -> None:
    if not any(consensus.values()):
        label = f"It has no labels yet. Label it: {step('label', golden.short_path)}."
        raise InputError(f"{golden.name} cannot be calibrated. {golden.stale_notice() or label}")


def _attempt(result: CriterionCalibration) -> history.Attempt:
    return history.Attempt(
        time=now(),
        judge=result.run.judge.name,
        criterion=result.criterion.name,
        fingerprint=result.card.fingerprint,
        set_version=result.golden.settings.version,
        scored=result.agreement.scored,
        kappa=result.agreement.kappa,
        pass_kappa=result.agreement.pass_kappa,
        in_ledger=True,
    )
