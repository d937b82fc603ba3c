"""Labelling by link: what a rater can do with it, and what nobody can."""

import json
import re
import socket
import uuid
from urllib.parse import urlsplit

import httpx
import pytest
from playwright.sync_api import expect
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from judgekit.views.link import MAX_PAGES
from tests.browser import PATIENCE_SECONDS, link, open_link, wait_until
from tests.support import make_set

CASES = [{"id": f"q{n}", "output": f"Reply {n}"} for n in range(1, 6)]
TABLET = {"viewport": {"width": 820, "height": 1180}, "has_touch": True, "is_mobile": True}


def levels(golden, rater):
    return [(label.level, label.note) for label in golden.labels(rater).values()]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["label", "--rater", "first", "--link"], "nothing to label"),
        (["settle", "--link"], "nothing to settle"),
        (["label", "--port", "9000"], "--link"),
        (["label", "--link", "--", "--no-browser"], "JupyterLab"),
    ],
)
def test_a_link_that_would_be_of_no_use_is_refused(cli, arguments, message):
    golden = make_set(CASES, {"first": ["pass"] * 5})
    outcome = cli(arguments[0], golden.path, *arguments[1:])
    assert (outcome.code, outcome.out, message in outcome.err) == (2, "", True)


def test_a_port_in_use_is_named(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        outcome = cli("label", make_set(CASES).path, "--link", "--port", port)
    assert (outcome.code, outcome.out, str(port) in outcome.err) == (2, "", True)


@pytest.mark.slow
def test_two_raters_at_once_lose_nothing_to_a_reload_a_second_tab_or_a_restart(browser):
    golden = make_set(CASES)
    with link(".", "label", golden.path, "--rater", "second") as other_address:
        tablet = open_link(browser, other_address, **TABLET)
        with link(".", "label", golden.path, "--rater", "first") as address:
            laptop = open_link(browser, address)
            expect(laptop.widget).to_be_focused()
            expect(laptop.widget.locator(".jk-instructions")).to_be_in_viewport()
            laptop.type("21nHalf a thou")
            tablet.button("fail It is wrong.").tap()
            tablet.shows("Reply 2")
            wait_until((golden.path / "labels/first.notes.json").exists, "the note")
            laptop.page.reload()
            laptop.shows("Reply 3")
            expect(laptop.widget.get_by_role("textbox")).to_have_value("Half a thou")

            second_tab = open_link(browser, address)
            second_tab.type("nght\n2")
            second_tab.shows("Reply 4")
            laptop.press("1")
            laptop.shows("Reply 4")
        laptop.press("1")
        expect(laptop.alert).to_contain_text("Waiting for the server")
        origin = address.partition("?")[0]
        loaded = [url for url in laptop.requests if not url.startswith(("data:", "blob:"))]
        assert len(loaded) > 3 and all(url.startswith(origin) for url in loaded)

        port = urlsplit(address).port
        with link(".", "label", golden.path, "--rater", "first", "--port", port) as new_address:
            assert httpx.get(address, trust_env=False).status_code == 403
            laptop.page.goto(new_address)
            laptop.shows("Reply 4")

        tablet.widget.get_by_role("textbox").tap()
        tablet.type("By touch")
        for name in ("pass It is right.", "Back", "Skip"):
            expect(tablet.button(name)).to_be_in_viewport(ratio=1)
            assert tablet.button(name).bounding_box()["height"] >= 44
        tablet.button("pass It is right.").tap()
        tablet.shows("Reply 3")
    assert levels(golden, "first") == [("pass", None), ("fail", None), ("fail", "Half a thought")]
    assert levels(golden, "second") == [("fail", None), ("pass", "By touch")]


class Kernel:
    """A page's line to its kernel, spoken by hand."""

    def __init__(self, line):
        self.line, self.received = line, []

    def send(self, kind, content, channel="shell"):
        header = {"msg_id": uuid.uuid4().hex, "msg_type": kind, "session": "s", "version": "5.3"}
        message = {"header": header, "parent_header": {}, "metadata": {}, "content": content}
        self.line.send(json.dumps(message | {"channel": channel}))

    def ask(self, widget, **request):
        """The widget's reply, which comes after those to all that was sent before."""
        id_ = uuid.uuid4().hex
        data = {"method": "custom", "content": request | {"id": id_}}
        self.send("comm_msg", {"comm_id": widget, "data": data})
        while id_ not in (frame := self.line.recv(PATIENCE_SECONDS)):
            self.received.append(frame)
        self.received.append(frame)
        return json.loads(frame)["content"]["data"]["content"]


@pytest.mark.slow
def test_a_link_gives_nothing_but_the_raters_own_screen(workspace):
    hidden = dict.fromkeys(("tags", "failure", "generator", "group", "gold"), "HIDDEN")
    golden = make_set([hidden | {"id": f"HIDDEN{n}", "output": f"Reply {n}"} for n in range(4)])
    golden.add_label("HIDDEN0", "quality", "fail", rater="HIDDEN", note="HIDDEN")
    golden.decide("HIDDEN0", "quality", "pass", reason="HIDDEN")
    (workspace / "HIDDEN.png").write_text("HIDDEN")
    (workspace / "voila.json").write_text('{"VoilaConfiguration": {"show_tracebacks": true}}')

    with (
        link(".", "label", golden.path, "--rater", "first") as address,
        httpx.Client(base_url=address.partition("?")[0], trust_env=False, timeout=120) as client,
    ):
        host, secret = urlsplit(address).netloc, address.partition("token=")[2]
        assert host.startswith("127.0.0.1:") and len(secret) >= 32
        page = client.get(address + "&template=classic").text
        kernel_id, widget = (
            re.search(rf'"{k}": "(.+?)"', page)[1] for k in ("kernelId", "model_id")
        )
        script, channels = "voila/static/voila.js", f"api/kernels/{kernel_id}/channels"
        assert client.get(f"{secret}/{script}").status_code == 200

        without_secret = ["", "?token=", "?token=é", f"?token={secret[:-1]}", script, "login"]
        other_routes = [
            *("", "HIDDEN.png", "page.ipynb", "voila/files/HIDDEN.png", "voila/tree", "login"),
            *("api/contents", "voila/api/contents", "api/kernels", "api/terminals", "lab"),
            f"voila/static/{workspace}/HIDDEN.png",
            f"voila/labextensions/{workspace}/HIDDEN.png",
        ]
        for path in [*without_secret, *(f"{secret}/{path}" for path in other_routes)]:
            for reply in (client.get(path), client.post(path)):
                assert reply.status_code >= 400, path
                assert "HIDDEN" not in reply.text and secret not in reply.text, path
        with pytest.raises(InvalidStatus):
            connect(f"ws://{host}/{channels}", proxy=None)

        with connect(f"ws://{host}/{secret}/{channels}", proxy=None, open_timeout=120) as line:
            kernel, code = Kernel(line), f"open({str(workspace / 'ran')!r}, 'w')"
            for channel in ("shell", "control"):
                kernel.send("execute_request", {"code": code, "silent": False}, channel)
            kernel.send("inspect_request", {"code": "golden.cases", "cursor_pos": 12})
            kernel.send("comm_msg", {"comm_id": widget, "data": {}})
            kernel.send("comm_msg", {"comm_id": widget, "data": {"method": "request_state"}})
            assert kernel.ask(widget, action="close")["problem"]
            # This makes the kernel warn of a case by its id.
            golden.labels_file("first").write_text(
                '{"case": "HIDDEN", "criterion": "quality", "level": "pass"}\n'
            )
            choice = {"criterion": "quality", "level": "pass"}
            assert kernel.ask(widget, action="choose", arguments=choice)["screen"]["left"] == 3
            kernel.ask(widget, action="step", arguments={"by": 9})
        received = page + "".join(kernel.received)
        assert "Reply 0" in received and "Reply 1" in received
        for secret_text in ("HIDDEN", "Reply 3", "pass_level", "Traceback", str(workspace), ".py"):
            assert secret_text not in received
        assert not (workspace / "ran").exists()

        for _ in range(MAX_PAGES):
            client.get(address)
        assert client.get(f"{secret}/api/kernels/{kernel_id}").status_code == 404
