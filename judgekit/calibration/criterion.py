"""A run against the labels: each criterion's table, and the figures and grade that follow."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from judgekit.advice import step
from judgekit.calibration.biases import Bias, free_tests
from judgekit.calibration.folds import out_of_fold, worth_tuning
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
from judgekit.errors import InputError, JudgekitWarning
from judgekit.golden.golden_set import GoldenSet, stale_notice
from judgekit.golden.labels import Consensus
from judgekit.golden.settings import Bars
from judgekit.judging.runs import Run, Verdict
from judgekit.measuring.agreement import Agreement, figure
from judgekit.measuring.grading import Assessment, grade, rank
from judgekit.measuring.raters import RaterAgreement, parity, rater_agreement
from judgekit.measuring.table import (
    Frame,
    Scale,
    counted,
    directions,
    is_due,
    ranks,
    set_table,
    with_judge,
)
from judgekit.reasons import Reason
from judgekit.reasons import worth_tuning as advise_tuning
from judgekit.rubric import Criterion
from judgekit.stats.intervals import Estimate, proportion

SECOND_RATER_CASES = 20


class JudgedCase(NamedTuple):
    """A row of the table, with the texts that the table leaves out."""

    case: Case
    human: str
    judge: str | None
    direction: str
    verdict: Verdict


@dataclass(frozen=True, repr=False)
class CriterionResult(Assessment):
    """A judge on one criterion. The `table` includes the hold-out, which must not be shown."""

    criterion: Criterion
    bars: Bars
    consensus: Mapping[str, Consensus]
    holdout: Agreement | None
    raters: RaterAgreement
    bias: dict[str, Bias]
    # How many judges, versions and reruns were tried on these labels, this one included.
    looks: int
    # By case id. The cases leave out the hold-out.
    cases: Mapping[str, Case]
    verdicts: Mapping[str, Verdict]
    quotes_found: Estimate | None
    escalated: Estimate | None
    self_agreement: float | None
    # Whether the cases that it was fitted on count, each under a fit that did not see it.
    out_of_fold: bool
    # This calibration's try, and the set's earlier ones.
    this_try: Try
    tries: Tries

    @property
    def shown(self) -> Frame:
        """The table's labelled and judged rows outside the hold-out, with a `direction` and `gap`.

        The widest gaps come first, and lenient before harsh, as those are the costly mistakes.
        """
        table, scale = self.table, self.agreement.scale
        readable = table.case.isin(self.cases.keys() & self.verdicts.keys())
        rows = table[readable & table.human.notna()]
        gap = (ranks(rows.judge, scale) - ranks(rows.human, scale)) * rows.judge.notna()
        rows = rows.assign(direction=directions(rows, scale), gap=gap, width=gap.abs())
        return rows.sort_values(["width", "gap"], ascending=False).drop(columns="width")

    @property
    def disagreements(self) -> list[JudgedCase]:
        """The cases on which the judge and the label differ, the costliest first."""
        rows = self.shown.query("gap != 0")[["case", "human", "judge", "direction"]]
        return [
            JudgedCase(self.cases[case], human, judge, direction, self.verdicts[case])
            for case, human, judge, direction in rows.itertuples(index=False)
        ]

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
        return single + [x for x in self.bias if is_waived(self.bars, x, self.criterion.name)]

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
            there = "How often its evidence is really in the text."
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
            **super().to_dict(),
            **figure("quotes_found", self.quotes_found),
            **figure("escalated", self.escalated),
            "self_agreement": self.self_agreement,
            "looks": self.looks,
            "bias": {name: bias.to_dict() for name, bias in self.bias.items()},
            "holdout": holdout,
            "tuned_on": self.tuned,
            "out_of_fold": self.out_of_fold,
            "unsettled": self.raters.unsettled,
            "model_labelled": self.model_labelled,
            "changed_after_verdict": self.changed_after_verdict,
            "waivers": self.waivers,
        }


def require_labels(golden: GoldenSet) -> dict[str, dict[str, Consensus]]:
    """The set's consensus. A set without any is refused."""
    consensus = golden.consensus()
    if not any(consensus.values()):
        label = f"It has no labels yet. Label it: {step('label', golden.short_path)}."
        raise InputError(f"{golden.name} cannot be calibrated. {stale_notice(golden) or label}")
    return consensus


def assess(golden: GoldenSet, run: Run, second: Run | None) -> dict[str, CriterionResult]:
    """Each criterion's result, before any probes. `second` helps to test for self-preference."""
    consensus = require_labels(golden)
    if strangers := sorted({verdict.case for verdict in run.verdicts} - golden.by_id.keys()):
        message = f"Verdicts on cases that {golden.name} lacks are left out: {some(strangers)}."
        warnings.warn(message, JudgekitWarning, stacklevel=3)
    return {
        name: _assess_criterion(golden, run, criterion, consensus[name], second)
        for name, criterion in golden.rubric.only(run.judge.criteria).criteria.items()
    }


def _assess_criterion(
    golden: GoldenSet,
    run: Run,
    criterion: Criterion,
    consensus: Mapping[str, Consensus],
    second: Run | None,
) -> CriterionResult:
    name, scale, bars = criterion.name, Scale.of(criterion), golden.bars
    tries, verdicts = Tries(golden, name), run.by_criterion[name]

    # The table, which also holds what was relabelled or deleted after an earlier try.
    labels, changed = tries.first_labels(consensus, verdicts)
    folded = out_of_fold(golden, run, criterion)
    first = {case: labels[case].level for case in changed}
    table = _table(golden, run, criterion, consensus, first, tries, folded)
    rows, agreement = counted(table), Agreement(table, scale)

    this_try = _this_try(golden, run, name, labels, folded, agreement)
    looks = tries.looks(this_try, set(rows.case))

    # The grade, by the table's figures and by what the table cannot show.
    said = [verdicts[case] for case in rows.case if case in verdicts]
    quotes = proportion([each.quote_found for each in said if each.quote_found is not None])
    raters, like_a_rater = rater_agreement(table, scale), parity(table, scale, bars)
    reasons = [
        *_against_the_judge(golden, run, table, scale, quotes),
        *_against_the_labels(table, raters, bars),
    ]

    def better_step() -> Reason | None:
        if like_a_rater and like_a_rater.reason:
            return like_a_rater.reason
        is_worth_it = worth_tuning(table, golden.by_id, run, criterion, bars)
        return advise_tuning() if is_worth_it else None

    graded = grade(agreement, bars, looks=looks, reasons=reasons, instead=better_step)
    for levels in tries.reruns(this_try):
        earlier = Agreement(with_judge(table, levels), scale)
        if rank(earned := grade(earlier, bars).name) < rank(graded.name):
            worse = why.worse_before(grade=earned, kappa=earlier.kappa_on(bars.grade_on))
            graded = graded.lowered([worse], earned)

    escalated = [each.escalated_from is not None for each in said]
    result = CriterionResult(
        criterion=criterion,
        bars=bars,
        consensus=consensus,
        agreement=agreement,
        holdout=Agreement(table[table.held_out], scale) if rows.held_out.any() else None,
        raters=raters,
        parity=like_a_rater,
        bias=free_tests(golden, criterion, table, run, second),
        looks=looks,
        grade=graded,
        cases=golden.visible,
        verdicts=verdicts,
        quotes_found=quotes,
        escalated=proportion(escalated) if run.judge.escalates_to else None,
        self_agreement=run.self_agreement(name),
        out_of_fold=folded is not None,
        this_try=this_try,
        tries=tries,
    )
    cautions = [*graded.warnings, *_warnings(result, run)]
    return replace(result, grade=replace(graded, warnings=cautions))


def record_tries(results: Mapping[str, CriterionResult]) -> None:
    """Add the tries to the set's ledger, so that later grades allow for them."""
    for result in results.values():
        result.tries.add(result.this_try)


def _table(
    golden: GoldenSet,
    run: Run,
    criterion: Criterion,
    consensus: Mapping[str, Consensus],
    first_labels: Mapping[str, str],
    tries: Tries,
    folded: Mapping[str, str | None] | None,
) -> Frame:
    """The table, with the labels and the cases that were taken away after a verdict."""
    fingerprint = run.judge.criteria[criterion.name].fingerprint
    levels, deleted = dict(folded or {}), dict[str, tuple[str, str]]()
    first = dict(first_labels)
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


def _this_try(
    golden: GoldenSet,
    run: Run,
    name: str,
    labels: Mapping[str, SeenLabel],
    folded: Mapping[str, str | None] | None,
    agreement: Agreement,
) -> Try:
    """What this calibration adds to the set's tries."""
    levels = {case: each.score for case, each in run.by_criterion[name].items()}
    levels.update(folded or {})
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
    yield from several_models(run)
    # Spot-checked cases are the latest outputs, and older cases must not outvote them. A check
    # may have joined the set for its bad luck, so only a whole interval past a bar counts. Cases
    # that were added after it count too, which lets fresh labels clear a sound judge.
    for check in every_check(golden):
        since = table.case.str.startswith(f"{check}/").cummax() & (table.status != "deleted")
        if not since.any():
            continue
        found = Agreement(table[since].assign(stratum=None), scale)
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


def several_models(*runs: Run) -> list[Reason]:
    """A reason for each model name that more than one version answered to."""
    answered = {
        asked: sorted({model for run in runs for model in run.models.get(asked, ())})
        for asked in runs[0].models
    }
    return [why.several_models(asked=x, answered=each) for x, each in answered.items() if each[1:]]


def _warnings(result: CriterionResult, run: Run) -> Iterator[str]:
    if result.tuned:
        yield f"Left out: {count(result.tuned, 'case')} that the judge was tuned on."
    if result.out_of_fold:
        yield "Each case that it was fitted on is scored by a fit that did not see its group."
    elif run.judge.criteria[result.criterion.name].fitted_on:
        yield (
            "The judge has changed since it was fitted, or the set's ledger lacks that fit. To "
            "count those cases, tune it again."
        )
    if result.escalated and not result.escalated.value:
        yield "No verdict was escalated, so these figures say nothing of the second judge."
    if changed := result.changed_after_verdict:
        yield (
            f"{count(changed, 'label')} changed after a verdict was seen. A change in the judge's "
            "favour counts once a new rater confirms it, blind."
        )
    if result.waivers:
        yield f"The set's bars waive: {some(result.waivers)}."
