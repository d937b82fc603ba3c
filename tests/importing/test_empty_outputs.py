"""An empty output is a failure, so no file format may lose it without a word."""

import warnings
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

import judgekit as jk
from tests.support import write_lines

pytestmark = pytest.mark.filterwarnings("ignore:.*no text at all")

WRITERS = {
    "t.csv": lambda frame, path: frame.to_csv(path, index=False),
    "indexed.csv": lambda frame, path: frame.to_csv(path),
    "t.tsv": lambda frame, path: frame.to_csv(path, index=False, sep="\t"),
    "t.xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "t.json": lambda frame, path: frame.to_json(path, orient="records"),
    "t.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
}


def outputs(source, **options):
    return [case.output for case in jk.read_cases(source, **options)]


@pytest.mark.parametrize("empty", ["", None])
@pytest.mark.parametrize("others", [{}, {"id": range(100)}, {"input": "Why?"}])
def test_every_format_gives_the_same_cases(empty, others):
    texts = [f"good {row}" if row % 10 == 5 else empty for row in range(100)]
    frame = pd.DataFrame({**others, "output": texts})
    expected = jk.read_cases(frame)
    assert [case.output for case in expected] == [text or "" for text in texts]
    for path, write in WRITERS.items():
        write(frame, path)
        assert jk.read_cases(path) == expected, path


def test_a_null_inside_json_is_an_empty_output_and_a_missing_key_is_not():
    rows = [{"reply": {"text": "a"}}, {"reply": {"text": None}}, {"reply": None}]
    columns = {"output": "reply.text"}
    assert outputs(write_lines("t.jsonl", rows), columns=columns) == ["a", "", ""]
    with pytest.raises(jk.InputError, match="line 4: output"):
        outputs(write_lines("t.jsonl", [*rows, {"reply": {"txet": "b"}}]), columns=columns)


@pytest.mark.parametrize("text", ["id,output\n1,a\n,\n\n2,b\n", "input,output\nq,a\n\n \nq,b\n\n"])
def test_rows_that_are_plainly_spacing_are_passed_over_in_silence(text):
    Path("t.csv").write_text(text)
    with warnings.catch_warnings(action="error"):
        assert outputs("t.csv") == ["a", "b"]


def spaced(path, blanks):
    """Two outputs with blank rows between them."""
    if path == "t.xlsx":
        book = openpyxl.Workbook()
        for row in (["output"], ["a"], *[[]] * blanks, ["b"]):
            book.active.append(row)
        book.save(path)
        return path
    start, blank, end = {
        "one.csv": ("output\na\n", "\n", "b\n"),
        "two.csv": ("output,tags\na,x\n", ",\n", "b,\n"),
        "t.jsonl": ('\n{"output": "a"}\n', "{}\n", '{"output": "b"}\n'),
    }[path]
    Path(path).write_text(start + blank * blanks + end)
    return path


@pytest.mark.parametrize("path", ["one.csv", "two.csv", "t.xlsx", "t.jsonl"])
def test_rows_that_may_be_either_are_named_and_refused_when_they_are_most_of_the_table(path):
    with pytest.warns(jk.JudgekitWarning, match="3, 4: 2 "):
        assert outputs(spaced(path, 2)) == ["a", "b"]
    with pytest.raises(jk.InputError, match=": 18 "):
        outputs(spaced(path, 18))
