"""A plain Python function as a judge."""

import ast
import inspect
import json
import runpy
import textwrap
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from judgekit.cases import Case
from judgekit.errors import InputError
from judgekit.files import digest, read_text
from judgekit.judging.backends.base import Budget, Call, Reply
from judgekit.judging.replies import read_reply
from judgekit.judging.settings import JudgeSettings
from judgekit.judging.tasks import Question
from judgekit.judging.verdicts import Answer
from judgekit.rubric import Criterion

JudgeFunction = Callable[[Case, Criterion], Any]


class FunctionBackend:
    def __init__(
        self, settings: JudgeSettings, folder: Path, function: JudgeFunction | None
    ) -> None:
        self._name, self._folder, self._function = settings.model_name, folder, function
        self.workers = settings.concurrency or 1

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
        # Loaded only now, so that a dry run executes none of the user's code.
        function = self._function or _load(self._folder, self._name)

        def call(question: Question) -> Reply:
            budget.spend()
            blind = Case.model_validate({"id": "unseen", **question.texts})
            try:
                text = _as_reply(function(blind, question.task.criterion))
            except Exception as error:
                return Reply(problem=f"failed: {_describe(error)}")
            return Reply(text=text, model=self._name)

        yield call


def file_digest(folder: Path, name: str) -> str:
    """A hash of a judge's Python file, taken without running it. Comments do not count."""
    path = _locate(folder, name)[0]
    try:
        return digest(ast.unparse(ast.parse(read_text(path))))
    except SyntaxError as error:
        raise InputError(f"{path}, line {error.lineno}: {error.msg}.") from None


def function_digest(function: Callable[..., Any]) -> str:
    """A hash of a function's own code and of the plain values that it closes over or is given."""
    if isinstance(function, partial):
        given = _plain_values(dict(enumerate(function.args)) | function.keywords)
        return digest(function_digest(function.func), given)
    if not inspect.isroutine(function):
        return function_digest(function.__call__)  # type: ignore[operator]
    if (code := getattr(function, "__code__", None)) is None:
        return digest(function.__qualname__)
    closed_over = inspect.getclosurevars(function)
    state = getattr(getattr(function, "__self__", None), "__dict__", {})
    values = _plain_values({**closed_over.globals, **closed_over.nonlocals, **state})
    try:
        return digest(textwrap.dedent(inspect.getsource(function)), values)
    except OSError:  # It was typed at a prompt, which keeps no source.
        constants = _plain_values(dict(enumerate(code.co_consts)))
        return digest(code.co_code.hex(), code.co_names, constants, values)


def _plain_values(values: Mapping[Any, Any]) -> list[tuple[str, Any]]:
    return sorted((str(k), v) for k, v in values.items() if isinstance(v, str | int | float))


def _as_reply(result: Any) -> str:
    if isinstance(result, str):
        return result
    return json.dumps(result if isinstance(result, dict) else {"score": result}, default=str)


def _describe(error: Exception) -> str:
    """Only the type and the place: the message of a client's error can hold its key."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} in {Path(place.filename).name}, line {place.lineno}"


def _load(folder: Path, name: str) -> JudgeFunction:
    """Run the file of a `rules.py:judge`, and return that function."""
    path, function_name = _locate(folder, name)
    try:
        function: JudgeFunction | None = runpy.run_path(str(path)).get(function_name)
    except Exception as error:
        raise InputError(
            f"{path} cannot be loaded: {_describe(error)}. Run it with Python to see why."
        ) from None
    if not callable(function):
        raise InputError(f"{path} defines no function named {function_name!r}.")
    return function


def _locate(folder: Path, name: str) -> tuple[Path, str]:
    file, _, function_name = name.rpartition(":")
    if not file.endswith(".py"):
        raise InputError(f"model: write a function as python/rules.py:judge, not python/{name}.")
    return folder / file, function_name
