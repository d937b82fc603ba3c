"""Work in parallel: on threads, not on an event loop, so that it is the same inside Jupyter."""

import queue
import threading
from collections import deque
from collections.abc import Callable, Collection, Generator
from contextlib import suppress
from contextvars import copy_context
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_parallel(
    work: Callable[[Item], Result], items: Collection[Item], workers: int
) -> Generator[Result, None, None]:
    """Yield results as they come. After an error, or once closed, no more work is started."""
    todo = deque(items)
    done: queue.SimpleQueue[Result | BaseException] = queue.SimpleQueue()

    def keep_working() -> None:
        while True:
            try:
                item = todo.popleft()
            except IndexError:
                return
            try:
                done.put(work(item))
            except BaseException as error:
                todo.clear()
                done.put(error)

    try:
        # Daemons, unlike an executor's threads, let an interrupt leave a hung call behind.
        for _ in range(min(workers, len(items))):
            # A copy of the context each, so that a worker words its advice as its caller would.
            threading.Thread(target=copy_context().run, args=[keep_working], daemon=True).start()
        for _ in items:
            outcome = _next(done)
            if isinstance(outcome, BaseException):
                raise outcome
            yield outcome
    finally:
        todo.clear()


def _next(done: queue.SimpleQueue[Result]) -> Result:
    while True:
        with suppress(queue.Empty):
            return done.get(timeout=0.2)  # Windows cannot interrupt an endless wait.
