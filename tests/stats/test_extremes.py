"""What holds for the whole layer: tiny input and a quick start."""

import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from judgekit.stats import bias
from judgekit.stats.agreement import Ratings, kappa_difference
from judgekit.stats.drift import MismatchCounts, watch
from judgekit.stats.intervals import mean_shift, proportion, slice_rates
from judgekit.stats.raters import krippendorff_alpha
from tests.stats import simulation

pytestmark = pytest.mark.filterwarnings("error")


def estimates(human, judge, other, groups, levels=2):
    passes = [[rank > 0 for rank in ranks] for ranks in (human, judge, other)]
    codes = None if groups is None else np.array(groups, int)
    ratings = Ratings(np.array(human, int), np.array(judge, int), levels, codes)
    return [
        proportion(passes[0], groups=groups),
        mean_shift(np.subtract(judge, human), groups=groups),
        *(ratings.kappa(weights=weights) for weights in (None, "linear", "quadratic")),
        ratings.merged(1).false_pass(),
        kappa_difference(human, judge, other, levels, groups=groups),
        krippendorff_alpha(list(zip(human, judge, other, strict=True)), levels),
        bias.association(judge, human, other, groups=groups),
        bias.slot_preference(sum(passes[0]), 0, len(human)),
        simulation.prediction_powered(*passes),
        simulation.stratified(*passes),
        simulation.rogan_gladen(*passes),
    ]


@pytest.mark.parametrize("groups", [None, []])
def test_no_cases_give_no_figures(groups):
    assert set(estimates([], [], [], groups)) == {None}
    assert slice_rates([], {"tag": []}, groups=groups) == {}
    assert watch(MismatchCounts(0, 0, 0), []) == ([], [], None, None)
    assert watch(MismatchCounts(0, 0, 0), [MismatchCounts(0, 0, 0)]) == ([0], [0], None, None)


@pytest.mark.slow
@given(st.lists(st.tuples(*[st.integers(0, 2)] * 4), min_size=1, max_size=8), st.booleans())
def test_a_few_cases_give_plain_numbers_with_a_width_or_none(cases, grouped):
    human, judge, other, groups = zip(*cases, strict=True)
    groups = groups if grouped else None
    sliced = slice_rates(human, {"first": [0]}, groups=groups)["first"]
    json.dumps(sliced, allow_nan=False)
    found = [*estimates(human, judge, other, groups, 3), sliced.rate]
    for estimate in filter(None, found):
        assert all(type(number) is float and np.isfinite(number) for number in estimate)
        assert estimate.low <= estimate.value <= estimate.high
        assert estimate.low < estimate.high


def test_the_layer_imports_no_heavy_library():
    code = (
        "import sys\n"
        "from judgekit.stats import agreement, bias, drift, raters, rates\n"
        "print({'scipy', 'pandas', 'sklearn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
