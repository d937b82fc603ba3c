"""Exact tests on counts, and the allowance for running many of them."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

FALSE_ALARMS = 0.05


def holm(p_values: Mapping[str, float]) -> set[str]:
    """The tests that stay significant when all of them share one 5% chance of a false alarm."""
    significant: set[str] = set()
    for name in sorted(p_values, key=p_values.__getitem__):
        if p_values[name] * (len(p_values) - len(significant)) > FALSE_ALARMS:
            break
        significant.add(name)
    return significant


def fisher_higher(hits: int, count: int, other_hits: int, other_count: int) -> float:
    """The chance that the first side gets this many of all the hits or more, if rates are equal."""
    all_hits = hits + other_hits
    fewest = max(all_hits - other_count, 0)
    got = np.arange(fewest, min(count, all_hits), dtype=float)
    ratios = (count - got) * (all_hits - got) / ((got + 1) * (other_count - all_hits + got + 1))
    return _upper_tail(ratios, hits - fewest)


def sign_test(ups: int, downs: int) -> float:
    """The two-sided chance of so uneven a split from a fair coin (McNemar's exact test)."""
    got = np.arange(ups + downs)
    return min(2 * _upper_tail((ups + downs - got) / (got + 1), max(ups, downs)), 1.0)


def _upper_tail(ratios: NDArray[np.float64], start: int) -> float:
    """Sum a distribution from `start` on, given the ratio of each term to the one before."""
    logs = np.concatenate([[0], np.log(ratios).cumsum()])
    terms = np.exp(logs - logs.max())
    return float(terms[start:].sum() / terms.sum())
