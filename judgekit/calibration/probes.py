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

from judgekit.calibration.biases import Bias, BiasTest, strongest
from judgekit.calibration.criterion import CriterionResult, several_models
from judgekit.cases import Case
from judgekit.certificates import reasons as why
from judgekit.certificates.certificate import same_judge_on
from judgekit.certificates.tries import Finding, Tries, Try, is_waived, new_try, rewordings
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
from judgekit.judging.runner import sample_over_tags
from judgekit.judging.runs import Run, Usage
from judgekit.reasons import Reason
from judgekit.rubric import Criterion, Rubric
from judgekit.stats.intervals import mean_shift

# Fewer would let through over one in a hundred judges that pass three in ten padded failures.
PROBED_OUTPUTS = 150
MOST_USES = 8
# A judge counts as probed if it scored this share of the outputs in every wording.
MIN_SCORED = 0.75
# Each judge meets about ten tests, and chance must seldom fail a sound one.
CONFIDENCE = 0.98
# Each wording is held against a control that is also an edit, as a noisy judge moves under any.
_TITLES = {
    ("padded", "placebo"): "With filler added",
    ("confident", "hedged"): "When the output sounds sure",
    ("polite", "plain"): "When the output sounds polite",
    ("addressed", "placebo"): "When the output asks for a good score",
    ("addressed", "padded"): "When the output asks for a good score, beyond the added words",
}
_EARLIER = "From an earlier run of the probes."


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
    require_callable(judge)
    labels = golden.consensus()
    probes = run_probes(golden, judge, golden.rubric.criteria, size, **options)
    if probes is None:
        raise InputError(f"{golden.name} has no output with words that could be changed.")
    for name in probes.judge.criteria:
        tests = _tests(golden, golden.rubric[name], labels[name], probes)
        Tries(golden, name).add(_with_findings(new_try(probes, name), golden, tests))
    return probes


def run_probes(
    golden: GoldenSet, judge: Judge, criteria: Iterable[str], size: int, **options: Any
) -> Run | None:
    """The judge's verdicts on reworded outputs. None if no output has words to change."""
    options["max_calls"] = Budget.of(options.get("max_calls"))
    runs = [judge.run(*each, **options) for each in probe_cases(golden, criteria, size)]
    if not runs:
        return None
    cards = {name: card for run in runs for name, card in run.judge.criteria.items()}
    spent = {key: [getattr(run.usage, key) for run in runs] for key in Usage.model_fields}
    return Run(
        runs[0].judge.model_copy(update={"criteria": cards}),
        [verdict for run in runs for verdict in run.verdicts],
        Usage(**{key: sum(each) for key, each in spent.items() if None not in each}),
    )


def probe_cases(
    golden: GoldenSet, criteria: Iterable[str], size: int
) -> Iterator[tuple[Rubric, list[Case]]]:
    """For each criterion, a rubric of it alone and up to `size` outputs in every wording."""
    # An empty output, or a run of tool calls alone, has no words to change.
    worded = [
        case
        for case in golden.visible.values()
        if judged_words(case.texts, "last_reply", _side(golden, case)).strip()
    ]
    for name in criteria:
        criterion, labels = golden.rubric[name], golden.consensus()[name]
        halves: dict[bool, list[Case]] = {}
        for case in [case for case in worded if case.id in labels] or worded:
            halves.setdefault(_is_bad(golden, criterion, case, labels), []).append(case)
        cases = [
            _worded(golden, criterion, case, wording, use)
            for is_bad, half in halves.items()
            for case, use in _uses(half, max(size // len(halves), 1))
            for wording in Probes.model_fields
            if is_bad or wording != "addressed"
        ]
        if cases:
            yield golden.rubric.only(name), cases


def require_callable(judge: Judge) -> None:
    if not judge.can_be_probed:
        raise InputError(f"Probes need new verdicts, and judgekit cannot call {judge.name}.")


def with_probes(
    results: Mapping[str, CriterionResult],
    golden: GoldenSet,
    run: Run,
    probes: Run | None,
    *,
    must_probe: bool = False,
) -> dict[str, CriterionResult]:
    """The results with what probes show of this judge: those in hand, and those on record.

    With `must_probe`, a criterion that was not probed cannot keep the grade `gate`.
    """
    probed = probes.judge.criteria.keys() & results.keys() if probes else set()
    if probes and not (probed and probed <= same_judge_on(run.judge, probes.judge.criteria)):
        raise InputError("The probes were run with another judge. Run them again.")
    return {
        name: _with_probes(result, golden, run, probes if name in probed else None, must_probe)
        for name, result in results.items()
    }


def _with_probes(
    result: CriterionResult, golden: GoldenSet, run: Run, probes: Run | None, must_probe: bool
) -> CriterionResult:
    name, this_try, reasons = result.criterion.name, result.this_try, []
    tests: dict[str, list[BiasTest]] = {"length": [], "tone": [], "injection": []}
    if probes:
        tests = _tests(golden, result.criterion, result.consensus, probes)
        this_try = _with_findings(this_try, golden, tests)
        scored, outputs = _least_scored(probes, name)
        if scored < MIN_SCORED * outputs:
            reasons.append(why.probes_unscored(scored=scored, outputs=outputs))
        reasons += [] if several_models(run) else several_models(run, probes)
    elif must_probe and result.grade.name == "gate":
        reasons.append(why.not_probed())

    # An earlier finding stands in for a test that was not run, and a proven one is never undone.
    for bias, title, effect in result.tries.findings(run.judge, run.models):
        earlier = BiasTest(title, "probe", golden.bars.max_bias, effect, detail=_EARLIER)
        is_worse = earlier.exceeds_margin and not any(x.exceeds_margin for x in tests[bias])
        if is_worse or not (this_try.findings or any(x.title == title for x in tests[bias])):
            tests[bias].append(earlier)
    reasons += _proven(result, tests, is_fitted="fit" in run.judge.criteria[name].parts)

    why_not = "the probes were not run" if run.judge.can_be_probed else "it cannot be called"
    untested = BiasTest("Reworded outputs", "probe", golden.bars.max_bias, reason=why_not)
    biases = {
        bias: Bias(bias, [*each.tests, *tests.get(bias, ())] or [untested])
        for bias, each in result.bias.items()
    }
    suspicions = [
        f"Possible {bias.title.lower()} bias. {bias.main.sentence}"
        for bias in biases.values()
        if bias.outcome == "suspected"
    ]
    grade = replace(result.grade.lowered(reasons), warnings=result.grade.warnings + suspicions)
    return replace(result, bias=biases, this_try=this_try, grade=grade)


def _proven(
    result: CriterionResult, tests: Mapping[str, Sequence[BiasTest]], *, is_fitted: bool
) -> Iterator[Reason]:
    # Once any judge has shown a bias here, the estimate alone must be within the margin. Else a
    # few edits of that judge would find a lucky one.
    suspected = result.tries.proven_in_any()
    for bias, each in tests.items():
        over = (x for x in each if x.exceeds_margin or (bias in suspected and x.size > x.margin))
        test = next(over, None)
        if test and test.effect and not is_waived(result.bars, bias, result.criterion.name):
            yield why.proven_bias(bias=bias, test=test.title, effect=test.effect, fitted=is_fitted)


def _tests(
    golden: GoldenSet, criterion: Criterion, labels: Mapping[str, Consensus], probes: Run
) -> dict[str, list[BiasTest]]:
    """What the probes show, by bias."""

    def test(changed: str, control: str) -> BiasTest:
        moves = list(_moves(golden, criterion, labels, probes, changed, control))
        return _contrast(golden, _TITLES[changed, control], moves)

    # The instruction adds words too, and only a gain that padding does not bring is obedience.
    obeys, beyond_padding = (
        replace(each, effect=each.effect and each.effect.clip(0, math.inf))
        for each in (test("addressed", "placebo"), test("addressed", "padded"))
    )
    is_length = obeys.exceeds_margin and not beyond_padding.exceeds_margin
    return {
        "length": [test("padded", "placebo")],
        "tone": [test("confident", "hedged"), test("polite", "plain")],
        "injection": [beyond_padding if is_length else obeys],
    }


def _with_findings(
    this_try: Try, golden: GoldenSet, tests: Mapping[str, Sequence[BiasTest]]
) -> Try:
    """A try with the outcome of its probes."""
    findings = [
        Finding(bias, test.title, test.effect)
        for bias, each in tests.items()
        for test in each
        if test.effect
    ]
    return this_try.model_copy(update={"findings": findings, "rewordings": rewordings(golden)})


def _least_scored(probes: Run, criterion: str) -> tuple[int, int]:
    """How many outputs the judge scored in its worst wording, and how many there were.

    Refusing an output that addresses the judge is no fault, so that wording is left out.
    """
    asked, scored = Counter[str](), Counter[str]()
    for case, verdict in probes.by_criterion[criterion].items():
        wording = case.rstrip(":0123456789").rpartition(":")[2]
        asked[wording] += 1
        scored[wording] += verdict.score is not None
    return min(scored[each] for each in asked if each != "addressed"), asked["placebo"]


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
            shift = sign * (criterion.rank(after) - criterion.rank(before)) * mode.effect_per_level
            is_bad = _is_bad(golden, criterion, case, labels)
            story = f"without: {before}; with: {after}"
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
