"""A cached `judgekit run` against a plain rewrite: python -m tests.benchmarks.scale_run"""

import json
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from pathlib import Path

import judgekit as jk
from tests.benchmarks.judging import REPLY, RUN, make_workspace, measure, report
from tests.provider import serve

SIZES, ROUNDS = (1_000, 10_000, 100_000), 3

PLAIN_PASS = """
import hashlib, json

with open("golden/replies/cases.jsonl", "rb") as cases, open("plain.jsonl", "w") as copy:
    for line in cases:
        row = json.loads(line)
        row["hash"] = hashlib.sha256(line).hexdigest()
        copy.write(json.dumps(row) + "\\n")
"""


def fill_cache(folder):
    """Store what a first run would, without its minutes of calls."""
    from judgekit.judging.backend import Reply
    from judgekit.judging.runner import open_cache

    with chdir(folder), open_cache() as cache:
        golden = jk.GoldenSet.open("golden/replies")
        judge = jk.Judge.open("mock", within=golden.path)
        [task] = judge.tasks(golden.rubric).values()
        reply = Reply(REPLY, judge.settings.model_name, "fp_1", 400, 40, 0.8, time.time())
        for question in task.questions(golden.cases, 0):
            cache.put(task.backend.key(question), reply)


def compare(size, url):
    with tempfile.TemporaryDirectory() as folder:
        make_workspace(Path(folder), size, url)
        with ProcessPoolExecutor(1) as elsewhere:  # Keeps this process small, for `measure`.
            elsewhere.submit(fill_cache, folder).result()
        rounds = [
            (measure(["-c", PLAIN_PASS], folder), measure(RUN, folder)) for _ in range(ROUNDS)
        ]
    plain, cached = (sorted(each)[ROUNDS // 2] for each in zip(*rounds, strict=True))
    result = json.loads(cached.output)
    assert (result["cached"], result["unscored"]) == (size, 0)
    return plain, cached


def main():
    with serve(REPLY) as server:
        results = {size: compare(size, server.url) for size in SIZES}
    assert not server.requests
    rows = [
        (
            f"{size:,}",
            f"{plain.seconds:.2f}",
            f"{cached.seconds:.2f}",
            f"{cached.seconds / plain.seconds:.1f}",
            f"{cached.cpu / plain.cpu:.1f}",
            f"{cached.megabytes:.0f}",
        )
        for size, (plain, cached) in results.items()
    ]
    (_, tenth), (plain, whole) = results[10_000], results[100_000]
    report(
        f"One criterion, whole processes; the median of {ROUNDS}",
        ("Cases", "Plain pass, s", "Cached run, s", "Ratio", "Ratio of CPU time", "Peak MB"),
        rows,
        {
            "At most 5 times the plain pass at 100,000": whole.seconds <= 5 * plain.seconds,
            "Under 1 GB": whole.megabytes < 1000,
            "Ten times the cases take at most ten times the time and memory": (
                whole.seconds <= 10 * tenth.seconds and whole.megabytes <= 10 * tenth.megabytes
            ),
        },
    )


if __name__ == "__main__":
    main()
