"""One journey in Firefox, which Playwright cannot drive as people install it. See .ci/firefox."""

import os

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys

from tests.browser import LAPTOP, wait_until
from tests.support import PROJECT, make_set

pytestmark = pytest.mark.slow

TOOLS = PROJECT / ".tools/firefox/bin"
# geckodriver itself switches off updates, telemetry and safe browsing.
OFFLINE = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "dom.push.connection.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "browser.region.network.url": "",
    "services.settings.server": "data:,#remote-settings-dummy/v1",
}


@pytest.fixture
def firefox(monkeypatch):
    if not (TOOLS / "geckodriver").exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no Firefox: run .ci/firefox")
    monkeypatch.setenv("SE_OFFLINE", "true")
    monkeypatch.setenv("SE_AVOID_STATS", "true")
    monkeypatch.setenv("MOZ_REMOTE_SETTINGS_DEVTOOLS", "1")
    options = webdriver.FirefoxOptions()
    options.binary_location = str(TOOLS / "FirefoxApp/firefox")
    options.add_argument("--headless")
    for name, value in OFFLINE.items():
        options.set_preference(name, value)
    with webdriver.Firefox(options, webdriver.FirefoxService(str(TOOLS / "geckodriver"))) as driver:
        driver.set_window_size(**LAPTOP)
        yield driver


def test_labelling_and_settling(firefox, lab_server):
    def shows(selector, words):
        script = "return document.querySelector(arguments[0])?.textContent ?? ''"
        wait_until(lambda: words in firefox.execute_script(script, selector), words)

    def open_widget(code):
        firefox.get(lab_server.write(code))
        shows("#jp-main-statusbar", "| Idle")
        wait_until(lambda: not firefox.find_elements("id", "jupyterlab-splash"), "the notebook")
        firefox.find_element("css selector", ".jp-Cell .cm-content").click()
        ActionChains(firefox).key_down(Keys.SHIFT).send_keys(Keys.ENTER).key_up(
            Keys.SHIFT
        ).perform()
        shows(".jk-panel:focus", "Reply")

    def type_keys(text):
        ActionChains(firefox).send_keys(text.replace("\n", Keys.ENTER)).perform()

    cases = [{"id": f"q{n}", "output": f"Reply {n}"} for n in (1, 2, 3)]
    golden = make_set(cases, {"first": ["pass", "pass", "fail"]})
    open_widget(f"jk.label({str(golden.path)!r}, rater='second')")
    type_keys("2nIt's 1/2 right\n12")
    shows(".jk-panel", "3 cases labelled")
    assert [(label.level, label.note) for label in golden.labels("second").values()] == [
        ("pass", None),
        ("fail", "It's 1/2 right"),
        ("pass", None),
    ]

    open_widget(f"jk.settle({str(golden.path)!r})")
    type_keys("1\n")
    shows(".jk-alert", "Give a reason")
    type_keys("Step 2 is missing\n2It holds\n")
    shows(".jk-panel", "2 disagreements settled")
    made = [standing.decision for standing in golden.consensus()["quality"].values()][1:]
    assert [(d.level, d.reason) for d in made] == [
        ("fail", "Step 2 is missing"),
        ("pass", "It holds"),
    ]
    firefox.get("about:blank")
    lab_server.close_notebooks()
