"""Every case that should be there has a row, and what is missing is held against the judge."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score

import judgekit as jk
from judgekit.measuring.agreement import Agreement, paired_gain
from judgekit.measuring.grading import grade
from judgekit.measuring.table import Scale, combine, held_against, make_table, set_table, with_judge
from tests.judges import replies, scripted, truth, wrong_on
from tests.support import make_set, write_lines

SCALE = Scale(("fail", "pass"), ("pass",))
# Every third case is bad.
CASES = [
    {"id": f"c{n}", "output": f"Reply {n} is {'good' if n % 3 else 'bad'}."} for n in range(120)
]
BAD = [case["id"] for case in CASES[::3]]


def table_of(golden, judge, **options):
    run = judge.run(golden.rubric, golden.cases)
    return set_table(golden, run, golden.rubric["quality"], **options)


def labelled(without=(), cases=CASES):
    return make_set(
        cases, {"a": [None if c["id"] in without else truth(c["output"]) for c in cases]}
    )


def graded(golden, judge, **options):
    found = Agreement(table_of(golden, judge, **options), SCALE)
    return found, grade(found, golden.bars)


def test_each_case_has_its_status():
    cases = CASES[:8]
    labels = {
        "a": ["fail", None, "pass", "fail", "pass", "pass", None, None],
        "b": ["fail", None, "fail", None, None, None, None, None],
    }
    judge = scripted({cases[3]["output"]: "Hard to say."}, tuned_on=["c5"])
    options = {"first_labels": {"c4": "fail"}, "deleted": {"gone": ("fail", "pass")}}
    table = table_of(make_set(cases, labels), judge, **options).set_index("case")
    assert table.status.tolist() == [
        *("counted", "skipped", "disputed", "unscored", "not_blind", "tuned"),
        *("pending", "pending", "deleted"),
    ]
    assert table.weight[table.weight > 0].to_dict() == {"c0": 1, "c4": 1, "gone": 1}
    assert (table.human["c4"], table.words["c0"], table.human.cat.ordered) == ("fail", 4, True)
    assert not table.astype(str).apply(lambda column: column.str.contains("Reply")).any(axis=None)


def test_skipping_the_cases_that_the_judge_gets_wrong_gains_nothing():
    found, result = graded(labelled(without=BAD[:15]), wrong_on(CASES, BAD[:15]))
    assert (found.kappa.value, found.missing, found.due) == (1, {"skipped": 15}, 120)
    assert found.unlabelled == [0, 15, 0]
    assert (result.name, result.outlook, result.remedy.code) == ("trends", "not_yet", "open_cases")


def test_a_few_skipped_cases_do_not_sink_a_sound_judge():
    found, result = graded(labelled(without=["c1", "c2", "c3", "c50"]), wrong_on(CASES, ["c9"]))
    assert (found.missing, result.name) == ({"skipped": 4}, "gate")


def test_cases_that_nobody_has_reached_are_not_held_against_it():
    found, result = graded(labelled(without=[f"c{n}" for n in range(60, 120)]), scripted({}))
    assert (found.missing, found.due, result.name) == ({}, 60, "gate")


def test_labels_on_a_scattered_few_of_an_import_are_a_choice_of_cases():
    found, _ = graded(labelled(without=[f"c{n}" for n in range(120) if n % 4]), scripted({}))
    assert (found.missing, found.due) == ({}, 30)


def test_a_spot_check_that_joins_the_set_turns_no_case_into_a_skipped_one():
    checked = [{"id": "judge/2026-12-01-abcdef/7", "output": "This is good."}]
    golden = labelled(without=[f"c{n}" for n in range(100, 120)], cases=CASES + checked)
    assert graded(golden, scripted({}))[0].missing == {}


def test_verdicts_copied_into_the_labels_move_no_figure():
    judge = wrong_on(CASES, BAD[:30])
    honest, _ = graded(labelled(), judge)
    copied = ["pass" if c["id"] in BAD[:30] else truth(c["output"]) for c in CASES]
    golden = make_set(CASES, {"a": copied}, path="golden/copied")
    found, result = graded(golden, judge, first_labels=dict.fromkeys(BAD[:30], "fail"))
    assert (found.kappa, found.confusion) == (honest.kappa, honest.confusion)
    assert (found.missing, result.name) == ({"not_blind": 30}, "unusable")


@pytest.mark.filterwarnings("ignore::judgekit.JudgekitWarning")
def test_a_drawn_case_that_has_left_the_set_is_still_due():
    golden = make_set([])
    golden = jk.draw(pd.DataFrame(CASES), golden.path, size=100).golden
    rows = [{"case": c.id, "criterion": "quality", "level": truth(c.output)} for c in golden.cases]
    write_lines(golden.path / "labels/a.jsonl", rows)
    misses = [case for case in golden.by_id if case in BAD][::2]
    lines = (golden.path / "cases.jsonl").read_text().splitlines()
    kept = [row for row in map(json.loads, lines) if row["id"] not in misses]
    write_lines(golden.path / "cases.jsonl", kept)
    found, result = graded(golden.reload(), wrong_on(CASES, misses))
    assert (found.kappa.value, found.missing) == (1, {"deleted": len(misses)})
    assert (result.name, result.remedy.code) == ("trends", "open_cases")


def test_a_dispute_is_held_to_the_votes_that_were_cast():
    scale = Scale(("1", "2", "3", "4"), ("3", "4"))
    rows = [
        {"status": "disputed", "judge": "4", "votes": {"a": "3", "b": "4"}},
        {"status": "disputed", "judge": "3", "votes": {"a": "2", "b": "4"}},
        {"status": "skipped", "judge": "2"},
        {"status": "unscored", "human": "3"},
        {"status": "deleted"},
    ]
    worst = held_against(make_table(scale, rows), scale)
    assert ("".join(worst.human), "".join(worst.judge)) == ("32431", "43214")


@pytest.mark.parametrize(("outputs", "weight"), [(700, 35), (40, 25)])
def test_a_small_draw_is_not_drowned_by_a_far_larger_file(outputs, weight):
    golden = make_set([])
    for name, size in (("large", 1000), ("small", outputs)):
        source = write_lines(f"{name}.jsonl", replies(size // 2, size // 2, prefix=name))
        golden = jk.draw(source, golden.path, size=20).golden
        rows = [
            {"case": c.id, "criterion": "quality", "level": truth(c.output)} for c in golden.cases
        ]
        write_lines(golden.path / "labels/a.jsonl", rows)
    table = table_of(golden.reload(), scripted({}))
    assert table.weight.value_counts().to_dict() == {50: 20, weight: 20}


@pytest.mark.parametrize("seed", range(3))
def test_the_gain_is_paired_and_goes_by_the_view(seed):
    human, old, new = np.random.default_rng(seed).integers(4, size=(3, 80))
    scale, cases = Scale(tuple("0123"), tuple("23")), np.arange(80)
    columns = {"case": cases, "cluster": cases, "status": "counted"}
    before = make_table(scale, columns | {"human": human.astype(str), "judge": old.astype(str)})
    after = with_judge(before, dict(enumerate(new.astype(str).tolist())) | {0: None})
    assert after.status[:2].tolist() == ["unscored", "counted"]
    for view, merge in (("levels", 1), ("pass", 2)):
        kappas = [cohen_kappa_score(human[1:] // merge, each[1:] // merge) for each in (old, new)]
        gain = paired_gain(Agreement(before, scale), Agreement(after, scale), view)
        assert gain.value == pytest.approx(np.diff(kappas)[0])


def test_criteria_with_different_levels_share_a_table():
    other = Scale(("poor", "fair", "great"))
    parts = [
        make_table(scale, {"human": scale.levels, "judge": scale.levels, "status": "counted"})
        for scale in (SCALE, other)
    ]
    assert combine(parts).human.sort_values().tolist() == [*SCALE.levels, *other.levels]


def test_reading_a_grade_needs_no_pandas():
    code = "import sys, judgekit.measuring.grading, judgekit.measuring.raters; print(*sys.modules)"
    assert "pandas" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()


def test_cases_that_join_a_draw_after_its_labels_are_not_skipped_until_a_rater_passes_them():
    def label(cases):
        for case in cases:
            golden.add_label(case.id, "quality", truth(case.output), rater="a")

    def statuses():
        return table_of(golden, scripted({})).status.value_counts().to_dict()

    source = write_lines("outputs.jsonl", replies(200, 100))
    golden = make_set([])
    jk.review(source, golden.path, rater="a")  # Its cases come first in the set, and are drawn.
    golden = jk.draw(source, golden.path, size=40).golden
    label(golden.first(40))
    golden = jk.draw(source, golden.path, size=100).golden
    assert (statuses()["counted"], statuses().get("skipped", 0)) == (40, 0)
    waiting = [case for case in golden.first(100) if case.id not in golden.labelled]
    label(waiting[2:10])
    assert (statuses()["counted"], statuses()["skipped"]) == (48, 2)
