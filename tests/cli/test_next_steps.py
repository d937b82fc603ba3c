"""The command that a result names can be pasted as it is."""

import re
import shlex
from pathlib import Path

import pandas as pd

import judgekit as jk
from tests.judges import labelled_set, replies
from tests.support import make_set, write_lines


def advised(outcome, command):
    words = re.search(rf"`judgekit ({command}\b[^`]*)`", " ".join(outcome.out.split()))[1]
    return shlex.split(words)


def test_from_a_new_judge_to_the_labeller(cli):
    write_lines("outputs.jsonl", replies(100, 50))
    cli("new", "set", "golden/replies")
    Path("golden/replies/judges").mkdir(exist_ok=True)
    Path("golden/replies/judges/rules.py").write_text("def judge(*_):\n    return 'helpful'\n")
    made = cli("new", "judge", "golden/replies", "rules", "--model", "python/rules.py:judge")
    ran = cli(*(word.replace("FILE", "outputs.jsonl") for word in advised(made, "run")))
    drawn = cli(*advised(ran, "draw"))
    assert len(jk.GoldenSet.open("golden/replies").cases) == 100
    assert advised(drawn, "label") == ["label", "golden/replies"]


def test_from_a_weak_judge_through_tuning_to_a_yes(cli):
    cases = replies(40, 20)
    golden = labelled_set(cases)
    write_lines("scored.jsonl", [{**c, "mark": 0.6 + 0.3 * ("good" in c["output"])} for c in cases])
    Path("prompt.txt").write_text("Mark it.")
    outside = {"judge": "rules", "judge_model": "marker", "judge_prompt": "prompt.txt"}
    jk.import_cases(
        "scored.jsonl", golden.path, scores={"quality": "mark"}, cuts={"quality": [0.5]}, **outside
    )
    tuned = cli(*advised(cli("calibrate", "golden/replies", "rules", "--no-report"), "tune"))
    assert advised(tuned, "calibrate") == ["calibrate", "golden/replies", "rules-tuned"]
    assert cli(*advised(tuned, "calibrate"), "--no-report", "--json").json["may_gate"]


def test_two_raters_without_jupyter_settle_through_a_third(cli):
    levels = {"first": ["pass"] * 6, "second": ["pass", "fail", "pass", "fail", "pass", "pass"]}
    golden = make_set(replies(6, 0), levels)
    told = cli("settle", golden.path, "--majority")
    assert "c1, c3" in told.out
    sheet = cli(*(word.replace("NAME", "third") for word in advised(told, "sheet")), "--json")
    rows = pd.read_excel(sheet.json["sheet"], sheet_name=None)
    assert {"c1", "c3"} <= {str(cell) for each in rows.values() for cell in each.to_numpy().flat}
