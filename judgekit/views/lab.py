"""Starting JupyterLab, on the interpreter that judgekit runs on."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import nbformat
from jinja2 import FunctionLoader
from jupyterlab.labapp import LabApp

from judgekit import workspace
from judgekit.advice import step
from judgekit.errors import InputError
from judgekit.files import write_text
from judgekit.views.kernels import KERNEL, OwnKernelOnly

# No request that leaves the machine.
_OFFLINE = {
    "--LabApp.news_url": "None",
    "--LabApp.check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager": "readonly",
}
# JupyterLab drops a Shift+Enter that comes before its kernel, so the page runs the cell itself.
_RUN_WHEN_READY = """<script type="module">
while (!window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel) {
  await new Promise((resolve) => setTimeout(resolve, 100));
}
const { context, sessionContext } = jupyterapp.shell.currentWidget;
await Promise.all([jupyterapp.restored, context.ready, sessionContext.ready]);
await sessionContext.session.kernel.info;
jupyterapp.commands.execute("notebook:run-all-cells");
</script>"""
_WIDGETS = ("<Labeller: ", "<Settler: ", "<Reviewer: ", "<Explorer: ")


def widget_notebook(name: str, code: str) -> Path:
    """Write a disposable notebook whose one cell shows the variable `widget` that `code` sets."""
    cells = [nbformat.v4.new_code_cell(f"{code}\nwidget")]
    notebook = nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": KERNEL})
    target = workspace.scratch("notebooks", f"{name}.ipynb")
    write_text(target, nbformat.writes(notebook))
    return target


def open_notebook(notebook: Path, arguments: Sequence[str] = ()) -> None:
    """Serve a notebook in JupyterLab's single-document view, and run it, until interrupted."""
    # Jupyter serves a hidden folder only from inside. The user's own tabs stay out of it.
    layouts = f"--LabApp.workspaces_dir={notebook.parent / '.layouts'}"
    options = [layouts, "--LabApp.expose_app_in_browser=True", *arguments]
    server = _server(notebook.parent, f"/doc/tree/{quote(notebook.name)}", options)
    pages = server.web_app.settings["lab_jinja2_env"]
    stock = pages.loader
    pages.loader = FunctionLoader(
        lambda name: stock.get_source(pages, name)[0].replace(
            "</body>", f"{_RUN_WHEN_READY}</body>"
        )
    )
    server.start()


def open_workspace(arguments: Sequence[str] = ()) -> None:
    """Serve the workspace, showing its notebooks, until interrupted."""
    root = workspace.root()
    if not (root / "notebooks").is_dir():
        raise InputError(f"{root} has no notebooks folder. Add it with {step('init', '.')} there.")
    _server(root, "/lab/tree/notebooks", arguments).start()


def _server(root: Path, page: str, arguments: Sequence[str]) -> Any:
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
    return server


def _without_widgets(model: dict[str, Any], **_details: object) -> None:
    """A saved widget outlives its kernel only as "model not found", so save what to do instead."""
    if model["type"] != "notebook":
        return
    for cell in model["content"]["cells"]:
        for output in cell.get("outputs", ()):
            text = "".join(output.get("data", {}).get("text/plain", ""))
            if text.startswith(_WIDGETS):
                output["data"] = {"text/plain": "Run this cell (Shift+Enter) to carry on."}


def _without_announcements(_handler: object, page: dict[str, Any]) -> dict[str, Any]:
    """JupyterLab's offer of news would cover the labeller's buttons."""
    plugin = "@jupyterlab/apputils-extension:announcements"
    return page | {"disabledExtensions": [*page.get("disabledExtensions", ()), plugin]}
