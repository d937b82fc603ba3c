"""What tuning will cost in labels, and what it found."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from judgekit.advice import option, step
from judgekit.display import Block, Code, Displayed, Heading, Table, Text, count, number, percent
from judgekit.golden.settings import Bars
from judgekit.improving.comparison import gain_in_words
from judgekit.improving.workbench import Candidate, Proposal, Rows, Workbench
from judgekit.judging.judge import Judge
from judgekit.judging.signals import in_words
from judgekit.measuring.agreement import figure
from judgekit.measuring.judged_cases import kappa_gain, measure_rows
from judgekit.stats.fitting import CODE
from judgekit.stats.intervals import Estimate

if TYPE_CHECKING:
    import pandas as pd

# Code alone does as well if its kappa is at most this much lower.
AS_WELL = 0.02


@dataclass(frozen=True)
class Trial:
    """The kappa that the bars go by, on the same cases before and after a change."""

    cases: int
    before: Estimate | None
    after: Estimate | None
    gain: Estimate | None
    let_through: tuple[Estimate | None, Estimate | None]
    is_on_pass: bool

    @classmethod
    def of(cls, bench: Workbench, before: Rows, after: Rows) -> "Trial":
        view = bench.bars.grade_on
        old, new = (measure_rows(bench.criterion, rows) for rows in (before, after))
        kappas = old.kappa_on(view), new.kappa_on(view), kappa_gain(before, after, view)
        return cls(len(before), *kappas, (old.false_pass, new.false_pass), new.scale.merges(view))

    @property
    def sentence(self) -> str:
        old, new = self.let_through
        lenience = f" Failures let through go from {percent(old)} to {percent(new)}."
        return (
            f"({count(self.cases, 'case')}), kappa{' on pass or fail' * self.is_on_pass} goes from "
            f"{number(self.before)} to {number(self.after)}: {gain_in_words(self.gain)}."
            f"{lenience if old and new else ''}"
        )

    def to_dict(self) -> dict[str, Any]:
        kappas = figure("kappa_before", self.before) | figure("kappa_after", self.after)
        return {"n": self.cases} | kappas | figure("kappa_gain", self.gain)


@dataclass(frozen=True)
class DraftedGuidance:
    """A drafter's addition to the guidance, and its check on other cases, kept or not."""

    earlier: str
    text: str
    check: Trial


@dataclass(frozen=True)
class TunedCriterion:
    """`candidates` are the fits that were tried, and `spent` the cases that would stop counting."""

    helped: bool
    proposal: Proposal | None = None
    tuning: Trial | None = None
    holdout: Trial | None = None
    candidates: Mapping[str, Candidate] = field(default_factory=dict)
    spent: Sequence[str] = ()
    draft: DraftedGuidance | None = None

    @property
    def keeps_draft(self) -> bool:
        return self.helped and bool(self.proposal and self.proposal.draft)

    @property
    def has_trade(self) -> bool:
        """Whether there is a fit with passes and failures, which `plot_trade` can draw."""
        return any(each.trade for each in self.candidates.values())


@dataclass(frozen=True, repr=False)
class Tuning(Displayed):
    """`judge` is the new judge, or None if nothing helped.

    `refitted` is the judge that was given, if it had a fit. The figures start from it without that.
    """

    criteria: dict[str, TunedCriterion]
    judge: Judge | None
    bars: Bars
    refitted: Judge | None = None

    @property
    def path(self) -> Path | None:
        """The new judge's file. A function that is held in memory gets none."""
        return self.judge.path if self.judge else None

    def to_dict(self) -> dict[str, Any]:
        criteria = {
            name: {
                "helped": each.helped,
                "change": each.proposal and each.proposal.description,
                "tuning": each.tuning and each.tuning.to_dict(),
                "holdout": each.holdout and each.holdout.to_dict(),
                "draft": each.draft
                and {"text": each.draft.text, "kept": each.keeps_draft}
                | each.draft.check.to_dict(),
                "candidates": {
                    key: figure("kappa", found.kappa_on(self.bars.grade_on))
                    | figure("false_pass", found.false_pass)
                    | figure("false_fail", found.false_fail)
                    for key, (_, found, _) in each.candidates.items()
                },
            }
            for name, each in self.criteria.items()
        }
        judge = self.path and str(self.path)
        return {"judge": judge, "refitted": self.refitted is not None, "criteria": criteria}

    def frame(self) -> "pd.DataFrame":
        """One row per criterion."""
        import pandas as pd

        criteria = self.to_dict()["criteria"].items()
        return pd.json_normalize([{"criterion": name, **each} for name, each in criteria])

    def blocks(self) -> Iterator[Block]:
        given = self.refitted
        if given and self.judge and given.settings == self.judge.settings:
            yield Text(
                f"Tuning again gives the fit that {given.name} has, so nothing changed. Label more "
                f"cases, or offer another judge with {option('jury')}.",
                "warning",
            )
            return
        if given:
            yield Text(
                f"{given.name}'s fit has seen these labels, so tuning starts without it. Any gain "
                f"below is over the unfitted judge, and not over {given.name}. To see which fit is "
                f"better, calibrate both and run {step('compare')}.",
                "warning",
            )
        for name, each in self.criteria.items():
            yield Heading(name)
            yield from _draft(each)
            yield from self._candidates(each)
            yield from _outcome(each)
        if self.judge is None:
            yield Text(
                "Nothing helped, so no judge was written. Read the disagreements and edit the "
                f"guidance, label more cases, or offer another judge with {option('jury')}.",
                "warning",
            )
        else:
            where = f"is {self.path}" if self.path else "has no file, and is this result's `judge`"
            yield Text(f"The tuned judge {where}. Review it, then run {step('certify')}.", "good")

    def _candidates(self, tuned: TunedCriterion) -> Iterator[Block]:
        if not tuned.candidates:
            return
        kappas = {n: c.agreement.kappa_on(self.bars.grade_on) for n, c in tuned.candidates.items()}
        rows = [
            (title.capitalize(), number(kappas[n]), *map(percent, (a.false_pass, a.false_fail)))
            for n, (title, a, _) in tuned.candidates.items()
        ]
        width = 4 if any(each.agreement.false_pass for each in tuned.candidates.values()) else 2
        header = "Tried on unseen cases", "Kappa", "Failures let through", "Good cases failed"
        yield Table(header[:width], [row[:width] for row in rows])
        code, best = kappas.get(CODE), max(filter(None, kappas.values()), default=None)
        if code and best and code.low > 0 and code.value >= best.value - AS_WELL:
            yield Text(
                "Code alone does as well on these cases, so a model may not be worth its calls.",
                "warning",
            )


def _draft(tuned: TunedCriterion) -> Iterator[Block]:
    """The guidance before and after, as a diff."""
    if tuned.draft is None:
        return
    kept = [f"  {line}" for line in tuned.draft.earlier.splitlines()]
    yield Text("The drafter's addition to the guidance:")
    yield Code("\n".join([*kept, f"+ {tuned.draft.text}"]))
    if tuned.keeps_draft:
        yield Text(
            "A model wrote this from your cases' texts. Check that it means what your rubric does."
        )
    elif not (tuned.proposal and tuned.proposal.draft):
        yield Text(f"It was not kept. On other cases {tuned.draft.check.sentence}")


def _outcome(tuned: TunedCriterion) -> Iterator[Block]:
    proposal = tuned.proposal
    if proposal is None or tuned.tuning is None:
        yield Text("There was nothing to learn from: too few cases or disagreements.")
        return
    if not proposal.settings:
        yield Text("Nothing helped: no fit beat the judge as it is by more than noise.")
        return
    if tuned.helped:
        weighed = map(in_words, proposal.settings.get("fit", {}).get("weights", ()))
        reads = "; ".join(weighed)
        yield Text(f"Kept: {proposal.description}.{reads and f' It reads {reads}.'}", "good")
    else:
        yield Text(f"Nothing helped. The best try was {proposal.description}.")
    cases = "On tuning cases, which flatter"
    if proposal.folds:
        cases = "With each case scored by a fit and a choice that did not see it"
    elif proposal.is_unseen:
        cases = "On tuning cases that took no part in it"
    yield Text(f"{cases} {tuned.tuning.sentence}")
    if tuned.holdout:
        yield Text(f"On the hold-out {tuned.holdout.sentence}")
    elif tuned.helped and not (proposal.folds or proposal.is_unseen):
        yield Text("No hold-out checked this, so it may not hold on new cases.", "warning")
    if tuned.helped and proposal.is_unseen:
        yield Text(
            f"The {count(len(tuned.spent), 'case')} that it could learn from stop counting toward "
            "its certificate. Tune the new judge to fit it as well."
        )


@dataclass(frozen=True, repr=False)
class Outlook(Displayed):
    """By criterion: cases to tune on, cases held out, and labels that a certificate may lack.

    `teaching` is how many cases a chat judge's worked examples or drafted guidance would spend.
    """

    criteria: dict[str, tuple[int, int, int]]
    out_of_fold: bool
    teaching: dict[str, int] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        needed = {name: needed for name, (*_, needed) in self.criteria.items()}
        return {"labels_needed": needed} | ({"teaching": self.teaching} if self.teaching else {})

    def blocks(self) -> Iterator[Block]:
        for name, (tuning, held, needed) in self.criteria.items():
            lack = f"will need {count(needed, 'more label')}"
            if needed and not self.out_of_fold:
                lack += " if the judge itself is changed"
            yield Text(
                f"{name}: tuning on {count(tuning, 'labelled case')}, with {held:,} held out."
                + f" A certificate {lack}." * bool(needed)
            )
            if spent := self.teaching.get(name):
                yield Text(
                    f"Worked examples or a draft may learn from {spent:,} of them, picked at "
                    f"random ({spent / (tuning + held):.0%} of the labels). If one is kept, those "
                    "stop counting toward the certificate."
                )
        yield Text("A fit spends no labels: each case is scored by a fit that did not see it.")
        if not (self.out_of_fold or self.teaching):
            yield Text("Cases that change the judge itself stop counting toward its certificate.")
            if not any(held for _, held, _ in self.criteria.values()):
                advice = "Set holdout = 0.5 in golden.toml to keep cases that can check a change."
                yield Text(advice, "warning")
