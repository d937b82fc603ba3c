"""Night after night: false alarms among grouped outputs, and the documented workflow."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml

import judgekit as jk
from tests.judges import (
    edit,
    honest,
    labelled_set,
    replies,
    scripted,
    write_judge,
)
from tests.pages import commands, examples, text_of
from tests.provider import serve
from tests.stats.simulation import report
from tests.support import write_lines


def grouped_outputs(random, night, shape, rate=0.8):
    """20 groups of 10, correlated 0.5. Copies are wholly alike, and name no group."""
    copies = 10 if shape == "copies" else 1
    if shape == "copies":
        passed = np.repeat(random.random(20) < rate, 10)
    else:
        passed = random.random(200) < np.repeat(random.beta(rate, 1 - rate, 20), 10)
    return [
        jk.Case(
            id=n if shape == "same ids" else f"{night}-{n}",
            output=f"Reply {night}-{n // copies} is {'good' if ok else 'bad'}.",
            group=None if shape == "copies" else f"{night}-{n // 10}",
        )
        for n, ok in enumerate(passed)
    ]


def share_of_changes(shape, rates, seed):
    golden, judge, random = labelled_set(replies(40, 20)), scripted({}), np.random.default_rng(seed)
    jk.certify(golden, judge)
    nights = (grouped_outputs(random, night, shape, rate) for night, rate in enumerate(rates))
    results = [jk.gate(golden, judge, outputs, min_pass_rate=0.5) for outputs in nights]
    return np.mean([bool(result.changes) for result in results[1:]])


@pytest.mark.slow
@pytest.mark.parametrize("shape", ["fresh ids", "same ids", "copies"])
def test_unchanged_quality_is_rarely_a_real_change(shape):
    alarms = share_of_changes(shape, [0.8] * 61, seed=0)
    # At 5%, more than 7 of 60 happens once in a hundred. Ignoring the groups gives about 25.
    assert report(f"nights in groups, {shape}, false alarms", alarms) <= 7 / 60


@pytest.mark.parametrize("shape", ["fresh ids", "same ids"])
def test_a_large_change_among_groups_is_still_found(shape):
    assert share_of_changes(shape, [0.9, 0.4] * 6, seed=0) >= 0.7


def test_a_baseline_without_groups_is_still_compared():
    golden, judge, random = labelled_set(replies(40, 20)), scripted({}), np.random.default_rng(0)
    jk.certify(golden, judge)
    first, second = (grouped_outputs(random, n, "", rate) for n, rate in enumerate((0.95, 0.2)))
    jk.gate(golden, judge, first, min_pass_rate=0.5, save_baseline="old")
    file = golden.path / "baselines/old.json"
    stored = json.loads(file.read_text())
    del stored["groups"], stored["earlier"]
    file.write_text(json.dumps(stored))
    assert "fell" in jk.gate(golden, judge, second, min_pass_rate=0.5, baseline="old").changes[0]


def files_under(paths):
    found = (file for path in map(Path, paths.split()) for file in (path, *path.rglob("*")))
    return {file.as_posix(): file.read_text(encoding="utf-8") for file in found if file.is_file()}


def run_night(cli, outputs, cache):
    """The scheduled `outputs` job on a fresh checkout. Gives its exit code and its artifact."""
    shutil.rmtree("reports", ignore_errors=True)
    Path("gate.md").unlink(missing_ok=True)
    write_lines("outputs.jsonl", outputs)
    workflow = yaml.safe_load(examples(text_of("docs/pipeline.md"), "yaml")[0])
    code, artifact = 0, {}
    for step in workflow["jobs"]["outputs"]["steps"]:
        condition, action = step.get("if", ""), step.get("uses", "").partition("@")[0]
        if re.search(r"FULL != 'true'", condition) or (code and "always()" not in condition):
            continue
        if action == "actions/cache/restore":
            for name, text in cache.items():
                Path(name).parent.mkdir(parents=True, exist_ok=True)
                Path(name).write_text(text, encoding="utf-8")
        elif action == "actions/cache/save":
            cache.clear()
            cache |= files_under(step["with"]["path"])
        elif action == "actions/upload-artifact":
            artifact = files_under(step["with"]["path"])
        for command in commands(step.get("run", "")):
            code = cli(*command).code
    return code, artifact


@pytest.mark.slow
def test_what_the_documented_workflow_uploads_on_a_green_a_red_and_a_refused_night(cli):
    page, cache = "reports/replies/gpt/gate/report.html", {}

    def night(good, bad):
        rows = [
            {**row, "input": "SECRET question", "output": f"SECRET {row['output']}"}
            for row in replies(good, bad, prefix=f"n{good}-")
        ]
        code, artifact = run_night(cli, rows, cache)
        kept = "".join([*artifact.values(), *cache.values()])
        assert not re.search("SECRET|I read it", kept), "no text, quote or reason leaves the job"
        assert {Path(name).name for name in cache} == {"result.json", "trend.jsonl"}
        return code, artifact

    with serve(honest) as server:
        golden = labelled_set(replies(40, 20))
        judge = write_judge(golden, server, "gpt", extra="temperature = 0")
        jk.certify(golden, judge)

        code, artifact = night(38, 2)
        assert (code, set(artifact)) == (0, {"gate.md", page})
        assert all("Gate: green" in text for text in artifact.values())

        code, artifact = night(20, 20)
        assert (code, set(artifact)) == (1, {"gate.md", page})
        for text in artifact.values():
            assert ("Gate: red" in text, "Gate: green" in text) == (True, False)
            assert "quality fell 45 points" in text

        remembered = dict(cache)
        edit(judge.path, "temperature = 0", "temperature = 1")
        code, artifact = night(40, 0)
        assert (code, set(artifact), cache) == (3, {"gate.md"}, remembered)
        assert "no trustworthy answer" in artifact["gate.md"]
