"""A fitted judge: its own model, a jury of other judges and signals in code, weighed as one."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from judgekit.errors import InputError, choices
from judgekit.files import digest
from judgekit.judging import signals
from judgekit.judging.answering import Assignment, to_verdict, total
from judgekit.judging.definition import Definition
from judgekit.judging.kinds.base import Kind
from judgekit.judging.kinds.wrapper import Wrapper
from judgekit.judging.plans import Plan
from judgekit.judging.settings import Fit, TaskSettings
from judgekit.judging.signals import CODE_SIGNALS, OWN, READINGS
from judgekit.judging.stages import Stage
from judgekit.judging.tasks import fingerprint_of
from judgekit.judging.verdicts import Answer, Verdict
from judgekit.rubric import Criterion

# How the name of a juror's part in the fingerprint starts.
JUROR = "juror "


class Fitted(Wrapper):
    """Any judge with a `fit`. On a criterion without one, it is that judge as it was."""

    name = "fitted"

    def __init__(self, inner: Kind, jury: Mapping[str, Kind]) -> None:
        super().__init__(inner, *jury.values())
        self._kinds = {OWN: inner, **jury}
        self.can_be_called = all(kind.can_be_called for kind in self._kinds.values())

    def parts(self, criterion: Criterion, settings: TaskSettings) -> dict[str, object]:
        parts, fit = self.inner.parts(criterion, settings), settings.fit
        if fit is None:
            return parts
        _check(fit, criterion)
        return parts | {
            "fit": digest(sorted(fit.weights.items()), sorted(fit.typical.items()), fit.cuts)
        }

    def members(self, judge: Definition) -> dict[str, Definition]:
        jury = {JUROR + name: juror for name, juror in judge.jury().items()}
        return self.inner.members(judge) | jury

    def uses(self, member: str, settings: TaskSettings) -> bool:
        return not member.startswith(JUROR) or member.removeprefix(JUROR) in _judges(settings.fit)

    def made_of(self, parts: Mapping[str, str], settings: TaskSettings) -> list[str]:
        if settings.fit is None:
            return self.inner.made_of(parts, settings)
        jury = {part: value for part, value in parts.items() if part.startswith(JUROR)}
        if OWN not in settings.fit.judges:
            return [*jury.values()]
        own = {part: value for part, value in parts.items() if part not in ("fit", *jury)}
        return [fingerprint_of(own), *self.inner.made_of(own, settings), *jury.values()]

    def verdicts(self, stage: Stage, assignments: Sequence[Assignment]) -> list[Verdict]:
        # Each repeat is weighed by itself, so that repeats show how steady the fitted judge is.
        rounds = []
        for repeat in stage.repeats:
            for each in stage.with_members():
                each.repeats = range(repeat, repeat + 1)
            rounds.append(self._one_round(stage, assignments))
        if len(rounds) > 1:
            for verdicts in zip(*rounds, strict=True):
                verdicts[0].repeats = [verdict.score for verdict in verdicts]
        return rounds[0]

    def plan(self, stage: Stage, assignments: Sequence[Assignment]) -> Plan:
        shares = self._shares(stage, assignments)
        plans = [self._kinds[name].plan(each, list(own.values())) for name, each, own in shares]
        return Plan.of_all(plans) if plans else Plan.without_calls()

    def _one_round(self, stage: Stage, assignments: Sequence[Assignment]) -> list[Verdict]:
        heard: list[dict[str, Verdict]] = [{} for _ in assignments]
        for name, member, own in self._shares(stage, assignments):
            verdicts = self._kinds[name].verdicts(member, list(own.values()))
            for position, verdict in zip(own, verdicts, strict=True):
                heard[position][name] = verdict
        return [self._weigh(stage, *each) for each in zip(assignments, heard, strict=True)]

    def _shares(
        self, stage: Stage, assignments: Sequence[Assignment]
    ) -> Iterator[tuple[str, Stage, dict[int, Assignment]]]:
        """For each judge, the assignments on which it has a weight, by position."""
        jurors = stage.members[len(stage.members) - len(self._kinds) + 1 :]
        for name, member in zip(self._kinds, [stage, *jurors], strict=True):
            asked = {c for c, task in stage.tasks.items() if name in _judges(task.settings.fit)}
            own = {
                position: (case, member.tasks[task.criterion.name])
                for position, (case, task) in enumerate(assignments)
                if task.criterion.name in asked
            }
            if own:
                yield name, member, own

    def _weigh(self, stage: Stage, assignment: Assignment, heard: dict[str, Verdict]) -> Verdict:
        case, task = assignment
        if (fit := task.settings.fit) is None:
            return heard[OWN]
        values: dict[str, float] = {}
        for name, said in heard.items():
            number = self._kinds[name].first.number(said)
            values |= signals.judge_signals(name, said, task.criterion, number)
        for name in fit.weights.keys() & CODE_SIGNALS:
            value = signals.code_signal(name, case.texts, task.mode, task.criterion.judges)
            if value is not None:
                values[name] = value
        own = heard.get(OWN) or to_verdict(Answer(), case, task, stage.judge.settings)
        jury = {v.requested_model: v.reported_model for n, v in heard.items() if n != OWN}
        verdict = replace(
            own,
            score=level_under(fit, values, task.criterion),
            problem=None,
            probability=None,
            probabilities=None,
            signals=dict(sorted(values.items())),
            jury_models=jury or None,
            cost=total(*(each.cost for each in heard.values())),
            seconds=total(*(each.seconds for each in heard.values())),
            time=min((each.time for each in heard.values() if each.time), default=None),
        )
        if verdict.score is None:
            return replace(verdict, problem=_why_unscored(fit, values, heard))
        # An embedded judge's own words name thresholds, which no longer decide.
        words = "" if task.thresholds or not own.explanation else f" The judge: {own.explanation}"
        return replace(verdict, explanation=explain(fit, values, task.criterion) + words)


def points_under(fit: Fit, values: Mapping[str, float]) -> dict[str, float]:
    """What each signal adds to a case's points, or takes from them."""
    return {name: w * (values[name] - fit.typical.get(name, 0)) for name, w in fit.weights.items()}


def level_under(
    fit: Fit, values: Mapping[str, float], criterion: Criterion, other_points: float = 0
) -> str | None:
    """None if a signal is missing."""
    if fit.weights.keys() - values.keys():
        return None
    points = sum(points_under(fit, values).values()) + other_points
    # At a cut, a pair goes to the side, whichever side that is.
    if not criterion.ordered and points == fit.cuts[0]:
        return next(iter(criterion.levels))
    return list(criterion.levels)[bisect_right(fit.cuts, points)]


def explain(fit: Fit, values: Mapping[str, float], criterion: Criterion) -> str:
    """Which signals decided, the weightiest first."""
    points = sorted(points_under(fit, values).items(), key=lambda each: -abs(each[1]))
    parts = (f"{each:+.2f} for {signals.in_words(name, values[name])}" for name, each in points)
    starts = dict(zip(fit.cuts, list(criterion.levels)[1:], strict=True))
    pair = "" if criterion.ordered else " Each signal is B's lead over A."
    return (
        f"{sum(each for _, each in points):+.2f} points: {', '.join(parts) or 'no signal'}. "
        f"Levels start at {', '.join(f'{cut:+.2f} ({level})' for cut, level in starts.items())}."
        f"{pair}"
    )


def _judges(fit: Fit | None) -> set[str]:
    return fit.judges if fit else {OWN}


def _why_unscored(fit: Fit, values: Mapping[str, float], heard: Mapping[str, Verdict]) -> str:
    signal = next(name for name in fit.weights if name not in values)
    judge = signals.judge_of(signal)
    if judge and (problem := heard[judge].problem):
        return problem if judge == OWN else f"{problem} (from {judge})"
    return f"missing: the fit needs {signals.in_words(signal)}, which this case does not give"


def _check(fit: Fit, criterion: Criterion) -> None:
    if len(fit.cuts) != len(criterion.levels) - 1 or sorted(fit.cuts) != list(fit.cuts):
        raise InputError(
            f"fit.cuts: a scale of {len(criterion.levels)} levels takes "
            f"{len(criterion.levels) - 1} cut point(s), from low to high."
        )
    for name in fit.weights | fit.typical:
        judge = signals.judge_of(name)
        known = [f"{judge}.{reading}" for reading in READINGS] if judge else list(CODE_SIGNALS)
        if name not in known:
            raise InputError(f"fit: {name!r} is not a signal. {choices(name, known)}")
