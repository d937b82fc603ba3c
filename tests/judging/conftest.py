import pytest

from tests.judging.real_servers import start_ollama


@pytest.fixture(autouse=True)
def short_backoff(monkeypatch):
    """Retries wait milliseconds, unless the server names a time."""
    monkeypatch.setattr("judgekit.judging.transport.backoff", lambda *_: 0.002)


@pytest.fixture(scope="session")
def real_ollama(tmp_path_factory):
    with start_ollama(tmp_path_factory.mktemp("ollama")) as server:
        yield server
