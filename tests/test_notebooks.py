"""Every notebook runs top to bottom with no key. The two report templates run in test_report.py."""

import papermill
import pytest

import judgekit as jk
from judgekit.views.kernels import OwnKernelManager
from tests.support import PROJECT

pytestmark = pytest.mark.slow

NOTEBOOKS = sorted(path.name for path in (PROJECT / "notebooks").glob("[0-9]*.ipynb"))
WIDGET = "application/vnd.jupyter.widget-view+json"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """One workspace for all of them, so that the embedded judge's verdicts are cached."""
    return jk.init(tmp_path_factory.mktemp("workspace")) / "notebooks"


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_a_notebook_runs_cleanly(folder, name):
    notebook = papermill.execute_notebook(
        folder / name, None, cwd=folder, progress_bar=False, kernel_manager_class=OwnKernelManager
    )
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any({"text/html", WIDGET} & output.get("data", {}).keys() for output in outputs)
    for cell in (cell for cell in notebook.cells if "jk.plot_" in cell.source):
        assert any("image/png" in output.get("data", {}) for output in cell.outputs), cell.source
    assert "Warning" not in "".join(output.get("text", "") for output in outputs)
    assert {path.suffix for path in folder.iterdir()} == {".ipynb"}, "files go in the workspace"


def test_no_notebook_is_left_untested():
    others = {path.name for path in (PROJECT / "notebooks").glob("*.ipynb")} - set(NOTEBOOKS)
    assert others == {"calibration-report.ipynb", "gate-report.ipynb"}
