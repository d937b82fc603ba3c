"""Is `tune` honest where there is nothing to find? python -m tests.benchmarks.useless_signals [N]

An outside judge gives a number. The texts and a second judge say nothing about the label.
"""

import contextlib
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import cohen_kappa_score

import judgekit as jk
from tests.support import PASS_FAIL

FRESH = 1000
WORDS = [*"abcdefghijklmnopqrstuvwx", "12", "30"]
# By world: the share that passes, how far the judge's numbers lie apart, and its cut.
WORLDS = {
    "a judge that is cut well": (0.6, 2.0, 0.9),
    "a weak judge that is cut well": (0.6, 1.2, 0.5),
    "a judge that guesses": (0.6, 0.0, 0.0),
    "a judge that is too lenient": (0.6, 2.0, -0.5),
    "too lenient, with 90% passing": (0.9, 2.5, -0.5),
}


def outputs(random, size, passing, distance):
    def texts(words):
        return [" ".join(each) for each in random.choice(WORDS, (size, words))]

    good = random.random(size) < passing
    return pd.DataFrame(
        {
            "output": texts(8),
            "context": texts(14),
            "reference": texts(4),
            "label": np.where(good, "pass", "fail"),
            "mine": (random.normal(size=size) + distance * good).round(3),
            "other": random.normal(size=size).round(3),
        }
    )


def imported(table, **cuts):
    """A set with the table's labels, and an outside judge for each named column."""
    table.to_csv("table.csv", index=False)
    Path("rubric.toml").write_text(PASS_FAIL)
    Path("prompt.txt").write_text("Rate it.")
    for name, cut in cuts.items():
        jk.import_cases(
            "table.csv",
            "golden/set",
            rubric=None if Path("golden/set").exists() else "rubric.toml",
            labels={"quality": "label"},
            rater="ana",
            judge=name,
            judge_model=name,
            judge_prompt="prompt.txt",
            scores={"quality": name},
            cuts=None if cut is None else {"quality": [cut]},
        )
    golden = jk.GoldenSet.open("golden/set")
    return golden, *(jk.Judge.open(name, within=golden.path) for name in cuts)


def trial(seed, size, passing, distance, cut):
    random = np.random.default_rng(seed)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        golden, judge, other = imported(outputs(random, size, passing, distance), mine=cut, other=0)
        tuning = jk.tune(golden, judge, jury=[other])
        gain = tuning.to_dict()["criteria"]["quality"]["tuning"]["kappa_gain_ci"]
        kept = tuning.judge or judge
        certified = jk.certify(golden, kept)["quality"].agreement.kappa
        fresh = outputs(random, FRESH, passing, distance)
        fresh.to_csv("fresh.csv", index=False)
        run = jk.read_verdicts("fresh.csv", kept, golden.rubric)
    levels = pd.Series([verdict.score for verdict in run.verdicts])
    excess = (certified.value if certified else 0) - cohen_kappa_score(fresh.label, levels)
    return {
        "wrote": kept is not judge,
        "claimed": kept is not judge and bool(gain) and gain[0] > 0,
        "excess": excess,
        "excess if written": excess if kept is not judge else np.nan,
        "let through": (levels[fresh.label == "fail"] == "pass").mean(),
    }


def main(trials=100):
    for title, world in WORLDS.items():
        for size in (50, 100):
            found = pd.DataFrame([trial([size, n], size, *world) for n in range(int(trials))])
            summary = found.astype(float).agg(["mean", "sem"]).round(3)
            print(f"{title}, {size} labels", summary.to_string(), sep="\n", end="\n\n", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
