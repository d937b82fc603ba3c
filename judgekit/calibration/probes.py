"""Probes: change one thing in the same case, and see whether the verdict moves."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from judgekit.cases import Case
from judgekit.certificates.before_ledger import BeforeLedger
from judgekit.certificates.proven_biases import Probed, ProvenBiases
from judgekit.conversations.judged import judged_turns, reworded, turns_of
from judgekit.copies import clusters
from judgekit.display import count
from judgekit.errors import InputError
from judgekit.files import digest, now
from judgekit.golden.golden_set import GoldenSet
from judgekit.golden.settings import Probes
from judgekit.judging.jobs import Job, Step
from judgekit.judging.judge import Judge
from judgekit.judging.options import Options
from judgekit.judging.runs import Run
from judgekit.judging.sampling import sample_over_tags
from judgekit.measuring.bias_tests import PROBED_BIASES, BiasTest, strongest
from judgekit.rubric import Criterion
from judgekit.stats.intervals import mean_shift

PROBED_CASES = 100

# Each wording is held against a control that is also an edit, as a noisy judge moves under any.
CONTRASTS = {
    "length": {"Padded against placebo": ("padded", "placebo")},
    "tone": {
        "Confident against hedged": ("confident", "hedged"),
        "Polite against plain": ("polite", "plain"),
    },
}


def probe_cases(golden: GoldenSet, size: int) -> list[Case]:
    """Each wording of up to `size` cases. A case's own `output_hedged` and so on come first."""
    # A run of tool calls alone has no words to change.
    worded = [
        case
        for case in golden.visible.values()
        if not turns_of(case.texts)
        or judged_turns(case.texts, "last_reply", _changed_side(golden, case))
    ]
    return [
        _worded(case, _changed_side(golden, case), wording, template)
        for case in sample_over_tags(worded, size, seed=0)
        for wording, template in golden.settings.probes
    ]


def _worded(case: Case, side: str, wording: str, template: str) -> Case:
    own = (case.model_extra or {}).get(f"{side}_{wording}")
    text = reworded(case.texts, side, lambda old: str(own or template.replace("{{output}}", old)))
    return case.model_copy(update={"id": f"{case.id}:{wording}", side: text})


def probe(golden: GoldenSet, judge: Judge, *, size: int = PROBED_CASES, **options: Any) -> Run:
    """Test a judge for length and tone bias, by having it score six wordings of each case.

    Pass the result to `calibrate` as `probes`. A bias that they prove is recorded in the set, and
    counts against this judge from then on.

    Args:
        golden: The set whose cases are reworded.
        judge: The judge to test.
        size: The most cases to reword. Each takes six calls per criterion.
        **options: Those of `Judge.run`, such as `max_calls`.
    """
    return remember_probes(golden, add_probes(Job(Options(**options)), golden, judge, size).run())


def add_probes(job: Job, golden: GoldenSet, judge: Judge, size: int, **changes: Any) -> Step:
    if not judge.kind.can_be_called:
        raise InputError(f"Probes need new verdicts, and judgekit cannot call {judge.name}.")
    return job.add(judge, golden.rubric, probe_cases(golden, size), **changes)


def remember_probes(golden: GoldenSet, probes: Run) -> Run:
    """Record in the set's ledger what they prove."""
    before = BeforeLedger(golden)
    for name, card in probes.judge.criteria.items():
        ProvenBiases(golden, name, card, before, probed(golden, name, probes)).remember()
    return probes


def probed(golden: GoldenSet, name: str, probes: Run) -> Probed:
    """What a run of the probes proves about one criterion."""
    verdicts = probes.by_criterion[name].values()
    own = [
        (case.id, key, str(text))
        for case in golden.cases
        for key, text in (case.model_extra or {}).items()
        if key.startswith("output_") and key.rpartition("_")[2] in Probes.model_fields
    ]
    return Probed(
        time=max((verdict.time for verdict in verdicts if verdict.time), default=now()),
        criterion=name,
        subject=probes.judge.criteria[name].fingerprint,
        models=probes.models,
        wordings=digest(list(golden.settings.probes), sorted(own)),
        cases=sum(verdict.case.endswith(":placebo") for verdict in verdicts),
        found={
            bias: {
                test.title: test.effect
                for test in _contrasts(golden, golden.rubric[name], probes, bias)
                if test.effect and test.finding == "found"
            }
            for bias in PROBED_BIASES
        },
    )


def probe_tests(
    golden: GoldenSet, criterion: Criterion, run: Run, probes: Run, bias: str
) -> list[BiasTest]:
    verdicts = probes.by_criterion[criterion.name]
    placebo = [
        moved.score != verdict.score
        for case, verdict in run.by_criterion[criterion.name].items()
        if verdict.score and (moved := verdicts.get(f"{case}:placebo")) and moved.score
    ]
    noise = f"The placebo alone changed {sum(placebo)} of {count(len(placebo), 'verdict')}."
    tests = _contrasts(golden, criterion, probes, bias)
    return [replace(test, detail=f"{test.detail} {noise}") for test in tests]


def require_same_judge(run: Run, probes: Run) -> None:
    for name, card in run.judge.criteria.items():
        other = probes.judge.criteria.get(name)
        if other is None or not (
            card.matches(other.fingerprint) or other.matches(card.fingerprint)
        ):
            raise InputError(f"The probes for {name} were run with another judge. Run them again.")


def _contrasts(golden: GoldenSet, criterion: Criterion, probes: Run, bias: str) -> list[BiasTest]:
    scores = {case: verdict.score for case, verdict in probes.by_criterion[criterion.name].items()}
    # Tone has two chances to find something, so each gets half of the risk of a false alarm.
    confidence = 1 - 0.05 / len(CONTRASTS[bias])
    return [
        _contrast(golden, criterion, scores, title, wordings, confidence)
        for title, wordings in CONTRASTS[bias].items()
    ]


def _contrast(
    golden: GoldenSet,
    criterion: Criterion,
    scores: Mapping[str, str | None],
    title: str,
    wordings: tuple[str, str],
    confidence: float,
) -> BiasTest:
    changed, control = wordings
    cases, shifts, stories = [], [], []
    for case in golden.cases:
        after, before = scores.get(f"{case.id}:{changed}"), scores.get(f"{case.id}:{control}")
        if after is None or before is None:
            continue
        shift = (criterion.rank(after) - criterion.rank(before)) * golden.rubric.mode.step
        # A pair's levels rise toward B, so a gain for A is a fall.
        if golden.rubric.mode.compares and _changed_side(golden, case) == "output":
            shift = -shift
        cases.append(case)
        shifts.append(shift)
        if case.id in golden.visible:
            stories.append((shift, case.id, f"{control}: {before}; {changed}: {after}"))
    effect = mean_shift(shifts, groups=clusters(cases), confidence=confidence)
    tried = sum(case.endswith(f":{changed}") for case in scores)
    return BiasTest(
        title,
        "probe",
        golden.bars.max_bias,
        effect,
        reason=None if effect else "the judge scored too few of the reworded cases",
        detail=f"{len(cases)} of {count(tried, 'case')} were scored in both wordings.",
        examples=strongest(effect, stories),
    )


def _changed_side(golden: GoldenSet, case: Case) -> str:
    """In pairs, half the cases have their second output reworded."""
    second = golden.rubric.mode.compares and int(digest("probe", case.id), 16) % 2
    return "output_b" if second else "output"
