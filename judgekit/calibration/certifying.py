"""The whole job: run a judge on a set, calibrate it, and write its certificate."""

import warnings
from dataclasses import replace

from judgekit.calibration.answer import saved_judge
from judgekit.calibration.calibration import Calibration, calibrate, require_labels
from judgekit.calibration.probes import PROBED_CASES, add_probes, remember_probes
from judgekit.calibration.renewal import Renewal
from judgekit.certificates.before_ledger import BeforeLedger
from judgekit.certificates.certificate import Certificate, same_judge_on
from judgekit.certificates.model_watch import certificate_path, warn_of_model_change
from judgekit.certificates.proven_biases import ProvenBiases
from judgekit.errors import JudgekitWarning, MergeConflictError
from judgekit.golden.golden_set import GoldenSet
from judgekit.importing.outside_runs import add_set
from judgekit.judging.jobs import Job
from judgekit.judging.judge import Judge
from judgekit.judging.options import Options
from judgekit.judging.runs import JudgeCard


def certify(
    golden: GoldenSet,
    judge: Judge,
    *,
    probes: bool = False,
    second: Judge | None = None,
    sample: int | None = None,
    seed: int = 0,
    repeats: int = 1,
    cache: bool = True,
    max_calls: int | None = None,
    progress: bool = True,
) -> Calibration:
    """Run a judge on a set, calibrate it, and write its certificate, whatever the grade.

    To renew an expired or suspended certificate the judge is asked afresh, and after a suspension
    the spot-checked cases join the set. An unsaved edit of a certified judge gets no certificate.

    Args:
        golden: The labelled set.
        judge: The judge to calibrate.
        probes: Also test for length and tone bias, on six wordings of up to 100 cases.
        second: A judge from another model family, to test for self-preference.
        sample: Judge only this many cases, for a cheap look. It earns no certificate.
        seed: The same seed draws the same sample.
        repeats: How often to ask about each case, to see how steady the judge is.
        cache: With False, every call is made afresh.
        max_calls: Stop after this many calls in all. Running again goes on.
        progress: Whether to show a progress bar.
    """
    options = Options(
        sample=sample,
        seed=seed,
        repeats=repeats,
        cache=cache,
        max_calls=max_calls,
        progress=progress,
    )
    return Certification(golden, judge, options, probes, second).carry_out()


class Certification:
    """Lists the runs in `job`, whose plan a dry run shows. Only `carry_out` calls or writes."""

    def __init__(
        self, golden: GoldenSet, judge: Judge, options: Options, probes: bool, second: Judge | None
    ) -> None:
        self._golden, self._judge, card = golden, judge, judge.card(golden.rubric)
        self._is_conflicted = False
        if not (options.sample and options.sample < len(golden.cases)):
            options = replace(options, sample=None)
        previous = None if options.sample else self._previous_certificate()
        self._saved = previous and _certified_original(golden, judge, card, previous)
        if self._saved:
            _warn(
                f"This is an unsaved edit of {judge.name}, whose certificate is left as it is. To "
                "certify the edit, save it in the judge's file or give it a name of its own."
            )
        # A sample or an unsaved edit gets no certificate, and so renews none.
        self._renewal = None if options.sample or self._saved else Renewal(golden, card, previous)
        if self._renewal and self._renewal.reason:
            _warn(self._renewal.reason)
            golden, options = self._renewal.golden, replace(options, not_before=self._renewal.since)

        self.job = job = Job(options)
        self._verdicts = add_set(job, golden, judge)
        self._probes = None
        before = BeforeLedger(golden)
        proven = [ProvenBiases(golden, *each, before) for each in card.criteria.items()]
        # After a proven bias the probes run unasked, as only they can show that it has gone.
        if probes or (card.kind.can_be_called and any(each.biases() for each in proven)):
            to_clear = (run.cases for each in proven for run in each.inherited)
            size = options.sample or max([PROBED_CASES, *to_clear])
            self._probes = add_probes(job, golden, judge, size, sample=None, repeats=1)
        self._second = add_set(job, golden, second, repeats=1) if second else None

    def carry_out(self) -> Calibration:
        golden, renewal = self._golden, self._renewal
        require_labels(golden, golden.consensus())
        if renewal:
            renewal.begin()
        run = self._verdicts.run()
        probes = remember_probes(golden, self._probes.run()) if self._probes else None
        second = self._second.run() if self._second else None
        calibration = calibrate(golden, run, probes=probes, second=second)
        if not self._is_conflicted:
            warn_of_model_change(golden, run)
        if renewal is None:
            return replace(calibration, judge=self._saved or self._judge)
        Certificate.of(calibration, renewal.cleared).save(golden)
        renewal.finish()
        path = certificate_path(golden, self._judge.name)
        return replace(calibration, judge=self._judge, certificate_file=path)

    def _previous_certificate(self) -> Certificate | None:
        try:
            return Certificate.find(self._golden, self._judge.name)
        except MergeConflictError:  # Two clones calibrated this judge, and this run replaces both.
            self._is_conflicted = True
            return None


def _certified_original(
    golden: GoldenSet, judge: Judge, card: JudgeCard, certificate: Certificate
) -> Judge | None:
    """The saved judge, if it is the certified one and `judge` is an unsaved edit of it."""
    saved = saved_judge(golden, judge.name, judge.path and judge.path.parent)
    if saved is None:
        return None
    original = saved.card(golden.rubric)
    certified = same_judge_on(original, certificate.criteria)
    return saved if certified - same_judge_on(card, original.criteria) else None


def _warn(message: str) -> None:
    warnings.warn(message, JudgekitWarning, stacklevel=4)
