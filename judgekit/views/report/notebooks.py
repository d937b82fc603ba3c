"""Running a report notebook: a user's own in a kernel, and judgekit's in this process.

A kernel and Jupyter's libraries take longer to start than the rest of a report takes to make.
judgekit's own notebooks are plain Python that ends each cell with a section, so they need neither.
"""

import ast
import json
import logging
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from judgekit.advice import is_in_terminal
from judgekit.errors import InputError, JudgekitWarning
from judgekit.files import read_text, write_text

Parameters = Mapping[str, Any]


class Executed(NamedTuple):
    ipynb: str
    html: str


class BundledNotebook:
    """Its first cell holds the parameters."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def declared(self) -> dict[str, dict[str, str]]:
        """Each parameter, as papermill describes it."""
        defaults: dict[str, Any] = {}
        exec("".join(json.loads(read_text(self.path))["cells"][0]["source"]), {}, defaults)
        return {
            name: {"name": name, "inferred_type_name": "None", "default": repr(value), "help": ""}
            for name, value in defaults.items()
        }

    def run(self, parameters: Parameters) -> Executed:
        """The executed notebook records its parameters as papermill does, so it can be rerun."""
        from markdown_it import MarkdownIt

        notebook, html = json.loads(read_text(self.path)), []
        lines = [f"{name} = {_literal(value)!r}\n" for name, value in parameters.items()]
        injected = {"id": "given", "metadata": {"tags": ["injected-parameters"]}, "source": lines}
        notebook["cells"].insert(1, notebook["cells"][0] | injected)
        notebook["metadata"]["papermill"] = {"parameters": _literal(parameters), "exception": None}
        names: dict[str, Any] = {}
        for cell in notebook["cells"]:
            source = "".join(cell["source"])
            if cell["cell_type"] == "markdown":
                html.append(MarkdownIt().render(source))
            elif section := _last_value(source, names):
                html.append(section._repr_html_())
                data = {"text/html": html[-1], "text/plain": repr(section)}
                cell["outputs"] = [{"output_type": "display_data", "data": data, "metadata": {}}]
        return Executed(json.dumps(notebook, indent=1), "\n".join(html))


def _literal(value: object) -> Any:
    return json.loads(json.dumps(value, default=str))


def _last_value(source: str, names: dict[str, Any]) -> Any:
    """Run a cell, and return what Jupyter would show."""
    code = ast.parse(source)
    last = code.body.pop() if isinstance(code.body[-1], ast.Expr) else None
    # The caller has had these warnings from the same verdicts.
    with warnings.catch_warnings(action="ignore", category=JudgekitWarning):
        exec(compile(code, "<report>", "exec"), names)
        return last and eval(ast.unparse(last), names)


class OwnNotebook:
    """A user's notebook, which papermill runs and nbconvert turns into HTML."""

    def __init__(self, path: Path) -> None:
        import nbformat

        from judgekit.views.kernels import KERNEL

        self.path = path
        try:
            self.node = nbformat.reads(read_text(path), as_version=4)
        except (ValueError, AttributeError, nbformat.ValidationError):
            raise InputError(f"{path} is not a Jupyter notebook.") from None
        self.node.metadata["kernelspec"] = KERNEL

    def declared(self) -> dict[str, dict[str, str]]:
        import papermill

        with self._copy() as copy:
            return dict(papermill.inspect_notebook(copy))

    def run(self, parameters: Parameters) -> Executed:
        import nbformat
        import papermill
        from nbconvert import HTMLExporter

        from judgekit.views.kernels import OwnKernelManager

        # The kernel would log the interrupt that shuts it down as an error.
        arguments = ["--IPKernelApp.log_level=CRITICAL"]
        if is_in_terminal():
            arguments.append(f"--IPKernelApp.exec_lines={_WORD_FOR_TERMINAL}")
        try:
            with self._copy() as copy, _quiet_papermill():
                notebook = papermill.execute_notebook(
                    copy,
                    None,
                    dict(parameters),
                    progress_bar=False,
                    kernel_manager_class=OwnKernelManager,
                    extra_arguments=arguments,
                )
        except papermill.PapermillExecutionError as error:
            place = f"{self.path.name}, cell {error.cell_index}"
            raise InputError(f"{place}: {error.ename}: {error.evalue}") from None
        exporter = HTMLExporter(
            template_name="basic", exclude_input=True, exclude_output_prompt=True
        )
        return Executed(nbformat.writes(notebook), exporter.from_notebook_node(notebook)[0])

    @contextmanager
    def _copy(self) -> Iterator[str]:
        """papermill treats braces in a path as a template, so it is given a plain one."""
        import nbformat

        with tempfile.TemporaryDirectory() as scratch:
            copy = Path(scratch, "template.ipynb")
            write_text(copy, nbformat.writes(self.node))
            yield str(copy)


_WORD_FOR_TERMINAL = (
    "from judgekit import advice as _advice; _wording = _advice.in_terminal(); _wording.__enter__()"
)


@contextmanager
def _quiet_papermill() -> Iterator[None]:
    logger = logging.getLogger("papermill")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)
