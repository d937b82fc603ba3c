"""A plain Python function as a judge.

A judge's file can import the modules beside it. They load afresh for each run, in a package of
their own. So two judges may each have a `helper`, an edit always takes effect, and the rest of the
program never sees them.
"""

import builtins
import importlib
import json
import runpy
import sys
import traceback
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache, cached_property, partial
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from judgekit.cases import Case
from judgekit.cuts import as_number
from judgekit.errors import InputError, JudgekitWarning
from judgekit.judging.backend import Backend, Budget, Call, Question, Reply
from judgekit.judging.code_hashes import (
    edited_since_import,
    file_digest,
    function_digest,
    is_in_folder,
)
from judgekit.judging.replies import read_reply
from judgekit.judging.runs import Answer, Verdict
from judgekit.judging.settings import TaskSettings
from judgekit.rubric import Criterion

JudgeFunction = Callable[[Case, Criterion], Any]


# A sys.exit() in the user's code would otherwise end a gate with the exit code of green.
_FAULTS = (Exception, SystemExit)


class Function(Backend):
    """A function may depend on anything, so its answers are never cached."""

    kind = "function"
    providers = ("python",)

    def parts(self, criterion: Criterion, settings: TaskSettings) -> dict[str, object]:
        return {"code": self._code}

    @cached_property
    def _code(self) -> str:
        if self.judge.function:
            return function_digest(self.judge.function)
        return file_digest(_locate(self.judge.folder, self.settings.model_name)[0])

    def number(self, verdict: Verdict) -> float | None:
        try:
            returned = json.loads(verdict.raw or "")
        except (ValueError, RecursionError):
            return None
        return as_number(returned.get("score") if isinstance(returned, dict) else returned)

    def read(self, question: Question, reply: Reply) -> Answer:
        task = question.task
        answer = read_reply(
            reply.text or "", task.criterion, task.settings.evidence, question.texts
        )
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

        name = self.settings.model_name

        def call(function: JudgeFunction, question: Question) -> Reply:
            budget.spend()
            blind = Case.model_validate({"id": "unseen", **question.texts})
            try:
                text = _as_reply(function(blind, question.task.criterion))
            except _FAULTS as error:
                return Reply(problem=f"failed: {_describe(error)}")
            return Reply(text=text, model=name)

        # Loaded only now, so that a dry run executes none of the user's code.
        given = self.judge.function
        with nullcontext(given) if given else _loaded(self.judge.folder, name) as function:
            yield partial(call, function)


def _as_reply(result: Any) -> str:
    if isinstance(result, str):
        return result
    return json.dumps(result if isinstance(result, dict) else {"score": result}, default=str)


def _describe(error: BaseException) -> str:
    """Only the type and the place: the message of a client's error can hold its key."""
    frames = traceback.extract_tb(error.__traceback__)
    importing = (__file__, "<frozen importlib")
    place = [frames[0], *(each for each in frames if not each.filename.startswith(importing))][-1]
    return f"{type(error).__name__} in {Path(place.filename).name}, line {place.lineno}"


@contextmanager
def _loaded(folder: Path, name: str) -> Iterator[JudgeFunction]:
    """Run the file of a `rules.py:judge`, and give that function."""
    path, function_name = _locate(folder, name)
    with _imports_from(path.parent) as names:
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


@contextmanager
def _imports_from(folder: Path) -> Iterator[dict[str, Any]]:
    """Globals under which `import` also finds the folder's modules, until the block ends."""
    finder = _Finder(folder)
    importlib.invalidate_caches()
    sys.meta_path.insert(0, finder)
    try:
        yield {"__builtins__": finder.builtins}
    finally:
        sys.meta_path.remove(finder)
        for name in [name for name in sys.modules.copy() if name.startswith(finder.package)]:
            del sys.modules[name]


class _Finder:
    def __init__(self, folder: Path) -> None:
        self._folder, self._is_own = folder, cache(partial(is_in_folder, folder=folder))
        self.package = f"_judge_{uuid.uuid4().hex}"
        self.builtins = vars(builtins) | {"__import__": self._import}

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name == self.package:
            root = ModuleSpec(name, None, is_package=True)
            root.submodule_search_locations = [str(self._folder)]
            return root
        spec = PathFinder.find_spec(name, path) if name.startswith(self.package) else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path, self.builtins)
        return spec

    def _import(
        self,
        name: str,
        globals: Any = None,  # noqa: A002
        locals: Any = None,  # noqa: A002
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> ModuleType:
        top_level = name.partition(".")[0]
        if level or not self._is_own(top_level):
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = builtins.__import__(f"{self.package}.{name}", fromlist=fromlist)
        return module if fromlist else sys.modules[f"{self.package}.{top_level}"]


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, own_builtins: dict[str, Any]) -> None:
        super().__init__(name, path)
        self._builtins = own_builtins

    def exec_module(self, module: ModuleType) -> None:
        # Compiled from the source, since cached bytecode misses an edit within the same second.
        vars(module)["__builtins__"] = self._builtins
        exec(self.source_to_code(self.get_data(self.path), self.path), vars(module))
