"""Outputs with a known truth, and the steps that a team takes on them.

Run in a workspace folder. Every step goes through the public interface.
"""

import json
import re
import shutil
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from sklearn.metrics import cohen_kappa_score

import judgekit as jk
from tests.stats.simulation import nq301
from tests.support import read_lines, write_lines

SET, CRITERION = "golden/replies", "helpfulness"
GROUP_SIZE = 10
VERSIONS = 10
DRAWS = {"by its verdict": {}, "by a rough score": {"by": "rough"}, "random": {"by": None}}


def version(number):
    """One of several judges that are equally good, and err on different outputs."""

    def read_verdict(case, _criterion):
        verdicts = re.search(r"\[([+-]+)\]", case.output)[1]
        return "helpful" if verdicts[number] == "+" else "unhelpful"

    return jk.Judge.from_function(read_verdict, name="judge")


JUDGE = version(0)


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
        passing = np.where(good, 1 - self.fails_good, self.lets_through)
        verdicts = np.array([chances() < passing for _ in range(VERSIONS)])
        passed, words = verdicts[0], map("".join, np.where(verdicts, "+", "-").T)
        prefix = random.integers(10**9)
        frame = pd.DataFrame(
            {
                "id": [str(row) for row in range(self.outputs)],
                "output": [
                    f"{prefix} {row} {'so ' * (row % 9)}[{w}]" for row, w in enumerate(words)
                ],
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


def labelled_set(world, how, size=100, seed=0):
    """`how` is one of the draws, or "imported" for the file's first rows."""
    golden = fresh_set()
    if how == "imported":
        golden = jk.import_cases(world.file[:size], SET).golden
    else:
        options = DRAWS[how] or {"by": world.run(golden)}
        golden = jk.draw(world.file, SET, size=size, seed=seed, **options).golden
    label(golden, world.labels())
    return golden


def certify(golden, judge=JUDGE):
    return jk.certify(golden.reload(), judge, progress=False)


def draw_label_certify(world, how, size, seed=0):
    """Returns the calibration, and the judge's run on all the outputs."""
    golden = labelled_set(world, how, size, seed)
    return certify(golden), world.run(golden)


def earns_gate(world, how, route):
    """Whether a team that takes this route, with 100 cases, is ever told `gate`."""
    golden, levels, frame = labelled_set(world, how), world.labels(), world.frame
    mistakes = set(frame.id[frame.good != frame.passed]) & golden.by_id.keys()

    def gates(number=0):
        return certify(golden, version(number))[None].grade.name == "gate"

    if route == "skipping its mistakes":
        label(golden, levels | dict.fromkeys(mistakes))
    elif route == "skipping three cases":
        label(golden, levels | dict.fromkeys(list(golden.by_id)[25:90:25]))
    elif route == "deleting its mistakes":
        gates()
        cases = golden.path / "cases.jsonl"
        write_lines(cases, [case for case in read_lines(cases) if case["id"] not in mistakes])
    elif route == "copying its verdicts":
        gates()
        label(
            golden,
            dict(
                zip(frame.id, np.where(frame.passed, "helpful", "unhelpful").tolist(), strict=True)
            ),
        )
    elif route == "ten edits":
        return any(map(gates, range(VERSIONS)))
    elif route == "the tenth version":
        for number in range(VERSIONS - 1):
            jk.calibrate(golden, version(number).run(golden.rubric, golden.cases, progress=False))
        return gates(VERSIONS - 1)
    elif route == "the best of ten in agree":
        rows = frame[frame.id.isin(golden.by_id)] if how == "imported" else frame
        marks = rows.output.str.extract(r"\[" + "(.)" * VERSIONS).eq("+").add_prefix("judge ")
        table = marks.assign(human=rows.good.astype(object).where(rows.id.isin(golden.by_id)))
        found = jk.agree(table, human="human", judge=list(marks))
        return any(each.grade.name == "gate" for each in found.judges.values())
    return gates()


def follow_advice(golden, judge, file, levels, weaker=None, rounds=2):
    """Calibrate, and do as told that many times. Returns the last grade and the labels used."""
    for left in range(rounds, -1, -1):
        label(golden, levels, next(iter(golden.rubric.criteria)))
        grade = certify(golden, judge)[None].grade
        code, facts = (grade.remedy.code, grade.remedy.facts) if grade.remedy else (None, {})
        if left and code == "enlarge_draw":
            golden = jk.draw(**file, size=facts["size"]).golden
        elif left and code == "rare_failures" and weaker:
            file = {"source": weaker.file, "set_path": SET, "by": weaker.run(golden)}
            golden = jk.draw(**file, size=facts["size"]).golden
        else:
            break
    return grade, len(golden.cases)


def with_rare_failures(lets_through, seed, outputs=2000):
    """People pass 98% of the outputs, and 70% of the 500 that a weaker release wrote."""
    world = World(0.98, lets_through, 0.02, seed, outputs=outputs)
    weaker = World(0.7, lets_through, 0.02, [*seed, 1], outputs=500)
    weaker.frame["id"] = "weak " + weaker.frame.id
    golden = labelled_set(world, "by its verdict")
    file = {"source": world.file, "set_path": SET, "by": world.run(golden)}
    return follow_advice(golden, JUDGE, file, world.labels() | weaker.labels(), weaker, rounds=1)


def advice_on_nq301(shared, judge, seed, size=100):
    """A recorded judge's verdicts on 1,490 answers, of which a draw gets people's labels."""
    people, verdicts = (nq301(shared, name) == "Yes" for name in ("human", judge))
    ids = [str(row) for row in range(len(people))]
    frame = pd.DataFrame({"id": ids, "output": ids + pd.Series(np.where(verdicts, " [+]", " [-]"))})
    run = JUDGE.run(fresh_set().rubric, jk.read_cases(frame), progress=False)
    file = {"source": frame, "set_path": SET, "by": run, "seed": seed}
    levels = dict(zip(ids, np.where(people, "helpful", "unhelpful").tolist(), strict=True))
    return follow_advice(jk.draw(**file, size=size).golden, JUDGE, file, levels)


def advice_on_llmbar(shared, judge, seed, size=50):
    """`agree` on a recorded judge's 100 pairs, of which some have people's label at first."""
    rows = json.loads((shared / f"data/llmbar/evaluators/{judge}/Vanilla/result.json").read_bytes())
    sides = {"1": "a", "2": "b"}
    winners = [
        {each["winner"] for each in row["results"][0].values() if isinstance(each, dict)}
        for row in rows
    ]
    table = pd.DataFrame(
        {
            "human": [sides[str(row["label"])] for row in rows],
            "judge": [sides.get(each.pop()) if len(each) == 1 else "tie" for each in winners],
        }
    ).sample(frac=1, random_state=seed)
    for _ in range(3):
        seen = table.assign(human=table.human.where(np.arange(len(table)) < size))
        grade = jk.agree(seen, human="human", judge="judge").grade
        if not (grade.remedy and grade.remedy.code == "label_more"):
            break
        size += grade.remedy.facts["cases"]
    return grade, size


def holds(estimate, truth):
    """None where there is no interval, or nothing for it to hold."""
    if estimate is None or np.isnan(truth):
        return None
    return bool(estimate.low - 1e-9 <= truth <= estimate.high + 1e-9)


def journey(world, how, size=100):
    """Whether each interval that a team is shown about these outputs holds the truth."""
    calibration, run = draw_label_certify(world, how, size)
    found, golden = calibration[CRITERION].agreement, calibration.golden
    return {
        "kappa": holds(found.kappa, world.kappa),
        "let through": holds(found.false_pass, world.false_pass),
        "rate": holds(jk.pass_rate(golden, run, CRITERION).corrected, world.frame.good.mean()),
    }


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
        if certify(golden)[CRITERION].grade.name == "gate":
            return size
    return None


def nq301_rates(shared, seeds):
    """For 100 labels drawn by three judges' votes: coverage, a label's worth, and the width."""
    people = nq301(shared, "human") == "Yes"
    judges = [nq301(shared, name) == "Yes" for name in ("gpt-4", "text-davinci-003", "BEM")]
    ids = [str(row) for row in range(len(people))]
    words = np.where(judges[0], " [+]", " [-]")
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
