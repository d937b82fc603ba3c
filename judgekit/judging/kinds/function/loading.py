"""Running a judge's Python file so that it can import the modules beside it.

They load afresh for each run, in a package of their own. So two judges may each have a `helper`,
an edit always takes effect, and the rest of the program never sees them.
"""

import builtins
import importlib
import sys
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from judgekit.judging.kinds.function.sources import is_in_folder


@contextmanager
def imports_from(folder: Path) -> Iterator[dict[str, Any]]:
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
