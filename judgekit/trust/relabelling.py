"""Labels that were changed after a verdict, by whatever route."""

from collections import defaultdict
from collections.abc import Mapping

from judgekit.files import now
from judgekit.golden.golden_set import GoldenSet
from judgekit.golden.labels import Source
from judgekit.golden.ledger import LedgerRecord
from judgekit.golden.settling import Consensus, FirstLabel
from judgekit.judging.verdicts import Verdict
from judgekit.rubric import Criterion
from judgekit.trust.before_ledger import BeforeLedger

# The hash of a case's texts, its settled level, who gave that, and each rater's level.
Seen = tuple[str, str, Source, dict[str, str]]


class SeenLabels(LedgerRecord):
    """Labels, by case id, as they stood when they were first held against a verdict."""

    kind = "labels"

    labels: dict[str, Seen]


class FirstLabels:
    """`consensus` is the one given, with each change from a case's first label marked."""

    def __init__(
        self,
        golden: GoldenSet,
        criterion: Criterion,
        consensus: Mapping[str, Consensus],
        verdicts: Mapping[str, Verdict],
        before: BeforeLedger,
    ) -> None:
        self._golden, self._criterion = golden, criterion
        self._unrecorded: dict[str, Seen] = {}
        self.consensus = dict(consensus)
        recorded, certified = self._recorded(), before.labels(criterion)
        calibrations = before.times(criterion.name)
        for case, standing in consensus.items():
            texts, verdict = golden.by_id[case].digest, verdicts.get(case)
            judged = verdict is not None and verdict.score is not None
            known = recorded.get((case, texts)) or recorded.get((None, texts), [])
            known = [each for each in known if not standing.outranks(each)]
            if known:
                first, later = known[0], _later_votes(known)
                self.consensus[case] = standing.since(first, later)
                if standing.votes.keys() - first.votes.keys() - later.keys():
                    self._unrecorded[case] = (texts, first.level, first.source, standing.levels)
                continue
            found = None
            if standing.superseded or standing.decision:
                asked = [verdict.time] if judged and verdict and verdict.time else []
                found = standing.first_label([*calibrations, *asked])
            if not found and case in certified and not standing.outranks(certified[case]):
                found = certified[case]
            if not found and judged and standing.level:
                found = FirstLabel(standing.level, standing.source, standing.levels)
            if found:
                self.consensus[case] = standing.since(found)
                self._unrecorded[case] = (texts, *found)

    def remember(self) -> None:
        if self._unrecorded:
            name, wording = self._criterion.name, self._criterion.digest
            record = SeenLabels(
                time=now(), criterion=name, subject=wording, labels=self._unrecorded
            )
            record.save(self._golden.path)

    def _recorded(self) -> dict[tuple[str | None, str], list[FirstLabel]]:
        """By id and texts. An id that has gone is None, so that a new id hides nothing."""
        golden, criterion, recorded = self._golden, self._criterion, defaultdict(list)
        for record in SeenLabels.find(golden.path, criterion.name, criterion.digest):
            for case, (texts, level, source, votes) in record.labels.items():
                kept = case in golden.by_id and golden.by_id[case].digest == texts
                recorded[case if kept else None, texts].append(FirstLabel(level, source, votes))
        return recorded


def _later_votes(known: list[FirstLabel]) -> dict[str, str]:
    """What each rater who came after the first verdict had said when first recorded."""
    votes = (vote for each in reversed(known[1:]) for vote in each.votes.items())
    return {rater: level for rater, level in votes if rater not in known[0].votes}
