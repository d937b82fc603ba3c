"""Drawing from two releases at once: both answers to each drawn input."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property

from judgekit.cases import Case
from judgekit.copies import input_names, opening
from judgekit.display import count
from judgekit.errors import InputError
from judgekit.files import digest, now
from judgekit.golden.draw_files import Draw, Stratum, outputs_hash
from judgekit.golden.draws import Origin
from judgekit.golden.settings import Sampling
from judgekit.importing.drafts import Draft

# The ids that this module gives. The files' own would clash, or tell a rater the release.
_OWN_ID = re.compile(r"p[0-9a-f]{12}")


class ReleaseFile:
    """One release's outputs, by the input that each answers."""

    def __init__(self, source: str | None, cases: Sequence[Case], names: Sequence[str]) -> None:
        self.source, self.hash = source, outputs_hash(case.texts for case in cases)
        self.answers = dict(zip(names, cases, strict=True))


def release_files(*files: tuple[str | None, Sequence[Case]]) -> list[ReleaseFile]:
    """The old release and the new, each from its file's name and its cases."""
    names = input_names(*({case.id: case for case in cases} for _, cases in files))
    return [ReleaseFile(*file, own) for file, own in zip(files, names, strict=True)]


class _Half:
    """One release's part of a paired draw. To a calibration it is a random draw like any other."""

    def __init__(self, draft: Draft, own: ReleaseFile, other: ReleaseFile) -> None:
        self.golden, self.release = draft.golden, own
        empty = Draw(
            id=digest(own.hash, other.hash),
            outputs_hash=own.hash,
            against=other.hash,
            sizes={},
            strata=[],
        )
        self.earlier = next((each for each in self.golden.draws if each.id == empty.id), empty)
        self.ids = list(self.earlier.cases)
        held = (self.golden.by_id.get(case) for case in self.ids)
        self.drawn = Counter(case.digest for case in held if case)

    def holds(self, name: str) -> bool:
        """Whether the answer to this input, if there is one, is drawn and not yet accounted for."""
        case = self.release.answers.get(name)
        return case is None or self.drawn[case.digest] > 0

    def account_for(self, name: str) -> None:
        if case := self.release.answers.get(name):
            self.drawn[case.digest] -= 1

    def take(self, name: str) -> Case:
        """The answer as a case: one that the set has, with its labels, or else a new one."""
        case = self.release.answers[name]
        if known := self._reusable[case.digest]:
            case = known.pop()
        else:
            id_ = f"p{digest(self.earlier.id, case.digest, len(self.ids))[:12]}"
            case = case.model_copy(update={"id": id_, "group": case.group or f"input-{name}"})
        self.ids.append(case.id)
        return case

    @cached_property
    def _reusable(self) -> dict[str, list[Case]]:
        """The set's cases by their texts. A case can stand for the outputs of one file only."""
        others = (each for each in self.golden.draws if each.outputs_hash != self.release.hash)
        taken, found = set(self.ids).union(*(each.cases for each in others)), defaultdict(list)
        for case in self.golden.cases:
            if case.id not in taken:
                found[case.digest].append(case)
        return found

    def record(self, size: int, seed: int, replaces: Sequence[str]) -> Draw:
        outputs, source = len(self.release.answers), self.release.source
        changes = {
            "time": now(),
            "sampling": Sampling(
                method="random", source=source, seed=seed, population=outputs, size=len(self.ids)
            ),
            "sizes": self.earlier.sizes | {seed: size},
            "replaces": (*self.earlier.replaces, *replaces),
            "strata": [Stratum(name="all", outputs=outputs, cases=sorted(self.ids))],
        }
        return self.earlier.model_copy(update=changes)


def draw_pairs(draft: Draft, old: ReleaseFile, new: ReleaseFile, size: int, seed: int) -> bool:
    """Draw inputs with equal chances, and add every answer to them. False if none was drawn."""
    if old.hash == new.hash:
        raise InputError("Both files hold the same outputs, so there is nothing to compare.")
    tally, had_draws = draft.tally, bool(Origin.of(draft.golden).draws)
    replaces = _remove_false_start(draft, old, new)
    halves = _Half(draft, old, new), _Half(draft, new, old)
    if (more := size - halves[0].earlier.sizes.get(seed, 0)) <= 0:
        draft.mention_repeated_draw()
        return False

    left = []
    for name in sorted(old.answers.keys() | new.answers.keys()):
        if all(half.holds(name) for half in halves):
            for half in halves:
                half.account_for(name)
        else:
            left.append(name)
    # Other inputs for each pair of releases, as the next may be mended on those labelled before.
    chance = random.Random(f"{seed}/{halves[0].earlier.id}/{len(left)}")
    inputs = chance.sample(left, min(more, len(left)))
    sample = [half.take(name) for name in inputs for half in halves if name in half.release.answers]
    chance.shuffle(sample)
    draft.take_cases(sample, new.source or "the outputs", ids_are_derived=False)
    for half in halves:
        draft.add_draw(half.record(size, seed, replaces))

    if inputs:
        pairs = len(sample) - len(inputs)
        both = f" Both answer {pairs:,} of them." * (pairs < len(inputs))
        tally.notes.append(
            f"These are the two releases' answers to {count(len(inputs), 'input')}, shuffled."
            f"{both} Raters cannot see which release wrote which."
        )
    shared = old.answers.keys() & new.answers.keys()
    if reworded := sum(opening(old.answers[n]) != opening(new.answers[n]) for n in shared):
        tally.warnings.append(
            f"The two files word {count(reworded, 'input')} differently. Check that an id names "
            "the same task in both, or a difference may come from the inputs."
        )
    if len(inputs) < more:
        tally.warnings.append(f"The files have only {count(len(inputs), 'input')} left to draw.")
    if alone := len(old.answers.keys() ^ new.answers.keys()):
        tally.warnings.append(
            f"Only one release answers {count(alone, 'input')}. They have the same chance as the "
            "rest, but a difference may then come from the inputs and not from the release. "
            "Answers to one task are paired if they have the same id."
        )
    if not had_draws:
        draft.mention_undrawn(len(sample))
    return bool(inputs)


def _remove_false_start(draft: Draft, old: ReleaseFile, new: ReleaseFile) -> list[str]:
    """Until someone labels it, a draw from files of these names gives way, as to other columns."""
    golden, hashes = draft.golden, {old.hash, new.hash}
    sources = {each.id: each.source for each in golden.draws}
    earlier = [
        each
        for each in golden.draws
        if each.against
        and {each.outputs_hash, each.against} != hashes
        and {each.source, sources.get(digest(each.against, each.outputs_hash))}
        == {old.source, new.source}
    ]
    others = {case for each in golden.draws if each not in earlier for case in each.cases}
    own = {case for each in earlier for case in each.cases if _OWN_ID.fullmatch(case)} - others
    labelled = (case for rater in golden.raters() for case, _ in golden.label_log(rater).current)
    stale = (case for rater in golden.raters() for case, _ in golden.stale_labels(rater))
    if not (own and own.isdisjoint(labelled) and own.isdisjoint(stale)):
        return []
    draft.drop_unlabelled_draw(own)
    return [each.id for each in earlier]
