"""Judges side by side on the same cases."""

import difflib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import inf
from statistics import fmean
from typing import TYPE_CHECKING, Any

from judgekit.advice import step
from judgekit.calibration.answer import Standing, saved_judge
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
from judgekit.judging.judge import Judge
from judgekit.judging.runs import Run
from judgekit.measuring.agreement import Agreement, figure
from judgekit.measuring.judged_cases import kappa_gain, measure_rows
from judgekit.stats.intervals import Estimate

if TYPE_CHECKING:
    import pandas as pd

MAX_DIFF_LINES = 16


@dataclass(frozen=True)
class Contender:
    """One judge on one criterion. `gain`, `fixed` and `broke` hold it against the first judge.

    `gain` is in kappa on exact levels, and `graded_gain` in the kappa that the bars go by. So is
    `gap_to_best`, which is None for the best judge itself.
    """

    result: CriterionCalibration
    shared: Agreement
    gain: Estimate | None
    fixed: list[str]
    broke: list[str]
    _standing: Standing
    graded_gain: Estimate | None = None
    gap_to_best: Estimate | None = None
    stated_cost: float | None = None

    @property
    def graded_kappa(self) -> Estimate | None:
        """The kappa that the bars go by, on the cases that all the judges share."""
        return self.shared.kappa_on(self.result.golden.bars.grade_on)

    @property
    def view(self) -> str:
        """What that kappa is about."""
        merges = self.shared.scale.merges(self.result.golden.bars.grade_on)
        return "pass or fail" if merges else "exact levels"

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
        if self.stated_cost is not None:
            return self.stated_cost
        if all(model.startswith("local/") for model in judge.models):
            return 0
        costs = self._known("cost")
        # In a cascade with a free first judge, only the escalated verdicts have a price.
        free_first = judge.model.startswith("local/")
        verdicts = len(self.result.run.by_criterion[self.result.criterion.name])
        return 1000 * sum(costs) / (verdicts if free_first else len(costs)) if costs else None

    @property
    def price(self) -> str:
        """The cost, as it is shown."""
        if (cost := self.cost) is None:
            return "unknown"
        return f"${cost:.4f}" if 0 < cost < 0.01 else f"${cost:,.2f}"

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
            **figure("pass_agreement", self.shared.pass_agreement),
            **figure("pass_kappa", self.shared.pass_kappa),
            **figure("graded_gain", self.graded_gain),
            **figure("gap_to_best", self.gap_to_best),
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
    """Each criterion's judges, in the order in which they were given."""

    criteria: dict[str, list[Contender]]

    def ranking(self, criterion: str) -> list[Contender]:
        """The judges by the kappa that the bars go by, best first.

        Args:
            criterion: The criterion's name.
        """
        return sorted(self.criteria[criterion], key=_best_first)

    def cheapest(self, criterion: str) -> Contender | None:
        """Of the judges that meet the bars, the cheapest. One of unknown cost comes last.

        Args:
            criterion: The criterion's name.
        """
        passing = (each for each in self.criteria[criterion] if each.meets_bars)
        return min(passing, key=lambda each: (each.cost is None, each.cost or 0), default=None)

    def to_dict(self) -> dict[str, Any]:
        criteria = {}
        for name, contenders in self.criteria.items():
            cheapest = self.cheapest(name)
            judges = [each.to_dict() for each in contenders]
            criteria[name] = {
                "judges": judges,
                "cheapest": cheapest.name if cheapest else None,
                "ranking": [each.name for each in self.ranking(name)],
            }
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
        for name in self.criteria:
            yield from self._answer(name)
        yield from self._changes()

    def _answer(self, criterion: str) -> Iterator[Block]:
        ranking = self.ranking(criterion)
        yield Heading(criterion)
        rows = [_summary(each, each is ranking[0]) for each in ranking]
        # Columns that would tell no two judges apart only crowd the table.
        idle = [
            name for name in ("Scored", "Seconds each") if len({row[name] for row in rows}) == 1
        ]
        header = [name for name in rows[0] if name not in idle]
        yield Table(header, [[row[name] for name in header] for row in rows])
        yield Text(
            f"Ranked by kappa on {ranking[0].view}, as the bars go by that. Kappas and their "
            f"paired gaps are on the {count(ranking[0].shared.scored, 'case')} that all scored and "
            "none was tuned on.",
            "quiet",
        )
        yield from _recommendation(self.cheapest(criterion), ranking)

    def _changes(self) -> Iterator[Block]:
        # Criteria mostly share a judge's settings, which are then shown once.
        shown: set[str] = set()
        for name, (first, *others) in self.criteria.items():
            yield Heading(f"What changed on {name}")
            for other in others:
                yield Text(_difference(first, other))
                if (diff := _diff(first, other)) and diff not in shown:
                    shown.add(diff)
                    yield Code(diff)


def compare(
    golden: GoldenSet, judges: Iterable[Judge | Run | Calibration], **options: Any
) -> Comparison:
    """What `jk.compare` does, but for the plots."""
    entries = list(judges)
    if len(entries) < 2:
        raise InputError("A comparison needs two judges or more.")
    calibrations = [_calibrated(golden, entry, options) for entry in entries]
    names = [
        name for name in golden.rubric.criteria if all(name in c.criteria for c in calibrations)
    ]
    standings, costs = list(map(standing_of, calibrations)), list(map(_stated_cost, calibrations))
    return Comparison(
        {n: _contenders([c[n] for c in calibrations], standings, costs) for n in names}
    )


def _stated_cost(calibration: Calibration) -> float | None:
    judge = calibration.judge or saved_judge(calibration.golden, calibration.run.judge.name)
    return judge.settings.cost_per_1000 if judge else None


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
        run = entry.run(golden.rubric, golden.cases, **options)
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
    results: Sequence[CriterionCalibration],
    standings: Sequence[Standing],
    costs: Sequence[float | None],
) -> list[Contender]:
    scored = [{row.case.id for row in each.counted if row.judge is not None} for each in results]
    shared = set.intersection(*scored)
    rows = [[row for row in each.counted if row.case.id in shared] for each in results]
    contenders: list[Contender] = []
    grade_on = results[0].golden.bars.grade_on
    for result, own, standing, cost in zip(results, rows, standings, costs, strict=True):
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
                graded_gain=kappa_gain(rows[0], own, grade_on) if contenders else None,
                stated_cost=cost,
            )
        )
    _, best = min(zip(contenders, rows, strict=True), key=lambda pair: _best_first(pair[0]))
    return [
        each if own is best else replace(each, gap_to_best=kappa_gain(best, own, grade_on))
        for each, own in zip(contenders, rows, strict=True)
    ]


def _best_first(each: Contender) -> float:
    return -each.graded_kappa.value if each.graded_kappa else inf


def _summary(each: Contender, is_best: bool) -> dict[str, str]:
    own, shared = each.result.agreement, each.shared
    causes = each._standing.validity.causes(each.result.criterion.name)
    now = "yes" if each.may_gate else "suspended" if "suspended" in causes else "no"
    kappas = {"Kappa": number(each.graded_kappa)}
    if shared.scale.merges("pass"):
        views = {"pass or fail": shared.pass_kappa, "exact levels": shared.kappa}
        kappas = {f"Kappa, {view}": number(views[view]) for view in (each.view, *views)}
    return {
        "Judge": each.name,
        "Grade": each.result.grade.name,
        "May gate now": now,
        "Scored": f"{own.scored:,} of {own.n:,}",
        **kappas,
        "Gap to the best": "best" if is_best else signed(each.gap_to_best),
        "Cost per 1,000": each.price,
        "Seconds each": "unknown" if each.seconds is None else f"{each.seconds:.2f}",
    }


def _difference(first: Contender, other: Contender) -> str:
    sentences = [f"{other.name} against {first.name}: {gain_in_words(other.graded_gain)}."]
    for verb, cases in (("Fixed", other.fixed), ("Broke", other.broke)):
        if cases:
            sentences.append(f"{verb} {len(cases):,}: {some(cases)}.")
    return " ".join(sentences)


def _diff(first: Contender, other: Contender) -> str:
    def lines(each: Contender) -> list[str]:
        card = each.result.card
        settings = [f"{key} = {value}" for key, value in card.parts.items() if key != "prompt"]
        return [*settings, *card.prompt.splitlines()]

    diff = difflib.unified_diff(
        lines(first), lines(other), first.name, other.name, n=0, lineterm=""
    )
    changes = [line for line in diff if not line.startswith("@@")]
    if (left_out := len(changes) - MAX_DIFF_LINES) > 1:
        changes[MAX_DIFF_LINES:] = [f"and {left_out:,} more changed lines"]
    return "\n".join(changes)


def _recommendation(cheapest: Contender | None, ranking: Sequence[Contender]) -> Iterator[Text]:
    best = ranking[0]
    if cheapest is None:
        yield Text(f"None of them meets the bars. {step('certify')} tells why.", "warning")
        return
    found = f"{cheapest.name} meets the bars."
    if cheapest.cost is not None:
        cost = f"{cheapest.price} for 1,000 verdicts"
        found = f"{cheapest.name} is the cheapest judge that meets the bars, at {cost}."
    if gap := cheapest.gap_to_best:
        meaning = "worse by more than noise" if gap.high < 0 else "which could be noise"
        found += f" Against the best, {best.name}, its kappa is {signed(gap)}, {meaning}."
    if cheapest.may_gate:
        yield Text(f"{found} It may gate releases.", "good")
    else:
        yield Text(f"{found} It may not gate yet.", "warning")
    if unpriced := [each.name for each in ranking if each.meets_bars and each.cost is None]:
        yield Text(
            f"The cost of {some(unpriced)} is unknown. To find the cheapest, add [prices] or "
            "cost_per_1000 to the judge files."
        )
    yield Text(f"Next: {cheapest._standing.next_step(cheapest.result.criterion.name)}")
