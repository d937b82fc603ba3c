"""Whether a request repeats a set's draw, enlarges it or starts a new one, and doing that."""

import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass

from judgekit.advice import option
from judgekit.cases import Case
from judgekit.display import count
from judgekit.errors import InputError
from judgekit.files import digest, now
from judgekit.golden.draw_files import Draw, Stratum, outputs_hash
from judgekit.golden.draws import Origin, current_draws
from judgekit.golden.settings import Sampling
from judgekit.importing import stratifying
from judgekit.importing.drafts import Draft
from judgekit.judging.sampling import systematic


@dataclass(frozen=True)
class Sampler:
    """One request to draw from `outputs`, which are cut into strata by their `signal`."""

    draft: Draft
    outputs: list[Case]
    _: KW_ONLY
    signal: list[str]
    # The column or judge that gave the signal, if any did.
    by: str | None
    size: int
    seed: int
    sampling: Sampling
    where: str
    ids_are_derived: bool

    def draw(self) -> list[Case]:
        """Returns the cases that were drawn just now."""
        origin = Origin.of(self.draft.golden)
        known = [each for each in current_draws(self._own_draws) if each.outputs_hash]
        known = known or self._unrecorded(origin)
        related = list(filter(self._is_from_these_outputs, known))
        if self._may_start_over(related):
            self.draft.drop_unlabelled_draw(set(related[0].cases))
            return self._start(related)
        if self._is_repeat(related, origin):
            return []
        for earlier in related:
            if origin.weights_unknown or earlier.by != self.by:
                continue
            if (left := self._left_of(earlier)) is not None:
                return self._extend(earlier, left)
            if self.seed in earlier.sizes:
                raise InputError(
                    f"{self.where}: its outputs or their scores have changed since the draw, "
                    f"which therefore cannot be enlarged. {_draw_anew()}"
                )
        return self._start(related)

    @property
    def _own_draws(self) -> list[Draw]:
        """A paired draw is repeated or enlarged only as a pair."""
        return [each for each in self.draft.golden.draws if not each.against]

    def _is_repeat(self, related: Sequence[Draw], origin: Origin) -> bool:
        """Also of a draw that a later one replaced, which a rerun must not bring back."""
        golden, tally = self.draft.golden, self.draft.tally
        held = [x for x in self._set_aside_for(related) if golden.by_id.keys() >= set(x.cases)]
        alike = [each for each in (*related, *held) if each.by == self.by]
        if all(self.size > each.sizes.get(self.seed, 0) for each in alike):
            return False
        self.draft.mention_repeated_draw()
        if origin.weights_unknown:
            tally.warnings.append(f"It has no weights. {origin.weights_unknown}")
        elif {each.outputs_hash for each in alike} - {None, self._hash(len(self.outputs))}:
            tally.warnings.append(
                f"The file or its columns have changed since. {_draw_anew()} If it is another "
                f"release, draw from both with {option(against='OLD')}."
            )
        return True

    def _start(self, replaced: Sequence[Draw]) -> list[Case]:
        golden = self.draft.golden
        strata, hashed = self._strata(len(self.outputs), self.size), self._hash(len(self.outputs))
        sizes = {name: len(cases) for name, cases in strata.items()}
        earlier = (*replaced, *self._set_aside_for(replaced))
        replaces = sorted({name for each in earlier for name in (each.id, *each.replaces)})
        empty = Draw(
            # Without the seed, so that two clones' draws from the same strata become one.
            id=digest(hashed, self.by, sizes, replaces),
            by=self.by,
            sizes={},
            replaces=tuple(replaces),
            strata=[Stratum(name=name, outputs=size, cases=[]) for name, size in sizes.items()],
        )
        kept = [each for each in Origin.of(golden).draws if each.id not in replaces]
        sample = self._extend(empty, strata)
        self.draft.mention_undrawn(len(sample) + sum(len(each.cases) for each in kept))
        return sample

    def _extend(self, earlier: Draw, left: Mapping[str, list[Case]]) -> list[Case]:
        """Draw from what is left of each stratum, which keeps the chances within it equal."""
        draft, more = self.draft, self.size - earlier.sizes.get(self.seed, 0)
        chance = random.Random(f"{self.seed}/{len(earlier.cases)}")
        shares = stratifying.allocate(
            {stratum.name: stratum.outputs for stratum in earlier.strata},
            {stratum.name: len(stratum.cases) for stratum in earlier.strata},
            more,
        )
        drawn = [
            (name, case)
            for name, cases in left.items()
            for case in systematic(cases, shares[name], chance, by_length=True)
        ]
        # The order of choosing follows quality, which raters must not be able to tell.
        chance.shuffle(drawn)
        sample = [case for _, case in drawn]
        renamed = self._without_clashes(sample, earlier)
        match_by_texts = self.ids_are_derived and not earlier.cases
        in_set = draft.take_cases(renamed, self.where, ids_are_derived=match_by_texts)
        ids = {stratum.name: list(stratum.cases) for stratum in earlier.strata}
        for (name, _), case in zip(drawn, in_set, strict=True):
            ids[name].append(case.id)
        self._record(earlier, ids)
        if len(sample) < more:
            draft.tally.warnings.append(f"The file has only {count(len(sample), 'case')} to draw.")
        if earlier.outputs < len(self.outputs):
            draft.tally.warnings.append(
                f"Rows added since the first draw are left out. {_draw_anew()}"
            )
        return sample

    def _without_clashes(self, sample: Sequence[Case], draw: Draw) -> list[Case]:
        """Two releases often use the same ids, which the one that was drawn first keeps."""
        golden, hashed = self.draft.golden, self._hash(draw.outputs)
        others = (each.cases for each in golden.draws if each.outputs_hash != hashed)
        taken = {case.id: case.digest for ids in others for case in self._in_set(ids)}
        return [
            case.model_copy(update={"id": f"{case.id}-{hashed[:6]}"})
            if taken.get(case.id, case.digest) != case.digest
            else case
            for case in sample
        ]

    def _record(self, earlier: Draw, ids: Mapping[str, list[str]]) -> None:
        totals = {"population": earlier.outputs, "size": sum(map(len, ids.values()))}
        sampling = self.sampling.model_copy(update=totals)
        changes = {
            "time": now(),
            "outputs_hash": self._hash(earlier.outputs),
            "sampling": sampling,
            "sizes": earlier.sizes | {self.seed: self.size},
            "strata": [x.model_copy(update={"cases": ids[x.name]}) for x in earlier.strata],
        }
        self.draft.add_draw(earlier.model_copy(update=changes))
        if self.draft.is_new:
            self.draft.edit_setting("sampling", sampling.model_dump(exclude_none=True))

    def _left_of(self, earlier: Draw) -> dict[str, list[Case]] | None:
        """The outputs of each stratum that were not drawn, unless the strata have changed."""
        if earlier.outputs_hash not in (None, self._hash(earlier.outputs)):
            return None
        strata = self._strata(earlier.outputs, next(iter(earlier.sizes.values())))
        sizes = {stratum.name: stratum.outputs for stratum in earlier.strata}
        if {name: len(cases) for name, cases in strata.items()} != sizes:
            return None
        left, in_set = {}, self.draft.golden.by_id
        for stratum in earlier.strata:
            by_texts: dict[str, list[Case]] = defaultdict(list)
            # Of several copies, the one with the drawn id comes last, and so is taken out first.
            for case in sorted(strata[stratum.name], key=lambda case: case.id in in_set):
                by_texts[case.digest].append(case)
            for drawn in self._in_set(stratum.cases):
                if not by_texts[drawn.digest]:
                    return None
                by_texts[drawn.digest].pop()
            left[stratum.name] = [case for copies in by_texts.values() for case in copies]
        return left

    def _is_from_these_outputs(self, earlier: Draw) -> bool:
        """Goes by the outputs alone, so that it holds after a row or a mapping was added."""
        outputs, drawn = {case.output for case in self.outputs}, self._in_set(earlier.cases)
        return sum(case.output in outputs for case in drawn) > len(drawn) / 2

    def _may_start_over(self, related: Sequence[Draw]) -> bool:
        """Until someone labels, a draw can be put right with another `by` or other columns."""
        if len(related) != 1 or self.seed not in related[0].sizes or self.draft.golden.raters():
            return False
        texts, drawn = {case.digest for case in self.outputs}, self._in_set(related[0].cases)
        return related[0].by != self.by or not any(case.digest in texts for case in drawn)

    def _unrecorded(self, origin: Origin) -> list[Draw]:
        """What golden.toml tells of a draw by an earlier release."""
        sampling, ids = self.draft.settings.sampling, list(self.draft.golden.by_id)
        if origin.unrecorded is None or not ids:
            return []
        return [
            Draw(
                id=digest(ids),
                by=self.by if sampling.method == self.sampling.method else None,
                sizes={sampling.seed or 0: sampling.size or len(ids)},
                strata=[Stratum(name="all", outputs=origin.unrecorded, cases=ids)],
            )
        ]

    def _set_aside_for(self, current: Sequence[Draw]) -> list[Draw]:
        """The draws that these replaced, and other clones' smaller ones from the same outputs."""
        return [
            each
            for each in self._own_draws
            for later in current
            if each.id in later.replaces
            or (
                each.id != later.id
                and each.outputs_hash
                and each.outputs_hash == later.outputs_hash
            )
        ]

    def _in_set(self, ids: Sequence[str]) -> list[Case]:
        return list(filter(None, map(self.draft.golden.by_id.get, ids)))

    def _strata(self, rows: int, size: int) -> dict[str, list[Case]]:
        most = size // stratifying.MIN_PER_STRATUM
        return stratifying.stratify(self.outputs[:rows], self.signal[:rows], most)

    def _hash(self, rows: int) -> str:
        return outputs_hash(case.texts for case in self.outputs[:rows])


def _draw_anew() -> str:
    return (
        f"Another {option('seed')} draws afresh from the file as it is now, and keeps the labels "
        "that match."
    )
