"""Running a report notebook with papermill, and writing it as one self-contained HTML file."""

import logging
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import nbformat
import papermill
from markupsafe import Markup
from nbconvert import HTMLExporter

from judgekit import workspace
from judgekit.errors import InputError, choices
from judgekit.files import PathLike, read_record, read_text, write_text, writing
from judgekit.golden.golden_set import GoldenSet
from judgekit.views.kernels import KERNEL, OwnKernelManager
from judgekit.views.report.markup import fill, stylesheet

if TYPE_CHECKING:
    from judgekit.calibration.calibration import Calibration
    from judgekit.pipeline.gate_results import GateResult

_SWITCHES = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(
    ("false", "no", "off", "0"), False
)


class Template:
    """A report notebook and its parameters, checked before any work is done."""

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
        self.parameters = dict(parameters or {}) | ({} if texts else {"texts": False})
        try:
            self.notebook = nbformat.reads(read_text(self.path), as_version=4)
        except (ValueError, AttributeError, nbformat.ValidationError):
            raise InputError(f"{self.path} is not a Jupyter notebook.") from None
        self.notebook.metadata["kernelspec"] = KERNEL
        with tempfile.TemporaryDirectory() as scratch:
            self.declared = papermill.inspect_notebook(self._copy_into(scratch))
        # papermill itself would only log this, and render the report from the defaults.
        for name in self.parameters.keys() - self.declared.keys():
            raise InputError(
                f"{self.path.name} has no parameter {name!r} in a cell tagged `parameters`. "
                + choices(name, self.declared)
            )
        for name, value in self.parameters.items():
            # Any word counts as true in Python, so the word "False" would switch a thing on.
            if isinstance(value, str) and self.declared[name]["default"] in ("True", "False"):
                if value.strip().lower() not in _SWITCHES:
                    raise InputError(f"{self.path.name}: {name} is true or false, not {value!r}.")
                self.parameters[name] = _SWITCHES[value.strip().lower()]

    def render(self, golden: GoldenSet, folder: Path, title: str) -> Path:
        """Write report.ipynb and report.html into the folder that holds the stored verdicts."""
        places = {"set_path": str(golden.path), "folder": str(folder.resolve())}
        parameters = {k: v for k, v in places.items() if k in self.declared} | self.parameters
        executed, page = folder / "report.ipynb", folder / "report.html"
        with writing(page):
            for old in (executed, page):
                old.unlink(missing_ok=True)  # An old report must not pass for this one.
        logging.getLogger("papermill").setLevel(logging.ERROR)
        with tempfile.TemporaryDirectory() as scratch:
            try:
                notebook = papermill.execute_notebook(
                    self._copy_into(scratch),
                    None,
                    parameters,
                    progress_bar=False,
                    kernel_manager_class=OwnKernelManager,
                    # The kernel would log the interrupt that shuts it down as an error.
                    extra_arguments=["--IPKernelApp.log_level=CRITICAL"],
                )
            except papermill.PapermillExecutionError as error:
                raise InputError(
                    f"{self.path.name}, cell {error.cell_index}: {error.ename}: {error.evalue}\n"
                    f"No report was written. The verdicts are kept in {folder}."
                ) from None
        write_text(executed, nbformat.writes(notebook))
        exporter = HTMLExporter(
            template_name="basic", exclude_input=True, exclude_output_prompt=True
        )
        body, _ = exporter.from_notebook_node(notebook)
        write_text(page, fill("page", title=title, css=stylesheet(), body=Markup(body)))
        return page

    def _copy_into(self, scratch: str) -> str:
        # papermill treats braces in a path as a template, so it is given a plain one.
        copy = Path(scratch, "template.ipynb")
        write_text(copy, nbformat.writes(self.notebook))
        return str(copy)


def report(
    calibration: "Calibration", *, folder: PathLike | None = None, template: Template | None = None
) -> Path:
    """Store a calibration's verdicts and render its report. Returns the HTML file's path."""
    title = f"{calibration.run.judge.name} on {calibration.golden.name}"
    return (template or Template()).render(calibration.golden, calibration.save(folder), title)


def gate_report(
    golden: GoldenSet, result: "GateResult", *, template: Template | None = None
) -> Path:
    """Render the report of `result`, the latest gate run on `golden`, from `template` if given."""
    from judgekit.pipeline.baselines import gate_folder
    from judgekit.pipeline.gate_results import GateResult

    folder = gate_folder(golden, result.judge, sampled=result.sampled)
    if read_record(GateResult, folder / "result.json").time != result.time:
        raise InputError(f"{folder} holds a later run than this one. Only the latest has a report.")
    return (template or Template("gate")).render(golden, folder, f"Gate: {result.status}")
