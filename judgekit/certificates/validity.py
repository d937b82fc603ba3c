"""Whether a judge may gate now, why, and what to do next. This makes no call and needs no key."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from shlex import quote
from typing import Any, Literal, NamedTuple, get_args

from judgekit.advice import Advised, either, is_in_terminal, option, step
from judgekit.certificates import changes
from judgekit.certificates.alarms import suspensions
from judgekit.certificates.before_ledger import BeforeLedger
from judgekit.certificates.certificate import Certificate, CriterionCertificate, unknown_weights
from judgekit.certificates.proven_biases import ProvenBiases, clearing_step
from judgekit.display import Block, Bullets, Displayed, Text, count, some
from judgekit.errors import CertificateError
from judgekit.golden.consensus import Consensus
from judgekit.golden.golden_set import GoldenSet
from judgekit.judging.judge import Judge
from judgekit.judging.runs import JudgeCard, TaskCard

# In the order in which they are best dealt with.
ObstacleKind = Literal[
    "contested", "suspended", "bias", "expired", "uncertified", "grade", "model_labels"
]
_ONLY_STOP_THE_GATE = ("bias", "grade", "model_labels")


class Obstacle(NamedTuple):
    """Something that stops the gate: on one criterion or, without one, on all."""

    cause: ObstacleKind
    criterion: str | None
    problem: str
    # Whether it was found in a judge that this one is made from, and not in this one.
    is_inherited: bool = False

    def __str__(self) -> str:
        return f"{self.criterion}: {self.problem}" if self.criterion else self.problem


@dataclass(frozen=True, repr=False)
class Validity(Displayed):
    """What `check_certificate` found. `problems` stop the gate, and `warnings` do not."""

    golden: GoldenSet
    judge: str
    certificate: Certificate | None
    problems: list[str]
    warnings: list[str]
    # The `problems` as facts, and the judge that they are about.
    _obstacles: list[Obstacle] = field(default_factory=list)
    _card: JudgeCard | None = None

    @property
    def valid(self) -> bool:
        return not self.problems

    def causes(self, criterion: str | None = None) -> list[ObstacleKind]:
        """The kinds of problem, such as "expired", with the one to mend first in front.

        Args:
            criterion: Only the problems that stop this one. By default, all.
        """
        found = {
            o.cause for o in self._obstacles if not criterion or o.criterion in (None, criterion)
        }
        return [cause for cause in get_args(ObstacleKind) if cause in found]

    def next_step(self, criterion: str | None = None) -> str:
        """What to do now, in a sentence or two.

        Args:
            criterion: Only about this one. By default, about all.
        """
        calibrate = step("certify")
        score_afresh = (
            "Score the set's cases again in the judge's own tool, bring the scores in with "
            f"{step('import_cases')}, and run {calibrate}."
        )
        match self.causes(criterion):
            case [] if self._card:
                return self._use_it(self._card, criterion)
            case ["contested", *_]:
                return f"Settle the differences with {step('settle')}, then run {calibrate}."
            case ["suspended", *_] if self._is_outside:
                return f"Run {calibrate}, which adds the checked cases. {score_afresh}"
            case ["expired", *_] if self._is_outside:
                return score_afresh
            case ["bias", *_] if self._has_only_inherited_bias(criterion):
                return clearing_step(can_be_called=not self._is_outside)
            case ["bias", *_]:
                return (
                    "Change the judge, or waive the bias with waive_bias in golden.toml. Then run "
                    f"{step('certify', probes=True)}."
                )
            case ["grade", *_]:
                return f"Run {calibrate}, and take the next step that it names."
            case ["model_labels", *_]:
                return (
                    f"Have people label the cases with {step('label')}, and calibrate again. To "
                    f"accept a model's labels, use {self._gate_step(allow_model_labels=True)}."
                )
        return f"Run {calibrate}, read its figures, and commit the new certificate."

    @property
    def _is_outside(self) -> bool:
        return self._card is not None and not self._card.kind.can_be_called

    def _has_only_inherited_bias(self, criterion: str | None) -> bool:
        biases = (o for o in self._obstacles if o.cause == "bias")
        return all(o.is_inherited for o in biases if criterion in (None, o.criterion))

    def _use_it(self, card: JudgeCard, criterion: str | None) -> str:
        compares = self.golden.rubric.mode.compares
        if compares and self._is_outside:
            return (
                "Commit the certificate. judgekit cannot call this judge on new pairs, so "
                f"compare outputs in its own tool, after {step('check_certificate')}."
            )
        gate = self._gate_step()
        if criterion and (self.problems or self.golden.rubric.criteria.keys() - card.criteria):
            gate = self._gate_step(criteria=either(terminal=quote(criterion), python=criterion))
        weekly = "" if compares else " Spot-check every week."
        return f"Commit the certificate, and add {gate} to CI.{weekly}"

    def _gate_step(self, **arguments: object) -> str:
        if self.golden.rubric.mode.compares:
            return step("regress", **arguments)
        # In Python, an outside judge's verdicts take the place of the outputs.
        if self._is_outside and is_in_terminal():
            return step("gate", verdicts="FILE", **arguments)
        return step("gate", **arguments)

    def require(self) -> Certificate:
        """The certificate if it is valid. Otherwise it raises CertificateError."""
        if self.certificate is None or self.problems:
            lines = [f"{self.judge} may not gate on {self.golden.name}:"]
            lines += [f"  - {problem}" for problem in self.problems]
            raise CertificateError("\n".join([*lines, self.next_step()]))
        return self.certificate

    def to_dict(self) -> dict[str, Any]:
        return {"valid": self.valid, "problems": self.problems, "warnings": self.warnings}

    def blocks(self) -> Iterator[Block]:
        if self.certificate and self.valid:
            left = self.certificate.days_left(self.golden.bars)
            yield Text(f"{self.judge}'s certificate holds, for {count(left, 'more day')}.", "good")
        else:
            yield Text(f"{self.judge} may not gate on {self.golden.name}.", "bad")
            yield Bullets(self.problems)
            yield Text(self.next_step())
        yield from (Text(warning, "warning") for warning in self.warnings)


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
    obstacles = list(_fingerprint_obstacles(golden, judge, certificate))
    if certificate is None:
        missing = f"It has no certificate: certificates/{judge.name}.json is missing."
        obstacles.insert(0, Obstacle("uncertified", None, missing))
    else:
        consensus, found = golden.consensus(), list(_set_obstacles(golden, certificate))
        for name, card in judge.criteria.items():
            if (certified := certificate.criteria.get(name)) is None:
                missing = "the certificate does not cover this criterion."
                found.append(Obstacle("uncertified", name, missing))
                continue
            found += _changes(golden, name, certified, card, consensus[name])
            found += _shortfalls(name, certified, allow_model_labels, len(judge.criteria) > 1)
            warnings += _warnings(name, certified, card, consensus[name])
        if (added := len(golden.cases) - certificate.set_size) > 0:
            warnings.append(f"The set has {count(added, 'new case')} since the certificate.")
        if advice := unknown_weights(golden, certificate):
            warnings.append(
                Advised("The draw recorded no weights, so the grade may flatter.", advice)
            )
        obstacles = found + obstacles
    problems = list(map(str, obstacles))
    return Validity(golden, judge.name, certificate, problems, warnings, obstacles, judge)


def require_calibrated(golden: GoldenSet, judge: JudgeCard) -> tuple[Certificate, list[str]]:
    """A certificate of any grade that still describes this judge, and its warnings."""
    validity = check_card(golden, judge)
    stale = [each for each in validity._obstacles if each.cause not in _ONLY_STOP_THE_GATE]
    if validity.certificate is None or stale:
        lines = [f"{judge.name} has no calibration that holds on {golden.name}:"]
        lines += [f"  - {obstacle}" for obstacle in stale]
        raise CertificateError("\n".join([*lines, replace(validity, _obstacles=stale).next_step()]))
    warnings = [str(each) for each in validity._obstacles if each.cause != "grade"]
    warnings += [
        f"{name}: the grade is unusable, so do not rely on the judge's own rates."
        for name in judge.criteria
        if validity.certificate.criteria[name].grade == "unusable"
    ]
    return validity.certificate, [*warnings, *validity.warnings]


def _fingerprint_obstacles(
    golden: GoldenSet, judge: JudgeCard, certificate: Certificate | None
) -> Iterator[Obstacle]:
    """What holds against this judge under any name, and with or without a certificate."""
    for name, problem in suspensions(golden, judge, certificate).items():
        yield Obstacle("suspended", name, problem)
    before = BeforeLedger(golden)
    for name, card in judge.criteria.items():
        proven = ProvenBiases(golden, name, card, before)
        for bias in proven.biases():
            if bias.blocks_gate(golden.bars, name):
                is_inherited = proven.is_inherited(bias.name)
                where = " in a judge that this one is made from" if is_inherited else ""
                problem = f"a probe found {bias.name} bias{where}. {bias.main.sentence}"
                yield Obstacle("bias", name, problem, is_inherited)


def _set_obstacles(golden: GoldenSet, certificate: Certificate) -> Iterator[Obstacle]:
    if (left := certificate.days_left(golden.bars)) < 0:
        problem = (
            f"The certificate has expired: it dates from {certificate.date}, "
            f"{certificate.age_days} days ago, and its limit is {certificate.age_days + left}."
        )
        yield Obstacle("expired", None, problem)
    for problem in changes.to_bars(certificate, golden.bars):
        yield Obstacle("uncertified", None, problem)


def _changes(
    golden: GoldenSet,
    name: str,
    certified: CriterionCertificate,
    card: TaskCard,
    consensus: Mapping[str, Consensus],
) -> Iterator[Obstacle]:
    found = list(changes.to_judge(certified, card))
    if list(golden.rubric[name].passing) != certified.passing:
        found.append("the pass line has changed.")
    if certified.parts["criterion"] == card.parts["criterion"]:
        found += changes.to_evidence(golden, name, certified, consensus)
        if cases := changes.contested(certified, consensus):
            problem = (
                f"new raters contradict the labels of {count(len(cases), 'case')}: {some(cases)}."
            )
            yield Obstacle("contested", name, problem)
    yield from (Obstacle("uncertified", name, problem) for problem in found)


def _shortfalls(
    name: str, certified: CriterionCertificate, allow_model_labels: bool, has_others: bool
) -> Iterator[Obstacle]:
    if certified.grade != "gate":
        hint = f" Gate on the others alone with {option('criteria')}." if has_others else ""
        first, *others = certified.reasons or [""]
        more = f" The certificate gives {count(len(others), 'more reason')}." * bool(others)
        problem = f"the grade is {certified.grade}. {first}{more}{hint}"
        yield Obstacle("grade", name, problem)
    if certified.model_labelled and not allow_model_labels:
        problem = f"it rests on {count(certified.model_labelled, 'model-labelled case')}."
        yield Obstacle("model_labels", name, problem)


def _warnings(
    name: str, certified: CriterionCertificate, card: TaskCard, consensus: Mapping[str, Consensus]
) -> Iterator[str]:
    if changed := certified.changed_after_verdict:
        yield f"{name}: {count(changed, 'label')} changed after a verdict was seen."
    if changes.has_new_labels(certified, consensus):
        yield Advised(f"{name}: there are new labels.", "Calibrate again to use them.")
    if certified.fingerprint in card.former_fingerprints:
        yield Advised(
            f"{name}: the certificate is from an earlier judgekit, and would not notice an edit "
            "to the judge's helper code, if it has any.",
            "Calibrate again to cover that.",
        )
