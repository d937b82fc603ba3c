import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score

import judgekit as jk


def agree(human, judge, **options):
    frame = pd.DataFrame({"human": list(human), "judge": list(judge)})
    return jk.agree(frame, human="human", judge="judge", **options).to_dict()


def nq301(shared, name):
    return pd.read_csv(shared / f"data/nq301/NQ301_{name}.tsv", sep="\t")["Acceptable?"]


@pytest.mark.parametrize(
    ("judge", "scored", "kappa"),
    [("gpt-4", 1488, 0.695), ("text-davinci-003", 1490, 0.675), ("BEM", 1490, 0.616)],
)
def test_nq301(shared, judge, scored, kappa):
    found = agree(nq301(shared, "human"), nq301(shared, judge))
    assert (found["n"], found["scored"], round(found["kappa"], 3)) == (1490, scored, kappa)


def test_accents_and_wide_letters_match_however_they_are_stored():
    frame = pd.DataFrame({"e\u0301tiquette": ["réussi", "ko"], "judge": ["re\u0301ussi", "ｋｏ"]})
    found = jk.agree(frame, human="étiquette", judge="judge", levels=["ko", "réussi"]).to_dict()
    assert found["confusion"] == [[1, 0], [0, 1]]


def test_columns_in_other_words_are_refused_until_they_are_translated(cli):
    Path("t.csv").write_text("human,judge\nPass,true\nFail,false\nFail,true\nN/A,true\n")
    command = ("agree", "t.csv", "--human", "human", "--judge", "judge", "--rename", "n/a=")
    refused = cli(*command)
    assert refused.code == 2
    assert "no value in 'judge' ('false', 'true')" in refused.err
    found = cli(*command, "--rename", "true=pass", "--rename", "false=fail", "--json").json
    assert found["confusion"] == [[1, 1], [0, 1]]


def test_pandalm(shared, cli):
    folder = shared / "data/pandalm"
    raters = ("--human", "annotator1", "--judge", "annotator2", "--json")
    assert round(cli("agree", folder / "testset-v1.json", *raters).json["kappa"], 3) == 0.852
    votes = pd.read_json(folder / "testset-v1.json").filter(like="annotator").mode(axis=1)[0]
    said = json.loads((folder / "gpt-3.5-turbo-testset-v1.json").read_text())
    found = agree(votes, [row["gpt_result"].replace("Tie", "0") for row in said])
    assert (found["scored"], round(found["kappa"], 3)) == (974, 0.493)
    assert "'garbage'" in " ".join(found["warnings"])


@pytest.mark.parametrize("seed", range(5))
def test_weighted_kappas_count_levels_that_nobody_used(seed):
    human, judge = np.random.default_rng(seed).choice([1, 2, 4, 5], (2, 60))
    found = agree(human, judge)
    assert found["levels"] == ["1", "2", "3", "4", "5"]
    for key, weights in (
        ("kappa", None),
        ("kappa_linear", "linear"),
        ("kappa_quadratic", "quadratic"),
    ):
        expected = cohen_kappa_score(human, judge, labels=[1, 2, 3, 4, 5], weights=weights)
        assert found[key] == pytest.approx(expected)


def test_levels_in_no_evident_order_still_give_kappa():
    human, judge = ["fine", "poor", "great", "poor"], ["fine", "fine", "great", "poor"]
    found = agree(human, judge)
    assert found["kappa"] == pytest.approx(cohen_kappa_score(human, judge))
    assert (found["kappa_linear"], found["direction"]) == (None, None)
    assert agree(human, judge, levels=["poor", "fine", "great"])["direction"] == 0.25


def test_the_pass_level_orders_two_levels():
    found = agree(["ok", "ok", "awful", "awful"], ["ok", "ok", "ok", "awful"], pass_level="OK")
    assert (found["levels"], found["false_pass"]) == (["awful", "ok"], 0.5)


def test_numeric_scores_are_cut_into_levels():
    found = agree(["no", "no", "yes", "yes"], [0.1, 0.5, 0.9, None], cuts=[0.5])
    assert (found["confusion"], found["scored"]) == ([[1, 1], [0, 1]], 3)


def test_unlabelled_rows_count_toward_the_rate_and_unscored_ones_never_pass():
    human = ["pass"] * 30 + ["fail"] * 30 + [None] * 340
    judge = ["pass"] * 45 + ["fail"] * 15 + ["pass"] * 255 + ["?"] * 85
    found = agree(human, judge, pass_level="pass")
    assert (found["n"], found["pass_rate"], found["estimator"]) == (60, 0.75, "ppi++")
    assert found["corrected_pass_rate"] == pytest.approx(0.5, abs=0.02)
    for drawn, estimator in (("curated", "rogan_gladen"), ("by_verdict", "stratified")):
        other = agree(human, judge, pass_level="pass", drawn=drawn)
        assert other["estimator"] == estimator
        assert other["corrected_pass_rate"] == pytest.approx(0.5, abs=0.03)


def test_a_file_as_people_save_it_gives_the_clean_result(cli):
    Path("clean.csv").write_text("human,judge,failure\n2,2,\n0,2,date\n1,1,\n0,0,date\n")
    messy = (
        "Review;;\r\n\r\n Human ;JUDGE;Failure\r\n2.0;2;\r\n;;\r\n0; 2 ;date\r\n1;1,0;\r\n0;0;date"
    )
    Path("messy.csv").write_text(messy, encoding="utf-8-sig")
    options = ("--human", "human", "--judge", "judge", "--pass", "1", "--json")
    clean = cli("agree", "clean.csv", *options).json
    assert clean["missed_by_failure"]["date"]["rate"] == 0.5
    assert cli("agree", "messy.csv", *options).json == clean


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--judge", "jduge"), "judge"),
        (("--judge", "judge", "--levels", "fail,pass"), "line 3: 'meh' is not a level"),
        (("--judge", "judge", "--levels", "fail,meh,pass", "--pass", "fail"), "worse level"),
        (("--judge", "judge", "--cuts", "a"), "numbers"),
    ],
)
def test_bad_input_is_named(cli, options, message):
    Path("t.csv").write_text("human,judge\npass,pass\nmeh,fail\nfail,fail\n")
    outcome = cli("agree", "t.csv", "--human", "human", *options)
    assert outcome.code == 2
    assert message in outcome.err
