"""One release's outputs, counted; and the judge's change from one release to the next.

The books are closed first: every row of the file counts, and so does every input of the release
before. An empty or crashed output has not passed. One that is missing, unscored or unlike the
labelled ones could have gone either way, so it widens the interval in both directions.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from judgekit import copies
from judgekit.cases import Case
from judgekit.golden.draws import outputs_hash
from judgekit.judging.runs import Run, Verdict
from judgekit.measuring.pass_rates import PassRate, raw_rate
from judgekit.pipeline.corrections import Labels
from judgekit.pipeline.coverage import is_blank, is_empty, untested
from judgekit.pipeline.results import OVERALL, Basis, CheckedCriterion, GateResult, TagRate
from judgekit.stats.intervals import Estimate, effective_cases, fisher_higher, linked
from judgekit.stats.rates import continuity_corrected, product, rate_change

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
    def outputs_hash(self) -> str:
        return outputs_hash(verdict.texts for verdict in self.judged.values())

    @cached_property
    def rows(self) -> Mapping[str, Case | Verdict]:
        return {case.id: case for case in self.cases} if self.cases else self.judged

    @cached_property
    def inputs(self) -> dict[str, str]:
        return copies.input_keys(self.rows)

    @cached_property
    def groups(self) -> dict[str, int]:
        """A number for each output that shares its group or its texts with another.

        Empty outputs are no copies: each is a failure of its own.
        """
        written = [each for each in self.judged.values() if not is_blank(each.output)]
        names = {case: each.cluster for case, each in self.judged.items() if each.group}
        names |= zip((each.case for each in written), copies.clusters(written) or (), strict=False)
        sizes = Counter(names.values())
        numbers = {name: n for n, name in enumerate(sizes) if sizes[name] > 1}
        return {case: numbers[name] for case, name in names.items() if name in numbers}

    def missing_since(self, earlier: GateResult, criterion: str) -> dict[str, str] | None:
        """By key, the ids of the earlier release's outputs that this one should have and lacks.

        It is None unless the two mostly answer the same inputs, as they do in a test suite.
        """
        before = earlier.criteria[criterion]
        if before.missing and not before.missing_ids:
            return None  # It fell short of the set's draw, which still says what should be there.
        has_inputs = bool(self.inputs and earlier.inputs)
        expected = {earlier.inputs[case] if has_inputs else case: case for case in before.passed}
        if has_inputs == bool(earlier.inputs):
            expected |= before.missing_ids
        present = set(self.inputs.values() if has_inputs else self.rows)
        is_whole = self.cases or not self.run.sampled_from
        if not (is_whole and copies.mostly_shared(set(expected), present)):
            return None
        lost = [(key, case) for key, case in expected.items() if key not in present]
        # An id may be made from the output itself, so without inputs only a shortfall tells.
        return dict(lost if has_inputs else lost[: max(len(expected) - len(present), 0)])


def shortfall(release: Release, labels: Labels) -> int:
    """How many outputs a release lacks, if the set's draw shows that it lost the bad ones.

    This is for a release that has no earlier run to be held against.
    """
    certified, cases = labels.certified, labels.golden.by_id
    draws = [draw for draw in labels.golden.origin.draws if draw.outputs > len(release.rows)]
    asked = {copies.opening(row) for row in release.rows.values()} if draws else set()
    for draw in draws:
        kept, lost = list[bool](), list[bool]()
        for case in certified.labels.keys() & draw.cases & cases.keys():
            failed = certified.labels[case] not in certified.passing
            (kept if copies.opening(cases[case]) in asked else lost).append(failed)
        is_same_suite = 4 * len(kept) > len(lost) > 0
        if is_same_suite and fisher_higher(sum(lost), len(lost), sum(kept), len(kept)) < 0.001:
            return draw.outputs - len(release.rows)
    return 0


def untested_in(release: Release, labels: Labels, *, failed_checks: bool = False) -> dict[str, str]:
    """By id, how an output differs from all on which people have tested the judge."""
    if labels.are_drawn_from(release.outputs_hash):
        return {}
    subject = labels.golden, labels.certificate, labels.criterion
    return untested(*subject, release.run, failed_checks=failed_checks)


def measure(
    release: Release,
    labels: Labels,
    missing: Mapping[str, str] | None,
    corrected: bool | None = None,
) -> CheckedCriterion:
    """A release's rates on one criterion. `corrected` chooses the correction or the judge's own.

    `missing` is None if no earlier release says what should be there.
    """
    criterion = labels.golden.rubric[labels.criterion]
    by_id = release.run.by_criterion[criterion.name]
    # A sample stands for its share of the missing outputs.
    lacking = shortfall(release, labels) if missing is None else len(missing)
    absent = math.ceil(lacking * len(by_id) / len(release.rows))

    def mask(values: Any) -> Mask:
        return np.pad(np.fromiter(values, bool, len(by_id)), (0, absent))

    passing = criterion.passing
    said = mask(verdict.score in passing for verdict in by_id.values())
    empty = mask(is_empty(verdict, criterion) for verdict in by_id.values())
    unscored = mask(verdict.score is None for verdict in by_id.values()) & ~empty
    unlike = mask(map(untested_in(release, labels).__contains__, by_id)) & ~empty & ~unscored
    present, passed = mask(True for _ in by_id), said & ~empty
    books = _Books(_numbers([*by_id, *[None] * absent], release.groups) if release.groups else None)

    is_open = ~present | unscored | unlike
    raw = books.share(passed)
    own = Estimate(raw.value, books.share(passed & ~unlike).low, books.share(passed | is_open).high)
    if labels.are_drawn_from(release.outputs_hash):
        # People's sample stands for every row, whatever the judge made of it.
        rate = labels.own_rate(said[present], books.among(present), release.outputs_hash)
        rate = books.of_all(rate, present, ~present)
    elif (known := ~is_open & ~empty).any():
        rate = labels.carried_rate(passed[known], books.among(known))
        rate = books.of_all(rate, known, is_open, float(np.mean(passed & unlike)))
    else:
        rate = PassRate(n=0, raw=raw, note="No verdict here can be corrected.")
    rate = rate.model_copy(update={"n": len(passed), "raw": raw})

    basis: Basis = "people" if rate.is_confirmed else "correction" if corrected else "both"
    if rate.corrected is None or corrected is False:
        basis, estimate = "judge", own
    elif basis == "both":
        estimate = rate.model_copy(update={"raw": own}).likely or own
    else:
        estimate = rate.corrected
    tagged = defaultdict(list)
    for place, verdict in enumerate(by_id.values()):
        for tag in verdict.tags:
            tagged[tag].append(place)
    return CheckedCriterion(
        rate=rate,
        estimate=continuity_corrected(
            estimate, effective_cases(passed.astype(float), books.clusters)
        ),
        basis=basis,
        unscored=int(unscored.sum()),
        empty=int(empty.sum()),
        missing=absent,
        untested=int(unlike.sum()),
        by_tag={
            t: TagRate(n=len(rows), rate=books.share(passed, rows)) for t, rows in tagged.items()
        },
        fingerprint=labels.card.fingerprint,
        model_labelled=bool(labels.certified.model_labelled),
        passed=dict(zip(by_id, passed.tolist(), strict=False)),
        unscored_ids=[case for case, lacks in zip(by_id, unscored, strict=False) if lacks],
        missing_ids=dict(missing or {}),
    )


class _Books(NamedTuple):
    """Shares of a release's rows, which count for less where they share a cluster."""

    clusters: NDArray[np.intp] | None

    def among(self, rows: Any) -> NDArray[np.intp] | None:
        return None if self.clusters is None else self.clusters[rows]

    def share(self, hits: Mask, rows: Any = slice(None)) -> Estimate:
        return raw_rate(hits[rows], self.among(rows)).raw

    def of_all(self, rate: PassRate, rows: Mask, is_open: Mask, presumed: float = 0) -> PassRate:
        """From people's rate on some rows to that on all, of which the open ones may pass.

        `presumed` is the share that is open, and that the judge passes.
        """
        if rate.corrected is None or rows.all():
            return rate
        value, low, high = product(rate.corrected, self.share(rows))
        corrected = Estimate(value + presumed, low, high + is_open.mean()).clip(0, 1)
        return rate.model_copy(update={"corrected": corrected})


class JudgedChange(NamedTuple):
    """The judge's rate on the new outputs minus the old, in which an open output has not passed.

    `either_way` allows for any outcome of the open ones.
    """

    counted: Estimate
    either_way: Estimate


class Comparison:
    """Two releases' outputs on one criterion, lined up by their inputs or else by their ids."""

    def __init__(self, old: GateResult, new: GateResult, criterion: str) -> None:
        before, after = old.criteria[criterion], new.criteria[criterion]
        by_input = copies.mostly_shared(set(old.inputs.values()), set(new.inputs.values()))
        old_keys = {old.inputs[case] if by_input else case: case for case in before.passed}
        new_keys = [new.inputs[case] if by_input else case for case in after.passed]
        self.is_paired = copies.mostly_shared(set(old_keys), set(new_keys))
        lost = [key for key in after.missing_ids if key in old_keys][: after.missing]
        if new.sampled and self.is_paired:
            old_keys = {key: old_keys[key] for key in (*new_keys, *lost) if key in old_keys}

        old_ids, lost_ids = list(old_keys.values()), [old_keys[key] for key in lost]
        keys = [*old_keys, *new_keys, *lost]
        self._is_new = np.arange(len(keys)) >= len(old_ids)
        passed = [*map(before.passed.get, old_ids), *after.passed.values(), *[False] * len(lost)]
        self._passed = np.array(passed, dtype=bool)
        old_open, new_open = set(before.unscored_ids), set(after.unscored_ids)
        is_open = [case in old_open for case in old_ids] + [c in new_open for c in after.passed]
        self._is_open = np.array(is_open + [True] * len(lost), dtype=bool)
        self.newly_failed = [
            case
            for key, (case, passes) in zip(new_keys, after.passed.items(), strict=True)
            if self.is_paired and not passes and key in old_keys and before.passed[old_keys[key]]
        ]

        sides = (old, old_ids), (new, after.passed), (old, lost_ids)
        self._clusters = _numbers(keys, {})
        if old.groups or new.groups:
            groups = (
                (side is new, side.groups[case]) if case in side.groups else None
                for side, ids in sides
                for case in ids
            )
            self._clusters = linked(keys, list(groups))
        self._tagged = defaultdict(list)
        for place, tags in enumerate(side.tags.get(c, ()) for side, ids in sides for c in ids):
            for tag in tags:
                self._tagged[tag].append(place)

    def change(self, rows: Any = slice(None), confidence: float = 0.95) -> JudgedChange:
        is_new, is_open = self._is_new[rows], self._is_open[rows]
        found = rate_change(self._passed[rows], is_new, self._clusters[rows], confidence)
        low, high = found.low - is_open[~is_new].mean(), found.high + is_open[is_new].mean()
        return JudgedChange(found, Estimate(found.value, low, high).clip(-1, 1))

    def slices(self, criteria: int) -> dict[str, JudgedChange]:
        """The change overall and in each tag, widened for the number of these that are looked at.

        Each criterion gets its part of a 5% chance of a fluke, and its tags share half as much.
        """
        tags = {t: rows for t, rows in self._tagged.items() if len(set(self._is_new[rows])) == 2}
        found = {OVERALL: self.change(confidence=1 - 0.05 / criteria)}
        for tag, rows in tags.items():
            found[tag] = self.change(rows, 1 - 0.025 / criteria / len(tags))
        return found


def _numbers(keys: Sequence[str | None], groups: Mapping[Any, int]) -> NDArray[np.intp]:
    """The same number for rows with the same key or group. The key None stands alone."""
    first: dict[Any, int] = {}
    names = (groups.get(key, key) for key in keys)
    places = [n if name is None else first.setdefault(name, n) for n, name in enumerate(names)]
    return np.array(places, dtype=np.intp)
