"""Outputs with a known truth, and the steps that a team takes on them.

Run in a workspace folder. Every step goes through the public interface.
"""

import shutil
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from sklearn.metrics import cohen_kappa_score

import judgekit as jk
from tests.stats.simulation import nq301
from tests.support import write_lines

SET, CRITERION = "golden/replies", "helpfulness"
GROUP_SIZE = 10
DRAWS = {
    "by its verdict": {"method": "by_verdict"},
    "by a rough score": {"method": "spread", "by": "rough"},
    "random": {"method": "random", "by": None},
}


def read_verdict(case, _criterion):
    return "helpful" if case.output.endswith("passed") else "unhelpful"


JUDGE = jk.Judge.from_function(read_verdict, name="judge")


@dataclass
class World:
    """People pass `rate` of the outputs. The judge lets some failures through, and fails some."""

    rate: float
    lets_through: float
    fails_good: float
    seed: object
    grouped: bool = False
    outputs: int = 1000

    @cached_property
    def frame(self):
        random, groups = np.random.default_rng(self.seed), np.arange(self.outputs) // GROUP_SIZE

        def chances():
            """With groups, two values in one group are correlated 0.5."""
            own, shared = random.random(self.outputs), random.random(self.outputs)[groups]
            return np.where(random.random(self.outputs) < self.grouped * 0.5**0.5, shared, own)

        good = chances() < self.rate
        passed = chances() < np.where(good, 1 - self.fails_good, self.lets_through)
        words = np.where(passed, "passed", "failed")
        prefix = random.integers(10**9)
        frame = pd.DataFrame(
            {
                "id": [str(row) for row in range(self.outputs)],
                "output": [f"{prefix} {row} {'so ' * (row % 9)}{w}" for row, w in enumerate(words)],
                "tags": random.choice(["billing", "legal", "other"], self.outputs),
                "rough": random.normal(0.3 + 0.4 * good, 0.2).clip(0, 1).round(3),
                "good": good,
                "passed": passed,
            }
        )
        return frame.assign(group=groups.astype(str)) if self.grouped else frame

    @property
    def file(self):
        """What the team has, without the truth."""
        return self.frame.drop(columns=["good", "passed"])

    @property
    def kappa(self):
        return cohen_kappa_score(self.frame.good, self.frame.passed)

    @property
    def false_pass(self):
        return self.frame.passed[~self.frame.good].mean()

    def run(self, golden):
        if "verdicts" not in self.__dict__:
            self.verdicts = JUDGE.run(golden.rubric, jk.read_cases(self.file), progress=False)
        return self.verdicts

    @cached_property
    def later(self):
        """Other outputs, of which people pass ten in a hundred fewer."""
        return replace(self, rate=self.rate - 0.1, seed=[*self.seed, 1])

    def labels(self):
        levels = np.where(self.frame.good, "helpful", "unhelpful")
        return dict(zip(self.frame.id, levels.tolist(), strict=True))


def fresh_set():
    shutil.rmtree("golden", ignore_errors=True)
    shutil.rmtree("reports", ignore_errors=True)
    return jk.new_set(SET)


def label(golden, levels, criterion=CRITERION):
    """One rater labels every case rightly, and a second the first twenty."""
    given = [(case, levels[case]) for case in golden.by_id if levels[case]]
    rows = [{"case": case, "criterion": criterion, "level": level} for case, level in given]
    write_lines(golden.path / "labels/first.jsonl", rows)
    write_lines(golden.path / "labels/second.jsonl", rows[:20])


def draw_label_certify(world, how, size, seed=0):
    """Returns the calibration, and the judge's run on all the outputs."""
    run = world.run(fresh_set())
    golden = jk.draw(world.file, SET, size=size, seed=seed, **{"by": run} | DRAWS[how]).golden
    label(golden, world.labels())
    return jk.certify(golden, JUDGE, progress=False), run


def holds(estimate, truth):
    """None where there is no interval, or nothing for it to hold."""
    if estimate is None or np.isnan(truth):
        return None
    return bool(estimate.low - 1e-9 <= truth <= estimate.high + 1e-9)


def journey(world, how, size=100):
    """What a team is told about these outputs and about worse ones later, against the truth."""
    calibration, _ = draw_label_certify(world, how, size)
    golden, found = calibration.golden, calibration[CRITERION].agreement
    gates = jk.check_certificate(golden, JUDGE).valid
    outcome = {
        "earns gate": gates,
        "kappa": holds(found.kappa, world.kappa),
        "let through": holds(found.false_pass, world.false_pass),
    }
    for when, outputs in (("rate", world), ("later", world.later)):
        verdicts = outputs.run(golden)
        truth, corrected = outputs.frame.good.mean(), None
        outcome[f"false green, {when}"] = False
        if gates:
            # The hardest threshold to refuse: just above the truth.
            threshold = min(truth + 1e-6, 1)
            result = jk.gate(golden, JUDGE, verdicts, min_pass_rate=threshold, corrected=True)
            outcome[f"false green, {when}"] = result.status == "green" and truth < threshold
            corrected = result.criteria[CRITERION].rate.corrected
        outcome[when] = holds(
            corrected or jk.pass_rate(golden, verdicts, CRITERION).corrected, truth
        )
    return outcome


def shares(outcomes):
    """How often each thing happened, among the journeys in which it could."""
    return pd.DataFrame(outcomes).astype(float).mean()


def labels_until_gate(kappa, seed, looks):
    """Label a set of which half fails, calibrating at each look. None if it never earns `gate`."""
    world = World(0.5, (1 - kappa) / 2, (1 - kappa) / 2, seed, outputs=max(looks))
    fresh_set()
    for size in looks:
        golden = jk.import_cases(world.file[:size], SET).golden
        label(golden, world.labels())
        if jk.certify(golden, JUDGE, progress=False)[CRITERION].grade.name == "gate":
            return size
    return None


def nq301_rates(shared, seeds):
    """For 100 labels drawn by three judges' votes: coverage, a label's worth, and the width."""
    people = nq301(shared, "human") == "Yes"
    judges = [nq301(shared, name) == "Yes" for name in ("gpt-4", "text-davinci-003", "BEM")]
    ids = [str(row) for row in range(len(people))]
    words = np.where(judges[0], "passed", "failed")
    frame = pd.DataFrame({"id": ids, "output": ids + pd.Series(words), "votes": sum(judges)})
    levels = dict(zip(ids, np.where(people, "helpful", "unhelpful").tolist(), strict=True))
    run = JUDGE.run(fresh_set().rubric, jk.read_cases(frame), progress=False)
    rates = []
    for seed in seeds:
        fresh_set()
        golden = jk.draw(frame, SET, size=100, by="votes", seed=seed).golden
        label(golden, levels)
        jk.certify(golden, JUDGE, progress=False)
        rates.append(jk.pass_rate(golden, run, CRITERION).corrected)
    error = np.mean([(rate.value - people.mean()) ** 2 for rate in rates])
    coverage = np.mean([holds(rate, people.mean()) for rate in rates])
    return coverage, people.var() / 100 / error, np.mean([rate.high - rate.low for rate in rates])
