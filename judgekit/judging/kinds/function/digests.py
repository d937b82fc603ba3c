"""The hash of a function judge's code, as a file or as a live function."""

import dis
import inspect
import sys
import textwrap
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from judgekit.files import digest
from judgekit.judging.kinds.function.sources import (
    helper_digests,
    imported_names,
    is_installed,
    read_source,
)
from judgekit.judging.tasks import CodeDigest


def file_digest(path: Path) -> CodeDigest:
    """Covers the file and the user's own modules that it imports."""
    source = read_source(path)
    helpers = helper_digests(imported_names(source.imports), path.parent)
    return CodeDigest(_with_helpers(source.digest, sorted(helpers.items())), source.released)


def function_digest(function: Callable[..., Any]) -> CodeDigest:
    """Covers the function, its plain values, and the user's own functions and modules it uses."""
    functions, modules = _used_by(function)
    own = _digest(function, _variables)
    others = {_digest(each, _variables) for each in functions - {_innermost(function)}}
    helpers = [*sorted(others), *sorted(helper_digests(modules).items())]
    return CodeDigest(_with_helpers(own, helpers), _digest(function, _released_variables))


def _with_helpers(own: str, helpers: list[Any]) -> str:
    return digest(own, helpers) if helpers else own


def _digest(function: Any, variables: Callable[[Any], dict[str, Any]]) -> str:
    if isinstance(function, partial):
        given = _plain_values(dict(enumerate(function.args)) | function.keywords)
        return digest(_digest(function.func, variables), given)
    if not inspect.isroutine(function):
        return _digest(function.__call__, variables)
    if (code := getattr(function, "__code__", None)) is None:
        return digest(function.__qualname__)
    state = getattr(getattr(function, "__self__", None), "__dict__", {})
    values = _plain_values({**variables(function), **state})
    try:
        return digest(textwrap.dedent(inspect.getsource(function)), values)
    except OSError:  # It was typed at a prompt, which keeps no source.
        constants = _plain_values(dict(enumerate(code.co_consts)))
        return digest(code.co_code.hex(), code.co_names, constants, values)


def _plain_values(values: Mapping[Any, Any]) -> list[tuple[str, Any]]:
    return sorted((str(k), v) for k, v in values.items() if isinstance(v, str | int | float))


def _released_variables(function: Any) -> dict[str, Any]:
    """Whether this sees into a comprehension depends on the Python version."""
    closed_over = inspect.getclosurevars(function)
    return {**closed_over.globals, **closed_over.nonlocals}


def _variables(function: Any) -> dict[str, Any]:
    return _globals(function) | _closure(function)


def _globals(function: FunctionType) -> dict[str, Any]:
    loads = ("LOAD_GLOBAL", "LOAD_NAME")
    names = {step.argval for step in _steps(function.__code__) if step.opname in loads}
    return {name: function.__globals__[name] for name in names & function.__globals__.keys()}


def _closure(function: FunctionType) -> dict[str, Any]:
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The variable has no value yet.
            values[name] = cell.cell_contents
    return values


def _steps(code: CodeType) -> Iterator[dis.Instruction]:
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
        elif is_installed(_home(value), _file(value)):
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


def _file(function: object) -> str:
    return function.__code__.co_filename if isinstance(function, FunctionType) else ""


def _home(function: FunctionType) -> str:
    return str(function.__globals__.get("__name__"))


def _parts(value: object) -> list[object]:
    """What may hold code in something that is neither a function nor a module."""
    if isinstance(value, partial):
        return [value.func, *value.args, *value.keywords.values()]
    if inspect.ismethod(value):
        return [value.__func__, value.__self__]
    kind = value if isinstance(value, type) else type(value)
    if is_installed(kind.__module__, getattr(sys.modules.get(kind.__module__), "__file__", None)):
        return [inspect.getattr_static(value, "__wrapped__", None)]
    members = (getattr(m, "__func__", m) for base in kind.__mro__ for m in vars(base).values())
    # What a dataclass generates has no file, and differs between Python versions.
    functions = (inspect.unwrap(member) for member in members if inspect.isfunction(member))
    methods = [f for f in functions if not _file(f).startswith("<")]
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
        for node in read_source(file).imports:
            for alias, name in zip(node.names, imported_names([node], package), strict=False):
                if (alias.asname or alias.name).partition(".")[0] in used:
                    yield name
