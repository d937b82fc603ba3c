"""Tuning: choose on the tuning cases, check once on the hold-out, and write a new judge file."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import count as counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from judgekit import workspace
from judgekit.cases import Case
from judgekit.display import Block, Displayed, Heading, Text, count, number
from judgekit.errors import InputError
from judgekit.golden.consensus import Consensus
from judgekit.golden.golden_set import GoldenSet
from judgekit.improving import tuners
from judgekit.improving.comparison import gain_in_words
from judgekit.improving.tuners import Proposal, Rows, Workbench
from judgekit.judging.jobs import Job
from judgekit.judging.judge import Judge
from judgekit.judging.options import Options
from judgekit.measuring.agreement import figure
from judgekit.measuring.judged_cases import join, kappa_gain, measure_rows, unrelated
from judgekit.rubric import Criterion
from judgekit.stats.intervals import Estimate

if TYPE_CHECKING:
    import pandas as pd

MIN_TUNING_CASES = 10

_TUNERS = {
    "examples": tuners.try_examples,
    "thresholds": tuners.fit_thresholds,
    "escalation": tuners.fit_escalation,
}


@dataclass(frozen=True)
class Trial:
    """Kappa on the same cases, before and after a change."""

    cases: int
    before: Estimate | None
    after: Estimate | None
    gain: Estimate | None

    @classmethod
    def of(cls, criterion: Criterion, before: Rows, after: Rows) -> "Trial":
        kappas = (measure_rows(criterion, rows).kappa for rows in (before, after))
        return cls(len(before), next(kappas), next(kappas), kappa_gain(before, after))

    @property
    def sentence(self) -> str:
        return (
            f"({count(self.cases, 'case')}), kappa goes from {number(self.before)} to "
            f"{number(self.after)}: {gain_in_words(self.gain)}."
        )

    def to_dict(self) -> dict[str, Any]:
        kappas = figure("kappa_before", self.before) | figure("kappa_after", self.after)
        return {"n": self.cases} | kappas | figure("kappa_gain", self.gain)


@dataclass(frozen=True)
class TunedCriterion:
    helped: bool
    proposal: Proposal | None = None
    tuning: Trial | None = None
    holdout: Trial | None = None


@dataclass(frozen=True, repr=False)
class Tuning(Displayed):
    """`path` is the new judge file, or None if nothing helped."""

    criteria: dict[str, TunedCriterion]
    path: Path | None

    def to_dict(self) -> dict[str, Any]:
        criteria = {
            name: {
                "helped": each.helped,
                "change": each.proposal and each.proposal.description,
                "tuning": each.tuning and each.tuning.to_dict(),
                "holdout": each.holdout and each.holdout.to_dict(),
            }
            for name, each in self.criteria.items()
        }
        return {"judge": self.path and str(self.path), "criteria": criteria}

    def frame(self) -> "pd.DataFrame":
        """One row per criterion."""
        import pandas as pd

        criteria = self.to_dict()["criteria"].items()
        return pd.json_normalize([{"criterion": name, **each} for name, each in criteria])

    def blocks(self) -> Iterator[Block]:
        for name, each in self.criteria.items():
            yield Heading(name)
            if each.proposal is None or each.tuning is None:
                yield Text("There was nothing to learn from: too few cases or disagreements.")
                continue
            if each.helped:
                yield Text(f"Kept: {each.proposal.description}.", "good")
            else:
                yield Text(f"Nothing helped. The best try was {each.proposal.description}.")
            folded = each.proposal.settings.get("out_of_fold")
            cases = (
                "On cases that each fit did not see" if folded else "On tuning cases, which flatter"
            )
            yield Text(f"{cases} {each.tuning.sentence}")
            if each.holdout:
                yield Text(f"On the hold-out {each.holdout.sentence}")
            elif each.helped and not folded:
                yield Text("No hold-out checked this, so it may not hold on new cases.", "warning")
        if self.path:
            yield Text(f"Wrote {self.path}. Review it, then calibrate it.", "good")
        else:
            advice = "Read the disagreements and edit the guidance, or try another model."
            yield Text(f"Nothing helped, so no judge was written. {advice}", "warning")


@dataclass(frozen=True, repr=False)
class Outlook(Displayed):
    """By criterion: cases to tune on, cases held out, and labels that a certificate will lack."""

    criteria: dict[str, tuple[int, int, int]]
    out_of_fold: bool

    def to_dict(self) -> dict[str, Any]:
        return {"labels_needed": {name: needed for name, (*_, needed) in self.criteria.items()}}

    def blocks(self) -> Iterator[Block]:
        spent = "They then stop counting toward a certificate."
        if self.out_of_fold:
            spent = "Each is scored by a fit that did not see it, so all your labels still count."
        for name, (tuning, held, needed) in self.criteria.items():
            yield Text(
                f"{name}: tuning on {count(tuning, 'labelled case')}, with {held:,} held out. "
                f"{spent} A certificate will need {count(needed, 'more label')}."
            )
        if not self.out_of_fold and not any(held for _, held, _ in self.criteria.values()):
            yield Text(
                "Set holdout = 0.5 in golden.toml to keep cases that can check it.", "warning"
            )


def tuning_outlook(golden: GoldenSet, judge: Judge) -> Outlook:
    """How many more labels a tuned judge's certificate will need. It makes no call.

    Args:
        golden: The labelled set.
        judge: The judge that would be tuned.
    """
    criteria, folded = {}, _tuner(judge) is tuners.fit_thresholds
    for name, consensus in golden.consensus().items():
        tuning, held = map(len, _split(golden, consensus))
        criteria[name] = tuning, held, max(golden.bars.min_cases - held - tuning * folded, 0)
    return Outlook(criteria, folded)


def tune(
    golden: GoldenSet,
    judge: Judge,
    *,
    name: str | None = None,
    max_calls: int | None = None,
    progress: bool = True,
) -> Tuning:
    """Look for better settings, and write them as a new judge file if they help.

    It fits a cascade's escalation point or the embedded judge's thresholds, or tries worked
    examples in a chat model's prompt.

    Args:
        golden: The labelled set. Its hold-out only checks the outcome.
        judge: The judge to start from. Its file is left as it is.
        name: The new judge's name. By default, the old name with "-tuned".
        max_calls: Stop after this many calls in all.
        progress: Show a progress bar.
    """
    path, consensus = _new_file(golden, judge, name), golden.consensus()
    job = Job(Options(max_calls=max_calls, progress=progress))

    def score(criterion: str, who: Judge, cases: list[Case]) -> Rows:
        run = job.add(who, golden.rubric.only(criterion), cases).run()
        return join(golden, run, golden.rubric[criterion], consensus[criterion])

    criteria, better = {}, judge
    for criterion, labelled in consensus.items():
        tuning, held = _split(golden, labelled)
        bench = Workbench(judge, golden.rubric.only(criterion), tuning, partial(score, criterion))
        criteria[criterion] = tuned = _tune_criterion(bench, held)
        if tuned.helped and tuned.proposal:
            earlier = judge.settings.for_criterion(criterion).tuned_on
            tuned_on = sorted({*earlier, *(case.id for case in tuning)})
            better = better.edited(
                criterion=criterion, tuned_on=tuned_on, **tuned.proposal.settings
            )
    if better is judge:
        return Tuning(criteria, None)
    comment = f"Made from {judge.name} by `judgekit tune`: see the criteria with tuned_on."
    saved = better.save(path.stem, within=None if judge.path else golden.path, comment=comment)
    return Tuning(criteria, saved.path)


def _tune_criterion(bench: Workbench, held: list[Case]) -> TunedCriterion:
    proposal = _tuner(bench.judge)(bench) if len(bench.cases) >= MIN_TUNING_CASES else None
    if proposal is None:
        return TunedCriterion(False)
    criterion = bench.rubric[bench.criterion]
    tuning = Trial.of(criterion, proposal.before, proposal.after)
    helped = proposal.helps(proposal.before, proposal.after)
    if not (helped and held):
        return TunedCriterion(helped, proposal, tuning)
    candidate = bench.judge.edited(criterion=criterion.name, **proposal.settings)
    # A held-out copy of a tuning case would check nothing.
    before, after = (unrelated(bench.score(j, held), bench.cases) for j in (bench.judge, candidate))
    holdout = Trial.of(criterion, before, after)
    return TunedCriterion(proposal.helps(before, after), proposal, tuning, holdout)


def _tuner(judge: Judge) -> Callable[[Workbench], Proposal | None]:
    if judge.kind.tuning is None:
        raise InputError(f"judgekit does not write {judge.name}'s prompt, so it cannot tune it.")
    return _TUNERS[judge.kind.tuning]


def _split(golden: GoldenSet, consensus: Mapping[str, Consensus]) -> tuple[list[Case], list[Case]]:
    """The cases with a settled label: those for tuning, then those held out."""
    cases = [golden.by_id[case] for case, standing in consensus.items() if standing.level]
    held = [case for case in cases if case.id not in golden.visible]
    return [case for case in cases if case.id in golden.visible], held


def _new_file(golden: GoldenSet, judge: Judge, name: str | None) -> Path:
    """Beside the original, so that the files which it names are still found."""
    folder = judge.folder if judge.path else golden.path / "judges"
    if name:
        path = folder / f"{workspace.file_name(name, 'judge')}.toml"
        if path.exists():
            raise InputError(f"{path} exists already. Choose another name.")
        return path
    names = (f"{judge.name}-tuned{f'-{n}' if n > 1 else ''}.toml" for n in counter(1))
    return next(folder / each for each in names if not (folder / each).exists())
