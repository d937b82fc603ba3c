import json
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score as kappa

import judgekit as jk
from judgekit.measuring.raters import parity as parity_of
from judgekit.measuring.table import Scale, set_table
from tests.judges import scripted
from tests.measuring.worlds import Panel
from tests.stats.simulation import noisy
from tests.support import make_set


def agree(judge, *raters, **options):
    columns = {f"rater{number}": list(each) for number, each in enumerate(raters)}
    table = pd.DataFrame({**columns, "judge": list(judge), **options.pop("columns", {})})
    return jk.agree(table, human=list(columns), judge="judge", **options)


def panel(cases, judge_errors, errors=0.05, raters=2, levels=2):
    random = np.random.default_rng(0)
    truth = random.integers(levels, size=cases)
    return [noisy(random, truth, levels, each) for each in [judge_errors, *[errors] * raters]]


def figures(parity):
    return parity.n, round(parity.raters_kappa, 3), round(parity.judge_kappa, 3), parity.finding


@pytest.mark.parametrize(
    ("file", "column", "expected"),
    [
        ("gpt-3.5-turbo", "gpt_result", (974, 0.866, 0.478, "worse")),
        ("pandalm-7b", "pandalm_result", (999, 0.864, 0.424, "worse")),
    ],
)
def test_pandalm(shared, file, column, expected):
    votes = pd.read_json(shared / "data/pandalm/testset-v1.json").filter(like="annotator")
    said = json.loads((shared / f"data/pandalm/{file}-testset-v1.json").read_bytes())
    result = agree([row[column] for row in said], *votes.T.to_numpy(), rename={"Tie": "0"})
    assert figures(result.parity) == expected


def test_nq301_counts_the_rows_on_which_the_raters_differ(shared):
    human, judge = (
        pd.read_csv(shared / f"data/nq301/NQ301_{name}.tsv", sep="\t")
        for name in ("human", "gpt-4")
    )
    result = agree(judge["Acceptable?"], human["annotator1"], human["annotator2"])
    assert figures(result.parity) == (1481, 0.736, 0.634, "worse")
    assert result.agreement.kappa.value == pytest.approx(0.73, abs=0.003)
    assert result.grade.remedy.facts["cases"]["disputed"] == result.unsettled > 150


def test_the_figures_are_means_of_kappas():
    judge, *raters = panel(80, 0.3, 0.2, raters=3, levels=3)
    found = agree(judge, *raters).to_dict()["parity"]
    among = np.mean([kappa(*pair) for pair in combinations(raters, 2)])
    against = np.mean([kappa(judge, rater) for rater in raters])
    assert (found["raters_kappa"], found["judge_kappa"]) == pytest.approx((among, against))
    assert found["gap_ci"][0] < found["gap"] == pytest.approx(against - among)


def test_the_label_is_the_median_or_for_pairs_the_majority():
    graded = agree("1223", "1113", "1233", ["3", None, None, "1"], levels="123").to_dict()
    assert (graded["n"], graded["agreement"], graded["unsettled"]) == (3, 1, 1)
    pairs = agree("aab", "aab", ["a", "tie", "b"], "bba").to_dict()
    assert (pairs["n"], pairs["agreement"], pairs["unsettled"], pairs["parity"]["n"]) == (
        2,
        1,
        1,
        3,
    )


def test_unknown_says_how_many_more_cases_would_decide():
    # The judge and each rater err on three cases of their own.
    cases = np.arange(60)
    columns = [(cases + (cases // 3 == own)) % 2 for own in range(3)]
    assert agree(*columns).parity.more_cases is None  # There are no other rows to label.
    others = [[*columns[0], *np.tile(columns[0], 20)], *([*c, *[None] * 1200] for c in columns[1:])]
    parity = agree(*others).parity
    assert parity.finding == "unknown"
    times = 1 + -(-parity.more_cases // 60)
    assert agree(*(np.tile(each, times) for each in columns)).parity.finding != "unknown"


def test_raters_who_miss_the_bar_put_the_blame_on_the_criterion():
    result = agree(*panel(400, 0.1, 0.25))
    assert (result.parity.finding, result.grade.name == "gate") == ("as_good", False)
    assert result.grade.remedy.code == "raters_miss_bar"
    assert agree(*panel(400, 0.3)).grade.remedy.fault == "judge"


def test_a_crowd_with_two_raters_to_a_case_does_not_flatter_the_judge():
    judge, *votes = panel(300, 0.2)
    seats = np.random.default_rng(1).permuted(np.tile(np.arange(30), (300, 1)), axis=1)
    raters = [np.select([seats[:, 0] == r, seats[:, 1] == r], votes, np.nan) for r in range(30)]
    parity = agree(judge, *raters).parity
    assert parity.finding == "worse"
    assert parity.gap.value == pytest.approx(agree(judge, *votes).parity.gap.value, abs=0.01)


def test_copies_in_a_group_add_no_certainty():
    copies = [np.repeat(each, 10) for each in panel(30, 0.05)]
    plain = agree(*copies).parity.gap
    grouped = agree(*copies, columns={"group": np.arange(300) // 10}).parity.gap
    assert grouped.high - grouped.low > 2.5 * (plain.high - plain.low)


def test_a_draw_by_verdict_is_weighted():
    judge, *raters = panel(400, 0.15)
    weights = np.where(judge, 5, 1)
    blanks = [None] * 4 * judge.sum()
    columns = [*judge, *[1] * len(blanks)], *([*each, *blanks] for each in raters)
    parity = agree(*columns, drawn="by_verdict").parity
    assert parity.raters_kappa == pytest.approx(kappa(*raters, sample_weight=weights))
    against = np.mean([kappa(judge, each, sample_weight=weights) for each in raters])
    assert parity.judge_kappa == pytest.approx(against)

    only_fails = [*np.where(judge, None, raters[1]), *blanks]
    partial = agree(*columns[:2], only_fails, drawn="by_verdict").parity
    assert (partial.finding, partial.is_partial) == ("unknown", True)


@pytest.mark.parametrize("second", [["1", "1", None], [None, None, "0"]])
def test_raters_who_show_nothing_leave_it_unknown(second):
    result = agree("110", ["1", "1", None], second, levels="01")
    assert (result.parity.finding, result.parity.gap) == ("unknown", None)


def test_a_calibration_gives_what_the_table_gives():
    judge, *raters = (np.array(["fail", "pass"])[each].tolist() for each in panel(60, 0.2, 0.1))
    cases = [{"id": f"c{i}", "output": f"Reply {i}"} for i in range(60)]
    scores = scripted({case["output"]: level for case, level in zip(cases, judge, strict=True)})

    def parity(path, *labels):
        golden = make_set(cases, dict(zip("ab", labels, strict=False)), path=path)
        criterion = golden.rubric["quality"]
        table = set_table(golden, scores.run(golden.rubric, golden.cases), criterion)
        return parity_of(table, Scale.of(criterion), golden.bars)

    assert parity("golden/two", *raters) == agree(judge, *raters).parity
    assert parity("golden/one", raters[0]) is None


def test_a_sets_raters_are_compared_on_the_cases_that_they_share():
    _, first, second = (np.array(["fail", "pass"])[each].tolist() for each in panel(60, 0, 0.1))
    cases = [{"id": f"c{i}", "output": f"Reply {i}"} for i in range(60)]
    found = jk.compare_raters(make_set(cases, {"a": first, "b": [*second[:40], *[None] * 20]}))
    [row] = found.frame().itertuples()
    assert (row.criterion, row.kappa) == ("quality", pytest.approx(kappa(first[:40], second[:40])))
    raters, differing = found.criteria["quality"], np.not_equal(first[:40], second[:40]).sum()
    assert (raters.criterion, raters.shared, raters.unsettled) == ("quality", 40, differing)
    assert jk.compare_raters(make_set(cases, path="golden/unlabelled")).frame().empty


@pytest.mark.slow
@pytest.mark.parametrize("cases", [20, 50, 100])
def test_wrong_findings_are_rare(cases):
    behind, equal = (Panel().findings(gap, cases, range(100)) for gap in (-0.2, 0))
    assert behind.count("as_good") <= 2
    assert equal.count("worse") <= 5
