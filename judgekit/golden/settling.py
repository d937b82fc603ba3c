"""From several raters' labels to the one level that a judge is measured against."""

from collections import Counter
from dataclasses import dataclass

from judgekit.golden.labels import Decision, Diagnosis, Label, Source


@dataclass(frozen=True, slots=True)
class Consensus:
    """Where one case and criterion stands. `level` is None while raters disagree."""

    votes: dict[str, Label]
    decision: Decision | None
    level: str | None
    source: Source
    after_verdict: bool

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


def reach_consensus(
    labels: dict[str, Label], decision: Decision | None, diagnosis: Diagnosis | None
) -> Consensus:
    """Weigh the current labels of one case and criterion, by rater."""
    # A model's labels only stand in until a person has labelled the case.
    people = {rater: label for rater, label in labels.items() if label.source == "human"}
    votes = people or labels
    levels = {rater: label.level for rater, label in votes.items()}
    if decision and not (decision.votes or {}).items() <= levels.items():
        decision = None
    if decision:
        return Consensus(votes, decision, decision.level, decision.source, decision.after_verdict)

    agreed = set(levels.values())
    verdict_seen = diagnosis.time if diagnosis else None
    relabelled = any(
        label.time and verdict_seen and label.time > verdict_seen for label in votes.values()
    )
    level = agreed.pop() if len(agreed) == 1 else None
    return Consensus(votes, None, level, "human" if people else "model", relabelled)
