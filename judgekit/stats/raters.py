"""Agreement among raters, and whether a judge agrees with them as well as they do."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from judgekit.stats.agreement import draw_tables, kappa_of_each
from judgekit.stats.intervals import (
    DRAWS,
    Estimate,
    Floats,
    Groups,
    Ranks,
    design_effect,
    from_draws,
    group_codes,
)
from judgekit.stats.strata import Strata, WeightedTable, slopes

PATTERNS_AT_ONCE = 500  # bounds the memory when many raters give many distinct patterns
# Spread over the table of rater by rater by judge. With two levels it is a quarter for each cell.
IMAGINED_CASES = 2
# Kappa on a handful of cases leans to zero, so pairs of raters who share fewer are counted as one.
FEWEST_SHARED = 10


def krippendorff_alpha(ratings: ArrayLike, levels: int) -> Estimate | None:
    """Krippendorff's alpha for a table of cases by raters, with -1 for a missing rating.

    None unless two cases have two ratings each, and those ratings use more than one level.
    """
    table = np.asarray(ratings, dtype=np.intp)
    if not table.size:
        return None
    votes = np.stack([(table == level).sum(axis=1) for level in range(levels)], axis=1)
    votes = votes[votes.sum(axis=1) >= 2]
    if len(votes) < 2 or np.count_nonzero(votes.sum(axis=0)) < 2:
        return None

    # Cases with the same votes are interchangeable, so the work is per pattern and not per case.
    patterns, repeats = np.unique(votes, axis=0, return_counts=True)
    pairs = _coincidences(patterns)
    total = int(votes.sum())
    value = _alpha(np.tensordot(repeats, pairs, axes=1), total)

    # As for kappa: one imagined case spread over all the cells, and random weights for the rest.
    imagined = draw_tables(np.full((levels, levels), 1 / levels**2))
    drawn = imagined + imagined.swapaxes(1, 2)
    random = np.random.default_rng([0, 1])
    for start in range(0, len(patterns), PATTERNS_AT_ONCE):
        some = slice(start, start + PATTERNS_AT_ONCE)
        weights = random.standard_gamma(repeats[some], (DRAWS, len(repeats[some])))
        drawn += np.tensordot(weights, pairs[some], axes=1)
    return from_draws(float(value), _alpha(drawn, total))


def _coincidences(votes: Ranks) -> Floats:
    """For each case, how often two of its raters gave each pair of levels; a rating weighs 1."""
    pairs = votes[:, :, None] * (votes[:, None, :] - np.eye(votes.shape[1]))
    return np.asarray(pairs / (votes.sum(axis=1) - 1)[:, None, None])


def _alpha(pairs: Floats, ratings: int) -> Floats:
    used = pairs.sum(axis=-1)
    cost = 1 - np.eye(pairs.shape[-1])
    observed = np.sum(pairs * cost, axis=(-2, -1))
    by_chance = np.sum(used[..., :, None] * used[..., None, :] * cost, axis=(-2, -1))
    return np.asarray(1 - (1 - 1 / ratings) * used.sum(axis=-1) * observed / by_chance)


class RaterGap(NamedTuple):
    """The raters' mean kappa with each other, the judge's with each, and second minus first."""

    raters: float
    judge: float
    gap: Estimate


def rater_gap(
    ratings: ArrayLike,
    judge: ArrayLike,
    levels: int,
    *,
    groups: Groups = None,
    strata: Strata | None = None,
) -> RaterGap | None:
    """Compare like with like: each pair of raters, and the judge on the cases that they share.

    `ratings` is a table of cases by raters, with two or more ranks in each row and -1 for the
    rest. None where kappa is undefined.
    """
    table = np.asarray(ratings, dtype=np.intp)
    strata = strata or Strata(np.zeros(len(table), dtype=np.intp), np.array([len(table)]))
    # From here on there is an entry for each case and each pair of its raters.
    case, pair, first, second = _pairings(table)
    cells = first, second, np.asarray(judge, dtype=np.intp)[case]
    part = 1 / np.bincount(case)[case]  # A case counts once, however many raters it has.

    by_pair = np.zeros((pair.max() + 1, levels, levels, levels))
    np.add.at(by_pair, (pair, *cells), part * strata.weights[case])
    kappas = np.array(_kappas(by_pair))
    defined = np.isfinite(kappas).all(axis=0)
    if not defined.any():
        return None
    raters, judged = np.average(kappas[:, defined], 1, by_pair[defined].sum(axis=(1, 2, 3)))

    # The interval comes from one table for all the pairs, whose size does not grow with them.
    counts = np.zeros((len(strata.sizes), levels, levels, levels))
    np.add.at(counts, (strata.codes[case], *cells), part)
    imagined = np.full(counts.shape[1:], IMAGINED_CASES / levels**3)
    joint = WeightedTable(counts, strata.sizes, imagined=imagined)
    pulls = slopes(_gap, joint.total)
    pulls = pulls[cells] / (np.ptp(pulls) or 1) * (strata.weights / strata.weights.max())[case]
    pulls -= np.average(pulls, weights=part)
    of_case = np.bincount(case, pulls * part).astype(float)
    # The mean of several pairs varies less than one pair does. The 1 keeps few misses cautious.
    effect = (np.sum(of_case**2) + 1) / (np.sum(part * pulls**2) + 1)
    effect *= design_effect(of_case, group_codes(groups, len(table)))
    pooled = joint.estimate(_gap, round(float(effect), 8))
    if pooled is None:
        return None
    gap = Estimate(*(float(end - pooled.value + judged - raters) for end in pooled))
    return RaterGap(float(raters), float(judged), gap)


def _pairings(table: Ranks) -> Ranks:
    """Four rows: the case, a number for the pair of raters, and the rank that each of them gave."""
    rated, entries, numbered = table >= 0, [], 0
    shared = rated.T.astype(float) @ rated
    for one, other in combinations(range(table.shape[1]), 2):
        if shared[one, other]:
            cases = np.flatnonzero(rated[:, one] & rated[:, other])
            own_number = len(cases) >= FEWEST_SHARED
            numbered += 1 if own_number else 0
            pair = np.full(len(cases), numbered if own_number else 0)
            entries.append([cases, pair, table[cases, one], table[cases, other]])
    return np.concatenate(entries, axis=1)


def _kappas(tables: Floats) -> tuple[Floats, Floats]:
    with_first, with_second = (kappa_of_each(tables.sum(axis=axis)) for axis in (-2, -3))
    return kappa_of_each(tables.sum(axis=-1)), (with_first + with_second) / 2


def _gap(tables: Floats) -> Floats:
    raters, judge = _kappas(tables)
    return judge - raters
