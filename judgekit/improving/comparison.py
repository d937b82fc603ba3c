"""Judges side by side on the same cases."""

import difflib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import inf
from statistics import fmean
from typing import Any, Unpack

import numpy as np

from judgekit.advice import name_subject
from judgekit.calibration.calibration import (
    Calibration,
    CriterionResult,
    calibrate_all,
    saved_judge,
)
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
from judgekit.errors import InputError, choices
from judgekit.golden.golden_set import GoldenSet
from judgekit.judging.judge import Judge
from judgekit.judging.runner import RunOptions, check_options
from judgekit.judging.runs import Run
from judgekit.measuring.agreement import Agreement, figure, measure, paired_gain
from judgekit.measuring.table import Frame, Scale, counted, with_judge
from judgekit.stats.intervals import Estimate

MAX_DIFF_LINES = 16

_HASH = re.compile(r"[0-9a-f]{16}")


@dataclass(frozen=True)
class Contender:
    """One judge on one criterion. `shared` has its figures on the cases that all the judges scored.

    `gain`, `graded_gain`, `fixed` and `broke` hold it against the first judge. `gain` is in kappa
    on exact levels, and `graded_gain` in the kappa that the bars go by. So is `gap_to_best`, which
    is None for the best judge itself.
    """

    calibration: Calibration
    criterion: str
    shared: Agreement
    gain: Estimate | None
    graded_gain: Estimate | None
    fixed: list[str]
    broke: list[str]
    gap_to_best: Estimate | None = None

    @property
    def name(self) -> str:
        return self.calibration.run.judge.name

    @property
    def judge(self) -> Judge | None:
        """The judge itself, unless it came as a run and the set has no file of its name."""
        return self.calibration.judge

    @property
    def result(self) -> CriterionResult:
        return self.calibration[self.criterion]

    @property
    def graded_kappa(self) -> Estimate | None:
        """The kappa that the bars go by, on the cases that all the judges share."""
        return self.shared.kappa_on(self.calibration.golden.bars.grade_on)

    @property
    def view(self) -> str:
        """What that kappa is about."""
        merges = self.shared.scale.merges(self.calibration.golden.bars.grade_on)
        return "pass or fail" if merges else "exact levels"

    @property
    def may_gate(self) -> bool:
        """Whether the gate would take this judge now, on this criterion."""
        return self.calibration.may_gate(self.criterion)

    @property
    def is_suspended(self) -> bool:
        return "suspended" in self.calibration.validity.codes(self.criterion)

    @property
    def meets_bars(self) -> bool:
        return self.result.grade.name == "gate" and not self.is_suspended

    @property
    def cost(self) -> float | None:
        """US dollars for 1,000 verdicts, whether or not this run came from the cache."""
        judge, costs = self.judge, self._known("cost")
        if judge and (judge.settings.cost_per_1000 is not None or judge.is_free):
            return judge.settings.cost_per_1000 or 0
        # In a cascade with a free first judge, only the escalated verdicts have a price.
        verdicts = self.calibration.run.by_criterion[self.criterion]
        priced = verdicts if judge and judge.kind == "embedded" else costs
        return 1000 * sum(costs) / len(priced) if costs else None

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
        verdicts = self.calibration.run.by_criterion[self.criterion].values()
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
        return sorted(self._contenders(criterion), key=_merit, reverse=True)

    def best(self, criterion: str | None = None) -> Contender:
        """The judge with the highest kappa. Its `judge` is ready to be saved or certified.

        Args:
            criterion: The criterion's name. By default, the mean kappa over all of them decides.
        """
        columns = [self._contenders(criterion)] if criterion else self.criteria.values()
        judges: list[tuple[Contender, ...]] = list(zip(*columns, strict=True))
        return max(judges, key=lambda own: np.mean([*map(_merit, own)], axis=0).tolist())[0]

    def cheapest(self, criterion: str) -> Contender | None:
        """Of the judges that meet the bars, the cheapest. One of unknown cost comes last.

        Args:
            criterion: The criterion's name.
        """
        passing = (each for each in self._contenders(criterion) if each.meets_bars)
        return min(passing, key=lambda each: (each.cost is None, each.cost or 0), default=None)

    def to_dict(self) -> dict[str, Any]:
        criteria = {}
        for name, contenders in self.criteria.items():
            cheapest = self.cheapest(name)
            judges = [each.to_dict() for each in contenders]
            criteria[name] = {
                "judges": judges,
                "best": self.best(name).name,
                "cheapest": cheapest.name if cheapest else None,
                "ranking": [each.name for each in self.ranking(name)],
            }
        return {"criteria": criteria}

    def frame(self) -> Frame:
        """One row per criterion and judge."""
        import pandas as pd

        return pd.DataFrame(
            {"criterion": name, **each.to_dict()}
            for name, contenders in self.criteria.items()
            for each in contenders
        )

    def blocks(self) -> Iterator[Block]:
        yield from self._edits()
        for name in self.criteria:
            yield from self._figures(name)
            yield from self._answer(name)

    def _contenders(self, criterion: str) -> list[Contender]:
        if criterion not in self.criteria:
            advice = choices(criterion, self.criteria)
            raise InputError(f"{criterion!r} was not compared. {advice}")
        return self.criteria[criterion]

    def _edits(self) -> Iterator[Block]:
        """How each version of the first judge differs from it. Criteria mostly share that."""
        diffs = (
            _diff(first, other) for first, *others in self.criteria.values() for other in others
        )
        if found := list(dict.fromkeys(filter(None, diffs))):
            yield Heading("What was changed")
            yield from map(Code, found)

    def _figures(self, criterion: str) -> Iterator[Block]:
        ranking = self.ranking(criterion)
        yield Heading(criterion)
        rows = [_summary(each, each is ranking[0]) for each in ranking]
        # Columns that would tell no two judges apart only crowd the table.
        optional = ("Scored", "Gap to the best", "Cost per 1,000", "Seconds each")
        idle = [name for name in optional if len({row[name] for row in rows}) == 1]
        header = [name for name in rows[0] if name not in idle]
        yield Table(header, [[row[name] for name in header] for row in rows])
        if len(ranking) > 1:
            shared = ranking[0].shared
            view = f" on {ranking[0].view}" * (len(shared.scale.levels) > 2)
            cases = f"the {count(shared.scored, 'case')} that all scored and none was tuned on"
            yield Text(f"Ranked by kappa{view}, over {cases}.", "quiet")

    def _answer(self, criterion: str) -> Iterator[Block]:
        first, *others = self.criteria[criterion]
        for other in others:
            yield Text(
                f"{other.name} against {first.name}: {gain_in_words(other.graded_gain)}. It "
                f"fixed {count(len(other.fixed), 'case')} and broke {len(other.broke):,}."
            )
        yield from _recommendation(self.cheapest(criterion), self.ranking(criterion))


def compare(
    golden: GoldenSet, judges: Iterable[Judge | Run | Calibration], **options: Unpack[RunOptions]
) -> Comparison:
    """What `jk.compare` does, but for the plots."""
    check_options(options)
    runs: list[Run] = []
    sources: list[Judge | None] = []
    for entry in judges:
        judge: Judge | None
        if isinstance(entry, Judge):
            run, judge = entry.run(golden.rubric, golden.cases, **options), entry
        else:
            run, judge = (entry, None) if isinstance(entry, Run) else (entry.run, entry.judge)
        if not any(_is_same_judge(run, other) for other in runs):
            runs.append(run)
            sources.append(judge or saved_judge(golden, run.judge.name))
    if not runs:
        raise InputError("There are no judges to compare.")
    found = zip(calibrate_all(golden, runs), sources, strict=True)
    calibrations = [replace(calibration, judge=judge) for calibration, judge in found]
    names = [n for n in golden.rubric.criteria if all(n in each.criteria for each in calibrations)]
    if not names:
        raise InputError("These runs share no criterion. Give the judges themselves.")
    return Comparison({name: _side_by_side(calibrations, name) for name in names})


def gain_in_words(gain: Estimate | None) -> str:
    if gain is None:
        return "the change in kappa is undefined"
    verdict = "better" if gain.low > 0 else "worse" if gain.high < 0 else None
    meaning = f"{verdict} by more than noise" if verdict else "which could be noise"
    return f"a change in kappa of {signed(gain)}, {meaning}"


def _is_same_judge(run: Run, other: Run) -> bool:
    """Another name does not make another judge, unless the verdicts differ too."""
    prints = [{n: c.fingerprint for n, c in each.judge.criteria.items()} for each in (run, other)]
    scores = [{(v.case, v.criterion): v.score for v in each.verdicts} for each in (run, other)]
    return prints[0] == prints[1] and (run.judge.name == other.judge.name or scores[0] == scores[1])


def _side_by_side(calibrations: Sequence[Calibration], criterion: str) -> list[Contender]:
    golden, tables = calibrations[0].golden, [each[criterion].table for each in calibrations]
    scale, grade_on = Scale.of(golden.rubric[criterion]), golden.bars.grade_on
    shared = set.intersection(*(set(counted(table).case) for table in tables))
    tables = [_only(table, shared) for table in tables]
    shown = [counted(table[~table.held_out]).set_index("case") for table in tables]
    was_right, *_ = rights = [rows.judge == rows.human for rows in shown]
    contenders = [
        Contender(
            calibration,
            criterion,
            measure(table, scale),
            gain=paired_gain(tables[0], table, scale, "levels") if place else None,
            graded_gain=paired_gain(tables[0], table, scale, grade_on) if place else None,
            fixed=list(right.index[right & ~was_right]),
            broke=list(right.index[was_right & ~right]),
        )
        for place, (calibration, table, right) in enumerate(
            zip(calibrations, tables, rights, strict=True)
        )
    ]
    best = max(contenders, key=_merit).shared.table
    return [
        each
        if table is best
        else replace(each, gap_to_best=paired_gain(best, table, scale, grade_on))
        for each, table in zip(contenders, tables, strict=True)
    ]


def _only(table: Frame, cases: set[str]) -> Frame:
    """The table with all other cases set aside, and these weighted to stand for them."""
    status = table.status.where(table.case.isin(cases), "pending")
    return with_judge(table.assign(status=status), {})


def _merit(each: Contender) -> tuple[float, float, float]:
    """A tie goes to the judge that scored more cases, and then to its kappa on all of its own."""
    own = each.result.agreement
    shared, alone = each.graded_kappa, own.kappa_on(each.calibration.golden.bars.grade_on)
    return shared.value if shared else -inf, own.scored, alone.value if alone else -inf


def _summary(each: Contender, is_best: bool) -> dict[str, str]:
    own, shared = each.result.agreement, each.shared
    now = "yes" if each.may_gate else "suspended" if each.is_suspended else "no"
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


def _diff(first: Contender, other: Contender) -> str:
    """Only between versions of one judge: another model differs in everything."""
    models = {each.calibration.run.judge.model for each in (first, other)}
    if len(models) > 1 and not all(model.startswith("python/") for model in models):
        return ""

    def lines(each: Contender) -> list[str]:
        card = each.calibration.run.judge.criteria[each.criterion]
        readable = {key: part for key, part in card.parts.items() if not _HASH.fullmatch(part)}
        settings = [f"{key} = {part}" for key, part in readable.items() if key != "model"]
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
        closest = f"None of them meets the bars, and {best.name} comes closest."
        yield Text(closest if ranking[1:] else f"{best.name} misses the bars.", "warning")
        yield _next_step(best)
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
    yield _next_step(cheapest)


def _next_step(each: Contender) -> Text:
    name_subject(each.calibration.golden.short_path, each.name)
    return Text(f"Next: {each.calibration.next_step}")
