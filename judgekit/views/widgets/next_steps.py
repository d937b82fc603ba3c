"""What is left to do on a set, for the last screen of the labeller and the settler."""

import os
from collections import Counter
from typing import NamedTuple

from judgekit import workspace
from judgekit.advice import step
from judgekit.calibration.criterion import SECOND_RATER_CASES
from judgekit.display import count, some
from judgekit.errors import InputError, JudgekitError
from judgekit.golden.consensus import Consensus
from judgekit.golden.golden_set import GoldenSet
from judgekit.pipeline.spot_checks import is_sample

_REVEALED = "This spot check's verdicts were revealed, so its labels can no longer change."

ByCriterion = dict[str, dict[str, Consensus]]


class NextStep(NamedTuple):
    advice: str
    code: str | None = None


def is_revealed(golden: GoldenSet) -> bool:
    return is_sample(golden) and (golden.path / "result.json").exists()


def require_unrevealed(golden: GoldenSet) -> None:
    if is_revealed(golden):
        raise InputError(_REVEALED)


def next_steps(golden: GoldenSet, rater: str | None = None) -> list[NextStep]:
    """The steps in order. `rater` is who has just been labelling, if anyone."""
    if is_revealed(golden):
        return [NextStep(f"{_REVEALED} Check again next week.")]
    try:
        consensus = golden.consensus()
    except JudgekitError as error:
        return [NextStep(f"Mend this file first. {error}")]
    if is_sample(golden):
        return _spot_check_steps(golden, consensus, rater)
    calibrate = NextStep(
        f"Measure a judge against the labels. {step('new_judge')} makes one.",
        'jk.certify(golden, jk.Judge.open("its name", within=golden.path))',
    )
    labelling = _label_again(golden, consensus) or _more_raters(golden, consensus, rater)
    return [*labelling, *_settle(consensus, "golden"), calibrate]


def _spot_check_steps(
    golden: GoldenSet, consensus: ByCriterion, rater: str | None
) -> list[NextStep]:
    # In a notebook, `golden` is the whole set, so the sample goes by its folder.
    sample = repr(os.path.relpath(golden.path, workspace.root()))
    left = sum(any(c.id not in cases for cases in consensus.values()) for c in golden.cases)
    label = NextStep(f"Label the {count(left, 'case')} left.", _label_call(sample, rater))
    reveal = NextStep("See the judge's verdicts: run the spot check again, or", "check.reveal()")
    return [*([label] if left else []), *_settle(consensus, sample), reveal]


def _label_again(golden: GoldenSet, consensus: ByCriterion) -> list[NextStep]:
    """For people's stale labels, where too few others have taken their place."""
    stale = [
        rater
        for rater in golden.raters()
        for (case, name), label in golden.stale_labels(rater).items()
        if label.source == "human"
        and (case not in consensus[name] or not _has_enough(golden, consensus[name][case]))
    ]
    if not stale:
        return []
    advice = (
        f"An edit of a case or a criterion made {count(len(stale), 'label')} stale. "
        f"Have {some(dict.fromkeys(stale))} label again: only what was edited is asked."
    )
    return [NextStep(advice, _label_call("golden", stale[0]))]


def _more_raters(golden: GoldenSet, consensus: ByCriterion, rater: str | None) -> list[NextStep]:
    """Goes by the criterion on which the raters share the fewest cases."""

    def count_shared(cases: dict[str, Consensus]) -> int:
        return sum(_has_enough(golden, each) for each in cases.values())

    if not any(consensus.values()):
        return [NextStep("No case has a current label. Label them.", _label_call("golden", rater))]
    cases = min(filter(None, consensus.values()), key=count_shared)
    shared, needed = count_shared(cases), min(SECOND_RATER_CASES, len(golden.cases))
    if golden.bars.min_raters == 1 or shared >= needed:
        return []
    labelled = Counter(name for each in cases.values() for name in each.votes)
    if shared:
        next_rater = labelled.most_common(golden.bars.min_raters)[-1][0]
        advice = f"Raters share only {count(shared, 'case')}; a gate needs {SECOND_RATER_CASES}."
    else:
        next_rater, who = None, "a second" if len(labelled) == 1 else "another"
        advice = f"Have {who} person label {SECOND_RATER_CASES} or more of the same cases."
    # The limit reaches past the cases that the others skipped.
    labelled_by_others = [
        number
        for number, case in enumerate(golden.cases, 1)
        if case.id in cases and cases[case.id].votes.keys() - {next_rater}
    ]
    limit = labelled_by_others[needed - 1] if len(labelled_by_others) >= needed else None
    return [NextStep(advice, _label_call("golden", next_rater, limit))]


def _has_enough(golden: GoldenSet, each: Consensus) -> bool:
    return len(each.votes) >= golden.bars.min_raters


def _settle(consensus: ByCriterion, target: str) -> list[NextStep]:
    if any(each.level is None for cases in consensus.values() for each in cases.values()):
        return [NextStep("Settle the cases on which the raters differ.", f"jk.settle({target})")]
    return []


def _label_call(target: str, rater: str | None, limit: int | None = None) -> str:
    limited = f", {limit=}" if limit else ""
    return f'jk.label({target}, rater="{rater or "their name"}"{limited})'
