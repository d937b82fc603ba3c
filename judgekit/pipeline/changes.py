"""Whether a release is better or worse than the one before: by the judge, and by people.

A judge can err differently on two releases, so people's change takes labels drawn from both.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from judgekit import copies
from judgekit.cases import texts_digest
from judgekit.golden.draws import Draw
from judgekit.pipeline.coverage import is_empty
from judgekit.pipeline.releases import Evidence
from judgekit.pipeline.results import (
    OVERALL,
    Change,
    CheckedCriterion,
    GateResult,
    against_bar,
    finding,
)
from judgekit.stats.intervals import Estimate, linked
from judgekit.stats.rates import ReleaseSample, corrected_difference, rate_change
from judgekit.stats.strata import Strata


@dataclass(slots=True)
class _Row:
    """An output of either release. An open one has no verdict, and could have gone either way.

    Answers to one input share their `key`. With their groups, they share a `cluster`.
    """

    case: str
    key: str
    is_new: bool
    passed: bool
    is_open: bool
    group: tuple[bool, int] | None
    tags: tuple[str, ...]
    cluster: int = 0


def change_between(
    old: GateResult, new: GateResult, evidence: Evidence, old_name: str, max_drop: float | None
) -> Change:
    """The change on one criterion, and whether it is a clear fall of over `max_drop`."""
    name = evidence.criterion
    rates, (rows, is_paired) = new.criteria[name], _lined_up(old, new, name)
    raw, estimate = _by_the_judge(rows)
    # Each criterion gets its part of a 5% chance of a fluke, and its tags share half as much.
    tagged, fluke = _by_tag(rows), 0.05 / len(new.criteria)
    counted, either_way = {}, {}
    counted[OVERALL], either_way[OVERALL] = _by_the_judge(rows, 1 - fluke)
    for tag, each in tagged.items():
        counted[tag], either_way[tag] = _by_the_judge(each, 1 - fluke / 2 / len(tagged))
    found = finding(estimate)
    # A liking for the new style looks like a rise, unless the judge was tested for it. So does
    # the loss of bad outputs that no row stands for.
    doubt = (rates.untested + (0 if rates.missing_ids else rates.missing)) / rates.rate.n
    is_earned = evidence.certified.grade == "gate" and estimate.low > doubt
    passed_before = {row.key for row in rows if row.passed and not row.is_new and is_paired}
    failed = (row for row in rows if row.is_new and row.case and not row.passed)
    change = Change(
        between=(old_name, new.release),
        old=old.criteria[name].model_copy(update={"change": None, "passed": {}}),
        paired=is_paired,
        raw=raw,
        estimate=estimate,
        finding="unclear" if found == "better" and not is_earned else found,
        moved={tag: each for tag, each in either_way.items() if finding(each) != "unclear"},
        newly_failed=[row.case for row in failed if row.key in passed_before],
    )
    if evidence.against:
        change = _by_people(change, replace(evidence, release=evidence.against), evidence, rates)
    if max_drop is None:
        return change
    if change.corrected and against_bar(change.corrected, -max_drop) != "undecided":
        counted[OVERALL] = either_way[OVERALL] = change.corrected
    fallen = [tag for tag, each in either_way.items() if each.high < -max_drop]
    may_have_fallen = any(each.high < -max_drop for each in counted.values())
    return change.model_copy(update={"fallen": fallen, "may_have_fallen": may_have_fallen})


def _lined_up(old: GateResult, new: GateResult, criterion: str) -> tuple[list[_Row], bool]:
    """The old outputs and then the new, keyed by input or else by id, and whether they pair."""
    by_input = copies.mostly_shared(old.inputs.values(), new.inputs.values())

    def rows_of(result: GateResult) -> dict[str, _Row]:
        checked, is_new = result.criteria[criterion], result is new
        unscored, rows = set(checked.unscored_ids), {}
        for case, passed in checked.passed.items():
            key = result.inputs[case] if by_input else case
            group = (is_new, result.groups[case]) if case in result.groups else None
            tags = result.tags.get(case, ())
            rows[key] = _Row(case, key, is_new, passed, case in unscored, group, tags)
        return rows

    before, after, checked = rows_of(old), rows_of(new), new.criteria[criterion]
    is_paired = copies.mostly_shared(before, after)
    # A missing output has no id, and the tags and the group of its input's earlier answer.
    for key in [key for key in checked.missing_ids if key in before][: checked.missing]:
        after[key] = replace(before[key], case="", is_new=True, passed=False, is_open=True)
    if new.sampled and is_paired:
        before = {key: row for key, row in before.items() if key in after}
    rows = [*before.values(), *after.values()]
    clusters = linked([row.key for row in rows], [row.group for row in rows])
    for row, cluster in zip(rows, clusters.tolist(), strict=True):
        row.cluster = cluster
    return rows, is_paired


def _by_tag(rows: Sequence[_Row]) -> dict[str, list[_Row]]:
    """The rows of each tag that both releases have."""
    tagged = defaultdict(list)
    for row in rows:
        for tag in row.tags:
            tagged[tag].append(row)
    return {tag: each for tag, each in tagged.items() if each[0].is_new != each[-1].is_new}


def _by_the_judge(rows: Sequence[_Row], confidence: float = 0.95) -> tuple[Estimate, Estimate]:
    """The change if no open output has passed, and the same with room for any outcome of those."""
    is_new = np.array([row.is_new for row in rows])
    is_open = np.array([row.is_open for row in rows])
    passed, clusters = np.array([row.passed for row in rows]), [row.cluster for row in rows]
    found = rate_change(passed, is_new, np.array(clusters), confidence)
    return found, _widened(found, is_open[~is_new].mean(), is_open[is_new].mean())


def draws_from_both(evidence: Evidence, old_hash: str) -> Iterator[Sequence[Draw]]:
    """A draw from each release: their paired one, and then the best labelled of each."""
    new_hash = evidence.release.outputs_hash
    old, new = evidence.draws_from(old_hash), evidence.draws_from(new_hash)
    paired = [each for each in old if each.against == new_hash]
    paired += [each for each in new if each.against == old_hash]
    if len(paired) == 2:
        yield paired
    if old and new:
        labelled = evidence.certified.labels.keys()
        yield [max(each, key=lambda draw: len(labelled & draw.cases)) for each in (old, new)]


def _by_people(change: Change, old: Evidence, new: Evidence, rates: CheckedCriterion) -> Change:
    """The change as people found it, if they labelled a draw from each release."""
    for draws in draws_from_both(new, old.release.outputs_hash):
        releases = list(map(_labelled, (old, new), _groups_across(old, new), draws))
        # The judge's verdicts on cases that it learned from would hide its errors.
        drawn = {case for draw in draws for case in draw.cases} & new.certified.labels.keys()
        if not drawn.isdisjoint(new.card.learned_from):
            releases = [each._replace(passed=np.zeros(np.size(each.passed))) for each in releases]
        if found := corrected_difference(*releases):
            break
    else:
        return change
    doubt = _share_without_label(old) + _share_without_label(new)
    corrected = _widened(found.corrected, doubt, doubt)
    # People saw only the outputs that are there.
    if absent := rates.missing / rates.rate.n:
        value = corrected.value - absent * rates.estimate.value / (1 - absent)
        corrected = _widened(corrected._replace(value=value), absent, absent)
    people = {
        "estimate": corrected,
        "finding": finding(corrected),
        "corrected": corrected,
        "labels_only": _widened(found.labels_only, doubt, doubt),
        "labels": found.labels,
        "more_labels": found.more_labels,
    }
    return change.model_copy(update=people)


def _groups_across(old: Evidence, new: Evidence) -> list[list[int]]:
    """A number for each output of two releases. Answers to one input share theirs."""
    before, after = copies.input_names(old.verdicts, new.verdicts)
    both = [*old.verdicts.values(), *new.verdicts.values()]
    codes = linked([*before, *after], [verdict.group for verdict in both], copies.originals(both))
    return [each.tolist() for each in np.split(codes, [len(before)])]


def _labelled(evidence: Evidence, groups: list[int], draw: Draw) -> ReleaseSample:
    """A release's verdicts, and the labels of a draw from it at the places of their outputs."""
    labels, passing = evidence.certified.labels, evidence.certified.passing
    cases, criterion = evidence.golden.by_id, evidence.golden.rubric[evidence.criterion]
    verdicts, places = list(evidence.verdicts.values()), defaultdict(list)
    for place, verdict in enumerate(verdicts):
        places[texts_digest(verdict.texts)].append(place)
    labelled, good, codes = [], [], []
    for code, stratum in enumerate(draw.strata):
        for case in stratum.cases:
            if case in labels and case in cases and (same := places[cases[case].digest]):
                labelled.append(place := same.pop())
                good.append(labels[case] in passing and not is_empty(verdicts[place], criterion))
                codes.append(code)
    sizes = np.array([stratum.outputs for stratum in draw.strata])
    passed = [verdict.score in passing for verdict in verdicts]
    return ReleaseSample(passed, labelled, good, groups, Strata(np.array(codes, np.intp), sizes))


def _share_without_label(evidence: Evidence) -> float:
    """How much of a release its skipped, disputed and deleted cases stand for."""
    counts = evidence.own_labels
    if counts is None or counts.missing is None:
        return 0
    missing = counts.missing.sum(axis=1)
    shares = missing / np.maximum(missing + counts.tables.sum(axis=(1, 2)), 1)
    return float(np.average(shares, weights=counts.sizes))


def _widened(change: Estimate, down: float, up: float) -> Estimate:
    return Estimate(change.value, change.low - down, change.high + up).clip(-1, 1)
