"""One criterion of a calibration: its figures, its biases and its grade."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from judgekit.advice import Advised, option, step
from judgekit.calibration import caps
from judgekit.calibration.biases import find_biases
from judgekit.calibration.folds import cross_validated
from judgekit.calibration.latest import worse_lately
from judgekit.calibration.probes import probed
from judgekit.calibration.relabelling import FirstLabels
from judgekit.calibration.retries import EarlierRuns
from judgekit.certificates.before_ledger import BeforeLedger
from judgekit.certificates.proven_biases import ProvenBiases, clearing_step
from judgekit.display import Table, count, number, percent, signed, some
from judgekit.golden.consensus import Consensus
from judgekit.golden.golden_set import GoldenSet, one_sided
from judgekit.golden.labels import CAUSES
from judgekit.judging.runs import Run, TaskCard
from judgekit.measuring.agreement import Agreement, figure
from judgekit.measuring.bias_tests import PROBED_BIASES, is_waived
from judgekit.measuring.grades import BE_STRICTER, IMPROVE, Grade, Reason, grade
from judgekit.measuring.judged_cases import JudgedCase, join, measure_rows, untuned
from judgekit.measuring.parity import Parity, set_parity
from judgekit.measuring.raters import rater_agreement
from judgekit.rubric import Criterion
from judgekit.stats.intervals import Estimate, proportion

SECOND_RATER_CASES = 20
MANY_VERSIONS = 5


class CriterionCalibration:
    """The figures rest on `counted`. Only `rows`, which leaves out the hold-out, may be shown."""

    def __init__(
        self,
        golden: GoldenSet,
        criterion: Criterion,
        consensus: Mapping[str, Consensus],
        run: Run,
        probes: Run | None,
        second: Run | None,
        versions: int,
        before: BeforeLedger,
    ) -> None:
        self.golden, self.criterion, self.run, self.versions = golden, criterion, run, versions
        self.card: TaskCard = run.judge.criteria[criterion.name]
        name = criterion.name
        self._labels = FirstLabels(golden, criterion, consensus, run.by_criterion[name], before)
        joined = join(golden, run, criterion, self._labels.consensus)
        self._runs = EarlierRuns(golden, run, name, joined, before)
        latest = probed(golden, name, probes) if probes else None
        self._proven = ProvenBiases(golden, name, self.card, before, latest)
        folded = cross_validated(golden, joined, self.card)
        self.out_of_fold = folded is not None
        self.counted = untuned(golden, joined, self.card) if folded is None else folded
        self.rows = [row for row in folded or joined if row.case.id in golden.visible]
        self.held_out = len(joined) - len(self.rows)
        self.tuned = len(joined) - len(self.counted)
        self.raters = rater_agreement(criterion, consensus)
        self._unsettled = [standing for standing in consensus.values() if standing.level is None]
        self.labelled = len(consensus)
        self.not_judged = self.labelled - self.raters.unsettled - len(joined)
        self.agreement = measure_rows(criterion, self.counted)
        self.bias = find_biases(golden, criterion, self.counted, run, probes, second, self._proven)
        self.grade: Grade = self._grade()

    def remember(self) -> None:
        """Add to the set's ledger what this calibration is the first to show."""
        for facts in (self._labels, self._runs, self._proven):
            facts.remember()

    @cached_property
    def holdout(self) -> Agreement | None:
        held = [row for row in self.counted if row.case.id not in self.golden.visible]
        return measure_rows(self.criterion, held) if held else None

    @property
    def _holdout_kappa(self) -> Estimate | None:
        return self.holdout.kappa_on(self.golden.bars.grade_on) if self.holdout else None

    @cached_property
    def parity(self) -> Parity | None:
        """Whether it is as good as a rater, by the labels as they were before any verdict."""
        blind = self._labels.old_consensus()
        return set_parity(self.golden, self.run, self.criterion, blind, self.counted)

    @property
    def disagreements(self) -> list[JudgedCase]:
        """The widest gaps first, and lenient before harsh."""
        rows = (row for row in self.rows if row.direction not in ("agrees", "unscored"))
        return sorted(rows, key=lambda row: (-abs(row.gap), -row.gap))

    @property
    def model_labelled(self) -> int:
        return sum(row.consensus.source == "model" for row in self.counted)

    @property
    def changed_after_verdict(self) -> int:
        """Labels that were changed or deleted, and that no other rater has confirmed."""
        return len(self._changed_cases)

    @cached_property
    def _changed_cases(self) -> list[str]:
        return [
            *(row.case.id for row in self.counted if row.consensus.former),
            *self._labels.deleted,
        ]

    @property
    def relabelling(self) -> str | None:
        if not (changed := self.changed_after_verdict):
            return None
        return Advised(
            f"{count(changed, 'label')} changed after a verdict was seen, which can flatter "
            "the judge.",
            "Until another rater confirms that blind, the old labels must meet the bars too.",
        )

    @cached_property
    def quotes_found(self) -> Estimate | None:
        return _quotes_found(self.counted)

    @property
    def escalated(self) -> Estimate | None:
        handed_over = [row.verdict.escalated_from is not None for row in self.counted]
        return proportion(handed_over) if self.run.judge.escalates_to else None

    @property
    def waivers(self) -> list[str]:
        single = ["min_raters"] if self.golden.bars.min_raters == 1 else []
        bars, name = self.golden.bars, self.criterion.name
        return single + [bias for bias in PROBED_BIASES if is_waived(bars, bias, name)]

    def causes(self) -> Counter[str]:
        """Why the judge and the labels differ, as recorded in the explorer."""
        diagnoses = self.golden.diagnoses(self.run.judge.name)
        # A corrected label ends its disagreement, and must still be counted.
        rows = (row for row in self.rows if row.judge != row.human or row.consensus.after_verdict)
        return Counter(
            CAUSES[found.cause] + (f": {found.failure}" if found.failure else "")
            for row in rows
            if (found := diagnoses.get((row.case.id, self.criterion.name)))
        )

    def figures(self) -> Table:
        table, more = self.agreement.figures(), []
        if self.raters.shared:
            basis = f"On {count(self.raters.shared, 'case')}, by exact levels and without weights."
            more.append(("Rater against rater", self.raters.summary, basis))
        if self.parity:
            more.append(("Judge against rater", signed(self.parity.gap), self.parity.sentence))
        if self.holdout:
            unseen = f"On the {count(self.holdout.scored, 'case')} that nobody tuned on."
            more.append(("Hold-out kappa", number(self._holdout_kappa), unseen))
        if self.quotes_found and not self.card.thresholds:
            more.append(
                ("Quotes found", percent(self.quotes_found), "Its evidence is really there.")
            )
        if self.escalated:
            more.append(("Escalated", percent(self.escalated), "Went to the second judge."))
        if (steady := self.run.self_agreement(self.criterion.name)) is not None:
            more.append(
                ("Self-agreement", f"{steady:.0%}", "Repeats that side with their majority.")
            )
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
            "self_agreement": self.run.self_agreement(self.criterion.name),
            "bias": {name: bias.to_dict() for name, bias in self.bias.items()},
            "holdout": holdout,
            "parity": self.parity and self.parity.to_dict(),
            "tuned_on": self.tuned,
            "out_of_fold": self.out_of_fold,
            "not_judged": self.not_judged,
            "unsettled": self.raters.unsettled,
            "model_labelled": self.model_labelled,
            "changed_after_verdict": self.changed_after_verdict,
            "waivers": self.waivers,
        }

    def _grade(self) -> Grade:
        """The figures' grade, unless it is owed to asking again or to changing labels."""
        bars, runs, grading = self.golden.bars, self._runs, self._bare_grade
        own = grading(self.counted, self.agreement).name
        limits = [caps.for_retrying(own, self.counted, runs, grading, bars, self.agreement.scale)]
        if own == "gate" and (changed := self._changed_cases):
            limits.append(caps.for_relabelling(changed, self._under_old_labels(), runs, grading))
        reasons = [*(cap.reason for cap in limits if cap), *self._reasons()]
        found = grade(self.agreement, bars, reasons, list(self._warnings()))
        name = min([found.name, *(cap.grade for cap in limits if cap)], key=caps.rank)
        return replace(found, name=name, reasons=list(map(self._with_hint, found.reasons)))

    def _bare_grade(self, rows: Sequence[JudgedCase], measured: Agreement | None = None) -> Grade:
        """The grade by nothing but these verdicts and labels."""
        measured = measured or measure_rows(self.criterion, rows)
        return grade(measured, self.golden.bars, list(self._quote_reasons(rows)))

    def _under_old_labels(self) -> list[JudgedCase]:
        """The counted rows with their first labels, and the rows whose labels were deleted."""
        golden, levels = self.golden, {row.case.id: row.judge for row in self.counted}
        rows = join(golden, self.run, self.criterion, self._labels.old_consensus())
        unspent = {row.case.id for row in untuned(golden, rows, self.card)}
        return [
            replace(row, judge=levels.get(row.case.id, row.judge))
            for row in rows
            if row.case.id in levels or row.case.id in unspent
        ]

    def _with_hint(self, reason: Reason) -> Reason:
        """Name `tune` where it can help. A fitted judge has had its cuts, but may lack a jury."""
        if reason.remedy not in (IMPROVE, BE_STRICTER):
            return reason
        if self.parity and self.parity.warning:
            return reason._replace(remedy=self.parity.warning)
        if self.run.judge.jury is not None and not self.tuned:
            hint = f"{step('tune')} can also weigh it with another judge: see {option('jury')}."
            return reason._replace(remedy=f"{reason.remedy} {hint}")
        hint = f"Run {step('tune')}, which fits the judge to your labels."
        return reason._replace(remedy=f"{hint} If that is not enough: {reason.remedy}")

    def _quote_reasons(self, rows: Sequence[JudgedCase]) -> Iterator[Reason]:
        found, bar = _quotes_found(rows), self.golden.bars.min_quotes_found
        if found and found.value < bar:
            yield Reason(
                f"Only {percent(found)} of its quotes are really in the text; the bar is "
                f"{bar:.0%}.",
                "Try a stronger model: this one invents or omits its evidence.",
            )

    def _reasons(self) -> Iterator[Reason]:
        bars, raters = self.golden.bars, self.raters
        for bias in self.bias.values():
            if bias.blocks_gate(bars, self.criterion.name):
                remedy = bias.remedy
                if self._proven.is_inherited(bias.name):
                    remedy = clearing_step(can_be_called=self.run.judge.kind.can_be_called)
                yield Reason(f"{bias.title} bias. {bias.main.sentence}", remedy)
        yield from self._quote_reasons(self.counted)
        if lately := worse_lately(self.golden, self.criterion, self.counted):
            yield lately
        if self.run.model_change:
            yield Reason(self.run.model_change, "Pin the model's version and calibrate again.")
        if raters.unclear:
            yield Reason(
                f"The raters disagree on {percent(raters.disagreement)} of cases, so the "
                "criterion is unclear.",
                "Rewrite the criterion and label again.",
            )
        if raters.unsettled:
            yield Reason(
                f"The raters' disagreement on {count(raters.unsettled, 'case')} is unsettled.",
                f"Settle them with {step('settle')}.",
            )
        standings = [*self._unsettled, *(row.consensus for row in self.counted)]
        checked = sum(len(standing.votes) >= bars.min_raters for standing in standings)
        if bars.min_raters > 1 and checked < SECOND_RATER_CASES:
            yield Reason(
                f"Cases with {bars.min_raters} raters: {checked}; the bar is {SECOND_RATER_CASES}. "
                "Without them, nothing shows that the criterion is clear.",
                f"Have a colleague label {count(SECOND_RATER_CASES - checked, 'case')}, blind.",
            )
        labelled = self.labelled - raters.unsettled
        if self.not_judged > (1 - bars.min_scored) * labelled:
            yield Reason(
                f"The judge did not see {self.not_judged:,} of the {labelled:,} labelled cases.",
                "Run it on the whole set.",
            )

    def _warnings(self) -> Iterator[str]:
        if self.tuned:
            yield f"Left out: {count(self.tuned, 'case')} that the judge was tuned on."
        if self.out_of_fold:
            yield "Each case that it was fitted on is scored by a fit that did not see its group."
        elif self.card.fitted_on:
            yield Advised(
                "The judge has changed since it was fitted, or the set's ledger lacks that fit.",
                f"Run {step('tune')} again.",
            )
        elif self.card.out_of_fold:
            yield Advised(
                "The thresholds no longer fit the tuning cases.", f"Run {step('tune')} again."
            )
        if self.escalated and not self.escalated.value:
            yield "No verdict was escalated, so these figures say nothing of the second judge."
        if self.parity and self.parity.warning:
            yield self.parity.warning
        if self.relabelling:
            yield self.relabelling
        if self.versions >= MANY_VERSIONS:
            remedy = "Set holdout in golden.toml and label new cases."
            if self.holdout:
                remedy = f"Trust the hold-out's kappa more: {number(self._holdout_kappa)}."
            tried = f"{self.versions} judges or versions were tried on these cases"
            yield Advised(f"{tried}, so the figure flatters.", remedy)
        for bias in self.bias.values():
            for test in bias.tests:
                if test.finding == "found" and test.method == "association":
                    yield f"Possible {bias.title.lower()} bias. {test.sentence}"
        if self.waivers:
            yield f"The set's bars waive: {some(self.waivers)}."
        warning = one_sided(self.criterion.name, (row.human for row in self.counted))
        # A draw is as one-sided as the outputs really are.
        if warning and not self.agreement.weighting:
            yield warning


def _quotes_found(rows: Sequence[JudgedCase]) -> Estimate | None:
    checked = (row.verdict.quote_found for row in rows if row.judge is not None)
    return proportion([found for found in checked if found is not None])
