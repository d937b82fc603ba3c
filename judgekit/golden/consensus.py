"""From several raters' labels to the one level that a judge is measured against."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import NamedTuple

from judgekit.golden.labels import Decision, Diagnosis, Key, Label, Log, Source

# A label with its rater, or a decision.
Signed = tuple[str, Label | Decision]

_END_OF_TIME = datetime.max.replace(tzinfo=UTC)


class FirstLabel(NamedTuple):
    """Where a case stood when it first had both a settled label and a verdict."""

    level: str
    source: Source
    votes: dict[str, str]


@dataclass(frozen=True, slots=True)
class Consensus:
    """Where one case and criterion stands. `level` is None while raters disagree."""

    votes: dict[str, Label]
    decision: Decision | None
    level: str | None
    source: Source
    # Whether the level differs from the one that it had when a verdict was first seen.
    after_verdict: bool = False
    # That earlier level, until another rater confirms the new one blind.
    former: str | None = None
    # The labels and decisions that no longer count, oldest first.
    superseded: Sequence[Signed] = ()
    diagnosed: datetime | None = None

    @property
    def levels(self) -> dict[str, str]:
        """Each rater's level."""
        return {rater: label.level for rater, label in self.votes.items()}

    @property
    def disputed(self) -> bool:
        """Whether the raters differ, settled or not."""
        return len({label.level for label in self.votes.values()}) > 1

    @property
    def majority(self) -> str | None:
        """The level of more than half the raters, where there are three or more."""
        if len(self.votes) < 3:
            return None
        level, voters = Counter(label.level for label in self.votes.values()).most_common(1)[0]
        return level if voters > len(self.votes) / 2 else None

    @property
    def reasons(self) -> list[str]:
        """Each rater's level and note, then the decision."""
        reasons = [
            f"{rater}: {label.level}" + (f". {label.note}" if label.note else "")
            for rater, label in self.votes.items()
        ]
        if self.decision:
            reasons.append(f"Settled as {self.decision.level}. {self.decision.reason}".strip())
        return reasons

    def outranks(self, first: FirstLabel) -> bool:
        """A person's label that takes the place of a model's is a new label, and no change."""
        return first.source == "model" and any(v.source == "human" for v in self.votes.values())

    def first_label(self, verdict_times: Iterable[datetime] = ()) -> FirstLabel | None:
        """The label as the logs had it when a verdict was first seen, if one was."""
        entries: list[Signed] = [*self.superseded, *self.votes.items()]
        entries += [("", self.decision)] if self.decision else []
        corrections = [entry for _, entry in entries if _is_correction(entry)]
        times = [*verdict_times, *(entry.time or _END_OF_TIME for entry in corrections)]
        for time in sorted([*times, self.diagnosed] if self.diagnosed else times):
            then = _as_of(entries, time)
            first = FirstLabel(then.level, then.source, then.levels) if then.level else None
            if first and not self.outranks(first):
                return first
        # A dispute that was settled with the verdict in sight could have gone the other way.
        others = (level for level in self.levels.values() if level != self.level)
        if self.decision and self.decision.after_verdict and (other := next(others, None)):
            return FirstLabel(other, self.source, self.levels)
        return None

    def since(self, first: FirstLabel, later_votes: dict[str, str] | None = None) -> "Consensus":
        """Mark a change from the first label. `later_votes` are what other raters first said."""
        if self.level in (None, first.level):
            return replace(self, after_verdict=False, former=None) if self.after_verdict else self
        confirmed = self._is_confirmed(first, later_votes or {})
        return replace(self, after_verdict=True, former=None if confirmed else first.level)

    def _is_confirmed(self, first: FirstLabel, later_votes: dict[str, str]) -> bool:
        """Whether raters who are new to the case chose its present level at their first try."""
        logged = {rater: entry.level for rater, entry in reversed(self.superseded) if rater}
        first_tries = self.levels | later_votes | logged
        newcomers = [
            rater
            for rater, label in self.votes.items()
            if rater not in first.votes
            and label.source == self.source
            and not self._decided_before(rater, label)
        ]
        agreeing = sum(first_tries[r] == self.votes[r].level == self.level for r in newcomers)
        # A new name in the place of a deleted one may be the same person.
        known = first.votes | later_votes
        gone = sum(
            rater not in self.votes and level != self.level for rater, level in known.items()
        )
        return agreeing > gone + len(newcomers) - agreeing

    def _decided_before(self, rater: str, label: Label) -> bool:
        decision = self.decision
        if decision is None or (decision.by or "").casefold() != rater.casefold():
            return False
        return not (label.time and decision.time and label.time < decision.time)


def standings(
    labels: Mapping[str, Log[Label]], settled: Log[Decision], causes: Log[Diagnosis]
) -> dict[Key, Consensus]:
    """Where each case and criterion stands that has a label or a decision. Labels are by rater."""
    votes: dict[Key, dict[str, Label]] = {key: {} for key in settled.current}
    superseded: dict[Key, list[Signed]] = defaultdict(list)
    for rater, log in labels.items():
        for key, label in log.current.items():
            votes.setdefault(key, {})[rater] = label
        for label in log.superseded:
            superseded[label.key].append((rater, label))
    for decision in settled.superseded:
        superseded[decision.key].append(("", decision))
    first_causes = causes.current | {each.key: each for each in reversed(causes.superseded)}
    return {
        key: reach_consensus(
            given, settled.current.get(key), first_causes.get(key), superseded.get(key, ())
        )
        for key, given in votes.items()
    }


def reach_consensus(
    labels: dict[str, Label],
    decision: Decision | None,
    diagnosis: Diagnosis | None = None,
    superseded: Sequence[Signed] = (),
) -> Consensus:
    """Weigh the current labels of one case and criterion, by rater.

    `diagnosis` is the case's first, which shows that a verdict had been seen by then.
    """
    standing = _weigh(labels, decision)
    if not (decision or diagnosis or superseded):
        return standing
    unused: list[Signed] = [each for each in labels.items() if each[0] not in standing.votes]
    unused += [("", decision)] if decision and not standing.decision else []
    standing = replace(
        standing, superseded=[*superseded, *unused], diagnosed=diagnosis.time if diagnosis else None
    )
    first = standing.first_label()
    return standing.since(first) if first else standing


def _weigh(labels: dict[str, Label], decision: Decision | None) -> Consensus:
    # A model's labels only stand in until a person has labelled the case.
    people = {rater: label for rater, label in labels.items() if label.source == "human"}
    votes = people or labels
    levels = {rater: label.level for rater, label in votes.items()}
    if decision and (decision.votes or {}).items() <= levels.items():
        return Consensus(votes, decision, decision.level, decision.source)
    agreed = set(levels.values())
    level = agreed.pop() if len(agreed) == 1 else None
    return Consensus(votes, None, level, "human" if people else "model")


def _as_of(entries: Sequence[Signed], time: datetime) -> Consensus:
    labels, decision = {}, None
    for rater, entry in entries:
        if (entry.time and entry.time > time) or _is_correction(entry):
            continue
        if isinstance(entry, Label):
            labels[rater] = entry
        else:
            decision = entry
    return _weigh(labels, decision)


def _is_correction(entry: Label | Decision) -> bool:
    return isinstance(entry, Decision) and entry.after_verdict
