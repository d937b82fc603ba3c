"""Getting questions answered: from the cache where possible, and else by calls in parallel.

Calls run on threads, not on an event loop, so a run is the same in a terminal and in Jupyter.
"""

import queue
import sys
import threading
import time
from collections import deque
from collections.abc import Collection, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC, datetime

from judgekit.errors import CertificateError, RunStoppedError
from judgekit.judging.backends.base import Backend, Budget, Call, OutOfCallsError, Reply
from judgekit.judging.cache import Cache
from judgekit.judging.tasks import Question
from judgekit.judging.verdicts import Answer

MAX_SAME_FAILURES = 8


@dataclass
class Session:
    """What the judges of one run share."""

    cache: Cache
    budget: Budget = field(default_factory=Budget)
    reuse: bool = True
    progress: bool = True
    # With these given, an answer by any other model stops the run.
    models: Collection[str] = ()
    cached: int = 0

    def look_up(
        self, backend: Backend, questions: Sequence[Question]
    ) -> tuple[list[Answer | None], dict[bytes | int, list[int]]]:
        """The cached answers, and the positions of the others by request, as some are the same."""
        keys = [backend.key(question) for question in questions]
        replies = self.cache.get([key for key in keys if key]) if self.reuse else {}
        answers: list[Answer | None] = []
        waiting: dict[bytes | int, list[int]] = {}
        for position, (question, key) in enumerate(zip(questions, keys, strict=True)):
            reply = replies.get(key) if key else None
            if reply and self._is_expected(reply):
                answers.append(_read(backend, question, reply))
            else:
                answers.append(None)
                waiting.setdefault(key or position, []).append(position)
        return answers, waiting

    def answer(
        self, backend: Backend, questions: Sequence[Question], title: str
    ) -> tuple[list[Answer], list[Reply]]:
        """An answer for each question, in order, and the replies that had to be paid for."""
        answers, waiting = self.look_up(backend, questions)
        self.cached += len(questions) - sum(map(len, waiting.values()))
        paid = []
        asked = {key: questions[positions[0]] for key, positions in waiting.items()}
        with closing(self._fetch(backend, asked, title)) as replies:
            for key, reply in replies:
                paid.append(reply)
                for position in waiting[key]:
                    answers[position] = answer = _read(backend, questions[position], reply)
                if answer.score is not None and isinstance(key, bytes):
                    self.cache.put(key, reply)
        return [answer for answer in answers if answer], paid

    def _fetch(
        self, backend: Backend, asked: dict[bytes | int, Question], title: str
    ) -> Generator[tuple[bytes | int, Reply], None, None]:
        if not asked:
            return
        from tqdm.auto import tqdm

        failures: deque[str | None] = deque(maxlen=MAX_SAME_FAILURES)
        hidden = False if _in_notebook() else None  # None hides it in a log.
        with (
            backend.connect(self.budget) as call,
            tqdm(
                desc=title, total=len(asked), unit="call", disable=not self.progress or hidden
            ) as bar,
            closing(_in_parallel(call, asked, backend.workers)) as replies,
        ):
            for key, reply in replies:
                if not self._is_expected(reply):
                    raise CertificateError(
                        f"The provider now answers with {reply.model}, but the certificate is for "
                        f"{', '.join(self.models)}. Run `judgekit calibrate --no-cache`."
                    )
                yield key, reply
                bar.update()
                failures.append(reply.problem)
                same = failures.count(reply.problem) == MAX_SAME_FAILURES
                if same and reply.problem and reply.problem.startswith("failed"):
                    raise RunStoppedError(
                        f"{title}: {MAX_SAME_FAILURES} calls in a row {reply.problem}. "
                        "Finished calls are cached: mend this, then run again."
                    )

    def _is_expected(self, reply: Reply) -> bool:
        return not self.models or reply.model is None or reply.model in self.models


def _read(backend: Backend, question: Question, reply: Reply) -> Answer:
    if reply.problem:
        answer = Answer(problem=reply.problem, raw=reply.text)
    else:
        answer = backend.read(question, reply.text or "")
    answer.reported_model, answer.system_fingerprint = reply.model, reply.system_fingerprint
    answer.input_tokens, answer.output_tokens = reply.input_tokens, reply.output_tokens
    answer.seconds, answer.time = reply.seconds, datetime.fromtimestamp(reply.time or 0, UTC)
    return answer


def _in_parallel(
    call: Call, asked: dict[bytes | int, Question], workers: int
) -> Generator[tuple[bytes | int, Reply], None, None]:
    """Yield replies as they come. Threads are daemons, so an interrupt waits for no hung call."""
    todo = deque(asked.items())
    done: queue.SimpleQueue[tuple[bytes | int, Reply] | BaseException | None] = queue.SimpleQueue()

    def work() -> None:
        try:
            for key, question in _drain(todo):
                started = time.monotonic()
                reply = call(question)
                seconds = reply.seconds or round(time.monotonic() - started, 3)
                done.put((key, reply._replace(seconds=seconds, time=time.time())))
            done.put(None)
        except BaseException as error:
            done.put(error)

    working, stop = min(workers, len(asked)), None
    try:
        for _ in range(working):
            threading.Thread(target=work, daemon=True).start()
        # After a fatal error, what has already arrived is still handed over to be cached.
        while working and not (stop and done.empty() and not isinstance(stop, OutOfCallsError)):
            try:
                outcome = done.get(timeout=0.2)  # Windows cannot interrupt an endless wait.
            except queue.Empty:
                continue
            except KeyboardInterrupt as interrupt:
                outcome = interrupt
            if isinstance(outcome, tuple):
                yield outcome
                continue
            working -= not isinstance(outcome, KeyboardInterrupt)
            if outcome and (stop is None or isinstance(stop, OutOfCallsError)):
                stop = outcome
                todo.clear()
    finally:
        todo.clear()
    if stop:
        raise stop


def _drain(todo: deque[tuple[bytes | int, Question]]) -> Iterator[tuple[bytes | int, Question]]:
    while True:
        try:
            yield todo.popleft()
        except IndexError:
            return


def _in_notebook() -> bool:
    return "ipykernel" in sys.modules
