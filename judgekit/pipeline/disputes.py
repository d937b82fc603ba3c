"""The cases that a certificate left out because their raters disagreed.

They are the hard cases, so the rest are no random sample. A rate allows for any outcome of them.
"""

from judgekit.certificates.certificate import CriterionCertificate
from judgekit.golden.golden_set import GoldenSet


def disputes(golden: GoldenSet, certified: CriterionCertificate, name: str) -> dict[str, set[bool]]:
    """For each such case, whether it passes by each level that it was given.

    One that was settled since, or whose rater gave in, stays until the next calibration.
    """
    if not getattr(certified, "unsettled", 0):
        return {}
    found = {}
    for case, standing in golden.consensus()[name].items():
        earlier = [entry.level for _, entry in standing.superseded]
        levels = {*standing.levels.values(), *earlier, standing.level} - {None}
        if len(levels) > 1 and case not in certified.labels:
            found[case] = {level in certified.passing for level in levels}
    return found
