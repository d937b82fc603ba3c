"""What `rate` found, and its history over the releases."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import AwareDatetime, SkipValidation

from judgekit.advice import step
from judgekit.display import Block, Displayed, Heading, Table, Text
from judgekit.files import FORMAT, Format, Record, append_log, read_log
from judgekit.measuring.agreement import figure
from judgekit.pipeline.rated_runs import RatedCriterion, RatedRun, TagRate
from judgekit.pipeline.releases import ReleaseChange
from judgekit.stats.intervals import Estimate

MAX_RELEASES_SHOWN = 5
MAX_TAGS_SHOWN = 12


class RatePoint(Record):
    """A line of rate/history.jsonl: the judge's own rates on one release."""

    format: Format = FORMAT
    time: AwareDatetime
    release: str
    outputs_hash: str
    criterion: str
    fingerprint: str
    rate: Estimate
    by_tag: dict[str, TagRate]

    @property
    def identity(self) -> tuple[str, str, str]:
        return self.criterion, self.outputs_hash, self.fingerprint

    def commonest_tags(self, limit: int) -> list[str]:
        return sorted(self.by_tag, key=lambda tag: (-self.by_tag[tag].n, tag))[:limit]

    def to_dict(self) -> dict[str, Any]:
        about = self.model_dump(
            mode="json", include={"time", "release", "criterion", "fingerprint"}
        )
        by_tag = {tag: each.to_dict() for tag, each in self.by_tag.items()}
        return {**about, **figure("pass_rate", self.rate), "by_tag": by_tag}


def extend_history(
    path: Path, old: Sequence[RatePoint], new: Sequence[RatePoint]
) -> list[RatePoint]:
    """Add each release unless it was rated before. Rating it again says nothing new."""
    history = [point for _, point in read_log(RatePoint, path)]
    known, given = {point.identity for point in history}, {p.identity: p for p in (*old, *new)}
    added = [point for identity, point in given.items() if identity not in known]
    append_log(path, added)
    return [*history, *added]


class RateResult(Displayed, RatedRun[RatedCriterion]):
    """What `rate` found. With an old release, `differences` has an entry for each criterion."""

    release: str
    history: list[RatePoint]
    old_rates: dict[str, RatedCriterion]
    differences: SkipValidation[dict[str, ReleaseChange]]

    def to_dict(self) -> dict[str, Any]:
        found = super().to_dict()
        for name, change in self.differences.items():
            found["criteria"][name] |= change.to_dict()
            found["criteria"][name]["against"] = self.old_rates[name].to_dict()
        history = [point.to_dict() for point in self.history]
        return {"release": self.release, **found, "history": history}

    def blocks(self) -> Iterator[Block]:
        yield from (Text(warning, "warning") for warning in self.warnings)
        for name, each in self.criteria.items():
            yield Heading(name)
            if change := self.differences.get(name):
                yield from change.blocks()
                yield Text(f"{change.difference.first}: {self.old_rates[name].sentence}")
            yield Text(f"{self.release}: {each.sentence}")
            if each.rate.disputed and not change:
                yield Text(f"Next: Run {step('settle')}, and then {step('certify')}.")
        histories = (block for name in self.criteria for block in self._history(name))
        if uncorrected := [*self._details(), *histories]:
            yield Heading("By the judge alone, without correction")
            yield from uncorrected
        yield self._footer

    def releases(self, criterion: str) -> list[RatePoint]:
        """The history under the present judge, as another's would show a change that never was.

        Args:
            criterion: The criterion's name.
        """
        same = criterion, self.criteria[criterion].fingerprint
        return [point for point in self.history if (point.criterion, point.fingerprint) == same]

    def _history(self, criterion: str) -> Iterator[Block]:
        points = self.releases(criterion)[-MAX_RELEASES_SHOWN:]
        if len(points) < 2:
            return
        rows = [["All", *(f"{point.rate.value:.0%}" for point in points)]]
        for tag in points[-1].commonest_tags(MAX_TAGS_SHOWN):
            rates = (point.by_tag.get(tag) for point in points)
            rows.append([tag, *(f"{r.rate.value:.0%} of {r.n:,}" if r else "–" for r in rates)])
        yield Table([f"History of {criterion}", *(point.release for point in points)], rows)
