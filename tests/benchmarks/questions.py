"""How often `agree` answers rightly about parity and about the difference between two releases.

`python -m tests.benchmarks.questions [TABLES] [FIRST_SEED] [PART...]` prints the tables of
docs/statistics.md.
"""

import sys
from itertools import combinations

import numpy as np

from tests.conftest import SHARED
from tests.measuring import worlds
from tests.measuring.worlds import Panel, covered, narrowing

PANELS = {
    "two raters, 50/50": Panel(),
    "two raters, 85/15": Panel((0.15, 0.85)),
    "three raters, five levels": Panel((0.2,) * 5, 0.1, raters=3),
    "two raters, groups of 5": Panel(group_size=5),
}


def parity(tables, first):
    for number, (name, panel) in enumerate(PANELS.items()):
        for cases in (20, 50, 100):
            behind, equal = (
                panel.findings(gap, cases, ([first, number, cases, side, n] for n in range(tables)))
                for side, gap in enumerate((-0.2, 0))
            )
            shares = [
                f"{each.count(finding) / tables:.1%} {finding}"
                for each in (behind, equal)
                for finding in ("as_good", "worse")
            ]
            print(f"{name}, {cases}: behind {shares[:2]}, like a rater {shares[2:]}", flush=True)


def evouna(tables, first):
    systems = worlds.evouna(SHARED)
    for number, (old, new) in enumerate(combinations(systems, 2)):
        seeds = ([first, number, n] for n in range(tables))
        found = worlds.evouna_differences(systems[old], systems[new], seeds)
        moves = systems[new][:, 0] - systems[old][:, 0]
        width = np.mean([each.corrected.high - each.corrected.low for each in found])
        textbook = 2 * 1.96 * moves.std() / 60**0.5
        print(
            f"{old}, {new}: covers {covered(found, moves.mean()):.1%}, width "
            f"{narrowing(found):.2f} of the labels', {width / textbook:.2f} of the textbook's"
        )


def style(tables, first):
    for number, how in enumerate(("paired", "unpaired", "grouped", "by verdict")):
        found = [worlds.styled([first, number, n], how) for n in range(tables)]
        coverage, raw = covered(found, worlds.STYLE_TRUTH), np.mean([each.raw for each in found])
        print(f"{how}: covers {coverage:.1%}, width {narrowing(found):.2f}, raw {raw:+.3f}")


if __name__ == "__main__":
    count, seed, *parts = [*sys.argv[1:], *["200", "1000"][len(sys.argv) - 1 :]]
    for part in parts or ("parity", "evouna", "style"):
        globals()[part](int(count), int(seed))
