"""Which output of a pair a rater sees first."""

from judgekit.files import digest


def is_swapped(rater: str, case_id: str) -> bool:
    """A coin flip that is fixed for a rater and a case, so a resumed sitting looks the same."""
    return int(digest("sides", rater.strip().casefold(), case_id), 16) % 2 == 1
