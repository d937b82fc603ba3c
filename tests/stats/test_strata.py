"""Weighted intervals where they are hardest: a plain random draw with a handful of failures."""

from collections import Counter

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from judgekit.stats.agreement import kappa_of_each
from judgekit.stats.strata import WeightedTable, share

FALSE_PASS = share([[0, 1], [0, 0]], among=[[1, 1], [0, 0]])


@pytest.mark.slow
@pytest.mark.parametrize("failures", [20, 30, 50])
def test_a_random_draw_with_few_failures_covers(failures):
    # Of 1,000 outputs, the judge lets half of the failures through and fails 20 good ones.
    outputs = [failures // 2, failures // 2, 20, 980 - failures]
    kappa = cohen_kappa_score([0, 0, 1, 1], [0, 1, 0, 1], sample_weight=outputs)
    samples = np.random.default_rng(failures).multivariate_hypergeometric(outputs, 100, 3000)
    tables = {
        WeightedTable(np.reshape(cells, (1, 2, 2)), [1000]): times
        for cells, times in Counter(map(tuple, samples)).items()
    }
    for name, figure, truth in (("kappa", kappa_of_each, kappa), ("let through", FALSE_PASS, 0.5)):
        found = [(e, times) for table, times in tables.items() if (e := table.estimate(figure))]
        coverage = np.average(
            [e.low <= truth <= e.high for e, _ in found], weights=[times for _, times in found]
        )
        print(f"{failures} failures in 1,000, {name}: coverage {coverage:.1%}")
        assert coverage >= 0.92
