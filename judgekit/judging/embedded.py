"""The embedded judge: a small local model, whose probability of yes is cut into levels."""

import hashlib
import json
import os
import re
import threading
from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING

from judgekit.conversations.judged import judged_words
from judgekit.errors import InputError, RunStoppedError
from judgekit.judging.backend import Backend, Budget, Call, Question, Reply, Task
from judgekit.judging.evidence import locate
from judgekit.judging.prompts import Render, template_prompt, yes_no_prompt
from judgekit.judging.runs import Answer
from judgekit.levels import check_cuts

if TYPE_CHECKING:
    from judgekit.judging.flan import Flan


TRAINED_TOKENS = 512
MIN_WINDOW_TOKENS = 64
MAX_WINDOWS = 40
MAX_FOREIGN_SHARE = 0.25

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n+")
_LETTER = re.compile(r"[^\W\d_]")
_FOREIGN_LETTER = re.compile(r"[^\W\x00-\u024f\u1e00-\u1eff]")

_STARTER = """\
# This model runs on your machine and answers only yes or no. Its `cuts`, one fewer than the
# levels, turn its probability of yes into levels; `judgekit tune` fits them. A question of
# your own often beats the default one. This one suits groundedness:
#
# [criteria.groundedness]
# prompt = '''
# Premise: {{context}}
#
# Hypothesis: {{output}}
#
# Does the premise entail the hypothesis?
#
# OPTIONS:
# - yes
# - no'''
"""


class _CannotJudgeError(Exception):
    """The case is beyond this model."""


class Embedded(Backend):
    kind, concurrency = "embedded", min(os.cpu_count() or 1, 4)

    def starter(self) -> str:
        return _STARTER

    def prompt(self, task: Task) -> Render:
        if task.settings.evidence == "claims":
            raise InputError('this judge cannot list claims. Use evidence = "quote" or "none".')
        if task.settings.examples and not task.template:
            raise InputError("the embedded judge's default prompt has no room for examples.")
        prompt = partial(template_prompt, task.template) if task.template else yes_no_prompt
        return prompt(task.criterion, task.mode, task.settings)

    def cuts(self, task: Task) -> tuple[float, ...]:
        settings, criterion = task.settings, task.criterion
        if not all(0 < cut < 1 for cut in settings.cuts):
            raise InputError("cuts: these cut a probability, so each lies between 0 and 1.")
        check_cuts(settings.cuts, criterion.levels)
        levels = len(criterion.levels)
        return settings.cuts or tuple(round(step / levels, 4) for step in range(1, levels))

    @cached_property
    def _source(self) -> tuple[str, str]:
        """The model's folder or its name on Hugging Face, and a stamp of a folder's files."""
        name = self.settings.model_name
        folders = (base / Path(name).expanduser() for base in (self.judge.folder, Path.cwd()))
        on_disk = next((path.resolve() for path in folders if path.is_dir()), None)
        files = sorted(on_disk.glob("*.safetensors")) if on_disk else []
        stamp = [(file.stat().st_size, file.stat().st_mtime_ns) for file in files]
        return str(on_disk or name), str(stamp)

    def key(self, question: Question) -> bytes:
        # Cuts are applied on reading, so fitting them again costs no call.
        task = question.task
        parts = [*self._source, task.prompt, task.settings.evidence, question.texts]
        return hashlib.sha256(json.dumps([*parts, question.repeat]).encode()).digest()

    def read(self, question: Question, reply: Reply) -> Answer:
        task, found = question.task, json.loads(reply.text or "")
        probability, windows = found["probability"], found["windows"]
        where = (
            f", in the best of {windows} overlapping parts of the context" if windows > 1 else ""
        )
        place = locate(found["quote"], question.texts) if found["quote"] else None
        return Answer(
            score=list(task.criterion.levels)[bisect_right(task.cuts, probability)],
            explanation=(
                f"This model writes no explanation. Its probability of yes was {probability:.3f}"
                f"{where}; levels change at {' and '.join(map(str, task.cuts))}."
            ),
            quote=found["quote"],
            quote_found=True if found["quote"] else None,
            quote_turn=place.turn if place else None,
            probability=probability,
            raw=reply.text,
        )

    @contextmanager
    def connect(self, budget: Budget) -> Iterator[Call]:
        from judgekit.judging.flan import load

        model = load(*self._source, self.workers)
        identity = f"{Path(self.settings.model_name).name}@{model.weights}"
        idle, stopped = threading.Semaphore(self.workers), threading.Event()

        def call(question: Question) -> Reply:
            with idle:
                _leave_if(stopped)
                budget.spend()
                try:
                    return Reply(text=json.dumps(_judge(model, question, stopped)), model=identity)
                except _CannotJudgeError as problem:
                    return Reply(problem=str(problem), model=identity)

        try:
            yield call
        finally:
            # Python aborts if it exits while a thread is inside the model, so wait for them all.
            stopped.set()
            for _ in range(self.workers):
                idle.acquire()
            idle.release(self.workers)


def _leave_if(stopped: threading.Event) -> None:
    if stopped.is_set():
        raise RunStoppedError("The run was interrupted.")


def _judge(model: "Flan", question: Question, stopped: threading.Event) -> dict[str, object]:
    task, texts = question.task, question.texts
    for name, text in texts.items():
        if f"{{{{{name}}}}}" in task.prompt and _is_foreign(text):
            raise _CannotJudgeError(
                f"unknown script: the embedded model reads only Latin letters, unlike the {name}'s"
            )

    windows = _windows(model, task, texts)

    def one_pass(shown: dict[str, str]) -> float:
        _leave_if(stopped)
        return model.probability_of_yes(model.tokens(task.render(shown)))

    def probability(text: str) -> float:
        return max(one_pass(window | {"output": text}) for window in windows)

    whole, quote = probability(texts["output"]), None
    words = judged_words(texts, task.criterion.judges)
    if task.settings.evidence == "quote" and not task.mode.compares and words.strip():
        quote = _weak_sentence(texts | {"output": words}, whole, probability)
    return {"probability": round(whole, 6), "quote": quote, "windows": len(windows)}


def _weak_sentence(texts: dict[str, str], whole: float, probability: Callable[[str], float]) -> str:
    """A sentence that alone scores no better than the whole output, or else the weakest.

    Each try costs a pass, so sentences with the most words that the sources lack go first.
    """
    sentences = [part for part in _SENTENCE_END.split(texts["output"].strip()) if part.strip()]
    if len(sentences) == 1:
        return sentences[0]
    known = _words(f"{texts.get('context', '')} {texts.get('reference', '')}")
    scores = {}
    for sentence in sorted(sentences, key=lambda each: -len(_words(each) - known)):
        scores[sentence] = probability(sentence)
        if scores[sentence] <= whole:
            break
    return min(scores, key=scores.__getitem__)


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))


def _is_foreign(text: str) -> bool:
    return len(_FOREIGN_LETTER.findall(text)) > MAX_FOREIGN_SHARE * len(_LETTER.findall(text))


def _windows(model: "Flan", task: Task, texts: dict[str, str]) -> list[dict[str, str]]:
    """The case as it is if it fits, or else once for each overlapping part of its context."""

    def fits(window: dict[str, str]) -> bool:
        return len(model.tokens(task.render(window))) <= TRAINED_TOKENS

    if fits(texts):
        return [texts]
    too_long = _CannotJudgeError(
        f"too long: the embedded model reads {TRAINED_TOKENS} tokens, and a context of at most "
        f"{MAX_WINDOWS} overlapping parts"
    )
    # A few tokens are left spare, as the template's punctuation can join a word.
    room = TRAINED_TOKENS - len(model.tokens(task.render(texts | {"context": ""}))) - 4
    words = texts.get("context", "").split()
    if room < MIN_WINDOW_TOKENS or not 0 < len(words) <= room * MAX_WINDOWS:
        raise too_long
    ends = [0, *accumulate(len(model.tokens(word)) - 1 for word in words)]
    windows, start, stop = [], 0, 0
    while stop < len(words):
        stop = bisect_right(ends, ends[start] + room) - 1
        windows.append(texts | {"context": " ".join(words[start:stop])})
        if stop == start or len(windows) > MAX_WINDOWS or not fits(windows[-1]):
            raise too_long
        start += max(1, (stop - start) * 2 // 3)
    return windows
