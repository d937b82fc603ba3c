"""Whether a certificate still holds. This makes no call and needs no key."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from judgekit.display import Block, Bullets, Displayed, Text, count, some
from judgekit.errors import CertificateError
from judgekit.golden.golden_set import GoldenSet
from judgekit.golden.labels import Key, Label
from judgekit.golden.settling import Consensus
from judgekit.judging.judge import Judge
from judgekit.judging.runs import TaskCard
from judgekit.trust.alarms import alarms
from judgekit.trust.certificate import Certificate, CriterionCertificate, case_hash

# These are hashes, so their values would tell a reader nothing.
_HASHED_PARTS = {
    "criterion": "the criterion's wording or level order",
    "prompt": "the prompt",
    "extra": "the [extra] table",
    "code": "the judge's code",
    "second judge": "the cascade's second judge",
}


@dataclass(frozen=True, repr=False)
class Validity(Displayed):
    golden: GoldenSet
    judge: str
    certificate: Certificate | None
    problems: list[str]
    warnings: list[str]

    @property
    def valid(self) -> bool:
        return not self.problems

    def require(self) -> Certificate:
        if self.certificate is None or self.problems:
            lines = [f"{self.judge} may not gate on {self.golden.name}:"]
            lines += [f"  - {problem}" for problem in self.problems]
            raise CertificateError("\n".join([*lines, self._remedy]))
        return self.certificate

    def to_dict(self) -> dict[str, Any]:
        return {"valid": self.valid, "problems": self.problems, "warnings": self.warnings}

    def blocks(self) -> Iterator[Block]:
        if self.certificate and self.valid:
            left = self.golden.bars.max_age_days - self.certificate.age_days
            yield Text(f"{self.judge}'s certificate holds, for {count(left, 'more day')}.", "good")
        else:
            yield Text(f"{self.judge} may not gate on {self.golden.name}.", "bad")
            yield Bullets(self.problems)
            yield Text(self._remedy)
        yield from (Text(warning, "warning") for warning in self.warnings)

    @property
    def _remedy(self) -> str:
        return "Run `judgekit calibrate`, read its report, and commit the new certificate."


def check_certificate(
    golden: GoldenSet,
    judge: Judge,
    *,
    criteria: str | Iterable[str] | None = None,
    allow_model_labels: bool = False,
) -> Validity:
    """Everything that has changed since the judge was certified."""
    cards = judge.card(golden.rubric.only(criteria)).criteria
    certificate = Certificate.find(golden, judge.name)
    if certificate is None:
        missing = f"It has no certificate: certificates/{judge.name}.json is missing."
        return Validity(golden, judge.name, None, [missing], [])

    problems, warnings = list(_set_problems(golden, certificate)), []
    consensus, watches = golden.consensus(), alarms(golden, certificate).criteria
    labels = {rater: golden.labels(rater) for rater in golden.raters()}
    for name, card in cards.items():
        certified = certificate.criteria.get(name)
        if certified is None:
            problems.append(f"{name}: the certificate does not cover this criterion.")
            continue
        found = [*_judge_changes(certified, card)]
        if list(golden.rubric[name].passing) != certified.passing:
            found.append("the pass line has changed.")
        if certified.parts["criterion"] == card.parts["criterion"]:
            found += _evidence_changes(golden, name, certified, consensus[name], labels)
        if certified.grade != "gate":
            hint = " --criterion gates on the others alone." if len(cards) > 1 else ""
            found.append(f"the grade is {certified.grade}. {some(certified.reasons, 1)}{hint}")
        if certified.model_labelled and not allow_model_labels:
            found.append(
                f"it rests on {count(certified.model_labelled, 'model-labelled case')}. Have "
                "people label them, or accept that with --allow-model-labels."
            )
        problems += [f"{name}: {problem}" for problem in found]
        if name in watches and (alarm := watches[name].alarm):
            problems.append(alarm)
        if _has_new_labels(certified, consensus[name]):
            warnings.append(f"{name}: there are new labels. Calibrate again to use them.")
    if (added := len(golden.cases) - certificate.set_size) > 0:
        warnings.append(f"The set has {count(added, 'new case')} since the certificate.")
    return Validity(golden, judge.name, certificate, problems, warnings)


def _set_problems(golden: GoldenSet, certificate: Certificate) -> Iterator[str]:
    if certificate.age_days > golden.bars.max_age_days:
        yield (
            f"The certificate has expired: it dates from {certificate.date}, "
            f"{certificate.age_days} days ago, and the limit is {golden.bars.max_age_days}."
        )
    for bar, value in golden.bars.model_dump(mode="json", exclude={"max_age_days"}).items():
        if certificate.bars.get(bar, value) != value:
            yield f"The bar {bar} has changed from {certificate.bars[bar]} to {value}."


def _judge_changes(certified: CriterionCertificate, card: TaskCard) -> Iterator[str]:
    before, after = certified.parts, card.parts
    changed = [part for part in before | after if before.get(part) != after.get(part)]
    if "criterion" in changed and "prompt" in changed:
        changed.remove("prompt")  # The prompt quotes the criterion.
    for part in changed:
        if part in _HASHED_PARTS:
            yield f"{_HASHED_PARTS[part]} has changed."
        else:
            old, new = before.get(part, "unset"), after.get(part, "unset")
            yield f"{part} has changed from {old} to {new}."
    if not changed and certified.fingerprint != card.fingerprint:
        yield "the judge's fingerprint has changed."


def _evidence_changes(
    golden: GoldenSet,
    name: str,
    certified: CriterionCertificate,
    consensus: Mapping[str, Consensus],
    labels: Mapping[str, Mapping[Key, Label]],
) -> Iterator[str]:
    def relabelled(case: str) -> bool:
        for rater, levels in certified.raters.items():
            label = labels.get(rater, {}).get((case, name))
            if case in levels and (label is None or label.level != levels[case]):
                return True
        standing = consensus.get(case)
        if standing is None or standing.level is not None:
            return standing is None or standing.level != certified.labels[case]
        # A new rater's dissent only warns, but a decision that has gone was a label.
        earlier = {levels[case] for levels in certified.raters.values() if case in levels}
        return earlier != {certified.labels[case]}

    changes: dict[str, list[str]] = {"removed": [], "edited": [], "labelled differently": []}
    for case, hashed in certified.cases.items():
        if case not in golden.by_id:
            changes["removed"].append(case)
        elif case_hash(golden.by_id[case]) != hashed:
            changes["edited"].append(case)
        elif relabelled(case):
            changes["labelled differently"].append(case)
    for change, cases in changes.items():
        if cases:
            yield f"{count(len(cases), 'case')} {change} since: {some(cases)}."


def _has_new_labels(certified: CriterionCertificate, consensus: Mapping[str, Consensus]) -> bool:
    return len(consensus) > certified.labelled or any(
        case not in certified.raters.get(rater, ())
        for case in certified.cases.keys() & consensus.keys()
        for rater in consensus[case].votes
    )
