"""The four biases. These tests need no further calls; probes.py has those that do."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from judgekit.advice import step
from judgekit.calibration.probes import probe_tests
from judgekit.cases import Case, word_count
from judgekit.certificates.proven_biases import ProvenBiases
from judgekit.conversations.judged import judged_words
from judgekit.copies import clusters
from judgekit.display import count, percent, signed
from judgekit.errors import InputError
from judgekit.golden.golden_set import GoldenSet
from judgekit.judging.model_names import family
from judgekit.judging.runs import Run
from judgekit.measuring.bias_tests import Bias, BiasName, BiasTest, strongest
from judgekit.measuring.judged_cases import JudgedCase, ranks
from judgekit.modes import SIDES, Mode
from judgekit.rubric import Criterion
from judgekit.stats.bias import association, slope, slot_preference
from judgekit.stats.intervals import Estimate, wilson


def find_biases(
    golden: GoldenSet,
    criterion: Criterion,
    rows: Sequence[JudgedCase],
    run: Run,
    probes: Run | None,
    second: Run | None,
    proven: ProvenBiases,
) -> dict[BiasName, Bias]:
    tests = _FreeTests(golden, criterion, [row for row in rows if row.judge is not None], run)
    length = [tests.length()]
    reason, advice = "the probes were not run", f"{step('certify', probes=True)} runs them."
    if not run.judge.kind.can_be_called:
        reason, advice = "judgekit cannot call this judge", ""
    tone = [BiasTest("Rewordings", "probe", golden.bars.max_bias, reason=reason, detail=advice)]
    if probes:
        length += probe_tests(golden, criterion, run, probes, "length")
        tone = probe_tests(golden, criterion, run, probes, "tone")
    found: dict[BiasName, list[BiasTest]] = {
        "position": [tests.position()],
        "length": proven.added_to("length", length),
        "tone": proven.added_to("tone", tone),
        "self_preference": [tests.own_family(), *([tests.own_family(second)] if second else [])],
    }
    return {name: Bias(name, each) for name, each in found.items()}


def log_length(row: JudgedCase, pairwise: bool) -> float:
    """Doublings of length or, for a pair, by how many doublings B is longer than A."""
    first, second = (math.log2(max(_length(row.case, row.criterion, side), 1)) for side in SIDES)
    return second - first if pairwise else first


def _length(case: Case, criterion: Criterion, side: str) -> int:
    return word_count(judged_words(case.texts, criterion.judges, side))


def shared_family(golden: GoldenSet, judge_family: str) -> str | None:
    """A warning if the judge would grade its own family's work."""
    names = {name for case in golden.cases for name in (case.generator, case.generator_b) if name}
    if own := sorted(name for name in names if _family(golden, name) == judge_family):
        return (
            f"The judge is of the same family ({judge_family}) as {', '.join(own[:3])}, which "
            "wrote outputs in this set. Judges tend to favour their own family."
        )
    return None


def _family(golden: GoldenSet, generator: str | None) -> str | None:
    return generator and family(golden.settings.families.get(generator, generator))


@dataclass(frozen=True)
class _FreeTests:
    """The tests that use only the verdicts of the calibration itself."""

    golden: GoldenSet
    criterion: Criterion
    rows: Sequence[JudgedCase]
    run: Run

    @property
    def mode(self) -> Mode:
        return self.golden.rubric.mode

    def position(self) -> BiasTest:
        test = BiasTest("First slot against second", "probe", self.golden.bars.max_bias)
        # No label is needed, so every judged pair counts.
        verdicts = self.run.by_criterion[self.criterion.name].values()
        pairs = [verdict for verdict in verdicts if verdict.orders and verdict.score]
        if not pairs:
            return replace(test, reason="only pairs judged in both orders have a position")
        flips, stories = Counter[bool](), []
        for verdict in (pair for pair in pairs if pair.flipped):
            given, swapped = (answer.score or "" for answer in verdict.orders or ())
            toward_first = self.criterion.rank(swapped) - self.criterion.rank(given)
            flips[toward_first > 0] += 1
            if case := self.golden.visible.get(verdict.case):
                stories.append((toward_first, case.id, f"as given: {given}; swapped: {swapped}"))
        effect = slot_preference(flips[True], flips[False], len(pairs))
        detail = (
            f"{percent(wilson(flips.total(), len(pairs)))} of {count(len(pairs), 'pair')} flip "
            f"with the order: {flips[True]} toward the first slot, {flips[False]} the second."
        )
        examples = strongest(effect, stories)
        return replace(test, effect=effect, unit="of pairs", detail=detail, examples=examples)

    def length(self) -> BiasTest:
        lengths = [log_length(row, self.mode.compares) for row in self.rows]
        human, judge = ranks(self.rows)
        groups = clusters([row.case for row in self.rows])
        slopes = [self._scaled(slope(levels, lengths, groups=groups)) for levels in (judge, human)]

        def words(case: Case) -> str:
            lengths = (_length(case, self.criterion, side) for side in self.mode.judged)
            return " against ".join(map(str, lengths)) + " words"

        return replace(
            self._association("Length, at equal labels", self.rows, judge, lengths, words),
            unit="levels per doubling",
            detail=f"Plain slopes: the judge {signed(slopes[0])}, the labels {signed(slopes[1])}.",
        )

    def own_family(self, second: Run | None = None) -> BiasTest:
        """Own outputs against the others', by itself or relative to a second judge."""
        own = self.run.judge.family
        title = (
            f"Own family, against {second.judge.name}" if second else "Own family against others"
        )
        rows = [row for row in self.rows if row.case.generator or row.case.generator_b]
        baseline = [0] * len(rows)
        if second:
            if second.judge.family == own:
                raise InputError(f"The second judge must be of another family than {own}.")
            theirs = second.by_criterion.get(self.criterion.name, {})
            scores = {case: verdict.score for case, verdict in theirs.items() if verdict.score}
            rows = [row for row in rows if row.case.id in scores]
            baseline = [self.criterion.rank(scores[row.case.id]) for row in rows]

        def ownness(case: Case) -> int:
            first, other = (
                _family(self.golden, g) == own for g in (case.generator, case.generator_b)
            )
            return other - first if self.mode.compares else first

        def authors(case: Case) -> str:
            return "by " + " and ".join(filter(None, (case.generator, case.generator_b)))

        levels = [ours - other for ours, other in zip(ranks(rows)[1], baseline, strict=True)]
        test = self._association(title, rows, levels, [ownness(r.case) for r in rows], authors)
        if test.effect is None:
            reason = "the cases' generators do not include both the judge's family and another"
            return replace(test, reason=reason)
        return test

    def _association(
        self,
        title: str,
        rows: Sequence[JudgedCase],
        levels: Sequence[int],
        feature: Sequence[float],
        describe: Callable[[Case], str],
    ) -> BiasTest:
        groups = clusters([row.case for row in rows])
        effect = self._scaled(association(levels, ranks(rows)[0], feature, groups=groups))
        usual = fmean(feature or [0])
        pulls = [
            (row.gap * (value - usual), row.case.id, row)
            for row, value in zip(rows, feature, strict=True)
            if row.judge != row.human and row.case.id in self.golden.visible
        ]
        stories = (
            (pull, case, f"{describe(row.case)}; label: {row.human}; judge: {row.judge}")
            for pull, case, row in pulls
        )
        return BiasTest(
            title,
            "association",
            self.golden.bars.max_bias,
            effect,
            reason=None if effect else "it does not vary among cases with the same label",
            examples=strongest(effect, stories),
        )

    def _scaled(self, effect: Estimate | None) -> Estimate | None:
        return effect and Estimate(*(part * self.mode.step for part in effect))
