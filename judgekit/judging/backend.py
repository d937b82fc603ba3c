"""What the runner works with: tasks, their questions, the backend that answers, and the cache.

Each kind of judge is a subclass of `Backend`, listed in `judge.BACKENDS`.
"""

import sqlite3
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, fields
from functools import cached_property
from operator import attrgetter
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from judgekit import workspace
from judgekit.advice import option
from judgekit.cases import Case
from judgekit.conversations.turns import format_for
from judgekit.display import count
from judgekit.errors import InputError, RunStoppedError
from judgekit.files import digest
from judgekit.judging.prompts import Render
from judgekit.judging.runs import Answer, Verdict
from judgekit.judging.settings import TaskSettings
from judgekit.modes import Mode
from judgekit.reasons import Words, reason
from judgekit.rubric import Criterion

if TYPE_CHECKING:
    from judgekit.judging.judge import Judge

answer_values = attrgetter(*(field.name for field in fields(Answer)))


def fingerprint_of(parts: Mapping[str, str]) -> str:
    return digest(sorted(parts.items()))


@dataclass(frozen=True, eq=False)
class Task:
    """One judge on one criterion. `parts` is all that can change its verdicts."""

    backend: "Backend"
    criterion: Criterion
    mode: Mode
    settings: TaskSettings
    render: Render
    prompt: str
    prompt_version: str
    cuts: tuple[float, ...]
    parts: dict[str, str]
    # The same criterion for a cascade's second judge, and for the other judges that a fit weighs.
    second: "Task | None"
    jury: dict[str, "Task"]

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint_of(self.parts)

    @cached_property
    def prompt_hash(self) -> str:
        return digest(self.prompt)

    def shows(self, text: str) -> bool:
        """Whether the prompt has a place for this text of a case."""
        return f"{{{{{text}}}}}" in self.prompt

    def verdict(self, case: Case, answer: Answer) -> Verdict:
        """An answer, with the case and the judge that it rests on."""
        texts: dict[str, Any] = case.texts
        return Verdict(
            *answer_values(answer),
            format=format_for(texts),
            case=case.id,
            criterion=self.criterion.name,
            **texts,
            tags=case.tags,
            group=case.group,
            requested_model=self.backend.settings.model,
            prompt_version=self.prompt_version,
            prompt_hash=self.prompt_hash,
            fingerprint=self.fingerprint,
        )


# One verdict to be given.
Assignment = tuple[Case, Task]


@dataclass(slots=True)
class Question:
    """One call's worth of work. It holds only the texts that a judge may see."""

    task: Task
    texts: dict[str, str]
    repeat: int

    @property
    def prompt(self) -> str:
        return self.task.render(self.texts)


class Reply(NamedTuple):
    """What came back from one call, not yet read. The cache has a column for each field."""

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
    cache_write_tokens: int | None = None
    service_tier: str | None = None
    host: str | None = None


@reason()
def run_stopped(*, problem: str, remedy: str) -> Words:
    return problem, remedy


def stopped(problem: str, remedy: str, *, note: str = "") -> RunStoppedError:
    """The error that ends a run. A server's words can echo a case, so they go in the `note`."""
    error = RunStoppedError(
        f"{problem} {remedy}", reason=run_stopped(problem=problem, remedy=remedy)
    )
    if note:
        error.add_note(note)
    return error


@reason()
def out_of_calls(*, max_calls: int) -> Words:
    return (
        f"Stopped at the cap of {count(max_calls, 'call')}.",
        f"Finished calls are cached: run again to go on, or raise {option('max_calls')}.",
    )


class OutOfCallsError(RunStoppedError):
    def __init__(self, max_calls: int | None) -> None:
        why = out_of_calls(max_calls=max_calls or 0)
        super().__init__(f"{why.problem} {why.remedy}", reason=why)


class Budget:
    """Counts requests, retries included, against a cap. Runs that are given the same share it."""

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


class Backend:
    """How one kind of judge is prompted and asked. Making one needs no key, and calls nothing."""

    kind: ClassVar[str]
    # What the `model` of such a judge may have before its slash.
    providers: ClassVar[Collection[str]]
    # The keys of a judge file that other kinds refuse.
    own_keys: ClassVar[Collection[str]] = ()

    def __init__(self, judge: "Judge") -> None:
        self.judge, self.settings = judge, judge.settings

    def check(self) -> None:
        """Raise an InputError for settings that are wrong whatever the rubric."""

    def starter(self) -> str:
        """What a new judge file holds below its `model`."""
        return ""

    def prompt(
        self, template: str | None, criterion: Criterion, mode: Mode, settings: TaskSettings
    ) -> Render:
        """How a case becomes a prompt. Unless overridden, the template is only fingerprinted."""
        return lambda _: template or ""

    def cuts(self, criterion: Criterion, settings: TaskSettings) -> tuple[float, ...]:
        """Where its probability changes level, if that is how it gives one."""
        return ()

    def parts(self, criterion: Criterion, settings: TaskSettings) -> dict[str, object]:
        """What this kind adds to the fingerprint. A part that is None is left out."""
        return {}

    @property
    def destination(self) -> str:
        """The model, and where the texts go."""
        return f"{self.settings.model}, on this machine"

    @property
    def workers(self) -> int:
        """How many calls are made at once."""
        return self.settings.concurrency or 1

    @property
    def may_cut_prompts(self) -> bool:
        """Whether its server may drop part of a long prompt without saying so."""
        return False

    def recorded(self, assignments: Sequence[Assignment]) -> list[Answer] | None:
        """The answers, for a judge that gave them elsewhere. It is then never called."""
        return None

    def key(self, question: Question) -> bytes | None:
        """A hash of all that decides the reply, or None if replies must not be cached."""
        return None

    def check_credentials(self) -> None:
        """Stop now if calling would fail for want of a key."""

    def connect(self, budget: Budget) -> AbstractContextManager[Call]:
        """Get ready to be called, from several threads at once."""
        raise NotImplementedError

    def read(self, question: Question, reply: Reply) -> Answer:
        """The level and the evidence in a reply that came without a problem."""
        raise NotImplementedError

    def cost(self, reply: Reply) -> float | None:
        """What a reply cost, in US dollars."""
        tokens = reply.input_tokens, reply.output_tokens, reply.cache_write_tokens
        return self.settings.cost(*tokens, reply.service_tier)

    def number(self, verdict: Verdict) -> float | None:
        """The number that the judge gave, if it gives any. A fit can read one that is no level."""
        return None

    def warnings(self, models: Collection[str], paid: Sequence[Reply]) -> Iterable[str]:
        """What needs a look after a run, given who answered and the replies that were paid for."""
        return ()


# The cache: replies already paid for, in SQLite, which several processes can share


_COLUMNS = ", ".join(Reply._fields)
_BATCH = 500
_REPLACE = f"REPLACE INTO replies (key, {_COLUMNS}) VALUES (?{', ?' * len(Reply._fields)})"
_WAIT_SECONDS = 30
_DISK_ERRORS = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)


class Cache:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database, self._lock = database, threading.Lock()

    def get(self, keys: Sequence[bytes | None]) -> Iterator[Reply | None]:
        """The reply for each key, in order. Only a batch at a time is held in memory."""
        for start in range(0, len(keys), _BATCH):
            batch = keys[start : start + _BATCH]
            query = (
                f"SELECT key, {_COLUMNS} FROM replies WHERE key IN ({','.join('?' * len(batch))})"
            )
            found = {row[0]: Reply._make(row[1:]) for row in self._database.execute(query, batch)}
            yield from map(found.get, batch)

    def put(self, key: bytes, reply: Reply | None) -> None:
        """Committed at once, so that a killed run keeps it. None forgets the earlier reply."""
        with self._lock:
            if reply is None:
                self._database.execute("DELETE FROM replies WHERE key = ?", (key,))
            else:
                self._database.execute(_REPLACE, (key, *reply))

    def close(self) -> None:
        with self._lock:  # After an interrupt, a worker may still be writing.
            self._database.close()


@contextmanager
def open_cache() -> Iterator[Cache]:
    """The workspace's cache."""
    path = workspace.scratch("cache.sqlite")
    try:
        database = sqlite3.connect(
            path, _WAIT_SECONDS, isolation_level=None, check_same_thread=False
        )
        with closing(Cache(database)) as cache:
            _prepare(database)
            yield cache
    except sqlite3.DatabaseError as error:
        # The low byte is the kind of error. A full disk can also show as a failure to write.
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in _DISK_ERRORS:
            raise InputError(
                f"{path}: cannot be written ({error}). Check that the disk has room, then run "
                "again. Keep this file: it holds the replies that were paid for."
            ) from None
        raise InputError(
            f"{path}: the cache cannot be used ({error}). It holds nothing but replies that can "
            "be asked for again, so it is safe to delete."
        ) from None


def _prepare(database: sqlite3.Connection) -> None:
    # Switching to WAL does not wait for a lock, so two processes that start together can collide.
    deadline = time.monotonic() + _WAIT_SECONDS
    while True:
        try:
            database.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.05)
    database.execute("PRAGMA synchronous = NORMAL")
    database.execute(
        f"CREATE TABLE IF NOT EXISTS replies (key BLOB PRIMARY KEY, {_COLUMNS}) WITHOUT ROWID"
    )
    for column in _missing_columns(database):
        try:
            database.execute(f"ALTER TABLE replies ADD COLUMN {column}")
        except sqlite3.OperationalError:
            if column in _missing_columns(database):  # Another process may have been quicker.
                raise


def _missing_columns(database: sqlite3.Connection) -> list[str]:
    present = {row[1] for row in database.execute("PRAGMA table_info(replies)")}
    return [column for column in Reply._fields if column not in present]
