"""What holds for the whole layer: tiny input, huge input and a quick start."""

import json
import subprocess
import sys
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from judgekit.stats import bias
from judgekit.stats.agreement import kappa_difference, kappas
from judgekit.stats.drift import MismatchCounts, watch
from judgekit.stats.intervals import mean_shift, proportion
from judgekit.stats.raters import krippendorff_alpha
from judgekit.stats.slices import rate_changes, slice_rates
from judgekit.stats.thresholds import out_of_fold
from tests.stats import simulation

pytestmark = pytest.mark.filterwarnings("error")


def estimates(human, judge, other, groups, levels=2):
    passes = [[rank > 0 for rank in ranks] for ranks in (human, judge, other)]
    return [
        proportion(passes[0], groups=groups),
        mean_shift(np.subtract(judge, human), groups=groups),
        *kappas(human, judge, levels, groups=groups),
        kappa_difference(human, judge, other, levels, groups=groups),
        krippendorff_alpha(list(zip(human, judge, other, strict=True)), levels),
        bias.association(judge, human, other, groups=groups),
        bias.slope(judge, other, groups=groups),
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
    changed = rate_changes(*({"all": dict(enumerate(np.array(run) > 0))} for run in (human, judge)))
    json.dumps([sliced, changed], allow_nan=False)
    found = [*estimates(human, judge, other, groups, 3), sliced.rate, changed["all"].difference]
    for estimate in filter(None, found):
        assert all(type(number) is float and np.isfinite(number) for number in estimate)
        assert estimate.low <= estimate.value <= estimate.high
        assert estimate.low < estimate.high


def test_100_000_cases_in_50_000_groups_take_seconds():
    random = np.random.default_rng(0)
    human, judge, other = random.integers(5, size=(3, 100_000)).tolist()
    groups = [f"source {case // 2}" for case in range(100_000)]
    tags = {str(tag): range(tag, 100_000, 5000) for tag in range(5000)}
    start = time.process_time()
    estimates(human, judge, other, groups, 5)
    slice_rates(np.equal(human, judge), tags, groups=groups)
    out_of_fold(random.random(100_000), human, 5, groups=groups)
    assert time.process_time() - start < 10


def test_the_layer_imports_no_heavy_library():
    code = (
        "import sys\n"
        "from judgekit.stats import agreement, bias, comparison, drift, raters, rates, slices\n"
        "print({'scipy', 'pandas', 'sklearn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
