"""Joining cases into groups by anything that they share."""

from collections.abc import Hashable, Sequence


def linked(*keys: Sequence[Hashable]) -> list[int]:
    """A group number for each case, counting from 0. Each argument has one key per case.

    Cases are in one group if a chain of shared keys joins them. The key None joins nothing.
    """
    leader = list(range(len(keys[0])))

    def root(case: int) -> int:
        while leader[case] != case:
            leader[case] = leader[leader[case]]
            case = leader[case]
        return case

    for column in keys:
        first: dict[Hashable, int] = {}
        for case, key in enumerate(column):
            if key is not None:
                leader[root(case)] = root(first.setdefault(key, case))
    numbers: dict[int, int] = {}
    return [numbers.setdefault(root(case), len(numbers)) for case in range(len(leader))]
