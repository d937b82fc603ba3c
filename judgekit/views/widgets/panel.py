"""What the widgets share: the browser asks for an action, and gets the next screen in reply.

The kernel holds all state. It keeps up with changes made elsewhere, such as by git or in another
tab, without reading a set's files at every key.
"""

import copy
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from string import digits
from typing import Any, Generic, TypeVar

import anywidget

from judgekit import workspace
from judgekit.conversations.judged import Texts, panes
from judgekit.display import printable
from judgekit.errors import InputError, JudgekitError
from judgekit.files import Record, digest, read_record, write_record
from judgekit.golden.golden_set import GoldenSet
from judgekit.golden.labels import Cause, Consensus, Key, SameWording, is_swapped
from judgekit.modes import Mode
from judgekit.rubric import Criterion
from judgekit.views.panes import STYLE, Marks, PaneWriter

Json = dict[str, Any]
Actions = dict[str, Callable[..., object]]
Item = TypeVar("Item")

STATIC = Path(__file__).with_name("static")
# What raters read and in which order, and which earlier wordings of it still count.
WORDING = ("golden.toml", "cases.jsonl", "draws/*.json", f"ledger/{SameWording.kind}/*.json")

_IMPORT = re.compile(r'^import [^;]+ from "\./\w+\.js";\n', re.MULTILINE)


def script(*names: str) -> str:
    """A widget's code after the shared code, since anywidget loads a single module."""
    return _IMPORT.sub("", _joined("js", "parts", "reading", "controls", "panel", *names))


def _joined(kind: str, *names: str) -> str:
    return "\n".join((STATIC / f"{name}.{kind}").read_text(encoding="utf-8") for name in names)


class UnsavedForms(Record):
    """What was entered in forms and is not saved yet, by place and field."""

    forms: dict[str, dict[str, str]]


class Panel(anywidget.AnyWidget):
    """Screens travel as messages, not as widget state, so a saved notebook holds no case text."""

    _css = _joined("css", "panel", "parts", "reviewer", "explorer") + STYLE
    # What the person is told when `basis` is no longer what they saw.
    changed: str

    def __init__(self, *work: object) -> None:
        """`work` names the set and the person, so that a rerun finds the text left unsaved."""
        super().__init__()
        self._work = digest(type(self).__name__, *map(str, work))
        self._unsaved: dict[str, dict[str, str]] = {}
        self._unsaved_file = workspace.root() / ".judgekit" / "unsaved" / f"{self._work}.json"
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
        self._unsaved.setdefault(place, {})[field] = value

    def form(self, **saved: str | None) -> dict[str, str]:
        """The form on screen: the saved values, unless they were edited since."""
        values = {field: value or "" for field, value in saved.items()}
        return values | self._unsaved.get(self.place, {})

    def forget(self, *fields: str) -> None:
        """Drop what was entered in some fields of the form on screen, by default in all."""
        form = self._unsaved.pop(self.place, {})
        if fields:
            self._unsaved[self.place] = {k: v for k, v in form.items() if k not in fields}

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
            # A view that has only just opened has shown nothing yet.
            is_outdated = seen != self._shown() and request.keys() & {"action", "place"}
            with self._keeping_unsaved():
                for edit in request.get("edits", ()):
                    self.edit(*(str(edit[key]) for key in ("place", "field", "value")))
                outcome["editsTaken"] = True
                if is_outdated:
                    self._unsaved.get(str(seen["place"]), {}).pop("level", None)
                    raise InputError(self.changed)
                if "action" in request:
                    self.actions()[request["action"]](**request.get("arguments", {}))
        except JudgekitError as error:
            outcome["problem"] = str(error)
        except Exception as error:
            # Jupyter would put this in a log that nobody reads, and leave the widget waiting.
            outcome["problem"] = f"{type(error).__name__}: {error}"
        return outcome

    @contextmanager
    def _keeping_unsaved(self) -> Iterator[None]:
        """Unsaved text is kept on disk, since every reload of a link's page starts a new kernel."""
        if self._unsaved_file.exists():
            self._unsaved = read_record(UnsavedForms, self._unsaved_file).forms
        before = copy.deepcopy(self._unsaved)
        try:
            yield
        finally:
            if self._unsaved != before:
                workspace.scratch()  # Keeps the folder out of git.
                write_record(self._unsaved_file, UnsavedForms(forms=self._unsaved))


class Progress(Generic[Item]):
    """Which items a person has finished. Those come first, so going back leads to the last."""

    def __init__(self) -> None:
        self.items: list[Item] = []
        self.position = 0
        self._open: set[Item] = set()

    def update(self, finished: Mapping[Item, bool]) -> None:
        """Take the items as they are now, keeping their order and the current one."""
        is_first, current, left = not self.items, self.current, self.left
        known = dict.fromkeys(item for item in self.items if item in finished)
        added = (item for item in finished if item not in known)
        self.items = [*known, *sorted(added, key=lambda item: not finished[item])]
        self._open = {item for item in self.items if not finished[item]}
        if current is not None and current in known:
            self.position = self.items.index(current)
        elif is_first or current is not None or self.left > left:
            self.resume()
        else:
            self.position = len(self.items)

    @property
    def current(self) -> Item | None:
        """None on the last screen."""
        return self.items[self.position] if self.position < len(self.items) else None

    @property
    def left(self) -> int:
        return len(self._open)

    def finish(self) -> None:
        """Count the current item as finished, and move on."""
        self._open.discard(self.items[self.position])
        self.advance()

    def advance(self) -> None:
        """Go to the next unfinished item, or to the end."""
        self.position = self._open_after(self.position)

    def resume(self) -> None:
        """Go to the first unfinished item, or to the end."""
        self.position = self._open_after(-1)

    def step(self, by: int) -> None:
        self.position = min(max(self.position + by, 0), len(self.items))

    def actions(self) -> Actions:
        return {"step": self.step, "skip": self.advance, "resume": self.resume}

    def screen(self) -> Json:
        return {"position": self.position, "total": len(self.items), "left": self.left}

    def __str__(self) -> str:
        return f"{len(self.items) - self.left:,} of {len(self.items):,}"

    def _open_after(self, position: int) -> int:
        later = range(position + 1, len(self.items))
        return next((index for index in later if self.items[index] in self._open), len(self.items))


class Watch:
    """The files of a folder that match some patterns, known by their size and time of change."""

    def __init__(self, folder: Path, *patterns: str) -> None:
        self._folder, self._patterns = folder, patterns
        self._known: dict[Path, tuple[int, int]] | None = None

    @contextmanager
    def reading(self) -> Iterator[bool]:
        """Yields whether the files changed since they were last read without an error."""
        state = self._state()
        yield state != self._known
        self._known = state

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Changes made in this block are the widget's own, and need not be read back."""
        was_known = self._state() == self._known
        yield
        if was_known:
            self._known = self._state()

    def _state(self) -> dict[Path, tuple[int, int]]:
        state = {}
        for path in (path for pattern in self._patterns for path in self._folder.glob(pattern)):
            # An editor or git may be replacing the file at this moment.
            with suppress(FileNotFoundError):
                status = path.stat()
                state[path] = status.st_size, status.st_mtime_ns
        return state


class LiveSet:
    """A set's consensus and one judge's causes, read again only after a change elsewhere."""

    def __init__(self, golden: GoldenSet, judge: str | None = None) -> None:
        self.golden, self._judge = golden, judge
        self._wording = Watch(golden.path, *WORDING)
        self._labels = Watch(golden.path, "labels/*.jsonl")
        self._findings = Watch(golden.path, "settled.jsonl", "diagnoses.jsonl")

    def refresh(self) -> bool:
        """Read what was changed elsewhere, and say whether anything was."""
        with (
            self._wording.reading() as reworded,
            self._labels.reading() as relabelled,
            self._findings.reading() as found,
        ):
            if changed := reworded or relabelled or found:
                golden = copy.copy(self.golden).reload() if reworded else self.golden
                self.by_key = {
                    (case, criterion): consensus
                    for criterion, cases in golden.consensus().items()
                    for case, consensus in cases.items()
                }
                self.golden, self.diagnoses = golden, golden.diagnoses(self._judge)
        return changed

    def decide(self, key: Key, level: str, **details: Any) -> None:
        with self._findings.writing():
            decision = self.golden.decide(*key, level, **details)
        before = self.by_key[key]
        superseded = [*before.superseded, *([("", before.decision)] if before.decision else [])]
        after = replace(before, decision=decision, level=decision.level, superseded=superseded)
        self.by_key[key] = after

    def diagnose(self, key: Key, cause: Cause, **details: Any) -> None:
        with self._findings.writing():
            self.diagnoses[key] = self.golden.diagnose(*key, cause, judge=self._judge, **details)


def is_revealed(golden: GoldenSet) -> bool:
    """Only a spot check's sample has a result, and only once its verdicts were shown."""
    return (golden.path / "result.json").exists()


def require_unrevealed(golden: GoldenSet) -> None:
    if is_revealed(golden):
        raise InputError(
            "This spot check's verdicts were revealed, so its labels can no longer change."
        )


def text_parts(
    texts: Texts, mode: Mode, criterion: Criterion | None, marks: Marks | None = None
) -> list[Json]:
    """A case's panes. With no criterion yet, all of a conversation is up for judgement."""
    writer, scope = PaneWriter(texts, marks), criterion.judges if criterion else "conversation"
    return [
        {
            "field": pane.field,
            "title": pane.title,
            "judged": pane.field in mode.judged,
            "turns": len(pane.turns or ()),
            "scope": scope if pane.turns else None,
            "html": printable(writer.html(pane)),
        }
        for pane in panes(texts, mode, scope)
    ]


def criterion_part(criterion: Criterion) -> Json:
    """All that a rater reads of a criterion, which leaves out the pass line."""
    is_pair = not criterion.ordered
    spare_digits = (digit for digit in "123456789" if digit not in criterion.levels)
    levels = []
    for name, meaning in criterion.levels.items():
        digit = name if name in set(digits) else next(spare_digits)
        keys = [name[0], digit] if is_pair else [digit]
        levels.append({"name": name, "meaning": meaning, "keys": keys})
    return {
        "name": criterion.name,
        "definition": criterion.definition,
        "excludes": criterion.excludes,
        "judges": criterion.judges,
        "levels": levels,
    }


def vote_parts(case_id: str, criterion: Criterion, consensus: Consensus) -> list[Json]:
    is_pair = not criterion.ordered
    return [
        {
            "rater": rater,
            "level": label.level,
            "note": label.note,
            "byModel": label.source == "model",
            # The level was mapped back on saving, but a note's "A" and "B" cannot be.
            "swapped": is_pair and label.source == "human" and is_swapped(rater, case_id),
        }
        for rater, label in consensus.votes.items()
    ]
