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


def test_a_score_in_wide_digits_is_a_number():
    found = agree(["fail", "pass"], ["０．２５", "０．７５"], cuts=[0.5])
    assert found["confusion"] == [[1, 0], [0, 1]]


def test_columns_in_other_words_are_refused_until_they_are_translated(cli):
    Path("t.csv").write_text("human,judge\nPass,true\nFail,false\nFail,true\nN/A,true\n")
    command = ("agree", "t.csv", "--human", "human", "--judge", "judge", "--rename", "n/a=")
    refused = cli(*command)
    assert refused.code == 2
    assert "'judge' ('false', 'true')" in refused.err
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
        (("--judge", "judge", "--levels", "fail,pass"), "t.csv, line 3: 'meh'"),
        (("--judge", "judge", "--levels", "fail,meh,pass", "--pass", "fail"), "--pass fail"),
        (("--judge", "judge", "--cuts", "a"), "--cuts"),
    ],
)
def test_bad_input_is_named(cli, options, message):
    Path("t.csv").write_text("human,judge\npass,pass\nmeh,fail\nfail,fail\n")
    outcome = cli("agree", "t.csv", "--human", "human", *options)
    assert outcome.code == 2
    assert message in outcome.err


def test_numbers_are_cut_before_the_labels_are_renamed():
    human, judge = "010101", [0, 1, 0.2, 0.9, 0.7, 0.3]
    found = agree(human, judge, rename={"0": "fail", "1": "pass"}, cuts=[0.5])
    assert (found["scored"], found["kappa"]) == (6, pytest.approx(1 / 3))
    stars = {"1": "0", "2": "0", "4": "1", "5": "1", "-1": "", "top": "5"}
    found = agree("12455", [1, 2, 4, "top", -1], rename=stars, cuts=[3])
    assert (found["scored"], found["agreement"]) == (4, 1)


@pytest.mark.parametrize("foot", ["Total,2,3", "TOTAL:,,", ",Total,3", "Sum,2,3\nAverage,0.5,0.75"])
def test_a_row_of_totals_is_left_out(foot):
    rows = "id,human,judge\na,1,1\nb,0,1\nc,0,0\nd,1,1\n"
    Path("clean.csv").write_text(rows)
    Path("summed.csv").write_text(rows + foot)
    clean, summed = (
        jk.agree(file, human="human", judge="judge", pass_level="1").to_dict()
        for file in ("clean.csv", "summed.csv")
    )
    assert "summed.csv, line 6" in " ".join(summed["warnings"])
    assert summed | {"warnings": []} == clean | {"warnings": []}


def test_a_level_or_a_tag_in_the_last_row_is_no_total():
    assert agree(["poor", "good", "average"], ["poor", "good", "good"])["n"] == 3
    table = pd.DataFrame({"tags": ["total", "date", "total"], "h": [0, 1, 1], "j": [0, 1, 0]})
    assert jk.agree(table, human="h", judge="j").agreement.n == 3


def test_judges_are_ranked_with_paired_gaps(shared, cli):
    names = ["BEM", "gpt-4", "text-davinci-003"]
    pd.DataFrame({name: nq301(shared, name) for name in ["human", *names]}).to_csv("t.csv")
    command = ["agree", "t.csv", "--human", "human", *(f"--judge={name}" for name in names)]
    found = cli(*command, "--json").json
    assert found["ranking"] == ["gpt-4", "text-davinci-003", "BEM"]
    alone = cli(*command[:5], "--json").json
    assert found["judges"]["BEM"].items() >= alone.items()
    assert found["judges"]["BEM"]["gap_to_best_ci"][1] < 0
    assert found["judges"]["text-davinci-003"]["gap_to_best_ci"][1] > 0


def test_a_judge_that_skips_the_hard_rows_does_not_lead():
    human = ["pass", "fail"] * 50
    whole = ["fail", "pass"] * 5 + human[10:]
    easy = ["fail"] + [None] * 39 + human[40:]
    table = pd.DataFrame({"human": human, "whole": whole, "easy": easy})
    found = jk.agree(table, human="human", judge=["easy", "whole"])
    assert found.judges["easy"].agreement.kappa.value > found.judges["whole"].agreement.kappa.value
    assert found.ranking == ["whole", "easy"]
    assert [each.is_patchy for each in found.rivals] == [False, True]


def test_the_ranking_goes_by_the_view():
    columns = {"human": [1, 2, 3, 4], "decides": [2, 1, 4, 3], "matches": [1, 3, 2, 4]}
    table = pd.DataFrame({name: levels * 20 for name, levels in columns.items()})
    options = {"human": "human", "judge": ["decides", "matches"], "pass_level": "3"}
    assert jk.agree(table, **options, grade_on="levels").ranking == ["matches", "decides"]
    on_pass = jk.agree(table, **options)
    assert on_pass.frame()["grade"].to_dict() == {"decides": "gate", "matches": "unusable"}
    assert on_pass.frame().gap_to_best["matches"] == pytest.approx(-1)


def test_the_pass_figures_are_weighted():
    human, judge = np.random.default_rng(0).integers(1, 5, (2, 200))
    more = [4] * 3 * int(np.sum(judge == 4))
    found = agree(
        [*human, *[None] * len(more)], [*judge, *more], pass_level="3", drawn="by_verdict"
    )
    sides, weights = (human >= 3, judge >= 3), np.where(judge == 4, 4, 1)
    assert found["pass_kappa"] == pytest.approx(cohen_kappa_score(*sides, sample_weight=weights))
    assert found["pass_agreement"] == pytest.approx(np.average(np.equal(*sides), weights=weights))
    assert agree(human, judge)["pass_kappa"] is None


def test_the_labels_alone_stand_beside_the_corrected_rate():
    human = ["pass"] * 24 + ["fail"] * 6
    table = pd.DataFrame({"human": human + [None] * 570, "judge": human * 20})
    rate = jk.agree(table, human="human", judge="judge", pass_level="pass").rate
    assert rate.labels_only == pytest.approx((0.8, 0.627, 0.905), abs=0.001)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"human": ["h", "H"]}, "'h'"),
        ({"human": ["h", "j"]}, "'j'"),
        ({"judge": []}, "`judge`"),
        ({"grade_on": "passes"}, "`grade_on`.*'passes'"),
        ({"between": "release"}, "`pass_level`"),
    ],
)
def test_bad_arguments_are_named_as_in_python(options, message):
    table = pd.DataFrame({"h": [1, 2, 3], "j": [1, 2, 3], "release": list("aab")})
    with pytest.raises(jk.InputError, match=message):
        jk.agree(table, **{"human": "h", "judge": "j"} | options)


def test_rows_chosen_by_verdict_are_weighted_unasked_and_alone_give_no_corrected_rate():
    # Of 900 passed and 100 failed rows, 40 each are labelled.
    human = ["pass"] * 36 + ["fail"] * 4 + [None] * 860 + ["fail"] * 40 + [None] * 60
    table = pd.DataFrame({"human": human, "judge": ["pass"] * 900 + ["fail"] * 100})
    options = {"human": "human", "pass_level": "pass"}
    for drawn in ("random", "by_verdict"):
        found = jk.agree(table, judge="judge", drawn=drawn, **options).to_dict()
        assert (found["false_pass"], found["corrected_pass_rate"]) == pytest.approx((9 / 19, 0.81))
        alone = jk.agree(table.dropna(), judge="judge", drawn=drawn, **options).to_dict()
        assert (alone["weighted"], alone["corrected_pass_rate"]) == (False, None)
    assert alone["reason_codes"] == ["unknown_chances"]
    two = jk.agree(table.assign(other="pass"), judge=["other", "judge"], **options)
    assert two.judges["judge"].agreement.false_pass.value == pytest.approx(9 / 19)


def test_the_group_zero_is_a_group():
    groups = ([first] * 30 + [5] * 10 for first in (0, 1))
    tables = (pd.DataFrame({"h": [0, 1] * 20, "j": [0, 1] * 20, "group": each}) for each in groups)
    zero, one = (jk.agree(table, human="h", judge="j").agreement for table in tables)
    assert zero.kappa == one.kappa


def test_a_judge_that_is_best_at_its_own_cut_is_pointed_out():
    random = np.random.default_rng(0)
    human = random.integers(1, 5, 300)
    scores = {
        "generous": np.where(random.random(300) < 0.05, 3, human + 1),
        "plain": np.where(random.random(300) < 0.3, random.integers(1, 6, 300), human),
    }
    table = pd.DataFrame({"human": human, **scores})
    found = jk.agree(table, human="human", judge=list(scores), pass_level="3")
    generous = found.judges["generous"]
    assert (found.ranking[0], generous.grade.remedy.code) == ("plain", "better_cut")
    expected = cohen_kappa_score(human >= 3, scores["generous"] >= 4)
    own = generous.to_dict()["best_cut"]
    assert (own["cut"], own["kappa"]) == (4, pytest.approx(expected))
    assert f"{expected:.2f} (" in str(found).partition("### plain")[0]


@pytest.mark.parametrize("levels", [["no", "yes"], [0, 1]])
def test_scores_on_a_scale_of_their_own_are_cut_out_of_fold(levels):
    random = np.random.default_rng(1)
    good = random.random(200) < 0.6
    human, scores = np.array(levels)[good * 1], np.where(good, [4, 5] * 100, [1, 2, 3, 3] * 50)
    found = agree([*human, None], [*scores, 5], pass_level=str(levels[1]))
    assert (found["kappa"], found["best_cut"]["cut"]) == (1, 4)
    assert found["pass_rate"] == (good.sum() + 1) / 201
    # In the rows that it was chosen on, the best cut of noise would always look useful.
    noise = [agree(human[:60], random.random(60))["kappa"] for _ in range(5)]
    assert np.mean(noise) < 0.1


def test_a_label_that_is_renamed_to_a_blank_is_a_skip_and_is_held_against_the_judge():
    human = ["pass"] * 70 + ["fail"] * 15 + ["unsure"] * 15
    judge = ["pass"] * 70 + ["fail"] * 15 + ["pass"] * 15
    options = {"rename": {"unsure": ""}, "pass_level": "pass"}
    found = agree(human + [None] * 900, judge * 10, **options)
    assert (found["kappa"], found["missing"]) == (1, {"skipped": 15})
    assert (found["grade"], found["remedy"]["code"]) == ("trends", "open_cases")
    assert found["corrected_pass_rate_ci"][0] < 0.7 < 0.85 < found["corrected_pass_rate_ci"][1]
    assert agree(human[:85] + ["unsure"] * 915, judge * 10, **options)["missing"] == {}


def test_the_way_to_a_certificate_is_a_draw_as_the_rows_may_be_chosen_by_verdict():
    table = pd.DataFrame({"h": [0, 1] * 50, "j": [0, 1] * 50})
    shown = str(jk.agree(table, human="h", judge="j"))
    assert ("jk.draw" in shown, "import" in shown) == (True, False)
