import pytest


@pytest.fixture(autouse=True)
def short_backoff(monkeypatch):
    """Retries wait milliseconds, unless the server names a time."""
    monkeypatch.setattr("judgekit.judging.backends.transport.backoff", lambda attempt: 0.002)
