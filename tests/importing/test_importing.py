import tomllib
from collections import Counter
from datetime import date
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import judgekit as jk
from judgekit.files import digest
from judgekit.golden.notes import waiting_notes
from judgekit.importing.scores import stored_scores
from tests.importing.scores import read_scores
from tests.support import PASS_FAIL, make_set, read_lines, write_lines

SET = "golden/replies"
LABELLED = "id,output,verdict,channel\n007,Yes.,pass,mail\n7,No.,FAIL ,chat\n1e3,NA,,chat\n"
LABELS = {"quality": "verdict"}


def write(text, name="in.csv"):
    Path(name).write_text(text, encoding="utf-8")
    return name


def on_disk():
    return {path: path.is_file() and path.read_bytes() for path in Path("golden").rglob("*")}


def levels(golden, rater):
    return {case: label.level for (case, _), label in golden.labels(rater).items()}


def test_fields_are_mapped_or_found_by_name_and_other_columns_are_kept():
    text = "ID,Reply,output,Tags,channel,input\n007, Hi ,unused,a; b,mail,\n"
    [case] = jk.read_cases(write(text), columns={"output": "reply"})
    assert case.model_dump(exclude_none=True) == {
        "id": "007",
        "output": " Hi ",
        "tags": ("a", "b"),
        "channel": "mail",
    }


@settings(max_examples=25)
@given(st.lists(st.text("ab", min_size=1, max_size=2), min_size=1, max_size=8), st.randoms())
def test_derived_ids_keep_repeats_apart_and_ignore_order(outputs, generator):
    def ids(texts):
        cases = jk.read_cases(write_lines("in.jsonl", [{"output": text} for text in texts]))
        return {case.id: case.output for case in cases}

    assert len(ids(outputs)) == len(outputs)
    assert ids(outputs).items() <= ids(["new", *generator.sample(outputs, len(outputs))]).items()


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        ("id,output\na,x\nb,y\na,z\n", {}, "line 2 and line 4: .*'a'"),
        ("id,output\na,x\n,y\n", {}, "line 3: id:"),
        ("id,reply\na,x\n", {}, '"output": "COLUMN".*id, reply'),
        ("id,reply\na,x\n", {"output": "replay"}, "'replay'.*'reply'"),
        ("id,reply\na,x\n", {"outptu": "reply"}, "'outptu'.*'output'"),
        ("id,output\n", {}, r"in\.csv"),
    ],
)
def test_unreadable_cases_are_refused(text, columns, message):
    with pytest.raises(jk.InputError, match=message):
        jk.read_cases(write(text), columns=columns)


def test_an_empty_output_is_a_case_but_a_row_with_no_text_is_pointed_out():
    with pytest.warns(jk.JudgekitWarning, match=r"in\.csv, line 3:"):
        cases = jk.read_cases(write("id,input,output\na,Why?,\nTotal,,\n"))
    assert cases[0].output == ""


def test_a_crashed_row_is_a_case_with_its_error():
    rows = [
        {"output": "Yes.", "error": None},
        {"error": "timed out"},
        {"output": None, "error": 500},
    ]
    golden = jk.import_cases(write_lines("in.jsonl", rows), SET).golden
    for cases in (jk.read_cases("in.jsonl"), golden.cases):
        found = [(case.output, case.error, case.crashed) for case in cases]
        assert found == [("Yes.", None, False), ("", "timed out", True), ("", "500", True)]


@pytest.mark.parametrize("name", ["शर्मा", "สมชาย", "Dr. Müller", "علی\u200cرضا"])
def test_a_raters_name_may_be_in_any_script(name):
    frame = pd.DataFrame({"output": ["x"], "verdict": "pass", "who": name})
    for path, options in {"golden/a": {"rater": name}, "golden/b": {"rater_column": "who"}}.items():
        assert jk.import_cases(frame, path, labels=LABELS, **options).golden.raters() == [name]


def test_a_new_set_is_scaffolded_and_its_labels_survive_the_definitions():
    imported = jk.import_cases(write(LABELLED), SET, labels=LABELS, rater="first", keep=["channel"])
    assert read_lines(f"{SET}/cases.jsonl") == [
        {"id": "007", "output": "Yes.", "channel": "mail"},
        {"id": "7", "output": "No.", "channel": "chat"},
        {"id": "1e3", "output": "NA", "channel": "chat"},
    ]
    assert "TODO" in str(imported)
    settings = Path(SET, "golden.toml")
    settings.write_text(settings.read_text().replace("TODO", "Done"))
    golden = imported.golden.reload()
    assert list(golden.rubric["quality"].levels) == ["FAIL", "pass"]
    assert levels(golden, "first") == {"007": "pass", "7": "FAIL"}


def test_labels_follow_rows_not_a_frame_index():
    frame = pd.DataFrame(
        {"id": list("dcba"), "output": list("wxyz"), "one": [0, 0, 1, 1], "two": [0, None, 1, 0]},
        index=[9, 4, 4, 0],
    )
    golden = jk.import_cases(frame, SET, labels={"quality": ["one", "two"]}).golden
    assert levels(golden, "one") == {"a": "1", "b": "1", "c": "0", "d": "0"}
    assert levels(golden, "two") == {"a": "0", "b": "1", "d": "0"}
    assert not any(case.model_extra for case in golden.cases)


@pytest.mark.parametrize("columns", [{}, {"id": ""}])
def test_long_form_has_a_row_per_rater(columns):
    text = "id,output,who,verdict,why\na,x,first,no,Wrong sum\na,x,second,yes,\nb,y,First,yes,\n"
    golden = jk.import_cases(
        write(text), SET, columns=columns, labels=LABELS, rater_column="who", note_column="why"
    ).golden
    assert [(case.output, case.model_extra) for case in golden.cases] == [("x", {}), ("y", {})]
    assert [standing.reasons for standing in golden.consensus()["quality"].values()] == [
        ["first: no. Wrong sum", "second: yes"],
        ["first: yes"],
    ]


def test_a_note_without_a_level_is_kept_unless_it_may_be_the_judges():
    table = write("id,output,verdict,why,s\na,x,pass,Sum,1\nb,y,,Unclear,0\nc,z,?,Foreign,0\n")
    options = {"labels": LABELS, "rater": "first", "note_column": "why", "rename": {"?": ""}}
    golden = jk.import_cases(table, SET, **options).golden
    assert waiting_notes(golden.labels_file("first")) == {"b": "Unclear", "c": "Foreign"}
    assert jk.import_cases(table, SET, **options).notes_added == 0
    judge = {"judge": "j", "judge_prompt": table, "judge_model": "m", "scores": {"quality": "s"}}
    assert jk.import_cases(table, "golden/judged", **options, **judge).notes_added == 0


def test_two_scores_for_one_case_are_unscored_but_a_retry_counts():
    golden = make_set([{"id": name, "output": name} for name in "abc"])
    table = write("id,s\na,pass\na,fail\nb,pass\nb,\nc,fail\nc,fail\n")
    options = {"judge_prompt": table, "judge_model": "m", "scores": {"quality": "s"}}
    jk.import_cases(table, SET, judge="theirs", **options)
    assert [score.value for score in stored_scores(golden, "theirs")] == [None, "pass", "fail"]


def test_a_nested_label_stays_out_of_the_case():
    write_lines("in.jsonl", [{"row": {"text": "x", "label": True}}])
    golden = jk.import_cases(
        "in.jsonl", SET, columns={"output": "row.text"}, labels={"quality": "row.label"}
    ).golden
    assert not golden.cases[0].model_extra


def test_importing_again_adds_nothing_and_keeps_a_correction():
    golden = jk.import_cases(write(LABELLED), SET, labels=LABELS, rater="first").golden
    golden.add_label("7", "quality", "pass", rater="first")
    before = on_disk()
    again = jk.import_cases("in.csv", SET, labels=LABELS, rater="First")
    assert on_disk() == before
    assert (again.cases_known, again.labels_known, again.corrections_kept) == (3, 2, 1)


def test_a_changed_file_changes_the_labels_of_a_named_rater_only():
    changed = write(LABELLED.replace("Yes.,pass", "Yes.,fail"), "changed.csv")
    for rater in ("first", None):
        jk.import_cases(write(LABELLED), SET, labels=LABELS, rater=rater)
    assert jk.import_cases(changed, SET, labels=LABELS, rater="first").labels_changed == 1
    with pytest.raises(jk.InputError, match="`rater`"):
        jk.import_cases(changed, SET, labels=LABELS)


@pytest.mark.parametrize("text", ["id,verdict\nb,0\na,?\n", "output,verdict\ny,0\nx,?\n"])
def test_labels_find_their_cases_by_id_alone_or_text_alone(text):
    make_set([{"id": "a", "output": "x"}, {"id": "b", "output": "y"}])
    imported = jk.import_cases(
        write(text), SET, labels=LABELS, rename={"0.0": "fail", "?": ""}, model_labelled=True
    )
    assert imported.cases_added == 0
    assert levels(imported.golden, "imported") == {"b": "fail"}
    assert imported.golden.consensus()["quality"]["b"].source == "model"


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("id,output,verdict\nb,y,pass\na,other,pass\n", {}, r"in\.csv: .*'a'"),
        ("id,output,verdict\nb,y,pass\nc,z,fine\n", {}, "line 3: 'fine'.*rename="),
        ("id,verdict\na,pass\nq,pass\n", {}, "line 3: .*'q'"),
        ("id,verdict\na,pass\na,fail\n", {}, "line 2 and line 3.*'a'"),
        ("id,output,output_b,verdict\nb,y,z,pass\n", {}, "output_b.*pointwise"),
        ("id,output,verdict,who\nb,y,pass,\n", {"rater_column": "who"}, "line 2.*'who'"),
        (LABELLED, {"labels": {"qualty": "verdict"}}, "'qualty'.*'quality'"),
        (LABELLED, {"columns": {"context": "verdict"}}, "'verdict'.*context"),
        (LABELLED, {"judge": "j", "judge_prompt": "in.csv", "scores": LABELS}, "'verdict'"),
        (LABELLED, {"mode": "reference"}, "reference.*pointwise"),
        (LABELLED, {"where": {"channel": "post"}}, "mail, chat"),
        (LABELLED, {"scores": {"quality": "channel"}}, 'judge="NAME"'),
        (LABELLED, {"judge": "theirs"}, "judge_prompt="),
        (LABELLED, {"judge": "theirs", "judge_prompt": "in.csv"}, '"CRITERION": "COLUMN"'),
    ],
)
def test_a_failed_import_changes_nothing(text, options, message):
    make_set([{"id": "a", "output": "x"}])
    before = on_disk()
    with pytest.raises(jk.InputError, match=message):
        jk.import_cases(write(text), SET, **{"labels": LABELS} | options)
    assert on_disk() == before


def test_a_failed_write_is_undone():
    make_set([{"id": "a", "output": "x"}])
    write("in the way", f"{SET}/labels")
    before = on_disk()
    with pytest.raises(jk.InputError, match="labels"):
        jk.import_cases(write(LABELLED), SET, labels=LABELS)
    assert on_disk() == before


@pytest.mark.parametrize(
    ("values", "message"), [(["red", "blue"], "levels="), (range(1, 11), "10 level")]
)
def test_no_set_is_made_from_unusable_levels(values, message):
    with pytest.raises(jk.InputError, match=message):
        jk.import_cases(pd.DataFrame({"output": "x", "verdict": values}), SET, labels=LABELS)
    assert not list(Path().iterdir())


def test_a_rubric_file_starts_the_set_and_one_sided_labels_are_warned_of():
    rubric = write(f'# Ours\n{PASS_FAIL}[sampling]\nmethod = "random"\n', "rubric.toml")
    frame = pd.DataFrame({"output": range(12), "verdict": "Pass"})
    imported = jk.import_cases(frame, SET, labels=LABELS, rubric=rubric, owner="team")
    settings = imported.golden.settings
    assert (settings.owner, settings.sampling.method) == ("team", "curated")
    assert "# Ours" in Path(SET, "golden.toml").read_text()
    assert "12 of 12" in imported.warnings[0]


@pytest.mark.parametrize("mode", ["pointwise", "pairwise", "reference"])
def test_a_new_set_is_ready_to_use(mode):
    golden = jk.new_set(SET, mode=mode, owner='the "A" team')
    golden.rubric.require_written()
    assert (golden.settings.owner, golden.settings.reviewed) == ('the "A" team', date.today())
    assert golden.rubric.mode == mode
    with pytest.raises(jk.InputError, match=SET):
        jk.new_set(SET)


def test_a_set_made_from_a_notebook_lands_in_the_workspace(workspace, monkeypatch):
    for folder in ("golden", "notebooks"):
        Path(folder).mkdir()
    monkeypatch.chdir("notebooks")
    assert jk.new_set(SET).path == workspace / SET


def test_an_outside_judge_is_declared_and_its_scores_kept_apart():
    table = write("id,output,theirs\na,x,0.8\nb,y,NaN\nc,z,\n")
    Path("prompt.txt").write_bytes(b"Is it\r\nright?\r\n")
    options = {"scores": {"quality": "theirs"}, "judge_model": "m-1", "cuts": [0.5]}
    golden = jk.import_cases(table, SET, judge="old", judge_prompt="prompt.txt", **options).golden
    assert tomllib.loads(Path(SET, "judges/old.toml").read_text()) == {
        "format": 1,
        "model": "outside/m-1",
        "prompt_file": "old.prompt.txt",
        "criteria": {"quality": {"metric": "theirs", "cuts": [0.5]}},
    }
    stored = stored_scores(golden, "old")
    assert [(s.value, bool(s.problem)) for s in stored] == [
        (0.8, False),
        (None, True),
        (None, True),
    ]
    assert {(s.prompt_hash, s.model) for s in stored} == {(digest("Is it\nright?"), "m-1")}
    assert not golden.raters()
    assert not golden.cases[0].model_extra

    before = on_disk()
    assert jk.import_cases(table, SET, judge="old").scores_known == 3
    assert on_disk() == before
    assert jk.import_cases(write("id,theirs\nb,0.1\n"), SET, judge="old").scores_added == 1
    assert [score.value for score in stored_scores(golden, "old")] == [0.8, 0.1, None]
    with pytest.raises(jk.InputError, match=r"0.2, 0.6"):
        jk.import_cases(table, SET, judge="old", cuts=[0.2, 0.6])


def test_scores_keep_their_type():
    write_lines("in.jsonl", [{"output": "x", "s": value} for value in (True, 1, "\uff10,25", "C")])
    cases, scores = read_scores("in.jsonl", scores={"quality": "s"})
    assert [repr(score.value) for score in scores] == ["True", "1.0", "0.25", "'C'"]
    assert [(s.case, s.case_hash) for s in scores] == [(case.id, case.digest) for case in cases]


@pytest.mark.slow
def test_three_raters_of_public_pairs(shared):
    golden = jk.import_cases(
        shared / "data/pandalm/testset-v1.json",
        SET,
        columns={
            "id": "idx",
            "input": "instruction",
            "context": "input",
            "output": "response1",
            "output_b": "response2",
        },
        labels={"quality": ["annotator1", "annotator2", "annotator3"]},
        rename={"0": "tie", "1": "a", "2": "b"},
    ).golden
    majorities = Counter(standing.majority for standing in golden.consensus()["quality"].values())
    assert majorities == {"tie": 105, "a": 422, "b": 472}
    assert sum("" in (case.output, case.output_b) for case in golden.cases) == 54
    assert "true" in golden.case("157").texts.values()
