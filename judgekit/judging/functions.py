"""A plain Python function as a judge.

A judge's file can import the modules beside it. They load afresh for each run, in a package of
their own. So two judges may each have a `helper`, an edit always takes effect, and the rest of the
program never sees them.
"""

import ast
import builtins
import dis
import importlib
import importlib.util
import inspect
import json
import runpy
import sys
import sysconfig
import textwrap
import traceback
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import cache, cached_property, lru_cache, partial
from importlib.abc import Loader
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from judgekit.cases import Case
from judgekit.errors import InputError
from judgekit.files import digest, reading
from judgekit.judging.backend import Backend, Budget, Call, Question, Reply, Task
from judgekit.judging.replies import read_reply
from judgekit.judging.runs import Answer
from judgekit.rubric import Criterion

JudgeFunction = Callable[[Case, Criterion], Any]


# A sys.exit() in the user's code would otherwise end a gate with the exit code of green.
_FAULTS = (Exception, SystemExit)


class Function(Backend):
    """A function may depend on anything, so its answers are never cached."""

    kind = "function"

    def parts(self, task: Task) -> dict[str, object]:
        return {"code": self._code}

    @cached_property
    def _code(self) -> str:
        function = self.judge.function
        return _function_digest(function) if function else _file_digest(self._file)

    @property
    def _file(self) -> Path:
        """The file that a `python/rules.py:judge` names."""
        file = self.settings.model_name.rpartition(":")[0]
        if not file.endswith(".py"):
            raise InputError("model: write a function as python/rules.py:judge.")
        return self.judge.folder / file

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
        def call(question: Question) -> Reply:
            budget.spend()
            blind = unseen.model_copy(update=question.texts)
            try:
                result = function(blind, question.task.criterion)
                if not isinstance(result, str):
                    fields = result if isinstance(result, dict) else {"score": result}
                    result = json.dumps(fields, default=str)
            except _FAULTS as error:
                return Reply(problem=f"failed: {_describe(error)}")
            return Reply(text=result, model=name)

        unseen = Case(id="unseen", output="")
        # Loaded only now, so that a dry run executes none of the user's code.
        name, given = self.settings.model_name, self.judge.function
        source = nullcontext(given) if given else _loaded(self._file, name.rpartition(":")[2])
        with source as function:
            yield call


def _describe(error: BaseException) -> str:
    """Only the type and the place: the message of a client's error can hold its key."""
    frames = traceback.extract_tb(error.__traceback__)
    importing = (__file__, "<frozen importlib")
    own = [frame for frame in frames if not frame.filename.startswith(importing)]
    place = own[-1] if own else frames[0]
    return f"{type(error).__name__} in {Path(place.filename).name}, line {place.lineno}"


@contextmanager
def _loaded(path: Path, name: str) -> Iterator[JudgeFunction]:
    """Run a file and give its function. Until the block ends, it can import those beside it."""
    finder = _Finder(path.parent)
    importlib.invalidate_caches()
    sys.meta_path.insert(0, finder)
    try:
        try:
            function = runpy.run_path(str(path), {"__builtins__": finder.builtins}).get(name)
        except _FAULTS as error:
            raise InputError(
                f"{path} cannot be loaded: {_describe(error)}. Run it with Python to see why."
            ) from None
        if not callable(function):
            raise InputError(f"{path} defines no function named {name!r}.")
        yield function
    finally:
        sys.meta_path.remove(finder)
        for module in [each for each in sys.modules.copy() if each.startswith(finder.package)]:
            del sys.modules[module]


class _Finder(Loader):
    """Finds and loads a folder's modules in a package of their own, for code with its builtins."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._is_own = cache(lambda name: _roots(name, folder) == [folder])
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
            spec.loader = self
        return spec

    def exec_module(self, module: ModuleType) -> None:
        # Compiled from the source, since cached bytecode misses an edit within the same second.
        vars(module)["__builtins__"], file = self.builtins, str(module.__file__)
        exec(compile(Path(file).read_bytes(), file, "exec"), vars(module))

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


# The hash of a judge's code, with the user's own modules that it uses. Nothing is run for it.


_Imports = tuple[ast.Import | ast.ImportFrom, ...]
_QUOTES = ("'", '"', '"""', "'''")
# By file: the module that Python holds, and the file's hash when that module was first seen.
_first_seen: dict[Path, tuple[object, str]] = {}


def _file_digest(path: Path) -> str:
    """Covers the file and the user's own modules that it imports."""
    own, imports = _read_source(path)
    helpers = _module_digests(_imported_names(imports), path.parent)
    return digest(own, helpers) if helpers else own


def _function_digest(function: Callable[..., Any]) -> str:
    """Covers the function, its plain values, and the user's own functions and modules it uses."""
    functions, modules = _used_by(function)
    others = {_digest(each) for each in functions - {_innermost(function)}}
    helpers = [*sorted(others), *_module_digests(modules)]
    return digest(_digest(function), helpers) if helpers else _digest(function)


def _digest(function: Any) -> str:
    """Covers one function's source, and the strings and numbers that it is given or sees."""
    if isinstance(function, partial):
        given = _plain_values(dict(enumerate(function.args)) | function.keywords)
        return digest(_digest(function.func), given)
    if not inspect.isroutine(function):
        return _digest(function.__call__)
    if (code := getattr(function, "__code__", None)) is None:
        return digest(function.__qualname__)
    state = getattr(getattr(function, "__self__", None), "__dict__", {})
    values = _plain_values({**_globals(function), **_closure(function), **state})
    try:
        return digest(textwrap.dedent(inspect.getsource(function)), values)
    except OSError:  # It was typed at a prompt, which keeps no source.
        constants = _plain_values(dict(enumerate(code.co_consts)))
        return digest(code.co_code.hex(), code.co_names, constants, values)


def _plain_values(values: Mapping[Any, Any]) -> list[tuple[str, Any]]:
    return sorted((str(k), v) for k, v in values.items() if isinstance(v, str | int | float))


def _globals(function: Any) -> dict[str, Any]:
    loads = ("LOAD_GLOBAL", "LOAD_NAME")
    names = {step.argval for step in _steps(function.__code__) if step.opname in loads}
    return {name: function.__globals__[name] for name in names & function.__globals__.keys()}


def _closure(function: Any) -> dict[str, Any]:
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The variable has no value yet.
            values[name] = cell.cell_contents
    return values


def _steps(code: CodeType) -> Iterator[dis.Instruction]:
    """The instructions of some code, and of the functions and comprehensions inside it."""
    yield from (step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _steps(constant)


def _innermost(function: Any) -> Any:
    if isinstance(function, partial):
        return _innermost(function.func)
    routine = function if inspect.isroutine(function) else function.__call__
    return getattr(routine, "__func__", routine)


def _used_by(judge: object) -> tuple[set[FunctionType], set[str]]:
    """The user's own functions that a judge reaches, and the modules that those import."""
    functions, modules, waiting = set(), set(), [judge]
    seen: dict[int, object] = {}
    while waiting:
        value = waiting.pop()
        if id(value) in seen:
            continue
        seen[id(value)] = value
        if isinstance(value, ModuleType):
            modules.add(value.__name__)
        elif not isinstance(value, FunctionType):
            waiting += _parts(value)
        elif _is_installed(_home(value), value.__code__.co_filename):
            waiting += [getattr(value, "__wrapped__", None)]
        else:
            functions.add(value)
            modules.update(_imports(value))
            waiting += [*_closure(value).values(), *(value.__defaults__ or ())]
            for used in _globals(value).values():
                home = getattr(used, "__module__", None)
                if isinstance(home, str) and home not in (_home(value), "__main__"):
                    modules.add(home)
                else:
                    waiting.append(used)
    return functions, modules


def _home(function: FunctionType) -> str:
    return str(function.__globals__.get("__name__"))


def _parts(value: object) -> list[object]:
    """What may hold code in something that is neither a function nor a module."""
    if isinstance(value, partial):
        return [value.func, *value.args, *value.keywords.values()]
    if inspect.ismethod(value):
        return [value.__func__, value.__self__]
    kind = value if isinstance(value, type) else type(value)
    if _is_installed(kind.__module__, getattr(sys.modules.get(kind.__module__), "__file__", None)):
        return [inspect.getattr_static(value, "__wrapped__", None)]
    members = (getattr(m, "__func__", m) for base in kind.__mro__ for m in vars(base).values())
    # What a dataclass generates has no file, and differs between Python versions.
    functions = (inspect.unwrap(member) for member in members if inspect.isfunction(member))
    methods = [f for f in functions if not inspect.isfunction(f) or inspect.getfile(f)[:1] != "<"]
    held = {} if value is kind else getattr(value, "__dict__", {})
    return [*methods, *filter(callable, held.values())]


def _imports(function: FunctionType) -> Iterator[str]:
    """What the function imports itself, and what its file imports under a name that it uses."""
    steps, package = list(_steps(function.__code__)), function.__globals__.get("__package__") or ""
    for place, step in enumerate(steps):
        if step.opname == "IMPORT_NAME":
            level, members = steps[place - 2].argval, steps[place - 1].argval
            parents = package.rsplit(".", level - 1)[:1] if level else []
            base = ".".join(filter(None, [*parents, step.argval]))
            yield from (base, *(f"{base}.{member}" for member in members or ()))
    file, used = Path(function.__globals__.get("__file__") or ""), _globals(function)
    if file.suffix == ".py" and file.is_file():
        for node in _read_source(file)[1]:
            for alias, name in zip(node.names, _imported_names([node], package), strict=False):
                if (alias.asname or alias.name).partition(".")[0] in used:
                    yield name


def _read_source(path: Path) -> tuple[str, _Imports]:
    """A Python file's hash, which comments and layout do not change, and its imports."""
    with reading(path):
        content = path.read_bytes()
    try:
        return _parse(content)
    except SyntaxError as error:
        raise InputError(f"{path}, line {error.lineno}: {error.msg}.") from None


def _imported_names(statements: Iterable[ast.AST], package: str = "") -> Iterator[str]:
    """Every name that may be a module which these statements load."""
    for node in statements:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{base}.{alias.name}" for alias in node.names)


def _module_digests(names: Iterable[str], folder: Path | None = None) -> list[tuple[str, str]]:
    """A hash of each of the user's own modules among these, and of all that those import."""
    found, seen, waiting = {}, set(), list(names)
    while waiting:
        name = waiting.pop()
        if not name or name in seen:
            continue
        seen.add(name)
        parent = name.rpartition(".")[0]
        waiting.append(parent)
        roots, stem = _roots(name.partition(".")[0], folder), name.replace(".", "/")
        files = (root / file for root in roots for file in (f"{stem}/__init__.py", f"{stem}.py"))
        if path := next(filter(Path.is_file, files), None):
            found[name], imports = _read_source(path)
            if roots != [folder]:
                _refuse_outdated(name, path, found[name])
            waiting += _imported_names(imports, name if path.stem == "__init__" else parent)
    return sorted(found.items())


def _is_installed(module: str, file: str | None) -> bool:
    """Whether code belongs to Python, to judgekit or to an installed package."""
    if module.partition(".")[0] == "judgekit":
        return True
    if file is None or file.startswith("<"):
        return module.partition(".")[0] in sys.stdlib_module_names
    path = Path(file)
    in_packages = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return in_packages or path.is_relative_to(sysconfig.get_path("stdlib"))


def _roots(top_level: str, folder: Path | None) -> list[Path]:
    """The user's folders that hold a top-level module. None hides an installed one."""
    if top_level in sys.stdlib_module_names or top_level in ("judgekit", "__main__"):
        return []
    places = []
    with suppress(ValueError):
        if spec := importlib.util.find_spec(top_level):
            places = list(spec.submodule_search_locations or filter(None, [spec.origin]))
    own = [Path(place).parent for place in places if not _is_installed(top_level, place)]
    if folder is None or (places and not own):
        return own
    beside = (folder / f"{top_level}.py").is_file() or any((folder / top_level).rglob("*.py"))
    return [folder] if beside else own


def _refuse_outdated(name: str, path: Path, current: str) -> None:
    """Python runs a module as it was, so old code could earn the new code's certificate."""
    spec = getattr(sys.modules.get(name), "__spec__", None)
    if spec is None or spec.origin != str(path):
        return
    if path not in _first_seen or _first_seen[path][0] is not spec:
        _first_seen[path] = spec, current
    if _first_seen[path][1] != current:
        raise InputError(f"{path} was edited after Python imported it. Restart the kernel.")


@lru_cache(maxsize=1024)
def _parse(content: bytes) -> tuple[str, _Imports]:
    tree = ast.parse(content)
    imports = tuple(n for n in ast.walk(tree) if isinstance(n, ast.Import | ast.ImportFrom))
    return digest(ast.unparse(_SpellFStrings().visit(tree))), imports


class _SpellFStrings(ast.NodeTransformer):
    """Python versions choose an f-string's quotes differently. This follows 3.11 on all of them."""

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.Name:
        parts, quotes = [self._spell(part) for part in node.values], list(_QUOTES)
        body = "".join(parts)
        for part in parts:
            quotes.sort(key=lambda quote: part.endswith(quote[0]))
        quote = next((quote for quote in quotes if quote not in body), _QUOTES[-1])
        return ast.Name(f"f{quote}{body}{quote}")

    def _spell(self, node: ast.expr) -> str:
        if isinstance(node, ast.JoinedStr):
            return "".join(map(self._spell, node.values))
        if isinstance(node, ast.FormattedValue):
            value = ast.unparse(self.visit(node.value))
            value = f"({value})" if isinstance(node.value, ast.IfExp | ast.Lambda) else value
            conversion = f"!{chr(node.conversion)}" if node.conversion > 0 else ""
            style = f":{self._spell(node.format_spec)}" if node.format_spec else ""
            return f"{{{' ' if value.startswith('{') else ''}{value}{conversion}{style}}}"
        assert isinstance(node, ast.Constant)
        text = str(node.value).replace("{", "{{").replace("}", "}}")
        return "".join(c if c in "'\"" else repr(c)[1:-1] for c in text)
