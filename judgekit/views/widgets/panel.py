"""What the widgets share: the browser asks for an action, and gets the next screen in reply."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anywidget

from judgekit.errors import InputError, JudgekitError
from judgekit.files import digest

Json = dict[str, Any]
Actions = dict[str, Callable[..., object]]

_STATIC = Path(__file__).with_name("static")
_SHARED = ("dom", "connection", "notebook", "keys", "reading", "controls", "panel", "parts")
_IMPORT = re.compile(r'^import [^;]+ from "\./\w+\.js";\n', re.MULTILINE)


def script(*names: str) -> str:
    """A widget's code after the shared code, since anywidget loads a single module."""
    return _IMPORT.sub("", _joined("js", *_SHARED, *names))


def _joined(kind: str, *names: str) -> str:
    return "\n".join((_STATIC / f"{name}.{kind}").read_text(encoding="utf-8") for name in names)


class Panel(anywidget.AnyWidget):
    """Screens travel as messages, not as widget state, so a saved notebook holds no case text."""

    _css = _joined("css", "panel", "texts", "parts", "explorer", "../../reading/reading")
    # What the person is told when `basis` is no longer what they saw.
    changed: str

    def __init__(self, *work: object) -> None:
        """`work` names the set and the person, so that a rerun finds the text left unsent."""
        super().__init__()
        self._work = digest(type(self).__name__, *map(str, work))
        self._drafts: dict[str, dict[str, str]] = {}
        self._answered: dict[object, Json] = {}
        self.on_msg(lambda _widget, request, _buffers: self.send(self.answer(request)))

    @property
    def place(self) -> str:
        """Names what is on screen, in the same way in every run of the cell."""
        raise NotImplementedError

    def basis(self) -> object:
        """What a choice depends on, as JSON values. If it changes unseen, the choice is refused."""
        raise NotImplementedError

    def refresh(self) -> None:
        """Take in what was changed on disk. It runs at every key, so it must be quick."""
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
        """Carry out a request. One that is sent again, after a lost reply, acts only once."""
        id_ = request.get("id")
        outcome = self._answered.get(id_) or self._carry_out(request)
        if id_ is not None:
            self._answered[id_] = outcome
        screen = self.screen() | self._shown() | {"work": self._work}
        return {"id": id_, "screen": screen, **outcome}

    def _shown(self) -> Json:
        return {"place": self.place, "basis": digest(self.basis())}

    def _carry_out(self, request: Json) -> Json:
        outcome: Json = {"problem": None, "editsTaken": False}
        seen = {key: request.get(key, value) for key, value in self._shown().items()}
        try:
            self.refresh()
            for edit in request.get("edits", ()):
                self.edit(**edit)
            outcome["editsTaken"] = True
            # A view that has only just opened has shown nothing yet.
            if seen != self._shown() and request.keys() & {"action", "place"}:
                self._drafts.get(str(seen["place"]), {}).pop("level", None)
                raise InputError(self.changed)
            if "action" in request:
                self.actions()[request["action"]](**request.get("arguments", {}))
        except JudgekitError as error:
            outcome["problem"] = str(error)
        except Exception as error:
            # Jupyter would put this in a log that nobody reads, and leave the widget waiting.
            outcome["problem"] = f"{type(error).__name__}: {error}"
        return outcome
