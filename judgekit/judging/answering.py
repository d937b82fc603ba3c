"""From cases to questions, and from their answers back to one verdict per case and criterion."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields, replace
from operator import attrgetter
from typing import TypeVar

from judgekit.cases import Case
from judgekit.judging.settings import JudgeSettings, TaskSettings
from judgekit.judging.tasks import Question, Task
from judgekit.judging.verdicts import Answer, Verdict
from judgekit.modes import Mode

Job = tuple[Case, Task]
Amount = TypeVar("Amount", int, float)

_answer_values = attrgetter(*(field.name for field in fields(Answer)))


def questions(jobs: Sequence[Job], repeats: int) -> Iterator[Question]:
    """For each job and repeat, one question or, for a pair, one in each order."""
    for case, task in jobs:
        texts = case.texts
        if not task.mode.compares:
            texts.pop("output_b", None)
        for repeat in range(repeats):
            yield Question(task, texts, repeat)
            if task.mode.compares:
                swapped = {"output": texts["output_b"], "output_b": texts["output"]}
                yield Question(task, texts | swapped, repeat)


def verdicts(
    jobs: Sequence[Job], answers: Iterable[Answer], repeats: int, settings: JudgeSettings
) -> Iterator[Verdict]:
    """`answers` come in the order of `questions`."""
    remaining = iter(answers)
    for case, task in jobs:
        orders = None
        if task.mode.compares:
            pairs = [[next(remaining), _mapped_back(next(remaining))] for _ in range(repeats)]
            orders, rounds = pairs[0], [_reconciled(*pair) for pair in pairs]
        else:
            rounds = [next(remaining) for _ in range(repeats)]
        verdict = to_verdict(rounds[0], case, task, settings)
        verdict.orders = orders
        verdict.repeats = [answer.score for answer in rounds] if repeats > 1 else None
        yield verdict


def to_verdict(answer: Answer, case: Case, task: Task, settings: JudgeSettings) -> Verdict:
    prices = settings.prices
    return Verdict(
        *_answer_values(answer),
        case=case.id,
        criterion=task.criterion.name,
        input=case.input,
        context=case.context,
        reference=case.reference,
        output=case.output,
        output_b=case.output_b,
        tags=case.tags,
        group=case.group,
        requested_model=settings.model,
        prompt_version=task.prompt_version,
        prompt_hash=task.prompt_hash,
        fingerprint=task.fingerprint,
        cost=prices.cost(answer.input_tokens, answer.output_tokens) if prices else None,
    )


def is_unsure(verdict: Verdict, settings: TaskSettings, thresholds: Sequence[float]) -> bool:
    """Whether a cascade should hand this verdict to its second judge."""
    near_a_threshold = any(
        abs(answer.probability - threshold) < settings.unsure_margin
        for answer in verdict.orders or (verdict,)
        if answer.probability is not None
        for threshold in thresholds
    )
    return (
        verdict.score is None
        or verdict.quote_found is False
        or verdict.flipped
        or verdict.score in settings.unsure_levels
        or near_a_threshold
    )


def escalated(first: Verdict, second: Verdict) -> Verdict:
    """The second judge's verdict as the cascade's, at the cost of both."""
    return replace(
        second,
        fingerprint=first.fingerprint,
        escalated_from=Answer(*_answer_values(first)),
        cost=total(first.cost, second.cost),
        seconds=total(first.seconds, second.seconds),
    )


def total(*amounts: Amount | None) -> Amount | None:
    """The sum of the amounts that are known, or None if none is."""
    known = [amount for amount in amounts if amount is not None]
    return sum(known[1:], known[0]) if known else None


def _mapped_back(swapped: Answer) -> Answer:
    return replace(swapped, score=swapped.score and Mode.swap_level(swapped.score))


def _reconciled(given: Answer, swapped: Answer) -> Answer:
    """Both orders must be scored, and a verdict that changes with the order is a tie."""
    both = replace(
        given,
        input_tokens=total(given.input_tokens, swapped.input_tokens),
        output_tokens=total(given.output_tokens, swapped.output_tokens),
        seconds=total(given.seconds, swapped.seconds),
        quote_found=swapped.quote_found if given.quote_found else given.quote_found,
        probability=None,
    )
    if given.score is None or swapped.score is None:
        return replace(both, score=None, problem=given.problem or swapped.problem)
    if given.score != swapped.score:
        explanation = f"A tie, as the judge said {given.score}, and {swapped.score} once swapped."
        return replace(both, score="tie", explanation=explanation)
    return both
