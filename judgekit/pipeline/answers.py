"""From a release's figures to an answer, and to the one step that would decide it.

Green is a claim, so its whole interval must clear the threshold. Red is the opposite claim, or a
clear fall. Everything in between is undecided.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import mode
from typing import Any

import numpy as np

from judgekit.golden.draws import Draw
from judgekit.pipeline import next_steps
from judgekit.pipeline.corrections import LabelledChange, Labels
from judgekit.pipeline.releases import Comparison, JudgedChange, Release, untested_in
from judgekit.pipeline.results import (
    OVERALL,
    Change,
    CheckedCriterion,
    GateResult,
    Status,
    against_bar,
    finding,
)
from judgekit.reasons import Reason
from judgekit.stats.intervals import Estimate, round_up

FIRST_DRAW = 60
# The most labels that one step adds.
MOST_LABELS = 400
# About how often a judge that may gate differs from people.
USUAL_ERROR = 0.1
# A spot check would seldom draw a kind of output that is rarer than this.
SPOT_CHECK_FINDS = 0.05


@dataclass(frozen=True)
class Question:
    """What is asked about a release on one criterion.

    `against` is the old release if its outputs were given too. `reading` is how files were read.
    """

    labels: Labels
    release: Release
    against: Release | None
    reading: Mapping[str, Any]
    threshold: float | None
    corrected: bool | None
    max_drop: float | None
    baseline: str | None

    def answer(self, new: GateResult, old: GateResult | None, old_name: str) -> CheckedCriterion:
        """The criterion's rates in `new`, with their change since `old`, a status and a reason."""
        rates, change, reason = new.criteria[self.labels.criterion], None, None
        status: Status = "no_clear_fall" if old and self.max_drop is not None else "measured"
        if old:
            change, may_have_fallen = self._change(new, old, old_name)
            if change.fallen:
                status = "red"
            if may_have_fallen and not change.fallen:
                status, reason = "undecided", self._gap(rates, ("missing", "unscored"))
            elif self.threshold is None and old.outputs_hash != new.outputs_hash:
                reason = self._to_confirm(rates, change, old)
        elif self.baseline and self.max_drop is not None:
            status, reason = "undecided", next_steps.unusable_baseline(name=self.baseline)

        if self.threshold is not None and status != "red":
            held = self._held_to(rates, self.threshold)
            if held == "undecided":
                status, reason = held, self._to_decide(rates, self.threshold)
            elif held == "red" or status != "undecided":
                status, reason = held, None
        asked = {"threshold": self.threshold, "max_drop": self.max_drop}
        answered = {"status": status, "reason": reason, "change": change}
        return rates.model_copy(update=asked | answered)

    def _held_to(self, rates: CheckedCriterion, threshold: float) -> Status:
        """Unless it is asked for, the judge's own rate decides nothing that rests on its word."""
        verdicts = rates.rate.n - rates.empty - rates.missing - rates.unscored - rates.untested
        if rates.basis == "judge" and self.corrected is not False and verdicts:
            return "undecided"
        return against_bar(rates.estimate, threshold)

    def _change(self, new: GateResult, old: GateResult, old_name: str) -> tuple[Change, bool]:
        """The change, and whether it would be a fall if the open outputs had failed."""
        name = self.labels.criterion
        rates, comparison = new.criteria[name], Comparison(old, new, name)
        raw, estimate = comparison.change()
        found, slices = finding(estimate), comparison.slices(len(new.criteria))
        moved = {t: x.either_way for t, x in slices.items() if finding(x.either_way) != "unclear"}
        if labelled := self._labelled_change(rates):
            estimate, found = labelled.corrected, finding(labelled.corrected)
        elif found == "better":
            # A liking for the new style looks the same, unless the judge was tested for it.
            is_clear = estimate.low > rates.untested / rates.rate.n
            found = "better" if is_clear and self.labels.certified.grade == "gate" else "unclear"

        fallen, may_have_fallen = [], False
        if self.max_drop is not None:
            bar = -self.max_drop
            if labelled and against_bar(estimate, bar) != "undecided":
                slices[OVERALL] = JudgedChange(estimate, estimate)
            fallen = [tag for tag, each in slices.items() if each.either_way.high < bar]
            may_have_fallen = any(each.counted.high < bar for each in slices.values())
        change = Change(
            between=(old_name, new.release),
            old=old.criteria[name].model_copy(update={"change": None, "passed": {}}),
            paired=comparison.is_paired,
            raw=raw,
            estimate=estimate,
            finding=found,
            moved=moved,
            fallen=fallen,
            newly_failed=comparison.newly_failed,
            **(labelled._asdict() if labelled else {}),
        )
        return change, may_have_fallen

    def _labelled_change(self, rates: CheckedCriterion) -> LabelledChange | None:
        """People saw only outputs that are there, so the missing ones widen their interval."""
        if self.against is None:
            return None
        both = self.against, self.release
        verdicts = [each.run.by_criterion[self.labels.criterion] for each in both]
        found = self.labels.change(verdicts, [each.outputs_hash for each in both])
        if found is None or not rates.missing:
            return found
        (value, low, high), absent = found.corrected, rates.missing / rates.rate.n
        value -= absent * rates.estimate.value / (1 - absent)
        return found._replace(corrected=Estimate(value, low - absent, high + absent).clip(-1, 1))

    def _to_decide(self, rates: CheckedCriterion, threshold: float) -> Reason:
        """What most stands between the interval and the threshold."""
        (value, low, high), outputs = rates.estimate, rates.rate.n
        gaps = ["missing"] if rates.basis == "people" else ["missing", "unscored"]
        gaps += ["untested"] if rates.untested >= SPOT_CHECK_FINDS * outputs else []
        is_open = sum(getattr(rates, gap) for gap in gaps) / outputs
        if is_open and (low + is_open >= threshold or high - is_open < threshold):
            return self._gap(rates, gaps)
        if threshold == 1:
            return next_steps.perfect_threshold()

        gap = abs(value - threshold)
        variance = max(rate * (1 - rate) for rate in (value, threshold))
        needed = next_steps.cases_to_decide(variance, gap)
        is_labelled = rates.basis == "people"
        # If the judge's own rate is clear, the doubt is about its errors, which only labels show.
        is_about_errors = not is_labelled and against_bar(rates.rate.raw, threshold) != "undecided"
        sampled_from = self.release.run.sampled_from
        can_label = self.corrected is not False and not sampled_from
        draws = self.labels.draws_from(self.release.outputs_hash)
        is_waiting = can_label and (draws or rates.rate.disputed)
        if is_waiting and (unfinished := self.labels.unfinished(draws or None)):
            return unfinished
        drawn = max((len(draw.cases) for draw in draws), default=0)
        groups = self.release.groups
        distinct = outputs - len(groups) + len(set(groups.values()))
        worth = distinct if 2 * distinct < outputs else outputs
        would_help = (is_about_errors and worth >= FIRST_DRAW) or needed < worth
        if not (can_label and would_help and drawn < len(self.release.judged)):
            suffice = partial(self._would_decide, rates, threshold)
            return next_steps.more_outputs(outputs, needed, sampled_from, worth, suffice)
        wanted = next_steps.cases_to_decide(USUAL_ERROR, gap, noise=variance / outputs)
        labels = rates.rate.labels if is_labelled else 0
        size = min(max(wanted, FIRST_DRAW, 1.5 * drawn), drawn + MOST_LABELS)
        return next_steps.unlabelled_outputs(labels=labels, draw=self._draw(size, draws[-1:]))

    def _would_decide(self, rates: CheckedCriterion, threshold: float, size: int) -> bool:
        """Whether so many outputs like these would, with the labels that there are."""
        rate = self.labels.carried_rate(np.arange(size) < rates.rate.raw.value * size, None)
        estimate = {None: rate.likely, True: rate.corrected, False: rate.raw}[self.corrected]
        return estimate is not None and against_bar(estimate, threshold) != "undecided"

    def _to_confirm(
        self, rates: CheckedCriterion, change: Change, old: GateResult
    ) -> Reason | None:
        """For a change that is not clear, or that people have not confirmed."""
        if change.corrected and change.finding != "unclear":
            return None
        if rates.missing:
            return self._gap(rates, ["missing"])
        draws = self._draws_from_both(old)
        if unfinished := self.labels.unfinished(draws):
            return unfinished
        drawn, outputs = max((len(draw.cases) for draw in draws), default=0), rates.rate.n
        if (self.against and drawn >= outputs) or self.release.run.sampled_from:
            value, low, high = change.estimate
            needed = next_steps.cases_to_decide(outputs * ((high - low) / 4) ** 2, abs(value))
            return next_steps.more_outputs(outputs, needed, self.release.run.sampled_from)
        more = min(change.more_labels or change.labels, MOST_LABELS) / 2 or FIRST_DRAW
        paired = [draw for draw in draws[:1] if draw.against]
        against = old.file or old.release
        if against == self.release.file:  # The new outputs were written over the old.
            against = "OLD_FILE"
        draw = self._draw(drawn * bool(paired) + more, paired, against=against)
        if change.corrected:
            return next_steps.unlabelled_outputs(labels=change.labels, draw=draw)
        return next_steps.unconfirmed_change(judge_sees=finding(change.raw), draw=draw)

    def _gap(self, rates: CheckedCriterion, gaps: Sequence[str]) -> Reason:
        """The step for the commonest of these kinds of output that have no verdict to go by."""
        commonest = max(gaps, key=lambda gap: getattr(rates, gap))
        if commonest == "missing":
            return next_steps.missing_outputs(outputs=len(rates.missing_ids) or rates.missing)
        if commonest == "unscored":
            first = self.release.run.by_criterion[self.labels.criterion][rates.unscored_ids[0]]
            return next_steps.unscored_outputs(outputs=rates.unscored, cause=first.cause)
        unlike = untested_in(self.release, self.labels)
        return next_steps.unlike_outputs(
            outputs=rates.untested,
            respect=mode(unlike.values()),
            draw=self._draw(FIRST_DRAW, []),
            is_judged=self.release.cases is None,
            checked=len(untested_in(self.release, self.labels, failed_checks=True)) < len(unlike),
        )

    def _draws_from_both(self, old: GateResult) -> Sequence[Draw]:
        return next(self.labels.draws_from_both(old.outputs_hash, self.release.outputs_hash), [])

    def _draw(self, size: float, earlier: Sequence[Draw], **options: Any) -> dict[str, Any]:
        """The facts of a draw from this release, which enlarges the earlier one if there is one."""
        judge, release = self.labels.judge, self.release
        is_saved = (self.labels.golden.path / "judges" / f"{judge.name}.toml").is_file()
        if is_saved and release.cases and not (release.run.sampled_from or "against" in options):
            options["by"] = judge.name
        for draw in earlier:
            options |= {"by": draw.by, "seed": min(draw.sizes, default=0)}
        options |= {"columns": self.reading["columns"], "encoding": self.reading["encoding"]}
        if not judge.can_be_probed:
            options |= {"by": None, "judge": judge.name, "scores": self.reading["scores"]}
        return {
            "set_path": self.labels.golden.short_path,
            "judge": judge.name,
            "file": release.file,
            "size": min(round_up(size), len(release.rows)),
            "options": {name: value for name, value in options.items() if value},
        }
