"""Are the new outputs better than the old? Each pair is judged in both orders."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from judgekit import workspace
from judgekit.cases import Case, check_cases, listed
from judgekit.conversations.judged import as_texts
from judgekit.copies import clusters, opening, question
from judgekit.display import Block, Displayed, Heading, Table, Text, count, signed, some
from judgekit.errors import InputError
from judgekit.golden.golden_set import GoldenSet
from judgekit.judging.judge import Judge
from judgekit.judging.runs import Run
from judgekit.measuring.agreement import MAX_SLICES_SHOWN, figure
from judgekit.modes import Mode
from judgekit.pipeline.coverage import certified_run
from judgekit.pipeline.gate_results import EXIT_CODES, TONES, Status, worst
from judgekit.stats.intervals import Estimate, mean_shift

if TYPE_CHECKING:
    import pandas as pd

_POINTS = {"b": 1, "tie": 0, "a": -1}
# While wins minus losses could be below this, "no clear difference" only means too few pairs.
_HEAVY_LOSS = -0.5


@dataclass(frozen=True)
class WinsAndLosses:
    """The new outputs' record. `net` is wins minus losses, as a share of the scored pairs."""

    wins: int
    ties: int
    losses: int
    unscored: int
    net: Estimate | None

    @property
    def outcome(self) -> str:
        if self.net and self.net.high < 0:
            return "worse"
        return "better" if self.net and self.net.low > 0 else "no clear difference"

    def to_dict(self) -> dict[str, Any]:
        counts = {name: getattr(self, name) for name in ("wins", "ties", "losses", "unscored")}
        return counts | figure("net", self.net) | {"outcome": self.outcome}


@dataclass(frozen=True, repr=False)
class Regression(Displayed):
    run: Run
    criteria: dict[str, WinsAndLosses]
    by_tag: dict[str, dict[str, WinsAndLosses]]
    min_scored: float
    warnings: list[str]

    def status_of(self, criterion: str) -> Status:
        if self.criteria[criterion].outcome == "worse":
            return "red"
        return "undecided" if self._doubt(criterion) else "green"

    def _doubt(self, criterion: str) -> str | None:
        each = self.criteria[criterion]
        scored = each.wins + each.ties + each.losses
        if scored < self.min_scored * (scored + each.unscored):
            return "too few pairs were scored to tell"
        if each.net is None or each.net.low < _HEAVY_LOSS:
            return "these pairs cannot rule out that the new outputs are far worse, so judge more"
        return None

    @property
    def status(self) -> Status:
        return worst([self.status_of(name) for name in self.criteria])

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.status]

    def to_dict(self) -> dict[str, Any]:
        criteria = {
            name: each.to_dict()
            | {"by_tag": {t: s.to_dict() for t, s in self.by_tag[name].items()}}
            for name, each in self.criteria.items()
        }
        return {"status": self.status, "criteria": criteria, "warnings": self.warnings}

    def frame(self) -> "pd.DataFrame":
        """One row per criterion and tag. The tag of the whole is None."""
        import pandas as pd

        return pd.DataFrame(
            {"criterion": name, "tag": tag, **counts.to_dict()}
            for name, each in self.criteria.items()
            for tag, counts in [(None, each), *self.by_tag[name].items()]
        )

    def blocks(self) -> Iterator[Block]:
        yield Heading(f"New against old: {self.status}")
        for name, each in self.criteria.items():
            status = self.status_of(name)
            outcome = self._doubt(name) if status == "undecided" else each.outcome
            yield Text(
                f"{name}: {outcome}. The new outputs won {each.wins:,}, tied {each.ties:,} and "
                f"lost {each.losses:,}, with {each.unscored:,} unscored. Wins minus losses, as a "
                f"share: {signed(each.net)}.",
                TONES[status],
            )
            tags = sorted(self.by_tag[name].items(), key=lambda t: t[1].net.high if t[1].net else 9)
            rows = [(t, s.wins, s.ties, s.losses, signed(s.net), s.outcome) for t, s in tags]
            if rows:
                yield Table(("Tag", "Won", "Tied", "Lost", "Net", ""), rows[:MAX_SLICES_SHOWN])
        yield from (Text(warning, "warning") for warning in self.warnings)
        yield Text(self.run.usage.sentence, "quiet")


def regress(
    golden: GoldenSet,
    judge: Judge,
    old: Iterable[Case],
    new: Iterable[Case],
    *,
    criteria: str | Iterable[str] | None = None,
    allow_model_labels: bool = False,
    **options: Any,
) -> Regression:
    """Judge new outputs against old ones, in pairs, to see whether a change made them worse.

    Args:
        golden: The pairwise set that the judge is certified on.
        judge: The certified judge.
        old: The outputs before the change.
        new: The outputs after it. They are paired with the old by id, or else by input.
        criteria: Compare on these alone. By default, on all of the set's.
        allow_model_labels: Accept a certificate that rests on a model's labels.
        **options: Those of `Judge.run`, such as `sample` and `max_calls`.
    """
    if not golden.rubric.mode.compares:
        raise InputError(f"regress needs a set whose mode is pairwise, and {golden.name} is not.")
    pairs, rubric = _paired(listed(old), listed(new)), golden.rubric.only(criteria)
    run, _, warnings = certified_run(golden, judge, rubric, pairs, allow_model_labels, **options)
    if all(pair.output == pair.output_b for pair in pairs):
        warnings.append("Every new output equals the old one. Check that these are two versions.")
    run.save(workspace.reports(golden.name, judge.name) / "regress" / "verdicts.jsonl")
    overall, by_tag = {}, {}
    for name, verdicts in run.by_criterion.items():
        scores = [(pair, verdicts[pair.id].score) for pair in pairs if pair.id in verdicts]
        tagged = defaultdict(list)
        for pair, score in scores:
            for tag in pair.tags:
                tagged[tag].append((pair, score))
        # Many tags throw up chance findings, so their intervals are widened for their number.
        confidence = 1 - 0.05 / max(len(tagged), 1)
        overall[name] = _tally(scores, 0.95)
        by_tag[name] = {tag: _tally(found, confidence) for tag, found in tagged.items()}
    return Regression(run, overall, by_tag, golden.bars.min_scored, warnings)


def _tally(scores: Sequence[tuple[Case, str | None]], confidence: float) -> WinsAndLosses:
    points = [_POINTS[score] for _, score in scores if score]
    groups = clusters([case for case, score in scores if score])
    net = mean_shift(points, groups=groups, confidence=confidence)
    wins, ties, losses = map(points.count, _POINTS.values())
    return WinsAndLosses(wins, ties, losses, len(scores) - len(points), net and net.clip(-1, 1))


def _paired(old: list[Case], new: list[Case]) -> list[Case]:
    """Old as A and new as B: by id or, where the files have no ids of their own, by input."""
    partners = check_cases(new, Mode.POINTWISE, "the new outputs")
    if check_cases(old, Mode.POINTWISE, "the old outputs").keys() != partners.keys():
        by_question = {question(case): case for case in new}
        if len(by_question) == len(new) and set(map(question, old)) == by_question.keys():
            partners = {case.id: by_question[question(case)] for case in old}
    if lonely := sorted({case.id for case in old} ^ partners.keys()):
        raise InputError(f"{count(len(lonely), 'case')} in only one of the files: {some(lonely)}.")
    if changed := [case.id for case in old if opening(case) != opening(partners[case.id])]:
        raise InputError(f"Old and new must answer the same input, unlike in: {some(changed)}.")
    return [_pair(case, partners[case.id]) for case in old]


def _pair(old: Case, new: Case) -> Case:
    texts = as_texts(old.turns, new.turns) if old.turns else {"output_b": new.output}
    return old.model_copy(update={**texts, "tags": old.tags or new.tags})
