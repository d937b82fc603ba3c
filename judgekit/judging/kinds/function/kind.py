"""A plain Python function as a judge."""

import json
import runpy
import traceback
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from judgekit.cases import Case
from judgekit.cuts import as_number
from judgekit.errors import InputError, JudgekitWarning
from judgekit.judging.backend import Backend, Budget, Call, Reply
from judgekit.judging.definition import Definition, JudgeFunction
from judgekit.judging.kinds.base import Kind
from judgekit.judging.kinds.function import loading
from judgekit.judging.kinds.function.digests import file_digest, function_digest
from judgekit.judging.kinds.function.sources import edited_since_import
from judgekit.judging.replies import read_reply
from judgekit.judging.tasks import CodeDigest, Question, Task
from judgekit.judging.verdicts import Answer, Verdict

# A sys.exit() in the user's code would otherwise end a gate with the exit code of green.
_FAULTS = (Exception, SystemExit)


class Function(Kind):
    """It does not count as free, since the function may call a model that is paid for."""

    name = "function"
    providers = ("python",)

    def code(self, judge: Definition) -> CodeDigest:
        if judge.function:
            return function_digest(judge.function)
        return file_digest(_locate(judge.folder, judge.settings.model_name)[0])

    def number(self, verdict: Verdict) -> float | None:
        try:
            returned = json.loads(verdict.raw or "")
        except (ValueError, RecursionError):
            return None
        return as_number(returned.get("score") if isinstance(returned, dict) else returned)

    def backend(self, judge: Definition, tasks: Iterable[Task]) -> Backend:
        return FunctionBackend(judge)


class FunctionBackend(Backend):
    def __init__(self, judge: Definition) -> None:
        self._name, self._folder = judge.settings.model_name, judge.folder
        self._function, self.workers = judge.function, judge.settings.concurrency or 1

    def key(self, question: Question) -> None:
        """A function may depend on anything, so its answers are never cached."""

    def read(self, question: Question, text: str) -> Answer:
        task = question.task
        answer = read_reply(text, task.criterion, task.settings.evidence, question.texts)
        # No prompt asked the function for evidence, so giving none is no fault.
        if answer.quote is None and answer.claims is None:
            answer.quote_found = None
        return answer

    @contextmanager
    def connect(self, budget: Budget) -> Iterator[Call]:
        for path in edited_since_import():
            message = (
                f"{path} was edited after Python imported it, so its old code still runs. "
                "Restart the kernel before you calibrate."
            )
            warnings.warn(message, JudgekitWarning, stacklevel=2)

        def call(function: JudgeFunction, question: Question) -> Reply:
            budget.spend()
            blind = Case.model_validate({"id": "unseen", **question.texts})
            try:
                text = _as_reply(function(blind, question.task.criterion))
            except _FAULTS as error:
                return Reply(problem=f"failed: {_describe(error)}")
            return Reply(text=text, model=self._name)

        # Loaded only now, so that a dry run executes none of the user's code.
        given = self._function
        with nullcontext(given) if given else _loaded(self._folder, self._name) as function:
            yield partial(call, function)


def _as_reply(result: Any) -> str:
    if isinstance(result, str):
        return result
    return json.dumps(result if isinstance(result, dict) else {"score": result}, default=str)


def _describe(error: BaseException) -> str:
    """Only the type and the place: the message of a client's error can hold its key."""
    frames = traceback.extract_tb(error.__traceback__)
    importing = (loading.__file__, "<frozen importlib")
    place = [frame for frame in frames if not frame.filename.startswith(importing)][-1]
    return f"{type(error).__name__} in {Path(place.filename).name}, line {place.lineno}"


@contextmanager
def _loaded(folder: Path, name: str) -> Iterator[JudgeFunction]:
    """Run the file of a `rules.py:judge`, and give that function."""
    path, function_name = _locate(folder, name)
    with loading.imports_from(path.parent) as names:
        try:
            function = runpy.run_path(str(path), names).get(function_name)
        except _FAULTS as error:
            raise InputError(
                f"{path} cannot be loaded: {_describe(error)}. Run it with Python to see why."
            ) from None
        if not callable(function):
            raise InputError(f"{path} defines no function named {function_name!r}.")
        yield function


def _locate(folder: Path, name: str) -> tuple[Path, str]:
    """The file and the function that a `rules.py:judge` names."""
    file, _, function_name = name.rpartition(":")
    if not file.endswith(".py"):
        raise InputError(f"model: write a function as python/rules.py:judge, not python/{name}.")
    return folder / file, function_name
