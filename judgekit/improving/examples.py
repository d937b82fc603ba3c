"""The remedy for a chat model: show it some of its mistakes, as worked examples."""

from collections import defaultdict
from itertools import zip_longest
from typing import Any

from judgekit.display import count
from judgekit.improving.workbench import Proposal, Remedy, Rows, Workbench
from judgekit.measuring.judged_cases import JudgedCase, unrelated

EXAMPLE_COUNTS = (2, 4, 8)


def try_examples(bench: Workbench) -> Proposal | None:
    rows = bench.score(bench.judge, bench.cases)
    mistakes = _teaching_order(rows)
    # Half of the mistakes stay out of the prompt, or no gain could ever show.
    pool = mistakes[: min(max(EXAMPLE_COUNTS), len(rows) // 4, len(mistakes) // 2)]
    # A judge is never tested on a case whose answer, or whose group, is in its prompt.
    before = unrelated(rows, [row.case for row in pool])
    if not pool or not before:
        return None
    present = bench.judge.settings.for_criterion(bench.criterion.name).examples
    proposals = []
    for size in sorted({min(size, len(pool)) for size in EXAMPLE_COUNTS}):
        examples = [each.model_dump(exclude_none=True) for each in present]
        settings: dict[str, Any] = {"examples": examples + [_example(row) for row in pool[:size]]}
        candidate = bench.judge.edited(criterion=bench.criterion.name, **settings)
        after = bench.score(candidate, [row.case for row in before])
        proposals.append(Proposal(settings, count(size, "worked example"), before, after))
    return max(proposals, key=lambda proposal: bench.merit(proposal.after))


EXAMPLES = Remedy(try_examples, applies=lambda bench: bench.judge.kind.tuning == "examples")


def _teaching_order(rows: Rows) -> list[JudgedCase]:
    """Disagreements, in turn from each kind, commonest kind first; short ones with notes first."""
    kinds: dict[tuple[object, ...], list[JudgedCase]] = defaultdict(list)
    for row in sorted(
        rows, key=lambda row: (not _note(row), len("".join(row.case.texts.values())))
    ):
        if row.judge not in (None, row.human):
            kinds[row.human, row.judge, row.case.failure].append(row)
    turns = zip_longest(*sorted(kinds.values(), key=len, reverse=True))
    return [row for turn in turns for row in turn if row]


def _note(row: JudgedCase) -> str:
    decision, votes = row.consensus.decision, row.consensus.votes.values()
    notes = (label.note for label in votes if label.level == row.human and label.note)
    return next(notes, decision.reason if decision else "")


def _example(row: JudgedCase) -> dict[str, str]:
    return row.case.texts | {"level": row.human} | ({"note": _note(row)} if _note(row) else {})
