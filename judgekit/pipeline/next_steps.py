"""Why a release check has no answer, and the one step that would give it one.

No fact here is a case's text, so these words may go into the files that CI shows.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

from judgekit.advice import either, option, step
from judgekit.display import Text, count
from judgekit.reasons import Reason, Words, reason
from judgekit.stats.intervals import round_up

# An interval decides four times in five when the gap is this many standard errors.
_ERRORS_TO_DECIDE = 2.8
# Nobody is asked for more outputs than this.
MOST_OUTPUTS = 100_000


def limit(max_drop: float) -> str:
    return f"{max_drop * 100:.10g} points"


def advice(why: Reason | None) -> Iterator[Text]:
    if why:
        yield Text(f"{why.problem} Next: {why.remedy}")


def cases_to_decide(variance: float, gap: float, noise: float = 0) -> float:
    """How many cases, each with this variance, would show a gap. `noise` is what they leave."""
    room = (gap / _ERRORS_TO_DECIDE) ** 2 - noise
    return variance / room if room > 0 else math.inf


def more_outputs(
    outputs: int,
    needed: float,
    sampled_from: int | None = None,
    distinct: int | None = None,
    suffice: Callable[[int], bool] = lambda _: True,
) -> Reason:
    """For an interval that takes more outputs. `suffice` says if so many need no new labels."""
    if sampled_from and sampled_from > outputs:
        size = min(round_up(min(max(needed, 2 * outputs), sampled_from)), sampled_from)
        return small_sample(sample=outputs, needed=size, outputs=sampled_from)
    if needed > MOST_OUTPUTS:
        return too_close()
    distinct = distinct or outputs
    size = round_up(max(needed, 1.5 * distinct))
    return few_outputs(outputs=outputs, needed=size, distinct=distinct, labelled=not suffice(size))


@reason()
def few_outputs(*, outputs: int, needed: int, distinct: int, labelled: bool) -> Words:
    """`distinct` counts copies and groups once. `labelled`: more outputs alone would not do."""
    given, wanted = count(outputs, "output"), "outputs"
    if distinct < outputs:
        given += f", but only {distinct:,} without copies and groups"
        wanted = "unrelated ones"
    if labelled:
        wanted += ", and have people label a draw from them, as the judge errs too"
    return f"With {given}, chance could explain the gap.", f"Check about {needed:,} {wanted}."


@reason()
def small_sample(*, sample: int, needed: int, outputs: int) -> Words:
    whole = f"Check all {outputs:,} outputs, without {option('sample')}."
    return (
        f"With a sample of {sample:,}, chance could explain the gap.",
        whole if needed >= outputs else f"Check a larger one, with {option(sample=needed)}.",
    )


@reason()
def too_close() -> Words:
    return (
        "It is so close that no practical number of outputs would decide.",
        "Improve the outputs, and check them again.",
    )


@reason()
def perfect_threshold() -> Words:
    return (
        "No number of outputs can show that every output passes.",
        f"Set {option('min_pass_rate')} under 100%, such as 0.95.",
    )


@reason()
def missing_outputs(*, outputs: int) -> Words:
    return (
        f"There is no output for {count(outputs, 'input')} that another release answered.",
        f"Add their outputs, or say with {option(allow_missing=True)} that they were dropped on "
        "purpose.",
    )


@reason()
def unscored_outputs(*, outputs: int, cause: str | None) -> Words:
    return (
        f"The judge gave no verdict on {count(outputs, 'output')} ({cause}).",
        "Mend that, and run this again. Each verdict's `problem` says what happened.",
    )


@reason()
def unlike_outputs(
    *, outputs: int, respect: str, draw: dict[str, Any], is_judged: bool, checked: bool
) -> Words:
    """`is_judged`: the file holds verdicts. `checked`: the judge failed a check of such outputs."""
    unlike = f"The labelled cases differ from {count(outputs, 'output')} in their {respect}"
    if checked:
        return f"{unlike}, and the judge failed a spot check of such outputs.", _drawing(**draw)
    given = {"verdicts" if is_judged else "cases": draw["file"]}
    command = step("spot_check", draw["set_path"], draw["judge"], **given)
    check = either(terminal=command, python=f"{step('spot_check')} on {draw['file']}")
    return f"{unlike}, so the judge is untested on those.", f"Have people check some, with {check}."


@reason()
def unlabelled_outputs(*, labels: int, draw: dict[str, Any]) -> Words:
    problem = "The judge's errors on these outputs are not known well enough."
    if labels:
        problem = f"{count(labels, 'label')} on these outputs leave too wide an interval."
    return problem, _drawing(**draw)


@reason()
def unconfirmed_change(*, judge_sees: str, draw: dict[str, Any]) -> Words:
    problems = {
        "better": "The judge sees a rise, which may only be its liking for the new style.",
        "worse": "People have not confirmed the fall.",
        "unclear": "The judge sees no clear change.",
    }
    return problems[judge_sees], _drawing(**draw)


@reason()
def unlike_cases(*, cases: int, respect: str) -> Words:
    """For a single output or for pairs, which no spot check covers."""
    return (
        f"The judge is untested on {count(cases, 'case')}, unlike the labelled ones in {respect}.",
        f"Add such cases to the set and label them, and run {step('certify')}.",
    )


@reason()
def unfinished_labels(*, cases: int, needs: str, set_path: str) -> Words:
    """`needs`: "label", "settle" or "certify"."""
    again = f"{step('certify')} and this check again."
    if needs == "certify":
        return f"The certificate lacks the labels of {count(cases, 'case')}.", f"Run {again}"
    problem = "The raters disagree on" if needs == "settle" else "Labels are still needed for"
    return f"{problem} {count(cases, 'case')}.", f"Run {step(needs, set_path)}. Then run {again}"


@reason()
def unusable_baseline(*, name: str) -> Words:
    return (
        f"The baseline {name} holds no verdicts of this judge on this criterion.",
        f"Check that release's outputs again, with {option(save_baseline=name)}.",
    )


@reason()
def verdicts_of_another_judge(*, criterion: str) -> Words:
    return (
        f"{criterion}: these verdicts are not from the certified judge.",
        f"If the judge was edited, run {step('certify')}; otherwise judge the outputs again.",
    )


@reason()
def verdicts_of_another_model(*, change: str) -> Words:
    return change, f"Run {step('certify', cache=False)}."


@reason()
def check_not_finished(*, is_bad_input: bool) -> Words:
    """Stands in for an error's own message, which may quote a case."""
    return (
        "A file or an option could not be used." if is_bad_input else "The check was cut short.",
        "Mend what the job's log names, and run it again.",
    )


def _drawing(*, set_path: str, judge: str, file: str, size: int, options: dict[str, Any]) -> str:
    call = step("draw", file, set_path, size=size, **options)
    draw = either(terminal=call, python=f"{call} on {file}")
    what, again = "these outputs", "this check again"
    if old := options.get("against"):
        what, again = "the inputs, with both answers", f"{again}, with {option(against=old)}"
    return (
        f"Have people label {size:,} of {what}: draw them with {draw}. Then run "
        f"{step('certify', set_path, judge)} and {again}."
    )
