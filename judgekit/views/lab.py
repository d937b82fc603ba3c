"""Starting JupyterLab, on the interpreter that judgekit runs on."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import nbformat
from jupyter_client.kernelspec import NATIVE_KERNEL_NAME, KernelSpecManager
from jupyterlab.labapp import LabApp

from judgekit import workspace
from judgekit.errors import InputError
from judgekit.files import PathLike, write_text
from judgekit.golden.golden_set import GoldenSet
from judgekit.views.widgets.labeller import label

# No request that leaves the machine.
_OFFLINE = {
    "--LabApp.news_url": "None",
    "--LabApp.check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager": "readonly",
}


class OwnKernelOnly(KernelSpecManager):
    """With no folder of registered kernels to search, Jupyter offers the running interpreter."""

    def _kernel_dirs_default(self) -> list[str]:
        return []


def labelling_notebook(path: PathLike, rater: str) -> Path:
    """Write a disposable notebook whose one cell opens the labeller."""
    golden, rater = GoldenSet.open(path), workspace.file_name(rater, "rater")
    # Whatever the labeller refuses is better refused here, before a browser opens.
    label(golden, rater=rater).close()
    code = (
        "import judgekit as jk  # Press Shift+Enter to start labelling.\n"
        f"golden = jk.GoldenSet.open({str(golden.path)!r})\n"
        f"jk.label(golden, rater={rater!r})"
    )
    kernel = {"name": NATIVE_KERNEL_NAME, "display_name": "Python 3", "language": "python"}
    cells = [nbformat.v4.new_code_cell(code)]
    notebook = nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel})
    target = workspace.scratch("labelling", f"label-{golden.name}-{rater}.ipynb")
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
        raise InputError(f"{root} has no notebooks folder. Add it with `judgekit init .` there.")
    _serve(root, "/lab/tree/notebooks", arguments)


def _serve(root: Path, page: str, arguments: Sequence[str]) -> None:
    options = _OFFLINE | {
        "--ServerApp.root_dir": str(root),
        "--ServerApp.kernel_spec_manager_class": f"{__name__}.{OwnKernelOnly.__name__}",
        "--LabApp.default_url": page,
    }
    # Jupyter refuses an option that is given twice, and the user's should win.
    given = {argument.partition("=")[0] for argument in arguments}
    ours = [f"{name}={value}" for name, value in options.items() if name not in given]
    server = LabApp.initialize_server([*ours, *arguments])  # type: ignore[no-untyped-call]
    server.web_app.settings["page_config_hook"] = _without_announcements
    server.start()


def _without_announcements(_handler: object, page: dict[str, Any]) -> dict[str, Any]:
    """JupyterLab's offer of news would cover the labeller's buttons."""
    plugin = "@jupyterlab/apputils-extension:announcements"
    return page | {"disabledExtensions": [*page.get("disabledExtensions", ()), plugin]}
