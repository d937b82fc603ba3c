"""`agree` and the report as sets grow: python -m tests.benchmarks.scale"""

import json
import random
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from pathlib import Path

import judgekit as jk
from tests.benchmarks.judging import CLOSING, make_workspace, measure, report
from tests.support import write_lines

SIZES, ROUNDS = (1_000, 10_000, 100_000), 3
LEVELS = ("fail", "pass")

AGREE = ["-m", "judgekit", "agree", "ratings.csv", "--human", "human", "--judge", "judge", "--json"]
REPORT = ["-m", "judgekit", "report", "golden/replies", "mock", "--json"]

# Each times its own work, after its imports and with the table in memory.
PRELUDE = """
import time, numpy as np, pandas as pd
from sklearn.metrics import cohen_kappa_score
from judgekit import agree
table = pd.read_csv("ratings.csv")
human, judge = ((table[side] == "pass").to_numpy(int) for side in ("human", "judge"))
chance, started = np.random.default_rng(0), time.perf_counter()
"""
BOOTSTRAP = """
for _ in range(1000):
    rows = chance.integers(len(table), size=len(table))
    cohen_kappa_score(human[rows], judge[rows])
"""
OURS = 'agree(table, human="human", judge="judge").to_dict()'

ONE_PLOT = """
import nbformat, papermill
from nbconvert import HTMLExporter
cell = nbformat.v4.new_code_cell("import seaborn; seaborn.lineplot(x=[1, 2, 3], y=[1, 4, 9]);")
kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
nbformat.write(nbformat.v4.new_notebook(cells=[cell], metadata={"kernelspec": kernel}), "in.ipynb")
papermill.execute_notebook("in.ipynb", "out.ipynb", progress_bar=False)
open("out.html", "w", encoding="utf-8").write(HTMLExporter().from_filename("out.ipynb")[0])
"""


def store_calibration(folder):
    """Label the set, and store the verdicts of a judge that is wrong on one case in seven."""
    with chdir(folder):
        golden, chance = jk.GoldenSet.open("golden/replies"), random.Random(0)
        human = {case.output: chance.random() < 0.7 for case in golden.cases}
        judge = {output: passed != (chance.random() < 1 / 7) for output, passed in human.items()}
        labels = (
            {"case": case.id, "criterion": "quality", "level": LEVELS[human[case.output]]}
            for case in golden.cases
        )
        write_lines(golden.labels_file("first"), labels)
        rows = (f"{LEVELS[human[output]]},{LEVELS[judge[output]]}\n" for output in human)
        Path("ratings.csv").write_text("human,judge\n" + "".join(rows))

        def verdict(case, _):
            return {
                "explanation": "It fits.",
                "quote": CLOSING,
                "score": LEVELS[judge[case.output]],
            }

        run = jk.Judge.from_function(verdict, name="mock").run(
            golden.rubric, golden.cases, progress=False
        )
        jk.calibrate(golden, run).save()


def prepare(folder, size):
    make_workspace(Path(folder), size, "http://127.0.0.1/never-called")
    with ProcessPoolExecutor(1) as elsewhere:  # Keeps this process small, for `measure`.
        elsewhere.submit(store_calibration, folder).result()


def median(arguments, folder):
    return sorted(measure(arguments, folder) for _ in range(ROUNDS))[ROUNDS // 2]


def work_seconds(code, folder):
    script = f"{PRELUDE}{code}\nprint(time.perf_counter() - started)"
    return float(measure(["-c", script], folder).output)


def main():
    with tempfile.TemporaryDirectory() as folder:
        prepare(folder, 100)
        plot, small = median(["-c", ONE_PLOT], folder), median(REPORT, folder)
    agreed, rendered, pages = {}, {}, {}
    for size in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            prepare(folder, size)
            agreed[size], rendered[size] = median(AGREE, folder), measure(REPORT, folder)
            pages[size] = Path(json.loads(rendered[size].output)["report"]).read_bytes()
            if size == SIZES[-1]:
                bootstrap, ours = work_seconds(BOOTSTRAP, folder), work_seconds(OURS, folder)
    rows = [
        (
            f"{size:,}",
            *(f"{x.seconds:.2f} s, {x.megabytes:.0f} MB" for x in (agreed[size], rendered[size])),
            f"{len(pages[size]) / 1e6:.1f} MB",
        )
        for size in SIZES
    ]
    report(
        f"At 100,000, 1,000 bootstrap kappas take {bootstrap:.2f} s and jk.agree {ours:.2f} s: "
        f"{bootstrap / ours:.0f} times faster. A one-plot notebook takes {plot.seconds:.2f} s and "
        f"a report on 100 cases {small.seconds:.2f} s: {small.seconds / plot.seconds:.2f} times.",
        ("Cases", "judgekit agree", "judgekit report", "The HTML file"),
        rows,
        {
            "agree is 20 times faster than the bootstrap": bootstrap >= 20 * ours,
            "A small report takes at most twice a plot's time": small.seconds <= 2 * plot.seconds,
            "The largest report is under 10 MB, and says what it left out": (
                len(pages[100_000]) < 10e6 and b"are left out" in pages[100_000]
            ),
            "Ten times the cases take at most ten times the time and memory": all(
                each[100_000].seconds <= 10 * each[10_000].seconds
                and each[100_000].megabytes <= 10 * each[10_000].megabytes
                for each in (agreed, rendered)
            ),
        },
    )


if __name__ == "__main__":
    main()
