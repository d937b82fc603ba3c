"""What people would find: a release's rate and its change, by the certificate's labels."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from judgekit import copies
from judgekit.cases import texts_digest
from judgekit.certificates.certificate import Certificate, CriterionCertificate, unknown_weights
from judgekit.golden.draws import Draw
from judgekit.golden.golden_set import GoldenSet
from judgekit.judging.runs import JudgeCard, TaskCard, Verdict
from judgekit.measuring.pass_rates import (
    LabelCounts,
    PassRate,
    corrected_rate,
    pass_table,
    raw_rate,
)
from judgekit.measuring.table import learned_cases, unrelated_cases
from judgekit.pipeline import next_steps
from judgekit.reasons import Reason
from judgekit.stats.differences import Release, corrected_difference
from judgekit.stats.intervals import Estimate, linked
from judgekit.stats.strata import Strata


class LabelledChange(NamedTuple):
    """People's rate on the new release minus the old, and what more labels would decide it."""

    corrected: Estimate
    labels_only: Estimate
    labels: int
    more_labels: int | None


@dataclass(frozen=True)
class Labels:
    """The labels that a certificate holds for one criterion."""

    golden: GoldenSet
    certificate: Certificate
    criterion: str
    judge: JudgeCard

    @property
    def card(self) -> TaskCard:
        return self.judge.criteria[self.criterion]

    @property
    def certified(self) -> CriterionCertificate:
        return self.certificate.criteria[self.criterion]

    def are_drawn_from(self, outputs_hash: str) -> bool:
        """Whether they hold a sample of these outputs, with some of every part of it."""
        own = [each for each in self.certified.strata or () if each.outputs_hash == outputs_hash]
        return bool(own) and all(np.any(each.counts) for each in own if each.outputs)

    def own_rate(
        self, passed: NDArray[np.bool_], groups: NDArray[np.intp] | None, outputs_hash: str
    ) -> PassRate:
        """For outputs that the labels `are_drawn_from`. `passed` is what the judge said."""
        labels = self._counts(outputs_hash)
        return corrected_rate(passed, groups, labels, among_them=True, sampled=True)

    def carried_rate(self, passed: NDArray[np.bool_], groups: NDArray[np.intp] | None) -> PassRate:
        """For other outputs, on which the judge is taken to err as it did on the labelled ones."""
        if self.certified.grade != "gate":
            note = "Below the gate grade, only labels on these very outputs can correct that."
        elif unknown_weights(self.golden, self.certificate):
            note = "No correction can be made, as the set's draw recorded no weights."
        else:
            return corrected_rate(passed, groups, self._counts(), among_them=False, sampled=False)
        return raw_rate(passed, groups).model_copy(update={"note": note})

    def draws_from(self, outputs_hash: str) -> list[Draw]:
        return [draw for draw in self.golden.draws if draw.outputs_hash == outputs_hash]

    def unfinished(self, draws: Sequence[Draw] | None = None) -> Reason | None:
        """What the cases of some draws, or of the whole set, need before their labels count."""
        ids = self.golden.by_id.keys() - self.certified.labels.keys()
        if draws is not None:
            ids &= {case for draw in draws for case in draw.cases}
        cases = [self.golden.by_id[case] for case in ids]
        settled, needs = self.golden.consensus()[self.criterion], Counter[str]()
        for case in unrelated_cases(cases, learned_cases(self.golden, self.card)):
            found = settled.get(case.id)
            needs["label" if found is None else "certify" if found.level else "settle"] += 1
        for first in (each for each in ("label", "settle", "certify") if needs[each]):
            set_path = self.golden.short_path
            return next_steps.unfinished_labels(cases=needs[first], needs=first, set_path=set_path)
        return None

    def draws_from_both(self, old_hash: str, new_hash: str) -> Iterator[Sequence[Draw]]:
        """A draw from each release: their paired one, and then the best labelled of each."""
        old, new = self.draws_from(old_hash), self.draws_from(new_hash)
        paired = [each for each in old if each.against == new_hash]
        paired += [each for each in new if each.against == old_hash]
        if len(paired) == 2:
            yield paired
        if old and new:
            labelled = self.certified.labels.keys()
            yield [max(each, key=lambda draw: len(labelled & draw.cases)) for each in (old, new)]

    def change(
        self, verdicts: Sequence[dict[str, Verdict]], hashes: Sequence[str]
    ) -> LabelledChange | None:
        """From the old release's verdicts and the new one's. It takes labels drawn from both."""
        for draws in self.draws_from_both(*hashes):
            releases = list(map(self._labelled, verdicts, _groups_across(verdicts), draws))
            # The judge's verdicts on cases that it learned from would hide its errors.
            drawn = {case for draw in draws for case in draw.cases} & self.certified.labels.keys()
            if not drawn.isdisjoint(self.card.learned_from):
                releases = [r._replace(passed=np.zeros(np.size(r.passed))) for r in releases]
            if found := corrected_difference(*releases):
                doubt = sum(map(self._share_without_label, hashes))
                corrected, alone = (
                    Estimate(value, low - doubt, high + doubt).clip(-1, 1)
                    for value, low, high in (found.corrected, found.labels_only)
                )
                labels = sum(np.size(each.labelled) for each in releases)
                return LabelledChange(corrected, alone, labels, found.more_labels)
        return None

    def _counts(self, outputs_hash: str | None = None) -> LabelCounts:
        """Of the labels from one file's outputs, or of all."""
        certified, effect = self.certified, self.certified.design_effect or 1
        passing = len(certified.passing)
        if not certified.strata:
            table = pass_table(certified.confusion, passing)
            missing = self._by_verdict(certified.unlabelled)
            return LabelCounts(table[None], None, effect, np.array([missing]))
        strata = [each for each in certified.strata if outputs_hash in (None, each.outputs_hash)]
        return LabelCounts(
            np.array([pass_table(each.counts, passing) for each in strata]),
            [each.outputs if outputs_hash else each.pooled_size for each in strata],
            effect,
            np.array([self._by_verdict(each.missing) for each in strata]),
        )

    def _by_verdict(self, by_level: Sequence[int]) -> list[int]:
        """Counts by the judge's level, with the unscored last, as fails, passes and unscored."""
        *levels, unscored = by_level or [0]
        line = len(self.certified.levels) - len(self.certified.passing)
        return [sum(levels[:line]), sum(levels[line:]), unscored]

    def _share_without_label(self, outputs_hash: str) -> float:
        """How much of a release its skipped, disputed and deleted cases stand for."""
        if not self.are_drawn_from(outputs_hash):
            return 0
        counts: Any = self._counts(outputs_hash)
        missing = counts.missing.sum(axis=1)
        shares = missing / np.maximum(missing + counts.tables.sum(axis=(1, 2)), 1)
        return float(np.average(shares, weights=counts.sizes))

    def _labelled(self, verdicts: dict[str, Verdict], groups: list[int], draw: Draw) -> Release:
        labels, passing = self.certified.labels, self.certified.passing
        places = defaultdict(list)
        for place, verdict in enumerate(verdicts.values()):
            places[texts_digest(verdict.texts)].append(place)
        labelled, good, codes = [], [], []
        for code, stratum in enumerate(draw.strata):
            for case in (case for case in stratum.cases if case in labels):
                if case in self.golden.by_id and (same := places[self.golden.by_id[case].digest]):
                    labelled.append(same.pop())
                    good.append(labels[case] in passing)
                    codes.append(code)
        sizes = np.array([stratum.outputs for stratum in draw.strata])
        passed = [verdict.score in passing for verdict in verdicts.values()]
        return Release(passed, labelled, good, groups, Strata(np.array(codes, np.intp), sizes))


def _groups_across(verdicts: Sequence[dict[str, Verdict]]) -> list[list[int]]:
    """A number for each output of two releases. Answers to one input share theirs."""
    old, new = copies.input_names(*verdicts)
    both = [verdict for each in verdicts for verdict in each.values()]
    codes = linked([*old, *new], [verdict.group for verdict in both], copies.originals(both))
    return [each.tolist() for each in np.split(codes, [len(old)])]
