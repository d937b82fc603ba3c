import pytest

from tests.browser import chromium, jupyterlab


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="session")
def lab_server(tmp_path_factory):
    with jupyterlab(None, tmp_path_factory.mktemp("lab")) as lab:
        yield lab


@pytest.fixture
def lab(lab_server, browser):
    """The one running JupyterLab. The notebooks and kernels that a test opens end with it."""
    lab_server.browser = browser
    yield lab_server
    lab_server.close_notebooks()


@pytest.fixture
def act():
    """Ask a widget for an action as its front end does, and return the screen that comes back."""

    def act(widget, action, *, edits=None, fails=False, **arguments):
        place = widget.place
        typed = [{"place": place, "field": k, "value": v} for k, v in (edits or {}).items()]
        reply = widget.answer({"action": action, "arguments": arguments, "edits": typed})
        assert bool(reply["problem"]) == fails, reply["problem"]
        return reply["screen"] | {"problem": reply["problem"]}

    return act
