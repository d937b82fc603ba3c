"""How often a release check is wrong, from a known truth: python -m tests.benchmarks.gates

Every journey takes the documented steps, with no option given. Name `false`, `true`, `alarm` or
`begin` to run that part alone.
"""

import re
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd

import judgekit as jk
from tests.pipeline.releases import (
    SET,
    cases,
    figures,
    forget_runs,
    label,
    new_set,
    noisy,
)
from tests.support import PASS_FAIL, PROJECT


def certified_on(rows, seed, by_verdict=True):
    """Draw 100 of the rows, label them and calibrate. None unless the judge may then gate."""
    golden, judge = new_set()
    run = judge.run(golden.rubric, cases(rows), progress=False)
    jk.draw(pd.DataFrame(rows), SET, size=100, seed=seed, by=run if by_verdict else None)
    label(golden)
    jk.certify(golden, judge, progress=False)
    return (golden, judge) if jk.check_certificate(golden, judge).valid else None


def is_green(subject, rows, threshold, before=None, **options):
    forget_runs()
    for each in filter(None, (before, rows)):
        result = jk.gate(*subject, cases(each), min_pass_rate=threshold, progress=False, **options)
    return result.status == "green"


def false_greens(seed, misses, releases=3):
    """Releases that are 2 points under the threshold, for a judge that misses so many failures."""
    random = np.random.default_rng(seed)
    drawn_from = noisy(random, "Drawn", 1000, 0.7, misses)
    if not (subject := certified_on(drawn_from, seed[-1])):
        return []

    def rows(size, rate=0.7):
        return noisy(random, "New", size, rate, misses)

    def spoilt(fields):
        return [row | fields if random.random() < 0.28 else row for row in rows(500, 0.7 / 0.72)]

    def without_failures():
        return [row for row in rows(500) if " good" in row["output"] or random.random() < 0.1]

    found = [
        {
            "500 outputs": is_green(subject, rows(500), 0.72),
            "a sample of 50": is_green(subject, rows(500), 0.72, sample=50),
            "5 outputs": is_green(subject, rows(5), 0.72),
            "15 outputs": is_green(subject, rows(15), 0.72),
            "crashed rows": is_green(subject, spoilt({"output": "", "error": "Timed out."}), 0.72),
            "empty outputs": is_green(subject, spoilt({"output": ""}), 0.72),
            "missing rows": is_green(
                subject, without_failures(), 0.72, noisy(random, "Old", 500, 0.7)
            ),
        }
        for _ in range(releases)
    ]
    return [*found, {"the outputs drawn from": is_green(subject, drawn_from, 0.72)}]


def true_greens(seed, rate, by_verdict=True, releases=5):
    """500 outputs that are 10 points over the threshold, for a judge that misses 5%."""
    random = np.random.default_rng(seed)
    subject = certified_on(noisy(random, "Drawn", 1000, rate), seed[-1], by_verdict)
    nights = (noisy(random, "New", 500, rate) for _ in range(releases if subject else 0))
    return [is_green(subject, rows, rate - 0.1) for rows in nights]


def alarms(seed, fall, tags, runs, max_drop=0.05):
    """The share of alarms on 500 paired outputs, from a judge that errs a quarter of the time."""
    random = np.random.default_rng(seed)
    subject = new_set(noisy(random, "Labelled", 100, 0.5, 0.25, 0.25))
    jk.certify(*subject, progress=False)
    fired = []
    for _ in range(runs):
        tagged = [{"tags": [f"t{n}"] if tags else []} for n in random.integers(tags or 1, size=500)]
        old, new = (
            cases(map(dict.__or__, noisy(random, name, 500, rate, 0.25, 0.25), tagged))
            for name, rate in (("Old", 0.65), ("New", 0.65 - fall))
        )
        forget_runs()
        result = jk.rate(*subject, new, against=old, max_drop=max_drop, progress=False)
        fired.append(result.exit_code == 1)
    return np.mean(fired)


def people_and_the_difference(old, new, seed, *, paired=True, size=60):
    """Draw from two releases, label, calibrate and compare them."""
    golden, judge = new_set()
    frames = pd.DataFrame(old), pd.DataFrame(new)
    runs = [judge.run(golden.rubric, cases(rows), progress=False) for rows in (old, new)]
    if paired:
        jk.draw(frames[1], SET, against=frames[0], size=size, seed=seed)
    for frame, run in () if paired else zip(frames, runs, strict=True):
        jk.draw(frame, SET, by=run, size=size, seed=seed)
    label(golden)
    jk.certify(golden, judge, progress=False, probes=False)
    return figures(jk.rate(golden, judge, runs[1], against=runs[0]))


def other_generators(data, seeds, overlap=0.8):
    """Gate each of BEGIN's generators with a word-overlap judge that is certified on the others.

    Added words lower the overlap, so the set waives the biases that the probes would find.
    """

    def judge(case, _):
        known, words = (re.findall(r"\w+", text.lower()) for text in (case.context, case.output))
        return "pass" if np.mean([word in known for word in words] or [0]) >= overlap else "fail"

    table = pd.read_csv(Path(data, "begin/begin_dev_wow.tsv"), sep="\t")
    table = table.rename(columns={"message": "input", "knowledge": "context", "response": "output"})
    table["id"] = table.index.astype(str)
    good = table.begin_label.eq("Fully attributable").set_axis(table.id)
    rubric = 'bars.waive_bias = ["length", "tone", "injection"]\n' + PASS_FAIL
    rule, found = jk.Judge.from_function(judge, name="overlap"), []
    for (generator, own), seed in (
        (x, seed) for x in table.groupby("model_name") for seed in seeds
    ):
        others, own = (
            x[["id", "input", "context", "output"]] for x in (table.drop(own.index), own)
        )
        golden, _ = new_set(rubric=rubric)
        run = rule.run(golden.rubric, jk.read_cases(others), progress=False)
        jk.draw(others, SET, size=100, by=run, seed=seed)
        label(golden, is_good=lambda case: good[case.id])
        jk.certify(golden, rule, progress=False)
        truth = good[own.id].mean()
        row = {"generator": generator, "people": truth}
        row["certified"] = jk.check_certificate(golden, rule).valid
        if row["certified"]:
            verdicts = rule.run(golden.rubric, jk.read_cases(own), progress=False)
            result = jk.gate(golden, rule, verdicts, min_pass_rate=min(truth + 0.02, 1))
            rates = result.criteria["quality"]
            row |= {
                "judge": rates.rate.raw.value,
                "untested": rates.untested / rates.rate.n,
                "green, 2 points under": result.status == "green",
                "holds the truth": rates.estimate.low <= truth <= rates.estimate.high,
            }
            if truth > 0.1:
                status = jk.gate(golden, rule, verdicts, min_pass_rate=truth - 0.1).status
                row |= {f"{each}, 10 points over": status == each for each in ("green", "red")}
        found.append(row)
    return pd.DataFrame(found).set_index("generator").astype(float)


def main(parts):
    if "false" in parts:
        for misses in (0.05, 0.16):
            found = pd.DataFrame([x for n in range(12) for x in false_greens([700, n], misses)])
            print(
                f"False greens, missing {misses:.0%}:", found.astype(float).agg(["sum", "count"]).T
            )
    if "true" in parts:
        for rate, by_verdict in ((r, by) for r in (0.7, 0.8, 0.9) for by in (True, False)):
            found = [true_greens([701, int(100 * rate), n], rate, by_verdict) for n in range(20)]
            share, certified = np.mean(np.concatenate(found)), sum(map(bool, found))
            print(f"{rate:.0%} good, {by_verdict=}: {certified} of 20 certified, {share:.0%} green")
    if "alarm" in parts:
        for fall, tags in ((0.3, 0), (0.3, 50), (0, 5), (0, 200)):
            print(f"A fall of {fall:.0%}, {tags} tags: {alarms([702, tags], fall, tags, 50):.0%}")
    if "begin" in parts:
        for overlap in (0.8, 0.7):
            found = other_generators(PROJECT.parent / "shared/data", range(100, 110), overlap)
            print(
                overlap, found.groupby("generator").mean().round(2).T, found.agg(["sum", "count"]).T
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        main(sys.argv[1:] or ("false", "true", "alarm", "begin"))
