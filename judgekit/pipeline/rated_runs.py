"""A run's pass rates, overall and by tag: what `gate` and `rate` both find, show and store."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from pydantic import AwareDatetime, Field

from judgekit.advice import step
from judgekit.certificates.certificate import Certificate
from judgekit.copies import clusters
from judgekit.display import Block, Bullets, Table, Text, percent
from judgekit.errors import InputError
from judgekit.files import FORMAT, Format, Record, now
from judgekit.golden.golden_set import GoldenSet
from judgekit.judging.runs import Run
from judgekit.measuring.agreement import MAX_SLICES_SHOWN, figure
from judgekit.measuring.pass_rates import PassRate
from judgekit.pipeline.certified_rates import certified_rate
from judgekit.rubric import Rubric
from judgekit.stats.intervals import Estimate
from judgekit.stats.slices import slice_rates

if TYPE_CHECKING:
    import pandas as pd


class TagRate(Record):
    n: int
    rate: Estimate

    def to_dict(self) -> dict[str, Any]:
        return {"n": self.n, **figure("pass_rate", self.rate)}


class RatedCriterion(Record):
    fingerprint: str
    rate: PassRate
    unscored: int
    by_tag: dict[str, TagRate]
    passed: dict[str, bool]

    @property
    def sentence(self) -> str:
        unscored = f" {self.unscored:,} unscored count as not passed." if self.unscored else ""
        return self.rate.sentence + unscored

    def to_dict(self) -> dict[str, Any]:
        by_tag = {tag: each.to_dict() for tag, each in self.by_tag.items()}
        counts = {"n": self.rate.n, "unscored": self.unscored}
        return {**counts, **self.rate.to_dict(), "by_tag": by_tag}


Rated_co = TypeVar("Rated_co", bound=RatedCriterion, covariant=True)


class RatedRun(Record, Generic[Rated_co]):
    """It holds ids and tags, and no case text."""

    format: Format = FORMAT
    time: AwareDatetime
    set: str
    judge: str
    sampled: bool
    criteria: Mapping[str, Rated_co]
    tags: dict[str, tuple[str, ...]]
    # Cases with the same number share a group or their texts. Earlier releases did not record it.
    groups: dict[str, int] | None = None
    # What this run was held against, and what moved by more than noise.
    baseline: str | None = None
    changes: list[str] = Field(default_factory=list)
    warnings: list[str]
    usage: str

    def to_dict(self) -> dict[str, Any]:
        criteria = {name: each.to_dict() for name, each in self.criteria.items()}
        notes = self.model_dump(include={"baseline", "changes", "warnings", "sampled"})
        return {"criteria": criteria, **notes}

    def frame(self) -> "pd.DataFrame":
        """Raw pass rates, one row per criterion and tag. The tag of the whole is None."""
        import pandas as pd

        rows: list[tuple[object, ...]] = []
        for name, each in self.criteria.items():
            rows.append((name, None, each.rate.n, *each.rate.raw))
            rows += [(name, tag, found.n, *found.rate) for tag, found in each.by_tag.items()]
        return pd.DataFrame(rows, columns=["criterion", "tag", "n", "pass_rate", "low", "high"])

    def _details(self) -> Iterator[Block]:
        """The changes and the worst tags."""
        if self.changes:
            yield Text(f"Against {self.baseline}:")
            yield Bullets(self.changes)
        elif self.baseline:
            yield Text(f"Against {self.baseline}, nothing moved by more than noise.")
        by_tag = [(n, t, r) for n, each in self.criteria.items() for t, r in each.by_tag.items()]
        by_tag.sort(key=lambda row: row[2].rate.high)
        if by_tag:
            rows = [(name, tag, f"{r.n:,}", percent(r.rate)) for name, tag, r in by_tag]
            yield Table(("Criterion", "Tag", "Cases", "Pass rate"), rows[:MAX_SLICES_SHOWN])
        if len(by_tag) > MAX_SLICES_SHOWN:
            yield Text(f"These are the worst {MAX_SLICES_SHOWN} of {len(by_tag):,}.", "quiet")

    @property
    def _footer(self) -> Text:
        sampled = " This was a sample." if self.sampled else ""
        return Text(f"Judged by {self.judge}. {self.usage}{sampled}", "quiet")


def require_pass_rates(golden: GoldenSet) -> None:
    if golden.rubric.mode.compares:
        raise InputError(
            f"{golden.name} compares pairs, which have no pass rate. Use {step('regress')}."
        )


def rate_run(
    golden: GoldenSet, certificate: Certificate, run: Run, rubric: Rubric
) -> RatedRun[RatedCriterion]:
    groups = _groups(run)
    return RatedRun[RatedCriterion](
        time=now(),
        set=golden.name,
        judge=certificate.judge,
        sampled=bool(run.sampled_from),
        criteria={name: _rated(golden, certificate, run, name, groups) for name in rubric.criteria},
        tags={verdict.case: verdict.tags for verdict in run.verdicts if verdict.tags},
        groups=groups,
        warnings=[],
        usage=run.usage.sentence,
    )


def _groups(run: Run) -> dict[str, int]:
    """A number for each case that shares its group or its texts with another."""
    cases = {verdict.case: verdict for verdict in run.verdicts}
    names = clusters(list(cases.values())) or []
    numbers = {name: n for n, (name, size) in enumerate(Counter(names).items()) if size > 1}
    return {
        case: numbers[name] for case, name in zip(cases, names, strict=False) if name in numbers
    }


def _rated(
    golden: GoldenSet, certificate: Certificate, run: Run, name: str, groups: Mapping[str, int]
) -> RatedCriterion:
    verdicts, passing = list(run.by_criterion[name].values()), golden.rubric[name].passing
    passed = {verdict.case: verdict.score in passing for verdict in verdicts}
    tagged = defaultdict(list)
    for position, verdict in enumerate(verdicts):
        for tag in verdict.tags:
            tagged[tag].append(position)
    clusters = [groups.get(case, case) for case in passed] if groups else None
    by_tag = slice_rates(list(passed.values()), tagged, groups=clusters)
    return RatedCriterion(
        fingerprint=certificate.criteria[name].fingerprint,
        rate=certified_rate(golden, certificate, name, verdicts),
        unscored=sum(verdict.score is None for verdict in verdicts),
        by_tag={tag: TagRate(n=found.count, rate=found.rate) for tag, found in by_tag.items()},
        passed=passed,
    )
