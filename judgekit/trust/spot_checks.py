"""The weekly spot check: a random sample of judged cases, labelled blind, then revealed."""

import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import count as counter
from pathlib import Path
from typing import Any

import tomlkit
from pydantic import AwareDatetime

from judgekit.cases import Case
from judgekit.display import Block, Displayed, Heading, Table, Text, count, percent
from judgekit.errors import CertificateError, InputError
from judgekit.files import (
    FORMAT,
    Format,
    Record,
    append_log,
    now,
    read_record,
    write_record,
    write_text,
)
from judgekit.golden.golden_set import GoldenSet
from judgekit.golden.importing import import_cases
from judgekit.judging.judge import Judge
from judgekit.judging.runs import Run
from judgekit.stats.intervals import wilson
from judgekit.trust.alarms import Alarms, alarms
from judgekit.trust.certificate import Certificate
from judgekit.trust.check_results import CheckedCriterion, CheckResult, checks_folder
from judgekit.trust.nightly import latest_run

MIN_SIZE = 10


class _Said(Record):
    score: str
    explanation: str | None = None


class _Draw(Record):
    """drawn.json: what the judge said, by criterion and case. No widget reads it."""

    format: Format = FORMAT
    time: AwareDatetime
    population: int
    fingerprints: dict[str, str]
    verdicts: dict[str, dict[str, _Said]]


class SpotCheck(Displayed):
    """`sample` is a small golden set of its own: label it with `jk.label(check.sample, ...)`."""

    def __init__(self, golden: GoldenSet, judge_name: str, folder: Path) -> None:
        self.golden, self.judge_name, self.sample = golden, judge_name, GoldenSet.open(folder)
        self._draw = read_record(_Draw, folder / "drawn.json")
        self.time, self._result_file = self._draw.time, folder / "result.json"

    @property
    def remaining(self) -> int:
        """Labels still to be given or settled."""
        return sum(human is None for *_, human, _ in self._pairs())

    @property
    def revealed(self) -> bool:
        return self._result_file.exists()

    @property
    def alarms(self) -> Alarms:
        """The evidence of all of the judge's revealed checks."""
        return alarms(self.golden, _certificate(self.golden, self.judge_name))

    def reveal(self) -> "Revealed":
        """Compare the labels with the verdicts. The outcome is then fixed."""
        if not self.revealed:
            if self.remaining:
                raise InputError(f"The verdicts stay hidden for now. {self._to_do}")
            write_record(self._result_file, self._result())
        mismatches = [
            (case, name, human or "", said.score, said.explanation or "")
            for name, case, human, said in self._pairs()
            if human != said.score
        ]
        return Revealed(read_record(CheckResult, self._result_file), mismatches, self.alarms)

    def join_set(self) -> None:
        """Add the checked cases and their labels to the golden set, which gets a new version."""
        known = set(self.golden.by_id)
        import_cases(self.sample.path / "cases.jsonl", self.golden.path)
        self.golden.reload()
        for rater in self.sample.raters():
            labels = self.sample.labels(rater).values()
            append_log(self.golden.labels_file(rater), (x for x in labels if x.case not in known))
        standings = (s for cases in self.sample.consensus().values() for s in cases.values())
        if decisions := [
            s.decision for s in standings if s.decision and s.decision.case not in known
        ]:
            append_log(self.golden.path / "settled.jsonl", decisions)

    def blocks(self) -> Iterator[Block]:
        yield Heading(f"Spot check of {self.sample.name}")
        drawn = count(len(self.sample.cases), "case")
        yield Text(f"{drawn}, drawn at random from {self._draw.population:,}.")
        yield Text(self._to_do if self.remaining else "All are labelled, and ready to reveal.")

    @property
    def _to_do(self) -> str:
        command = f"judgekit label {self.sample.path}"
        return f"{count(self.remaining, 'label')} to go: `{command}`, then ask again."

    def _pairs(self) -> Iterator[tuple[str, str, str | None, _Said]]:
        consensus = self.sample.consensus()
        for name, verdicts in self._draw.verdicts.items():
            for case, said in verdicts.items():
                standing = consensus[name].get(case)
                yield name, case, standing.level if standing else None, said

    def _result(self) -> CheckResult:
        gaps: dict[str, list[int]] = {name: [] for name in self._draw.verdicts}
        for name, _, human, said in self._pairs():
            rank = self.sample.rubric[name].rank
            gaps[name].append(rank(said.score) - rank(human or said.score))
        criteria = {
            name: CheckedCriterion(
                fingerprint=self._draw.fingerprints[name],
                checked=len(found),
                mismatches=sum(gap != 0 for gap in found),
                lenient=sum(gap > 0 for gap in found) if self.sample.rubric[name].passing else 0,
            )
            for name, found in gaps.items()
        }
        return CheckResult(name=self.sample.name, time=now(), criteria=criteria)


@dataclass(frozen=True, repr=False)
class Revealed(Displayed):
    result: CheckResult
    mismatches: list[tuple[str, str, str, str, str]]
    alarms: Alarms

    @property
    def exit_code(self) -> int:
        worrying = any(each.worrying for each in self.result.criteria.values())
        return int(worrying or bool(self.alarms.raised))

    def to_dict(self) -> dict[str, Any]:
        return self.result.model_dump(mode="json") | {"alarms": self.alarms.raised}

    def blocks(self) -> Iterator[Block]:
        yield Heading(f"Spot check of {self.result.name}")
        for name, each in self.result.criteria.items():
            share = percent(wilson(each.mismatches, each.checked))
            found = f"{name}: {each.mismatches} of {each.checked} verdicts differ, {share}."
            if each.worrying:
                advice = "Draw a second sample (--again), or calibrate again."
                yield Text(
                    f"{found} That is too many, though it can be chance. {advice}", "warning"
                )
            else:
                yield Text(f"{found} Check again next week.", "good")
        if self.mismatches:
            yield Table(("Case", "Criterion", "Label", "Judge", "Its reason"), self.mismatches)
        yield from self.alarms.blocks()


def is_sample(golden: GoldenSet) -> bool:
    """Whether this set is a spot check's sample."""
    return (golden.path / "drawn.json").exists()


def spot_checks(golden: GoldenSet, judge_name: str) -> list[SpotCheck]:
    files = checks_folder(golden, judge_name).glob("*/drawn.json")
    return sorted((SpotCheck(golden, judge_name, f.parent) for f in files), key=lambda c: c.time)


def spot_check(
    golden: GoldenSet,
    judge: Judge,
    outputs: Iterable[Case] | Run | None = None,
    *,
    size: int = 20,
    again: bool = False,
    seed: int | None = None,
) -> SpotCheck:
    """The check under way or this week's; else, or with `again`, a new one.

    It is drawn from `outputs`, judged or not, or else from the verdicts of the latest `gate`.
    """
    if size < MIN_SIZE:
        raise InputError(f"A spot check needs {MIN_SIZE} cases or more to tell anything.")
    certificate, earlier = _certificate(golden, judge.name), spot_checks(golden, judge.name)
    if earlier:
        last = earlier[-1]
        this_week = last.time.isocalendar()[:2] == now().isocalendar()[:2]
        if not last.revealed or (this_week and not again):
            return last

    outputs = latest_run(golden, judge.name) if outputs is None else outputs
    # Only cases that nobody has labelled are fresh evidence.
    seen = {case.digest for each in (golden, *(c.sample for c in earlier)) for case in each.cases}
    cases = _scored_cases(outputs) if isinstance(outputs, Run) else outputs
    fresh = [case for case in cases if case.digest not in seen]
    if len(fresh) < size:
        raise InputError(f"Only {len(fresh)} of the outputs are new, too few to draw {size}.")
    folder = _new_folder(checks_folder(golden, judge.name))
    drawn = random.Random(folder.name if seed is None else seed).sample(fresh, size)
    run = outputs if isinstance(outputs, Run) else judge.run(golden.rubric, drawn)
    for name, card in run.judge.criteria.items():
        certified = certificate.criteria.get(name)
        if certified is None or certified.fingerprint != card.fingerprint:
            raise CertificateError(f"{name}: these verdicts are not from the certified judge.")
    _write_sample(folder, golden, run, drawn, len(fresh))
    return SpotCheck(golden, judge.name, folder)


def _scored_cases(run: Run) -> list[Case]:
    scored = {verdict.case: verdict for verdict in run.verdicts if verdict.score is not None}
    return [Case(id=v.case, tags=v.tags, group=v.group, **v.texts) for v in scored.values()]


def _write_sample(
    folder: Path, golden: GoldenSet, run: Run, drawn: list[Case], population: int
) -> None:
    # Outputs are often numbered anew each night, so the ids take the check's name.
    ids = {case.id: f"{run.judge.name}/{folder.name}/{case.id}" for case in drawn}
    verdicts = {
        name: {
            ids[case]: _Said(score=verdict.score, explanation=verdict.explanation)
            for case in ids
            if (verdict := by_case.get(case)) and verdict.score
        }
        for name, by_case in run.by_criterion.items()
    }
    rubric = golden.rubric.only(verdicts).model_dump(by_alias=True, exclude_none=True)
    settings = {"format": FORMAT, **rubric, "sampling": {"method": "random"}}
    write_text(folder / "golden.toml", tomlkit.dumps(settings))
    append_log(folder / "cases.jsonl", (c.model_copy(update={"id": ids[c.id]}) for c in drawn))
    fingerprints = {name: card.fingerprint for name, card in run.judge.criteria.items()}
    draw = _Draw(time=now(), population=population, fingerprints=fingerprints, verdicts=verdicts)
    write_record(folder / "drawn.json", draw)


def _certificate(golden: GoldenSet, judge_name: str) -> Certificate:
    if certificate := Certificate.find(golden, judge_name):
        return certificate
    raise CertificateError(f"{judge_name} has no certificate to check. Run `judgekit calibrate`.")


def _new_folder(parent: Path) -> Path:
    names = (f"{now().date()}{f'-{n}' if n > 1 else ''}" for n in counter(1))
    return next(parent / name for name in names if not (parent / name).exists())
