from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import judgekit as jk
from tests.measuring import worlds
from tests.measuring.worlds import covered, difference, narrowing


def releases(seed=0, outputs=1000, rates=(0.6, 0.7), errors=0.05):
    """Two releases on the same inputs. An input that the old one gets right, the new one does."""
    random = np.random.default_rng(seed)
    good = random.random(outputs) < np.array(rates)[:, None]
    return np.stack([good, good ^ (random.random(good.shape) < errors)], axis=-1).astype(int)


def width(estimate):
    return estimate.high - estimate.low


def test_with_every_label_it_is_the_paired_difference_of_the_labels():
    old, new = releases()
    found = difference(old, new, range(1000), range(1000), np.tile(np.arange(1000), 2))
    expected = stats.ttest_rel(new[:, 0], old[:, 0]).confidence_interval()
    assert found.corrected == pytest.approx((np.mean(new - old, axis=0)[0], *expected), abs=3e-4)
    assert found.corrected == pytest.approx(found.labels_only)


def test_shared_groups_pair_the_answers():
    old, new = releases()
    paired = difference(old, new, range(100), range(100), np.tile(np.arange(1000), 2))
    apart = difference(old, new, range(100), range(100))
    assert (paired.paired, apart.paired) == (True, False)
    assert width(paired.labels_only) < 0.6 * width(apart.labels_only)
    assert width(apart.corrected) < 0.7 * width(apart.labels_only)


def test_a_useless_judge_costs_nothing():
    found = difference(*releases(errors=0.5), range(100), range(100))
    assert width(found.corrected) == pytest.approx(width(found.labels_only), rel=0.02)


def test_it_says_how_many_more_labels_would_decide():
    old, new = releases(outputs=2000)
    found = difference(old, new, range(30), range(30))
    # The same labels again and again, so that only their number changes.
    times = 2 + found.more_labels // 60
    old, new = (np.concatenate([np.tile(r[:30], (times, 1)), r[30 * times :]]) for r in (old, new))
    assert difference(old, new, range(30 * times), range(30 * times)).corrected.low > 0
    same = difference(old, old, range(30), range(30))
    assert same.more_labels is None


@pytest.mark.parametrize(("labelled", "drawn"), [([], "random"), (range(100), "curated")])
def test_without_random_labels_on_both_nothing_is_corrected(labelled, drawn):
    found = difference(*releases(), range(100), labelled, drawn=drawn)
    assert found.to_dict()["difference"] is None


def test_the_command_subtracts_the_first_value_from_the_second(cli):
    rows = [f"v9,{i},{'pass' if i < 40 else 'fail'}" for i in range(50)]
    rows += [f"V10,{i},{'pass' if i < 20 else 'fail'}" for i in range(50)]
    lines = [f"{row},{row.rpartition(',')[2]}" for row in rows]
    Path("t.csv").write_text("\n".join(["release,group,human,judge", *lines]))
    command = ("agree", "t.csv", "--human", "human", "--judge", "judge", "--between")
    found = cli(*command, "release", "--json").json
    assert (found["difference"], found["paired"]) == (pytest.approx(-0.4), True)
    assert found["difference_ci"][0] < -0.4 < found["difference_ci"][1] < 0
    assert found["between"] == ["v9", "V10"]
    refused = cli(*command, "group")
    assert (refused.code, "'group'" in refused.err) == (2, True)


@pytest.mark.parametrize("drawn", ["random", "by_verdict"])
def test_rows_on_which_the_raters_split_count_by_their_votes(drawn):
    """Each rater passes 60% of both. They split on two in five new rows, which the judge passes."""
    kinds = {"old": ["111", "111", "111", "000", "000"], "new": ["111", "111", "101", "011", "000"]}
    rows = [
        (name, *(votes if copy < 40 else (None, None)), said)
        for name, each in kinds.items()
        for copy in range(80)
        for *votes, said in each
    ]
    table = pd.DataFrame(rows, columns=["release", "a", "b", "judge"])
    result = jk.agree(
        table, human=["a", "b"], judge="judge", pass_level="1", between="release", drawn=drawn
    )
    found = result.to_dict()
    assert (found["n"], found["unsettled"]) == (320, 80)
    assert (found["difference"], found["corrected_pass_rate"]) == pytest.approx((0, 0.6))
    assert found["difference_ci"][0] < 0 < found["difference_ci"][1]


@pytest.mark.slow
def test_evouna(shared):
    systems = worlds.evouna(shared)
    old, new = systems["fid"], systems["gpt4"]
    found = worlds.evouna_differences(old, new, range(60))
    assert covered(found, np.mean(new[:, 0] - old[:, 0])) >= 0.93
    assert narrowing(found) < 0.95


@pytest.mark.slow
@pytest.mark.parametrize("how", ["paired", "unpaired", "grouped", "by verdict"])
def test_a_judge_that_favours_one_style_is_corrected(how):
    found = [worlds.styled(seed, how) for seed in range(60)]
    assert np.mean([each.raw for each in found]) > 0.1
    assert covered(found, worlds.STYLE_TRUTH) >= 0.9
    assert np.mean([each.corrected.value for each in found]) == pytest.approx(-0.05, abs=0.03)
