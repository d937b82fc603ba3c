"""The way through a pile of work, with no step that looks at the whole pile."""

from bisect import bisect_right
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

from judgekit.views.widgets.panel import Actions, Json

Item = TypeVar("Item")


class Progress(Generic[Item]):
    """Finished items come first, so going back always leads to the one just left."""

    def __init__(self, items: Iterable[Item], is_finished: Callable[[Item], bool]) -> None:
        finished: list[Item] = []
        waiting: list[Item] = []
        for item in items:
            (finished if is_finished(item) else waiting).append(item)
        self.items = finished + waiting
        self.position = len(finished)
        self._open = list(range(len(finished), len(self.items)))

    @property
    def at_end(self) -> bool:
        return self.position == len(self.items)

    @property
    def current(self) -> Item:
        return self.items[self.position]

    @property
    def left(self) -> int:
        return len(self._open)

    def finish(self, position: int) -> None:
        index = bisect_right(self._open, position)
        if index and self._open[index - 1] == position:
            del self._open[index - 1]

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
        index = bisect_right(self._open, position)
        return self._open[index] if index < len(self._open) else len(self.items)
