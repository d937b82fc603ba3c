"""Getting questions answered: from the cache where possible, and else by calls in parallel."""

import json
import sys
import time
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING, NoReturn

from judgekit.advice import step
from judgekit.errors import CertificateError, RunStoppedError
from judgekit.judging.backend import Backend, Budget, Call, OutOfCallsError, Reply
from judgekit.judging.cache import Cache
from judgekit.judging.cut_prompts import cut_problem
from judgekit.judging.options import Options
from judgekit.judging.parallel import in_parallel
from judgekit.judging.tasks import Question
from judgekit.judging.verdicts import Answer
from judgekit.rubric import Criterion

if TYPE_CHECKING:
    from tqdm import tqdm

MAX_SAME_FAILURES = 8

# A request's key in the cache or, if it may not be cached, its question's position.
Key = bytes | int


@dataclass
class Session:
    """What the judges of one run share."""

    cache: Cache
    options: Options
    budget: Budget
    cached: int = 0

    def look_up(
        self, backend: Backend, questions: Sequence[Question]
    ) -> tuple[list[Answer | None], dict[Key, list[int]]]:
        """The cached answers, and the positions of the others by request, as some are the same."""
        keys = [backend.key(question) for question in questions]
        replies = self.cache.get([key for key in keys if key]) if self.options.cache else {}
        answers: list[Answer | None] = []
        waiting: dict[Key, list[int]] = {}
        for position, (question, key) in enumerate(zip(questions, keys, strict=True)):
            reply = replies.get(key) if key else None
            answer = (
                _read(backend, question, reply) if reply and self._still_counts(reply) else None
            )
            # An earlier release may have stored a reply that this one finds doubtful.
            if answer and answer.score is not None:
                answers.append(answer)
            else:
                answers.append(None)
                waiting.setdefault(key or position, []).append(position)
        return answers, waiting

    def answer(
        self,
        backend: Backend,
        questions: Sequence[Question],
        title: str,
        checks: Sequence[Callable[[], None]] = (),
    ) -> tuple[list[Answer], list[Reply]]:
        """An answer for each question, in order, and the replies that had to be paid for.

        `checks` are made before the first call, and not at all if the cache has every answer.
        """
        answers, waiting = self.look_up(backend, questions)
        cached = len(questions) - sum(map(len, waiting.values()))
        self.cached += cached

        def ask(key: Key) -> Reply | None:
            # The worker itself stores the reply, so an interrupt finds none waiting in a queue.
            try:
                reply = self._ask(call, questions[waiting[key][0]])
            except OutOfCallsError:
                return None
            for position in waiting[key]:
                answers[position] = answer = _read(backend, questions[position], reply)
            if isinstance(key, bytes):
                self.cache.put(key, None if answer.score is None else reply)
            return reply

        paid = []
        if waiting:
            for check in checks:
                check()
            streak = _Streak(title, resumed=cached > 0)
            with (
                backend.connect(self.budget) as call,
                _progress_bar(title, len(waiting), self.options.progress) as bar,
                closing(self._in_turn(ask, list(waiting), backend.workers)) as replies,
            ):
                for reply in filter(None, replies):
                    paid.append(reply)
                    bar.update()
                    streak.note(reply.problem)
        # Calls under way at the cap were paid for, so they were left to finish.
        if len(paid) < len(waiting):
            raise OutOfCallsError(self.budget.max_calls)
        return [answer for answer in answers if answer], paid

    def _in_turn(
        self, ask: Callable[[Key], Reply | None], keys: Sequence[Key], workers: int
    ) -> Generator[Reply | None, None, None]:
        """Where a model is expected, one call goes ahead, so that another model costs only one."""
        ahead = 1 if self.options.expect_models else 0
        yield from in_parallel(ask, keys[:ahead], 1)
        yield from in_parallel(ask, keys[ahead:], workers)

    def _ask(self, call: Call, question: Question) -> Reply:
        started = time.monotonic()
        reply = call(question)
        if not self._is_expected(reply):
            raise CertificateError(
                f"The provider now answers with {reply.model}, but the certificate is for "
                f"{', '.join(self.options.expect_models)}. Run {step('certify', cache=False)}."
            )
        seconds = time.monotonic() - started if reply.seconds is None else reply.seconds
        return reply._replace(seconds=round(seconds, 3), time=time.time())

    def _is_expected(self, reply: Reply) -> bool:
        expected = self.options.expect_models
        return not expected or reply.model is None or reply.model in expected

    def _still_counts(self, cached: Reply) -> bool:
        moment = self.options.not_before
        is_too_old = moment is not None and (cached.time or 0) < moment.timestamp()
        return not is_too_old and self._is_expected(cached)


class _Streak:
    """Stops a run in which call after call fails in the same way."""

    def __init__(self, title: str, *, resumed: bool) -> None:
        self._title, self._kind, self._length = title, "", 0
        # Cases that the provider rejects are never cached, so a rerun begins with all of them.
        self._among_leftovers = resumed

    def note(self, problem: str | None) -> None:
        self._among_leftovers &= problem is not None
        fatal = ("failed",) if self._among_leftovers else ("failed", "rejected")
        # The provider's own words are left out, as they can hold a new request id each time.
        kind = ":".join((problem or "").split(":")[:2])
        self._kind, self._length = kind, self._length + 1 if kind == self._kind else 1
        if self._length >= MAX_SAME_FAILURES and kind.startswith(fatal):
            raise RunStoppedError(
                f"{self._title}: stopped after {self._length} calls in a row ended alike "
                f"({problem}). Finished calls are cached: mend this, then run again."
            )


def _read(backend: Backend, question: Question, reply: Reply) -> Answer:
    if problem := cut_problem(question, reply.input_tokens) or reply.problem:
        answer = Answer(problem=problem, raw=reply.text)
    else:
        answer = backend.read(question, reply.text or "")
    if reply.probabilities and answer.score is not None:
        # The cache holds only the levels' own, as the pass line can move without a new call.
        answer.probabilities = json.loads(reply.probabilities)
        answer.probability = _as_one_number(answer.probabilities, question.task.criterion)
    answer.reported_model, answer.system_fingerprint = reply.model, reply.system_fingerprint
    answer.input_tokens, answer.output_tokens = reply.input_tokens, reply.output_tokens
    answer.seconds, answer.time = reply.seconds, datetime.fromtimestamp(reply.time or 0, UTC)
    return answer


def _as_one_number(probabilities: Mapping[str, float], criterion: Criterion) -> float:
    if criterion.passing:
        number = sum(probabilities[level] for level in criterion.passing)
    else:
        mean_rank = sum(criterion.rank(level) * share for level, share in probabilities.items())
        number = mean_rank / (len(probabilities) - 1)
    return min(round(number, 6), 1.0)


def _progress_bar(title: str, total: int, wanted: bool) -> "tqdm[NoReturn]":
    from tqdm.auto import tqdm

    watched = "ipykernel" in sys.modules or sys.stderr.isatty()
    return tqdm(desc=title, total=total, unit="call", disable=not (wanted and watched))
