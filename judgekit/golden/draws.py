"""A set's draws/: which outputs each drawn case stands for, and which draws count.

Drawing only ever adds. Each file is written once, so two clones never conflict, and files with
one id make up one draw. Everything else follows from which cases people have labelled.
"""

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pydantic import AwareDatetime, Field

from judgekit.cases import texts_digest
from judgekit.files import FORMAT, Format, Record, digest, now
from judgekit.golden.settings import Sampling

# A draw counts once so many of its cases, or half, are labelled.
LABELS_TO_COUNT = 20


class Stratum(Record):
    """Outputs that all had the same chance of being drawn, and the ids of those that were."""

    name: str
    outputs: int
    cases: list[str]


class Draw(Record):
    """draws/<id>-<content, hashed>.json: a stratified random sample of one file's outputs."""

    format: Format = FORMAT
    id: str
    time: AwareDatetime = Field(default_factory=now)
    # A spot check that joined the set has neither of these.
    sampling: Sampling | None = None
    outputs_hash: str | None = None
    # The `family` of an earlier draw, if the file is that one's with a few rows or fields changed.
    same_as: str | None = None
    # Given by the user. Only the outputs that were last drawn from under a name count.
    name: str | None = None
    # For a DataFrame, a hash of its first whole rows, which stands in for a file's name.
    first_rows: str | None = None
    by: str | None = None
    # If the same inputs were drawn from another release, the hash of that one's outputs.
    against: str | None = None
    # Whether it was drawn to be read and noted, before there was a rubric.
    for_review: bool = False
    # False if the cases' chances differed, and are not known.
    weighted: bool = True
    # How many cases were asked for with each seed, so that asking again adds none.
    sizes: dict[int, int]
    strata: list[Stratum]
    # When each case joined it, which follows from its files' times.
    joined: dict[str, AwareDatetime] = Field(default_factory=dict, exclude=True)

    @property
    def outputs(self) -> int:
        return sum(stratum.outputs for stratum in self.strata)

    @property
    def cases(self) -> list[str]:
        return [case for stratum in self.strata for case in stratum.cases]

    @property
    def source(self) -> str | None:
        return self.sampling.source if self.sampling else None

    @property
    def family(self) -> str:
        """The same for draws from nearly the same outputs."""
        return self.same_as or self.outputs_hash or self.id

    @property
    def id_suffix(self) -> str:
        """What a drawn case's id gains if the set has that id for another case."""
        return (self.outputs_hash or self.id)[:6]

    @property
    def request(self) -> frozenset[str | None]:
        """The same for the two halves of a paired draw, and otherwise for no two draws."""
        return frozenset([self.outputs_hash, self.against] if self.against else [self.id])

    def path(self, folder: Path) -> Path:
        return folder / "draws" / f"{self.id}-{digest(self.model_dump_json())[:8]}.json"

    def enlarged(self, later: "Draw") -> "Draw":
        """Two random samples of a stratum make one in which the chances are still equal."""
        earlier = {stratum.name: stratum.cases for stratum in self.strata}
        strata = [
            each.model_copy(
                update={"cases": list(dict.fromkeys([*earlier.get(each.name, ()), *each.cases]))}
            )
            for each in later.strata
        ]
        sizes = {seed: max(size, self.sizes.get(seed, 0)) for seed, size in later.sizes.items()}
        joined = dict.fromkeys(later.cases, later.time) | self.joined
        changes = {"strata": strata, "sizes": self.sizes | sizes, "joined": joined}
        return later.model_copy(update=changes)

    def is_begun(self, labelled: Set[str]) -> bool:
        """Whether people have labelled too much of it for it to be a false start."""
        return len(labelled & {*self.cases}) >= min(LABELS_TO_COUNT, len(self.cases) / 2)

    def shares_outputs(self, other: "Draw") -> bool:
        """Whether both stand for the same outputs, which must not count twice."""
        return self.family == other.family or _same(self.outputs_hash, other.outputs_hash)

    def corrects(self, earlier: "Draw") -> bool:
        """Whether it asks the same as an earlier draw, with other settings or another file."""
        if self.request == earlier.request or self.for_review != earlier.for_review:
            return False
        if self.against or earlier.against:
            return bool(self.against and earlier.against)
        if self.shares_outputs(earlier):
            return True
        if self.name and earlier.name:
            return self.name == earlier.name
        return _same(self.source or self.first_rows, earlier.source or earlier.first_rows)


def _same(one: str | None, other: str | None) -> bool:
    return bool(one) and one == other


def outputs_hash(texts: Iterable[Mapping[str, str]]) -> str:
    """The same for the same outputs in any order, under any ids."""
    return digest(sorted(map(texts_digest, texts)))


def joined_draws(parts: Iterable[Draw]) -> list[Draw]:
    """The draws that a set's files make up, in the order in which they were last asked for."""
    draws: dict[str, Draw] = {}
    for part in sorted(parts, key=lambda part: part.time):
        draws[part.id] = draws.pop(part.id, part).enlarged(part)
    return list(draws.values())


def latest_request(draws: Sequence[Draw]) -> list[Draw]:
    """The draw that was last asked for, or both halves of it. A review gives way to any other."""
    asked = sorted((draw for draw in draws if draw.sampling), key=lambda draw: not draw.for_review)
    return [draw for draw in asked if draw.request == asked[-1].request]


def counting_draws(draws: Sequence[Draw], labelled: Set[str]) -> list[Draw]:
    """The draws that the figures rest on, given the ids of all cases that were ever labelled."""

    def fullness(draw: Draw) -> int:
        """Its labelled cases, less its unlabelled ones."""
        return 2 * len(labelled & {*draw.cases}) - len(draw.cases)

    asked = [draw for draw in draws if draw.sampling and draw.cases]
    was_begun = [draw for draw in asked if draw.is_begun(labelled)]
    # Under one name, only the outputs that were last drawn from count.
    latest = {(draw.name, draw.for_review): draw for draw in asked}
    begun = [x for x in was_begun if not x.name or x.shares_outputs(latest[x.name, x.for_review])]
    if not begun and (was_begun or labelled <= {case for draw in draws for case in draw.cases}):
        # Drawn cases must not pass for ones that were chosen by hand.
        begun = latest_request(asked)
    begun = [draw for draw in begun if draw.weighted] or begun
    counting: list[Draw] = []
    for draw in reversed(begun):
        rivals = [each for each in begun if each.shares_outputs(draw)]
        best = max(map(fullness, rivals))
        # The latest is what was last wanted, so a skipped case or two do not rule it out.
        if fullness(draw) >= best - abs(best) / 10 and not any(each in counting for each in rivals):
            counting.append(draw)
    spot_checks = [draw for draw in draws if not draw.sampling] if counting else []
    return sorted([*counting, *spot_checks], key=lambda draw: draw.id)


def set_aside(draws: Sequence[Draw], labelled: Set[str]) -> set[str]:
    """The unlabelled cases of draws that do not count, and that a later draw has corrected."""
    counting = {draw.request for draw in counting_draws(draws, labelled)}
    corrected, wanted = set[str](), set(labelled)
    for place, draw in enumerate(draws):
        is_corrected = any(later.corrects(draw) for later in draws[place + 1 :])
        (corrected if is_corrected and draw.request not in counting else wanted).update(draw.cases)
    return corrected - wanted


@dataclass(frozen=True)
class Origin:
    """What a set's cases stand for. One that was chosen by hand stands for itself.

    Attributes:
        draws: The weighted draws that count. They still list cases that have left the set.
        weights_unknown: If the set was drawn with unknown chances, how to get known ones.
    """

    draws: list[Draw]
    weights_unknown: str | None = None

    @cached_property
    def strata(self) -> list[tuple[Draw, Stratum]]:
        return [(draw, stratum) for draw in self.draws for stratum in draw.strata]

    @cached_property
    def stratum_of(self) -> dict[str, int]:
        """Each drawn case's place in `strata`."""
        return {case: code for code, (_, each) in enumerate(self.strata) for case in each.cases}

    def spot_check_draw(self, name: str, cases: list[str]) -> Draw:
        """A spot check's cases must count, or the figures would forget what suspended a judge."""
        weight = sum(draw.outputs for draw in self.draws) / len(self.stratum_of)
        stratum = Stratum(name=name, outputs=round(weight * len(cases)), cases=cases)
        return Draw(id=digest(cases), sizes={}, strata=[stratum])
