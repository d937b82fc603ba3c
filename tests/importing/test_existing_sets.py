"""What a set remembers of an import or a draw, and what it takes from another set's rubric."""

from pathlib import Path

import pandas as pd
import pytest

import judgekit as jk
from tests.support import PASS_FAIL, PROJECT, make_set

SET = "golden/replies"
MAPPING = {"input": "question", "output": "reply"}
FRAME = pd.DataFrame({"question": ["Q1", "Q2"], "reply": ["R1", "R2"]})


def read(golden, columns=None, **cells):
    frame = pd.DataFrame({name: [cell] for name, cell in cells.items()})
    return jk.read_cases(frame, golden=golden, columns=columns)[0].texts


@pytest.mark.parametrize("add", [jk.import_cases, jk.draw])
def test_a_set_remembers_its_columns_and_a_given_or_own_name_stands_in(add):
    golden = add(FRAME, SET, columns=MAPPING).golden
    assert golden.columns == MAPPING
    assert read(golden, question="Q", reply="R", output="No") == {"input": "Q", "output": "R"}
    assert read(golden, input="Q", output="O") == {"input": "Q", "output": "O"}
    assert read(golden, {"output": "new"}, question="Q", reply="R", new="N")["output"] == "N"
    assert read(golden, {"input": ""}, question="Q", reply="R") == {"output": "R"}
    with pytest.warns(jk.JudgekitWarning, match=r"input.*'question'"):
        assert read(golden, reply="R") == {"output": "R"}
    with pytest.raises(jk.InputError, match="'output'"):
        read(golden, question="Q", answer="A")
    assert add(FRAME + "!", SET).golden.cases[-1].input.endswith("!")


def test_the_latest_mapping_comes_first_and_earlier_ones_still_serve():
    golden = make_set([])
    for column in ("reply", "answer", "answer"):
        golden.remember_columns({"output": column})
    assert len((golden.path / "columns.jsonl").read_text().splitlines()) == 2
    assert read(golden, reply="R", answer="A") == {"output": "A"}
    assert read(golden, reply="R") == {"output": "R"}
    with pytest.raises(jk.InputError, match=r"'ouput'.*'output'"):
        golden.remember_columns({"ouput": "reply"})


def test_remembered_columns_find_a_header_below_a_title():
    golden = jk.import_cases(FRAME, SET, columns=MAPPING).golden
    Path("new.csv").write_text("Export;March\nQuestion;Reply\nQ;R\n")
    assert [case.output for case in jk.read_cases("new.csv", golden=golden)] == ["R"]


def test_a_remembered_lack_of_ids_drops_only_unusable_ones():
    golden = jk.import_cases(FRAME.assign(id="same"), SET, columns=MAPPING | {"id": ""}).golden
    assert jk.read_cases(FRAME.assign(id="same"), golden=golden)[0].id == golden.cases[0].id
    assert jk.read_cases(FRAME.assign(id=["x", "y"]), golden=golden)[0].id == "x"


@pytest.mark.parametrize("name", ["support-replies", "error-messages"])
def test_an_examples_rubric_brings_its_criteria_and_nothing_else(name):
    example = jk.GoldenSet.open(PROJECT / "golden" / name)
    golden = jk.draw(FRAME, SET, columns=MAPPING, rubric=example.path / "golden.toml").golden
    assert (golden.rubric, golden.settings.owner) == (example.rubric, "")
    assert "#" not in (golden.path / "golden.toml").read_text()


def test_a_teams_rubric_keeps_its_comments_and_its_owner_unless_one_is_given():
    Path("rubric.toml").write_text('# Agreed in March.\nowner = "support"\n' + PASS_FAIL)
    for owner, expected in [("", "support"), ("sales", "sales")]:
        options = {"columns": MAPPING, "rubric": "rubric.toml", "owner": owner}
        golden = jk.import_cases(FRAME, f"golden/{expected}", **options).golden
        assert golden.settings.owner == expected
        assert "# Agreed in March." in (golden.path / "golden.toml").read_text()


@pytest.mark.parametrize("add", [jk.import_cases, jk.draw])
def test_another_rubric_for_an_existing_set_is_never_passed_over_in_silence(add):
    def remarks(frame, text):
        Path("rubric.toml").write_text(text)
        done = add(frame, SET, columns=MAPPING, rubric="rubric.toml")
        return sum("rubric.toml" in each for each in done.warnings)

    unrelated = PASS_FAIL.replace("quality", "tone")
    assert [remarks(FRAME, text) for text in (PASS_FAIL, PASS_FAIL, unrelated)] == [0, 0, 1]
    assert remarks(FRAME + "!", PASS_FAIL.replace("is right", "is true")) == 1
    with pytest.raises(jk.InputError, match=r"rubric\.toml"):
        remarks(FRAME + "?", unrelated)
    assert len(jk.GoldenSet.open(SET).cases) == 4


def test_a_column_that_was_corrected_is_never_read_again():
    frame = pd.DataFrame({"draft": ["Good one", "Good two"], "reply": ["Bad one", "Bad two"]})
    for column in ("draft", "reply"):
        golden = jk.draw(frame, "golden/plants", size=2, columns={"output": column}).golden
    with pytest.raises(jk.InputError, match="output"):
        jk.read_cases(frame.rename(columns={"reply": "final_reply"}), golden=golden)
