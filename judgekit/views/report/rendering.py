"""Writing a report as one self-contained HTML file, beside the notebook that made it."""

import os
from collections.abc import Mapping
from configparser import ConfigParser
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from markupsafe import Markup

from judgekit import workspace
from judgekit.errors import InputError, choices
from judgekit.files import PathLike, read_record, write_text
from judgekit.golden.golden_set import GoldenSet
from judgekit.pipeline.baselines import gate_folder
from judgekit.pipeline.gate_results import GateResult
from judgekit.views.report.markup import fill, stylesheet
from judgekit.views.report.notebooks import BundledNotebook, OwnNotebook

if TYPE_CHECKING:
    from judgekit.calibration.calibration import Calibration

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
        bundled = workspace.BUNDLED / "notebooks" / f"{kind}-report.ipynb"
        self.path = workspace.locate(path) if path else bundled
        self._source = OwnNotebook(self.path) if path else BundledNotebook(self.path)
        self.declared = self._source.declared()
        given = dict(parameters or {}) | ({} if texts else {"texts": False})
        self.parameters = {name: self._checked(name, value) for name, value in given.items()}

    @property
    def notebook(self) -> Any:
        """The notebook as nbformat reads it. Changes to it show in the report."""
        if not isinstance(self._source, OwnNotebook):
            self._source = OwnNotebook(self.path)
        return self._source.node

    def render(self, golden: GoldenSet, folder: Path, title: str) -> Path:
        """Write report.ipynb and report.html, and return the path of the latter.

        Args:
            golden: The set that the report is about.
            folder: The folder that holds the stored verdicts, and gets the report.
            title: What the browser's tab says.
        """
        places = {"set_path": str(golden.path), "folder": str(folder.resolve())}
        parameters = {k: v for k, v in places.items() if k in self.declared} | self.parameters
        notebook, page = folder / "report.ipynb", folder / "report.html"
        workspace.discard_report(folder)
        try:
            executed = self._source.run(parameters)
        except InputError as error:
            raise InputError(
                f"{error}\nNo report was written. The verdicts are kept in {folder}."
            ) from None
        write_text(notebook, executed.ipynb)
        # A summary brings the stylesheet along for a live notebook. The page has its own.
        body = Markup(executed.html.replace(stylesheet(), ""))
        write_text(page, fill("page", title=title, body=body))
        return ReportPath(page)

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


def gate_report(golden: GoldenSet, result: GateResult, *, template: Template | None = None) -> Path:
    """Write a gate run's report, and return its path, which a notebook shows as a link.

    Args:
        golden: The set that the judge is certified on.
        result: What the latest `gate` with that judge returned.
        template: Another notebook, or other parameters, such as `Template("gate", texts=False)`.
    """
    folder = gate_folder(golden, result.judge, sampled=result.sampled)
    if read_record(GateResult, folder / "result.json").time != result.time:
        raise InputError(f"{folder} holds a later run than this one. Only the latest has a report.")
    return (template or Template("gate")).render(golden, folder, f"Gate: {result.status}")
