"""Tuning: choose on the tuning cases, check once on the hold-out, and write a new judge file."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from judgekit import workspace
from judgekit.advice import step
from judgekit.calibration.folds import Folds
from judgekit.cases import Case
from judgekit.certificates.certificate import every_certificate
from judgekit.certificates.checks import suspensions
from judgekit.certificates.proven_biases import TunedFrom
from judgekit.errors import CertificateError, InputError
from judgekit.files import now
from judgekit.golden.golden_set import GoldenSet
from judgekit.importing.outside_runs import imported
from judgekit.improving.drafting import DRAFTING, check_drafter
from judgekit.improving.escalation import ESCALATION
from judgekit.improving.examples import EXAMPLES
from judgekit.improving.fitting import FITTING
from judgekit.improving.teaching import teaching_cases
from judgekit.improving.tuned_files import check_name, save_tuned, unfitted
from judgekit.improving.tuning_results import (
    DraftedGuidance,
    Outlook,
    Trial,
    TunedCriterion,
    Tuning,
)
from judgekit.improving.workbench import Proposal, Rows, Workbench
from judgekit.judging.jobs import Job
from judgekit.judging.judge import Judge
from judgekit.judging.options import Options
from judgekit.judging.signals import OWN
from judgekit.measuring.judged_cases import join, unrelated_cases

MIN_TUNING_CASES = 10
# On each criterion they are tried in this order, and the first that helps is kept.
REMEDIES = (DRAFTING, ESCALATION, FITTING, EXAMPLES)


def tuning_outlook(golden: GoldenSet, judge: Judge) -> Outlook:
    """How many more labels a tuned judge's certificate can need. It makes no call.

    Args:
        golden: The labelled set.
        judge: The judge that would be tuned.
    """
    criteria, is_free, lessons = {}, True, {}
    for bench, held in _benches(golden, judge, (), None, Job(Options())):
        spent = max((r.spends(bench) for r in REMEDIES if r.applies(bench)), key=len)
        left = len(unrelated_cases([*bench.cases, *held], spent))
        needed = max(golden.bars.min_cases - left, 0)
        criteria[bench.criterion.name] = len(bench.cases), len(held), needed
        is_free &= not spent
        if EXAMPLES.applies(bench):
            lessons[bench.criterion.name] = len(bench.teaching)
    return Outlook(criteria, is_free, lessons)


def tune(
    golden: GoldenSet,
    judge: Judge,
    *,
    jury: Iterable[Judge] = (),
    drafter: Judge | None = None,
    name: str | None = None,
    max_calls: int | None = None,
    progress: bool = True,
) -> Tuning:
    """Make a judge of any kind better with the set's labels, and write it as a new judge file.

    It fits new cut points, and weighs the judge with free signals in code and with the jury. It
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
    check_name(golden, judge, name)
    job = Job(Options(max_calls=max_calls, progress=progress, recorded=imported(golden)))
    criteria, better = {}, unfitted(judge)
    refitted = None if better.settings == judge.settings else judge
    benches = list(_benches(golden, judge, jury, drafter, job))
    for each in (judge, *benches[0][0].jury.values()):
        _refuse_suspended(golden, each)
    for bench, _ in benches:
        check_drafter(bench)
    for bench, held in benches:
        criterion = bench.criterion.name
        criteria[criterion] = tuned = _tune_criterion(bench, held)
        if tuned.helped and tuned.proposal:
            earlier = bench.judge.settings.for_criterion(criterion).tuned_on
            spent: dict[str, Any] = (
                {"tuned_on": sorted({*earlier, *tuned.spent})} if tuned.spent else {}
            )
            better = better.edited(criterion=criterion, **tuned.proposal.settings | spent)
    if not any(each.helped for each in criteria.values()):
        return Tuning(criteria, None, golden.bars, refitted)
    result = save_tuned(golden, better, name)
    for criterion, tuned in criteria.items():
        if tuned.helped and tuned.proposal:
            _remember(golden, criterion, tuned.proposal, judge, result)
    return Tuning(criteria, result, golden.bars, refitted)


def _refuse_suspended(golden: GoldenSet, judge: Judge) -> None:
    """The set lacks the very cases that the judge fails on, until a calibration adds them."""
    own = next((each for each in every_certificate(golden) if each.judge == judge.name), None)
    for criterion, problem in suspensions(golden, judge.card(golden.rubric), own).items():
        raise CertificateError(
            f"{judge.name} cannot be used for tuning yet. {criterion}: {problem} Calibrate it with "
            f"{step('certify', golden.short_path, judge.name)}, which adds the checked cases to "
            "the set. Then tune again."
        )


def _remember(
    golden: GoldenSet, criterion: str, proposal: Proposal, judge: Judge, result: Judge
) -> None:
    """Add to the ledger the new judge's folds, and the judges whose biases it may have kept."""
    rubric = golden.rubric.only(criterion)
    given, plain, new = (
        j.card(rubric).criteria[criterion] for j in (judge, unfitted(judge), result)
    )
    about: dict[str, Any] = {"time": now(), "criterion": criterion, "subject": new.fingerprint}
    known = Folds.find(golden.path, criterion, new.fingerprint)
    if proposal.folds and (not known or known[-1].folds != [*proposal.folds]):
        Folds(**about, folds=[*proposal.folds]).save(golden.path)
    originals = {given.fingerprint} - {plain.fingerprint}
    if not proposal.folds:  # A fit's own card says whether it reads the plain judge.
        originals |= {plain.fingerprint, *plain.former_fingerprints}
    for record in TunedFrom.find(golden.path, criterion, new.fingerprint):
        originals -= set(record.originals)
    if originals := originals - {new.fingerprint}:
        TunedFrom(**about, originals=sorted(originals)).save(golden.path)


def _benches(
    golden: GoldenSet, judge: Judge, jury: Iterable[Judge], drafter: Judge | None, job: Job
) -> Iterator[tuple[Workbench, list[Case]]]:
    """For each criterion, its workbench and its held-out cases that have a settled label."""
    consensus, jurors = golden.consensus(), judge.jury() | _by_name(judge, jury)
    diagnoses = golden.diagnoses(judge.name)
    # A judge is asked about a case once, however many remedies want its answer.
    asked: dict[tuple[str, ...], Rows] = {}

    def score(criterion: str, who: Judge, cases: list[Case]) -> Rows:
        key = who.name, criterion, who.settings.model_dump_json(), *(case.id for case in cases)
        if key not in asked:
            run = job.add(who, golden.rubric.only(criterion), cases).run()
            asked[key] = join(golden, run, golden.rubric[criterion], consensus[criterion])
        return asked[key]

    for name, standings in consensus.items():
        cases = [golden.by_id[case] for case, standing in standings.items() if standing.level]
        tuning = [case for case in cases if case.id in golden.visible]
        rubric, scoring = golden.rubric.only(name), partial(score, name)
        teaching = teaching_cases(golden, cases)
        causes = {c.id: diagnoses[c.id, name] for c in teaching if (c.id, name) in diagnoses}
        bench = Workbench(
            unfitted(judge),
            rubric,
            golden.bars,
            tuning,
            scoring,
            jurors,
            teaching,
            causes,
            drafter,
            job,
        )
        yield bench, [case for case in cases if case.id not in golden.visible]


def _tune_criterion(bench: Workbench, held: list[Case]) -> TunedCriterion:
    """The first remedy that helps on the tuning cases. Only that one meets the hold-out."""
    tried = TunedCriterion(False)
    remedies = REMEDIES if len(bench.cases) >= MIN_TUNING_CASES else ()
    for remedy in (each for each in remedies if each.applies(bench)):
        if proposal := remedy.propose(bench):
            before, after = proposal.before, proposal.after
            helped = bool(proposal.settings) and bench.is_better(before, after, proposal.tolerance)
            helped &= not proposal.is_too_slight
            candidates = proposal.candidates or tried.candidates
            spent = [case.id for case in remedy.spends(bench)]
            trial = Trial.of(bench, before, after)
            earlier = bench.judge.settings.for_criterion(bench.criterion.name).guidance or ""
            draft = (
                DraftedGuidance(earlier.strip(), proposal.draft, trial)
                if proposal.draft
                else tried.draft
            )
            tried = TunedCriterion(helped, proposal, trial, None, candidates, spent, draft)
            if helped:
                return _checked(tried, bench, held)
    return tried


def _checked(tuned: TunedCriterion, bench: Workbench, held: list[Case]) -> TunedCriterion:
    # A held-out copy of a tuning case would check nothing.
    if not (tuned.proposal and (held := unrelated_cases(held, bench.cases))):
        return tuned
    edited = bench.judge.edited(criterion=bench.criterion.name, **tuned.proposal.settings)
    before, after = (bench.score(judge, held) for judge in (bench.judge, edited))
    helped = bench.is_better(before, after, tuned.proposal.tolerance)
    return replace(tuned, helped=helped, holdout=Trial.of(bench, before, after))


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
