"""Student's t distribution in numpy alone, because importing scipy would slow every command."""

import math
from functools import lru_cache

import numpy as np


def t_critical(confidence: float, freedom: float) -> float:
    """How many standard errors a two-sided interval reaches to each side."""
    # Past 1,000 degrees of freedom the curve hardly moves, and the cap keeps the cache small.
    return _critical(confidence, min(max(round(freedom), 1), 1000))


@lru_cache(maxsize=4096)
def _critical(confidence: float, degrees: int) -> float:
    # With t = √degrees · tan(angle) the density is a power of the cosine, which is easy to sum.
    angles = np.linspace(0, min(math.pi / 2, 10 / math.sqrt(degrees)), 2001)
    density = np.cos((angles[1:] + angles[:-1]) / 2) ** (degrees - 1)
    within = np.concatenate([[0], density.cumsum() / density.sum()])
    return math.sqrt(degrees) * math.tan(np.interp(confidence, within, angles))
