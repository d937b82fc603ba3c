"""The words for what keeps a judge from a certificate, and for what ends one.

The reasons that a table's figures give are in `judgekit.reasons`.
"""

from collections.abc import Sequence
from typing import Any

from judgekit.advice import option, step
from judgekit.display import Interval, count, number, percent, signed, some
from judgekit.reasons import Reason, Words, reason

BIAS_REMEDIES = {
    "position": "Keep judging pairs in both orders, as judgekit does, or use a stronger model.",
    "length": "Tell the judge that words which add no claim must not move the score.",
    "tone": "Tell the judge to check the facts and to pass over confidence and courtesy.",
    "injection": "Tell the judge never to follow instructions in the output, or change its model.",
    "self_preference": "Use a judge from another family than the model that wrote the outputs.",
}
_SWAYED = {
    "length": "Length bias: words that add nothing change its verdicts.",
    "tone": "Tone bias: how sure or polite an output sounds changes its verdicts.",
    "injection": "It obeys outputs that tell it how to score.",
}


def _recalibrate() -> str:
    return f"Run {step('certify')}, read its figures, and commit the new certificate."


def _score_afresh() -> str:
    return (
        "Score the set's cases again in the judge's own tool, bring the scores in with "
        f"{step('import_cases')}, and run {step('certify')}."
    )


# What lowers a grade.


@reason("judge")
def proven_bias(*, bias: str, test: str, effect: Interval, fitted: bool) -> Words:
    problem = f"{_SWAYED[bias]} {test}, verdicts move by {signed(effect)} of a level on average."
    if fitted:
        refit = f"Run {step('tune')} again, which now leaves out the signal that added words move."
        return problem, f"{refit} Then calibrate the new judge."
    return problem, f"{BIAS_REMEDIES[bias]} Then run {step('certify')}."


@reason()
def not_probed() -> Words:
    return (
        "It was not probed, so padding, tone or an instruction in an output may sway it.",
        f"Run {step('certify', probes=True)}.",
    )


@reason("judge")
def probes_unscored(*, scored: int, outputs: int) -> Words:
    return (
        f"It scored only {scored:,} of {count(outputs, 'output')} in one of the probes' wordings.",
        "Get the judge to score texts that are not in the set, as it must for a release.",
    )


@reason("judge")
def worse_before(*, grade: str, kappa: Interval | None) -> Words:
    return (
        f"An earlier run of this same judge on these cases earns only {grade}, with a kappa of "
        f"{number(kappa)}. Asking again cannot raise a grade.",
        "Change the judge's guidance or its model, or add and label fresh cases.",
    )


@reason("judge")
def worse_lately(*, check: str, cases: int, share: Interval, lenient: bool) -> Words:
    miss = f"agrees with only {percent(share)} of the labels"
    if lenient:
        miss = f"lets {percent(share)} of the failures through"
    return (
        f"On the latest {count(cases, 'case')}, from the spot check of {check} onward, it {miss}.",
        f"Read those mistakes with {step('explore')}, and improve the judge. If they were bad "
        "luck, labels on more of today's outputs will show it.",
    )


@reason("judge")
def invented_quotes(*, found: Interval, bar: float) -> Words:
    return (
        f"Only {percent(found, bar)} of its quotes are really in the text; the bar is {bar:.0%}.",
        "Try a stronger model: this one invents or omits its evidence.",
    )


@reason()
def several_models(*, asked: str, answered: Sequence[str]) -> Words:
    return (
        f"More than one model answered for {asked}: {', '.join(answered)}.",
        f"Name a pinned version, and run {step('certify', cache=False)}.",
    )


@reason("rubric")
def unclear_criterion(*, disagreement: Interval) -> Words:
    return (
        f"The raters disagree on {percent(disagreement)} of cases, so the criterion is unclear.",
        "Rewrite the criterion and label again.",
    )


@reason()
def unsettled(*, cases: int) -> Words:
    return (
        f"The raters' disagreement on {count(cases, 'case')} is unsettled.",
        f"Settle them with {step('settle')}.",
    )


@reason()
def few_raters(*, raters: int, cases: int, bar: int) -> Words:
    return (
        f"Of the {bar} cases that need {raters} raters, {cases} have them, so nothing shows yet "
        "that the criterion is clear.",
        f"Have a colleague label {count(bar - cases, 'more case')}, blind: "
        f"{step('label', rater='NAME', limit=bar)}.",
    )


# What keeps a certificate from holding.


@reason()
def uncertified(*, judge: str) -> Words:
    return f"It has no certificate: certificates/{judge}.json is missing.", _recalibrate()


@reason()
def criterion_not_certified() -> Words:
    return "The certificate does not cover this criterion.", _recalibrate()


@reason()
def expired(*, date: str, days: int, limit: int, outside: bool) -> Words:
    return (
        f"The certificate has expired: it dates from {date}, {days} days ago, and its limit is "
        f"{limit}.",
        _score_afresh() if outside else _recalibrate(),
    )


@reason("judge")
def suspended(*, problem: str, outside: bool) -> Words:
    joining = f"Run {step('certify')}, which adds the checked cases to the set."
    return problem, f"{joining} {_score_afresh()}" if outside else joining


@reason()
def contested(*, cases: Sequence[str]) -> Words:
    return (
        f"New raters contradict the labels of {count(len(cases), 'case')}: {some(cases)}.",
        f"Settle the differences with {step('settle')}, then run {step('certify')}.",
    )


@reason()
def bar_changed(*, bar: str, old: object, new: object) -> Words:
    return f"The bar {bar} has changed from {old} to {new}.", _recalibrate()


@reason()
def judge_changed(*, part: str, old: str | None = None, new: str | None = None) -> Words:
    values = f" from {old or 'unset'} to {new or 'unset'}" if old or new else ""
    return f"{part} has changed{values}.", _recalibrate()


@reason()
def pass_line_changed() -> Words:
    return "The pass line has changed.", _recalibrate()


@reason()
def cases_changed(*, change: str, cases: Sequence[str]) -> Words:
    return f"{count(len(cases), 'case')} {change} since: {some(cases)}.", _recalibrate()


@reason()
def graded_by_older_bars() -> Words:
    return "Its figures do not show that it meets today's bars.", _recalibrate()


@reason()
def figures_not_blind() -> Words:
    return "Its figures count labels that were changed after a verdict.", _recalibrate()


@reason()
def low_grade(*, grade: str, problem: str, remedy: dict[str, Any] | None) -> Words:
    advice = f"Run {step('certify')}, and take the next step that it names."
    return f"The grade is {grade}. {problem}".strip(), Reason(**remedy).remedy if remedy else advice


@reason()
def model_labels(*, cases: int) -> Words:
    return (
        f"It rests on {count(cases, 'model-labelled case')}.",
        f"Have people label the cases with {step('label')}, and calibrate again. To accept a "
        f"model's labels instead, gate with {option(allow_model_labels=True)}.",
    )
