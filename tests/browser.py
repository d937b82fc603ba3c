"""A real Chromium, with a real JupyterLab or a link, for the tests that need them."""

import os
import re
import shutil
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import httpx
import nbformat
import pytest
from playwright.sync_api import expect, sync_playwright

# Only a failing test waits this long.
PATIENCE_SECONDS = 120
LOAD_ATTEMPTS = 3
LAPTOP = {"width": 1366, "height": 768}
_OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]

expect.set_options(timeout=PATIENCE_SECONDS * 1000)


@contextmanager
def chromium():
    """The Chromium on PATH, headless. CI must have one.

    Hold it for a module at most: while it is open, asyncio.run cannot be used in this thread.
    """
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no chromium on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=_OFFLINE)
        try:
            yield browser
        finally:
            browser.close()


def wait_until(condition, what):
    """Return the condition's first true value."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return value


@contextmanager
def _server(folder, arguments, pattern, python=sys.executable):
    """Run judgekit with Jupyter settings of its own, and yield the address that it prints."""
    home = Path(folder).resolve() / ".jupyter"
    home.mkdir(parents=True, exist_ok=True)
    places = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    out, err = (home / f"{uuid.uuid4().hex[:8]}.{name}" for name in ("out", "err"))
    with out.open("wb") as stdout, err.open("wb") as stderr:
        server = subprocess.Popen(
            [python, "-m", "judgekit", *map(str, arguments)],
            cwd=folder,
            env=os.environ | dict.fromkeys(places, str(home)),
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
        )

    def address():
        printed = [file.read_text(encoding="utf-8") for file in (out, err)]
        assert server.poll() is None, printed
        return re.search(pattern, "".join(printed if "--link" not in arguments else printed[:1]))

    try:
        yield wait_until(address, "the server to start")
    finally:
        server.terminate()
        server.wait(PATIENCE_SECONDS)


@contextmanager
def jupyterlab(browser, folder, *command, python=sys.executable):
    """Run `judgekit lab`, or another command that starts JupyterLab."""
    (Path(folder) / "notebooks").mkdir(parents=True, exist_ok=True)
    options = ["--no-browser", "--ip=127.0.0.1", "--port", "0", "--allow-root"]
    pattern = r"(http://127\.0\.0\.1:\d+)/\S*token=(\w+)\s"
    with _server(folder, [*(command or ["lab"]), "--", *options], pattern, python) as address:
        lab = Lab(browser, Path(folder), address)
        yield lab
        lab.close_notebooks()


@contextmanager
def link(folder, *command, python=sys.executable):
    """Run a command with --link, and yield the address, which is all of its standard output."""
    with _server(folder, [*command, "--link"], r"\A(http\S+)\n\Z", python) as address:
        yield address[1]


def open_link(browser, address, **options):
    """Open a link in a browser window of its own, and wait for the widget."""
    page = browser.new_page(**{"viewport": LAPTOP} | options)
    page.set_default_timeout(PATIENCE_SECONDS * 1000)
    window = Window(page)
    page.goto(address)
    expect(page.locator(".jk-header")).to_be_visible()
    return window


class Lab:
    def __init__(self, browser, folder, address):
        self.browser, self.folder = browser, folder
        self.printed_url, self.url, self.token = address[0].strip(), address[1], address[2]
        self._notebooks = []

    def visit(self, url, **options):
        """Open a notebook's address in a browser window of its own."""
        page = self.browser.new_page(**{"viewport": LAPTOP} | options)
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        self._notebooks.append(notebook := Notebook(self, page))
        page.goto(url)
        return notebook

    def write(self, code):
        """Write a new notebook whose first cell has this code, and return its address."""
        name = uuid.uuid4().hex[:8]
        cells = [nbformat.v4.new_code_cell(f"import judgekit as jk\n{code}")]
        kernel = {"name": "python3", "display_name": "Python 3"}
        content = nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel})
        nbformat.write(content, self.folder / f"{name}.ipynb")
        return f"{self.url}/doc/workspaces/{name}/tree/{name}.ipynb?token={self.token}"

    def run(self, code, shown=".jk-header", **options):
        """Run code that ends in a widget, in a new notebook."""
        notebook = self.visit(self.write(code).replace("/doc/", "/lab/"), **options)
        notebook.start(notebook.run_first_cell, shown)
        notebook.page.locator(shown).click(position={"x": 5, "y": 5})
        return notebook

    def close_notebooks(self):
        while self._notebooks:
            self._notebooks.pop().page.close()
        for session in self.api("GET", "sessions").json():
            self.api("DELETE", f"sessions/{session['id']}")

    def api(self, method, path, **options):
        headers = {"Authorization": f"token {self.token}"}
        options |= {"headers": headers, "timeout": PATIENCE_SECONDS, "trust_env": False}
        return httpx.request(method, f"{self.url}/api/{path}", **options).raise_for_status()


class Window:
    """A page in the browser that shows a widget."""

    def __init__(self, page):
        self.page = page
        self.widget = page.locator(".jk-panel")
        self.alert = self.widget.get_by_role("alert")
        self.frames, self.console, self._clock = [], [], time.time()
        self.requests = []
        page.on("request", lambda request: self.requests.append(request.url))
        page.on("pageerror", lambda error: self.console.append(str(error)))
        page.on("console", lambda message: self.console.append(message.text))
        page.on("websocket", lambda socket: socket.on("framereceived", self._record))

    def _record(self, frame):
        self.frames.append(frame if isinstance(frame, str) else frame.decode(errors="replace"))

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def type(self, text):
        self.page.keyboard.type(text)

    def button(self, name):
        return self.widget.get_by_role("button", name=name)

    def text(self, field="output"):
        return self.widget.locator(f"[data-field={field}] .jk-text")

    def shows(self, words):
        expect(self.widget).to_contain_text(words)

    def click(self, name):
        """Click a button, and return a function that clicks the same spot once more.

        Clicks carry their own times, a second apart unless asked otherwise. So a fast machine makes
        no double click of two, and a busy one does not pull a double click apart.
        """
        target = self.button(name)
        target.hover()
        box, devtools = target.bounding_box(), self.page.context.new_cdp_session(self.page)
        spot = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}

        def click(seconds_later=1, count=1):
            self._clock += seconds_later
            for kind in ("mousePressed", "mouseReleased"):
                event = {"type": kind, "button": "left", "clickCount": count}
                devtools.send("Input.dispatchMouseEvent", spot | event | {"timestamp": self._clock})

        click()
        return click


class Notebook(Window):
    """A notebook in JupyterLab, whose first cell shows a widget."""

    def __init__(self, lab, page):
        super().__init__(page)
        self.lab = lab

    def start(self, run_cell, shown=".jk-header"):
        """Wait for the kernel, have the cell run, and wait for its widget."""

        def gave_up():
            # anywidget drops a widget that takes two seconds to load, as on a busy machine.
            return any("Failed to initialize model" in line for line in self.console)

        # JupyterLab ignores a cell that is run while the kernel starts.
        expect(self.page.locator("#jp-main-statusbar")).to_contain_text("| Idle")
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)
        for run in (run_cell, *[self.run_first_cell] * (LOAD_ATTEMPTS - 1)):
            self.console.clear()
            run()
            wait_until(lambda: self.page.locator(shown).is_visible() or gave_up(), "the widget")
            if not gave_up():
                return
        pytest.fail(f"the widget failed to load {LOAD_ATTEMPTS} times: {self.console}")

    def run_first_cell(self):
        self.page.locator(".jp-Cell .cm-content").first.click()
        self.press("Control+Enter")
