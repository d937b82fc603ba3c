"""Running a judge: make the requests, look in the cache, and send the rest.

A plan, or dry run, stops after the second step.
"""

import queue
import random
import sys
import threading
import time
import warnings
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, NoReturn, TypedDict, TypeVar

from judgekit.advice import option, step
from judgekit.cases import Case, check_cases
from judgekit.conversations.judged import shown
from judgekit.display import Block, Code, Displayed, Heading, Text, count, some
from judgekit.errors import CertificateError, InputError, JudgekitWarning, choices
from judgekit.judging.backend import (
    Assignment,
    Backend,
    OutOfCallsError,
    Question,
    Reply,
    open_cache,
    stopped,
)
from judgekit.judging.backend import Budget as Budget
from judgekit.judging.combining import escalated, is_unsure, weigh, weighed_tasks
from judgekit.judging.model_names import known_family
from judgekit.judging.replies import is_clearly_cut, unscore_cut_prompts, without_score
from judgekit.judging.runs import Answer, Run, Usage, Verdict, cases_hash, total
from judgekit.modes import Mode
from judgekit.reasons import Words, reason
from judgekit.rubric import Rubric

if TYPE_CHECKING:
    from tqdm import tqdm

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
            prompts=other.prompts | self.prompts,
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
        size, repeats = options.get("sample"), options.get("repeats", 1)
        if repeats < 1 or (size is not None and size < 1):
            raise InputError(f"{option('sample')} and {option('repeats')} must be 1 or more.")
        self._repeats, self._sampled_from = range(repeats), None
        if size and size < len(self._cases):
            self._sampled_from = len(self._cases)
            self._cases = sample_over_tags(self._cases, size, options.get("seed"))
        # A crashed case has no output to judge.
        self._assignments = [
            (case, task) for case in self._cases if not case.crashed for task in self._tasks
        ]
        self._cached = 0
        self._paid: dict[Backend, list[Reply]] = defaultdict(list)
        self._models: dict[Backend, set[str]] = defaultdict(set)

    def plan(self) -> Plan:
        """What `run` would send and cost. It makes no call and needs no key."""
        shares = _shares(self._assignments).values()
        return sum((self._plan(list(share.values())) for share in shares), Plan())

    def run(self) -> Run:
        """Get a verdict for each case and task."""
        calls_before, card = self._budget.calls, self._card
        judged, crashed = iter(self._verdicts()), Answer(problem="crashed")
        verdicts = [
            task.verdict(case, crashed) if case.crashed else next(judged)
            for case in self._cases
            for task in self._tasks
        ]
        for backend, models in self._models.items():
            for message in backend.warnings(models, self._paid[backend]):
                warnings.warn(message, JudgekitWarning, stacklevel=3)
        paid = [(backend, reply) for backend, replies in self._paid.items() for reply in replies]
        usage = Usage(
            calls=self._budget.calls - calls_before,
            cached=self._cached,
            input_tokens=total(*(reply.input_tokens for _, reply in paid)),
            output_tokens=total(*(reply.output_tokens for _, reply in paid)),
            cost=total(*(backend.cost(reply) for backend, reply in paid)),
        )
        # A deployment's name gives no family away, but that of the model that answered may.
        own = next(iter(self._tasks)).backend
        reported = min(filter(None, map(known_family, self._models[own])), default=None)
        if reported and not (own.settings.family or known_family(own.settings.model)):
            card = card.model_copy(update={"family": reported})
        return Run(card, verdicts, usage, self._sampled_from)

    def _verdicts(self) -> list[Verdict]:
        if not any(task.settings.fit for task in self._tasks):
            return self._with_second(self._assignments, self._repeats)
        # Each repeat is weighed by itself, so that repeats show how steady the fitted judge is.
        verdicts, *later = (self._weighed(range(n, n + 1)) for n in self._repeats)
        for first, *others in zip(verdicts, *later, strict=True):
            first.repeats = [each.score for each in (first, *others)] if others else None
        return verdicts

    def _weighed(self, repeats: range) -> list[Verdict]:
        """Verdicts of a fitted judge, which weighs those of each judge that it reads."""
        heard: list[dict[str, Verdict]] = [{} for _ in self._assignments]
        for name, share in _shares(self._assignments).items():
            verdicts = self._with_second(list(share.values()), repeats)
            for position, verdict in zip(share, verdicts, strict=True):
                heard[position][name] = verdict
        both = zip(self._assignments, heard, strict=True)
        return [weigh(case, task, said) for (case, task), said in both]

    def _with_second(self, assignments: Sequence[Assignment], repeats: range) -> list[Verdict]:
        """One model's verdicts. In a cascade, the second judge's replace the unsure ones."""
        verdicts = self._ask(assignments, repeats)
        unsure = {
            position: (case, task.second)
            for position, (case, task) in enumerate(assignments)
            if task.second and is_unsure(verdicts[position], task.settings, task.cuts)
        }
        seconds = self._ask(list(unsure.values()), repeats)
        for position, second in zip(unsure, seconds, strict=True):
            verdicts[position] = escalated(verdicts[position], second)
        return verdicts

    def _ask(self, assignments: Sequence[Assignment], repeats: range) -> list[Verdict]:
        """The verdicts of the one backend that the assignments share."""
        if not assignments:
            return []
        backend = assignments[0][1].backend
        if (recorded := backend.recorded(assignments)) is not None:
            both = zip(assignments, recorded, strict=True)
            return [task.verdict(case, answer) for (case, task), answer in both]
        questions = list(_questions(assignments, repeats))
        answers = self._answer(questions)
        cut = backend.may_cut_prompts and unscore_cut_prompts(questions, answers, self._answer)
        if cut:
            with open_cache() as cache:  # Once the server has more room, they are asked again.
                for key in filter(None, map(backend.key, cut)):
                    cache.put(key, None)
        self._models[backend] |= {each.reported_model for each in answers if each.reported_model}
        del questions  # In a large run, they take much of the memory.
        return list(_as_verdicts(assignments, answers, len(repeats)))

    def _plan(self, assignments: Sequence[Assignment]) -> Plan:
        backend, second = assignments[0][1].backend, assignments[0][1].second
        questions = list(_questions(assignments, self._repeats))
        plan = Plan(
            escalations=len(questions) if second else 0,
            destinations=(backend.destination, *([second.backend.destination] if second else ())),
        )
        if backend.recorded(assignments) is not None:
            return plan
        answers, waiting = self._look_up(questions)
        characters = sum(len(questions[positions[0]].prompt) for positions in waiting.values())
        tokens = characters // CHARACTERS_PER_TOKEN, len(waiting) * TOKENS_PER_REPLY
        first_case = [each for each in assignments if each[0] is assignments[0][0]]
        prompts: dict[str, str] = {}
        for question in _questions(first_case, range(1)):
            prompts.setdefault(question.task.criterion.name, question.prompt)
        return plan + Plan(
            prompts,
            len(waiting),
            sum(answer is not None for answer in answers),
            *tokens,
            cost=backend.settings.cost(*tokens, service_tier=backend.settings.service_tier),
        )

    def _look_up(
        self, questions: Sequence[Question]
    ) -> tuple[list[Answer | None], dict[Key, list[int]]]:
        """The cached answers, and the positions of the others by request, as some are the same."""
        answers: list[Answer | None] = [None] * len(questions)
        waiting: dict[Key, list[int]] = defaultdict(list)
        keys = [question.task.backend.key(question) for question in questions]
        not_before = self._options.get("not_before")
        oldest = not_before.timestamp() if not_before else 0
        with open_cache() as cache:
            replies = cache.get(keys) if self._options.get("cache", True) else [None] * len(keys)
            for position, reply in enumerate(replies):
                counts = reply and (reply.time or 0) >= oldest and self._is_expected(reply)
                if reply and counts and (answer := _read(questions[position], reply)).score:
                    answers[position] = answer
                else:
                    waiting[keys[position] or position].append(position)
        return answers, waiting

    def _answer(self, questions: Sequence[Question]) -> list[Answer]:
        """An answer for each question, in order: from the cache, or else from a call."""
        backend, expected = questions[0].task.backend, self._options.get("expect_models")
        answers, waiting = self._look_up(questions)
        cached = len(questions) - sum(map(len, waiting.values()))
        self._cached += cached
        capped: OutOfCallsError | None = None

        def ask(key: Key) -> Reply | None:
            nonlocal capped
            started = time.monotonic()
            try:
                reply = call(questions[waiting[key][0]])
            except OutOfCallsError as error:
                capped = error  # Calls under way were paid for, so they are left to finish.
                return None
            if not self._is_expected(reply):
                why = unexpected_model(model=reply.model or "", certified=list(expected or ()))
                raise CertificateError(f"{why.problem} {why.remedy}", reason=why)
            seconds = round(reply.seconds or time.monotonic() - started, 3)
            reply = reply._replace(seconds=seconds, time=time.time())
            for position in waiting[key]:
                answers[position] = answer = _read(questions[position], reply)
            # The worker itself stores the reply, so an interrupt finds none waiting in a queue.
            if isinstance(key, bytes):
                cache.put(key, reply if answer.score else None)
            return reply

        def ask_all() -> Generator[Reply | None, None, None]:
            # Where a model is expected, one call goes ahead, so that another model costs only one.
            keys, ahead = list(waiting), 1 if expected else 0
            yield from in_parallel(ask, keys[:ahead], 1)
            yield from in_parallel(ask, keys[ahead:], backend.workers)

        if waiting:
            # Every judge must have its key before any of them pays for a call.
            for member in (member for task in self._tasks for member in task.members):
                member.backend.check_credentials()
            with (
                open_cache() as cache,
                backend.connect(self._budget) as call,
                closing(ask_all()) as replies,
            ):
                self._watch(backend, filter(None, replies), len(waiting), resumed=cached > 0)
        if capped:
            raise capped
        return [answer for answer in answers if answer]

    def _watch(self, backend: Backend, replies: Iterable[Reply], calls: int, resumed: bool) -> None:
        """Show progress and count what is paid for. Stop if call after call fails alike."""
        name, kind, in_a_row = backend.judge.name, "", 0
        # Cases that the provider rejects are never cached, so a rerun begins with all of them.
        among_leftovers = resumed
        with _progress_bar(name, calls, self._options.get("progress", True)) as bar:
            for reply in replies:
                self._paid[backend].append(reply)
                bar.update()
                among_leftovers &= reply.problem is not None
                # The provider's own words are left out, as they can hold a new id each time.
                earlier, kind = kind, ":".join((reply.problem or "").split(":")[:2])
                in_a_row = in_a_row + 1 if kind == earlier else 1
                fatal = ("failed",) if among_leftovers else ("failed", "rejected")
                if in_a_row >= MAX_SAME_FAILURES and kind.startswith(fatal):
                    raise stopped(
                        f"{name}: stopped after {in_a_row} calls in a row ended alike ({kind}).",
                        "Finished calls are cached: mend this, then run again.",
                        note=f"The last one: {reply.problem}",
                    )

    def _is_expected(self, reply: Reply) -> bool:
        expected = self._options.get("expect_models")
        return not expected or reply.model is None or reply.model in expected


@reason()
def unexpected_model(*, model: str, certified: list[str]) -> Words:
    return (
        f"The provider now answers with {model}, but the certificate is for {some(certified)}.",
        f"Run {step('certify', cache=False)}.",
    )


def _shares(assignments: Sequence[Assignment]) -> dict[str, dict[int, Assignment]]:
    """For each judge that has a say, the assignments on which it has one, by position."""
    shares: dict[str, dict[int, Assignment]] = defaultdict(dict)
    for position, (case, task) in enumerate(assignments):
        for name, member in weighed_tasks(task).items():
            shares[name][position] = case, member
    return shares


def _questions(assignments: Sequence[Assignment], repeats: range) -> Iterator[Question]:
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


def _read(question: Question, reply: Reply) -> Answer:
    backend = question.task.backend
    if reply.problem:
        answer = Answer(problem=reply.problem, raw=reply.text)
    else:
        answer = backend.read(question, reply)
    answer.reported_model, answer.system_fingerprint = reply.model, reply.system_fingerprint
    answer.input_tokens, answer.output_tokens = reply.input_tokens, reply.output_tokens
    answer.seconds, answer.time = reply.seconds, datetime.fromtimestamp(reply.time or 0, UTC)
    answer.cost, answer.host = backend.cost(reply), reply.host
    return without_score(answer) if is_clearly_cut(question, reply.input_tokens) else answer


def _as_verdicts(
    assignments: Sequence[Assignment], answers: list[Answer], repeats: int
) -> Iterator[Verdict]:
    """`answers` come in the order of `_questions`. They are used up, to free their memory."""
    answers.reverse()
    for case, task in assignments:
        orders = None
        if task.mode.compares:
            pairs = [[answers.pop(), _mapped_back(answers.pop())] for _ in range(repeats)]
            orders, rounds = pairs[0], [_reconciled(*pair) for pair in pairs]
        else:
            rounds = [answers.pop() for _ in range(repeats)]
        verdict = task.verdict(case, rounds[0])
        verdict.orders = orders
        verdict.repeats = [answer.score for answer in rounds] if repeats > 1 else None
        yield verdict


def _mapped_back(swapped: Answer) -> Answer:
    back = replace(swapped, score=swapped.score and Mode.swap_level(swapped.score))
    if given := swapped.probabilities:
        back.probabilities = {level: given[Mode.swap_level(level)] for level in given}
    return back


def _reconciled(given: Answer, swapped: Answer) -> Answer:
    """Both orders must be scored, and a verdict that changes with the order is a tie."""
    both = replace(
        given,
        input_tokens=total(given.input_tokens, swapped.input_tokens),
        output_tokens=total(given.output_tokens, swapped.output_tokens),
        cost=total(given.cost, swapped.cost),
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


def _progress_bar(title: str, calls: int, wanted: bool) -> "tqdm[NoReturn]":
    """In plain text, since a widget's bar is broken when its notebook is opened again."""
    from tqdm import tqdm

    in_notebook = type(sys.stdout).__module__.startswith("ipykernel")
    file = sys.stdout if in_notebook else sys.stderr  # A notebook shows standard error in red.
    is_watched = wanted and (in_notebook or file.isatty())
    return tqdm(desc=title, total=calls, unit="call", file=file, disable=not is_watched)


def in_parallel(
    work: Callable[[Item], Result], items: Collection[Item], workers: int
) -> Generator[Result, None, None]:
    """Yield results as they come. After an error, or once closed, no more work is started."""
    todo = deque(items)
    done: queue.SimpleQueue[Result | BaseException] = queue.SimpleQueue()

    def keep_working() -> None:
        with suppress(IndexError):  # Nothing is left.
            while True:
                item = todo.popleft()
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
