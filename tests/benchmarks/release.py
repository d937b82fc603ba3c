"""Today's commands against the latest release's: python -m tests.benchmarks.release"""

import compileall
import io
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

from tests.benchmarks.judging import make_workspace, measure, report
from tests.support import PROJECT, read_lines, write_lines

RELEASE, OUTPUTS, ROUNDS = "7df4c46", 100_000, 3
# Right about every output, so that it earns a certificate in both versions.
JUDGE = """
import re


def judge(case, criterion):
    return "pass" if int(re.search(r"ticket (\\d+)\\.", case.output)[1]) % 5 else "fail"
"""
SET = "golden/replies"
COMMANDS = {
    "run": f"run {SET} rules --cases outputs.jsonl",
    "draw": f"draw outputs.jsonl {SET} --by rules --size 100",
    "calibrate": f"calibrate {SET} rules --no-report --probes",
    "gate": f"gate {SET} rules --cases outputs.jsonl --min-pass-rate 0.6",
}


def export_release(folder):
    archive = subprocess.check_output(["git", "archive", RELEASE, "judgekit"], cwd=PROJECT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    return folder


def prepare(folder):
    make_workspace(folder, OUTPUTS, "http://127.0.0.1/never-called")
    cases = folder / SET / "cases.jsonl"
    cases.rename(folder / "outputs.jsonl")
    cases.touch()
    (folder / SET / "judges/rules.py").write_text(JUDGE)
    (folder / SET / "judges/rules.toml").write_text('model = "python/rules.py:judge"\n')


def label(folder):
    labels = [
        {"case": id_, "criterion": "quality", "level": "pass" if int(id_[1:]) % 5 else "fail"}
        for id_ in (case["id"] for case in read_lines(folder / SET / "cases.jsonl"))
    ]
    for rater in ("first", "second"):
        write_lines(folder / SET / f"labels/{rater}.jsonl", labels)


def journey(source, start):
    """Each command's cost, with the package in `source`, on a copy of the starting folder."""

    def judgekit(name):
        program = f"import sys; sys.path.insert(0, {str(source)!r}); import judgekit.__main__"
        return measure(["-c", program, *COMMANDS[name].split(), "--json"], folder)

    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(start, Path(scratch, "workspace"))
        costs = {name: judgekit(name) for name in ("run", "draw")}
        label(folder)
        judgekit("calibrate")  # Fills the cache.
        return costs | {name: judgekit(name) for name in ("calibrate", "gate")}


def median(runs):
    return sorted(runs)[ROUNDS // 2]


def main():
    with tempfile.TemporaryDirectory() as scratch:
        start, release = Path(scratch, "start"), export_release(Path(scratch, "release"))
        prepare(start)
        for source in (release, PROJECT):  # As installing does.
            compileall.compile_dir(source / "judgekit", quiet=1)
        rounds = [(journey(release, start), journey(PROJECT, start)) for _ in range(ROUNDS)]
        pandas = median(measure(["-c", "import pandas"], start) for _ in range(ROUNDS))
    old, new = (
        {name: median(each[name] for each in version) for name in COMMANDS}
        for version in zip(*rounds, strict=True)
    )
    rows = [
        (
            name,
            *(f"{x[name].seconds:.2f} s, {x[name].megabytes:.0f} MB" for x in (old, new)),
            f"{new[name].seconds / old[name].seconds:.2f}",
            f"{new[name].megabytes / old[name].megabytes:.2f}",
        )
        for name in COMMANDS
    ]
    targets = {
        f"{name} takes at most 1.2 times the time and memory": (
            new[name].seconds <= 1.2 * old[name].seconds
            and new[name].megabytes <= 1.2 * old[name].megabytes
        )
        for name in ("run", "draw", "gate")
    }
    targets[f"calibrate is slower by at most the import of pandas, {pandas.seconds:.2f} s"] = (
        new["calibrate"].seconds <= old["calibrate"].seconds + pandas.seconds
    )
    report(
        f"{OUTPUTS:,} outputs and 100 labels; the median of {ROUNDS}",
        ("Command", RELEASE, "Today", "Ratio of time", "Ratio of memory"),
        rows,
        targets,
    )


if __name__ == "__main__":
    main()
