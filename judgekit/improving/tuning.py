"""Tuning: choose on the tuning cases, check once on the hold-out, and write a new judge file."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from judgekit import workspace
from judgekit.advice import option, step
from judgekit.calibration.folds import MIN_TUNING_CASES, Folds
from judgekit.certificates.validity import check_certificate
from judgekit.display import (
    Block,
    Code,
    Displayed,
    Heading,
    Table,
    Text,
    count,
    number,
    percent,
    share,
)
from judgekit.errors import CertificateError, InputError
from judgekit.files import now, read_text, validate
from judgekit.golden.golden_set import GoldenSet
from judgekit.golden.settings import Bars
from judgekit.improving.comparison import gain_in_words
from judgekit.improving.remedies import (
    PADDABLE,
    REMEDIES,
    Bench,
    Candidate,
    Proposal,
    can_be_taught,
    check_drafter,
)
from judgekit.judging.backend import Budget
from judgekit.judging.combining import OWN, in_words
from judgekit.judging.judge import Judge
from judgekit.judging.judge_files import holds
from judgekit.judging.runner import RunOptions
from judgekit.judging.settings import JudgeSettings
from judgekit.measuring.agreement import figure, measure, paired_gain
from judgekit.measuring.table import Frame, unrelated_cases
from judgekit.stats.fitting import CODE
from judgekit.stats.intervals import Estimate

# Code alone does as well if its kappa is at most this much lower.
AS_WELL = 0.02

_COMMENT = "Made from {} by `judgekit tune`: see the criteria with a fit or with tuned_on."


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
        name: The new judge's name. By default, the old name with "-tuned".
        max_calls: Stop after this many calls in all.
        progress: Show a progress bar.
    """
    _check_name(golden, judge, name)
    better, jurors = _unfitted(judge), judge.jury() | _by_name(judge, jury)
    refitted = None if better.settings == judge.settings else judge
    options = RunOptions(max_calls=Budget.of(max_calls), progress=progress)
    benches = [
        Bench(golden, golden.rubric[criterion], consensus, better, jurors, drafter, options)
        for criterion, consensus in golden.consensus().items()
    ]
    for each in (judge, *jurors.values()):
        _refuse_suspended(golden, each)
    for bench in benches:
        check_drafter(bench)
    criteria = {bench.criterion.name: _tune_criterion(bench) for bench in benches}
    kept = {name: each.proposal for name, each in criteria.items() if each.helped and each.proposal}
    if not kept:
        return Tuning(criteria, None, golden.bars, refitted)
    for criterion, proposal in kept.items():
        spent: dict[str, Any] = {}
        if cases := criteria[criterion].spent:
            spent["tuned_on"] = sorted({*better.settings.for_criterion(criterion).tuned_on, *cases})
        better = better.edited(criterion=criterion, **proposal.settings | spent)
    better = _saved(golden, better, name)
    for bench in benches:
        if (found := kept.get(bench.criterion.name)) and found.folds:
            _record_fit(bench, found, better)
    return Tuning(criteria, better, golden.bars, refitted)


def tuning_outlook(golden: GoldenSet, judge: Judge) -> "Outlook":
    """How many more labels a tuned judge's certificate can need. It makes no call.

    Args:
        golden: The labelled set.
        judge: The judge that would be tuned.
    """
    criteria, is_free, lessons = {}, True, {}
    for name, consensus in golden.consensus().items():
        bench = Bench(golden, golden.rubric[name], consensus, _unfitted(judge))
        spent = max((each.spends(bench) for each in REMEDIES if each.applies(bench)), key=len)
        left = len(unrelated_cases([*bench.cases, *bench.held_out], spent))
        criteria[name] = len(bench.cases), len(bench.held_out), max(golden.bars.min_cases - left, 0)
        is_free &= not spent
        if can_be_taught(bench):
            lessons[name] = len(bench.teaching)
    return Outlook(criteria, is_free, lessons)


def _tune_criterion(bench: Bench) -> "TunedCriterion":
    """The first remedy that helps on the tuning cases. Only that one meets the hold-out."""
    tried = TunedCriterion(False)
    if len(bench.cases) < MIN_TUNING_CASES:
        return tried
    bench.look(bench.judge, bench.cases)
    guidance = (bench.judge.settings.for_criterion(bench.criterion.name).guidance or "").strip()
    for remedy in REMEDIES:
        if not (remedy.applies(bench) and (proposal := remedy.propose(bench))):
            continue
        before, after = proposal.before, proposal.after
        is_change = bool(proposal.settings) and not proposal.is_too_slight
        trial = Trial.of(bench, before, after)
        tried = TunedCriterion(
            helped=is_change and bench.is_better(before, after, proposal.tolerance),
            proposal=proposal,
            tuning=trial,
            candidates=proposal.candidates or tried.candidates,
            spent=[case.id for case in remedy.spends(bench)],
            draft=DraftedGuidance(guidance, proposal.draft, trial)
            if proposal.draft
            else tried.draft,
        )
        if tried.helped:
            return _checked(tried, proposal, bench)
    return tried


def _checked(tuned: "TunedCriterion", proposal: Proposal, bench: Bench) -> "TunedCriterion":
    # A held-out copy of a tuning case would check nothing.
    if not (held := unrelated_cases(bench.held_out, bench.cases)):
        return tuned
    judges = bench.judge, bench.edited(proposal.settings)
    before, after = (bench.table(bench.run(judge, held), held) for judge in judges)
    for judge in judges:
        bench.look(judge, held)
    helped = bench.is_better(before, after, proposal.tolerance)
    return replace(tuned, helped=helped, holdout=Trial.of(bench, before, after))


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
        # An embedded judge with none of these keys can only have had its cuts tuned.
        keys = {*data, *table} & {"guidance", "prompt", "prompt_file", "escalate_to"}
        if judge.kind == "embedded" and not keys and {"cuts", "tuned_on"} <= table.keys():
            del table["cuts"], table["tuned_on"]
    plain = copy(judge)
    plain.settings = validate(JudgeSettings, data, judge.name)
    return plain


def _check_name(golden: GoldenSet, judge: Judge, name: str | None) -> None:
    """Refuse a name that is taken, before any call, unless this may be a rerun."""
    path = _file(golden, judge, name) if name else None
    if path and path.exists() and _COMMENT.format(judge.name) not in read_text(path):
        raise _taken(path)


def _saved(golden: GoldenSet, judge: Judge, name: str | None) -> Judge:
    """The judge in a new file, unless one holds just the same already."""
    if judge.function:  # No file can name it.
        return Judge(judge.settings, name or f"{judge.name}-tuned", function=judge.function)
    if judge.kind == "outside":
        judge = judge.edited(scores_of=judge.scores_name)
    if judge.path and not name and holds(judge.path, judge):
        return Judge.open(judge.path)
    names = (
        [name] if name else (f"{judge.name}-tuned{f'-{n}' * (n > 1)}" for n in itertools.count(1))
    )
    for path in (_file(golden, judge, each) for each in names):
        if not path.exists() or holds(path, judge):
            within = None if judge.path else golden.path
            return judge.save(path.stem, within=within, comment=_COMMENT.format(judge.name))
    raise _taken(path)


def _file(golden: GoldenSet, judge: Judge, name: str) -> Path:
    """Beside the original, so that the files which it names are still found."""
    folder = judge.folder if judge.path else golden.path / "judges"
    return folder.resolve() / f"{workspace.file_name(name, 'judge')}.toml"


def _taken(path: Path) -> InputError:
    return InputError(f"{path} exists already. Choose another name.")


# What tuning found, and what it will cost in labels.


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
    def of(cls, bench: Bench, before: Frame, after: Frame) -> "Trial":
        view, scale = bench.golden.bars.grade_on, bench.scale
        old, new = measure(before, scale), measure(after, scale)
        kappas = old.kappa_on(view), new.kappa_on(view), paired_gain(before, after, scale, view)
        return cls(old.n, *kappas, (old.false_pass, new.false_pass), scale.merges(view))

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
                "own_cuts": each.proposal and each.proposal.own_cuts,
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

    def frame(self) -> Frame:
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
            yield from _draft_blocks(each)
            yield from self._candidates(each)
            yield from _outcome_blocks(each)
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


def _draft_blocks(tuned: TunedCriterion) -> Iterator[Block]:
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


def _outcome_blocks(tuned: TunedCriterion) -> Iterator[Block]:
    proposal = tuned.proposal
    if proposal is None or tuned.tuning is None:
        yield Text("There was nothing to learn from: too few cases or disagreements.")
        return
    if not proposal.settings:
        yield Text("Nothing helped: no fit beat the judge as it is by more than noise.")
        return
    if tuned.helped:
        weighed = proposal.settings.get("fit", {}).get("weights", ())
        reads = "; ".join(map(in_words, weighed))
        yield Text(f"Kept: {proposal.description}.{reads and f' It reads {reads}.'}", "good")
        if PADDABLE in weighed:
            yield Text(
                "Added words lower the share found in the context. If the probes prove a bias, "
                "tune again: that signal is then left out."
            )
        if cuts := proposal.own_cuts:
            listed = ", ".join(f"{cut:g}" for cut in cuts)
            yield Text(f"On the judge's own scale, each better level now starts at {listed}.")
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
                    f"random ({share(spent / (tuning + held))} of the labels). If one is kept, "
                    "those stop counting toward the certificate."
                )
        yield Text("A fit spends no labels: each case is scored by a fit that did not see it.")
        if not (self.out_of_fold or self.teaching):
            yield Text("Cases that change the judge itself stop counting toward its certificate.")
            if not any(held for _, held, _ in self.criteria.values()):
                advice = "Set holdout = 0.5 in golden.toml to keep cases that can check a change."
                yield Text(advice, "warning")
