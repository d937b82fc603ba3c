"""The hash of a function judge's code, with the user's own modules that it uses. Nothing is run."""

import ast
import dis
import importlib.util
import inspect
import sys
import sysconfig
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from judgekit.errors import InputError
from judgekit.files import digest, reading

_QUOTES = ("'", '"', '"""', "'''")
# By file: the module that Python holds, and the file's hash when that module was first seen.
_first_seen: dict[Path, tuple[object, str]] = {}


def file_digest(path: Path) -> str:
    """Covers the file and the user's own modules that it imports."""
    source = read_source(path)
    helpers = helper_digests(imported_names(source.imports), path.parent)
    return _with_helpers(source.digest, sorted(helpers.items()))


def function_digest(function: Callable[..., Any]) -> str:
    """Covers the function, its plain values, and the user's own functions and modules it uses."""
    functions, modules = _used_by(function)
    others = {_digest(each) for each in functions - {_innermost(function)}}
    helpers = [*sorted(others), *sorted(helper_digests(modules).items())]
    return _with_helpers(_digest(function), helpers)


def _with_helpers(own: str, helpers: list[Any]) -> str:
    return digest(own, helpers) if helpers else own


def _digest(function: Any) -> str:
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


class Source(NamedTuple):
    """A Python file. Comments and layout do not change its hash."""

    digest: str
    imports: tuple[ast.Import | ast.ImportFrom, ...]


def read_source(path: Path) -> Source:
    with reading(path):
        content = path.read_bytes()
    try:
        return _parse(content)
    except SyntaxError as error:
        raise InputError(f"{path}, line {error.lineno}: {error.msg}.") from None


def imported_names(statements: Iterable[ast.AST], package: str = "") -> Iterator[str]:
    """Every name that may be a module which these statements load."""
    for node in statements:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{base}.{alias.name}" for alias in node.names)


def helper_digests(names: Iterable[str], folder: Path | None = None) -> dict[str, str]:
    """A hash of each of the user's own modules among these, and of all that those import."""
    found, seen, waiting = {}, set(), list(names)
    while waiting:
        name = waiting.pop()
        if not name or name in seen:
            continue
        seen.add(name)
        parent = name.rpartition(".")[0]
        waiting.append(parent)
        if path := _own_file(name, folder):
            source = read_source(path)
            found[name] = source.digest
            if not (folder and is_in_folder(name.partition(".")[0], folder)):
                found[name] += _outdated(name, path, source.digest)
            waiting += imported_names(source.imports, name if path.stem == "__init__" else parent)
    return found


def is_in_folder(top_level: str, folder: Path) -> bool:
    """Whether an import means a module beside the judge. None hides an installed one."""
    return _roots(top_level, folder) == [folder]


def is_installed(module: str, file: str | None) -> bool:
    """Whether code belongs to Python, to judgekit or to an installed package."""
    if module.partition(".")[0] == "judgekit":
        return True
    if file is None or file.startswith("<"):
        return module.partition(".")[0] in sys.stdlib_module_names
    path = Path(file)
    in_packages = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return in_packages or path.is_relative_to(sysconfig.get_path("stdlib"))


def _own_file(name: str, folder: Path | None) -> Path | None:
    *packages, last = name.split(".")
    for root in _roots(name.partition(".")[0], folder):
        for file in (Path(last, "__init__.py"), Path(f"{last}.py")):
            if (path := root.joinpath(*packages, file)).is_file():
                return path
    return None


def _roots(top_level: str, folder: Path | None) -> list[Path]:
    """The user's folders that hold a top-level module or package."""
    if top_level in sys.stdlib_module_names or top_level in ("judgekit", "__main__"):
        return []
    places = []
    with suppress(ValueError):
        if spec := importlib.util.find_spec(top_level):
            places = list(spec.submodule_search_locations or filter(None, [spec.origin]))
    own = [Path(place).parent for place in places if not is_installed(top_level, place)]
    if folder is None or (places and not own):
        return own
    beside = (folder / f"{top_level}.py").is_file() or any((folder / top_level).rglob("*.py"))
    return [folder] if beside else own


def _outdated(name: str, path: Path, current: str) -> str:
    """A file's earlier hash, if it was edited and Python still runs the module as it was.

    Without it, the old code could earn a certificate for the new.
    """
    spec = getattr(sys.modules.get(name), "__spec__", None)
    if spec is None or spec.origin != str(path):
        return ""
    if path not in _first_seen or _first_seen[path][0] is not spec:
        _first_seen[path] = spec, current
    return "" if _first_seen[path][1] == current else _first_seen[path][1]


def edited_since_import() -> list[Path]:
    """The helper files whose edits the running Python has not loaded."""
    return [
        path
        for path, (spec, first) in _first_seen.items()
        if getattr(sys.modules.get(getattr(spec, "name", "")), "__spec__", None) is spec
        and path.is_file()
        and read_source(path).digest != first
    ]


@lru_cache(maxsize=1024)
def _parse(content: bytes) -> Source:
    tree = ast.parse(content)
    imports = tuple(n for n in ast.walk(tree) if isinstance(n, ast.Import | ast.ImportFrom))
    return Source(digest(ast.unparse(_SpellFStrings().visit(tree))), imports)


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
