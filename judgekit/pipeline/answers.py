"""From a release's figures to an answer, and to the one step that would decide it.

Green is a claim, so its whole interval must clear the threshold. Red is the opposite claim, or a
clear fall. Everything in between is undecided.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import mode
from typing import Any

import numpy as np

from judgekit.certificates.certificate import Certificate
from judgekit.golden.draws import Draw
from judgekit.golden.golden_set import GoldenSet
from judgekit.judging.judge import Judge
from judgekit.measuring.table import learned_cases, unrelated_cases
from judgekit.pipeline import next_steps
from judgekit.pipeline.changes import draws_from_both
from judgekit.pipeline.releases import Evidence
from judgekit.pipeline.results import (
    Change,
    CheckedCriterion,
    Command,
    GateResult,
    Status,
    against_bar,
    finding,
    severity,
)
from judgekit.reasons import Reason
from judgekit.rubric import Rubric
from judgekit.stats.intervals import round_up

FIRST_DRAW = 60
# The most labels that one step adds.
MOST_LABELS = 400
# About how often a judge that may gate differs from people.
USUAL_ERROR = 0.1
# A spot check would seldom draw a kind of output that is rarer than this.
SPOT_CHECK_FINDS = 0.05


@dataclass(frozen=True)
class ReleaseQuestion:
    """What `gate` or `rate` is asked. `reading` holds the arguments with which files are read."""

    golden: GoldenSet
    judge: Judge
    rubric: Rubric
    certificate: Certificate
    reading: Mapping[str, Any]
    max_drop: float | None
    allow_missing: bool
    baseline: str | None
    thresholds: Mapping[str, float] = field(default_factory=dict)
    corrected: bool | None = None

    @property
    def command(self) -> Command:
        return "gate" if self.thresholds else "rate"


def answer(
    question: ReleaseQuestion, evidence: Evidence, rates: CheckedCriterion, old: GateResult | None
) -> CheckedCriterion:
    """The rates with a status and a reason: the worse of those by the threshold and the alarm."""
    threshold, change = question.thresholds.get(evidence.criterion), rates.change
    has_alarm, reason = question.max_drop is not None, None
    status: Status = "no_clear_fall" if change and has_alarm else "measured"
    if not change and has_alarm and question.baseline:
        status, reason = "undecided", next_steps.unusable_baseline(name=question.baseline)
    elif change and change.fallen:
        status = "red"
    elif change and change.may_have_fallen:
        status, reason = "undecided", _gap(question, evidence, rates, ["missing", "unscored"])

    if threshold is not None:
        held = _held_to(threshold, rates, question.corrected)
        if severity(held) <= severity(status):
            status, reason = held, None
        if held == status == "undecided":
            reason = _to_decide(question, evidence, rates, threshold)
    elif change and old and not reason and old.outputs_hash != evidence.release.outputs_hash:
        reason = _to_confirm(question, evidence, rates, change, old)
    asked = {"threshold": threshold, "max_drop": question.max_drop}
    return rates.model_copy(update=asked | {"status": status, "reason": reason})


def _held_to(threshold: float, rates: CheckedCriterion, corrected: bool | None) -> Status:
    """Unless it is asked for, the judge's own rate decides nothing that rests on its word."""
    has_verdicts = rates.rate.n > sum(rates.gaps.values())
    if rates.basis == "judge" and corrected is not False and has_verdicts:
        return "undecided"
    return against_bar(rates.estimate, threshold)


def _to_decide(
    question: ReleaseQuestion, evidence: Evidence, rates: CheckedCriterion, threshold: float
) -> Reason:
    """What most stands between the interval and the threshold: gaps, labels, or more outputs."""
    (value, low, high), outputs, release = rates.estimate, rates.rate.n, evidence.release
    is_labelled = rates.basis == "people"
    gaps = ["missing"] if is_labelled else ["missing", "unscored"]
    gaps += ["untested"] if rates.untested >= SPOT_CHECK_FINDS * outputs else []
    is_open = sum(rates.gaps[gap] for gap in gaps) / outputs
    if is_open and (low + is_open >= threshold or high - is_open < threshold):
        return _gap(question, evidence, rates, gaps)
    if threshold == 1:
        return next_steps.perfect_threshold()

    can_label = question.corrected is not False and not release.run.sampled_from
    draws = evidence.draws_from(release.outputs_hash)
    is_waiting = can_label and (draws or rates.rate.disputed)
    if is_waiting and (unfinished := _unfinished(evidence, draws or None)):
        return unfinished

    distance, variance = abs(value - threshold), max(x * (1 - x) for x in (value, threshold))
    needed = next_steps.cases_to_decide(variance, distance)
    distinct = outputs - len(release.groups) + len(set(release.groups.values()))
    worth = distinct if 2 * distinct < outputs else outputs
    # If the judge's own rate is clear, the doubt is about its errors, which only labels show.
    is_about_errors = not is_labelled and against_bar(rates.rate.raw, threshold) != "undecided"
    labels_would_help = (is_about_errors and worth >= FIRST_DRAW) or needed < worth
    drawn = _largest(draws)
    if can_label and labels_would_help and drawn < len(release.judged):
        wanted = next_steps.cases_to_decide(USUAL_ERROR, distance, noise=variance / outputs)
        size = min(max(wanted, FIRST_DRAW, 1.5 * drawn), drawn + MOST_LABELS)
        draw = _draw(question, evidence, size, draws[-1:])
        return next_steps.unlabelled_outputs(
            labels=rates.rate.labels if is_labelled else 0, draw=draw
        )

    def would_decide(size: int) -> bool:
        """Whether so many outputs like these would, with the labels that there are."""
        rate = evidence.carried_rate(np.arange(size) < rates.rate.raw.value * size, None)
        estimate = {None: rate.likely, True: rate.corrected, False: rate.raw}[question.corrected]
        return estimate is not None and against_bar(estimate, threshold) != "undecided"

    return next_steps.more_outputs(outputs, needed, release.run.sampled_from, worth, would_decide)


def _to_confirm(
    question: ReleaseQuestion,
    evidence: Evidence,
    rates: CheckedCriterion,
    change: Change,
    old: GateResult,
) -> Reason | None:
    """For a change that is not clear, or that people have not confirmed."""
    if change.corrected and change.finding != "unclear":
        return None
    if rates.missing:
        return _gap(question, evidence, rates, ["missing"])
    draws = next(draws_from_both(evidence, old.outputs_hash), [])
    if unfinished := _unfinished(evidence, draws):
        return unfinished
    release, outputs = evidence.release, rates.rate.n
    if (evidence.against and _largest(draws) >= outputs) or release.run.sampled_from:
        value, low, high = change.estimate
        needed = next_steps.cases_to_decide(outputs * ((high - low) / 4) ** 2, abs(value))
        return next_steps.more_outputs(outputs, needed, release.run.sampled_from)
    # Each drawn input takes two labels.
    size = min(change.more_labels or change.labels, MOST_LABELS) / 2 or FIRST_DRAW
    if paired := [draw for draw in draws[:1] if draw.against]:
        size += _largest(draws)
    against = old.file or old.release
    if against == release.file:  # The new outputs were written over the old.
        against = "OLD_FILE"
    draw = _draw(question, evidence, size, paired, against)
    if change.corrected:
        return next_steps.unlabelled_outputs(labels=change.labels, draw=draw)
    return next_steps.unconfirmed_change(judge_sees=finding(change.raw), draw=draw)


def _gap(
    question: ReleaseQuestion, evidence: Evidence, rates: CheckedCriterion, gaps: Sequence[str]
) -> Reason:
    """The step for the commonest of these kinds of output that have no verdict to go by."""
    commonest = max(gaps, key=rates.gaps.__getitem__)
    if commonest == "missing":
        return next_steps.missing_outputs(outputs=len(rates.missing_ids) or rates.missing)
    if commonest == "unscored":
        cause = evidence.verdicts[rates.unscored_ids[0]].cause
        return next_steps.unscored_outputs(outputs=rates.unscored, cause=cause)
    unlike = evidence.untested()
    return next_steps.unlike_outputs(
        outputs=rates.untested,
        respect=mode(unlike.values()),
        draw=_draw(question, evidence, FIRST_DRAW, []),
        is_judged=evidence.release.cases is None,
        checked=len(evidence.untested(failed_checks=True)) < len(unlike),
    )


def _unfinished(evidence: Evidence, draws: Sequence[Draw] | None) -> Reason | None:
    """What the cases of some draws, or of the whole set, need before their labels count."""
    golden = evidence.golden
    ids = golden.by_id.keys() - evidence.certified.labels.keys()
    if draws is not None:
        ids &= {case for draw in draws for case in draw.cases}
    settled, needs = golden.consensus()[evidence.criterion], Counter[str]()
    cases = [golden.by_id[case] for case in ids]
    for case in unrelated_cases(cases, learned_cases(golden, evidence.card)):
        found = settled.get(case.id)
        needs["label" if found is None else "certify" if found.level else "settle"] += 1
    for need in ("label", "settle", "certify"):
        if cases_left := needs[need]:
            set_path = golden.short_path
            return next_steps.unfinished_labels(cases=cases_left, needs=need, set_path=set_path)
    return None


def _largest(draws: Sequence[Draw]) -> int:
    return max((len(draw.cases) for draw in draws), default=0)


def _draw(
    question: ReleaseQuestion,
    evidence: Evidence,
    size: float,
    earlier: Sequence[Draw],
    against: str | None = None,
) -> dict[str, Any]:
    """The facts of a draw from this release, which enlarges the earlier one if there is one."""
    golden, judge, release = question.golden, question.judge, evidence.release
    options: dict[str, Any] = {"against": against}
    is_saved = (golden.path / "judges" / f"{judge.name}.toml").is_file()
    if is_saved and release.cases and not (release.run.sampled_from or against):
        options["by"] = judge.name
    for draw in earlier:
        options |= {"by": draw.by, "seed": min(draw.sizes, default=0)}
    options |= {name: question.reading[name] for name in ("columns", "encoding")}
    if not judge.can_be_probed:
        options |= {"by": None, "judge": judge.name, "scores": question.reading["scores"]}
    return {
        "set_path": golden.short_path,
        "judge": judge.name,
        "file": release.file,
        "size": min(round_up(size), len(release.rows)),
        "options": {name: value for name, value in options.items() if value},
    }
