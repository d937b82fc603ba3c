"""From two columns of levels to their `Agreement`, weighted where the cases were drawn."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from judgekit.golden.settings import GradeOn
from judgekit.measuring.agreement import LabelledStratum, Scale
from judgekit.stats.agreement import kappa_difference
from judgekit.stats.intervals import (
    Estimate,
)
from judgekit.stats.strata import Strata

Mask = NDArray[np.bool_]


class CaseStrata(NamedTuple):
    """A draw's strata, and each case's place among them: None for a case that was not drawn."""

    strata: Sequence[LabelledStratum]
    codes: Sequence[int | None]

    def among(self, wanted: ArrayLike) -> tuple[Mask, Strata]:
        """Which of the wanted cases were drawn, and the strata of those."""
        codes = np.array([-1 if code is None else code for code in self.codes], dtype=np.intp)
        kept = (codes >= 0) & np.asarray(wanted, dtype=bool)
        return kept, Strata(codes[kept], np.array([each.outputs for each in self.strata]))


def paired_gain(
    scale: Scale,
    grade_on: GradeOn,
    human: Sequence[str],
    first: Sequence[str | None],
    second: Sequence[str | None],
    *,
    groups: Sequence[str] | None = None,
    drawn: CaseStrata | None = None,
) -> Estimate | None:
    """The second judge's kappa minus the first's, on the cases that both scored."""
    rank, size = scale.ranks(grade_on)
    ranks = np.array([[rank.get(x or "", -1) for x in each] for each in (human, first, second)])
    scored: Mask = ranks.min(axis=0) >= 0
    kept, strata = drawn.among(scored) if drawn else (scored, None)
    if not kept.any():
        return None
    truth, old, new = ranks[:, kept]
    names = None if groups is None else list(compress(groups, kept))
    return kappa_difference(truth, old, new, size, groups=names, strata=strata)
