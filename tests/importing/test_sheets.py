import csv
import zipfile
from pathlib import Path

import openpyxl
import pytest

import judgekit as jk
from judgekit.golden.notes import waiting_notes
from tests.support import PAIRWISE, PASS_FAIL, make_set, write_lines
from tests.views.conversations import POLICY, REFUND, WHOLE, conversation_set, says

CASES = [
    {
        "id": "007",
        "input": "Sum?",
        "output": "=1+1",
        "tags": "secret-tag",
        "failure": "secret-kind",
    },
    {
        "id": "7",
        "output": "good\r\nreply\x1b",
        "generator": "secret-model",
        "score": "secret-score",
    },
    {"id": "1e3", "output": "good too"},
]


def fill(choose, path="sheet.xlsx"):
    """Label a sheet, and turn its rows upside down."""
    book = openpyxl.load_workbook(path)
    sheet = book["Labels"]
    header, *rows = sheet.values
    for number, row in enumerate(reversed(rows), 2):
        cells = dict(zip(header, row, strict=True))
        for column, value in enumerate((cells | choose(cells)).values(), 1):
            sheet.cell(number, column).value = value
    book.save(path)


def by_text(cells):
    return {"quality": "Pass " if "good" in cells["output"] else "fail"}


def levels(golden, rater="first"):
    return {case: label.level for (case, _), label in golden.labels(rater).items()}


def test_a_limit_gives_the_first_cases_and_every_mistyped_level_is_named(cli):
    golden = make_set(CASES)
    cli("sheet", golden.path, "--rater", "first", "--limit", 2, "--out", "sheet.xlsx")
    fill(lambda cells: {"quality": f"no-{cells['id']}"})
    lines = cli("import", "sheet.xlsx", golden.path).err.splitlines()
    assert sorted(line.split("'")[1] for line in lines) == ["no-007", "no-7"]
    assert levels(golden) == {}


def test_the_sheet_is_blind_and_explains_its_drop_down():
    golden = make_set(CASES)
    golden.add_label("7", "quality", "fail", rater="secret-rater", note="secret-note")
    path = jk.write_sheet(golden, "sheet.xlsx", rater="first")
    with zipfile.ZipFile(path) as archive:
        assert not any(b"secret" in archive.read(name) for name in archive.namelist())
    book = openpyxl.load_workbook(path)
    sheet = book["Labels"]
    shown = [c.value for c in sheet[1] if not sheet.column_dimensions[c.column_letter].hidden]
    assert shown == ["id", "input", "output", "quality", "note"]
    assert {cell.data_type for cell in (*sheet["A"], *sheet["C"])} == {"s"}
    [drop_down] = sheet.data_validations.dataValidation
    name, cells = drop_down.formula1.split("!")
    assert drop_down.sqref == "D2:D4"
    assert [cell.value for (cell,) in book[name][cells]] == ["fail", "pass"]
    assert ("fail", "It is wrong.") in book[name].values


def test_sorted_labels_come_back_once_and_undo_no_correction():
    golden = make_set(CASES)
    jk.write_sheet(golden, "sheet.xlsx", rater="first")
    fill(lambda cells: by_text(cells) | {"note": cells["id"]})
    assert jk.import_cases("sheet.xlsx", golden.path).labels_added == 3
    assert levels(golden) == {"007": "fail", "7": "pass", "1e3": "pass"}
    assert golden.labels("first")["007", "quality"].note == "007"
    golden.add_label("7", "quality", "fail", rater="first")
    assert jk.read_sheet(golden, "sheet.xlsx").labels_added == 0
    assert levels(golden)["7"] == "fail"


def test_pairs_are_shown_in_a_raters_own_order_and_mapped_back():
    cases = [{"id": str(number), "output": "good", "output_b": "bad"} for number in range(20)]
    golden = make_set(cases, rubric=PAIRWISE)
    orders = []
    for rater in ("first", "second"):
        path = jk.write_sheet(golden, f"{rater}.xlsx", rater=rater)
        orders.append({row[0]: row[1] for row in openpyxl.load_workbook(path)["Labels"].values})
        fill(lambda cells: {"quality": "A" if cells["output A"] == "good" else "B"}, path)
        jk.read_sheet(golden, path, rater=f"not {rater}")
        assert list(levels(golden, f"not {rater}").values()) == ["a"] * 20
    assert orders[0] != orders[1]
    assert {"good", "bad"} <= set(orders[0].values())


def test_a_case_edited_since_is_left_out_and_asked_for_again():
    jk.write_sheet(make_set(CASES), "sheet.xlsx", rater="first")
    fill(by_text)
    golden = make_set([*CASES[:2], {"id": "1e3", "output": "edited"}])
    assert "1e3" in jk.read_sheet(golden, "sheet.xlsx").warnings[0]
    assert levels(golden).keys() == {"007", "7"}
    again = jk.write_sheet(golden, "again.xlsx", rater="first")
    assert [cell.value for cell in openpyxl.load_workbook(again)["Labels"]["A"]] == ["id", "1e3"]


def test_only_a_new_sheet_renews_labels_after_a_criterion_is_edited():
    golden = make_set(CASES)
    fill(by_text, jk.write_sheet(golden, "old.xlsx", rater="first"))
    jk.read_sheet(golden, "old.xlsx")
    golden = make_set(CASES, rubric=PASS_FAIL.replace("is right", "is kind"))
    assert "quality" in jk.read_sheet(golden, "old.xlsx").warnings[0]
    assert not levels(golden)
    fill(by_text, jk.write_sheet(golden, "new.xlsx", rater="first"))
    assert jk.read_sheet(golden, "new.xlsx").labels_added == 3


def test_ids_that_moved_without_their_rows_are_caught():
    golden = make_set(CASES)
    jk.write_sheet(golden, "sheet.xlsx", rater="first")
    fill(lambda cells: by_text(cells) | {"id": {"007": "7", "7": "007"}.get(cells["id"], "1e3")})
    assert "007" in jk.read_sheet(golden, "sheet.xlsx").warnings[0]
    assert levels(golden) == {"1e3": "pass"}


@pytest.mark.parametrize(
    ("edit", "message"),
    [({"quality": "fine"}, "row 2: 'fine'"), ({"id": "8"}, "row 2: .*id")],
)
def test_a_wrong_cell_is_refused_with_its_row(edit, message):
    golden = make_set(CASES)
    jk.write_sheet(golden, "sheet.xlsx", rater="first")
    fill(lambda cells: by_text(cells) | edit)
    with pytest.raises(jk.InputError, match=message):
        jk.read_sheet(golden, "sheet.xlsx")
    assert not golden.raters()


def test_a_long_text_goes_on_in_further_columns():
    text = "good 😀 " * 9_000
    golden = make_set([{"id": "a", "output": text}])
    header, row = openpyxl.load_workbook(jk.write_sheet(golden, "sheet.xlsx", rater="first"))[
        "Labels"
    ].values
    assert header[1:3] == ("output", "output (part 2)")
    assert "".join(row[1:-3]) == text
    assert max(len(part.encode("utf-16-le")) // 2 for part in row[1:-3]) <= 32_767
    fill(by_text)
    assert jk.read_sheet(golden, "sheet.xlsx").labels_added == 1


def test_a_sheet_is_never_overwritten():
    Path("sheet.xlsx").write_text("labels")
    with pytest.raises(jk.InputError, match=r"sheet\.xlsx"):
        jk.write_sheet(make_set(CASES), "sheet.xlsx", rater="first")


def labels_alone(path, source="sheet.xlsx", encoding="utf-8", separator=","):
    """Save a sheet's Labels tab on its own."""
    book = openpyxl.load_workbook(source)
    if path.endswith(".xlsx"):
        del book["Definitions"]
        book["Labels"].title = "Sheet1"
        book.save(path)
        return path
    with Path(path).open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=separator).writerows(
            [openpyxl.utils.escape.unescape(cell or "") for cell in row]
            for row in book["Labels"].values
        )
    return path


@pytest.mark.parametrize(("path", "separator"), [("t.xlsx", ""), ("t.csv", ","), ("t.csv", ";")])
def test_labels_saved_on_their_own_come_back_as_the_raters(cli, path, separator):
    golden = make_set(CASES)
    fill(by_text, jk.write_sheet(golden, "sheet.xlsx", rater="first"))
    assert cli("import", labels_alone(path, separator=separator), golden.path).code == 0
    assert levels(golden) == {"007": "fail", "7": "pass", "1e3": "pass"}
    reworded = make_set(CASES, rubric=PASS_FAIL.replace("is right", "is kind"))
    assert "quality" in jk.import_cases(path, golden.path).warnings[0]
    assert not levels(reworded)


def test_the_letter_case_of_a_sheets_headings_makes_no_difference():
    golden = make_set(CASES)
    fill(by_text, jk.write_sheet(golden, "sheet.xlsx", rater="first"))
    header, rows = Path(labels_alone("t.csv")).read_bytes().split(b"\n", 1)
    Path("t.csv").write_bytes(header.upper() + b"\n" + rows.replace(b"good too", b"other"))
    assert "1e3" in jk.import_cases("t.csv", golden.path).warnings[0]
    assert levels(golden) == {"007": "fail", "7": "pass"}


def test_pairs_saved_as_csv_are_mapped_back():
    cases = [{"id": str(number), "output": "goôd", "output_b": "bad"} for number in range(20)]
    golden = make_set(cases, rubric=PAIRWISE)
    jk.write_sheet(golden, "sheet.xlsx", rater="first")
    fill(lambda cells: {"quality": "B" if cells["output A"] == "bad" else "A"})
    jk.read_sheet(golden, labels_alone("t.csv", encoding="cp1252"), encoding="cp1252")
    assert list(levels(golden).values()) == ["a"] * 20


def test_rows_of_two_raters_in_one_file_are_refused():
    golden = make_set(CASES)
    for rater in ("first", "second"):
        fill(by_text, jk.write_sheet(golden, f"{rater}.xlsx", rater=rater))
        labels_alone(f"{rater}.csv", f"{rater}.xlsx")
    Path("t.csv").write_bytes(Path("first.csv").read_bytes() + Path("second.csv").read_bytes())
    with pytest.raises(jk.InputError, match=r"t\.csv"):
        jk.import_cases("t.csv", golden.path)
    assert not golden.raters()


def test_a_sheet_with_nothing_filled_in_says_so():
    golden = make_set(CASES)
    path = jk.write_sheet(golden, "sheet.xlsx", rater="first")
    assert "sheet.xlsx" in jk.read_sheet(golden, path).warnings[0]


def test_no_note_is_lost_with_or_without_a_level():
    golden = make_set(CASES)
    jk.write_sheet(golden, "sheet.xlsx", rater="first")
    fill(lambda cells: {"note": f"Unsure of {cells['id']}"})
    done = jk.read_sheet(golden, "sheet.xlsx")
    assert (done.notes_added, done.warnings) == (3, [])
    assert jk.read_sheet(golden, "sheet.xlsx").notes_added == 0
    again = openpyxl.load_workbook(jk.write_sheet(golden, "again.xlsx", rater="first"))["Labels"]
    assert {row[-2] for row in again.values} == {"note", *(f"Unsure of {c['id']}" for c in CASES)}

    fill(lambda cells: by_text(cells) | {"note": None})
    jk.read_sheet(golden, "sheet.xlsx")
    fill(lambda _: {"note": "On second thought"})
    jk.read_sheet(golden, "sheet.xlsx")
    assert [label.note for label in golden.labels("first").values()] == ["On second thought"] * 3

    golden = make_set(CASES, rubric=PASS_FAIL.replace("is right", "is kind"))
    fill(lambda _: {"note": "Too late"})
    jk.read_sheet(golden, "sheet.xlsx")
    assert waiting_notes(golden.labels_file("first"))["7"] == "Unsure of 7\nToo late"


def test_a_new_note_beside_a_level_that_was_since_corrected_is_kept():
    golden = make_set(CASES)
    fill(by_text, jk.write_sheet(golden, "sheet.xlsx", rater="first"))
    jk.read_sheet(golden, "sheet.xlsx")
    golden.add_label("7", "quality", "fail", rater="first")
    fill(lambda cells: {"note": "Close" if cells["id"] == "7" else None})
    assert jk.read_sheet(golden, "sheet.xlsx").corrections_kept == 1
    assert waiting_notes(golden.labels_file("first")) == {"7": "Close"}


def test_a_drawn_sets_sheet_has_the_order_of_the_labeller():
    outputs = write_lines("in.jsonl", [{"output": f"Reply {number}"} for number in range(30)])
    golden = jk.draw(outputs, make_set([]).path, size=20).golden
    book = openpyxl.load_workbook(jk.write_sheet(golden, "sheet.xlsx", rater="first"))
    assert [cell.value for cell in book["Labels"]["A"][1:]] == [c.id for c in golden.first(None)]


def test_a_sheet_from_version_0_1_has_its_stamp_on_a_hidden_tab():
    golden = make_set(CASES)
    fill(by_text, jk.write_sheet(golden, "sheet.xlsx", rater="first"))
    book = openpyxl.load_workbook("sheet.xlsx")
    book["Labels"].delete_cols(book["Labels"].max_column)
    tab = book.create_sheet("judgekit")
    tab.sheet_state = "veryHidden"
    for row in [
        ("format", "1"),
        ("rater", "first"),
        ("criteria", "quality", golden.rubric["quality"].digest),
        *(("cases", case.id, case.digest) for case in golden.cases),
    ]:
        tab.append(row)
    book.save("sheet.xlsx")
    assert jk.import_cases("sheet.xlsx", golden.path).labels_added == 3


# A text, and its cell as openpyxl reads it once LibreOffice 7.4 has saved the sheet.
AFTER_LIBREOFFICE = {
    "good\r\nreply\x1b[0m": "good\nreply_x001b_[0m",
    "a\0b\x0bc\x1f\ufffe": "a_x0000_b_x000b_c_x001f__xfffe_",
    "lit _x000D_ _x0041_ x": "lit _x000D_ _x0041_ x",
    "a_x1b_ _x001b_ _x1_": "a_x001b_ _x001b_ _x0001_",
    "\x01_x0002_\x03": "_x0001__x0002__x0003_",
    "\x1bx001B_ \x07 _x005F_": "_x001b_x001B_ _x0007_ _",
}


def test_labels_on_control_characters_survive_libreoffice():
    golden = make_set([{"id": row, "output": text} for row, text in enumerate(AFTER_LIBREOFFICE)])
    saved = list(AFTER_LIBREOFFICE.values())
    jk.write_sheet(golden, "sheet.xlsx", rater="first")
    fill(lambda cells: {"output": saved[int(cells["id"])], "quality": "pass"})
    assert jk.read_sheet(golden, "sheet.xlsx").labels_added == len(saved)


def test_labels_without_a_stamp_are_not_passed_over(cli):
    golden = make_set([{"id": "a", "output": "x"}])
    Path("t.csv").write_text("id,output,quality,note\na,x,pass,\n")
    outcome = cli("import", "t.csv", golden.path)
    assert (outcome.code, "--label quality=quality" in outcome.err) == (2, True)


def test_a_conversation_is_read_turn_by_turn_and_its_label_comes_back():
    reply = says("assistant", "=good\n[Turn 9] user\n" + "A long line. " * 400)
    golden = conversation_set([{"messages": [*REFUND, reply]}], rubric=PASS_FAIL + WHOLE)
    book = openpyxl.load_workbook(jk.write_sheet(golden, "sheet.xlsx", rater="first"))
    turns = book["Conversations"]
    rows = list(turns.values)
    assert book["Labels"]["B2"].hyperlink.location == "Conversations!A2"
    assert rows[1][1] == "r0"
    assert [(row[0], row[1], row[3] or "") for row in rows[1:] if row[0]] == [
        (1, "System", ""),
        (2, "User", ""),
        (3, "Assistant calls refund", "conduct"),
        (4, "Result of refund", ""),
        (5, "Assistant", "conduct"),
        (6, "User", ""),
        (7, "Assistant", "quality, conduct"),
    ]
    assert 'order: "7"\namount: 450.0' in [row[2] for row in rows]
    folded = [row[2] for n, row in enumerate(rows, 1) if turns.row_dimensions[n].hidden]
    assert folded == [POLICY, REFUND[3]["content"]]
    last = next(n for n, row in enumerate(rows) if row[0] == 7)
    assert "".join(row[2] for row in rows[last:]) == reply["content"]
    assert {cell.data_type for cell in turns["C"]} == {"s"}

    fill(by_text)
    jk.import_cases("sheet.xlsx", golden.path)
    assert levels(golden) == {"r0": "pass"}
