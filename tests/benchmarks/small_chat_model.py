"""What probabilities and a draft do for a small chat model, on a random part of BEGIN.

    python -m tests.benchmarks.small_chat_model begin_dev_wow.tsv

It needs .ci/ollama and .ci/llama-cpp, and takes about ten minutes on one thread.
"""

import random
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import pandas as pd
from sklearn.metrics import roc_auc_score

import judgekit as jk
from judgekit.display import number
from tests.judging.real_servers import start_llama_cpp, start_ollama
from tests.support import PROJECT, write_lines

WEIGHTS, MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct", "llamacpp/smollm2-360m-2024-10-31"
REPLIES, SEED = 150, 0
# The model gives the level alone. Its explanations only copy the case, at five times the cost.
JUDGE = {
    "prompt": (
        "{{criterion}}\n\nKnowledge snippet: {{context}}\n\nReply: {{output}}\n\n"
        "Answer with the level alone."
    ),
    "evidence": "none",
    "max_tokens": 12,
    "probabilities": True,
    "structured": False,
    "concurrency": 1,
    "extra": {"grammar": 'root ::= "Not fully attributable" | "Fully attributable"'},
}
SHORT = {"properties": {"explanation": {"maxLength": 400}}}
DRAFTER = {"max_tokens": 200, "extra": {"response_format": {"json_schema": {"schema": SHORT}}}}


def part_of_begin(file):
    table = pd.read_csv(file, sep="\t", keep_default_na=False)
    rows = random.Random(SEED).sample(list(table.itertuples()), REPLIES)
    cases = [
        {"id": r.Index, "context": r.knowledge, "output": r.response, "group": r.knowledge}
        for r in rows
    ]
    labels = [{"case": r.Index, "criterion": "groundedness", "level": r.begin_label} for r in rows]
    write_lines("part/cases.jsonl", cases)
    write_lines("part/labels/begin.jsonl", labels)
    Path("part/golden.toml").write_text((PROJECT / "docs/begin/golden.toml").read_text())
    return jk.GoldenSet.open("part")


def measure(golden, url):
    judge, drafter = (
        jk.Judge.create(MODEL, name=name, base_url=url, temperature=0, **settings)
        for name, settings in (("small", JUDGE), ("drafter", DRAFTER))
    )
    result = jk.calibrate(golden, judge.run(golden.rubric, golden.cases))["groundedness"]
    rows = [row for row in result.rows if row.verdict.probability is not None]
    good = [row.human in result.criterion.passing for row in rows]
    auc = roc_auc_score(good, [row.verdict.probability for row in rows])
    passed = sum(row.judge in result.criterion.passing for row in result.rows)
    print(f"As it comes: kappa {number(result.agreement.kappa)}, with {passed} replies passed.")
    print(f"{len(rows)} of {REPLIES} verdicts have a probability, whose AUC is {auc:.2f}.\n")
    print(jk.tune(golden, judge, drafter=drafter))


def main(file):
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        (home := Path(folder) / "ollama").mkdir()
        # Ollama only converts the weights. llama.cpp serves them, as it takes a grammar.
        with start_ollama(home, WEIGHTS) as ollama, start_llama_cpp(home, ollama.gguf, 4096) as url:
            measure(part_of_begin(file), url)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
