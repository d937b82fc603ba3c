"""From two columns of levels to their `Agreement`, weighted where the cases were drawn."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from judgekit.golden.settings import GradeOn
from judgekit.measuring.agreement import Agreement, Basis, LabelledStratum, Scale, Weighting
from judgekit.stats.agreement import confusion, kappa_of_each, kappas
from judgekit.stats.comparison import kappa_difference
from judgekit.stats.groups import design_effect, effective_size, group_codes
from judgekit.stats.intervals import Estimate, mean_shift, proportion, share_of
from judgekit.stats.slices import SliceRate, slice_rates
from judgekit.stats.strata import Array, Figure, Strata, WeightedCases, share

Mask = NDArray[np.bool_]


class CaseStrata(NamedTuple):
    """A draw's strata, and each case's place among them: None for a case that was not drawn."""

    strata: Sequence[LabelledStratum]
    codes: Sequence[int | None]

    def among(self, wanted: ArrayLike) -> tuple[Mask, Strata]:
        """Which of the wanted cases were drawn, and the strata of those."""
        codes = np.array([-1 if code is None else code for code in self.codes], dtype=np.intp)
        kept = (codes >= 0) & np.asarray(wanted, dtype=bool)
        return kept, Strata(codes[kept], np.array([each.outputs for each in self.strata]))


@dataclass(frozen=True)
class _Ranks:
    """Levels as numbers. An unscored case has the number past the last level."""

    people: NDArray[np.intp]
    judge: NDArray[np.intp]
    clusters: NDArray[Any] | None

    def among(self, rows: Mask) -> Self:
        clusters = None if self.clusters is None else self.clusters[rows]
        return type(self)(self.people[rows], self.judge[rows], clusters)


def measure(
    scale: Scale,
    human: Sequence[str],
    judge: Sequence[str | None],
    *,
    groups: Sequence[str] | None = None,
    originals: Sequence[int] | None = None,
    tags: Sequence[Iterable[str]] = (),
    failures: Sequence[str | None] = (),
    basis: Basis | None = None,
    drawn: CaseStrata | None = None,
) -> Agreement:
    """Compare two columns of levels. None in the judge's column means unscored.

    `originals` is the same for copies of a text. With `drawn`, the figures rest on the drawn
    cases alone, and the others count only by tag and by failure type.
    """
    size, line = len(scale.levels), scale.line
    rank = {level: position for position, level in enumerate((*scale.levels, None))}
    every = _Ranks(
        np.array([rank[level] for level in human], dtype=np.intp),
        np.array([rank[level] for level in judge], dtype=np.intp),
        None if groups is None else np.array(groups, dtype=object),
    )
    scored, failed = every.judge < size, (every.people < line) & bool(scale.passing)
    counted, weights, weighting = np.ones(len(human), dtype=bool), None, None
    if drawn:
        counted, strata = drawn.among(True)
    kept = every.among(counted & scored)
    if drawn and len(kept.people):
        figures, false_pass_with = _weighted(scale, kept, strata.among(scored[counted]))
        weights = np.full(len(human), strata.weights.mean())
        weights[counted] = strata.weights
    else:
        figures, false_pass_with = _plain(scale, kept), lambda _: None
    if drawn:
        tables = strata.count(size + 1, every.people[counted], every.judge[counted])[:, :size]
        weighting = Weighting(
            [
                each.model_copy(update={"counts": table.tolist()})
                for each, table in zip(drawn.strata, tables, strict=True)
            ],
            not_drawn=int(np.sum(~counted)),
            scored_share=np.sum(strata.weights * scored[counted]) / (strata.weights.sum() or 1),
            false_pass_with=false_pass_with,
        )

    def by_slice(hits: Mask, rows: Mask, names: Sequence[Iterable[str]]) -> dict[str, SliceRate]:
        members = defaultdict(list)
        for position, row in enumerate(np.flatnonzero(rows).tolist() if names else ()):
            for name in names[row]:
                members[name].append(position)
        if not members:
            return {}
        rates = slice_rates(hits[rows], members, groups=every.among(rows).clusters)
        if weights is None:
            return rates
        return {
            name: _reweighted(rate, hits[rows][members[name]], weights[rows][members[name]])
            for name, rate in rates.items()
        }

    texts = np.arange(len(human)) if originals is None else np.array(originals, dtype=np.intp)
    let_through = every.judge >= line
    kinds = [[failure] if failure else [] for failure in failures]
    if not (scale.ordered or size == 2 or scale.compares):
        figures |= {"kappa_linear": None, "kappa_quadratic": None}
    if not scale.merges("pass"):  # Two levels are fail and pass already.
        for name in ("agreement", "kappa"):
            figures[f"pass_{name}"] = figures[name] if scale.passing else None
    found = Agreement(
        scale=scale,
        n=int(counted.sum()),
        scored=len(kept.people),
        confusion=confusion(kept.people, kept.judge, size).tolist(),
        failures=int(np.sum(counted & scored & failed)),
        distinct=len(np.unique(texts[counted & scored])),
        distinct_failures=len(np.unique(texts[counted & scored & failed])),
        disagreement_by_tag=by_slice(every.people != every.judge, scored, tags),
        missed_by_tag=by_slice(let_through, scored & failed, tags),
        missed_by_failure=by_slice(let_through, scored & failed, kinds),
        basis=basis or Basis(),
        weighting=weighting,
        **figures,
    )
    return found if scale.ordered else replace(found, direction=None)


def paired_gain(
    scale: Scale,
    grade_on: GradeOn,
    human: Sequence[str],
    first: Sequence[str | None],
    second: Sequence[str | None],
    *,
    groups: Sequence[str] | None = None,
    drawn: CaseStrata | None = None,
) -> Estimate | None:
    """The second judge's kappa minus the first's, on the cases that both scored."""
    rank, size = scale.ranks(grade_on)
    ranks = np.array([[rank.get(x or "", -1) for x in each] for each in (human, first, second)])
    scored: Mask = ranks.min(axis=0) >= 0
    kept, strata = drawn.among(scored) if drawn else (scored, None)
    if not kept.any():
        return None
    truth, old, new = ranks[:, kept]
    names = None if groups is None else list(compress(groups, kept))
    return kappa_difference(truth, old, new, size, groups=names, strata=strata)


def _plain(scale: Scale, ranks: _Ranks) -> dict[str, Any]:
    people, judge, groups = ranks.people, ranks.judge, ranks.clusters
    line = scale.line
    bad, good = ranks.among((people < line) & bool(scale.passing)), ranks.among(people >= line)
    plain, linear, quadratic = kappas(people, judge, len(scale.levels), groups=groups)
    effect = 1.0
    if groups is not None and len(people):
        errors = (judge >= line).astype(float) - (people >= line)
        effect = design_effect(errors, group_codes(groups, len(people)))
    figures = {
        "agreement": proportion(people == judge, groups=groups),
        "kappa": plain,
        "kappa_linear": linear,
        "kappa_quadratic": quadratic,
        "direction": mean_shift(judge - people, groups=groups),
        "false_pass": proportion(bad.judge >= line, groups=bad.clusters),
        "false_fail": proportion(good.judge < line, groups=good.clusters),
        "design_effect": effect,
    }
    if scale.merges("pass"):
        good_label, passed = people >= line, judge >= line
        figures["pass_agreement"] = proportion(good_label == passed, groups=groups)
        figures["pass_kappa"] = kappas(good_label, passed, 2, groups=groups).plain
    return figures


def _weighted(scale: Scale, ranks: _Ranks, strata: Strata) -> tuple[dict[str, Any], Any]:
    """The same figures, and a function for failures let through with more labels like these."""
    size, line = len(scale.levels), scale.line
    cases = WeightedCases(strata, size, ranks.people, ranks.judge, groups=ranks.clusters)
    people, judge = np.indices((size, size))
    formulas: dict[str, Figure] = {
        "agreement": share(people == judge),
        "kappa": kappa_of_each,
        "kappa_linear": partial(kappa_of_each, weights="linear"),
        "kappa_quadratic": partial(kappa_of_each, weights="quadratic"),
        "direction": share(judge - people),
    }
    figures: dict[str, Any] = {name: cases.estimate(each) for name, each in formulas.items()}

    # Merged first, so that a level which nobody uses adds no imagined failures.
    sides = WeightedCases(
        strata, 2, ranks.people >= line, ranks.judge >= line, groups=ranks.clusters
    )
    good, passed = np.indices((2, 2))
    false_pass = share(passed, among=(good == 0) & bool(scale.passing))
    figures["false_pass"] = sides.estimate(false_pass)
    figures["false_fail"] = sides.estimate(share(1 - passed, among=good))
    figures["design_effect"] = max(sides.effect(share(passed - good)), sides.effect(share(good)))
    if scale.merges("pass"):
        figures["pass_agreement"] = sides.estimate(share(good == passed))
        figures["pass_kappa"] = sides.estimate(kappa_of_each)

    def false_pass_with(times: float) -> Estimate | None:
        return sides.table.estimate(false_pass, sides.effect(false_pass) / times)

    return figures, false_pass_with


def _reweighted(counted: SliceRate, hits: Mask, weights: Array) -> SliceRate:
    """A slice's weighted rate, with an interval that is no narrower than its plain one."""
    value = float(np.average(hits, weights=weights))
    wide = share_of(value, effective_size(weights))
    low, high = min(wide.low, counted.rate.low), max(wide.high, counted.rate.high)
    return counted._replace(rate=Estimate(value, low, high))
