"""A calibration: a run's verdicts against a set's labels, and the one answer that they give."""

import datetime
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import pandas as pd

from judgekit import workspace
from judgekit.advice import option, step
from judgekit.calibration.biases import shared_family
from judgekit.calibration.criterion import CriterionResult as CriterionResult
from judgekit.calibration.criterion import assess, record_tries
from judgekit.calibration.probes import with_probes
from judgekit.cases import TEXT_FIELDS
from judgekit.certificates.certificate import same_judge_on
from judgekit.certificates.validity import Validity, check_card
from judgekit.display import Block, Bullets, Displayed, Heading, Text, Tone, count, some
from judgekit.errors import InputError, choices
from judgekit.files import PathLike, Record, now, read_record, remove, write_record
from judgekit.golden.golden_set import GoldenSet, stale_notice
from judgekit.judging.judge import Judge
from judgekit.judging.model_names import alias_warning
from judgekit.judging.runs import Run
from judgekit.measuring.table import combine, values
from judgekit.tables.table import write_table

AnswerName = Literal["yes", "in_part", "in_doubt", "not_yet", "no", "sample"]

_COLUMNS = ("case", "criterion", "human", "judge", "direction", "explanation", "quote", "notes")


class _Source(Record):
    """source.json: what a saved calibration needs beside its verdicts."""

    # The folder of the judge's file, so that a report notices an edit.
    judges: Path | None = None
    must_probe: bool = False


class _Answer(NamedTuple):
    outlook: AnswerName
    sentence: str
    # The criteria on which the gate would take the judge.
    gating: list[str]
    problems: list[str]
    next_step: str

    @property
    def tone(self) -> Tone:
        return "good" if self.outlook == "yes" else "bad" if self.outlook == "no" else "warning"


@dataclass(frozen=True, repr=False)
class Calibration(Displayed):
    """A judge's figures and grade on each criterion. `calibrate` and `certify` return one.

    The figures are fixed. The answer is the gate's own, and is looked up whenever it is asked for.
    """

    golden: GoldenSet
    run: Run
    criteria: dict[str, CriterionResult]
    probes: Run | None = None
    second: Run | None = None
    # Whether the best grade takes probes, as it does for a certificate.
    must_probe: bool = False
    # The judge as it would be called today. By default, the set's judge of the run's name.
    judge: Judge | None = None
    # Where `certify` wrote the certificate, if it did.
    certificate_file: Path | None = None

    def __getitem__(self, name: str | None) -> CriterionResult:
        """One criterion's results.

        Args:
            name: The criterion's name, or None for the first.
        """
        if name is not None and name not in self.criteria:
            raise InputError(f"{name!r} was not calibrated. {choices(name, self.criteria)}")
        return self.criteria[name or next(iter(self.criteria))]

    @property
    def table(self) -> pd.DataFrame:
        """A row per case and criterion, from which all the figures follow. It holds no texts."""
        return combine(each.table for each in self.criteria.values())

    @property
    def validity(self) -> Validity:
        """What `check_certificate` says of this judge now."""
        card = self.run.judge
        judge = self.judge or saved_judge(self.golden, card.name)
        rubric = self.golden.rubric.only(card.criteria)
        return check_card(self.golden, judge.card(rubric) if judge else card)

    @property
    def answer(self) -> tuple[str, Tone]:
        """Whether this judge may gate releases now, as a sentence with its tone."""
        answer = _answer(self)
        return answer.sentence, answer.tone

    @property
    def outlook(self) -> AnswerName:
        """The answer as a word. It is "no" if the judge has to change, and "not_yet" if not."""
        return _answer(self).outlook

    @property
    def problems(self) -> list[str]:
        """What stops the gate, where the grades do not already say so."""
        return _answer(self).problems

    @property
    def next_step(self) -> str:
        """The one thing to do now."""
        return _answer(self).next_step

    def may_gate(self, criterion: str | None = None) -> bool:
        """Whether the gate would take the judge that gave these verdicts.

        Args:
            criterion: Ask about this one alone. By default, about all of the set's.
        """
        return set(self.golden.rubric.only(criterion).criteria) <= set(_answer(self).gating)

    @property
    def date(self) -> datetime.date:
        """The day of the oldest verdict, so that calibrating from the cache renews nothing."""
        return min((each.time for each in self.run.verdicts if each.time), default=now()).date()

    @property
    def warnings(self) -> list[str]:
        """What holds for every criterion."""
        judge, results = self.run.judge, self.criteria.values()
        by_model = max(each.model_labelled for each in results)
        # Stale labels no longer matter once every case has a current one.
        lacking = min(len(each.consensus) for each in results) < len(self.golden.cases)
        found = (
            f"A model, not a person, labelled {count(by_model, 'case')}." if by_model else None,
            alias_warning(judge.model, self.run.models.get(judge.model, ())),
            shared_family(self.golden, judge.family),
            stale_notice(self.golden) if lacking else None,
        )
        return list(filter(None, found))

    def save(self, folder: PathLike | None = None) -> Path:
        """Store the verdicts, from which `load` works out the same figures with no call.

        Args:
            folder: Where to store them. By default, reports/SET/JUDGE in the workspace.
        """
        if folder is None:
            folder = workspace.reports(self.golden.name, self.run.judge.name)
            folder = folder / "sample" if self.run.sampled_from else folder
        folder = Path(folder)
        for name, run in ("verdicts", self.run), ("probes", self.probes), ("second", self.second):
            if run:
                run.save(folder / f"{name}.jsonl")
            else:
                remove(folder / f"{name}.jsonl", folder / f"{name}.run.json")
        home = self.judge and self.judge.path and self.judge.path.parent
        write_record(folder / "source.json", _Source(judges=home, must_probe=self.must_probe))
        return folder

    @classmethod
    def load(cls, golden: GoldenSet, folder: PathLike) -> "Calibration":
        """Compare stored verdicts with today's labels. It makes no call.

        Args:
            golden: The set that was judged.
            folder: Where `save` stored the verdicts.
        """
        folder = workspace.locate(folder)
        run, file = Run.load(folder / "verdicts.jsonl"), folder / "source.json"
        source = read_record(_Source, file) if file.exists() else _Source()
        others = (folder / f"{name}.jsonl" for name in ("probes", "second"))
        probes, second = (Run.load(each) if each.exists() else None for each in others)
        results = assess(golden, run, second)
        results = with_probes(results, golden, run, probes, must_probe=source.must_probe)
        judge = saved_judge(golden, run.judge.name, source.judges)
        return cls(golden, run, results, probes, second, source.must_probe, judge)

    def to_dict(self) -> dict[str, Any]:
        answer = _answer(self)
        return {
            "may_gate": self.golden.rubric.criteria.keys() <= set(answer.gating),
            "outlook": answer.outlook,
            "next_step": answer.next_step,
            "criteria": {name: each.to_dict() for name, each in self.criteria.items()},
            "warnings": self.warnings,
        }

    def frame(self) -> pd.DataFrame:
        """The figures, one row per criterion."""
        figures = {name: each.to_dict() for name, each in self.criteria.items()}
        return pd.DataFrame.from_dict(figures, orient="index")

    def cases(self, *, disagreements: bool = False) -> pd.DataFrame:
        """The labelled cases with their texts and both sides' reasons, without the hold-out.

        Args:
            disagreements: Only the rows where the judge and the label differ.
        """
        return pd.DataFrame(self._cases(disagreements), columns=[*_COLUMNS, *TEXT_FIELDS])

    def export(self, path: PathLike, *, disagreements: bool = False) -> None:
        """Write the rows of `cases` as a spreadsheet.

        Args:
            path: A .csv or .xlsx file.
            disagreements: Only the rows where the judge and the label differ.
        """
        write_table(path, [*_COLUMNS, *TEXT_FIELDS], list(self._cases(disagreements)))

    def blocks(self) -> Iterator[Block]:
        answer = _answer(self)
        yield Heading(f"{self.run.judge.name} on {self.golden.name}")
        yield Text(answer.sentence, answer.tone)
        if answer.problems:
            yield Bullets(answer.problems)
        yield Text(f"Next: {answer.next_step}")
        results = self.criteria.values()
        follows = any(each.grade.name == "trends" and each.criterion.passing for each in results)
        if follows and self.certificate_file:
            meanwhile = f"Meanwhile, {step('rate', max_drop=0.05)} can warn of a clear fall."
            yield Text(meanwhile, "quiet")
        yield from (Text(warning, "quiet") for warning in self.warnings)
        for name, each in self.criteria.items():
            yield Heading(name)
            yield Text(f"Grade: {each.grade.name}. {each.grade.meaning}")
            if each.grade.reasons:
                yield Bullets([reason.problem for reason in each.grade.reasons])
            yield from (Text(warning, "quiet") for warning in each.grade.warnings)
            yield each.figures()
            tested = [bias for bias in each.bias.values() if bias.main.effect]
            if findings := [f"{bias.title.lower()} {bias.outcome}" for bias in tested]:
                yield Text(f"Bias: {', '.join(findings)}.")

    def _cases(self, disagreements: bool) -> Iterator[list[object]]:
        for name, result in self.criteria.items():
            rows = result.shown.query("gap != 0") if disagreements else result.shown.sort_index()
            for case, human, direction, judge in zip(
                rows.case, rows.human, rows.direction, values(rows.judge), strict=True
            ):
                verdict, standing = result.verdicts[case], result.consensus.get(case)
                said = verdict.explanation or verdict.problem
                notes = "\n".join(standing.reasons if standing else ())
                texts = map(result.cases[case].texts.get, TEXT_FIELDS)
                yield [case, name, human, judge, direction, said, verdict.quote, notes, *texts]


def calibrate(
    golden: GoldenSet,
    run: Run,
    *,
    probes: Run | None = None,
    second: Run | None = None,
    record: bool = True,
) -> Calibration:
    """Compare a judge's verdicts with a set's labels. It makes no call and writes no certificate.

    Args:
        golden: The labelled set.
        run: The judge's verdicts on its cases.
        probes: What `probe` returned for this judge.
        second: The verdicts of a judge from another model family, which help to tell
            self-preference from real quality.
        record: Add this try to the set's ledger, so that later grades allow for it.
    """
    results = with_probes(assess(golden, run, second), golden, run, probes)
    if record:
        record_tries(results)
    return Calibration(golden, run, results, probes, second)


def calibrate_all(golden: GoldenSet, runs: Iterable[Run]) -> list[Calibration]:
    """Calibrate rival judges. Each grade allows for all of them, whatever their order."""
    rivals = list(runs)
    for run in rivals[1:]:
        record_tries(assess(golden, run, None))
    return [calibrate(golden, run) for run in rivals]


def saved_judge(golden: GoldenSet, name: str, folder: Path | None = None) -> Judge | None:
    """The judge that the gate would open under this name: in a given folder, or in the set."""
    files = (place / f"{name}.toml" for place in (folder, golden.path / "judges") if place)
    return next((Judge.open(file) for file in files if file.is_file()), None)


def _answer(calibration: Calibration) -> _Answer:
    """Only a valid certificate makes a yes. The grades tell "not yet" from "no"."""
    if calibration.run.sampled_from:
        sentence = "This is only a sample, which earns no certificate."
        return _Answer("sample", sentence, [], [], f"Run {step('certify')} on the whole set.")
    validity, grades = calibration.validity, {n: x.grade for n, x in calibration.criteria.items()}
    if outdated := grades.keys() - same_judge_on(validity.card, calibration.run.judge.criteria):
        problem = f"These verdicts are not from {validity.judge} as it is saved."
        advice = (
            f"Run {step('certify')} on the saved judge. To keep an edit that you made in Python, "
            "give it a name of its own."
        )
        gating = [name for name in grades if name not in outdated and not validity.codes(name)]
        sentence = "No. This judge may not gate releases."
        return _Answer("no", sentence, gating, [problem, *validity.problems], advice)

    gating = [name for name in grades if not validity.codes(name)]
    suspended = [name for name in grades if "suspended" in validity.codes(name)]
    outlooks = {name: "no" if name in suspended else x.outlook for name, x in grades.items()}
    # The next step is for the criterion that is nearest to gating, and does not yet.
    lacking = [name for name in grades if name not in gating or grades[name].reasons]
    focus = min(lacking or grades, key=lambda name: ["yes", "not_yet", "no"].index(outlooks[name]))
    if grades[focus].reasons and focus not in suspended:
        advice = grades[focus].next_step
        if len(grades) > 1:
            advice = f"On {focus}, {advice[0].lower()}{advice[1:]}"
    else:
        advice = validity.next_step(focus)
    # A grade below the best gives its own reasons.
    stops = [
        (name, reason)
        for name, reason in validity.stops
        if reason.code == "suspended"
        or any(each.name == "gate" for own, each in grades.items() if name in (None, own))
    ]
    problems = replace(validity, stops=stops).problems

    outlook: AnswerName = "not_yet"
    where = f" on {focus}" * (len(grades) > 1)
    if doubted := [name for name in gating if grades[name].reasons]:
        outlook = "in_doubt"
        words = f"Its certificate still holds on {some(doubted)}, but these figures miss the bars."
    elif len(gating) == len(calibration.golden.rubric.criteria):
        outlook, words, advice = "yes", "This judge may gate releases.", validity.next_step()
    elif gating:
        outlook, narrowed = "in_part", option("criteria")
        words = f"This judge may gate releases on {some(gating)} only, with {narrowed}."
    elif outlooks[focus] == "no":
        outlook, words = "no", "This judge may not gate releases."
    elif outlooks[focus] == "not_yet":
        words = f"This judge may prove good enough{where}, but the evidence does not show it yet."
    elif calibration[focus].model_labelled:
        words = f"This judge meets the bars{where}, but on a model's labels."
    else:
        words = f"This judge meets the bars{where}, but holds no valid certificate."
    sentence = f"{outlook.replace('_', ' ').capitalize()}. {words}"
    return _Answer(outlook, sentence, gating, problems, advice)
