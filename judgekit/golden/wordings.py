"""Which earlier wordings of a criterion count as its present one, so that their labels hold.

A label carries the hash of the exact words that its rater read. The ledger links such hashes.
"""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from functools import lru_cache
from pathlib import Path

from judgekit.conversations.judged import Scope
from judgekit.files import now
from judgekit.golden.labels import Entry, Label
from judgekit.golden.ledger import LedgerRecord
from judgekit.rubric import Criterion, wording_digest

_ENDINGS = ("", " ", "  ", "\n", " \n")
_LINE_WIDTHS = range(40, 121)
# Guessing takes time in proportion to the square of a text's length.
_MAX_GUESSED_WORDS = 200


class FirstWording(LedgerRecord):
    """The wording that replaced a placeholder. Entries stamped up to `time` belong to it."""

    kind = "wordings"


class SameWording(LedgerRecord):
    """The wording `subject` means the same as `same_as`, which has single spaces."""

    kind = "same-wordings"

    same_as: str
    # Whether a person said so. Otherwise the two differ only in white space.
    declared: bool = False
    by: str | None = None


class Wording:
    """A criterion's present wording, and what a set's ledger knows of its earlier ones."""

    def __init__(self, folder: Path, criterion: Criterion) -> None:
        self._folder, self._criterion = folder, criterion
        self._links = SameWording.find(folder, criterion.name)
        self._answers: dict[str, bool] = {}

    @property
    def hashes(self) -> set[str]:
        """The hashes that are known to mean the present wording."""
        return self._linked_to([self._criterion.digest, self._criterion.single_spaced_digest])

    def _linked_to(self, hashes: Iterable[str]) -> set[str]:
        """The given hashes, with all that the ledger says mean the same."""
        same = set(hashes)
        pairs = [{x.subject, x.same_as} for x in self._links if x.subject != x.same_as]
        while linked := [pair for pair in pairs if len(pair & same) == 1]:
            same.update(*linked)
        return same

    def matches(self, stamped: str) -> bool:
        """Whether an entry with this hash was given under the present wording."""
        if stamped not in self._answers:
            if stamped == self._criterion.digest or (
                stamped not in self.hashes and stamped in self._guesses()
            ):
                self.note_spacing(stamped)
            self._answers[stamped] = stamped in self.hashes
        return self._answers[stamped]

    def stamped(self, entries: Sequence[Entry]) -> list[str | None]:
        """Each entry's wording. One given under a placeholder takes the first real wording."""
        waiting = [entry.time for entry in entries if entry.time and _awaits_wording(entry)]
        firsts = self._first_wordings(max(waiting)) if waiting else []
        return [
            next((first.subject for first in firsts if first.time >= entry.time), None)
            if entry.time and _awaits_wording(entry)
            else entry.criterion_hash
            for entry in entries
        ]

    def note_spacing(self, stamped: str) -> None:
        """Record a wording with uneven white space, as its hash alone cannot show it later."""
        link = self._link(stamped)
        known = {(each.subject, each.same_as) for each in self._links}
        if stamped != link.same_as and (stamped, link.same_as) not in known:
            self._links.append(link)
            link.save_if_possible(self._folder)

    def to_keep(self, stale: Sequence[tuple[str, Label]], all_wordings: bool) -> set[str]:
        """Of the wordings of stale labels, given oldest first, the last one or all."""
        criterion = self._criterion
        own = [(old, label) for old, label in stale if label.criterion == criterion.name]
        # Asking twice must not reach back to the wording before the last.
        is_done = any(
            link.declared and link.same_as == criterion.single_spaced_digest for link in self._links
        )
        hashes = {old for old, _ in (own if all_wordings else [] if is_done else own[-1:])}
        revived = self._linked_to(hashes)
        for level in {label.level for old, label in own if old in revived}:
            criterion.level(level, "Labels cannot be kept after a level was renamed")
        return hashes

    def declare(self, hashes: Iterable[str], by: str | None) -> None:
        """Record a person's word that earlier wordings mean the same as the present one."""
        for stamped in hashes:
            self._link(stamped, declared=True, by=by).save(self._folder)

    def _link(self, stamped: str, *, declared: bool = False, by: str | None = None) -> SameWording:
        return SameWording(
            time=now(),
            criterion=self._criterion.name,
            subject=stamped,
            same_as=self._criterion.single_spaced_digest,
            declared=declared,
            by=by,
        )

    def _first_wordings(self, latest: datetime) -> list[FirstWording]:
        criterion = self._criterion
        known = FirstWording.find(self._folder, criterion.name)
        if not criterion.unwritten and not (known and known[-1].time >= latest):
            first = FirstWording(time=latest, criterion=criterion.name, subject=criterion.digest)
            first.save_if_possible(self._folder)
            known.append(first)
        return known

    def _guesses(self) -> frozenset[str]:
        """For labels whose wording was edited before the ledger could record it."""
        criterion = self._criterion
        return _respaced_hashes(criterion.texts, tuple(criterion.levels), criterion.judges)


def note_wordings(folder: Path, criteria: Iterable[Criterion]) -> None:
    """Call after stamping entries, so that they outlast a later edit of white space."""
    for criterion in criteria:
        if criterion.digest != criterion.single_spaced_digest and not criterion.unwritten:
            Wording(folder, criterion).note_spacing(criterion.digest)


def _awaits_wording(entry: Entry) -> bool:
    """Whether judgekit stamped it while its criterion was still a placeholder."""
    return entry.criterion_hash is None and entry.case_hash is not None


@lru_cache(maxsize=64)
def _respaced_hashes(
    texts: tuple[str | None, ...], levels: tuple[str, ...], judges: Scope
) -> frozenset[str]:
    """The hashes of a wording with one of its texts spaced otherwise, or all ended otherwise."""
    plain = tuple(text and " ".join(text.split()) for text in texts)
    wordings = [tuple(text and text + ending for text in plain) for ending in _ENDINGS]
    for place, text in enumerate(texts):
        for other in set(_respaced(text)) if text else ():
            wordings += [(*rest[:place], other, *rest[place + 1 :]) for rest in {texts, plain}]
    return frozenset(wording_digest(wording, levels, judges) for wording in wordings)


def _respaced(text: str) -> Iterator[str]:
    """A text as it may have been: wrapped, broken at one place, or with space at an end."""
    words = text.split()
    bodies = {text.strip(), " ".join(words)}
    if len(words) <= _MAX_GUESSED_WORDS:
        bodies.update(
            textwrap.fill(" ".join(words), width, break_long_words=False, break_on_hyphens=False)
            for width in _LINE_WIDTHS
        )
        for cut in range(1, len(words)):
            halves = " ".join(words[:cut]), " ".join(words[cut:])
            bodies.update(gap.join(halves) for gap in ("\n", " \n", "  "))
    for body in bodies:
        yield f" {body}"
        yield from (body + ending for ending in _ENDINGS)
