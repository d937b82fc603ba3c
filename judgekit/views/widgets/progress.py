"""Tracks which cases a person has finished. No step looks at all of them."""

from bisect import bisect_right
from collections.abc import Mapping
from typing import Generic, TypeVar

from judgekit.views.widgets.panel import Actions, Json

Item = TypeVar("Item")


class Progress(Generic[Item]):
    """Finished items come first, so going back always leads to the one just left."""

    def __init__(self) -> None:
        self.items: list[Item] = []
        self.position = 0
        self._open: list[int] = []

    def update(self, finished: Mapping[Item, bool]) -> None:
        """Take the items as they are now, keeping their order and the current one."""
        is_first, current, left = not self.items, self.current, self.left
        known = dict.fromkeys(item for item in self.items if item in finished)
        added = sorted(
            (item for item in finished if item not in known), key=lambda i: not finished[i]
        )
        self.items = [*known, *added]
        self._open = [index for index, item in enumerate(self.items) if not finished[item]]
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
        index = bisect_right(self._open, self.position)
        if index and self._open[index - 1] == self.position:
            del self._open[index - 1]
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
        index = bisect_right(self._open, position)
        return self._open[index] if index < len(self._open) else len(self.items)
