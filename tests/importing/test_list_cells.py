import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import judgekit as jk
from judgekit.importing.case_rows import unpacked
from tests.support import make_set, write_lines

PASSAGES = ["Line one\nLine two", "It's free"]
PARAGRAPHS = "Line one\nLine two\n\nIt's free"


@pytest.mark.parametrize("spell", [repr, json.dumps, lambda texts: str(np.array(texts, object))])
@given(texts=st.lists(st.text(st.sampled_from("a '\"\\\n,[]é😀\x1b")), max_size=4))
def test_a_list_gives_its_own_texts(spell, texts):
    assert unpacked(spell(texts)) == "\n\n".join(texts)


@pytest.mark.parametrize("cell", ["[1] A source", "[1, 2]", "['a', ...]", "['a'] or", r"['\d']"])
def test_other_brackets_are_text(cell):
    assert unpacked(cell) == cell


def test_a_list_in_a_cell_reads_as_it_does_from_json():
    frame = pd.DataFrame([{"id": "a", "context": PASSAGES, "reference": PASSAGES, "output": "x"}])
    frame.to_csv("t.csv")
    frame.to_excel("t.xlsx")
    frame.to_json("t.json", orient="records")
    for source in ("t.csv", "t.xlsx", "t.json", pd.read_csv("t.csv")):
        [case] = jk.read_cases(source)
        assert (case.context, case.reference) == (PARAGRAPHS, PARAGRAPHS)


def test_lists_stay_where_they_are_the_task_or_a_json_text():
    row = {"input": "['b', 'a']", "reference": '["a", "b"]', "output": '["a", "b"]'}
    assert jk.read_cases(pd.DataFrame([row]))[0].texts == row
    row = {"context": repr(PASSAGES), "output": "x"}
    assert jk.read_cases(write_lines("t.jsonl", [row]))[0].texts == row


@pytest.mark.parametrize("ids", ["given", "derived", "dropped"])
def test_a_set_that_holds_the_brackets_takes_the_same_file_again(ids):
    row = {"context": repr(PASSAGES), "output": "x"}
    [stored] = jk.read_cases(
        write_lines("t.jsonl", [row | {"id": None if ids == "derived" else 1}])
    )
    make_set([stored.model_dump(exclude_none=True)])
    pd.DataFrame([row | {"id": 1 if ids == "given" else None, "ok": "pass"}]).to_csv("t.csv")
    imported = jk.import_cases("t.csv", "golden/replies", labels={"quality": "ok"}, rater="first")
    assert imported.golden.cases == [stored]
    assert imported.golden.labels("first")[stored.id, "quality"].case_hash == stored.digest
