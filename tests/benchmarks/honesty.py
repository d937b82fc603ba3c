"""How often the documented steps tell the truth, on outputs whose truth is known.

`python -m tests.benchmarks.honesty [JOURNEYS] [PART...]` prints the tables of docs/statistics.md.
"""

import contextlib
import sys
import tempfile
from itertools import product

import numpy as np
import pandas as pd

from tests.conftest import SHARED
from tests.journeys.worlds import (
    DRAWS,
    World,
    draw_label_certify,
    journey,
    labels_until_gate,
    nq301_rates,
    shares,
)

RATES = (0.6, 0.8, 0.9, 0.95, 0.98)


def settings(journeys, lets_through=0.5, first_seed=100):
    """Every draw method, with and without groups, for a judge that misses half of the failures."""
    for seed, (grouped, rate) in enumerate(product((False, True), RATES), first_seed):
        outcomes = {how: [] for how in DRAWS}
        for n in range(journeys):
            world = World(rate, lets_through, 0.02, [seed, n], grouped)
            for how, seen in outcomes.items():
                seen.append(journey(world, how))
        table = pd.DataFrame({how: shares(seen) for how, seen in outcomes.items()}).T
        print(f"{rate:.0%} pass, {grouped=}\n{table.round(3).to_string()}", flush=True)


def sound(journeys):
    """The same for a judge that misses a tenth, which is the one that gets to gate."""
    settings(journeys // 2, 0.1, 200)


def plain(journeys):
    """Random draws without groups come nearest to the limit, so they get more journeys."""
    for seed, rate in enumerate(RATES, 500):
        worlds = (World(rate, 0.5, 0.02, [seed, n]) for n in range(5 * journeys))
        found = shares([journey(world, "random") for world in worlds])
        print(f"{rate:.0%} pass, drawn at random: {found.round(3).to_dict()}", flush=True)


def power(journeys):
    for seed, (rate, times) in enumerate({0.85: 4, 0.9: 4, 0.95: 16}.items(), 310):
        worlds = (World(rate, 0.1, 0.02, [seed, n], outputs=2000) for n in range(times * journeys))
        grades = [draw_label_certify(w, "by its verdict", 100)[0][None].grade.name for w in worlds]
        print(f"{rate:.0%} pass: a sound judge earns gate {grades.count('gate') / len(grades):.1%}")


def looks(journeys):
    seeds, tens = range(4 * journeys), range(50, 151, 10)
    weak = [labels_until_gate(0.5, [400, seed], tens) for seed in seeds]
    print(f"Kappa 0.5 earns gate at 50: {weak.count(50) / len(weak):.1%}", end="; ")
    print(f"by 150: {np.mean([size is not None for size in weak]):.1%}")
    needed = [labels_until_gate(0.8, [401, seed], range(50, 301, 10)) or 300 for seed in seeds]
    print(f"Kappa 0.8 needs {np.mean(needed):.1f} labels")


def nq301(journeys):
    coverage, worth, _ = nq301_rates(SHARED, range(2000, 2000 + 10 * journeys))
    print(f"NQ301: coverage {coverage:.1%}; one label is worth {worth:.2f}")


if __name__ == "__main__":
    count, *parts = sys.argv[1:] or ["100"]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for part in parts or ("settings", "plain", "sound", "power", "looks", "nq301"):
            globals()[part](int(count))
