"""What the runner works with: a task, its questions, and the backend that replies to them.

Each kind of judge is a subclass of `Backend`, listed in `judge.BACKENDS`.
"""

import threading
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from judgekit.advice import option
from judgekit.cases import Case
from judgekit.conversations.judged import shown
from judgekit.conversations.turns import format_for
from judgekit.display import count
from judgekit.errors import InputError, RunStoppedError
from judgekit.files import digest, read_merged_text
from judgekit.judging.combining import JUROR, OWN, both_orders, check_fit
from judgekit.judging.prompts import Render
from judgekit.judging.runs import Answer, TaskCard, Verdict, answer_values
from judgekit.judging.tokens import is_clearly_cut, without_score
from judgekit.modes import Mode
from judgekit.reasons import Words, reason
from judgekit.rubric import Criterion

if TYPE_CHECKING:
    from judgekit.judging.judge import Judge

# The settings that can change a verdict, beside the prompt and the criterion.
_DECISIVE = ("model", "base_url", "api_version", "temperature", "max_tokens")
# The keys of a judge file that only some kinds of judge take.
_ONLY_FOR = {
    "probabilities": ("chat",),
    "cuts": ("embedded", "outside"),
    "lower_is_better": ("outside",),
    "rename": ("outside",),
}


class Task:
    """One judge on one criterion: its settings, prompt and fingerprint.

    `second` and `jury` are the tasks of a cascade's second judge, and of those that a fit weighs.
    """

    def __init__(
        self,
        backend: "Backend",
        criterion: Criterion,
        mode: Mode,
        second: "Task | None",
        jury: dict[str, "Task"],
    ) -> None:
        settings = backend.settings.for_criterion(criterion.name)
        for key, kinds in _ONLY_FOR.items():
            if getattr(settings, key) and backend.kind not in kinds:
                raise InputError(f"{key}: only for {' and '.join(kinds)} judges.")
        if fit := settings.fit:
            check_fit(fit, criterion)
        unsure = tuple(criterion.level(level, "unsure_levels") for level in settings.unsure_levels)
        self.settings = settings.model_copy(update={"unsure_levels": unsure})
        self.backend, self.criterion, self.mode, self.second = backend, criterion, mode, second
        self.jury = {name: task for name, task in jury.items() if fit and name in fit.judges}
        self.template = settings.prompt
        if settings.prompt_file:
            self.template = _read_prompt(backend.judge.folder / settings.prompt_file)
        self.render, self.cuts = backend.prompt(self), backend.cuts(self)
        # The prompt apart from any case, with texts that name their own places.
        self.prompt = self.render({name: f"{{{{{name}}}}}" for name in mode.titles})
        self.prompt_hash = digest(self.prompt)
        self.card = self._card()

    def _card(self) -> TaskCard:
        """The parts are all that can change a verdict. Certificates hold them, so none may go."""
        judge, settings, second = self.backend.settings, self.settings, self.second
        own = {key: getattr(judge, key) for key in _DECISIVE} | {
            "mode": self.mode,
            "criterion": self.criterion.digest,
            "prompt": self.prompt_hash,
            "evidence": settings.evidence,
            "thresholds": list(self.cuts) or None,
            "structured": None if judge.structured else False,
            # Inner tables keep their order: in a schema, it is the order in which the model writes.
            "extra": digest(sorted(judge.extra.items())) if judge.extra else None,
            "metric": settings.metric,
            "probabilities": settings.probabilities or None,
            **self.backend.parts(self),
        }
        has_margin = second and (self.cuts or settings.probabilities)
        parts = own | {
            "unsure_margin": settings.unsure_margin if has_margin else None,
            "unsure_levels": sorted(settings.unsure_levels) or None,
            "second judge": second and second.card.fingerprint,
        }
        made_of = {_fingerprint(own), second.card.fingerprint} if second else set()
        if fit := settings.fit:
            jurors = {JUROR + name: task.card.fingerprint for name, task in self.jury.items()}
            unfitted = {*made_of, _fingerprint(parts)} if OWN in fit.judges else set()
            made_of = {*unfitted, *jurors.values()}
            weights = digest(sorted(fit.weights.items()), sorted(fit.typical.items()), fit.cuts)
            parts |= {"fit": weights} | jurors
        is_default = self.prompt and not self.template
        return TaskCard(
            fingerprint=_fingerprint(parts),
            parts=_as_set(parts),
            prompt=self.prompt,
            prompt_version=f"default-{judge.prompt_version}" if is_default else "custom",
            cuts=self.cuts,
            tuned_on=sum((each.settings.tuned_on for each in self.members), ()),
            fitted_on=fit.fitted_on if fit else (),
            made_of=tuple(sorted(made_of)),
        )

    @property
    def members(self) -> list["Task"]:
        """This task and those of the other judges that it asks."""
        return list(filter(None, (self, self.second, *self.jury.values())))

    def questions(self, cases: Iterable[Case], repeat: int) -> list["Question"]:
        """One question for each case or, for a pair, one in each order."""
        questions = []
        for case in cases:
            texts = case.texts
            if not self.mode.compares:
                texts.pop("output_b", None)
            texts = shown(texts, self.criterion.judges)
            questions.append(Question(self, texts, repeat))
            if self.mode.compares:
                questions.append(Question(self, Mode.swap(texts), repeat))
        return questions

    def verdicts(self, cases: Sequence[Case], answers: Sequence[Answer]) -> list[Verdict]:
        """The verdicts that follow from the answers to `questions`."""
        if not self.mode.compares:
            return list(map(self.verdict, cases, answers))
        pairs = zip(cases, answers[::2], answers[1::2], strict=True)
        return [both_orders(self.verdict(case, given), swapped) for case, given, swapped in pairs]

    def verdict(self, case: Case, answer: Answer) -> Verdict:
        """An answer, with the case and the judge that it rests on."""
        texts: dict[str, Any] = case.texts
        return Verdict(
            *answer_values(answer),  # A verdict's first fields are those of an answer.
            format=format_for(texts),
            case=case.id,
            criterion=self.criterion.name,
            **texts,
            tags=case.tags,
            group=case.group,
            requested_model=self.backend.settings.model,
            prompt_version=self.card.prompt_version,
            prompt_hash=self.prompt_hash,
            fingerprint=self.card.fingerprint,
        )


def _as_set(parts: dict[str, Any]) -> dict[str, str]:
    """Only what is set counts, so that a setting added later voids no certificate."""
    return {key: str(value) for key, value in parts.items() if value is not None}


def _fingerprint(parts: dict[str, Any]) -> str:
    return digest(sorted(_as_set(parts).items()))


def _read_prompt(path: Path) -> str:
    if template := read_merged_text(path).replace("\r\n", "\n").strip():
        return template
    raise InputError(f"prompt_file: {path.name} is empty.")


@dataclass(slots=True)
class Question:
    """One call's worth of work. It holds only the texts that a judge may see."""

    task: Task
    texts: dict[str, str]
    repeat: int

    @property
    def prompt(self) -> str:
        return self.task.render(self.texts)

    def answer(self, reply: "Reply") -> Answer:
        """What a reply to this question says, with the record of its call."""
        backend = self.task.backend
        if reply.problem:
            answer = Answer(problem=reply.problem, raw=reply.text)
        else:
            answer = backend.read(self, reply)
        answer.reported_model, answer.system_fingerprint = reply.model, reply.system_fingerprint
        answer.input_tokens, answer.output_tokens = reply.input_tokens, reply.output_tokens
        answer.seconds, answer.time = reply.seconds, datetime.fromtimestamp(reply.time or 0, UTC)
        answer.host = reply.host
        answer.cost = backend.settings.cost(
            reply.input_tokens, reply.output_tokens, reply.cache_write_tokens, reply.service_tier
        )
        return without_score(answer) if is_clearly_cut(self, reply.input_tokens) else answer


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
                why = out_of_calls(max_calls=self.max_calls)
                raise RunStoppedError(f"{why.problem} {why.remedy}", reason=why)
            self.calls += 1


Call = Callable[[Question], Reply]


class Backend:
    """How one kind of judge is prompted and asked. Making one needs no key, and calls nothing."""

    kind: ClassVar[str]
    # How many calls are made at once, unless the judge file says.
    concurrency = 1

    def __init__(self, judge: "Judge") -> None:
        self.judge, self.settings = judge, judge.settings
        self.workers = self.settings.concurrency or self.concurrency

    def starter(self) -> str:
        """What a new judge file holds below its `model`."""
        return ""

    def prompt(self, task: Task) -> Render:
        """How a case becomes a prompt. Unless overridden, the template is only fingerprinted."""
        return lambda _: task.template or ""

    def cuts(self, task: Task) -> tuple[float, ...]:
        """Where its probability changes level, if that is how it gives one."""
        return ()

    def parts(self, task: Task) -> dict[str, object]:
        """What this kind adds to the fingerprint."""
        return {}

    @property
    def destination(self) -> str:
        """The model, and where the texts go."""
        return f"{self.settings.model}, on this machine"

    @property
    def may_cut_prompts(self) -> bool:
        """Whether its server may drop part of a long prompt without saying so."""
        return False

    def recorded(self, task: Task, cases: Sequence[Case]) -> list[Answer] | None:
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

    def warnings(self, models: Collection[str]) -> Iterable[str]:
        """What needs a look after a run, in which these models answered."""
        return ()
