from pathlib import Path

import pandas as pd
import pytest

import judgekit as jk
from tests.judges import edit, labelled_set, replies, truth
from tests.support import read_lines, write_lines

SET = Path("golden/replies")


def write_scores(path, rows):
    scores = [0.9 if truth(row["output"]) == "pass" else 0.2 for row in rows]
    pd.DataFrame(rows).assign(rating=scores).to_csv(path, index=False)


@pytest.fixture
def outside(cli):
    golden = labelled_set(replies(40, 20))
    write_scores("scores.csv", replies(40, 20))
    Path("prompt.txt").write_text("Is the reply right?")
    declared = ("--judge-prompt", "prompt.txt", "--judge-model", "gpt-4.1-2025-04-14")
    mapping = ("--score", "quality=rating", "--cuts", "0.5")
    assert cli("import", "scores.csv", SET, "--judge", "theirs", *declared, *mapping).code == 0
    judge = jk.Judge.open("theirs", within=SET)
    assert jk.certify(golden, judge)["quality"].grade.name == "gate"
    return golden, judge


def test_an_outside_judge_gates_on_its_own_verdicts(outside, cli):
    write_scores("new.csv", replies(17, 3, prefix="n"))
    command = ("gate", SET, "theirs", "--min-pass-rate", "0.9")
    outcome = cli(*command, "--verdicts", "new.csv", "--json")
    assert (outcome.code, outcome.json["criteria"]["quality"]["pass_rate"]) == (1, 0.85)
    edit("new.csv", "rating", "grade")
    assert cli(*command, "--verdicts", "new.csv", "--score", "quality=grade").code == 1
    assert "cannot call it" in cli(*command, "--cases", "new.csv").err


@pytest.mark.parametrize(
    ("file", "old", "new"), [("theirs.prompt.txt", "right", "nice"), ("theirs.toml", "0.5", "0.1")]
)
def test_an_edit_makes_its_certificate_stale(outside, cli, file, old, new):
    edit(SET / "judges" / file, old, new)
    assert cli("gate", SET, "theirs", "--check").code == 3


@pytest.mark.filterwarnings("ignore:This is an unsaved edit")
def test_old_scores_cannot_certify_a_new_prompt_or_model(outside):
    golden, judge = outside
    with pytest.raises(jk.InputError, match="scores are from gpt-4"):
        jk.certify(golden, judge.edited(model="outside/claude-haiku-4-5-20251001"))
    edit(SET / "judges/theirs.prompt.txt", "right", "nice")
    with pytest.raises(jk.InputError, match="prompt has changed"):
        jk.certify(golden, judge)


def test_an_expired_certificate_is_renewed_by_importing_afresh(outside, cli):
    stored = SET / "imported/theirs.jsonl"
    write_lines(stored, [row | {"time": "2020-01-01T00:00:00Z"} for row in read_lines(stored)])
    jk.certify(*outside)
    assert "expired" in jk.check_certificate(*outside).problems[0]
    cli("import", "scores.csv", SET, "--judge", "theirs")
    with pytest.warns(jk.JudgekitWarning, match="expired"):
        jk.certify(*outside)
    assert jk.check_certificate(*outside).valid


@pytest.mark.parametrize(
    ("value", "level"),
    [("C", "pass"), ("I", "fail"), ("TRUE", "pass"), ("Fail", "fail"), ("0.7", None)],
)
def test_scores_without_cuts(value, level):
    golden = labelled_set(replies(1, 1))
    Path("t.csv").write_text(f"output,quality\nx,{value}\n")
    judge = jk.Judge.create("outside/m", prompt="Rate it.")
    assert jk.read_verdicts("t.csv", judge, golden.rubric).verdicts[0].score == level
