"""The release check for pairs: old outputs against new ones, judged in both orders.

Wins minus losses take the place of the change in pass rate, and the same rules hold. Green claims
that people would find no fall of over `max_drop`, so the whole interval must show that.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import mode
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from judgekit import copies, workspace
from judgekit.cases import Case, check_cases
from judgekit.certificates.certificate import CriterionCertificate
from judgekit.certificates.validity import check_certificate
from judgekit.conversations.judged import as_texts
from judgekit.display import Block, Table, Text, count, some
from judgekit.errors import InputError
from judgekit.golden.golden_set import GoldenSet
from judgekit.judging.judge import Judge
from judgekit.judging.runs import Run, Verdict
from judgekit.measuring.agreement import figure
from judgekit.modes import Mode
from judgekit.pipeline import next_steps
from judgekit.pipeline.coverage import covered_run, is_empty, untested
from judgekit.pipeline.release_check import check_arguments
from judgekit.pipeline.results import (
    MAX_TAGS_SHOWN,
    OVERALL,
    CriterionAnswer,
    Finding,
    ReleaseResult,
    finding,
    where_in,
)
from judgekit.reasons import Reason
from judgekit.rubric import Criterion
from judgekit.stats.intervals import Estimate, mean_shift

if TYPE_CHECKING:
    import pandas as pd

_POINTS = {"b": 1, "tie": 0, "a": -1}
_UNKNOWN = Estimate(0, -1, 1)


class WinsAndLosses(CriterionAnswer):
    """The new outputs' record. `net` is wins minus losses, as a share of all `n` pairs."""

    n: int
    wins: int
    ties: int
    losses: int
    net: Estimate
    by_tag: dict[str, "WinsAndLosses"]

    @property
    def finding(self) -> Finding:
        return finding(self.net)

    @property
    def outcome(self) -> str:
        return self.finding.replace("unclear", "no clear difference")

    @property
    def slices(self) -> dict[str, "WinsAndLosses"]:
        """The whole, and then its tags from the worst up."""
        return {OVERALL: self, **dict(sorted(self.by_tag.items(), key=lambda x: x[1].net.high))}

    def fallen(self, max_drop: float) -> list[str]:
        return [tag for tag, each in self.slices.items() if each.net.high < -max_drop]

    @property
    def sentence(self) -> str:
        drop = self.max_drop or 0
        fall = f"a fall of over {next_steps.limit(drop)}"
        meaning = {
            "green": f"That rules out {fall}",
            "red": f"There is clearly {fall} {where_in(self.fallen(drop))}",
            "undecided": f"That cannot rule out {fall}",
        }
        net = f"Wins minus losses are {_points(self.net)}"
        return f"{self.outcome} overall. {net}. {meaning[self.status]}."

    @property
    def source(self) -> str:
        record = f"The new outputs won {self.wins:,}, tied {self.ties:,} and lost {self.losses:,}."
        return self._with_gaps(record, count(self.n, "pair"))

    def figures(self) -> dict[str, Any]:
        names = ("n", "wins", "ties", "losses", "outcome", "finding")
        return {name: getattr(self, name) for name in names} | self.gaps | figure("net", self.net)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"by_tag": {t: x.figures() for t, x in self.by_tag.items()}}


class Regression(ReleaseResult):
    """What `regress` found. Its `status` is green, red or undecided."""

    criteria: dict[str, WinsAndLosses]

    def frame(self) -> "pd.DataFrame":
        """One row per criterion and tag. The tag of the whole is None."""
        import pandas as pd

        return pd.DataFrame(
            {"criterion": name, "tag": tag or None, **counts.figures()}
            for name, each in self.criteria.items()
            for tag, counts in each.slices.items()
        )

    @property
    def title(self) -> str:
        return f"New against old: {self.status}"

    def details(self) -> Iterator[Block]:
        rows = [
            (name, tag or "All", x.wins, x.ties, x.losses, _points(x.net), x.outcome)
            for name, each in self.criteria.items()
            for tag, x in list(each.slices.items())[: MAX_TAGS_SHOWN + 1]
        ]
        yield Table(("Criterion", "Tag", "Won", "Tied", "Lost", "Net", ""), rows)
        yield Text(self.usage, "quiet")


def _points(net: Estimate) -> str:
    value, low, high = (f"{100 * each:+z.1f}" for each in net)
    return f"{value} points ({low} to {high})"


def regress(
    golden: GoldenSet,
    judge: Judge,
    old: Iterable[Case],
    new: Iterable[Case],
    *,
    criteria: str | Iterable[str] | None = None,
    max_drop: float = 0.1,
    allow_model_labels: bool = False,
    allow_missing: bool = False,
    **options: Any,
) -> Regression:
    """Judge new outputs against old ones, in pairs, to see whether a change made them worse.

    Args:
        golden: The pairwise set that the judge is certified on.
        judge: The certified judge.
        old: The outputs before the change.
        new: The outputs after it. They are paired with the old by their inputs and ids.
        criteria: Compare on these alone. By default, on all of the set's.
        max_drop: By how much losses may outnumber wins, as a share of the pairs. It is green when
            the fall is clearly under this, and red when it is clearly over, overall or in a tag.
        allow_model_labels: Accept a certificate that rests on a model's labels.
        allow_missing: Inputs that only one of the two has were left out on purpose.
        **options: Those of `Judge.run`, such as `sample` and `max_calls`.
    """
    check_arguments(max_drop, options)
    if not golden.rubric.mode.compares:
        raise InputError(f"regress needs a set whose mode is pairwise, and {golden.name} is not.")
    sides, unpaired = _paired(old, new)
    rubric = golden.rubric.only(criteria)
    validity = check_certificate(
        golden, judge, criteria=rubric.criteria, allow_model_labels=allow_model_labels
    )
    certificate, cases = validity.require(), [_as_case(*each) for each in sides.values()]
    if all(case.output == case.output_b for case in cases):
        validity.warnings.append("Every new output equals the old one. Are these two versions?")
    run = covered_run(golden, judge, rubric, cases, certificate, options)
    run.save(workspace.reports(golden.name, judge.name) / "regress" / "verdicts.jsonl")

    answers = {}
    for name, criterion in rubric.criteria.items():
        verdicts, unlike = run.by_criterion[name], untested(golden, certificate, name, run)
        pairs = [
            _judged(x, *sides[case], criterion, case in unlike) for case, x in verdicts.items()
        ]
        # A sample stands for its share of the missing outputs.
        missing = 0 if allow_missing else math.ceil(len(unpaired) * len(pairs) / len(sides))
        pairs += [_Pair(case, None, "missing") for case in unpaired[:missing]]
        answers[name] = _answer(pairs, max_drop, certificate.criteria[name], unlike, run)
    return Regression(criteria=answers, warnings=validity.warnings, usage=run.usage.sentence)


def _paired(
    old: Iterable[Case], new: Iterable[Case]
) -> tuple[dict[str, tuple[Case, Case]], list[Case]]:
    """Both answers to each input, by the old one's id, and the cases that have no partner."""
    olds = check_cases(old, Mode.POINTWISE, "the old outputs")
    news = check_cases(new, Mode.POINTWISE, "the new outputs")
    # Where one instruction serves many documents, it takes the document or the id to pair by.
    uses = Counter(map(copies.opening, olds.values()))
    old_ids = {
        new_id: old_id
        for new_id, old_id in copies.partners(olds, news).items()
        if uses[copies.opening(olds[old_id])] == 1
        or olds[old_id].context == news[new_id].context
        or old_id == new_id
    }
    if not old_ids:
        raise InputError("The old and the new outputs share no input and no id.")
    partner = {old_id: news[new_id] for new_id, old_id in old_ids.items()}
    sides = {id_: (case, partner[id_]) for id_, case in olds.items() if id_ in partner}
    if unlike := [id_ for id_, each in sides.items() if not _can_be_compared(*each)]:
        raise InputError(
            "Old and new must answer the same input or, without one, have the same id. "
            f"These do not: {some(unlike)}."
        )
    unpaired = [case for id_, case in olds.items() if id_ not in sides]
    return sides, unpaired + [case for id_, case in news.items() if id_ not in old_ids]


def _can_be_compared(old: Case, new: Case) -> bool:
    if old.id == new.id and (old.crashed or new.crashed):
        return True  # A row that crashed may have lost its input too.
    return copies.is_same_input(old, new) if old.input or old.context else old.id == new.id


def _as_case(old: Case, new: Case) -> Case:
    """Old as A and new as B. If either crashed, the judge is not asked."""
    texts = as_texts(old.turns, new.turns) if old.turns else {"output_b": new.output}
    error = old.error if old.crashed else new.error
    return old.model_copy(update={**texts, "tags": old.tags or new.tags, "error": error})


class _Pair(NamedTuple):
    """`points` is 1 if the new output won, -1 if it lost, and None if a `gap` leaves that open."""

    case: Case | Verdict
    points: int | None
    gap: str | None = None


def _judged(verdict: Verdict, old: Case, new: Case, criterion: Criterion, is_unlike: bool) -> _Pair:
    """An empty output loses to any other, whatever the judge says. Two crashes show nothing."""
    if old.crashed and new.crashed:
        return _Pair(verdict, None, "unscored")
    if is_empty(new, criterion):
        return _Pair(verdict, 0 if is_empty(old, criterion) else -1, "empty")
    if is_empty(old, criterion):
        return _Pair(verdict, 1)
    if verdict.score is None:
        return _Pair(verdict, None, "unscored")
    return _Pair(verdict, None, "untested") if is_unlike else _Pair(verdict, _POINTS[verdict.score])


def _tally(pairs: Sequence[_Pair], confidence: float) -> WinsAndLosses:
    counts, gaps = Counter(pair.points for pair in pairs), Counter(pair.gap for pair in pairs)
    groups = copies.clusters([pair.case for pair in pairs])
    scores = [pair.points or 0 for pair in pairs]
    value, low, high = mean_shift(scores, groups=groups, confidence=confidence) or _UNKNOWN
    doubt = counts[None] / len(pairs)
    return WinsAndLosses(
        n=len(pairs),
        wins=counts[1],
        ties=counts[0],
        losses=counts[-1],
        net=Estimate(value, low - doubt, high + doubt).clip(-1, 1),
        by_tag={},
        empty=gaps["empty"],
        missing=gaps["missing"],
        unscored=gaps["unscored"],
        untested=gaps["untested"],
    )


def _answer(
    pairs: Sequence[_Pair],
    max_drop: float,
    certified: CriterionCertificate,
    unlike: Mapping[str, str],
    run: Run,
) -> WinsAndLosses:
    """The pairs' tally with its status. `unlike` says how the untested ones differ."""
    tagged = defaultdict(list)
    for pair in pairs:
        for tag in pair.case.tags:
            tagged[tag].append(pair)
    # Many tags throw up chance findings, so their intervals are widened for their number.
    by_tag = {tag: _tally(each, 1 - 0.05 / len(tagged)) for tag, each in tagged.items()}
    found = _tally(pairs, 0.95).model_copy(update={"by_tag": by_tag, "max_drop": max_drop})
    if found.fallen(max_drop):
        return found.model_copy(update={"status": "red"})
    # Half a pair allows for the steps in which a small number of pairs moves.
    lowest = _lowest_for_people(found.net, certified) - 0.5 / found.n
    if lowest >= -max_drop:
        return found.model_copy(update={"status": "green"})

    is_open = [pair for pair in pairs if pair.points is None]
    swing = 2 * len(is_open) / found.n
    if swing and (lowest + swing >= -max_drop or found.net.high - swing < -max_drop):
        reason = _commonest_gap(is_open, unlike)
    else:
        variance = found.n * ((found.net.value - lowest) / 2) ** 2
        needed = next_steps.cases_to_decide(variance, abs(found.net.value + max_drop))
        reason = next_steps.more_outputs(found.n, needed, run.sampled_from)
    return found.model_copy(update={"status": "undecided", "reason": reason})


def _commonest_gap(is_open: Sequence[_Pair], unlike: Mapping[str, str]) -> Reason:
    gap = mode(pair.gap for pair in is_open)
    cases = [pair.case for pair in is_open if pair.gap == gap]
    if not isinstance(cases[0], Verdict):
        return next_steps.missing_outputs(outputs=len(cases))
    if gap == "unscored":
        return next_steps.unscored_outputs(outputs=len(cases), cause=cases[0].cause)
    return next_steps.unlike_cases(cases=len(cases), respect=mode(unlike.values()))


def _lowest_for_people(net: Estimate, certified: CriterionCertificate) -> float:
    """A judge that errs shrinks a fall. This undoes that, by the share of a win that it sees."""
    by_level = np.array([_POINTS[level] for level in certified.levels])
    # A pair without a verdict is allowed for in `net` already.
    counts = np.array(certified.confusion)[:, : len(by_level)][by_level != 0]
    seen = np.repeat(np.outer(by_level[by_level != 0], by_level).ravel(), counts.ravel())
    share, least, _ = mean_shift(seen) or _UNKNOWN
    if least <= 0:
        return net.low if net.low >= 0 else -1
    doubt = min(net.value, 0) * (1 / share - 1 / least)
    return net.value / share - math.hypot((net.value - net.low) / share, doubt)
