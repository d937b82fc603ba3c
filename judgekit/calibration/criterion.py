"""One criterion of a calibration: its table, and the figures, biases and grade that follow.

`assess` needs only the judge's verdicts on the set. `conclude` adds what the probes show.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from judgekit.advice import Advised, step
from judgekit.calibration.biases import Bias, BiasTest, free_tests
from judgekit.calibration.folds import out_of_fold, worth_tuning
from judgekit.calibration.probes import CONTRASTS, least_scored, probe_tests, with_findings
from judgekit.cases import Case
from judgekit.certificates import reasons as why
from judgekit.certificates.checks import every_check
from judgekit.certificates.tries import (
    SeenLabel,
    SeenVerdict,
    Tries,
    Try,
    is_waived,
    new_try,
)
from judgekit.display import Table, count, number, percent, share, signed, some
from judgekit.golden.golden_set import GoldenSet
from judgekit.golden.labels import Consensus
from judgekit.golden.settings import Bars
from judgekit.judging.runs import Run, Verdict
from judgekit.measuring.agreement import Agreement, figure, measure
from judgekit.measuring.grading import Grade, GradeName, grade, rank
from judgekit.measuring.raters import Parity, RaterAgreement, parity, rater_agreement
from judgekit.measuring.table import (
    Frame,
    Scale,
    counted,
    directions,
    is_due,
    set_table,
    values,
    with_judge,
)
from judgekit.reasons import Reason
from judgekit.rubric import Criterion
from judgekit.stats.intervals import Estimate, proportion

SECOND_RATER_CASES = 20
# A judge counts as probed if it scored this share of the outputs in every wording.
MIN_PROBES_SCORED = 0.75
_EARLIER = "From an earlier run of the probes."


class JudgedCase(NamedTuple):
    """A row of the table, with the texts that the table leaves out."""

    case: Case
    human: str
    judge: str | None
    direction: str
    verdict: Verdict


@dataclass(frozen=True)
class CriterionResult:
    """A judge on one criterion. The `table` includes the hold-out, which must not be shown."""

    criterion: Criterion
    bars: Bars
    consensus: Mapping[str, Consensus]
    agreement: Agreement
    holdout: Agreement | None
    raters: RaterAgreement
    parity: Parity | None
    bias: dict[str, Bias]
    # How many judges, versions and reruns were tried on these labels, this one included.
    looks: int
    grade: Grade
    # The labelled cases that may be shown, which leaves out the hold-out.
    shown: list[JudgedCase]
    quotes_found: Estimate | None
    escalated: Estimate | None
    self_agreement: float | None
    # Whether the cases that it was fitted on count, each under a fit that did not see it.
    out_of_fold: bool
    # What this calibration adds to the set's tries, and those.
    attempt: Try
    tries: Tries

    @property
    def table(self) -> Frame:
        return self.agreement.table

    @property
    def disagreements(self) -> list[JudgedCase]:
        """The widest gaps first, and lenient before harsh."""

        def gap(row: JudgedCase) -> int:
            return self.criterion.rank(row.judge or row.human) - self.criterion.rank(row.human)

        return sorted(filter(gap, self.shown), key=lambda row: (-abs(gap(row)), -gap(row)))

    @property
    def tuned(self) -> int:
        """How many labelled cases do not count, as the judge learned from them."""
        return int(((self.table.status == "tuned") & self.table.human.notna()).sum())

    @property
    def model_labelled(self) -> int:
        return int((counted(self.table).source == "model").sum())

    @property
    def changed_after_verdict(self) -> int:
        """Labels that were changed or removed, and that no other rater has confirmed."""
        return int((self.table.status == "not_blind").sum())

    @property
    def waivers(self) -> list[str]:
        single = ["min_raters"] if self.bars.min_raters == 1 else []
        return single + [x for x in CONTRASTS if is_waived(self.bars, x, self.criterion.name)]

    def figures(self) -> Table:
        table, more = self.agreement.figures(), []
        if self.raters.shared:
            basis = f"On {count(self.raters.shared, 'case')}, by exact levels and without weights."
            more.append(("Rater against rater", self.raters.summary, basis))
        if self.parity and self.parity.finding != "unknown":
            more.append(("Judge against rater", signed(self.parity.gap), self.parity.sentence))
        if self.holdout:
            kappa = number(self.holdout.kappa_on(self.bars.grade_on))
            unseen = f"On the {count(self.holdout.scored, 'case')} that nobody tuned on."
            more.append(("Hold-out kappa", kappa, unseen))
        if self.quotes_found:
            there = "Its evidence is really there."
            more.append(("Quotes found", percent(self.quotes_found), there))
        if self.escalated:
            more.append(("Escalated", percent(self.escalated), "Went to the second judge."))
        if self.self_agreement is not None:
            steady = "Repeats that side with their majority."
            more.append(("Self-agreement", share(self.self_agreement), steady))
        return Table(table.header, [*table.rows, *more])

    def to_dict(self) -> dict[str, Any]:
        holdout = self.holdout and {
            "n": self.holdout.n,
            **figure("kappa", self.holdout.kappa),
            **figure("pass_kappa", self.holdout.pass_kappa),
        }
        return {
            **self.grade.to_dict(),
            **self.agreement.to_dict(),
            **figure("quotes_found", self.quotes_found),
            **figure("escalated", self.escalated),
            "self_agreement": self.self_agreement,
            "looks": self.looks,
            "bias": {name: bias.to_dict() for name, bias in self.bias.items()},
            "holdout": holdout,
            "parity": self.parity and self.parity.to_dict(),
            "tuned_on": self.tuned,
            "out_of_fold": self.out_of_fold,
            "unsettled": self.raters.unsettled,
            "model_labelled": self.model_labelled,
            "changed_after_verdict": self.changed_after_verdict,
            "waivers": self.waivers,
        }


def assess(
    golden: GoldenSet,
    run: Run,
    criterion: Criterion,
    consensus: Mapping[str, Consensus],
    second: Run | None,
) -> CriterionResult:
    """Hold a run against the labels, and against what was tried on them before."""
    name, scale, bars = criterion.name, Scale.of(criterion), golden.bars
    tries, verdicts = Tries(golden, name), run.by_criterion[name]
    consensus, labels = tries.first_labels(consensus, verdicts)
    folded = out_of_fold(golden, run, criterion)
    table = _table(golden, run, criterion, consensus, labels, tries, folded)
    rows, agreement = counted(table), measure(table, scale)

    attempt = _attempt(golden, run, name, labels, folded, agreement)
    looks = tries.looks(attempt, set(rows.case))
    said = [verdicts[case] for case in rows.case if case in verdicts]
    quotes = proportion([each.quote_found for each in said if each.quote_found is not None])
    raters, like_a_rater = rater_agreement(table, scale), parity(table, scale, bars)
    reasons = [
        *_against_the_judge(golden, run, table, scale, quotes),
        *_against_the_labels(table, raters, bars),
    ]
    graded = grade(agreement, bars, looks=looks, reasons=reasons)
    if graded.outlook == "no":
        can_tune = worth_tuning(table, golden.by_id, run, criterion, bars)
        instead = like_a_rater.reason if like_a_rater else None
        graded = grade(
            agreement, bars, looks=looks, reasons=reasons, can_tune=can_tune, instead=instead
        )
    for levels in tries.reruns(attempt):
        earlier = measure(with_judge(table, levels), scale)
        if rank(earned := grade(earlier, bars).name) < rank(graded.name):
            worse = why.worse_before(grade=earned, kappa=earlier.kappa_on(bars.grade_on))
            graded = _lowered(graded, [worse], earned)

    escalated = [each.escalated_from is not None for each in said]
    return CriterionResult(
        criterion=criterion,
        bars=bars,
        consensus=consensus,
        agreement=agreement,
        holdout=measure(table[table.held_out], scale) if rows.held_out.any() else None,
        raters=raters,
        parity=like_a_rater,
        bias=free_tests(golden, criterion, table, run, second),
        looks=looks,
        grade=graded,
        shown=_shown(golden, table, scale, verdicts),
        quotes_found=quotes,
        escalated=proportion(escalated) if run.judge.escalates_to else None,
        self_agreement=run.self_agreement(name),
        out_of_fold=folded is not None,
        attempt=attempt,
        tries=tries,
    )


def conclude(
    result: CriterionResult, golden: GoldenSet, run: Run, probes: Run | None, *, must_probe: bool
) -> CriterionResult:
    """Add what probes show of this judge: those in hand, and those that the set records."""
    name, attempt, reasons = result.criterion.name, result.attempt, []
    tests: dict[str, list[BiasTest]] = {bias: [] for bias in CONTRASTS}
    if probes and name in probes.judge.criteria:
        tests = probe_tests(golden, result.criterion, result.consensus, probes)
        attempt = with_findings(attempt, golden, tests)
        scored, outputs = least_scored(probes, name)
        if scored < MIN_PROBES_SCORED * outputs:
            reasons.append(why.probes_unscored(scored=scored, outputs=outputs))
        reasons += [] if _several_models(run) else _several_models(run, probes)
    elif must_probe and result.grade.name == "gate":
        reasons.append(why.not_probed())

    for bias, title, effect in result.tries.findings(run.judge, run.models):
        earlier = BiasTest(title, "probe", golden.bars.max_bias, effect, detail=_EARLIER)
        is_worse = earlier.exceeds_margin and not any(x.exceeds_margin for x in tests[bias])
        if is_worse or not (attempt.findings or any(x.title == title for x in tests[bias])):
            tests[bias].append(earlier)
    reasons += _proven(result, tests, is_fitted="fit" in run.judge.criteria[name].parts)

    why_not = "the probes were not run" if run.judge.can_be_probed else "it cannot be called"
    untested = BiasTest("Rewordings", "probe", golden.bars.max_bias, reason=why_not)
    biases = {
        bias: Bias(bias, [*each.tests, *tests.get(bias, ())] or [untested])
        for bias, each in result.bias.items()
    }
    result = replace(result, bias=biases, attempt=attempt)
    warnings = [*result.grade.warnings, *_warnings(result, run)]
    return replace(result, grade=replace(_lowered(result.grade, reasons), warnings=warnings))


def _proven(
    result: CriterionResult, tests: Mapping[str, Sequence[BiasTest]], *, is_fitted: bool
) -> Iterator[Reason]:
    # Once any judge has shown a bias here, the estimate alone must be within the margin. Else a
    # few edits of that judge would find a lucky one.
    suspected = result.tries.proven_in_any()
    for bias, each in tests.items():
        over = (x for x in each if x.exceeds_margin or (bias in suspected and x.size > x.margin))
        test = next(over, None)
        if test and test.effect and not is_waived(result.bars, bias, result.criterion.name):
            yield why.proven_bias(bias=bias, test=test.title, effect=test.effect, fitted=is_fitted)


def _table(
    golden: GoldenSet,
    run: Run,
    criterion: Criterion,
    consensus: Mapping[str, Consensus],
    labels: Mapping[str, SeenLabel],
    tries: Tries,
    folded: Mapping[str, str | None] | None,
) -> Frame:
    """The table, with the labels and the cases that were taken away after a verdict."""
    fingerprint = run.judge.criteria[criterion.name].fingerprint
    levels, deleted = dict(folded or {}), dict[str, tuple[str, str]]()
    first = {case: label.level for case, label in labels.items() if case not in consensus}
    drawn = golden.origin.stratum_of
    for case, (label, verdict) in tries.deleted(fingerprint, consensus).items():
        if case not in golden.by_id:
            # Tidying a set costs nothing, but a draw must account for each of its cases.
            deleted |= {case: (label, verdict)} if label != verdict or case in drawn else {}
        elif label != verdict:  # Editing a case does not undo the mistake on it.
            first[case], levels[case] = label, verdict
    return set_table(
        golden,
        run,
        criterion,
        consensus,
        levels=levels,
        tuned=None if folded is None else golden.by_id.keys() - folded.keys(),
        first_labels=first,
        deleted=deleted,
    )


def _attempt(
    golden: GoldenSet,
    run: Run,
    name: str,
    labels: Mapping[str, SeenLabel],
    folded: Mapping[str, str | None] | None,
    agreement: Agreement,
) -> Try:
    levels = {case: each.score for case, each in run.by_criterion[name].items()} | {
        **(folded or {})
    }
    seen: dict[str, object] = {
        "labels": labels,
        "verdicts": {
            case: SeenVerdict(label.texts, level)
            for case, label in labels.items()
            if (level := levels.get(case))
        },
    }
    if not run.sampled_from:
        seen |= {"set_version": golden.settings.version, "scored": agreement.scored}
        seen |= {"kappa": agreement.kappa, "pass_kappa": agreement.pass_kappa}
    return new_try(run, name).model_copy(update=seen)


def _against_the_judge(
    golden: GoldenSet, run: Run, table: Frame, scale: Scale, quotes: Estimate | None
) -> Iterator[Reason]:
    bars = golden.bars
    if quotes and quotes.value < bars.min_quotes_found:
        yield why.invented_quotes(found=quotes, bar=bars.min_quotes_found)
    yield from _several_models(run)
    # Spot-checked cases are the latest outputs, and older cases must not outvote them. A check
    # may have joined the set for its bad luck, so only a whole interval past a bar counts. Cases
    # that were added after it count too, which lets fresh labels clear a sound judge.
    for check in every_check(golden):
        since = table.case.str.startswith(f"{check}/").cummax() & (table.status != "deleted")
        if not since.any():
            continue
        found = measure(table[since].assign(stratum=None), scale)
        agreement, let_through = found.agreement_on(bars.grade_on), found.false_pass
        name, cases = check.partition("/")[2], found.scored
        if agreement and agreement.high < bars.min_agreement:
            yield why.worse_lately(check=name, cases=cases, share=agreement, lenient=False)
            return
        if let_through and let_through.low > bars.max_false_pass:
            yield why.worse_lately(check=name, cases=cases, share=let_through, lenient=True)
            return


def _against_the_labels(table: Frame, raters: RaterAgreement, bars: Bars) -> Iterator[Reason]:
    if raters.unclear and raters.disagreement:
        yield why.unclear_criterion(disagreement=raters.disagreement)
    if raters.unsettled:
        yield why.unsettled(cases=raters.unsettled)
    checked = int((table.votes[is_due(table)].map(len) >= bars.min_raters).sum())
    if bars.min_raters > 1 and checked < SECOND_RATER_CASES:
        yield why.few_raters(raters=bars.min_raters, cases=checked, bar=SECOND_RATER_CASES)


def _several_models(*runs: Run) -> list[Reason]:
    answered = {
        asked: sorted({model for run in runs for model in run.models.get(asked, ())})
        for asked in runs[0].models
    }
    return [why.several_models(asked=x, answered=each) for x, each in answered.items() if each[1:]]


def _lowered(found: Grade, reasons: Sequence[Reason], to: GradeName = "trends") -> Grade:
    """A grade with further reasons against it. A fault of the judge's is mended first."""
    if not reasons:
        return found
    blame = next((reason for reason in reasons if reason.fault == "judge"), None)
    return replace(
        found,
        name=min(found.name, to, key=rank),
        reasons=[*found.reasons, *reasons],
        outlook="no" if blame or found.outlook == "no" else "not_yet",
        remedy=found.remedy if found.outlook == "no" else blame or found.remedy or reasons[0],
    )


def _shown(
    golden: GoldenSet, table: Frame, scale: Scale, verdicts: Mapping[str, Verdict]
) -> list[JudgedCase]:
    columns = map(values, (table.case, table.human, table.judge, directions(table, scale)))
    return [
        JudgedCase(golden.visible[case], human, judge, direction, verdicts[case])
        for case, human, judge, direction in zip(*columns, strict=True)
        if human and case in verdicts and case in golden.visible
    ]


def _warnings(result: CriterionResult, run: Run) -> Iterator[str]:
    if result.tuned:
        yield f"Left out: {count(result.tuned, 'case')} that the judge was tuned on."
    if result.out_of_fold:
        yield "Each case that it was fitted on is scored by a fit that did not see its group."
    elif run.judge.criteria[result.criterion.name].fitted_on:
        yield Advised(
            "The judge has changed since it was fitted, or the set's ledger lacks that fit.",
            f"To count those cases, run {step('tune')} again.",
        )
    if result.escalated and not result.escalated.value:
        yield "No verdict was escalated, so these figures say nothing of the second judge."
    if changed := result.changed_after_verdict:
        yield Advised(
            f"{count(changed, 'label')} changed after a verdict was seen.",
            "A change in the judge's favour counts once a new rater confirms it, blind.",
        )
    for bias in result.bias.values():
        if bias.outcome == "suspected":
            yield f"Possible {bias.title.lower()} bias. {bias.main.sentence}"
    if result.waivers:
        yield f"The set's bars waive: {some(result.waivers)}."
