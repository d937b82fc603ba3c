"""What every plot shares: its look, and room for users' names in any script."""

import base64
import io
import re
import textwrap
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from judgekit.display import printable
from judgekit.errors import InputError, choices

PEOPLE, JUDGE, ALARM, QUIET = "#2f6db5", "#e08a1e", "#d1495b", "#8a94a0"
WIDTH, HEIGHT = 4.8, 3.4
SLANTED: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}

_STYLE: dict[Any, Any] = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": QUIET,
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "axes.titlesize": 11,
    "font.size": 9.5,
    "legend.frameon": False,
}
# The text stays text, which the reader's browser sets in whatever fonts it has.
_SVG: dict[Any, Any] = {"svg.fonttype": "none", "svg.hashsalt": "judgekit"}


class Chart(Figure):
    """A figure whose names are readable even where this machine has no font for them."""

    def as_html(self, description: str) -> Markup:
        """An SVG inside an image, where it can neither run a script nor restyle the page."""
        image = Markup('<img alt="{}" style="max-width:100%" src="data:image/svg+xml;base64,{}">')
        return image.format(description, self._encoded("svg", metadata={"Date": None}))

    def _ipython_display_(self) -> None:
        from IPython.display import display

        html = self.as_html(", ".join(ax.get_title("left") for ax in self.axes))
        forms = {"text/html": html, "image/png": self._encoded("png"), "text/plain": repr(self)}
        display(forms, raw=True)

    def _encoded(self, kind: str, **options: Any) -> str:
        file = io.BytesIO()
        with warnings.catch_warnings(), _settings(_SVG):
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
            self.savefig(file, format=kind, dpi=144, **options)
        return base64.b64encode(file.getvalue()).decode()


def chosen(criterion: str | None, every: Iterable[str]) -> list[str]:
    """The criteria to draw: the one that was asked for, or else all."""
    names = list(every)
    if criterion and criterion not in names:
        raise InputError(f"There is nothing to draw for {criterion!r}. {choices(criterion, names)}")
    return [criterion] if criterion else names


def panels(
    names: Sequence[str], ax: Axes | None, draw: Callable[[Axes, str], None], height: float = HEIGHT
) -> Axes:
    """Draw each name on axes of its own, or the first alone on `ax`. Returns the first's axes."""
    with _settings(_STYLE):
        axes = [ax] if ax else _new_axes(len(names), height)
        for each, name in zip(axes, names, strict=False):
            draw(each, name)
            # The title starts where the plot does, and a legend has a line of its own below it.
            labels = (
                line for tick in each.get_yticklabels() for line in tick.get_text().split("\n")
            )
            room = min(34, 40 - round(0.8 * max(map(width, labels), default=0)))
            each.set_title(fitted(name, room), pad=22 if each.get_legend() else 6)
    return axes[0]


def lone_axes(height: float) -> tuple[Chart, Axes]:
    """A chart that pyplot does not know of, so that no notebook shows it by itself."""
    with _settings(_STYLE):
        chart = Chart(figsize=(WIDTH, height), layout="constrained")
        return chart, chart.subplots()


def legend(ax: Axes) -> None:
    ax.legend(
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=2,
        borderaxespad=0,
        handletextpad=0.3,
        columnspacing=0.6,
    )


def fitted(name: str, columns: int, lines: int = 3) -> str:
    """A user's name, wrapped and if need be cut. Two dollar signs would make a formula of it."""
    name = " ".join(printable(name).split())
    if re.search(r"[\u0590-\u1dff\u2e80-\uffff]", name):
        # Lines of Thai, Hindi or Japanese cannot be lined up without knowing the reader's font.
        columns, lines = max(columns, 22), 1
    letters = max(columns * len(name) // max(width(name), 1), 4)
    if lines == 1:
        # Names often differ only at the end.
        end = letters // 3
        rows = [name if len(name) <= letters else f"{name[: letters - end - 1]}…{name[-end:]}"]
    else:
        rows = [row.replace("_ ", "_") for row in textwrap.wrap(name.replace("_", "_ "), letters)]
    return ("\n".join(rows[:lines]) + "…" * (len(rows) > lines)).replace("$", r"\$")


def width(text: str) -> int:
    """In Latin letters, two of which are as wide as a Chinese, Japanese or Korean one."""
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text)


@contextmanager
def _settings(settings: dict[Any, Any]) -> Iterator[None]:
    # rc_context would also undo what a notebook's first figure switches on, and hide later ones.
    before = {key: mpl.rcParams[key] for key in settings}
    mpl.rcParams.update(settings)
    try:
        yield
    finally:
        mpl.rcParams.update(before)


def _new_axes(amount: int, height: float) -> list[Axes]:
    import matplotlib.pyplot as plt

    columns, rows = min(amount, 2), (amount + 1) // 2
    size = (WIDTH * columns, height * rows)
    chart = plt.figure(FigureClass=Chart, figsize=size, layout="constrained")
    return [chart.add_subplot(rows, columns, place + 1) for place in range(amount)]
