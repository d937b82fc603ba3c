"""What a set's certificates and history tell of calibrations that the ledger did not record."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from datetime import UTC, datetime, time
from functools import cached_property

from judgekit.certificates import history
from judgekit.certificates.certificate import (
    Certificate,
    CriterionCertificate,
    case_hash,
    every_certificate,
)
from judgekit.golden.consensus import FirstLabel
from judgekit.golden.golden_set import GoldenSet
from judgekit.judging.verdicts import Verdict
from judgekit.rubric import Criterion


class BeforeLedger:
    """Reads the files once, on first use, so one is shared by all criteria of a job."""

    def __init__(self, golden: GoldenSet) -> None:
        self._golden = golden

    @cached_property
    def attempts(self) -> list[history.Attempt]:
        return [attempt for attempt in history.attempts(self._golden) if not attempt.in_ledger]

    @cached_property
    def _certificates(self) -> list[Certificate]:
        found = every_certificate(self._golden, before_ledger=True)
        return sorted(found, key=lambda certificate: certificate.date)

    def times(self, criterion: str) -> list[datetime]:
        return [attempt.time for attempt in self.attempts if attempt.criterion == criterion]

    def certified(
        self, criterion: str, fingerprints: Collection[str]
    ) -> Iterator[tuple[datetime, dict[str, list[str]], CriterionCertificate]]:
        """The date, model versions and findings of a judge's certificates, under any name."""
        for certificate in self._certificates:
            found = certificate.criteria.get(criterion)
            if found and found.fingerprint in fingerprints:
                day = datetime.combine(certificate.date, time(), UTC)
                yield day, certificate.reported_models, found

    def labels(self, criterion: Criterion) -> dict[str, FirstLabel]:
        """Each case's label in the oldest certificate that covers it."""
        labels, wordings = {}, self._golden.wording_hashes(criterion.name)
        for certificate in reversed(self._certificates):
            found = certificate.criteria.get(criterion.name)
            if found is None or found.parts["criterion"] not in wordings:
                continue
            models = {
                rater for rater in found.raters if found.model_labelled and self._is_model(rater)
            }
            for case in self._unedited(found):
                votes = found.votes_on(case)
                by_model = bool(votes) and votes.keys() <= models
                labels[case] = FirstLabel(
                    found.labels[case], "model" if by_model else "human", votes
                )
        return labels

    def scores(
        self, found: CriterionCertificate, verdicts: Mapping[str, Verdict]
    ) -> dict[str, str]:
        """The levels closest to these verdicts that give a certificate's table of counts.

        A certificate does not say which verdict fell on which case, but its grade rests on counts.
        """
        room = {
            label: Counter(dict(zip(found.levels, row, strict=True)))
            for label, row in zip(found.levels, found.confusion, strict=True)
        }
        scores, cases = {}, self._unedited(found)
        for case in cases:
            left, score = room[found.labels[case]], case in verdicts and verdicts[case].score
            if score and left[score]:
                scores[case] = score
                left[score] -= 1
        leftovers = {label: left.elements() for label, left in room.items()}
        for case in cases:
            if case not in scores and (level := next(leftovers[found.labels[case]], None)):
                scores[case] = level
        return scores

    def _unedited(self, found: CriterionCertificate) -> list[str]:
        cases = self._golden.by_id
        return [
            c for c, hashed in found.cases.items() if c in cases and case_hash(cases[c]) == hashed
        ]

    def _is_model(self, rater: str) -> bool:
        return all(label.source == "model" for label in self._golden.labels(rater).values())
