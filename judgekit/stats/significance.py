"""Tests of significance, and the allowance for running many of them.

They call scipy.special, which loads in a quarter of the time that scipy.stats takes.
"""

from collections.abc import Mapping

import numpy as np

FALSE_ALARMS = 0.05


def holm(p_values: Mapping[str, float]) -> set[str]:
    """The tests that stay significant when all of them share one 5% chance of a false alarm."""
    significant: set[str] = set()
    for name in sorted(p_values, key=p_values.__getitem__):
        if p_values[name] * (len(p_values) - len(significant)) > FALSE_ALARMS:
            break
        significant.add(name)
    return significant


def t_critical(confidence: float, freedom: float) -> float:
    """How many standard errors a two-sided interval reaches to each side."""
    from scipy.special import stdtrit

    return float(stdtrit(max(round(freedom), 1), (1 + confidence) / 2))


def fisher_higher(hits: int, count: int, other_hits: int, other_count: int) -> float:
    """The chance that the first side gets this many of all the hits or more, if rates are equal."""
    from scipy.special import gammaln, softmax

    all_hits = hits + other_hits
    got = np.arange(max(all_hits - other_count, 0), min(count, all_hits) + 1)
    cells = np.array([got, count - got, all_hits - got, other_count - all_hits + got])
    return float(softmax(-gammaln(cells + 1).sum(axis=0))[got >= hits].sum())


def sign_test(ups: int, downs: int) -> float:
    """The two-sided chance of so uneven a split from a fair coin (McNemar's exact test)."""
    from scipy.special import bdtr

    return min(2 * float(bdtr(min(ups, downs), ups + downs, 0.5)), 1.0)
