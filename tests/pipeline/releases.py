"""Two releases with a known truth, and the public steps that compare them."""

from pathlib import Path

import numpy as np
import pandas as pd

import judgekit as jk
from tests.support import make_set, write_lines


def read_verdict(case, _criterion):
    return "pass" if case.output.endswith("passed") else "fail"


JUDGE = jk.Judge.from_function(read_verdict, name="judge")


def release(name, good, passed):
    """Every release uses the same ids. A text says what people and the judge make of it."""
    return [
        {
            "id": f"q{n}",
            "input": f"Question {n}?",
            "output": f"{name} {n} is {'good' if ok else 'bad'}, {'passed' if said else 'failed'}",
            "tags": ["odd" if n % 2 else "even"],
        }
        for n, (ok, said) in enumerate(zip(good, passed, strict=True))
    ]


def styled(seed, outputs=300):
    """People pass 75% of the old release and 65% of the new, whose style the judge likes.

    It passes 70% of the new release's bad outputs and 10% of the old one's, and so prefers it.
    """
    random = np.random.default_rng(seed)
    shared, own = random.random(outputs), random.random((2, outputs))
    good = np.where(random.random((2, outputs)) < 0.7, shared, own) < [[0.75], [0.65]]
    passed = random.random((2, outputs)) < np.where(good, [[0.92], [0.98]], [[0.1], [0.7]])
    return release("Plain", good[0], passed[0]), release("Showy", good[1], passed[1])


def write(old, new):
    return write_lines("old.jsonl", old), write_lines("new.jsonl", new)


def label(golden):
    rows = [
        {"case": c.id, "criterion": "quality", "level": "pass" if " good" in c.output else "fail"}
        for c in golden.reload().cases
    ]
    write_lines(golden.path / "labels" / "ana.jsonl", rows)


def compared(old, new, name, *, paired=True, size=60, seed=0):
    """Draw, label, calibrate and rate. `old` and `new` are each a release's rows and its run."""
    golden = make_set([], path=Path("golden", name))
    frames = [pd.DataFrame(rows) for rows, _ in (old, new)]
    if paired:
        jk.draw(frames[1], golden.path, against=frames[0], size=size, seed=seed)
    else:
        for frame, (_, run) in zip(frames, (old, new), strict=True):
            jk.draw(frame, golden.path, by=run, size=size, seed=seed)
    label(golden)
    jk.certify(golden, JUDGE, progress=False, cache=False)
    return jk.rate(golden, JUDGE, new[1], against=old[1]).to_dict()["criteria"]["quality"]


def judged(rows):
    rubric = make_set([], path="golden/rubric").rubric
    return rows, JUDGE.run(rubric, [jk.Case(**row) for row in rows], progress=False, cache=False)


def covered(found, truth):
    return np.mean(
        [each["difference_ci"][0] <= truth <= each["difference_ci"][1] for each in found]
    )


def narrowing(found):
    return np.mean(
        [np.ptp(x["difference_ci"]) / np.ptp(x["labels_only_difference_ci"]) for x in found]
    )
