"""What fitting does on public data: python -m tests.benchmarks.fitting ../shared/data [SPLITS]

Each split tunes on a few labels, and measures on all the other cases. Run it in a workspace to
keep the embedded model's answers in that workspace's cache.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import cohen_kappa_score

import judgekit as jk
from tests.benchmarks import public_sets
from tests.support import write_lines


def labelled(public, chosen, folder):
    """A set of the chosen cases, with their labels and the judges' files."""
    cases = [public.cases[n] for n in chosen]
    write_lines(folder / "cases.jsonl", [case.model_dump(exclude_none=True) for case in cases])
    (folder / "golden.toml").write_text(public.settings, encoding="utf-8")
    (folder / "judges").mkdir()
    for name, text in {"embedded.toml": public.judge, **public.files}.items():
        (folder / "judges" / name).write_text(text, encoding="utf-8")
    [criterion] = jk.GoldenSet.open(folder).rubric.criteria
    labels = [
        {"case": public.cases[n].id, "criterion": criterion, "level": public.labels[n]}
        for n in chosen
    ]
    write_lines(folder / "labels/people.jsonl", labels)
    return jk.GoldenSet.open(folder)


def one_split(public, seed, name="embedded", jury=(), size=100):
    """Kappa on the cases outside the fit. An unscored case counts as a miss."""
    order = np.random.default_rng(seed).permutation(len(public.cases))
    chosen, others = order[:size], order[size:]
    people = np.array(public.labels)
    with tempfile.TemporaryDirectory() as folder:
        golden = labelled(public, chosen, Path(folder))
        [criterion] = golden.rubric.criteria.values()

        def verdicts(judge, among):
            return judge.run(golden.rubric, [public.cases[n] for n in among]).verdicts

        def levels(judge):
            return np.array([verdict.score or "" for verdict in verdicts(judge, others)])

        judge, *jurors = (jk.Judge.open(each, within=folder) for each in (name, *jury))
        tuned = jk.tune(golden, judge, jury=jurors).judge or judge
        said = {"judge alone": levels(judge), "fitted": levels(tuned)}
        if criterion.passing:
            # A judge that says nothing useful leaves only the code to be fitted.
            worst, best = criterion.levels
            mute = jk.Judge.from_function(lambda *_: worst, name="mute")
            said["code alone"] = levels(jk.tune(golden, mute).judge or mute)
            seen, unseen = (
                np.array([verdict.probability or 0 for verdict in verdicts(judge, among)])
                for among in (chosen, others)
            )
            threshold = best_threshold(seen, people[chosen] == best)
            said["threshold"] = np.where(unseen >= threshold, best, worst)
    found = {key: cohen_kappa_score(people[others], each) for key, each in said.items()}
    if criterion.passing:
        found["let through"] = (said["fitted"][people[others] == worst] == best).mean()
    return found | {"changed": tuned is not judge}


def best_threshold(chances, good):
    """The usual remedy, for comparison: the cut with the highest kappa on the labelled cases."""
    values = np.unique(chances)
    cuts = (values[1:] + values[:-1]) / 2
    passed = chances >= cuts[:, None]
    by_chance = passed.mean(axis=1) * good.mean() + (1 - passed.mean(axis=1)) * (1 - good.mean())
    return cuts[(((passed == good).mean(axis=1) - by_chance) / (1 - by_chance)).argmax()]


def main(data, splits=30):
    data, pairs = Path(data), public_sets.llmbar(Path(data))
    weak, *others, strong = public_sets.LLMBAR_JUDGES
    jobs = {
        "BEGIN": (public_sets.begin(data), {}),
        "NQ301": (public_sets.nq301(data), {}),
        "EVOUNA": (public_sets.evouna(data), {}),
        "LLMBar, without GPT-4": (pairs, {"name": weak, "jury": others, "size": 50}),
        "LLMBar, ChatGPT with all": (pairs, {"name": weak, "jury": [*others, strong], "size": 50}),
        "LLMBar, GPT-4 with all": (pairs, {"name": strong, "jury": [weak, *others], "size": 50}),
    }
    for title, (public, options) in jobs.items():
        found = pd.DataFrame([one_split(public, seed, **options) for seed in range(int(splits))])
        summary = found.astype(float).agg(["mean", "std"]).round(3)
        print(title, summary.to_string(), sep="\n", end="\n\n", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
