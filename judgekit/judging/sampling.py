"""A small, repeatable sample of cases for a working branch."""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence

from judgekit.cases import Case


def sample_over_tags(cases: Sequence[Case], size: int, seed: int) -> list[Case]:
    """One case of every tag first, then the rest in proportion, in the cases' own order.

    A case with several tags stands for its rarest.
    """
    rarity = Counter(tag for case in cases for tag in case.tags)
    by_tag: dict[str, list[Case]] = defaultdict(list)
    for case in sorted(cases, key=lambda case: case.id):
        by_tag[min(case.tags, key=lambda tag: (rarity[tag], tag), default="")].append(case)

    chance, turns = random.Random(seed), {}
    for members in by_tag.values():
        chance.shuffle(members)
        offset = chance.random()
        for place, case in enumerate(members):
            turns[case.id] = (place > 0, (place + offset) / len(members))
    chosen = set(sorted(turns, key=turns.__getitem__)[:size])
    return [case for case in cases if case.id in chosen]
