"""Labels that were changed after a verdict, by whatever route."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from judgekit.certificates.before_ledger import BeforeLedger
from judgekit.files import now
from judgekit.golden.consensus import Consensus, FirstLabel
from judgekit.golden.golden_set import GoldenSet
from judgekit.golden.labels import Source
from judgekit.golden.ledger import LedgerRecord
from judgekit.judging.verdicts import Verdict
from judgekit.rubric import Criterion

# The hash of a case's texts, its settled level, who gave that, and each rater's level.
Seen = tuple[str, str, Source, dict[str, str]]


class SeenLabels(LedgerRecord):
    """Labels, by case id, as they stood when they were first held against a verdict."""

    kind = "labels"

    labels: dict[str, Seen]


class FirstLabels:
    """`consensus` is the one given, with each change from a case's first label marked.

    `deleted` has the first labels of judged cases that have lost all of people's labels.
    """

    def __init__(
        self,
        golden: GoldenSet,
        criterion: Criterion,
        consensus: Mapping[str, Consensus],
        verdicts: Mapping[str, Verdict],
        before: BeforeLedger,
    ) -> None:
        self._golden, self._criterion = golden, criterion
        self._certified, self._calibrations = before.labels(criterion), before.times(criterion.name)
        self._unrecorded: dict[str, Seen] = {}
        self.consensus, self.deleted = dict(consensus), dict[str, FirstLabel]()
        recorded = self._recorded()
        for case in golden.cases:
            standing, verdict = consensus.get(case.id), verdicts.get(case.id)
            verdict = verdict if verdict and verdict.score else None
            if standing or verdict:
                texts = case.digest
                known = recorded.get((case.id, texts)) or recorded.get((None, texts), [])
                if standing:
                    self._mark(case.id, texts, standing, verdict, known)
                else:
                    self._note_deletion(case.id, texts, known)

    def old_consensus(self) -> dict[str, Consensus]:
        """As it would be without the changes that nobody has confirmed."""
        old = {
            case: replace(each, level=each.former) if each.former else each
            for case, each in self.consensus.items()
        }
        return old | {c: Consensus({}, None, x.level, x.source) for c, x in self.deleted.items()}

    def remember(self) -> None:
        if self._unrecorded:
            name, wording = self._criterion.name, self._criterion.digest
            record = SeenLabels(
                time=now(), criterion=name, subject=wording, labels=self._unrecorded
            )
            record.save(self._golden.path)

    def _mark(
        self,
        case: str,
        texts: str,
        standing: Consensus,
        verdict: Verdict | None,
        known: list[FirstLabel],
    ) -> None:
        if known := [each for each in known if not standing.outranks(each)]:
            first, later = known[0], _later_votes(known)
            self.consensus[case] = standing.since(first, later)
            if standing.votes.keys() - first.votes.keys() - later.keys():
                self._unrecorded[case] = (texts, first.level, first.source, standing.levels)
        elif found := self._find_first(case, standing, verdict):
            self.consensus[case] = standing.since(found)
            self._unrecorded[case] = (texts, *found)

    def _find_first(
        self, case: str, standing: Consensus, verdict: Verdict | None
    ) -> FirstLabel | None:
        """For a case that the ledger lacks: from the logs, from a certificate, or as it is now."""
        if standing.superseded or standing.decision:
            asked = [verdict.time] if verdict and verdict.time else []
            if logged := standing.first_label([*self._calibrations, *asked]):
                return logged
        if (certified := self._certified.get(case)) and not standing.outranks(certified):
            return certified
        if verdict and standing.level:
            return FirstLabel(standing.level, standing.source, standing.levels)
        return None

    def _note_deletion(self, case: str, texts: str, known: list[FirstLabel]) -> None:
        if not known and (certified := self._certified.get(case)):
            known, self._unrecorded[case] = [certified], (texts, *certified)
        if first := next((each for each in known if each.source == "human"), None):
            self.deleted[case] = first

    def _recorded(self) -> dict[tuple[str | None, str], list[FirstLabel]]:
        """By id and texts. An id that has gone is None, so that a new id hides nothing."""
        golden, criterion, recorded = self._golden, self._criterion, defaultdict(list)
        wordings = golden.wording_hashes(criterion.name)
        records = (
            r for each in wordings for r in SeenLabels.find(golden.path, criterion.name, each)
        )
        for record in sorted(records, key=lambda record: record.time):
            for case, (texts, level, source, votes) in record.labels.items():
                kept = case in golden.by_id and golden.by_id[case].digest == texts
                recorded[case if kept else None, texts].append(FirstLabel(level, source, votes))
        return recorded


def _later_votes(known: list[FirstLabel]) -> dict[str, str]:
    """What each rater who came after the first verdict had said when first recorded."""
    votes = (vote for each in reversed(known[1:]) for vote in each.votes.items())
    return {rater: level for rater, level in votes if rater not in known[0].votes}
