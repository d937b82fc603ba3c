"""What the two benchmarks of `judgekit run` share. Memory is measured on POSIX only."""

import json
import os
import random
import subprocess
import sys
import time
from typing import NamedTuple

from judgekit.display import Bullets, Table, Text, to_markdown
from tests.support import PASS_FAIL, PROJECT, read_lines

CLOSING = "Write back if anything is unclear"
REPLY = json.dumps(
    {
        "explanation": "Each claim in the reply matches the ticket history, and none is invented.",
        "quote": CLOSING,
        "score": "pass",
    }
)
RUN = ["-m", "judgekit", "run", "golden/replies", "mock", "--json", "--out", "verdicts.jsonl"]


class Measured(NamedTuple):
    seconds: float
    cpu: float
    megabytes: float
    output: str


def make_workspace(folder, amount, url, concurrency=8):
    """A set with one criterion, whose cases are the example support replies, each made unique."""
    examples, chance = read_lines(PROJECT / "golden/support-replies/cases.jsonl"), random.Random(0)
    golden = folder / "golden/replies"
    (golden / "judges").mkdir(parents=True)
    with (golden / "cases.jsonl").open("w", encoding="utf-8") as file:
        for number in range(amount):
            case = chance.choice(examples)
            output = f"{case['output']} {CLOSING}, quoting ticket {number}."
            file.write(json.dumps(case | {"id": f"t{number}", "output": output}) + "\n")
    header = 'format = 1\nowner = "team"\nversion = 1\nreviewed = 2026-12-01\n'
    (golden / "golden.toml").write_text(header + PASS_FAIL)
    (golden / "judges/mock.toml").write_text(
        f'model = "vllm/mock-2026-01-01"\nbase_url = "{url}"\nconcurrency = {concurrency}\n'
    )


def measure(arguments, folder):
    """Run Python in a process of its own. Its peak memory is never below this process's."""
    started = time.perf_counter()
    line = [sys.executable, *arguments]
    with subprocess.Popen(line, cwd=folder, stdout=subprocess.PIPE, text=True) as child:
        output = child.stdout.read()
        _, status, used = os.wait4(child.pid, 0)
    assert status == 0, output
    peak_bytes = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    cpu = used.ru_utime + used.ru_stime
    return Measured(time.perf_counter() - started, cpu, peak_bytes / 1e6, output)


def report(title, header, rows, targets):
    outcomes = [f"{target}: {'holds' if met else 'MISSED'}" for target, met in targets.items()]
    print(to_markdown([Text(title), Table(header, rows), Bullets(outcomes)], literal=False))
