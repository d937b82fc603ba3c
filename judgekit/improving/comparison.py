"""Judges side by side on the same cases."""

import difflib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, Unpack

import numpy as np
import pandas as pd

from judgekit.advice import name_subject
from judgekit.calibration.calibration import (
    Calibration,
    calibrate_all,
    saved_judge,
)
from judgekit.display import Block, Code, Displayed, Heading, Text, count, signed
from judgekit.errors import InputError, choices
from judgekit.golden.golden_set import GoldenSet
from judgekit.judging.judge import Judge
from judgekit.judging.runner import RunOptions, check_options
from judgekit.judging.runs import Run
from judgekit.measuring.agreement import Agreement, figure, paired_gain
from judgekit.measuring.ranking import Rival, best_first, ranking_blocks, with_gaps
from judgekit.measuring.table import Frame, counted, weighed
from judgekit.stats.intervals import Estimate

MAX_DIFF_LINES = 16

_HASH = re.compile(r"[0-9a-f]{16}")


@dataclass(frozen=True, kw_only=True)
class Contender(Rival):
    """One judge on one criterion, with `shared` figures on the cases that all the judges scored.

    `gain`, `fixed` and `broke` hold it against the first judge, by the kappa that the bars go by.
    """

    calibration: Calibration
    criterion: str
    gain: Estimate | None
    fixed: list[str]
    broke: list[str]

    @property
    def judge(self) -> Judge | None:
        """The judge itself, unless it came as a run and the set has no file of its name."""
        return self.calibration.judge

    @property
    def may_gate(self) -> bool:
        """Whether the gate would take this judge now, on this criterion."""
        return self.calibration.may_gate(self.criterion)

    @property
    def meets_bars(self) -> bool:
        is_suspended = "suspended" in self.calibration.validity.codes(self.criterion)
        return self.result.grade.name == "gate" and not is_suspended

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
            **figure("gap_to_best", self.gap_to_best),
            "cost_per_1000": self.cost,
            "seconds": fmean(times) if (times := self._known("seconds")) else None,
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
        return best_first(self._contenders(criterion))

    def best(self, criterion: str | None = None) -> Contender:
        """The judge with the highest kappa. Its `judge` is ready to be saved or certified.

        Args:
            criterion: The criterion's name. By default, the mean kappa over all of them decides.
        """
        columns = [self._contenders(criterion)] if criterion else self.criteria.values()
        judges: list[tuple[Contender, ...]] = list(zip(*columns, strict=True))
        return max(judges, key=lambda own: np.mean([x.merit for x in own], axis=0).tolist())[0]

    def cheapest(self, criterion: str) -> Contender | None:
        """Of the judges that meet the bars, the cheapest. One of unknown cost comes last.

        Args:
            criterion: The criterion's name.
        """
        passing = (each for each in self._contenders(criterion) if each.meets_bars)
        return min(passing, key=lambda each: (each.cost is None, each.cost or 0), default=None)

    def to_dict(self) -> dict[str, Any]:
        criteria = {
            name: {
                "judges": [each.to_dict() for each in contenders],
                "best": self.best(name).name,
                "cheapest": getattr(self.cheapest(name), "name", None),
                "ranking": [each.name for each in self.ranking(name)],
            }
            for name, contenders in self.criteria.items()
        }
        return {"criteria": criteria}

    def frame(self) -> Frame:
        """One row per criterion and judge."""
        return pd.DataFrame(
            {"criterion": name, **each.to_dict()}
            for name, contenders in self.criteria.items()
            for each in contenders
        )

    def blocks(self) -> Iterator[Block]:
        diffs = (_diff(first, each) for first, *others in self.criteria.values() for each in others)
        if edits := list(dict.fromkeys(filter(None, diffs))):
            yield Heading("What was changed")
            yield from map(Code, edits)
        for name, (first, *others) in self.criteria.items():
            yield Heading(name)
            ranking = self.ranking(name)
            gating = ["yes" if each.may_gate else "no" for each in ranking]
            prices = [each.price for each in ranking]
            yield from ranking_blocks(ranking, {"May gate now": gating, "Cost per 1,000": prices})
            yield Text(
                f"Kappa is on {first.view}, over the {count(first.shared.scored, 'case')} that all "
                "scored and none was tuned on. Costs come from `prices` or `cost_per_1000` in the "
                "judge files.",
                "quiet",
            )
            for other in others:
                yield Text(
                    f"{other.name} against {first.name}: {gain_in_words(other.gain)}. It "
                    f"fixed {count(len(other.fixed), 'case')} and broke {len(other.broke):,}."
                )
            yield from _advice(self.cheapest(name) or self.best(name))

    def _contenders(self, criterion: str) -> list[Contender]:
        if criterion not in self.criteria:
            advice = choices(criterion, self.criteria)
            raise InputError(f"{criterion!r} was not compared. {advice}")
        return self.criteria[criterion]


def compare(
    golden: GoldenSet, judges: Iterable[Judge | Run | Calibration], **options: Unpack[RunOptions]
) -> Comparison:
    """Rank judges on the same cases, and name the cheapest that is good enough.

    It writes no certificate. Each judge is recorded as a look at the labels, so the best of many
    needs more evidence than a first try.

    Args:
        golden: The labelled set.
        judges: Judges, or their runs or calibrations. One that is given twice counts once. What
            each fixed and broke is told against the first.
        **options: Those of `Judge.run`, for each judge that has to be run.
    """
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
    bars, results = calibrations[0].golden.bars, [each[criterion] for each in calibrations]
    shared = set.intersection(*(set(counted(each.table).case) for each in results))
    contenders: list[Contender] = []
    for calibration, result in zip(calibrations, results, strict=True):
        # All other cases are set aside, and these are weighted to stand for them.
        table = result.agreement.table
        status = table.status.where(table.case.isin(shared), "pending")
        found = Agreement(weighed(table.assign(status=status)), result.agreement.scale)
        first = contenders[0].shared if contenders else found
        was_right, is_right = _right_cases(first), _right_cases(found)
        contender = Contender(
            name=calibration.run.judge.name,
            result=result,
            shared=found,
            bars=bars,
            calibration=calibration,
            criterion=criterion,
            gain=paired_gain(first, found, bars.grade_on) if contenders else None,
            fixed=list(is_right.difference(was_right, sort=False)),
            broke=list(was_right.difference(is_right, sort=False)),
        )
        contenders.append(contender)
    return with_gaps(contenders)


def _right_cases(found: Agreement) -> "pd.Index[str]":
    """Those on which the judge agrees with the label, without the hold-out."""
    rows = counted(found.table).set_index("case")
    return rows.index[(rows.judge == rows.human) & ~rows.held_out]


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


def _advice(chosen: Contender) -> Iterator[Text]:
    """What to do with the cheapest judge that meets the bars, or else with the best."""
    found = f"{chosen.name} meets the bars, and no cheaper judge is known to."
    if not chosen.meets_bars:
        yield Text(f"No judge here meets the bars. {chosen.name} comes closest.", "warning")
    elif chosen.may_gate:
        yield Text(f"{found} It may gate releases.", "good")
    else:
        yield Text(f"{found} It may not gate yet.", "warning")
    name_subject(chosen.calibration.golden.short_path, chosen.name)
    yield Text(f"Next: {chosen.calibration.next_step}")
