"""What the same judge and model version said when it was asked about the same cases before."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime

from judgekit.certificates.before_ledger import BeforeLedger
from judgekit.certificates.model_watch import same_models
from judgekit.files import now
from judgekit.golden.golden_set import GoldenSet
from judgekit.golden.ledger import LedgerRecord
from judgekit.judging.runs import Run
from judgekit.measuring.judged_cases import JudgedCase
from judgekit.stats.intervals import Estimate

# A level, and whether the quote was found.
LevelAndQuote = tuple[str, bool | None]


class SeenVerdicts(LedgerRecord):
    """By case id: the hash of the case's texts, the level, and whether the quote was found."""

    kind = "verdicts"

    models: dict[str, list[str]]
    max_age_days: int
    verdicts: dict[str, tuple[str, str, bool | None]]


class EarlierRuns:
    """A run counts for as long as a certificate from it would last. Unscored cases never do."""

    def __init__(
        self,
        golden: GoldenSet,
        run: Run,
        criterion: str,
        rows: Sequence[JudgedCase],
        before: BeforeLedger,
    ) -> None:
        self._golden, self._run, self._criterion, self._before = golden, run, criterion, before
        self._card = run.judge.criteria[criterion]
        self._fingerprints = self._card.fingerprint, *self._card.former_fingerprints
        self._texts = {row.case.id: row.case.digest for row in rows}
        records = SeenVerdicts.find(golden.path, criterion, self._card.fingerprint)
        self._unrecorded = [] if records else list(self._from_certificates())
        said = [
            self._by_case(record)
            for record in records or self._unrecorded
            if same_models(record.models, run.models)
            and self._is_recent(record.time, record.max_age_days)
        ]
        first = {case: each for earlier in reversed(said) for case, each in earlier.items()}
        # What it first said of each case, then each later run that differs from that.
        runs = [first, *(first | each for each in said if not each.items() <= first.items())]
        current = {
            row.case.id: (row.verdict.score, row.verdict.quote_found)
            for row in rows
            if row.verdict.score and self._is_recent(row.verdict.time or now())
        }
        self._others = [each for each in runs if not each.items() <= current.items()]
        # A run that only adds cases to a known one is stored as just those cases.
        if any(all(each.get(case, new) == new for case, new in current.items()) for each in runs):
            current = {case: each for case, each in current.items() if case not in first}
        if current:
            self._unrecorded.append(self._record(now(), run.models, current))

    def replay(self, rows: Sequence[JudgedCase]) -> Iterator[list[JudgedCase]]:
        """The rows as each differing run had them. Cases that are new keep their verdicts."""
        for said in self._others:
            yield [_as_said(row, said.get(row.case.id)) for row in rows]

    def lowest_kappa_before_ledger(self, rows: Sequence[JudgedCase]) -> Estimate | None:
        """The history has no verdicts, so only runs on as many cases and the same labels count."""
        if not self._before.attempts or any(row.consensus.after_verdict for row in rows):
            return None
        entries = (
            e for row in rows for e in (*row.consensus.votes.values(), row.consensus.decision)
        )
        labelled = max((entry.time for entry in entries if entry and entry.time), default=None)
        scored = sum(row.judge is not None for row in rows)
        certified = self._before.certified(self._criterion, self._fingerprints)
        if not all(same_models(models, self._run.models) for _, models, _ in certified):
            return None
        kappas = (
            attempt.kappa
            for attempt in self._before.attempts
            if (attempt.criterion, attempt.scored) == (self._criterion, scored)
            and self._card.matches(attempt.fingerprint)
            and self._is_recent(attempt.time)
            and (labelled is None or labelled <= attempt.time)
        )
        return min(filter(None, kappas), default=None)

    def remember(self) -> None:
        for record in self._unrecorded:
            record.save(self._golden.path)

    def _is_recent(self, time: datetime, max_age_days: int = 0) -> bool:
        return (now().date() - time.date()).days <= max(
            max_age_days, self._golden.bars.max_age_days
        )

    def _by_case(self, record: SeenVerdicts) -> dict[str, LevelAndQuote]:
        """Matched by their texts, so that a case under a new id is not a new case."""
        by_texts = {verdict[0]: verdict for verdict in record.verdicts.values()}
        said = {}
        for case, texts in self._texts.items():
            own = record.verdicts.get(case)
            if verdict := own if own and own[0] == texts else by_texts.get(texts):
                said[case] = verdict[1:]
        return said

    def _from_certificates(self) -> Iterator[SeenVerdicts]:
        verdicts = self._run.by_criterion[self._criterion]
        quoted = {case: verdict.quote_found for case, verdict in verdicts.items()}
        for time, models, found in self._before.certified(self._criterion, self._fingerprints):
            if not self._card.out_of_fold:
                scores = self._before.scores(found, verdicts).items()
                yield self._record(time, models, {c: (level, quoted.get(c)) for c, level in scores})

    def _record(
        self, time: datetime, models: dict[str, list[str]], said: dict[str, LevelAndQuote]
    ) -> SeenVerdicts:
        cases = self._golden.by_id
        return SeenVerdicts(
            time=time,
            criterion=self._criterion,
            subject=self._card.fingerprint,
            models=models,
            max_age_days=self._golden.bars.max_age_days,
            verdicts={
                c: (self._texts.get(c) or cases[c].digest, *each) for c, each in said.items()
            },
        )


def _as_said(row: JudgedCase, said: LevelAndQuote | None) -> JudgedCase:
    if said is None or said == (row.verdict.score, row.verdict.quote_found):
        return row
    level, quote_found = said
    verdict = replace(row.verdict, score=level, quote_found=quote_found)
    return replace(row, verdict=verdict, judge=row.judge if level == row.verdict.score else level)
