"""Bias: whether something that should not matter moves the judge.

The tests here read the table and cost no call. They show an association, which wrong labels can
also cause. Only `probes` shows a cause, and only a cause lowers a grade.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from judgekit.certificates.reasons import BIAS_REMEDIES
from judgekit.display import count, percent, signed
from judgekit.errors import InputError
from judgekit.golden.golden_set import GoldenSet
from judgekit.judging.model_names import family
from judgekit.judging.runs import Run
from judgekit.measuring.agreement import figure
from judgekit.measuring.table import Frame, Scale, clusters_of, counted, ranks, values
from judgekit.rubric import Criterion
from judgekit.stats.bias import BiasFinding, association, finding, slot_preference
from judgekit.stats.intervals import Estimate, wilson

EXAMPLES = 3


@dataclass(frozen=True)
class BiasTest:
    """`effect` is in `unit`. Without one, `reason` says why there is none."""

    title: str
    method: Literal["association", "probe"]
    margin: float
    effect: Estimate | None = None
    unit: str = "levels"
    reason: str | None = None
    detail: str = ""
    # The cases that show it best, by id, each with what happened.
    examples: dict[str, str] = field(default_factory=dict)

    @property
    def finding(self) -> BiasFinding:
        return finding(self.effect, self.margin)

    @property
    def outcome(self) -> str:
        """The finding, in a reader's words."""
        if self.effect is None:
            return "not tested"
        found = "found" if self.method == "probe" else "suspected"
        return {"found": found, "none": "ruled out", "unknown": "unclear"}[self.finding]

    @property
    def size(self) -> float:
        return round(abs(self.effect.value), 9) if self.effect else 0

    @property
    def exceeds_margin(self) -> bool:
        return self.finding == "found" and self.size > self.margin

    @property
    def why_unknown(self) -> str | None:
        if self.finding != "unknown":
            return None
        return self.reason or "too few cases to tell it from zero, or to rule it out"

    @property
    def sentence(self) -> str:
        if self.effect is None:
            return f"{self.title}: not tested, as {self.why_unknown}."
        meaning = {
            "found": "proven" if self.method == "probe" else "suspected, not proven",
            "none": f"within the margin of {self.margin}",
            "unknown": self.why_unknown,
        }[self.finding]
        return f"{self.title}: {signed(self.effect)} {self.unit}; {meaning}."

    def to_dict(self) -> dict[str, Any]:
        effect, interval = figure("effect", self.effect).values()
        return {
            "test": self.title,
            "effect": effect,
            "ci": interval,
            "method": self.method,
            "finding": self.finding,
            "reason": self.why_unknown,
        }


@dataclass(frozen=True)
class Bias:
    """The tests for one of position, length, tone, injection and self_preference."""

    name: str
    tests: list[BiasTest]

    @property
    def title(self) -> str:
        return self.name.replace("_", "-").capitalize()

    @property
    def main(self) -> BiasTest:
        """A probe outweighs an association, unless it cannot tell and the association can."""
        probes = [test for test in self.tests if test.method == "probe" and test.effect]
        ruled_out = probes and all(test.finding == "none" for test in probes)

        def weight(test: BiasTest) -> tuple[float, ...]:
            found, unknown = test.finding == "found", test.finding == "unknown"
            return bool(test.effect), found, test.method == "probe", unknown, test.size

        return max(probes if ruled_out else self.tests, key=weight)

    @property
    def finding(self) -> BiasFinding:
        return self.main.finding

    @property
    def outcome(self) -> str:
        return self.main.outcome

    @property
    def remedy(self) -> str:
        return BIAS_REMEDIES[self.name]

    def to_dict(self) -> dict[str, Any]:
        return self.main.to_dict() | {"tests": [test.to_dict() for test in self.tests]}


def free_tests(
    golden: GoldenSet, criterion: Criterion, table: Frame, run: Run, second: Run | None
) -> dict[str, Bias]:
    """Every bias, with the tests that need no further call."""
    rows = counted(table)
    own_family = [_own_family(golden, criterion, rows, run, None)]
    own_family += [_own_family(golden, criterion, rows, run, second)] if second else []
    tests = {
        "position": [_position(golden, criterion, run)],
        "length": [_length(golden, criterion, rows)],
        "tone": [],
        "injection": [],
        "self_preference": own_family,
    }
    return {name: Bias(name, each) for name, each in tests.items()}


def shared_family(golden: GoldenSet, judge_family: str) -> str | None:
    """A warning if the judge would grade its own family's work."""
    names = {name for case in golden.cases for name in (case.generator, case.generator_b) if name}
    if own := sorted(name for name in names if _family(golden, name) == judge_family):
        return (
            f"The judge is of the same family ({judge_family}) as {', '.join(own[:3])}, which "
            "wrote outputs in this set. Judges tend to favour their own family."
        )
    return None


def strongest(
    effect: Estimate | None, candidates: Iterable[tuple[float, str, str]]
) -> dict[str, str]:
    """The few cases that show the effect best. A candidate is (shift, case id, what happened)."""
    sign = -1 if effect and effect.value < 0 else 1
    ranked = sorted((c for c in candidates if sign * c[0] > 0), key=lambda c: -sign * c[0])
    return dict(list({case: happened for _, case, happened in ranked}.items())[:EXAMPLES])


def _position(golden: GoldenSet, criterion: Criterion, run: Run) -> BiasTest:
    test = BiasTest("When shown first", "probe", golden.bars.max_bias)
    # No label is needed, so every judged pair counts.
    pairs = [x for x in run.by_criterion[criterion.name].values() if x.orders and x.score]
    if not pairs:
        return replace(test, reason="only pairs judged in both orders have a position")
    flips, stories = Counter[bool](), []
    for verdict in (pair for pair in pairs if pair.flipped):
        given, swapped = (answer.score or "" for answer in verdict.orders or ())
        toward_first = criterion.rank(swapped) - criterion.rank(given)
        flips[toward_first > 0] += 1
        if verdict.case in golden.visible:
            stories.append((toward_first, verdict.case, f"as given: {given}; swapped: {swapped}"))
    effect = slot_preference(flips[True], flips[False], len(pairs))
    detail = (
        f"{percent(wilson(flips.total(), len(pairs)))} of {count(len(pairs), 'pair')} flip "
        f"with the order: {flips[True]} toward the first slot, {flips[False]} the second."
    )
    examples = strongest(effect, stories)
    return replace(test, effect=effect, unit="of pairs", detail=detail, examples=examples)


def _length(golden: GoldenSet, criterion: Criterion, rows: Frame) -> BiasTest:
    """By doublings of length or, for a pair, by how many doublings B is longer than A."""
    words = rows[["words", "words_b"] if "words_b" in rows else ["words"]].to_numpy(dtype=int)
    doublings = np.log2(words.clip(min=1))
    lengths = np.diff(doublings)[:, 0] if golden.rubric.mode.compares else doublings[:, 0]
    about = [f"{' against '.join(map(str, each))} words" for each in words.tolist()]
    levels = ranks(rows.judge, Scale.of(criterion))
    title = "Longer outputs with the same label"
    test = _association(golden, criterion, title, rows, levels, lengths, about)
    return replace(test, unit="levels for twice the words")


def _own_family(
    golden: GoldenSet, criterion: Criterion, rows: Frame, run: Run, second: Run | None
) -> BiasTest:
    """Own outputs against the others', by itself or relative to a second judge."""
    own, scale = run.judge.family, Scale.of(criterion)
    title = "Outputs from its own model family"
    sides = ["generator", "generator_b"] if golden.rubric.mode.compares else ["generator"]
    rows = rows[rows[sides].notna().any(axis=1)]
    levels = ranks(rows.judge, scale)
    if second:
        if second.judge.family == own:
            raise InputError(f"The second judge must be of another family than {own}.")
        said = second.by_criterion.get(criterion.name, {})
        scores = rows.case.map({case: each.score for case, each in said.items()})
        theirs = ranks(scores.astype(rows.judge.dtype), scale)
        rows, levels = rows[theirs >= 0], (levels - theirs)[theirs >= 0]
        title += f", beside {second.judge.name}"
    authors = list(zip(*(values(rows[side]) for side in sides), strict=True))
    is_own = [[_family(golden, name) == own for name in each] for each in authors]
    ownness = [each[1] - each[0] if each[1:] else int(each[0]) for each in is_own]
    about = ["by " + " and ".join(filter(None, each)) for each in authors]
    test = _association(golden, criterion, title, rows, levels, ownness, about)
    reason = "the cases' generators do not include both the judge's family and another"
    return test if test.effect else replace(test, reason=reason)


def _association(
    golden: GoldenSet,
    criterion: Criterion,
    title: str,
    rows: Frame,
    levels: ArrayLike,
    feature: ArrayLike,
    about: Sequence[str],
) -> BiasTest:
    """How `levels` move with a feature among cases with the same label. `about` describes each."""
    judge, human = (ranks(rows[name], Scale.of(criterion)) for name in ("judge", "human"))
    effect = association(levels, human, feature, groups=clusters_of(rows))
    effect = effect and Estimate(*(part * golden.rubric.mode.effect_per_level for part in effect))
    amounts = np.asarray(feature, dtype=float)
    pulls = (judge - human) * (amounts - amounts.mean()) if effect else 0
    shown = rows.assign(pull=pulls, about=about)[~rows.held_out & (judge != human)]
    stories = (
        (pull, case, f"{words}; label: {label}; judge: {level}")
        for pull, case, words, label, level in shown[
            ["pull", "case", "about", "human", "judge"]
        ].itertuples(index=False)
    )
    return BiasTest(
        title,
        "association",
        golden.bars.max_bias,
        effect,
        reason=None if effect else "it does not vary among cases with the same label",
        examples=strongest(effect, stories),
    )


def _family(golden: GoldenSet, generator: str | None) -> str | None:
    return generator and family(golden.settings.families.get(generator, generator))
