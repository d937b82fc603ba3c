"""judgekit as a user gets it: installed in a clean environment, away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.browser import chromium, jupyterlab, link, open_link, wait_until
from tests.support import PROJECT, read_lines

pytestmark = pytest.mark.slow


def run(*command, cwd=None):
    environment = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "VIRTUAL_ENV")}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(*wanted):
    """A clean environment with judgekit in it. uv fills one in seconds, where pip takes minutes."""
    folder, uv = Path("environment").resolve(), (sys.executable, "-m", "uv")
    run(*uv, "venv", "--python", sys.executable, folder)
    run(*uv, "pip", "install", "--python", folder, *wanted)
    return folder / ("Scripts" if os.name == "nt" else "bin")


def declared_dependencies():
    return tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]["dependencies"]


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    """A cache that the two ways of installing share, as the embedded judge is slow."""
    return tmp_path_factory.mktemp("cache")


@pytest.mark.parametrize("source", ["a wheel, at the lowest versions", "git, at the latest"])
def test_the_main_commands_work_when_installed(verdicts, source):
    if "wheel" in source:
        run(sys.executable, "-m", "uv", "build", "--wheel", "--out-dir", "dist", PROJECT)
        [wheel] = Path("dist").glob("*.whl")
        environment = install("--resolution", "lowest-direct", wheel, *declared_dependencies())
    elif (PROJECT / ".git").exists():
        environment = install(f"git+{PROJECT.as_uri()}")
    else:
        pytest.skip("this is not a git checkout")
    judgekit = environment / "judgekit"

    Path("empty").mkdir()
    shutil.copytree(verdicts, "empty/.judgekit")
    demo = json.loads(run(judgekit, "demo", "--json", cwd="empty"))
    shutil.copytree("empty/.judgekit", verdicts, dirs_exist_ok=True)
    assert demo["criteria"]["groundedness"]["scored"] == 72
    assert "Can we trust this judge?" in Path(demo["report"]).read_text(encoding="utf-8")

    run(judgekit, "init", "team")
    assert len(list(Path("team/notebooks").iterdir())) == len(list(PROJECT.glob("notebooks/*.*")))
    command = ("calibrate", "golden/invoice-extraction", "embedded", "--sample", "5", "--json")
    assert json.loads(run(judgekit, *command, cwd="team"))["criteria"]["match"]["n"] == 5

    command = ("label", "golden/error-messages", "--rater", "first")
    team, python = Path("team").resolve(), environment / "python"
    with chromium() as browser, jupyterlab(browser, team, *command, python=python) as lab:
        notebook = lab.visit(lab.printed_url)
        notebook.start(lambda: None)
        notebook.press("2")
        labels = team / "golden/error-messages/labels/first.jsonl"
        wait_until(lambda: labels.exists() and labels.read_bytes(), "the label")
    with chromium() as browser, link(team, *command, python=python) as address:
        open_link(browser, address).press("1")
        wait_until(lambda: len(labels.read_bytes().splitlines()) == 2, "the label by link")
    assert [line["level"] for line in read_lines(labels)] == ["2", "1"]
