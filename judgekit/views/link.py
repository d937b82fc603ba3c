"""Serving one widget alone in a browser page, through Voilà, to whoever holds a secret address.

Every route is behind the secret, and only those that the page needs exist. The kernel takes the
widget's own messages and no code, and nothing else that it says reaches the page.
"""

import asyncio
import errno
import json
import logging
import secrets
import signal
import socket
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import nbformat
from jupyter_server.services.kernels.connection.channels import ZMQChannelsWebsocketConnection
from tornado import httpserver, netutil, web
from traitlets.config import Config
from voila.app import Voila
from voila.configuration import VoilaConfiguration
from voila.tornado.handler import TornadoVoilaHandler

from judgekit import workspace
from judgekit.advice import option
from judgekit.errors import InputError
from judgekit.views.kernels import KERNEL, OwnKernelOnly
from judgekit.views.widgets.panel import STATIC

# Each page has a kernel of its own, and a tablet may never say that it has closed one.
MAX_PAGES = 4

_ROUTES = ("/api/kernels/", "/voila/static/", "/voila/labextensions/", "/voila/api/shutdown/")
_EXTENSIONS = [
    "anywidget",
    "@jupyter-widgets/jupyterlab-manager",
    "@voila-dashboards/widgets-manager8",
]
_FROM_PAGE = ["kernel_info_request", "comm_info_request", "comm_open", "comm_msg", "comm_close"]
_TO_PAGE = ("kernel_info_reply", "comm_info_reply", "comm_open", "comm_msg", "comm_close", "status")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self' blob: data: 'unsafe-inline' 'unsafe-eval'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "no-referrer",
}
# Without the comm target, the page can have the kernel make no other widget.
_CELL = """import comm, os
os.chdir({root!r})
{code}
comm.get_comm_manager().unregister_target("jupyter.widget", None)
display(widget)"""
_WRONG_LINK = "This link is incomplete, or no longer valid. Ask whoever sent it for a new one."


def serve(code: str, host: str, port: int, announce: Callable[[str], None]) -> None:
    """Serve the widget that `code` leaves in the variable `widget`, until interrupted.

    `announce` is given the address once it works. Port 0 stands for any that is free.
    """
    sockets, secret = _bind(host, port), secrets.token_hex(24)
    name = socket.gethostname() if host in ("0.0.0.0", "::") else host
    name = f"[{name}]" if ":" in name else name
    address = f"http://{name}:{sockets[0].getsockname()[1]}/?token={secret}"
    cell = _CELL.format(root=str(workspace.root()), code=code)
    notebook = nbformat.v4.new_notebook(
        cells=[nbformat.v4.new_code_cell(cell)], metadata={"kernelspec": KERNEL}
    )
    # Tornado would print each refused address, with its secret.
    logging.getLogger("tornado").setLevel(logging.CRITICAL)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as folder, suppress(KeyboardInterrupt):
        nbformat.write(notebook, path := Path(folder) / "page.ipynb")
        asyncio.run(_run(path, secret, sockets, lambda: announce(address)))


def _bind(host: str, port: int) -> list[socket.socket]:
    try:
        return netutil.bind_sockets(port, host)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise InputError(
                f"Port {port} is in use. Name another, or leave out {option('port')} for any that "
                "is free."
            ) from None
        raise InputError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from None


async def _run(
    notebook: Path, secret: str, sockets: list[socket.socket], announce: Callable[[], None]
) -> None:
    voila = _voila(notebook, secret)
    settings = voila.init_settings() | {
        "headers": _HEADERS,
        "secret": secret,
        "default_handler_class": _Refusal,
        # No cookie grants anything, so another site has nothing to forge.
        "disable_check_xsrf": True,
    }
    voila.kernel_manager.allowed_message_types = _FROM_PAGE
    *others, (_, _, page_options) = voila.init_handlers()
    needed = [route for route in others if route[0].removeprefix(f"/{secret}").startswith(_ROUTES)]
    application = web.Application([("/", _Page, page_options), *needed], **settings)
    httpserver.HTTPServer(application).add_sockets(sockets)
    announce()
    try:
        await asyncio.Event().wait()
    finally:
        await voila.kernel_manager.shutdown_all(now=True)


def _voila(notebook: Path, secret: str) -> Any:
    """Set up with no configuration file, since one could undo a guard."""
    config = Config()
    config.VoilaConfiguration.update(
        allow_template_override="NO",
        allow_theme_override="NO",
        kernel_spec_manager_class=OwnKernelOnly,
        extension_allowlist=_EXTENSIONS,
    )
    voila = Voila.instance(
        config=config,
        notebook_path=str(notebook),
        connection_dir=str(notebook.parent),
        base_url=f"/{secret}/",
        kernel_websocket_connection_class=_WidgetOnly,
        log_level=logging.ERROR,
    )
    voila.voila_configuration = VoilaConfiguration(parent=voila)
    voila.setup_template_dirs()
    voila.template_paths.insert(0, str(STATIC / "link"))
    return voila


class _Refusal(web.RequestHandler):
    def prepare(self) -> None:
        _refuse(self)


class _Page(TornadoVoilaHandler):  # type: ignore[misc]
    async def get(self) -> None:
        given = self.get_query_argument("token", "")
        if not secrets.compare_digest(given.encode(), self.settings["secret"].encode()):
            _refuse(self)
            return
        for oldest in self.kernel_manager.list_kernel_ids()[: 1 - MAX_PAGES]:
            await self.kernel_manager.shutdown_kernel(oldest, now=True)
        await super().get()

    def write_error(self, status_code: int, **_details: Any) -> None:
        """Voilà's own page for an error would give the secret away, in its links."""
        self.finish()


def _refuse(handler: web.RequestHandler) -> None:
    handler.set_status(403)
    handler.set_header("Content-Type", "text/plain")
    handler.finish(_WRONG_LINK)


class _WidgetOnly(ZMQChannelsWebsocketConnection):
    """Holds back the kernel's warnings and tracebacks, which can name cases, raters and files."""

    def handle_outgoing_message(self, stream: str, outgoing_msg: list[Any]) -> None:
        _, (_signature, header, *_) = self.session.feed_identities(outgoing_msg)
        if json.loads(bytes(cast(bytes, header)))["msg_type"] in _TO_PAGE:
            super().handle_outgoing_message(stream, outgoing_msg)
