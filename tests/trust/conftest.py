from types import SimpleNamespace

import pytest

import judgekit as jk
from tests.provider import serve
from tests.trust.support import honest, labelled_set, replies, write_judge


@pytest.fixture
def certified():
    """A chat judge on a loopback server, with the gate grade on 60 cases."""
    with serve(honest) as server:
        golden = labelled_set(replies(40, 20))
        judge = write_judge(golden, server, extra="temperature = 0")
        assert jk.certify(golden, judge)["quality"].grade.name == "gate"
        server.requests.clear()
        certificate = golden.path / "certificates" / "chat.json"
        yield SimpleNamespace(golden=golden, judge=judge, server=server, certificate=certificate)
