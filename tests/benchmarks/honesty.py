"""How often the documented steps tell the truth, on outputs whose truth is known.

`python -m tests.benchmarks.honesty [JOURNEYS] [PART...]` prints the figures of docs/statistics.md.
"""

import contextlib
import sys
import tempfile
import warnings
from collections import Counter
from itertools import product

import numpy as np

import judgekit as jk
from tests.conftest import SHARED
from tests.journeys import worlds
from tests.journeys.worlds import DRAWS, World, earns_gate, journey, shares

# The share of good outputs, of failures that the judge lets through and of good ones that it fails.
UNSOUND = {
    "misses half, 70% good": (0.7, 0.5, 0.02),
    "misses half, 90% good": (0.9, 0.5, 0.02),
    "kappa 0.5, 50% good": (0.5, 0.25, 0.25),
    "misses 30%, 70% good": (0.7, 0.3, 0.02),
}
SETS = ("by its verdict", "imported")


def _earned(journeys, first_seed, judges, routes):
    for seed, (route, name, how) in enumerate(product(routes, judges, SETS), first_seed):
        earned = (earns_gate(World(*judges[name], [seed, n]), how, route) for n in range(journeys))
        print(f"{route}; {name}; {how}: gate in {sum(earned)} of {journeys}", flush=True)


def _sound(*rates):
    return {f"misses 5%, {rate:.0%} good": (rate, 0.05, 0.02) for rate in rates}


def refused(journeys):
    routes = "as it is", "skipping its mistakes", "deleting its mistakes", "copying its verdicts"
    _earned(journeys, 1000, UNSOUND, routes)


def tries(journeys):
    _earned(journeys, 1100, UNSOUND, ("ten edits", "the best of ten in agree"))


def reach(journeys):
    _earned(journeys, 1200, _sound(0.7, 0.8, 0.9), ["as it is"])


def skipping(journeys):
    _earned(journeys, 1250, _sound(0.7, 0.8, 0.9), ["skipping three cases"])


def tenth(journeys):
    _earned(journeys, 1300, _sound(0.7, 0.8, 0.9), ["the tenth version"])


def _told(name, results):
    grades, labels = zip(*results, strict=True)
    outlooks = dict(Counter(grade.outlook for grade in grades))
    print(f"{name}: {outlooks}; labels: {np.mean(labels):.0f}, at most {max(labels)}", flush=True)


def rare(journeys):
    for seed, misses in enumerate((0.05, 0.5), 1400):
        results = (worlds.with_rare_failures(misses, [seed, n]) for n in range(journeys))
        _told(f"98% good, misses {misses:.0%}", results)


def advice(journeys):
    seeds = range(1500, 1500 + journeys)
    for judge in ("gpt-4", "text-davinci-003", "BEM"):
        _told(f"NQ301, {judge}", (worlds.advice_on_nq301(SHARED, judge, seed) for seed in seeds))
    for judge in ("GPT-4", "PaLM2", "LLaMA2", "ChatGPT", "Falcon"):
        _told(f"LLMBar, {judge}", (worlds.advice_on_llmbar(SHARED, judge, seed) for seed in seeds))


def coverage(journeys):
    settings = list(product((0.6, 0.8, 0.9, 0.95, 0.98), (False, True)))
    for seed, how in enumerate(DRAWS, 1600):
        found = shares(
            journey(World(rate, 0.5, 0.02, [seed, place, n], grouped), how)
            for place, (rate, grouped) in enumerate(settings)
            for n in range(journeys)
        )
        print(f"Coverage, drawn {how}: {found.round(3).to_dict()}", flush=True)


def growing(journeys):
    tens = range(50, 151, 10)
    weak = [worlds.labels_until_gate(0.5, [1700, n], tens) for n in range(journeys)]
    print(
        f"Kappa 0.5, calibrated at every ten labels: gate in {sum(map(bool, weak))} of {journeys}"
    )


def worth(journeys):
    covered, labels, _ = worlds.nq301_rates(SHARED, range(2000, 2000 + 10 * journeys))
    print(f"NQ301: coverage {covered:.1%}; one label is worth {labels:.2f}")


PARTS = (refused, tries, reach, skipping, tenth, rare, advice, coverage, growing, worth)

if __name__ == "__main__":
    count, *names = sys.argv[1:] or ["50"]
    warnings.simplefilter("ignore", jk.JudgekitWarning)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for part in PARTS:
            if not names or part.__name__ in names:
                part(int(count))
