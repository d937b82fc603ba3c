"""One release's pass rate: by the judge, and as people would find it by the certificate's labels.

The books are closed first: every row of the file counts, and so does every input of the release
before. An empty or crashed output has not passed. One that is missing, unscored or unlike the
labelled ones could have gone either way, so it widens the interval in both directions.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from judgekit import copies
from judgekit.cases import Case, texts_digest
from judgekit.certificates.certificate import Certificate, CriterionCertificate, unknown_weights
from judgekit.golden.draws import Draw, outputs_hash
from judgekit.golden.golden_set import GoldenSet
from judgekit.judging.runs import Run, TaskCard, Verdict
from judgekit.measuring.pass_rates import (
    LabelCounts,
    PassRate,
    corrected_rate,
    pass_table,
    raw_rate,
)
from judgekit.pipeline import coverage
from judgekit.pipeline.results import Basis, CheckedCriterion, GateResult, TagRate
from judgekit.stats.intervals import Estimate, effective_cases, fisher_higher
from judgekit.stats.rates import continuity_corrected, product

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Release:
    """A file's outputs with their verdicts. With a sample, `cases` still holds every output."""

    name: str
    file: str
    run: Run
    cases: Sequence[Case] | None = None

    @cached_property
    def judged(self) -> dict[str, Verdict]:
        """One verdict on each output, by id."""
        return {verdict.case: verdict for verdict in self.run.verdicts}

    @cached_property
    def rows(self) -> Mapping[str, Case | Verdict]:
        return {case.id: case for case in self.cases} if self.cases else self.judged

    @cached_property
    def outputs_hash(self) -> str:
        return outputs_hash(verdict.texts for verdict in self.judged.values())

    @cached_property
    def inputs(self) -> dict[str, str]:
        return copies.input_keys(self.rows)

    @cached_property
    def groups(self) -> dict[str, int]:
        """A number for each output that shares its group or its texts with another.

        Empty outputs are no copies: each is a failure of its own.
        """
        written = [each for each in self.judged.values() if not coverage.is_blank(each.output)]
        names = {case: each.cluster for case, each in self.judged.items() if each.group}
        names |= zip((each.case for each in written), copies.clusters(written) or (), strict=False)
        sizes = Counter(names.values())
        numbers = {name: n for n, name in enumerate(sizes) if sizes[name] > 1}
        return {case: numbers[name] for case, name in names.items() if name in numbers}


@dataclass(frozen=True)
class Evidence:
    """What is known of one release on one criterion: the judge's verdicts, and people's labels.

    `against` is the old release, if its outputs were given too.
    """

    golden: GoldenSet
    certificate: Certificate
    release: Release
    criterion: str
    against: Release | None = None

    @property
    def verdicts(self) -> dict[str, Verdict]:
        return self.release.run.by_criterion[self.criterion]

    @property
    def card(self) -> TaskCard:
        return self.release.run.judge.criteria[self.criterion]

    @property
    def certified(self) -> CriterionCertificate:
        return self.certificate.criteria[self.criterion]

    def draws_from(self, outputs_hash: str) -> list[Draw]:
        return [draw for draw in self.golden.draws if draw.outputs_hash == outputs_hash]

    @cached_property
    def own_labels(self) -> LabelCounts | None:
        """The labels on these very outputs, if some of every part of their draw have one."""
        strata = self.certified.strata or ()
        own = [each for each in strata if each.outputs_hash == self.release.outputs_hash]
        if own and all(np.any(each.counts) for each in own if each.outputs):
            return self._counts([(x.counts, x.missing) for x in own], [x.outputs for x in own])
        return None

    def untested(self, *, failed_checks: bool = False) -> dict[str, str]:
        """By id, how an output differs from all on which people have tested the judge."""
        if self.own_labels:
            return {}
        run, name = self.release.run, self.criterion
        return coverage.untested(self.golden, self.certificate, name, run, failed_checks)

    def carried_rate(self, passed: Mask, clusters: NDArray[np.intp] | None) -> PassRate:
        """For outputs on which the judge is taken to err as it did on the labelled ones."""
        certified = self.certified
        if certified.grade != "gate":
            note = "Below the gate grade, only labels on these very outputs can correct that."
        elif unknown_weights(self.golden, self.certificate):
            note = "No correction can be made, as the set's draw recorded no weights."
        else:
            strata = certified.strata or ()
            tables = [(x.counts, x.missing) for x in strata]
            sizes = [each.pooled_size for each in strata] or None
            labels = self._counts(tables or [(certified.confusion, certified.unlabelled)], sizes)
            return corrected_rate(passed, clusters, labels, among_them=False, sampled=False)
        return raw_rate(passed, clusters).model_copy(update={"note": note})

    def _counts(
        self, strata: Sequence[tuple[Any, Sequence[int]]], sizes: Sequence[int] | None
    ) -> LabelCounts:
        """Merge levels into fail and pass, in each stratum's table and its unlabelled cases."""
        passing = len(self.certified.passing)
        failing = len(self.certified.levels) - passing
        tables, missing = [], []
        for table, unlabelled in strata:
            *levels, unscored = unlabelled or [0]
            tables.append(pass_table(table, passing))
            missing.append([sum(levels[:failing]), sum(levels[failing:]), unscored])
        effect = self.certified.design_effect or 1
        return LabelCounts(np.array(tables), sizes, effect, np.array(missing))


def measure(
    evidence: Evidence, earlier: Sequence[GateResult] | None = None, corrected: bool | None = None
) -> CheckedCriterion:
    """A release's rates. `corrected` chooses the correction or the judge's own.

    `earlier` holds the results that say what should be there. With None, nothing is missing.
    """
    release, verdicts = evidence.release, evidence.verdicts
    lacking, missing_ids = (0, {}) if earlier is None else _missing(evidence, earlier)
    # A sample stands for its share of the missing outputs.
    absent = math.ceil(lacking * len(verdicts) / len(release.rows))
    criterion, unlike = evidence.golden.rubric[evidence.criterion], evidence.untested()

    def status_of(verdict: Verdict) -> str:
        if coverage.is_empty(verdict, criterion):
            return "empty"
        if verdict.score is None:
            return "unscored"
        return "untested" if verdict.case in unlike else "counted"

    # Each array has a row for every output, the missing ones last.
    statuses, passing = (
        [*map(status_of, verdicts.values()), *["missing"] * absent],
        criterion.passing,
    )
    status = np.array(statuses, dtype=object)
    said = np.array([verdict.score in passing for verdict in verdicts.values()] + [False] * absent)
    groups = np.array([release.groups.get(case, -1) for case in verdicts] + [-1] * absent)
    clusters = np.where(groups < 0, -1 - np.arange(len(groups)), groups)
    passed, untested = said & (status != "empty"), status == "untested"
    is_open = untested | (status == "missing") | (status == "unscored")

    def among(rows: Any = slice(None)) -> NDArray[np.intp] | None:
        return clusters[rows] if release.groups else None

    def share(hits: Mask, rows: Any = slice(None)) -> Estimate:
        return raw_rate(hits[rows], among(rows)).raw

    if labels := evidence.own_labels:
        # People's sample stands for every row of the file, whatever the judge made of it.
        known = status != "missing"
        rate = corrected_rate(said[known], among(known), labels, among_them=True, sampled=True)
        rate = _without_empty(rate, evidence, status[known] == "empty")
    elif (known := status == "counted").any():
        rate = evidence.carried_rate(passed[known], among(known))
    else:
        rate = PassRate(n=0, raw=share(passed), note="No verdict here can be corrected.")
    if (people := rate.corrected) and not known.all():
        # From their rate on the known rows to that on all, of which the open ones may pass.
        value, low, high = product(people, share(known))
        value, high = value + np.mean(passed & untested), high + np.mean(is_open & ~known)
        people = Estimate(value, low, high).clip(0, 1)
    rate = rate.model_copy(update={"n": len(passed), "raw": share(passed), "corrected": people})
    by_judge = Estimate(rate.raw.value, share(passed & ~untested).low, share(passed | is_open).high)
    basis, estimate = _estimate(rate, by_judge, corrected)

    tagged = defaultdict(list)
    for place, verdict in enumerate(verdicts.values()):
        for tag in verdict.tags:
            tagged[tag].append(place)
    return CheckedCriterion(
        rate=rate,
        estimate=continuity_corrected(estimate, effective_cases(passed.astype(float), among())),
        basis=basis,
        unscored=statuses.count("unscored"),
        empty=statuses.count("empty"),
        missing=absent,
        untested=statuses.count("untested"),
        by_tag={
            tag: TagRate(n=len(rows), rate=share(passed, rows)) for tag, rows in tagged.items()
        },
        fingerprint=evidence.card.fingerprint,
        model_labelled=bool(evidence.certified.model_labelled),
        passed=dict(zip(verdicts, passed.tolist(), strict=False)),
        unscored_ids=[x for x, each in zip(verdicts, statuses, strict=False) if each == "unscored"],
        missing_ids=missing_ids,
    )


def _without_empty(rate: PassRate, evidence: Evidence, empty: Mask) -> PassRate:
    """People's rate, less the empty outputs that they passed: a rater cannot see a crash."""
    digests = {texts_digest(each.texts) for each in compress(evidence.verdicts.values(), empty)}
    certified, cases = evidence.certified, evidence.golden.by_id
    passes = [
        level in certified.passing
        for case, level in certified.labels.items()
        if case in cases and cases[case].digest in digests
    ]
    if not (any(passes) and rate.labels_only):
        return rate
    # The judge gave a crashed output no verdict, so only the labels can tell.
    (value, low, high), share = rate.labels_only, float(empty.mean())
    left = Estimate(value - share * float(np.mean(passes)), low - share, high).clip(0, 1 - share)
    return rate.model_copy(update={"corrected": left, "labels_only": left})


def _estimate(rate: PassRate, by_judge: Estimate, corrected: bool | None) -> tuple[Basis, Estimate]:
    """Whose rate the answer goes by, and that rate."""
    if rate.corrected is None or corrected is False:
        return "judge", by_judge
    if rate.is_confirmed or corrected:
        return "people" if rate.is_confirmed else "correction", rate.corrected
    return "both", rate.model_copy(update={"raw": by_judge}).likely or by_judge


def _missing(evidence: Evidence, earlier: Sequence[GateResult]) -> tuple[int, dict[str, str]]:
    """How many outputs the release lacks and, by their inputs' keys, the ids that they had."""
    release = evidence.release
    is_whole = release.cases or not release.run.sampled_from
    for result in earlier if is_whole else ():
        before = result.criteria.get(evidence.criterion)
        # One that fell short of the set's draw cannot say what should be there, as the draw can.
        if before and (before.missing_ids or not before.missing):
            lost = _lost_since(result, before, release)
            if lost is not None:
                return len(lost), lost
    return _short_of_the_draw(evidence), {}


def _lost_since(
    result: GateResult, before: CheckedCriterion, release: Release
) -> dict[str, str] | None:
    """None unless the two releases mostly answer the same inputs, as in a test suite."""
    present = {*release.inputs.values(), *release.rows}
    if release.inputs and result.inputs:
        expected = {result.inputs[case]: case for case in before.passed} | before.missing_ids
        if copies.mostly_shared(expected, release.inputs.values()):
            return {key: case for key, case in expected.items() if key not in present}
        # The inputs may have been reworded, or the ids may only be row numbers.
        if not _lost_the_bad_ones([(x in present, ok) for x, ok in before.passed.items()]):
            return None
    expected = {case: case for case in before.passed} | (
        {} if result.inputs else before.missing_ids
    )
    if not copies.mostly_shared(expected, release.rows):
        return None
    # An id may be made from the output itself, so by ids only a shortfall tells.
    lost = [(key, case) for key, case in expected.items() if key not in present]
    return dict(lost[: max(len(expected) - len(release.rows), 0)])


def _short_of_the_draw(evidence: Evidence) -> int:
    """How many outputs a release lacks, if the set's draw shows that it lost the bad ones."""
    certified, cases, rows = evidence.certified, evidence.golden.by_id, evidence.release.rows
    draws = [draw for draw in evidence.golden.origin.draws if draw.outputs > len(rows)]
    asked = {copies.opening(row) for row in rows.values()} if draws else set()
    for draw in draws:
        labelled = [
            (copies.opening(cases[case]) in asked, certified.labels[case] in certified.passing)
            for case in certified.labels.keys() & draw.cases & cases.keys()
        ]
        if _lost_the_bad_ones(labelled):
            return draw.outputs - len(rows)
    return 0


def _lost_the_bad_ones(earlier: Sequence[tuple[bool, bool]]) -> bool:
    """From whether each earlier output is still there, and whether it passed."""
    kept = [not passed for is_there, passed in earlier if is_there]
    lost = [not passed for is_there, passed in earlier if not is_there]
    is_same_suite = 4 * len(kept) > len(lost) > 0
    return is_same_suite and fisher_higher(sum(lost), len(lost), sum(kept), len(kept)) < 0.001
