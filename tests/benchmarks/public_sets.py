"""Public data as cases, people's labels and judges. See docs/evidence.md for the credits."""

import json
import random
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

import judgekit as jk

DOCS = Path(__file__).parents[2] / "docs"
EVOUNA_QUESTIONS = 150
EVOUNA_SYSTEMS = ("fid", "gpt35", "chatgpt", "gpt4", "newbing")
LLMBAR_JUDGES = ("ChatGPT", "LLaMA2", "PaLM2", "Falcon", "GPT-4")

ANSWERS = """\
mode = "reference"
[criteria.quality]
definition = "The text gives the expected answer."
pass = "right"
levels = {wrong = "It gives another answer, or none.", right = "It gives the expected answer."}
"""
PAIRS = """\
mode = "pairwise"
[criteria.quality]
definition = "The better output follows the instruction more closely."
"""
EMBEDDED = 'model = "local/google/flan-t5-base"\nevidence = "none"\n'


@dataclass
class PublicSet:
    """`settings` is a golden.toml, `judge` the embedded judge, and `files` go beside that."""

    settings: str
    cases: list
    labels: list
    judge: str = EMBEDDED
    files: dict = field(default_factory=dict)


def begin(data):
    rows = pd.read_csv(data / "begin/begin_dev_wow.tsv", sep="\t", keep_default_na=False)
    cases = [
        jk.Case(id=n, input=r.message, context=r.knowledge, output=r.response, group=r.knowledge)
        for n, r in rows.iterrows()
    ]
    settings, judge = ((DOCS / f"begin/{name}.toml").read_text() for name in ("golden", "untuned"))
    return PublicSet(settings, cases, list(rows.begin_label), judge)


def nq301(data):
    texts, people = (
        pd.read_csv(data / f"nq301/NQ301_{name}.tsv", sep="\t", keep_default_na=False)
        for name in ("BEM", "human")
    )
    rows = texts[["Question", "Gold answers", "Model answer"]].itertuples()
    cases = [
        jk.Case(id=n, input=question, reference=gold, output=answer, group=question)
        for n, question, gold, answer in rows
    ]
    return PublicSet(ANSWERS, cases, [_level(said == "Yes") for said in people["Acceptable?"]])


def evouna(data):
    rows = json.loads((data / "evouna/TQ.json").read_text(encoding="utf-8"))
    rows = random.Random(0).sample([row for row in rows if not row["improper"]], EVOUNA_QUESTIONS)
    answers = [(row, system) for row in rows for system in EVOUNA_SYSTEMS]
    cases = [
        jk.Case(
            id=n,
            input=row["question"],
            reference=row["golden_answer"],
            output=row[f"answer_{system}"] or "",
            group=row["question"],
        )
        for n, (row, system) in enumerate(answers)
    ]
    return PublicSet(ANSWERS, cases, [_level(row[f"judge_{system}"]) for row, system in answers])


def _level(is_right):
    return "right" if is_right else "wrong"


def llmbar(data):
    """Each recorded judge is a function that looks up what it said of a pair in that order."""
    rows = json.loads((data / "llmbar/dataset.json").read_text(encoding="utf-8"))
    cases = [
        jk.Case(id=n, input=row["input"], output=row["output_1"], output_b=row["output_2"])
        for n, row in enumerate(rows)
    ]
    files = {}
    for name in LLMBAR_JUDGES:
        results = data / f"llmbar/evaluators/{name}/Vanilla/result.json"
        said = {}
        for row in json.loads(results.read_text(encoding="utf-8")):
            for order, sides in (("swap = False", "12"), ("swap = True", "21")):
                shown = (row["input"], *(row[f"output_{side}"] for side in sides))
                winner = row["results"][0][order]["winner"]
                said[shown] = dict(zip(sides, "ab", strict=True)).get(winner, "no answer")
        files[f"{name}.toml"] = f'model = "python/{name}.py:judge"'
        files[f"{name}.py"] = (
            f"SAID = {said!r}\n\n"
            "def judge(case, _):\n    return SAID[case.input, case.output, case.output_b]\n"
        )
    return PublicSet(PAIRS, cases, ["ab"[row["label"] - 1] for row in rows], files=files)
