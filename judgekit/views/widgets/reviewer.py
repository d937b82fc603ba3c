"""The widget for a review, in four steps: read, group, count and word."""

from typing import Literal, get_args

from judgekit.cases import Case
from judgekit.conversations.judged import is_conversation
from judgekit.display import percent
from judgekit.errors import InputError
from judgekit.files import digest
from judgekit.views.review import Review, lint_advice
from judgekit.views.widgets.panel import Actions, Json, Panel, Progress, script, text_parts

Step = Literal["read", "group", "count", "word"]

_MARKS = {"fine": True, "not_fine": False}


class Reviewer(Panel):
    """Grouping has one move: the ticked notes go to a kind. That renames, merges and splits too."""

    _esm = script("reviewer")
    changed = "This was changed elsewhere. Look again, then choose."

    def __init__(self, review: Review) -> None:
        super().__init__(review.golden.path, review.rater)
        self._review = review
        self.progress: Progress[str] = Progress()
        self._step: Step = "read"
        # The kind whose notes are open or that is being worded. None stands for the ungrouped.
        self._kind: str | None = None
        self._kinds: list[str] = []
        self._listed: list[str] = []
        self._ticked: set[str] = set()
        self._cursor = 0
        self.refresh()
        if not self.progress.left:
            self._show("group" if self._faults[None] else "count")

    def __repr__(self) -> str:
        review = self._review
        return f"<Reviewer: {review.rater} has read {self.progress} in {review.golden.name}>"

    @property
    def place(self) -> str:
        if self._step == "read":
            return self._place_of(self.progress.current)
        return digest(self._step, self._kind, self._step == "group" and self._listed)

    def basis(self) -> object:
        if self._step == "read":
            return (case := self._case) and case.digest
        criterion = self._review.criterion(self._kind) if self._kind else None
        return self._kinds, criterion and criterion.digest

    def refresh(self) -> None:
        self._faults = faults = self._review.faults()
        self.progress.update({case.id: self._is_read(case) for case in self._review.cases})
        # A kind keeps its place, and so its key, while others come and go.
        self._kinds = [
            kind for kind in dict.fromkeys([*self._kinds, *faults]) if kind and kind in faults
        ]
        if self._kind not in faults:
            self._show("count" if self._step == "word" else self._step)
        elif self._step == "group" and set(self._listed) != faults[self._kind].keys():
            self._show("group", self._kind)

    def actions(self) -> Actions:
        by_step: dict[Step, Actions] = {
            "read": self.progress.actions() | {"fine": self._pass, "save": self._fault},
            "group": {"aim": self._aim, "tick": self._tick, "put": self._put, "save": self._name},
            "count": {},
            "word": {"save": self._add_criterion},
        }
        return by_step[self._step] | {"show": self._show}

    def edit(self, place: str, field: str, value: str) -> None:
        """A mark or a note is saved at once. Any other field waits to be saved."""
        if field not in ("mark", "note"):
            super().edit(place, field, value)
        elif case := next((c for c in self._review.cases if self._place_of(c.id) == place), None):
            form = self._own_form(case) | {field: value}
            self._review.mark(case.id, fine=_MARKS.get(form["mark"]), note=form["note"])
            self.refresh()

    def screen(self) -> Json:
        steps = {"read": self._reading, "group": self._grouping, "count": self._counting}
        return {
            "set": self._review.golden.name,
            "rater": self._review.rater,
            "step": self._step,
            "kind": self._kind,
            "ungrouped": len(self._faults[None]),
            "kinds": [{"name": kind, "cases": len(self._faults[kind])} for kind in self._kinds],
            **self.progress.screen(),
            **steps.get(self._step, self._wording)(),
        }

    def _show(self, step: Step, kind: str | None = None) -> None:
        if step not in get_args(Step) or kind not in self._faults or (step == "word" and not kind):
            raise InputError(self.changed)
        self._step, self._kind, self._cursor = step, kind, 0
        if step == "group":
            groups = [[], list(self._faults[kind])] if kind else self._review.similar() or [[]]
            self._listed, self._ticked = [id_ for each in groups for id_ in each], set(groups[0])

    def _texts(self, case: Case) -> list[Json]:
        return text_parts(case.texts, self._review.golden.rubric.mode, None)

    # Read

    @property
    def _case(self) -> Case | None:
        case_id = self.progress.current
        return None if case_id is None else self._review.golden.case(case_id)

    def _place_of(self, case_id: str | None) -> str:
        """A hash, since an id such as wrong-price-3 would tell the reader what to find."""
        return digest(self._work, case_id)

    def _own_form(self, case: Case) -> dict[str, str]:
        """After an edit of the case, its note stays but its mark is asked for again."""
        note = self._review.own_note(case.id)
        fine = note.fine if note and note.case_hash == case.digest else None
        mark = next((name for name, value in _MARKS.items() if value is fine), "")
        return {"mark": mark, "note": note.note if note else ""}

    def _is_read(self, case: Case) -> bool:
        """An output that is not fine is finished only once its note says why."""
        form = self._own_form(case)
        return form["mark"] == "fine" or bool(form["mark"] and form["note"])

    def _reading(self) -> Json:
        case = self._case
        return {"texts": self._texts(case), "form": self._own_form(case)} if case else {}

    def _pass(self) -> None:
        self.edit(self.place, "mark", "fine")
        self.progress.advance()

    def _fault(self) -> None:
        if case := self._case:
            form = self._own_form(case)
            if form["mark"] != "fine" and not form["note"]:
                raise InputError("Say what is wrong, or mark the output as fine.")
            self.edit(self.place, "mark", form["mark"] or "not_fine")
            self.progress.advance()

    # Group

    def _grouping(self) -> Json:
        notes, listed = self._faults[self._kind], self._listed
        return {
            "notes": [{"text": notes[id_], "ticked": id_ in self._ticked} for id_ in listed],
            "cursor": self._cursor,
            "texts": listed and self._texts(self._review.golden.case(listed[self._cursor])),
            "form": self.form(kind=None),
        }

    def _aim(self, by: int) -> None:
        self._cursor = max(min(self._cursor + int(by), len(self._listed) - 1), 0)

    def _tick(self, index: int | None = None, every: bool | None = None) -> None:
        """Tick or untick one note, by default the one in view, or else `every` note."""
        if every is not None:
            self._ticked = set(self._listed if every else ())
        elif self._listed:
            self._aim(0 if index is None else index - self._cursor)
            self._ticked ^= {self._listed[self._cursor]}

    def _name(self) -> None:
        place = self.place
        self._put(self.form(kind=None)["kind"])
        self._unsaved.pop(place, None)

    def _put(self, kind: str | None) -> None:
        if not self._ticked:
            raise InputError("Tick one note or more first, with the space bar.")
        moved = [id_ for id_ in self._listed if id_ in self._ticked]
        if self._kind and kind is not None and moved == self._listed:
            self._review.rename(self._kind, kind)
        else:
            self._review.group(moved, kind)
        self.refresh()

    # Count

    def _counting(self) -> Json:
        kinds, outlook = self._review.kinds(), self._review.outlook()
        figures = map(percent, zip(kinds.share, kinds.low, kinds.high, strict=True))
        return {
            "counts": kinds.assign(figure=list(figures)).to_dict("records"),
            "read": outlook.read,
            "notFine": outlook.not_fine,
            "outlook": str(outlook),
            "enough": outlook.is_enough,
        }

    # Word

    def _wording(self) -> Json:
        kind, golden = self._kind or "", self._review.golden
        made, notes = self._review.criterion(kind), self._faults[kind]
        form = self.form(
            name=made.name if made else None,
            definition=made.definition if made else None,
            passes=made.levels.get("pass") if made else None,
            fails=made.levels.get("fail") if made else None,
            judges=made.judges if made else "last_reply",
        )
        return {
            "notes": list(notes.values()),
            "form": form,
            "made": bool(made),
            "hasTurns": any(is_conversation(golden.case(id_).texts) for id_ in notes),
            "advice": lint_advice(kind, form["definition"]),
        }

    def _add_criterion(self) -> None:
        kind, form = self._kind or "", self._wording()["form"]
        made, name = self._review.criterion(kind), "_".join(form["name"].split())
        if name in self._review.golden.rubric.criteria and not (made and made.name == name):
            raise InputError(f"The set has a criterion {name!r} already. Choose another name.")
        self._review.add_criterion(kind, **form)
        self.forget()
        self._show("count")
