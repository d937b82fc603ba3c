"""Whether a judge may gate now, why, and what to do next. It makes no call and writes nothing."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from judgekit.advice import is_in_terminal, step
from judgekit.certificates import reasons as why
from judgekit.certificates.certificate import Certificate, CriterionCertificate, case_hash
from judgekit.certificates.checks import suspensions
from judgekit.certificates.tries import Tries, is_waived
from judgekit.display import Block, Bullets, Displayed, Text, count
from judgekit.errors import CertificateError
from judgekit.golden.golden_set import GoldenSet
from judgekit.golden.labels import Consensus
from judgekit.golden.settings import Bars
from judgekit.judging.combining import JUROR
from judgekit.judging.judge import Judge
from judgekit.judging.runs import JudgeCard, TaskCard
from judgekit.measuring.raters import UNCLEAR_SHARE
from judgekit.reasons import Reason

# A reason with the criterion that it stops, or with None if it stops all.
Stop = tuple[str | None, Reason]

# Calibrating again does not mend the first two, so they come before what it does mend.
_MENDED_FIRST = ("contested", "suspended")
# With these the certificate still describes the judge, so that its rates can be followed.
_ONLY_STOP_THE_GATE = ("proven_bias", "graded_by_older_bars", "low_grade", "model_labels")
# A new rater who has only begun is judged as if on this many cases.
_FEWEST_CHECKED = 20
# These parts of a judge are hashes, so their values would tell a reader nothing.
_HASHED_PARTS = {
    "criterion": "The criterion's wording or level order",
    "prompt": "The prompt",
    "extra": "The [extra] table",
    "code": "The judge's code",
    "second judge": "The cascade's second judge",
    "fit": "The fit",
}


@dataclass(frozen=True, repr=False)
class Validity(Displayed):
    """What `check_certificate` found. `problems` stop the gate, and `warnings` do not."""

    golden: GoldenSet
    card: JudgeCard
    certificate: Certificate | None
    stops: list[Stop]
    warnings: list[str]

    @property
    def judge(self) -> str:
        return self.card.name

    @property
    def valid(self) -> bool:
        return not self.stops

    @property
    def reasons(self) -> list[Reason]:
        """What stops the gate, with the one to mend first in front."""
        return [reason for _, reason in self.stops]

    @property
    def problems(self) -> list[str]:
        return [f"{name}: {each.problem}" if name else each.problem for name, each in self.stops]

    def codes(self, criterion: str | None = None) -> list[str]:
        """The codes of the `reasons`, such as "expired".

        Args:
            criterion: Only those that stop this one. By default, all.
        """
        return list(dict.fromkeys(reason.code for reason in self._on(criterion)))

    def next_step(self, criterion: str | None = None) -> str:
        """What to do now, in a sentence or two.

        Args:
            criterion: Only about this one. By default, about all.
        """
        if reasons := self._on(criterion):
            return reasons[0].remedy
        compares, is_outside = self.golden.rubric.mode.compares, not self.card.can_be_probed
        if compares and is_outside:
            return (
                "Commit the certificate. judgekit cannot call this judge on new pairs, so "
                f"compare outputs in its own tool, after {step('check_certificate')}."
            )
        arguments: dict[str, object] = {}
        if is_outside and is_in_terminal():  # In Python, its verdicts take the outputs' place.
            arguments["verdicts"] = "FILE"
        if criterion and (self.stops or self.golden.rubric.criteria.keys() - self.card.criteria):
            arguments["criteria"] = criterion
        gate = step("regress" if compares else "gate", **arguments)
        weekly = "" if compares else " Spot-check every week."
        return f"Commit the set's folder, and add {gate} to CI.{weekly}"

    def require(self) -> Certificate:
        """The certificate if it is valid. Otherwise it raises CertificateError."""
        return self._require("may not gate")

    def to_dict(self) -> dict[str, Any]:
        return {
            "valid": self.valid,
            "problems": self.problems,
            "warnings": self.warnings,
            "reason": self.reasons[0].to_dict() if self.stops else None,
            "next_step": self.next_step(),
        }

    def blocks(self) -> Iterator[Block]:
        judge = f"{self.judge} ({self.card.model})"
        if self.certificate and self.valid:
            left = self.certificate.days_left(self.golden.bars)
            yield Text(f"The certificate of {judge} holds, for {count(left, 'more day')}.", "good")
        else:
            yield Text(f"{judge} may not gate on {self.golden.name}.", "bad")
            yield Bullets(self.problems)
            yield Text(f"Next: {self.next_step()}")
        yield from (Text(warning, "warning") for warning in self.warnings)

    def _on(self, criterion: str | None) -> list[Reason]:
        return [each for name, each in self.stops if not criterion or name in (None, criterion)]

    def _require(self, refusal: str) -> Certificate:
        if self.certificate and self.valid:
            return self.certificate
        lines = [f"{self.judge} {refusal} on {self.golden.name}:"]
        lines += [f"  - {problem}" for problem in self.problems]
        raise CertificateError("\n".join([*lines, self.next_step()]), reason=self.reasons[0])


def check_certificate(
    golden: GoldenSet,
    judge: Judge,
    *,
    criteria: str | Iterable[str] | None = None,
    allow_model_labels: bool = False,
) -> Validity:
    """Whether a judge may gate releases now, by its certificate. It makes no call.

    Args:
        golden: The set that the judge was calibrated on.
        judge: The judge as it would be called today.
        criteria: Ask about these criteria alone. By default, all of the set's.
        allow_model_labels: Accept a certificate that rests on a model's labels.
    """
    card = judge.card(golden.rubric.only(criteria))
    return check_card(golden, card, allow_model_labels=allow_model_labels)


def check_card(
    golden: GoldenSet, judge: JudgeCard, *, allow_model_labels: bool = False
) -> Validity:
    """The one answer that the gate, reports, notebooks and comparisons all show."""
    certificate, warnings = Certificate.find(golden, judge.name), list[str]()
    stops = list(_against_the_judge(golden, judge, certificate))
    if certificate is None:
        stops.append((None, why.uncertified(judge=judge.name)))
    else:
        consensus = golden.consensus()
        stops += ((None, each) for each in _against_the_certificate(golden, judge, certificate))
        for name, card in judge.criteria.items():
            if (certified := certificate.criteria.get(name)) is None:
                stops.append((name, why.criterion_not_certified()))
                continue
            found = [*_changes(golden, name, certified, card, consensus[name])]
            found += _shortfalls(certified, consensus[name], allow_model_labels)
            stops += ((name, each) for each in found)
            warnings += _warnings(name, certified, judge, consensus[name])
        if (added := len(golden.cases) - certificate.set_size) > 0:
            warnings.append(f"The set has {count(added, 'new case')} since the certificate.")
    stops.sort(key=lambda stop: _urgency(stop[1].code))
    return Validity(golden, judge, certificate, stops, warnings)


def require_calibrated(golden: GoldenSet, judge: JudgeCard) -> tuple[Certificate, list[str]]:
    """A certificate of any grade that still describes this judge, and its warnings."""
    validity = check_card(golden, judge)
    stale = [stop for stop in validity.stops if stop[1].code not in _ONLY_STOP_THE_GATE]
    certificate = replace(validity, stops=stale)._require("has no calibration that holds")
    others = [stop for stop in validity.stops if stop[1].code not in ("low_grade", "model_labels")]
    unusable = [
        f"{name}: the grade is unusable, so do not rely on the judge's own rates."
        for name in judge.criteria
        if certificate.criteria[name].grade == "unusable"
    ]
    return certificate, [*replace(validity, stops=others).problems, *unusable, *validity.warnings]


def _urgency(code: str) -> int:
    order = (*_MENDED_FIRST, "proven_bias", None, *_ONLY_STOP_THE_GATE)
    return order.index(code if code in order else None)


def _against_the_judge(
    golden: GoldenSet, judge: JudgeCard, certificate: Certificate | None
) -> Iterator[Stop]:
    """What follows a fingerprint: under any name, and with or without a certificate."""
    for name, problem in suspensions(golden, judge, certificate).items():
        yield name, why.suspended(problem=problem, outside=not judge.can_be_probed)
    bars, models = golden.bars, certificate.reported_models if certificate else {}
    for name, card in judge.criteria.items():
        findings = Tries(golden, name).findings(judge, models)
        for found in {each.bias: each for each in findings if each.is_proven(bars)}.values():
            if not is_waived(bars, found.bias, name):
                yield name, why.proven_bias(**found._asdict(), fitted="fit" in card.parts)


def _against_the_certificate(
    golden: GoldenSet, judge: JudgeCard, certificate: Certificate
) -> Iterator[Reason]:
    if (left := certificate.days_left(golden.bars)) < 0:
        date, days = str(certificate.date), certificate.age_days
        yield why.expired(date=date, days=days, limit=days + left, outside=not judge.can_be_probed)
    # A bar that is newer than the certificate had its default value then.
    certified = Bars().model_dump(mode="json") | certificate.bars
    for bar, value in golden.bars.model_dump(mode="json", exclude={"max_age_days"}).items():
        if certified[bar] != value:
            yield why.bar_changed(bar=bar, old=certified[bar], new=value)


def _changes(
    golden: GoldenSet,
    name: str,
    certified: CriterionCertificate,
    card: TaskCard,
    consensus: Mapping[str, Consensus],
) -> Iterator[Reason]:
    if card.fingerprint != certified.fingerprint:
        yield from _changed_parts(certified.parts, card.parts)
    if list(golden.rubric[name].passing) != certified.passing:
        yield why.pass_line_changed()
    if certified.parts["criterion"] == card.parts["criterion"]:
        yield from _changed_cases(golden, certified, consensus)
        if cases := _contested(certified, consensus):
            yield why.contested(cases=cases)


def _changed_parts(before: Mapping[str, str], after: Mapping[str, str]) -> Iterator[Reason]:
    changed = [part for part in {**before, **after} if before.get(part) != after.get(part)]
    if "criterion" in changed and "prompt" in changed:
        changed.remove("prompt")  # The prompt quotes the criterion.
    for part in changed:
        if part in _HASHED_PARTS:
            yield why.judge_changed(part=_HASHED_PARTS[part])
        elif part.startswith(JUROR):
            yield why.judge_changed(part=f"The jury's {part.removeprefix(JUROR)}")
        else:
            yield why.judge_changed(part=part, old=before.get(part), new=after.get(part))
    if not changed:
        yield why.judge_changed(part="The judge's fingerprint")


def _changed_cases(
    golden: GoldenSet, certified: CriterionCertificate, consensus: Mapping[str, Consensus]
) -> Iterator[Reason]:
    def is_relabelled(case: str) -> bool:
        if (standing := consensus.get(case)) is None:
            return True
        earlier = certified.votes_on(case)
        # A model's label gives way to a person's, which is no change unless the level is.
        if not (earlier.items() <= standing.levels.items() or certified.model_labelled):
            return True
        if standing.level is not None:
            return standing.level != certified.settled_level(case)
        # A new rater's dissent is for `_contested`, but a decision that has gone was a label.
        return set(earlier.values()) != {certified.settled_level(case)}

    changes: dict[str, list[str]] = {"removed": [], "edited": [], "labelled differently": []}
    for case, hashed in certified.cases.items():
        if case not in golden.by_id:
            changes["removed"].append(case)
        elif case_hash(golden.by_id[case]) != hashed:
            changes["edited"].append(case)
        elif is_relabelled(case):
            changes["labelled differently"].append(case)
    yield from (why.cases_changed(change=how, cases=ids) for how, ids in changes.items() if ids)


def _contested(certified: CriterionCertificate, consensus: Mapping[str, Consensus]) -> list[str]:
    """Labels that new raters outvote or, once that makes the criterion unclear, dispute at all."""
    checked, disputed, outvoted = 0, [], []
    for case in certified.cases:
        standing, label = consensus.get(case), certified.settled_level(case)
        if standing is None or not (newcomers := standing.votes.keys() - certified.votes_on(case)):
            continue
        checked += 1
        against = {rater for rater, level in standing.levels.items() if level != label}
        if against & newcomers:
            disputed.append(case)
            if standing.level is None and len(against) > len(standing.votes) / 2:
                outvoted.append(case)
    return disputed if len(disputed) >= UNCLEAR_SHARE * max(checked, _FEWEST_CHECKED) else outvoted


def _shortfalls(
    certified: CriterionCertificate, consensus: Mapping[str, Consensus], allow_model_labels: bool
) -> Iterator[Reason]:
    if certified.outdated:
        is_labels = certified.outdated == "labels"
        yield why.figures_not_blind() if is_labels else why.graded_by_older_bars()
    if certified.grade != "gate":
        # This reaches CI's public pages, and a blind spot's name is typed freely.
        reasons = zip(certified.reason_codes, certified.reasons, strict=False)
        problem = next((words for code, words in reasons if code != "blind_spot"), "")
        remedy = certified.remedy
        shown = remedy.to_dict() if remedy and remedy.code != "blind_spot" else None
        if _has_new_labels(certified, consensus):  # The step may have been taken since.
            problem, shown = "There are new labels or decisions since.", None
        yield why.low_grade(grade=certified.grade, problem=problem, remedy=shown)
    if certified.model_labelled and not allow_model_labels:
        yield why.model_labels(cases=certified.model_labelled)


def _has_new_labels(certified: CriterionCertificate, consensus: Mapping[str, Consensus]) -> bool:
    """Whether a case has gained a rater, or a dispute was settled, since the certificate."""
    disputes = sum(standing.level is None for standing in consensus.values())
    return (
        len(consensus) > certified.labelled
        or disputes < certified.unsettled
        or any(
            case not in certified.raters.get(rater, ())
            for case in certified.cases.keys() & consensus.keys()
            for rater in consensus[case].votes
        )
    )


def _warnings(
    name: str, certified: CriterionCertificate, judge: JudgeCard, consensus: Mapping[str, Consensus]
) -> Iterator[str]:
    if changed := certified.changed_after_verdict:
        yield f"{name}: {count(changed, 'label')} changed after a verdict was seen."
    if _has_new_labels(certified, consensus):
        yield f"{name}: there are new labels. Calibrate again to use them."
    if certified.grade == "gate" and judge.can_be_probed and not certified.probed:
        yield (
            f"{name}: the judge was never probed, so only outputs like the labelled ones count. "
            "Calibrate again to probe it."
        )
