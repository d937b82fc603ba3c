"""Tables with a known truth, for the tests of `agree` and for tests/benchmarks/questions.py."""

import json
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import brentq

import judgekit as jk
from tests.stats.simulation import alike_in_groups

SYSTEMS = ("fid", "gpt35", "chatgpt", "gpt4", "newbing")


class Panel(NamedTuple):
    """Raters who each move a share of the cases to another level, alike within a group."""

    shares: tuple = (0.5, 0.5)
    errors: float = 0.05
    raters: int = 2
    group_size: int = 1

    def kappa(self, errors):
        """Between a rater and someone who errs this often."""
        levels = len(self.shares)
        one, other = (
            np.where(np.eye(levels), 1 - each, each / (levels - 1))
            for each in (self.errors, errors)
        )
        table = one.T @ np.diag(self.shares) @ other
        chance = table.sum(axis=0) @ table.sum(axis=1)
        return (table.trace() - chance) / (1 - chance)

    def findings(self, gap, cases, seeds):
        errors = brentq(lambda e: self.kappa(e) - self.kappa(self.errors) - gap, 0, 0.5)
        return [self._parity(np.random.default_rng(seed), errors, cases).finding for seed in seeds]

    def _parity(self, random, judge_errors, cases):
        levels, groups = len(self.shares), np.arange(cases) // self.group_size
        truth = random.choice(levels, cases, p=self.shares)

        def column(errors):
            wrong = alike_in_groups(random, random.random, groups, 0.5) < errors
            return (truth + wrong * random.integers(1, levels, cases)) % levels

        raters = {f"rater{number}": column(self.errors) for number in range(self.raters)}
        table = pd.DataFrame({**raters, "judge": column(judge_errors), "group": groups})
        scale = list(map(str, range(levels)))
        return jk.agree(table, human=list(raters), judge="judge", levels=scale).parity


def evouna(shared):
    """For each system, people's labels and the substring rule's verdicts on 1,938 questions."""
    rows = json.loads((shared / "data/evouna/TQ.json").read_bytes())
    rows = [row for row in rows if not row["improper"]]

    def holds_answer(row, system):
        answers = filter(None, (each.strip() for each in row["golden_answer"].lower().split("/")))
        return any(answer in str(row[f"answer_{system}"]).lower() for answer in answers)

    return {
        system: np.array([(row[f"judge_{system}"], holds_answer(row, system)) for row in rows], int)
        for system in SYSTEMS
    }


def difference(old, new, labelled_old, labelled_new, groups=None, **options):
    """Each release is an array of label and verdict. Only the labels of the given rows are seen."""
    both = np.concatenate([old, new])
    seen = np.isin(np.arange(len(both)), [*labelled_old, *np.add(labelled_new, len(old))])
    table = pd.DataFrame(
        {
            "release": ["old"] * len(old) + ["new"] * len(new),
            "human": np.where(seen, both[:, 0].astype(str), ""),
            "judge": both[:, 1],
            **({} if groups is None else {"group": groups}),
        }
    )
    options |= {"levels": ["0", "1"], "between": "release"}
    return jk.agree(table, human="human", judge="judge", **options).difference


def evouna_differences(old, new, seeds, questions=60):
    groups = np.tile(np.arange(len(old)), 2)
    chosen = (np.random.default_rng(s).choice(len(old), questions, replace=False) for s in seeds)
    return [difference(old, new, rows, rows, groups) for rows in chosen]


STYLE_TRUTH = -0.05


def styled(seed, how, outputs=500, labels=60):
    """People pass 75% of the old release and 70% of the new. The judge likes the new one's style.

    It passes 60% of that release's bad outputs and 10% of the other's, so it prefers the worse.
    """
    random = np.random.default_rng(seed)
    inputs = np.arange(outputs) // (5 if how == "grouped" else 1)
    groups = np.concatenate([inputs, inputs + outputs * (how == "unpaired")])
    ease = alike_in_groups(random, random.random, groups, 0.5).reshape(2, outputs)
    luck = alike_in_groups(random, random.random, groups, 0.5).reshape(2, outputs)
    good = ease < [[0.75], [0.7]]
    passed = luck < np.where(good, [[0.92], [0.98]], [[0.1], [0.6]])
    chosen = [np.arange(labels)] * 2
    if how == "by verdict":
        chosen = [
            [*np.flatnonzero(each)[: labels * 2 // 3], *np.flatnonzero(~each)[: labels // 3]]
            for each in passed
        ]
    old, new = np.stack([good, passed], axis=-1).astype(int)
    drawn = "by_verdict" if how == "by verdict" else "random"
    return difference(old, new, *chosen, groups, drawn=drawn)


def covered(differences, truth):
    return np.mean([each.corrected.low <= truth <= each.corrected.high for each in differences])


def narrowing(differences):
    """The mean width of the corrected intervals over that of the labels alone."""
    ends = np.array([[each.corrected, each.labels_only] for each in differences])
    with_judge, alone = (ends[..., 2] - ends[..., 1]).mean(axis=0)
    return with_judge / alone
