"""Hashes of Python files and of the user's own modules that they import. Nothing is run."""

import ast
import importlib.util
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from judgekit.errors import InputError
from judgekit.files import digest, reading

_QUOTES = ("'", '"', '"""', "'''")
# By file: the module that Python holds, and the file's hash when that module was first seen.
_first_seen: dict[Path, tuple[object, str]] = {}


class Source(NamedTuple):
    """Comments and layout change neither hash. `released` differs between Python versions."""

    digest: str
    released: str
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
    released = digest(ast.unparse(tree))
    return Source(digest(ast.unparse(_SpellFStrings().visit(tree))), released, imports)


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
