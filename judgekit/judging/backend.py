"""What the runner asks of a back end."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from judgekit.advice import option
from judgekit.display import count
from judgekit.errors import RunStoppedError
from judgekit.judging.tasks import Question
from judgekit.judging.verdicts import Answer


class Reply(NamedTuple):
    """What came back from one call, not yet read."""

    text: str | None = None
    model: str | None = None
    system_fingerprint: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    seconds: float | None = None
    time: float | None = None
    problem: str | None = None
    # The probability of each level, as a JSON object.
    probabilities: str | None = None


class OutOfCallsError(RunStoppedError):
    def __init__(self, max_calls: int | None) -> None:
        super().__init__(
            f"Stopped at the cap of {count(max_calls or 0, 'call')}. Finished calls are cached: "
            f"run again to go on, or raise {option('max_calls')}."
        )


class Budget:
    """Counts every request of a job, retries included, against an optional cap."""

    def __init__(self, max_calls: int | None = None) -> None:
        self.max_calls, self.calls = max_calls, 0
        self._lock = threading.Lock()

    @classmethod
    def of(cls, max_calls: "int | Budget | None") -> "Budget":
        return max_calls if isinstance(max_calls, Budget) else cls(max_calls)

    def spend(self) -> None:
        with self._lock:
            if self.max_calls is not None and self.calls >= self.max_calls:
                raise OutOfCallsError(self.max_calls)
            self.calls += 1


Call = Callable[[Question], Reply]


class Backend(Protocol):
    workers: int

    def key(self, question: Question) -> bytes | None:
        """A hash of all that decides the reply, or None if replies must not be cached."""

    def check_credentials(self) -> None:
        """Stop now if calling would fail for want of a key."""
        return

    def connect(self, budget: Budget) -> AbstractContextManager[Call]:
        """Get ready to be called, from several threads at once."""

    def read(self, question: Question, text: str) -> Answer: ...
