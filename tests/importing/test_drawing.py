import shutil
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import judgekit as jk
from judgekit.golden.changes import set_criterion
from judgekit.importing.drawing import random_sample
from tests.importing.test_sheets import fill
from tests.support import read_lines, write_lines

SET = "golden/replies"
ASKED = {"input": "question"}


def rows(count=500, release="Reply"):
    """Mostly good, and about billing. One in 25 is bad."""
    return [
        {
            "id": str(number),
            "question": f"Question {number}",
            "output": f"{release} {number}",
            "tags": ["billing", "legal"] if number % 10 == 3 else ["billing"],
            "rough": number / 10_000 + (0 if number % 25 == 0 else 0.9),
            "verdict": "fail" if number % 25 == 0 else "pass",
            "email": f"person{number}@example.com",
        }
        for number in range(count)
    ]


@pytest.fixture
def outputs():
    return write_lines(Path("logs/outputs.jsonl").resolve(), rows())


def bad(cases):
    return [int(case.output.split()[1]) % 25 == 0 for case in cases]


def label(golden, limit=None):
    """Label the first cases that a rater gets."""
    path = golden.labels_file("first")
    lines = read_lines(path) if path.exists() else []
    lines += [
        {"case": case.id, "criterion": "helpfulness", "level": "helpful"}
        for case in golden.first(limit)
    ]
    write_lines(path, lines)
    return golden.reload()


def counting(golden):
    """Each draw that counts, as its file, its outputs and its cases."""
    return {(draw.source, draw.outputs, len(draw.cases)) for draw in golden.origin.draws}


def texts(cases):
    return Counter(case.digest for case in cases)


def on_disk():
    return {path: path.read_bytes() for path in Path("golden").rglob("*") if path.is_file()}


def anew():
    shutil.rmtree("golden", ignore_errors=True)


# The square roots of 20 and 480 are as 17 to 83.
@pytest.mark.parametrize("by", ["rough", "verdict"])
def test_strata_get_labels_by_the_square_root_of_their_size(outputs, by):
    golden = jk.draw(outputs, SET, size=100, by=by).golden
    assert sum(bad(golden.cases)) == 17
    assert 0 < sum(bad(golden.first(50))) < 17, "the order tells raters nothing"
    assert counting(golden) == {("outputs.jsonl", 500, 100)}
    assert by not in (golden.path / "cases.jsonl").read_text()


def test_numbers_are_banded_however_they_are_spelled():
    spelled = ["1e-07", "2E-05", "0,1", "0.95", " 1 ", "1.0", "9.9e-01", ""]
    frame = pd.DataFrame({"output": list("abcdefgh"), "p": spelled})
    [draw] = jk.draw(frame, SET, by="p").golden.draws
    assert [stratum.outputs for stratum in draw.strata] == [4, 3, 1]


def test_tags_get_their_due_share_and_no_more(outputs):
    golden = jk.draw(outputs, SET, size=60).golden
    assert sum("legal" in case.tags for case in golden.cases) == 6


@pytest.mark.slow
def test_every_output_has_the_same_chance_in_an_enlarged_draw():
    frame, times = pd.DataFrame(rows(12)), Counter()
    for seed in range(120):
        anew()
        jk.draw(frame, SET, size=3, seed=seed)
        times.update(jk.draw(frame, SET, size=6, seed=seed).golden.by_id.keys())
    # Three and a half standard errors either side of 60.
    assert len(times) == 12
    assert all(41 <= count <= 79 for count in times.values())


def test_the_seed_decides_the_draw_and_the_order_of_the_rows_does_not(outputs):
    backwards = pd.DataFrame(rows()[::-1])
    first, same, other = (
        set(jk.draw(source, f"golden/{seed}{len(name)}", seed=seed).golden.by_id)
        for name, source, seed in [("a", outputs, 1), ("bb", backwards, 1), ("c", outputs, 2)]
    )
    assert first == same != other


def test_copies_keep_their_true_share():
    write_lines("in.jsonl", [{"output": "Sorry." if n % 2 else str(n)} for n in range(1000)])
    jk.draw("in.jsonl", SET, size=100)
    golden = jk.draw("in.jsonl", SET, size=100, seed=1).golden
    assert len(golden.cases) == 200
    assert 80 < sum(case.output == "Sorry." for case in golden.cases) < 120


@pytest.mark.parametrize("add", [jk.import_cases, jk.draw])
def test_other_columns_enter_a_set_only_when_named(add):
    frame = pd.DataFrame(rows(5)).assign(error="for person0@example.com")
    assert "email" in " ".join(add(frame, SET).notes)
    assert not any(b"example.com" in content for content in on_disk().values())
    golden = add(frame, SET, keep=["email"]).golden
    assert golden.case("3").model_extra == {"email": "person3@example.com"}
    assert len(read_lines(golden.path / "cases.jsonl")) == 5
    with pytest.raises(jk.InputError, match=r"'emial'.*'email'"):
        add(frame, SET, keep=["emial"])


@pytest.mark.slow
@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.integers(0, 2), st.integers(4, 30)), min_size=1, max_size=5))
def test_a_set_holds_the_largest_size_asked_for_with_each_seed(asked):
    frame, largest = pd.DataFrame(rows(200)), {}
    anew()
    for seed, size in asked:
        largest[seed] = max(size, largest.get(seed, 0))
        golden = jk.draw(frame, SET, size=size, seed=seed, by="verdict").golden
        assert counting(golden) == {(None, 200, sum(largest.values()))}
        assert len(golden.stored) == sum(largest.values())


REQUESTS = [
    {},
    {"by": "verdict"},
    {"by": "rough", "size": 30},
    {"columns": {"output": "question"}},
    {"source": pd.DataFrame(rows(100, "Other"))},
    {"against": pd.DataFrame(rows(100, "Other"))},
]


@pytest.mark.slow
@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.sampled_from(range(6)), st.sampled_from([0, 3, 60])), max_size=4))
def test_no_run_of_draws_loses_a_line_or_lets_a_case_stand_for_two_files(steps):
    usual = {"source": pd.DataFrame(rows(100)), "size": 20, "columns": {"output": "output"}}
    before, labelled = b"", set()
    anew()
    for request, labels in steps:
        golden = jk.draw(set_path=SET, **usual | REQUESTS[request]).golden
        assert (golden.path / "cases.jsonl").read_bytes().startswith(before)
        before = (golden.path / "cases.jsonl").read_bytes()
        if labels:
            labelled |= {case.id for case in golden.first(labels)}
            label(golden, labels)
        assert set(golden.consensus()["helpfulness"]) == labelled
        drawn = [case for draw in golden.origin.draws for case in draw.cases]
        assert drawn
        assert len(set(drawn)) == len(drawn)
        assert set(drawn) <= golden.by_id.keys()
        stored = on_disk()
        jk.draw(set_path=SET, **usual | REQUESTS[request])
        assert on_disk() == stored


def test_a_file_that_gained_rows_costs_few_more_labels(outputs):
    label(jk.draw(outputs, SET, size=50, by="verdict").golden)
    write_lines(outputs, rows(510)[1:])
    again = jk.draw(outputs, SET, size=50, by="verdict")
    assert again.cases_added <= 5
    assert counting(label(again.golden)) == {("outputs.jsonl", 509, 50)}


@pytest.mark.parametrize("labels", [0, 3])
@pytest.mark.parametrize(
    "wrong", [{"columns": {"output": "question"}}, {"columns": {}}, {"by": "email"}]
)
def test_a_corrected_draw_gives_what_a_fresh_one_would(outputs, wrong, labels):
    right = {"size": 40, "by": "verdict", "columns": {"output": "output", **ASKED}}
    fresh = jk.draw(outputs, "golden/fresh", **right).golden
    golden = jk.draw(outputs, SET, **right | wrong).golden
    early = label(golden, labels).first(labels) if labels else []
    golden = jk.draw(outputs, SET, **right).golden
    assert texts(golden.first(40)) == texts(fresh.cases)
    assert set(golden.cases) == {*golden.first(40), *early}
    assert counting(golden) == counting(label(golden, 40)) == counting(fresh)
    assert golden.consensus()["helpfulness"].keys() >= {case.id for case in early}


def test_a_corrected_mapping_reaches_the_cases_that_are_drawn_already(outputs):
    jk.draw(outputs, SET, size=10, columns={"group": "email"})
    golden = jk.draw(outputs, SET, size=10, columns={"group": "verdict"}).golden
    assert [case.group for case in golden.cases] == [
        "fail" if is_bad else "pass" for is_bad in bad(golden.cases)
    ]


def test_labels_by_the_files_own_ids_reach_the_corrected_draw(outputs):
    jk.draw(outputs, SET, size=500, columns={"output": "question"})
    jk.draw(outputs, SET, size=500, columns={"output": "output"})
    given = pd.DataFrame({"id": ["7"], "said": "helpful"})
    for rater, frame in {"ids": given, "texts": given.assign(output="Reply 7")}.items():
        golden = jk.import_cases(frame, SET, labels={"helpfulness": "said"}, rater=rater).golden
        assert [golden.case(case).output for case, _ in golden.labels(rater)] == ["Reply 7"]


def test_a_draw_from_a_wrong_file_comes_last_and_counts_only_if_it_is_labelled(outputs):
    fresh = jk.draw(outputs, "golden/fresh", size=40).golden
    jk.draw(write_lines("other.jsonl", rows(300, "Other")), SET, size=30)
    golden = jk.draw(outputs, SET, size=40).golden
    assert [case.digest for case in golden.first(40)] == [case.digest for case in fresh.cases]
    assert counting(label(golden, 43)) == {("outputs.jsonl", 500, 40)}
    assert counting(label(golden)) == {("outputs.jsonl", 500, 40), ("other.jsonl", 300, 30)}


@pytest.mark.parametrize("labels", [0, 3, 40])
def test_a_draw_of_the_same_name_corrects_a_wrong_file(outputs, labels):
    fresh = jk.draw(outputs, "golden/fresh", size=40).golden
    wrong = write_lines("other.jsonl", rows(300, "Other"))
    golden = jk.draw(wrong, SET, size=40, name="main").golden
    early = label(golden, labels).first(labels) if labels else []
    golden = jk.draw(outputs, SET, size=40, name="main").golden
    assert texts(golden.first(None)) == texts([*fresh.cases, *early])
    assert counting(golden) == {("outputs.jsonl", 500, 40)}
    assert counting(label(golden)) == {("outputs.jsonl", 500, 40)}
    assert len(golden.stored) == 80


def test_a_replaced_draw_comes_back_when_it_is_repeated_and_other_names_stay(outputs):
    jk.draw(outputs, SET, size=40, name="main")
    label(jk.draw(write_lines("weaker.jsonl", rows(300, "Weak")), SET, size=30, name="weak").golden)
    golden = jk.draw(write_lines("new.jsonl", rows(200, "New")), SET, size=10, name="main").golden
    assert counting(label(golden)) == {("weaker.jsonl", 300, 30), ("new.jsonl", 200, 10)}
    golden = jk.draw(outputs, SET, size=40, name="main").golden
    assert counting(golden) == {("weaker.jsonl", 300, 30), ("outputs.jsonl", 500, 40)}


def test_a_dataframes_wrong_column_is_corrected_and_another_dataframe_is_added():
    frame = pd.DataFrame(rows(50))
    jk.draw(frame, SET, size=10, columns={"output": "question"})
    assert len(jk.draw(frame, SET, size=10, columns={"output": "output"}).golden.cases) == 10
    assert len(jk.draw(pd.DataFrame(rows(50, "Weak")), SET, size=10).golden.cases) == 20


def test_an_unlabelled_draw_changes_no_figure_and_repeating_an_earlier_one_undoes_it(outputs):
    golden = jk.import_cases(pd.DataFrame(rows(30, "By hand")).drop(columns="id"), SET).golden
    label(golden)
    assert counting(jk.draw(outputs, SET, size=40).golden) == set()
    before = label(golden.reload(), 40)
    assert counting(jk.draw(outputs, SET, columns={"output": "email"}).golden) == counting(before)
    assert jk.draw(outputs, SET, size=40, columns={"output": "output"}).golden.cases == before.cases


def test_a_corrected_paired_draw_gives_what_a_fresh_one_would(outputs):
    old, wrong = (write_lines(f"{name}.jsonl", rows(500, name)) for name in ("old", "wrong"))
    fresh = jk.draw(outputs, "golden/fresh", against=old, size=20, columns=ASKED).golden
    jk.draw(outputs, SET, against=wrong, size=20, columns=ASKED)
    golden = jk.draw(outputs, SET, against=old, size=20, columns=ASKED).golden
    assert texts(golden.cases) == texts(fresh.cases)
    assert counting(golden) == {("old.jsonl", 500, 20), ("outputs.jsonl", 500, 20)}
    assert set(Counter(case.group for case in golden.cases).values()) == {2}


@pytest.mark.parametrize("again", [{"by": "verdict"}, {"by": "verdict", "columns": ASKED}])
def test_a_sheet_that_is_out_survives_another_draw(outputs, again):
    golden = jk.draw(outputs, SET, size=40).golden
    jk.write_sheet(golden, "sheet.xlsx", rater="first")
    jk.draw(outputs, SET, size=40, **again)
    fill(lambda _: {"helpfulness": "helpful"})
    imported = jk.import_cases("sheet.xlsx", SET)
    assert (imported.labels_added, imported.warnings) == (40, [])
    assert [draw.by for draw in imported.golden.origin.draws] == [None]
    assert [draw.by for draw in label(imported.golden).origin.draws] == ["verdict"]


def test_a_small_draw_cannot_take_the_place_of_a_labelled_one_nor_hide_what_was_skipped(outputs):
    golden = label(jk.draw(outputs, SET, size=60).golden, 50)
    [first] = golden.origin.draws
    golden = label(jk.draw(outputs, SET, size=10, by="verdict").golden, 10)
    assert golden.origin.draws == [first]
    assert golden.by_id.keys() >= set(first.cases)


def test_a_draw_still_lists_and_counts_the_cases_that_were_deleted(outputs):
    golden = label(jk.draw(outputs, SET, size=40).golden)
    write_lines(golden.path / "cases.jsonl", read_lines(golden.path / "cases.jsonl")[:5])
    assert counting(golden.reload()) == {("outputs.jsonl", 500, 40)}
    with pytest.warns(jk.JudgekitWarning):
        assert len(golden.consensus()["helpfulness"]) == 5


def test_a_second_release_brings_its_own_cases(outputs):
    label(jk.draw(outputs, SET, size=50).golden)
    weaker = write_lines("weaker.jsonl", [*rows(250), *rows(500, "Weak")[250:]])
    golden = label(jk.draw(weaker, SET, size=50).golden)
    assert counting(golden) == {("outputs.jsonl", 500, 50), ("weaker.jsonl", 500, 50)}
    assert len(golden.cases) == 100
    assert len(texts(golden.cases)) > 90


def test_a_review_needs_no_criterion_and_gives_way_to_a_later_draw(outputs):
    golden, read = random_sample(outputs, SET, size=30)
    assert (golden.rubric.criteria, len(read)) == ({}, 30)
    assert not any(b"example.com" in content for content in on_disk().values())
    with pytest.raises(jk.InputError, match="criteri"):
        jk.write_sheet(golden, "sheet.xlsx", rater="first")
    levels = {"unhelpful": "No.", "helpful": "Yes."}
    set_criterion(golden, jk.Criterion(name="helpfulness", definition="It helps.", levels=levels))
    drawn = jk.draw(outputs, SET, size=20, by="verdict").golden.draws[-1].cases
    golden, more = random_sample(outputs, SET, size=60)
    assert more[:30] == read
    assert {case.id for case in golden.first(20)} == set(drawn)
    assert counting(label(golden, 25)) == {("outputs.jsonl", 500, 20)}


@pytest.mark.slow
def test_a_draw_by_a_judge_uses_its_run_and_shows_raters_none_of_it(outputs, cli):
    golden = jk.new_set(SET)
    (golden.path / "judges").mkdir()
    (golden.path / "judges/rule.toml").write_text('model = "python/rule.py:judge"')
    (golden.path / "judges/rule.py").write_text(
        "def judge(case, _):\n"
        "    return 'helpful' if int(case.output.split()[1]) % 25 else 'unhelpful'\n"
    )
    assert "judgekit run" in cli("draw", outputs, SET, "--by", "rule").err
    verdicts = cli("run", SET, "rule", "--cases", outputs, "--json").json["path"]
    assert "--by" in cli("draw", verdicts, SET, "--by", "score").err
    assert "--map" in cli("draw", outputs, SET, "--by", "rule", "--map", "input=question").err
    assert cli("run", SET, "rule", "--cases", write_lines("few.jsonl", rows(10))).code == 0
    assert cli("draw", outputs, SET, "--by", "rule", "--size", 100).code == 0
    assert sum(bad(golden.reload().cases)) == 17
    assert "helpful" not in (golden.path / "cases.jsonl").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "ruogh"}, "'ruogh'.*'rough'"),
        ({"size": 0}, "size=0"),
        ({"scores": {"quality": "rough"}}, "judge="),
        ({"by": "rough", "against": "old.csv"}, "`by`"),
    ],
)
def test_a_wrong_draw_makes_no_set(outputs, options, message):
    with pytest.raises(jk.InputError, match=message):
        jk.draw(outputs, SET, **options)
    assert not Path("golden").exists()


def without_record(golden):
    """As version 0.1 left a drawn set."""
    shutil.rmtree(golden.path / "draws")
    return label(golden)


def test_an_old_random_draw_keeps_its_weights_when_cases_are_added(outputs):
    without_record(jk.draw(outputs, SET, size=50).golden)
    golden = label(jk.import_cases(pd.DataFrame({"output": ["Picked."]}), SET).golden)
    assert counting(golden) == {("outputs.jsonl", 500, 50)}


def test_an_old_draw_by_score_stays_without_weights_until_another_is_labelled(outputs):
    golden = without_record(jk.draw(outputs, SET, size=50, by="rough").golden)
    assert golden.origin.weights_unknown
    golden = jk.import_cases(pd.DataFrame({"output": ["Picked."]}), SET).golden
    assert (bool(golden.origin.weights_unknown), counting(golden)) == (True, set())
    fresh = jk.draw(outputs, SET, size=50, by="rough", seed=1)
    assert (fresh.cases_known > 0, bool(fresh.golden.origin.weights_unknown)) == (True, True)
    assert counting(label(fresh.golden)) == {("outputs.jsonl", 500, 50)}


@pytest.mark.parametrize("names", [(None, "main"), ("main", None)])
def test_a_draw_with_a_name_and_one_without_correct_each_others_columns(names):
    outputs = write_lines("t.jsonl", [{"ask": f"Q{n}", "reply": f"R{n}"} for n in range(300)])
    for name, column in zip(names, ("ask", "reply"), strict=True):
        golden = jk.draw(outputs, SET, size=50, columns={"output": column}, name=name).golden
    assert [case.output[0] for case in golden.cases] == ["R"] * 50


def test_a_labelled_draw_can_be_named_afterwards_and_replaced(outputs, cli):
    wrong = write_lines("other.jsonl", rows(300, "Other"))
    golden = label(jk.draw(wrong, SET, size=40).golden)
    for file in (wrong, outputs):
        assert cli("draw", file, SET, "--size", 40, "--name", "main").code == 0
    assert counting(golden.reload()) == {("outputs.jsonl", 500, 40)}
    assert len(golden.labels("first")) == 40


def test_a_replaced_draw_does_not_come_to_count_as_chosen_by_hand(outputs):
    jk.draw(write_lines("other.jsonl", rows(300, "Other")), SET, size=40, name="main")
    label(jk.import_cases(pd.DataFrame({"output": ["Added by hand."]}), SET).golden)
    golden = jk.draw(outputs, SET, size=40, name="main").golden
    assert counting(golden) == {("outputs.jsonl", 500, 40)}
