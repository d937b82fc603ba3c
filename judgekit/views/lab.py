"""Starting JupyterLab, on the interpreter that judgekit runs on."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import nbformat
from jupyterlab.labapp import LabApp

from judgekit import workspace
from judgekit.advice import step
from judgekit.calibration.calibration import Calibration
from judgekit.errors import InputError
from judgekit.files import write_text
from judgekit.golden.golden_set import GoldenSet
from judgekit.views.kernels import KERNEL, OwnKernelOnly
from judgekit.views.widgets.labeller import label

# No request that leaves the machine.
_OFFLINE = {
    "--LabApp.news_url": "None",
    "--LabApp.check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager": "readonly",
}


def labelling_notebook(
    golden: GoldenSet, rater: str, criteria: list[str] | None, limit: int | None
) -> Path:
    rater = workspace.file_name(rater, "rater")
    # Whatever the labeller refuses is better refused here, before a browser opens.
    label(golden, rater=rater, criteria=criteria, limit=limit).close()
    call = f"jk.label(golden, {rater=}, {criteria=}, {limit=})"
    return _notebook(golden, f"label-{rater}", call)


def settling_notebook(golden: GoldenSet, by: str) -> Path:
    return _notebook(golden, "settle", f"jk.settle(golden, {by=})")


def exploring_notebook(calibration: Calibration, by: str) -> Path:
    """On the verdicts that the last calibration stored."""
    golden, judge = calibration.golden, calibration.run.judge.name
    folder = str(workspace.reports(golden.name, judge))
    call = f"jk.explore(jk.Calibration.load(golden, {folder!r}), {by=})"
    return _notebook(golden, f"explore-{judge}", call)


def _notebook(golden: GoldenSet, name: str, call: str) -> Path:
    """Write a disposable notebook whose one cell opens a widget."""
    code = (
        "import judgekit as jk  # Press Shift+Enter to start.\n"
        f"golden = jk.GoldenSet.open({str(golden.path)!r})\n{call}"
    )
    cells = [nbformat.v4.new_code_cell(code)]
    notebook = nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": KERNEL})
    target = workspace.scratch("notebooks", f"{golden.name}-{name}.ipynb")
    write_text(target, nbformat.writes(notebook))
    return target


def open_notebook(notebook: Path, arguments: Sequence[str] = ()) -> None:
    """Serve a notebook in JupyterLab's single-document view, until interrupted."""
    # Jupyter serves a hidden folder only from inside. The user's own tabs stay out of it.
    layouts = f"--LabApp.workspaces_dir={notebook.parent / '.layouts'}"
    _serve(notebook.parent, f"/doc/tree/{quote(notebook.name)}", [layouts, *arguments])


def open_workspace(arguments: Sequence[str] = ()) -> None:
    """Serve the workspace, showing its notebooks, until interrupted."""
    root = workspace.root()
    if not (root / "notebooks").is_dir():
        raise InputError(f"{root} has no notebooks folder. Add it with {step('init', '.')} there.")
    _serve(root, "/lab/tree/notebooks", arguments)


def _serve(root: Path, page: str, arguments: Sequence[str]) -> None:
    options = _OFFLINE | {
        "--ServerApp.root_dir": str(root),
        "--ServerApp.kernel_spec_manager_class": f"{OwnKernelOnly.__module__}.OwnKernelOnly",
        "--LabApp.default_url": page,
    }
    # Jupyter refuses an option that is given twice, and the user's should win.
    given = {argument.partition("=")[0] for argument in arguments}
    ours = [f"{name}={value}" for name, value in options.items() if name not in given]
    server = LabApp.initialize_server([*ours, *arguments])  # type: ignore[no-untyped-call]
    server.web_app.settings["page_config_hook"] = _without_announcements
    server.contents_manager.register_pre_save_hook(_without_widgets)
    server.start()


def _without_widgets(model: dict[str, Any], **_details: object) -> None:
    """A saved widget outlives its kernel only as "model not found", so save what to do instead."""
    if model["type"] != "notebook":
        return
    for cell in model["content"]["cells"]:
        for output in cell.get("outputs", ()):
            text = "".join(output.get("data", {}).get("text/plain", ""))
            if text.startswith(("<Labeller: ", "<Settler: ", "<Explorer: ")):
                output["data"] = {"text/plain": "Run this cell (Shift+Enter) to carry on."}


def _without_announcements(_handler: object, page: dict[str, Any]) -> dict[str, Any]:
    """JupyterLab's offer of news would cover the labeller's buttons."""
    plugin = "@jupyterlab/apputils-extension:announcements"
    return page | {"disabledExtensions": [*page.get("disabledExtensions", ()), plugin]}
