"""The release check for pairs: old outputs against new ones, judged in both orders.

Wins minus losses take the place of the change in pass rate, and the same rules hold. Green claims
that people would find no fall of over `max_drop`, so the whole interval must show that.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from judgekit import workspace
from judgekit.cases import Case, check_cases, listed
from judgekit.certificates.certificate import CriterionCertificate
from judgekit.certificates.validity import check_certificate
from judgekit.conversations.judged import as_texts, is_empty
from judgekit.copies import clusters, opening, question
from judgekit.display import Block, Displayed, Heading, Table, Text, count, some
from judgekit.errors import InputError
from judgekit.golden.golden_set import GoldenSet
from judgekit.judging.judge import Judge
from judgekit.judging.runner import check_options
from judgekit.judging.runs import Run, Verdict
from judgekit.measuring.agreement import figure
from judgekit.modes import Mode
from judgekit.pipeline import next_steps
from judgekit.pipeline.coverage import covered_run, untested
from judgekit.pipeline.release_check import check_max_drop
from judgekit.pipeline.results import (
    EXIT_CODES,
    MAX_TAGS_SHOWN,
    TONES,
    Finding,
    Status,
    finding,
    points,
    worst,
)
from judgekit.reasons import Reason
from judgekit.rubric import Criterion
from judgekit.stats.intervals import Estimate, mean_shift

if TYPE_CHECKING:
    import pandas as pd

_POINTS = {"b": 1, "tie": 0, "a": -1}
_UNKNOWN = Estimate(0, -1, 1)


class _Pair(NamedTuple):
    """`points` is 1 if the new output won, -1 if it lost, and None if that is not known."""

    verdict: Verdict
    points: int | None


@dataclass(frozen=True)
class WinsAndLosses:
    """The new outputs' record. `net` is wins minus losses, as a share of all the pairs.

    Its interval allows for any outcome of the `unscored` pairs, which have no verdict to go by.
    """

    wins: int
    ties: int
    losses: int
    unscored: int
    net: Estimate
    status: Status = "measured"
    reason: Reason | None = None

    @property
    def finding(self) -> Finding:
        return finding(self.net)

    @property
    def outcome(self) -> str:
        return self.finding.replace("unclear", "no clear difference")

    def to_dict(self) -> dict[str, Any]:
        names = ("wins", "ties", "losses", "unscored", "outcome", "finding")
        return {name: getattr(self, name) for name in names} | figure("net", self.net)


@dataclass(frozen=True, repr=False)
class Regression(Displayed):
    """What `regress` found. Its `status` is green, red or undecided."""

    run: Run
    criteria: dict[str, WinsAndLosses]
    by_tag: dict[str, dict[str, WinsAndLosses]]
    max_drop: float
    warnings: list[str]

    @property
    def status(self) -> Status:
        return worst(each.status for each in self.criteria.values())

    @property
    def exit_code(self) -> int:
        return EXIT_CODES.get(self.status, 0)

    @property
    def reason(self) -> Reason | None:
        return next((x.reason for x in self.criteria.values() if x.status == self.status), None)

    def to_dict(self) -> dict[str, Any]:
        criteria = {
            name: {
                "status": each.status,
                **next_steps.advice_keys(each.reason),
                **each.to_dict(),
                "by_tag": {tag: found.to_dict() for tag, found in self.by_tag[name].items()},
            }
            for name, each in self.criteria.items()
        }
        return {
            "status": self.status,
            **next_steps.advice_keys(self.reason),
            "max_drop": self.max_drop,
            "criteria": criteria,
            "warnings": self.warnings,
        }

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
        fall = f"a fall of over {next_steps.limit(self.max_drop)}"
        for name, each in self.criteria.items():
            tags = sorted(self.by_tag[name].items(), key=lambda item: item[1].net.high)
            fallen = [tag for tag, found in tags if found.net.high < -self.max_drop]
            where = f" on {some(fallen)} cases" * (each.net.high >= -self.max_drop)
            meaning = {
                "green": f"That rules out {fall}.",
                "red": f"There is clearly {fall}{where}.",
                "undecided": f"That cannot rule out {fall}.",
            }[each.status]
            net = f"Wins minus losses are {points(each.net)}."
            yield Text(f"{name}: {each.outcome}. {net} {meaning}", TONES[each.status])
            record = f"won {each.wins:,}, tied {each.ties:,} and lost {each.losses:,}"
            yield Text(f"The new outputs {record}, with {each.unscored:,} unscored.", "quiet")
            yield from next_steps.advice(each.reason)
            if rows := [(t, s.wins, s.ties, s.losses, points(s.net), s.outcome) for t, s in tags]:
                yield Table(("Tag", "Won", "Tied", "Lost", "Net", ""), rows[:MAX_TAGS_SHOWN])
        yield from (Text(warning, "warning") for warning in self.warnings)
        yield Text(self.run.usage.sentence, "quiet")


def regress(
    golden: GoldenSet,
    judge: Judge,
    old: Iterable[Case],
    new: Iterable[Case],
    *,
    criteria: str | Iterable[str] | None = None,
    max_drop: float = 0.1,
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
        max_drop: By how much losses may outnumber wins, as a share of the pairs. It is green when
            the fall is clearly under this, and red when it is clearly over, overall or in a tag.
        allow_model_labels: Accept a certificate that rests on a model's labels.
        **options: Those of `Judge.run`, such as `sample` and `max_calls`.
    """
    check_options(options)
    check_max_drop(max_drop)
    if not golden.rubric.mode.compares:
        raise InputError(f"regress needs a set whose mode is pairwise, and {golden.name} is not.")
    old, new = listed(old), listed(new)
    partners, rubric = _partners(old, new), golden.rubric.only(criteria)
    validity = check_certificate(
        golden, judge, criteria=rubric.criteria, allow_model_labels=allow_model_labels
    )
    certificate, cases = validity.require(), [_pair(case, partners[case.id]) for case in old]
    if all(case.output == case.output_b for case in cases):
        validity.warnings.append("Every new output equals the old one. Are these two versions?")
    run = covered_run(golden, judge, rubric, cases, certificate, options)
    run.save(workspace.reports(golden.name, judge.name) / "regress" / "verdicts.jsonl")

    overall, by_tag, olds = {}, {}, {case.id: case for case in old}
    for name, criterion in rubric.criteria.items():
        unlike = untested(golden, certificate, name, run)
        pairs, tagged = [], defaultdict(list)
        for case, verdict in run.by_criterion[name].items():
            lost, won = (_is_blank(each[case], criterion) for each in (partners, olds))
            judged = None if case in unlike else _POINTS.get(verdict.score or "")
            pairs.append(_Pair(verdict, won - lost if won or lost else judged))
            for tag in verdict.tags:
                tagged[tag].append(pairs[-1])
        # Many tags throw up chance findings, so their intervals are widened for their number.
        confidence = 1 - 0.05 / max(len(tagged), 1)
        by_tag[name] = {tag: _tally(each, confidence) for tag, each in tagged.items()}
        found = _tally(pairs, 0.95)
        # Half a pair allows for the steps in which a small number of pairs moves.
        lowest = _lowest_for_people(found.net, certificate.criteria[name]) - 0.5 / len(pairs)
        if any(each.net.high < -max_drop for each in (found, *by_tag[name].values())):
            overall[name] = replace(found, status="red")
        elif lowest >= -max_drop:
            overall[name] = replace(found, status="green")
        else:
            reason = _to_decide(found, lowest, max_drop, pairs, unlike, run)
            overall[name] = replace(found, status="undecided", reason=reason)
    return Regression(run, overall, by_tag, max_drop, validity.warnings)


def _is_blank(case: Case, criterion: Criterion) -> bool:
    """Such an output loses to any other, whatever the judge says."""
    return case.crashed or (not criterion.allow_empty and is_empty(case.texts, criterion.judges))


def _tally(pairs: Sequence[_Pair], confidence: float) -> WinsAndLosses:
    counts = Counter(pair.points for pair in pairs)
    groups = clusters([pair.verdict for pair in pairs])
    scores = [pair.points or 0 for pair in pairs]
    value, low, high = mean_shift(scores, groups=groups, confidence=confidence) or _UNKNOWN
    doubt = counts[None] / len(pairs)
    net = Estimate(value, low - doubt, high + doubt).clip(-1, 1)
    return WinsAndLosses(counts[1], counts[0], counts[-1], counts[None], net)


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


def _to_decide(
    found: WinsAndLosses,
    lowest: float,
    max_drop: float,
    pairs: Sequence[_Pair],
    unlike: dict[str, str],
    run: Run,
) -> Reason:
    doubt = found.unscored / len(pairs)
    if doubt and (lowest + 2 * doubt >= -max_drop or found.net.high - 2 * doubt < -max_drop):
        unscored = [x.verdict for x in pairs if x.points is None and x.verdict.case not in unlike]
        if len(unscored) > len(unlike):
            return next_steps.unscored_outputs(outputs=len(unscored), cause=unscored[0].cause)
        return next_steps.unlike_cases(cases=len(unlike), respect=next(iter(unlike.values())))
    variance = len(pairs) * ((found.net.value - lowest) / 2) ** 2
    needed = next_steps.cases_to_decide(variance, abs(found.net.value + max_drop))
    return next_steps.more_outputs(len(pairs), needed, run.sampled_from)


def _partners(old: list[Case], new: list[Case]) -> dict[str, Case]:
    """The new case for each old id: by id or, where the files have no ids, by input."""
    partners = check_cases(new, Mode.POINTWISE, "the new outputs")
    if check_cases(old, Mode.POINTWISE, "the old outputs").keys() != partners.keys():
        by_question = {question(case): case for case in new}
        if len(by_question) == len(new) and set(map(question, old)) == by_question.keys():
            partners = {case.id: by_question[question(case)] for case in old}
    if lonely := sorted({case.id for case in old} ^ partners.keys()):
        raise InputError(f"{count(len(lonely), 'case')} in only one of the files: {some(lonely)}.")
    if changed := [case.id for case in old if opening(case) != opening(partners[case.id])]:
        raise InputError(f"Old and new must answer the same input, unlike in: {some(changed)}.")
    return partners


def _pair(old: Case, new: Case) -> Case:
    """Old as A and new as B."""
    texts = as_texts(old.turns, new.turns) if old.turns else {"output_b": new.output}
    return old.model_copy(update={**texts, "tags": old.tags or new.tags, "error": None})
