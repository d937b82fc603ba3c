import csv
import io
import json
from collections import Counter
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from judgekit import GoldenSet, InputError
from judgekit.files import MAX_TEXT_CHARACTERS
from judgekit.levels import order_levels
from judgekit.tables.table import read_table, write_table

IDS = ["007", "7", "1e3", "NA", "1.10"]
TEXTS = ['Say "hi", then go', "two\nlines; or more", " café ", "'--force' is unknown", "=1+1"]
ROWS = [["id", "reply"], *zip(IDS, TEXTS, strict=True)]


def as_csv(rows, separator=",", end="\n"):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=end).writerows(rows)
    return text.getvalue()


def write(name, text, encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))
    return name


@pytest.mark.parametrize("wanted", [(), ("id", "reply")])
@pytest.mark.parametrize(
    "text",
    [
        as_csv(ROWS),
        "\ufeff" + as_csv(ROWS, end="\r\n"),
        as_csv(ROWS, end="\r\n").replace("\r\n", "\r"),
        as_csv(ROWS, ";"),
        "sep=;\n" + as_csv(ROWS, ";"),
        as_csv(ROWS, "\t"),
        "Replies, March\n\n" + as_csv(ROWS, ";"),
        "Replies,\n,\n" + as_csv(ROWS),
        "\n" + as_csv([*ROWS[:3], [], ["", " "], *ROWS[3:]]) + "\n\n",
        as_csv([[" ID", "Reply "], *ROWS[1:]]),
        as_csv([[*row, ""] for row in ROWS]),
        as_csv([[str(number or ""), *row] for number, row in enumerate(ROWS)]),
        as_csv(ROWS[:3]) + as_csv([ROWS[0], *ROWS[3:]]),
    ],
)
def test_ordinary_csv_files_read_like_the_clean_one(text, wanted):
    table = read_table(write("t.csv", text), columns=wanted)
    assert (table.column("id"), table.column("reply")) == (IDS, TEXTS)
    assert len(table.columns) == 2


def test_a_title_as_wide_as_the_table_is_told_from_the_header_by_the_wanted_columns():
    table = read_table(write("t.csv", "Replies,March\n" + as_csv(ROWS)), columns=["reply"])
    assert table.column("id") == IDS
    assert table.place(2) == "t.csv, line 6"


def test_a_value_that_spells_a_wanted_column_is_not_the_header():
    table = read_table(write("t.csv", "a,b,c\n1,input,x\n2,y,z\n"), columns=["input", "output"])
    assert table.columns == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.jsonl", '{"id": "007"}\r\n\r\n{"ID": 1.10}\n{"id": 1e3}\n{"id": NaN}'),
        ("t.jsonl", '{"id": "007"}\r{"id": 1.10}\r{"id": 1e3}\r{"id": null}\r'),
        ("t.json", '[{"id": "007"}, {"id": 1.10}, {"id": 1e3}, {"id": " "}]'),
        ("t.jsonl", '[\n{"id": "007"},\n{"id": 1.10}, {"id": 1e3}, {"id": " "}]'),
        ("t.json", '{"rows": [{"id": "007"}, {"id": 1.10}, {"id": 1e3}, {"id": null}]}'),
        ("t.json", '{"id": "007"}\n{"id": 1.10}\n{"id": 1e3}\n{"other": 1}'),
    ],
)
def test_json_numbers_keep_their_spelling(name, text):
    assert list(map(str, read_table(write(name, text)).column("id"))) == [
        "007",
        "1.10",
        "1e3",
        "None",
    ]


def test_dotted_names_reach_into_json_also_inside_cells():
    nested = {"Turns": [{"text": "hi"}]}
    files = [
        write("t.csv", as_csv([["in", "a.b"], [json.dumps(nested), "flat"], ["plain", ""]])),
        write("t.json", json.dumps([{"in": nested, "a.b": "flat"}, {"in": None}])),
    ]
    for table in map(read_table, files):
        assert table.column("in.turns.0.text") == ["hi", None]
        assert table.column("a.b") == ["flat", None]
        assert not table.has("in.other")
        with pytest.raises(InputError, match=r"'out'.*in, a\.b"):
            table.column("out")


def test_a_frame_is_read_by_position_with_python_values():
    frame = pd.DataFrame(
        {
            "n": pd.array([1, None, 3], "Int64"),
            "x": [np.nan, 0.5, 2],
            "tags": [np.array(["a"]), None, []],
        },
        index=[9, 4, 4],
    )
    table = read_table(frame)
    assert json.dumps([table.column(name) for name in frame]) == (
        '[[1, null, 3], [null, 0.5, 2.0], [["a"], null, []]]'
    )


def test_a_workbook_is_read_as_it_shows_from_the_sheet_with_the_columns():
    book = openpyxl.Workbook()
    book.active.append(["Read me", "first"])
    sheet = book.create_sheet("Data")
    for row in (["March"], [], ["ID", "Reply"], [7, "=A1"], [], ["1e3", 2.0], [8, True], [9]):
        sheet.append(row)
    sheet["A4"].number_format = "000"
    book.save("t.xlsx")
    table = read_table("t.xlsx", columns=["id", "reply"])
    assert table.column("id") == ["007", "1e3", "8", "9"]
    assert table.column("reply") == ["=A1", "2", "TRUE", None]
    assert table.place(1) == "t.xlsx, row 6"


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "Old" else "visible"
        for row in rows:
            sheet.append(row)
    return book


def test_of_two_fitting_sheets_one_must_be_named_and_a_hidden_one_never_wins():
    header = ["id", "reply", "label"]
    sheets = {"Old": [header, [1, "x", "old"]], "Ana": [header, [1, "x", "pass"]]}
    workbook(**sheets, Blank=[header], People=[["id", "name"], [1, "Ana"]]).save("one.xlsx")
    assert read_table("one.xlsx", columns=header).column("label") == ["pass"]
    workbook(**sheets, Ben=[["id", "label"], [1, "fail"]]).save("two.xlsx")
    with pytest.raises(InputError, match=r"'Ana', 'Ben'.*two\.xlsx#Ana"):
        read_table("two.xlsx", columns=header)
    table = read_table("two.xlsx#Ben", columns=header)
    assert (table.column("label"), table.place(0)) == (["fail"], "two.xlsx#Ben, row 2")
    with pytest.raises(InputError, match=r"'Bem'.*Ben"):
        read_table("two.xlsx#Bem")


def test_a_raters_narrow_sheet_beside_a_wide_one_is_not_passed_over():
    header = ["id", "input", "context", "reply", "label"]
    workbook(Ana=[header, list("1qcap")], Ben=[["id", "label"], ["1", "f"]]).save("t.xlsx")
    with pytest.raises(InputError, match="'Ana', 'Ben'"):
        read_table("t.xlsx", columns=header)


def test_json_of_whole_columns_has_a_row_for_each_of_their_cells():
    frame = pd.DataFrame({"id": IDS, "output": TEXTS})
    for text in (frame.to_json(), json.dumps(frame.to_dict("list"))):
        assert read_table(write("t.json", text)).rows == frame.to_dict("records")
    one = {"id": "a", "output": ["x", "y"]}
    assert read_table(write("t.json", json.dumps(one))).rows == [one]


def test_of_columns_that_differ_only_in_letter_case_none_is_guessed():
    table = read_table(write("t.csv", "Reply,REPLY\na,b\n"))
    assert table.column("REPLY") == ["b"]
    with pytest.raises(InputError, match="'Reply', 'REPLY'"):
        table.column("reply")


def test_a_cell_merged_over_rows_belongs_to_each():
    book = workbook(Data=[["March"], ["reply", "input"], ["a", "Why?"], ["b"], ["c"]])
    for area in ("A1:B1", "B3:B4"):
        book["Data"].merge_cells(area)
    book.save("t.xlsx")
    assert read_table("t.xlsx", columns=["input"]).column("input") == ["Why?", "Why?", None]


def test_a_space_after_every_separator_is_not_text():
    table = read_table(write("t.csv", 'id, reply\n1, "Yes, now"\n2, No\n'))
    assert table.column("reply") == ["Yes, now", "No"]


@pytest.mark.parametrize("separator", ",;")
@pytest.mark.parametrize("end", ["", "\n", "\r\n"])
def test_a_space_after_a_closing_quote_is_not_text(separator, end):
    text = f'id,reply\n"1" ,"Say ""hi"" ,\n""go"" "\t\n2,5" \n3,"Yes" {end}'.replace(",", separator)
    table = read_table(write("t.csv", text))
    assert table.column("id") == ["1", "2", "3"]
    assert table.column("reply") == [f'Say "hi" {separator}\n"go" ', '5" ', "Yes"]


def test_quotation_marks_in_an_unquoted_tsv_are_text():
    text = 'id\treply\n1\t"Help is near\n2\tHe is 6 foot 2"\n'
    assert read_table(write("t.tsv", text)).column("reply") == ['"Help is near', 'He is 6 foot 2"']


def test_the_longest_text_is_read():
    text = "x" * MAX_TEXT_CHARACTERS
    assert read_table(write("t.csv", f"id,reply\n1,{text}\n")).column("reply") == [text]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_must_be_named(encoding):
    write("t.csv", as_csv(ROWS), encoding)
    with pytest.raises(InputError, match="encoding="):
        read_table("t.csv")
    assert read_table("t.csv", encoding=encoding).column("reply") == TEXTS


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.csv", "id,reply,label\n1,a,x\n2,well, yes,\n3,c,x\n", "line 3: 4 "),
        ("t.csv", "id,reply\n1,a, b\n", "line 2: 3 "),
        ("t.csv", "id,reply,label\n1,a,x\n2,b\n", "line 3: 2 "),
        ("t.csv", 'id,reply\n1,a\n2,"open\n3,c\n', "line 3: "),
        ("t.csv", "id,reply,reply\n1,a,b\n", "line 1: .*'reply'"),
        ("t.csv", "\n", "empty"),
        ("t.jsonl", '{"id": 1}\n[2]\n', "line 2: "),
        ("t.json", "3", r"t\.json"),
        ("t.json", '{"dev": [{"id": 1}], "test": [{"id": 2}]}', "'dev', 'test'"),
        ("t.xlsx", "id,reply\n", r"t\.xlsx"),
        ("t.xls", "", r"t\.xls:"),
    ],
)
def test_a_broken_file_is_refused_with_the_place(name, text, message):
    with pytest.raises(InputError, match=message):
        read_table(write(name, text), columns=["id", "reply"])


def test_public_tsv_files(shared):
    begin = read_table(shared / "data/begin/begin_dev_wow.tsv")
    assert Counter(begin.column("begin_label"))["Fully attributable"] == 180
    nq = {path.stem: read_table(path) for path in (shared / "data/nq301").glob("*.tsv")}
    assert [len(table) for table in nq.values()] == [1490] * 4
    assert nq["NQ301_human"].column("acceptable?").count("Yes") == 816
    # One file quotes its cells and the other does not.
    assert '"Goodbye, Krabby Patty?"' in nq["NQ301_human"].column("Model answer")
    assert nq["NQ301_BEM"].column("Gold answers")[0].startswith("FedExField in Landover, ")


@pytest.mark.parametrize("wanted", [(), ("Acceptable?",), ("id", "Acceptable?")])
def test_the_malformed_export_is_not_read_shifted(shared, wanted):
    with pytest.raises(InputError, match=r"line 2: 4 .* 5"):
        read_table(shared / "data/nq301/malformed/NQ301_text-davinci-003.tsv", columns=wanted)


def test_no_text_is_written_as_a_formula():
    texts = ["=1+1", "+1", "-x", "@a", "\t=1", "\r=1"]
    for name in ("t.csv", "t.xlsx"):
        write_table(name, ["text", "number"], [(text, -1) for text in texts])
    with Path("t.csv").open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file))[1:] == [[f"'{text}", "-1"] for text in texts]
    rows = openpyxl.load_workbook("t.xlsx").active.iter_rows(min_row=2)
    assert {(text.data_type, number.value) for text, number in rows} == {("s", -1)}


AWKWARD = st.lists(
    st.sampled_from([*"=+-@'\",;\t\r\n \x01é😀a0", "_x000D_", "_x0041_", "#N/A"]), max_size=6
).map("".join)


@pytest.mark.parametrize("name", ["t.csv", pytest.param("t.xlsx", marks=pytest.mark.slow)])
@given(texts=st.lists(AWKWARD, min_size=1, max_size=8))
def test_written_texts_come_back(name, texts):
    write_table(name, ["id", "text"], enumerate(texts))
    assert read_table(name, columns=["id", "text"]).cells("text") == texts


def test_a_text_too_long_for_excel_is_refused_not_cut():
    with pytest.raises(InputError, match=r"row 2.*\.csv"):
        write_table("t.xlsx", ["text"], [["x" * 32_768]])
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("values", "declared", "levels"),
    [
        (["10", 2.0, " 2", None, "-1"], None, ["-1", "2", "10"]),
        (["Yes", "No", "yes ", "Yes"], None, ["No", "Yes"]),
        (["pass"], None, ["fail", "pass"]),
        ([True, False], None, ["False", "True"]),
        (["So so"], ["bad", "so_so", "good"], ["bad", "so_so", "good"]),
    ],
)
def test_levels_are_ordered_from_worst_to_best(values, declared, levels):
    assert order_levels(values, declared) == levels


@pytest.mark.parametrize(
    ("declared", "message"),
    [(None, "levels="), (["red", "blue"], "'green' is not a level"), (["red", "Red"], "twice")],
)
def test_levels_are_not_guessed(declared, message):
    with pytest.raises(InputError, match=message):
        order_levels(["red", "green"], declared)


def test_a_long_cell_is_read_and_the_csv_modules_limit_stays_as_it_was():
    limit = csv.field_size_limit()
    Path("long.csv").write_text(f"id,output\na,{'x' * 200_000}\n")
    assert len(read_table("long.csv").column("output")[0]) == 200_000
    assert csv.field_size_limit() == limit < 200_000


def test_a_sheet_per_rater_is_read_by_name_in_every_command(cli):
    def sheet(labels):
        rows = (
            [n, f"Reply {n}", label, "yes" if n < 2 else "no"] for n, label in enumerate(labels)
        )
        return [["id", "output", "label", "judge"], *rows]

    workbook(Ana=sheet(["yes", "yes", "no", "no"]), Ben=sheet(["yes", "no"] * 2)).save("t.xlsx")
    columns = ("--human", "label", "--judge", "judge", "--json")
    assert cli("agree", "t.xlsx", *columns).code == 2
    assert [cli("agree", f"t.xlsx#{n}", *columns).json["kappa"] for n in ("Ana", "Ben")] == [1, 0]
    for name in ("Ana", "Ben"):
        done = cli("import", f"t.xlsx#{name}", "golden/s", "--label", "q=label", "--rater", name)
        assert done.code == 0
    assert [GoldenSet.open("golden/s").labels(n)["1", "q"].level for n in ("Ana", "Ben")] == [
        "yes",
        "no",
    ]
