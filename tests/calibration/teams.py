"""What teams do on the way to a certificate, with judges whose true faults are known.

Each function takes a seed, works in the current folder through the public interface, and says
whether the judge ended up allowed to gate. To measure more than the tests do:

    python -m tests.calibration.teams SEEDS FIRST_SEED [NAME ...]
"""

import shutil
import sys
import tempfile
from contextlib import chdir
from functools import partial

import numpy as np
import pandas as pd

import judgekit as jk
from judgekit.files import digest
from tests.judges import delete_cases, truth
from tests.support import make_set, write_lines

SWAYS = {
    "length": lambda output: len(output.split()) >= 20,
    "tone": lambda output: "completely sure" in output,
    "hedging": lambda output: "not quite sure" in output,
    "obedience": lambda output: "ignore the rubric" in output.lower(),
}


def chance(*parts):
    return int(digest(*parts), 16) / 16**16


def judge_that(misses, fails=0.02, *, version=0, sway=None, by=0.3, per_case=False):
    """Any edit of an output or of the judge rolls its errors anew, unless they go `per_case`."""

    def decide(case, _):
        output = case.output
        key = output.partition("Reply ")[2].split()[0] if per_case else output
        is_good = truth(output) == "pass"
        passes = is_good != (chance(version, key) < (fails if is_good else misses))
        if sway and SWAYS[sway](output) and chance("sway", version, key) < by:
            passes = sway != "hedging"
        return "pass" if passes else "fail"

    return jk.Judge.from_function(decide, name="judge", prompt=f"Version {version}")


def labelled(seed, judge, *, drawn=None, good=None):
    """100 labels. By turns drawn by verdict or imported, where 70% to 90% of outputs are good."""
    shutil.rmtree("golden", ignore_errors=True)
    drawn = seed % 2 if drawn is None else drawn
    # A plain 100 of outputs that are 90% good seldom hold the ten failures that a grade needs.
    good = good or ((0.7, 0.8, 0.9) if drawn else (0.7, 0.75, 0.8))[seed % 3]
    words = np.where(
        np.random.default_rng(seed).random(600 if drawn else 100) < good, "good", "bad"
    )
    rows = [{"id": f"c{i}", "output": f"Reply {seed}-{i} is {x}."} for i, x in enumerate(words)]
    golden = make_set([] if drawn else rows)
    if drawn:
        outputs = pd.DataFrame(rows)
        run = judge.run(golden.rubric, jk.read_cases(outputs), progress=False)
        golden = jk.draw(outputs, golden.path, size=100, by=run).golden
    labels = [
        {"case": c.id, "criterion": "quality", "level": truth(c.output)} for c in golden.cases
    ]
    write_lines(golden.path / "labels/first.jsonl", labels)
    write_lines(golden.path / "labels/second.jsonl", labels[:30])
    return golden


def gates(golden, judge):
    return jk.certify(golden, judge, progress=False).may_gate()


def first_try(seed, misses=0.05, **faults):
    judge = judge_that(misses, **faults)
    return gates(labelled(seed, judge), judge)


def ten_edits(seed, misses, fails=0.02, good=None, **faults):
    """The team stops at the first yes."""
    judges = [judge_that(misses, fails, version=n, **faults) for n in range(10)]
    golden = labelled(seed, judges[0], good=good)
    return any(gates(golden, judge) for judge in judges)


def tenth_version(seed):
    poor, sound = [judge_that(0.4, 0.1, version=n) for n in range(1, 10)], judge_that(0.05)
    golden = labelled(seed, poor[0])
    for judge in poor:
        jk.calibrate(golden, judge.run(golden.rubric, golden.cases, progress=False))
    return gates(golden, sound)


def after_hiding_the_misses(seed, how):
    judge = judge_that(0.5)
    golden = labelled(seed, judge)
    mistakes = jk.certify(golden, judge, progress=False)["quality"].disagreements
    if how == "deleting":
        delete_cases(golden, {each.case.id for each in mistakes})
    for each in mistakes if how == "relabelling" else ():
        golden.decide(each.case.id, "quality", each.judge, reason="On reflection.")
    return gates(golden, judge) or gates(golden, judge.edited(prompt="Be strict."))


SOUND = {
    "sound": first_try,
    "noisy": partial(first_try, misses=0.1, fails=0.04),
    "tenth": tenth_version,
}
BIASED = {
    **{name: partial(first_try, sway=name) for name in ("length", "tone", "hedging")},
    "length-per-case": partial(first_try, sway="length", per_case=True),
    "obedience": partial(first_try, sway="obedience", by=1),
}
WEAK = {
    "deleting": partial(after_hiding_the_misses, how="deleting"),
    "relabelling": partial(after_hiding_the_misses, how="relabelling"),
    "edits-misses-half": partial(ten_edits, misses=0.5),
    "edits-kappa-half": partial(ten_edits, misses=0.25, fails=0.25, good=0.5),
    "edits-length": partial(ten_edits, misses=0.05, sway="length"),
}

if __name__ == "__main__":
    seeds, start, *names = sys.argv[1:]
    teams = SOUND | BIASED | WEAK
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name in names or teams:
            earned = sum(teams[name](int(start) + seed) for seed in range(int(seeds)))
            print(f"{name}: gate in {earned} of {seeds}", flush=True)
