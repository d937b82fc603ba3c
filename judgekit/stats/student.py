"""Student's t distribution in numpy alone, because importing scipy would slow every command."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray


def t_critical(confidence: float, freedom: float) -> float:
    """How many standard errors a two-sided interval reaches to each side."""
    degrees = _whole(freedom)
    angles, tails = _tails(degrees)
    return math.sqrt(degrees) * math.tan(np.interp(1 - confidence, tails[::-1], angles[::-1]))


def t_p_value(statistic: float, freedom: float) -> float:
    """The two-sided chance of a statistic at least this far from zero."""
    degrees = _whole(freedom)
    angles, tails = _tails(degrees)
    return float(np.interp(math.atan(abs(statistic) / math.sqrt(degrees)), angles, tails))


def _whole(freedom: float) -> int:
    # Past 1,000 the curve hardly moves, and the cap keeps the cache small.
    return min(max(round(freedom), 1), 1000)


@lru_cache(maxsize=256)
def _tails(degrees: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """With t = √degrees · tan(angle) the density is a power of the cosine, which is easy to sum."""
    angles = np.linspace(0, min(math.pi / 2, 10 / math.sqrt(degrees)), 2001)
    density = np.cos((angles[1:] + angles[:-1]) / 2) ** (degrees - 1)
    tails = np.append(np.cumsum(density[::-1])[::-1], 0.0)
    return angles, tails / tails[0]
