import os
import shutil
from contextlib import chdir
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

import judgekit as jk
from judgekit.cli import main
from tests.judges import honest, labelled_set, replies, write_judge
from tests.provider import serve
from tests.support import Outcome

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of public test data beside the project. CI must have it."""
    if not SHARED.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("../shared is absent")
    return SHARED


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    """Every test works in a folder of its own, and sees no real provider's key or address."""
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.endswith(("_API_KEY", "_BASE_URL", "_OPENAI_ENDPOINT")) or name == "OLLAMA_HOST":
            monkeypatch.delenv(name)
    return tmp_path


@pytest.fixture
def cli(capsys):
    """Run a judgekit command in this process."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        outcome = Outcome(stop.value.code or 0, *capsys.readouterr())
        assert "Traceback" not in outcome.err, outcome.err
        return outcome

    return run


@pytest.fixture(scope="session")
def certified_once(tmp_path_factory):
    """A workspace and its server, made once, as the probes take hundreds of calls."""
    folder = tmp_path_factory.mktemp("certified")
    with serve(honest) as server:
        with chdir(folder):
            golden = labelled_set(replies(40, 20))
            judge = write_judge(golden, server, extra="temperature = 0")
            assert jk.certify(golden, judge, progress=False).outlook == "yes"
        yield folder, server


@pytest.fixture
def certified(certified_once, workspace):
    """A chat judge on a loopback server, with the gate grade on 60 cases."""
    folder, server = certified_once
    shutil.copytree(folder, workspace, dirs_exist_ok=True)
    server.reply, server.model = honest, None
    server.requests.clear()
    server.received.clear()
    golden = jk.GoldenSet.open("golden/replies")
    return SimpleNamespace(
        golden=golden,
        judge=jk.Judge.open("chat", within=golden.path),
        server=server,
        certificate=golden.path / "certificates" / "chat.json",
    )
