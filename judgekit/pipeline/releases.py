"""Two releases' verdicts, joined to the labels that were drawn from them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from shlex import quote
from typing import Any

import numpy as np

from judgekit import copies
from judgekit.advice import either, option, step
from judgekit.cases import texts_digest
from judgekit.certificates.certificate import CriterionCertificate
from judgekit.display import Block, Text, Tone, count
from judgekit.golden.draw_files import Draw, outputs_hash
from judgekit.golden.golden_set import GoldenSet
from judgekit.judging.runs import TaskCard
from judgekit.judging.verdicts import Verdict
from judgekit.measuring.agreement import figure
from judgekit.measuring.differences import Difference, points
from judgekit.measuring.judged_cases import learned_cases, unrelated_cases
from judgekit.pipeline.disputes import disputes
from judgekit.stats.differences import Release
from judgekit.stats.groups import linked
from judgekit.stats.intervals import Estimate
from judgekit.stats.slices import rate_changes
from judgekit.stats.strata import Strata

FIRST_DRAW = 60


@dataclass(frozen=True)
class DrawRequest:
    """How to draw from the two releases: the set, their files, and how those were read."""

    set_path: str
    old: str
    new: str
    reading: Mapping[str, Any]
    # The judge's name, if it runs in another tool and so has no scores for the drawn cases yet.
    outside_judge: str | None = None

    def advice(self, size: int, seed: int = 0) -> str:
        def typed(word: str) -> str:
            return either(terminal=quote(word), python=word)

        given = {name: value for name, value in {**self.reading, "seed": seed}.items() if value}
        if "columns" in given:
            given["columns"] = {field: typed(name) for field, name in given["columns"].items()}
        words = typed(self.new), typed(self.set_path)
        call = step("draw", *words, against=typed(self.old), size=size, **given)
        return either(terminal=call, python=f"{call} on {self.new}")


@dataclass(frozen=True)
class ReleaseChange:
    """The new release against the old on one criterion.

    `raw` is the judge's own difference. `waiting` counts the drawn cases that the certificate has
    no label for, by the step that each needs next. `draws` are those that the labels come from,
    the old release's first. With `is_fitted`, the judge learned from some of those labels.
    """

    difference: Difference
    raw: Estimate
    is_same: bool
    labels: int
    waiting: Counter[str]
    draws: Sequence[Draw]
    request: DrawRequest
    is_fitted: bool = False

    def to_dict(self) -> dict[str, Any]:
        counts = {"difference_labels": self.labels, "drawn_unlabelled": self.waiting.total()}
        return self.difference.to_dict() | figure("raw_difference", self.raw) | counts

    def blocks(self) -> Iterator[Block]:
        found, old, new = self.difference, self.difference.first, self.difference.second
        if self.is_same:
            yield Text(f"{new} and {old} hold the same outputs, so neither is better.")
            return
        if found.corrected is None:
            yield Text(
                f"It is not known whether {new} is better than {old}. By the judge alone, {new} "
                f"minus {old} is {points(self.raw)}. But a judge can err differently on two "
                "releases, as when it likes one's style, and only labels from both can show that.",
                "warning",
            )
        else:
            low, high = found.corrected[1:]
            tone: Tone = "good" if low > 0 else "bad" if high < 0 else "warning"
            yield Text(found.sentence, tone)
            alone = " alone, as the judge was fitted on some of them" * self.is_fitted
            yield Text(f"That rests on {count(self.labels, 'label')}{alone}.", "quiet")
        if next_step := self._next_step:
            yield Text(f"Next: {next_step}")

    @property
    def _next_step(self) -> str | None:
        path, again = self.request.set_path, f"run {step('certify')} and {step('rate')} again."
        if judge := self.request.outside_judge:
            scores = step("import_cases", judge=judge)
            again = f"make sure that both files' scores are imported ({scores}). Then {again}"
        then = f"label the new cases, and {again}"
        if cases := self.waiting["label"]:
            return f"Label {count(cases, 'drawn case')} with {step('label', path)}, and {again}"
        if cases := self.waiting["settle"]:
            return (
                f"The raters disagree on {count(cases, 'drawn case')}. Settle them with "
                f"{step('settle', path)}, and {again}"
            )
        if cases := self.waiting["certify"]:
            return f"To use the new labels of {count(cases, 'drawn case')}, {again}"
        if (corrected := self.difference.corrected) is None:
            return f"Run {self._paired_draw(FIRST_DRAW)}, {then}"
        is_exhausted = all(len(each.cases) >= each.outputs for each in self.draws)
        if corrected.low > 0 or corrected.high < 0 or is_exhausted:
            return None
        more = self.difference.more_labels
        # An estimate near zero may be chance itself, so more labels are still worth having.
        aim = "To decide" if more else "If you need a narrower interval all the same"
        if not all(each.against for each in self.draws):
            return f"{aim}, repeat both draws with a higher {option('size')}, {then}"
        return f"{aim}, run {self._paired_draw(((more or self.labels) + 1) // 2)}, {then}"

    def _paired_draw(self, more_inputs: int) -> str:
        is_paired = self.draws and self.draws[0].against == self.draws[1].outputs_hash
        seed, size = min(self.draws[0].sizes.items()) if is_paired else (0, 0)
        return self.request.advice(size + more_inputs, seed)


def release_change(
    golden: GoldenSet,
    name: str,
    certified: CriterionCertificate,
    card: TaskCard,
    names: tuple[str, str],
    verdicts: tuple[list[Verdict], list[Verdict]],
    request: DrawRequest,
) -> ReleaseChange:
    """Only drawn labels count, as their chances are known, and only those of the certificate."""
    old, new = (outputs_hash(verdict.texts for verdict in each) for each in verdicts)
    inputs = copies.input_names(*({verdict.case: verdict for verdict in each} for each in verdicts))
    both = [*verdicts[0], *verdicts[1]]
    codes = linked([*inputs[0], *inputs[1]], [v.group for v in both], copies.originals(both))
    groups = [each.tolist() for each in np.split(codes, [len(verdicts[0])])]
    unlabelled = [
        Release([verdict.score in certified.passing for verdict in each], [], [], own)
        for each, own in zip(verdicts, groups, strict=True)
    ]
    found = ReleaseChange(
        Difference.between(names, *unlabelled),
        _raw_difference(unlabelled, inputs),
        is_same=old == new,
        labels=0,
        waiting=Counter(),
        draws=(),
        request=request,
    )
    outcomes = disputes(golden, certified, name)
    outcomes |= {case: {level in certified.passing} for case, level in certified.labels.items()}
    for draws in _usable_draws(golden, certified, old, new):
        drawn = golden.by_id.keys() & {case for each in draws for case in each.cases}
        # Its verdicts on cases that it learned from would hide its errors, so they are not used.
        is_fitted = not (drawn & certified.labels.keys()).isdisjoint(card.learned_from)
        bounds = []
        # Every dispute goes against the new release, and then for it.
        for settle in ((max, min), (min, max)):
            sides = zip(unlabelled, verdicts, draws, settle, strict=True)
            releases = [_with_labels(golden, outcomes, *side) for side in sides]
            if is_fitted:
                releases = [r._replace(passed=np.zeros(np.size(r.passed))) for r in releases]
            bounds.append(replace(Difference.between(names, *releases), raw=found.difference.raw))
        found = replace(
            found,
            difference=Difference.spanning(*bounds),
            labels=sum(np.size(each.labelled) for each in releases),
            # A paired draw that still waits for its labels is worth naming beside other draws.
            waiting=found.waiting or _waiting(golden, name, card, drawn - certified.labels.keys()),
            draws=draws,
            is_fitted=is_fitted,
        )
        if found.difference.corrected:
            break
    return found


def _waiting(golden: GoldenSet, name: str, card: TaskCard, cases: set[str]) -> Counter[str]:
    standings, steps = golden.consensus()[name], Counter[str]()
    counted = unrelated_cases([golden.by_id[case] for case in cases], learned_cases(golden, card))
    for case in counted:
        standing = standings.get(case.id)
        steps["label" if standing is None else "certify" if standing.level else "settle"] += 1
    return steps


def _raw_difference(releases: Sequence[Release], inputs: Sequence[list[str]]) -> Estimate:
    passed = [
        {"all": dict(zip(names, np.asarray(each.passed).tolist(), strict=True))}
        for each, names in zip(releases, inputs, strict=True)
    ]
    before, after = (
        dict(zip(names, each.groups or (), strict=True))
        for each, names in zip(releases, inputs, strict=True)
    )
    return rate_changes(*passed, groups_before=before, groups_after=after)["all"].difference


def _usable_draws(
    golden: GoldenSet, certified: CriterionCertificate, old: str, new: str
) -> Iterator[Sequence[Draw]]:
    """A draw from each release: their paired one, and then the best labelled of each.

    A draw that a later one replaced is still a random sample of its own file.
    """
    own = [[each for each in golden.draws if each.outputs_hash == hashed] for hashed in (old, new)]
    paired = [each for each in own[0] if each.against == new]
    paired += [each for each in own[1] if each.against == old]
    if len(paired) == 2:
        yield paired
    if all(own):
        yield [
            max(draws, key=lambda draw: len(certified.labels.keys() & draw.cases)) for draws in own
        ]


def _with_labels(
    golden: GoldenSet,
    outcomes: Mapping[str, set[bool]],
    release: Release,
    verdicts: list[Verdict],
    draw: Draw,
    settle: Callable[[set[bool]], bool],
) -> Release:
    places = defaultdict(list)
    for place, verdict in enumerate(verdicts):
        places[texts_digest(verdict.texts)].append(place)
    labelled, good, codes = [], [], []
    for code, stratum in enumerate(draw.strata):
        for case in filter(outcomes.__contains__, stratum.cases):
            if same_texts := places.get(golden.by_id[case].digest):
                labelled.append(same_texts.pop())
                good.append(settle(outcomes[case]))
                codes.append(code)
    sizes = np.array([stratum.outputs for stratum in draw.strata])
    strata = Strata(np.array(codes, dtype=np.intp), sizes)
    return release._replace(labelled=labelled, good=good, strata=strata)
