"""Rendering a report: papermill runs its notebook, and nbconvert makes one page of the outputs.

The notebook's kernel loads this module too, for the pieces that sections are made of. So papermill
and nbconvert are imported only where they are used.
"""

import logging
import os
from collections.abc import Mapping, Sequence
from configparser import ConfigParser
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import jinja2
import nbformat
from markupsafe import Markup

from judgekit import advice, display, workspace
from judgekit.conversations.judged import panes
from judgekit.errors import InputError, choices
from judgekit.files import PathLike, digest, read_text, write_text
from judgekit.golden.golden_set import GoldenSet
from judgekit.judging.runs import Verdict
from judgekit.rubric import Rubric
from judgekit.views.kernels import KERNEL, OwnKernelManager
from judgekit.views.panes import EXCERPT_CHARACTERS, STYLE, PaneWriter, quote_marks, text_html

if TYPE_CHECKING:
    from judgekit.calibration.calibration import Calibration

EXPANDED_CASES = 3
_SWITCHES = ConfigParser.BOOLEAN_STATES


class ReportPath(type(Path())):  # type: ignore[misc]  # Python 3.11 cannot extend Path itself.
    """A path that a notebook shows as a link."""

    def _repr_html_(self) -> str:
        # JupyterLab opens a link that is relative to the notebook, whose folder is the working one.
        same_drive = self.resolve().drive == Path.cwd().drive
        target = Path(os.path.relpath(self) if same_drive else self).as_posix()
        return Markup('<a href="{}">{}</a>').format(quote(target), self)


class Template:
    """A report notebook and its parameters, checked before any work is done.

    Args:
        kind: "calibration" or "gate", which chooses judgekit's notebook when there is no `path`.
        path: A report notebook of your own.
        parameters: Values for the names in the notebook's cell that is tagged `parameters`.
        texts: False leaves out the cases' texts, and whatever may quote them.
    """

    def __init__(
        self,
        kind: str = "calibration",
        path: PathLike | None = None,
        parameters: Mapping[str, Any] | None = None,
        *,
        texts: bool = True,
    ) -> None:
        import papermill

        bundled = workspace.BUNDLED / "notebooks" / f"{kind}-report.ipynb"
        self.path = workspace.locate(path) if path else bundled
        try:
            self.notebook = nbformat.reads(read_text(self.path), as_version=4)
        except (ValueError, AttributeError, nbformat.ValidationError):
            raise InputError(f"{self.path} is not a Jupyter notebook.") from None
        self.notebook.metadata["kernelspec"] = KERNEL
        logging.getLogger("papermill").setLevel(logging.ERROR)
        self.declared: dict[str, dict[str, str]] = papermill.inspect_notebook(self.notebook)
        given = dict(parameters or {}) | ({} if texts else {"texts": False})
        self.parameters = {name: self._checked(name, value) for name, value in given.items()}

    def render(self, golden: GoldenSet, folder: Path, title: str) -> Path:
        """Write report.ipynb and report.html, and return the path of the latter.

        Args:
            golden: The set that the report is about.
            folder: The folder that holds the stored verdicts, and gets the report.
            title: What the browser's tab says.
        """
        import papermill
        from nbconvert import HTMLExporter

        places = {"set_path": _from_here(golden.path), "folder": _from_here(folder)}
        parameters = {k: v for k, v in places.items() if k in self.declared} | self.parameters
        # An older report must not pass for this one, nor keep the texts that this one leaves out.
        for older in (folder, folder / "sample"):
            workspace.discard_report(older)
        try:
            executed = self._execute(parameters)
        except papermill.PapermillExecutionError as error:
            raise InputError(
                f"{self.path.name}, cell {error.cell_index}: {error.ename}: {error.evalue}\n"
                f"No report was written. The verdicts are kept in {folder}."
            ) from None
        exporter = HTMLExporter(
            template_name="basic", exclude_input=True, exclude_output_prompt=True
        )
        # A summary brings the stylesheet along for a live notebook. The page has its own.
        body = exporter.from_notebook_node(executed)[0].replace(stylesheet(), "")
        write_text(folder / "report.ipynb", nbformat.writes(executed))
        write_text(folder / "report.html", fill("page", title=title, body=Markup(body)))
        return ReportPath(folder / "report.html")

    def _execute(self, parameters: Mapping[str, Any]) -> Any:
        import papermill

        executed = papermill.execute_notebook(
            self.notebook,
            None,
            dict(parameters),
            progress_bar=False,
            kernel_manager_class=OwnKernelManager,
            extra_arguments=_advising_commands() if advice.is_in_terminal() else [],
        )
        executed.metadata.papermill.input_path = self.path.name
        # Warnings name this machine's folders, and may quote a case.
        for cell in executed.cells:
            if "outputs" in cell:
                cell.outputs = [each for each in cell.outputs if each.get("name") != "stderr"]
        return executed

    def _checked(self, name: str, value: Any) -> Any:
        # papermill itself would only log this, and render the report from the defaults.
        if name not in self.declared:
            raise InputError(
                f"{self.path.name} has no parameter {name!r} in a cell tagged `parameters`. "
                + choices(name, self.declared)
            )
        # Any word counts as true in Python, so the word "False" would switch a thing on.
        if isinstance(value, str) and self.declared[name]["default"] in ("True", "False"):
            if value.strip().lower() not in _SWITCHES:
                raise InputError(f"{self.path.name}: {name} is true or false, not {value!r}.")
            return _SWITCHES[value.strip().lower()]
        return value


def report(
    calibration: "Calibration", *, folder: PathLike | None = None, template: Template | None = None
) -> Path:
    """Write a calibration's report, and return its path, which a notebook shows as a link.

    Args:
        calibration: What `certify` or `calibrate` returned. Its verdicts are stored too.
        folder: Where to write. By default, reports/SET/JUDGE in the workspace.
        template: Another notebook, or other parameters, such as `Template(texts=False)`.
    """
    title = f"{calibration.run.judge.name} on {calibration.golden.name}"
    return (template or Template()).render(calibration.golden, calibration.save(folder), title)


def _from_here(path: Path) -> str:
    """Relative where it can be, so that a forwarded notebook names no folder of this machine."""
    path, here = path.resolve(), Path.cwd()
    return (path.relative_to(here) if path.is_relative_to(here) else path).as_posix()


def _advising_commands() -> list[str]:
    """Options that make a kernel advise commands, on the same set and judge, and not Python."""
    lines = ["from judgekit import advice as _advice", "_wording = _advice.in_terminal()"]
    lines.append("_wording.__enter__()")
    if subject := advice.subject():
        lines.append(f"_advice.name_subject{subject!a}")
    return [f"--IPKernelApp.exec_lines={'; '.join(lines)}"]


# The pieces that sections are made of. Every text is escaped.


@dataclass(frozen=True, repr=False)
class Html:
    """Shows as a notebook cell's last line."""

    markup: str

    def _repr_html_(self) -> str:
        return f'<div class="jk-report tex2jax_ignore mathjax_ignore">{self.markup}</div>'

    def __repr__(self) -> str:
        return "<report section>"


def stylesheet() -> Markup:
    own = (files(__package__) / "report.css").read_text(encoding="utf-8")
    return Markup(f"<style>{own}{STYLE}</style>")


def fill(template: str, **values: Any) -> str:
    return display.printable(_TEMPLATES.get_template(f"{template}.html").render(**values))


def case_card(
    verdict: Verdict,
    rubric: Rubric,
    place: int,
    *,
    headline: str,
    remarks: Sequence[str],
    reasons: Sequence[str] = (),
    texts: bool,
) -> str:
    """The case at some `place` in a list, with its texts, the raters' `reasons` and the judge's."""
    anchor = digest(verdict.case, verdict.criterion)
    writer = PaneWriter(verdict.texts, quote_marks(verdict), anchor, is_excerpt=True)
    laid_out = panes(verdict.texts, rubric.mode, rubric[verdict.criterion].judges)
    return fill(
        "case",
        verdict=verdict,
        headline=headline,
        remarks=remarks,
        reasons=reasons,
        texts=texts,
        excerpts=((pane, Markup(writer.html(pane))) for pane in laid_out),
        expanded=texts and place < EXPANDED_CASES,
    )


def judge_said(verdict: Verdict) -> str:
    """Its level, or the kind of problem. The rest of a problem may quote the case."""
    return verdict.score or f"unscored ({(verdict.problem or '').partition(':')[0]})"


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__, "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals |= {"stylesheet": stylesheet}
_TEMPLATES.filters |= {
    "excerpt": lambda text: Markup(text_html(text, limit=EXCERPT_CHARACTERS)),
    "prose": lambda text: Markup(display.prose(text)),
    "share": display.share,
}
