"""A plain Python function as a judge."""

import ast
import inspect
import json
import runpy
import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from judgekit.cases import Case
from judgekit.errors import InputError
from judgekit.files import digest, read_text
from judgekit.judging.backends.base import Budget, Call, Reply
from judgekit.judging.replies import read_reply
from judgekit.judging.tasks import Question
from judgekit.judging.verdicts import Answer
from judgekit.rubric import Criterion

JudgeFunction = Callable[[Case, Criterion], Any]


class FunctionBackend:
    def __init__(self, function: JudgeFunction, model: str, workers: int | None) -> None:
        self._function, self._model, self.workers = function, model, workers or 1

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
        def call(question: Question) -> Reply:
            budget.spend()
            blind = Case.model_validate({"id": "unseen", **question.texts})
            try:
                result = self._function(blind, question.task.criterion)
            except Exception as error:
                # Only the type: the message of a client's error can hold its key.
                line = inspect.trace()[-1]
                place = f"{Path(line.filename).name}, line {line.lineno}"
                return Reply(problem=f"failed: {type(error).__name__} in {place}")
            if not isinstance(result, str):
                fields = result if isinstance(result, dict) else {"score": result}
                result = json.dumps(fields, default=str)
            return Reply(text=result, model=self._model)

        yield call


def load_function(folder: Path, name: str) -> JudgeFunction:
    """Run the file of a `rules.py:judge`, and return that function."""
    path, function_name = _locate(folder, name)
    function: JudgeFunction | None = runpy.run_path(str(path)).get(function_name)
    if not callable(function):
        raise InputError(f"{path} defines no function named {function_name!r}.")
    return function


def file_digest(folder: Path, name: str) -> str:
    """A hash of a judge's Python file, taken without running it. Comments do not count."""
    path = _locate(folder, name)[0]
    try:
        return digest(ast.unparse(ast.parse(read_text(path))))
    except SyntaxError as error:
        raise InputError(f"{path}, line {error.lineno}: {error.msg}.") from None


def function_digest(function: JudgeFunction) -> str:
    """A hash of a function's own code and of the plain values that it closes over."""
    try:
        source = textwrap.dedent(inspect.getsource(function))
        closed_over = inspect.getclosurevars(function)
    except (OSError, TypeError):
        return digest(getattr(function, "__qualname__", type(function).__name__))
    values = {**closed_over.globals, **closed_over.nonlocals}.items()
    return digest(source, sorted((k, v) for k, v in values if isinstance(v, str | int | float)))


def _locate(folder: Path, name: str) -> tuple[Path, str]:
    file, _, function_name = name.rpartition(":")
    if not file.endswith(".py"):
        raise InputError(f"model: write a function as python/rules.py:judge, not python/{name}.")
    return folder / file, function_name
