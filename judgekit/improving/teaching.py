"""The few cases that a chat judge's prompt may learn from, which then stop counting."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from judgekit.cases import Case
from judgekit.copies import cluster_names
from judgekit.errors import InputError
from judgekit.files import digest
from judgekit.golden.draws import Origin
from judgekit.golden.golden_set import GoldenSet
from judgekit.importing.stratifying import MIN_PER_STRATUM
from judgekit.improving.workbench import Proposal, Rows, Workbench
from judgekit.measuring.judged_cases import JudgedCase, kappa_gain, unrelated_cases

SHARE = 0.2
MAX_CASES = 50
# A judge with few mistakes cannot gain by more than noise. A change to it counts if it breaks no
# case, and fixes this many or all.
MIN_FIXED = 3


def teaching_cases(golden: GoldenSet, labelled: Sequence[Case]) -> list[Case]:
    """Up to a fifth of the labelled cases, each with its group and copies, and none held out.

    They are picked by a hash, blind to verdicts and labels. Picking the judge's mistakes would
    take them out of the cases that count, and so flatter it.
    """
    names = dict(zip(golden.by_id, cluster_names(golden.cases), strict=True))
    held = {name for case, name in names.items() if case not in golden.visible}
    clusters: dict[str, list[Case]] = defaultdict(list)
    for case in labelled:
        if names[case.id] not in held:
            clusters[names[case.id]].append(case)
    # At least half of the tuning cases are left to check what was learned.
    room = min(int(SHARE * len(labelled)), MAX_CASES, sum(map(len, clusters.values())) // 2)
    stratum_of = Origin.of(golden).stratum_of
    left = Counter(stratum_of.get(case.id) for case in labelled)
    chosen: list[Case] = []
    for name in sorted(clusters, key=lambda name: digest("teaching", name)):
        taken = Counter(stratum_of[case.id] for case in clusters[name] if case.id in stratum_of)
        # Each stratum of a draw keeps enough labels to speak for its outputs.
        can_spare = all(left[each] - taken[each] >= MIN_PER_STRATUM for each in taken)
        if can_spare and len(chosen) + len(clusters[name]) <= room:
            chosen += clusters[name]
            left.subtract(taken)
    return chosen


def can_be_taught(bench: Workbench) -> bool:
    """Whether the judge is a chat model whose prompt has a place for guidance and examples."""
    if bench.judge.kind.tuning != "examples":
        return False
    try:
        bench.judge.edited(criterion=bench.criterion.name, guidance="Any.").tasks(bench.rubric)
    except InputError:
        return False
    return True


def mistakes(bench: Workbench) -> list[JudgedCase]:
    """The judge's, on the teaching cases. The kinds take turns, and those with notes come first."""
    doubted = {case for case, found in bench.causes.items() if found.cause == "label_wrong"}
    teaching = {case.id for case in bench.teaching} - doubted
    rows = [row for row in bench.score(bench.judge, bench.cases) if row.case.id in teaching]
    kinds: dict[tuple[object, ...], list[JudgedCase]] = defaultdict(list)
    for row in sorted(rows, key=lambda row: (not note(row), len("".join(row.case.texts.values())))):
        if row.judge not in (None, row.human):
            kinds[row.human, row.judge, row.case.failure].append(row)
    turns = zip_longest(*sorted(kinds.values(), key=len, reverse=True))
    return [row for turn in turns for row in turn if row]


def note(row: JudgedCase) -> str:
    """Why people gave the case its level, if they said."""
    decision, votes = row.consensus.decision, row.consensus.votes.values()
    notes = (label.note for label in votes if label.level == row.human and label.note)
    return next(notes, decision.reason if decision else "")


def tried_on_others(bench: Workbench, settings: dict[str, Any], description: str) -> Proposal:
    """One change, checked on the tuning cases that took no part in it."""
    others = unrelated_cases(bench.cases, bench.teaching)
    ids = {case.id for case in others}
    before = [row for row in bench.score(bench.judge, bench.cases) if row.case.id in ids]
    after = bench.score(bench.judge.edited(criterion=bench.criterion.name, **settings), others)
    is_too_slight = not _is_clear_gain(bench, before, after)
    return Proposal(
        settings, description, before, after, is_unseen=True, is_too_slight=is_too_slight
    )


def _is_clear_gain(bench: Workbench, before: Rows, after: Rows) -> bool:
    """These cases still count, so keeping every lucky change would flatter the certificate."""
    was_right = {row.case.id for row in before if row.judge == row.human}
    is_right = {row.case.id for row in after if row.judge == row.human}
    if is_right > was_right and len(is_right) >= min(len(was_right) + MIN_FIXED, len(before)):
        return True
    gain = kappa_gain(before, after, bench.bars.grade_on)
    return gain is not None and gain.low > 0
