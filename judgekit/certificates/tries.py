"""The record of tries: which judge saw which labels, and what it said.

Each calibration adds one `Try` for each criterion to the set's ledger/. No later edit or rerun
takes it back, so these questions always have an answer:

    first_labels    What was a label before anyone had seen a verdict on its case?
    deleted         Which cases have left the set since, and what did the judge say of them?
    looks           How many judges, versions and reruns had their chance on these labels?
    reruns          What did this same judge say before?
    findings        What have the probes found?
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

from pydantic import Field

from judgekit import migrate
from judgekit.certificates.certificate import case_hash
from judgekit.certificates.model_watch import same_models
from judgekit.files import digest, now, validate
from judgekit.golden.folder import LedgerRecord
from judgekit.golden.golden_set import GoldenSet
from judgekit.golden.labels import (
    Consensus,
    Decision,
    FirstLabel,
    Label,
    Source,
    Wording,
    note_wordings,
)
from judgekit.golden.settings import Bars
from judgekit.judging.runs import JudgeCard, Run, Verdict
from judgekit.stats.bias import finding
from judgekit.stats.intervals import Estimate

if TYPE_CHECKING:
    import pandas as pd

# The models that really answered, by the model that was asked for.
Models = dict[str, list[str]]

# Deleting cases flatters a judge on those that are left. Once they are less than this share of
# the labelled cases, the set is a new one.
_LEFT_OVER = 0.25


class SeenLabel(NamedTuple):
    """The hash of a case's texts, its first label, and each rater's level at the time."""

    texts: str
    level: str
    source: Source
    votes: dict[str, str]


class SeenVerdict(NamedTuple):
    texts: str
    level: str


class Finding(NamedTuple):
    """What one test of the probes measured."""

    bias: str
    test: str
    effect: Estimate

    def is_proven(self, bars: Bars) -> bool:
        found = finding(self.effect, bars.max_bias) == "found"
        return found and round(abs(self.effect.value), 9) > bars.max_bias


class Try(LedgerRecord):
    """One judge on one criterion. Its `subject` is the judge's fingerprint. It holds no text."""

    kind = "tries"

    judge: str = ""
    # The hash of the criterion's wording.
    wording: str | None = None
    models: Models = Field(default_factory=dict)
    # The figures for `history`. A sample has none.
    set_version: int | None = None
    scored: int | None = None
    kappa: Estimate | None = None
    pass_kappa: Estimate | None = None
    # By case id.
    labels: dict[str, SeenLabel] = Field(default_factory=dict)
    verdicts: dict[str, SeenVerdict] = Field(default_factory=dict)
    # What the probes found, if they ran, and a hash of their wordings.
    findings: list[Finding] = Field(default_factory=list)
    rewordings: str | None = None


class Tries:
    """The tries on one criterion as it is worded now, oldest first."""

    def __init__(self, golden: GoldenSet, criterion: str) -> None:
        self._golden, self._criterion = golden, criterion
        wordings = {None, *Wording(golden.path, golden.rubric[criterion]).hashes}
        self.all = [x for x in _read(golden, criterion) if x.wording in wordings]

    def add(self, new: Try) -> None:
        """Store a try, unless it only repeats one."""
        ignored = {"time"} if new.findings else {"time", "findings", "rewordings"}
        known = (each.model_dump(exclude=ignored) for each in self._own(new.subject, new.models))
        if new.model_dump(exclude=ignored) not in known:
            note_wordings(self._golden.path, self._golden.rubric)
            new.save(self._golden.path)
            self.all.append(new)

    def first_labels(
        self, consensus: Mapping[str, Consensus], verdicts: Mapping[str, Verdict]
    ) -> tuple[dict[str, SeenLabel], set[str]]:
        """Each case's label from before any verdict on it, and the cases where that has changed.

        Removing a label is a change. One that a new rater has confirmed, blind, is none.
        """
        seen, changed, recorded = {}, set(), self._labels()
        times = [each.time for each in self.all]
        for case in self._golden.cases:
            standing, verdict, texts = consensus.get(case.id), verdicts.get(case.id), case.digest
            known = recorded.get((case.id, texts)) or recorded.get((None, texts), [])
            if standing is None:
                if first := next((each for each in known if each.source == "human"), None):
                    seen[case.id] = SeenLabel(texts, *first)
                    changed.add(case.id)
                continue
            if known := [each for each in known if not standing.outranks(each)]:
                first = known[0]
                seen[case.id] = SeenLabel(texts, first.level, first.source, standing.levels)
            elif verdict and verdict.score and standing.level:
                # The logs show a change since the judge was asked, even if nobody calibrated.
                asked = [*times, verdict.time] if verdict.time else times
                has_past = standing.superseded or standing.decision
                first = standing.first_label(asked) if has_past else None
                first = first or FirstLabel(standing.level, standing.source, standing.levels)
                seen[case.id] = SeenLabel(texts, *first)
            else:
                continue
            differs = standing.level not in (None, first.level)
            if differs and not _is_confirmed(standing, known or [first]):
                changed.add(case.id)
        return seen, changed

    def deleted(self, fingerprint: str, labelled: Collection[str]) -> dict[str, tuple[str, str]]:
        """The label and the verdict to count for each case whose texts have left the set.

        The verdict is this judge's. If it never saw the case, an earlier judge's mistake stands
        in, or else editing the judge would undo the deletion.
        """
        golden, found = self._golden, dict[str, tuple[str, str]]()
        present, levels = {case.digest for case in golden.cases}, golden.rubric[self._criterion]
        current = {golden.by_id[case].digest for case in labelled}
        labels = {x.texts: x for each in self.all for x in each.labels.values()}
        # This judge's own tries come last, and so count.
        for each in sorted(self.all, key=lambda each: each.subject == fingerprint):
            left = sum(verdict.texts in current for verdict in each.verdicts.values())
            if left < _LEFT_OVER * len(current):
                continue
            for case, verdict in each.verdicts.items():
                label = labels.get(verdict.texts)
                if verdict.texts in present or not label or verdict.level not in levels.levels:
                    continue
                is_stand_in = verdict.level != label.level and case not in golden.by_id
                if each.subject == fingerprint or is_stand_in:
                    found[case] = label.level, verdict.level
        return found

    def looks(self, new: Try, counted: Collection[str]) -> int:
        """How many different sets of verdicts these labels have met, the new one included.

        Each counts by the share of the labels that it saw, so fresh labels bring the number down.
        """
        own = {case: each for case, each in new.verdicts.items() if case in counted}
        sources = {label.texts: label.source for case, label in new.labels.items() if case in own}
        distinct = [dict(own.values())]

        def verdicts(each: Try) -> dict[str, str]:
            # People's labels are fresh where a try saw only a model's.
            other = {x.texts for x in each.labels.values() if x.source != sources.get(x.texts)}
            said = dict(each.verdicts.values())
            return {texts: said[texts] for texts in (said.keys() & sources.keys()) - other}

        # Renewing a certificate is no second chance.
        rivals = [x for x in self.all if x.subject != new.subject or self._is_recent(x)]
        for said in sorted(map(verdicts, rivals), key=len, reverse=True):
            if not any(said.items() <= other.items() for other in distinct):
                distinct.append(said)
        return max(round(sum(map(len, distinct)) / (len(distinct[0]) or 1)), 1)

    def reruns(self, new: Try) -> Iterator[dict[str, str]]:
        """For each recent run of this judge that differs from the new one, its levels by case."""
        for each in self._own(new.subject, new.models):
            by_texts = dict(each.verdicts.values())
            said = {
                case: by_texts[verdict.texts]
                for case, verdict in new.verdicts.items()
                if each.verdicts.get(case) != verdict
                and by_texts.get(verdict.texts, verdict.level) != verdict.level
            }
            if said:
                yield said

    def findings(self, judge: JudgeCard, models: Models) -> list[Finding]:
        """What recent probes in today's wordings found in a judge, the latest first.

        A judge that cannot be probed answers for the judges that it is made of.
        """
        card, wordings = judge.criteria[self._criterion], (None, rewordings(self._golden))
        subjects = [card.fingerprint, *(() if judge.can_be_probed else card.made_of)]
        own = [each for subject in subjects for each in self._own(subject, models)]
        return [x for each in reversed(own) if each.rewordings in wordings for x in each.findings]

    def proven_in_any(self) -> set[str]:
        """The biases that any judge was found to have."""
        bars = self._golden.bars
        return {x.bias for each in self.all for x in each.findings if x.is_proven(bars)}

    def _own(self, fingerprint: str, models: Models) -> list[Try]:
        """The recent tries of one judge and model version."""
        same = (x for x in self.all if x.subject == fingerprint and same_models(x.models, models))
        return list(filter(self._is_recent, same))

    def _is_recent(self, each: Try) -> bool:
        return (now().date() - each.time.date()).days <= self._golden.bars.max_age_days

    def _labels(self) -> dict[tuple[str | None, str], list[FirstLabel]]:
        """By id and texts. An id that has gone is None, so that a new id hides nothing."""
        recorded, digests = defaultdict(list), {c.id: c.digest for c in self._golden.cases}
        for each in self.all:
            for case, (texts, level, source, votes) in each.labels.items():
                kept = case if digests.get(case) == texts else None
                recorded[kept, texts].append(FirstLabel(level, source, votes))
        return recorded


def new_try(run: Run, criterion: str) -> Try:
    """A try that so far says only who was tried."""
    card = run.judge.criteria[criterion]
    return Try(
        time=now(),
        criterion=criterion,
        subject=card.fingerprint,
        judge=run.judge.name,
        wording=card.parts["criterion"],
        models=run.models,
    )


def rewordings(golden: GoldenSet) -> str:
    """A hash of the probes' wordings."""
    return digest(list(golden.settings.probes))


def is_waived(bars: Bars, bias: str, criterion: str) -> bool:
    return bias in bars.waive_bias or f"{bias}:{criterion}" in bars.waive_bias


def history(golden: GoldenSet) -> "pd.DataFrame":
    """One row per judge that was tried and criterion, oldest first, with kappa and its interval.

    `kappa` is on exact levels, and `pass_kappa` on pass against fail.

    Args:
        golden: The set whose calibrations to list.
    """
    import pandas as pd

    tries = [x for name in golden.rubric.criteria for x in _read(golden, name) if x.set_version]
    rows = [
        [
            *(x.time, x.judge, x.criterion, x.subject, x.set_version, x.scored),
            *(x.kappa or (None,) * 3),
            *(x.pass_kappa or (None,) * 3),
        ]
        for x in sorted(tries, key=lambda each: each.time)
    ]
    outcome = ["judge", "criterion", "fingerprint", "scored", "kappa"]
    columns = ["time", "judge", "criterion", "fingerprint", "set_version", "scored"]
    kappas = ["kappa", "low", "high", "pass_kappa", "pass_low", "pass_high"]
    return pd.DataFrame(rows, columns=columns + kappas).drop_duplicates(outcome, ignore_index=True)


def _read(golden: GoldenSet, criterion: str) -> list[Try]:
    def texts_of(case: str, hashed: str) -> str | None:
        found = golden.by_id.get(case)
        return found.digest if found and case_hash(found) == hashed else None

    released = migrate.released_tries(golden.path, criterion, texts_of)
    tries = [validate(Try, record, where) for where, record in released]
    return sorted([*tries, *Try.find(golden.path, criterion)], key=lambda x: x.time)


def _is_confirmed(standing: Consensus, recorded: list[FirstLabel]) -> bool:
    """Whether raters who are new to a case chose its present level at their first try.

    `recorded` is where the case stood at each try, from the first verdict on.
    """
    first_votes = {rater: x for each in reversed(recorded) for rater, x in each.votes.items()}
    logged = {rater: entry.level for rater, entry in reversed(standing.superseded) if rater}
    first_tries = standing.levels | first_votes | logged
    newcomers = [
        rater
        for rater, label in standing.votes.items()
        if rater not in recorded[0].votes
        and label.source == standing.source
        and not _decided_first(standing.decision, rater, label)
    ]
    agreeing = sum(first_tries[x] == standing.levels[x] == standing.level for x in newcomers)
    # A new name in the place of a deleted one may be the same person.
    gone = sum(x not in standing.votes and first_votes[x] != standing.level for x in first_votes)
    return agreeing > gone + len(newcomers) - agreeing


def _decided_first(decision: Decision | None, rater: str, label: Label) -> bool:
    """Whether a rater settled the case before labelling it, and so was not blind."""
    if decision is None or (decision.by or "").casefold() != rater.casefold():
        return False
    return not (label.time and decision.time and label.time < decision.time)
