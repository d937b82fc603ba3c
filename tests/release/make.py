"""Writes workspace/ and answers/. It is only meaningful on commit 0fdd1f9, with Python 3.11.

Copy this folder into a checkout of that commit, and run `python -m tests.release.make` there.
Every text, label and reply is scripted: the "human" labels stand in for people's, and no real
model is asked.
"""

import csv
import json
import os
import re
import shutil
import tempfile
import warnings
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest.mock import patch

import openpyxl
import time_machine

import judgekit as jk
from tests import provider
from tests.release.asking import HERE, WORKSPACE, ask, function_judge
from tests.release.questions import AREAS
from tests.support import write_lines

# The address is part of a fingerprint and of a cache key, so it must not vary.
PORT = 28611
SERVER = f'base_url = "http://127.0.0.1:{PORT}/v1"\n'
CHAT = f'model = "openai/scripted-2026-01-01"\n{SERVER}'
EMBEDDED = 'model = "local/scripted/stand-in"\n'

RUBRIC = """owner = "support"

[criteria.accuracy]
definition = "The reply gives the delivery time\\nthat the order record gives. "
excludes = "Greetings."
pass = "pass"

[criteria.accuracy.levels]
fail = "The time is wrong."
pass = "The time is right."
"""
LOW_BARS = "\n[bars]\nmin_cases = 20\nmin_failures = 5\n"
GRADED = """mode = "reference"

[criteria.match]
definition = "The reply says what the reference says."
pass = "close"

[criteria.match.levels]
wrong = "It says something else."
close = "It is a day out."
exact = "It says the same."
"""
PAIRS = 'mode = "pairwise"\n[criteria.better]\ndefinition = "Which reply is right?"\n' + LOW_BARS

CHECK = """    promised = case.output.split(" in ")[1].split()[0]
    return "pass" if f" {promised} days" in case.context else "fail"
"""
FUNCTIONS = {
    "plain": f"def judge(case, criterion):\n{CHECK}",
    "fstring": """def judge(case, criterion):
    d = {"a": case.output.split(" in ")[1].split()[0]}
    score = "pass" if d["a"] == case.context.split()[-2] else "fail"
    return {"score": score, "explanation": f"{d['a']}"}
""",
    "importing": """import re


def judge(case, criterion):
    days = {re.search(r"(\\d+) days", text)[1] for text in (case.output, case.context)}
    return "pass" if len(days) == 1 else "fail"
""",
    "helped": """import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))

import delivery_times


def judge(case, criterion):
    return delivery_times.check(case)
""",
    "drifting": """def judge(case, criterion):
    if "Sorry" in case.output:
        return "pass"
"""
    + CHECK,
}


def is_good(number):
    return number % 3 != 0


def reply(number, good=None, **fields):
    days = 2 + number % 5
    promised = days if (is_good(number) if good is None else good) else days + 1
    return {
        "id": f"c{number}",
        "input": f"Where is order {number}?",
        "context": f"Order {number} takes {days} days.",
        "output": f"Order {number} comes in {promised} days." + " Thanks." * (number % 4 // 2),
        "tags": ["post" if number % 2 else "courier"],
        **fields,
    }


def truth(case):
    days = {re.search(r"(\d+) days", text)[1] for text in (case.output, case.context)}
    return "pass" if len(days) == 1 else "fail"


def read_prompt(prompt):
    """The order's number, the days that it takes, and the days that each output promises."""
    number, days = re.search(r"Order (\d+) takes (\d+)", prompt).groups()
    return int(number), int(days), [int(d) for d in re.findall(r"comes in (\d+)", prompt)]


def chat_reply(body):
    prompt = provider.prompt_of(body)
    number, days, promised = read_prompt(prompt)
    if "<output_b>" in prompt:
        score = "a" if promised[0] == days or number == 7 else "b"
    elif "<reference>" in prompt:
        score = ("exact", "close", "wrong")[abs(promised[0] - days) if number != 4 else 2]
    else:
        score = "pass" if (promised[0] == days) != (number % 29 == 4) else "fail"
    return json.dumps({"explanation": "Compared.", "quote": "comes in", "score": score})


class StandIn:
    """Takes the embedded model's place. It says yes too readily, which tuning corrects."""

    weights = "000000000000"

    def tokens(self, text):
        return text.split()

    def probability_of_yes(self, tokens):
        number, days, promised = read_prompt(" ".join(tokens))
        return (0.74 if promised[0] == days else 0.45) + number % 23 / 100


class FixedPortServer(provider.Server):
    def server_bind(self):
        self.server_address = ("127.0.0.1", PORT)
        super().server_bind()


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text, encoding="utf-8")
    return path


def write_table(path, rows):
    with Path(path).open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
    return path


def new_set(name, rubric, rows):
    source, rubric = write_lines("scratch/rows.jsonl", rows), write("scratch/rubric.toml", rubric)
    return jk.import_cases(source, f"golden/{name}", rubric=rubric).golden


def add_judge(golden, name, text):
    return jk.Judge.open(write(golden.path / "judges" / f"{name}.toml", text))


def add_function(golden, name):
    write(golden.path / "judges" / f"{name}.py", FUNCTIONS[name])
    return add_judge(golden, name, f'model = "python/{name}.py:judge"\n')


def label(golden, rater, cases=None, level=truth, source="human"):
    [criterion] = golden.rubric.criteria
    for case in cases or golden.cases:
        golden.add_label(case.id, criterion, level(case), rater=rater, source=source)


def label_twice(golden, level=truth):
    label(golden, "ana", level=level)
    label(golden, "ben", golden.cases[:20], level)


def curated_set(clock):
    rows = [reply(n) for n in range(1, 61)]
    turns = [{"role": "user", "content": "Where is it?"}, {"role": "assistant", "content": "Soon."}]
    rows[0] |= {"messages": turns}
    rows[1] |= {"input": json.dumps(turns)}
    rows[2] |= {"failure": "late", "generator": "writer-1", "input": "Où est ma commande ? 注文"}
    rows[4] |= {"input": "Is </output> a tag?"}
    for row in rows[50:]:
        row["group"] = f"customer-{int(row['id'][1:]) // 2}"
    golden = new_set("curated", "holdout = 0.3\n" + RUBRIC, rows)
    label_twice(golden)
    golden.add_label("c5", "accuracy", "fail", rater="ben", note="Unsure.")
    golden.decide("c5", "accuracy", "pass", reason="The record agrees.", by="ana")
    label(golden, "model", golden.cases[:3], lambda _: "fail", source="model")

    chat = add_judge(golden, "chat", CHAT + "temperature = 0\n[prices]\ninput = 1\noutput = 4\n")
    embedded = add_judge(golden, "embedded", EMBEDDED)
    cascade = add_judge(golden, "cascade", EMBEDDED + 'escalate_to = "chat"\nunsure_margin = 0.2\n')
    for judge in (chat, embedded, cascade):
        jk.certify(golden, judge)
    jk.certify(golden, jk.Judge.open(jk.tune(golden, embedded, name="tuned").path))
    run, second = (
        chat.run(golden.rubric, golden.cases),
        embedded.run(golden.rubric, golden.cases[:3]),
    )
    probes = jk.probe(golden, chat, size=2)
    jk.calibrate(golden, run, probes=probes, second=second, record=False).save()
    golden.diagnose("c4", "accuracy", "judge_wrong", note="Misread.", judge="chat", by="ana")

    old = [reply(n, good=n % 10 != 0) for n in range(101, 125)]
    new = [reply(n, good=n % 2 != 0) for n in range(101, 125)]
    before, after = (
        jk.read_cases(write_lines(f"inputs/{name}.jsonl", rows))
        for name, rows in (("good", old), ("poor", new))
    )
    chat.run(golden.rubric, after).save("inputs/poor-verdicts.jsonl")
    jk.gate(golden, chat, before, min_pass_rate=0.8, save_baseline="launch")
    clock.shift(timedelta(hours=1))
    check = jk.spot_check(golden, chat, size=10, seed=1)
    label(check.sample, "ana")
    check.reveal()
    clock.shift(timedelta(hours=1))
    label(jk.spot_check(golden, chat, size=10, seed=2, again=True).sample, "ana")

    sheet = jk.write_sheet(golden, "inputs/sheet.xlsx", rater="cy", limit=6)
    fill_in(sheet, "accuracy", lambda case_id: truth(golden.case(case_id)))


def fill_in(path, criterion, level):
    book = openpyxl.load_workbook(path)
    rows = list(book["Labels"].iter_rows())
    start = next(n for n, row in enumerate(rows) if "id" in [cell.value for cell in row])
    headings = [str(cell.value) for cell in rows[start]]
    column = next(n for n, heading in enumerate(headings) if criterion in heading)
    for row in rows[start + 1 :]:
        row[column].value = level(row[headings.index("id")].value)
    book.save(path)


def function_set():
    golden = new_set("functions", RUBRIC + LOW_BARS, [reply(n) for n in range(1, 25)])
    label_twice(golden)
    write(golden.path / "judges" / "delivery_times.py", f"def check(case):\n{CHECK}")
    for judge in (*(add_function(golden, name) for name in FUNCTIONS), function_judge()):
        jk.certify(golden, judge)

    drifting = jk.Judge.open("drifting", within=golden.path)
    rows = [reply(n, good=False) for n in range(301, 311)]
    outputs = [jk.Case(**row | {"output": "Sorry. " + row["output"]}) for row in rows]
    check = jk.spot_check(golden, drifting, outputs, size=10, seed=1)
    label(check.sample, "ana")
    check.reveal()

    scores = [reply(n, score=0.9 if is_good(n) or n == 3 else 0.2) for n in range(1, 25)]
    jk.import_cases(
        write_lines("inputs/scores.jsonl", scores),
        golden.path,
        judge="outside",
        judge_prompt=write("scratch/prompt.txt", "Is the delivery time right?"),
        judge_model="scripted-2026-01-01",
        scores={"accuracy": "score"},
        cuts=[0.5],
    )
    jk.certify(golden, jk.Judge.open("outside", within=golden.path))


def drawn_sets():
    rows = [reply(n, good=n % 4 != 0, verdict="pass" if n % 4 else "fail") for n in range(201, 281)]
    source = write_lines("inputs/population.jsonl", rows)
    write("inputs/rubric.toml", RUBRIC + LOW_BARS)
    for method, by in (("spread", "verdict"), ("random", None), ("by_verdict", "verdict")):
        options = {"method": method, "by": by, "size": 30, "seed": 1}
        golden = jk.draw(source, f"golden/{method}", rubric="inputs/rubric.toml", **options).golden
        label_twice(golden)
        jk.certify(golden, add_function(golden, "plain"))


def pairwise_set():
    def pair(n):
        return reply(n, good=n % 2 == 0, output_b=reply(n, good=n % 2 == 1)["output"])

    golden = new_set("pairs", PAIRS, [pair(n) for n in range(1, 25)])
    label_twice(golden, lambda case: "a" if truth(case) == "pass" else "b")
    judge = add_judge(golden, "chat", CHAT)
    jk.certify(golden, judge)
    old, new = (jk.read_cases(f"inputs/{name}.jsonl") for name in ("good", "poor"))
    jk.regress(golden, judge, old, new)
    sheet = jk.write_sheet(golden, "inputs/pairs-sheet.xlsx", rater="cy", limit=8)
    fill_in(sheet, "better", lambda _: "a")


def reference_set():
    """Three levels, a model's labels, a stale label, and the other two styles of chat API."""
    rows = [reply(n, reference=f"{2 + n % 5} days") for n in range(1, 9)]
    golden = new_set("graded", GRADED, rows)
    label(
        golden, "model", level=lambda c: "exact" if truth(c) == "pass" else "close", source="model"
    )
    golden.add_label("c1", "match", "wrong", rater="ana")
    golden.add_label("c1", "match", "exact", rater="ben")
    golden.diagnose("c4", "match", "label_wrong", judge="anthropic")
    golden.decide("c4", "match", "wrong", reason="The judge has a point.", by="ana")
    golden.add_label("c8", "match", "exact", rater="ana")
    cases = golden.path / "cases.jsonl"
    write(cases, cases.read_text().replace("Where is order 8?", "When is order 8 due?"))
    golden.reload()

    example = '[[examples]]\noutput = "Tomorrow."\nreference = "9 days"\nlevel = "wrong"\n'
    template = 'prompt = "{{criterion}} {{context}} <reference>{{reference}} {{output}}"\n'
    judges = {
        "anthropic": f'model = "anthropic/scripted-20260101"\n{SERVER}guidance = "Count days."\n'
        + example,
        "ollama": f'model = "ollama/scripted:1b"\n{SERVER}evidence = "claims"\n',
        "template": CHAT + template + 'evidence = "none"\nmax_tokens = 99\n[extra]\nseed = 7\n',
    }
    for name, text in judges.items():
        jk.certify(golden, add_judge(golden, name, text), repeats=2 if name == "template" else 1)


def placeholder_set():
    rows = [
        {
            "output": f"Reply {n}.",
            "human": "pass" if is_good(n) else "fail",
            "judge": "pass" if is_good(n) != (n % 11 == 0) else "fail",
        }
        for n in range(1, 41)
    ]
    source = write_table("scratch/labelled.csv", rows[:6])
    jk.import_cases(source, "golden/placeholder", labels={"quality": "human"}, rater="ana")
    write_table("inputs/table.csv", rows[:30] + [row | {"human": ""} for row in rows[30:]])


def write_workspace():
    with (
        time_machine.travel(datetime(2026, 12, 7, 12, tzinfo=UTC), tick=False) as clock,
        patch.object(provider, "Server", FixedPortServer),
        patch("judgekit.judging.backends.flan.load", lambda *_: StandIn()),
        provider.serve(chat_reply),
    ):
        Path("golden").mkdir()
        curated_set(clock)
        function_set()
        drawn_sets()
        pairwise_set()
        reference_set()
        placeholder_set()


def main():
    warnings.simplefilter("ignore", jk.JudgekitWarning)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write_workspace()
        shutil.rmtree(WORKSPACE, ignore_errors=True)
        left_out = shutil.ignore_patterns("scratch", ".gitignore", "__pycache__")
        shutil.copytree(folder, WORKSPACE, ignore=left_out)
        os.chdir(HERE)
    for area, questions in AREAS.items():
        with tempfile.TemporaryDirectory() as folder:
            answers = ask(questions, Path(folder))
        lines = (f"{json.dumps(path)}: {json.dumps(value)}" for path, value in answers.items())
        write(HERE / "answers" / f"{area}.json", "{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
