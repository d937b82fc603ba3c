"""Running a judge: make the requests, look in the cache, and send the rest.

A plan, or dry run, stops after the second step.
"""

import queue
import random
import sqlite3
import sys
import threading
import time
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from contextlib import (
    AbstractContextManager,
    ExitStack,
    closing,
    contextmanager,
    nullcontext,
    suppress,
)
from contextvars import copy_context
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, TypedDict, TypeVar

from judgekit import workspace
from judgekit.advice import option, step
from judgekit.cases import Case, check_cases
from judgekit.display import Block, Code, Displayed, Heading, Text, count, some
from judgekit.errors import CertificateError, InputError, JudgekitWarning, choices
from judgekit.judging.backend import Backend, Call, Question, Reply, Task, stopped
from judgekit.judging.backend import Budget as Budget
from judgekit.judging.combining import escalated, is_unsure, weigh, weighed_tasks
from judgekit.judging.model_names import known_family
from judgekit.judging.runs import Answer, Run, Usage, Verdict, cases_hash, total
from judgekit.judging.tokens import unscore_cut_prompts
from judgekit.modes import Mode
from judgekit.reasons import Words, reason
from judgekit.rubric import Rubric

if TYPE_CHECKING:
    from judgekit.judging.judge import Judge

MAX_SAME_FAILURES = 8
# Rough rules for English, and for a verdict with a short explanation and a quote.
CHARACTERS_PER_TOKEN = 4
TOKENS_PER_REPLY = 100

# A request's key in the cache or, if it may not be cached, its question's position.
Key = bytes | int
Item = TypeVar("Item")
Result = TypeVar("Result")


class RunOptions(TypedDict, total=False):
    """The keywords of `Judge.run` and `Judge.plan`, for functions that pass them on."""

    sample: int | None
    seed: int | None
    repeats: int
    cache: bool
    max_calls: int | Budget | None
    expect_models: Collection[str]
    not_before: datetime | None
    progress: bool


def check_options(names: Iterable[str]) -> None:
    """Refuse a misspelt option, also where no judge will be run."""
    known = RunOptions.__annotations__
    for name in sorted(set(names) - known.keys()):
        raise InputError(f"There is no option {name!r}. {choices(name, known)}")


@dataclass(frozen=True, repr=False)
class Plan(Displayed):
    """What a run would send and cost. The plans of several runs add up with `+`."""

    # The exact prompt for the first case, by criterion.
    prompts: dict[str, str] = field(default_factory=dict)
    calls: int = 0
    cached: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    # How many more calls a cascade makes if it escalates everything.
    escalations: int = 0
    # Each model that would be asked, with its address.
    destinations: tuple[str, ...] = ()

    def __add__(self, other: "Plan") -> "Plan":
        return Plan(
            # In this order, and with the earlier prompt where both have one.
            prompts=self.prompts | other.prompts | self.prompts,
            calls=self.calls + other.calls,
            cached=self.cached + other.cached,
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cost=total(self.cost, other.cost),
            escalations=self.escalations + other.escalations,
            destinations=tuple(dict.fromkeys(self.destinations + other.destinations)),
        )

    def blocks(self) -> Iterator[Block]:
        for criterion, prompt in self.prompts.items():
            yield Heading(f"The prompt for {criterion}, on the first case")
            yield Code(prompt or "(A function has no prompt.)")
        yield Heading("The run")
        yield from (Text(f"Judged by {destination}") for destination in self.destinations)
        money = "" if self.cost is None else f" That costs about ${self.cost:,.4f}."
        yield Text(f"{count(self.calls, 'call')} to make and {self.cached:,} in the cache.{money}")
        if self.input_tokens:
            yield Text(
                f"Roughly {self.input_tokens:,} tokens in and {self.output_tokens:,} out. "
                "A chat model that reasons first writes many more."
            )
        if self.escalations:
            yield Text(f"The second judge adds up to {count(self.escalations, 'call')}.")


class Runner:
    """One run or plan of a judge's tasks on some cases. `Judge.run` explains the options."""

    def __init__(
        self, judge: "Judge", rubric: Rubric, cases: Iterable[Case], options: RunOptions
    ) -> None:
        check_options(options)
        # Another tool's export need not hold all that its judge saw.
        only_reads = judge.kind == "outside" and not (judge.settings.fits or judge.second())
        mode = Mode.POINTWISE if only_reads else rubric.mode
        self._cases = list(check_cases(cases, mode).values())
        if not self._cases:
            raise InputError(f"There are no cases to judge. Add some with {step('import_cases')}.")
        rubric.require_written()
        self._card, self._tasks = judge.card(rubric), judge.tasks(rubric).values()
        self._options, self._budget = options, Budget.of(options.get("max_calls"))
        size, self._repeats = options.get("sample"), options.get("repeats", 1)
        if self._repeats < 1 or (size is not None and size < 1):
            raise InputError(f"{option('sample')} and {option('repeats')} must be 1 or more.")
        self._sampled_from = None
        if size and size < len(self._cases):
            self._sampled_from = len(self._cases)
            self._cases = sample_over_tags(self._cases, size, options.get("seed"))
        self._with_output = [case for case in self._cases if not case.crashed]
        # The cache and each backend's connection, which open on first use.
        self._resources = ExitStack()
        self._calls: dict[Backend, Call] = {}
        self._cached = 0
        self._paid: list[Answer] = []
        self._models: dict[Backend, set[str]] = defaultdict(set)

    def plan(self) -> Plan:
        """What `run` would send and cost. It makes no call and needs no key."""
        asked = [each for task in self._tasks for each in weighed_tasks(task).values()]
        with self._resources:
            plans = (self._plan(task, repeat) for task in asked for repeat in range(self._repeats))
            return sum(plans, Plan())

    def run(self) -> Run:
        """Get a verdict for each case and task."""
        calls_before, card = self._budget.calls, self._card
        with self._resources:
            judged = {task: iter(self._repeated(task)) for task in self._tasks}
        verdicts = [
            task.verdict(case, Answer(problem="crashed")) if case.crashed else next(judged[task])
            for case in self._cases
            for task in self._tasks
        ]
        for backend, models in self._models.items():
            for message in backend.warnings(models):
                warnings.warn(message, JudgekitWarning, stacklevel=3)
        usage = Usage(
            calls=self._budget.calls - calls_before,
            cached=self._cached,
            input_tokens=total(*(answer.input_tokens for answer in self._paid)),
            output_tokens=total(*(answer.output_tokens for answer in self._paid)),
            cost=total(*(answer.cost for answer in self._paid)),
        )
        # A deployment's name gives no family away, but that of the model that answered may.
        own = next(iter(self._tasks)).backend
        reported = min(filter(None, map(known_family, self._models[own])), default=None)
        if reported and not (own.settings.family or known_family(own.settings.model)):
            card = card.model_copy(update={"family": reported})
        return Run(card, verdicts, usage, self._sampled_from)

    def _plan(self, task: Task, repeat: int) -> Plan:
        backend, second = task.backend, task.second
        questions = task.questions(self._with_output, repeat)
        plan = Plan(
            escalations=len(questions) if second else 0,
            destinations=tuple(each.backend.destination for each in (task, second) if each),
        )
        if not questions or backend.recorded(task, self._with_output) is not None:
            return plan
        answers, waiting = self._look_up(questions)
        characters = sum(len(questions[positions[0]].prompt) for positions in waiting.values())
        read, written = characters // CHARACTERS_PER_TOKEN, len(waiting) * TOKENS_PER_REPLY
        return plan + Plan(
            prompts={task.criterion.name: questions[0].prompt},
            calls=len(waiting),
            cached=len(answers),
            input_tokens=read,
            output_tokens=written,
            cost=backend.settings.cost(read, written, service_tier=backend.settings.service_tier),
        )

    def _repeated(self, task: Task) -> list[Verdict]:
        """The first round's verdicts, each with the scores of all rounds if there are more."""
        verdicts = self._weighed(task, 0)
        for repeat in range(1, self._repeats):
            for first, later in zip(verdicts, self._weighed(task, repeat), strict=True):
                first.repeats = [*(first.repeats or [first.score]), later.score]
        return verdicts

    def _weighed(self, task: Task, repeat: int) -> list[Verdict]:
        """One round's verdicts. A fitted judge weighs those of each judge that it reads."""
        if (fit := task.settings.fit) is None:
            return self._escalated(task, repeat)
        heard = {name: self._escalated(each, repeat) for name, each in weighed_tasks(task).items()}
        return [
            weigh(case, task, fit, {name: verdicts[position] for name, verdicts in heard.items()})
            for position, case in enumerate(self._with_output)
        ]

    def _escalated(self, task: Task, repeat: int) -> list[Verdict]:
        """One judge's verdicts. In a cascade, the second judge's replace the unsure ones."""
        verdicts = self._ask(task, self._with_output, repeat)
        if task.second:
            unsure = {
                position: case
                for position, case in enumerate(self._with_output)
                if is_unsure(verdicts[position], task.settings, task.cuts)
            }
            seconds = self._ask(task.second, list(unsure.values()), repeat)
            for position, second in zip(unsure, seconds, strict=True):
                verdicts[position] = escalated(verdicts[position], second)
        return verdicts

    def _ask(self, task: Task, cases: Sequence[Case], repeat: int) -> list[Verdict]:
        """One model's verdicts."""
        if not cases:
            return []
        backend = task.backend
        if (recorded := backend.recorded(task, cases)) is not None:
            return list(map(task.verdict, cases, recorded))
        questions = task.questions(cases, repeat)
        answers = self._answer(questions)
        if backend.may_cut_prompts:
            for question in unscore_cut_prompts(questions, answers, self._answer):
                self._cache.put(backend.key(question), None)  # The server may get more room.
        self._models[backend] |= {each.reported_model for each in answers if each.reported_model}
        del questions  # In a large run, they take much of the memory.
        return task.verdicts(cases, answers)

    def _answer(self, questions: Sequence[Question]) -> list[Answer]:
        """An answer for each of a task's questions: from the cache, or else from a call."""
        answers, waiting = self._look_up(questions)
        self._cached += len(answers)
        if waiting:
            self._send(questions, waiting, answers)
        return [answers[position] for position in range(len(questions))]

    def _look_up(
        self, questions: Sequence[Question]
    ) -> tuple[dict[int, Answer], dict[Key, list[int]]]:
        """The cached answers by position, and the other positions by request, as some share one."""
        answers, waiting = {}, defaultdict[Key, list[int]](list)
        keys = [question.task.backend.key(question) for question in questions]
        not_before = self._options.get("not_before")
        oldest = not_before.timestamp() if not_before else 0
        uses_cache = self._options.get("cache", True) and any(keys)
        replies = self._cache.get(keys) if uses_cache else [None] * len(keys)
        for position, reply in enumerate(replies):
            answer = None
            if reply and (reply.time or 0) >= oldest and self._is_expected(reply):
                answer = questions[position].answer(reply)
            if answer and answer.score:
                answers[position] = answer
            else:
                waiting[keys[position] or position].append(position)
        return answers, waiting

    def _send(
        self,
        questions: Sequence[Question],
        waiting: dict[Key, list[int]],
        answers: dict[int, Answer],
    ) -> None:
        """Make the waiting requests, and add their answers."""
        task, is_resumed = questions[0].task, bool(answers)
        cache, call = self._cache, self._connect(task.backend)

        def send(key: Key) -> Answer:
            started = time.monotonic()
            reply = call(questions[waiting[key][0]])
            if not self._is_expected(reply):
                certified = list(self._options["expect_models"])
                why = unexpected_model(model=reply.model or "", certified=certified)
                raise CertificateError(f"{why.problem} {why.remedy}", reason=why)
            seconds = round(reply.seconds or time.monotonic() - started, 3)
            reply = reply._replace(seconds=seconds, time=time.time())
            for position in waiting[key]:
                answers[position] = answer = questions[position].answer(reply)
            # The worker itself stores the reply, so an interrupt finds none waiting in a queue.
            if isinstance(key, bytes):
                cache.put(key, reply if answer.score else None)
            return answer

        title = f"{task.backend.judge.name}, {task.criterion.name}"
        wants_bar = self._options.get("progress", True)
        with (
            closing(in_parallel(send, list(waiting), task.backend.workers)) as arriving,
            _progress_bar(arriving, title, len(waiting), wants_bar) as counted,
        ):
            self._paid += _until_failures_repeat(counted, title, is_resumed)

    def _connect(self, backend: Backend) -> Call:
        if backend not in self._calls:
            # Every judge must have its key before any of them pays for a call.
            for task in self._tasks:
                for member in task.members:
                    member.backend.check_credentials()
            self._calls[backend] = self._resources.enter_context(backend.connect(self._budget))
        return self._calls[backend]

    @cached_property
    def _cache(self) -> "Cache":
        return self._resources.enter_context(open_cache())

    def _is_expected(self, reply: Reply) -> bool:
        expected = self._options.get("expect_models")
        return not expected or reply.model is None or reply.model in expected


@reason()
def unexpected_model(*, model: str, certified: list[str]) -> Words:
    return (
        f"The provider now answers with {model}, but the certificate is for {some(certified)}.",
        f"Run {step('certify', cache=False)}.",
    )


def _until_failures_repeat(
    answers: Iterable[Answer], title: str, is_resumed: bool
) -> Iterator[Answer]:
    """Pass the answers on, and stop the run if call after call fails alike."""
    kind, in_a_row = "", 0
    # Cases that the provider rejects are never cached, so a rerun begins with all of them.
    among_leftovers = is_resumed
    for answer in answers:
        among_leftovers = among_leftovers and answer.score is None
        # The provider's own words are left out, as they can hold a new id each time.
        earlier, kind = kind, ":".join((answer.problem or "").split(":")[:2])
        in_a_row = in_a_row + 1 if kind == earlier else 1
        fatal = ("failed",) if among_leftovers else ("failed", "rejected")
        if in_a_row >= MAX_SAME_FAILURES and kind.startswith(fatal):
            raise stopped(
                f"{title}: stopped after {in_a_row} calls in a row ended alike ({kind}).",
                "Finished calls are cached: mend this, then run again.",
                note=f"The last one: {answer.problem}",
            )
        yield answer


def _progress_bar(
    answers: Iterable[Answer], title: str, calls: int, is_wanted: bool
) -> AbstractContextManager[Iterable[Answer]]:
    """In plain text, since a widget's bar is broken when its notebook is opened again."""
    in_notebook = type(sys.stdout).__module__.startswith("ipykernel")
    if not (is_wanted and (in_notebook or sys.stderr.isatty())):
        return nullcontext(answers)
    from tqdm import tqdm

    file = sys.stdout if in_notebook else sys.stderr  # A notebook shows standard error in red.
    return tqdm(answers, desc=title, total=calls, unit="call", file=file)


def in_parallel(
    work: Callable[[Item], Result], items: Sequence[Item], workers: int
) -> Generator[Result, None, None]:
    """Yield results as they come. Once it is closed, no more work is started.

    The first item goes alone, so that a wrong key, setting or model costs one call. An error is
    raised once the calls under way have finished, since they were paid for.
    """
    # Each worker's results, and then None.
    done: queue.SimpleQueue[Result | None] = queue.SimpleQueue()
    errors: list[BaseException] = []
    closed = threading.Event()

    def keep_working(todo: Iterator[Item]) -> None:
        try:
            for item in todo:
                if errors or closed.is_set():
                    break
                done.put(work(item))
        except BaseException as error:
            errors.append(error)
        done.put(None)

    try:
        for batch in (items[:1], items[1:]):
            todo, threads = iter(batch), min(workers, len(batch))
            for _ in range(threads):
                # A daemon lets an interrupt leave a hung call behind. With a copy of the context,
                # it words its advice as its caller would.
                run = copy_context().run
                threading.Thread(target=run, args=(keep_working, todo), daemon=True).start()
            for _ in range(threads):
                while (result := _next(done)) is not None:
                    yield result
            if errors:
                raise errors[0]
    finally:
        closed.set()


def _next(done: queue.SimpleQueue[Result]) -> Result:
    while True:
        with suppress(queue.Empty):
            return done.get(timeout=0.2)  # Windows cannot interrupt an endless wait.


def sample_over_tags(cases: Sequence[Case], size: int, seed: int | None = None) -> list[Case]:
    """A sample in which every case has the same chance, in the cases' own order.

    Cases are lined up by their rarest tag and taken at even steps, so each tag gets its due share.
    Without a seed, the same outputs give the same sample, and others a fresh one.
    """
    if size >= len(cases):
        return list(cases)
    chance = random.Random(cases_hash(cases) if seed is None else seed)
    uses = Counter(tag for case in cases for tag in case.tags)
    lined_up = sorted(cases, key=lambda case: case.id)
    chance.shuffle(lined_up)
    lined_up.sort(key=lambda case: min(case.tags, key=lambda tag: (uses[tag], tag), default=""))
    start = chance.randrange(len(cases))
    chosen = {lined_up[(start + taken * len(cases)) // size].id for taken in range(size)}
    return [case for case in cases if case.id in chosen]


_COLUMNS = ", ".join(Reply._fields)
_BATCH = 500
_REPLACE = f"REPLACE INTO replies (key, {_COLUMNS}) VALUES (?{', ?' * len(Reply._fields)})"


class Cache:
    """The replies that were paid for, in SQLite, which several processes can share."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database, self._lock = database, threading.Lock()
        # This does not wait for a lock. If two processes start together, one switches for both.
        with suppress(sqlite3.OperationalError):
            database.execute("PRAGMA journal_mode = WAL")
        database.execute("PRAGMA synchronous = NORMAL")
        database.execute("BEGIN IMMEDIATE")
        database.execute("CREATE TABLE IF NOT EXISTS replies (key BLOB PRIMARY KEY) WITHOUT ROWID")
        present = {row[1] for row in database.execute("PRAGMA table_info(replies)")}
        for column in Reply._fields:
            if column not in present:
                database.execute(f"ALTER TABLE replies ADD COLUMN {column}")
        database.execute("COMMIT")

    def get(self, keys: Sequence[bytes | None]) -> Iterator[Reply | None]:
        """The reply for each key, in order. Only a batch at a time is held in memory."""
        for start in range(0, len(keys), _BATCH):
            batch = keys[start : start + _BATCH]
            slots = ",".join("?" * len(batch))
            query = f"SELECT key, {_COLUMNS} FROM replies WHERE key IN ({slots})"
            found = {row[0]: Reply._make(row[1:]) for row in self._database.execute(query, batch)}
            yield from map(found.get, batch)

    def put(self, key: bytes | None, reply: Reply | None) -> None:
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
        database = sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)
        with closing(database), closing(Cache(database)) as cache:
            yield cache
    except sqlite3.DatabaseError as error:
        # The low byte is the kind of error. A full disk can also show as a failure to write.
        kind = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if kind in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            raise InputError(
                f"{path}: cannot be written ({error}). Check that the disk has room, then run "
                "again. Keep this file: it holds the replies that were paid for."
            ) from None
        raise InputError(
            f"{path}: the cache cannot be used ({error}). It holds nothing but replies that can "
            "be asked for again, so it is safe to delete."
        ) from None
