"""Tuning: choose on the tuning cases, check once on the hold-out, and write a new judge file."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from judgekit import workspace
from judgekit.advice import option, step
from judgekit.calibration.folds import MIN_TUNING_CASES, Folds
from judgekit.certificates.validity import check_certificate
from judgekit.display import Block, Code, Displayed, Heading, Table, Text, count, number, percent
from judgekit.errors import CertificateError, InputError
from judgekit.files import now, read_text, validate
from judgekit.golden.golden_set import GoldenSet
from judgekit.golden.settings import Bars
from judgekit.improving.remedies import REMEDIES, Bench, Candidate, Proposal, Trial
from judgekit.judging.backend import Budget
from judgekit.judging.combining import OWN, in_words
from judgekit.judging.judge import Judge
from judgekit.judging.judge_files import holds
from judgekit.judging.runner import RunOptions
from judgekit.judging.settings import JudgeSettings
from judgekit.measuring.agreement import figure
from judgekit.measuring.table import Frame, unrelated_cases
from judgekit.stats.fitting import CODE

# Code alone does as well if its kappa is at most this much lower.
AS_WELL = 0.02

_MADE_FROM = "Made from {} by `judgekit tune`"


def tune(
    golden: GoldenSet,
    judge: Judge,
    *,
    jury: Iterable[Judge] = (),
    drafter: Judge | None = None,
    name: str | None = None,
    max_calls: int | None = None,
    progress: bool = True,
) -> "Tuning":
    """Make a judge of any kind better with the set's labels, and write it as a new judge file.

    It finds the judge's own best cuts, and weighs it with signals in code and with the jury. It
    also fits when a cascade escalates, and tries worked examples on a chat model. A suspended judge
    must be calibrated first.

    Args:
        golden: The labelled set. Its hold-out only checks the outcome.
        judge: The judge to start from. Its file is left as it is.
        jury: Other judges whose verdicts may be weighed with its own. Each needs a file.
        drafter: A chat model that first drafts one addition to a chat judge's guidance, from
            disagreements on a fifth of the labels. If it is kept, those stop counting.
        name: The new judge's name. By default, the old name with "-tuned". Another judge's name
            is refused before any call.
        max_calls: Stop after this many calls in all.
        progress: Show a progress bar.
    """
    better, jurors = _unfitted(judge), judge.jury() | _by_name(judge, jury)
    refitted = None if better.settings == judge.settings else judge
    options = RunOptions(max_calls=Budget.of(max_calls), progress=progress)
    if name and not judge.function:
        _refuse_taken(_path(golden, judge, name), judge)
    for each in (judge, *jurors.values()):
        _refuse_suspended(golden, each)
    benches = {
        criterion: Bench(golden, golden.rubric[criterion], labels, better, jurors, drafter, options)
        for criterion, labels in golden.consensus().items()
    }
    criteria = {criterion: _tune_criterion(bench) for criterion, bench in benches.items()}
    kept = {criterion: each.tried[-1] for criterion, each in criteria.items() if each.helped}
    if not kept:
        return Tuning(criteria, None, golden.bars, refitted)
    for criterion, proposal in kept.items():
        better = better.edited(criterion=criterion, **proposal.settings)
        if spent := {case.id for case in proposal.spent}:
            spent.update(better.settings.for_criterion(criterion).tuned_on)
            better = better.edited(criterion=criterion, tuned_on=sorted(spent))
    better = _saved(golden, better, name)
    for criterion, proposal in kept.items():
        if proposal.folds:
            _record_fit(benches[criterion], proposal, better)
    return Tuning(criteria, better, golden.bars, refitted)


def tuning_outlook(golden: GoldenSet, judge: Judge) -> "TuningOutlook":
    """How many more labels a tuned judge's certificate can need. It makes no call.

    Args:
        golden: The labelled set.
        judge: The judge that would be tuned.
    """
    spent, needed = {}, {}
    for name, consensus in golden.consensus().items():
        bench = Bench(golden, golden.rubric[name], consensus, _unfitted(judge))
        cases = bench.teaching if bench.is_teachable else []
        if judge.second():  # A cascade learns when to escalate from all but the hold-out.
            cases = bench.cases
        left = len(unrelated_cases([*bench.cases, *bench.held_out], cases))
        spent[name], needed[name] = len(cases), max(golden.bars.min_cases - left, 0)
    return TuningOutlook(spent, needed)


def _tune_criterion(bench: Bench) -> "TunedCriterion":
    """Try the remedies until one helps on the tuning cases. Only that one meets the hold-out."""
    tried: list[Proposal] = []
    if len(bench.cases) < MIN_TUNING_CASES:
        return TunedCriterion(tried)
    bench.look(bench.judge, bench.cases)
    for proposal in filter(None, (remedy(bench) for remedy in REMEDIES)):
        tried.append(proposal)
        if proposal.trial.is_better:
            return TunedCriterion(tried, _on_hold_out(bench, proposal))
    return TunedCriterion(tried)


def _on_hold_out(bench: Bench, proposal: Proposal) -> Trial | None:
    # A held-out copy of a tuning case would check nothing.
    if not (held := unrelated_cases(bench.held_out, bench.cases)):
        return None
    before, after = bench.look(bench.judge, held), bench.look(bench.edited(proposal.settings), held)
    return bench.trial(before, after, proposal.tolerance)


def _record_fit(bench: Bench, proposal: Proposal, fitted: Judge) -> None:
    """Keep the folds for its calibrations. Its figures have been seen, so it is a look too."""
    folder, criterion = bench.golden.path, bench.criterion.name
    fingerprint = fitted.card(bench.rubric).criteria[criterion].fingerprint
    known, folds = Folds.find(folder, criterion, fingerprint), [*proposal.folds]
    if not known or known[-1].folds != folds:
        Folds(time=now(), criterion=criterion, subject=fingerprint, folds=folds).save(folder)
    bench.look(fitted, [bench.golden.by_id[case] for fold in folds for case in fold.cases])


def _refuse_suspended(golden: GoldenSet, judge: Judge) -> None:
    """The set lacks the very cases that the judge fails on, until a calibration adds them."""
    if "suspended" in check_certificate(golden, judge).codes():
        raise CertificateError(
            f"{judge.name} cannot be used for tuning while it is suspended. Calibrate it with "
            f"{step('certify', golden.short_path, judge.name)}, which adds the checked cases to "
            "the set. Then tune again."
        )


def _by_name(judge: Judge, jury: Iterable[Judge]) -> dict[str, Judge]:
    """The jury, under the names by which the tuned judge's file will find them."""
    named = {}
    for juror in jury:
        if not juror.path or Judge.open(juror.path).settings != juror.settings:
            raise InputError(f"Save {juror.name} as a judge file, for the tuned judge to name.")
        if juror.path == judge.path:
            raise InputError(f"{juror.name} is the judge being tuned. Offer other judges with it.")
        is_beside = judge.path and juror.folder == judge.folder and juror.name != OWN
        far = os.path.relpath(juror.path, workspace.root())
        named[juror.name if is_beside else Path(far).as_posix()] = juror.as_juror()
    return named


# The tuned judge's file: the original, with new settings in its criteria's tables.


def _unfitted(judge: Judge) -> Judge:
    """The judge without what an earlier fit gave it, since that fit has seen the labels."""
    data = judge.settings.model_dump(exclude_unset=True)
    for table in (data, *data.get("criteria", {}).values()):
        table.pop("fit", None)
    plain = copy(judge)
    plain.settings = validate(JudgeSettings, data, judge.name)
    return plain


def _saved(golden: GoldenSet, judge: Judge, name: str | None) -> Judge:
    """The judge in a new file, unless one holds just the same already."""
    if judge.function:  # No file can name it.
        return Judge(judge.settings, name or f"{judge.name}-tuned", function=judge.function)
    if judge.kind == "outside":
        judge = judge.edited(scores_of=judge.scores_name)
    if judge.path and not name and holds(judge.path, judge):
        return Judge.open(judge.path)
    path = first = _path(golden, judge, name or f"{judge.name}-tuned")
    numbers = itertools.count(2)
    while path.exists() and not holds(path, judge):
        if name:
            raise InputError(
                f"{path} holds an earlier tuning with another outcome. Tune again under another "
                "name: the calls are cached."
            )
        path = first.with_stem(f"{first.stem}-{next(numbers)}")
    comment = f"{_MADE_FROM.format(judge.name)}: see the criteria with a fit or with tuned_on."
    return judge.save(path.stem, within=None if judge.path else golden.path, comment=comment)


def _path(golden: GoldenSet, judge: Judge, name: str) -> Path:
    """Beside the original, so that the files which that names are still found."""
    folder = judge.folder if judge.path else golden.path / "judges"
    return folder.resolve() / f"{workspace.file_name(name, 'judge')}.toml"


def _refuse_taken(path: Path, judge: Judge) -> None:
    """An earlier tuning of this judge may stay, since a rerun usually comes out the same."""
    if path.exists() and _MADE_FROM.format(judge.name) not in read_text(path):
        raise InputError(f"{path} exists already. Choose another name.")


# What tuning found, and what it will cost in labels.


@dataclass(frozen=True)
class TunedCriterion:
    """The proposals that were `tried`, in order, and the last one's trial on the hold-out."""

    tried: Sequence[Proposal]
    holdout: Trial | None = None

    @property
    def proposal(self) -> Proposal | None:
        return self.tried[-1] if self.tried else None

    @property
    def helped(self) -> bool:
        """Whether the last proposal was kept."""
        trial = self.holdout or (self.proposal and self.proposal.trial)
        return bool(trial and trial.is_better)

    @property
    def candidates(self) -> Mapping[str, Candidate]:
        """The fits that were tried."""
        return next((each.candidates for each in self.tried if each.candidates), {})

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
        criteria = {name: self._as_dict(each) for name, each in self.criteria.items()}
        judge = self.path and str(self.path)
        return {"judge": judge, "refitted": self.refitted is not None, "criteria": criteria}

    def frame(self) -> Frame:
        """One row per criterion."""
        import pandas as pd

        criteria = self.to_dict()["criteria"].items()
        return pd.json_normalize([{"criterion": name, **each} for name, each in criteria])

    def blocks(self) -> Iterator[Block]:
        if given := self.refitted:
            yield Text(
                f"{given.name}'s fit has seen these labels, so any gain below is over the judge "
                f"without it. To see which fit is better, run {step('compare')}.",
                "warning",
            )
        for name, each in self.criteria.items():
            yield Heading(name)
            if each.candidates:
                yield from self._candidates(each.candidates)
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

    def _as_dict(self, tuned: TunedCriterion) -> dict[str, Any]:
        last = tuned.proposal
        drafts = (
            {"text": each.draft, "kept": tuned.helped and each is last} | each.trial.to_dict()
            for each in tuned.tried
            if each.draft
        )
        return {
            "helped": tuned.helped,
            "change": last and last.description,
            "own_cuts": last and last.own_cuts,
            "tuning": last and last.trial.to_dict(),
            "holdout": tuned.holdout and tuned.holdout.to_dict(),
            "draft": next(drafts, None),
            "candidates": {
                key: figure("kappa", found.kappa_on(self.bars.grade_on))
                | figure("false_pass", found.false_pass)
                | figure("false_fail", found.false_fail)
                for key, (_, found, _) in tuned.candidates.items()
            },
        }

    def _candidates(self, candidates: Mapping[str, Candidate]) -> Iterator[Block]:
        kappas = {n: each.agreement.kappa_on(self.bars.grade_on) for n, each in candidates.items()}
        figures = [each.agreement for each in candidates.values()]
        columns = {
            "Fit, on unseen cases": [each.title.capitalize() for each in candidates.values()],
            "Kappa": [number(kappa) for kappa in kappas.values()],
        }
        if any(each.false_pass for each in figures):
            columns["Failures let through"] = [percent(each.false_pass) for each in figures]
            columns["Good cases failed"] = [percent(each.false_fail) for each in figures]
        yield Table(list(columns), list(zip(*columns.values(), strict=True)))
        code, best = kappas.get(CODE), max(filter(None, kappas.values()), default=None)
        if code and best and code.low > 0 and code.value >= best.value - AS_WELL:
            yield Text("Code alone does as well, so a model may not be worth its calls.", "warning")


def _outcome(tuned: TunedCriterion) -> Iterator[Block]:
    if not tuned.tried:
        yield Text(f"There is too little to learn from. It takes {MIN_TUNING_CASES} labels.")
    for each in tuned.tried:
        tried = "the best fit, chosen anew for each fold" if each.folds else each.description
        yield Text(f"With {tried}, {each.trial}")
        if each.draft:
            yield Text("A model wrote this addition. Check that it means what your rubric does:")
            yield Code(f"+ {each.draft}")
    if tuned.holdout:
        yield Text(f"In the hold-out, {tuned.holdout}")
    if not (tuned.helped and (kept := tuned.proposal)):
        yield Text("Nothing was kept.")
        return
    words = f"Kept: {kept.description}."
    if weighed := kept.settings.get("fit", {}).get("weights"):
        words += f" It reads {'; '.join(map(in_words, weighed))}."
    if kept.own_cuts:
        words += f" Each better level now starts at {', '.join(map(str, kept.own_cuts))}."
    if kept.spent:
        words += f" The {count(len(kept.spent), 'case')} that it learned from stop counting."
    yield Text(words, "good")


@dataclass(frozen=True, repr=False)
class TuningOutlook(Displayed):
    """By criterion: the labels that tuning may spend, and how many a certificate then lacks."""

    spent: dict[str, int]
    needed: dict[str, int]

    def to_dict(self) -> dict[str, Any]:
        teaching = {name: cases for name, cases in self.spent.items() if cases}
        return {"labels_needed": self.needed} | ({"teaching": teaching} if teaching else {})

    def blocks(self) -> Iterator[Block]:
        for name, spent in self.spent.items():
            words = f"On {name}, every label will still count after tuning."
            if spent:
                words = f"On {name}, tuning may use {spent:,} labels that then stop counting."
            if needed := self.needed[name]:
                words += f" A certificate would need {count(needed, 'more label')}."
            yield Text(words)
