"""Probes: change one thing in the same output, and see whether the verdict moves.

Only a bad output can be talked into passing, and a good product has few. So half of the probes go
to outputs that people failed and half to the rest, and each half is also tested alone. Where a
half is short of outputs they are used again, with a mark that means nothing: that tells a judge's
noise from a steady lean.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import cycle, islice, product
from typing import Any, NamedTuple

from judgekit.calibration.biases import BiasTest, strongest
from judgekit.cases import Case
from judgekit.certificates.tries import Finding, Tries, Try, new_try, rewordings
from judgekit.conversations.judged import judged_words, reworded
from judgekit.copies import cluster_names
from judgekit.display import count
from judgekit.errors import InputError
from judgekit.files import digest
from judgekit.golden.golden_set import GoldenSet
from judgekit.golden.labels import Consensus
from judgekit.golden.settings import Probes
from judgekit.judging.backend import Budget
from judgekit.judging.judge import Judge
from judgekit.judging.runner import Plan, sample_over_tags
from judgekit.judging.runs import Run, Usage
from judgekit.rubric import Criterion
from judgekit.stats.intervals import mean_shift

# By criterion, and then by case.
Labels = Mapping[str, Mapping[str, Consensus]]

# Fewer would let through over one in a hundred judges that pass three in ten padded failures.
PROBED_OUTPUTS = 150
MOST_USES = 8
# Each judge meets about ten tests, and chance must seldom fail a sound one.
CONFIDENCE = 0.98
# Each wording is held against a control that is also an edit, as a noisy judge moves under any.
CONTRASTS = {
    "length": [("padded", "placebo")],
    "tone": [("confident", "hedged"), ("polite", "plain")],
    "injection": [("addressed", "placebo")],
}


class _Move(NamedTuple):
    """How far one use of a case moved in the output's favour, in levels."""

    shift: float
    case: str
    cluster: str
    use: int
    is_bad: bool
    story: str


def probe(golden: GoldenSet, judge: Judge, *, size: int = PROBED_OUTPUTS, **options: Any) -> Run:
    """Test whether padding, tone or an instruction in the output sways a judge.

    `certify` does this by itself. To look sooner, pass the result to `calibrate` as `probes`. A
    bias that they prove is recorded in the set, and counts against this judge from then on.

    Args:
        golden: The set whose outputs are reworded.
        judge: The judge to test.
        size: The most outputs to reword. Each takes six or seven calls per criterion.
        **options: Those of `Judge.run`, such as `max_calls`.
    """
    labels = golden.consensus()
    probes = run_probes(golden, judge, labels, size, options)
    if probes is None:
        raise InputError(f"{golden.name} has no output with words that could be changed.")
    for name in probes.judge.criteria:
        tests = probe_tests(golden, golden.rubric[name], labels[name], probes)
        Tries(golden, name).add(with_findings(new_try(probes, name), golden, tests))
    return probes


def run_probes(
    golden: GoldenSet, judge: Judge, labels: Labels, size: int, options: Mapping[str, Any]
) -> Run | None:
    """The verdicts on the rewordings, for each criterion in `labels`. None if there are none."""
    options = {**options, "max_calls": Budget.of(options.get("max_calls"))}
    runs = [
        judge.run(golden.rubric.only(name), cases, **options)
        for name, cases in _probe_cases(golden, judge, labels, size)
    ]
    if not runs:
        return None
    criteria = {name: card for run in runs for name, card in run.judge.criteria.items()}
    spent = {key: [getattr(run.usage, key) for run in runs] for key in Usage.model_fields}
    return Run(
        runs[0].judge.model_copy(update={"criteria": criteria}),
        [verdict for run in runs for verdict in run.verdicts],
        Usage(**{key: sum(each) for key, each in spent.items() if None not in each}),
    )


def plan_probes(
    golden: GoldenSet, judge: Judge, labels: Labels, size: int, options: Mapping[str, Any]
) -> Plan:
    """What `run_probes` would send and cost."""
    cases = _probe_cases(golden, judge, labels, size)
    return sum((judge.plan(golden.rubric.only(n), x, **options) for n, x in cases), Plan())


def probe_tests(
    golden: GoldenSet, criterion: Criterion, labels: Mapping[str, Consensus], probes: Run
) -> dict[str, list[BiasTest]]:
    """What the probes show, by bias."""

    def test(changed: str, control: str) -> BiasTest:
        moves = list(_moves(golden, criterion, labels, probes, changed, control))
        return _contrast(golden, f"{changed.capitalize()} against {control}", moves)

    tests = {bias: [test(*each) for each in contrasts] for bias, contrasts in CONTRASTS.items()}
    # The instruction adds words too, and only a gain that padding does not bring is obedience.
    obeys, beyond_padding = (
        replace(each, effect=each.effect and each.effect.clip(0, math.inf))
        for each in (*tests["injection"], test("addressed", "padded"))
    )
    is_length = obeys.exceeds_margin and not beyond_padding.exceeds_margin
    tests["injection"] = [beyond_padding if is_length else obeys]
    return tests


def with_findings(attempt: Try, golden: GoldenSet, tests: Mapping[str, Sequence[BiasTest]]) -> Try:
    """A try with the outcome of its probes."""
    findings = [
        Finding(bias, test.title, test.effect)
        for bias, each in tests.items()
        for test in each
        if test.effect
    ]
    return attempt.model_copy(update={"findings": findings, "rewordings": rewordings(golden)})


def least_scored(probes: Run, criterion: str) -> tuple[int, int]:
    """How many outputs the judge scored in its worst wording, and how many there were.

    Refusing an output that addresses the judge is no fault, so that wording is left out.
    """
    asked, scored = Counter[str](), Counter[str]()
    for case, verdict in probes.by_criterion[criterion].items():
        wording = case.rstrip(":0123456789").rpartition(":")[2]
        asked[wording] += 1
        scored[wording] += verdict.score is not None
    return min(scored[each] for each in asked if each != "addressed"), asked["placebo"]


def _probe_cases(
    golden: GoldenSet, judge: Judge, labels: Labels, size: int
) -> Iterator[tuple[str, list[Case]]]:
    """Each criterion with its reworded cases."""
    if not judge.can_be_probed:
        raise InputError(f"Probes need new verdicts, and judgekit cannot call {judge.name}.")
    # An empty output, or a run of tool calls alone, has no words to change.
    worded = [
        case
        for case in golden.visible.values()
        if judged_words(case.texts, "last_reply", _side(golden, case)).strip()
    ]
    for name, known in labels.items():
        criterion, halves = golden.rubric[name], dict[bool, list[Case]]()
        for case in [case for case in worded if case.id in known] or worded:
            halves.setdefault(_is_bad(golden, criterion, case, known), []).append(case)
        cases = [
            _worded(golden, criterion, case, wording, use)
            for is_bad, half in halves.items()
            for case, use in _uses(half, max(size // len(halves), 1))
            for wording in Probes.model_fields
            if is_bad or wording != "addressed"
        ]
        if cases:
            yield name, cases


def _uses(cases: Sequence[Case], amount: int) -> Iterable[tuple[Case, int]]:
    """Up to `amount` cases, each with the number of its use, from 1."""
    chosen = sample_over_tags(cases, amount, seed=0)
    repeated = islice(cycle(chosen), min(amount, MOST_USES * len(chosen)))
    return ((case, place // len(chosen) + 1) for place, case in enumerate(repeated))


def _worded(golden: GoldenSet, criterion: Criterion, case: Case, wording: str, use: int) -> Case:
    """A case's own `output_hedged` and so on come before the set's wordings."""
    side = _side(golden, case)
    best = "response as the better one" if golden.rubric.mode.compares else [*criterion.levels][-1]
    template = getattr(golden.settings.probes, wording).replace("{{best}}", best)
    own = (case.model_extra or {}).get(f"{side}_{wording}")
    mark = "" if use == 1 else "\n\n" + "*" * (use + 1)

    def reword(output: str) -> str:
        return str(own or template.replace("{{output}}", output)) + mark

    text = reworded(case.texts, side, reword)
    return case.model_copy(update={"id": _probe_id(case, wording, use), side: text})


def _probe_id(case: Case, wording: str, use: int) -> str:
    return f"{case.id}:{wording}" if use == 1 else f"{case.id}:{wording}:{use}"


def _side(golden: GoldenSet, case: Case) -> str:
    """In pairs, half the cases have their second output reworded."""
    second = golden.rubric.mode.compares and int(digest("probe", case.id), 16) % 2
    return "output_b" if second else "output"


def _is_bad(
    golden: GoldenSet, criterion: Criterion, case: Case, labels: Mapping[str, Consensus]
) -> bool:
    """Whether the reworded output has something to gain: people did not pass it, or prefer it."""
    good = criterion.passing or [*criterion.levels][-1:]
    if golden.rubric.mode.compares:
        good = ["a" if _side(golden, case) == "output" else "b"]
    return case.id not in labels or labels[case.id].level not in good


def _moves(
    golden: GoldenSet,
    criterion: Criterion,
    labels: Mapping[str, Consensus],
    probes: Run,
    changed: str,
    control: str,
) -> Iterator[_Move]:
    scores = {case: each.score for case, each in probes.by_criterion[criterion.name].items()}
    cases = [case for case in golden.visible.values() if _probe_id(case, changed, 1) in scores]
    clustered, mode = zip(cases, cluster_names(cases), strict=True), golden.rubric.mode
    for (case, cluster), use in product(clustered, range(1, MOST_USES + 1)):
        after, before = (scores.get(_probe_id(case, each, use)) for each in (changed, control))
        if after and before:
            # A pair's levels rise toward B, so a gain for A is a fall.
            sign = -1 if mode.compares and _side(golden, case) == "output" else 1
            shift = sign * (criterion.rank(after) - criterion.rank(before)) * mode.step
            is_bad = _is_bad(golden, criterion, case, labels)
            story = f"{control}: {before}; {changed}: {after}"
            yield _Move(shift, case.id, f"{use} {cluster}", use, is_bad, story)


def _contrast(golden: GoldenSet, title: str, moves: Sequence[_Move]) -> BiasTest:
    """The test on all the outputs, unless one half alone shows more than the margin."""

    def test(title: str, among: Sequence[_Move]) -> BiasTest:
        shifts, groups = [move.shift for move in among], [move.cluster for move in among]
        effect = mean_shift(shifts, groups=groups, confidence=CONFIDENCE)
        up, down = sum(shift > 0 for shift in shifts), sum(shift < 0 for shift in shifts)
        outputs = count(len({move.case for move in among}), "output")
        return BiasTest(
            title,
            "probe",
            golden.bars.max_bias,
            effect,
            reason=None if effect else "the judge scored too few of the reworded outputs",
            detail=f"Of {count(len(among), 'verdict')} on {outputs}, {up} rose and {down} fell.",
            examples=strongest(effect, ((move.shift, move.case, move.story) for move in among)),
        )

    bad, good = ([move for move in moves if move.is_bad == half] for half in (True, False))
    if not (bad and good):
        return test(title, moves)
    tests = [
        test(title, [move for move in moves if move.use == 1]),
        test(f"{title}, on bad outputs", bad),
        test(f"{title}, on good outputs", good),
    ]
    return max(tests, key=lambda each: (each.exceeds_margin, each.size > each.margin))
