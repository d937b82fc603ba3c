"""Judges side by side on the same cases."""

import difflib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import TYPE_CHECKING, Any

from judgekit.advice import step
from judgekit.calibration.answer import Standing
from judgekit.calibration.calibration import Calibration, calibrate, standing_of
from judgekit.calibration.criterion import CriterionCalibration
from judgekit.display import (
    Block,
    Code,
    Displayed,
    Heading,
    Table,
    Text,
    count,
    number,
    signed,
    some,
)
from judgekit.errors import InputError
from judgekit.golden.golden_set import GoldenSet
from judgekit.importing.outside_runs import judge_set
from judgekit.judging.judge import Judge
from judgekit.judging.runs import Run
from judgekit.measuring.agreement import Agreement, figure
from judgekit.measuring.judged_cases import kappa_gain, measure_rows
from judgekit.stats.intervals import Estimate

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Contender:
    """One judge on one criterion. `gain`, `fixed` and `broke` hold it against the first judge."""

    result: CriterionCalibration
    shared: Agreement
    gain: Estimate | None
    fixed: list[str]
    broke: list[str]
    _standing: Standing

    @property
    def may_gate(self) -> bool:
        """Whether the gate would take this judge now, on this criterion."""
        return self._standing.may_gate(self.result.criterion.name)

    @property
    def meets_bars(self) -> bool:
        suspended = "suspended" in self._standing.validity.causes(self.result.criterion.name)
        return self.result.grade.name == "gate" and not suspended

    @property
    def name(self) -> str:
        return self.result.run.judge.name

    @property
    def cost(self) -> float | None:
        """US dollars for 1,000 verdicts, whether or not this run came from the cache."""
        judge = self.result.run.judge
        if judge.kind.is_free:
            return 0
        costs = self._known("cost")
        # In a cascade with a free first judge, only the escalated verdicts have a price.
        free_first = judge.kind.first.is_free
        verdicts = len(self.result.run.by_criterion[self.result.criterion.name])
        return 1000 * sum(costs) / (verdicts if free_first else len(costs)) if costs else None

    @property
    def seconds(self) -> float | None:
        return fmean(times) if (times := self._known("seconds")) else None

    def to_dict(self) -> dict[str, Any]:
        return {
            "judge": self.name,
            "grade": self.result.grade.name,
            "may_gate": self.may_gate,
            "n": self.result.agreement.n,
            "scored": self.result.agreement.scored,
            "shared": self.shared.scored,
            **figure("agreement", self.shared.agreement),
            **figure("kappa", self.shared.kappa),
            **figure("kappa_gain", self.gain),
            "cost_per_1000": self.cost,
            "seconds": self.seconds,
            "fixed": self.fixed,
            "broke": self.broke,
        }

    def _known(self, field: str) -> list[float]:
        verdicts = self.result.run.by_criterion[self.result.criterion.name].values()
        return [value for verdict in verdicts if (value := getattr(verdict, field)) is not None]


@dataclass(frozen=True, repr=False)
class Comparison(Displayed):
    criteria: dict[str, list[Contender]]

    def cheapest(self, criterion: str) -> Contender | None:
        """Of the judges that meet the bars, the cheapest. One without prices comes last."""
        passing = (each for each in self.criteria[criterion] if each.meets_bars)
        return min(passing, key=lambda each: (each.cost is None, each.cost or 0), default=None)

    def to_dict(self) -> dict[str, Any]:
        criteria = {}
        for name, contenders in self.criteria.items():
            cheapest = self.cheapest(name)
            judges = [each.to_dict() for each in contenders]
            criteria[name] = {"judges": judges, "cheapest": cheapest.name if cheapest else None}
        return {"criteria": criteria}

    def frame(self) -> "pd.DataFrame":
        """One row per criterion and judge."""
        import pandas as pd

        return pd.DataFrame(
            {"criterion": name, **each.to_dict()}
            for name, contenders in self.criteria.items()
            for each in contenders
        )

    def blocks(self) -> Iterator[Block]:
        for name, (first, *others) in self.criteria.items():
            yield Heading(name)
            yield Table(
                (
                    "Judge",
                    "Grade",
                    "May gate now",
                    "Scored",
                    "Kappa",
                    "Cost per 1,000",
                    "Seconds each",
                ),
                [_summary(each) for each in (first, *others)],
            )
            shared = count(first.shared.scored, "case")
            yield Text(f"Kappa is on the {shared} that all scored and none was tuned on.", "quiet")
            for other in others:
                yield from _difference(first, other)
            yield from _recommendation(self.cheapest(name))


def compare(
    golden: GoldenSet, judges: Iterable[Judge | Run | Calibration], **options: Any
) -> Comparison:
    """Put judges side by side on the same cases, each against the first.

    It writes no history and no certificate, but the ledger records the verdicts as seen.

    Args:
        golden: The labelled set.
        judges: Two or more judges, or their runs or calibrations. The first is the baseline.
        **options: Those of `Judge.run`, for each judge that has to be run.
    """
    entries = list(judges)
    if len(entries) < 2:
        raise InputError("A comparison needs two judges or more.")
    calibrations = [_calibrated(golden, entry, options) for entry in entries]
    standings = list(map(standing_of, calibrations))
    names = [
        name for name in golden.rubric.criteria if all(name in c.criteria for c in calibrations)
    ]
    return Comparison({n: _contenders([c[n] for c in calibrations], standings) for n in names})


def _calibrated(
    golden: GoldenSet, entry: Judge | Run | Calibration, options: dict[str, Any]
) -> Calibration:
    if isinstance(entry, Calibration):
        # Probes or other runs may have told against it since.
        found = calibrate(golden, entry.run, probes=entry.probes, second=entry.second, record=False)
        found = replace(found, judge=entry.judge)
    elif isinstance(entry, Run):
        found = calibrate(golden, entry, record=False)
    else:
        run = judge_set(golden, entry, **options)
        found = replace(calibrate(golden, run, record=False), judge=entry)
    for each in found.criteria.values():
        each.remember()
    return found


def gain_in_words(gain: Estimate | None) -> str:
    if gain is None:
        return "the change in kappa is undefined"
    verdict = "better" if gain.low > 0 else "worse" if gain.high < 0 else None
    meaning = f"{verdict} by more than noise" if verdict else "which could be noise"
    return f"a change in kappa of {signed(gain)}, {meaning}"


def _contenders(
    results: Sequence[CriterionCalibration], standings: Sequence[Standing]
) -> list[Contender]:
    scored = [{row.case.id for row in each.counted if row.judge is not None} for each in results]
    shared = set.intersection(*scored)
    rows = [[row for row in each.counted if row.case.id in shared] for each in results]
    contenders: list[Contender] = []
    for result, own, standing in zip(results, rows, standings, strict=True):
        changed = [
            (row.case.id, row.judge == row.human)
            for base, row in zip(rows[0], own, strict=True)
            if (base.judge == base.human) != (row.judge == row.human)
            and row.case.id in result.golden.visible
        ]
        contenders.append(
            Contender(
                result,
                measure_rows(result.criterion, own),
                gain=kappa_gain(rows[0], own) if contenders else None,
                fixed=[case for case, right in changed if right],
                broke=[case for case, right in changed if not right],
                _standing=standing,
            )
        )
    return contenders


def _summary(each: Contender) -> tuple[str, ...]:
    own = each.result.agreement
    cost = "unknown" if each.cost is None else f"${each.cost:,.2f}"
    seconds = "unknown" if each.seconds is None else f"{each.seconds:.2f}"
    scored = f"{own.scored:,} of {own.n:,}"
    causes = each._standing.validity.causes(each.result.criterion.name)
    now = "yes" if each.may_gate else "suspended" if "suspended" in causes else "no"
    return each.name, each.result.grade.name, now, scored, number(each.shared.kappa), cost, seconds


def _difference(first: Contender, other: Contender) -> Iterator[Block]:
    yield Text(f"{other.name} against {first.name}: {gain_in_words(other.gain)}.")
    for verb, cases in (("Fixed", other.fixed), ("Broke", other.broke)):
        if cases:
            yield Text(f"{verb} {len(cases):,}: {some(cases, 12)}.")

    def lines(each: Contender) -> list[str]:
        card = each.result.card
        settings = [f"{key} = {value}" for key, value in card.parts.items() if key != "prompt"]
        return [*settings, *card.prompt.splitlines()]

    diff = difflib.unified_diff(
        lines(first), lines(other), first.name, other.name, n=0, lineterm=""
    )
    if changes := [line for line in diff if not line.startswith("@@")]:
        yield Code("\n".join(changes))


def _recommendation(cheapest: Contender | None) -> Iterator[Text]:
    if cheapest is None:
        yield Text(f"None of them meets the bars. {step('certify')} tells why.", "warning")
        return
    found = f"{cheapest.name} is the cheapest judge that meets the bars."
    if cheapest.cost is None:
        found = (
            f"{cheapest.name} meets the bars. Add [prices] to the judge files to find the cheapest."
        )
    if cheapest.may_gate:
        yield Text(f"{found} It may gate releases.", "good")
    else:
        yield Text(f"{found} It may not gate yet.", "warning")
    yield Text(f"Next: {cheapest._standing.next_step(cheapest.result.criterion.name)}")
