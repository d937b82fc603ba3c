"""Which output of a pair a rater sees first."""

from judgekit.cases import Case
from judgekit.files import digest
from judgekit.modes import Mode


def is_swapped(rater: str, case_id: str) -> bool:
    """A coin flip that is fixed for a rater and a case, so a resumed sitting looks the same."""
    return int(digest("sides", rater.strip().casefold(), case_id), 16) % 2 == 1


def turned_texts(mode: Mode, rater: str, case: Case) -> dict[str, str]:
    """A case's texts as this rater sees them."""
    return Mode.swap(case.texts) if mode.compares and is_swapped(rater, case.id) else case.texts


def turned_level(mode: Mode, rater: str, case_id: str, level: str) -> str:
    """The set's level as this rater sees it, or the rater's level as the set keeps it."""
    return Mode.swap_level(level) if mode.compares and is_swapped(rater, case_id) else level
