"""Samples in which every case has the same chance, so that their plain figures are unbiased."""

import random
from collections import Counter
from collections.abc import Sequence

from judgekit.cases import Case
from judgekit.files import digest


def outputs_hash(cases: Sequence[Case]) -> str:
    return digest(sorted((case.id, case.digest) for case in cases))


def sample_over_tags(cases: Sequence[Case], size: int, seed: int | None) -> list[Case]:
    """A repeatable sample, in the cases' own order. The same ids and tags give the same one."""
    seed = int(outputs_hash(cases), 16) if seed is None else seed
    chosen = {case.id for case in systematic(cases, size, random.Random(seed))}
    return [case for case in cases if case.id in chosen]


def systematic(
    cases: Sequence[Case], size: int, chance: random.Random, *, by_length: bool = False
) -> list[Case]:
    """Take cases at even steps from a random start, so that each tag gets its due share.

    A case with several tags stands for its rarest.
    """
    if size >= len(cases):
        return list(cases)
    uses = Counter(tag for case in cases for tag in case.tags)

    def place(case: Case) -> tuple[str, int]:
        tag = min(case.tags, key=lambda tag: (uses[tag], tag), default="")
        # Only the order of magnitude, which leaves room for chance among similar outputs.
        return tag, len(case.output).bit_length() if by_length else 0

    lined_up = sorted(cases, key=lambda case: case.id)
    chance.shuffle(lined_up)
    lined_up.sort(key=place)
    start = chance.randrange(len(cases))
    return [lined_up[(start + step * len(cases)) // size] for step in range(size)]
