"""The remedy for a chat model: show it some of its mistakes, as worked examples."""

from judgekit.display import count
from judgekit.improving.teaching import can_be_taught, mistakes, note, tried_on_others
from judgekit.improving.workbench import Proposal, Remedy, Workbench
from judgekit.measuring.judged_cases import JudgedCase

# One number is tried, since the best of several would look better than it is.
MAX_EXAMPLES = 4


def try_examples(bench: Workbench) -> Proposal | None:
    settings = bench.judge.settings.for_criterion(bench.criterion.name)
    present = [each.model_dump(exclude_none=True) for each in settings.examples]
    added = [each for each in map(_example, mistakes(bench)) if each not in present][:MAX_EXAMPLES]
    if not added:
        return None
    description = count(len(added), "worked example")
    return tried_on_others(bench, {"examples": present + added}, description)


EXAMPLES = Remedy(try_examples, applies=can_be_taught, spends=lambda bench: bench.teaching)


def _example(row: JudgedCase) -> dict[str, str]:
    return row.case.texts | {"level": row.human} | ({"note": note(row)} if note(row) else {})
