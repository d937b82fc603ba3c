"""From cases to questions, and from their answers back to one verdict per case and criterion."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields, replace
from operator import attrgetter
from typing import Any, TypeVar

from judgekit.cases import Case
from judgekit.conversations.judged import shown
from judgekit.conversations.stored import format_for
from judgekit.judging.settings import JudgeSettings
from judgekit.judging.tasks import Question, Task
from judgekit.judging.verdicts import Answer, Verdict
from judgekit.modes import Mode

# One verdict to be given.
Assignment = tuple[Case, Task]
Amount = TypeVar("Amount", int, float)

_answer_values = attrgetter(*(field.name for field in fields(Answer)))


def questions(assignments: Sequence[Assignment], repeats: range) -> Iterator[Question]:
    """For each assignment and repeat, one question or, for a pair, one in each order."""
    for case, task in assignments:
        texts = case.texts
        if not task.mode.compares:
            texts.pop("output_b", None)
        texts = shown(texts, task.criterion.judges)
        for repeat in repeats:
            yield Question(task, texts, repeat)
            if task.mode.compares:
                yield Question(task, Mode.swap(texts), repeat)


def verdicts(
    assignments: Sequence[Assignment],
    answers: Iterable[Answer],
    repeats: int,
    settings: JudgeSettings,
) -> Iterator[Verdict]:
    """`answers` come in the order of `questions`."""
    remaining = iter(answers)
    for case, task in assignments:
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
    texts: dict[str, Any] = case.texts
    return Verdict(
        *_answer_values(answer),
        format=format_for(texts),
        case=case.id,
        criterion=task.criterion.name,
        **texts,
        tags=case.tags,
        group=case.group,
        requested_model=settings.model,
        prompt_version=task.prompt_version,
        prompt_hash=task.prompt_hash,
        fingerprint=task.fingerprint,
        cost=settings.cost(answer.input_tokens, answer.output_tokens),
    )


def answer_of(verdict: Verdict) -> Answer:
    return Answer(*_answer_values(verdict))


def total(*amounts: Amount | None) -> Amount | None:
    """The sum of the amounts that are known, or None if none is."""
    known = [amount for amount in amounts if amount is not None]
    return sum(known[1:], known[0]) if known else None


def _mapped_back(swapped: Answer) -> Answer:
    back = replace(swapped, score=swapped.score and Mode.swap_level(swapped.score))
    if shown := swapped.probabilities:
        back.probabilities = {level: shown[Mode.swap_level(level)] for level in shown}
    return back


def _reconciled(given: Answer, swapped: Answer) -> Answer:
    """Both orders must be scored, and a verdict that changes with the order is a tie."""
    both = replace(
        given,
        input_tokens=total(given.input_tokens, swapped.input_tokens),
        output_tokens=total(given.output_tokens, swapped.output_tokens),
        seconds=total(given.seconds, swapped.seconds),
        quote_found=swapped.quote_found if given.quote_found else given.quote_found,
        probability=None,
        probabilities=None,
    )
    if (first := given.probabilities) and (second := swapped.probabilities):
        both.probabilities = {level: (first[level] + second[level]) / 2 for level in first}
    if given.score is None or swapped.score is None:
        return replace(both, score=None, problem=given.problem or swapped.problem)
    if given.score != swapped.score:
        explanation = f"A tie, as the judge said {given.score}, and {swapped.score} once swapped."
        return replace(both, score="tie", explanation=explanation)
    return both
