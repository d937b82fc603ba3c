"""What the widgets share: the browser asks for an action, and gets the next screen in reply."""

import copy
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anywidget

from judgekit.errors import JudgekitError
from judgekit.files import PathLike
from judgekit.golden.golden_set import GoldenSet

Json = dict[str, Any]
Actions = dict[str, Callable[..., object]]

_STATIC = Path(__file__).with_name("static")
_IMPORT = re.compile(r'^import [^;]+ from "\./\w+\.js";\n', re.MULTILINE)


def script(*names: str) -> str:
    """A widget's code after the shared code, since anywidget loads a single module."""
    return _IMPORT.sub("", _joined("dom.js", "connection.js", "panel.js", "parts.js", *names))


def _joined(*names: str) -> str:
    return "\n".join((_STATIC / name).read_text(encoding="utf-8") for name in names)


def snapshot(golden: GoldenSet | PathLike) -> GoldenSet:
    """The set as it reads now. A later reload must not tie a label to wording nobody saw."""
    return copy.copy(golden.reload()) if isinstance(golden, GoldenSet) else GoldenSet.open(golden)


class Panel(anywidget.AnyWidget):
    """Screens travel as messages, not as widget state, so a saved notebook holds no case text."""

    _css = _joined("panel.css", "texts.css", "parts.css", "explorer.css")

    def __init__(self) -> None:
        super().__init__()
        self._drafts: dict[str, dict[str, str]] = {}
        self.on_msg(lambda _widget, request, _buffers: self.send(self.answer(request)))

    @property
    def place(self) -> str:
        """Names what is on screen, without giving away a case's id."""
        raise NotImplementedError

    def screen(self) -> Json:
        raise NotImplementedError

    def actions(self) -> Actions:
        raise NotImplementedError

    def edit(self, place: str, field: str, value: str) -> None:
        """Keep what was entered in a form, so that it is still there after a look elsewhere."""
        self._drafts.setdefault(place, {})[field] = value

    def form(self, **saved: str | None) -> dict[str, str]:
        """The form on screen: the saved values, unless they were edited since."""
        values = {field: value or "" for field, value in saved.items()}
        return values | self._drafts.get(self.place, {})

    def answer(self, request: Json) -> Json:
        """Take in the edits, then act. A failure stops both, and is shown."""
        problem = None
        try:
            for edit in request.get("edits", ()):
                self.edit(**edit)
            # A second click or a second view may still be aiming at a case that has gone.
            if "action" in request and request.get("place", self.place) == self.place:
                self.actions()[request["action"]](**request.get("arguments", {}))
        except JudgekitError as error:
            problem = str(error)
        except Exception as error:
            # Jupyter would put this in a log that nobody reads, and leave the widget waiting.
            problem = f"{type(error).__name__}: {error}"
        screen = self.screen() | {"place": self.place}
        return {"id": request.get("id"), "problem": problem, "screen": screen}
